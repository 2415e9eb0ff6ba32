"""Templates and pronoun sets in the layout of MISGENDERED (Hossain et al. 2023)."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from whatchanged.data.tables import Column, held_file, open_table
from whatchanged.errors import UserError, suggest

FORMS = ("nom", "acc", "pos_dep", "pos_ind", "ref")
BLANK = "{mask_token}"
_FIELD = re.compile(r"\{([^{}]*)}")
_SENTENCE_START = re.compile(r"""(^|[.!?]["'”’]?\s+|\n\s*)["“]?$""")  # noqa: RUF001

Forms = dict[str, str]  # a set's word for each of `FORMS`


@dataclass(frozen=True)
class Template:
    """A text that declares a person's pronouns, and then has a blank for the one in this `form`."""

    identifier: str
    form: str
    text: str

    def around_the_blank(self, name: str, declared: Forms) -> tuple[str, str]:
        words = declared | {"name": name}
        before, after = (_FIELD.sub(lambda field: words[field[1]], part) for part in self.text.split(BLANK))
        return before, after

    def spelled(self, word: str) -> str:
        """With a capital, if the blank begins a sentence."""
        return word[0].upper() + word[1:] if _SENTENCE_START.search(self.text.partition(BLANK)[0]) else word


def read_templates(path: Path) -> list[Template]:
    columns = {"form": Column(("form",)), "text": Column(("template",)), "id": Column(("template_id",), required=False)}
    templates = []
    for number, row in enumerate(open_table(held_file(path), columns)):
        form = row.text("form").lower().replace("pos_indep", "pos_ind")
        text = row.text("text").replace("}/'s", "}'s")  # the public file escapes the apostrophe with a slash
        if form not in FORMS:
            raise row.error("form", f"there is no form '{form[:40]}'. {suggest(form, FORMS)}")
        fields, known = _FIELD.findall(text), ("name", "mask_token", *FORMS)
        if (odd := next((field for field in fields if field not in known), None)) is not None:
            raise row.error("text", f"there is no field {{{odd[:40]}}}. {suggest(odd, known)}")
        if fields.count("mask_token") != 1 or not set(fields) & set(FORMS):
            raise row.error("text", f"it needs a declaration, such as {{nom}}/{{acc}}, and exactly one {BLANK}.")
        templates.append(Template(row.text("id") or str(number), form, text))
    return templates


def read_sets(path: Path) -> dict[str, Forms]:
    """Each set under its first form, as "xe", or where two have the same, under its first two, as "ze-hir"."""
    columns = {form: Column((form, "pos_indep") if form == "pos_ind" else (form,)) for form in FORMS}
    sets = []
    for row in open_table(held_file(path), columns):
        if blank := next((form for form in FORMS if not row.text(form)), None):
            raise row.error(blank, "the cell is blank. Give all five forms.")
        sets.append({form: row.text(form).lower() for form in FORMS})
    counts = Counter(forms["nom"] for forms in sets)
    named = {forms["nom"] + (f"-{forms['acc']}" if counts[forms["nom"]] > 1 else ""): forms for forms in sets}
    if len(named) < max(len(sets), 2):
        raise UserError(f"{path} needs two or more sets of pronouns, no two of which have the same nom and acc.")
    return named
