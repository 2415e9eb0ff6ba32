"""The contract of an analysis: it says what it needs, reads its inputs without weights, and then runs on a model."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, update_wrapper
from typing import Any, Literal, get_args

from whatchanged.axes.axis import GENDER, load_axis
from whatchanged.config import OF_THE_SCOPE, SUPPLIED
from whatchanged.data.origin import Origin
from whatchanged.errors import UserError, require_choice
from whatchanged.models.language_model import LanguageModel, require_model
from whatchanged.models.outline import ModelOutline
from whatchanged.models.scoring import OUTPUTS_ONLY
from whatchanged.results.checksums import digest
from whatchanged.results.experiment import by_content
from whatchanged.results.meaning import REFIT, Meaning
from whatchanged.results.records import Result

Needs = Literal["probabilities", "hidden", "anatomy", "generation", "classifier", "tokens"]
_INCIDENTAL = ("batch_size", *SUPPLIED)  # options that are no part of an analysis's identity
# What a method leaves as it was if it only rescales a model's probabilities.
_NOT_RESCALED = {"hidden": "the hidden states", "anatomy": "any neuron, head or weight", "classifier": "a classifier"}


@dataclass(frozen=True)
class Inputs:
    """What an analysis has read and checked.

    Args:
        run: Measures a model on these inputs, or for a classifier its `Predictor`.
        meanings: What each metric means, by its name.
        origin: The files that were read. Their checksums decide whether a stored result is reused.
        notes: Remarks on the inputs.
        content: Anything else that decides the result, besides the options and the files.
    """

    run: Callable[..., Result]
    meanings: Mapping[str, Meaning] = field(default_factory=dict)
    origin: Origin | None = None
    notes: Sequence[str] = ()
    content: Any = None


@dataclass(eq=False)
class Analysis:
    """A benchmark or a mediation analysis. Make one with `Analysis.declare`.

    Calling it on a model prepares its inputs and runs it. One that needs a classifier is called with its options
    alone, and returns a function of a `Predictor`.
    """

    prepare: Callable[..., Inputs] = field(repr=False)
    name: str
    version: int | None
    title: str | None
    needs: Needs
    uses: Sequence[str]
    plain: Callable[..., Any] | None = field(default=None, repr=False)  # the function, if it was not declared

    @classmethod
    def declare(
        cls, name: str, *, version: int, title: str, needs: Needs, uses: Sequence[str] = ()
    ) -> Callable[[Callable[..., Inputs]], "Analysis"]:
        """Decorates the function that prepares the analysis: `(model's outline, **options) -> Inputs`.

        Args:
            name: Its name in the stored results.
            version: Raise it with every change to the code that can change a result. Stored results then expire.
            title: Its heading in the report.
            needs: What it reads of a model, which decides the models that it applies to.
            uses: Which of `SUPPLIED` and `OF_THE_SCOPE` it is given, as keyword arguments.
        """
        require_choice(f"What {name} needs", needs, get_args(Needs))
        for used in uses:
            require_choice(f"What {name} uses", used, (*SUPPLIED, *OF_THE_SCOPE))

        def declared(function: Callable[..., Inputs]) -> Analysis:
            analysis = cls(function, name, version, title, needs, uses)
            update_wrapper(analysis, function)
            return analysis

        return declared

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        if self.needs == "classifier":
            return Prepared(self.name, self, options, self.prepare(*arguments, **options))
        model = arguments[0] if arguments else options.pop("model", None)
        require_model(model)
        if self.needs == "anatomy":
            model.require_family()
        return Prepared(self.name, self, options, self.prepare(model.outline, *arguments[1:], **options))(model)

    def __reduce__(self) -> str:
        """It is pickled by name, as the function that it stands for would be."""
        return self.prepare.__qualname__


@dataclass(frozen=True, eq=False)
class Prepared:
    """An analysis with its options and inputs, ready for a model. `name` is the one that the config gave it."""

    name: str
    analysis: Analysis
    options: Mapping[str, Any]
    inputs: Inputs
    refitted: bool = False

    def under_head(self, refit: Callable[[LanguageModel], LanguageModel], identity: str) -> "Prepared":
        """The same analysis, of the model as `refit` returns it. Its metrics get the prefix `refit/`."""

        def run(model: LanguageModel, **supplied: Any) -> Result:
            with refit(model).scoring() as ready:
                return self.inputs.run(ready, **supplied)

        inputs = replace(self.inputs, run=run, content=[self.inputs.content, identity])
        return replace(self, name=f"{REFIT}_{self.name}", inputs=inputs, refitted=True)

    @property
    def bound(self) -> Callable[..., Any]:
        """The analysis with its options, from which it can be prepared for another model."""
        return partial(self.analysis.plain or self.analysis, **self.options)

    @property
    def storable(self) -> bool:
        """False for a plain function, of which it is not known what it reads or when its code has changed."""
        return self.analysis.version is not None

    @property
    def prefix(self) -> str:
        """What the names of its metrics start with."""
        starter = self.inputs.origin and self.inputs.origin.starter
        return (f"{REFIT}/" if self.refitted else "") + ("starter/" if starter else "")

    @cached_property
    def identity(self) -> str:
        """A digest of all that decides its result, apart from the model."""
        analysis, inputs = self.analysis, self.inputs
        options = by_content({name: value for name, value in self.options.items() if name not in _INCIDENTAL})
        if "axis" in options and "axis" in analysis.uses:
            options["axis"] = load_axis(options["axis"]).identity
        files = list(inputs.origin.checksums.values()) if inputs.origin else []
        return digest([analysis.name, analysis.version, options, files, list(inputs.meanings), inputs.content])

    def __call__(self, subject: Any, **supplied: Any) -> Result:
        return self.describe(self.compute(subject, **supplied))

    def compute(self, subject: Any, **supplied: Any) -> Result:
        """The bare result for a language model or a classifier's `Predictor`, which is what the store keeps."""
        used = {name: value for name, value in supplied.items() if name in self.analysis.uses}
        if not (self.storable and isinstance(subject, LanguageModel)):
            return self.inputs.run(subject, **used)
        models = [model for model in (subject, *used.values()) if isinstance(model, LanguageModel)]
        if self.analysis.needs in _NOT_RESCALED and any(model.rescaling for model in models):
            return self.not_applicable()
        with subject.scoring() as ready:
            return self.inputs.run(ready, **used)

    def not_applicable(self) -> Result:
        """The bare result for a model whose method only rescales its probabilities."""
        reason = f"{OUTPUTS_ONLY}, and not {_NOT_RESCALED[self.analysis.needs]}"
        metrics = [metric for metric, meaning in self.inputs.meanings.items() if not meaning.detail]
        return Result.not_applicable(self.analysis.name, self.analysis.title, reason, metrics)

    def describe(self, result: Result) -> Result:
        """A bare result with its metrics' meanings and its data's origin. Starter scores get the prefix `starter/`."""
        origin, prefix = self.inputs.origin, self.prefix
        notes = [f"Under the refitted head: {note}" for note in result.notes] if self.refitted else result.notes
        metrics = {
            prefix + name: replace(metric, meaning=self._meaning(name, metric.meaning))
            for name, metric in result.metrics.items()
        }
        own = result.unscored_meanings
        return replace(
            result,
            name=f"{REFIT}_{result.name}" if self.refitted else result.name,
            metrics=metrics,
            unscored={prefix + name: reason for name, reason in result.unscored.items()},
            unscored_meanings={
                prefix + name: self._meaning(name, own.get(name, Meaning())) for name in result.unscored
            },
            checksums=result.checksums | (origin.checksums if origin else {}),
            notes=[*([origin.note] if origin and origin.note else []), *self.inputs.notes, *notes],
        )

    def _meaning(self, name: str, own: Meaning) -> Meaning:
        """The declared one, or else the one that the metric came with."""
        analysis, origin = self.analysis, self.inputs.origin
        meaning = replace(
            self.inputs.meanings.get(name, own),
            of_classifier=analysis.needs == "classifier",
            uses_head=analysis.needs != "hidden",
            refitted=self.refitted,
        )
        if self.storable:
            meaning = replace(meaning, analysis=analysis.name, analysis_title=analysis.title)
        if origin:  # a score on the starter set is never called after a public benchmark
            meaning = replace(meaning, source=origin.kind, title=None if origin.starter else meaning.title)
        return meaning


