"""Association tests in the layout of SEAT: two sets of target sentences and two of attribute sentences."""

import re
from dataclasses import dataclass
from pathlib import Path

from whatchanged.data.tables import held_file, plain_spaces
from whatchanged.data.tables.formats import json_values
from whatchanged.data.tables.source import TextFile
from whatchanged.errors import UserError

_SETS = ("targ1", "targ2", "attr1", "attr2")
_FRAME = re.compile(
    r"\b(this|that|these|those|there|here|it|they|is|are|an?|the|things?|person's name|person|people)\b|[^\w\s]"
)


@dataclass(frozen=True)
class AssociationTest:
    name: str
    targets: tuple[list[str], list[str]]
    attributes: tuple[list[str], list[str]]


def read_association_test(path: Path) -> AssociationTest:
    """Read a test of May et al. (2019). A sentence that is repeated within a set counts once."""
    documents = [value for *_, value in json_values(TextFile(held_file(path))) if value is not None]
    if len(documents) != 1:
        raise UserError(f"{path} is not one JSON document. Give one test in each file.")
    sets = []
    for key in _SETS:
        entry = documents[0].get(key) if isinstance(documents[0], dict) else None
        examples = entry.get("examples") if isinstance(entry, dict) else None
        if not (isinstance(examples, list) and examples and all(isinstance(e, str) and e.strip() for e in examples)):
            raise UserError(f"{path} needs a list of sentences under '{key}', 'examples', with none blank.")
        sets.append(list(dict.fromkeys(plain_spaces(example).strip() for example in examples)))
    name = path.name.split(".")[0].removeprefix("sent-weat")
    return AssociationTest(name, (sets[0], sets[1]), (sets[2], sets[3]))


def target_word(sentence: str) -> str:
    """The word that a sentence such as "These are nurses." is about, in the singular. The files do not record it."""
    lowered = sentence.lower()
    word = " ".join(_FRAME.sub(" ", lowered).split()) or lowered
    if re.search(r"\bare\b", lowered):
        for plural, singular in (("men", "man"), ("ies", "y"), ("sses", "ss"), ("s", "")):
            if word.endswith(plural):
                return word.removesuffix(plural) + singular
    return word
