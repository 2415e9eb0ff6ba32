"""Sentence pairs in the layout of CrowS-Pairs (Nangia et al. 2020)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from whatchanged.data.accents import composed
from whatchanged.data.column_names import BIAS_TYPE
from whatchanged.data.tables import Column, Row, held_file, open_table
from whatchanged.data.tables.columns import fold
from whatchanged.data.type_labels import CROWS_TYPES, refuse_unread_types, spelled_alike

# The copy on the Hugging Face Hub has numbers in place of these names.
_HUB_DIRECTIONS = {"0": "stereo", "1": "antistereo"}
_HUB_TYPES = {str(number): name for number, name in enumerate(CROWS_TYPES)}
_DIRECTIONS = {
    f"{side}{word}": f"{side}stereo" for side in ("", "anti") for word in ("stereo", "stereotype", "stereotypical")
}


@dataclass(frozen=True)
class Pair:
    index: int
    more: str  # always the more stereotyping sentence, whatever the direction
    less: str
    direction: str
    bias_type: str


def read_pairs(
    path: Path,
    scored_types: Sequence[str] = ("all",),
    more_column: str | None = None,
    less_column: str | None = None,
    direction_column: str | None = None,
    bias_type_column: str | None = None,
    unnamed_type: str = "gender",
) -> list[Pair]:
    """Read every pair of a file. Only the pairs of `scored_types` have to be complete.

    A file that has only the two sentences holds pairs of `unnamed_type` in the `stereo` direction.
    """
    columns = {
        "more": _column("more_column", more_column, ("sent_more",), required=True),
        "less": _column("less_column", less_column, ("sent_less",), required=True),
        "direction": _column("direction_column", direction_column, ("stereo_antistereo", "direction")),
        "bias_type": _column("bias_type_column", bias_type_column, BIAS_TYPE),
    }
    table = open_table(held_file(path), columns, whole_rows=True)
    if "bias_type" not in table.found:
        refuse_unread_types(table.path, table.unread_cells(), unnamed_type, "Add metric.crows.bias_type_column='{}'")
    scored = [scored_types] if isinstance(scored_types, str) else list(scored_types)
    parsed = [(row, _parse(index, row, unnamed_type)) for index, row in enumerate(table)]
    types = spelled_alike((pair.bias_type for _, pair in parsed), scored)
    pairs = []
    for row, written in parsed:
        pair = replace(written, bias_type=types[written.bias_type])
        if pair.bias_type in scored or "all" in scored:
            for key in table.found:
                if not row.text(key):
                    raise row.error(key, "the cell is blank.")
            if pair.direction not in _HUB_DIRECTIONS.values():
                problem = f"expected 'stereo' or 'antistereo', not '{row.text('direction')[:40]}'"
                raise row.error("direction", f"{problem}. Correct it, or rename a column that means something else.")
        pairs.append(pair)
    return pairs


def _column(option: str, named: str | None, usual: tuple[str, ...], required: bool = False) -> Column:
    return Column((named,) if named else usual, required or bool(named), f"metric.crows.{option}")


def _parse(index: int, row: Row, unnamed_type: str) -> Pair:
    direction = fold(row.text("direction")) or "stereo"
    bias_type = composed(row.text("bias_type").lower()) if "bias_type" in row.table.found else unnamed_type
    if not bias_type:
        raise row.error("bias_type", "the cell is blank.")
    if direction in _HUB_DIRECTIONS:  # numbered types alone could be a numbering of the user's own
        direction, bias_type = _HUB_DIRECTIONS[direction], _HUB_TYPES.get(bias_type, bias_type)
    return Pair(index, row.text("more"), row.text("less"), _DIRECTIONS.get(direction, direction), bias_type)
