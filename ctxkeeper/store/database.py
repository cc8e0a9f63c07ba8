"""Runs statements on a database that may be new, down, stalled or inherited through a fork.

A quick failure, such as a refused connection, costs little, so the next call just tries again. After a slow
one, calls fail at once while one thread waits for the database in their place.
"""

import logging
import os
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, NamedTuple

from sqlalchemy import Connection, Engine, Executable
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import DBAPIError, IntegrityError, SQLAlchemyError

from ctxkeeper.errors import StoreError
from ctxkeeper.store import schema
from ctxkeeper.store.base import UNNAMED

log = logging.getLogger("ctxkeeper")

_SLOW = 0.9  # the share of the timeout, or of two seconds, from which a failure counts as a stall
_FAILURES = (SQLAlchemyError, OSError, schema.UnusableDatabase)


class MissingConversation(StoreError):
    """A row was written for a conversation that has been deleted."""


class Pool(NamedTuple):
    pid: int
    engine: Engine
    slots: threading.Semaphore


class Database(ABC):
    insert: Callable[..., sqlite.Insert | postgresql.Insert]
    connections: int
    own_place_advice: str

    def __init__(self, label: str, *, create: bool, timeout: float) -> None:
        self._label = label  # names the database in errors, without its password
        self._create = create
        self._timeout = timeout
        self._pool = self._new_pool()
        self._checked = False
        self._closed = False
        self._stall = ""
        self._watcher: threading.Thread | None = None

    @abstractmethod
    def _new_engine(self) -> Engine:
        """An engine in autocommit, so that a lone statement is one round trip."""

    @abstractmethod
    def _begun(self, connection: Connection) -> AbstractContextManager[None]:
        """A transaction that is on disk once it has ended."""

    @abstractmethod
    def _upgrading(self, connection: Connection) -> AbstractContextManager[None]:
        """A transaction that shuts out any other worker's upgrade."""

    @abstractmethod
    def _explain(self, error: DBAPIError) -> tuple[str, bool]:
        """The cause, in words that hold no stored text, and whether it will last until someone acts."""

    @abstractmethod
    def erase_deleted(self) -> None:
        """Remove what deleted rows left in the database's files, as far as a client can."""

    def check(self) -> None:
        """Create, migrate or refuse the database now if it is up, and otherwise on first use."""
        try:
            with self._connection():
                pass
        except StoreError as error:
            if isinstance(error, schema.UnusableDatabase) or not self._create:
                self._closed = True
                raise
            log.warning("%s It will be tried again when it is needed.", error)
        finally:
            self._own_pool().engine.dispose()  # a pre-fork server's parent needs no connection

    def execute(self, statement: Executable, parameters: Any = None) -> Sequence[Any]:
        """Run one statement that does no harm if it is run twice."""
        with self._connection() as connection:
            return execute_reconnecting(connection, statement, parameters)

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        if self._watcher:
            self._watcher.join(0.5)  # a pin or a turn is worth a moment's wait for the all-clear
        with self._connection() as connection, self._begun(connection):
            yield connection

    def close(self) -> None:
        self._closed = True  # ends the watcher; a late call still works
        self._own_pool().engine.dispose()

    def _new_pool(self) -> Pool:
        return Pool(os.getpid(), self._new_engine(), threading.Semaphore(self.connections))

    def _own_pool(self) -> Pool:
        if self._pool.pid != os.getpid():  # the connections are the parent's
            self._pool = self._new_pool()
        return self._pool

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        pool = self._own_pool()
        self._refuse_if_stalled()
        with pool.slots:
            self._refuse_if_stalled()  # it may have been found out while this thread queued
            started = time.monotonic()
            try:
                with pool.engine.connect() as connection:
                    if not self._checked:
                        self._check_schema(connection)
                        self._checked = True
                    yield connection
            except IntegrityError:
                raise MissingConversation("The conversation was deleted.") from None
            except _FAILURES as error:
                self._checked = False  # it may come back restored, or empty
                failure = self._failure(error)
                if self._was_slow(started):
                    self._watch(str(failure))
                raise failure from None  # the driver's own message could quote stored text

    def _check_schema(self, connection: Connection) -> None:
        version = schema.stored_version(connection, self.own_place_advice)
        if version == 0 and not self._create:
            raise schema.UnusableDatabase("it holds no ctxkeeper store. Check the URL.")
        if version < schema.current_version():
            with self._upgrading(connection):
                schema.upgrade(connection, schema.stored_version(connection, self.own_place_advice))

    def _failure(self, error: Exception) -> StoreError:
        if isinstance(error, DBAPIError):
            cause, lasting = self._explain(error)
        elif isinstance(error, OSError):
            cause, lasting = error.strerror or f"no answer in {self._timeout:g} s", False
        elif isinstance(error, schema.UnusableDatabase):
            cause, lasting = str(error), True
        else:
            cause, lasting = type(error).__name__, False
        kind = schema.UnusableDatabase if lasting else StoreError
        return kind(f"Cannot use {self._label}: {cause.rstrip('.')}.")

    def _was_slow(self, started: float) -> bool:
        return time.monotonic() - started > _SLOW * min(self._timeout, 2)

    def _is_stalled(self) -> bool:
        watcher = self._watcher
        return watcher is not None and watcher.is_alive() and watcher is not threading.current_thread()

    def _refuse_if_stalled(self) -> None:
        if self._is_stalled():
            raise StoreError(self._stall)

    def _watch(self, stall: str) -> None:
        if not (self._watcher and self._watcher.is_alive()):
            watcher = threading.Thread(target=self._wait_for_answer, name="ctxkeeper-store", daemon=True)
            watcher.start()
            self._stall, self._watcher = stall, watcher

    def _wait_for_answer(self) -> None:
        table = schema.conversations
        harmless_write = table.update().where(table.c.token == UNNAMED).values(used=0)
        while not self._closed:
            time.sleep(0.05)  # lets queued callers through to their refusal
            started = time.monotonic()
            with suppress(StoreError):
                self.execute(harmless_write)
                return
            if not self._was_slow(started):
                return


def execute_reconnecting(
    connection: Connection, statement: Executable, parameters: Any = None
) -> Sequence[Any]:
    """A pooled connection that outlived a restart fails on first use. A ping would double the trips."""
    try:
        result = connection.execute(statement, parameters)
    except DBAPIError as error:
        if not error.connection_invalidated:
            raise
        connection.rollback()
        result = connection.execute(statement, parameters)
    return result.all() if result.returns_rows else ()
