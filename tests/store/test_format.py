"""A store written in format version 1 still reads. If one of these fails, the change needs a migration."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from pydantic import TypeAdapter

import ctxkeeper
from ctxkeeper.prompt.layout import Rewrite
from tests.support.provider import DEFAULT_TEXT, MODELS, request

NAME = "acme/42"


@pytest.fixture
def keeper(tmp_path, sqlite_url):
    with closing(sqlite3.connect(tmp_path / "chats.db")) as connection:
        connection.executescript(Path(__file__).with_name("format_1.sql").read_text(encoding="utf-8"))
    keeper = ctxkeeper.Keeper({"store": sqlite_url})
    with closing(keeper.store):
        yield keeper


def tables(file):
    with closing(sqlite3.connect(file)) as connection:
        statements = connection.execute("SELECT sql FROM sqlite_master WHERE sql NOT NULL")
        return sorted("".join(statement.split()) for (statement,) in statements)


def test_its_tables_are_those_of_a_new_store(keeper, tmp_path, opened):
    opened(f"sqlite:///{tmp_path}/new.db")
    assert tables(tmp_path / "chats.db") == tables(tmp_path / "new.db")


def test_its_session_resumes_with_its_facts(keeper, provider):
    client = ctxkeeper.wrap(provider.client("chat"), keeper=keeper)
    assert ctxkeeper.ChatSession(client, MODELS["chat"], id=NAME).send("And a breakfast?").saved
    for text in ("Plan a dinner.", DEFAULT_TEXT, "And a lunch?", "Vegetarian.", "Team plan"):
        assert text in provider.last.text
    assert "Lisbon" not in provider.last.text


def test_its_messages_are_recognised_when_they_are_resent(keeper):
    token = keeper.store.find(NAME).token
    before = sorted(keeper.store.read(token, "message"))
    history = [json.loads(item) for item in keeper.store.history(NAME)]
    keeper.prepare(request("chat", history[:3]), conversation=NAME)
    assert len(before) == 3
    assert sorted(keeper.store.read(token, "message")) == before


def test_its_rewrites_lose_nothing_in_reading(keeper):
    token, codec = keeper.store.find(NAME).token, TypeAdapter(Rewrite)
    (kind,) = (kind for kind in keeper.store.kinds(token) if kind.startswith("rewrite:"))
    for record in keeper.store.read(token, kind):
        assert within(
            json.loads(record.value), codec.dump_python(codec.validate_json(record.value), mode="json")
        )


def within(old, new):
    """Equal, but for fields that were added with a default."""
    if isinstance(old, dict):
        return all(key in new and within(value, new[key]) for key, value in old.items())
    return len(old) == len(new) and all(map(within, old, new)) if isinstance(old, list) else old == new
