"""What is particular to SQLite: private files, the write-ahead log, and forks."""

import errno
import logging
import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from weakref import WeakSet

from sqlalchemy import Connection, Engine, QueuePool, create_engine
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.exc import DBAPIError
from tenacity import Retrying, retry_if_exception, retry_if_result, stop_after_delay, wait_random

from ctxkeeper.errors import StoreError
from ctxkeeper.store.database import Database
from ctxkeeper.store.schema import UnusableDatabase

log = logging.getLogger("ctxkeeper")

REWRITE_UP_TO_BYTES = 16_000_000  # rewriting a larger file would hold up every worker

_PRIVATE = 0o600
_PASSING = (errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE, errno.EIO)
_PRAGMAS = """
    PRAGMA foreign_keys = ON;
    PRAGMA secure_delete = ON;
    PRAGMA synchronous = NORMAL;
    PRAGMA temp_store = MEMORY;
    PRAGMA journal_size_limit = 16000000;
"""


class Sqlite(Database):
    insert = staticmethod(insert)
    connections = 1  # SQLite has one writer, and threads queue more fairly here than on its lock
    own_place_advice = "Give ctxkeeper a file of its own."

    def __init__(self, path: Path, *, create: bool, timeout: float) -> None:
        self._path = path
        super().__init__(f"the SQLite store {path}", create=create, timeout=timeout)
        with _no_fork:
            _databases.add(self)

    def _new_engine(self) -> Engine:
        return create_engine(
            "sqlite://",
            creator=self._connect,
            poolclass=QueuePool,
            isolation_level="AUTOCOMMIT",
            hide_parameters=True,
        )

    def _connect(self) -> sqlite3.Connection:
        if self._create:
            self._create_file()
        elif not self._path.is_file():
            raise UnusableDatabase("there is no such file. Check the path.")
        connection = sqlite3.connect(self._path, timeout=self._timeout, check_same_thread=False)
        connection.executescript(_PRAGMAS)
        return connection

    def _create_file(self) -> None:
        """SQLite would make it readable by all. The -wal and -shm files take its mode."""
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with _creating, suppress(FileExistsError):
                self._path.touch(_PRIVATE, exist_ok=False)
        except OSError as error:
            if error.errno in _PASSING:
                raise
            raise UnusableDatabase(f"{error.strerror}. Choose a folder that can be written to.") from None
        if not self._path.is_file():
            raise UnusableDatabase("that is not a file. End the URL with a file's name.")

    def _check_schema(self, connection: Connection) -> None:
        super()._check_schema(connection)
        # Only now is the file known to be ours. A copy or a restored backup may have lost either setting.
        for suffix in ("", "-wal", "-shm"):
            with suppress(OSError):
                file = Path(f"{self._path}{suffix}")
                file.chmod(file.stat().st_mode & _PRIVATE)
        self._patiently(connection, "PRAGMA journal_mode = WAL")

    @contextmanager
    def _begun(self, connection: Connection) -> Iterator[None]:
        connection.exec_driver_sql("PRAGMA synchronous = FULL")
        try:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield
            connection.commit()
        finally:
            connection.rollback()
            connection.exec_driver_sql("PRAGMA synchronous = NORMAL")  # all else can be rebuilt

    _upgrading = _begun

    def _explain(self, error: DBAPIError) -> tuple[str, bool]:
        if _code(error) == "SQLITE_NOTADB":
            return f"it is not a SQLite database, and was left untouched. {self.own_place_advice}", True
        if _code(error) == "SQLITE_CANTOPEN" and not os.access(self._path, os.R_OK):
            return "this user may not read it. Run as the file's owner.", True
        return str(error.orig), False

    def erase_deleted(self) -> None:
        try:
            with self._connection() as connection:
                # secure_delete zeroes a row, but not a copy left in a page from which the row was once moved.
                if self._path.stat().st_size <= REWRITE_UP_TO_BYTES:
                    connection.exec_driver_sql("VACUUM")
                if self._patiently(connection, "PRAGMA wal_checkpoint(TRUNCATE)") != 0:
                    raise StoreError(f"Another program is reading {self._label}.")
        except StoreError as error:
            log.warning("The rows are deleted, but their text may stay in the files for now. %s", error)

    def _patiently(self, connection: Connection, pragma: str) -> object:
        """Run a pragma that, unlike other statements, may give up without waiting when the file is busy."""
        retrying = Retrying(
            retry=retry_if_exception(_is_busy) | retry_if_result(lambda busy: busy == 1),
            wait=wait_random(0.005, 0.05),
            stop=stop_after_delay(self._timeout),
            retry_error_callback=lambda state: state.outcome and state.outcome.result(),
        )
        return retrying(lambda: connection.exec_driver_sql(pragma).scalar())


def _code(error: BaseException) -> str:
    return getattr(getattr(error, "orig", None), "sqlite_errorname", "")


def _is_busy(error: BaseException) -> bool:
    return _code(error).startswith("SQLITE_BUSY")


# A child that inherits an open SQLite file believes that it holds its parent's locks, and may corrupt it.
# So a fork waits for the statement in hand, and closes every connection first.
_databases: WeakSet[Sqlite] = WeakSet()
_no_fork = threading.Lock()
_held = ExitStack()
_creating = threading.Lock()  # closing the new file would drop any lock that another thread has on it


def _before_fork() -> None:
    _no_fork.acquire()
    for database in _databases:
        pool = database._own_pool()
        _held.enter_context(pool.slots)
        pool.engine.dispose()


def _after_fork() -> None:
    _held.close()
    _no_fork.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
