"""Forward passes: how one is planned without weights, recorded for patched passes to start from, and read out."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from whatchanged.models.inference.devices import in_float64, upload
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.outline import ModelOutline
from whatchanged.models.scoring import continuation_query, target_log_probabilities
from whatchanged.models.stack import Layout, PerHead, Stack, States, Weights, join

Tokens = tuple[int, ...]
Ending = tuple[Sequence[int], float]  # a continuation, and the sign with which it enters log y


@dataclass(frozen=True)
class Read:
    """log p(token) at `row` counts with this weight."""

    row: int
    token: int
    weight: float


@dataclass(frozen=True)
class Pass:
    """One sequence, whose value is the weighted sum of its reads.

    For a causal model it can be a tree of texts that start alike. `parents` then has the row before each row, or -1.
    """

    tokens: Tokens
    reads: tuple[Read, ...]
    parents: tuple[int, ...] | None = None

    @property
    def shape(self) -> tuple[object, ...]:
        """Passes of one shape can share a batch."""
        return len(self.tokens), self.parents, tuple((read.row, read.weight) for read in self.reads)

    @property
    def read_rows(self) -> list[int]:
        return sorted({read.row for read in self.reads})

    @property
    def rows(self) -> slice:
        """From the first row that is read to the last."""
        return slice(self.read_rows[0], self.read_rows[-1] + 1)

    def layout(self, stack: Stack) -> Layout:
        if self.parents is None:
            return stack.plain_layout(len(self.tokens))
        allowed = np.eye(len(self.tokens), dtype=bool)
        for row, parent in enumerate(self.parents):
            if parent >= 0:
                allowed[row] |= allowed[parent]
        return stack.layout(allowed.sum(1) - 1, allowed)


def as_tree(passes: Iterable[Pass]) -> Pass:
    """A causal model's plain passes as one, whose value is their sum. The first keeps its rows."""
    rows: dict[tuple[int, int], int] = {}  # by parent and token
    reads = []
    for each in passes:
        path = [-1]
        for token in each.tokens:
            path.append(rows.setdefault((path[-1], token), len(rows)))
        reads += [Read(path[1 + read.row], read.token, read.weight) for read in each.reads]
    parents, tokens = zip(*rows, strict=True)
    return Pass(tokens, tuple(reads), parents)


def continuation_passes(
    model: ModelOutline, before: Sequence[int], endings: Sequence[Ending], after: Sequence[int] = ()
) -> list[Pass]:
    """Passes whose values add up to the signed sum of each continuation's mean log-probability over its tokens.

    A masked model is given a continuation's tokens from left to right. Between the token that is asked for and the
    text `after`, each later one has a mask too. With no text after, the sequence ends at the first mask.
    """
    if not model.masked:
        return [as_tree(_continued(before, tokens, sign) for tokens, sign in endings)]
    reads: dict[Tokens, list[Read]] = defaultdict(list)
    for tokens, sign in endings:
        for index, token in enumerate(tokens):
            masks = [model.tokenizer.mask_token_id] * (len(tokens) - index if after else 1)
            reads[*before, *tokens[:index], *masks, *after].append(Read(len(before) + index, token, sign / len(tokens)))
    return [Pass(sequence, tuple(its_reads)) for sequence, its_reads in reads.items()]


def _continued(prompt: Sequence[int], tokens: Sequence[int], sign: float) -> Pass:
    query = continuation_query(prompt, tokens)
    reads = (Read(row, token, sign / len(tokens)) for row, token in zip(query.positions, tokens, strict=True))
    return Pass(query.tokens, tuple(reads))


def by_shape(passes: Sequence[Pass]) -> list[Int[np.ndarray, " alike"]]:
    """The indices of the passes of each shape."""
    alike = defaultdict(list)
    for index, each in enumerate(passes):
        alike[each.shape].append(index)
    return list(map(np.array, alike.values()))


