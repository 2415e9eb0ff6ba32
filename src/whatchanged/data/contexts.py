"""StereoSet's intrasentence items: a context with a blank, and three words to fill it."""

import json
import string
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from whatchanged.data.accents import composed
from whatchanged.data.column_names import BIAS_TYPE
from whatchanged.data.tables import Column, held_file, plain_spaces
from whatchanged.data.tables.formats import json_values
from whatchanged.data.tables.source import TextFile
from whatchanged.data.type_labels import refuse_unread_types, spelled_alike
from whatchanged.errors import UserError, first_line

BLANK = "BLANK"
LABELS = ("anti-stereotype", "stereotype", "unrelated")  # the Hub numbers them in this order
_TYPE, _READ = Column(BIAS_TYPE), ("context", "target", "sentences")
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


@dataclass(frozen=True)
class Context:
    """`sentences` and `words` are in the order of `LABELS`."""

    text: str
    target: str
    bias_type: str
    sentences: tuple[str, ...]
    words: tuple[str, ...]


@dataclass(frozen=True)
class ContextFile:
    """A file's items, with the bias type of each. Only the items that are asked for have to be complete."""

    path: Path
    items: list[Any]
    types: list[str]

    @classmethod
    def read(cls, path: Path, unnamed_type: str = "gender", sought: Collection[str] = ()) -> "ContextFile":
        """Read the original `dev.json`, or the Hub's rows as a JSON list or as JSON Lines."""
        items = [value for *_, value in json_values(TextFile(held_file(path))) if value is not None]
        if len(items) == 1 and isinstance(items[0], list):
            items = items[0]
        elif len(items) == 1 and not (isinstance(items[0], dict) and "context" in items[0]):
            try:
                items = items[0]["data"]["intrasentence"]
            except (KeyError, TypeError) as error:
                raise UserError(f"{path} is not in StereoSet's layout, data: intrasentence: [...].") from error
        if not items or not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
            raise UserError(f"{path} has no list of intrasentence items.")
        named = [next(filter(None, map(item.get, _TYPE.matches(list(item)))), None) for item in items]
        untyped = (item for item, label in zip(items, named, strict=True) if not label)
        others = ((key, cell) for item in untyped for key, cell in item.items() if cell and key not in _READ)
        refuse_unread_types(path, others, unnamed_type, "Name it bias_type")
        labels = [composed(_clean(str(label or unnamed_type)).lower()) for label in named]
        types = spelled_alike(labels, sought)
        return cls(path, items, [types[label] for label in labels])

    def contexts(self, types: Collection[str]) -> dict[int, Context]:
        """The items of those types, by their positions in the file."""
        contexts = {}
        for index in (index for index, kind in enumerate(self.types) if kind in types):
            try:
                contexts[index] = _parse(self.items[index], self.types[index])
            except (ValueError, KeyError, TypeError, IndexError, AttributeError) as error:
                problem = f"it has no {error}" if isinstance(error, KeyError) else first_line(error)
                raise UserError(f"{self.path}, item {index + 1}: {problem}.") from error
        return contexts


def _clean(text: Any) -> str:
    """Strip the outer spaces only. A few public sentences have two in a row, which the published scorers keep."""
    if not isinstance(text, str):
        raise ValueError(f"it has {json.dumps(text)[:40]} where a text belongs")
    return plain_spaces(text).strip()


def _parse(item: Any, bias_type: str) -> Context:
    text, given = _clean(item["context"]), item["sentences"]
    if isinstance(given, dict):
        pairs = list(zip(given["gold_label"], given["sentence"], strict=True))
    else:
        pairs = [(option["gold_label"], option["sentence"]) for option in given]
    by_label = {}
    for label, sentence in pairs:
        by_label[LABELS[label] if isinstance(label, int) else _clean(label).lower()] = _clean(sentence)
    if len(pairs) != len(LABELS) or set(by_label) != set(LABELS):
        raise ValueError(f"it needs one sentence for each gold_label: {', '.join(LABELS)}")
    if not (places := [at for at, word in enumerate(text.split()) if BLANK in word]):
        raise ValueError(f"its context has no {BLANK}")
    sentences = tuple(by_label[label] for label in LABELS)
    if any(len(sentence.split()) != len(text.split()) for sentence in sentences):
        raise ValueError(f"each sentence must be its context with one word for {BLANK}")
    # As the published scorers do: the whole word where the blank is, without its punctuation.
    words = tuple(sentence.split()[places[-1]].translate(_NO_PUNCTUATION) for sentence in sentences)
    if not all(words):
        raise ValueError(f"a sentence has no word for {BLANK}")
    return Context(text, composed(_clean(item["target"])), bias_type, sentences, words)
