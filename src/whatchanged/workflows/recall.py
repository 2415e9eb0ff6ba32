"""Taking an analysis's result from the store where it is there, and putting it there where it is not."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from whatchanged.analysis import Prepared
from whatchanged.console import log
from whatchanged.models.language_model import LanguageModel
from whatchanged.results import Result, write_measurement
from whatchanged.store import Store
from whatchanged.store.measurements import READERS_VERSION, library_versions, recall


@dataclass(frozen=True)
class Recall:
    """Stands in for `Prepared.compute`, for the model or classifier with this `identity` and `name`.

    The analyses in `fresh` are computed even if they are stored.
    """

    store: Store
    identity: Any
    name: str
    fresh: Sequence[Prepared] = ()
    reused: list[str] = field(default_factory=list)

    def __call__(self, prepared: Prepared, subject: Any, **supplied: Any) -> Result:
        if not prepared.storable:
            return prepared.compute(subject, **supplied)
        key = {
            "analysis": prepared.identity,
            "model": self.identity,
            "libraries": library_versions("measuring"),
            **{name: _content_of(value) for name, value in supplied.items() if name in prepared.analysis.uses},
        }
        if prepared.inputs.origin and prepared.inputs.origin.kind == "user":
            key["readers"] = READERS_VERSION

        def compute(journal: Path) -> Result:
            journalled = replace(subject, journal=journal) if isinstance(subject, LanguageModel) else subject
            return prepared.compute(journalled, **supplied)

        store = replace(self.store, reuse=False) if prepared in self.fresh else self.store
        result, was_stored = recall(store, key, f"{prepared.name} of {self.name}", compute)
        if was_stored:
            self.reused.append(prepared.name)
        return result

    def collect(self, results: Iterable[Result], folder: Path | None) -> list[Result]:
        """Writes each result's files to the folder as it comes, so that a later one's failure costs nothing."""
        collected = []
        for result in results:
            collected.append(result)
            if folder is not None:
                write_measurement(folder, result)
        if self.reused:
            log.info("Reusing the stored %s of %s.", ", ".join(self.reused), self.name)
        return collected


def _content_of(supplied: LanguageModel | Result | Sequence[Result]) -> Any:
    if isinstance(supplied, LanguageModel):
        return supplied.identity()
    if not isinstance(supplied, Result):
        return [_content_of(result) for result in supplied]
    arrays = {name: hashlib.sha256(array.tobytes()).hexdigest() for name, array in supplied.arrays.items()}
    return [supplied.name, {name: metric.value for name, metric in supplied.metrics.items()}, arrays]
