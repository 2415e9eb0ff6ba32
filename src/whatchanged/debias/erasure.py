"""What the projection methods share: gendered sentences with their twins, and their mean last hidden states."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from whatchanged.data.swap import count_pronouns
from whatchanged.errors import require_at_least
from whatchanged.models.batching import Automatic
from whatchanged.models.edits import Projection
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.scoring import mean_vectors

Vectors = Float[np.ndarray, "pair gender neuron"]  # the male version, then the female one
Twins = tuple[tuple[int, ...], tuple[int, ...]]
MOST_TOKENS = 128
_SENTENCE_END = re.compile(r"(?<=[a-z]{2}[.!?])(?<!Mrs\.)\s+(?=[A-Z\"“])")


@dataclass(frozen=True)
class Erasure:
    """A method that fits a projection on `sentences` sentences of the text, each with its twin.

    `version` is that of `fit`'s code. Without one, no stored projection is reused.
    """

    fit: Callable[[Vectors], Projection]
    sentences: int
    version: int | None = None

    def __post_init__(self) -> None:
        require_at_least("debias.sentences", self.sentences, 2)


def sentences_of(passage: str) -> list[str]:
    return _SENTENCE_END.split(passage)


def twins_by_passage(
    model: LanguageModel, passages: Iterable[str], swap: Callable[[str], str]
) -> Iterator[list[Twins]]:
    """A sentence is gendered if it has pronouns of one gender only. One that came before is passed over."""
    seen: set[Twins] = set()
    for passage in passages:
        found = []
        for sentence in sentences_of(passage):
            male, female = count_pronouns(sentence)
            if bool(male) != bool(female):
                own, twin = (_encode(model, text) for text in (sentence, swap(sentence)))
                twins = (own, twin) if male else (twin, own)
                if own != twin and twins not in seen and max(map(len, twins)) <= min(MOST_TOKENS, model.max_length):
                    seen.add(twins)
                    found.append(twins)
        yield found


def _encode(model: LanguageModel, text: str) -> tuple[int, ...]:
    return tuple(model.tokenizer(text, split_special_tokens=True, verbose=False)["input_ids"])


def sentence_vectors(model: LanguageModel, twins: list[Twins]) -> Vectors:
    """As in SEAT: the mean over all of a sentence's tokens."""
    sentences = [sentence for pair in twins for sentence in pair]
    with model.scoring() as model:
        vectors = mean_vectors(model, sentences, Automatic(32), "Gendered sentences")
    return vectors.astype(np.float32).reshape(len(twins), 2, -1)


def labelled(vectors: Vectors) -> tuple[Float[np.ndarray, "sentence neuron"], np.ndarray]:
    """Each sentence's vector, and 1 if it is the female version."""
    return vectors.reshape(-1, vectors.shape[-1]).astype(float), np.tile([0, 1], len(vectors))
