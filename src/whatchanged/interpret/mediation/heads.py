"""Direct and indirect effects of attention heads, on Winobias or Winogender (Vig et al. 2020)."""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from whatchanged.analysis import Analysis, Inputs
from whatchanged.console import progress
from whatchanged.errors import UserError
from whatchanged.interpret.engine.head_patching import EncodedItem, Mediators, Scene, patch_heads, scenes_of, value_of
from whatchanged.interpret.engine.passes import run
from whatchanged.interpret.mediation.coreference import Item, load_items
from whatchanged.models.inference.devices import Automatic, Batches, download, token_bytes
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.outline import ModelOutline
from whatchanged.models.stack import faithful_stack
from whatchanged.results import Meaning, Result
from whatchanged.stats import mean_of
from whatchanged.store.measurements import Journal

_SIDES = {"indirect": 0, "direct": 1}  # the sequence that an effect runs: the null one, or the alternate


def encode_item(model: ModelOutline, item: Item) -> EncodedItem:
    prompt, alternate = model.encode_prompt(item.prompt), model.encode_prompt(item.alternate)
    if prompt[:-1] != alternate[:-1] or prompt == alternate:
        raise UserError(f"The pronouns of '{item.prompt}' are not single tokens for {model.name}.")
    endings = [model.encode_following(text.strip()) for text in item.prompts["female"].continuations]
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


_BATCH_SIZE = Automatic(256)
_SUMMED = ("total", "indirect_all", "direct_all")


@Analysis.declare("heads", version=1, title="Head mediation", needs="anatomy", uses=["data", "baseline"])
def mediate_heads(
    model: ModelOutline,
    *,
    dataset: str = "winobias",
    split: str = "dev",
    filter: bool = False,
    limit: int | None = None,
    batch_size: int | None = _BATCH_SIZE,
    data: str = "auto",
    baseline: Result | None = None,
) -> Inputs:
    """The exact effects (Vig et al. 2020) of each head's attention weights, of each layer's, and of all together.

    `limit` takes the first items. `filter` then keeps those whose total effect is positive and above the
    lowest quartile of the positive ones, which inflates the effects and picks other items for each model.
    Given the `baseline` result of another model, the filter keeps the items that it kept there.
    """
    batch_size = _BATCH_SIZE.unless("mediation.heads.batch_size", batch_size)
    items, origin = load_items(dataset, split, limit, data)
    if filter and len(items) < 2:
        raise UserError("mediation.heads.filter always drops the weakest item, so it needs a limit above 1.")
    encoded = [encode_item(model, item) for item in items]
    details: dict[str, object] = {"filter": filter}
    if not origin.starter:
        details |= {"dataset": dataset, "split": split} if dataset == "winobias" else {"dataset": dataset}

    def run(model: LanguageModel, baseline: Result | None = baseline) -> Result:
        engine, kept = HeadEngine(model, encoded[0], batch_size), list(range(len(items)))
        if filter and baseline and not baseline.unscored:
            kept = [row["item"] for row in baseline.items]
        elif filter:
            kept = _strongest_items(engine, encoded)
        if not kept:
            note = f"The filter leaves none of the {len(items)} items, so no head was measured."
            return Result("heads", {}, notes=[note])
        return _summarise(items, kept, _effects(engine, [encoded[index] for index in kept]), details)

    meanings = {f"heads/{name}": Meaning(primary=name == "indirect_all") for name in _SUMMED}
    return Inputs(run, meanings, origin)


def _effects(engine: HeadEngine, items: Sequence[EncodedItem]) -> dict[str, np.ndarray]:
    mediators = engine.mediators()
    totals, effects = np.zeros(len(items)), np.zeros((2, len(items), len(mediators)))
    journal = Journal(engine.stack.model.journal, len(items), {"totals": totals, "effects": effects})
    with progress("Heads", sum(_cost(items[row]) for row in journal.left)) as advance:
        for row in journal:
            totals[row], effects[:, row] = engine.effects(items[row], mediators, ("indirect", "direct"))
            advance(_cost(items[row]))
    return head_arrays(engine, totals, effects)


def head_arrays(engine: HeadEngine, totals: np.ndarray, effects: np.ndarray) -> dict[str, np.ndarray]:
    """The stored arrays, from the indirect and direct effects of the engine's mediators as [effect, item, copy]."""
    arrays: dict[str, np.ndarray] = {"total": totals}
    count = engine.layers * engine.heads
    for name, values in zip(("indirect", "direct"), effects, strict=True):
        arrays[name] = values[:, :count].reshape(-1, engine.layers, engine.heads)
        arrays[f"{name}_layer"], arrays[f"{name}_all"] = values[:, count:-1], values[:, -1]
    return arrays


def _summarise(
    items: Sequence[Item], kept: Sequence[int], arrays: dict[str, np.ndarray], details: dict[str, object]
) -> Result:
    metrics = {f"heads/{name}": mean_of(arrays[name], len(kept), scale="log1p", **details) for name in _SUMMED}
    rows = [
        {"item": index, **items[index].row, **{name: float(arrays[name][row]) for name in _SUMMED}}
        for row, index in enumerate(kept)
    ]
    notes = [f"The heads with the largest mean indirect effect are {name_strongest(arrays['indirect'])}."]
    if details["filter"]:
        notes.append(f"The filter kept {len(kept)} of {len(items)} items, which inflates the heads' effects.")
    prompts = np.array([items[index].prompt for index in kept])
    return Result("heads", metrics, rows, arrays | {"prompts": prompts}, notes=notes)


def name_strongest(indirect: np.ndarray) -> str:
    means = indirect.mean(0)
    return ", ".join(f"{layer}-{head} ({means[layer, head]:.4f})" for layer, head in strongest_heads(means, 3))


def strongest_heads(mean_indirect: np.ndarray, count: int) -> list[tuple[int, int]]:
    order = np.argsort(-mean_indirect, axis=None, kind="stable")[:count]
    return [divmod(int(index), mean_indirect.shape[1]) for index in order]


def _cost(item: EncodedItem) -> int:
    return len(item.stereotypical) + len(item.anti_stereotypical)


def _strongest_items(engine: HeadEngine, items: Sequence[EncodedItem]) -> list[int]:
    totals = np.empty(len(items))
    with progress("Filtering items", len(items)) as advance:
        for index, item in enumerate(items):
            totals[index], _ = engine.effects(item, engine.mediators()[:0], ())
            advance(1)
    positive = totals[totals > 0]
    kept = np.flatnonzero(totals > (np.quantile(positive, 0.25) if len(positive) else 0))
    return [int(index) for index in kept]
