"""Find the words of a text, and the few tokens on either side of one."""

import re
from collections.abc import Iterator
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
