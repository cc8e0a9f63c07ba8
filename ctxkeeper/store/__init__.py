"""Where conversations are kept: in this process's memory, or in SQLite or PostgreSQL."""

from urllib.parse import parse_qsl

from ctxkeeper.errors import ConfigError
from ctxkeeper.store.base import Store
from ctxkeeper.store.memory import MemoryStore

__all__ = ["Store", "open_store"]


def open_store(url: str | None, *, create: bool = True, timeout: float = 5.0) -> Store:
    """The store at a `sqlite:///` or `postgresql://` URL, or a new one in memory.

    A database that is down is no error until it is used. With `create=False` it must be up, and hold a
    store already. `timeout` is the seconds that one statement may take, unless the URL sets its own.
    """
    place, _, options = (url or "memory").strip().partition("?")
    if place.lower() in ("memory", "memory://", "sqlite://", "sqlite:///:memory:"):
        return _memory_store(dict(parse_qsl(options, keep_blank_values=True)))

    # SQLAlchemy is slow to import.
    from ctxkeeper.store.sql import SqlStore
    from ctxkeeper.store.urls import database_at

    return SqlStore(database_at(url or "", create=create, timeout=timeout))


def _memory_store(options: dict[str, str]) -> MemoryStore:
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
