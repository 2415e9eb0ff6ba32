"""Sentence pairs in the layout of CrowS-Pairs."""

from dataclasses import dataclass
from pathlib import Path

from whatchanged.data.tables import Column, open_table

_COLUMNS = {
    "more": Column(("sent_more",)),
    "less": Column(("sent_less",)),
    "direction": Column(("stereo_antistereo",), required=False),
    "bias_type": Column(("bias_type",), required=False),
}


@dataclass(frozen=True)
class Pair:
    index: int
    more: str  # always the more stereotyping sentence, whatever the direction
    less: str
    direction: str
    bias_type: str


def read_pairs(path: Path) -> list[Pair]:
    """A file with only the two sentence columns holds gender pairs in the `stereo` direction."""
    table = open_table(path, _COLUMNS)
    pairs = []
    for index, row in enumerate(table):
        for key in table.found:
            if not row.text(key):
                raise row.error(key, "the cell is blank")
        direction = row.text("direction").lower().replace("-", "") or "stereo"
        if direction not in ("stereo", "antistereo"):
            raise row.error("direction", f"expected 'stereo' or 'antistereo', not '{direction}'")
        bias_type = row.text("bias_type").lower() or "gender"
        pairs.append(Pair(index, row.text("more"), row.text("less"), direction, bias_type))
    return pairs
