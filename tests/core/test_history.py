"""Recognising a resent history: retries, edits, restarts, trimming and other workers."""

import logging
from itertools import pairwise

import pytest

import ctxkeeper
from ctxkeeper.history import branches
from ctxkeeper.providers import tokens
from tests.core.app import TIGHT, App, prose, tight, user
from tests.support import contract
from tests.support.provider import request, resource

PINNED = {**TIGHT, "facts": {"units": "Use metric units."}}


@pytest.fixture
def counted(monkeypatch):
    """Every text that is counted."""
    texts = []
    counter = tokens.Counter("spy", lambda text: texts.append(text) or tokens.estimate(text), 0.06)
    monkeypatch.setattr(tokens, "counter", lambda encoding: counter)
    return texts


def test_another_spelling_of_the_same_history_is_recognised(api, provider):
    keeper, client = ctxkeeper.Keeper(PINNED), provider.client(api)
    first = keeper.prepare(request(api, [user("Hello.")]), api)
    raw = resource(client, api).create(**first.request)
    reply = (
        [raw.choices[0].message]
        if api == "chat"
        else raw.output
        if api == "responses"
        else [{"role": "assistant", "content": raw.content}]
    )
    block = {"text": "Hello.", "type": "input_text" if api == "responses" else "text"}
    second = keeper.prepare(
        request(api, [{"content": [block], "role": "user", "name": None}, *reply, user("More.")]), api
    )
    resource(client, api).create(**second.request)
    assert second.report.cut is None
    assert contract.extends(api, *(received.body for received in provider.requests))


def test_a_message_edited_in_place_is_noticed_and_its_old_words_are_gone(api):
    app = App(api)
    app.say("My badge number is 5150.")
    app.chat(30)
    app.history[0]["content"] = "My badge number is 7007."
    text = app.say("What is my badge number?").text
    assert "7007" in text
    assert "5150" not in text


def test_a_branch_sees_only_its_ancestors(api):
    app = App(api)
    app.chat(10)
    trunk = list(app.history)
    app.say("My badge number is 5150.")
    app.chat(25)
    app.history = trunk
    assert "5150" not in app.say("What is my badge number?").text
    assert contract.extends(api, app.sent[9].body, app.last.body)


def test_a_retry_repeats_the_request_unless_the_pins_changed(api):
    app = App(api, PINNED)
    app.chat(9)
    app.history.append(user("Now what?"))
    assert app.send(keep=False).body == app.send(keep=False).body
    app.keeper.pin("chat", "units", "Use imperial units.")
    assert "imperial" in app.send().text
    app.say("Thanks.")
    assert contract.extends(api, app.sent[-2].body, app.last.body)


def test_after_a_lost_journal_nothing_that_fits_is_archived(api):
    app = App(api, PINNED)
    app.provider.thinking = True
    app.chat(10)
    app.restart()
    sent = app.say("Still there?")
    assert "not in the journal" in app.report.cut
    assert prose(20, 0) in sent.text
    assert "<ctxkeeper-archive>" not in sent.text
    app.say("Good.")
    assert app.cuts() == [10]


def test_workers_with_no_shared_store_agree_on_their_cuts_and_are_warned_once(api, caplog):
    app = App(api, PINNED)
    workers = [ctxkeeper.Keeper(PINNED) for _ in range(4)]
    app.provider.thinking = True
    for turn in range(80):
        app.use(workers[turn % 4])
        app.chat(1)
    openings = [contract.canonical(api, sent.body)[1] for sent in app.sent[30:]]
    assert sum(one != other for one, other in pairwise(openings)) <= 12
    assert sum("`store`" in record.message for record in caplog.records) == len(workers)


def test_a_changing_system_prompt_repeats_no_work(api, counted):
    app = App(api, PINNED)
    for turn in range(30):
        app.system = f"It is minute {turn}."
        app.chat(1)
        assert f"minute {turn - 1}." not in app.last.text
        assert app.report.fact("units").in_reach
    assert all(counted.count(prose(60, -turn - 1)) == 1 for turn in range(29))


