"""The one exception for mistakes that the user can mend."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """A mistake in the input. Its message names the cause and the mend, and is shown with no traceback."""


def suggest(wrong: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest of the known names, or else lists them all."""
    names = sorted(known)
    if close := get_close_matches(wrong, names, n=1):
        return f"Did you mean '{close[0]}'?"
    return f"Choose from: {', '.join(names)}."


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
