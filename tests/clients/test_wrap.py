import copy
import gc
import subprocess
import sys
import threading

import anthropic
import openai
import pytest

import ctxkeeper
from tests.clients.app import (
    CONFIG,
    FACT,
    ask,
    create,
    done,
    each,
    each_api,
    each_mode,
    in_a_loop,
    long_history,
    take_turn,
    text_in,
    user,
    wrapped,
)
from tests.support import contract
from tests.support.provider import Reply, ToolCall, request, resource


@each_api
@in_a_loop
async def test_the_original_client_and_history_are_left_alone(provider, api):
    original, history = provider.client(api), long_history(8)
    before = copy.deepcopy(history)
    client = ctxkeeper.wrap(original, CONFIG)
    assert isinstance(client, type(original))
    assert type(await create(client, api, history)) is type(await create(original, api, history))
    assert [FACT in received.text for received in provider.requests] == [True, False]
    assert history == before


@each_api
@in_a_loop
async def test_with_nothing_to_do_the_request_leaves_as_it_came(provider, api):
    original = provider.client(api)
    fields = {"stream": True, "extra_body": {"new_field": [1]}, "extra_headers": {"x-team": "a"}}
    await ask(original, api, **fields)
    await ask(ctxkeeper.wrap(original), api, **fields)
    bare, through_us = provider.requests
    assert (through_us.body, through_us.path) == (bare.body, bare.path)
    assert {name: through_us.headers[name] for name in bare.headers} == bare.headers


@each_api
@in_a_loop
async def test_wrapping_twice_rewrites_once(provider, api):
    reports = []
    once = wrapped(provider, api, reports=reports)
    twice = ctxkeeper.wrap(once.with_options(timeout=5))
    await ask(twice, api)
    assert ctxkeeper.keeper_of(twice) is ctxkeeper.keeper_of(once)
    assert (provider.last.text.count(FACT), len(reports)) == (1, 1)

    await ask(ctxkeeper.wrap(once, {"facts": {"tone": "Be formal."}}), api)
    assert "Be formal." in provider.last.text
    assert FACT not in provider.last.text


def test_misuse_names_the_remedy(provider):
    for not_a_client in (openai, openai.OpenAI, provider.client("chat").chat, None):
        with pytest.raises(TypeError, match="such as OpenAI"):
            ctxkeeper.wrap(not_a_client)
    with pytest.raises(TypeError, match="not wrapped"):
        ctxkeeper.keeper_of(provider.client("messages"))
    with pytest.raises(ctxkeeper.ConfigError, match="not both"):
        ctxkeeper.wrap(provider.client("chat"), CONFIG, keeper=ctxkeeper.Keeper())


def test_wrapping_one_sdk_does_not_import_the_other():
    code = "import ctxkeeper, openai, sys; ctxkeeper.wrap(openai.OpenAI(api_key='k')); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "anthropic" not in modules.split()


@each_mode
@each_api
@in_a_loop
async def test_bypass_covers_its_block_alone(provider, api, asynchronous):
    reports = []
    client = wrapped(provider, api, asynchronous, reports=reports)
    with ctxkeeper.bypass():
        await ask(client, api)
    await ask(client, api)
    assert [FACT in received.text for received in provider.requests] == [False, True]
    assert len(reports) == 1


@each_api
@in_a_loop
async def test_report_only_changes_nothing(provider, api):
    with ctxkeeper.conversation() as chat:
        await ask(wrapped(provider, api, report_only=True, max_prompt_tokens=2000), api, long_history(30))
    assert provider.last.body == request(api, long_history(30))
    assert chat.report.tokens_out < chat.report.tokens_in


@in_a_loop
async def test_history_held_by_the_server_passes_through_with_one_warning(provider, caplog):
    client = wrapped(provider, "responses")
    for _ in range(2):
        await ask(client, "responses", previous_response_id="resp_1")
        assert provider.last.items == [user()]
    assert len([record for record in caplog.records if record.levelname == "WARNING"]) == 1


@each_mode
@each_api
@in_a_loop
async def test_other_endpoints_are_untouched(provider, api, asynchronous):
    reports = []
    assert (await done(wrapped(provider, api, asynchronous, reports=reports).models.list())).data == []
    assert reports == []


@pytest.mark.parametrize(
    ("api", "call"),
    [
        ("responses", lambda client: client.responses.input_tokens.count),
        ("responses", lambda client: client.responses.compact),
        ("messages", lambda client: client.messages.count_tokens),
        ("messages", lambda client: client.beta.messages.count_tokens),
    ],
)
@each_mode
@in_a_loop
async def test_counting_and_compacting_see_the_rewrite_and_record_nothing(provider, api, call, asynchronous):
    reports, history = [], []
    client = wrapped(provider, api, asynchronous, reports=reports)
    await take_turn(client, api, history, "Hello")
    body = request(api, [*history, user()])
    body.pop("max_tokens", None)
    await done(call(client)(**body))
    assert contract.extends(api, *(received.body for received in provider.requests))
    assert FACT in provider.last.text
    assert len(reports) == 1


def test_anthropics_compaction_request_records_nothing(provider):
    reports = []
    client = wrapped(provider, "messages", reports=reports)
    client.beta.messages.create(**request("messages", [user()]), compaction={"type": "summarize"})
    assert (len(provider.requests), reports) == (1, [])


@each_mode
@each_api
@in_a_loop
async def test_text_arrives_while_the_provider_is_still_writing(provider, api, asynchronous):
    go_on = threading.Event()
    provider.script(Reply("One two three", pause=go_on, break_stream=True))
    stream = await create(wrapped(provider, api, asynchronous), api, stream=True, timeout=5)
    assert type(stream) in (openai.Stream, openai.AsyncStream, anthropic.Stream, anthropic.AsyncStream)
    heard = []
    with pytest.raises((openai.APIConnectionError, anthropic.APIConnectionError)):
        async for event in each(stream):
            if text_in(event):
                heard.append(text_in(event))
                go_on.set()
    assert heard == ["One"]


@each_api
def test_a_dropped_stream_frees_its_connection_without_the_garbage_collector(provider, api):
    go_on = threading.Event()
    provider.script(Reply("One two three", pause=go_on))
    client = wrapped(provider, api)
    gc.disable()
    try:
        stream = resource(client, api).create(**request(api, [user()]), stream=True)
        next(stream)
        response = stream.response
        del stream
        assert response.is_closed
    finally:
        gc.enable()
        go_on.set()


def test_anthropics_tool_runner_keeps_its_prefix(provider):
    @anthropic.beta_tool
    def price(item: str) -> str:
        """Looks up a price."""
        return "3"

    provider.thinking = True
    provider.script(ToolCall("price", {"item": "tea"}), ToolCall("price", {"item": "jam"}))
    runner = wrapped(provider, "messages").beta.messages.tool_runner(
        **request("messages", [user()]), tools=[price], thread=False
    )
    runner.until_done()
    first, _, last = provider.requests
    assert FACT in last.text
    assert contract.extends("messages", first.body, last.body)


def test_the_apps_middleware_runs_before_ours_and_a_resender_after(provider):
    def add_system_prompt(request, call_next):
        return call_next(request.copy(body={**request.json, "system": "word " * 500}))

    resume = anthropic.BetaAutoResumeMiddleware(max_resumes=1)
    client = ctxkeeper.wrap(provider.client("messages", middleware=[add_system_prompt, resume]), CONFIG)
    with ctxkeeper.conversation() as chat:
        client.beta.messages.create(**request("messages", [user()]))
    assert chat.report.tokens_in > 400
    assert client.middleware[-1] is resume
