import asyncio
import gc
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import ctxkeeper
from ctxkeeper import ConfigError, ConflictError, StoreError
from tests.support.contract import extends, text_of
from tests.support.provider import Reply, ToolCall

STORE_CALLS = ("open", "find", "read", "write", "change_pins", "history", "append_history")


@pytest.fixture
def durable(tmp_path):
    return {"store": f"sqlite:///{tmp_path}/chats.db", "delta_star": 400, "max_prompt_tokens": 4_000}


@pytest.fixture
def outage(monkeypatch):
    """`outage(store)` makes every call fail, until `outage.end()`."""

    def fail(*_, **__):
        raise StoreError("The database is down.")

    def begin(store):
        for name in STORE_CALLS:
            monkeypatch.setattr(store, name, fail)

    begin.end = monkeypatch.undo
    return begin


def said(session):
    return [item["content"] for item in session.export()["history"] if item.get("role") == "user"]


def test_any_worker_resumes_with_the_identical_prefix(provider, open_session, api, durable):
    provider.thinking = True
    workers = [open_session(api, durable, id="ann", system="Be brief.") for _ in range(2)]
    workers[0].pin("diet", "No peanuts.")
    for turn in range(8):
        worker = workers[turn % 2] if turn < 7 else open_session(api, durable, id="ann", system="Be brief.")
        worker.send(f"Turn {turn}. " + "Waves break on the sand. " * 20)
        assert provider.last.distance("No peanuts.") <= 400 and not provider.last.dropped
        assert turn == 0 or extends(api, provider.requests[-2].body, provider.last.body)
    assert len(said(workers[0])) == 8


def test_the_second_of_two_writers_is_told_and_can_send_again(provider, open_session, durable):
    one, other = (open_session(config=durable, id="ann") for _ in range(2))
    provider.script("Slow answer.")
    slow = one.stream("First")
    next(slow)
    other.send("Second")
    with pytest.raises(ConflictError, match="Another writer") as conflict:
        list(slow)
    assert (conflict.value.reply.text, conflict.value.items[0]["content"]) == ("Slow answer.", "First")
    one.send("First")
    assert said(one) == said(other) == ["Second", "First"]


def test_threads_never_lose_or_interleave_an_acknowledged_turn(provider, durable):
    provider.responder = lambda received: f"Re {received.items[-1]['content'].split('#')[1]}"
    shared = ctxkeeper.ChatSession(provider.client("chat"), "gpt-6-luna", id="ann", config=durable)
    sessions = [
        shared,
        shared,
        ctxkeeper.ChatSession(provider.client("chat"), "gpt-6-luna", id="ann", config=durable),
    ]

    def send(number):
        try:
            sessions[number % 3].send(f"#{number}#")
        except ConflictError:
            return None
        return f"#{number}#"

    with ThreadPoolExecutor(3) as pool:
        acknowledged = set(pool.map(send, range(24))) - {None}
    texts = [item["content"] for item in shared.export()["history"]]
    assert acknowledged and sorted(texts[::2]) == sorted(acknowledged)
    assert texts[1::2] == [f"Re {text.strip('#')}" for text in texts[::2]]


def test_a_session_that_cannot_save_says_so_and_saves_later(provider, open_session, durable, outage, caplog):
    session = open_session(config=durable, id="ann")
    session.send("One")
    outage(session.keeper.store)
    for message in ("Two", "Three"):
        reply = session.send(message)
        assert not reply.saved and not session.saved and "not saved" in reply.report.degraded[-1]
    assert "Two" in provider.last.text and "not saved" in caplog.text and "Two" not in caplog.text
    assert said(session) == ["One", "Two", "Three"]
    with pytest.raises(StoreError):
        session.sync()
    outage.end()
    assert session.send("Four").saved
    assert said(open_session(config=durable, id="ann")) == ["One", "Two", "Three", "Four"]


def test_a_save_that_landed_but_seemed_to_fail_is_not_repeated(open_session, durable, monkeypatch):
    session = open_session(config=durable, id="ann")
    append = session.keeper.store.append_history

    def lose_the_answer(*args, **kwargs):
        append(*args, **kwargs)
        raise StoreError("The connection was lost.")

    monkeypatch.setattr(session.keeper.store, "append_history", lose_the_answer)
    assert not session.send("One").saved
    monkeypatch.undo()
    session.send("Two")
    assert said(open_session(config=durable, id="ann")) == ["One", "Two"]


def test_unsaved_turns_that_another_writer_overtook_are_handed_back(open_session, durable, outage):
    one, other = (open_session(config=durable, id="ann") for _ in range(2))
    one.sync()
    outage(one.keeper.store)
    one.send("Mine")
    other.send("Theirs")
    outage.end()
    with pytest.raises(ConflictError) as conflict:
        one.send("Next")
    assert conflict.value.items[0]["content"] == "Mine"
    assert said(one) == ["Theirs"]


