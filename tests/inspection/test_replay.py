"""A replay's figures, against the fake provider's own counts and prices worked out apart."""

from itertools import pairwise

import pytest

from ctxkeeper import Keeper, load_config
from ctxkeeper.inspection.pricing import Bill
from ctxkeeper.inspection.recording import Recording
from ctxkeeper.inspection.replay import Replay
from ctxkeeper.inspection.wire import Wire
from tests.inspection.chats import DETAIL, MODEL, RULE, SMALL, assistant, chat, user
from tests.support import contract


def replayed(history, api="chat", config=SMALL, model=MODEL):
    return list(Replay(Recording.of("chat", history, api, max_tokens=100), load_config(config), model))


@pytest.mark.parametrize("api", contract.APIS)
def test_a_replay_sends_what_a_live_keeper_would(api):
    keeper, steps = Keeper(SMALL), replayed(chat(), api)
    assert len(steps) == 40
    assert any(step.report.cut for step in steps)
    for step in steps:
        keeper.warm(step.request, api, conversation="live")
        assert keeper.prepare(step.request, api, conversation="live").request == step.sent


@pytest.mark.parametrize("api", contract.APIS)
def test_cached_tokens_and_distances_agree_with_the_provider(api):
    steps, wire = replayed(chat(), api), Wire(api, MODEL)
    for earlier, step in pairwise(steps):
        assert step.untouched.cached == earlier.untouched.tokens
        assert step.kept.cached == (
            earlier.kept.tokens if contract.extends(api, earlier.sent, step.sent) else 0
        )
        for request in (step.request, step.sent):
            assert wire.distance(request, RULE) == pytest.approx(
                contract.distance(api, request, RULE), rel=0.04, abs=4
            )


def test_a_request_is_priced_at_list_prices_and_in_its_tier():
    bill = Bill("chat", "gpt-6.2-sol")  # $2 a million: reads at 0.05, writes at 1.25, and double past 272K
    first, second, third = ({"messages": chat(turns)} for turns in (1, 2, 3))
    assert bill.add(first, 100_000).dollars == pytest.approx(0.25)
    assert bill.add(second, 200_000).dollars == pytest.approx(0.01 + 0.25)
    assert bill.add(third, 300_000).dollars == pytest.approx(2 * (0.02 + 0.25))
    assert str(bill.total) == "$1.05"


def test_a_model_with_no_prices_is_priced_in_units():
    bill = Bill("chat", "my-own-model")
    bill.add({"messages": chat(1)}, 1_000)
    bill.add({"messages": chat(2)}, 1_200)
    assert str(bill.total) == "1,600 units"


SYSTEM = {"role": "system", "content": "Answer in rhyme. " * 50}
MARKED = user([{"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}}])


@pytest.mark.parametrize(
    ("later", "cached"),
    [
        ({"messages": [SYSTEM, MARKED, assistant("Yes"), user("More")]}, 500),
        ({"messages": [SYSTEM, user("Hello")]}, 205),
        ({"messages": [{**SYSTEM, "content": "Be brief."}, user("Hi")]}, 0),
        ({"messages": [SYSTEM, user("Hi")], "tools": [{"name": "new"}]}, 0),
    ],
)
def test_only_the_unchanged_start_is_cached(later, cached):
    bill = Bill("chat", MODEL)
    bill.add({"messages": [SYSTEM, user("Hi")]}, 500)
    assert bill.add(later, 600).cached == cached


def test_instructions_that_are_rendered_last_are_never_cached():
    bill = Bill("responses", MODEL)
    bill.add({"instructions": SYSTEM["content"], "input": chat(1)}, 500)
    assert bill.add({"instructions": "Others", "input": chat(2)}, 600).cached == 500 - 205


def test_text_is_found_however_it_is_typed():
    request = {"messages": [user("I’m  fond of\ncre\u0300me.")]}
    assert Wire("chat", MODEL).distance(request, "i'm fond of CRÈME") is not None
    assert Wire("chat", MODEL).distance(request, DETAIL) is None


def test_a_replay_touches_no_store_and_asks_no_model(tmp_path):
    policies = {
        **SMALL["policies"],
        "compaction": {"summarize": True},
        "state_block": {"extractor": {"batch": 1}},
    }
    config = {**SMALL, "store": f"sqlite:///{tmp_path}/chats.db", "report_only": True, "policies": policies}
    replay = Replay(Recording.of("chat", chat()), load_config(config), MODEL)
    steps = list(replay)
    assert steps[-1].sent["messages"] == replayed(chat())[-1].sent["messages"]
    assert not any(step.report.degraded for step in steps)
    assert "calls no model" in replay.notes[0]
    assert not list(tmp_path.iterdir())
