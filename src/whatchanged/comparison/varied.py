"""The settings by which runs are named beyond their labels, as in a sweep over the learning rate."""

import json
from collections import defaultdict
from collections.abc import Mapping

from whatchanged.config import leaves
from whatchanged.results import Run

# Keys that are in the label, or that change no score.
_PASSED_OVER = (
    "seed",
    "debias.name",
    "debias.about",
    "weight_swap",
    "attribution",
    "curve",
    "refit_head",
    "gate",
    "reuse",
    "paths.stages",
)
_OF_THE_CORPUS = ("corpus.", "finetune.", "split.", "fairness.", "paths.")


def varied_settings(runs: Mapping[str, Run]) -> dict[str, tuple[str, ...]]:
    """For each run, as key=value."""
    configs = {folder: _settings(run) for folder, run in runs.items()}

    def peers(folder: str, key: str) -> tuple[str, ...]:
        """Two corpora or two methods differ in their options anyway."""
        label = runs[folder].run
        within = label.corpus if key.startswith(_OF_THE_CORPUS) else label.debias if key.startswith("debias.") else ""
        return label.model, within, key

    values = defaultdict(set)
    for folder, config in configs.items():
        for key, value in config.items():
            values[peers(folder, key)].add(value)
    return {
        folder: tuple(
            f"{key}={value}"
            for key, value in config.items()
            if (len(values[peers(folder, key)]) > 1 if key != "corpus.name" else _scored_elsewhere(runs[folder], value))
            and key not in _PASSED_OVER
            and not key.endswith("._target_")
            and not key.startswith("logger.")
        )
        for folder, config in configs.items()
    }


def _settings(run: Run) -> dict[str, str]:
    """A model that was trained earlier is known by how it was trained, and not by its folder."""
    config, trained = run.provenance.get("config", {}), run.training.get("settings")
    found = dict(leaves(config))
    if run.run.command != "train" and trained and not run.baseline_name:
        found = {key: value for key, value in leaves(config | trained) if key != "model.path"}
    return {key: value if isinstance(value, str) else json.dumps(value) for key, value in found.items()}


def _scored_elsewhere(run: Run, corpus: str) -> bool:
    """A run's label names the corpus that it was tuned on."""
    return corpus not in ("none", run.run.corpus)
