import anthropic
import openai
import pytest

import ctxkeeper
from tests.clients.app import (
    FACT,
    ask,
    create,
    each,
    each_api,
    each_mode,
    in_a_loop,
    long_history,
    take_turn,
    user,
    wrapped,
)
from tests.support import contract
from tests.support.contract import BINDING_BETA
from tests.support.provider import DEFAULT_TEXT, Refusal, Reply, ToolCall, history_items, tool_results

SERVERS = [("chat", None), ("responses", None), ("messages", None), ("chat", "vllm"), ("chat", "llama.cpp")]
BAD_REQUEST = (openai.BadRequestError, anthropic.BadRequestError)


@pytest.mark.parametrize(("api", "server"), SERVERS)
@pytest.mark.parametrize("stream", [False, True])
@each_mode
@in_a_loop
async def test_an_overflow_is_corrected_once_and_remembered(provider, api, server, stream, asynchronous):
    provider.window, provider.server = 4000, server
    client, history = wrapped(provider, api, asynchronous), long_history(32)
    with ctxkeeper.conversation("a") as chat:
        assert await ask(client, api, history, stream=stream) == DEFAULT_TEXT
    assert [bool(received.refusal) for received in provider.requests] == [True, False]
    assert chat.report.cut
    assert FACT in provider.last.text

    await ask(client, api, long_history(40, "orchard"), stream=stream)
    assert len(provider.refusals) == 1


@each_mode
@each_api
@in_a_loop
async def test_a_second_overflow_reaches_the_app(provider, api, asynchronous):
    provider.responder = lambda received: contract.overflow("openai", api, received.tokens, 4000)
    with pytest.raises(BAD_REQUEST):
        await ask(wrapped(provider, api, asynchronous), api, long_history(32))
    assert len(provider.requests) == 2


def overflow_in_stream(api):
    return Reply(error=contract.overflow("openai", api, 4700, 4000), error_in_stream=True)


@each_mode
@each_api
@in_a_loop
async def test_an_overflow_inside_a_stream_is_corrected_too(provider, api, asynchronous):
    provider.script(overflow_in_stream(api))
    assert await ask(wrapped(provider, api, asynchronous), api, long_history(32), stream=True) == DEFAULT_TEXT
    refused, corrected = provider.requests
    assert corrected.tokens < 4000 < refused.tokens


@pytest.mark.parametrize("second", [overflow_in_stream("responses"), Refusal("Busy", status=503)])
@each_mode
@in_a_loop
async def test_a_stream_whose_retry_fails_shows_the_overflow(provider, asynchronous, second):
    provider.script(overflow_in_stream("responses"), second)
    stream = await create(
        wrapped(provider, "responses", asynchronous), "responses", long_history(32), stream=True
    )
    with pytest.raises(openai.APIError, match="context window"):
        [event async for event in each(stream)]
    assert len(provider.requests) == 2


@pytest.mark.parametrize("status", [400, 401, 429, 500])
@pytest.mark.parametrize("stream", [False, True])
@each_api
@in_a_loop
async def test_any_other_error_reaches_the_app_as_the_sdk_raised_it(provider, api, status, stream):
    provider.responder = lambda received: Refusal("No.", status=status)
    errors = []
    for client in (provider.client(api), wrapped(provider, api), wrapped(provider, api, asynchronous=True)):
        with pytest.raises((openai.APIStatusError, anthropic.APIStatusError)) as caught:
            await ask(client, api, long_history(8), stream=stream)
        errors.append((caught.type, str(caught.value), caught.value.body))
    assert errors == [errors[0]] * 3
    assert len(provider.requests) == 3


@each_mode
@each_api
@in_a_loop
async def test_the_sdks_own_retries_resend_one_rewrite(provider, api, asynchronous):
    reports = []
    provider.script(Refusal("Slow down.", status=429), Refusal("Oops.", status=500))
    client = wrapped(provider, api, asynchronous, reports=reports, max_retries=2)
    assert await ask(client, api) == DEFAULT_TEXT
    assert [received.body for received in provider.requests] == [provider.last.body] * 3
    assert len(reports) == 1


@each_api
@in_a_loop
async def test_the_sdks_own_retries_earn_no_second_correction(provider, api):
    overflow = contract.overflow("openai", api, 4700, 4000)
    provider.script(overflow, Refusal("Slow down.", status=429), overflow)
    with pytest.raises(BAD_REQUEST):
        await ask(wrapped(provider, api, max_retries=2), api, long_history(32))
    _, corrected, repeated = provider.requests
    assert repeated.body == corrected.body


