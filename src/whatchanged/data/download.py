"""Checksummed downloads into the cache."""

import json
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

from whatchanged.console import log
from whatchanged.data.network import DownloadError, NoAnswerError, hub_url, request
from whatchanged.data.registry import DATA_VARIABLE, Source, cache_folder
from whatchanged.errors import UserError

FETCH_ADVICE = f"Run `whatchanged data fetch` where there is a network, and name the copy in {DATA_VARIABLE}."

# The reason for each host or address that failed. Not asking again keeps all the jobs of a sweep on the same data.
_failures: dict[str, str] = {}


def fetch(source: Source, file: str) -> Path:
    """Find a file in the user's data folder or the cache, or else download it. Its checksum is verified."""
    if found := source.local_file(file):
        return found
    url = hub_url(source.hub_table) if source.hub_table else f"{source.url}/{file}"
    target = cache_folder() / source.folder / file
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        download = Path(scratch) / target.name
        _download(url, download, source)
        if source.hub_table:
            _convert_table(download, url)
        if mismatch := source.mismatch(file, download):
            raise UserError(
                f"Checksum mismatch: {url} sent a file with {mismatch}. It was not kept. "
                f"Check your proxy, or set {DATA_VARIABLE}."
            )
        download.replace(target)
    log.info("Downloaded %s/%s (%s, %s).", source.folder, file, source.credit, source.licence)
    return target


def _download(url: str, target: Path, source: Source) -> None:
    host, failure = urlsplit(url).netloc, f"Could not download '{source.name}'"
    if host not in _failures and url not in _failures:
        try:
            with request(url, failure, hub=bool(source.hub_table)) as response, target.open("wb") as file:
                file.writelines(response.iter_content(1 << 16))
            return
        except DownloadError as error:
            _failures[host if isinstance(error, NoAnswerError) else url] = str(error).removeprefix(failure)
    raise DownloadError(f"{failure}{_failures.get(url) or _failures[host]} {FETCH_ADVICE}")


def _convert_table(path: Path, url: str) -> None:
    """Rewrite a downloaded Parquet table in place: as JSON if it is named .json, and otherwise as lines of text."""
    from pyarrow import ArrowException, parquet

    try:
        rows = parquet.read_table(path).to_pylist()
    except ArrowException as error:
        raise UserError(
            f"{url} sent no table, and it was not kept. Check your proxy, or set {DATA_VARIABLE}."
        ) from error
    text = json.dumps(rows) if path.suffix == ".json" else "".join(row.get("text") or "\n" for row in rows)
    path.write_bytes(text.encode())
