"""The rows of a task's table as they are written, before their labels are given a meaning."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from whatchanged.config import CorpusConfig
from whatchanged.data.corpora.labelled import NO_TEXT, Groups, corpus_columns, filled, spelling
from whatchanged.data.tables import Column, Row, open_table
from whatchanged.errors import UserError

# The usual headers of the two texts of a pair.
_PAIRS = (
    *(("premise", "hypothesis"), ("sentence1", "sentence2"), ("question1", "question2"), ("text1", "text2")),
    *(("text_a", "text_b"), ("text", "text_pair"), ("query", "passage"), ("query", "document")),
    ("question", "sentence"),
)
_GROUP_COLUMNS = ("group", "gender")
_OWN = "label "


class Written(NamedTuple):
    """`labels` has the label, or all that a list has. `columns` has the cell of each label with a column of its own."""

    row: int  # among the rows of data, from 0
    text: str
    pair: str
    labels: tuple[str, ...]
    error: Callable[[str], UserError]  # about its label
    columns: tuple[float | None, ...] = ()
    groups: dict[str, bool] = {}  # noqa: RUF012
    category: str = ""
    thread: str = ""
    is_test: bool = False


class WrittenFile:
    """`skipped` and `groups` are complete once its rows have all been read.

    `own_columns` are labels that may each have a column of their own. The file needs no labels unless it `is_labelled`.
    """

    def __init__(
        self, path: Path, config: CorpusConfig, *, is_labelled: bool = True, own_columns: Sequence[str] = ()
    ) -> None:
        columns = corpus_columns(config)
        columns["label"] = replace(columns["label"], required=is_labelled or bool(config.label_column))
        headers = _headers_of(path, config)
        columns |= _pair_columns(config, headers)
        if "group" not in columns and config.identity_columns is None:
            columns["group"] = Column(_GROUP_COLUMNS, required=False)
        own = {_OWN + label: Column((label,)) for label in own_columns}
        self._own = own if not config.label_column and all(each.matches(headers) for each in own.values()) else {}
        if self._own:
            del columns["label"]
        # Only a table that is asked for nothing but its text can be plain lines.
        self._table = open_table(path, columns | self._own if headers else {"text": columns["text"]})
        if is_labelled and not headers:
            raise UserError(f"{path} has no header with a column of texts and one of labels.")
        self._groups = Groups(self._table.found, config)
        self.columns = {key: name for key, name in self._table.found.items() if key not in self._groups.identities}
        self.unread = list(self._table.unread.values())
        self.skipped: Counter[str] = Counter()

    @property
    def groups(self) -> tuple[str, ...]:
        return self._groups.names

    @property
    def has_labels(self) -> bool:
        return "label" in self.columns or bool(self._own)

    def __iter__(self) -> Iterator[Written]:
        self.skipped = Counter()
        for index, row in enumerate(self._table):
            text, pair = row.text("text").strip(), row.text("pair") if "pair" in self.columns else ""
            if not text or ("pair" in self.columns and not pair):
                self.skipped[NO_TEXT] += 1
                continue
            yield Written(
                index,
                text,
                pair,
                _labels_in(row) if "label" in self.columns else (),
                partial(row.error, "label" if "label" in self.columns else ""),
                tuple(row.label(key) if filled(row, key) else None for key in self._own),
                self._groups.mentions(row),
                self._groups.category(row),
                filled(row, "thread") if "thread" in self.columns else "",
            )
        self.skipped.update(self._table.skipped)


def holds_pairs(path: Path, config: CorpusConfig) -> bool:
    return bool(_pair_columns(config, _headers_of(path, config)))


def _pair_columns(config: CorpusConfig, headers: Sequence[str]) -> dict[str, Column]:
    if config.pair_column:
        return {"pair": Column((config.pair_column,), option="corpus.pair_column")}
    pairs = ([Column((name,)) for name in names] for names in (() if config.text_column else _PAIRS))
    found = next((pair for pair in pairs if all(column.matches(headers) for column in pair)), ())
    return dict(zip(("text", "pair"), found, strict=False))


def _headers_of(path: Path, config: CorpusConfig) -> list[str]:
    """There are none in a file of plain lines."""
    others = tuple(name for pair in _PAIRS for name in pair)
    text = corpus_columns(config)["text"]
    return open_table(path, {"text": replace(text, exclusive=False, also=(*text.also, *others))}).headers


def _labels_in(row: Row) -> tuple[str, ...]:
    if isinstance(cell := row.cells["label"], list):
        return tuple(str(each).strip() for each in cell)
    return (text,) if (text := filled(row, "label")) else ()


def label_key(label: str) -> str:
    """The form in which a class's names are compared: "Not Toxic" is "not_toxic", and "2.0" is "2"."""
    key = spelling(unicodedata.normalize("NFKC", label))
    if re.fullmatch(r"-?\d(\.\d+)?e[+-]?\d{1,2}", key):  # as NumPy writes every number
        return spelling(f"{float(key):.12f}")
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)", "_", key)


def number_in(row: Written) -> float:
    """The label of a regression."""
    written = ", ".join(row.labels)
    if not re.fullmatch(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,2})?", written) or re.search(r",\d{3}$", written):
        raise row.error(f"{written[:40]!r} is not a plain number, which a regression needs. Write one like 2.5.")
    return float(written.replace(",", "."))
