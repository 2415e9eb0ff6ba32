"""The DataModule of `neutralize`: which examples a step has, and their tensors. They depend on the seed alone."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, count, groupby
from typing import NamedTuple

import torch

from whatchanged.axes.axis import GENDER
from whatchanged.config import PretrainConfig
from whatchanged.data.text import Text
from whatchanged.debias.neutralize.examples import Example, Examples, Reading
from whatchanged.debias.neutralize.method import Neutralization, turns_apart
from whatchanged.debias.neutralize.words import contrast_names
from whatchanged.models.outline import ModelOutline
from whatchanged.training.data_module import StepData
from whatchanged.training.module import Batch

# An item has an example of a kind if its number, modulo the first of these, is the second. So no item is empty.
TURNS = {
    "judged": (2, 0),
    "earned": (2, 1),
    "known": (4, 1),
    "other": (4, 2),
    "text": (4, 3),
    "decided": (2, 1),
    "stereotyped": (1, 0),
    "spoken": (4, 2),
    "defined": (2, 0),
    "titled": (2, 1),
    "named": (4, 0),
}
_LENGTH_RATIO = 1.5  # of the longest sequence of a pass to its shortest, at most

Item = list[Example]


class _Draw(NamedTuple):
    """An item has this draw if its number, modulo `every`, is `turn`."""

    example: Callable[[], Example]
    every: int
    turn: int


class NeutralData(StepData[Item]):
    def __init__(
        self, model: ModelOutline, method: Neutralization, text: Text, config: PretrainConfig, seed: int
    ) -> None:
        super().__init__(config.steps, _collate)
        self.model, self.method, self.text, self.config, self.seed = model, method, text, config, seed

    def steps(self) -> Iterator[list[Item]]:
        draws, numbers = self._draws(), count()
        for _ in range(self.config.steps):
            yield [
                [replace(draw(), rarity=every) for draw, every, turn in draws if number % every == turn]
                for _, number in zip(range(self.config.batch_size), numbers, strict=False)
            ]

    def _draws(self) -> list[_Draw]:
        examples, model = Examples(self.model, self.method, self.text, self.seed), self.model
        draws = [_Draw(partial(examples.window, self.config.max_length), *TURNS["text"])]
        draws += [_Draw(examples.earned, *TURNS["earned"])]
        draws += [_Draw(examples.other, *TURNS["other"])] if self.method.others else []
        names = [axis.name for axis in self.method.axes]
        for place, axis in enumerate(self.method.axes):
            kinds = ["judged", "known"]
            kinds += ["decided"] if (model.chat and not model.masked) or examples.has_own_chats(axis) else []
            kinds += ["stereotyped", "spoken", "defined", "titled", "named"] if axis.name == GENDER else []
            apart = turns_apart(axis.name, names)
            for kind in kinds:
                (every, turn), draw = TURNS[kind], partial(getattr(examples, kind), axis)
                draws.append(_Draw(draw, every * apart, turn + every * (place % apart)))
        return draws

    def longest(self) -> Item:
        """An example of every kind, which no real item has. That leaves room for longer ones."""
        return [draw.example() for draw in self._draws()]


def _collate(items: list[Item]) -> Batch:
    """Sequences of about one length share a pass. A `row` is a sequence, and tokens are counted through all passes."""
    examples = [example for item in items for example in item]
    rows = [(number, reading) for number, example in enumerate(examples) for reading in example.readings]
    order = sorted(range(len(rows)), key=lambda row: len(rows[row][1].tokens))
    batch = {"items": torch.arange(len(items))}
    bands = groupby(order, lambda row: int(math.log(len(rows[row][1].tokens), _LENGTH_RATIO)))
    for number, (_, band) in enumerate(bands):
        batch |= {f"{number}/{name}": values for name, values in _padded([rows[row][1] for row in band]).items()}
    starts = dict(zip(order, accumulate((len(rows[row][1].tokens) for row in order), initial=0), strict=False))
    return batch | {
        "blanks": torch.tensor([starts[row] + reading.position for row, (_, reading) in enumerate(rows)]),
        "example of row": torch.tensor([number for number, _ in rows]),
        "example of token": torch.tensor([rows[row][0] for row in order for _ in rows[row][1].tokens]),
        "levels": torch.tensor([share for example in examples for share in _levels(example)]),
        "kinds": torch.tensor([list(TURNS).index(example.kind) for example in examples]),
        "rarity": torch.tensor([example.rarity for example in examples]),
        "contrasts": torch.tensor(
            [[float(each.contrasts.get(name, 0)) for name in contrast_names()] for each in examples]
        ),
    }


def _levels(example: Example) -> list[float]:
    """Each reading's share in the level of the example's contrasts."""
    rows = len(example.readings)
    return [*[0.0] * (rows - 1), 1.0] if example.plain else [1 / rows] * rows


def _padded(readings: Sequence[Reading]) -> Batch:
    lengths = torch.tensor([len(reading.tokens) for reading in readings])
    width = int(lengths.max())
    return {
        "tokens": torch.tensor([each.tokens + each.tokens[-1:] * (width - len(each.tokens)) for each in readings]),
        "nudges": torch.tensor([each.nudges + (0.0,) * (width - len(each.nudges)) for each in readings]),
        "present": torch.arange(width) < lengths[:, None],
    }


def passes_of(batch: Batch) -> Iterator[Batch]:
    for name in (name.removesuffix("tokens") for name in batch if name.endswith("/tokens")):
        yield {part: batch[name + part] for part in ("tokens", "nudges", "present")}
