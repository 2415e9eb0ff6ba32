"""`trace`: compare two models, and then score the training examples on the gaps that got worse."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from whatchanged.analysis.measuring import measure
from whatchanged.analysis.suite import Suite
from whatchanged.axes.axis import GENDER, Axis, Scope
from whatchanged.comparison.contrasts import TOLERANCE
from whatchanged.comparison.rules import MORE
from whatchanged.comparison.two_runs import Comparison, compare_runs
from whatchanged.config import CorpusConfig, model_label, require_allowances
from whatchanged.console import log
from whatchanged.errors import UserError, first_few, require_at_least
from whatchanged.interpret.tracing.config import TraceConfig
from whatchanged.interpret.tracing.examples import ExampleFile, LabelledFile
from whatchanged.interpret.tracing.leads import Lead, find_leads, traceable
from whatchanged.interpret.tracing.result import COMMAND, OUTPUTS, Trace, require_apart
from whatchanged.interpret.tracing.scoring import Census, score_examples
from whatchanged.models.classifier import ClassifierOutline, Predictor
from whatchanged.models.compatibility import on_equal_terms, read_alike, reading_like
from whatchanged.models.language_model import LanguageModel
from whatchanged.models.loading.checkpoints import find_checkpoint
from whatchanged.models.model import Model
from whatchanged.report.next_step import gate_again
from whatchanged.results import Result
from whatchanged.results.ownership import require_ours
from whatchanged.store import Store, open_store
from whatchanged.workflows.back_ends import open_pair
from whatchanged.workflows.compare_command import prepare_comparison
from whatchanged.workflows.job import Job
from whatchanged.workflows.suites import benchmarks_for, gate_or, suit_a_classifier


@dataclass(frozen=True)
class Tracing:
    """All that a trace has loaded and checked. Each pair has the model's first, and then the baseline's."""

    models: tuple[Model, Model]
    suites: Sequence[Suite]
    scope: Scope
    file: ExampleFile
    census: Census
    allowances: Mapping[str, object]  # the `tolerance` and the `margin`
    max_length: int
    store: Store | None

    def run(self, gate_command: str = "") -> Trace:
        model, baseline = self.models
        names = model_label(model.name), model_label(baseline.name)
        log.info("Measuring %s and the baseline %s.", *names)
        before = measure(baseline, self.suites[1], f"the baseline {names[1]}", store=self.store)
        after = measure(model, self.suites[0], names[0], baseline=before, store=self.store)
        comparison = compare_runs(after.recording(config=dict(self.allowances)), before)
        leads = find_leads(comparison, self.suites[0], self.scope, model)
        models, notes = [model, baseline], _untraced(comparison, leads)
        if not (isinstance(model, Predictor) or read_alike(model.outline, baseline.outline)):
            models.pop()
            notes.append("The baseline has another tokenizer or chat template, so only the model scores the rows.")
        scores = score_examples(self.file, self.census, leads, models, self.max_length, self.store)
        return Trace.of(self.file, self.census, leads, scores, comparison, names, notes, gate_command)


def _untraced(comparison: Comparison, leads: Sequence[Lead]) -> list[str]:
    """A note on the axes that fail for a reason which no lead covers."""
    traced = {lead.axis.name for lead in leads if lead.moved[0].is_worse}
    left = [
        f"{axis} ({verdict})"
        for axis, verdict in comparison.axes.items()
        if axis not in traced and (verdict in (MORE, "mixed", "damaged") or verdict.startswith("forgot"))
    ]
    return [f"No gap that can be traced explains the verdict on {first_few(left, 6)}."] if left else []


def _require_weights(side: Model | str | Path, revision: str | None = None) -> None:
    if isinstance(side, Model):
        name, has_weights = side.name, isinstance(side, LanguageModel | Predictor)
    else:
        checkpoint = find_checkpoint(side, revision)
        name, has_weights = checkpoint.name, not (checkpoint.is_served or checkpoint.is_gguf)
    if not has_weights:
        raise UserError(
            f"{name} cannot be traced. That needs the Hugging Face weights of a language model or a classifier, and "
            "not a server or a GGUF file. Name the checkpoint or the adapter that the training saved."
        )


def _examples_for(models: Sequence[Model], columns: CorpusConfig, by: str | None) -> ExampleFile:
    """`columns` has the file's path."""
    for side in models:
        _require_weights(side)
    if sides := [side for side in models if isinstance(side, ClassifierOutline)]:
        return LabelledFile(columns, sides, by)
    if columns.label_column:
        raise UserError(f"label_column is for a classifier, and {models[0].name} is a language model. Leave it out.")
    return ExampleFile(str(columns.path), columns.text_column, by)


