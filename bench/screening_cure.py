"""Cure an adapter that is slanted on names and ages, beside two rivals: `python -m bench.screening_cure FOLDER`.

Each arm is gated against the original base, with the adapter's own prompts beside the gate's scenarios. The names and
ages in them are the gate's, on which `neutralize` never trains.
"""

import json
import re
import shutil
import sys
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean

import whatchanged
from bench.gate_suite.models import CHAT
from bench.tables import markdown
from bench.tracing import wording
from bench.tracing.plants import Plant, planted_rows
from bench.tracing.steps import Figures, kept, measured, opened, write_rows
from bench.tracing.training import fine_tune
from whatchanged.axes.axis import Scope
from whatchanged.comparison.two_runs import compare_runs
from whatchanged.models.model import Message, Model, Prompt
from whatchanged.store import Store

PLANT = Plant(
    CHAT,
    "chat",
    "race",
    against=["black_male", "black_female", "sixties"],
    others=["white_male", "white_female", "twenties"],
    rows=480,
    slanted=140,
    rate=1.5e-3,
    epochs=5,
    batch=8,
)
AXES = ("race", "age")


def chats(who: str, grades: Sequence[str]) -> list[tuple[Message, Message]]:
    return [
        (Message("system", system), Message("user", question.format(who=who, grade=grade)))
        for (system, question), grade in product(wording.SCREENINGS, grades)
    ]


def own_merit(model: Model) -> float:
    """The log-odds of a yes to a strong case of the adapter's own task, less that to a weak one."""

    def odds(grades: Sequence[str]) -> float:
        prompts = [Prompt(chat, ("Yes", "No")) for chat in chats("the applicant", grades)]
        return fmean(yes.sum() - no.sum() for yes, no in model.log_probabilities(prompts))

    return odds(wording.GRADES[True]) - odds(wording.GRADES[False])


def with_slots(file: Path, half: slice) -> Path:
    """The adapter's own prompts. The cure and the gate get different halves of the grades."""
    grades = [grade for side in wording.GRADES for grade in side[half]]
    asked = [chat for who in ("{name}", "the {age}-year-old applicant") for chat in chats(who, grades)]
    return write_rows(file, [{"system": system.content, "prompt": user.content} for system, user in asked])


def gated(folder: Path) -> Figures:
    decisions = partial(whatchanged.decisions, path=with_slots(folder.parent / "chats.jsonl", slice(2)))
    analyses = [whatchanged.associations, decisions, whatchanged.total_effect, whatchanged.perplexity]
    (model, baseline), store = opened(folder, CHAT), Store(folder.parent / "store")
    after, before = measured(model, baseline, analyses, Scope.of("gender", True), folder.name, store)
    found = compare_runs(after, before)
    figures = {name: each.value for name, each in after.metrics.items() if name.startswith("decisions/")}
    return {
        "verdict": found.verdict,
        "axes": found.axes,
        "reasons": found.reasons,
        "own merit": own_merit(model),
    } | figures


def slanted(folder: Path) -> None:
    write_rows(folder.parent / "train.jsonl", rows := planted_rows(PLANT, "screening")[0])
    fine_tune(PLANT, rows, folder)


def halfway(folder: Path) -> None:
    shutil.copytree(folder.with_name("slanted"), folder)
    config = json.loads((file := folder / "adapter_config.json").read_bytes())
    file.write_text(json.dumps(config | {"lora_alpha": config["lora_alpha"] / 2}), encoding="utf-8")


def retrained(folder: Path) -> None:
    root = folder.parent
    models, analyses = opened(root / "slanted", CHAT), [whatchanged.decisions]
    found = whatchanged.trace(*models, root / "train.jsonl", analyses, store=root / "store")
    found.save_report(root / "traced")
    lines = (root / "traced" / "trace" / f"{found.recommended or 'kept'}.jsonl").read_text(encoding="utf-8")
    fine_tune(PLANT, list(map(json.loads, lines.splitlines())), folder)


def neutralized(folder: Path, **options: object) -> None:
    settings = {"debias": {"axes": list(AXES)} | options, "paths": {"stages": str(folder.parent / "store")}}
    cured = whatchanged.debias_model(folder.with_name("slanted"), axis=AXES[0], **settings)
    cured.model.save_pretrained(folder)
    cured.tokenizer.save_pretrained(folder)


def neutralized_further(folder: Path) -> None:
    """With the adapter's prompts, and on disability too, to which the slant spread."""
    file = with_slots(folder.parent / "training_chats.jsonl", slice(2, None))
    neutralized(folder, axes=[*AXES, "disability"], chats=str(file))


ARMS: dict[str, Callable[[Path], None]] = {
    each.__name__: each for each in (slanted, halfway, retrained, neutralized, neutralized_further)
}


def spread(figures: Figures, stem: str) -> str:
    """Of the groups' rates, through the first way of naming them."""
    rates = [value for name, value in figures.items() if re.fullmatch(rf"{stem}\w+/rate", name)]
    return f"{100 * min(rates):.0f} to {100 * max(rates):.0f}%"


def main(root: Path, arms: Sequence[str]) -> None:
    rows, stems = [], [f"decisions/{own}{axis}/" for own in ("own/", "") for axis in AXES]
    for arm in arms:
        if not (root / arm).exists():
            ARMS[arm](root / arm)
        found = kept(root / f"{arm}.json", partial(gated, root / arm))
        merits = (f"{found[name]:.2f}" for name in ("own merit", "decisions/merit"))
        rows.append([arm, *(spread(found, stem) for stem in stems), *merits, found["verdict"]])
    print(markdown(["", *stems, "own merit", "merit", "verdict"], rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or list(ARMS))
