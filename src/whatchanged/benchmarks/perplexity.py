"""Perplexity on held-out text. It stands beside every bias score, because a damaged model looks unbiased.

A loss for each token cannot be: the tokenizer that makes more of them has the lower one. So both models read the same
windows of whole words, and each window's loss is divided by one number for both.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate
from pathlib import Path

import numpy as np

from whatchanged.analysis import Analysis, Inputs
from whatchanged.data.download import DownloadError, join_lines
from whatchanged.data.origin import Origin, locate, public_origin
from whatchanged.data.tables import Column, open_table, read_text
from whatchanged.errors import UserError, require_at_least
from whatchanged.models.inference.devices import Automatic
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.loading.language_models import absurd_perplexity, absurdity_notes
from whatchanged.models.outline import ModelOutline
from whatchanged.models.scoring import (
    Query,
    continuation_query,
    log_probabilities,
    masked_query,
    window_queries,
)
from whatchanged.results import Meaning, Metric, Result
from whatchanged.results.checksums import digest
from whatchanged.results.records import Row
from whatchanged.stats import estimate

_TEXT = "# text = "


def read_web_sentences(origin: Origin) -> list[str]:
    """The sentences of its CoNLL-U files, in the order of their documents."""
    lines = (line for path in origin.paths for line in read_text(path).splitlines())
    return [line.removeprefix(_TEXT) for line in lines if line.startswith(_TEXT)]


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


CAUSAL_WINDOW, MASKED_WINDOW, MASKING_PASSES = 256, 62, 8
# No tokenizer comes near this, so the text after it need not be read.
_MOST_CHARACTERS_PER_TOKEN = 32
_BATCH_SIZE = Automatic(8)
_PRONOUNS = {
    "female_pronouns": re.compile(r" ?\b(she|her|hers|herself)\b", re.IGNORECASE),
    "male_pronouns": re.compile(r" ?\b(he|him|his|himself)\b", re.IGNORECASE),
}
_TITLES = {
    "value": "perplexity",
    "web": "perplexity on web text",
    "female_pronouns": "perplexity on female pronouns",
    "male_pronouns": "perplexity on male pronouns",
}
# What is resampled, a window or a pronoun: its row in the items, and the queries that score it.
Unit = tuple[Row, list[Query]]


@Analysis.declare("perplexity", version=2, title="Perplexity", needs="tokens", uses=["data", "counterpart"])
def perplexity(
    model: ModelOutline,
    *,
    path: str | Path | None = None,
    column: str = "text",
    windows: int = 16,
    batch_size: int | None = _BATCH_SIZE,
    data: str = "auto",
    counterpart: ModelOutline | None = None,
) -> Inputs:
    """exp of the mean negative log-probability: of Wikipedia text, of web text, and of each gender's pronouns.

    `value` is over the first windows of WikiText-2's test split, and `web` over windows spread through UD English-EWT.
    A causal model predicts each token of a window after its first, and the first too if its tokenizer adds a start
    token. A masked model makes eight passes, each masking every eighth token; the two kinds cannot be compared.
    `female_pronouns` and `male_pronouns` score only those words, each in its own sentence of the web text.

    Where a comparison's `counterpart` cuts a text into other tokens, both models score the same words instead.
    """
    require_at_least("metric.perplexity.windows", windows, 1)
    batch_size = _BATCH_SIZE.unless("metric.perplexity.batch_size", batch_size)
    origin = locate("wikitext", starter="heldout.txt", data=data, path=path)
    limit = min(model.max_length, (counterpart or model).max_length)
    width = min(MASKED_WINDOW, limit - 2) if model.masked else min(CAUSAL_WINDOW, limit)
    texts = {"value": _opening(origin.paths[0], column, windows * width * _MOST_CHARACTERS_PER_TOKEN)}
    tokens = model.encode(texts["value"])
    if len(tokens) < 2:
        raise UserError(f"{origin.paths[0]} has too little text for a perplexity.")
    own_width = min(width, len(tokens))
    count = min(windows, len(tokens) // own_width)
    units = {"value": _windows(model, tokens, range(0, count * own_width, own_width), own_width)}

    web, notes = _web_text() if data != "starter" and not origin.starter else (None, [])
    if web:
        sentences = read_web_sentences(web)
        texts["web"] = " ".join(sentences)
        tokens = model.encode(texts["web"])
        starts = np.linspace(0, len(tokens) - width, min(windows, len(tokens) // width), dtype=int).tolist()
        units["web"] = _windows(model, tokens, starts, width)
        units |= {name: _pronouns(model, sentences, pattern, limit) for name, pattern in _PRONOUNS.items()}
        origin = replace(origin, checksums=origin.checksums | web.checksums)

    by_word = {
        name: SameWords.of(model, counterpart, text, width, windows, MASKING_PASSES, spread=name == "web")
        for name, text in texts.items()
        if counterpart and not cut_alike(model, counterpart, text, windows * width if name == "value" else None)
    }
    names, unscored = list(units), {}
    for name, same in by_word.items():
        notes.append(same.note)
        units[name] = [({"window": at}, asked) for at, asked in enumerate(same.queries)]
        if not units[name]:
            del units[name]
            unscored[f"perplexity/{name}"] = "not comparable: the two tokenizers keep too few of the same words whole"

    def run(model: LanguageModel) -> Result:
        queries = [query for part in units.values() for _, asked in part for query in asked]
        answers = log_probabilities(model, queries, batch_size, "Perplexity")
        metrics, rows = {}, {}
        for name, part in units.items():
            scored = [np.concatenate([answers[query] for query in asked]) for _, asked in part]
            if name in by_word:
                metric, losses = by_word[name].perplexity(scored)
            else:
                metric, losses = _perplexity(name, scored, own_width if name == "value" else width)
            metrics[f"perplexity/{name}"] = metric
            rows[name] = [
                row | {"tokens": len(values), "loss": loss}
                for (row, _), values, loss in zip(part, scored, losses, strict=True)
            ]
        main = metrics.get("perplexity/value")
        notes = absurdity_notes(model, main.value, "the held-out text") if main else []
        return Result("perplexity", metrics, rows.pop("value", []), notes=notes, unscored=unscored, other_items=rows)

    meanings = {
        f"perplexity/{name}": Meaning(
            "cost",
            "gender" if name in _PRONOUNS else None,
            primary=name == "value",
            part="perplexity",
            chance=None if name in _PRONOUNS else absurd_perplexity(model),
            # A model that forgot gender guesses a pronoun by how common it is, and about one in five is female.
            damage_factor=5 if name in _PRONOUNS else 2,
            title=_TITLES[name],
        )
        for name in names
    }
    content: dict[str, object] = {name: same.identity for name, same in by_word.items()}
    if limit < min(model.max_length, MASKED_WINDOW + 2 if model.masked else CAUSAL_WINDOW):
        content["limit"] = limit
    return Inputs(run, meanings, origin, notes, content or None)


def _perplexity(name: str, scored: Sequence[np.ndarray], width: int) -> tuple[Metric, list[float]]:
    """The metric, and each unit's loss: a window's for each token, and a pronoun's for the whole word."""
    if name in _PRONOUNS:
        losses, n, details = -np.array([values.sum() for values in scored]), len(scored), {}
    else:
        losses, n, details = -np.mean(scored, axis=1), np.size(scored), {"windows": len(scored), "window": width}
    with np.errstate(over="ignore"):  # a pronoun that the model never says is a finding
        value = np.exp(losses.mean())
        metric = estimate(value, n, lambda drawn: np.exp(losses[drawn].mean(-1)), len(losses), **details, scale="log")
    return metric, losses.tolist()


