"""The words of a text, the few tokens on either side of one, and fitting a replacement into its place."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from whatchanged.data.accents import MARKS, composed

APOSTROPHES = "'\N{RIGHT SINGLE QUOTATION MARK}"
# Combining accents and soft hyphens sit inside a word, though \w leaves them out.
WORD = rf"[\w{MARKS}\u00ad]+"

# Each address pattern can start only where a run of its characters does, which keeps the scan linear.
_SCAN = re.compile(
    rf"""
      (?<![\w.+-]) (?: [\w.+-]++ (?: :// | @(?=\w) ) | www\. ) [^\s<>"]*
    | (?<![\w.-]) (?: [\w-]++\. )+ (?: com|org|net|edu|gov|io|info|uk ) \b (?: /[^\s<>"]* )?
    | (?<!\w) @\w+
    | (?i: \bs/he\b | \(s\)he\b )
    | (?P<word> {WORD} )
    """,
    re.VERBOSE,
)
_TOKEN = re.compile(
    rf"""
      \d+ (?: [.,:]\d+ )+
    | (?: [A-Z]\. ){{2,}}
    | {WORD} (?: (?: [-{APOSTROPHES}] | \ @-@\ ) {WORD} )*
    | `` | '' | \n\s*\n | \S
    """,
    re.VERBOSE,
)
# Rules see this many characters on each side, so that their cost does not grow with the text.
_REACH = 100


@dataclass(frozen=True)
class Token:
    """A word, with its hyphens and clitics, or a punctuation mark. The empty token is the text's edge."""

    text: str = ""
    spaced: bool = True  # whitespace comes before it

    @property
    def word(self) -> str:
        return fold(self.text)

    @property
    def is_word(self) -> bool:
        return self.text[:1].isalnum()

    @property
    def is_capitalised(self) -> bool:
        return self.text[:1].isupper()


@dataclass(frozen=True)
class Tokens:
    """Tokens in order of distance from a word. Reading past the last gives the empty token."""

    items: tuple[Token, ...]

    def __getitem__(self, index: int) -> Token:
        return self.items[index] if index < len(self.items) else Token()

    def skip(self, count: int = 1) -> "Tokens":
        return Tokens(self.items[count:])

    def lowered(self) -> "Tokens":
        return Tokens(tuple(Token(token.word, token.spaced) for token in self.items))


def fold(text: str) -> str:
    """The form in which words are listed: lower case, with composed accents and straight apostrophes."""
    return composed(text.lower()).replace(APOSTROPHES[1], "'")


def word_set(listing: str) -> frozenset[str]:
    return frozenset(listing.split())


def find_words(text: str) -> Iterator[re.Match[str]]:
    """Every word outside URLs, e-mail addresses, @handles and "s/he"."""
    return (match for match in _SCAN.finditer(text) if match["word"])


def tokens_after(text: str, end: int) -> Tokens:
    return Tokens(_tokens(text, end, end + _REACH))


def tokens_before(text: str, start: int) -> Tokens:
    return Tokens(_tokens(text, max(0, start - _REACH), start)[::-1])


def _tokens(text: str, start: int, end: int) -> tuple[Token, ...]:
    return tuple(
        Token(match[0].replace(" @-@ ", "-"), text[match.start() - 1 : match.start()].isspace())
        for match in _TOKEN.finditer(text, start, end)
    )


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
