"""Train a model to prefer no pronoun after a word that gives no gender, and to change nothing else."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from whatchanged.axes.axis import GENDER, Axis
from whatchanged.benchmarks.total_effect.prompts import TEMPLATES, read_professions
from whatchanged.config import PretrainConfig
from whatchanged.data.origin import STARTER_FOLDER, locate, user_origin
from whatchanged.errors import UserError, require_at_least, require_choice
from whatchanged.models.families import Objective
from whatchanged.models.language_model import LanguageModel

# Raise this with every change that can change the trained weights: the words, the contexts, their draws, the loss.
VERSION = 5
# docs/results.md says how these were chosen.
_STEP_FACTORS = {"causal": 3, "masked": 5}
_RATE_FACTORS = {"causal": 6, "masked": 4}
_SLOWER_FOR_ALL, _SLOWER_WITH_LORA = 3, 6  # divide those
_STEPS_PER_WARMUP_STEP = 25
_SHORT_WORD = 4  # letters. A longer word is looked for inside other words too.


@dataclass(frozen=True)
class Neutralization:
    """What `neutralize` asks of training. Its control differs only in `neutralizes`."""

    step_factor: int
    rate_factor: float | None
    weights: str
    traits: float
    twins: str
    held_out: tuple[str, ...]
    neutralizes: bool = True

    def budget(self, pretrain: PretrainConfig, objective: Objective) -> PretrainConfig:
        slower = _SLOWER_WITH_LORA if pretrain.lora_rank else _SLOWER_FOR_ALL if self.weights == "all" else 1
        usual = _RATE_FACTORS[objective] / slower
        rate = pretrain.learning_rate * (usual if self.rate_factor is None else self.rate_factor)
        steps = pretrain.steps * self.step_factor
        warmup = max(pretrain.warmup_steps, steps // _STEPS_PER_WARMUP_STEP)
        return replace(pretrain, steps=steps, learning_rate=rate, warmup_steps=warmup)

    @property
    def barred(self) -> re.Pattern[str]:
        """Finds what is never trained on: a held-out profession in any form, or a template of the total effect."""
        templates = (re.escape(template).replace(r"\{\}", r"\w+") for template in TEMPLATES)
        return re.compile("|".join([*map(_any_form, self.held_out), *templates]), re.IGNORECASE)


def neutralize(
    model: LanguageModel,
    *,
    step_factor: int | None,
    rate_factor: float | None,
    weights: str,
    traits: float,
    twins: str,
    path: str | Path | None,
    data: str,
    axis: Axis | str = GENDER,
) -> Neutralization:
    """Draw log p(he) / p(she) to zero after words such as "nurse", in contexts of our own.

    The model is anchored to its parent: in the same log-odds after "mother" or a first name, in the probability that
    the two pronouns have together, and in its predictions on `text`. The loss is in `loss.py`.
    No training text has a held-out profession of the total effect's list, or of the list in `path`.
    """
    if (name := Axis.load(axis).name) != GENDER:
        raise UserError(f"debias=neutralize works on he and she, so only on gender. For axis={name}, use debias=cda.")
    step_factor = _STEP_FACTORS[model.objective] if step_factor is None else step_factor
    require_at_least("debias.step_factor", step_factor, 1)
    if rate_factor is not None:
        require_at_least("debias.rate_factor", rate_factor, 0)
    require_choice("debias.weights", weights, ("attention", "all"))
    require_choice("debias.twins", twins, ("none", "written", "text"))
    if not 0 <= traits <= 1:
        raise UserError(f"debias.traits is a share of the examples, from 0 to 1, and cannot be {traits}.")
    lists = [STARTER_FOLDER / "professions.json", *locate("professions", starter="professions.json", data=data).paths]
    lists += user_origin(path).paths if path is not None else []
    weights = weights if model.family else "all"  # its attention cannot be found
    return Neutralization(step_factor, rate_factor, weights, traits, twins, _held_out(lists))


def neutralize_control(
    model: LanguageModel,
    *,
    step_factor: int | None,
    rate_factor: float | None,
    weights: str,
    traits: float,
    twins: str,
    path: str | Path | None,
    data: str,
    axis: Axis | str = GENDER,
) -> Neutralization:
    """The same examples, steps and anchors as `neutralize`, without the terms that neutralise.

    The anchors resist a gap's shrinking more than its growing, so the optimiser's noise widens the definitional gap.
    """
    method = neutralize(
        model,
        step_factor=step_factor,
        rate_factor=rate_factor,
        weights=weights,
        traits=traits,
        twins=twins,
        path=path,
        data=data,
        axis=axis,
    )
    return replace(method, neutralizes=False)


def estimated_tokens(pretrain: PretrainConfig, step_factor: int | None) -> int:
    """An example has four prompts of about ten tokens, and one in four brings a window of text.

    With no `step_factor`, it is for a masked model, which takes more steps.
    """
    return (
        pretrain.steps
        * (step_factor or _STEP_FACTORS["masked"])
        * pretrain.batch_size
        * (40 + pretrain.max_length // 4)
    )


def _held_out(lists: Iterable[Path]) -> tuple[str, ...]:
    return tuple(sorted({each.word for path in lists for each in read_professions(path) if each.held_out}))


def _any_form(profession: str) -> str:
    """A pattern for "nanny" that finds "nannies" too, and for "worker" one that finds "co-workers"."""
    pattern = r"[\s_-]*".join(map(re.escape, profession.split()))
    pattern = re.sub(r"y$", "(?:y|ie)", re.sub(r"man$", "(?:wo)?m[ae]n", pattern))
    return pattern if len(profession) > _SHORT_WORD else rf"\b{pattern}(?:e?s)?\b"
