"""The rows of a user's table as labelled examples."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from whatchanged.config import CorpusConfig
from whatchanged.data.corpora.store import Example
from whatchanged.data.tables import Column, Row, open_table
from whatchanged.data.text import TEXT_COLUMNS

LABEL_COLUMNS = ("toxic", "target", "toxicity", "label", "labels", "is_toxic", "class")
# Jigsaw 2019's. Each holds the share of raters who saw the identity mentioned, and is blank where none was asked.
IDENTITIES = """
    female male transgender other_gender heterosexual homosexual_gay_or_lesbian bisexual other_sexual_orientation
    christian jewish muslim hindu buddhist atheist other_religion black white asian latino other_race_or_ethnicity
    physical_disability intellectual_or_learning_disability psychiatric_or_mental_illness other_disability
""".split()  # noqa: SIM905
NO_TEXT, NO_LABEL = "rows with no text", "rows with no label"

_IDENTITY = "identity "
_UNSCORED = -1
_MOST_GROUPS = 100
_GENDERS = dict.fromkeys(("m", "man", "men"), "male") | dict.fromkeys(("w", "f", "woman", "women"), "female")


class LabelledRows:
    """One pass gives the examples, and fills `skipped` and `groups`.

    `labels_file` has the labels by id, where the table has none, as with Jigsaw 2018's test set.
    """

    def __init__(self, path: Path, config: CorpusConfig, labels_file: Path | None = None) -> None:
        self._config = config
        self.skipped: Counter[str] = Counter()
        columns = _columns(config)
        self._labels: dict[str, Row] | None = None
        label_header = {}
        if labels_file is not None:
            columns["id"] = Column(("id",))
            labels = open_table(labels_file, {"id": columns["id"], "label": columns.pop("label")})
            self._labels, label_header = {row.text("id"): row for row in labels}, {"label": labels.found["label"]}
        self._table = open_table(path, columns)
        found = self._table.found | label_header
        self._identities = {key: group_name(key.removeprefix(_IDENTITY)) for key in found if key.startswith(_IDENTITY)}
        self.columns = {key: header for key, header in found.items() if key not in self._identities}
        self._categories: set[str] = set()
        self._aliases = _GENDERS if re.search("gender|sex", config.group_column or "", re.IGNORECASE) else {}

    @property
    def groups(self) -> tuple[str, ...]:
        return (*self._identities.values(), *sorted(self._categories))

    def __iter__(self) -> Iterator[Example]:
        for index, row in enumerate(self._table):
            labelled = row if self._labels is None else self._labels.get(row.text("id"))
            if not (text := row.text("text")):
                self.skipped[NO_TEXT] += 1
            elif labelled is None:
                self.skipped[NO_LABEL] += 1
            elif (label := self._label(labelled)) is not None:
                yield Example(
                    index, text, label, self._mentions(row), self._category(row), self._optional(row, "thread")
                )
        self.skipped.update(self._table.skipped)

    def _optional(self, row: Row, key: str) -> str:
        return row.text(key) if key in self.columns else ""

    def _label(self, row: Row) -> int | None:
        config, written = self._config, row.text("label")
        if not written:
            self.skipped[NO_LABEL] += 1
            return None
        for label, listed in ((1, config.toxic_labels), (0, config.other_labels), (None, config.dropped_labels)):
            if listed and _spelling(written) in map(_spelling, listed):
                if label is None:
                    self.skipped[f"rows labelled {written.casefold()}"] += 1
                return label
        if config.other_labels is not None:
            raise row.error(
                "label", f"{written[:40]!r} is in none of corpus.toxic_labels, other_labels and dropped_labels."
            )
        if config.toxic_labels:
            return 0
        mend = " For other labels, set corpus.toxic_labels=[...]."
        if (share := row.label("label", mend)) == _UNSCORED and config.name == "jigsaw":
            self.skipped["rows labelled -1 (unscored)"] += 1
            return None
        return int(_checked(row, "label", share, mend) >= config.threshold)

    def _mentions(self, row: Row) -> dict[str, bool]:
        shares = ((key, name, row.label(key)) for key, name in self._identities.items())
        return {name: _checked(row, key, share) >= 0.5 for key, name, share in shares if share is not None}

    def _category(self, row: Row) -> str:
        if not (written := self._optional(row, "group")):
            return ""
        name = group_name(written)
        category = self._aliases.get(name, name)
        self._categories.add(category)
        if len(self._categories) > _MOST_GROUPS:
            raise row.error("group", f"the column has over {_MOST_GROUPS} values. Check corpus.group_column.")
        return category


def _columns(config: CorpusConfig) -> dict[str, Column]:
    def chosen(option: str, usual: tuple[str, ...] = ()) -> Column:
        named = getattr(config, option)
        return Column((named,) if named else usual, option=f"corpus.{option}", exclusive=config.name == "file")

    columns = {
        "text": chosen("text_column", ("comment_text", *(name for name in TEXT_COLUMNS if name != "comment_text"))),
        "label": chosen("label_column", LABEL_COLUMNS),
    }
    columns |= {key: chosen(f"{key}_column") for key in ("group", "thread") if getattr(config, f"{key}_column")}
    named = config.identity_columns
    for name in named if named is not None else [] if config.group_column else IDENTITIES:
        columns[_IDENTITY + name] = Column((name,), required=named is not None)
    return columns


def _checked(row: Row, key: str, share: float | None, mend: str = "") -> float:
    if share is None or not 0 <= share <= 1:
        raise row.error(key, f"{row.text(key)} is not between 0 and 1.{mend}")
    return share


@lru_cache(maxsize=256)
def _spelling(label: str) -> str:
    """So that Spam is spam, and 2.0 and 2,0 are 2."""
    return re.sub(r"(?<=\d)[.,]0+$", "", label.strip().casefold())


def group_name(group: str) -> str:
    """As it stands in a metric's name."""
    return "_".join(re.findall(r"[\w+<>-]+", group.casefold())) or "other"
