"""The bytes of a file, with any gzip or zip wrapping taken off."""

import gzip
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, cast

from whatchanged.data.tables import limits
from whatchanged.errors import UserError, first_line, suggest

CHUNK_BYTES = 1 << 16

_GZIP = b"\x1f\x8b"
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_WORKBOOK = "is an office document. Save it as CSV (UTF-8)"
_UNSUPPORTED = (
    (0, b"\xd0\xcf\x11\xe0", _WORKBOOK),
    (0, b"%PDF-", "is a PDF. Save its text as a .txt file"),
    (0, b"\xfd7zXZ\x00", "is compressed with xz. Unpack it first"),
    (0, b"\x28\xb5\x2f\xfd", "is compressed with Zstandard. Unpack it first"),
    (0, b"7z\xbc\xaf", "is a 7-Zip archive. Unpack it first"),
    (4, b"1AY&SY", "is compressed with bzip2. Unpack it first"),
    (257, b"ustar\x00", "is a tar archive. Unpack it first"),
    (257, b"ustar  \x00", "is a tar archive. Unpack it first"),
    (0, b"version https://git-lfs", "is a Git LFS pointer. Fetch the data with `git lfs pull`"),
)


@dataclass(frozen=True)
class Content:
    """What a file holds. `suffix` is that of the innermost name: ".csv" for `train.csv.gz`."""

    stream: IO[bytes]
    suffix: str
    packed: bool
    is_parquet: bool


def existing_file(path: str | Path) -> Path:
    file = Path(path).expanduser()
    with _reporting_failures(file):
        if file.is_dir():
            raise UserError(f"{file} is a folder. Name one file in it.")
        if not file.exists():
            archive = _enclosing_zip(file)
            neighbours = files_in(archive) if archive else list(file.parent.glob("*"))
            if archive and file in neighbours:
                return file
            hint = suggest(file.name, (other.name for other in neighbours))
            raise UserError(f"{file} does not exist. {hint if hint.endswith('?') else 'Check the path.'}")
        if not file.is_file():
            raise UserError(f"{file} is a pipe or a device, which cannot be read twice. Save it to a file.")
    return file


def files_in(path: Path) -> list[Path]:
    """The files of a folder, three levels deep, or of a zip, as `archive.zip/name`. Other paths hold none."""
    with _reporting_failures(path):
        if path.is_dir():
            found = (file for depth in ("*", "*/*", "*/*/*") for file in path.glob(depth))
            return sorted(file for file in found if file.is_file() and not _is_clutter(str(file)))
        if not _is_zip(path):
            return []
        with zipfile.ZipFile(path) as archive:
            return [path / member.filename for member in _members(path, archive)]


@contextmanager
def open_stored(path: Path) -> Iterator[IO[bytes]]:
    """The bytes of a file, or of one that is named as `archive.zip/name`."""
    with _reporting_failures(path), ExitStack() as stack:
        if (outer := _enclosing_zip(path)) is None:
            yield stack.enter_context(path.open("rb"))
            return
        archive = stack.enter_context(zipfile.ZipFile(outer))
        member = next(member for member in archive.infolist() if outer / member.filename == path)
        yield stack.enter_context(_open_member(outer, archive, member))


@contextmanager
def open_content(path: Path) -> Iterator[Content]:
    """Wrappings are told by their first bytes, since browsers unpack downloads without renaming them."""
    with _reporting_failures(path), ExitStack() as stack:
        stream = stack.enter_context(open_stored(path))
        name = path.name
        for depth in range(limits.NESTED_ARCHIVES + 1):
            start = stream.read(512)
            stream.seek(0)
            if start.startswith(_GZIP):
                stream = cast(IO[bytes], stack.enter_context(gzip.GzipFile(fileobj=stream)))
            elif start.startswith(_ZIP):
                archive = stack.enter_context(zipfile.ZipFile(stream))
                member = _only_member(path, archive)
                stream, name = stack.enter_context(_open_member(path, archive, member)), member.filename
            else:
                _refuse_unsupported(path, start)
                suffix = PurePosixPath(name.lower().removesuffix(".gz").removesuffix(".zip")).suffix
                packed = depth > 0 or not path.is_file()
                yield Content(stream, suffix, packed, is_parquet=start.startswith(b"PAR1\x15"))
                return
        raise UserError(f"{path} is packed more than {limits.NESTED_ARCHIVES} times over. Unpack it first.")


def byte_chunks(path: Path) -> Iterator[bytes]:
    with open_content(path) as content:
        size = 0
        while chunk := content.stream.read(CHUNK_BYTES):
            size += len(chunk)
            if content.packed:
                _check_unpacked_size(path, size)
            yield chunk


def _is_zip(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) in _ZIP


def _enclosing_zip(path: Path) -> Path | None:
    return next(filter(_is_zip, path.parents), None)


def _members(path: Path, archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    if {"[Content_Types].xml", "META-INF/manifest.xml"} & set(archive.namelist()):
        raise UserError(f"{path} {_WORKBOOK}.")
    members = [member for member in archive.infolist() if not (member.is_dir() or _is_clutter(member.filename))]
    if not members:
        raise UserError(f"{path} is empty: the archive holds no file.")
    return members


def _only_member(path: Path, archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    members = _members(path, archive)
    if len(members) > 1:
        names = ", ".join(member.filename for member in members[:10])
        mend = f"Name one, as in {path / members[0].filename}" if _is_zip(path) else "Unpack it and name one."
        raise UserError(f"{path} holds {len(members)} files ({names}). {mend}")
    return members[0]


def _open_member(path: Path, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    if member.flag_bits & 1:
        raise UserError(f"{path} needs a password. Unpack it first.")
    _check_unpacked_size(path, member.file_size)
    return archive.open(member)


def _is_clutter(path: str) -> bool:
    name = PurePosixPath(path)
    return name.name.startswith("._") or name.name in (".DS_Store", "Thumbs.db") or "__MACOSX" in name.parts


def _check_unpacked_size(path: Path, size: int) -> None:
    if size > limits.UNPACKED_BYTES:
        raise UserError(f"{path} unpacks to more than {limits.UNPACKED_BYTES:,} bytes. Unpack it first.")


def _refuse_unsupported(path: Path, start: bytes) -> None:
    for offset, signature, problem in _UNSUPPORTED:
        if start.startswith(signature, offset):
            raise UserError(f"{path} {problem}.")


@contextmanager
def _reporting_failures(path: Path) -> Iterator[None]:
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
        raise UserError(f"{path} is damaged or cut short ({first_line(error)}). Copy it again.") from error
    except (OSError, NotImplementedError) as error:
        raise UserError(f"{path} cannot be read: {first_line(error)}.") from error
