"""The `whatchanged` command."""

import argparse
import sys
from importlib.metadata import version

from whatchanged.errors import UserError

HYDRA_COMMANDS = {
    "train": "debias and fine-tune a model, then score it",
    "evaluate": "score a model, a classifier or a run",
    "mediate": "find the neurons and heads that carry the bias",
}


def main() -> None:
    arguments = sys.argv[1:]
    if arguments and arguments[0] in HYDRA_COMMANDS:
        from whatchanged.cli.launch import launch

        del sys.argv[1]
        launch(arguments[0])
        return
    options = _parser().parse_args(arguments)
    from whatchanged.cli import data

    try:
        data.show() if options.action == "list" else data.fetch_sets(options.names)
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="whatchanged",
        description="When a language model is debiased or fine-tuned: what changed, by how much, and where?",
    )
    parser.add_argument("--version", action="version", version=version("whatchanged"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in HYDRA_COMMANDS.items():
        commands.add_parser(name, help=summary)
    data = commands.add_parser("data", help="list or download the public data")
    actions = data.add_subparsers(dest="action", required=True)
    actions.add_parser("list", help="show each set, its licence, and whether it is on this computer")
    fetch = actions.add_parser("fetch", help="download sets into the cache")
    fetch.add_argument("names", nargs="*", metavar="NAME", help="the sets to download (default: all)")
    return parser
