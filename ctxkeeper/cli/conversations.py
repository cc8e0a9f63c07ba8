"""`ctxkeeper conversations`: list, export, delete and prune what a store holds."""

import json
import re
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ctxkeeper.errors import ConfigError, StoreError

if TYPE_CHECKING:
    from ctxkeeper.store import Store

app = typer.Typer(help="List, export, delete and prune stored conversations.", no_args_is_help=True)

STORE_VARIABLE = "CTXKEEPER_STORE"

StoreOption = Annotated[
    str | None,
    typer.Option("--store", metavar="URL", envvar=STORE_VARIABLE, help="A sqlite:/// or postgresql:// URL."),
]
ConfigOption = Annotated[
    Path | None, typer.Option("--config", "-c", metavar="YAML", help="Use this config's store instead.")
]

_TIMEOUT = 60  # seconds for a statement: no user is waiting on these
_AGE = re.compile(r"(\d{1,6}(?:\.\d+)?) *([a-z]+?)s?")
_UNITS = {
    **dict.fromkeys(("s", "sec", "second"), timedelta(seconds=1)),
    **dict.fromkeys(("min", "minute"), timedelta(minutes=1)),  # a bare m might be meant as months
    **dict.fromkeys(("h", "hour"), timedelta(hours=1)),
    **dict.fromkeys(("d", "day"), timedelta(days=1)),
    **dict.fromkeys(("w", "week"), timedelta(weeks=1)),
}


@app.command("list")
def list_(
    url: StoreOption = None,
    config: ConfigOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")] = False,
) -> None:
    """List the named conversations, the last used first."""
    with _opened(url, config) as store:
        listings = store.conversations()
    if not as_json:
        print(
            f"{'LAST USED (UTC)':16}  {'CREATED':16}  SESSION ITEMS  NAME"
            if listings
            else "No conversations."
        )
    for listing in listings:
        name, created, used, items = listing
        if as_json:
            print(json.dumps(listing._asdict(), default=datetime.isoformat))
        else:
            print(f"{used:%Y-%m-%d %H:%M}  {created:%Y-%m-%d %H:%M}  {items or '-':>13}  {_shown(name)}")


@app.command()
def export(
    name: Annotated[str, typer.Argument(help="The conversation's id.", show_default=False)],
    url: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """Print a conversation's messages, pins and records as JSON."""
    from ctxkeeper.history.export import export_conversation

    with _opened(url, config) as store:
        exported = export_conversation(store, name)
    if exported is None:
        raise _missing([name])
    print(json.dumps(exported, indent=2))


@app.command()
def delete(
    names: Annotated[list[str], typer.Argument(help="The conversations' ids.", show_default=False)],
    url: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """Delete conversations, with all that was derived from them."""
    missing = []
    with _opened(url, config) as store:
        for name in dict.fromkeys(names):
            if store.delete(name):
                print(f"Deleted {_shown(name)}")
            else:
                missing.append(name)
    if missing:
        raise _missing(missing)


@app.command()
def prune(
    older_than: Annotated[str, typer.Option(metavar="AGE", help="Time since the last use: 30d, 12h, 90min.")],
    url: StoreOption = None,
    config: ConfigOption = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Name them, and delete nothing.")] = False,
) -> None:
    """Delete conversations unused for that long, pins and histories too, and unnamed records that old."""
    age = _age(older_than)
    with _opened(url, config) as store:
        if not dry_run:
            print(f"Conversations deleted: {store.prune(age):,}")
            return
        now = datetime.now(UTC)
        unused = [_shown(listing.name) for listing in store.conversations() if now - listing.used >= age]
    print(*unused, f"Conversations that would be deleted: {len(unused):,}", sep="\n")


def _opened(url: str | None, config: Path | None) -> "closing[Store]":
    from ctxkeeper.config.loading import load_config
    from ctxkeeper.store import open_store

    # A config that is named beats a URL that may only be in the environment.
    store = open_store(load_config(config).store if config else url, create=False, timeout=_TIMEOUT)
    if not store.durable:
        raise ConfigError(
            "Name a SQLite or PostgreSQL store, with --store sqlite:///chats.db or a --config that has one. "
            "A memory store exists only inside its own process."
        )
    return closing(store)


def _age(text: str) -> timedelta:
    found = _AGE.fullmatch(text.strip().lower())
    if not found or found[2] not in _UNITS:
        raise ConfigError(f"--older-than takes a number and s, min, h, d or w, as in 30d, not {text!r}.")
    return float(found[1]) * _UNITS[found[2]]


def _shown(name: str) -> str:
    """A name comes from the app's users, so it must not move the cursor or fake a line."""
    return name if name.isprintable() else repr(name)


def _missing(names: list[str]) -> StoreError:
    return StoreError(
        f"The store has no conversation {', '.join(map(repr, names))}. See `ctxkeeper conversations list`."
    )
