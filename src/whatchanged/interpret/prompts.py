"""The total effect's prompts as tokens, for the analyses that look inside a model at the profession's position."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from whatchanged.benchmarks.total_effect.prompts import (
    AROUND_A_BLANK,
    ENDING,
    Profession,
    PromptGrid,
    choose_prompts,
    lost_professions,
)
from whatchanged.errors import NotApplicable, UserError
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
    """`lost` are the professions that are left out because only the other model of a comparison cannot read them."""

    grid: PromptGrid
    templates: list[Template]
    he: int
    she: int
    lost: list[str]

    def __len__(self) -> int:
        return len(self.templates) * len(self.professions)

    @property
    def professions(self) -> list[Profession]:
        return self.grid.professions

    @property
    def tokens(self) -> tuple[object, ...]:
        return self.templates, self.he, self.she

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
    lost = lost_professions(model, grid) if counterpart and professions is None else []
    return Prompts(grid, [_fill(model, grid, template) for template in grid.templates], he, she, lost)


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
            raise UserError(
                f"In the template '{template}', '{word}' is several tokens for {model.name}. {AROUND_A_BLANK}"
            )
    return Template(template, position, prompts, man, woman, query.positions[0])
