"""A table's column of counterfactual prompts, which the axis makes only if the file has none."""

import re

from whatchanged.data.tables import Row, Table
from whatchanged.errors import UserError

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
