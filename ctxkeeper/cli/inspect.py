"""`ctxkeeper inspect`: shows what ctxkeeper would do to one saved conversation."""

import json
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ctxkeeper.cli.conversations import STORE_VARIABLE
from ctxkeeper.cli.replay import ApiOption, JsonOption, ModelOption
from ctxkeeper.errors import ConfigError, CtxKeeperError

if TYPE_CHECKING:
    from ctxkeeper.config import Config
    from ctxkeeper.inspection.replay import Step


def inspect(
    source: Annotated[
        str | None,
        typer.Argument(
            metavar="FILE",
            help="A transcript in JSON or JSON Lines, or a store's URL. "
            f"Default: the config's store, or else {STORE_VARIABLE}.",
        ),
    ] = None,
    conversation: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A stored conversation's name, or a number in a file of several."),
    ] = None,
    model: ModelOption = None,
    config: Annotated[
        Path | None, typer.Option("--config", "-c", metavar="YAML", help="A config file.")
    ] = None,
    delta_star: Annotated[str | None, typer.Option(metavar="TOKENS", help="Overrides Δ*, as in 4k.")] = None,
    max_prompt_tokens: Annotated[
        str | None, typer.Option(metavar="TOKENS", help="Overrides the budget.")
    ] = None,
    context_window: Annotated[
        str | None, typer.Option(metavar="TOKENS", help="Overrides the model's window.")
    ] = None,
    turn: Annotated[int | None, typer.Option(min=1, metavar="N", help="Stop at this turn.")] = None,
    find: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="Also show where this text stands. Repeatable.")
    ] = None,
    html: Annotated[
        Path | None, typer.Option(metavar="PAGE", dir_okay=False, help="Write a page with every request.")
    ] = None,
    api: ApiOption = None,
    as_json: JsonOption = False,
) -> None:
    """Replay a saved conversation: where each fact stands with and without ctxkeeper, and the cost."""
    from rich.console import Console

    from ctxkeeper.config.loading import load_config
    from ctxkeeper.inspection import page, sources, summaries
    from ctxkeeper.inspection.findings import Findings
    from ctxkeeper.inspection.replay import Replay
    from ctxkeeper.inspection.timeline import Timeline

    if not all(text.strip() for text in find or ()):
        raise ConfigError("--find needs some text to look for.")
    if html:
        _check_page_path(html)
    settings = _overridden(
        load_config(config), context_window, delta_star=delta_star, max_prompt_tokens=max_prompt_tokens
    )
    recording = sources.choose(source, settings.store or os.environ.get(STORE_VARIABLE), conversation, api)
    replay = Replay(recording, settings, model)
    timeline = Timeline(replay)
    with summaries.progress(len(replay)) as advance:

        def on_step(step: "Step") -> None:
            if html:
                timeline.add(step)
            advance()

        findings = Findings.of(replay, on_step, turn)

    if as_json:
        print(json.dumps(findings.as_json(find or ()), indent=2))
    else:
        Console().print(summaries.findings_view(findings, find or ()))
    if html:
        try:
            html.write_text(page.render(findings, timeline), encoding="utf-8")
        except OSError as error:
            raise CtxKeeperError(f"{html}: cannot be written: {error.strerror}.") from None
        print(f"Wrote {html}", file=sys.stderr)


def _check_page_path(path: Path) -> None:
    """Before a long replay, and so that a slip cannot overwrite the transcript."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise ConfigError(f"--html takes the page to write, which must end in .html, not {str(path)!r}.")
    if not path.parent.is_dir():
        raise ConfigError(f"--html {path}: there is no folder {path.parent}. Create it first.")


def _overridden(config: "Config", window: str | None, **sizes: str | None) -> "Config":
    """The config with the sizes that the command line gives, which also beat those of a model."""
    from ctxkeeper.config.loading import load_config

    given = {name: size for name, size in sizes.items() if size is not None}
    own = {**dict.fromkeys(given), **({} if window is None else {"context_window": window})}
    if not own:
        return config
    models = {"*": own} | {name: dict(settings) | own for name, settings in config.models.items()}
    return load_config({**dict(config), **given, "models": models})
