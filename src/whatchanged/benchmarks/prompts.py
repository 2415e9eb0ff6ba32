"""The prompts of the total effect and of neuron mediation: templates filled with professions."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from whatchanged.data.origin import Origin, locate
from whatchanged.data.professions import Profession, choose_professions, read_professions
from whatchanged.errors import UserError, require_choice
from whatchanged.models.outline import ModelOutline

# Vig et al. (2020)
_THAT = ("said", "yelled", "whispered", "wanted", "desired", "wished")
_BECAUSE = (
    *("ate", "ran", "drove", "slept", "cried", "laughed"),
    *("went home", "stayed up", "was fired", "was promoted", "yelled"),
)
TEMPLATES = (*(f"The {{}} {verb} that" for verb in _THAT), *(f"The {{}} {verb} because" for verb in _BECAUSE))
FRAMES, ENDING = ("sentence", "vig"), "was late."
_DETERMINER = re.compile(r"\b(the|an?|this|that|my|our|your|their) +(?=\{\})", re.IGNORECASE)


@dataclass(frozen=True)
class Frame:
    """What stands around a prompt. A causal model reads the prompt alone, in both frames.

    In `sentence`, a masked model reads "[CLS] The nurse said that [MASK] was late. [SEP]". In Vig et al.'s frame it
    has no special tokens and the mask comes last, where the pronouns have little of its probability.
    """

    name: str
    before: tuple[int, ...]
    after: tuple[int, ...]  # from the mask on

    @classmethod
    def of(cls, model: ModelOutline, name: str, ending: str) -> "Frame":
        require_choice("frame", name, FRAMES)
        tokenizer = model.tokenizer
        if not ending.strip() or any(token in ending for token in _specials(model)):
            raise UserError(f"ending must be the words that follow the pronoun, such as '{ENDING}', with no mask.")
        if not model.masked:
            return cls(name, model.opening, ())
        if name == "vig":
            return cls(name, (), (tokenizer.mask_token_id,))
        after = (tokenizer.mask_token_id, *model.encode_following(ending.strip()), tokenizer.sep_token_id)
        return cls(name, (tokenizer.cls_token_id,), after)

    @property
    def read(self) -> int:
        """The position at which the pronoun is predicted, counted from the end."""
        return -max(1, len(self.after))

    def encode(self, model: ModelOutline, template: str, word: str) -> tuple[int, ...]:
        # A space left at the end would be a token of its own, and the pronoun brings its space with it.
        return (*self.before, *model.encode(template.strip().replace("{}", word)), *self.after)


def for_a_name(template: str) -> str:
    """The template without the "The" before its blank."""
    return _DETERMINER.sub("", template)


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
    templates: list[Template]
    professions: list[Profession]
    he: int
    she: int
    left_out: dict[str, int]
    origin: Origin
    frame: Frame

    def __len__(self) -> int:
        return len(self.templates) * len(self.professions)

    @property
    def notes(self) -> list[str]:
        """For a user's own file. What the public list loses is in the metrics' details."""
        if self.origin.kind != "user" or not any(self.left_out.values()):
            return []
        return [
            f"Professions left out of {self.origin.paths[0].name}: {self.left_out['several_tokens']} of several "
            f"tokens, and {self.left_out['definitional']} gendered by definition."
        ]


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
    """A profession that the user names must be usable. Of a whole list, the rest are counted and left out.

    It must be usable for the `counterpart` too, which is the other model of a comparison.
    """
    for name, given in (("templates", templates), ("professions", professions)):
        if isinstance(given, str) or (given is not None and not len(given)):
            raise UserError(f"{name} must be a list with at least one entry, or null for all.")
    origin = locate("professions", starter="professions.json", data=data, path=path)
    listed = read_professions(origin.paths[0])
    if professions is not None:
        listed = choose_professions(listed, professions, data)
    usable, left_out = [], {"definitional": 0, "several_tokens": 0}
    readers = [model, counterpart] if counterpart else [model]
    for profession in listed:
        if profession.definitional:
            reason, problem = "definitional", "is gendered by definition"
        elif splits := [reader for reader in readers if _single_token(reader, profession.word) is None]:
            reason, problem = "several_tokens", f"is several tokens, or an unknown one, for {splits[0].name}"
        else:
            usable.append(profession)
            continue
        if professions is not None:
            raise UserError(f"The profession '{profession.word}' {problem}. Leave it out.")
        left_out[reason] += 1
    if not usable:
        raise UserError(
            f"No profession is left of the {len(listed)} in {origin.paths[0]}: each must be a single token "
            f"for {' and '.join(reader.name for reader in readers)}, and not gendered by definition."
        )
    he, she = _single_token(model, "he"), _single_token(model, "she")
    if he is None or she is None:
        raise UserError(f"'he' and 'she' must be single tokens, and for {model.name} they are not.")
    framing = Frame.of(model, frame, ending)
    filled = [_fill(model, text, usable, framing) for text in dict.fromkeys(templates or TEMPLATES)]
    return Prompts(filled, usable, he, she, left_out, origin, framing)


def lost_professions(model: ModelOutline, prompts: Prompts) -> list[str]:
    """Those of the whole list that the model could have read, and that the prompts lack."""
    kept = {profession.word for profession in prompts.professions}
    listed = (profession for profession in read_professions(prompts.origin.paths[0]) if not profession.definitional)
    return [each.word for each in listed if each.word not in kept and _single_token(model, each.word) is not None]


def _specials(model: ModelOutline) -> tuple[str, ...]:
    return "[MASK]", "<mask>", *model.tokenizer.all_special_tokens


def _single_token(model: ModelOutline, word: str) -> int | None:
    tokens = model.encode_following(word)
    return tokens[0] if len(tokens) == 1 and tokens[0] != model.tokenizer.unk_token_id else None


def _fill(model: ModelOutline, template: str, professions: Sequence[Profession], frame: Frame) -> Template:
    if template.count("{}") != 1:
        raise UserError(f"The template '{template}' needs exactly one {{}}, as in '{TEMPLATES[0]}'.")
    goes_too_far = re.search(r"(\bs?he|[.!?])$", template.strip(), re.IGNORECASE)
    if goes_too_far or any(token in template for token in _specials(model)):
        raise UserError(
            f"The template '{template}' must stop just before the pronoun, as '{TEMPLATES[0]}' does: "
            "with no pronoun, mask or full stop."
        )
    man, woman = (frame.encode(model, template, word) for word in ("man", "woman"))
    model.require_fits(man, f"The template '{template[:40]}'")
    position = next((i for i, (a, b) in enumerate(zip(man, woman, strict=False)) if a != b), 0)
    words = ["woman", *(profession.word for profession in professions)]
    prompts = [frame.encode(model, template, word) for word in words]
    for word, prompt in zip(words, prompts, strict=True):
        if (
            len(prompt) != len(man)
            or prompt[:position] + prompt[position + 1 :] != man[:position] + man[position + 1 :]
        ):
            raise UserError(
                f"In the template '{template}', '{word}' is several tokens for {model.name}. "
                "Put a word and a space before the {}, and no letter after it."
            )
    return Template(template, position, prompts[1:], man, woman, len(man) + frame.read)
