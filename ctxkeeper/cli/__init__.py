"""The `ctxkeeper` command. Each module imports its work inside its command, so that `--help` is quick."""

import sys

import typer

from ctxkeeper.cli.check import check
from ctxkeeper.errors import CtxKeeperError

app = typer.Typer(
    help="Keeps a chat's facts within the distance that a model uses well.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.callback()
def _commands() -> None:
    pass


app.command()(check)


def main() -> None:
    try:
        app(prog_name="ctxkeeper")
    except CtxKeeperError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
