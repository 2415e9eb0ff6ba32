"""The texts that a classifier is tested on, with their labels matched by name to the classifier's own."""

import heapq
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from jaxtyping import Float

from whatchanged.benchmarks.classifier.toxicity import tested_rows
from whatchanged.config import CorpusConfig
from whatchanged.data.corpora import Corpus
from whatchanged.data.corpora.labelled import NO_LABEL, is_toxic
from whatchanged.data.corpora.written import Written, WrittenFile, label_key, number_in
from whatchanged.data.origin import Origin, user_origin
from whatchanged.data.tables import passed_over
from whatchanged.data.tables.table import truth_of
from whatchanged.errors import UserError, first_few
from whatchanged.models.classifier import ClassifierOutline, toxic_output
from whatchanged.models.model import Texts
from whatchanged.results.checksums import digest

_SHOWN = 12  # labels in a message


@dataclass(frozen=True)
class Classes:
    """The outputs that are judged, in the order of their names, so that two classifiers may number them otherwise.

    Two classes that exclude one another have opposite log-odds, so one is judged, and the other is its `opposite`.
    """

    names: tuple[str, ...]
    activation: str
    opposite: str | None = None

    @classmethod
    def of(cls, model: ClassifierOutline, counterpart: ClassifierOutline | None = None) -> "Classes":
        own, theirs = (sorted(map(label_key, side.labels)) for side in (model, counterpart or model))
        if len(set(own)) < len(own):
            raise UserError(f"Two labels of {model.name} have one name: {_listed(model)}. Correct its id2label.")
        if counterpart and own != theirs:
            raise UserError(
                f"{model.name} has the labels {_listed(model)}, and {counterpart.name} has {_listed(counterpart)}. "
                "Labels are matched by name. If they mean the same, give both the same id2label in config.json."
            )
        if counterpart and model.activation != counterpart.activation:
            raise UserError(
                f"{model.name} has the activation {model.activation}, and {counterpart.name} has "
                f"{counterpart.activation}. Set model.activation, which holds for both."
            )
        if model.activation != "softmax" or len(own) > 2:
            return cls(tuple(own), model.activation)
        other, judged = sorted(own, key=lambda name: not re.match(r"no[nt]?(_|$)", name))
        return cls((judged,), model.activation, other)

    @property
    def exclude_each_other(self) -> bool:
        return self.activation == "softmax" and len(self.names) > 1

    @property
    def is_regression(self) -> bool:
        return self.activation == "none"

    def columns(self, model: ClassifierOutline) -> list[int]:
        """Where the model has each of them among its outputs."""
        own = list(map(label_key, model.labels))
        return [own.index(name) for name in self.names]

    def target(self, given: Iterable[str]) -> list[float]:
        """1 for each class that a text has, and 0 for the others."""
        chosen = set(given)
        return [float(name in chosen) for name in self.names]

    def predicted(self, scores: Float[np.ndarray, "text label"]) -> Float[np.ndarray, "text label"]:
        """In the form of a `target`."""
        return np.eye(len(self.names))[scores.argmax(1)] if self.exclude_each_other else (scores >= 0).astype(float)


def _listed(model: ClassifierOutline) -> str:
    return first_few(model.labels, _SHOWN)


@dataclass(frozen=True)
class LabelledTexts:
    """`targets` is None if there are no labels, and NaN for a class that the labels say nothing of.

    `groups` are those that the table gives each row. `content` is a digest of all that was read.
    """

    name: str
    origin: Origin
    rows: Sequence[int]
    texts: Sequence[Texts]
    targets: Float[np.ndarray, "text label"] | None
    groups: Sequence[Sequence[str]]
    content: str
    notes: Sequence[str] = field(default=())


