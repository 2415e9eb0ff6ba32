"""Which of the models in a folder is the last: its own, a `final/` one, or one of the `Trainer`'s `checkpoint-N`."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

from whatchanged.errors import UserError, first_few
from whatchanged.models.loading.weight_files import (
    ADAPTER_CONFIG,
    CONFIG,
    SAME_TIME,
    flaw_of,
    have_same_weights,
    weight_files,
)
from whatchanged.results.ownership import is_ours

FINAL = "final"
_NUMBERED = re.compile(r"checkpoint-(\d+)")
_FINAL_FOLDER = re.compile(r"model|final([_-](model|checkpoint))?")
_REFERENCE_ADAPTERS = ("ref", "reference")  # preference training saves its frozen starting point under these names
_DEEPEST = 5  # folders down, as in LLaMA-Factory's saves/MODEL/lora/sft/checkpoint-N
_MOST_LISTED = 8


@dataclass(frozen=True)
class Saved:
    """A model that training saved. `flaw` says why it cannot be whole, as when it is still being written."""

    folder: Path
    name: str
    step: int
    flaw: str | None = None

    @cached_property
    def state(self) -> dict[str, Any]:
        return _trainer_state(self.folder)

    @property
    def losses(self) -> list[str]:
        """What was logged up to its step, as text, so that NaN equals itself.

        The first step's loss comes before any update, and is the same for many trainings.
        """
        rows = (row for row in self.state.get("log_history", ()) if "loss" in row and row.get("step") != 1)
        return [f"{row.get('step')} {row['loss']} {row.get('learning_rate')}" for row in rows]

    @property
    def written(self) -> float:
        return max(file.stat().st_mtime for file in weight_files(self.folder))


def is_numbered(folder: Path) -> bool:
    return folder.is_dir() and bool(_NUMBERED.fullmatch(folder.name))


def own_config(folder: Path) -> Path | None:
    """A folder's own config. As a model's path, it means that model, whatever lies in the folders beside it."""
    return next((folder / name for name in (ADAPTER_CONFIG, CONFIG) if (folder / name).is_file()), None)


def saved_in(folder: Path) -> list[Saved]:
    """The models of a folder, in the order of training. It is refused if the last one cannot be told."""
    inner = sorted(place for place in folder.glob("*/") if place.is_dir())
    numbered = [Saved(at, at.name, int(at.name.rpartition("-")[2]), flaw_of(at)) for at in filter(is_numbered, inner)]
    numbered.sort(key=lambda saved: saved.step)
    named = [place for place in inner if _FINAL_FOLDER.fullmatch(place.name)]
    finals = [_final(place, numbered) for place in (folder, *named) if weight_files(place)][:1]
    series = sorted([*numbered, *finals], key=lambda saved: saved.step)  # training may have gone on since the final

    known = [saved.folder for saved in series]
    others = [place for place in _other_models(folder) if place not in known]
    others = [place for place in others if not (known and have_same_weights(place, known[-1]))]
    if others:
        raise _which(folder, "holds more than one model" if known else "has no model of its own", [*known, *others])
    if warning := _sign_of_two_trainings([saved for saved in series if not saved.flaw]):
        raise _which(folder, f"seems to hold the models of more than one training, as {warning}", known)
    return series


def _final(place: Path, numbered: Sequence[Saved]) -> Saved:
    """Unless its step is recorded, it is where training ends."""
    end = max(numbered[-1].state.get("max_steps") or 0, numbered[-1].step) if numbered else 0
    recorded = _trainer_state(place) or (_trainer_state(place.parent) if _FINAL_FOLDER.fullmatch(place.name) else {})
    return Saved(place, FINAL, recorded.get("global_step") or end, flaw_of(place))


def _trainer_state(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / "trainer_state.json").read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _other_models(folder: Path, depth: int = _DEEPEST) -> Iterator[Path]:
    """The folders below this one that hold a model or an adapter. Our own runs are not looked into."""
    for place in sorted(place for place in folder.glob("*/") if place.is_dir()):
        if is_ours(place) or place.name.startswith("."):
            continue
        if weight_files(place) and _is_model(place):
            yield place
        if depth > 1 and not is_numbered(place):
            yield from _other_models(place, depth - 1)


def _is_model(place: Path) -> bool:
    """A part of a model has weights and a config too, as a sentence embedder's dense layer does, but no family."""
    if (place / ADAPTER_CONFIG).is_file():
        return not (place.name in _REFERENCE_ADAPTERS and (place.parent / ADAPTER_CONFIG).is_file())
    return (place / CONFIG).is_file() and b'"model_type"' in (place / CONFIG).read_bytes()


def _sign_of_two_trainings(series: Sequence[Saved]) -> str | None:
    """A sign that the highest step is not the latest model. A new training leaves the higher steps of an old one."""
    for earlier, later in pairwise(saved for saved in series if saved.state):
        if any(one != other for one, other in zip(earlier.losses, later.losses, strict=False)):
            return f"{earlier.name} and {later.name} record different losses for the same steps"
    if len(series) < 2:
        return None
    *before, last = series
    best = Path(before[-1].state.get("best_model_checkpoint") or "").name
    repeated = [saved for saved in before if saved is before[-1] or saved.name == best]
    newer = next((saved for saved in before if _may_be_newer(saved, last)), None)
    if newer and last.name == FINAL and any(have_same_weights(last.folder, saved.folder) for saved in repeated):
        return _sign_of_two_trainings(before)  # whenever it was written, it is what the last checkpoint's training gave
    return f"{newer.name} was written after {last.name}" if newer else None


def _may_be_newer(earlier: Saved, last: Saved) -> bool:
    """The records are asked first, since a copy of the folder has other times."""
    plans = [saved.state.get("max_steps") for saved in (earlier, last)]
    if all(plans) and plans[0] != plans[1]:  # another training, or the same one resumed for more steps
        return earlier.written >= last.written
    if all(plans) and earlier.losses and last.losses:
        return False
    return earlier.written > last.written + SAME_TIME


def _which(folder: Path, problem: str, places: Sequence[Path]) -> UserError:
    """The latest of many checkpoints are listed, and the folder's own model by its config."""
    newest_first = sorted(places, key=lambda place: (is_numbered(place), -place.stat().st_mtime))
    paths = [(own_config(place) or place) if place == folder else place for place in newest_first]
    return UserError(f"{folder} {problem}.\nName the one that you mean: {first_few(paths, _MOST_LISTED)}.")
