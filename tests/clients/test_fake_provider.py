"""The judge must refuse what providers refuse, or the tests that rely on it prove nothing."""

import pytest

from tests.support import contract
from tests.support.contract import APIS, BINDING_BETA, CLEAR_AT_BETA
from tests.support.provider import (
    FakeProvider,
    Refusal,
    Reply,
    ToolCall,
    history_items,
    request,
    tool_results,
)


def user(content="Hello"):
    return {"role": "user", "content": content}


def assistant(content="Hi"):
    return {"role": "assistant", "content": content}


def system(**fields):
    return {"role": "system", "content": "Be brief.", **fields}


def text(words="Hello", ttl=None):
    marker = {"cache_control": {"type": "ephemeral", "ttl": ttl}} if ttl else {}
    return {"type": "text", "text": words, **marker}


def result(id="a", **fields):
    return {"type": "tool_result", "tool_use_id": id, "content": "ok", **fields}


def calls(api, *ids):
    reply = Reply(tool_calls=[ToolCall("look", id=id) for id in ids])
    return history_items(api, FakeProvider().answer(api, request(api, [user()]), reply=reply))


def results(api, *ids):
    return tool_results(api, dict.fromkeys(ids, "ok"))


USE = {"type": "tool_use", "id": "a", "name": "look", "input": {}}
SEARCH = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
FOREIGN_THINKING = {"type": "thinking", "thinking": "", "signature": "abc"}
SUMMARY = {"type": "compaction", "content": "So far.", "signature": "abc"}
ASYNC_CALL = {"type": "function_call", "call_id": "a", "name": "look", "arguments": "{}", "async": True}


@pytest.mark.parametrize("api", APIS)
def test_calls_and_results_must_pair(api):
    contract.validate(api, request(api, [user(), *calls(api, "a", "b"), *results(api, "b", "a")]))
    for broken in (
        [user(), *results(api, "a")],
        [user(), *calls(api, "a", "b"), *results(api, "a"), user()],
        [user(), *results(api, "a"), *calls(api, "a")],
        [],
    ):
        with pytest.raises(Refusal):
            contract.validate(api, request(api, broken))


@pytest.mark.parametrize(
    ("api", "history", "fields", "complaint"),
    [
        ("chat", [user(), *calls("chat", "a"), user(), *results("chat", "a")], {}, "did not have response"),
        ("chat", [user(), assistant(None), user()], {}, "needs content"),
        ("responses", [user(), {"type": "reasoning", "id": "rs_1"}, user()], {}, "following item"),
        ("responses", [user(), {"type": "compaction_trigger"}, user()], {}, "must be the last"),
        ("responses", [user([text()])], {}, "cannot be text"),
        ("messages", [user(), assistant([USE]), user([text(), result()])], {}, "must come first"),
        ("messages", [user(), assistant([SEARCH, USE]), user([result(), text()])], {}, "only tool_result"),
        ("messages", [user([text(" \n")])], {}, "non-whitespace"),
        ("messages", [user(), assistant([]), user()], {}, "empty content"),
        ("messages", [user(), assistant()], {}, "prefill"),
        ("messages", [user(), system()], {"model": "claude-sonnet-4-6"}, "does not support"),
        ("messages", [system(), user()], {}, "must follow a user turn"),
        ("messages", [user(), system(), user()], {}, "must precede"),
        ("messages", [user(), system(clear_at="next_user_message")], {}, "Extra inputs"),
        ("messages", [user([text(ttl="5m")] * 4)], {"cache_control": {"type": "ephemeral"}}, "maximum of 4"),
        ("messages", [user([text(ttl="5m"), text(ttl="1h")])], {}, "must not come after"),
        (
            "messages",
            [
                user(),
                assistant([{**FOREIGN_THINKING, "cache_control": {"type": "ephemeral"}}, text()]),
                user(),
            ],
            {},
            "thinking takes no",
        ),
        ("messages", [user(), assistant([SUMMARY]), user()], {}, "must be the first"),
    ],
)
def test_each_breach_is_refused_for_its_own_reason(api, history, fields, complaint):
    with pytest.raises(Refusal, match=complaint):
        contract.validate(api, request(api, history, **fields))


@pytest.mark.parametrize(
    ("api", "history", "fields"),
    [
        ("messages", [user(), user(), system(), system(), assistant(), user()], {}),
        ("messages", [user(), assistant()], {"model": "claude-haiku-4-5"}),
        ("messages", [user(), assistant([SEARCH])], {}),
        ("messages", [assistant([SUMMARY]), user()], {}),
        (
            "messages",
            [user(), assistant([USE]), user([result(status="running")]), assistant(), user([result()])],
            {},
        ),
        ("responses", [user(), ASYNC_CALL, assistant(), user()], {}),
        ("responses", results("responses", "a"), {"previous_response_id": "resp_1"}),
    ],
)
def test_unusual_but_legal_requests_pass(api, history, fields):
    assert contract.validate(api, request(api, history, **fields)) == []


def test_a_cleared_system_message_is_no_longer_read():
    history = [user(), system(clear_at="next_user_message")]
    provider, beta = FakeProvider(), {"anthropic-beta": CLEAR_AT_BETA}
    provider.answer("messages", request("messages", history), beta)
    provider.answer("messages", request("messages", [*history, assistant(), user()]), beta)
    assert ["Be brief." in received.text for received in provider.requests] == [True, False]


