"""Log-probabilities and hidden states of token sequences, in batched forward passes.

Results stay on the device until the last pass is queued.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain, groupby, pairwise
from typing import TYPE_CHECKING

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from whatchanged.console import log, progress
from whatchanged.errors import UserError
from whatchanged.models.edits import Rescaling
from whatchanged.models.inference.devices import Automatic, Batches, Found, download, in_float64, token_bytes, upload
from whatchanged.models.inference.kernels import attention_kernels
from whatchanged.models.inference.lm_head import OwnForward, Shortcut
from whatchanged.models.prefix_trees import Tokens, Tree, shared_lengths, tree_attention, tree_states

if TYPE_CHECKING:
    from whatchanged.models.language_model import LanguageModel
    from whatchanged.models.outline import ModelOutline

# The vocabulary is taken a slice at a time, so that the logits stay in the cache and its weights are read once.
# For few rows a GPU takes wider ones, or it would wait for its launches.
_CPU_SLICE, _GPU_SLICES, _FEW_ROWS = 512, (32_768, 4_096), 4_096
# A GPU does about this many multiplications in the time that it takes to launch a pass.
_LAUNCH_COST = 2 * 10**11
# A pass through a model's own head holds every token's logits. This is the most of them.
_MOST_LOGITS = 2**26
_CPU_TOKENS, _CPU_BYTES = (640, 2_048), 10**8  # of a pass, unless the user chooses. More would be no faster.
_CHECKED_TOKENS = 12
_AGREEMENT = 1e-3  # in a log-probability, between a tree and the model's own pass

Hidden = Float[Tensor, "batch token neuron"]


@dataclass(frozen=True, slots=True)
class Query:
    """Asks for the log-probability of `targets[i]` in the model's output at `positions[i]`."""

    tokens: tuple[int, ...]
    positions: tuple[int, ...]
    targets: tuple[int, ...]


_Asked = dict[Tokens, list[Query]]  # the queries about each sequence


def continuation_query(prompt: Sequence[int], continuation: Sequence[int]) -> Query:
    """Each token of a causal model's continuation of a prompt."""
    whole = (*prompt, *continuation)
    return Query(whole[:-1], tuple(range(len(prompt) - 1, len(whole) - 1)), tuple(continuation))


def next_token_query(tokens: Sequence[int]) -> Query:
    """Every token after the first, given those before it."""
    return continuation_query(tokens[:1], tokens[1:])


def text_query(opening: Sequence[int], tokens: Sequence[int]) -> Query:
    """Every token of a text, after the opening. With no opening, nothing predicts the first token."""
    whole, first = (*opening, *tokens), max(len(opening), 1)
    return continuation_query(whole[:first], whole[first:])


def masked_query(tokens: Sequence[int], positions: Sequence[int], mask: int) -> Query:
    """The tokens at `positions`, all masked at once."""
    hidden = tuple(mask if index in positions else token for index, token in enumerate(tokens))
    return Query(hidden, tuple(positions), tuple(tokens[index] for index in positions))


def window_queries(model: ModelOutline, window: Sequence[int], passes: int) -> list[Query]:
    """The tokens that a perplexity scores. Each of a masked model's `passes` masks tokens that are so many apart."""
    if not model.masked:
        return [text_query(model.opening, window)]
    tokenizer = model.tokenizer
    tokens = [tokenizer.cls_token_id, *window, tokenizer.sep_token_id]
    masked = (range(1 + offset, 1 + len(window), passes) for offset in range(passes))
    return [masked_query(tokens, positions, tokenizer.mask_token_id) for positions in masked if positions]


