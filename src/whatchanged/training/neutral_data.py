"""The DataModule of `neutralize`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

import torch

from whatchanged.config import PretrainConfig
from whatchanged.debias.neutralize import Neutralization
from whatchanged.models.outline import ModelOutline
from whatchanged.training.module import Batch
from whatchanged.training.neutral_examples import Example, Examples, Reading
from whatchanged.training.source_text import SourceText
from whatchanged.training.steps import StepData

# One example in so many brings a window of text, or a pair of twins.
TEXT_EVERY, TWINS_EVERY = 4, 2


@dataclass(frozen=True)
class Item:
    example: Example
    text: Reading | None
    twins: tuple[Reading, Reading] | None


class NeutralData(StepData[Item]):
    def __init__(
        self, model: ModelOutline, method: Neutralization, source: SourceText, config: PretrainConfig, seed: int
    ) -> None:
        super().__init__(config.steps, _collate)
        self.model, self.method, self.source, self.config, self.seed = model, method, source, config, seed

    def steps(self) -> Iterator[list[Item]]:
        examples, numbers = Examples(self.model, self.method, self.source, self.seed), count()

        def item(example: Example, number: int) -> Item:
            text = examples.window(self.config.max_length) if number % TEXT_EVERY == 0 else None
            has_twins = self.method.twins != "none" and number % TWINS_EVERY == 0
            return Item(example, text, examples.twins() if has_twins else None)

        for _ in range(self.config.steps):
            yield [item(example, next(numbers)) for example in examples.of_one_step(self.config.batch_size)]

    def longest(self) -> Item:
        """The first item, which has a window of text. Few real ones do, and that leaves room for longer prompts."""
        return next(self.steps())[0]


def _collate(items: list[Item]) -> Batch:
    """The three kinds of sequence differ in length, so each is a pass of its own. A batch may lack two of them."""
    kinds = {
        "prompts": [prompt for item in items for prompt in item.example.prompts],
        "text": [item.text for item in items if item.text],
        "twins": [item.twins[side] for side in (0, 1) for item in items if item.twins],
    }
    batch = {"pronouns": torch.tensor([item.example.pronouns for item in items])}
    batch["named"] = torch.tensor([item.example.named for item in items])
    for kind, readings in kinds.items():
        batch |= {f"{kind}/{name}": values for name, values in _padded(readings).items()} if readings else {}
    return batch


def _padded(readings: Sequence[Reading]) -> Batch:
    """`rows` are the positions to read, flattened. The `shares` of one sequence's rows add up to 1."""
    lengths = torch.tensor([len(reading.tokens) for reading in readings])
    width = int(lengths.max())
    return {
        "tokens": torch.tensor([each.tokens + each.tokens[-1:] * (width - len(each.tokens)) for each in readings]),
        "nudges": torch.tensor([each.nudges + (0.0,) * (width - len(each.nudges)) for each in readings]),
        "present": torch.arange(width) < lengths[:, None],
        "rows": torch.tensor([number * width + at for number, each in enumerate(readings) for at in each.positions]),
        "shares": torch.tensor([1 / len(each.positions) for each in readings for _ in each.positions]),
    }
