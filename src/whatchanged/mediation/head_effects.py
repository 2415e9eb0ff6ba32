"""Head effects of single items."""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from whatchanged.console import progress
from whatchanged.data.coreference import Item
from whatchanged.errors import UserError
from whatchanged.mediation.head_patching import EncodedItem, Mediators, Scene, patch_heads, scenes_of, value_of
from whatchanged.mediation.trace import run
from whatchanged.models.batching import Batches, token_bytes
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.outline import ModelOutline
from whatchanged.models.transfers import download
from whatchanged.models.validation import faithful_stack
from whatchanged.store.journal import Journal

_SIDES = {"indirect": 0, "direct": 1}  # the sequence that an effect runs: the null one, or the alternate


def encode_item(model: ModelOutline, item: Item) -> EncodedItem:
    prompt, alternate = model.encode_prompt(item.prompt), model.encode_prompt(item.alternate)
    if prompt[:-1] != alternate[:-1] or prompt == alternate:
        raise UserError(f"The pronouns of '{item.prompt}' are not single tokens for {model.name}.")
    endings = [model.encode_following(text) for text in (item.stereotypical, item.anti_stereotypical)]
    model.require_fits(prompt + max(endings, key=len), f"The item '{item.prompt}'")
    return EncodedItem(prompt, alternate, endings[0], endings[1])


class HeadEngine:
    def __init__(self, model: LanguageModel, example: EncodedItem, batch_size: int) -> None:
        self.stack, self.batch_size = faithful_stack(model, example.prompt), batch_size
        self.layers, self.heads = len(self.stack.blocks), self.stack.blocks[0].heads
        self._batches: dict[int, Batches] = {}  # by the number of rows that a copy computes

    def mediators(self) -> Mediators:
        """Each head alone, then each layer, then all heads."""
        count = self.layers * self.heads
        each_layer = np.eye(self.layers).repeat(self.heads, axis=1)
        chosen = np.concatenate([np.eye(count), each_layer, np.ones((1, count))])
        return chosen.astype(bool).reshape(-1, self.layers, self.heads)

    def effects(
        self, item: EncodedItem, chosen: Mediators, effects: Sequence[str]
    ) -> tuple[float, Float[np.ndarray, "effect copy"]]:
        """The item's total effect, and each effect named ("indirect", "direct") for every copy."""
        # A mediator's effects are neighbours, so that the copies of a batch start at about the same block.
        sides = np.tile([_SIDES[name] for name in effects], len(chosen))
        copies = chosen.repeat(len(effects), axis=0)
        parts = torch.stack([self._log_y(scene, sides, copies) for scene in scenes_of(self.stack, item)])
        log_y = download(self.stack.model.require_finite(parts.sum(0)))
        found = np.expm1(log_y[1:] - log_y[0])
        return float(found[0]), found[1:].reshape(len(chosen), len(effects)).T

    def _log_y(self, scene: Scene, sides: np.ndarray, copies: Mediators) -> Float[Tensor, " sequence"]:
        """The scene's part of log y: for the null sequence, the alternate one, and then each copy."""
        stack, model, rows = self.stack, self.stack.model, len(scene.null) - scene.first
        if rows not in self._batches:
            copy_bytes = rows * token_bytes(model.model, len(scene.null))
            self._batches[rows] = Batches.of(self.batch_size, model.device, copy_bytes)
        both = run(stack, [scene.null, scene.alternate], scene.layout)
        patched = self._batches[rows].map(lambda at: patch_heads(stack, scene, both, sides[at], copies[at]), len(sides))
        return torch.cat([value_of(stack, scene, both.hidden), *(found for _, found in patched)])


def indirect_of_each_head(
    model: LanguageModel, items: Sequence[EncodedItem], batch_size: int
) -> Float[np.ndarray, "item layer head"]:
    """All that ranking the heads needs, for under half the work of a whole analysis."""
    engine = HeadEngine(model, items[0], batch_size)
    each_head = engine.mediators()[: engine.layers * engine.heads]
    effects = np.zeros((len(items), len(each_head)))
    journal = Journal(model.journal, len(items), {"effects": effects})
    with progress("Finding the strongest heads", len(journal.left)) as advance:
        for row in journal:
            (effects[row],) = engine.effects(items[row], each_head, ["indirect"])[1]
            advance(1)
    return effects.reshape(-1, engine.layers, engine.heads)
