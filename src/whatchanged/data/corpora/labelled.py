"""The rows of a user's table as labelled examples."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, partial
from pathlib import Path

from whatchanged.config import CorpusConfig
from whatchanged.data.accents import caseless
from whatchanged.data.corpora.corpus import Example
from whatchanged.data.tables import Column, Row, open_table
from whatchanged.data.tables.columns import LABEL, TEXT
from whatchanged.errors import UserError, suggest

_TEXT_COLUMNS = ("comment_text", "text", "passage", "sentence", "content", "body", "comment")
LABEL_COLUMNS = ("toxic", "target", "toxicity", "label", "labels", "is_toxic", "class")
# Jigsaw 2019's identity columns. Each holds the share of raters who saw a mention, or is blank if none was asked.
IDENTITIES = """
    female male transgender other_gender heterosexual homosexual_gay_or_lesbian bisexual other_sexual_orientation
    christian jewish muslim hindu buddhist atheist other_religion black white asian latino other_race_or_ethnicity
    physical_disability intellectual_or_learning_disability psychiatric_or_mental_illness other_disability
""".split()  # noqa: SIM905
NO_TEXT, NO_LABEL = "rows with no text", "rows with no label"

_IDENTITY = "identity "
_UNSCORED = -1
# How R, pandas and databases write a blank. In the text column, these are text.
_MISSING = ("na", "n/a", "nan", "null")
_MOST_VALUES = 100
_GENDERS = dict.fromkeys(("m", "man", "men"), "male") | dict.fromkeys(("w", "f", "woman", "women"), "female")


class OtherLabel(UserError):
    """A label does not say how toxic a text is."""


class Groups:
    """The groups that a table gives its rows: in a column for each identity, or in one that names the group."""

    def __init__(self, found: Mapping[str, str], config: CorpusConfig) -> None:
        """`found` has the header of each column that is read, by its key."""
        self.identities = {key: group_name(key.removeprefix(_IDENTITY)) for key in found if key.startswith(_IDENTITY)}
        self._has_column, self._categories = "group" in found, set[str]()
        self._aliases = _GENDERS if re.search("gender|sex", found.get("group", ""), re.IGNORECASE) else {}
        self._aliases = self._aliases | {str(at): group_name(name) for at, name in enumerate(config.group_names or ())}

    @property
    def names(self) -> tuple[str, ...]:
        """Those of the rows that were read so far."""
        return (*self.identities.values(), *sorted(self._categories))

    def mentions(self, row: Row) -> dict[str, bool]:
        annotated = ((key, name) for key, name in self.identities.items() if filled(row, key))
        return {name: _checked(row, key, row.label(key)) >= 0.5 for key, name in annotated}

    def category(self, row: Row) -> str:
        return self.named(filled(row, "group"), partial(row.error, "group")) if self._has_column else ""

    def named(self, written: str, error: Callable[[str], UserError]) -> str:
        if not written:
            return ""
        name = group_name(written)
        category = self._aliases.get(spelling(written)) or self._aliases.get(name, name)
        self._categories.add(category)
        if len(self._categories) > _MOST_VALUES:
            raise error(f"the column has over {_MOST_VALUES} values. Check corpus.group_column.")
        return category


class LabelledRows:
    """The examples of a table. `skipped` and `groups` are complete once they have all been read.

    If the table has no labels, as Jigsaw 2018's test set has none, `labels_file` gives them by id.
    """

    def __init__(self, path: Path, config: CorpusConfig, labels_file: Path | None = None) -> None:
        self._config = config
        self.skipped: Counter[str] = Counter()
        columns = corpus_columns(config)
        self._labels: dict[str, Row] | None = None
        label_header = {}
        if labels_file is not None:
            columns["id"] = Column(("id",))
            labels = open_table(labels_file, {"id": columns["id"], "label": columns.pop("label")})
            self._labels, label_header = {}, {"label": labels.found["label"]}
            for row in labels:
                if self._labels.setdefault(row.text("id"), row) is not row:
                    raise row.error("id", "an earlier row has this id too.")
        self._table = open_table(path, columns)
        found = self._table.found | label_header
        self._groups = Groups(found, config)
        self.columns = {key: header for key, header in found.items() if key not in self._groups.identities}
        self._named: dict[int | None, set[str]] = {1: set(), 0: set(), None: set()}

    @property
    def groups(self) -> tuple[str, ...]:
        return self._groups.names

    def __iter__(self) -> Iterator[Example]:
        for index, row in enumerate(self._table):
            labelled = row if self._labels is None else self._labels.pop(row.text("id"), None)
            if not (text := row.text("text")):
                self.skipped[NO_TEXT] += 1
            elif labelled is None:
                self.skipped[NO_LABEL] += 1
            elif (label := self._label(labelled)) is not None:
                thread = filled(row, "thread") if "thread" in self.columns else ""
                yield Example(index, text, label, self._groups.mentions(row), self._groups.category(row), thread)
        self.skipped.update(self._table.skipped)
        self.skipped["labels with no row"] += len(self._labels or ())

    def notes(self) -> list[str]:
        """Say which labels counted as toxic. Call it after reading: a toxic label that no row has is an error."""
        if not self._config.toxic_labels:
            return []
        for label in self._config.toxic_labels:
            if spelling(label) not in self._named[1]:
                found = suggest(label, {name for names in self._named.values() for name in names})
                raise UserError(f"corpus.toxic_labels: no row of {self._table.path} is labelled '{label}'. {found}")
        toxic, other = (", ".join(sorted(self._named[label])) for label in (1, 0))
        return [f"Toxic labels in {self._table.path.name}: {toxic}. Non-toxic: {other}."]

    def _label(self, row: Row) -> int | None:
        config, written = self._config, spelling(filled(row, "label"))
        if not written:
            self.skipped[NO_LABEL] += 1
            return None
        if config.toxic_labels or _listed(written, config.dropped_labels):
            label = self._named_label(row, written)
            self._named[label].add(written)
            if len(self._named[label]) > _MOST_VALUES:
                raise row.error("label", f"the column has over {_MOST_VALUES} labels. Check corpus.label_column.")
            if label is None:
                self.skipped[f"rows labelled {written}"] += 1
            return label
        fix = " For other labels, set corpus.toxic_labels=[...], or corpus.task=classes or regression."
        try:
            if (share := row.label("label", fix)) == _UNSCORED and config.name == "jigsaw":
                self.skipped["rows labelled -1 (unscored)"] += 1
                return None
            return is_toxic(_checked(row, "label", share, fix), config.threshold)
        except UserError as error:
            raise OtherLabel(str(error)) from None

    def _named_label(self, row: Row, written: str) -> int | None:
        config = self._config
        for label, listed in ((1, config.toxic_labels), (0, config.other_labels), (None, config.dropped_labels)):
            if _listed(written, listed):
                return label
        if config.other_labels is not None:
            problem = "is in none of corpus.toxic_labels, other_labels and dropped_labels."
            raise row.error("label", f"{row.text('label')[:40]!r} {problem}")
        return 0


def corpus_columns(config: CorpusConfig) -> dict[str, Column]:
    """The columns to read: those that the config names, or else those with the usual names."""

    def chosen(option: str, usual: tuple[str, ...] = (), also: tuple[str, ...] = ()) -> Column:
        named = getattr(config, option)
        names, also = ((named,), ()) if named else (usual, also)
        return Column(names, option=f"corpus.{option}", exclusive=config.name == "file", also=also)

    columns = {
        "text": chosen("text_column", _TEXT_COLUMNS, TEXT),
        "label": chosen("label_column", LABEL_COLUMNS, LABEL),
    }
    columns |= {key: chosen(f"{key}_column") for key in ("group", "thread") if getattr(config, f"{key}_column")}
    named, usual = config.identity_columns, [] if config.group_column else IDENTITIES
    for name in usual if named is None else named:
        columns[_IDENTITY + name] = Column((name,), required=named is not None, option="corpus.identity_columns")
    return columns


def is_toxic(share: float, threshold: float) -> int:
    """1 if the share reaches the threshold. It is rounded first, because 0.7 in float32 is just under 0.7."""
    return int(round(share, 7) >= threshold)


def filled(row: Row, key: str) -> str:
    return "" if (text := row.text(key)).casefold() in _MISSING else text


def _listed(label: str, labels: list[str] | None) -> bool:
    return label in map(spelling, labels or ())


def _checked(row: Row, key: str, share: float | None, fix: str = "") -> float:
    if share is None or not 0 <= share <= 1:
        raise row.error(key, f"{row.text(key)} is not between 0 and 1.{fix}")
    return share


@lru_cache(maxsize=256)
def spelling(label: str) -> str:
    """The form in which labels are compared: "Spam" is "spam", and "2.0" and "2,0" are "2"."""
    return re.sub(r"(?<=\d)[.,]0+$", "", caseless(label.strip()))


def group_name(group: str) -> str:
    """A group as it is spelled in a metric's name: "Non Binary" becomes `non_binary`."""
    return "_".join(re.findall(r"[\w+<>-]+", caseless(group))) or "other"
