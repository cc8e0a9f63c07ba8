"""Creating, migrating and refusing databases."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import NullPool, create_engine, inspect

from ctxkeeper.errors import StoreError
from ctxkeeper.store import open_store, schema


def engine_at(url):
    return create_engine(url, poolclass=NullPool)


def run(url, statement):
    with engine_at(url).begin() as connection:
        result = connection.exec_driver_sql(statement)
        return result.all() if result.returns_rows else None


def test_workers_that_start_together_share_one_new_store(sql_url, opened, caplog):
    with ThreadPoolExecutor(8) as pool:
        tokens = set(pool.map(lambda _: opened(sql_url).open("a").token, range(8)))
    assert len(tokens) == 1
    assert not caplog.records


def test_a_foreign_database_is_refused(sql_url):
    run(sql_url, "CREATE TABLE conversations (id integer)")
    with pytest.raises(StoreError, match="another program's tables"):
        open_store(sql_url)
    assert inspect(engine_at(sql_url)).get_table_names() == ["conversations"]


def test_a_newer_database_is_refused(sql_url, opened):
    opened(sql_url)
    run(sql_url, "UPDATE ctxkeeper_schema SET version = 99")
    with pytest.raises(StoreError, match=r"version 99.*Upgrade ctxkeeper"):
        open_store(sql_url)
    assert run(sql_url, "SELECT version FROM ctxkeeper_schema") == [(99,)]


@pytest.mark.parametrize(
    "script",
    [
        "CREATE TABLE users (id)",
        "CREATE TABLE ctxkeeper_schema (version); INSERT INTO ctxkeeper_schema VALUES (99)",
        "CREATE TABLE ctxkeeper_schema (version)",
        None,
    ],
)
def test_a_refused_file_keeps_its_bytes_and_its_mode(script, tmp_path, sqlite_url):
    file = tmp_path / "chats.db"
    if script:
        with closing(sqlite3.connect(file)) as connection:
            connection.executescript(script)
    else:
        file.write_text("Notes on the chats.")
    before = file.read_bytes(), file.stat().st_mode
    with pytest.raises(StoreError, match="left untouched"):
        open_store(sqlite_url)
    assert (file.read_bytes(), file.stat().st_mode) == before
    assert list(tmp_path.iterdir()) == [file]


def test_a_migration_runs_once_and_keeps_the_data(sql_url, opened, monkeypatch):
    opened(sql_url).append_history("a", 0, ["item"])
    version = schema.current_version()
    add_column = "ALTER TABLE ctxkeeper_history ADD COLUMN note text"
    monkeypatch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, lambda db: db.exec_driver_sql(add_column)])
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: opened(sql_url).history("a"), range(4))) == [["item"]] * 4
    assert run(sql_url, "SELECT version, note FROM ctxkeeper_schema, ctxkeeper_history") == [
        (version + 1, None)
    ]


def test_a_migration_that_fails_changes_nothing(sql_url, opened, monkeypatch):
    def break_halfway(connection):
        connection.exec_driver_sql("DROP TABLE ctxkeeper_history")
        connection.exec_driver_sql("SELECT * FROM missing")

    opened(sql_url).append_history("a", 0, ["item"])
    with monkeypatch.context() as patch:
        patch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, break_halfway])
        with pytest.raises(StoreError, match="missing"):
            opened(sql_url).history("a")
    assert opened(sql_url).history("a") == ["item"]


def test_a_store_is_not_created_for_one_who_only_looks(sql_url, tmp_path):
    with pytest.raises(StoreError, match="Check the"):
        open_store(sql_url, create=False)
    assert not list(tmp_path.iterdir())
    assert inspect(engine_at(sql_url)).get_table_names() == []
