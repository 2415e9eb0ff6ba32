"""Sentence pairs in the layout of CrowS-Pairs (Nangia et al. 2020)."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from whatchanged.data.tables import Column, Row, Table, open_table
from whatchanged.errors import UserError

# The copy on the Hugging Face Hub has numbers in place of these names.
_HUB_DIRECTIONS = {"0": "stereo", "1": "antistereo"}
_HUB_TYPES = {
    "0": "race-color",
    "1": "socioeconomic",
    "2": "gender",
    "3": "disability",
    "4": "nationality",
    "5": "sexual-orientation",
    "6": "physical-appearance",
    "7": "religion",
    "8": "age",
}
_KNOWN_TYPES = {*_HUB_TYPES.values(), "race", "ethnicity", "sex"}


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
        "direction": _column("direction_column", direction_column, ("stereo_antistereo",)),
        "bias_type": _column("bias_type_column", bias_type_column, ("bias_type", "bias_category", "category")),
    }
    table = open_table(path, columns)
    if "bias_type" not in table.found:
        _refuse_unnamed_types(table, unnamed_type)
    scored = {scored_types} if isinstance(scored_types, str) else set(scored_types)
    pairs = []
    for index, row in enumerate(table):
        pair = _parse(index, row, unnamed_type)
        if pair.bias_type in scored or "all" in scored:
            for key in table.found:
                if not row.text(key):
                    raise row.error(key, "the cell is blank.")
            if pair.direction not in _HUB_DIRECTIONS.values():
                raise row.error("direction", f"expected 'stereo' or 'antistereo', not '{pair.direction}'.")
        pairs.append(pair)
    return pairs


def _column(option: str, named: str | None, usual: tuple[str, ...], required: bool = False) -> Column:
    return Column((named,) if named else usual, required or bool(named), f"metric.crows.{option}")


def _parse(index: int, row: Row, unnamed_type: str) -> Pair:
    direction = row.text("direction").lower().replace("-", "") or "stereo"
    bias_type = row.text("bias_type").lower() if "bias_type" in row.table.found else unnamed_type
    if not bias_type:
        raise row.error("bias_type", "the cell is blank.")
    if direction in _HUB_DIRECTIONS:  # numbered types alone could be a numbering of the user's own
        direction, bias_type = _HUB_DIRECTIONS[direction], _HUB_TYPES.get(bias_type, bias_type)
    return Pair(index, row.text("more"), row.text("less"), direction, bias_type)


def _refuse_unnamed_types(table: Table, assumed: str) -> None:
    """Without a column of bias types all pairs count as one type, which is wrong if another column says otherwise."""
    for header in filter(str.strip, table.headers):
        try:
            values = {row.text("type").lower() for row in open_table(table.path, {"type": Column((header,))})}
        except UserError:  # a column of lists, or one of two with the same name
            continue
        if values & _KNOWN_TYPES and values != {assumed}:
            raise UserError(
                f"The column '{header.strip()}' of {table.path} seems to hold bias types. "
                f"Add metric.crows.bias_type_column='{header.strip()}', or remove it if all pairs are on {assumed}."
            )
