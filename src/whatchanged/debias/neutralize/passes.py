"""The forward passes of `neutralize`. An example's sequences begin alike, so a causal model reads them as a tree."""

from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from whatchanged.debias.neutralize.data import passes_of
from whatchanged.debias.neutralize.words import Words
from whatchanged.models.families import Family
from whatchanged.models.inference.lm_head import OwnForward, Shortcut, sample_tokens
from whatchanged.models.inference.upcast import float32_arithmetic
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.prefix_trees import Tree, shared_lengths, tree_attention, tree_states
from whatchanged.models.scoring import trees_agree
from whatchanged.training.module import Batch

Logits = Float[Tensor, "token word"]


def can_share_prefixes(model: LanguageModel) -> bool:
    """A short sample cannot show what a sliding window would cut from a user's long chat."""
    if model.masked or not model.family or getattr(model.config, "sliding_window", None):
        return False
    with model.scoring() as ready:
        return isinstance(ready.head, Shortcut) and trees_agree(ready, tuple(sample_tokens(ready.model)[0].tolist()))


@dataclass(frozen=True)
class _NudgedTree:
    """Two sequences share a token only if it has the same nudge in both. `nodes` has each token of a batch."""

    tree: Tree
    nudges: Float[Tensor, " node"]
    nodes: Int[np.ndarray, " token"]

    @classmethod
    def of(cls, batch: Batch) -> "_NudgedTree":
        symbols: dict[tuple[int, float], int] = {}
        rows = [
            tuple(symbols.setdefault(pair, len(symbols)) for pair in zip(tokens, nudges, strict=True))[: sum(present)]
            for each in passes_of(batch)
            for tokens, nudges, present in zip(
                *(each[part].tolist() for part in ("tokens", "nudges", "present")), strict=True
            )
        ]
        sequences = sorted(set(rows))
        tree = Tree.of(sequences, shared_lengths(sequences))
        last = dict(zip(sequences, tree.last, strict=True))
        ends = np.repeat([last[row] for row in rows], list(map(len, rows)))
        nodes = tree.ancestors(ends, np.fromiter(chain.from_iterable(range(len(row)) for row in rows), int))
        tokens, nudges = (np.array(each)[tree.tokens] for each in zip(*symbols, strict=True))
        return cls(Tree(tokens, tree.positions, tree.last), torch.tensor(nudges, dtype=torch.float32), nodes)


class Predictor(nn.Module):
    """The words' logits at every token of a batch. It is a module for the sake of `functional_call`.

    With a `family`, the batch is read as one tree, which the parent and the model share.
    """

    def __init__(
        self, head: Shortcut | OwnForward, words: Words, towards_male: Tensor, family: Family | None, batch: Batch
    ) -> None:
        super().__init__()
        self.model, self._head, self._family, self._batch = head.model, head, family, batch
        self._words, self._towards_male = words, towards_male
        self._tree = _NudgedTree.of(batch) if family else None

    def forward(self) -> Logits:
        if self._family and (found := self._tree):
            with self._nudged(found.nudges), tree_attention(self.model):
                hidden = tree_states(self.model, self._family, found.tree, np.arange(len(found.nudges)))
            return self._logits(hidden).index_select(0, torch.from_numpy(found.nodes))
        states = []
        for each in passes_of(self._batch):
            with self._nudged(each["nudges"]):
                states.append(self._head.states(each["tokens"], each["present"])[each["present"]])
        return self._logits(torch.cat(states))

    def _nudged(self, nudges: Float[Tensor, "*sequence token"]) -> RemovableHandle:
        def add(_: nn.Module, __: object, embedded: Tensor) -> Tensor:
            padded = nn.functional.pad(nudges, (0, embedded.shape[1] - nudges.shape[-1]))
            return embedded + (padded[..., None] * self._towards_male).to(embedded)

        return self.model.get_input_embeddings().register_forward_hook(add)

    def _logits(self, states: Tensor) -> Logits:
        """The loss is of differences that logits in half precision would round away."""
        with torch.autocast(states.device.type, enabled=False), ExitStack() as exactly:
            if self.model.dtype == torch.bfloat16:
                exactly.enter_context(float32_arithmetic(self.model))
            return self._head.logits(states.float(), self._words.tokens).float()
