"""List and download the files of a repository on the Hugging Face Hub, with a short message for each failure."""

import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import GatedRepoError, HfHubHTTPError

from whatchanged.console import log
from whatchanged.data.download import BUSY_STATUSES, LOGIN_ADVICE, causes, explain_tls, hub_url, request
from whatchanged.errors import UserError, first_line

Kind = Literal["model", "dataset"]
_TITLES = {"model": "model", "dataset": "data set"}


@dataclass(frozen=True)
class Repository:
    """A model or a data set at one commit."""

    name: str
    kind: Kind
    commit: str
    files: list[str]

    def download(self, files: Sequence[str], folder: Path | None = None) -> list[Path]:
        """Log how much is left to download, then download into `folder`, or else into the Hub client's cache."""
        get: Any = partial(hf_hub_download, self.name, repo_type=self.kind, revision=self.commit, local_dir=folder)
        with hub_failures(f"Could not download '{self.name}'"):
            planned = [get(file, dry_run=True) for file in files]
            if size := sum(file.file_size or 0 for file in planned if file.will_download):
                log.info("Downloading %s: %s.", self.name, rough_size(size / 1e6))
            return [Path(get(file)) for file in files]


def look_up(name: str, kind: Kind, revision: str = "main") -> Repository:
    """Find a revision's commit and files. We make this request, as the Hub's client would not retry a busy Hub."""
    url = hub_url(f"api/{kind}s/{name}/revision/{quote(revision, safe='')}")
    failure = f"Could not reach the {_TITLES[kind]} '{name}' on the Hugging Face Hub"
    with request(url, failure, hub=True) as response:
        try:
            found = response.json()
            return Repository(name, kind, found["sha"], sorted(file["rfilename"] for file in found["siblings"]))
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{failure}: the answer is not the Hub's. Check your proxy and HF_ENDPOINT.") from error


@contextmanager
def hub_failures(failure: str) -> Iterator[None]:
    """Turns what the Hub's client, `datasets` or Arrow raises into a message that starts with `failure`."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # their errors have no common base
        raise UserError(f"{failure}: {_reason(error)}") from error


def _reason(error: Exception) -> str:
    """Find the useful error, which the libraries often wrap in a vaguer one."""
    for cause in causes(error):
        if isinstance(cause, ssl.SSLCertVerificationError):
            return explain_tls(cause, "the Hub")
        if isinstance(cause, HfHubHTTPError):
            status = cause.response.status_code
            if isinstance(cause, GatedRepoError) or status == 401:
                return f"it is gated or private (status {status}).\n{LOGIN_ADVICE}"
            if status in BUSY_STATUSES:
                return f"the Hub is busy, and answers with status {status}. Try again later."
    return first_line(error)


def rough_size(megabytes: float) -> str:
    if megabytes >= 1_000:
        return f"{megabytes / 1_000:.1f} GB"
    return f"{megabytes:.0f} MB" if megabytes >= 10 else f"{max(megabytes, 0.1):.1f} MB"
