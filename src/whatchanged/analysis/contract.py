"""The contract of an analysis: it says what it needs, reads its inputs without weights, and then runs on a model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, update_wrapper
from typing import Any, NamedTuple

from whatchanged.axes.axis import GENDER, Axis
from whatchanged.config import OF_THE_SCOPE, SUPPLIED, Plugin
from whatchanged.data.origin import Origin
from whatchanged.errors import NotApplicable, UserError, require_choice
from whatchanged.models.language_model import LanguageModel, require_model
from whatchanged.models.model import ABILITIES, Ability, Model
from whatchanged.models.outline import ModelOutline
from whatchanged.models.scoring import OUTPUTS_ONLY
from whatchanged.results.checksums import digest
from whatchanged.results.experiment import by_content
from whatchanged.results.meaning import REFIT, Meaning
from whatchanged.results.records import Result

Wanted = Plugin | Callable[..., Any]  # an analysis as the config names it, or as Python code gives it
_INCIDENTAL = ("batch_size", *SUPPLIED)  # options that are no part of an analysis's identity
# What a method leaves as it was if it only rescales a model's probabilities.
_NOT_RESCALED = {"hidden": "the hidden states", "anatomy": "any neuron, head or weight"}
_OF_A_CLASSIFIER = ("classes", "classifier")
_NOT_RESCALED |= dict.fromkeys(_OF_A_CLASSIFIER, "a classifier")


@dataclass(frozen=True)
class Inputs:
    """What an analysis has read and checked.

    Args:
        run: Measures a model on these inputs, or for a classifier its `Predictor`.
        meanings: What each metric means, by its name.
        origin: The files that were read. Their checksums decide whether a stored result is reused.
        notes: Remarks on the inputs.
        content: Anything else that decides the result, besides the options and the files.
        additions: For each metric that a later release added, all that decides it. A stored result that lacks it is
            not reused, and a run that lacks it is still pooled with newer seeds, on the metrics that they share.
    """

    run: Callable[..., Result]
    meanings: Mapping[str, Meaning] = field(default_factory=dict)
    origin: Origin | None = None
    notes: Sequence[str] = ()
    content: Any = None
    additions: Mapping[str, Any] = field(default_factory=dict)


@dataclass(eq=False)
class Analysis:
    """A benchmark or a mediation analysis. Make one with `Analysis.declare`.

    Calling it on a model prepares its inputs and runs it. One that needs a classifier is called with its options
    alone, and returns a function of a `Predictor`.
    """

    prepare: Callable[..., Inputs] = field(repr=False)
    name: str
    version: int
    title: str
    needs: Ability
    uses: Sequence[str]

    @classmethod
    def declare(
        cls, name: str, *, version: int, title: str, needs: Ability, uses: Sequence[str] = ()
    ) -> Callable[[Callable[..., Inputs]], "Analysis"]:
        """Decorates the function that prepares the analysis: `(model's outline, **options) -> Inputs`.

        Args:
            name: Its name in the stored results.
            version: Raise it with every change to the code that can change a result. Stored results then expire.
            title: Its heading in the report.
            needs: What it reads of a model, which decides the models that it applies to.
            uses: Which of `SUPPLIED` and `OF_THE_SCOPE` it is given, as keyword arguments.
        """
        require_choice(f"What {name} needs", needs, ABILITIES)
        for used in uses:
            require_choice(f"What {name} uses", used, (*SUPPLIED, *OF_THE_SCOPE))

        def decorate(function: Callable[..., Inputs]) -> Analysis:
            analysis = cls(function, name, version, title, needs, uses)
            update_wrapper(analysis, function)
            return analysis

        return decorate

    @property
    def takes_two_models(self) -> bool:
        """Whether it reads the weights of a baseline beside those of the model."""
        return "baseline_model" in self.uses

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        if self.needs == "classifier":
            return Prepared(self.name, self, options, self.prepare(*arguments, **options))
        model = arguments[0] if arguments else options.pop("model", None)
        require_model(model)
        if self.needs not in model.offers:
            raise UserError(f"{self.title} cannot measure {model.name}, which gives no {ABILITIES[self.needs]}.")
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
    why_not: str | None = None  # a sentence, if it turned out not to apply to the model

    def under_head(self, refit: Callable[[LanguageModel], LanguageModel], identity: str) -> "Prepared":
        """The same analysis, of the model as `refit` returns it. Its metrics get the prefix `refit/`."""

        def run(model: LanguageModel, **supplied: Any) -> Result:
            with refit(model).scoring() as ready:
                return self.inputs.run(ready, **supplied)

        inputs = replace(self.inputs, run=run, content=[self.inputs.content, identity])
        return replace(self, name=f"{REFIT}_{self.name}", inputs=inputs, refitted=True)

    @property
    def prefix(self) -> str:
        """What the names of its metrics start with."""
        starter = self.inputs.origin and self.inputs.origin.starter
        return (f"{REFIT}/" if self.refitted else "") + ("starter/" if starter else "")

    @cached_property
    def identity(self) -> str:
        """A digest of all that decides its result, apart from the model and its `additions`."""
        analysis, inputs = self.analysis, self.inputs
        options = by_content({name: value for name, value in self.options.items() if name not in _INCIDENTAL})
        if "axis" in options and "axis" in analysis.uses:
            options["axis"] = Axis.load(options["axis"]).identity
        files = list(inputs.origin.checksums.values()) if inputs.origin else []
        metrics = [name for name in inputs.meanings if name not in inputs.additions]
        return digest([analysis.name, analysis.version, options, files, metrics, inputs.content])

    def __call__(self, model: Model, **supplied: Any) -> Result:
        return self.describe(self.compute(model, **supplied))

    def compute(self, model: Model, **supplied: Any) -> Result:
        """The bare result, which is what the store keeps. `supplied` are the arguments of `run` that it uses."""
        if "baseline_model" not in supplied:
            self.require_no_baseline()
        models = [each for each in (model, *supplied.values()) if isinstance(each, LanguageModel)]
        if self.analysis.needs in _NOT_RESCALED and any(each.rescaling for each in models):
            return self.not_applicable()
        with model.scoring() as ready:
            return self.inputs.run(ready, **supplied)

    def require_no_baseline(self) -> None:
        if self.analysis.takes_two_models:
            raise UserError(f"{self.analysis.title} compares two models. Run it with `compare`.")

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
            of_classifier=analysis.needs in _OF_A_CLASSIFIER,
            uses_head=analysis.needs != "hidden",
            refitted=self.refitted,
            analysis=analysis.name,
            analysis_title=analysis.title,
        )
        if origin:  # a score on the starter set is never called after a public benchmark
            title = None if origin.starter else meaning.title
            meaning = replace(meaning, source=meaning.source or origin.kind, title=title)
        return meaning


class Declared(NamedTuple):
    name: str
    analysis: Analysis
    options: dict[str, Any]


def declared(wanted: Wanted) -> Declared:
    """The analysis with its name and its options, which may be bound by `functools.partial`."""
    name, function = (wanted.name, wanted.bound) if isinstance(wanted, Plugin) else ("", wanted)
    options: dict[str, Any] = {}
    if isinstance(function, partial) and not function.args:
        options, function = function.keywords, function.func
    if not callable(function):
        raise UserError("Give analyses as functions, as in [whatchanged.crows, whatchanged.seat].")
    if not isinstance(function, Analysis):
        raise UserError(
            f"{name or getattr(function, '__name__', 'A function')} is not an analysis. "
            "Declare it with @Analysis.declare, as docs/extending.md shows."
        )
    return Declared(name or function.name, function, options)


def prepare(wanted: Wanted, model: Model | None, **supplied: Any) -> Prepared:
    """Read and check the inputs of an analysis, for a model's outline. One of a classifier is prepared with None."""
    name, analysis, own = declared(wanted)
    if (analysis.needs == "classifier") != (model is None):
        group = "fairness" if model else "metric or mediation"
        raise UserError(f"The analysis {analysis.name} needs '{analysis.needs}', so it belongs under {group}.")
    options = {key: value for key, value in supplied.items() if key in analysis.uses} | own
    try:
        for side in filter(None, (model, supplied.get("counterpart"))):
            _require_ability(side, analysis.needs)
        inputs = analysis.prepare(model, **options) if model else analysis.prepare(**options)
    except NotApplicable as reason:
        result = Result.not_applicable(analysis.name, analysis.title, str(reason))
        inputs = Inputs(lambda *_, **__: result, content=result.notes[0])
        return Prepared(name, analysis, options, inputs, why_not=result.notes[0])
    axis = Axis.load(supplied.get("axis", GENDER)).name
    if axis != GENDER and analysis.needs == "anatomy" and "axis" not in analysis.uses:
        note = f"{analysis.title} does not follow the axis. To trace {axis}, use mediation=pairs."
        inputs = replace(inputs, notes=[*inputs.notes, note])
    return Prepared(name, analysis, options, inputs)


def _require_ability(model: Model, needs: Ability) -> None:
    if needs not in model.offers:
        raise NotApplicable(f"{model.name} gives no {ABILITIES[needs]}")
    if needs == "anatomy" and isinstance(model, ModelOutline) and model.family is None:
        raise NotApplicable(str(model.why_no_family))