def test_a_history_that_was_never_read_is_not_taken_for_an_empty_one(provider, open_session, durable, outage):
    keeper = ctxkeeper.Keeper(durable)
    outage(keeper.store)
    with pytest.raises(StoreError):
        open_session(keeper=keeper, id="ann").send("Hi")
    assert provider.requests == []


@pytest.mark.parametrize("is_durable", [True, False])
@pytest.mark.parametrize("reply", ["Hello.", ToolCall("recall", {"query": "x"})])
def test_a_delete_during_a_turn_wins(provider, open_session, durable, is_durable, reply):
    session = open_session(config=durable if is_durable else None, id="ann", recall=True)
    provider.responder = lambda _: session.keeper.delete("ann") and reply
    with pytest.raises(ConflictError, match="deleted"):
        session.send("My secret")
    assert session.keeper.store.conversations() == [] and len(provider.requests) == 1


@pytest.mark.parametrize("id", ["ann", None])
def test_a_deleted_session_starts_afresh(provider, open_session, durable, id):
    session = open_session(config=durable, id=id)
    session.pin("code", "Code 9041.")
    session.send("Old")
    session.delete()
    assert session.history == []
    session.send("New")
    assert provider.last.text == "New"


def test_a_delete_by_another_worker_drops_unsaved_turns_too(provider, open_session, durable, outage):
    session = open_session(config=durable, id="ann")
    session.send("Old")
    outage(session.keeper.store)
    session.send("Unsaved")
    outage.end()
    ctxkeeper.Keeper(durable).delete("ann")
    session.send("New")
    assert provider.last.text == "New"


def test_an_opening_history_is_saved_once_and_never_replaces_another(open_session, durable):
    opening = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello."}]
    for message in ("One", "Two"):
        open_session(config=durable, id="ann", history=opening).send(message)
    assert said(open_session(config=durable, id="ann")) == ["Hi", "One", "Two"]
    with pytest.raises(ConflictError, match="other messages"):
        open_session(config=durable, id="ann", history=opening[::-1]).send("Three")
    with pytest.raises(ConfigError, match="api='chat'"):
        open_session("messages", durable, id="ann").send("Three")


def test_a_dropped_session_without_an_id_leaves_nothing(provider, durable, monkeypatch):
    client = ctxkeeper.wrap(provider.client("chat"), durable)
    session = ctxkeeper.ChatSession(client, "gpt-6-luna")
    keeper, deleted, delete = session.keeper, threading.Event(), session.keeper.delete
    monkeypatch.setattr(keeper, "delete", lambda name: (delete(name), deleted.set()))
    session.pin("code", "Code 9041.")
    reply = session.send("Hi")
    assert len(keeper.store.conversations()) == 1
    del session
    gc.collect()
    assert deleted.wait(10) and keeper.store.conversations() == []
    assert reply.report.fact("code").in_reach


def test_a_session_without_an_id_leaves_nothing_at_exit(durable):
    script = f"""
import openai, ctxkeeper
session = ctxkeeper.ChatSession(openai.OpenAI(api_key="x"), "gpt-6-luna", config={durable!r})
session.pin("code", "Code 9041.")
assert session.keeper.store.conversations()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert ctxkeeper.Keeper(durable).store.conversations() == []


def test_async_keeps_the_store_off_the_loop_and_survives_a_cancel(provider, durable, monkeypatch):
    keeper, threads = ctxkeeper.Keeper(durable), set()
    for name in (*STORE_CALLS, "delete"):
        call = getattr(keeper.store, name)
        monkeypatch.setattr(
            keeper.store, name, lambda *a, call=call, **k: threads.add(threading.get_ident()) or call(*a, **k)
        )

    async def chat():
        client = ctxkeeper.wrap(provider.client("chat", asynchronous=True), keeper=keeper)
        session = ctxkeeper.AsyncChatSession(client, "gpt-6-luna", id="ann")
        with pytest.raises(StoreError, match=r"await session.sync\(\)"):
            _ = session.history
        session.pin("diet", "No peanuts.")  # not awaited
        began, release = asyncio.Event(), threading.Event()
        provider.script(Reply("One two three", pause=release))

        async def read():
            async for _ in session.stream("Cancelled"):
                began.set()

        reading = asyncio.create_task(read())
        await began.wait()
        reading.cancel()
        await asyncio.wait([reading])
        release.set()
        await session.send("Hi")
        assert "No peanuts." in provider.last.text and "Cancelled" not in text_of(session.history)
        await session.forget("diet")
        assert await session.facts() == []
        await session.export()
        await session.delete()

    asyncio.run(chat())
    assert threads and threading.get_ident() not in threads


def test_an_id_that_nothing_could_resume_gets_a_warning(provider, caplog):
    client = ctxkeeper.wrap(provider.client("chat"))
    ctxkeeper.ChatSession(client, "gpt-6-luna", id="ann").send("Hi")
    assert len(ctxkeeper.ChatSession(client, "gpt-6-luna", id="ann").history) == 2
    assert "cannot be resumed" not in caplog.text
    ctxkeeper.ChatSession(provider.client("chat"), "gpt-6-luna", id="ann")
    assert "cannot be resumed" in caplog.text
