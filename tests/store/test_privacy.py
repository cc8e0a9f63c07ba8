"""Files are private, deleted text is gone, and errors quote no secret."""

import logging
import os
import random
import stat
import traceback
from datetime import timedelta

import pytest
from sqlalchemy import NullPool, create_engine, make_url

from ctxkeeper.errors import ConfigError, CtxKeeperError, StoreError
from ctxkeeper.store import check_url, open_store, sqlite, urls
from ctxkeeper.store.base import UNNAMED, Record

SECRET = "hunter2"


def on_disk(folder):
    return b"".join(file.read_bytes() for file in folder.iterdir())


def told(raised):
    return "".join(traceback.format_exception(raised.value))


def test_new_files_and_folders_are_private_under_any_umask(tmp_path, opened):
    before = os.umask(0)
    try:
        opened(f"sqlite:///{tmp_path}/new/chats.db").open("a")
    finally:
        os.umask(before)
    assert {file.name: stat.S_IMODE(file.stat().st_mode) for file in tmp_path.rglob("*")} == {
        "new": 0o700,
        "chats.db": 0o600,
        "chats.db-wal": 0o600,
        "chats.db-shm": 0o600,
    }


def test_a_restored_copy_is_made_private(tmp_path, sqlite_url, opened):
    opened(sqlite_url).close()
    (tmp_path / "chats.db").chmod(0o644)
    opened(sqlite_url).open("a")
    assert {stat.S_IMODE(file.stat().st_mode) for file in tmp_path.iterdir()} == {0o600}


def test_deleted_text_leaves_the_files_while_other_workers_have_them_open(tmp_path, sqlite_url, opened):
    rng = random.Random(1)
    store, other = opened(sqlite_url), opened(sqlite_url)
    names = [f"<secret {number}>" for number in range(30)]
    for step in range(1_500):
        name = rng.choice(names)
        text = name * rng.choice([1, 5, 20, 60, 600])
        store.write(store.open(name).token, "message", [Record(str(step), text.encode())])
        if step % 10 == 0:
            other.change_pins(name, lambda _, text=text: text)
            other.append_history(name, len(other.history(name)), [text])
    for name in names:
        assert name.encode() in on_disk(tmp_path)
        store.delete(name)
        assert name.encode() not in on_disk(tmp_path)


def test_pruned_text_is_zeroed_in_a_file_too_large_to_rewrite(tmp_path, sqlite_url, opened, monkeypatch):
    monkeypatch.setattr(sqlite, "REWRITE_UP_TO_BYTES", 0)
    store = opened(sqlite_url)
    store.write(UNNAMED, "kind", [Record("key", SECRET.encode())])
    store.prune(timedelta(0))
    assert SECRET.encode() not in on_disk(tmp_path)


@pytest.mark.parametrize(
    ("template", "advice"),
    [
        ("{}", "cannot be read"),
        ("postgresql://user:{}", "cannot be read"),
        ("postgresql://user:{}@127.0.0.1:port/db", "cannot be read"),
        ("postgresql://user:a@{}@127.0.0.1/db", "%40"),
        ("postgresql://user:{}@127.0.0.1/db?timeout=soon", "seconds"),
        ("mysql://user:{}@127.0.0.1/db", "not mysql"),
        ("sqlite://user:{}@chats.db", "three slashes"),
        ("sqlite://chats.db", "three slashes"),
        ("sqlite:///chats.db?key={}", "one option"),
    ],
)
@pytest.mark.parametrize("use", [open_store, check_url])
def test_a_bad_url_is_explained_without_being_quoted(template, advice, use):
    with pytest.raises(ConfigError, match=advice) as raised:
        use(template.format(SECRET))
    assert SECRET not in told(raised)


def test_checking_a_url_creates_nothing(sqlite_url, tmp_path):
    check_url(sqlite_url)
    assert not list(tmp_path.iterdir())


def test_a_missing_driver_names_the_extra(monkeypatch):
    monkeypatch.setattr(urls, "find_spec", lambda _: None)
    with pytest.raises(ConfigError, match="`postgres` extra"):
        open_store("postgresql://127.0.0.1/db")


@pytest.mark.parametrize("path", ["", "file/chats.db"])
def test_a_path_that_cannot_be_a_database_is_refused_at_once(path, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StoreError, match=r"file's name|Choose a folder"):
        open_store(f"sqlite:///{tmp_path / path}")


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"password": SECRET}, "authentication failed"),
        ({"database": "missing"}, "does not exist"),
        ({"query": {"colour": "red"}}, "invalid connection option"),
        ({"query": {"options": "-csearch_path=missing"}}, "no schema"),
    ],
)
def test_a_server_that_will_never_take_us_says_so_at_once(wrong, cause, postgres_url, caplog):
    caplog.set_level(logging.DEBUG)
    url = make_url(postgres_url).set(**wrong)
    with pytest.raises(CtxKeeperError, match=cause) as raised:
        open_store(url.render_as_string(hide_password=False))
    assert url.password not in told(raised) + caplog.text


def test_a_failed_statement_quotes_no_text(sql_url, opened, caplog):
    caplog.set_level(logging.DEBUG)
    store = opened(sql_url)
    store.open("a")
    with create_engine(sql_url, poolclass=NullPool).begin() as connection:
        connection.exec_driver_sql("DROP TABLE ctxkeeper_records")
    with pytest.raises(StoreError, match="ctxkeeper_records") as raised:
        store.write(UNNAMED, "kind", [Record(SECRET, SECRET.encode())])
    assert SECRET not in told(raised) + caplog.text
