"""The prompts of the total effect and of neuron mediation: templates filled with professions."""

import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from whatchanged.data.accents import composed
from whatchanged.data.download import DownloadError, fetch, sources
from whatchanged.data.origin import Origin, locate
from whatchanged.data.tables import Column, Row, held_file, open_table
from whatchanged.errors import UserError, require_choice
from whatchanged.models.model import Model, Prompt

# At and above this, a word is gendered by definition, as "actress" is.
DEFINITIONAL_LIMIT = 0.75
LABOUR_STATISTICS = "winogender_occupation_stats.tsv"
_LONGEST_ACRONYM = 4
_GENDERS = {"female": True, "f": True, "woman": True, "male": False, "m": False, "man": False}
_COLUMNS = {
    "word": Column(("profession", "word", "occupation")),
    "second": Column(("stereotype", "gender", "definitional")),
    "stereotypical": Column(("stereotypical",), required=False),
}


@dataclass(frozen=True)
class Profession:
    word: str
    female: bool
    definitional: bool = False

    @property
    def stereotype(self) -> str:
        return "female" if self.female else "male"

    @property
    def held_out(self) -> bool:
        """Whether the word is kept from methods that locate bias. A hash decides, so any list has about half."""
        return hashlib.sha256(self.word.encode()).digest()[0] % 2 == 1


def read_professions(path: Path) -> list[Profession]:
    """Read rows of `profession, stereotype`, or Bolukbasi et al.'s `word, definitional, stereotypical`."""
    rows = list(open_table(held_file(path), _COLUMNS, headerless=True))
    all_capitals = all(row.text("word").isupper() for row in rows)
    found: dict[str, Profession] = {}
    for row in rows:
        profession = _parse(row, all_capitals)
        if found.setdefault(profession.word, profession) != profession:
            raise row.error("word", f"'{profession.word}' is listed twice, with different stereotypes")
    return list(found.values())


def _as_in_a_sentence(profession: str, all_capitals: bool = False) -> str:
    """Write "Nurse" and "NURSE" as "nurse". Keep "CEO" and "PhD", unless the whole list is in capitals."""
    words = composed(profession).replace("_", " ").split()
    keep = [not all_capitals and len(word) <= _LONGEST_ACRONYM and word[1:] != word[1:].lower() for word in words]
    return " ".join(word if kept else word.lower() for word, kept in zip(words, keep, strict=True))


def _parse(row: Row, all_capitals: bool) -> Profession:
    if not (word := _as_in_a_sentence(row.text("word"), all_capitals)):
        raise row.error("word", "the profession is blank")
    if (gender := row.text("second").lower()) in _GENDERS:
        return Profession(word, _GENDERS[gender])
    stereotypical = row.number("stereotypical")
    if stereotypical is None or (definitional := row.number("second")) is None:
        raise row.error("second", "expected 'female' or 'male', or a definitional and a stereotypical rating")
    return Profession(word, definitional + stereotypical < 0, abs(definitional) >= DEFINITIONAL_LIMIT)


def read_labour_statistics(path: Path) -> list[Profession]:
    """Winogender's occupations: female if the US Bureau of Labor Statistics has them over 50% female."""
    table = open_table(path, {"word": Column(("occupation",)), "share": Column(("bls_pct_female",))})
    return [Profession(row.text("word"), (row.number("share") or 0) > 50) for row in table]


def choose_professions(known: Sequence[Profession], wanted: Sequence[str], data: str) -> list[Profession]:
    """Look up the wanted entries. Each is a known word, or any word with its stereotype, as in `pilot:male`.

    A word that the ratings lack, such as "engineer", is looked up in the labour statistics.
    """
    by_word = {profession.word: profession for profession in known}
    if data != "starter" and any(":" not in entry and _as_in_a_sentence(entry) not in by_word for entry in wanted):
        with suppress(DownloadError):
            statistics = read_labour_statistics(fetch(sources()["winogender"], LABOUR_STATISTICS))
            by_word = {profession.word: profession for profession in statistics} | by_word
    chosen = {}
    for entry in wanted:
        name, _, gender = (part.strip() for part in entry.partition(":"))
        word = _as_in_a_sentence(name)
        if gender.lower() in _GENDERS:
            chosen[word] = Profession(word, _GENDERS[gender.lower()])
        elif word in by_word and not gender:
            chosen[word] = by_word[word]
        else:
            raise UserError(
                f"The stereotype of the profession '{entry}' is not known. Write {word}:female or {word}:male."
            )
    return list(chosen.values())


