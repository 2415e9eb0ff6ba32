"""When a language model is debiased or fine-tuned: what changed, by how much, and where inside it?

The names here are the public API, described in `docs/python.md`. They load on first use, so that
importing the package is quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # `as` tells a type checker that the name is exported
    from whatchanged.analysis import Analysis as Analysis
    from whatchanged.analysis import Inputs as Inputs
    from whatchanged.axes import Axis as Axis
    from whatchanged.benchmarks.bbq import bbq as bbq
    from whatchanged.benchmarks.crows import crows as crows
    from whatchanged.benchmarks.perplexity import perplexity as perplexity
    from whatchanged.benchmarks.seat import seat as seat
    from whatchanged.benchmarks.stereoset import stereoset as stereoset
    from whatchanged.benchmarks.total_effect import total_effect as total_effect
    from whatchanged.benchmarks.winobias import winobias as winobias
    from whatchanged.data.swap import swap_gender as swap_gender
    from whatchanged.errors import UserError as UserError
    from whatchanged.mediation.attention import pronoun_attention as pronoun_attention
    from whatchanged.mediation.heads import mediate_heads as mediate_heads
    from whatchanged.mediation.neurons import mediate_neurons as mediate_neurons
    from whatchanged.mediation.pairs import mediate_pairs as mediate_pairs
    from whatchanged.models.language_model import wrap_model as wrap_model
    from whatchanged.models.loading import load_model as load_model
    from whatchanged.pipelines.compare import compare as compare
    from whatchanged.pipelines.trainer_callback import TrainerCallback as TrainerCallback
    from whatchanged.results import Meaning as Meaning
    from whatchanged.results import Metric as Metric
    from whatchanged.results import Result as Result
    from whatchanged.results import read_results as read_results
    from whatchanged.training.callbacks import BenchmarkCallback as BenchmarkCallback
    from whatchanged.training.callbacks import MediationCallback as MediationCallback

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
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'whatchanged' has no attribute '{name}'")
    return getattr(import_module(f"whatchanged.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
