"""Unicode writes "é" as one character or as two. Words are compared in the first form, and texts keep their own."""

from unicodedata import normalize

# The marks that decomposing leaves beside a Latin, Greek, Cyrillic, Arabic or Japanese letter, for a character class.
MARKS = r"\u0300-\u036f\u0653-\u0655\u3099\u309a"


def composed(text: str) -> str:
    return normalize("NFC", text)


def decomposed(text: str) -> str:
    return normalize("NFD", text)


def caseless(text: str) -> str:
    return composed(text.casefold())