@pytest.mark.parametrize("history", [[user(), user()], [user(), system()], [system(), assistant(), user()]])
def test_a_strict_template_demands_alternation(history):
    FakeProvider().answer("chat", request("chat", history))
    with pytest.raises(Refusal):
        FakeProvider(alternate=True).answer("chat", request("chat", history))


def reasoned(api, provider, turns=3):
    history = []
    for turn in range(turns):
        history.append(user(f"Question {turn}"))
        history += history_items(api, provider.answer(api, request(api, history)))
    return [*history, user("Last question")]


def without_thinking(history, *indexes):
    return [assistant(m["content"][1:]) if i in indexes else m for i, m in enumerate(history)]


def test_thinking_is_bound_to_all_that_came_before_it():
    provider = FakeProvider(thinking=True)
    history = reasoned("messages", provider)
    for legal in ((), (1,), (5,), (1, 3, 5)):
        provider.answer("messages", request("messages", without_thinking(history, *legal)))
    provider.answer("messages", request("messages", [user([text("Question 0", "5m")]), *history[1:]]))
    provider.answer("messages", request("messages", history[2:], model="claude-sonnet-4-6"))
    for changed in (
        request("messages", without_thinking(history, 3)),
        request("messages", history[2:]),
        request("messages", [user("Edited"), *history[1:]]),
        request("messages", history, system="New"),
    ):
        with pytest.raises(Refusal, match="bound to a different conversation"):
            provider.answer("messages", changed)


def test_omitted_thinking_must_stay_out():
    provider = FakeProvider(thinking=True)
    history = reasoned("messages", provider, turns=2)
    reply = history_items(
        "messages", provider.answer("messages", request("messages", without_thinking(history, 1)))
    )
    with pytest.raises(Refusal, match="bound to a different conversation"):
        provider.answer("messages", request("messages", [*history, *reply, user()]))


def test_drop_block_needs_its_beta_and_says_what_it_dropped():
    provider = FakeProvider(thinking=True)
    setting = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    body = request("messages", reasoned("messages", provider)[4:], thinking=setting)
    with pytest.raises(Refusal, match="Extra inputs"):
        provider.answer("messages", body)
    response = provider.answer("messages", body, {"Anthropic-Beta": f"other,{BINDING_BETA}"})
    assert [entry["path"] for entry in response["input_transformations"]] == ["messages.1.content.0"]


def test_an_open_calls_thinking_must_stay_unmodified():
    provider = FakeProvider(thinking=True)
    thought, call = provider.answer(
        "messages", request("messages", [user()]), reply=ToolCall("look", id="a")
    )["content"]
    for content, complaint in (([call], "passed back"), ([{**thought, "thinking": "x"}, call], "modified")):
        with pytest.raises(Refusal, match=complaint):
            provider.answer("messages", request("messages", [user(), assistant(content), user([result()])]))


def test_responses_drops_reasoning_after_an_edit_but_not_after_a_deletion():
    provider = FakeProvider(thinking=True)
    history = reasoned("responses", provider)

    def dropped(items, **fields):
        provider.answer("responses", request("responses", items, **fields))
        return len(provider.last.dropped)

    assert dropped(history) == dropped(history[3:]) == dropped(history, instructions="New") == 0
    assert dropped([*history[:4], user("Inserted"), *history[4:]]) == 2
    assert dropped(history, tools=[{"type": "function", "name": "look"}]) == 3
    assert dropped([user("Edited"), *history[1:]], model="gpt-6-luna") == 0
    with pytest.raises(Refusal, match="required 'reasoning' item"):
        dropped([history[0], *history[2:]])


@pytest.mark.parametrize(
    ("api", "server", "wording"),
    [
        ("chat", None, "your messages resulted in"),
        ("responses", None, "exceeds the context window"),
        ("messages", None, "prompt is too long"),
        ("chat", "vllm", "at least 101 input tokens"),
        ("chat", "llama.cpp", "exceeds the available context size"),
    ],
)
def test_overflow_is_refused_in_each_servers_words(api, server, wording):
    provider = FakeProvider(window=100, server=server)
    with pytest.raises(Refusal, match=wording):
        provider.answer(api, request(api, [user("word " * 200)]))
    assert provider.refusals == provider.requests


def test_ollama_truncates_in_silence():
    provider = FakeProvider(window=100, server="ollama")
    response = provider.answer("chat", request("chat", [user("word " * 200), assistant(), user()]))
    assert response["usage"]["prompt_tokens"] < 20 < 200 < provider.last.tokens


def test_a_prefix_survives_markers_and_spelling_but_not_an_edit():
    earlier = request("messages", [user([text(ttl="5m")])])
    assert contract.extends("messages", earlier, request("messages", [user(), assistant(), user()]))
    assert not contract.extends(
        "messages", earlier, request("messages", [user("Hello!"), assistant(), user()])
    )
    assert not contract.extends("messages", earlier, {**earlier, "system": "New"})


def test_media_is_not_counted_as_text():
    image = {"type": "input_image", "image_url": "data:image/png;base64," + "QUJD" * 50_000}
    assert contract.count_tokens("responses", request("responses", [user([image])])) < 100
