"""Scoring sequences that begin alike, with each shared token computed once.

The sequences are laid out as a tree in one row of a batch. A token has the position that it has in its own sequence,
and attends only to the tokens that precede it there. So a causal model needs no key-value cache for it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from whatchanged.console import log, progress
from whatchanged.models.inference.devices import Batches, download, token_bytes, upload
from whatchanged.models.inference.lm_head import OwnForward, Shortcut
from whatchanged.models.scoring import Query, log_probabilities, shared_length, target_log_probabilities

if TYPE_CHECKING:
    from whatchanged.models.language_model import LanguageModel

# A wider tree shares more, but attention costs the square of its width.
_WIDTH = 512
_AGREEMENT = 1e-3  # in a log-probability, between a tree and the model's own pass
_Asked = dict[tuple[int, ...], list[Query]]  # the queries about each sequence


@dataclass(frozen=True)
class Tree:
    """Tokens in depth-first order. Those from `i` to before `ends[i]` attend to token `i`."""

    tokens: list[int]
    positions: np.ndarray
    ends: np.ndarray
    paths: dict[tuple[int, ...], np.ndarray]  # where each sequence's tokens are

    @classmethod
    def of(cls, sequences: Sequence[tuple[int, ...]]) -> Tree:
        """The sequences are sorted, so each shares most with the one before it."""
        tokens: list[int] = []
        paths, path = {}, np.empty(0, dtype=int)
        for before, sequence in pairwise([(), *sequences]):
            shared = shared_length(before, sequence)
            paths[sequence] = path = np.concatenate([path[:shared], len(tokens) + np.arange(len(sequence) - shared)])
            tokens += sequence[shared:]
        positions, ends = np.zeros((2, len(tokens)), dtype=int)
        for path in paths.values():
            positions[path], ends[path] = np.arange(len(path)), path[-1] + 1
        return cls(tokens, positions, ends, paths)


def trees_of(sequences: Sequence[tuple[int, ...]], width: int) -> list[Tree]:
    """Trees of at most `width` tokens, which no sequence may exceed.

    A new tree repeats what its first sequence shares with the last. So a full one is cut where that is least, in its
    second half.
    """
    ordered = sorted(sequences)
    shared = np.array([shared_length(*pair) for pair in pairwise([(), *ordered])])
    totals = np.cumsum(np.array(list(map(len, ordered))) - shared)
    trees, start = [], 0
    while start < len(ordered):
        stop = int(np.searchsorted(totals, totals[start] + width - len(ordered[start]), side="right"))
        if stop < len(ordered):
            stop -= int(shared[stop : (start + stop) // 2 : -1].argmin())
        trees.append(Tree.of(ordered[start:stop]))
        start = stop
    return trees


def shared_log_probabilities(
    model: LanguageModel, queries: Sequence[Query], batch_size: int, description: str, *, prefix_at: int | None = None
) -> dict[Query, np.ndarray]:
    """What `log_probabilities` gives, by trees of shared prefixes where the model allows it.

    That is a causal model of a known family, with no rescaling. The tree with the longest sequence is first checked
    against the model's own forward pass. If they differ, as when a sliding window is shorter than that sequence,
    the model's own forward pass answers every query.
    """
    if model.masked or model.rescaling or model.family is None or not isinstance(model.head, Shortcut) or not queries:
        return log_probabilities(model, queries, batch_size, description, prefix_at=prefix_at)
    asked: _Asked = defaultdict(list)
    for query in dict.fromkeys(queries):
        asked[query.tokens].append(query)
    longest = max(asked, key=len)
    width = min(max(_WIDTH, 2 * len(longest)), model.max_length)
    trees = sorted(trees_of(list(asked), width), key=lambda tree: -len(tree.tokens))
    deepest = trees.pop(next(at for at, tree in enumerate(trees) if longest in tree.paths))
    if (answers := _checked_answers(model, deepest, asked)) is None:
        log.info("%s: %s cannot share prefixes, so each sequence gets a pass of its own.", description, model.name)
        return log_probabilities(model, queries, batch_size, description, head=OwnForward(model.model))

    batches = Batches.of(batch_size, model.device, len(longest) * token_bytes(model.model, width))
    batches.size = max(1, batches.size * len(longest) // width)  # as many tokens as that many sequences have
    found = []
    with progress(description, sum(len(tree.tokens) for tree in trees)) as advance:
        for batch, values in batches.map(lambda batch: _answer(model, trees[batch], asked), len(trees)):
            found.append(values)
            advance(sum(len(tree.tokens) for tree in trees[batch]))
    return answers | _by_query(model, trees, asked, torch.cat(found)) if trees else answers


def _answer(model: LanguageModel, trees: Sequence[Tree], asked: _Asked) -> Tensor:
    """The log-probabilities that are asked of these trees, in their order. Padding attends only to itself."""
    width = max(len(tree.tokens) for tree in trees)
    layout = np.zeros((3, len(trees), width), dtype=int)
    layout[2] = np.arange(width) + 1
    rows, targets = [], []
    for slot, tree in enumerate(trees):
        layout[:, slot, : len(tree.tokens)] = tree.tokens, tree.positions, tree.ends
        for sequence, path in tree.paths.items():
            rows += [slot * width + path[list(query.positions)] for query in asked[sequence]]
            targets += [np.array(query.targets, dtype=int) for query in asked[sequence]]
    tokens, positions, ends = upload(layout, model.device)
    index = torch.arange(width, device=model.device)
    attends = (index <= index[:, None]) & (index[:, None] < ends[:, None, :])
    mask = torch.where(attends, 0.0, torch.finfo(torch.float32).min)[:, None]
    hidden = model.model.base_model(
        input_ids=tokens, attention_mask=mask, position_ids=positions, use_cache=False, return_dict=True
    ).last_hidden_state
    return target_log_probabilities(model, hidden.flatten(0, 1), np.concatenate(rows), np.concatenate(targets))


def _by_query(model: LanguageModel, trees: Sequence[Tree], asked: _Asked, values: Tensor) -> dict[Query, np.ndarray]:
    answered = [query for tree in trees for sequence in tree.paths for query in asked[sequence]]
    ends = np.cumsum([len(query.targets) for query in answered])
    return dict(zip(answered, np.split(download(model.require_finite(values)), ends[:-1]), strict=True))


def _checked_answers(model: LanguageModel, tree: Tree, asked: _Asked) -> dict[Query, np.ndarray] | None:
    """A tree's answers, if its first, longest and last sequences get what the model's own forward pass gives them."""
    sequences = list(tree.paths)
    sample = [query for each in (sequences[0], max(sequences, key=len), sequences[-1]) for query in asked[each]]
    expected = log_probabilities(model, sample, 1, "Checking shared prefixes", head=OwnForward(model.model))
    try:
        found = _by_query(model, [tree], asked, _answer(model, [tree], asked))
    except (LookupError, RuntimeError, TypeError, ValueError):  # it takes no such mask, or memory ran out
        return None
    agree = all(np.allclose(found[query], expected[query], rtol=0, atol=_AGREEMENT) for query in sample)
    return found if agree else None
