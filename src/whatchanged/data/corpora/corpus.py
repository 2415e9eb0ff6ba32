"""A corpus that has been read and split."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from whatchanged.config import SplitConfig
from whatchanged.data.corpora.store import SIDES, Example, SplitStore
from whatchanged.data.origin import Origin
from whatchanged.errors import UserError

CLASSES = ("non-toxic", "toxic")


@dataclass(frozen=True)
class Corpus:
    """Labelled examples on disk, split into the three sides train, validation and test."""

    name: str  # of its file or data set
    store: SplitStore
    split: SplitConfig
    origin: Origin
    groups: tuple[str, ...]
    reading: dict[str, Any]  # the columns used, and the rows read and passed over
    notes: list[str]
    content: str  # a digest of its files and of the options that read them, with no path

    @property
    def identity(self) -> tuple[str, float, float]:
        """Equal for two corpora that have the same rows on the same sides."""
        return self.content, self.split.test, self.split.validation

    def counts(self, side: str) -> tuple[int, int]:
        """The numbers of non-toxic and toxic rows in use. A limit on a held-out side keeps their ratio."""
        other, toxic = (self.store.counts[side, label] for label in (0, 1))
        limit = {"test": self.split.max_test_rows, "validation": self.split.max_validation_rows}.get(side)
        if limit is None or other + toxic <= limit:
            return other, toxic
        fewest, most = (1 if toxic else 0), (limit - 1 if other else limit)  # each class keeps a row
        kept = min(max(round(limit * toxic / (other + toxic)), fewest), most)
        return limit - kept, kept

    def examples(self, side: str, indices: Iterable[int] | None = None) -> list[Example]:
        """All the examples of a side, or those at `indices`. The non-toxic ones come first."""
        other, toxic = self.counts(side)
        chosen = range(other + toxic) if indices is None else map(int, indices)
        return self.store.fetch(side, ((0, index) if index < other else (1, index - other) for index in chosen))

    def require_both_classes(self, side: str) -> None:
        for name, count in zip(CLASSES, self.counts(side), strict=True):
            if not count:
                raise UserError(
                    f"{self.name} leaves no {name} row for the {side} split: it has {self.reading['rows']:,} rows, "
                    f"{self.reading['toxic']:,} of them toxic. Use more rows, or change split.test or split.validation."
                )

    def record(self) -> dict[str, Any]:
        """What a run stores about the corpus."""
        sides = {side: dict(zip(CLASSES, self.counts(side), strict=True)) for side in SIDES}
        shares = {"test": self.split.test, "validation": self.split.validation}
        return {
            "checksums": self.origin.checksums,
            "content": self.content,
            **self.reading,
            "shares": shares,
            "splits": sides,
        }

    def summary(self) -> str:
        train, validation, test = (sum(self.counts(side)) for side in SIDES)
        return (
            f"{self.name}: {self.reading['rows']:,} labelled rows, {self.reading['toxic']:,} toxic by the column "
            f"'{self.reading['columns']['label']}'. Split: {train:,} train, {validation:,} validation, {test:,} test."
        )