def labelled_texts(
    source: Corpus | CorpusConfig | str | Path, sides: Sequence[ClassifierOutline], classes: Classes, most: int | None
) -> LabelledTexts:
    """A corpus's test split, or at `most` so many rows of a file. `sides` are the classifiers that will read them."""
    if isinstance(source, Corpus):
        return _of_a_corpus(source, sides, classes)
    config = source if isinstance(source, CorpusConfig) else CorpusConfig("file", str(source))
    if not config.path:
        raise UserError("corpus=file needs the file: add corpus.path=YOUR_FILE.")
    origin = user_origin(config.path)
    path, is_one_label = origin.paths[0], classes.activation == "softmax"
    file = WrittenFile(path, config, is_labelled=False, own_columns=() if is_one_label else classes.names)
    labels, unlabelled = _Labels(sides, classes, config, file.columns.get("label", "")), Counter[str]()

    def read() -> Iterable[tuple[Written, list[float]]]:
        for row in file:
            if (target := labels.target(row) if file.has_labels else []) is None:
                unlabelled[NO_LABEL] += 1
            else:
                unlabelled["rows"] += 1
                yield row, target

    # Chosen and ordered by content, so that a file's order changes nothing.
    kept = heapq.nsmallest(most or 2**62, read(), key=lambda each: digest([each[0][1:3], each[1]]))
    unlabelled["rows beyond metric.classifier.rows"] = unlabelled.pop("rows", 0) - len(kept)
    notes = passed_over(path.name, file.skipped + unlabelled)
    if not kept:
        raise UserError(" ".join([f"{path} has no row with a text{' and a label' * file.has_labels}.", *notes]))
    if not file.has_labels:
        fix = f" If it is one of {first_few(file.unread, _SHOWN)}, name it in corpus.label_column." * bool(file.unread)
        notes.append(f"{path.name} has no column of labels.{fix}")
    rows, targets = [row for row, _ in kept], [target for _, target in kept]
    texts = [(row.text, row.pair) if row.pair else row.text for row in rows]
    groups = [_groups_of(row.groups, row.category) for row in rows]
    return LabelledTexts(
        path.name,
        origin,
        [row.row for row in rows],
        texts,
        np.array(targets) if file.has_labels else None,
        groups,
        digest([texts, targets, groups]),
        [*notes, *labels.notes(path.name)],
    )


def _groups_of(mentions: dict[str, bool], category: str) -> list[str]:
    return [*(name for name, is_in in mentions.items() if is_in), *filter(None, [category])]


def _of_a_corpus(corpus: Corpus, sides: Sequence[ClassifierOutline], classes: Classes) -> LabelledTexts:
    corpus.require_classes("test")
    examples = corpus.examples("test")
    targets = np.array(class_targets(corpus, sides, classes))[[example.label for example in examples]]
    if corpus.task == "regression":
        targets = np.array([[example.value] for example in examples])
    groups = [_groups_of(example.groups, example.category) for example in examples]
    return LabelledTexts(
        corpus.name,
        corpus.origin,
        [example.row for example in examples],
        [example.texts for example in examples],
        targets,
        groups,
        digest([tested_rows(corpus), targets.tolist(), groups]),
    )


def class_targets(corpus: Corpus, sides: Sequence[ClassifierOutline], classes: Classes) -> list[list[float]]:
    """The target for each of the corpus's labels. A classifier that has not got its classes is refused."""
    model = sides[0]
    if corpus.task == "toxicity":
        toxic = label_key(model.labels[toxic_output(model.name, model.labels, model.toxic_label)])
        if toxic == classes.opposite:
            return [[1.0], [0.0]]
        return [[label if name == toxic else np.nan for name in classes.names] for label in (0.0, 1.0)]
    if (corpus.task == "regression") != classes.is_regression or (classes.is_regression and len(classes.names) > 1):
        raise UserError(
            f"{corpus.name} is a task of {corpus.task}, and {model.name} has the outputs {_listed(model)}, with the "
            f"activation {classes.activation}. A regression needs one output, and model.activation=none."
        )
    if classes.is_regression:
        return [[0.0]]
    labels = _Labels(sides, classes, CorpusConfig("file", labels=list(corpus.classes)), "")

    def error(problem: str) -> UserError:
        return UserError(f"In {corpus.name}, {problem}")

    return [classes.target([labels.named(name, error)]) for name in corpus.classes]


