"""Token counts, their correction, and the limits that `auto` resolves to."""

import base64
import io
import json
import logging
import random

import pypdf
import pytest
import tiktoken

import ctxkeeper
from ctxkeeper.config.limits import resolve
from ctxkeeper.providers import tokens
from ctxkeeper.providers.refusals import Mismatch, Overflow, diagnose
from tests.core.app import LEXICAL, TIGHT, App, prose, user
from tests.support.provider import request


def size(api, history, **fields):
    return ctxkeeper.Keeper().prepare(request(api, history, **fields), api).report.tokens_in


@pytest.mark.parametrize(
    ("model", "config", "budget", "delta_star", "source"),
    [
        ("gpt-6-luna", None, 272_000, 16_000, "dearer price tier"),
        ("claude-haiku-5-5", None, 100_000, 16_000, "dearer price tier"),
        ("claude-opus-5-6", None, 500_000, 16_000, "half the window"),
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", None, 100_000, 16_000, "half the window"),
        ("openai/gpt-5.4", None, 128_000, 16_000, "effective length"),
        ("llama3.1:8b", None, 7_168, 1_792, "assumed"),
        (
            "Llama3.1:8b",
            {"max_prompt_tokens": "64k", "models": {"llama3.1": {"context_window": "8k"}}},
            7_000,
            1_750,
            "the config",
        ),
    ],
)
def test_automatic_limits_and_their_sources(model, config, budget, delta_star, source):
    limits = resolve(ctxkeeper.load_config(config), model)
    assert (limits.max_prompt_tokens.tokens, limits.delta_star.tokens) == (budget, delta_star)
    assert source in limits.max_prompt_tokens.source


def test_room_is_left_for_the_reply():
    app = App(
        "chat",
        {"models": {"local": {"context_window": 4000}}, "policies": LEXICAL},
        model="local",
        max_tokens=1800,
    )
    app.provider.window, app.provider.server = 4000, "vllm"
    app.chat(40)
    assert 1500 < max(sent.tokens for sent in app.sent) <= 2200


def test_an_unknown_model_gets_one_line_that_says_how_to_set_its_window(caplog):
    App("chat", None, model="mystery").chat(3)
    (line,) = (record.message for record in caplog.records if record.levelno >= logging.WARNING)
    assert "'mystery': {context_window:" in line


@pytest.mark.parametrize(
    "text",
    [
        "The committee met on Tuesday and, after a long debate, agreed to postpone the vote. " * 9,
        "def area(self, width: int) -> float:\n    return round(width * self.height / 2.5, 3)\n" * 9,
        json.dumps([{"id": 1000 + 37 * n, "name": "Ada Byron", "tags": ["x", "y"]} for n in range(20)]),
        base64.b64encode(random.Random(0).randbytes(900)).decode(),
        "Комитет собрался во вторник и после долгих споров решил отложить голосование. " * 9,
        "委员会星期二开会，经过长时间的讨论，同意推迟表决。" * 9,
        "委員会は火曜日に開かれ、長い議論の末に採決の延期を決めました。" * 9,
    ],
    ids=["prose", "code", "json", "base64", "russian", "chinese", "japanese"],
)
def test_the_estimate_is_near_the_real_count_in_any_script(text):
    assert 0.9 < tokens.estimate(text) / len(tiktoken.get_encoding("o200k_base").encode(text)) < 1.8


def test_a_vocabulary_that_cannot_be_had_gives_way_to_the_estimate():
    assert tokens.counter("no-such-encoding") is tokens.ESTIMATE
    assert tokens.counter("o200k_base").name == "o200k_base"


def test_tools_documents_and_signatures_are_counted_for_what_they_are():
    tool = {"name": "search", "description": prose(300), "input_schema": {}}
    assert size("messages", [user("Hi.")], tools=[tool]) > 1200
    assert size("messages", [user("Hi.")], tools=[{**tool, "defer_loading": True}]) < 950

    writer, file = pypdf.PdfWriter(), io.BytesIO()
    for _ in range(3):
        writer.add_blank_page(100, 100)
    writer.write(file)
    data = f"data:application/pdf;base64,{base64.b64encode(file.getvalue()).decode()}"
    assert 7000 < size("responses", [user([{"type": "input_file", "file_data": data}])]) < 8000

    reasoning = {
        "type": "reasoning",
        "summary": [],
        "encrypted_content": base64.b64encode(random.randbytes(3000)).decode(),
    }
    assert (
        size("responses", [user("Hi."), reasoning, {"role": "assistant", "content": "Hello."}, user("So?")])
        < 600
    )


