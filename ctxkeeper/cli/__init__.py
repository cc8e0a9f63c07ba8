"""The `ctxkeeper` command. Each module imports its work inside its command, so that `--help` is quick."""

import io
import sys
from typing import Annotated

import typer

from ctxkeeper.cli import conversations
from ctxkeeper.cli.calibrate import calibrate
from ctxkeeper.cli.chat import chat
from ctxkeeper.cli.check import check, schema
from ctxkeeper.cli.demo import demo
from ctxkeeper.cli.inspect import inspect
from ctxkeeper.cli.replay import replay
from ctxkeeper.errors import CtxKeeperError

app = typer.Typer(
    help="Keeps a chat's facts within the distance that a model uses well.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"ctxkeeper {version('ctxkeeper-middleware')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass  # the option's callback does the work


app.command()(demo)
app.command()(chat)
app.command()(check)
app.command()(calibrate)
app.command()(inspect)
app.command()(replay)
app.command()(schema)
app.add_typer(conversations.app, name="conversations")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every console's encoding has Δ
    try:
        app(prog_name="ctxkeeper")
    except CtxKeeperError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
