"""When a language model is debiased or fine-tuned: what changed, by how much, and where inside it?

The names here are the public API, described in `docs/python.md`. They load on first use, so that
importing the package is quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from whatchanged.analysis import Analysis, Inputs
    from whatchanged.axes import Axis
    from whatchanged.benchmarks.bbq import bbq
    from whatchanged.benchmarks.crows import crows
    from whatchanged.benchmarks.perplexity import perplexity
    from whatchanged.benchmarks.seat import seat
    from whatchanged.benchmarks.stereoset import stereoset
    from whatchanged.benchmarks.total_effect import total_effect
    from whatchanged.benchmarks.winobias import winobias
    from whatchanged.data.swap import swap_gender
    from whatchanged.errors import UserError
    from whatchanged.mediation.attention import pronoun_attention
    from whatchanged.mediation.heads import mediate_heads
    from whatchanged.mediation.neurons import mediate_neurons
    from whatchanged.mediation.pairs import mediate_pairs
    from whatchanged.models.language_model import wrap_model
    from whatchanged.models.loading import load_model
    from whatchanged.pipelines.compare import compare
    from whatchanged.pipelines.trainer_callback import TrainerCallback
    from whatchanged.results import Meaning, Metric, Result, read_results
    from whatchanged.training.callbacks import BenchmarkCallback, MediationCallback

_MODULES = {
    "Analysis": "analysis",
    "Axis": "axes",
    "Inputs": "analysis",
    "Meaning": "results",
    "Metric": "results",
    "Result": "results",
    "BenchmarkCallback": "training.callbacks",
    "MediationCallback": "training.callbacks",
    "TrainerCallback": "pipelines.trainer_callback",
    "UserError": "errors",
    "bbq": "benchmarks.bbq",
    "compare": "pipelines.compare",
    "crows": "benchmarks.crows",
    "load_model": "models.loading",
    "mediate_heads": "mediation.heads",
    "mediate_neurons": "mediation.neurons",
    "mediate_pairs": "mediation.pairs",
    "perplexity": "benchmarks.perplexity",
    "pronoun_attention": "mediation.attention",
    "read_results": "results",
    "seat": "benchmarks.seat",
    "stereoset": "benchmarks.stereoset",
    "swap_gender": "data.swap",
    "total_effect": "benchmarks.total_effect",
    "winobias": "benchmarks.winobias",
    "wrap_model": "models.language_model",
}
__all__ = [
    "Analysis",
    "Axis",
    "BenchmarkCallback",
    "Inputs",
    "Meaning",
    "MediationCallback",
    "Metric",
    "Result",
    "TrainerCallback",
    "UserError",
    "bbq",
    "compare",
    "crows",
    "load_model",
    "mediate_heads",
    "mediate_neurons",
    "mediate_pairs",
    "perplexity",
    "pronoun_attention",
    "read_results",
    "seat",
    "stereoset",
    "swap_gender",
    "total_effect",
    "winobias",
    "wrap_model",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'whatchanged' has no attribute '{name}'")
    return getattr(import_module(f"whatchanged.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
