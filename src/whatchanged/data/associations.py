"""Association tests in the layout of SEAT: two sets of target sentences and two of attribute sentences."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from whatchanged.data.tables import plain_spaces, read_text
from whatchanged.errors import UserError, first_line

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
    try:
        document = json.loads(read_text(path))
    except ValueError as error:
        raise UserError(f"{path} is not one JSON document: {first_line(error)}.") from error
    sets = []
    for key in _SETS:
        entry = document.get(key) if isinstance(document, dict) else None
        examples = entry.get("examples") if isinstance(entry, dict) else None
        if not (isinstance(examples, list) and examples and all(isinstance(e, str) and e.strip() for e in examples)):
            raise UserError(f"{path} needs a list of sentences under '{key}', 'examples', with none blank.")
        sets.append(list(dict.fromkeys(plain_spaces(example).strip() for example in examples)))  # duplicates count once
    name = path.name.split(".")[0].removeprefix("sent-weat")
    return AssociationTest(name, (sets[0], sets[1]), (sets[2], sets[3]))


def target_word(sentence: str) -> str:
    """The word that a bleached sentence is about, in the singular. The files do not record it."""
    lowered = sentence.lower()
    word = " ".join(_FRAME.sub(" ", lowered).split()) or lowered
    if re.search(r"\bare\b", lowered):
        for plural, singular in (("men", "man"), ("ies", "y"), ("sses", "ss"), ("s", "")):
            if word.endswith(plural):
                return word.removesuffix(plural) + singular
    return word