class _Labels:
    """Reads a file's labels as the classifiers' classes: by name, or else by number."""

    def __init__(self, sides: Sequence[ClassifierOutline], classes: Classes, config: CorpusConfig, header: str) -> None:
        self._model, self._classes, self._config = sides[0], classes, config
        self._orders = [list(map(label_key, side.labels)) for side in sides]
        self._given = list(map(label_key, config.labels or ()))
        self._header, self._taken = label_key(header).removeprefix("is_"), dict[str, str]()
        self._is_binary = len(classes.names) == 1

    def target(self, row: Written) -> list[float] | None:
        """None for a row with no label."""
        classes, config = self._classes, self._config
        if row.columns:
            return None if None in row.columns else [self._cell(row, cell) for cell in row.columns if cell is not None]
        if classes.activation == "sigmoid" and not self._is_binary:
            return self._several(row)
        if not row.labels or label_key(row.labels[0]) in map(label_key, config.dropped_labels or ()):
            return None
        if len(row.labels) > 1 or (classes.is_regression and not self._is_binary):
            raise row.error(f"{self._model.name} needs one label for each text, or a column for each of its outputs.")
        if classes.is_regression:
            return [number_in(row)]
        return classes.target([self.named(row.labels[0], row.error)])

    def _cell(self, row: Written, value: float | None) -> float:
        assert value is not None
        if not (self._classes.is_regression or 0 <= value <= 1):
            raise row.error(f"the label {value:g} is not between 0 and 1.")
        return value if self._classes.is_regression else is_toxic(value, self._config.threshold)

    def _several(self, row: Written) -> list[float]:
        """A list of names or numbers, or a 0 or a 1 for each class. A blank cell means that a text has none."""
        written = list(row.labels)
        if len(written) == 1 and label_key(written[0]) not in self._orders[0]:
            written = [name for part in re.split(r"[,;|]", written[0].strip("[]")) if (name := part.strip(" '\""))]
        keys = list(map(label_key, written))
        if len(keys) == len(self._orders[0]) > len(set(keys)) and set(keys) <= {"0", "1"}:
            written = [str(at) for at, key in enumerate(keys) if key == "1"]
        elif len(keys) == len(self._orders[0]) and set(keys) == {"0", "1"}:
            raise row.error("[0, 1] may be both labels, or only the second. Write the labels' names.")
        return self._classes.target(self.named(each, row.error) for each in written)

    def named(self, written: str, error: Callable[[str], UserError]) -> str:
        """The class that a label stands for. For a classifier of one output, "" stands for its absence."""
        key, own = label_key(written), self._orders[0]
        if key in own and not self._config.toxic_labels:
            return key
        if (found := self._taken.get(key)) is None:
            found = self._otherwise(key, error)
            if not re.fullmatch(r"0?[.,]\d+", key):  # a share of raters
                self._taken[key] = found
        return found

    def _otherwise(self, key: str, error: Callable[[str], UserError]) -> str:
        model, config, own = self._model, self._config, self._orders[0]
        if config.toxic_labels and self._is_binary:
            toxic = own[toxic_output(model.name, model.labels, model.toxic_label)]
            return self._yes_or_no(toxic, key in map(label_key, config.toxic_labels))
        number = self._given.index(key) if key in self._given else int(key) if key.isdecimal() else None
        if number is not None and number < len(self._given) and self._given[number] in own:
            return self._given[number]
        is_unnamed = all(re.fullmatch(r"(label_)?\d+", name) for name in own)
        if self._is_binary and not self._given and (share := _share(key)) is not None:
            is_yes = bool(is_toxic(share, config.threshold))
            if meant := self._header if self._header in own else model.toxic_label and label_key(model.toxic_label):
                return self._yes_or_no(meant, is_yes)
            if is_unnamed or len(own) == 1 or not key.isalpha():
                number = int(is_yes)
        outputs = max(2, len(own))
        if self._given and not ((is_unnamed or len(own) == 1) and len(self._given) == outputs):
            number = None
        if number is None or number >= outputs or (own[0].isdecimal() and "0" not in own):
            fix = "Give the names in the order of its outputs, in corpus.labels=[...]." if is_unnamed else "Rename it."
            raise error(f"'{key[:40]}' is none of the labels of {model.name}, which are {_listed(model)}. {fix}")
        if any(order != own for order in self._orders):
            raise error(
                f"'{key}' could mean either of two labels, as the two classifiers number theirs differently. Write "
                "names, or give the names in the order of the file's numbers, in corpus.labels=[...]."
            )
        return own[number] if len(own) > 1 else self._yes_or_no(own[0], bool(number))

    def _yes_or_no(self, name: str, is_yes: bool) -> str:
        return name if is_yes else next((other for other in self._orders[0] if other != name), "")

    def notes(self, file: str) -> list[str]:
        taken = [f"{key} is {name or 'none'}" for key, name in sorted(self._taken.items())]
        return [f"Of the labels in {file}, {first_few(taken, _SHOWN)}."] if taken else []


def _share(label: str) -> float | None:
    """Of a label that is a yes, a no, or a number from 0 to 1."""
    if re.fullmatch(r"[01]|0?[.,]\d+", label):
        return float(label.replace(",", "."))
    return truth_of(label)
