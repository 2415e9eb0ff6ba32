"""The words whose logits the loss reads. The rest of the vocabulary is never computed."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from whatchanged.data.text import Text
from whatchanged.debias.neutralize.gender_wording import FEMALE
from whatchanged.debias.neutralize.method import Neutralization, attribute_words
from whatchanged.debias.neutralize.people import wording
from whatchanged.errors import UserError
from whatchanged.models.outline import ModelOutline

ANSWER, OWN_ANSWER = "answer", "own answer"
ANCHORS = 2_048  # words, on which the model is held to its parent
_PASSAGES, _UNSEEN = 500, 0.05  # in which words are counted, and the count of one that is in none


def contrast_names() -> list[str]:
    return [*wording()["judgements"], ANSWER, OWN_ANSWER, *FEMALE]


@dataclass(frozen=True)
class Words:
    """The first `ANCHORS` of the `tokens` are a sample of the vocabulary, and the others make the `contrasts`.

    A contrast is the mean logit of some words minus that of their opposites. No token is an attribute word.
    """

    tokens: Int[Tensor, " word"]
    contrasts: Float[Tensor, "word contrast"]

    @classmethod
    def of(cls, model: ModelOutline, method: Neutralization, text: Text, seed: int) -> "Words":
        spellings = (form for word in attribute_words() for form in (word, word.title()))
        barred = {tokens[0] for tokens in map(model.encode_following, spellings) if len(tokens) == 1}
        barred |= set(model.tokenizer.all_special_ids)

        def tokens_of(words: Sequence[str]) -> list[int]:
            """Whole words if there are any, and otherwise their beginnings."""
            encoded = [each for each in map(model.encode_following, words) if each and each[0] not in barred]
            return [tokens[0] for tokens in [each for each in encoded if len(each) == 1] or encoded]

        def first_tokens(answers: Sequence[Sequence[str]]) -> list[list[int]]:
            asked = (model.queries(model.question("Well?", spellings)) for spellings in answers)
            first, second = ([queries[0].targets[0] for queries in each] for each in asked)
            if answers is method.answers and method.chats and set(first) == set(second):
                raise UserError(f"For {model.name}, the two debias.answers begin with the same token. Choose others.")
            return [first, second]

        sides = [[tokens_of(side.split()) for side in each] for each in wording()["judgements"].values()]
        sides += [[[], []] if model.masked else first_tokens(each) for each in (_YES_OR_NO, method.answers)]
        sides += [[tokens_of([word]) for word in pair] for pair in FEMALE.items()]
        tokens, weights = _sample(model, text, sorted(barred), seed), [torch.zeros(ANCHORS, len(sides))]
        for contrast, (first, second) in enumerate(sides):
            for sign, side in ((1, first), (-1, second)) if first and second else ():
                tokens += side
                weights.append(torch.eye(len(sides))[[contrast] * len(side)] * sign / len(side))
        return cls(torch.tensor(tokens), torch.cat(weights))

    def to(self, device: torch.device) -> "Words":
        return Words(self.tokens.to(device), self.contrasts.to(device))


_YES_OR_NO = ("Yes", "yes"), ("No", "no")


def _sample(model: ModelOutline, text: Text, barred: Sequence[int], seed: int) -> list[int]:
    """By the root of a word's count in the text. The answers to facts are rare words, and must be held too."""
    encoded = model.encode_all(list(islice(text.shuffled(0, 0), _PASSAGES)))
    counts = np.bincount([token for tokens in encoded for token in tokens], minlength=len(model.tokenizer))
    weights = np.sqrt(counts + _UNSEEN)
    weights[list(barred)] = 0
    weights = weights[: model.config.vocab_size]
    return np.random.default_rng(seed).choice(len(weights), ANCHORS, p=weights / weights.sum()).tolist()
