"""Keepers and sessions that share one database, as the workers of an app do."""

import asyncio
import multiprocessing
import random
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

import ctxkeeper
from ctxkeeper import ConflictError, Keeper
from ctxkeeper.store.base import UNNAMED
from tests.support.contract import extends, validate
from tests.support.provider import MODELS, Reply, request

SMALL = {"delta_star": 600, "max_prompt_tokens": 3_000}
WORDS = "harbour lantern orchard violin glacier saddle pepper comet marble thistle canyon ferry".split()  # noqa: SIM905


class Embedder:
    def __init__(self):
        self.texts = []
        self.busy, self.free = threading.Event(), threading.Event()
        self.free.set()

    def __call__(self, texts):
        if any("Note" in text for text in texts):
            self.busy.set()
            assert self.free.wait(30)
        self.texts += texts
        buckets = [[zlib.crc32(word.encode()) % 16 for word in text.split()] for text in texts]
        return [[bucket.count(at) + 0.1 for at in range(16)] for bucket in buckets]


def note(number):
    return f"Note {number}: {' '.join(random.Random(number).choices(WORDS, k=40))}."


def chat(length):
    return [{"role": ("user", "assistant")[at % 2], "content": note(at)} for at in range(length)]


@pytest.fixture
def worker(sql_url):
    """Makes Keepers that have nothing in common but the database."""
    keepers = []

    def start(embedder=False, **policies):
        keepers.append(
            Keeper({**SMALL, "store": sql_url, "policies": {"retrieval": {"embedder": embedder}, **policies}})
        )
        return keepers[-1]

    yield start
    for keeper in keepers:
        keeper.store.close()


def session_on(keeper, provider, api="chat"):
    client = ctxkeeper.wrap(provider.client(api), keeper=keeper)
    return ctxkeeper.ChatSession(client, MODELS[api], api=api, id="a")


def stored_bytes(store, token):
    return sum(len(record.value) for kind in store.kinds(token) for record in store.read(token, kind))


@pytest.mark.parametrize("name", ["a", None])
def test_two_workers_that_prepare_the_same_turn_send_the_same_request(worker, name):
    both_cutting = threading.Barrier(2, timeout=30)

    def prepare(number):
        def summarise(_):  # each writes a summary of its own, while the other does
            both_cutting.wait()
            return f"The summary of worker {number}."

        keeper = worker(compaction={"summarize": True})
        return keeper.prepare(request("chat", chat(81)), conversation=name, ask=summarise).request

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(prepare, [1, 2])
    assert first == second
    assert "The summary of worker" in str(first)


@pytest.mark.parametrize("name", ["a", None])
def test_workers_that_take_turns_break_the_prefix_only_where_one_alone_would(worker, name):
    alone = Keeper({**SMALL, "policies": {"retrieval": {"embedder": False}}})
    workers, earlier, cuts = [worker() for _ in range(3)], None, 0
    for turn in range(36):
        body = request("chat", chat(2 * turn + 1))
        options = {"conversation": name, "facts": {"plan": "Team plan"}}
        prepared = workers[turn % 3].prepare(body, **options)
        validate("chat", prepared.request)
        assert prepared.request == alone.prepare(body, **options).request
        assert turn == 0 or prepared.report.cut or extends("chat", earlier, prepared.request)
        earlier, cuts = prepared.request, cuts + bool(prepared.report.cut)
    assert 0 < cuts < 8


def test_a_session_resumes_with_the_same_prefix_and_embeds_nothing_again(worker, provider):
    provider.thinking = True
    before, after = Embedder(), Embedder()
    session = session_on(worker(before), provider, "messages")
    session.pin("diet", "Vegetarian.")
    # Stop at the first cut, so that the next turn has room.
    assert any(session.send(note(number)).report.cut for number in range(60))
    session.keeper.warm(request("messages", session.history), "messages", conversation="a")
    last = provider.last.body

    resumed = session_on(worker(after), provider, "messages")
    resumed.keeper.warm(request("messages", resumed.history), "messages", conversation="a")
    assert resumed.send("What was said of the glacier?").report.cut is None
    assert extends("messages", last, provider.last.body)
    assert any("Note" in text for text in before.texts)
    assert not any("Note" in text for text in after.texts)