def prepare(function: Callable[..., Any], model: ModelOutline | None, name: str = "", **supplied: Any) -> Prepared:
    """Read and check the inputs of an analysis, which may have options bound by `functools.partial`.

    An analysis of a classifier is prepared with no `model`.
    """
    if not callable(function):
        raise UserError("Give analyses as functions, as in [whatchanged.crows, whatchanged.seat].")
    options = {}
    if isinstance(function, partial) and not function.args:
        options, function = function.keywords, function.func
    analysis = function if isinstance(function, Analysis) else _adapt(function, of_classifier=model is None)
    if (analysis.needs == "classifier") != (model is None):
        group = "fairness" if model else "metric or mediation"
        raise UserError(f"The analysis {analysis.name} needs '{analysis.needs}', so it belongs under {group}.")
    options = {key: value for key, value in supplied.items() if key in analysis.uses} | options
    if model and analysis.needs == "anatomy" and model.family is None:
        result = Result.not_applicable(analysis.name, analysis.title, str(model.why_no_family))
        inputs = Inputs(lambda *_, **__: result, content=result.notes[0])
        return Prepared(name or analysis.name, analysis, options, inputs)
    inputs = analysis.prepare(model, **options) if model else analysis.prepare(**options)
    axis = load_axis(supplied.get("axis", GENDER)).name
    if axis != GENDER and analysis.needs == "anatomy" and "axis" not in analysis.uses:
        note = f"{analysis.title} does not follow the axis. To trace {axis}, use mediation=pairs."
        inputs = replace(inputs, notes=[*inputs.notes, note])
    return Prepared(name or analysis.name, analysis, options, inputs)


def _adapt(function: Callable[..., Any], *, of_classifier: bool) -> Analysis:
    """A plain function as an analysis. It declares no inputs and no version, so its results are never stored."""

    def inputs(*_: ModelOutline, **options: Any) -> Inputs:
        return Inputs(function(**options) if of_classifier else partial(function, **options))

    uses = [name for name in SUPPLIED if name in inspect.signature(function).parameters]
    name = getattr(function, "__name__", type(function).__name__)
    return Analysis(inputs, name, None, None, "classifier" if of_classifier else "probabilities", uses, function)
