"""Writes a small store in the current format as SQL: `python -m tests.store.write_format_fixture`.

Run it once for each new format version. A released version's file must never change.
"""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import ctxkeeper
import tests.conftest  # noqa: F401 (finds tiktoken's vocabulary offline)
from ctxkeeper.store.schema import current_version
from tests.support.provider import MODELS, FakeProvider

TABLES = [f"ctxkeeper_{name}" for name in ("schema", "conversations", "history", "records")]


def converse(url):
    with FakeProvider() as provider:
        session = ctxkeeper.ChatSession(
            provider.client("chat"), MODELS["chat"], id="acme/42", config={"store": url}
        )
        session.pin("diet", "Vegetarian.")
        session.pin("city", "Lisbon.")
        session.send("Plan a dinner.")
        session.forget("city")
        session.send("And a lunch?", facts={"plan": "Team plan"})
    session.keeper.store.close()


def statements(connection):
    """Unlike SQLite's own dump, this leaves the stored text readable."""
    yield "-- A session of two turns, with pins and a cut. Made by write_format_fixture.py."
    for (definition,) in connection.execute("SELECT sql FROM sqlite_master WHERE sql NOT NULL"):
        yield f"{' '.join(definition.split())};"
    for table in TABLES:
        columns = [
            f"'CAST(' || quote(CAST({name} AS TEXT)) || ' AS BLOB)'"
            if kind == "BLOB" and name != "name_digest"
            else f"quote({name})"
            for _, name, kind, *_ in connection.execute(f"PRAGMA table_info({table})")
        ]
        for row in connection.execute(f"SELECT {', '.join(columns)} FROM {table}"):
            yield f"INSERT INTO {table} VALUES ({', '.join(row)});"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        converse(f"sqlite:///{folder}/chats.db")
        with closing(sqlite3.connect(f"{folder}/chats.db")) as connection:
            script = "".join(f"{statement}\n" for statement in statements(connection))
    Path(__file__).with_name(f"format_{current_version()}.sql").write_text(script, encoding="utf-8")