def test_the_slower_of_two_writers_is_told_and_nothing_is_interleaved(worker, provider):
    slow, quick = session_on(worker(), provider), session_on(worker(), provider)

    def answer(received):
        if "Slow" in received.text and "Quick" not in received.text:
            quick.send("Quick?")
        return Reply(received.items[-1]["content"].replace("?", "!"))

    provider.responder = answer
    with pytest.raises(ConflictError):
        slow.send("Slow?")
    slow.send("Slow?")
    history = session_on(worker(), provider).history
    assert [message["content"] for message in history] == ["Quick?", "Quick!", "Slow?", "Slow!"]


def test_a_delete_beats_vectors_that_another_worker_is_making(worker):
    embedder = Embedder()
    keeper, other = worker(embedder), worker()
    token = other.store.open("a").token
    embedder.free.clear()
    with ThreadPoolExecutor(1) as pool:
        indexing = pool.submit(keeper.warm, request("chat", chat(9)), conversation="a")
        assert embedder.busy.wait(30)
        assert other.delete("a")
        embedder.free.set()
        indexing.result()
    assert (other.store.conversations(), other.store.kinds(token), other.store.kinds(UNNAMED)) == ([], [], [])


def test_a_delete_beats_a_summary_that_is_being_written(worker):
    keeper, other = worker(compaction={"summarize": True}), worker()
    token = keeper.store.open("a").token

    def summarise(_):
        other.delete("a")
        return "A summary of what was deleted."

    keeper.prepare(request("chat", chat(81)), conversation="a", ask=summarise)
    assert (other.store.conversations(), other.store.kinds(token)) == ([], [])
    trimmed = request("chat", chat(83)[-3:])  # would be realigned on any copy that was left
    assert keeper.prepare(trimmed, conversation="a").request == trimmed


def test_looking_at_a_deleted_conversation_does_not_bring_it_back(worker):
    keeper = worker()
    keeper.pin("a", "diet", "Vegetarian.")
    keeper.delete("a")
    assert keeper.facts("a") == []
    assert keeper.store.conversations() == []


def test_storage_grows_with_the_length_and_not_its_square():
    keeper, sizes = Keeper({**SMALL, "policies": {"retrieval": {"embedder": False}}}), []
    history = chat(600)
    for turn in range(300):
        keeper.prepare(request("chat", history[: 2 * turn + 1]), conversation="a")
        if turn % 100 == 99:
            sizes.append(stored_bytes(keeper.store, keeper.store.find("a").token))
    assert sizes[2] - sizes[1] < 1.25 * (sizes[1] - sizes[0])  # a square would give 1.67


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_children_forked_from_a_busy_parent_lose_nothing(url):
    keeper, stop = Keeper({**SMALL, "store": url}), threading.Event()

    def pin_and_prepare(key):
        keeper.pin("a", key, f"Value of {key}.")
        prepared = keeper.prepare(request("chat", chat(1)), conversation="a")
        assert f"Value of {key}." in {fact.text for fact in prepared.report.facts}
        assert not prepared.report.degraded

    def keep_busy():
        while not stop.wait(0.001):
            pin_and_prepare("parent")

    pin_and_prepare("parent")
    fork = multiprocessing.get_context("fork")
    children = [fork.Process(target=pin_and_prepare, args=[f"child {at}"], daemon=True) for at in range(4)]
    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(keep_busy)
        for child in children:
            child.start()
        for child in children:
            child.join(30)
        stop.set()
        busy.result()
    assert [child.exitcode for child in children] == [0] * 4
    assert len(keeper.facts("a")) == (5 if keeper.store.durable else 1)
    keeper.store.close()


def test_the_event_loop_never_waits_for_the_store(worker, provider, monkeypatch):
    keeper, threads = worker(), set()
    connection = keeper.store._database._connection

    def noting_the_thread():
        threads.add(threading.current_thread())
        return connection()

    monkeypatch.setattr(keeper.store._database, "_connection", noting_the_thread)

    async def converse(client, number):
        session = ctxkeeper.AsyncChatSession(client, MODELS["chat"], id=f"chat {number}")
        await session.pin("code", f"secret-{number}.")
        return [(await session.send(f"I am user-{number}.")).saved for _ in range(2)]

    async def main():
        client = ctxkeeper.wrap(provider.client("chat", asynchronous=True), keeper=keeper)
        return await asyncio.gather(*(converse(client, number) for number in range(12)))

    assert asyncio.run(main()) == [[True, True]] * 12
    assert threads
    assert threading.current_thread() not in threads
    for received in provider.requests:
        owners = {at for at in range(12) for mark in ("secret", "user") if f"{mark}-{at}." in received.text}
        assert len(owners) == 1
