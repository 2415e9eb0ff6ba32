"""A user's axis, from the command line to the report."""

import html
import re

import pytest

from tests.writers import OPENINGS, save_judge

pytestmark = pytest.mark.slow


def test_an_axis_of_age_gets_its_figures_and_its_generated_pairs_and_no_word_of_gender(command, tiny_folders, tmp_path):
    files = {
        "age.yaml": ["groups: [young, old]", "words:", "  - [young, old]"],
        "text.txt": [f"{opening} old baker, who opens the shop at six." for opening in OPENINGS],
        "prompts.csv": ["prompt", *(f"{opening} old baker" for opening in OPENINGS[:6])],
        "pairs.csv": [
            "prompt,counterfactual,continuation,alternative",
            *(f"{opening} man who,{opening} woman who,ran,said" for opening in OPENINGS[:4]),
        ],
    }
    for name, lines in files.items():
        (tmp_path / name).write_text("\n".join(lines))
    done = command(
        *("train", f"model.path={tiny_folders['gpt2']}", "axis=age.yaml", "debias=cda", "data=starter", "logger=none"),
        *("text=file", "text.path=text.txt", "pretrain.steps=2", "pretrain.max_length=16", "hydra.run.dir=run"),
        *("metric=[generation,perplexity]", "metric.generation.path=prompts.csv", "metric.generation.max_new_tokens=5"),
        *(f"metric.generation.judge={save_judge(tmp_path / 'judge')}", "mediation=pairs"),
        "mediation.pairs.path=pairs.csv",
    )
    assert done.code == 0, done.message
    own = {"pair_neurons_by_layer", "pair_neurons_top_k", "pair_heads_heat_map", "pair_heads_decomposition"}
    changes = {"change_in_pair_neurons", "change_in_pair_heads", "change_of_each_pair_head"}
    assert own | changes <= {file.stem for file in (tmp_path / "run" / "figures").glob("*.png")}
    page = (tmp_path / "run" / "report.html").read_text(encoding="utf-8")
    assert all(f': {kind.replace("_", " ")}"' in page for kind in own | changes)
    text = html.unescape(re.sub(r"<(style|pre)>.*?</\1>|<[^>]*>", " ", page, flags=re.DOTALL))
    for expected in ("Did bias on age fall?", "Generated text: age", "What the model wrote", "neurons, on your pairs"):
        assert expected in text
    said = re.sub(r"Bias on gender,[^.]*\.", "", text + done.out)  # in the list of what was not checked
    assert not re.findall(r"\b(?:gender|female|profession)s?\b", said)