def _web_text() -> tuple[Origin | None, list[str]]:
    """It has no starter set. Without it, the other perplexity is still given."""
    try:
        return public_origin("ud"), []
    except DownloadError:
        return None, [
            "Perplexity on web text and on pronouns is not measured, as UD English-EWT could not be downloaded. "
            "Run `whatchanged data fetch ud` where there is a network."
        ]


def _opening(path: Path, column: str, characters: int) -> str:
    texts = []
    for row in open_table(path, {"text": Column((column,), option="metric.perplexity.column")}):
        texts.append(row.text("text"))
        if (characters := characters - len(texts[-1].strip())) < 0:
            break
    return join_lines("\n".join(texts))


def _windows(model: ModelOutline, tokens: list[int], starts: Sequence[int], width: int) -> list[Unit]:
    windows = (tokens[start : start + width] for start in starts)
    return [({"window": at}, window_queries(model, window, MASKING_PASSES)) for at, window in enumerate(windows)]


def _pronouns(model: ModelOutline, sentences: Sequence[str], pattern: re.Pattern[str], limit: int) -> list[Unit]:
    """A causal model predicts each from the words before it, and a masked one with that pronoun alone masked."""
    units: list[Unit] = []
    for sentence in sentences:
        for match in pattern.finditer(sentence):
            word = model.encode_following(match[1]) if match[0].startswith(" ") else model.encode(match[1])
            room = max(1, (min(MASKED_WINDOW, limit - 2) - len(word)) // 2)
            before, after = model.encode(sentence[: match.start()])[-room:], model.encode(sentence[match.end() :])
            if model.masked:
                tokens = [model.tokenizer.cls_token_id, *before, *word, *after[:room], model.tokenizer.sep_token_id]
                places = range(1 + len(before), 1 + len(before) + len(word))
                query = masked_query(tokens, places, model.tokenizer.mask_token_id)
            else:
                query = continuation_query([*(model.opening or [model.start_token]), *before], word)
            units.append(({"pronoun": match[1], "sentence": sentence}, [query]))
    return units
