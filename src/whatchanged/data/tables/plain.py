"""Plain text: one row for each line."""

from collections import Counter
from collections.abc import Iterator

from whatchanged.data.tables.decoding import text_lines
from whatchanged.data.tables.layout import BLANK_ROWS, Layout, Place, Record, Request

# WikiText is distributed as .raw and .tokens.
PLAIN_SUFFIXES = ("", ".txt", ".text", ".md", ".raw", ".tokens")


def plain_layout(request: Request) -> Layout:
    (key,) = request.columns

    def records(skipped: Counter[str]) -> Iterator[Record]:
        for number, line in enumerate(text_lines(request.path), 1):
            if line.strip():
                yield Place(number, number), {key: line.removesuffix("\n")}
            else:
                skipped[BLANK_ROWS] += 1

    return Layout(request.numbered_headers(1), records, verbatim=True)
