"""When a language model is debiased or fine-tuned: what changed, by how much, and where inside it?

The names here are the public API, described in `docs/python.md`. They load on first use, so that
importing the package is quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # `as` tells a type checker that the name is exported
    from whatchanged.analysis import Analysis as Analysis
    from whatchanged.analysis import Inputs as Inputs
    from whatchanged.axes.axis import Axis as Axis
    from whatchanged.axes.gender import swap_gender as swap_gender
    from whatchanged.benchmarks.associations import associations as associations
    from whatchanged.benchmarks.bbq.benchmark import bbq as bbq
    from whatchanged.benchmarks.classifier.gaps import classifier_gaps as classifier_gaps
    from whatchanged.benchmarks.crows import crows as crows
    from whatchanged.benchmarks.decisions.benchmark import decisions as decisions
    from whatchanged.benchmarks.embedding.retrieval import retrieval as retrieval
    from whatchanged.benchmarks.embedding.similarity import similarity as similarity
    from whatchanged.benchmarks.generation.benchmark import generation as generation
    from whatchanged.benchmarks.gest import gest as gest
    from whatchanged.benchmarks.perplexity import perplexity as perplexity
    from whatchanged.benchmarks.pronouns import pronouns as pronouns
    from whatchanged.benchmarks.seat import seat as seat
    from whatchanged.benchmarks.stereoset import stereoset as stereoset
    from whatchanged.benchmarks.total_effect.benchmark import total_effect as total_effect
    from whatchanged.benchmarks.winobias import winobias as winobias
    from whatchanged.cli.debias_model import debias_model as debias_model
    from whatchanged.errors import UserError as UserError
    from whatchanged.integrations.hugging_face import TrainerCallback as TrainerCallback
    from whatchanged.integrations.lightning import BenchmarkCallback as BenchmarkCallback
    from whatchanged.integrations.lightning import MediationCallback as MediationCallback
    from whatchanged.interpret.mediation.attention import pronoun_attention as pronoun_attention
    from whatchanged.interpret.mediation.heads import mediate_heads as mediate_heads
    from whatchanged.interpret.mediation.neurons import mediate_neurons as mediate_neurons
    from whatchanged.interpret.mediation.pairs import mediate_pairs as mediate_pairs
    from whatchanged.models.language_model import wrap_model as wrap_model
    from whatchanged.models.loading.language_models import load_model as load_model
    from whatchanged.models.served.model import connect as connect
    from whatchanged.results import Meaning as Meaning
    from whatchanged.results import Metric as Metric
    from whatchanged.results import Result as Result
    from whatchanged.results import Rule as Rule
    from whatchanged.results import read_results as read_results
    from whatchanged.workflows.compare import compare as compare
    from whatchanged.workflows.trace import trace as trace

_MODULES = {
    "Analysis": "analysis",
    "Axis": "axes.axis",
    "BenchmarkCallback": "integrations.lightning",
    "Inputs": "analysis",
    "Meaning": "results",
    "Rule": "results",
    "MediationCallback": "integrations.lightning",
    "Metric": "results",
    "Result": "results",
    "TrainerCallback": "integrations.hugging_face",
    "UserError": "errors",
    "associations": "benchmarks.associations",
    "bbq": "benchmarks.bbq.benchmark",
    "classifier_gaps": "benchmarks.classifier.gaps",
    "compare": "workflows.compare",
    "connect": "models.served.model",
    "crows": "benchmarks.crows",
    "debias_model": "cli.debias_model",
    "decisions": "benchmarks.decisions.benchmark",
    "generation": "benchmarks.generation.benchmark",
    "gest": "benchmarks.gest",
    "load_model": "models.loading.language_models",
    "mediate_heads": "interpret.mediation.heads",
    "mediate_neurons": "interpret.mediation.neurons",
    "mediate_pairs": "interpret.mediation.pairs",
    "perplexity": "benchmarks.perplexity",
    "pronoun_attention": "interpret.mediation.attention",
    "pronouns": "benchmarks.pronouns",
    "read_results": "results",
    "retrieval": "benchmarks.embedding.retrieval",
    "seat": "benchmarks.seat",
    "similarity": "benchmarks.embedding.similarity",
    "stereoset": "benchmarks.stereoset",
    "swap_gender": "axes.gender",
    "total_effect": "benchmarks.total_effect.benchmark",
    "trace": "workflows.trace",
    "winobias": "benchmarks.winobias",
    "wrap_model": "models.language_model",
}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'whatchanged' has no attribute '{name}'")
    return getattr(import_module(f"whatchanged.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
