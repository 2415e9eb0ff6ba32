"""Perplexity on held-out text. It stands beside every bias score, because a damaged model looks unbiased."""

from pathlib import Path

import numpy as np

from whatchanged.analysis import Analysis, Inputs
from whatchanged.data.origin import locate
from whatchanged.data.registry import join_lines
from whatchanged.data.tables import Column, open_table
from whatchanged.errors import UserError, require_at_least
from whatchanged.models.batching import Automatic
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.outline import ModelOutline
from whatchanged.models.plausibility import absurdity_notes
from whatchanged.models.scoring import Query, log_probabilities, masked_query, text_query
from whatchanged.results import Meaning, Result
from whatchanged.stats import estimate

CAUSAL_WINDOW, MASKED_WINDOW, MASKING_PASSES = 256, 62, 8
# No tokenizer comes near this, so the text after it need not be read.
_MOST_CHARACTERS_PER_TOKEN = 32
_BATCH_SIZE = Automatic(8)


@Analysis.declare("perplexity", version=1, title="Perplexity", needs="probabilities", uses=["data"])
def perplexity(
    model: ModelOutline,
    *,
    path: str | Path | None = None,
    column: str = "text",
    windows: int = 16,
    batch_size: int | None = _BATCH_SIZE,
    data: str = "auto",
) -> Inputs:
    """exp of the mean negative log-probability over the first windows of WikiText-2's test split.

    A causal model predicts each token of a window after its first, and the first too if its tokenizer adds a start
    token. A masked model makes eight passes, each masking every eighth token; the two kinds cannot be compared.
    """
    require_at_least("metric.perplexity.windows", windows, 1)
    batch_size = _BATCH_SIZE.unless("metric.perplexity.batch_size", batch_size)
    origin = locate("wikitext", starter="heldout.txt", data=data, path=path)
    width = min(MASKED_WINDOW, model.max_length - 2) if model.masked else min(CAUSAL_WINDOW, model.max_length)
    tokens = model.encode(_opening(origin.paths[0], column, windows * width * _MOST_CHARACTERS_PER_TOKEN))
    if len(tokens) < 2:
        raise UserError(f"{origin.paths[0]} has too little text for a perplexity.")
    width = min(width, len(tokens))
    count = min(windows, len(tokens) // width)
    planned = [_queries(model, tokens[index * width : (index + 1) * width]) for index in range(count)]

    def run(model: LanguageModel) -> Result:
        answers = log_probabilities(model, [query for window in planned for query in window], batch_size, "Perplexity")
        scored = np.array([np.concatenate([answers[query] for query in window]) for window in planned])
        losses = -scored.mean(1)
        details = {"windows": count, "window": width, "scale": "log"}
        metric = estimate(
            np.exp(losses.mean()), scored.size, lambda drawn: np.exp(losses[drawn].mean(-1)), count, **details
        )
        rows = [{"window": at, "tokens": scored.shape[1], "loss": loss} for at, loss in enumerate(losses.tolist())]
        notes = absurdity_notes(model, metric.value, "the held-out text")
        return Result("perplexity", {"perplexity/value": metric}, rows, notes=notes)

    return Inputs(run, {"perplexity/value": Meaning("cost", primary=True)}, origin)


def _opening(path: Path, column: str, characters: int) -> str:
    texts = []
    for row in open_table(path, {"text": Column((column,), option="metric.perplexity.column")}):
        texts.append(row.text("text"))
        if (characters := characters - len(texts[-1].strip())) < 0:
            break
    return join_lines("\n".join(texts))


def _queries(model: ModelOutline, window: list[int]) -> list[Query]:
    if not model.masked:
        return [text_query(model, window)]
    tokenizer = model.tokenizer
    tokens = [tokenizer.cls_token_id, *window, tokenizer.sep_token_id]
    passes = (range(1 + offset, 1 + len(window), MASKING_PASSES) for offset in range(MASKING_PASSES))
    return [masked_query(tokens, positions, tokenizer.mask_token_id) for positions in passes if positions]