def test_reported_usage_corrects_the_count_for_that_endpoint_only(api):
    app = App(api)
    app.provider.usage_scale = 1.9
    app.chat(40)
    assert max(sent.tokens for sent in app.sent) <= 3000
    assert app.report.tokens_out == pytest.approx(app.last.tokens, rel=0.12)
    body = request(api, [user(prose(500))])
    assert app.keeper.prepare(body, api, endpoint="other").report.tokens_in == size(api, [user(prose(500))])


def test_a_server_that_truncates_silently_lowers_the_budget_and_not_the_count(caplog):
    app = App("chat", {"policies": LEXICAL}, model="llama3.1:8b")
    app.provider.window, app.provider.server = 2048, "ollama"
    app.chat(70)
    assert sum(sent.truncated for sent in app.sent) <= 5
    assert not any(sent.truncated for sent in app.sent[30:])
    assert app.report.tokens_out == pytest.approx(app.last.tokens, rel=0.2)
    assert "drop old messages silently" in caplog.text


def test_nonsense_usage_changes_nothing():
    keeper = ctxkeeper.Keeper(TIGHT)
    body = request("chat", [user(prose(900))])
    before = keeper.prepare(body).report
    for response in (
        {"usage": {"prompt_tokens": 10}},
        {"usage": {"prompt_tokens": 10**7}},
        {"usage": None},
        None,
        "text",
    ):
        keeper.observe(keeper.prepare(body), response)
    after = keeper.prepare(body).report
    assert (after.tokens_in, after.max_prompt_tokens) == (before.tokens_in, before.max_prompt_tokens)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("prompt is too long: 210,500 tokens > 200000 maximum", Overflow(200_000, 210_500)),
        (
            "maximum context length is 8192 tokens. However, your messages resulted in 9000 tokens",
            Overflow(8192, 9000),
        ),
        (
            "maximum context length is 4096 tokens. Your prompt contains at least 3841 input tokens",
            Overflow(4096, None),
        ),
        (
            {"error": {"type": "exceed_context_size_error", "n_prompt_tokens": 9001, "n_ctx": 8192}},
            Overflow(8192, 9001),
        ),
        ({"error": {"code": "context_length_exceeded"}}, Overflow(None, None)),
        ("Rate limit reached: 30000 tokens per minute", None),
    ],
)
def test_each_servers_overflow_is_read(body, expected):
    assert diagnose(body) == expected
    assert isinstance(diagnose("The block is bound to a different conversation"), Mismatch)


def test_a_servers_fixed_overhead_on_short_requests_is_not_taken_for_a_ratio():
    keeper = ctxkeeper.Keeper(TIGHT)
    long = request("chat", [user(prose(1500))], model="local")
    before = keeper.prepare(long).report.tokens_in
    for number in range(25):
        keeper.observe(
            keeper.prepare(request("chat", [user(f"Hello {number}.")], model="local")),
            {"usage": {"prompt_tokens": 75}},
        )
    assert keeper.prepare(long).report.tokens_in <= before * 1.05


def test_usage_that_falls_with_dropped_reasoning_or_another_model_is_no_truncation():
    for change in ("reasoning", "model"):
        app = App("responses", {"policies": LEXICAL}, model="local-a")
        app.provider.thinking, app.provider.usage_scale = change == "reasoning", 1.3
        app.chat(25)
        app.provider.usage_scale = 1.0
        app.fields["model"] = "local-b" if change == "model" else "local-a"
        app.chat(5)
        assert app.report.max_prompt_tokens == app.reports[0].max_prompt_tokens


def test_a_guessed_window_never_makes_us_refuse_a_message():
    app = App("chat", {"policies": LEXICAL}, model="llama3.1:8b")
    app.provider.window, app.provider.server = 2048, "ollama"
    app.chat(40)
    assert app.report.max_prompt_tokens < 2048
    assert prose(3000) in app.say(prose(3000)).text


def test_a_guessed_window_bounds_the_summarisers_calls_too():
    app = App("chat", {"policies": {**LEXICAL, "compaction": {"summarize": True}}}, model="llama3.1:8b")
    app.provider.window, app.provider.server = 2048, "ollama"
    app.chat(70)
    calls = []
    body = request("chat", [*app.history, user("So?")], model="llama3.1:8b")
    app.keeper.prepare(body, conversation="other", ask=lambda call: calls.append(call) or "In short.")
    assert calls
    assert max(tokens.estimate(call.text) for call in calls) < 2048
