"""Neuron and head effects (Vig et al. 2020) on a user's own prompts, counterfactuals and continuations."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from whatchanged.analysis import Analysis, Inputs
from whatchanged.axes.axis import Axis
from whatchanged.console import progress
from whatchanged.errors import UserError, require_at_least, require_choice
from whatchanged.interpret.engine.head_patching import EncodedItem
from whatchanged.interpret.mediation.heads import HeadEngine, head_arrays, name_strongest
from whatchanged.interpret.mediation.neuron_effects import EFFECTS, Effects, Groups
from whatchanged.interpret.mediation.neurons import (
    choose_layers,
    compare_screening,
    joint_effects,
    layer_summaries,
    sample_indices,
)
from whatchanged.interpret.mediation.pair_file import rows_in_words
from whatchanged.interpret.mediation.pair_neurons import PairEngine
from whatchanged.interpret.mediation.pair_tokens import EncodedPair, Pairs, load_pairs, units_of
from whatchanged.models.inference.devices import Automatic
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.outline import ModelOutline
from whatchanged.models.stack import faithful_stack
from whatchanged.results import Meaning, Result
from whatchanged.results.records import Row
from whatchanged.stats import mean_of
from whatchanged.store.measurements import Journal

NAME = "pair_effects"  # CrowS-Pairs on the starter set has the name `pairs`
_BATCH_SIZE = Automatic(256)
_FEW_UNITS = 10
_MEANINGS = {
    "gap": Meaning(
        primary=True,
        label="pairs' gap",
        about=f"{NAME}/gap is how far a counterfactual moves log p(alternative) / p(continuation), on your pairs.",
    ),
    "total": Meaning(label="pairs' total"),
}


@Analysis.declare(NAME, version=2, title="Mediation on your pairs", needs="anatomy", uses=["axis", "counterpart"])
def mediate_pairs(
    model: ModelOutline,
    *,
    path: str | Path | None = None,
    unit_column: str | None = None,
    limit: int | None = None,
    mediators: Sequence[str] = ("neurons", "heads"),
    method: str = "screened",
    layers: Sequence[int] | None = None,
    check_prompts: int = 32,
    frame: str = "sentence",
    ending: str | None = None,
    batch_size: int | None = _BATCH_SIZE,
    axis: str | Axis = "gender",
    counterpart: ModelOutline | None = None,
) -> Inputs:
    """The direct and indirect effects (Vig et al. 2020) of each neuron and head, on the pairs in the file `path`.

    Its columns are `prompt`, `counterfactual`, `continuation` and `alternative`, and perhaps `unit`. With
    y = p(alternative) / p(continuation), each a geometric mean over tokens, the total effect is
    y(counterfactual) / y(prompt) - 1. With no `counterfactual` column, the `axis` makes them. Rows of one unit are
    averaged, and intervals resample units.

    A neuron is patched at the tokens that differ. A head's attention weights can be exchanged only between prompts
    that match token for token, so the other rows count for neurons alone. `method`, `layers`, `check_prompts` and
    `frame` are those of `mediate_neurons`. `ending` is what a masked model reads after a continuation, in a prompt
    with no blank: by default "was late." after he and she, and else a full stop.
    """
    mediators = [mediators] if isinstance(mediators, str) else mediators
    for kind in mediators or [""]:
        require_choice("mediation.pairs.mediators", kind, ("neurons", "heads"))
    require_choice("mediation.pairs.method", method, ("screened", "exact"))
    require_at_least("mediation.pairs.check_prompts", check_prompts, 1)
    batch_size = _BATCH_SIZE.unless("mediation.pairs.batch_size", batch_size)
    chosen_layers = choose_layers(model, layers, "mediation.pairs.layers")
    pairs = load_pairs(
        model,
        path,
        unit_column=unit_column,
        limit=limit,
        frame=frame,
        ending=ending,
        axis=axis,
        counterpart=counterpart,
    )

    notes, for_heads = list(pairs.notes), pairs.for_heads if "heads" in mediators else []
    matched = set(pairs.for_heads)
    if "heads" in mediators and (uneven := [row.row for at, row in enumerate(pairs.rows) if at not in matched]):
        note = (
            f"Heads are not measured on {len(uneven):,} of the {len(pairs.rows):,} pairs ({rows_in_words(uneven)}): "
            "the words that differ have other numbers of tokens, so the attention weights do not correspond."
        )
        if not for_heads and "neurons" not in mediators:
            raise UserError(f"{note} Use mediation.pairs.mediators=[neurons].")
        notes.append(note)

    meanings = dict(_MEANINGS)
    if "neurons" in mediators:
        checks = [f"screening_{name}{effect}" for name in ("pearson", "error") for effect in ("", "_direct")]
        details = [*(f"top_indirect/{layer}" for layer in chosen_layers), *checks]
        meanings |= {f"neurons/{name}": Meaning(detail=name != "screening_pearson") for name in details}
    if for_heads:
        meanings |= {
            f"heads/{name}": Meaning(label=f"heads' {name}") for name in ("total", "indirect_all", "direct_all")
        }
    study = _Study(
        pairs, for_heads, method if "neurons" in mediators else None, chosen_layers, check_prompts, batch_size
    )
    named = {f"{NAME}/{name}": meaning for name, meaning in meanings.items()}
    return Inputs(study, named, pairs.origin, notes, [pairs.left_out, pairs.for_heads])


@dataclass(frozen=True)
class _Study:
    """`method` is None if no neurons are wanted."""

    pairs: Pairs
    for_heads: list[int]
    method: str | None
    layers: np.ndarray
    check_prompts: int
    batch_size: int

    def __call__(self, model: LanguageModel) -> Result:
        pairs, width = self.pairs, model.config.hidden_size
        first = pairs.encoded[0].passes(model, 0)[0]
        engine = PairEngine(faithful_stack(model, first.tokens[: model.max_length]), pairs.encoded, self.batch_size)
        neurons = (self.layers[:, None] * width + np.arange(width)).ravel() if self.method else np.zeros(0, int)
        totals, means, of_heads = self._effects(engine, neurons)

        names, units = units_of(pairs.rows)
        gap = mean_of(_by_unit(np.log1p(totals), units), len(totals), units=len(names), left_out=pairs.left_out)
        metrics = {"gap": gap, "total": mean_of(_by_unit(totals, units), len(totals), scale="log1p")}
        notes = []
        if gap.reaches_down_to(0):
            notes.append(
                f"The counterfactuals do not clearly favour the alternatives (the pairs' gap is {gap.value:.2g}), so "
                "the top neurons and heads may mean little. Rows that point opposite ways cancel: in each, the "
                "continuation should be the one that you expect after the prompt."
            )
        if 1 < len(names) < _FEW_UNITS:
            notes.append(f"The pairs' intervals resample only {len(names)} units, so they are too narrow.")
        parts = [self._of_neurons(engine, neurons, means)] if self.method else []
        parts += [self._of_heads(of_heads)] if self.for_heads else []
        arrays = {f"{part.name}/{name}": values for part in parts for name, values in part.arrays.items()}
        for part in parts:
            metrics |= part.metrics
            notes += part.notes
        named = {f"{NAME}/{name}": metric for name, metric in metrics.items()}
        return Result(NAME, named, self._items(model, totals, of_heads), arrays, notes=notes)

    def _effects(self, engine: PairEngine, neurons: np.ndarray) -> tuple[np.ndarray, Effects, dict[str, np.ndarray]]:
        """Each pair's total effect, each unit's mean effects of the neurons, and the heads' effects for each pair."""
        model, count, (names, units) = engine.stack.model, len(self.pairs.rows), units_of(self.pairs.rows)
        totals, means, sizes = np.zeros(count), Effects.zeros(len(names), len(neurons)), np.bincount(units)

        def add(indices: list[int], found: Effects) -> None:
            totals[indices] = found.total
            for mean, values in zip(vars(means).values(), vars(found).values(), strict=True):
                for unit, own in zip(units[indices], values, strict=True):
                    mean[unit] += own / sizes[unit]

        heads = HeadEngine(model, _item(self.pairs.encoded[0]), self.batch_size)
        chosen, rows = heads.mediators(), {index: row for row, index in enumerate(self.for_heads)}
        head_totals, head_effects = np.zeros(len(rows)), np.zeros((2, len(rows), len(chosen)))
        slow = range(count) if self.method == "exact" else self.for_heads
        kept = {"totals": totals, "head_totals": head_totals, "head_effects": head_effects}
        journal = Journal(model.journal, len(slow), kept | (vars(means) if self.method == "exact" else {}))
        with progress("Patching the pairs", len(journal.left)) as advance:
            for index in (slow[step] for step in journal):
                if self.method == "exact":
                    add([index], engine.exact([index], [Groups.singly(neurons)]))
                if (row := rows.get(index)) is not None:
                    head_totals[row], head_effects[:, row] = heads.effects(_item(engine.pairs[index]), chosen, EFFECTS)
                advance(1)
        if self.method != "exact":
            with progress("Screening the pairs", count) as advance:
                for indices, found in engine.screening(range(count), neurons):
                    add(indices, found)
                    advance(len(indices))
        return totals, means, head_arrays(heads, head_totals, head_effects) if rows else {}

    def _of_neurons(self, engine: PairEngine, neurons: np.ndarray, means: Effects) -> Result:
        count, width = len(self.pairs.rows), len(neurons) // len(self.layers)
        # The first layer that cannot reach what is read. It is kept out of rankings and correlations.
        last_layer = len(engine.stack.blocks) + engine.last_layer_reaches()
        ranked = neurons[np.argsort(-means.indirect.mean(0)[neurons < last_layer * width], kind="stable")]
        sample = sample_indices(count, self.check_prompts)
        joint, check = joint_effects(engine, sample, ranked), Result("neurons", {})
        if self.method == "screened":
            check = compare_screening(engine, engine.screened, sample, ranked)
        indirect, direct = (values.reshape(-1, len(self.layers), width) for values in (means.indirect, means.direct))
        arrays = {
            "indirect": indirect.astype(np.float32),
            "direct": direct.astype(np.float32),
            "total": means.total,
            **self._labels(range(count)),
            "layers": self.layers,
            "last_layer": np.array(last_layer),
            "method": np.array(self.method),
            **layer_summaries(indirect, direct),
            **joint,
            **check.arrays,
        }
        tops = {
            f"neurons/top_indirect/{layer}": mean_of(arrays["top_indirect"][:, column], count)
            for column, layer in enumerate(self.layers[self.layers < last_layer])
        }
        return replace(check, metrics=check.metrics | tops, arrays=arrays)

    def _of_heads(self, of_pairs: dict[str, np.ndarray]) -> Result:
        _, units = units_of([self.pairs.rows[index] for index in self.for_heads])
        arrays = {name: _by_unit(values, units) for name, values in of_pairs.items()}
        metrics = {
            f"heads/{name}": mean_of(arrays[name], len(units), scale="log1p")
            for name in ("total", "indirect_all", "direct_all")
        }
        strongest = name_strongest(arrays["indirect"])
        notes = [f"On your pairs, the heads with the largest mean indirect effect are {strongest}."]
        return Result("heads", metrics, arrays=arrays | self._labels(self.for_heads), notes=notes)

    def _labels(self, indices: Sequence[int]) -> dict[str, np.ndarray]:
        rows = [self.pairs.rows[index] for index in indices]
        texts = [list(row.texts.values()) for row in rows]
        return {"units": np.array(units_of(rows)[0]), "pairs": np.array(texts)}

    def _items(self, model: LanguageModel, totals: np.ndarray, of_heads: dict[str, np.ndarray]) -> list[Row]:
        """With the tokens as the model read them, so that a user can check what was patched."""

        def shown(tokens: Sequence[int]) -> str:
            return "|".join(model.tokenizer.decode([token]) for token in tokens)

        items: list[Row] = []
        for row, pair, total in zip(self.pairs.rows, self.pairs.encoded, totals.tolist(), strict=True):
            texts = [pair.before[side] + pair.after[side] for side in (0, 1)]
            patched = [shown([texts[side][place[side]] for place in pair.places]) for side in (0, 1)]
            items.append(
                {"row": row.row, "unit": row.unit, **row.texts, "total": total}
                | {"patched_in_prompt": patched[0], "patched_in_counterfactual": patched[1]}
                | {"continuation_tokens": shown(pair.continuation), "alternative_tokens": shown(pair.alternative)}
            )
        for at, index in enumerate(self.for_heads):
            items[index] |= {f"heads_{name}": float(of_heads[name][at]) for name in ("indirect_all", "direct_all")}
        return items


def _item(pair: EncodedPair) -> EncodedItem:
    prompt, alternate = map(list, pair.before)
    return EncodedItem(prompt, alternate, list(pair.continuation), list(pair.alternative), pair.after)


def _by_unit(values: np.ndarray, units: np.ndarray) -> np.ndarray:
    return np.stack([values[units == unit].mean(0) for unit in range(units.max() + 1)])
