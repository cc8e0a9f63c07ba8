"""The store in SQL, the same for SQLite and PostgreSQL.

Opening, reading and writing records are one statement each. Pins and histories change in a transaction
that first locks their conversation's row, so writers to one conversation take turns.
"""

import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

from sqlalchemy import Delete, bindparam, func, select, tuple_

from ctxkeeper.store.base import UNNAMED, Listing, Opened, Record, check_append
from ctxkeeper.store.database import Database, MissingConversation
from ctxkeeper.store.schema import conversations, history, is_unnamed_record, records
from ctxkeeper.text import digest

T = TypeVar("T")

_ROWS = 500  # in one statement, which must end within the timeout
_CONVERSATIONS = 20  # in one statement of a prune

_IS_NAMED = conversations.c.token != UNNAMED
_LENGTH = select(func.coalesce(func.max(history.c.position) + 1, 0))
_READ_ALL = select(records.c.key, records.c.value, records.c.variant).where(
    records.c.token == bindparam("token"), records.c.kind == bindparam("kind")
)
_READ_KEYS = _READ_ALL.where(records.c.key.in_(bindparam("keys", expanding=True)))


class SqlStore:
    durable = True

    def __init__(self, database: Database) -> None:
        self._database = database
        new = database.insert(conversations)
        self._open = new.on_conflict_do_update(
            index_elements=[conversations.c.name_digest], set_={"used": new.excluded.used}
        ).returning(conversations.c.token, conversations.c.pins)
        # RETURNING makes SQLAlchemy send many rows as one statement.
        self._write = database.insert(records).on_conflict_do_nothing().returning(records.c.created)
        database.check()

    def open(self, name: str) -> Opened:
        return Opened(*self._database.execute(self._open, _new_conversation(name))[0])

    def find(self, name: str) -> Opened | None:
        rows = self._database.execute(
            select(conversations.c.token, conversations.c.pins).where(
                conversations.c.name_digest == digest(name)
            )
        )
        return Opened(*rows[0]) if rows else None

    def change_pins(self, name: str, change: Callable[[str], str]) -> Opened:
        with self._database.transaction() as connection:
            token, before = connection.execute(self._open, _new_conversation(name)).one()
            after = change(before)
            connection.execute(
                conversations.update().where(conversations.c.token == token).values(pins=after)
            )
        return Opened(token, after)

    def read(self, token: str, kind: str, keys: Sequence[str] | None = None) -> list[Record]:
        place = {"token": token, "kind": kind}
        if keys is None:
            return [Record(*row) for row in self._database.execute(_READ_ALL, place)]
        return [
            Record(*row)
            for batch in _batches(list(set(keys)), _ROWS)
            for row in self._database.execute(_READ_KEYS, {**place, "keys": batch})
        ]

    def write(self, token: str, kind: str, records: Sequence[Record]) -> None:
        shared = {"token": token, "kind": kind, "created": time.time()}
        # Two workers that wrote the same keys in different orders would deadlock.
        ordered = sorted(records, key=lambda record: (record.key, record.variant))
        with suppress(MissingConversation):
            for batch in _batches(ordered, _ROWS):
                self._database.execute(self._write, [{**shared, **record._asdict()} for record in batch])

    def kinds(self, token: str) -> list[str]:
        rows = self._database.execute(select(records.c.kind).where(records.c.token == token).distinct())
        return sorted(kind for (kind,) in rows)

    def history(self, name: str, start: int = 0) -> list[str]:
        rows = self._database.execute(
            select(history.c.item)
            .join(conversations)
            .where(conversations.c.name_digest == digest(name), history.c.position >= start)
            .order_by(history.c.position)
        )
        return [item for (item,) in rows]

    def append_history(
        self, name: str, position: int, items: Sequence[str], token: str | None = None
    ) -> None:
        with self._database.transaction() as connection:
            current = connection.execute(self._open, _new_conversation(name)).one().token
            length = connection.execute(_LENGTH.where(history.c.token == current)).scalar_one()
            check_append(position, length, deleted=token not in (None, current))
            rows = [
                {"token": current, "position": at, "item": item} for at, item in enumerate(items, position)
            ]
            for batch in _batches(rows, _ROWS):
                connection.execute(history.insert(), batch)

    def delete(self, name: str) -> bool:
        deleted = self._remove(conversations.delete().where(conversations.c.name_digest == digest(name)))
        if deleted:
            self._database.erase_deleted()
        return bool(deleted)

    def conversations(self) -> list[Listing]:
        length = _LENGTH.where(history.c.token == conversations.c.token).scalar_subquery()
        rows = self._database.execute(
            select(conversations.c.name, conversations.c.created, conversations.c.used, length)
            .where(_IS_NAMED)
            .order_by(conversations.c.used.desc())
        )
        return [
            Listing(name, datetime.fromtimestamp(created, UTC), datetime.fromtimestamp(used, UTC), items)
            for name, created, used, items in rows
        ]

    def prune(self, older_than: timedelta) -> int:
        cutoff = time.time() - older_than.total_seconds()
        is_unused = _IS_NAMED & (conversations.c.used <= cutoff)
        tokens = [
            token for (token,) in self._database.execute(select(conversations.c.token).where(is_unused))
        ]
        pruned = sum(
            # The age is checked again, since the conversation may have been resumed by now.
            self._remove(conversations.delete().where(conversations.c.token.in_(batch), is_unused))
            for batch in _batches(tokens, _CONVERSATIONS)
        )
        old = select(*records.primary_key).where(is_unnamed_record, records.c.created <= cutoff).limit(_ROWS)
        while self._remove(records.delete().where(tuple_(*records.primary_key).in_(old))):
            pass
        self._database.erase_deleted()
        return pruned

    def close(self) -> None:
        self._database.close()

    def _remove(self, statement: Delete) -> int:
        with self._database.transaction() as connection:
            return connection.execute(statement).rowcount


def _new_conversation(name: str) -> dict[str, Any]:
    now = time.time()
    token = secrets.token_urlsafe(12)
    return {
        "token": token,
        "name_digest": digest(name),
        "name": name,
        "pins": "",
        "created": now,
        "used": now,
    }


def _batches(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))
