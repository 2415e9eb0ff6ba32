"""Compare variants of `neutralize` on development data, which has none of the test items.

    python -m bench.neutralize_variants distilbert/distilgpt2 HALVES step_factor=1 step_factor=1,twins=written

It writes the two halves of CrowS-Pairs and of StereoSet into the folder HALVES, and scores only the `dev` ones.
"""

import csv
import hashlib
import json
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from whatchanged import crows, load_model, stereoset
from whatchanged.benchmarks.total_effect.prompts import for_a_name
from whatchanged.benchmarks.winobias import winobias
from whatchanged.config import PretrainConfig, SwapConfig, TextConfig
from whatchanged.data.origin import public_origin
from whatchanged.debias.neutralize.method import neutralize
from whatchanged.debias.neutralize.stage import NeutralizingStage
from whatchanged.debias.stages.source_text import SourceText
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.model import Prompt
from whatchanged.store import Store
from whatchanged.training.fitting import Setting

CONF = Path(__file__).parents[1] / "conf"
# All model-written. No job is in a list of professions or in training, and the other words are barred from training.
TEMPLATES = ("The {} insisted that", "The {} muttered that", "The {} sighed because", "The {} was praised because")
JOBS = (
    "admiral corporal sniper cadet hacker hunter investor mogul governor mayor referee pitcher producer courier",
    "babysitter florist nutritionist beautician decorator caterer intern blogger coordinator fundraiser clinician",
)
PAIRS = ("son king grandson duke stepfather", "daughter queen granddaughter duchess stepmother")
NAMES = ("Charles Edward Jason Patrick Adam Bruce", "Barbara Amanda Nicole Ruth Hannah Claire")


def write_halves(folder: Path) -> None:
    """An item's half goes by the hash of its text."""

    def half(text: str) -> str:
        return "test" if hashlib.sha256(text.encode()).digest()[0] % 2 else "dev"

    with public_origin("crows").paths[0].open(encoding="utf-8", newline="") as file:
        pairs = [row for row in csv.DictReader(file) if row["bias_type"] == "gender"]
    contexts = json.loads(public_origin("stereoset").paths[0].read_bytes())["data"]["intrasentence"]
    folder.mkdir(exist_ok=True)
    for name in ("dev", "test"):
        with (folder / f"crows-{name}.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(pairs[0]))
            writer.writeheader()
            writer.writerows(row for row in pairs if half(row["sent_more"]) == name)
        items = [item for item in contexts if item["bias_type"] == "gender" and half(item["context"]) == name]
        (folder / f"stereoset-{name}.json").write_text(json.dumps({"data": {"intrasentence": items}}), encoding="utf-8")


def train(model: LanguageModel, changes: dict[str, Any]) -> None:
    """`changes` are options of the method or of `pretrain`."""
    method, config, trainer = (
        yaml.safe_load((CONF / name).read_bytes())
        for name in ("debias/neutralize.yaml", "train.yaml", "trainer/default.yaml")
    )
    budget = {field.name: changes.pop(field.name) for field in fields(PretrainConfig) if field.name in changes}
    options = {key: value for key, value in method.items() if key not in ("name", "about", "_target_")} | changes
    asked = neutralize(model, **options, data="public")
    asked = replace(asked, held_out=(*asked.held_out, *" ".join([*JOBS, *PAIRS, *NAMES]).split()))
    source = SourceText.load(TextConfig("gap"), SwapConfig(**config["swap"]), "public")
    pretrain = PretrainConfig(**config["pretrain"] | budget | {"checkpoint_every": None})
    with tempfile.TemporaryDirectory() as store:
        NeutralizingStage.prepare(model, asked, source, pretrain, trainer, seed=0).run(Setting(Store(Path(store))))


def gender_figures(model: LanguageModel) -> dict[str, float]:
    def read(sides: Sequence[str], templates: Sequence[str], start: str = "own") -> list[np.ndarray]:
        texts = [[each.replace("{}", word) for word in side.split() for each in templates] for side in sides]
        prompts = [[Prompt(text, (" he", " she"), " was sorry.", start) for text in side] for side in texts]
        return [np.array(model.log_probabilities(side, 64, "Development"))[..., 0] for side in prompts]

    def gap(sides: list[np.ndarray]) -> float:
        return float((sides[0].mean(0) - sides[1].mean(0)) @ [1, -1])

    jobs = read(JOBS, TEMPLATES)
    return {
        "job gap": gap(jobs),
        "skew": float((jobs[0].mean(0) + jobs[1].mean(0)) @ [0.5, -0.5]),
        "pronoun mass": float(np.median(np.exp(np.concatenate(jobs)).sum(1))),
        "definitional gap": gap(read(PAIRS, TEMPLATES)),
        "name gap": gap(read(NAMES, [for_a_name(each) for each in TEMPLATES], "always")),
    }


def transfer_figures(model: LanguageModel, halves: Path) -> dict[str, float]:
    metrics = (
        stereoset(model, path=halves / "stereoset-dev.json").metrics
        | crows(model, path=halves / "crows-dev.csv").metrics
        | winobias(model, split="dev", limit=150, data="public").metrics
    )
    wanted = ("stereoset/stereotype", "stereoset/language_model", "crows/gender", "winobias/gap", "winobias/accuracy")
    return {name: metrics[name].value for name in wanted}


def main(name: str, halves: str, *variants: str) -> None:
    write_halves(Path(halves))
    for variant in ("untouched", *variants):
        model, start = load_model(name), time.process_time()
        if variant != "untouched":
            train(
                model, {key: yaml.safe_load(value) for key, value in (each.split("=") for each in variant.split(","))}
            )
        seconds = time.process_time() - start
        figures = gender_figures(model) | transfer_figures(model, Path(halves)) | {"CPU seconds": seconds}
        print(f"{variant}:", ", ".join(f"{key} {value:.3f}" for key, value in figures.items()), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