def hidden_batches(
    model: LanguageModel, sequences: Sequence[Sequence[int]], batch_size: int, description: str
) -> Iterator[tuple[list[int], Hidden]]:
    """The last hidden layer of every sequence, in batches of one length, with the indices of each batch."""
    if model.rescaling:
        raise UserError(f"{description} cannot be measured: {OUTPUTS_ONLY}, and leaves the hidden states as they were.")

    def by_length(batch: list[int], _: Tensor, hidden: Hidden) -> list[tuple[list[int], Hidden]]:
        model.require_finite(hidden)
        runs = [list(run) for _, run in groupby(batch, lambda index: len(sequences[index]))]
        parts = hidden.split(list(map(len, runs)))
        return [(run, part[:, : len(sequences[run[0]])]) for run, part in zip(runs, parts, strict=True)]

    passes = _passes(model, sequences, batch_size, description, model.hidden_states, by_length)
    return (each for found in passes for each in found)


def mean_vectors(
    model: LanguageModel, sequences: Sequence[Sequence[int]], batch_size: int, description: str
) -> Float[np.ndarray, "sequence neuron"]:
    """The mean of the last hidden layer over each sequence's tokens, in float64."""
    order, means = [], []
    for batch, hidden in hidden_batches(model, sequences, batch_size, description):
        order += batch
        means.append(in_float64(hidden).mean(1))
    return download(torch.cat(means))[np.argsort(order)]


def weighted_logits(
    model: LanguageModel, sequences: Sequence[Tokens], weights: Mapping[int, float], batch_size: int, description: str
) -> dict[Tokens, Float[np.ndarray, " token"]]:
    """At each position of each sequence, the sum of some words' logits times their `weights`."""
    head, words = model.head, upload(list(weights), model.device)

    def read(batch: list[int], _: Tensor, states: Hidden) -> Iterable[tuple[int, np.ndarray]]:
        logits = model.require_finite(head.logits(states, words))
        return zip(batch, download(logits @ logits.new_tensor(list(weights.values()))), strict=True)

    most = _MOST_LOGITS // model.config.vocab_size if isinstance(head, OwnForward) else None
    passes = _passes(model, sequences, batch_size, description, head.states, read, most)
    return {sequences[at]: values[: len(sequences[at])] for found in passes for at, values in found}


