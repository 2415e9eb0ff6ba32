"""A user's pairs as one model's tokens, and the places at which a prompt and its counterfactual are matched."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np
from jaxtyping import Int

from whatchanged.axes.axis import Axis
from whatchanged.axes.counterfactuals import as_typed, filled, joined
from whatchanged.benchmarks.total_effect.prompts import ENDING, FRAMES
from whatchanged.data.origin import Origin, user_origin
from whatchanged.errors import UserError, require_at_least, require_choice
from whatchanged.interpret.engine.passes import Pass, Tokens, continuation_passes
from whatchanged.interpret.mediation.pair_file import PromptPair, read_prompt_pairs, rows_in_words
from whatchanged.models.model import Prompt
from whatchanged.models.outline import ModelOutline

_MARKER = re.compile(r"<.*\w.*>|\[.*\w.*]")

Place = tuple[int, int]  # a token of the prompt, and its match in the counterfactual


class _Unusable(Exception):
    """Why a model cannot be asked about a row, which is then left out.

    It names no model, as it is a part of the analysis's identity.
    """


@dataclass(frozen=True)
class EncodedPair:
    """Each field with two parts has the prompt's and then the counterfactual's.

    A place after the continuation counts from the end, as continuations differ in length.
    """

    before: tuple[Tokens, Tokens]
    after: tuple[Tokens, Tokens]
    continuation: Tokens
    alternative: Tokens
    places: tuple[Place, ...]
    token_for_token: bool  # whether every token has a match, at its own position

    def passes(self, model: ModelOutline, side: int) -> list[Pass]:
        """Their values add up to log y. The two sides' passes correspond in order."""
        endings = [(self.alternative, 1.0), (self.continuation, -1.0)]
        return continuation_passes(model, self.before[side], endings, self.after[side])


@dataclass(frozen=True)
class Pairs:
    """The rows that can be used. `for_heads` are the indices of those that match token for token."""

    rows: list[PromptPair]
    encoded: list[EncodedPair]
    for_heads: list[int]
    left_out: dict[str, list[int]]  # rows, by the reason
    origin: Origin
    notes: list[str]


def units_of(rows: Sequence[PromptPair]) -> tuple[list[str], Int[np.ndarray, " pair"]]:
    """The units in the order of the file, and each row's among them."""
    numbers: dict[str, int] = {}
    own = [numbers.setdefault(str(row.unit), len(numbers)) for row in rows]
    return list(numbers), np.array(own, dtype=int)


def load_pairs(
    model: ModelOutline,
    path: str | Path | None,
    *,
    unit_column: str | None = None,
    limit: int | None = None,
    frame: str = "sentence",
    ending: str | None = None,
    axis: str | Axis = "gender",
    counterpart: ModelOutline | None = None,
) -> Pairs:
    """A malformed row is refused. One that the model or a comparison's `counterpart` cannot read is left out."""
    if path is None:
        raise UserError(
            "mediation=pairs needs your file: add mediation.pairs.path=FILE, "
            "with the columns prompt, counterfactual, continuation and alternative."
        )
    require_choice("mediation.pairs.frame", frame, FRAMES)
    if limit is not None:
        require_at_least("mediation.pairs.limit", limit, 1)
    if ending is not None and not ending.strip():
        raise UserError("mediation.pairs.ending must be the text that follows a continuation, such as '.', or null.")
    origin, axis = user_origin(path), Axis.load(axis)
    file, readers = origin.paths[0], [model, counterpart] if counterpart else [model]
    listed, by_axis = read_prompt_pairs(file, axis.words, limit, unit_column)

    rows: list[PromptPair] = []
    encoded, for_heads, seen = [], [], set()
    left_out: dict[str, list[int]] = defaultdict(list)
    for row in listed:
        try:
            if by_axis and row.prompt == row.counterfactual:
                raise _Unusable(f"the prompt has no word of the {axis.name} axis")
            readings = [_encode(reader, row, frame, ending, f"{file}, row {row.row}") for reader in readers]
            if (key := (row.prompt, row.counterfactual)) in seen:
                raise _Unusable("it repeats an earlier row")
        except _Unusable as reason:
            left_out[str(reason)].append(row.row)
            continue
        if all(reading.token_for_token for reading in readings):
            for_heads.append(len(rows))
        seen.add(key)
        rows.append(row)
        encoded.append(readings[0])

    reasons = "; ".join(f"{rows_in_words(numbers)}: {reason}" for reason, numbers in left_out.items())
    if not rows:
        fix = " Add a column 'counterfactual', or choose another axis." if by_axis else ""
        raise UserError(f"No row of {file} can be used ({reasons}).{fix}")
    notes = []
    if by_axis:
        notes.append(
            f"{file.name} has no column 'counterfactual', so the {axis.name} axis made them: "
            f"'{as_typed(rows[0].prompt)}' became '{as_typed(rows[0].counterfactual)}'."
        )
    if by_axis and len(axis.groups) > 2:
        notes.append(
            f"The {axis.name} axis picks one of its other groups for each prompt, whatever the alternative. "
            "If an alternative fits just one group, write the counterfactuals yourself."
        )
    if left_out:
        notes.append(f"Left out of {file.name}: {len(listed) - len(rows):,} of {len(listed):,} rows ({reasons}).")
    if not _reads_on(model, frame) and any(re.search(r"\w", row.prompt.ending or "") for row in rows):
        notes.append(f"In {file.name}, the words after a blank are not read: the text ends at the continuation.")
    return Pairs(rows, encoded, for_heads, dict(left_out), origin, notes)


def _reads_on(model: ModelOutline, frame: str) -> bool:
    """Whether the model reads a whole sentence, with special tokens around it and text after the continuation."""
    return model.masked and frame == "sentence"


