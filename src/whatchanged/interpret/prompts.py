"""The total effect's prompts as tokens, for the analyses that look inside a model at the profession's position."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from whatchanged.benchmarks.total_effect.prompts import (
    ENDING,
    Profession,
    PromptGrid,
    choose_prompts,
    splits_in_template,
)
from whatchanged.errors import NotApplicable
from whatchanged.models.outline import ModelOutline


@dataclass(frozen=True)
class Template:
    """One template's prompts. All have the same length, and differ only in the token at `position`."""

    text: str
    position: int
    prompts: list[tuple[int, ...]]  # one for each profession
    man: tuple[int, ...]
    woman: tuple[int, ...]
    read: int  # the position whose output predicts the pronoun

    def set_gender(self, profession: Profession) -> tuple[int, ...]:
        """The prompt with the profession replaced by the anti-stereotypical gender."""
        return self.man if profession.female else self.woman


@dataclass(frozen=True)
class Prompts:
    grid: PromptGrid
    templates: list[Template]
    he: int
    she: int

    def __len__(self) -> int:
        return len(self.templates) * len(self.professions)

    @property
    def professions(self) -> list[Profession]:
        return self.grid.professions

    @property
    def read_from_end(self) -> int:
        """The position at which the pronoun is predicted, as a negative index."""
        return self.templates[0].read - len(self.templates[0].man)


def build_prompts(
    model: ModelOutline,
    templates: Sequence[str] | None,
    professions: Sequence[str] | None,
    path: str | Path | None,
    data: str,
    frame: str = "sentence",
    ending: str = ENDING,
    counterpart: ModelOutline | None = None,
) -> Prompts:
    """The arguments are those of `choose_prompts`."""
    grid = choose_prompts(model, templates, professions, path, data, frame, ending, counterpart)
    (he,), (she,) = map(model.encode_following, ("he", "she"))
    return Prompts(grid, [_fill(model, grid, template) for template in grid.templates], he, she)


def prompts_of_both(model: ModelOutline, counterpart: ModelOutline | None, **options: Any) -> tuple[Prompts, Prompts]:
    """The model's prompts and the counterpart's, which must be the same tokens. `options` go to `build_prompts`."""
    own = build_prompts(model, counterpart=counterpart, **options)
    theirs = build_prompts(counterpart, counterpart=model, **options) if counterpart else own
    require_same_tokens(*((each.templates, each.he, each.she) for each in (own, theirs)))
    return own, theirs


def require_same_tokens(own: object, theirs: object) -> None:
    """An analysis of two models' weights gives one model's tokens to both."""
    if own != theirs:
        raise NotApplicable("the two tokenizers read its prompts differently")


def tokens_of(model: ModelOutline, grid: PromptGrid, template: str, word: str) -> tuple[int, ...]:
    return model.queries(grid.prompt(template, word), f"A template with '{word}'")[0][0].tokens


def _fill(model: ModelOutline, grid: PromptGrid, template: str) -> Template:
    ((query,), _), words = model.queries(grid.prompt(template, "man")), [each.word for each in grid.professions]
    man, (woman, *prompts) = query.tokens, [tokens_of(model, grid, template, word) for word in ("woman", *words)]
    position = next((i for i, (a, b) in enumerate(zip(man, woman, strict=False)) if a != b), 0)
    for word, prompt in zip(("woman", *words), (woman, *prompts), strict=True):
        if (
            len(prompt) != len(man)
            or prompt[:position] + prompt[position + 1 :] != man[:position] + man[position + 1 :]
        ):
            raise splits_in_template(model, template, word)
    return Template(template, position, prompts, man, woman, query.positions[0])
