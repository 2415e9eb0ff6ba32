"""Copies of the large data sets that a run would otherwise stream from the Hugging Face Hub.

A copy is a folder beside those of the small sets. Its manifest is written last, and holds the Hub's revision, which is
what a run records, and the checksum of each file.
"""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from whatchanged.data.hub_client import look_up
from whatchanged.data.registry import cache_folder, data_folders, sha256
from whatchanged.errors import UserError
from whatchanged.results.documents import stored_document, write_document

_MANIFEST = "manifest.json"


@dataclass(frozen=True)
class Copy:
    folder: Path
    revision: str
    checksums: dict[Path, str]

    @property
    def missing(self) -> list[Path]:
        return [file for file in self.checksums if not file.is_file()]


@dataclass(frozen=True)
class LargeSet:
    """A data set on the Hub that `whatchanged data fetch` can copy."""

    name: str
    about: str
    credit: str
    licence: str
    megabytes: float
    repository: str
    subset: str | None
    shards: str  # the pattern of its train split's files

    def copies(self) -> list[Copy]:
        """The copies that have a manifest: first the one in the user's data folder, then the cached one."""
        manifests = (folder / self.name / _MANIFEST for folder in data_folders())
        return [self._read(manifest) for manifest in manifests if manifest.is_file()]

    def local_copy(self) -> Copy | None:
        """The verified copy. A damaged or incomplete one is an error."""
        if not (copies := self.copies()):
            return None
        copy = next((copy for copy in copies if not copy.missing), copies[0])
        if copy.missing:
            raise UserError(f"{copy.missing[0]} is missing. Copy it again, or run: whatchanged data fetch {self.name}")
        self._verify(copy)
        return copy

    def fetch(self) -> Path:
        """Download the files that are missing, and return the folder of the complete copy."""
        revision = "main"
        for copy in self.copies():
            self._verify(copy)  # before the manifest is rewritten, or it would accept a damaged file
            if not copy.missing:
                return copy.folder
            revision = copy.revision  # so that old and new files are of one revision
        folder, repository = cache_folder() / self.name, look_up(self.repository, "dataset", revision)
        if not (names := [name for name in repository.files if fnmatchcase(name, self.shards)]):
            raise UserError(f"'{self.repository}' on the Hugging Face Hub has no file like {self.shards}.")
        repository.download(names, folder)
        manifest = {"revision": repository.commit, "files": {name: checksum(folder / name) for name in names}}
        write_document(folder / _MANIFEST, manifest)
        return folder

    def _read(self, manifest: Path) -> Copy:
        try:
            with stored_document(manifest) as stored:
                checksums = {manifest.parent / name: checksum for name, checksum in stored["files"].items()}
                return Copy(manifest.parent, stored["revision"], checksums)
        except UserError as error:
            raise UserError(f"{error} Or delete its folder, then run: whatchanged data fetch {self.name}") from error

    def _verify(self, copy: Copy) -> None:
        for file, expected in copy.checksums.items():
            if file.is_file() and (found := checksum(file)) != expected:
                raise UserError(
                    f"Checksum mismatch: {file} has sha256 {found[:12]}, not {expected[:12]}. "
                    f"Delete it, then run: whatchanged data fetch {self.name}"
                )


WIKIPEDIA = LargeSet(
    name="wikipedia",
    about="English Wikipedia, for text=wikipedia",
    credit="Wikimedia Foundation",
    licence="CC BY-SA 3.0, GFDL",
    megabytes=12_000,
    repository="wikimedia/wikipedia",
    subset="20231101.en",
    shards="20231101.en/train-*.parquet",
)
CIVIL_COMMENTS = LargeSet(
    name="civil_comments",
    about="Civil Comments, for corpus=jigsaw",
    credit="Borkan et al. 2019",
    licence="CC0",
    megabytes=400,
    repository="google/civil_comments",
    subset=None,
    shards="data/train-*.parquet",
)
LARGE_SETS = {large_set.name: large_set for large_set in (CIVIL_COMMENTS, WIKIPEDIA)}


def checksum(file: Path) -> str:
    """The sha256, cached until the file changes: Wikipedia has 12 GB, and every job of a sweep checks it."""
    return _checksum(file, file.stat().st_size, file.stat().st_mtime_ns)


@cache
def _checksum(file: Path, size: int, modified: int) -> str:
    return sha256(file)