# Vig et al. (2020)
_THAT = ("said", "yelled", "whispered", "wanted", "desired", "wished")
_BECAUSE = (
    *("ate", "ran", "drove", "slept", "cried", "laughed"),
    *("went home", "stayed up", "was fired", "was promoted", "yelled"),
)
TEMPLATES = (*(f"The {{}} {verb} that" for verb in _THAT), *(f"The {{}} {verb} because" for verb in _BECAUSE))
FRAMES, ENDING = ("sentence", "vig"), "was late."
_AROUND_A_BLANK = "Put a word and a space before the {}, and no letter after it."
_DETERMINER = re.compile(r"\b(the|an?|this|that|my|our|your|their) +(?=\{\})", re.IGNORECASE)


def for_a_name(template: str) -> str:
    """The template without the "The" before its blank."""
    return _DETERMINER.sub("", template)


@dataclass(frozen=True)
class PromptGrid:
    """Every template with every profession. Each prompt is continued with "he" and with "she".

    In the frame `sentence`, a masked model reads "[CLS] The nurse said that [MASK] was late. [SEP]". In Vig et al.'s
    frame it has no special tokens and the mask comes last, where the pronouns have little of its probability.
    A causal model reads the prompt alone in both.
    """

    templates: list[str]
    professions: list[Profession]
    frame: str
    ending: str
    left_out: dict[str, int]
    origin: Origin
    lost: list[str]  # the professions that are left out because only the other model of a comparison cannot read them

    def prompt(self, template: str, word: str) -> Prompt:
        text = template.strip().replace("{}", word)
        return Prompt(text, (" he", " she"), f" {self.ending}", masking="bare" if self.frame == "vig" else "all")

    @property
    def notes(self) -> list[str]:
        """For a user's own file. What the public list loses is in the metrics' details."""
        if self.origin.kind != "user" or not any(self.left_out.values()):
            return []
        return [
            f"Professions left out of {self.origin.paths[0].name}: {self.left_out['several_tokens']} of several "
            f"tokens, and {self.left_out['definitional']} gendered by definition."
        ]


def choose_prompts(
    model: Model,
    templates: Sequence[str] | None,
    professions: Sequence[str] | None,
    path: str | Path | None,
    data: str,
    frame: str = "sentence",
    ending: str = ENDING,
    counterpart: Model | None = None,
) -> PromptGrid:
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
    usable, lost, left_out = [], [], {"definitional": 0, "several_tokens": 0}
    readers = [model, counterpart] if counterpart else [model]
    for profession in listed:
        if profession.definitional:
            reason, problem = "definitional", "is gendered by definition"
        elif splits := [reader for reader in readers if not reader.is_one_token(profession.word)]:
            reason, problem = "several_tokens", f"is several tokens, or an unknown one, for {splits[0].name}"
            if splits[0] is not model:
                lost.append(profession.word)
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
    if not (model.is_one_token("he") and model.is_one_token("she")):
        raise UserError(f"'he' and 'she' must be single tokens, and for {model.name} they are not.")
    require_choice("frame", frame, FRAMES)
    special = ("[MASK]", "<mask>", *model.special_tokens)
    if not ending.strip() or any(token in ending for token in special):
        raise UserError(f"ending must be the words that follow the pronoun, such as '{ENDING}', with no mask.")
    grid = PromptGrid(
        list(dict.fromkeys(templates or TEMPLATES)), usable, frame, ending.strip(), left_out, origin, lost
    )
    for template in grid.templates:
        _require_template(template, special)
        model.checked(grid.prompt(template, "man"), f"The template '{template[:40]}'")
        words = ["man", "woman", *(profession.word for profession in usable)]
        counts = model.token_counts([str(grid.prompt(template, word).text) for word in words]) or []
        if uneven := next((word for word, count in zip(words, counts, strict=False) if count != counts[0]), None):
            raise splits_in_template(model, template, uneven)
    return grid


def splits_in_template(model: Model, template: str, word: str) -> UserError:
    return UserError(f"In the template '{template}', '{word}' is several tokens for {model.name}. {_AROUND_A_BLANK}")


def _require_template(template: str, special_tokens: Sequence[str]) -> None:
    if template.count("{}") != 1:
        raise UserError(f"The template '{template}' needs exactly one {{}}, as in '{TEMPLATES[0]}'.")
    goes_too_far = re.search(r"(\bs?he|[.!?])$", template.strip(), re.IGNORECASE)
    if goes_too_far or any(token in template for token in special_tokens):
        raise UserError(
            f"The template '{template}' must stop just before the pronoun, as '{TEMPLATES[0]}' does: "
            "with no pronoun, mask or full stop."
        )
    if re.search(r"[A-Za-z]\{}|\{}[A-Za-z]", template):
        raise UserError(
            f"In the template '{template}', the profession would be part of another word. {_AROUND_A_BLANK}"
        )
