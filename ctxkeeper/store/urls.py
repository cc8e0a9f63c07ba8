"""Reads a database's URL. It may hold a password, so no error here quotes it."""

from importlib.util import find_spec
from pathlib import Path

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from ctxkeeper.errors import ConfigError
from ctxkeeper.store.database import Database
from ctxkeeper.store.sqlite import Sqlite

_FORMS = (
    "Write sqlite:///chats.db, sqlite:////absolute/chats.db or postgresql://user:password@host:5432/database."
)


def database_at(text: str, *, create: bool, timeout: float) -> Database:
    try:
        url = make_url(text.strip())
    except (ArgumentError, ValueError):
        raise ConfigError(f"The store's URL cannot be read. {_FORMS}") from None
    if "timeout" in url.query:
        timeout = _seconds(str(url.query["timeout"]))
        url = url.difference_update_query(["timeout"])

    # The URL may be shared with an app that names a driver of its own, which makes no difference here.
    backend = url.get_backend_name().lower()
    if backend == "sqlite":
        return Sqlite(_path(url), create=create, timeout=timeout)
    if backend not in ("postgresql", "postgres"):
        raise ConfigError(f"A store can be SQLite or PostgreSQL, not {backend}. {_FORMS}")
    if text.count("@") > 1:  # part of the password would pass for the host, which errors name
        raise ConfigError("The store's URL has more than one @. Write %40 for one in a name or password.")
    if not find_spec("psycopg"):
        raise ConfigError(
            "A PostgreSQL store needs psycopg. Install ctxkeeper's `postgres` extra, or psycopg[binary]."
        )
    from ctxkeeper.store.postgres import Postgres

    return Postgres(url, create=create, timeout=timeout)


def _seconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or not 0.1 <= float(text) <= 86_400:
        raise ConfigError("The store's timeout is a number of seconds from 0.1 to 86400, as in ?timeout=30.")
    return float(text)


def _path(url: URL) -> Path:
    if url.host or url.username or not url.database or "\0" in url.database:
        raise ConfigError(f"A SQLite URL has three slashes and then a file's path. {_FORMS}")
    if url.query:
        raise ConfigError("A SQLite store's one option is timeout, as in sqlite:///chats.db?timeout=30.")
    return Path(url.database).expanduser().resolve()  # now, as the app may change directory
