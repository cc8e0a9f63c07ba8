"""What is particular to PostgreSQL: deadlines, locks, and errors that keep the password out."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from sqlalchemy import URL, Connection, Engine, create_engine, event, func, select, text
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.exc import ArgumentError, DBAPIError

from ctxkeeper.errors import ConfigError
from ctxkeeper.store.database import Database, execute_reconnecting

_UPGRADE_LOCK = int.from_bytes(b"ctxkeep")
_GRACE = 0.5  # seconds for a live server to report its own timeout first
# libpq gives no code for a failure to connect. In another language these count as an outage.
_REFUSED_FOR_GOOD = re.compile(r'authentication failed|no password supplied|pg_hba|" does not exist')
_WRONG_SET_UP = (psycopg.errors.InsufficientPrivilege, psycopg.errors.InvalidSchemaName)


class _ImpatientConnection(psycopg.Connection[Any]):
    """Gives up on a server that is frozen or cut off, which no timeout on the server can do."""

    patience: float | None = None

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        try:
            return super().wait(gen, interval, timeout or self.patience)
        except psycopg.errors._WaitTimeout:
            self.pgconn.finish()
            raise TimeoutError from None


class Postgres(Database):
    insert = staticmethod(insert)
    connections = 8
    own_place_advice = (
        "Give ctxkeeper its own database, or create a schema for it and end the URL with "
        "?options=-csearch_path%3Dctxkeeper."
    )

    def __init__(self, url: URL, *, create: bool, timeout: float) -> None:
        self._url = url.set(drivername="postgresql+psycopg")
        label = f"the PostgreSQL store {url.database or ''} at {url.host or 'the local socket'}"
        try:
            super().__init__(label, create=create, timeout=timeout)
        except (ArgumentError, ValueError):
            raise ConfigError("The hosts and ports in the store's URL cannot be read.") from None

    def _new_engine(self) -> Engine:
        engine = create_engine(
            self._url,
            pool_size=self.connections,
            pool_use_lifo=True,
            isolation_level="AUTOCOMMIT",
            hide_parameters=True,
            use_native_hstore=False,
        )
        event.listen(engine, "do_connect", self._connect)
        return engine

    def _connect(
        self, _dialect: object, _record: object, _: object, options: dict[str, Any]
    ) -> _ImpatientConnection:
        defaults = {
            "connect_timeout": math.ceil(self._timeout / 2),
            "client_encoding": "utf8",
            "fallback_application_name": "ctxkeeper",
        }
        # A prepared statement would keep the plan made for a new, empty table, and scan it as it grew.
        connection = _ImpatientConnection.connect(
            **{**defaults, **options}, autocommit=True, prepare_threshold=None
        )
        connection.patience = self._timeout + _GRACE
        milliseconds = round(self._timeout * 1000)
        connection.execute(
            f"SET statement_timeout = {milliseconds};"
            f"SET idle_in_transaction_session_timeout = {2 * milliseconds};"  # frees a frozen worker's locks
            "SET default_transaction_isolation = 'read committed'"
        )
        return connection

    @contextmanager
    def _begun(self, connection: Connection) -> Iterator[None]:
        execute_reconnecting(connection, text("BEGIN"))
        yield
        connection.commit()

    @contextmanager
    def _upgrading(self, connection: Connection) -> Iterator[None]:
        with self._begun(connection):
            connection.execute(select(func.pg_advisory_xact_lock(_UPGRADE_LOCK)))
            yield

    def _explain(self, error: DBAPIError) -> tuple[str, bool]:
        cause = error.orig
        if isinstance(cause, psycopg.Error) and cause.sqlstate:
            # The first line alone: the detail may quote a row.
            return cause.diag.message_primary or cause.sqlstate, isinstance(cause, _WRONG_SET_UP)
        message = str(cause).partition("\n")[0]
        return message, isinstance(cause, psycopg.ProgrammingError) or bool(_REFUSED_FOR_GOOD.search(message))

    def erase_deleted(self) -> None:
        """That is for the server's own vacuum."""
