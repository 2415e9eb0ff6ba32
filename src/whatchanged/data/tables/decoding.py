"""Bytes to text, as a stream, with every kind of line end turned into a line feed."""

import codecs
import io
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from whatchanged.data.tables import limits
from whatchanged.data.tables.source import byte_chunks, existing_file
from whatchanged.errors import UserError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # before UTF-16, whose mark it begins with
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
# A curly quote or dash, an emoji, or an accented letter within a word: never seen by chance in Windows-1252.
_SURELY_UTF8 = re.compile(rb"\xe2\x80[\x80-\xbf]|\xf0\x9f[\x80-\xbf]{2}|[a-z]\xc3[\x9f-\xbf]")
# Other code pages, read as Windows-1252, give whole words of accents, or capitals after small letters.
_NOT_WESTERN = re.compile(rb"(?=[\x80-\xff]{0,3}[\xc0-\xff])[\x80-\xff]{4,}|(?<=[a-z])[\x8e\xc0-\xd6]")


def plain_spaces(text: str) -> str:
    """No-break spaces, which editors and web pages slip in, look like spaces but would give other tokens."""
    return text.replace("\u00a0", " ").replace("\u202f", " ")


def read_text(path: str | Path) -> str:
    """The whole of a small text file, unpacked and decoded."""
    file = existing_file(path)
    chunks, size = [], 0
    for chunk in text_chunks(file):
        chunks.append(chunk)
        size += len(chunk)
        if size > limits.DOCUMENT_CHARACTERS:
            raise UserError(f"{file} has more than {limits.DOCUMENT_CHARACTERS:,} characters. Split it.")
    text = "".join(chunks)
    if not text.strip():
        raise UserError(f"{file} is empty.")
    return text


def text_lines(path: Path) -> Iterator[str]:
    """Lines with their line feeds. Unlike `str.splitlines`, it leaves U+2028 and form feeds in the text."""
    unfinished, count = "", 0
    for chunk in text_chunks(path):
        first, *others = chunk.split("\n")
        unfinished += first
        if len(unfinished) > limits.FIELD_CHARACTERS:
            raise UserError(
                f"{path}, line {count + 1}: the line has more than {limits.FIELD_CHARACTERS:,} characters. Split it."
            )
        for following in others:
            # Files joined end to end keep their byte-order marks.
            yield unfinished.removeprefix("\ufeff") + "\n"
            unfinished = following
        count += len(others)
    if unfinished:
        yield unfinished.removeprefix("\ufeff")


def text_chunks(path: Path) -> Iterator[str]:
    """With no byte-order mark, the encoding stays open until the first byte that is not ASCII."""
    chunks = byte_chunks(path)
    first = next(chunks, b"")
    encoding = _declared_encoding(first) or "ascii"
    decoder = codecs.getincrementaldecoder(encoding)()
    line_ends = io.IncrementalNewlineDecoder(None, translate=True)
    line = 1
    for chunk in chain([first], chunks, [b""]):
        if encoding == "ascii" and not chunk.isascii():
            chunk += next(chunks, b"")
            encoding = _guessed_encoding(chunk)
            decoder = codecs.getincrementaldecoder(encoding)()
        if encoding == "cp1252" and (position := _first_foreign_byte(chunk)) is not None:
            raise _undecodable(path, line, chunk[:position].decode(encoding, "replace"), chunk)
        try:
            text = line_ends.decode(decoder.decode(chunk, not chunk), not chunk)
        except UnicodeDecodeError as error:
            before = error.object[: error.start].decode(encoding, "replace")
            raise _undecodable(path, line, before, chunk) from error
        if "\0" in text:
            raise _undecodable(path, line, text.partition("\0")[0], b"\0")
        line += text.count("\n")
        if text:
            yield text


def _declared_encoding(start: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    even, odd = start[0::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 4 and min(even, odd) < len(start) / 20:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _guessed_encoding(sample: bytes) -> str:
    """UTF-8 if most of what is not ASCII is valid in it, so that one damaged byte cannot garble the rest."""
    text = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode(sample)
    invalid = len(re.findall("[\udc80-\udcff]", text))
    return "utf-8" if _count_non_ascii(text) > 2 * invalid else "cp1252"


def _count_non_ascii(text: str) -> int:
    return len(text) - len(text.encode("ascii", "ignore"))


def _first_foreign_byte(chunk: bytes) -> int | None:
    """Where a chunk stops looking like Windows-1252, which decodes nearly any bytes without complaint."""
    if chunk.isascii():
        return None
    if utf8 := _SURELY_UTF8.search(chunk):
        return utf8.start()
    odd = list(_NOT_WESTERN.finditer(chunk))
    if 2 * sum(len(match[0]) for match in odd) > _count_non_ascii(chunk.decode("latin-1")):
        return odd[0].start()
    return None


def _undecodable(path: Path, line: int, before: str, chunk: bytes) -> UserError:
    line += before.count("\n")
    problem = (
        "zero bytes, so it is damaged or not text"
        if b"\0" in chunk
        else "bytes that are damaged, of mixed encodings, or in none of UTF-8, UTF-16 and Windows-1252"
    )
    return UserError(f"{path}, line {line}: the file has {problem}. Save it as UTF-8 text.")
