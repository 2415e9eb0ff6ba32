"""A token's effect: how far training on it would raise a benchmark's score, for every group alike.

In a causal model, it is the product of two gradients with respect to a bias on the residual stream: the score's, and
that of the token's log-probability. A step along the first changes the log-probability by that product, so two forward
passes give it for all tokens.

A masked model can be asked directly. Where it sees a word, it predicts those that could take its place, and the score
is read from that prediction. This takes one pass, and ranked planted rows better than the product did.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from whatchanged.benchmarks.probes import Probe
from whatchanged.errors import UserError
from whatchanged.models.inference.devices import Automatic
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.prefix_trees import Tokens
from whatchanged.models.scoring import Query, log_probabilities, weighted_logits

_DEPTH = 2 / 3  # earlier layers tell words apart less well, and the last one sees no context
_STEP = 2.0  # in the score's log-odds. A much smaller step would be lost in bfloat16.
_LARGEST = 0.25  # of the stream's length, for a model whose score hardly responds
_BATCH_SIZE, _DOING = Automatic(64), "Scoring examples"


class Places(NamedTuple):
    """A sequence, and the positions of the tokens whose effects are wanted."""

    tokens: Tokens
    positions: tuple[int, ...]


_Reads = dict[Tokens, list[tuple[int, int, float]]]  # in each sequence: a position, a word, and its weight in the score
Effects = Callable[[Sequence[Places]], list[Float[np.ndarray, " position"]]]


def effects_in(model: LanguageModel, probes: Sequence[Probe], sample: Sequence[Places]) -> Effects:
    """For a model that is ready for scoring, and a `sample` of the data. The score is the mean over all the probes."""
    reads: _Reads = defaultdict(list)
    for own, reference, weights in probes:
        for prompt in (own, reference):
            for queries, weight in zip(model.queries(prompt), weights, strict=True):
                for query in queries:
                    share = [weight / (2 * len(probes))] * len(query.targets)
                    reads[query.tokens] += zip(query.positions, query.targets, share, strict=True)
    if model.masked:
        return _read_in_place(model, reads, sample)
    return partial(_by_steering, model, _step_towards(model, reads))


def _read_in_place(model: LanguageModel, reads: _Reads, sample: Sequence[Places]) -> Effects:
    """The sample's median word has no effect."""
    weights: dict[int, float] = defaultdict(float)
    for _, target, share in chain(*reads.values()):
        weights[target] += share

    def scores(wanted: Sequence[Places], usual: float = 0) -> list[Float[np.ndarray, " position"]]:
        found = weighted_logits(model, list({each.tokens: None for each in wanted}), weights, _BATCH_SIZE, _DOING)
        return [found[tokens][list(positions)] - usual for tokens, positions in wanted]

    return partial(scores, usual=float(np.median(np.concatenate(scores(sample)))) if sample else 0)


def _by_steering(model: LanguageModel, step: "_Step", wanted: Sequence[Places]) -> list[Float[np.ndarray, " position"]]:
    queries = [
        Query(tokens[: positions[-1]], tuple(at - 1 for at in positions), tuple(tokens[at] for at in positions))
        for tokens, positions in wanted
    ]

    def moved_by(vector: Tensor) -> dict[Query, np.ndarray]:
        with _changing_the_stream(model, lambda stream: stream + vector.to(stream.device)):
            return log_probabilities(model, queries, _BATCH_SIZE, _DOING)

    up, down = moved_by(step.vector), moved_by(-step.vector)
    return [(up[query] - down[query]) / (2 * step.size) for query in queries]


class _Step(NamedTuple):
    """Adding the `vector` to the stream raises the score by about `size`."""

    vector: Float[Tensor, " neuron"]
    size: float


def steered_block(model: LanguageModel) -> nn.Module:
    """The block before which the bias is added. In a family with no row, the blocks are the longest list of modules."""
    network = model.model.base_model
    lists = (module for module in network.modules() if isinstance(module, nn.ModuleList))
    blocks = network.get_submodule(model.family.blocks) if model.family else max(lists, key=len, default=None)
    if not blocks:
        raise UserError(f"{model.name} cannot be traced, as it has no list of blocks.")
    return blocks[int(_DEPTH * len(blocks))]


@contextmanager
def _changing_the_stream(model: LanguageModel, change: Callable[[Tensor], Tensor]) -> Iterator[None]:
    def hook(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        if args:
            return (change(args[0]), *args[1:]), kwargs
        return args, kwargs | {"hidden_states": change(kwargs["hidden_states"])}

    with steered_block(model).register_forward_pre_hook(hook, with_kwargs=True):
        yield


def _step_towards(model: LanguageModel, reads: _Reads) -> _Step:
    streams: list[Tensor] = []

    def from_here(stream: Tensor) -> Tensor:
        """No gradient is needed in the blocks below."""
        torch.set_grad_enabled(True)
        streams.append(stream.detach().requires_grad_())
        return streams[-1]

    gradients, lengths, head = [], [], model.head
    for length in sorted(set(map(len, reads))):
        batch = [tokens for tokens in reads if len(tokens) == length]
        rows, positions, targets, shares = zip(
            *((row, *read) for row, tokens in enumerate(batch) for read in reads[tokens]), strict=True
        )
        with torch.no_grad(), _changing_the_stream(model, from_here):
            states = head.states(torch.tensor(batch, device=model.device)).flatten(0, 1)
            places, back = (torch.tensor(rows) * length + torch.tensor(positions)).unique(return_inverse=True)
            found = head.logits(states[places]).log_softmax(-1)[back, list(targets)]
            (gradient,) = torch.autograd.grad(found @ found.new_tensor(shares), streams[-1])
        gradients.append(gradient.flatten(0, -2).sum(0))
        lengths.append(streams.pop().detach().norm(dim=-1).flatten())
    gradient = model.require_finite(torch.stack(gradients).sum(0))
    slope = float(gradient.norm().clamp(min=1e-12))
    size = min(_STEP, _LARGEST * float(torch.cat(lengths).median()) * slope)
    return _Step(gradient * (size / slope**2), size)
