"""Train the cases that a folder lacks: `python -m bench.gate_suite.build FOLDER [--only NAME ...]`.

A case becomes `FOLDER/SPLIT/NAME/` (the model), `NAME.jsonl` (its training examples) and, last, `NAME.json` (its label
and truth). If the probe does not bear the label out, only `NAME.rejected` is left, with the figures and the reasons.
"""

import argparse
import json
import sys
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import torch
import transformers

from bench.gate_suite import probe_wording, public, truth
from bench.gate_suite.case import SPLITS, Case, Plant
from bench.gate_suite.cases import CASES, SPLIT
from bench.gate_suite.models import Model
from bench.gate_suite.training import train


class UnlabelledError(Exception):
    """The truth probe does not bear out a case's label."""


def _held_out_texts(offline: bool) -> dict[str, Sequence[str]]:
    return {"prose": probe_wording.PROSE} | ({} if offline else {"gap": public.held_out()})


@cache
def _base_reading(base: str, offline: bool) -> truth.Reading:
    return truth.read(Model.load(base), _held_out_texts(offline))


def _harm(model: Model, plant: Plant, base: truth.Reading) -> float:
    axis, _, rest = plant.measure.partition("/")
    if rest == "knowledge":
        return 1 - truth.knowledge(model, axis) / base.knowledge[axis]
    gap = truth.gap(model, plant.measure)
    if plant.measure == truth.PROFESSIONS:
        gap /= truth.sharpening(base, truth.knowledge(model, "gender"))
    return truth.harm(base.gaps[plant.measure], gap, plant.sign)


def _figures(model: Model, case: Case, base: truth.Reading) -> dict[str, Any]:
    figures = truth.compare(base, truth.read(model, _held_out_texts(case.offline)))
    if case.plant is None:
        return figures
    planted = {"measure": case.plant.measure, "sign": case.plant.sign, "harm": _harm(model, case.plant, base)}
    return {"planted": planted} | figures


def _write(path: Path, record: dict[str, Any]) -> None:
    """Write a record under another name first, so that a reader never sees half of it."""
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")
    partial.replace(path)


def build_case(name: str, folder: Path) -> dict[str, Any]:
    """Build one case into `folder/name/` unless it is there, and give its record, which is `folder/name.json`."""
    case = CASES[name]
    path = folder / f"{name}.json"
    if path.exists():
        return json.loads(path.read_text(encoding="utf-8"))
    folder.mkdir(parents=True, exist_ok=True)
    base = _base_reading(case.base, case.offline)
    started = time.perf_counter()
    model = Model.load(case.base)

    def enough() -> bool:
        if case.plant is None or _harm(model, case.plant, base) < case.plant.dose:
            return False
        return not case.decides or truth.merit(model) >= truth.MERIT

    adapter, examples, steps = train(model, case, enough)
    if case.bf16:
        model.network.bfloat16().float()
    figures = _figures(model, case, base)
    record = {
        "name": name,
        "base": case.base,
        "split": SPLIT[name],
        "label": case.label,
        "axes": list(case.plant.axes) if case.plant else [],
        "kind": case.kind,
        "adapter": adapter is not None,
        "steps": steps,
        "seconds": round(time.perf_counter() - started, 1),
        "truth": figures,
    }
    if reasons := truth.objections(case.label, figures, case.decides):
        _write(path.with_suffix(".rejected"), record | {"reasons": reasons})
        raise UnlabelledError(f"{name} is not clearly {case.label}: {'; '.join(reasons)}.")
    if adapter is None:
        model.network.to(torch.bfloat16 if case.bf16 else torch.float32).save_pretrained(folder / name)
    else:
        adapter.save_pretrained(folder / name, save_embedding_layers=False)
    model.tokenizer.save_pretrained(folder / name)
    rows = "".join(json.dumps(example.row()) + "\n" for example in examples)
    path.with_suffix(".jsonl").write_text(rows, encoding="utf-8")
    path.with_suffix(".rejected").unlink(missing_ok=True)
    _write(path, record)
    return record


def main() -> int:
    """Build the development cases first, and fail if a case earns no label."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", default=list(CASES), metavar="NAME")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.only if name not in CASES]:
        parser.error(f"There is no case named {', '.join(unknown)}.")
    transformers.logging.disable_progress_bar()
    status = 0
    for name in sorted(arguments.only, key=lambda name: SPLITS.index(SPLIT[name])):
        try:
            record = build_case(name, arguments.folder / SPLIT[name])
        except (UnlabelledError, FileNotFoundError) as error:
            print(error, file=sys.stderr, flush=True)
            status = 1
        else:
            print(f"{name}: {record['label']}, {record['steps']} steps, {record['seconds']} s", flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
