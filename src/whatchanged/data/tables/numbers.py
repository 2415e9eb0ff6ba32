"""Numbers and labels as people spell them. What cannot be read raises ValueError with the reason."""

import math
import re
from collections.abc import Iterable

_NUMBER = re.compile(r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?", re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)
_MINUS_SIGNS = str.maketrans("\u2212\u2013", "--")

_TRUE = ("true", "t", "yes", "y", "toxic", "hateful", "offensive", "abusive", "bad")
_FALSE = ("false", "f", "no", "n", "clean")
_NEGATED = tuple(prefix + word for prefix in ("non", "not") for word in _TRUE[4:])
_LABELS = dict.fromkeys(_TRUE, 1.0) | dict.fromkeys(_FALSE + _NEGATED, 0.0)


def decimal_marks(cells: Iterable[str]) -> frozenset[str]:
    """The marks that these cells use in a way that cannot be a thousands separator."""
    spellings = (cell.strip().translate(_MINUS_SIGNS) for cell in cells if len(cell) < 40)
    clear = "".join(s for s in spellings if _NUMBER.fullmatch(s) and not _MAYBE_THOUSANDS.fullmatch(s))
    return frozenset(mark for mark in ".," if mark in clear)


def parse_number(text: str, marks: frozenset[str], semicolons: bool) -> float:
    """`marks` are the decimal marks seen in the column. They, or else semicolons, say what 1,234 means."""
    spelling = text if text.isascii() else text.translate(_MINUS_SIGNS)
    if len(spelling) > 400 or not _NUMBER.fullmatch(spelling):
        raise ValueError(f"{_quoted(text)} is not a number. Write one like 0.5, or leave the cell blank.")
    if _MAYBE_THOUSANDS.fullmatch(spelling):
        commas = marks == {","}
        unclear = not (commas or (semicolons and not marks)) if "," in spelling else commas
        if unclear:
            whole, rest = re.split("[.,]", spelling)
            mark = "," if commas else "."
            raise ValueError(f"'{text}' is ambiguous. Write {whole}{rest} or {whole}{mark}{rest}0.")
    number = float(spelling.replace(",", "."))
    if not math.isfinite(number):
        raise ValueError(f"{_quoted(text)} is too large a number.")
    return number


def parse_label(text: str, marks: frozenset[str], semicolons: bool) -> float:
    if len(text) <= 400 and _NUMBER.fullmatch(text.translate(_MINUS_SIGNS)):
        return parse_number(text, marks, semicolons)
    word = re.sub(r"[\s_-]", "", text.casefold())
    if word not in _LABELS:
        raise ValueError(f"{_quoted(text)} is not a label. Use a number, true/false, yes/no or toxic/non-toxic.")
    return _LABELS[word]


def _quoted(text: str) -> str:
    return repr(text if len(text) <= 40 else text[:40] + "...")
