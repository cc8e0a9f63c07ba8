import io
import json
import random
from itertools import pairwise

import anthropic
import openai
import PIL.Image
import pytest

import ctxkeeper
from ctxkeeper import ConfigError, RequestError
from ctxkeeper.session import ReplyError
from tests.support.contract import extends, text_of
from tests.support.provider import Refusal, Reply, ToolCall, history_items

TIGHT = {"delta_star": 600, "max_prompt_tokens": 2_400}


def filler(number, words=90):
    return f"Note {number}: " + "the tide comes in and goes out again, " * (words // 8)


def png():
    data = io.BytesIO()
    PIL.Image.new("RGB", (8, 8)).save(data, "PNG")
    return data.getvalue()


def test_each_request_extends_the_last_and_reasoning_returns_exactly(provider, open_session, api, take_turn):
    session = open_session(api, system="Be brief.")
    provider.script(Reply("Hello there.", thinking=""), Reply("Soup.", thinking="Hm."))
    first = take_turn(session, "Hi")
    second = take_turn(session, "Dinner?")

    assert (first.text, str(second), second.saved, second.report.turn) == ("Hello there.", "Soup.", True, 2)
    earlier, later = provider.requests
    assert extends(api, earlier.body, later.body) and not later.dropped
    assert later.text.startswith("Be brief.")
    assert session.history[1:-1][: len(history_items(api, earlier.response))] == history_items(
        api, earlier.response
    )
    assert second.raw.id == later.response["id"]


def test_a_pin_stays_in_reach_is_replaced_and_is_forgotten(provider, open_session, api):
    provider.thinking = True
    session = open_session(api, TIGHT)
    for turn in range(24):
        if turn % 12 == 0:
            session.pin("table", f"Our table is number {turn + 700}.")
        session.send(filler(turn))
        assert provider.last.distance(f"number {turn // 12 * 12 + 700}.") <= 600
        assert provider.last.tokens <= 2_400
    assert [fact.text for fact in session.facts()] == ["Our table is number 712."]
    assert "Our table" not in json.dumps(session.history)
    session.forget("table")
    session.send("And now?")
    assert "Our table" not in provider.last.text


def test_current_facts_and_options_reach_the_provider(provider, open_session):
    session = open_session(temperature=0.5, seed=1)
    session.send("Hi", facts={"cart": "Two lamps"}, seed=None, model="gpt-6.1-sol", extra_body={"top_k": 3})
    body = provider.last.body
    assert (body["temperature"], body["top_k"], body["model"], "seed" in body) == (
        0.5,
        3,
        "gpt-6.1-sol",
        False,
    )
    assert "Two lamps" in provider.last.text
    session.send("Again")
    assert (provider.last.body["seed"], provider.last.body["model"]) == (1, "gpt-6-luna")


def test_tool_calls_and_their_results(provider, open_session, api, take_turn):
    provider.script(
        Reply("Looking.", [ToolCall("sky", {"at": "Oslo"}, "a"), ToolCall("sea", {}, "b")], "Hm.")
    )
    session = open_session(api)
    reply = take_turn(session, "Weather?")
    assert [(call.id, call.name, call.arguments) for call in reply.tool_calls] == [
        ("a", "sky", {"at": "Oslo"}),
        ("b", "sea", {}),
    ]
    assert session.pending_calls == list(reply.tool_calls)
    for wrong in ({"a": "x"}, {"a": "x", "b": "y", "c": "z"}, None):
        with pytest.raises(RequestError, match=r"exactly the pending calls, \['a', 'b'\]"):
            take_turn(session, tool_results=wrong)

    take_turn(session, tool_results={"b": TimeoutError("no buoy"), "a": [{"type": "text", "degrees": 4}]})
    assert '"degrees":4' in provider.last.text and "TimeoutError: no buoy" in provider.last.text
    assert session.pending_calls == [] and not provider.last.dropped
    assert ('"is_error": true' in json.dumps(provider.last.body)) == (api == "messages")
    assert not any(key in json.dumps(provider.last.body) for key in ('"index"', '"parsed', "json_buf"))


def test_a_new_message_closes_the_calls_that_were_never_run(provider, open_session, api):
    provider.script(ToolCall("sky"))
    session = open_session(api)
    session.send("Weather?")
    session.send("Never mind.")
    assert provider.last.text.index("was not run") < provider.last.text.index("Never mind.")


@pytest.mark.parametrize(
    "reply", [Reply("", [ToolCall("sky")], "Hm.", cut_off=True), Reply(" ", thinking="Hm."), Reply("")]
)
def test_a_cut_off_or_empty_reply_leaves_a_valid_history(provider, open_session, api, reply):
    provider.script(reply)
    session = open_session(api)
    answer = session.send("Weather?")
    assert (answer.cut_off, answer.tool_calls, session.pending_calls) == (reply.cut_off, (), [])
    session.send("Hello?")
    assert "Weather?" in provider.last.text


def test_a_failed_or_abandoned_turn_leaves_the_history_as_it_was(provider, open_session, api):
    session = open_session(api)
    provider.script(ToolCall("sky", id="a"))
    session.send("Weather?")
    before, results = session.history, {"a": "Rain"}
    overloaded = Refusal("Overloaded", status=529)

    provider.script(
        overloaded, Reply("One two", break_stream=True), Reply(error=overloaded, error_in_stream=True)
    )
    with pytest.raises((openai.APIStatusError, anthropic.APIStatusError)):
        session.send(tool_results=results)
    with pytest.raises(Exception, match=r"(?i)connection|incomplete"):
        list(session.stream(tool_results=results))
    with pytest.raises((openai.APIError, anthropic.APIError, ReplyError)):
        list(session.stream(tool_results=results))
    half_read = session.stream(tool_results=results)
    next(half_read)
    assert session.history == before

    session.send(tool_results=results)  # while the other stream is still open
    half_read.close()
    assert provider.last.text.count("Rain") == text_of(session.history).count("Rain") == 1


def test_a_stream_that_ends_early_without_an_error_is_not_kept(provider, open_session, api, monkeypatch):
    from tests.support import replies

    events = replies.events
    monkeypatch.setattr(replies, "events", lambda *args: events(*args)[:-3])
    session = open_session(api)
    with pytest.raises(ReplyError, match="ended before the reply did"):
        list(session.stream("Hi"))
    assert session.history == []


def test_the_apps_own_calls_during_a_stream_stay_outside_the_session(provider):
    client = ctxkeeper.wrap(provider.client("chat"))
    session = ctxkeeper.ChatSession(client, "gpt-6-luna")
    session.pin("secret", "The door code is 9041.")
    for _ in session.stream("Hi"):
        client.chat.completions.create(model="gpt-6-luna", messages=[{"role": "user", "content": "Hi"}])
        assert "9041" not in provider.last.text
    assert session.keeper is ctxkeeper.clients.keeper_of(client)


def test_the_session_answers_the_recall_tool_itself(provider, open_session, api, take_turn):
    session = open_session(api, TIGHT, recall=True)
    provider.script("The locker opens with ZEBRA-55.")
    for turn in range(26):
        session.send(filler(turn))
    provider.script(Reply("Checking.", [ToolCall("recall", {"query": "locker opens"})], "Hm."), "It is that.")
    reply = take_turn(session, "What was the code?")
    assert (reply.text, reply.tool_calls) == ("Checking.\n\nIt is that.", ())
    assert "ZEBRA-55" in text_of(session.history[-2])
    assert provider.last.body["tools"] == [ctxkeeper.recall_tool(api)]


def test_recall_beside_the_apps_own_call_and_recall_without_end(provider, open_session, api):
    session = open_session(api, tools=[ctxkeeper.recall_tool(api)])
    provider.script(Reply(tool_calls=[ToolCall("recall", {"query": "x"}), ToolCall("sky", id="a")]))
    assert [call.id for call in session.send("Hi").tool_calls] == ["a"]
    provider.responder = lambda received: "Done." if "tool_choice" in received.body else ToolCall("recall")
    assert session.send(tool_results={"a": ""}).text == "Done."
    assert len(provider.requests) == 8


def test_images_from_a_file_bytes_and_a_url(provider, open_session, api, tmp_path):
    (tmp_path / "misnamed.jpg").write_bytes(png())
    images = [tmp_path / "misnamed.jpg", png(), "https://example.com/a.png"]
    open_session(api).send("Compare these.", images=images)
    content = json.dumps(provider.last.items[-1]["content"])
    assert (content.count("image/png"), content.count("https://example.com/a.png")) == (2, 1)
    assert provider.last.text == "Compare these."


def test_an_export_starts_an_equal_session(provider, open_session, api):
    provider.thinking = True
    session = open_session(api, system="Be brief.")
    session.send("Hi \ud83d \0")
    exported = json.loads(json.dumps(session.export()))
    copy = open_session(**exported)
    exported["history"].clear()
    session.history.clear()
    session.send("Next")
    copy.send("Next")
    assert provider.requests[1].body == provider.requests[2].body and not provider.last.dropped


def test_claude_gets_cache_markers_and_never_more_than_four(provider, open_session):
    def markers(**options):
        open_session("messages", **options).send("Hi")
        return json.dumps(provider.last.body).count('"cache_control"')

    marked = {"type": "text", "text": "Rule.", "cache_control": {"type": "ephemeral"}}
    assert markers() == 1
    assert markers(system="Be brief.", cache_control={"type": "ephemeral", "ttl": "1h"}) == 2
    assert markers(system=[marked] * 3) == markers(system=[marked] * 4) == 4
    assert markers(system="Be brief.", cache=False) == 0


def test_betas_and_a_thinking_budget_reach_claude(provider, open_session, take_turn):
    thinking = {"type": "enabled", "budget_tokens": 6_000}
    provider.script(Reply("Hello.", [ToolCall("sky", {"at": 1}, "a")], "Hm."))
    session = open_session("messages", betas=["some-beta"], thinking=thinking)
    take_turn(session, "Hi")
    assert "some-beta" in provider.last.headers["anthropic-beta"] and provider.last.body["max_tokens"] > 6_000
    assert session.history[1:] == history_items("messages", provider.last.response)


def test_the_api_follows_from_the_client(provider):
    def default(client):
        return ctxkeeper.ChatSession(client, "model").api

    assert default(openai.OpenAI(api_key="x", base_url="https://api.openai.com/v1")) == "responses"
    assert (default(provider.client("chat")), default(provider.client("messages"))) == ("chat", "messages")
    with pytest.raises(ConfigError, match="must be 'messages'"):
        ctxkeeper.ChatSession(provider.client("messages"), "model", api="chat")
    with pytest.raises(TypeError, match="Use AsyncChatSession"):
        default(provider.client("chat", asynchronous=True))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "nothing to send"),
        ({"content": " \n"}, "empty"),
        ({"content": 7}, "not this int"),
        ({"content": [{"role": "user", "content": "Hi"}]}, "content blocks"),
        ({"content": "Hi", "images": "nowhere.png"}, "nowhere.png cannot be read"),
        ({"content": "Hi", "images": b"GIF"}, "not a usable"),
        ({"content": "Hi", "stream": True}, r"stream\(\) method"),
        ({"content": "Hi", "previous_response_id": "r"}, "give it an id="),
        ({"content": "Hi", "n": 2}, "one reply"),
        ({"tool_results": ["Rain"]}, "dict of each call's id"),
    ],
)
def test_bad_input_is_refused_before_anything_is_sent(provider, open_session, arguments, message):
    with pytest.raises(RequestError, match=message):
        open_session().send(**arguments)
    assert provider.requests == []


def test_any_mix_of_turns_stays_valid_and_breaks_the_prefix_only_at_cuts(provider, open_session, api):
    chance = random.Random(api)
    session = open_session(api, TIGHT, system="Be brief.")
    session.pin("boat", "The boat is called Petrel.")
    cuts = []
    for turn in range(40):
        calls = [ToolCall("look", {"at": turn}) for _ in range(chance.choice([0, 0, 1, 2]))]
        provider.script(
            Reply(filler(turn, 30), calls, chance.choice([None, "Hm."]), cut_off=chance.random() < 0.1)
        )
        results = {call.id: filler(turn) for call in session.pending_calls if turn % 5}
        message = {"tool_results": results} if results else {"content": filler(turn)}
        reply = session.send(**message)
        cuts.append(reply.report.cut)
        assert provider.last.tokens <= 2_400 and provider.last.distance("called Petrel") <= 600
    assert any(cuts)
    for cut, (earlier, later) in zip(cuts[1:], pairwise(provider.requests), strict=True):
        assert cut or extends(api, earlier.body, later.body)
