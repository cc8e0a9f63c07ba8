import asyncio
import contextvars
import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import anyio
import pydantic
import pytest

import ctxkeeper
from tests.clients.app import (
    CONFIG,
    FACT,
    ask,
    create,
    each_api,
    each_mode,
    in_a_loop,
    long_history,
    streamed_text,
    take_turn,
    user,
    wrapped,
)
from tests.support.provider import DEFAULT_TEXT, request, resource


class Account(pydantic.BaseModel):
    plan: str


def texts(chat):
    return {fact.key: fact.text for fact in chat.facts()}


@pytest.mark.parametrize("facts", [{"plan": "Team plan"}, Account(plan="Team plan"), "Team plan"])
@pytest.mark.parametrize("id", ["acme/42", None])
@in_a_loop
async def test_given_facts_reach_the_model(provider, id, facts):
    with ctxkeeper.conversation(id, facts) as chat:
        assert chat.report is None
        await ask(wrapped(provider, "chat"), "chat")
    assert "Team plan" in provider.last.text
    assert chat.report.conversation == id
    assert "Team plan" in texts(chat).values()


@in_a_loop
async def test_facts_are_read_again_at_each_request(provider):
    client, account, history = wrapped(provider, "chat"), Account(plan="Team plan"), []
    with ctxkeeper.conversation("a", account):
        await take_turn(client, "chat", history, "Upgrade me")
        account.plan = "Gold plan"
        await take_turn(client, "chat", history, "Thanks")
    assert provider.last.distance("Gold plan") < provider.last.distance("Team plan")


@each_mode
@each_api
@in_a_loop
async def test_pins_made_before_the_first_call_are_kept(provider, api, asynchronous):
    client, history = wrapped(provider, api, asynchronous), []
    with ctxkeeper.conversation("a") as chat:
        chat.pin("diet", "Vegetarian")
        assert texts(chat) == {"diet": "Vegetarian"}
        await take_turn(client, api, history, "Hello")
    assert "Vegetarian" in provider.last.text
    assert texts(chat) == {"currency": FACT, "diet": "Vegetarian"}

    with ctxkeeper.conversation("a") as chat:
        chat.forget("diet")
        await take_turn(client, api, history, "Hello again")
    assert "Vegetarian" not in provider.last.text


@pytest.mark.parametrize("before_first_call", [True, False])
@in_a_loop
async def test_pin_and_forget_win_over_the_handles_given_facts(provider, before_first_call):
    client, history = wrapped(provider, "chat"), []
    with ctxkeeper.conversation("a", {"plan": "Team plan", "city": "Lisbon"}) as chat:
        if not before_first_call:
            await take_turn(client, "chat", history, "Hello")
        chat.pin("plan", "Gold plan")
        chat.forget("city")
        await take_turn(client, "chat", history, "And now?")
    assert "Gold plan" in provider.last.text
    assert "Lisbon" not in provider.last.text


def test_a_pin_is_never_lost_in_silence(provider):
    keeper = ctxkeeper.keeper_of(wrapped(provider, "chat"))
    with pytest.raises(ctxkeeper.FactError, match="keeper_of"), ctxkeeper.conversation("a") as chat:
        chat.pin("diet", "Vegetarian")
    with pytest.raises(ctxkeeper.FactError, match="named"):
        ctxkeeper.conversation().pin("diet", "Vegetarian")
    ctxkeeper.conversation("a", keeper=keeper).pin("diet", "Vegan")
    assert "Vegan" in [fact.text for fact in keeper.facts("a")]


@in_a_loop
async def test_an_early_forget_of_an_unknown_key_warns_and_the_call_goes_on(provider, caplog):
    with ctxkeeper.conversation("a") as chat:
        chat.forget("deit")
        assert await ask(wrapped(provider, "chat"), "chat") == DEFAULT_TEXT
    assert "deit" in caplog.text


def test_bad_facts_are_refused_where_they_are_given():
    with pytest.raises(ctxkeeper.FactError):
        ctxkeeper.conversation("a", ["Vegetarian"])


