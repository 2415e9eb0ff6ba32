"""Head effects of single items."""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from whatchanged.console import progress
from whatchanged.data.coreference import Item
from whatchanged.errors import UserError
from whatchanged.mediation.head_patching import EncodedItem, patch_heads, read_out, scenes_of
from whatchanged.mediation.trace import record, require_faithful
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.outline import ModelOutline
from whatchanged.models.stack import Stack
from whatchanged.store.journal import Journal


def encode_item(model: ModelOutline, item: Item) -> EncodedItem:
    prompt, alternate = model.encode_prompt(item.prompt), model.encode_prompt(item.alternate)
    if prompt[:-1] != alternate[:-1] or prompt == alternate:
        raise UserError(f"The pronouns of '{item.prompt}' are not single tokens for {model.name}.")
    endings = [model.encode_following(text) for text in (item.stereotypical, item.anti_stereotypical)]
    model.require_fits(prompt + max(endings, key=len), f"The item '{item.prompt}'")
    return EncodedItem(prompt, alternate, *endings)


class HeadEngine:
    def __init__(self, model: LanguageModel, example: EncodedItem, batch_size: int) -> None:
        self.stack, self.batch_size = Stack(model), batch_size
        self.layers, self.heads = len(self.stack.blocks), self.stack.blocks[0].heads
        require_faithful(self.stack, example.prompt)

    def mediators(self) -> Bool[Tensor, "copy layer head"]:
        """Each head alone, then each layer, then all heads."""
        count = self.layers * self.heads
        each_head = torch.eye(count, dtype=torch.bool)
        each_layer = torch.eye(self.layers, dtype=torch.bool).repeat_interleave(self.heads, dim=1)
        chosen = torch.cat([each_head, each_layer, torch.ones(1, count, dtype=torch.bool)])
        return chosen.view(-1, self.layers, self.heads).to(self.stack.model.device)

    def effects(
        self, item: EncodedItem, chosen: Bool[Tensor, "copy layer head"], effects: Sequence[str]
    ) -> tuple[float, Float[np.ndarray, "effect copy"]]:
        """The item's total effect, and each effect named ("indirect", "direct") for every copy."""
        log_null = log_alternate = 0.0
        log_patched = np.zeros((len(effects), len(chosen)))
        for scene in scenes_of(self.stack, item):
            both = record(self.stack, [scene.null, scene.alternate], scene.layout)
            null, alternate = both.of(0), both.of(1)
            parts_of_y = read_out(self.stack, scene, both.hidden).tolist()
            log_null, log_alternate = log_null + parts_of_y[0], log_alternate + parts_of_y[1]
            passes = {"indirect": (null, alternate), "direct": (alternate, null)}
            for index, name in enumerate(effects):
                parts = [
                    patch_heads(self.stack, scene, *passes[name], batch) for batch in chosen.split(self.batch_size)
                ]
                log_patched[index] += torch.cat(parts).numpy()
        return float(np.expm1(log_alternate - log_null)), np.expm1(log_patched - log_null)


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
