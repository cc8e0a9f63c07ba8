"""A short chat with a real model. Set CTXKEEPER_TEST_MODEL_URL to a llama.cpp server's address to run it."""

import json
import os

import pytest

import ctxkeeper
from tests.clients.app import ask, each_api, in_a_loop, long_history, user
from tests.support.provider import sdk_client

URL = os.environ.get("CTXKEEPER_TEST_MODEL_URL", "").rstrip("/").removesuffix("/v1")
BUDGET = 900
REPLY_LIMIT = {"chat": "max_tokens", "responses": "max_output_tokens", "messages": "max_tokens"}

pytestmark = pytest.mark.skipif(not URL, reason="CTXKEEPER_TEST_MODEL_URL is not set")


def typed(api, history):
    """llama.cpp's Responses endpoint needs the `type` that OpenAI leaves optional."""
    return [{"type": "message", **message} for message in history] if api == "responses" else history


@each_api
@in_a_loop
async def test_a_pinned_fact_stays_in_reach_across_a_cut(api):
    sent, reports = [], []
    # llama.cpp closes a connection after a stream, which races with its reuse.
    bare = sdk_client(URL, api, timeout=300, default_headers={"Connection": "close"})
    bare._client.event_hooks["request"].append(lambda request: sent.append(request.content.decode()))
    config = {"delta_star": 300, "max_prompt_tokens": BUDGET, "policies": {"retrieval": False}}
    client = ctxkeeper.wrap(bare, config, on_report=reports.append)
    options = {"model": sdk_client(URL, "chat").models.list().data[0].id, REPLY_LIMIT[api]: 16}

    history = []
    with ctxkeeper.conversation("garden") as chat:
        chat.pin("gate", "The gate code is 4711.")
        for turn, stream in enumerate([False, True, False, True]):
            if turn == 2:
                history += long_history(8)[:-1]
            history.append(user("What is the gate code?"))
            reply = await ask(client, api, typed(api, history), stream=stream, **options)
            assert reply.strip()
            history.append({"role": "assistant", "content": reply})

    assert len(sent) == len(reports) == 4
    assert all("The gate code is 4711." in body for body in sent)
    assert all(report.fact("gate").in_reach and report.tokens_out <= BUDGET for report in reports)
    assert [bool(report.cut) for report in reports] == [False, False, True, False]
    assert len(sent[-1]) < len(json.dumps(history))
