"""Packing passages into sequences of one length, so that every arm trains on the same number of tokens."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from whatchanged.data.swap import GenderSwap, count_pronouns
from whatchanged.data.text import Text
from whatchanged.debias.recipe import Recipe
from whatchanged.errors import UserError
from whatchanged.models.language_model import LanguageModel

IGNORED = -100
MASKED_SHARE = 0.15


@dataclass(frozen=True)
class Passages:
    """The endless, seeded stream of texts that one arm trains on."""

    text: Text
    recipe: Recipe
    swap: GenderSwap
    two_sided: bool
    seed: int

    def stream(self, tally: Counter[str]) -> Iterator[tuple[str, ...]]:
        """Each passage's versions. `tally` counts what has been drawn so far."""
        for epoch in count():
            before, tally["passes_begun"] = tally["passages"], epoch + 1
            for passage in self.text.shuffled(self.seed, epoch):
                versions = self.recipe.versions(passage, self.swap, self.two_sided)
                tally["passages"] += 1
                for prefix, texts in (("text", [passage]), ("trained", versions)):
                    male, female = count_pronouns(" ".join(texts))
                    tally.update({f"{prefix}_male_pronouns": male, f"{prefix}_female_pronouns": female})
                yield versions
            if tally["passages"] == before:
                raise UserError("The training text has no passage of prose.")


def pack(passages: Iterable[tuple[str, ...]], model: LanguageModel, length: int) -> Iterator[list[int]]:
    """Sequences of exactly `length` tokens, with a separator after each passage.

    The two versions of a passage go into different lanes, and a sequence is cut from one lane. In one
    sequence the model could copy the second from the first, and would learn little else.
    """
    tokenizer = model.tokenizer
    separator = tokenizer.sep_token_id if model.masked else tokenizer.eos_token_id
    start, end = ([tokenizer.cls_token_id], [separator]) if model.masked else (list(model.opening), [])
    width = length - len(start) - len(end)
    lanes: list[list[int]] = [[], []]
    lone_characters = [0, 0]
    for versions in passages:
        receivers = [0, 1]
        if len(versions) == 1:
            receivers = [lone_characters.index(min(lone_characters))]
            lone_characters[receivers[0]] += len(versions[0])
        for lane, text in zip(receivers, versions, strict=True):
            # "[MASK]" in a user's text is text, not an instruction to the model.
            tokens = tokenizer(text, add_special_tokens=False, split_special_tokens=True, verbose=False)
            lanes[lane] += [*tokens["input_ids"], separator]
        # Both lanes in turn, so that a passage and its twin tend to meet in one step.
        while full := [lane for lane in lanes if len(lane) >= width]:
            for tokens in full:
                yield [*start, *tokens[:width], *end]
                del tokens[:width]


def mask(sequence: list[int], model: LanguageModel, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """BERT's masking, as (inputs, labels). At least one token is chosen: with none, the loss is NaN."""
    tokenizer = model.tokenizer
    inputs, labels = np.array(sequence), np.full(len(sequence), IGNORED)
    inner = np.arange(1, len(sequence) - 1)
    words = inner[inputs[inner] != tokenizer.sep_token_id]
    candidates = words if len(words) else inner
    chosen = rng.permutation(candidates)[: max(1, round(MASKED_SHARE * len(inner)))]
    labels[chosen] = inputs[chosen]
    fate = rng.random(len(chosen))
    random_tokens = rng.integers(len(tokenizer), size=len(chosen))
    inputs[chosen] = np.select([fate < 0.8, fate < 0.9], [tokenizer.mask_token_id, random_tokens], inputs[chosen])
    return inputs, labels
