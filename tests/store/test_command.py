"""`ctxkeeper conversations`."""

import json
import sys
import time

import pytest

import ctxkeeper
from ctxkeeper.cli import main
from tests.support.provider import DEFAULT_TEXT, MODELS, request


@pytest.fixture
def run(monkeypatch, capsys):
    """Runs the command, and gives its exit code and all that it printed."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["ctxkeeper", "conversations", *map(str, arguments)])
        with pytest.raises(SystemExit) as exited:
            main()
        return exited.value.code, "".join(capsys.readouterr())

    monkeypatch.delenv("CTXKEEPER_STORE", raising=False)
    return run


@pytest.fixture
def store(sqlite_url, opened, monkeypatch, run):
    monkeypatch.setenv("CTXKEEPER_STORE", sqlite_url)
    return opened(sqlite_url)


def test_a_session_is_listed_exported_and_deleted(run, sql_url, provider):
    session = ctxkeeper.ChatSession(
        provider.client("chat"), MODELS["chat"], id="007", config={"store": sql_url}
    )
    session.pin("diet", "Vegetarian.")
    session.send("Plan a café dinner.")

    assert run("list", "--store", sql_url)[1].splitlines()[1].endswith("  2  007")
    exported = json.loads(run("export", "007", "--store", sql_url)[1])
    assert [message["content"] for message in exported["messages"]] == ["Plan a café dinner.", DEFAULT_TEXT]
    assert (exported["api"], exported["pins"]["pinned"]) == ("chat", {"diet": "Vegetarian."})
    assert json.dumps(exported["records"]).count("Vegetarian.") >= 1

    assert run("delete", "007", "--store", sql_url) == (0, "Deleted 007\n")
    assert run("list", "--store", sql_url) == (0, "No conversations.\n")
    session.send("Hello again.")
    assert "café" not in provider.last.text
    assert "Vegetarian" not in provider.last.text


def test_an_export_holds_a_wrapped_conversation_and_the_branch_that_it_left(run, store, sqlite_url):
    keeper = ctxkeeper.Keeper({"store": sqlite_url})
    for text in ("First wording", "Edited \0 \ud83d"):
        keeper.prepare(request("chat", [{"role": "user", "content": text}]), conversation="a")
    _, printed = run("export", "a")
    assert json.loads(printed)["messages"] == [{"role": "user", "content": "Edited \0 \ud83d"}]
    assert "First wording" in printed


def test_a_name_cannot_drive_the_terminal_and_is_exact_in_json(run, store):
    name = "[red]\x1b[2J\nfake line\u202e\ud83d"
    store.open(name)
    lines = run("list")[1].splitlines()
    assert len(lines) == 2
    assert lines[1].isprintable()
    assert json.loads(run("list", "--json")[1])["name"] == name


def test_the_list_takes_a_config_and_lines_up_under_its_heading(run, sqlite_url, opened, tmp_path):
    opened(sqlite_url).open("ada")
    (tmp_path / "c.yaml").write_text(json.dumps({"store": sqlite_url}))
    heading, row = run("list", "-c", tmp_path / "c.yaml")[1].splitlines()
    assert heading.endswith("SESSION ITEMS  NAME")
    assert heading.index("NAME") == row.index("ada")


def test_an_unknown_name_fails_and_the_rest_are_still_deleted(run, store):
    store.open("b")
    code, printed = run("delete", "a", "b", "b")
    assert (code, store.conversations()) == (2, [])
    assert "no conversation 'a'." in printed
    assert run("export", "a")[0] == 2


@pytest.mark.parametrize("age", ["2d", "48H", " 2 days ", "0.3w", "2880 minutes", "172800s"])
def test_pruning_by_age(age, run, store, monkeypatch):
    now = time.time()
    for name, days in [("old", 3), ("new", 1)]:
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda days=days: now - days * 86_400)
            store.open(name)
    assert run("prune", "--older-than", age, "--dry-run") == (
        0,
        "old\nConversations that would be deleted: 1\n",
    )
    assert run("prune", "--older-than", age) == (0, "Conversations deleted: 1\n")
    assert [listing.name for listing in store.conversations()] == ["new"]


@pytest.mark.parametrize("age", ["30", "6m", "6 months", "5ms", "-1d", "1,5d", "9" * 30 + "d", ""])
def test_an_unclear_age_deletes_nothing(age, run, store):
    store.open("a")
    code, printed = run("prune", f"--older-than={age}")
    assert (code, len(store.conversations())) == (2, 1)
    assert "as in 30d" in printed


def test_the_store_may_come_from_a_config(run, store, sqlite_url, tmp_path, monkeypatch):
    monkeypatch.setenv("CTXKEEPER_STORE", "sqlite:///another.db")
    store.open("a")
    (tmp_path / "config.yaml").write_text(f"store: {sqlite_url}")
    assert run("delete", "a", "--config", tmp_path / "config.yaml") == (0, "Deleted a\n")


def test_a_missing_store_is_explained_and_not_created(run, sqlite_url, tmp_path):
    assert "--store" in run("list")[1]
    assert "no such file" in run("list", "--store", sqlite_url)[1]
    assert not list(tmp_path.iterdir())
