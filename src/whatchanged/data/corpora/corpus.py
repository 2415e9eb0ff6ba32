"""A corpus on disk, split three ways. SQLite does the sorting, so memory does not grow with the corpus.

Rows are ordered by a hash of their content. The splits therefore depend neither on the seed nor on the
order of the file, and a text tends to fall on the same side in every corpus that has it.
"""

import hashlib
import json
import re
import sqlite3
import unicodedata
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

from whatchanged.config import SplitConfig
from whatchanged.data.origin import Origin
from whatchanged.errors import UserError
from whatchanged.store.scratch import scratch_folder

SIDES = ("train", "validation", "test")
_NO_LETTER, _OPENING = re.compile(r"\W+"), 400

# A unit is a thread, or else all the copies of one text. It goes to one side whole, stratified by its highest label.
# Those that the data set itself holds out are all tested on.
_ASSIGN = """
INSERT INTO sides
WITH units AS (SELECT unit, MAX(label) AS stratum, COUNT(*) AS size FROM examples WHERE NOT is_test GROUP BY unit),
ranked AS (
    SELECT unit, 1.0 * (SUM(size) OVER (PARTITION BY stratum ORDER BY unit) - size)
                     / SUM(size) OVER (PARTITION BY stratum) AS share
    FROM units
)
SELECT unit, CASE WHEN share < :test THEN 2 WHEN share < :held THEN 1 ELSE 0 END FROM ranked
UNION ALL SELECT DISTINCT unit, 2 FROM examples WHERE is_test
"""
# CROSS JOIN fixes the order of the loops. Left to choose, SQLite can scan one table for each row of the other.
_PLACE = """
CREATE TABLE placed AS
SELECT id, label, wording, sides.unit, side FROM examples CROSS JOIN sides ON sides.unit = examples.unit
"""
# One text can be in threads on two sides. It stays on the side that is nearest to training.
_NUMBER = """
INSERT INTO splits
SELECT side, label, ROW_NUMBER() OVER (PARTITION BY side, label ORDER BY unit, wording, id) - 1, id
FROM (SELECT *, MIN(side) OVER (PARTITION BY wording) AS home FROM placed) WHERE side = home
"""
_FETCH = """
SELECT id, text, groups, category, pair, value FROM splits CROSS JOIN examples USING (id)
WHERE side = ? AND splits.label = ? AND position = ?
"""
_FILE = "corpus.sqlite"
_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
CREATE TABLE examples (
    id INTEGER PRIMARY KEY, label, groups, category, unit INTEGER, wording, text, pair, value, is_test
);
CREATE TABLE splits (side, label, position, id, PRIMARY KEY (side, label, position)) WITHOUT ROWID;
CREATE TABLE sides (unit INTEGER PRIMARY KEY, side);
"""


class Example(NamedTuple):
    row: int  # among the file's rows of data, from 0
    text: str
    label: int
    groups: dict[str, bool]  # whether it mentions each identity. One that was not annotated is left out.
    category: str = ""  # its one group, where a column names that
    thread: str = ""
    pair: str = ""  # the second text, in a task on pairs
    value: float = 0  # in a regression, where every label is 0
    is_test: bool = False  # whether the data set itself holds it out

    @property
    def texts(self) -> str | tuple[str, str]:
        return (self.text, self.pair) if self.pair else self.text

    def belongs_to(self, group: str) -> bool | None:
        """Whether the example mentions or is in the group, or None if that was not annotated."""
        return self.groups.get(group, self.category == group if self.category else None)


class SplitStore:
    """`labels[label]` counts the rows given, and `counts[side, label]` those that were kept."""

    def __init__(self, examples: Iterable[Example], test: float, validation: float) -> None:
        self.file = scratch_folder(self, _FILE) / _FILE
        with self._open() as database:
            database.executescript(_SCHEMA)
            database.executemany("INSERT INTO examples VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", map(_record, examples))
            # Rounded, because 0.2 + 0.1 is just over 0.3.
            database.execute(_ASSIGN, {"test": test, "held": round(test + validation, 12)})
            database.execute(_PLACE)
            database.execute(_NUMBER)
            counted = database.execute("SELECT side, label, COUNT(*) FROM splits GROUP BY side, label")
            self.counts = Counter({(SIDES[side], label): count for side, label, count in counted})
            self.labels = Counter(dict(database.execute("SELECT label, COUNT(*) FROM placed GROUP BY label")))

    def fetch(self, side: str, places: Iterable[tuple[int, int]]) -> list[Example]:
        """The example at each (label, position)."""
        examples = []
        with self._open() as database:
            for label, position in places:
                found = database.execute(_FETCH, (SIDES.index(side), label, position)).fetchone()
                row, text, groups, category, pair, value = found
                examples.append(
                    Example(row, text, label, json.loads(groups) if groups else {}, category, "", pair, value)
                )
        return examples

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.file)) as database, database:
                yield database
        except sqlite3.OperationalError as error:
            raise UserError(
                f"Could not keep a working copy of the corpus in {self.file.parent}: {error}. "
                "Name a folder with more room in TMPDIR."
            ) from error


def _record(example: Example) -> tuple[object, ...]:
    wording = _fingerprint(example.text)
    wording = _fingerprint(f"{wording} and {_fingerprint(example.pair)}") if example.pair else wording
    unit = _fingerprint(example.thread) if example.thread else wording
    unit = _fingerprint(f"{unit} held out") if example.is_test else unit
    groups = json.dumps(example.groups) if example.groups else None
    more = example.pair, example.value, example.is_test
    return example.row, example.label, groups, example.category, unit, wording, example.text, *more


def _fingerprint(text: str) -> int:
    """A hash of the first letters and digits, so that texts that a classifier can hardly tell apart count as one."""
    letters = _NO_LETTER.sub("", unicodedata.normalize("NFKC", text[: 4 * _OPENING]).casefold())[:_OPENING]
    return int.from_bytes(hashlib.blake2b((letters or text).encode(), digest_size=8).digest(), signed=True)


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
    task: str = "toxicity"  # or "classes" or "regression"
    classes: tuple[str, ...] = CLASSES  # by their labels. A regression has one name, that of its score.

    @property
    def identity(self) -> tuple[str, float, float]:
        """Equal for two corpora that have the same rows on the same sides."""
        return self.content, self.split.test, self.split.validation

    def counts(self, side: str) -> tuple[int, ...]:
        """The number of rows in use of each class. A limit on a held-out side keeps their ratios, and a row of each."""
        counts = [self.store.counts[side, label] for label in range(len(self.classes))]
        left = {"test": self.split.max_test_rows, "validation": self.split.max_validation_rows}.get(side)
        if left is None or sum(counts) <= left:
            return tuple(counts)
        kept: list[int] = []
        while counts:
            count = counts.pop()
            share = min(round(left * count / (count + sum(counts) or 1)), left - sum(map(bool, counts)))
            kept.insert(0, max(share, min(1, count)))
            left -= kept[0]
        return tuple(kept)

    def examples(self, side: str, indices: Iterable[int] | None = None) -> list[Example]:
        """All the examples of a side, or those at `indices`. They are in the order of their labels."""
        starts = [0, *accumulate(self.counts(side))]
        chosen = range(starts[-1]) if indices is None else map(int, indices)
        labelled = ((bisect_right(starts, index) - 1, index) for index in chosen)
        return self.store.fetch(side, ((label, index - starts[label]) for label, index in labelled))

    def require_classes(self, side: str) -> None:
        """Training needs a row of every class, and a test needs two classes."""
        counts = self.counts(side)
        if all(counts) or (side == "test" and sum(map(bool, counts)) > 1):
            return
        label = counts.index(0)
        own = "toxic" if self.task == "toxicity" else self.classes[label]
        mistyped = " If the label is a mistake, correct it, or list it in corpus.dropped_labels." * (
            self.task == "classes"
        )
        raise UserError(
            f"{self.name} leaves no {self.classes[label]} row for the {side} split: it has "
            f"{self.reading['rows']:,} rows, {self.store.labels[self.classes.index(own)]:,} of them {own}. "
            f"Use more rows, or change split.test or split.validation.{mistyped}"
        )

    def record(self) -> dict[str, Any]:
        """What a run stores about the corpus."""
        sides = {side: dict(zip(self.classes, self.counts(side), strict=True)) for side in SIDES}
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
        kinds = {"classes": f"in {len(self.classes)} classes", "regression": "scored"}
        labels = kinds.get(self.task) or f"{self.reading['toxic']:,} toxic"
        return (
            f"{self.name}: {self.reading['rows']:,} labelled rows, {labels} by the column "
            f"'{self.reading['columns']['label']}'. Split: {train:,} train, {validation:,} validation, {test:,} test."
        )
