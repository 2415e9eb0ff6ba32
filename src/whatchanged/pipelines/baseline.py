"""The model that a job is set against: the one that training starts from, or the `baseline` of `mediate`."""

from dataclasses import dataclass, replace
from functools import partial

from whatchanged.benchmarks.suite import metrics_of, takes, unscored_of
from whatchanged.comparison.checkpoints import compare_results
from whatchanged.comparison.weight_swap import weight_swap
from whatchanged.config import MeasureConfig, Plugin
from whatchanged.console import log
from whatchanged.models.language_model import LanguageModel
from whatchanged.pipelines.compare import PROMPT_OPTIONS, like
from whatchanged.pipelines.job import Job, notes_of
from whatchanged.pipelines.plan import Plan, Planned, planned
from whatchanged.results import Result, Run, RunLabel, write_results
from whatchanged.results.ownership import UNTOUCHED_FOLDER


@dataclass(frozen=True)
class Baseline:
    run: Run
    results: list[Result]

    def guide(self, plan: Plan) -> Plan:
        """The plan, with this model's choice of items and heads."""
        mine = dict(zip(plan.everything, self.results, strict=True))

        def guided(each: Planned) -> Planned:
            if not takes(each.analysis, "baseline"):
                return each
            choice = [mine[each].items if each.name == "heads" else None, mine[each].metrics]
            return replace(
                each, analysis=like(each.analysis, mine[each]), ingredients=each.ingredients | {"like": choice}
            )

        return replace(plan, mediation=list(map(guided, plan.mediation)))

    def compare(
        self, results: list[Result], swap: list[Result], job: Job, *, guided: bool = False, damaged: bool = False
    ) -> list[str]:
        """Writes `comparison/`, and returns its notes."""
        comparison = compare_results(results, self.results, *swap, same_filter=guided, damaged=damaged)
        comparison.write(job.output)
        return comparison.notes


def measure_baseline(plan: Plan, name: str, job: Job, role: str = UNTOUCHED_FOLDER) -> Baseline:
    """Leaves a run of its own in the job's folder `role`. The store measures it once for all the jobs that need it."""
    if plan.everything:
        log.info("Measuring the %s %s.", role, name)
    results = plan.measure(job.output / role, f"the {role} {name}")
    provenance = job.provenance(plan.model, (result.checksums for result in results))
    provenance["config"] = {key: job.settings[key] for key in ("metric", "mediation", "data")}
    scored = (result for each, result in zip(plan.everything, results, strict=True) if each in plan.benchmarks)
    provenance["benchmark_data"] = sorted(checksum for result in scored for checksum in result.checksums.values())
    label = RunLabel("evaluate", name, "none", "none", 0)
    run = Run(label, metrics_of(results), provenance, {}, notes_of(results), unscored_of(results))
    write_results(job.output / role, run)
    return Baseline(run, results)


def plan_swap(model: LanguageModel, config: MeasureConfig) -> Planned:
    """Checked with the model in the baseline's place, as that may not be loaded yet."""
    neurons = config.mediation["neurons"].options if "neurons" in config.mediation else {}
    plugin = Plugin("weight_swap", weight_swap, {key: neurons.get(key) for key in PROMPT_OPTIONS})
    return planned(model, plugin, data=config.data, baseline=model)


def swap_weights(swap: Planned, plan: Plan, baseline: Plan, subject: str) -> list[Result]:
    analysis = partial(swap.analysis, baseline=baseline.model)
    swap = replace(swap, analysis=analysis, ingredients=swap.ingredients | {"baseline": baseline.identity()})
    return replace(plan, benchmarks=[], mediation=[swap]).measure(None, subject)
