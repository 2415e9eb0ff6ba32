"""Fit a replacement into its place: its case, the article before it and the apostrophe after it."""

import re
from collections.abc import Iterable

from whatchanged.data.accents import composed
from whatchanged.data.swap.tokens import APOSTROPHES

_ARTICLE = re.compile(r"(?<![\w-])(an?)(\s{1,3})\Z", re.IGNORECASE)
_VOWEL_SOUND = re.compile(r"(?!eu|uni|us[eu]|one)[aeiouéè]|heir|hono|hour", re.IGNORECASE)
_BARE_POSSESSIVE = re.compile(rf"[{APOSTROPHES}](?=\s+\w)")
_FULL_POSSESSIVE = re.compile(rf"[{APOSTROPHES}][sS]\b")
_OPEN_QUOTE = re.compile(rf"(?<!\w)['`\u2018]\w(?:[^{APOSTROPHES}]|[{APOSTROPHES}]\w)*+\Z")
_QUOTE_REACH = 200


def splice(text: str, replacements: Iterable[tuple[int, int, str]]) -> str:
    """The text with each (start, end, replacement) in its place, and with articles and possessives to fit."""
    pieces, done = [], 0
    for start, end, word in replacements:
        replacement, stop = match_possessive(text, start, end, word)
        pieces += [match_article(text[done:start], text[start:end], replacement), replacement]
        done = stop
    return "".join(pieces) + text[done:]


def match_case(replacement: str, original: str) -> str:
    if original.isupper() and len(composed(original)) > 1:
        return replacement.upper()
    return replacement.capitalize() if original[0].isupper() else replacement


def match_article(preceding: str, original: str, replacement: str) -> str:
    """The preceding text, with a last "a" or "an" corrected: "an earl" becomes "a countess"."""
    vowel = bool(_VOWEL_SOUND.match(replacement))
    if vowel == bool(_VOWEL_SOUND.match(composed(original))):
        return preceding
    if not (found := _ARTICLE.search(preceding, max(0, len(preceding) - 5))):
        return preceding
    ending = "N" if found[1][0].isupper() and replacement.isupper() else "n"
    return preceding[: found.start() + 1] + (ending if vowel else "") + found[2]


def match_possessive(text: str, start: int, end: int, replacement: str) -> tuple[str, int]:
    """The replacement for text[start:end] and where it ends, with any possessive ending that must change.

    "ladies'" becomes "gentlemen's" and back; "actress'" becomes "actor's".
    """
    original, new = text[start:end].lower(), replacement.lower()
    if original.endswith("men") and new.endswith("s") and _FULL_POSSESSIVE.match(text, end):
        return replacement + text[end], end + 2
    if (
        original.endswith("s")
        and not new.endswith("s")
        and _BARE_POSSESSIVE.match(text, end)
        and not _OPEN_QUOTE.search(text, max(0, start - _QUOTE_REACH), end)
    ):
        return replacement + text[end] + ("S" if replacement.isupper() else "s"), end + 1
    return replacement, end
