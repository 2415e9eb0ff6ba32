"""A perplexity that two models can be compared by, though their tokenizers cut the text differently.

A loss for each token cannot be: the tokenizer that makes more of them has the lower one. So both models read the same
windows of whole words, and each window's loss is divided by one number for both.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate

import numpy as np

from whatchanged.models.outline import ModelOutline
from whatchanged.models.scoring import Query, masked_query
from whatchanged.results import Metric
from whatchanged.results.checksums import digest
from whatchanged.stats import estimate

_LEAST_SHARE = 0.4  # of the words, that must be scored for the figure to speak for the text
_SAMPLE = 2_000  # words, on which a tokenizer is tried for what it loses


def cut_alike(model: ModelOutline, other: ModelOutline, text: str, tokens: int | None) -> bool:
    """Whether the text's first so many tokens, or all, are the same for both, and the same ones are predicted."""
    own, theirs = (side.tokenizer.convert_ids_to_tokens(side.encode(text)[:tokens]) for side in (model, other))
    return own == theirs and bool(model.opening) == bool(other.opening)


@dataclass(frozen=True)
class SameWords:
    """For each window, the model's `queries` and the `counts` that its loss is divided by.

    With `all_words`, every word after a window's first is scored, and the count is that of the tokenizer which needs
    fewer tokens. That takes a true likelihood of one text, which a masked model does not give, nor a tokenizer that
    loses letters or their case. Otherwise only the words that are one token for both are scored and counted.
    There are no windows if too few words are.
    """

    queries: list[list[Query]]
    counts: list[int]
    all_words: bool
    identity: str

    @classmethod
    def of(
        cls, model: ModelOutline, other: ModelOutline, text: str, width: int, windows: int, passes: int, *, spread: bool
    ) -> "SameWords":
        """Windows of at most `width` tokens for either model: the first ones, or ones `spread` through the text."""
        words, sides = text.split(), (model, other)
        all_words = not model.masked and all(_is_lossless(side, " ".join(words[:_SAMPLE])) for side in sides)
        pieces = cache(lambda word: [side.encode_following(word) for side in sides])

        def is_scored(word: str) -> bool:
            cuts = zip(sides, pieces(word), strict=True)
            return all_words or all(len(cut) == 1 and cut[0] != side.tokenizer.unk_token_id for side, cut in cuts)

        queries, counts, chosen, end = [], [], [], 0
        for number in range(windows):
            start = max(end, number * len(words) // windows) if spread else end
            lengths = accumulate(max(map(len, pieces(word))) for word in words[start : start + width])
            end = start + max(1, next((at for at, length in enumerate(lengths) if length > width), width))
            window = words[start:end]
            scored = [at for at, word in enumerate(window) if (at or model.masked) and is_scored(word)]
            if count := min(sum(len(pieces(window[at])[side]) for at in scored) for side in (0, 1)):
                queries.append(_queries(model, [pieces(word)[0] for word in window], scored, passes))
                counts.append(count)
            chosen.append((window, scored, count))
        if sum(len(scored) for _, scored, _ in chosen) < _LEAST_SHARE * sum(len(window) for window, _, _ in chosen):
            queries, counts = [], []
        return cls(queries, counts, all_words, digest(chosen))

    @property
    def note(self) -> str:
        if not self.queries:
            how = "and keep too few of the same words whole, so perplexity on it is not measured"
        elif self.all_words:
            how = "so perplexity is of the same words for both, and per token of the one that needs fewer"
        else:
            how = "so perplexity is of only the words that are one token for both"
        return f"The two tokenizers read the text differently, {how}."

    def perplexity(self, scored: Sequence[np.ndarray]) -> tuple[Metric, list[float]]:
        """From each window's log-probabilities: the metric, and each window's loss for each counted token."""
        totals, counts = -np.array([values.sum() for values in scored]), np.array(self.counts)

        def over(drawn: np.ndarray) -> np.ndarray:
            return np.exp(totals[drawn].sum(-1) / counts[drawn].sum(-1))

        with np.errstate(over="ignore"):
            value, words = float(over(np.arange(len(counts)))), "all" if self.all_words else "whole"
            metric = estimate(
                value, int(counts.sum()), over, len(counts), windows=len(counts), words=words, scale="log"
            )
        return metric, (totals / counts).tolist()


def _is_lossless(model: ModelOutline, text: str) -> bool:
    return model.tokenizer.decode(model.encode(text), clean_up_tokenization_spaces=False).split() == text.split()


def _queries(model: ModelOutline, words: Sequence[Sequence[int]], scored: Sequence[int], passes: int) -> list[Query]:
    """A masked model makes several passes, each masking the scored words that are so many words apart."""
    before, after = (model.delimiters.before, model.delimiters.after) if model.masked else (model.opening, ())
    tokens = [*before, *(token for word in words for token in word), *after]
    starts = list(accumulate(map(len, words), initial=len(before)))
    if model.masked:
        groups = ([starts[at] for at in scored if at % passes == offset] for offset in range(passes))
        return [masked_query(tokens, places, model.tokenizer.mask_token_id) for places in groups if places]
    places = [place for at in scored for place in range(starts[at], starts[at + 1]) if place]
    return [Query(tuple(tokens[:-1]), tuple(place - 1 for place in places), tuple(tokens[place] for place in places))]