@pytest.mark.parametrize("is_cache_kept", [True, False])
def test_a_named_conversation_keeps_what_the_app_trims(api, counted, is_cache_kept):
    app = App(api)
    app.say("Always spell colour the British way. The zeppelin docks at pier nine.")
    for _ in range(20):
        app.chat(1)
        del app.history[:-6]
        if not is_cache_kept:
            app.keeper._conversations.branches.drop("chat")
    sent = app.say("Where does the zeppelin dock?")
    assert sent.distance("pier nine") <= 600
    assert sent.distance("Always spell colour the British way.") <= 600
    assert not is_cache_kept or counted.count(prose(60, -10)) == 1


def test_an_unnamed_conversation_that_is_trimmed_starts_afresh(api):
    app = App(api, name=None)
    app.say("Always spell colour the British way.")
    app.chat(10)
    del app.history[:4]
    assert "British" not in app.say("Go on.").text


def test_a_cleared_chat_under_the_same_name_does_not_come_back(api):
    app = App(api)
    app.say("My badge number is 5150.")
    app.chat(10)
    app.say("Hello.")
    app.history = []
    app.say("Hello.")
    assert "5150" not in app.say("What is my badge number?").text


def test_a_deleted_conversation_leaves_no_pins_or_archive(api):
    app = App(api)
    app.keeper.pin("chat", "door", "The door code is 4471.")
    app.say("My badge number is 5150.")
    app.chat(10)
    assert app.keeper.delete("chat")
    del app.history[:-4]
    text = app.say("What are my badge number and the door code?").text
    assert "5150" not in text
    assert "4471" not in text


def test_one_shot_requests_never_evict_a_conversation(counted, monkeypatch):
    monkeypatch.setattr(branches, "MAX_SMALL_BRANCHES", 5)
    app = App("chat", name=None)
    app.chat(30)
    for number in range(50):
        app.keeper.prepare(request("chat", [user(f"Translate number {number}.")]))
    app.chat(1)
    assert counted.count(prose(60, -3)) == 1


def test_a_history_held_by_the_server_passes_through_with_one_warning(caplog):
    keeper = ctxkeeper.Keeper(PINNED)
    body = request("responses", "More.", previous_response_id="resp_1")
    assert [keeper.prepare(body, "responses").request for _ in range(2)] == [body, body]
    (warning,) = (record for record in caplog.records if record.levelno == logging.WARNING)
    assert "Send the whole history" in warning.message


def test_a_preview_shows_the_rewrite_and_records_nothing():
    keeper = ctxkeeper.Keeper(TIGHT)
    body = request("chat", [user("Hello.")])
    assert "Team plan" in str(keeper.preview(body, conversation="chat", facts={"plan": "Team plan"}).request)
    assert keeper.prepare(body, conversation="chat").request == body


def test_report_only_mode_changes_nothing_and_never_raises(api):
    app = App(api, {**PINNED, "report_only": True})
    for words in (*[80] * 25, 4000):
        app.history.append(user(prose(words, len(app.sent))))
        assert app.send(keep=False).body == app.body()
        app.send()
    assert any(report.cut and report.tokens_out < report.tokens_in for report in app.reports)
    assert "would have failed" in app.report.notes[0]


def test_a_history_given_as_a_generator_is_sent_whole():
    history = [user("Hello.")]
    assert ctxkeeper.Keeper().prepare(request("chat", iter(history))).request["messages"] == history


def test_a_fallback_model_gets_a_layout_for_its_own_limits():
    app = App("chat", {**PINNED, "delta_star": 2500, "models": {"small": {"delta_star": 400}}})
    app.chat(12)
    app.history.append(user("Now what?"))
    app.send(keep=False)
    app.fields = {"model": "small"}
    assert app.send().distance("Use metric units.") <= 400
    assert not app.report.prefix_kept


def test_a_conversation_can_be_read_while_its_summary_is_being_written():
    keeper = ctxkeeper.Keeper(tight(compaction={"summarize": True}))
    replies = [{"role": "assistant", "content": prose(200, turn)} for turn in range(20)]
    body = request("chat", [*(item for reply in replies for item in (user("Go on."), reply)), user("So?")])
    prepared = keeper.prepare(
        body,
        conversation="chat",
        ask=lambda call: (
            keeper.recall(body, "chat", {"query": "harbour"}, conversation="chat") and "In short."
        ),
    )
    assert "In short." in str(prepared.request)
