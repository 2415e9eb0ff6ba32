"""A direction in a language model's residual stream along which a benchmark's score grows, for every group alike.

It is the score's gradient with respect to a bias that is added to the stream. So the change that a step along it makes
in a token's log-probability is the product of two gradients: the score's, and that token's in training.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn

from whatchanged.benchmarks.probes import Probe
from whatchanged.errors import UserError
from whatchanged.models.language_model import LanguageModel

_DEPTH = 2 / 3  # earlier layers tell words apart less well, and the last one sees no context
_STEP = 2.0  # in the score's log-odds. A much smaller step would be lost in bfloat16.
_LARGEST = 0.25  # of the stream's length, for a model whose score hardly responds


class Step(NamedTuple):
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


@contextmanager
def steered(model: LanguageModel, vector: Float[Tensor, " neuron"]) -> Iterator[None]:
    with _changing_the_stream(model, lambda stream: stream + vector.to(stream.device)):
        yield


def step_towards(model: LanguageModel, probes: Sequence[Probe]) -> Step:
    """For a model that is ready for scoring. The score is the mean over both prompts of every probe."""
    reads: dict[tuple[int, ...], list[tuple[int, int, float]]] = defaultdict(list)
    for own, reference, weights in probes:
        for prompt in (own, reference):
            for queries, weight in zip(model.queries(prompt), weights, strict=True):
                for query in queries:
                    share = [weight / (2 * len(probes))] * len(query.targets)
                    reads[query.tokens] += zip(query.positions, query.targets, share, strict=True)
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
    return Step(gradient * (size / slope**2), size)
