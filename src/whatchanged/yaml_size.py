"""YAML's aliases let a few lines stand for more than memory holds, so a user's file is measured before it is used."""

from pathlib import Path

import yaml

from whatchanged.errors import UserError

MOST_CHARACTERS = 1_000_000
# OmegaConf makes an object of every value, which takes far longer than reading a character does.
MOST_REPEATED_VALUES = 10_000


def bounded_nodes(content: str | bytes, path: Path) -> yaml.Node | None:
    """The document's nodes, with every value as text. Invalid YAML raises the library's own error."""
    try:
        root = yaml.compose(content, yaml.BaseLoader)
    except RecursionError as error:
        raise UserError(f"{path} is nested too deeply. Check its brackets.") from error
    waiting, seen, repeats, repeated_characters = [root] if root else [], set(), 0, 0
    while waiting:
        if (node := waiting.pop()) in seen:
            repeats += 1
            repeated_characters += len(node.value)
        if repeats > MOST_REPEATED_VALUES or repeated_characters > MOST_CHARACTERS:
            raise UserError(
                f"The aliases (*name) of {path} repeat more than {MOST_REPEATED_VALUES:,} values or "
                f"{MOST_CHARACTERS:,} characters. Write out what it needs."
            )
        seen.add(node)
        if isinstance(node, yaml.MappingNode):
            waiting += [part for pair in node.value for part in pair]
        elif isinstance(node, yaml.SequenceNode):
            waiting += node.value
    return root
