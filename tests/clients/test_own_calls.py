"""The model calls that ctxkeeper makes for itself, here for a summary."""

import pytest

import ctxkeeper
from tests.clients.app import FACT, ask, each_api, each_mode, in_a_loop, long_history, wrapped
from tests.support.provider import DEFAULT_TEXT, Refusal, Reply, request, resource

SUMMARY = "They went through the garden, row by row."
SETTINGS = {"max_prompt_tokens": 3000, "policies": {"retrieval": False, "compaction": {"summarize": True}}}


def is_ours(received):
    return FACT not in received.text


def summarise_with(provider, reply):
    provider.responder = lambda received: reply if is_ours(received) else None


@pytest.mark.parametrize("stream", [False, True])
@each_mode
@each_api
@in_a_loop
async def test_a_summary_reaches_the_model_and_never_the_app(provider, api, asynchronous, stream):
    summarise_with(provider, SUMMARY)
    reports = []
    client = wrapped(provider, api, asynchronous, reports=reports, **SETTINGS)
    with ctxkeeper.conversation("a") as chat:
        assert await ask(client, api, long_history(24), stream=stream) == DEFAULT_TEXT
    *ours, apps = provider.requests
    assert ours
    assert all(is_ours(call) and call.api == api and not call.body.get("stream") for call in ours)
    assert SUMMARY in apps.text
    assert reports == [chat.report]


@each_api
@in_a_loop
async def test_our_call_goes_with_the_credentials_of_the_apps_call(provider, api):
    client = wrapped(provider, api, **SETTINGS).with_options(api_key="tenant-key")
    await ask(client, api, long_history(24), extra_headers={"x-gateway": "tenant"})
    ours = provider.requests[0]
    assert is_ours(ours)
    assert "tenant-key" in ours.headers.get("x-api-key", "") + ours.headers.get("authorization", "")
    assert ours.headers["x-gateway"] == "tenant"
    assert api != "responses" or ours.body["store"] is False


@each_api
def test_our_call_is_not_shaped_by_how_the_app_reads_its_own(provider, api):
    summarise_with(provider, SUMMARY)
    body = request(api, long_history(24))
    resource(wrapped(provider, api, **SETTINGS), api).with_raw_response.create(**body)
    resource(wrapped(provider, api, **SETTINGS), api).parse(**body)
    with resource(wrapped(provider, api, **SETTINGS), api).with_streaming_response.create(**body):
        pass
    assert [SUMMARY in received.text for received in provider.requests if not is_ours(received)] == [True] * 3


@pytest.mark.parametrize(
    "failure",
    [Refusal("Half a wit", status=429), Reply(""), Reply("Half a summ", cut_off=True)],
    ids=["429", "empty", "half"],
)
@each_mode
@each_api
@in_a_loop
async def test_the_cut_completes_without_a_failed_summary(provider, api, asynchronous, failure):
    summarise_with(provider, failure)
    with ctxkeeper.conversation("a") as chat:
        assert (
            await ask(wrapped(provider, api, asynchronous, **SETTINGS), api, long_history(24)) == DEFAULT_TEXT
        )
    assert provider.last.tokens <= 3000
    assert "Half a" not in provider.last.text
    assert chat.report.degraded
    assert len(provider.requests) <= 3


@in_a_loop
async def test_our_call_is_tried_again_after_a_passing_fault(provider):
    faults = [Refusal("Slow down.", status=429)]
    provider.responder = lambda received: (faults.pop() if faults else SUMMARY) if is_ours(received) else None
    await ask(wrapped(provider, "chat", **SETTINGS), "chat", long_history(24))
    assert SUMMARY in provider.last.text
