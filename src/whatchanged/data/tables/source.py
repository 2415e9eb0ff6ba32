"""The bytes and the lines of a file, which may be gzipped, zipped, or named inside a zip as `archive.zip/name`."""

import gzip
import io
import itertools
import json
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from whatchanged.errors import UserError, first_line, suggest

LIMITS = {"header": 1_000_000, "line": 16_000_000, "document": 256_000_000, "file": 100_000_000_000}  # in characters
UNDECODED = re.compile("[\ud800-\udfff]")
# What Mac Roman, Cyrillic or UTF-8 text looks like as Windows-1252. charset-normalizer scores a sample as a whole, so
# at any threshold it passes some files that have only a few such words.
_MISREAD_AS_1252 = re.compile("â€|ðŸ|[a-z](Ã[\xa0-¿Ÿ]|[ŽÒ-Õ])|[À-ÿ]{4}|[\ud800-\udfff]")
CLUTTER = re.compile(r"(^|/)(__MACOSX/|\._|\.DS_Store$|Thumbs\.db$)|/$")


def existing_file(path: str | Path) -> Path:
    with stored(file := Path(path).expanduser()) as entry:
        if not entry.exists():
            hint = suggest(file.name, (other.name for other in entry.parent.iterdir()) if entry.parent.is_dir() else [])
            raise UserError(f"{file} does not exist. {hint if hint.endswith('?') else 'Check the path.'}")
        if not entry.is_file():
            raise UserError(f"{file} is {'a folder' if entry.is_dir() else 'a pipe or a device'}. Name a saved file.")
    return file


@contextmanager
def stored(path: Path, library_error: type[Exception] = OSError) -> Iterator[Any]:
    """Yield the file, or the member of a zip, that a path names. A failure to read it becomes a `UserError`."""
    try:
        archive = next(filter(Path.is_file, path.parents), None)
        yield zipfile.Path(archive, path.relative_to(archive).as_posix()) if archive else path
    except (OSError, EOFError, RuntimeError, UnicodeError, zlib.error, zipfile.BadZipFile, library_error) as error:
        raise UserError(f"{path} cannot be read, and may be damaged or cut short ({first_line(error)}).") from error


@contextmanager
def open_unpacked(path: Path, library_error: type[Exception] = OSError) -> Iterator[Any]:
    """Open the innermost file. Its first bytes tell the packing, as browsers unpack files without renaming them."""
    with stored(path, library_error) as entry, entry.open("rb") as stream:
        for _ in range(4):
            if len(names := zip_members(stream)) > 1:
                raise UserError(f"{path} holds {len(names)} files ({', '.join(names[:10])}). Name one: {path}/NAME")
            if not names and not stream.peek(2).startswith(b"\x1f\x8b"):
                yield stream
                return
            stream = zipfile.ZipFile(stream).open(names[0]) if names else gzip.GzipFile(fileobj=stream)  # noqa: SIM115
        raise UserError(f"{path} is packed more than 3 times over. Unpack it first.")


def zip_members(stream: Any) -> list[str]:
    """The files in a zip. A workbook is a zip too, but it is read as one file."""
    members = zipfile.ZipFile(stream).infolist() if stream.peek(4).startswith(b"PK\x03\x04") else []
    stream.seek(0)
    is_workbook = any(member.filename in ("[Content_Types].xml", "META-INF/manifest.xml") for member in members)
    require_within("document" if is_workbook else "file", sum(member.file_size for member in members), stream.name)
    return [] if is_workbook else [member.filename for member in members if not CLUTTER.search(member.filename)]


def require_within(limit: str, size: int, subject: object) -> None:
    if size > LIMITS[limit]:
        raise UserError(f"{subject} has more than {LIMITS[limit]:,} characters. Split it.")


class TextFile:
    """A text file in UTF-8, UTF-16, UTF-32 or Windows-1252. A line in any other encoding is an error."""

    def __init__(self, path: Path) -> None:
        with open_unpacked(path) as stream:
            self.path, self.encoding = path, str(json.detect_encoding(stream.read(4)))  # UTF-8, UTF-16 or UTF-32
        sample = "".join(itertools.islice(itertools.filterfalse(str.isascii, self.lines(2**16, checked=False)), 200))
        if self.encoding == "utf-8" and UNDECODED.search(sample.partition("\n")[0]):
            western = from_bytes(sample.encode(errors="surrogateescape"), threshold=0.5, cp_isolation=["cp1252"])
            self.encoding = "cp1252" if western else "utf-8"  # which `lines` then refuses, naming the line

    def lines(self, size: int | None = None, checked: bool = True) -> Iterator[str]:
        """Every kind of line end becomes a line feed. With a `size`, a longer line comes in several pieces."""
        number, total, damage = 1, 0, _MISREAD_AS_1252 if self.encoding == "cp1252" else UNDECODED
        with open_unpacked(self.path) as stream, io.TextIOWrapper(stream, self.encoding, "surrogateescape") as text:
            while line := text.readline(size or LIMITS["line"] + 1):
                require_within("file", total := total + len(line), self.path)
                require_within("line", 0 if size else len(line), f"{self.path}, line {number}: the line")
                if "\0" in line or (checked and not line.isascii() and damage.search(line)):
                    problem = "is not text, is damaged, or has unknown or mixed encodings"
                    raise UserError(f"{self.path}, line {number}: the file {problem}. Save it as UTF-8 text.")
                yield line.removeprefix("\ufeff")  # files that were joined keep their byte-order marks
                number += line.endswith("\n")


def holds_more_than(path: Path, most: int) -> bool:
    """Whether the file has more bytes than that once it is unpacked. It is read no further."""
    with open_unpacked(path) as stream:
        sizes = itertools.accumulate(map(len, iter(lambda: stream.read(2**20), b"")))
        return any(size > most for size in sizes)


def held_file(path: str | Path) -> Path:
    """A file whose content will be held in memory. A small one must not unpack to more than memory holds."""
    file, most = existing_file(path), LIMITS["document"]
    if holds_more_than(file, max(most, file.stat().st_size if file.is_file() else 0)):
        raise UserError(f"{file} unpacks to more than {most:,} bytes. Check it, and if it is right, unpack it first.")
    return file


def read_text(path: str | Path) -> str:
    return "".join(TextFile(held_file(path)).lines(2**16))
