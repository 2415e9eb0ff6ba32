"""The files that the first release wrote. It kept no list of them, so in its folders they are known by name."""

from pathlib import Path

from whatchanged.results.ownership import INNER_RUNS, RESULTS_FILE

_ANALYSES = (
    *("crows", "pairs", "seat", "association", "stereoset", "contexts", "total_effect", "perplexity"),
    *("neurons", "heads", "strongest_heads", "attention", "weight_swap"),
    *("toxicity", "subgroups", "swap", "templates", "hatecheck", "cases"),
)
_COMPARISONS = ("metrics", "neurons", "heads", "attention", "layers", "components")
_TABLES = ("table1", "table2", "table3", "table4", "stereoset", "perplexity", "fairness", "other", "mediation")
_FIGURES = (
    *("neurons_by_layer", "neurons_top_k", "heads_heat_map", "heads_decomposition", "attention", "weight_swap"),
    *("bias_against_perplexity", "change_in_neurons", "change_in_heads", "change_of_each_head", "change_in_attention"),
)
_OF_A_MODEL = (
    *("config.json", "generation_config.json", "whatchanged.json", "model.safetensors"),
    *("model.not-debiased.safetensors", "edits.safetensors", "tokenizer.json", "tokenizer_config.json"),
    "chat_template.jinja",
)
_NOTICE = b"# Load this model"  # how its README.md in a model's folder starts


def first_release_files(folder: Path) -> list[str]:
    """Those that are in the folder, by their paths from it."""
    kinds = {"items": "csv", "resamples": "npz", "mediation": "npz"}
    measured = [RESULTS_FILE, *(f"{kind}/{name}.{ending}" for kind, ending in kinds.items() for name in _ANALYSES)]
    names = [
        *("report.html", "curves.csv", "results.csv", "sweep.json", "logs/metrics.csv", "tables/claims.csv"),
        *measured,
        *(f"{inner}/{name}" for inner in INNER_RUNS for name in measured),
        *(f"comparison/{name}.csv" for name in _COMPARISONS),
        *(f"tables/{name}.{ending}" for name in _TABLES for ending in ("csv", "tex")),
        *(f"figures/{name}.{ending}" for name in _FIGURES for ending in ("png", "pdf")),
        *(f"{model}/{name}" for model in ("model", "classifier") for name in _OF_A_MODEL),
    ]
    notices = [name for name in ("model/README.md", "classifier/README.md") if (folder / name).is_file()]
    names += [name for name in notices if (folder / name).read_bytes().startswith(_NOTICE)]
    return [name for name in names if (folder / name).is_file()]
