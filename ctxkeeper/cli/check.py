"""`ctxkeeper check` and `ctxkeeper schema`."""

from pathlib import Path
from typing import Annotated

import typer


def check(
    file: Annotated[Path, typer.Argument(help="A YAML config.", show_default=False)],
    model: Annotated[
        list[str] | None, typer.Option("--model", "-m", help="Resolve `auto` for this model. Repeatable.")
    ] = None,
) -> None:
    """Check a config file, and print its settings with where each comes from."""
    from rich.console import Console

    from ctxkeeper.cli.settings_view import settings_view
    from ctxkeeper.config.loading import load_config

    config = load_config(file)
    Console(highlight=False).print(settings_view(str(file), config, model or list(config.models)))


def schema() -> None:
    """Print the config's JSON Schema, for an editor."""
    from importlib.resources import files

    typer.echo(files("ctxkeeper").joinpath("config.schema.json").read_bytes(), nl=False)
