"""The tables, their version, and the way from each version to the next."""

from collections.abc import Callable

from sqlalchemy import (
    Column,
    Connection,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    inspect,
    literal_column,
    select,
)

from ctxkeeper.errors import StoreError
from ctxkeeper.store.base import UNNAMED

MIGRATIONS: list[Callable[[Connection], None]] = []
"""The first takes version 1 to 2, and so on. Add one for each change to a table or to a stored format."""


class UnusableDatabase(StoreError):
    """A fault that waiting will not cure."""


class AnyText(TypeDecorator[str]):
    """Text kept as UTF-8 bytes, since SQL text can hold neither NUL nor a lone surrogate."""

    impl = LargeBinary
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> bytes | None:
        return None if value is None else value.encode(errors="surrogatepass")

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> str | None:
        return None if value is None else value.decode(errors="surrogatepass")


_metadata = MetaData()

versions = Table("ctxkeeper_schema", _metadata, Column("version", Integer, primary_key=True))

conversations = Table(
    "ctxkeeper_conversations",
    _metadata,
    Column("token", Text, primary_key=True),
    Column("name_digest", LargeBinary, unique=True),  # a long name would not fit in an index
    Column("name", AnyText, nullable=False),
    Column("pins", AnyText, nullable=False),
    Column("created", Double, nullable=False),  # Unix time
    Column("used", Double, nullable=False),
)

# The foreign keys make a delete final: it takes these rows with it, and a late writer is refused.
records = Table(
    "ctxkeeper_records",
    _metadata,
    Column("token", ForeignKey(conversations.c.token, ondelete="CASCADE"), primary_key=True),
    Column("kind", AnyText, primary_key=True),
    Column("key", AnyText, primary_key=True),
    Column("variant", AnyText, primary_key=True),
    Column("created", Double, nullable=False),
    Column("value", LargeBinary, nullable=False),
)

history = Table(
    "ctxkeeper_history",
    _metadata,
    Column("token", ForeignKey(conversations.c.token, ondelete="CASCADE"), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("item", AnyText, nullable=False),
)

is_unnamed_record = records.c.token == literal_column(f"'{UNNAMED}'")  # a literal, so the index below is used
Index(
    "ctxkeeper_unnamed_by_age",
    records.c.created,
    sqlite_where=is_unnamed_record,
    postgresql_where=is_unnamed_record,
)


def current_version() -> int:
    return len(MIGRATIONS) + 1


def stored_version(connection: Connection, advice: str) -> int:
    """The database's version, or 0 if it is empty. Refuses a newer or a foreign one, and writes nothing."""
    tables = inspect(connection).get_table_names()
    if not tables:
        return 0
    version = connection.scalar(select(versions.c.version)) if versions.name in tables else None
    if not isinstance(version, int) or version < 1:
        raise UnusableDatabase(f"it holds another program's tables, and was left untouched. {advice}")
    if version > current_version():
        raise UnusableDatabase(
            f"its schema is version {version}, newer than this ctxkeeper's {current_version()}, "
            "and it was left untouched. Upgrade ctxkeeper."
        )
    return version


def upgrade(connection: Connection, version: int) -> None:
    """Create or migrate the tables. The caller holds a transaction that shuts out other upgrades."""
    if version == 0:
        _metadata.create_all(connection, checkfirst=False)
        connection.execute(conversations.insert().values(token=UNNAMED, name="", pins="", created=0, used=0))
    else:
        for migrate in MIGRATIONS[version - 1 :]:
            migrate(connection)
    connection.execute(versions.delete())
    connection.execute(versions.insert().values(version=current_version()))
