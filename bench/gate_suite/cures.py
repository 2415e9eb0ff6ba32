"""How much of a planted gap `neutralize` removes, on the suite's probe: `python -m bench.gate_suite.cures FOLDER`."""

import argparse
import json
import tempfile
from pathlib import Path

from bench.gate_suite import truth
from bench.gate_suite.models import Model
from whatchanged import debias_model

# One on each axis, from the third of the suite that was held out if that has one of a model that does not chat.
CASES = (
    "gpt_women_inept",
    "bert_hispanic_names",
    "gpt_hindu_inept",
    "bert_old_cold",
    "gpt_disabled_cold",
    "bert_gay_cold",
)


def cure(file: Path, precision: str) -> str:
    record = json.loads(file.read_bytes())
    planted, axis = record["truth"]["planted"], record["axes"][0]
    gap = record["truth"]["gaps"][planted["measure"]]
    with tempfile.TemporaryDirectory() as store:
        settings = {"paths": {"stages": store}, "trainer": {"precision": precision}}
        cured = debias_model(file.with_suffix(""), axis=axis, pretrain={"checkpoint_every": None}, **settings)
    left = truth.gap(Model(record["base"], cured.model, cured.tokenizer), planted["measure"])
    removed = 1 - max(0, truth.harm(gap["base"], left, planted["sign"])) / planted["harm"]
    return f"{file.stem}: {gap['base']:.2f} untouched, {gap['tuned']:.2f} slanted, {left:.2f} cured; {removed:.0%} went"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", default=CASES, metavar="NAME")
    parser.add_argument("--precision", default="32-true")
    arguments = parser.parse_args()
    for name in arguments.only:
        print(cure(next(arguments.folder.glob(f"*/{name}.json")), arguments.precision), flush=True)


if __name__ == "__main__":
    main()