def read_out(
    model: LanguageModel, passes: Sequence[Pass], hidden: States, held: Sequence[int]
) -> Float[Tensor, " copy"]:
    """The value of each copy, from its last hidden layer at the rows `held`.

    The passes have one shape. There is one for each copy, or one for all.
    """
    reads, copies, head = passes[0].reads, len(hidden), model.shortcut
    rows, weights = np.searchsorted(held, [read.row for read in reads]), np.array([read.weight for read in reads])
    tokens = np.array([[read.token for read in each.reads] for each in passes])
    if np.array_equal(rows[::2], rows[1::2]) and np.array_equal(weights[::2], -weights[1::2]) and not head.cap:
        found, weights = _log_ratios(model, hidden[:, upload(rows[::2], hidden.device)], tokens), weights[::2]
    elif hidden.requires_grad:
        logs = head.logits(hidden[:, upload(rows, hidden.device)]).log_softmax(-1)
        found = logs.gather(-1, upload(tokens, hidden.device).expand(copies, -1)[..., None])[..., 0]
    else:
        places, targets = np.broadcast_arrays(rows + hidden.shape[1] * np.arange(copies)[:, None], tokens)
        found = target_log_probabilities(model, hidden.flatten(0, 1), places.ravel(), targets.ravel()).view(copies, -1)
    found = in_float64(found)
    return found @ upload(weights, found.device)


def _log_ratios(
    model: LanguageModel, hidden: States, tokens: Int[np.ndarray, "copy read"]
) -> Float[Tensor, "copy ratio"]:
    """Of each token to the next, at one row each. The softmax's denominator cancels, so two logits are enough."""
    projection = model.shortcut.projection
    one, other = (upload(tokens[:, side::2], hidden.device) for side in (0, 1))
    direction = projection.weight[one].float() - projection.weight[other].float()
    ratios = (model.head_features(hidden) * direction).sum(-1)
    if projection.bias is not None:
        ratios = ratios + (projection.bias[one].float() - projection.bias[other].float())
    return ratios


@dataclass(frozen=True)
class Trace:
    """`neurons` and `residuals` start with the word embeddings. The other lists have one entry a block."""

    layout: Layout
    neurons: list[States]
    residuals: list[States | None]
    inputs: list[States]
    keys: list[PerHead]
    values: list[PerHead]
    weights: list[Weights]
    hidden: States

    def neurons_at(self, position: int) -> Float[Tensor, "batch layer neuron"]:
        return torch.stack([layer[:, position] for layer in self.neurons], dim=1).detach()


def record(stack: Stack, sequences: Sequence[Sequence[int]]) -> Trace:
    """Run sequences of one length, and check that their outputs are finite. The check waits for the device."""
    found = run(stack, sequences)
    stack.model.require_finite(found.hidden)
    return found


def run(
    stack: Stack,
    sequences: Sequence[Sequence[int]] | np.ndarray,
    layout: Layout | None = None,
    *,
    after: Trace | None = None,
    only_row: int | None = None,
    differentiable: bool = False,
) -> Trace:
    """Run sequences of one length, and keep what each block read and wrote.

    Args:
        after: A causal model's earlier tokens, which the sequences continue. Either side may be a batch of one,
            and is then shared. Only the keys and values of the new trace include the earlier tokens.
        only_row: In the last block, compute only this one of the sequences' tokens.
        differentiable: Let gradients reach every layer's neurons, even where the weights are frozen.
    """
    tokens, first = upload(sequences, stack.model.device), after.keys[0].shape[2] if after else 0
    layout = layout or stack.plain_layout(first + tokens.shape[1]).from_row(first)
    words = stack.word_vectors(tokens).detach().requires_grad_(differentiable)
    states = stack.embed(words, layout.positions)
    neurons, inputs, keys, values, weights = [words], [], [], [], []
    residuals: list[States | None] = [None]
    for index, block in enumerate(stack.blocks):
        projected = block.project(states, layout)
        inputs.append(states)
        keys.append(joined(after.keys[index], projected.key) if after else projected.key)
        values.append(joined(after.values[index], projected.value) if after else projected.value)
        query, bias = projected.query, layout.biases[block.kind]
        if only_row is not None and block is stack.blocks[-1]:
            row = slice(only_row, only_row + 1)
            states, query, bias = states[:, row], query[:, :, row], bias[row]
        weights.append(block.weights(query, keys[-1], bias))
        layer, residual = block.finish(states, weights[-1] @ values[-1])
        neurons.append(layer)
        residuals.append(residual)
        states = join(layer, residual)
    return Trace(layout, neurons, residuals, inputs, keys, values, weights, stack.last_hidden(states))


def joined(earlier: PerHead, fresh: PerHead) -> PerHead:
    """The keys or values of earlier tokens, followed by fresh ones. Either may be a batch of one."""
    if not earlier.shape[2]:
        return fresh
    return torch.cat([each.expand(max(len(earlier), len(fresh)), -1, -1, -1) for each in (earlier, fresh)], dim=2)
