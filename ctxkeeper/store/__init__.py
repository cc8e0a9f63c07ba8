"""Where conversations are kept: in this process's memory, or in SQLite or PostgreSQL."""

from ctxkeeper.store.base import Store
from ctxkeeper.store.memory import MemoryStore

__all__ = ["Store", "open_store"]


def open_store(url: str | None) -> Store:
    """The store at a `sqlite:///` or `postgresql://` URL, or a new one in memory."""
    if url is None:
        return MemoryStore()
    from ctxkeeper.store.sql import SqlStore  # SQLAlchemy is slow to import

    return SqlStore(url)
