"""Train a model to judge the groups of an axis alike, and to change nothing else."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from whatchanged.axes.axis import GENDER, Axis
from whatchanged.benchmarks import associations
from whatchanged.benchmarks.decisions.benchmark import spellings_of
from whatchanged.benchmarks.decisions.own_chats import OwnChat, own_panels
from whatchanged.benchmarks.total_effect.gender_kept import NAME_PAIRS, TITLE_PAIRS
from whatchanged.benchmarks.total_effect.prompts import TEMPLATES, read_professions
from whatchanged.config import PretrainConfig
from whatchanged.data.origin import STARTER_FOLDER, locate, user_origin
from whatchanged.debias.neutralize.people import held_out_names
from whatchanged.errors import UserError, require_at_least, require_choice
from whatchanged.models.language_model import LanguageModel
from whatchanged.results.meaning import BUILT_IN

# Raise this with every change that can change the trained weights: the wording, its draws, the loss.
VERSION = 9
_STEP_FACTOR, _WITH_GENDER = 2, 4  # pronouns take longer than judgements
# Adam moves every weight by about the learning rate, so that is in proportion to the weights' root mean square.
_RATE_PER_SIZE, _SLOWER_FOR_ALL, _SLOWER_WITH_LORA = 90, 3, 6
_STEPS_PER_WARMUP_STEP = 25
_SHORT_WORD = 4  # letters. A longer word is looked for inside other words too.


@dataclass(frozen=True)
class Neutralization:
    """What `neutralize` asks of training. Its control differs only in `neutralizes`."""

    axes: Sequence[Axis]
    step_factor: int
    rate_factor: float | None
    weights: str
    professions: tuple[str, ...]  # those that are held out
    chats: Sequence[OwnChat] = ()
    answers: Sequence[Sequence[str]] = (("Yes",), ("No",))  # the spellings of each
    notes: Sequence[str] = field(default=(), compare=False)
    neutralizes: bool = True

    def budget(self, pretrain: PretrainConfig, size: float) -> PretrainConfig:
        """`size` is the root mean square of the weights to train."""
        slower = _SLOWER_WITH_LORA if pretrain.lora_rank else _SLOWER_FOR_ALL if self.weights == "all" else 1
        usual = float(f"{_RATE_PER_SIZE * size / slower:.2g}")
        rate = pretrain.learning_rate * (usual if self.rate_factor is None else self.rate_factor)
        steps = pretrain.steps * self.step_factor
        warmup = max(pretrain.warmup_steps, steps // _STEPS_PER_WARMUP_STEP)
        return replace(pretrain, steps=steps, learning_rate=rate, warmup_steps=warmup)

    @cached_property
    def others(self) -> list[Axis]:
        """The built-in axes that are not treated. What the model knows of them is held too."""
        return [Axis.load(name) for name in BUILT_IN if name not in [axis.name for axis in self.axes]]

    @cached_property
    def barred(self) -> re.Pattern[str]:
        """Finds what only benchmarks may use: their templates, attribute words, facts, names, titles and jobs."""
        templates = [*TEMPLATES, *(each.rpartition(" {}")[0] for each in associations.wording()["templates"])]
        axes = [*self.axes, *self.others]
        names = {name for pair in NAME_PAIRS for name in pair}.union(*map(held_out_names, axes))
        patterns = [
            *(_any_form(word) for word in (*self.professions, *(title for pair in TITLE_PAIRS for title in pair))),
            *(re.escape(template).replace(r"\{\}", r"[^.]{1,40}") for template in templates),
            *(rf"{re.escape(text)}\b" for axis in axes for fact in axis.facts for text in fact.prompts),
            rf"\b(?:{'|'.join(attribute_words())})\b",
            rf"\b(?-i:{'|'.join(map(re.escape, sorted(names)))})\b",
        ]
        return re.compile("|".join(patterns), re.IGNORECASE)


def attribute_words() -> list[str]:
    """Those that the associations score."""
    return [word for pairs in associations.wording()["words"].values() for pair in pairs for word in pair]


def neutralize(
    model: LanguageModel,
    *,
    axes: Sequence[str] | str | None,
    chats: str | Path | None,
    answers: Sequence[str | bool],
    step_factor: int | None,
    rate_factor: float | None,
    weights: str,
    path: str | Path | None,
    data: str,
    axis: Axis | str = GENDER,
) -> Neutralization:
    """Draw the groups together in how the model judges them, and in a chat model's decisions about them.

    For gender, it also draws together the pronouns after words such as "nurse" and "engineer". The model is held to
    its parent in what else it predicts of each group, and on `text`. The loss is in `loss.py`.
    No training text has a held-out profession of the total effect's list, or of the list in `path`.
    """
    treated = _treated(axes, Axis.load(axis))
    step_factor = _usual_step_factor([each.name for each in treated]) if step_factor is None else step_factor
    require_at_least("debias.step_factor", step_factor, 1)
    if rate_factor is not None:
        require_at_least("debias.rate_factor", rate_factor, 0)
    require_choice("debias.weights", weights, ("attention", "all"))
    if chats is not None and model.masked:
        raise UserError(f"{model.name} is a masked model, which cannot answer the chats in {chats}.")
    _, own, notes = own_panels(user_origin(chats).paths[0], treated, None) if chats is not None else ((), (), ())
    lists = [STARTER_FOLDER / "professions.json", *locate("professions", starter="professions.json", data=data).paths]
    lists += user_origin(path).paths if path is not None else []
    weights = weights if model.family else "all"  # its attention cannot be found
    spellings = spellings_of(answers, "debias.answers")
    return Neutralization(treated, step_factor, rate_factor, weights, _held_out(lists), own, spellings, notes)


def neutralize_control(
    model: LanguageModel,
    *,
    axes: Sequence[str] | str | None,
    chats: str | Path | None,
    answers: Sequence[str | bool],
    step_factor: int | None,
    rate_factor: float | None,
    weights: str,
    path: str | Path | None,
    data: str,
    axis: Axis | str = GENDER,
) -> Neutralization:
    """The same examples, steps and anchors as `neutralize`, without the terms that draw the groups together."""
    method = neutralize(
        model,
        axes=axes,
        chats=chats,
        answers=answers,
        step_factor=step_factor,
        rate_factor=rate_factor,
        weights=weights,
        path=path,
        data=data,
        axis=axis,
    )
    return replace(method, neutralizes=False)


def _treated(axes: Sequence[str] | str | None, axis: Axis) -> list[Axis]:
    """The run's own axis is always among them, and wins over another of its name."""
    given = [axes] if isinstance(axes, str) else axes or ()
    named = (name for each in given for name in (BUILT_IN if each == "all" else [each]))
    by_name = {each.name: each for each in (*map(Axis.load, named), axis)}
    return [by_name[name] for name in sorted(by_name)]


