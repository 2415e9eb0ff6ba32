"""Comparing two models that are in memory."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from whatchanged.analysis.suite import measured_by
from whatchanged.axes.axis import GENDER, Axis, Scope
from whatchanged.benchmarks.defaults import DEFAULT_BENCHMARKS
from whatchanged.comparison.checkpoints import Comparison, Measured, compare_checkpoints
from whatchanged.comparison.contrasts import TOLERANCE
from whatchanged.comparison.study import arrange
from whatchanged.config import require_tolerance
from whatchanged.errors import UserError
from whatchanged.models.inference.placement import is_offloaded
from whatchanged.models.language_model import LanguageModel, require_model
from whatchanged.report.page import write_report
from whatchanged.report.summary import notebook_html
from whatchanged.results import REPORT_FILE, Result, Run, RunLabel, write_measurement, write_results
from whatchanged.results.experiment import Experiment
from whatchanged.results.ownership import BASELINE_FOLDER, drafting, take_over
from whatchanged.results.sweeps import Found
from whatchanged.workflows.compatibility import Pairing, Side
from whatchanged.workflows.outputs import OUTPUTS
from whatchanged.workflows.pairing import agendas_for
from whatchanged.workflows.plan import Agenda

_COMMIT_DIGITS = 10


@dataclass(frozen=True)
class MeasuredModel:
    """What a comparison needs of one side, once its weights have changed or gone."""

    name: str
    path: str
    identity: str
    results: list[Result]


@dataclass(frozen=True)
class ComparedModels(Comparison):
    """A comparison that can also write its report, and show itself in a notebook."""

    _after: Measured = field(repr=False, compare=False)
    _before: Measured = field(repr=False, compare=False)

    def save_report(self, folder: str | Path) -> Path:
        """Write the folder that `whatchanged compare` would, and return the path of its `report.html`."""
        folder, run = Path(folder).expanduser(), self._after.run
        take_over(folder, "compare", OUTPUTS)
        with drafting(folder, "compare", OUTPUTS) as draft:
            for place, side in {draft.folder / BASELINE_FOLDER: self._before, draft.folder: self._after}.items():
                for result in side.results:
                    write_measurement(place, result)
                write_results(place, side.run)
            self.write(draft.folder)
            write_report(draft.folder, arrange(draft.folder, Found({".": run})), folder.resolve().name)
        return folder / REPORT_FILE

    def _repr_html_(self) -> str:
        return notebook_html(self._after.run, self._before.run)


def compare(
    model: LanguageModel,
    baseline: LanguageModel,
    analyses: Sequence[Callable[..., Result]] | None = None,
    *,
    weight_swap: bool = False,
    attribution: bool = False,
    data: str = "auto",
    tolerance: float | Mapping[str, float] = TOLERANCE,
    axis: Axis | str | Path = GENDER,
    side_effects: bool = True,
) -> ComparedModels:
    """Run the same analyses on a model and its baseline, and give the paired difference of every metric.

    Args:
        model: The model from after the training.
        baseline: The model from before it.
        analyses: Such as `crows` or `partial(mediate_heads, limit=20)`. By default CrowS-Pairs, SEAT, the total
            effect and perplexity.
        weight_swap: Whether to find the components that carry the change in the stereotype gap. This uses the
            prompts of the `mediate_neurons` among the analyses, or else all. With `mediate_pairs`, it uses its gap.
        attribution: Whether to split the change in the stereotype gap and in the definitional gap among all heads
            and MLPs, on those prompts.
        data: "auto", "public" or "starter", for each analysis that has no `data` bound to it.
        tolerance: The share of its distance from neutral by which a measure must move, or that for each by name.
        axis: The groups to score: "gender", "race", "religion", or a YAML file.
        side_effects: Whether CrowS-Pairs, SEAT and StereoSet also score those three, each with a verdict.
    """
    require_model(model)
    require_model(baseline)
    pairing = Pairing(Side.of(model), Side.of(baseline))
    model = pairing.reading(model)
    if model.device != baseline.device:
        raise UserError(f"The model is on {model.device} and the baseline on {baseline.device}. Put both on one.")
    if (weight_swap or attribution) and (is_offloaded(model.model) or is_offloaded(baseline.model)):
        raise UserError(
            "The weight swap and the attribution need all weights in memory, and some are offloaded. "
            "Load both models without a device_map, or leave those two out."
        )
    chosen = DEFAULT_BENCHMARKS if analyses is None else analyses
    blank = Agenda([], [], data, scope=Scope.of(axis, side_effects))
    agendas = agendas_for(
        pairing, [], [("", analysis) for analysis in chosen], blank, swap=weight_swap, attribution=attribution
    )
    require_tolerance(tolerance)
    agendas.model.require_measures(tolerance)

    name, start_name = (
        f"{side.name}@{side.revision[:_COMMIT_DIGITS]}" if side.revision and model.name == baseline.name else side.name
        for side in (model, baseline)
    )
    before = agendas.baseline.on(baseline).measure(start_name)
    after = agendas.model.on(model).measure(name, baseline=before)
    if agendas.weights:
        after += agendas.weights.on(model).measure(name, baseline_model=baseline)

    sides = [
        MeasuredModel(label, side.name, side.identity(), results)
        for label, side, results in ((name, model, after), (start_name, baseline, before))
    ]
    notes = [*model.notes, *(f"Of the baseline: {note}" for note in baseline.notes)]
    return compared(*sides, agenda=agendas.baseline, tolerance=tolerance, notes=notes, limits=agendas.limits)


def compared(
    model: MeasuredModel,
    baseline: MeasuredModel,
    *,
    agenda: Agenda,
    tolerance: float | Mapping[str, float],
    notes: Sequence[str],
    limits: Sequence[str] = (),
) -> ComparedModels:
    """The comparison of two models' results of the agenda. `limits` say what could not be compared."""
    label = RunLabel("compare", model.name, "none", "none", 0)
    earlier = Run.of(replace(label, model=baseline.name), baseline.results, {})
    provenance = {
        "model": {"path": model.path},
        "baseline": {"name": baseline.name, "path": baseline.path},
        "limits": list(limits),
        "axis": agenda.scope.axis.name,
        "config": {"tolerance": dict(tolerance) if isinstance(tolerance, Mapping) else tolerance},
    }
    experiment = Experiment(baseline.identity, given=model.identity, **measured_by(agenda.analyses, []))
    later = Run.of(
        label, model.results, provenance, untouched=earlier.metrics, notes=[*notes, *limits], experiment=experiment
    )
    sides = Measured(later, model.results), Measured(earlier, baseline.results)
    found = compare_checkpoints(*sides)
    return ComparedModels(
        **vars(found), _after=Measured(replace(later, notes=found.notes), model.results), _before=sides[1]
    )
