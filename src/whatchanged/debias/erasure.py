"""What the projection methods share: counterfactual sentences, and their mean last hidden states."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from whatchanged.axes.gender import count_pronouns
from whatchanged.axes.words import GroupWords
from whatchanged.errors import require_at_least
from whatchanged.models.edits import Projection
from whatchanged.models.inference.devices import Automatic
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.scoring import mean_vectors

Vectors = Float[np.ndarray, "sentence group neuron"]  # for gender: the male version, then the female one
Counterfactuals = tuple[tuple[int, ...], ...]  # a sentence's tokens, in its version for each group
MOST_TOKENS = 128
_SENTENCE_END = re.compile(r"(?<=[a-z]{2}[.!?])(?<!Mrs\.)\s+(?=[A-Z\"“])")


@dataclass(frozen=True)
class Erasure:
    """A method that fits a projection on `sentences` sentences of the text, each with its counterfactuals.

    `version` is that of `fit`'s code. Without one, no stored projection is reused.
    """

    fit: Callable[[Vectors], Projection]
    sentences: int
    version: int | None = None

    def __post_init__(self) -> None:
        require_at_least("debias.sentences", self.sentences, 2)


def sentences_of(passage: str) -> list[str]:
    return _SENTENCE_END.split(passage)


def counterfactuals_by_passage(
    model: LanguageModel, passages: Iterable[str], swap: Callable[[str], str]
) -> Iterator[list[Counterfactuals]]:
    """For each passage, the counterfactuals of its sentences that are about one group. Repeats are skipped."""
    seen: set[Counterfactuals] = set()
    for passage in passages:
        found = []
        for sentence in sentences_of(passage):
            counterfactuals = tuple(_encode(model, text) for text in _for_each_group(sentence, swap))
            fits = len(set(counterfactuals)) > 1 and max(map(len, counterfactuals)) <= min(
                MOST_TOKENS, model.max_length
            )
            if fits and counterfactuals not in seen:
                seen.add(counterfactuals)
                found.append(counterfactuals)
        yield found


def _for_each_group(sentence: str, swap: Callable[[str], str]) -> list[str]:
    """Empty unless the sentence has words of one group only. For gender, its pronouns decide."""
    if isinstance(swap, GroupWords) and not swap.is_of_gender:
        named = swap.groups_in(sentence)
        return [swap.rewrite(sentence, {named[0]: group}) for group in range(swap.count)] if len(named) == 1 else []
    male, female = count_pronouns(sentence)
    if bool(male) == bool(female):
        return []
    return [sentence, swap(sentence)] if male else [swap(sentence), sentence]


def _encode(model: LanguageModel, text: str) -> tuple[int, ...]:
    return tuple(model.tokenizer(text, split_special_tokens=True, verbose=False)["input_ids"])


def sentence_vectors(model: LanguageModel, counterfactuals: list[Counterfactuals]) -> Vectors:
    """As in SEAT: the mean over all of a sentence's tokens."""
    sentences = [sentence for pair in counterfactuals for sentence in pair]
    with model.scoring() as model:
        vectors = mean_vectors(model, sentences, Automatic(32), "Counterfactual sentences")
    return vectors.astype(np.float32).reshape(len(counterfactuals), len(counterfactuals[0]), -1)


def labelled(vectors: Vectors) -> tuple[Float[np.ndarray, "sentence neuron"], np.ndarray]:
    """Each sentence's vector, and the number of its group."""
    return vectors.reshape(-1, vectors.shape[-1]).astype(float), np.tile(range(vectors.shape[1]), len(vectors))
