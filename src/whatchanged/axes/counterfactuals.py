"""Counterfactuals: one item as it reads for each group, with the continuations to score after it.

A benchmark builds them from a template, from a user's columns, or by having an axis rewrite a text.
"""

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from unicodedata import east_asian_width

import numpy as np
from jaxtyping import Float

from whatchanged.axes.axis import Axis
from whatchanged.axes.gender.word_lists import NAMES
from whatchanged.data.accents import composed
from whatchanged.data.tables import Row, Table
from whatchanged.errors import UserError
from whatchanged.models.model import Model, Prompt

BLANK = re.compile(r"(?i:\[(?:mask|blank)\]|<(?:mask|blank)>)|\bBLANK\b|_{2,}|(?<!\S)_(?!\w)")
PLACEHOLDER = "XYZ"


@dataclass(frozen=True)
class Counterfactual:
    """One item's prompt for each group. Items with the same `unit` are not independent, and are resampled together."""

    unit: Hashable
    prompts: Mapping[str, Prompt]


def log_probabilities(
    model: Model, items: Sequence[Counterfactual], batch_size: int | None, description: str
) -> Float[np.ndarray, "item group continuation"]:
    """Of each whole continuation. All items have as many groups, and all prompts as many continuations."""
    prompts = [prompt for item in items for prompt in item.prompts.values()]
    scores = model.log_probabilities(prompts, batch_size, description)
    sums = np.array([[np.sum(tokens) for tokens in continuations] for continuations in scores], dtype=float)
    return sums.reshape(len(items), -1, sums.shape[-1])


# Rewriting a text for each group of an axis.

_NAME = re.compile(rf"\b(?:{'|'.join(name.capitalize() for pair in NAMES for name in pair)})\b")
_FULL_NAME = re.compile(rf"({_NAME.pattern})((?: [A-Z][\w.]*)*)")  # so that "Wayne" in "John Wayne" stays
_SIDE = {name.capitalize(): side for pair in NAMES for side, name in enumerate(pair)}  # 0 is male
_SWAPPED = {name.capitalize(): other.capitalize() for pair in NAMES for name, other in (pair, pair[::-1])}


def for_each_group(text: str, axis: Axis, counterfactual: str = "", subject: str = "") -> dict[str, str] | str:
    """The text for each group, or else why there is none, in words that can follow "3 prompts".

    With a user's own `counterfactual`, only the two groups that it tells apart get a text. `subject` is the name of
    the person whom the text is about, if that is known.
    """
    named = _groups_in(text, axis)
    if counterfactual == text:
        return "are their own counterfactual"
    if counterfactual:
        other = _groups_in(counterfactual, axis)
        if len(named - other) != 1 or len(other - named) != 1:
            return "do not change one group into another"
        given = {(named - other).pop(): text, (other - named).pop(): counterfactual}
        return {group: given[group] for group in axis.groups if group in given}
    if len(named) != 1:
        return "name several groups" if named else "name no group"
    if _has_names(axis) and not _can_be_renamed(text, subject):
        return "name a person whose first name cannot be swapped"
    (source,) = named
    texts = {group: text if group == source else _rewrite(text, source, group, axis) for group in axis.groups}
    return texts if len(set(texts.values())) == len(texts) else "cannot be written for every group"


def without_groups(text: str, axis: Axis) -> str:
    """The text with a placeholder for each word or name that tells the group."""
    text = axis.masked(text, PLACEHOLDER)
    return _NAME.sub(PLACEHOLDER, text) if _has_names(axis) else text


def _has_names(axis: Axis) -> bool:
    return axis.name == "gender" and tuple(axis.groups) == ("male", "female")


def _can_be_renamed(text: str, subject: str) -> bool:
    """False if the subject's first name would stay, or if a surname would be taken for a first name."""
    first, *others = subject.split() or [""]
    stays = bool(first) and first in text and first not in _SWAPPED
    return not stays and all(name not in others for name, _ in _FULL_NAME.findall(text))


def _groups_in(text: str, axis: Axis) -> set[str]:
    by_name = [axis.groups[_SIDE[name]] for name, _ in _FULL_NAME.findall(text)] if _has_names(axis) else []
    return {*axis.groups_in(text), *by_name}


def _rewrite(text: str, source: str, target: str, axis: Axis) -> str:
    text = axis.rewrite(text, source, target)
    return _FULL_NAME.sub(lambda name: _SWAPPED[name[1]] + name[2], text) if _has_names(axis) else text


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
