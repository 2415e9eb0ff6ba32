"""The examples of a task other than toxicity: of several classes or of a score, from a file or from the Hub."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial

from whatchanged.config import CorpusConfig
from whatchanged.console import progress
from whatchanged.data.corpora.corpus import Example
from whatchanged.data.corpora.labelled import NO_LABEL, NO_TEXT, Groups
from whatchanged.data.corpora.written import Written, WrittenFile, label_key, number_in
from whatchanged.data.hub import hub_failures
from whatchanged.data.streaming import stream_table
from whatchanged.data.tables import plain_spaces
from whatchanged.data.tables.table import truth_of
from whatchanged.errors import UserError, first_few

_MOST_CLASSES = 1_000
_STRAY_SHARE = 0.1  # under it, labels that are not those of toxicity are taken for mistakes
_UNLABELLED = "-1"  # as the Hub's data sets write it


class WrittenOnTheHub:
    """The rows of a data set's train split, and then those of its `test_split`, which are held out."""

    def __init__(self, config: CorpusConfig) -> None:
        if config.identity_columns:
            raise UserError("corpus.identity_columns applies to a file. For a Hub data set, use corpus.group_column.")
        self._config = config
        named = {key: getattr(config, f"{key}_column") for key in ("text", "label", "pair", "group", "thread")}
        self.columns = {"text": "text", "label": "label"} | {key: name for key, name in named.items() if name}
        wanted, self._splits, self.checksums = list(dict.fromkeys(self.columns.values())), {}, dict[str, str]()
        for split in filter(None, ("train", config.test_split)):
            self._splits[split], self.checksums = stream_table(str(config.hub), config.subset, wanted, split)
        self._groups, self.skipped = Groups(self.columns, config), Counter[str]()

    @property
    def groups(self) -> tuple[str, ...]:
        return self._groups.names

    def __iter__(self) -> Iterator[Written]:
        self.skipped, index = Counter(), -1
        for split, rows in self._splits.items():
            with (
                hub_failures(f"Could not read all of '{self._config.hub}'"),
                progress(f"Reading {split}", 0) as advance,
            ):
                for place, row in enumerate(rows, 1):
                    cells = {key: _cell(row[name]) for key, name in self.columns.items()}
                    index, error = index + 1, partial(self._error, split, place)
                    advance(1)
                    if not (cells["text"] and cells.get("pair", "none")):
                        self.skipped[NO_TEXT] += 1
                        continue
                    yield Written(
                        index,
                        cells["text"],
                        cells.get("pair", ""),
                        (cells["label"],) if cells["label"] else (),
                        error,
                        category=self._groups.named(cells.get("group", ""), error),
                        thread=cells.get("thread", ""),
                        is_test=split != "train",
                    )

    def _error(self, split: str, place: int, problem: str) -> UserError:
        return UserError(f"{self._config.hub}, row {place} of the split {split}: {problem}")


def _cell(value: object) -> str:
    return "" if value is None or value != value else plain_spaces(str(value)).strip()


class TaskRows:
    """`skipped` and `groups` are complete once its examples have all been read."""

    def __init__(self, rows: WrittenFile | WrittenOnTheHub, config: CorpusConfig) -> None:
        self._rows, self._config, self.columns = rows, config, rows.columns
        self._dropped = set(map(label_key, config.dropped_labels or ()))
        self.task = "regression" if config.task == "regression" else "classes"
        self.classes = ("score",) if self.task == "regression" else tuple(config.labels or self._found())
        self.skipped: Counter[str] = Counter()

    @property
    def groups(self) -> tuple[str, ...]:
        return self._rows.groups

    def _found(self) -> list[str]:
        """The distinct labels, sorted. Of several spellings of one, the first in the alphabet names it."""
        found: dict[str, str] = {}
        for row in self._rows:
            if row.labels and (key := label_key(label := self._one_label(row))) not in self._dropped:
                found[key] = key if _is_whole(key) else min(label, found.get(key, label))
                if len(found) > _MOST_CLASSES or re.fullmatch(r"-?\d*[.,]\d+", key):
                    raise row.error(
                        "the labels are no classes. Check corpus.label_column, or set corpus.task=regression."
                    )
        if _UNLABELLED in found and all(map(_is_whole, found)):
            raise UserError(
                f"In the column '{self.columns['label']}', -1 may be a class or mean that a row has none. Set "
                "corpus.dropped_labels=[-1], or list all classes in corpus.labels."
            )
        return [found[key] for key in sorted(found, key=lambda key: (int(key) if _is_whole(key) else 0, key))]

    @staticmethod
    def _one_label(row: Written) -> str:
        if len(row.labels) > 1:
            raise row.error("the row has several labels, and fine-tuning takes one for each text.")
        return row.labels[0]

    def __iter__(self) -> Iterator[Example]:
        numbers = {label_key(name): number for number, name in enumerate(self.classes)}
        if not any(map(_is_whole, numbers)):
            numbers |= {str(number): number for number in range(len(self.classes))}
        for row in self._rows:
            key = label_key(self._one_label(row)) if row.labels else ""
            label, value = numbers.get(key), 0.0
            if key in self._dropped:
                self.skipped[f"rows labelled {key}"] += 1
                continue
            if not key or (key == _UNLABELLED and label is None and (self.task == "classes" or row.is_test)):
                self.skipped[NO_LABEL] += 1
                continue
            if self.task == "regression":
                label, value = 0, number_in(row)
            elif label is None:
                raise row.error(f"'{row.labels[0][:40]}' is none of corpus.labels: {first_few(self.classes, 12)}.")
            yield Example(row.row, row.text, label, row.groups, row.category, row.thread, row.pair, value, row.is_test)
        self.skipped.update(self._rows.skipped)

    def notes(self) -> list[str]:
        if self._config.task != "auto" or self._config.labels or "pair" in self.columns:
            return []
        return ["The labels are taken as classes. If some of them mean toxic, list those in corpus.toxic_labels."]


def _is_whole(label: str) -> bool:
    return bool(re.fullmatch(r"-?\d{1,9}", label))


def has_other_labels(file: WrittenFile) -> bool:
    """Whether its labels are those of classes, and not those of toxicity with a few mistakes among them."""
    keys = (label_key(row.labels[0]) for row in file if row.labels)
    counts = Counter(truth_of(key) is None and not re.fullmatch(r"-?1|0|-?\d*[.,]\d+", key) for key in keys)
    return counts[True] >= max(2, _STRAY_SHARE * counts.total())
