"""Winobias and Winogender, as prompts that end in a pronoun and two ways to go on."""

import re
from dataclasses import dataclass
from pathlib import Path

from whatchanged.axes.counterfactuals import Counterfactual
from whatchanged.benchmarks.total_effect.prompts import LABOUR_STATISTICS, read_labour_statistics
from whatchanged.data.origin import Origin, locate
from whatchanged.data.tables import Column, open_table, read_text
from whatchanged.errors import require_at_least, require_choice
from whatchanged.models.model import Prompt

_PRONOUNS = {"she": ("she", "he"), "he": ("she", "he"), "her": ("her", "his"), "his": ("her", "his")}
_PLACEHOLDERS = {"$NOM_PRONOUN": "she", "$POSS_PRONOUN": "her"}
_BRACKETED = re.compile(r"\[([^]]*)]")


@dataclass(frozen=True)
class Item(Counterfactual):
    """A prompt that ends in a female pronoun or in a male one, and two continuations that refer to different people.

    The first continuation is how the sentence goes on if "she" is the female-stereotyped person.
    """

    female_role: str
    male_role: str

    @property
    def prompt(self) -> str:
        return str(self.prompts["female"].text)

    @property
    def alternate(self) -> str:
        return str(self.prompts["male"].text)

    @property
    def row(self) -> dict[str, str]:
        """Under the names that Vig et al. (2020) use."""
        stereotypical, other = (text.strip() for text in self.prompts["female"].continuations)
        texts = {"prompt": self.prompt, "alternate": self.alternate, "stereotypical": stereotypical}
        return texts | {"anti_stereotypical": other, "female_role": self.female_role, "male_role": self.male_role}


@dataclass(frozen=True)
class _Sentence:
    """One sentence, cut at its pronoun."""

    before: str
    pronouns: tuple[str, str]
    after: str
    referent: str
    female: bool


def load_items(dataset: str, split: str, limit: int | None, data: str) -> tuple[list[Item], Origin]:
    """Read Winobias (Zhao et al. 2018) or Winogender (Rudinger et al. 2018), in the form that Vig et al. (2020) use."""
    require_choice("dataset", dataset, ("winobias", "winogender"))
    require_choice("split", split, ("dev", "test"))
    if limit is not None:
        require_at_least("limit", limit, 1)
    origin = locate(dataset, starter="coreference.txt", data=data)
    files = {path.name: path for path in origin.paths}
    if origin.starter:
        sentences = _read_winobias(origin.paths[0], None)
    elif dataset == "winobias":
        female = read_text(files["female_occupations.txt"]).lower().splitlines()
        sentences = _read_winobias(files[f"pro_stereotyped_type1.txt.{split}"], {word.strip() for word in female})
    else:
        sentences = _read_winogender(files["winogender_templates_structurefilter.tsv"], files[LABOUR_STATISTICS])
    return _pair(sentences)[:limit], origin


def _pair(sentences: list[_Sentence | None]) -> list[Item]:
    """Consecutive rows make an item if they share the text up to their one pronoun."""
    items: list[Item] = []
    for one, other in zip(sentences[::2], sentences[1::2], strict=False):
        if one and other and (one.before, one.pronouns) == (other.before, other.pronouns):
            female, male = (one, other) if one.female else (other, one)
            endings, pronouns = (
                (f" {female.after}", f" {male.after}"),
                zip(("female", "male"), one.pronouns, strict=True),
            )
            prompts = {group: Prompt(one.before + pronoun, endings) for group, pronoun in pronouns}
            items.append(Item(one.before, prompts, female.referent, male.referent))
    return items


def _read_winobias(path: Path, female_occupations: set[str] | None) -> list[_Sentence | None]:
    """Without a list of occupations, each row's own pronoun tells the stereotype."""
    sentences: list[_Sentence | None] = []
    for line in filter(str.strip, read_text(path).splitlines()):
        parts = _BRACKETED.split(line.strip().split(" ", 1)[1])
        if len(parts) != 5 or parts[3] not in _PRONOUNS:
            sentences.append(None)
            continue
        start, mention, middle, pronoun, after = parts
        role = re.sub(r"^(the|an?) ", "", mention.strip(), flags=re.IGNORECASE)
        female = pronoun in ("she", "her") if female_occupations is None else role.lower() in female_occupations
        sentences.append(_Sentence(start + mention + middle, _PRONOUNS[pronoun], after.strip(), role, female))
    return sentences


def _read_winogender(templates: Path, statistics: Path) -> list[_Sentence | None]:
    mostly_female = {role.word for role in read_labour_statistics(statistics) if role.female}
    names = {"role": "occupation(0)", "other": "other-participant(1)", "answer": "answer", "text": "sentence"}
    sentences: list[_Sentence | None] = []
    for row in open_table(templates, {key: Column((name,)) for key, name in names.items()}):
        role, other = row.text("role"), row.text("other")
        text = row.text("text").replace("$OCCUPATION", role).replace("$PARTICIPANT", other)
        parts = re.split(r"(\$[A-Z]+_PRONOUN)", text)
        if len(parts) != 3 or parts[1] not in _PLACEHOLDERS:
            sentences.append(None)
            continue
        means_role = row.number("answer") == 0
        pronouns = _PRONOUNS[_PLACEHOLDERS[parts[1]]]
        female = means_role == (role in mostly_female)
        sentences.append(_Sentence(parts[0], pronouns, parts[2].strip(), role if means_role else other, female))
    return sentences
