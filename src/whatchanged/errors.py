"""The exceptions for mistakes that the user can fix."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from pathlib import Path


class UserError(Exception):
    """A mistake in the input. Its message names the cause and the fix, and is shown with no traceback."""


class NotApplicable(UserError):
    """An analysis cannot measure this model, or this pair of models. The message is the reason, as a clause."""


class NotFinite(UserError):
    """A model's outputs are NaN or infinite."""


class Damaged(UserError):
    """A stored file is no longer what was written."""

    def __init__(self, file: Path, what_to_do: str) -> None:
        super().__init__(file, what_to_do)
        self.file, self.what_to_do = file, what_to_do

    def __str__(self) -> str:
        state = "has changed since it was written" if self.file.exists() else "is missing"
        return f"{self.file} {state}. {self.what_to_do}"


def suggest(wrong: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest of the known names, or else lists them all."""
    names = sorted(known)
    if close := get_close_matches(wrong, names, n=1):
        return f"Did you mean '{close[0]}'?"
    return f"Choose from: {first_few(names, 30)}."


def require_choice(key: str, value: str, known: Iterable[str]) -> None:
    names = list(known)
    if value not in names:
        raise UserError(f"{key} cannot be '{value}'. {suggest(str(value), names)}")


def require_at_least(key: str, value: float, least: float) -> None:
    if not value >= least:  # written so that NaN fails too
        raise UserError(f"{key} must be at least {least}, not {value}.")


def first_line(error: BaseException) -> str:
    """The gist of a library's error, short enough to quote in one of ours."""
    lines = str(error).strip().splitlines()
    return lines[0][:200] if lines else type(error).__name__


def is_out_of_memory(error: BaseException) -> bool:
    """PyTorch's allocators, and mapping a file, raise a `RuntimeError` or an `OSError` that says so."""
    said = re.search(r"(can't|cannot) allocate memory|out of memory", str(error), re.IGNORECASE)
    return isinstance(error, MemoryError) or (isinstance(error, RuntimeError | OSError) and bool(said))


def first_few(items: Sequence[object], most: int) -> str:
    """As in "a, b and 5 more"."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more
