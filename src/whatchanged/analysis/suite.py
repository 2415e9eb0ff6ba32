"""The analyses that are to run on a model, prepared and checked before any work starts."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from whatchanged.analysis.contract import Prepared, Wanted, declared, prepare
from whatchanged.axes.axis import GENDER, Scope
from whatchanged.errors import UserError, require_choice
from whatchanged.models.compatibility import anatomy_mismatch, limits_of, read_alike, reading_like
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.model import Model
from whatchanged.results.checksums import digest


@dataclass(frozen=True)
class Suite:
    """Prepared analyses. The model that they are for need not be in memory.

    Seeds are pooled only if they have the same `benchmarks`, while a study may run `mediation` in only some jobs.
    `refitted` are benchmarks again, under a refitted head. `limits` say what cannot be compared with a baseline.
    """

    benchmarks: list[Prepared] = field(default_factory=list)
    mediation: list[Prepared] = field(default_factory=list)
    refitted: list[Prepared] = field(default_factory=list)
    axis: str = GENDER
    limits: Sequence[str] = ()

    @classmethod
    def of(
        cls,
        model: Model,
        benchmarks: Iterable[Wanted],
        mediation: Iterable[Wanted] = (),
        *,
        data: str = "auto",
        scope: Scope | None = None,
        counterpart: Model | None = None,
        corpus: object = None,
    ) -> "Suite":
        """For one model. A `counterpart` is another model that reads text differently, and must be asked the same."""
        scope, outline = scope or Scope(), model.outline
        supplied = {"data": data, **scope.supplied}
        supplied |= {key: given for key, given in {"counterpart": counterpart, "corpus": corpus}.items() if given}
        scored, traced = ([prepare(each, outline, **supplied) for each in group] for group in (benchmarks, mediation))
        return cls(scored, traced, axis=scope.axis.name)

    @classmethod
    def pair(
        cls,
        model: Model,
        baseline: Model,
        benchmarks: Sequence[Wanted],
        mediation: Sequence[Wanted] = (),
        **options: Any,
    ) -> tuple["Suite", "Suite"]:
        """For a model and for its baseline, so that both are asked the same. `options` are those of `of`.

        Measure the model as `reading_like` returns it.
        """
        baseline = baseline.outline
        model = reading_like(model.outline, baseline)
        groups, limits = [benchmarks, mediation], limits_of(model, baseline)
        inside = [each for group in groups for each in group if declared(each).analysis.needs == "anatomy"]
        if inside and (mismatch := anatomy_mismatch(model, baseline)):
            groups = [[each for each in group if each not in inside] for group in groups]
            if not any(groups):
                raise UserError(
                    f"{model.name} and {baseline.name} cannot be compared part by part: {mismatch}. "
                    "Compare their benchmarks, as with metric=[crows,seat,total_effect,perplexity]."
                )
            names = ", ".join(declared(each).name for each in inside)
            limits.insert(0, f"The models cannot be compared part by part, as {mismatch}. Not run: {names}.")
        alike = read_alike(model, baseline)
        alone = [[each for each in group if not declared(each).analysis.takes_two_models] for group in groups]
        own = cls.of(model, *groups, counterpart=None if alike else baseline, **options)
        limits += filter(None, (prepared.why_not for prepared in own.analyses))
        return replace(own, limits=limits), cls.of(baseline, *alone, counterpart=None if alike else model, **options)

    @property
    def analyses(self) -> list[Prepared]:
        """In running order: those that use the `earlier` results go late, and those of two models last."""
        listed = self.benchmarks + self.refitted + self.mediation
        return sorted(listed, key=lambda each: (each.analysis.takes_two_models, "earlier" in each.analysis.uses))

    @property
    def of_one_model(self) -> "Suite":
        """Without the analyses that need a baseline's weights too."""
        scored, traced = (
            [each for each in group if not each.analysis.takes_two_models]
            for group in (self.benchmarks, self.mediation)
        )
        return replace(self, benchmarks=scored, mediation=traced)

    def require_one_model(self) -> None:
        """For where there is no baseline, so that the mistake ends before any analysis has run."""
        for prepared in self.analyses:
            prepared.require_no_baseline()

    @property
    def identities(self) -> dict[str, Any]:
        """The parts of an `Experiment` that say how a model was measured."""
        return {
            "benchmarks": digest(sorted(benchmark.identity for benchmark in self.benchmarks)),
            "analyses": {prepared.name: prepared.identity for prepared in self.refitted + self.mediation},
        }

    def with_refit(self, refit: Callable[[LanguageModel], LanguageModel], identity: str) -> "Suite":
        """Adds each benchmark that reads the model's head again, for the model as `refit` returns it."""
        return replace(self, refitted=[prepared.under_head(refit, identity) for prepared in self.reading_the_head])

    @property
    def reading_the_head(self) -> list[Prepared]:
        return [each for each in self.benchmarks if each.analysis.needs in ("probabilities", "answers", "tokens")]

    def require_measures(self, tolerance: float | Mapping[str, float], margin: Mapping[str, float] | None) -> None:
        """Refuses a tolerance or a margin under a name that is no primary measure, as it would be passed over."""
        known = {
            prepared.prefix + name: replace(meaning, analysis=prepared.analysis.name)
            for prepared in self.analyses
            for name, meaning in prepared.inputs.meanings.items()
            if meaning.is_primary_bias
        }
        for name in tolerance if isinstance(tolerance, Mapping) else ():
            require_choice("A measure in tolerance", name, known)
        names = {each for name, meaning in known.items() for each in meaning.names_for(name)}
        names |= {
            prepared.prefix + name
            for prepared in self.analyses
            for name, meaning in prepared.inputs.meanings.items()
            if any(rule.then == "worse" for rule in meaning.rules)
        }
        for name in margin or ():
            if name not in {prepared.analysis.name for prepared in self.analyses if not prepared.inputs.meanings}:
                require_choice("A benchmark or a measure in margin", name, names)
