"""Checking and running one job that Hydra has composed, with the parts that `only` gives it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from logging import LogRecord
from pathlib import Path
from typing import Any, NamedTuple

from omegaconf import DictConfig

from whatchanged.cli.messages import describe_failure
from whatchanged.cli.settings import plain_settings, require_paths, typed_config
from whatchanged.config import model_label
from whatchanged.console import keeping_notices, log, logging_to
from whatchanged.errors import UserError, require_choice
from whatchanged.packages import config_choices
from whatchanged.results import LOG_FILE, RunLabel, write_failure
from whatchanged.results.run_folder import clear_failure
from whatchanged.store.entries import exclusively

Settings = dict[str, Any]


def place_of(settings: Settings) -> dict[str, Any]:
    """A job's model, method, corpus and seed."""
    chosen = {group: settings.get(group, {}).get("name", "none") for group in ("debias", "corpus")}
    return {"model": model_label(str(settings["model"]["path"])), **chosen, "seed": settings["seed"]}


def apply_only(settings: Settings, rules: Any) -> bool:
    """Remove the parts that `only` keeps for other jobs. Return False if the whole job is to be skipped."""
    if not isinstance(rules, dict) or not all(isinstance(rule, dict | None) for rule in rules.values()):
        raise UserError("only maps a part to its jobs, as in {heads: {model: [gpt2]}}.")
    place, kept = place_of(settings), True
    analyses = [*settings["mediation"], *config_choices("mediation")]
    for part, rule in rules.items():
        require_choice("A key of only", part, {"corpus", "weight_swap", "attribution", *analyses})
        for axis in rule or {}:
            require_choice(f"A key of only.{part}", axis, place)
        allowed = {axis: values if isinstance(values, list) else [values] for axis, values in (rule or {}).items()}
        if all(place[axis] in values for axis, values in allowed.items()):
            continue
        if part == "corpus":
            kept = place["corpus"] == "none"
        elif part in ("weight_swap", "attribution"):
            settings[part] = False
        else:
            settings["mediation"].pop(part, None)
    return kept


class Checked(NamedTuple):
    """What checking a job has loaded, and the notices that it gave while the job had no folder for its log."""

    prepared: Any = None
    notices: Sequence[LogRecord] = ()


@dataclass(frozen=True)
class Request:
    command: str
    settings: dict[str, Any]
    folder: Path
    group: str | None = None  # the name of its sweep
    wanted: bool = True  # false if `only` leaves it out
    dry_run: bool = False

    @classmethod
    def of(cls, command: str, config: DictConfig, overrides: Sequence[str], folder: Path) -> "Request":
        settings = plain_settings(command, config, overrides)
        if command != "train":
            return cls(command, settings, folder)
        if not isinstance(dry_run := settings.pop("dry_run"), bool):
            raise UserError(f"dry_run cannot be {dry_run!r}. Write true or false.")
        return cls(command, settings, folder, wanted=apply_only(settings, settings.pop("only") or {}), dry_run=dry_run)

    @property
    def label(self) -> RunLabel:
        return RunLabel(self.command, **place_of(self.settings))

    def in_sweep(self, sweep: Path, launcher: str | None) -> "Request":
        """Jobs in separate processes must not each decide for themselves to fall back on the starter set."""
        pinned = {"data": "public"} if launcher and self.settings["data"] == "auto" else {}
        return replace(self, settings=self.settings | pinned, group=sweep.name)

    def check(self) -> Checked:
        """Raise any `UserError` that the job would raise at its start, without running it or writing anything."""
        if any(sign in self.folder.name for sign in "=,"):
            raise UserError(f"The run folder '{self.folder.name}' has '=' or ',', so model.path could not name it.")
        require_paths(self.command, self.settings)
        with keeping_notices() as notices:
            return Checked(self._call("prepare"), notices)

    def run(self, checked: Checked | None = None) -> Any:
        """Returns the finished `Run`, or for `trace` its `Trace`."""
        prepared, notices = checked or Checked()
        lock = exclusively(self.folder / ".whatchanged.lock", str(self.folder))
        with lock, logging_to(self.folder / LOG_FILE, notices):
            run = self._call("run", prepared)
        clear_failure(self.folder)
        return run

    def run_in_sweep(self) -> None:
        """A failure is recorded, not raised: Hydra would report only the first, and skip the table."""
        try:
            self.run()
        except Exception as error:
            log.error("%s", describe_failure(error, self.command))
            with suppress(OSError):  # on a full disk, the job is still listed as unfinished
                write_failure(self.folder, describe_failure(error, self.command))

    def _call(self, step: str, *arguments: Any) -> Any:
        config = typed_config(self.command, self.settings)
        # Imported late, so that --help and a mistyped key are answered without loading PyTorch.
        from whatchanged.workflows import evaluate, trace, train
        from whatchanged.workflows.job import Job

        pipeline = {"train": train, "trace": trace}.get(self.command, evaluate)
        return getattr(pipeline, step)(config, Job(self.command, self.folder, self.settings, self.group), *arguments)
