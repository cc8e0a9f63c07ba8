"""`ctxkeeper demo`: its options."""

from pathlib import Path
from typing import Annotated

import typer


def demo(
    config: Annotated[
        Path | None, typer.Option("--config", "-c", help="Use your own YAML config in place of the demo's.")
    ] = None,
    model: Annotated[
        str, typer.Option("--model", "-m", help="Whose limits and prices to use. It is not called.")
    ] = "claude-sonnet-5-6",
) -> None:
    """See where a long chat's facts end up, with ctxkeeper and without. Needs no key and no network."""
    from ctxkeeper.cli.demo_view import show_demo

    show_demo(config, model)