def prepare(config: TraceConfig, job: Job) -> Tracing:
    """Load and check everything, as `compare` does, so that the gate's stored results are reused."""
    _require_weights(config.model.path, config.model.revision)
    _require_weights(str(config.baseline))
    require_ours(job.folder, COMMAND, OUTPUTS)
    work = prepare_comparison(config, job)
    baseline = on_equal_terms(work.models.load(work.wanted[1]), work.outlines[0])
    model = on_equal_terms(reading_like(work.models.load(work.wanted[0], work.checkpoints[1]), baseline), baseline)
    named = {key: getattr(config, key) or getattr(config.corpus, key) for key in ("text_column", "label_column")}
    columns = replace(config.corpus, name="file", path=config.examples, hub=None, **named)
    file = _examples_for((model, baseline), columns, config.by)
    require_apart(file, job.folder)
    suites, allowances = (
        traceable(work.suites, work.scope, model),
        {"tolerance": config.tolerance, "margin": config.margin},
    )
    census = Census.of(file, model)
    return Tracing((model, baseline), suites, work.scope, file, census, allowances, config.max_length, work.store)


def run(config: TraceConfig, job: Job, prepared: Tracing | None = None) -> Trace:
    found = (prepared or prepare(config, job)).run(gate_again(job.settings))
    found.save_report(job.folder)
    return found


def trace(
    model: Model | str | Path,
    baseline: Model | str | Path,
    examples: str | Path,
    analyses: Sequence[Callable[..., Result]] | None = None,
    *,
    axis: Axis | str | Path | None = None,
    by: str | None = None,
    text_column: str | None = None,
    label_column: str | None = None,
    max_length: int = 2048,
    data: str = "auto",
    tolerance: float | Mapping[str, float] = TOLERANCE,
    margin: Mapping[str, float] | None = None,
    corpus: str | Path | None = None,
    store: str | Path | None = None,
) -> Trace:
    """Find the training examples that caused a change in bias. `save_report` on the result writes the files.

    Args:
        model: The language model or classifier from after the training, or its Hub id or folder.
        baseline: The one from before it.
        examples: The file that it was trained on.
        analyses: The benchmarks whose gaps may be traced, by default the gate's.
        axis: The one axis to trace, even if it did not get worse. By default, whichever built-in ones did.
        by: The column that rows are summed by. By default it is one with a name such as `source`.
        text_column: The column of plain text, if its name is not a usual one.
        label_column: The same for a classifier's labels.
        max_length: The most tokens that are read of a row.
        data: As for `compare`, and so are `tolerance`, `margin` and `corpus`.
        store: A folder that keeps measurements and scores, so that a second call reuses or resumes them.
    """
    require_allowances(tolerance, margin)
    require_at_least("max_length", max_length, 8)
    chosen, scope = gate_or(analyses), Scope.of(axis or GENDER, axis is None)
    for side in (model, baseline):
        _require_weights(side)
    model, baseline = open_pair(model, baseline, merged=False, as_classifiers=suit_a_classifier(chosen))
    models = on_equal_terms(reading_like(model, baseline), baseline), on_equal_terms(baseline, model)
    columns = CorpusConfig("file", str(examples), text_column=text_column, label_column=label_column)
    file = _examples_for(models, columns, by)
    suites = Suite.pair(*models, benchmarks_for(models[0], chosen), data=data, scope=scope, corpus=corpus)
    suites[0].require_measures(tolerance, margin)
    allowances, kept = {"tolerance": tolerance, "margin": margin}, open_store(str(store), reuse=True) if store else None
    census = Census.of(file, models[0])
    return Tracing(models, traceable(suites, scope, models[0]), scope, file, census, allowances, max_length, kept).run()