@in_a_loop
async def test_a_handles_pins_reach_every_client_used_in_its_block(provider):
    with ctxkeeper.conversation("a") as chat:
        await ask(wrapped(provider, "chat"), "chat")
        chat.pin("diet", "Vegetarian")
        await ask(wrapped(provider, "messages"), "messages")
    assert "Vegetarian" in provider.last.text


@in_a_loop
async def test_the_innermost_block_wins_and_ends_with_its_block(provider):
    client = wrapped(provider, "chat")
    with ctxkeeper.conversation("outer", "Lisbon"):
        with ctxkeeper.conversation("inner", "Oslo"):
            await ask(client, "chat")
        await ask(client, "chat")
    await ask(client, "chat")
    seen = [("Oslo" in received.text, "Lisbon" in received.text) for received in provider.requests]
    assert seen == [(True, False), (False, True), (False, False)]


def test_a_block_may_end_in_another_context(provider):
    """As a web framework's dependencies and streamed bodies do."""
    chat = ctxkeeper.conversation("a", "Lisbon")
    contextvars.copy_context().run(chat.__enter__)
    contextvars.copy_context().run(chat.__exit__, None, None, None)
    wrapped(provider, "chat").chat.completions.create(**request("chat", [user()]))
    assert "Lisbon" not in provider.last.text


@each_mode
@each_api
@in_a_loop
async def test_a_stream_read_after_its_block_stays_with_its_conversation(provider, api, asynchronous):
    with ctxkeeper.conversation("a") as chat:
        stream = await create(wrapped(provider, api, asynchronous), api, stream=True)
    with ctxkeeper.conversation("b") as other:
        assert await streamed_text(stream) == DEFAULT_TEXT
    assert (chat.report.conversation, other.report) == ("a", None)


async def private_chat(client, api, number):
    history = []
    with ctxkeeper.conversation(f"user-{number}", {"code": f"secret-{number}-x"}) as chat:
        for text in ("Hi", "And then?", "Thanks"):
            await take_turn(client, api, history, text, extra_headers={"x-number": str(number)})
            assert chat.report.conversation == f"user-{number}"


def assert_private(provider, chats):
    assert (len(provider.requests), provider.refusals) == (3 * chats, [])
    for received in provider.requests:
        assert received.text.count("secret-") == 1
        assert f"secret-{received.headers['x-number']}-x" in received.text


@each_api
def test_many_threads_share_one_client(provider, api):
    provider.thinking = True
    client = wrapped(provider, api)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: asyncio.run(private_chat(client, api, number)), range(16)))
    assert_private(provider, 16)


@each_api
@in_a_loop
async def test_many_tasks_share_one_client(provider, api):
    provider.thinking = True
    client = wrapped(provider, api, asynchronous=True)
    await asyncio.gather(*(private_chat(client, api, number) for number in range(40)))
    assert_private(provider, 40)


@each_api
@in_a_loop
async def test_our_work_leaves_the_event_loop_free_and_can_be_cancelled(provider, api):
    working, release = threading.Event(), threading.Event()

    def slow_report(report):
        working.set()
        release.wait(10)

    client = ctxkeeper.wrap(provider.client(api, asynchronous=True), CONFIG, on_report=slow_report)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(ask, client, api)
        await anyio.to_thread.run_sync(working.wait, 10)
        assert provider.requests == []
        tasks.cancel_scope.cancel()
    release.set()
    assert await ask(client, api) == DEFAULT_TEXT
    assert len(provider.requests) == 1


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@each_api
def test_a_client_used_before_a_fork_works_in_parent_and_child(provider, api):
    # Without keep-alive, as two processes cannot share a socket whether or not the client is wrapped.
    client = wrapped(provider, api).with_options(default_headers={"Connection": "close"})

    def call():
        with ctxkeeper.conversation("a"):
            resource(client, api).create(**request(api, long_history(8)))

    call()
    child = multiprocessing.get_context("fork").Process(target=call, daemon=True)
    child.start()
    child.join(30)
    call()
    assert child.exitcode == 0
    assert [received.body for received in provider.requests] == [provider.last.body] * 3
