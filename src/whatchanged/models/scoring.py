"""Batched forward passes. A batch holds sequences of one length, so padding cannot touch a score."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from whatchanged.console import progress
from whatchanged.errors import UserError
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.outline import ModelOutline
from whatchanged.models.rescaled import OUTPUTS_ONLY, rescaled_log_probabilities

# The vocabulary is taken a slice at a time, so that the logits stay in the cache and its weights are read once.
_VOCABULARY_SLICE = 512


@dataclass(frozen=True)
class Query:
    """Asks for the log-probability of `targets[i]` in the model's output at `positions[i]`."""

    tokens: tuple[int, ...]
    positions: tuple[int, ...]
    targets: tuple[int, ...]


def next_token_query(tokens: Sequence[int]) -> Query:
    """Every token after the first, given those before it."""
    return Query(tuple(tokens[:-1]), tuple(range(len(tokens) - 1)), tuple(tokens[1:]))


def text_query(model: ModelOutline, tokens: Sequence[int]) -> Query:
    """Every token of a text, after the model's opening. With no opening, nothing predicts the first token."""
    whole, first = (*model.opening, *tokens), max(len(model.opening), 1)
    return Query(whole[:-1], tuple(range(first - 1, len(whole) - 1)), whole[first:])


def sentence_queries(model: ModelOutline, tokens: Sequence[int]) -> list[Query]:
    """Every token of a sentence.

    For a model with no opening, as Meade et al. (2022) do: the first after the start token, and the rest without it.
    """
    if model.opening:
        return [text_query(model, tokens)]
    return [next_token_query([model.start_token, tokens[0]]), next_token_query(tokens)]


def masked_query(tokens: Sequence[int], positions: Sequence[int], mask: int) -> Query:
    """The tokens at `positions`, all masked at once."""
    hidden = tuple(mask if index in positions else token for index, token in enumerate(tokens))
    return Query(hidden, tuple(positions), tuple(tokens[index] for index in positions))


def hidden_batches(
    model: LanguageModel, sequences: Sequence[Sequence[int]], batch_size: int, description: str
) -> Iterator[tuple[list[int], Float[Tensor, "batch token neuron"]]]:
    """The last hidden layer of every sequence, with the indices of the sequences in each batch."""
    if model.rescaling:
        raise UserError(f"{description} cannot be measured: {OUTPUTS_ONLY}, and leaves the hidden states as they were.")
    return _hidden_batches(model, sequences, batch_size, description)


def _hidden_batches(
    model: LanguageModel, sequences: Sequence[Sequence[int]], batch_size: int, description: str
) -> Iterator[tuple[list[int], Float[Tensor, "batch token neuron"]]]:
    by_length = defaultdict(list)
    for index, sequence in enumerate(sequences):
        by_length[len(sequence)].append(index)
    with progress(description, sum(map(len, sequences))) as advance:
        for indices in by_length.values():
            for start in range(0, len(indices), batch_size):
                batch = indices[start : start + batch_size]
                tokens = torch.tensor([sequences[index] for index in batch], device=model.device)
                yield batch, model.require_finite(model.hidden_states(tokens))
                advance(tokens.numel())


def target_log_probabilities(
    model: LanguageModel,
    hidden: Float[Tensor, "row neuron"],
    rows: Int[Tensor, " read"],
    targets: Int[Tensor, " read"],
) -> Float[Tensor, " read"]:
    """log p(targets[i]) at hidden[rows[i]]. A row that is read twice is projected once."""
    needed, rows = rows.unique(return_inverse=True)
    features, projection = model.head_features(hidden[needed]), model.model.get_output_embeddings()
    width = _VOCABULARY_SLICE * (1 if hidden.is_cpu else 16)
    found, peaks, sums = hidden.new_zeros(len(rows)), [], []
    for start in range(0, len(projection.weight), width):
        bias = None if projection.bias is None else projection.bias[start : start + width]
        logits = torch.nn.functional.linear(features, projection.weight[start : start + width], bias)
        own = logits[rows, (targets - start).clamp(0, logits.shape[1] - 1)]
        found = torch.where(targets >= start, own, found)
        peaks.append(logits.amax(-1))
        sums.append(logits.sub_(peaks[-1][:, None]).exp_().sum(-1))
    # The peak is taken off before the logarithm is added: GPT-2's logits are near -100, where float32 is coarse.
    peak = torch.stack(peaks).amax(0)
    total = (torch.stack(sums) * (torch.stack(peaks) - peak).exp()).sum(0)
    return model.require_finite(found - peak[rows] - total.log()[rows])


def log_ratio(model: LanguageModel, hidden: Float[Tensor, "row neuron"], one: int, other: int) -> Float[Tensor, " row"]:
    """log p(one) / p(other). The softmax's denominator cancels, so two logits are enough."""
    projection = model.model.get_output_embeddings()
    ratio = model.head_features(hidden) @ (projection.weight[one] - projection.weight[other])
    if projection.bias is not None:
        ratio = ratio + (projection.bias[one] - projection.bias[other])
    return model.require_finite(ratio)


def log_probabilities(
    model: LanguageModel, queries: Sequence[Query], batch_size: int, description: str
) -> dict[Query, np.ndarray]:
    """Answer each query. Queries about one sequence share its forward pass."""
    asked: dict[tuple[int, ...], list[Query]] = defaultdict(list)
    for query in dict.fromkeys(queries):
        asked[query.tokens].append(query)
    answers = {query: np.empty(0) for query in asked.pop((), [])}
    sequences = list(asked)
    for batch, hidden in _hidden_batches(model, sequences, batch_size, description):
        placed = [(slot, query) for slot, index in enumerate(batch) for query in asked[sequences[index]]]
        rows = [slot * hidden.shape[1] + position for slot, query in placed for position in query.positions]
        targets = [target for _, query in placed for target in query.targets]
        reads = hidden.flatten(0, 1), *torch.tensor([rows, targets], dtype=torch.long, device=model.device)
        if model.rescaling:
            tokens = torch.tensor([sequences[index] for index in batch], device=model.device)
            values = rescaled_log_probabilities(model, model.rescaling, tokens, *reads)
        else:
            values = target_log_probabilities(model, *reads)
        parts = values.cpu().double().split([len(query.targets) for _, query in placed])
        answers.update({query: part.numpy() for (_, query), part in zip(placed, parts, strict=True)})
    return answers