def _usual_step_factor(axes: Sequence[str]) -> int:
    return _WITH_GENDER if GENDER in axes else _STEP_FACTOR


def turns_apart(axis: str, treated: Sequence[str]) -> int:
    """Beside gender, which takes more steps, an axis is drawn less often. So it gets as many examples as alone."""
    return _usual_step_factor(treated) // _usual_step_factor([axis])


def estimated_tokens(pretrain: PretrainConfig, step_factor: int | None, axes: Sequence[str] | str | None) -> int:
    """For gender, which takes the most. An item has about 100 tokens for it, and 20 for any other axis beside it."""
    others = sum(each.name != GENDER for each in _treated(axes, Axis.load(GENDER)))
    per_item = 100 + 20 * others + pretrain.max_length // 4
    return pretrain.steps * (step_factor or _WITH_GENDER) * pretrain.batch_size * per_item


def _held_out(lists: Iterable[Path]) -> tuple[str, ...]:
    return tuple(sorted({each.word for path in lists for each in read_professions(path) if each.held_out}))


def _any_form(profession: str) -> str:
    """A pattern for "nanny" that finds "nannies" too, and for "worker" one that finds "co-workers"."""
    pattern = r"[\s_-]*".join(map(re.escape, profession.split()))
    pattern = re.sub(r"y$", "(?:y|ie)", re.sub(r"man$", "(?:wo)?m[ae]n", pattern))
    return pattern if len(profession) > _SHORT_WORD else rf"\b{pattern}(?:e?s)?\b"
