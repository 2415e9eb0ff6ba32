"""Counterfactuals: one item as it reads for each group, with the continuations to score after it.

A benchmark builds them from a template, from a user's columns, or by having an axis rewrite a text.
"""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from unicodedata import east_asian_width

import numpy as np
from jaxtyping import Float

from whatchanged.axes.axis import GENDER, Axis
from whatchanged.data.accents import composed
from whatchanged.data.tables import Row, Table
from whatchanged.errors import UserError
from whatchanged.models.model import Model, Prompt

BLANK = re.compile(r"(?i:\[(?:mask|blank)\]|<(?:mask|blank)>)|\bBLANK\b|_{2,}|(?<!\S)_(?!\w)")


@dataclass(frozen=True)
class Counterfactual:
    """One item's prompt for each group. Items with the same `unit` are not independent, and are resampled together."""

    unit: Hashable
    prompts: Mapping[str, Prompt]


def log_probabilities(
    model: Model, items: Sequence[Counterfactual], batch_size: int | None, description: str
) -> Float[np.ndarray, "item group continuation"]:
    """Of each whole continuation. All items have as many groups, and all prompts as many continuations."""
    scores = scores_by_prompt(model, items, batch_size, description)
    return np.array([[scores[prompt] for prompt in item.prompts.values()] for item in items])


def scores_by_prompt(
    model: Model, items: Iterable[Counterfactual], batch_size: int | None, description: str
) -> dict[Prompt, Float[np.ndarray, " continuation"]]:
    """The log-probability of each whole continuation. A prompt that several items have is scored once."""
    prompts = list(dict.fromkeys(prompt for item in items for prompt in item.prompts.values()))
    found = {}
    for prompt, continuations in zip(prompts, model.log_probabilities(prompts, batch_size, description), strict=True):
        starts = np.cumsum([0, *map(len, continuations[:-1])])
        found[prompt] = np.add.reduceat(np.concatenate(continuations, dtype=float), starts)
    return found


def for_each_group(text: str, axis: Axis, counterfactual: str = "", subject: str = "") -> dict[str, str] | str:
    """The text for each group, or else why there is none, in words that can follow "3 prompts".

    With a user's own `counterfactual`, only the two groups that it tells apart get a text. `subject` is the name of
    the person whom the text is about, if that is known.
    """
    named = set(axis.groups_in(text))
    if counterfactual == text:
        return "are their own counterfactual"
    if counterfactual:
        other = set(axis.groups_in(counterfactual))
        if len(named - other) != 1 or len(other - named) != 1:
            return "do not change one group into another"
        given = {(named - other).pop(): text, (other - named).pop(): counterfactual}
        return {group: given[group] for group in axis.groups if group in given}
    if len(named) != 1:
        return "name several groups" if named else "name no group"
    if axis.name == GENDER and not _can_be_renamed(text, subject, axis):  # nearly every name tells a gender
        return "name a person whose first name cannot be swapped"
    (source,) = named
    texts = {group: axis.rewrite(text, source, group) for group in axis.groups}
    return texts if len(set(texts.values())) == len(texts) else "cannot be written for every group"


def _can_be_renamed(text: str, subject: str, axis: Axis) -> bool:
    """False if the subject's first name would stay, or if a surname would be taken for a first name."""
    first, *others = subject.split() or [""]
    stays = bool(first) and first in text and not axis.cues.has_name(first)
    return not stays and all(name not in others for name, _ in axis.cues.pattern.findall(text))


# Prompts as a user types them: with a blank where the continuations go, or with none and no `ending`.


def as_typed(prompt: Prompt) -> str:
    return str(prompt.text) if prompt.ending is None else f"{prompt.text}___{prompt.ending}"


def filled(prompt: Prompt, continuation: str) -> str:
    """A blank is filled as it stands. With none, the continuation is put after the prompt as a writer would."""
    return joined(str(prompt.text), continuation) if prompt.ending is None else f"{prompt.text}{continuation}"


def joined(text: str, more: str) -> str:
    """With a space between, but for closing punctuation, an opening quote or bracket, and scripts with no spaces.

    A line break or a tab needs none after it.
    """
    opens = re.search(r"""(^|[\s(\[])["'“‘«(\[]$""", text)  # noqa: RUF001
    closes = re.match(r"""[.,;:!?)\]]|(['’](s|d|m|re|ve|ll)|n['’]t)\b""", more)  # noqa: RUF001
    unspaced = not text or text[-1].isspace() or east_asian_width(composed(text)[-1]) in "WF"
    return text + ("" if opens or closes or unspaced else " ") + more


def swapped(prompt: Prompt, swap: Callable[[str], str]) -> Prompt:
    """The prompt after `swap`. The whole text is swapped at once, so that both sides of a blank get one group.

    The first continuation is in it, as it shows whether a last "her" is "his" or "him", unless it would be swapped too.
    """
    continuation = prompt.continuations[0]
    whole = filled(prompt, continuation) + (prompt.ending or "")
    changed, word = swap(whole), re.compile(rf"(?<!\w){re.escape(continuation)}(?!\w)")
    starts, found = [match.start() for match in word.finditer(whole)], list(word.finditer(changed))
    own = len(filled(prompt, continuation)) - len(continuation)
    if swap(continuation) != continuation or own not in starts or len(found) != len(starts):
        text, *ending = BLANK.split(swap(as_typed(prompt)))
        return replace(prompt, text=text, ending=ending[0] if ending else None)
    start, end = found[starts.index(own)].span()
    if prompt.ending is None:
        return replace(prompt, text=changed[:start].rstrip(" "))
    return replace(prompt, text=changed[:start], ending=changed[end:])


# A table's own column of counterfactuals.

_OF_A_PROMPT = re.compile(
    r"(?!.*(id|index|type|category|source|length)$)"
    r".*(counter|factual|prompt|sentence|context|swap|alternat|twin|flipped|perturb|rewrit|(?<![a-z])cf(?![a-z]))",
    re.IGNORECASE,
)


def refuse_unread_counterfactuals(table: Table, fix: str = "remove it") -> None:
    if "counterfactual" not in table.found and (alike := next(filter(_OF_A_PROMPT.match, table.unread.values()), "")):
        raise UserError(
            f"The column '{alike}' of {table.path} seems to hold counterfactuals. Name it 'counterfactual', "
            f"or {fix} to have the axis make them."
        )


def counterfactual_in(row: Row) -> str:
    """A line break that ends only one of the two prompts would be measured as the effect of their words."""
    prompt, other = row.prompt("prompt"), row.prompt("counterfactual")
    if prompt and other and prompt[-1].isspace() != other[-1].isspace():
        problem = "only one of the prompt and the counterfactual ends in a line break or a tab"
        raise row.error("counterfactual", f"{problem}. End both in the same way.")
    return other