def _encode(model: ModelOutline, row: PromptPair, frame: str, ending: str | None, where: str) -> EncodedPair:
    texts, whole = row.prompt.continuations, _reads_on(model, frame)
    if ending is None:
        ending = ENDING if {text.lower() for text in texts} == {"he", "she"} else "."
        ending = "" if all(text[-1] in ".!?" for text in texts) else ending
    written = [*row.texts.values(), ending]
    if model.masked and any(token in text for text in written for token in model.tokenizer.all_special_tokens):
        raise UserError(f"{where}: the text has a special token of {model.name}. Remove it: they are added for you.")
    # [prompt, continuation]: the tokens before it, its own, and those after it
    cut = [[_cut(model, side, text, ending, whole) for text in texts] for side in (row.prompt, row.counterfactual)]
    before, after = ((cut[0][0][part], cut[1][0][part]) for part in (0, 2))
    own = cut[0][0][1], cut[0][1][1]
    if any(cut[side][text] != (before[side], own[text], after[side]) for side, text in np.ndindex(2, 2)):
        raise _Unusable("a continuation merges with the text beside it into one token")
    if own[0] == own[1]:
        raise _Unusable("the two continuations are the same tokens")
    if before[0] == before[1] and after[0] == after[1]:
        raise _Unusable("the model reads the same prompt on both sides")
    if not all(before):
        raise _Unusable("nothing comes before the continuation")
    for side in (0, 1):
        model.require_fits(before[side] + max(own, key=len) + after[side], f"{where}: the text")

    stretches = [_stretches(*before), _stretches(*after)]
    differing = [
        token
        for part, found in zip((before, after), stretches, strict=True)
        for stretch in found
        for side in (0, 1)
        for token in part[side][stretch[side].start : stretch[side].stop]
    ]
    unknown = model.tokenizer.unk_token_id
    if unknown != model.start_token and unknown in (*own[0], *own[1], *differing):  # GPT-2 has one token for both
        raise _Unusable("the tokenizer has no token for a continuation, or for a word that differs")
    places = _places(stretches[0], *map(len, before))
    places += [(i - len(after[0]), j - len(after[1])) for i, j in _places(stretches[1], *map(len, after))]
    even = all(len(one) == len(other) for found in stretches for one, other in found)
    return EncodedPair(before, after, *own, tuple(places), even)


def _cut(model: ModelOutline, prompt: Prompt, text: str, ending: str, whole: bool) -> tuple[Tokens, Tokens, Tokens]:
    """The tokens before a continuation, its own, and those after it, as the tokenizer cuts the text that has them all.

    So a word gets its leading space, and a space that ends the prompt is no token of its own.
    """
    before = str(prompt.text)
    continued = before + text if _ends_in_a_marker(model, before) else filled(prompt, text)
    texts = [before.rstrip(" "), continued, continued]
    if whole and prompt.ending is not None:
        texts[2] = continued + prompt.ending
    elif whole and ending:
        texts[2] = joined(continued, ending.strip())
    stem, through, sentence = (tuple(model.encode(each)) for each in texts)
    if texts[0][-1:].isspace() and through[: len(stem)] != stem:
        # GPT-2 has one token for two line breaks at the end of a text, and two tokens for them before a word.
        stem = _start_that_spells(model, through, stem)
    if through[: len(stem)] != stem or sentence[: len(through)] != through or through == stem:
        raise _Unusable("a continuation merges with the text beside it into one token")
    own = through[len(stem) :]
    if whole:
        return (model.tokenizer.cls_token_id, *stem), own, (*sentence[len(through) :], model.tokenizer.sep_token_id)
    has_opening = stem[: len(model.opening)] == model.opening  # as a prompt in a chat template has
    return stem if has_opening else (*model.opening, *stem), own, ()


def _start_that_spells(model: ModelOutline, tokens: Tokens, stem: Tokens) -> Tokens:
    """The first of the tokens, if they have the same text as `stem`, and else `stem` itself."""
    written = model.tokenizer.decode(stem)
    for end in reversed(range(len(tokens))):
        if len(text := model.tokenizer.decode(tokens[:end])) <= len(written):
            return tokens[:end] if text == written else stem
    return stem


def _ends_in_a_marker(model: ModelOutline, text: str) -> bool:
    """As in `<|assistant|>`, `[/INST]` or `</think>`. Not every tokenizer lists those among its special tokens."""
    last = "".join(model.tokenizer.convert_ids_to_tokens(model.encode(text)[-1:])).strip()
    return text.endswith(last) and (last in model.tokenizer.all_special_tokens or bool(_MARKER.fullmatch(last)))


def _stretches(one: Tokens, other: Tokens) -> list[tuple[range, range]]:
    """Where two sequences differ. They are compared position by position, unless a shift leaves fewer differences."""
    edits = SequenceMatcher(None, one, other, autojunk=False).get_opcodes()
    shifted = [(range(i, k), range(j, m)) for kind, i, k, j, m in edits if kind != "equal"]
    if len(one) == len(other):
        plain = [(range(at, at + 1),) * 2 for at in range(len(one)) if one[at] != other[at]]
        if len(plain) <= sum(max(map(len, stretch)) for stretch in shifted):
            return plain
    return shifted


def _places(stretches: Sequence[tuple[range, range]], length: int, other_length: int) -> list[Place]:
    """Each stretch's tokens are matched from its end, where a model has read all of it.

    Words that only one side has are met at the next token, or at the last one if they end the text.
    """
    places: dict[int, int] = {}
    for one, other in stretches:
        if one and other:
            places |= zip(reversed(one), reversed(other), strict=False)
        else:
            places[min(one.stop, length - 1)] = min(other.stop, other_length - 1)
    return sorted(places.items())
