"""A folder of checkpoints: which one is judged, and the curve over all of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from whatchanged.comparison.checkpoints import compare_runs
from whatchanged.comparison.timeline import CHECKPOINTS_FILE, CURVES_FILE, checkpoint_row, curve_rows
from whatchanged.config import CompareConfig, MediateConfig
from whatchanged.errors import UserError
from whatchanged.models.loading.series import FINAL, Saved, saved_in
from whatchanged.results import Run
from whatchanged.results.documents import write_sheet
from whatchanged.results.history import read_history


@dataclass(frozen=True)
class Series:
    """`last` gets the verdict. `earlier` are the other points of the curve, and `notes` name what is left out."""

    last: Saved
    earlier: list[Saved]
    notes: list[str] = field(default_factory=list)


def find_series(config: MediateConfig) -> Series | None:
    """None unless `compare` is given a folder that holds `checkpoint-N` folders."""
    folder = Path(config.model.path).expanduser()
    if not isinstance(config, CompareConfig) or read_history(folder / "model"):
        return None
    saved = saved_in(folder)
    if all(each.name == FINAL for each in saved):
        return None
    whole, newest = [each for each in saved if not each.flaw], saved[-1]
    if newest.flaw and (config.gate or not whole):  # a gate must not pass on another model than the one that ships
        other = f", or name {whole[-1].folder}" if whole else ""
        raise UserError(
            f"The newest model, {newest.folder}, is not whole: {newest.flaw}. Wait until it is saved{other}."
        )
    shown = saved if config.curve else saved[saved.index(whole[-1]) :]
    notes = [f"{each.folder} is left out: {each.flaw}." for each in shown if each.flaw]
    return Series(whole[-1], whole[:-1] if config.curve else [], notes)


def write_curve(folder: Path, points: Sequence[tuple[Saved, Run]], baseline: Run) -> None:
    """Each checkpoint is set against the baseline on its own, as if it were the only one."""
    rows, verdicts = curve_rows(0, "baseline", baseline.metrics), []
    for saved, run in points:
        found = compare_runs(run, baseline)
        rows += curve_rows(saved.step, saved.name, run.metrics, found.metrics)
        verdicts.append(checkpoint_row(saved.step, saved.name, found))
    write_sheet(folder / CURVES_FILE, rows)
    write_sheet(folder / CHECKPOINTS_FILE, verdicts)