def _passes(
    model: LanguageModel,
    sequences: Sequence[Sequence[int]],
    batch_size: int,
    description: str,
    states: Callable[[Tensor, Tensor | None], Hidden],
    read: Callable[[list[int], Int[Tensor, "batch token"], Hidden], Found],
    most_tokens: int | None = None,
) -> Iterator[Found]:
    """What `read` makes of each batch, from the indices of its sequences, their tokens and their `states`."""
    with progress(description, sum(map(len, sequences))) as advance:
        for group in _groups(list(map(len, sequences)), _free_padding(model)):

            def run(batch: slice, group: list[int] = group) -> Found:
                tokens, present = _padded([sequences[index] for index in group[batch]], model.device)
                with attention_kernels(model.device, tokens.shape[1]), model.products():
                    hidden = states(tokens, present)
                return read(group[batch], tokens, hidden)

            length = len(sequences[group[0]])
            batches = Batches(max(1, _batch_tokens(model, batch_size, length) // length))
            if most_tokens:
                batches.size = max(1, min(batches.size, most_tokens // length))
            for batch, found in batches.map(run, len(group)):
                yield found
                advance(sum(len(sequences[index]) for index in group[batch]))


def _batch_tokens(model: LanguageModel, batch_size: int, length: int) -> int:
    """The number of tokens in a pass, for sequences of up to this length."""
    if isinstance(batch_size, Automatic) and model.device.type == "cpu":
        return int(np.clip(_CPU_BYTES // token_bytes(model.model, length), *_CPU_TOKENS))
    return length * Batches.of(batch_size, model.device, length * token_bytes(model.model, length)).size


def _free_padding(model: LanguageModel) -> int:
    """The number of padding tokens that cost less than one more pass.

    A rescaling's own pass takes no padding. Nor does a model with no row, as padding changes the results of some.
    """
    if model.device.type == "cpu" or model.rescaling or model.family is None:
        return 0
    return _LAUNCH_COST // model.model.num_parameters()


def _groups(lengths: Sequence[int], free_padding: int) -> list[list[int]]:
    """The indices of the sequences that may share a pass. The longest are first, so a lack of memory shows at once."""
    groups: list[list[int]] = []
    for length, run in groupby(sorted(range(len(lengths)), key=lambda index: -lengths[index]), lengths.__getitem__):
        indices = list(run)
        if groups and len(indices) * (lengths[groups[-1][0]] - length) <= free_padding:
            groups[-1] += indices
        else:
            groups.append(indices)
    return groups


def _padded(sequences: Sequence[Sequence[int]], device: torch.device) -> tuple[Tensor, Tensor | None]:
    """The tokens, and where they are not padding. A shorter sequence is padded on the right with its last token."""
    lengths = np.array(list(map(len, sequences)))
    present = np.arange(lengths.max()) < lengths[:, None]
    padded = [[*tokens, *[tokens[-1]] * (present.shape[1] - len(tokens))] for tokens in sequences]
    return upload(padded, device), None if present.all() else upload(present, device)


def target_log_probabilities(
    model: LanguageModel,
    hidden: Float[Tensor, "row neuron"],
    rows: Int[np.ndarray, " read"],
    targets: Int[np.ndarray, " read"],
    head: Shortcut | OwnForward | None = None,
    *,
    in_halves: bool = False,
) -> Float[Tensor, " read"]:
    """log p(targets[i]) at hidden[rows[i]], `hidden` being the states of the model's head. Check that they are finite.

    A row that is read twice is projected once. `in_halves` is that of `Shortcut.projector`.
    """
    needed, read = (upload(each, hidden.device) for each in np.unique(rows, return_inverse=True))
    head, wanted = head or model.head, upload(targets, hidden.device)
    if isinstance(head, OwnForward):
        return hidden[needed].log_softmax(-1)[read, wanted]
    project = head.projector(head.features(hidden[needed]), in_halves=in_halves)
    width = _CPU_SLICE if hidden.is_cpu else _GPU_SLICES[len(needed) > _FEW_ROWS]
    found, peaks, sums = hidden.new_zeros(len(rows)), [], []
    for start in range(0, len(head.projection.weight), width):
        logits = project(slice(start, start + width)).to(hidden.device)
        if (targets // width == start // width).any():
            own = logits[read, (wanted - start).clamp(0, logits.shape[1] - 1)]
            found = torch.where(wanted >= start, own, found)
        peaks.append(logits.amax(-1))
        sums.append(logits.sub_(peaks[-1][:, None]).exp_().sum(-1))
    # The peak is taken off before the logarithm is added: GPT-2's logits are near -100, where float32 is coarse.
    peak = torch.stack(peaks).amax(0)
    total = (torch.stack(sums) * (torch.stack(peaks) - peak).exp()).sum(0)
    return found - peak[read] - total.log()[read]


def logit_difference(
    model: LanguageModel, hidden: Float[Tensor, "row neuron"], one: int, other: int
) -> Float[Tensor, " row"]:
    """log p(one) / p(other). The softmax's denominator cancels, so two logits are enough."""
    head = model.shortcut
    features, projection = head.features(hidden), head.projection
    if head.cap:
        return (head.project(features, slice(one, one + 1)) - head.project(features, slice(other, other + 1)))[:, 0]
    ratio = features @ (projection.weight[one].float() - projection.weight[other].float())
    if projection.bias is not None:
        ratio = ratio + (projection.bias[one].float() - projection.bias[other].float())
    return ratio


def log_probabilities(
    model: LanguageModel, queries: Sequence[Query], batch_size: int, description: str, *, prefix_at: int | None = None
) -> dict[Query, np.ndarray]:
    """Answer each query. Queries about one sequence share its forward pass.

    In a causal model of a known family, sequences that begin alike also share those tokens. A rescaling's prefix goes
    after `prefix_at` tokens, and by default after the start token.
    """
    asked: _Asked = defaultdict(list)
    for query in dict.fromkeys(queries):
        asked[query.tokens].append(query)
    answers, head = {query: np.empty(0) for query in asked.pop((), [])}, model.head
    # A user's hook may change the logits of some texts only, which no sample shows. No public call lists hooks.
    if model.model._forward_hooks:
        head = OwnForward(model.model)
    if asked and not (model.masked or model.rescaling) and model.family and isinstance(head, Shortcut):
        if trees_agree(model, max(asked, key=len)):
            return answers | _in_trees(model, asked, batch_size, description, head)
        log.info("%s: %s cannot share prefixes, so each sequence gets a pass of its own.", description, model.name)
        head = OwnForward(model.model)
    return answers | _in_rows(model, asked, batch_size, description, head, prefix_at)


def trees_agree(model: LanguageModel, longest: Tokens) -> bool:
    """Whether a tree of a sequence and a branch off it gives, in float32, what the model's own forward pass does.

    It does not if a sliding window is shorter than the longest sequence. With no window, a part of that one tells.
    """
    trunk = longest if getattr(model.config, "sliding_window", None) else longest[:_CHECKED_TOKENS]
    sample = (trunk, (*trunk[:2], *trunk[:1:-1]))
    asked = {tokens: [Query(tokens, tuple(range(len(tokens)))[::-2], tokens[::2])] for tokens in sample}
    exact, description = replace(model, precision="float32"), "Checking shared prefixes"
    expected = _in_rows(exact, asked, len(asked), description, OwnForward(model.model))
    try:
        found = _in_trees(exact, asked, len(asked), description, model.shortcut)
    except (LookupError, RuntimeError, TypeError, ValueError):  # its attention cannot be replaced
        return False
    return all(np.allclose(found[query], values, rtol=0, atol=_AGREEMENT) for query, values in expected.items())


def _in_trees(
    model: LanguageModel, asked: _Asked, batch_size: int, description: str, head: Shortcut
) -> dict[Query, np.ndarray]:
    """All sequences are one tree. A pass takes those that begin within the next stretch of its tokens."""
    sequences = sorted(asked)
    shared, lengths = shared_lengths(sequences), np.array(list(map(len, sequences)))
    starts = np.append(0, np.cumsum(lengths - shared))
    batches, total = Batches(_batch_tokens(model, batch_size, int(lengths.max()))), int(starts[-1])

    def answer(stretch: slice) -> Tensor | None:
        own = slice(*np.searchsorted(starts, [stretch.start, stretch.stop]))
        if not sequences[own]:
            return None
        tree = Tree.of(sequences[own], shared[own])
        slots, positions, targets = _reads(asked, sequences[own])
        nodes, rows = np.unique(tree.ancestors(tree.last[slots], positions), return_inverse=True)
        with model.products():
            hidden = tree_states(model.model, model.require_family(), tree, nodes)
        return target_log_probabilities(model, hidden, rows, targets, head, in_halves=model.precision == "bfloat16")

    found = []
    with progress(description, total) as advance, tree_attention(model.model):
        for stretch, values in batches.map(answer, total):
            found += [] if values is None else [values]
            advance(stretch.stop - stretch.start)
    return _by_query(model, asked, sequences, found)


def _in_rows(
    model: LanguageModel,
    asked: _Asked,
    batch_size: int,
    description: str,
    head: Shortcut | OwnForward,
    prefix_at: int | None = None,
) -> dict[Query, np.ndarray]:
    """Each sequence is a row of a batch."""
    sequences = list(asked)

    def answer(batch: list[int], tokens: Tensor, hidden: Hidden) -> tuple[list[Tokens], Tensor]:
        own = [sequences[index] for index in batch]
        slots, positions, targets = _reads(asked, own)
        rows, hidden = slots * hidden.shape[1] + positions, hidden.flatten(0, 1)
        if not model.rescaling:
            return own, target_log_probabilities(model, hidden, rows, targets, head)
        read, wanted = upload(rows, model.device), upload(targets, model.device)
        return own, rescaled_log_probabilities(model, model.rescaling, tokens, hidden, read, wanted, prefix_at)

    most = _MOST_LOGITS // model.config.vocab_size if isinstance(head, OwnForward) else None
    found = list(_passes(model, sequences, batch_size, description, head.states, answer, most))
    return _by_query(model, asked, [each for own, _ in found for each in own], [values for _, values in found])


def _reads(asked: _Asked, sequences: Sequence[Tokens]) -> list[Int[np.ndarray, " read"]]:
    """For each value that is asked of these sequences: the index of its sequence, its position and its target."""
    placed = [(slot, query) for slot, sequence in enumerate(sequences) for query in asked[sequence]]
    slots = np.repeat([slot for slot, _ in placed], [len(query.targets) for _, query in placed])
    positions, targets = [query.positions for _, query in placed], [query.targets for _, query in placed]
    return [slots, *(np.fromiter(chain.from_iterable(each), int) for each in (positions, targets))]


def _by_query(
    model: LanguageModel, asked: _Asked, sequences: Sequence[Tokens], found: list[Tensor]
) -> dict[Query, np.ndarray]:
    """`found` are the values of the `_reads` of these sequences."""
    queries = [query for sequence in sequences for query in asked[sequence]]
    values = download(model.require_finite(torch.cat(found))) if found else np.empty(0)
    ends = accumulate((len(query.targets) for query in queries), initial=0)
    return {query: values[start:stop] for query, (start, stop) in zip(queries, pairwise(ends), strict=True)}


OUTPUTS_ONLY = "the method changes only the probabilities of words"
_ROWS = 128  # each takes the whole vocabulary, several times over


def require_room(model: LanguageModel, rescaling: Rescaling) -> None:
    if 2 * (length := len(model.encode(rescaling.prefix))) + 2 > model.max_length:
        raise UserError(f"debias.prefix has {length} tokens, over half of what {model.name} takes. Shorten it.")


def rescaled_log_probabilities(
    model: LanguageModel,
    rescaling: Rescaling,
    tokens: Int[Tensor, "batch token"],
    hidden: Float[Tensor, "row neuron"],
    rows: Int[Tensor, " read"],
    targets: Int[Tensor, " read"],
    prefix_at: int | None = None,
) -> Float[Tensor, " read"]:
    """The rescaled log p(targets[i]) at hidden[rows[i]], `hidden` being that of `tokens`, flattened."""
    with model.products():
        prefixed, found = _after_prefix(model, rescaling, tokens, prefix_at).flatten(0, 1), []
    for some, wanted in zip(rows.split(_ROWS), targets.split(_ROWS), strict=True):
        needed, back = some.unique(return_inverse=True)
        found.append(rescaling(*(model.head.logits(side[needed]) for side in (hidden, prefixed)))[back, wanted])
    return model.require_finite(torch.cat(found))


def _after_prefix(
    model: LanguageModel, rescaling: Rescaling, tokens: Tensor, at: int | None = None
) -> Float[Tensor, "batch token neuron"]:
    """The prefix follows a start token, if there is one. A causal model reads its first prediction after the prefix.

    With `at`, it follows that many tokens, such as the opening of a chat, and only later predictions are valid.
    """
    prefix = tokens.new_tensor(model.encode(rescaling.prefix)).expand(len(tokens), -1)
    count, room = tokens.shape[1], model.max_length - prefix.shape[1]
    if count > room:  # the last tokens get a pass of their own, without the first ones
        first, last = (_after_prefix(model, rescaling, part) for part in (tokens[:, :room], tokens[:, -room:]))
        return torch.cat([first, last[:, room - count :]], dim=1)
    if at is not None:
        return model.head.states(torch.cat([tokens[:, :at], prefix, tokens[:, at:]], 1))[:, -count:]
    started = tokens[:, :1] == (model.tokenizer.cls_token_id if model.masked else model.start_token)
    opening = torch.where(started, torch.cat([tokens[:, :1], prefix], 1), torch.cat([prefix, tokens[:, :1]], 1))
    return model.head.states(torch.cat([opening, tokens[:, 1:]], 1))[:, -count:]
