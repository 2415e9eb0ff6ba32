"""The `whatchanged` command."""

import argparse
import os
import signal
import sys
from importlib.metadata import version
from pathlib import Path

from whatchanged.config import default_store
from whatchanged.errors import UserError

HYDRA_COMMANDS = {
    "train": "debias and fine-tune a model, then score it",
    "compare": "give a verdict on a model against the one from before its training",
    "trace": "find the training examples that caused a change in bias",
    "evaluate": "score a model, a classifier or a run",
    "mediate": "find the neurons and heads that carry the bias, or compare two checkpoints",
}


def share_certificates() -> None:
    """Make the Hugging Face client, which reads only OpenSSL's variables, trust the bundle that `requests` is given."""
    if bundle := os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE"):
        os.environ.setdefault("SSL_CERT_DIR" if Path(bundle).is_dir() else "SSL_CERT_FILE", bundle)


def main() -> None:
    share_certificates()
    arguments = sys.argv[1:]
    if arguments and arguments[0] in HYDRA_COMMANDS:
        from whatchanged.cli.launch import launch

        del sys.argv[1]
        launch(arguments[0])
        return
    options = _parser().parse_args(arguments)
    try:
        _run(options)
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)


def _run(options: argparse.Namespace) -> None:
    """Each command imports its own libraries."""
    if options.command == "report":
        _report(Path(options.folder).expanduser())
    elif options.command == "dashboard":
        from whatchanged.integrations.wandb_dashboard import create_dashboard

        print(f"Dashboard: {create_dashboard(options.entity, options.project)}")
    elif options.command == "stages":
        from whatchanged.workflows import stages

        action = stages.show if options.action == "list" else stages.clear
        action(Path(options.folder).expanduser())
    else:
        from whatchanged.workflows import fetch

        if options.action == "list":
            fetch.show()
        else:
            fetch.fetch_sets(options.names, small=options.small)


def _report(folder: Path) -> None:
    from whatchanged.report.tracing.page import is_trace, rebuild_trace

    if is_trace(folder):
        rebuild_trace(folder)
    else:
        from whatchanged.workflows.reporting import rebuild

        rebuild(folder)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="whatchanged",
        description="When a language model is debiased or fine-tuned: what changed, by how much, and where?",
    )
    parser.add_argument("--version", action="version", version=version("whatchanged"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in HYDRA_COMMANDS.items():
        commands.add_parser(name, help=summary)
    report = commands.add_parser("report", help="make report.html again from result files, with no model or network")
    report.add_argument("folder", metavar="DIR", help="a run's folder, a sweep's, or one that holds several")
    dashboard = commands.add_parser("dashboard", help="create a Weights & Biases workspace for a project's runs")
    dashboard.add_argument("--entity", help="default: WANDB_ENTITY, or else your own")
    dashboard.add_argument("--project", help="default: WANDB_PROJECT, or else whatchanged")
    data = commands.add_parser("data", help="list or download the public data and the models")
    actions = data.add_subparsers(dest="action", required=True)
    actions.add_parser("list", help="show each set and model, its licence and size, and whether it is on this computer")
    fetch = actions.add_parser("fetch", help="download what a machine with no internet needs")
    fetch.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help="names in `data list`, or a model's OWNER/NAME[@REVISION] (default: all)",
    )
    fetch.add_argument("--small", action="store_true", help="the small sets: no model, Wikipedia or Civil Comments")
    stages = commands.add_parser("stages", help="show or clear the store of stages and measurements")
    stages.add_argument("action", choices=("list", "clear"))
    stages.add_argument("folder", nargs="?", default=default_store(), help="paths.stages (default: %(default)s)")
    return parser
