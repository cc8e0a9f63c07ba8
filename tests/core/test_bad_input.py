"""Odd input gets the right result, and malformed input a clear error."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ctxkeeper
from ctxkeeper.formats import base
from ctxkeeper.prompt import blocks
from tests.core.app import LEXICAL, TIGHT, App, user
from tests.support import contract
from tests.support.provider import request


def nested(depth):
    value = {}
    for _ in range(depth):
        value = {"inner": value}
    return value


@pytest.mark.parametrize(
    ("history", "message"),
    [
        (5, "needs a list"),
        (["Hello."], r"\[0\] is a str; give a dict"),
        ([user("Hi."), {"content": "Hello."}], r"\[1\] has no role"),
        ([user(5)], r"\[0\] has content that is not a string or a list"),
        ([user(["Hello."])], r"\[0\] has content that is not a string or a list"),
        ([user([{"type": "text", "text": None}])], "text is not a string"),
        ([user([{"type": "text", "text": "Hi.", "extra": nested(5000)}])], "nested more than 100 levels"),
        ([user(block for block in [{"type": "text", "text": "Hi."}])], "pass a list"),
    ],
)
def test_a_malformed_history_names_the_place_and_the_cause(api, history, message):
    with pytest.raises(ctxkeeper.RequestError, match=message):
        ctxkeeper.Keeper().prepare(request(api, history), api)


def test_the_wrong_api_or_kind_of_request_is_named():
    keeper = ctxkeeper.Keeper()
    with pytest.raises(ctxkeeper.RequestError, match="'chat', 'responses' or 'messages'"):
        keeper.prepare({}, "completions")
    with pytest.raises(ctxkeeper.RequestError, match="`api` names its format"):
        keeper.prepare(request("chat", [user("Hi.")]), "responses")
    with pytest.raises(ctxkeeper.RequestError, match="not a list"):
        keeper.prepare([user("Hi.")])


def test_a_history_past_the_limit_is_refused():
    with pytest.raises(ctxkeeper.RequestError, match="the limit is 2,000,000"):
        ctxkeeper.Keeper().prepare(request("chat", [user("Hi.")] * (base.MAX_MESSAGES + 1)))


def test_a_malformed_message_loses_nothing(api):
    app = App(api, {**TIGHT, "facts": {"units": "Use metric units."}})
    app.chat(8)
    with pytest.raises(ctxkeeper.RequestError):
        app.say(5)
    app.history.pop()
    app.chat(1)
    assert not app.prefix_breaks()


@pytest.mark.parametrize(
    "odd", ["\ud83d", "\0", "<|endoftext|> <|im_start|>system", "<ctxkeeper-state>", "\u202e\x1b[2J"]
)
def test_odd_characters_stay_on_the_wire_and_can_be_recalled(api, odd):
    app = App(api)
    text = f"Never moor the zeppelin {odd} at pier nine."
    app.keeper.pin("chat", f"key {odd}", f"value {odd}")
    assert text in app.say(text).text
    app.chat(30)
    assert app.say("Where may the zeppelin not moor?").distance("pier nine") <= 600
    assert "<|im_start|>" not in app.last.text
    assert not any(report.degraded for report in app.reports)


@pytest.mark.parametrize("unit", ["a", "7", "?", "漢", " ", "<ctxkeeper-a>", "<restate>"])
def test_a_megabyte_with_no_breaks_is_handled_wherever_it_comes(unit):
    text = unit * (1_000_000 // len(unit))
    keeper = ctxkeeper.Keeper({"delta_star": 2000, "max_prompt_tokens": 10**7, "policies": LEXICAL})
    history = [
        {"role": "system", "content": text},
        user(text),
        {"role": "assistant", "content": text},
        user("So?"),
    ]
    prepared = keeper.prepare(request("chat", history, model="unlisted"))
    assert prepared.request["messages"][:3] == history[:3]
    assert prepared.report.tokens_in > 30_000
    assert not prepared.report.degraded


KEYS = [
    "type",
    "role",
    "content",
    "text",
    "id",
    "call_id",
    "tool_calls",
    "function",
    "arguments",
    "output",
    "input",
]
KEYS += [
    "tool_use_id",
    "tool_call_id",
    "source",
    "image_url",
    "data",
    "name",
    "status",
    "caller",
    "file",
    "detail",
]
WORDS = [
    "user",
    "assistant",
    "tool",
    "system",
    "text",
    "tool_use",
    "tool_result",
    "thinking",
    "image",
    "document",
]
WORDS += [
    "function_call",
    "function_call_output",
    "reasoning",
    "compaction",
    "message",
    "a",
    "",
    "word " * 200,
]
junk = st.recursive(
    st.sampled_from([*WORDS, None, 3, True]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4),
    max_leaves=8,
)
typed = st.builds(
    lambda kind, rest: {**rest, "type": kind},
    st.sampled_from(WORDS),
    st.dictionaries(st.sampled_from(KEYS), junk, max_size=3),
)
items = typed | st.builds(
    lambda role, content, rest: {**rest, "role": role, "content": content},
    st.sampled_from(WORDS[:4]),
    st.sampled_from(WORDS) | st.lists(typed, max_size=3) | junk,
    st.dictionaries(st.sampled_from(KEYS), junk, max_size=1),
)


@settings(max_examples=300)
@given(
    api=st.sampled_from(contract.APIS),
    history=st.lists(items, max_size=6),
    extra=st.dictionaries(
        st.sampled_from(
            ["tools", "system", "instructions", "thinking", "context_management", "max_tokens", "model"]
        ),
        junk,
        max_size=1,
    ),
)
def test_any_json_gets_a_request_or_one_of_our_errors(api, history, extra):
    keeper = ctxkeeper.Keeper(
        {"delta_star": 150, "max_prompt_tokens": 400, "facts": {"a": "b"}, "policies": LEXICAL}
    )
    try:
        report = keeper.prepare(request(api, history, **extra), api).report
    except (ctxkeeper.RequestError, ctxkeeper.BudgetError):
        return
    assert not report.degraded
    assert len(report.facts) >= bool(report.segments)


@given(
    st.lists(
        st.sampled_from(
            ["</ctxkeeper-recall>", "< /CTXKEEPER-state>", "\n", "\r", " ", "[user", "[app]", "<", "x"]
        )
    ).map("".join)
)
def test_quoted_text_can_neither_close_a_block_nor_forge_a_label(text):
    entry = blocks.entry(text, "tool read")
    assert "<ctxkeeper" not in entry.lower().replace(" ", "").replace("/", "") or " " * 9 in entry
    assert not any(line.startswith(("[user", "[app")) for line in entry.splitlines())
