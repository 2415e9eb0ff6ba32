"""The analyses that a job runs on a language model, prepared and checked before any work starts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from whatchanged.analysis import Prepared, prepare
from whatchanged.analysis.suite import in_running_order, run_analyses
from whatchanged.axes.axis import Scope
from whatchanged.config import Plugin, RefitConfig, TextConfig
from whatchanged.data.text import load_text
from whatchanged.errors import require_choice
from whatchanged.interpret.attribution import attribute_change
from whatchanged.interpret.mediation.pairs import mediate_pairs
from whatchanged.interpret.weight_swap import weight_swap, weight_swap_on_pairs
from whatchanged.models.language_model import LanguageModel
from whatchanged.results import Result
from whatchanged.results.checksums import digest
from whatchanged.store import Store
from whatchanged.store.measurements import library_versions
from whatchanged.training.refit import Refit
from whatchanged.workflows.recall import Recall

_PROMPT_OPTIONS = ("templates", "professions", "path", "data", "frame", "ending")
_PAIR_OPTIONS = ("path", "unit_column", "limit", "frame", "ending", "axis", "counterpart")


def weight_analyses(mediation: Sequence[Prepared], *, swap: bool, attribution: bool) -> dict[str, partial[Any]]:
    """The weight swap and the attribution, by what messages call them.

    They take the prompts of the neuron mediation, or else all. The weight swap takes a user's pairs, if there are any.
    """

    def options_of(name: str, wanted: Sequence[str]) -> dict[str, Any]:
        options = next((prepared.options for prepared in mediation if prepared.analysis.name == name), {})
        return {key: value for key, value in options.items() if key in wanted}

    prompts, pairs = options_of("neurons", _PROMPT_OPTIONS), options_of(mediate_pairs.name, _PAIR_OPTIONS)
    found: dict[str, partial[Any]] = {}
    if swap:
        found["weight swap"] = partial(weight_swap_on_pairs, **pairs) if pairs else partial(weight_swap, **prompts)
    if attribution:
        found["attribution"] = partial(attribute_change, **prompts)
    return found


@dataclass(frozen=True)
class Agenda:
    """Analyses that are prepared for a model, which need not be in memory.

    With no `store`, every result is computed. With a `refit`, the benchmarks also run under a refitted head.
    """

    benchmarks: list[Prepared]
    mediation: list[Prepared]
    data: str
    store: Store | None = None
    refit: Refit | None = None
    scope: Scope = field(default_factory=Scope)

    @cached_property
    def refitted(self) -> list[Prepared]:
        """The benchmarks that read the model's head, under the refitted one."""
        of_head = [prepared for prepared in self.benchmarks if prepared.analysis.needs in ("probabilities", "tokens")]
        return [prepared.under_head(self.refit, self.refit.identity) for prepared in of_head] if self.refit else []

    @property
    def analyses(self) -> list[Prepared]:
        return in_running_order(self.benchmarks + self.refitted + self.mediation)

    def require_measures(self, tolerance: float | Mapping[str, float]) -> None:
        """A tolerance under a mistyped name would be passed over. A plain function's names are not known ahead."""
        if isinstance(tolerance, Mapping) and all(prepared.storable for prepared in self.analyses):
            known = [
                prepared.prefix + name
                for prepared in self.analyses
                for name, meaning in prepared.inputs.meanings.items()
                if meaning.is_primary_bias
            ]
            for name in tolerance:
                require_choice("A measure in tolerance", name, known)

    def on(self, model: LanguageModel) -> "Plan":
        return Plan(self.benchmarks, self.mediation, self.data, self.store, self.refit, self.scope, model=model)


@dataclass(frozen=True, kw_only=True)
class Plan(Agenda):
    """The analyses with their model."""

    model: LanguageModel

    @classmethod
    def of(
        cls,
        model: LanguageModel,
        benchmarks: Iterable[Plugin],
        mediation: Iterable[Plugin],
        data: str,
        store: Store,
        scope: Scope | None = None,
    ) -> "Plan":
        scope = scope or Scope()

        def prepared(plugins: Iterable[Plugin]) -> list[Prepared]:
            return [prepare(each.bound, model.outline, each.name, data=data, **scope.supplied) for each in plugins]

        return cls(prepared(benchmarks), prepared(mediation), data, store, scope=scope, model=model)

    def with_refit(self, text: TextConfig, budget: RefitConfig) -> "Plan":
        return replace(self, refit=Refit.prepare(load_text(text, self.data), budget))

    def for_model(self, model: LanguageModel) -> "Plan":
        """The same analyses, with their inputs as another model's tokenizer reads them."""

        def again(analyses: Sequence[Prepared]) -> list[Prepared]:
            return [prepare(prepared.bound, model.outline, prepared.name) for prepared in analyses]

        return replace(self, model=model, benchmarks=again(self.benchmarks), mediation=again(self.mediation))

    def of_weights(self, *, swap: bool, attribution: bool) -> "Plan | None":
        """A plan for the analyses that need the baseline's weights too, if any is wanted."""
        wanted = weight_analyses(self.mediation, swap=swap, attribution=attribution).values()
        prepared = [prepare(analysis, self.model.outline, data=self.data) for analysis in wanted]
        return replace(self, benchmarks=[], mediation=prepared) if prepared else None

    def digests(self) -> list[str]:
        """Equal digests mean that two models were measured alike, on one kind of device and with the same libraries."""
        circumstances = [self.model.device.type, library_versions("measuring")]
        return [digest([prepared.identity, circumstances]) for prepared in self.analyses]

    def measure(
        self,
        name: str,
        folder: Path | None = None,
        *,
        baseline: Sequence[Result] = (),
        baseline_model: LanguageModel | None = None,
        fresh_benchmarks: bool = False,
    ) -> list[Result]:
        """Run the analyses on the model as it is now. `name` is what messages call it.

        `baseline` are another model's results of the same plan, whose choice of items and heads is followed.
        """
        if self.store is None or not self.analyses:
            return list(run_analyses(self.model, self.analyses, baseline, baseline_model))
        identity = [self.model.identity(), self.model.delimiters, self.model.device.type]
        if self.model.chat:
            identity.append(self.model.chat_identity)
        recall = Recall(self.store, identity, name, fresh=self.benchmarks + self.refitted if fresh_benchmarks else [])
        return recall.collect(run_analyses(self.model, self.analyses, baseline, baseline_model, recall), folder)
