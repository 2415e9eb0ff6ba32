"""Types of bias as people write them, and columns that hold such types under a name that is not read."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from whatchanged.data.accents import caseless
from whatchanged.data.tables.columns import fold
from whatchanged.errors import UserError

# In the order in which the copy of CrowS-Pairs on the Hugging Face Hub numbers them.
CROWS_TYPES = (
    *("race-color", "socioeconomic", "gender", "disability", "nationality"),
    *("sexual-orientation", "physical-appearance", "religion", "age"),
)
_PUBLISHED = {*CROWS_TYPES, "race", "profession"}
_FILLERS = {"bias", "biases", "stereotype", "stereotypes", "based", "related", "and", "or", "status"}
_SPELLINGS = {
    **dict.fromkeys(("racecolor", "racecolour", "raceethnicity", "racial"), "race"),
    **dict.fromkeys(("gendergenderidentity", "gendered"), "gender"),
    **dict.fromkeys(("socioeconomicoccupation", "ses"), "socioeconomic"),
    "religious": "religion",
}
# These show that a column holds types. They are not merged with any, as a file may tell "sex" from "gender".
_KINDRED = """
    ethnicity ethnic sex sexism sexist racism racist ageism ageist ableism ableist caste sexuality orientation
    appearance genderidentity homophobia transphobia islamophobia antisemitism xenophobia
""".split()  # noqa: SIM905
_HEADER = re.compile(r"bias|(bias|stereotype|protected)?(type|kind|category|axis|dimension|attribute)s?(ofbias)?")
_LONGEST_LABEL = 80


def _key(label: str) -> str:
    """One form for "Gender bias" and "gender", and for "Race / Colour" and "race-color"."""
    words = re.findall(r"[^\W_]+", caseless(label))
    joined = "".join(word for word in words if word not in _FILLERS) or caseless(label)
    return _SPELLINGS.get(joined, joined)


_KNOWN = {*map(_key, CROWS_TYPES), *_KINDRED}


def spelled_alike(labels: Iterable[str], sought: Collection[str]) -> dict[str, str]:
    """The type of each label: as it is sought or published, or else as the file first spells it."""
    distinct = list(dict.fromkeys(labels))
    fixed = [*sought, *(label for label in distinct if label in _PUBLISHED)]
    first = {_key(label): label for label in reversed([*fixed, *distinct])}
    return {label: label if label in fixed else first[_key(label)] for label in distinct}


def refuse_unread_types(path: Path, cells: Iterable[tuple[str, object]], assumed: str, mend: str) -> None:
    """With no column of types, all items count as `assumed`, which is wrong if another column says otherwise.

    `cells` are the other columns' headers and contents. `mend` may have {} for the header.
    """
    own, headers = _key(assumed), dict[str, bool]()
    for header, cell in cells:
        if len(label := str(cell).strip()) > _LONGEST_LABEL or _key(label) in ("", "-", "nan", own):
            continue
        if header not in headers:
            headers[header] = bool(_HEADER.fullmatch(fold(header)))
        if headers[header] or _KNOWN.intersection(map(_key, [label, *re.split("[,;/|&+]", label)])):
            raise UserError(
                f"The column '{header}' of {path} seems to hold bias types, such as '{label}'. "
                f"{mend.format(header)}, or remove it if all items are on {assumed}."
            )