@each_mode
@each_api
@in_a_loop
async def test_our_errors_reach_the_app_as_themselves(provider, api, asynchronous):
    client = wrapped(provider, api, asynchronous, max_retries=2, max_prompt_tokens=2000)
    with pytest.raises(ctxkeeper.BudgetError):
        await ask(client, api, [user("word " * 5000)])
    assert provider.requests == []


@each_mode
@in_a_loop
async def test_thinking_bound_to_another_prefix_is_settled_once(provider, asynchronous):
    provider.thinking = True
    history = []
    await take_turn(provider.client("messages"), "messages", history, "Hello", system="It is 09:00.")
    client = wrapped(provider, "messages", asynchronous, facts={})
    for text in ("And now?", "And now?"):
        await take_turn(client, "messages", history, text, system="It is 09:01.")
    assert len(provider.refusals) == 1


@pytest.mark.parametrize("where", ["call", "client"])
@in_a_loop
async def test_our_beta_joins_the_apps_own(provider, where):
    provider.thinking = True
    provider.script(ToolCall("look", id="a"))
    history, thinking = long_history(32), {"type": "adaptive"}
    history += history_items("messages", await create(provider.client("messages"), "messages", history))
    history += tool_results("messages", {"a": "Nothing there."})
    client, theirs = wrapped(provider, "messages", max_prompt_tokens=3000), {"Anthropic-Beta": "one, two"}
    if where == "client":
        await ask(client.with_options(default_headers=theirs), "messages", history, thinking=thinking)
    else:
        await ask(client, "messages", history, thinking=thinking, extra_headers=theirs)
    assert {"one", "two", BINDING_BETA} <= set(provider.last.headers["anthropic-beta"].split(","))
    assert provider.refusals == []


@in_a_loop
async def test_silent_truncation_lowers_the_budget_and_warns(provider, caplog):
    provider.window, provider.server = 3000, "ollama"
    client, history = wrapped(provider, "chat"), []
    for turn, message in enumerate(long_history(45)[1::2]):
        provider.script(message["content"])
        await take_turn(client, "chat", history, f"What grows in row {turn}?")
    truncated = [received.truncated for received in provider.requests]
    assert any(truncated)
    assert not any(truncated[-12:])
    assert "context_window" in caplog.text


@each_api
@in_a_loop
async def test_streams_with_no_usage_still_stay_within_budget(provider, api):
    provider.report_usage = False
    client, history = wrapped(provider, api, max_prompt_tokens=2000), long_history(24)
    for end in range(1, len(history) + 1, 4):
        await ask(client, api, history[:end], stream=True)
    assert max(received.tokens for received in provider.requests) <= 2000


@pytest.mark.parametrize("stream", [False, True])
@each_api
@in_a_loop
async def test_reported_usage_corrects_our_count(provider, api, stream):
    provider.usage_scale = 1.8
    client, history = wrapped(provider, api), long_history(16)
    options = {"stream_options": {"include_usage": True}} if stream and api == "chat" else {}
    with ctxkeeper.conversation("a") as chat:
        for end in range(9, len(history) + 1, 4):
            await ask(client, api, history[:end], stream=stream, **options)
    assert chat.report.tokens_out == pytest.approx(provider.last.tokens, rel=0.08)


@pytest.mark.parametrize(
    "event",
    [
        {"type": "error", "code": "context_length_exceeded", "message": "Too long."},
        {"type": "response.failed", "response": {"error": {"code": "context_length_exceeded"}}},
    ],
    ids=["flat", "failed"],
)
@in_a_loop
async def test_an_overflow_that_the_sdk_would_only_yield_is_corrected(provider, event):
    provider.script(only_event(event))
    client = wrapped(provider, "responses")
    assert await ask(client, "responses", long_history(32), stream=True) == DEFAULT_TEXT
    assert provider.last.tokens < provider.requests[0].tokens


def only_event(event):
    refusal = Refusal("")
    refusal.body = event
    return Reply(error=refusal, error_in_stream=True)


@in_a_loop
async def test_an_echo_of_the_request_is_not_taken_for_a_refusal(provider):
    schema = {"properties": {"error": {"enum": ["context_length_exceeded"]}}}
    provider.script(only_event({"type": "response.created", "response": {"tools": [schema]}}))
    await ask(wrapped(provider, "responses"), "responses", long_history(32), stream=True)
    assert len(provider.requests) == 1
