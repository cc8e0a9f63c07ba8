"""Where conversations are kept: in this process's memory, or in SQLite or PostgreSQL."""

from urllib.parse import parse_qsl

from ctxkeeper.errors import ConfigError
from ctxkeeper.store.base import Store
from ctxkeeper.store.memory import MemoryStore

__all__ = ["Store", "check_url", "open_store"]


def open_store(url: str | None, *, create: bool = True, timeout: float = 5.0) -> Store:
    """The store at a `sqlite:///` or `postgresql://` URL, or a new one in memory.

    A database that is down is no error until it is used. With `create=False` it must be up, and hold a
    store already. `timeout` is the seconds that one statement may take, unless the URL sets its own.
    """
    if memory := _memory_store(url or "memory"):
        return memory

    # SQLAlchemy is slow to import.
    from ctxkeeper.store.sql import SqlStore
    from ctxkeeper.store.urls import database_at

    return SqlStore(database_at(url or "", create=create, timeout=timeout))


def check_url(url: str) -> None:
    """Raise the `ConfigError` that `open_store` would, without touching any database."""
    if not _memory_store(url):
        from ctxkeeper.store.urls import database_at

        database_at(url, create=False, timeout=1)


def _memory_store(url: str) -> MemoryStore | None:
    place, _, query = url.strip().partition("?")
    if place.lower() not in ("memory", "memory://", "sqlite://", "sqlite:///:memory:"):
        return None
    options = dict(parse_qsl(query, keep_blank_values=True))
    if not options:
        return MemoryStore()
    from pydantic import ByteSize, TypeAdapter

    try:
        size = TypeAdapter(ByteSize).validate_python(options.pop("size", "").replace(",", ""))
    except ValueError:
        size = ByteSize(0)
    if options or size < 100_000:
        raise ConfigError("The memory store's one option is a size of 100kB or more: memory://?size=256MB.")
    return MemoryStore(size)
