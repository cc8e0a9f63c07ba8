"""Whole calibrations, through the real SDKs, against a provider with a known knee."""

import itertools
import json

import pytest

from ctxkeeper import load_config, wrap
from ctxkeeper.calibration import Calibration, CalibrationError
from ctxkeeper.calibration.page import render
from ctxkeeper.errors import ConfigError
from tests.calibration.conftest import KNEE
from tests.support.provider import Refusal, Reply


def interfere(provider, reply_for):
    """`reply_for(number, received)` gives a reply in place of the provider's own, or None."""
    usual, numbers = provider.responder, itertools.count()
    provider.responder = lambda received: reply_for(next(numbers), received) or usual(received)


def holds_knee(findings):
    return findings.fit.delta_star.low <= KNEE <= findings.fit.delta_star.high < 1.5 * KNEE


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_finds_the_knee_with_valid_requests_that_share_a_cached_prefix(calibration, forgetful, api):
    planned = calibration(api)
    assert not forgetful.requests
    findings = planned.run()

    assert not forgetful.refusals
    assert findings.fit.effect == "distance"
    assert holds_knee(findings)
    assert load_config(findings.config_path).delta_star == pytest.approx(KNEE, rel=0.3)
    assert len(forgetful.requests) == planned.estimate.requests
    assert sum(r.tokens for r in forgetful.requests) == pytest.approx(planned.estimate.prompt_tokens, rel=0.1)
    assert findings.cost < planned.estimate.cost_without_cache

    longest = [received.items for received in forgetful.requests if received.tokens > 1800]
    assert len({json.dumps(items[:-1]) for items in longest}) == 3 < len(longest) / 5
    assert ("type" in longest[0][2]) == (api == "responses")
    marker = "cache_control" if api == "messages" else "prompt_cache_breakpoint"
    assert all(marker in items[-3]["content"][0] for items in longest)

    lines = [json.loads(line) for line in (planned.out / "calibration.jsonl").read_text().splitlines()]
    assert [line["reply"] for line in lines] == [received.reply.text for received in forgetful.requests]


def test_remedies_are_compared_with_the_same_questions_untouched(calibration, forgetful):
    planned = calibration(remedies=True, context=3000)
    findings = planned.run()
    gains = findings.gains
    policies = {"state_block", "recap", "retrieval", "question_duplication", "compaction"}
    assert set(gains) == {"fresh copy", "whole config", *policies}
    assert all(gain.untouched.right == 0 for gain in gains.values())
    assert gains["fresh copy"].score == (6, 6)
    assert gains["fresh copy"].interval[0] > 0
    assert gains["whole config"].score.right >= 3
    assert gains["compaction"].changed
    assert gains["question_duplication"].changed
    bodies = [json.dumps(received.body) for received in forgetful.requests]
    assert len(set(bodies)) == len(bodies) <= planned.estimate.requests

    page = findings.page_path.read_text(encoding="utf-8")
    assert all(words in page for words in ("What helps", "Length by depth", "graph walk", "<svg"))
    assert not any(outside in page for outside in ("<script", "<link", "src=", "url("))
    assert ".heat table { table-layout: fixed }" in page  # each fifth of the depth is as wide as the others

    calibration(remedies=True, context=3000).run()
    assert len(forgetful.requests) == len(bodies)


def test_distances_are_in_the_models_own_tokens(calibration, forgetful):
    forgetful.usage_scale = 1.5
    assert holds_knee(calibration(context=3000).run())
    assert max(received.tokens for received in forgetful.requests) == pytest.approx(3000, rel=0.1)


def test_a_local_server_that_reports_no_usage(calibration, forgetful):
    forgetful.report_usage, forgetful.alternate = False, True
    findings = calibration(model="<b>mine</b>\n: x", price=(1, 2)).run()
    assert findings.fit.effect == "distance"
    assert findings.cost > 0
    assert forgetful.last.body["temperature"] == 0
    assert "prompt_cache_breakpoint" not in str(forgetful.last.body)
    assert "<b>mine" not in render(findings)
    assert load_config(findings.config_path).delta_star == findings.delta_star


def test_a_wrapped_client_is_measured_bare(forgetful, tmp_path):
    client = wrap(forgetful.client("chat"), {"max_prompt_tokens": 1000})
    Calibration(client, "gpt-6-luna", tmp_path, context=2000, rounds=1, quick=True, remedies=False).run()
    assert max(received.tokens for received in forgetful.requests) > 1800


def test_a_task_that_fails_its_control_is_reported_and_asked_no_more(calibration, forgetful):
    interfere(forgetful, lambda _, received: "Start at node" in received.text and "No idea.")
    findings = calibration(rounds=1).run()
    assert findings.left_out == ["graph walk"]
    assert {result.experiment for result in findings.results if result.task == "graph walk"} == {"control"}


def test_a_model_that_fails_every_control_gets_no_long_prompt(calibration, forgetful):
    forgetful.responder = None
    findings = calibration().run()
    assert "no task passed" in findings.verdict
    assert "NOT MEASURED" in findings.config_path.read_text(encoding="utf-8")
    assert max(received.tokens for received in forgetful.requests) < 800


def test_rate_limits_are_retried_and_errors_are_never_wrong_answers(calibration, forgetful):
    trouble = {
        **dict.fromkeys(range(40, 44), Refusal("slow down", status=429)),
        50: Refusal("about your secret prompt", status=400),
        55: Reply(""),
    }
    interfere(forgetful, lambda number, _: trouble.get(number))
    findings = calibration().run()
    failed = [result for result in findings.results if result.error]
    assert [result.correct for result in failed] == [None, None]
    assert "secret" not in str(failed)

    sent = len(forgetful.requests)
    assert calibration().run().errors == 0
    assert len(forgetful.requests) == sent + 2


def test_a_reply_used_up_by_reasoning_is_asked_again_with_room(calibration, forgetful):
    starved = Reply("<think>Let me see", cut_off=True)
    interfere(forgetful, lambda _, received: received.body["max_tokens"] < 1000 and starved)
    planned = calibration(model="thinker", rounds=1)
    findings = planned.run()
    assert not findings.errors
    assert not findings.left_out
    assert len(forgetful.requests) == planned.estimate.requests + 1


def test_resumes_after_an_interruption_that_tore_a_line(calibration, forgetful):
    def interrupt(progress):
        if progress.done == 60:
            raise KeyboardInterrupt

    first = calibration()
    with pytest.raises(KeyboardInterrupt):
        first.run(interrupt)
    results = first.out / "calibration.jsonl"
    results.write_bytes(results.read_bytes()[:-20])

    assert calibration().answered == 59
    assert holds_knee(calibration().run())
    assert len(forgetful.requests) == calibration().answered + 1 == first.estimate.requests + 1
    with pytest.raises(ConfigError, match="another seed"):
        calibration(seed=1)


def test_the_spending_cap_holds_across_runs(calibration, forgetful, tmp_path):
    for _ in range(2):
        with pytest.raises(CalibrationError, match="spending cap"):
            calibration(model="mine", price=(10, 0), max_cost=0.5).run()
        assert 0.4 < sum(received.tokens for received in forgetful.requests) * 10 / 1e6 <= 0.5
    assert "Incomplete" in (tmp_path / "out" / "calibration.html").read_text(encoding="utf-8")
    assert not list(tmp_path.rglob("*.yaml"))


@pytest.mark.parametrize(("server", "message"), [("ollama", "read only"), ("llama.cpp", "too long")])
def test_a_window_smaller_than_the_context_stops_the_run(calibration, forgetful, server, message):
    forgetful.server, forgetful.window = server, 1400
    with pytest.raises(CalibrationError, match=message):
        calibration(model="mine").run()


@pytest.mark.parametrize(("status", "message"), [(401, "API key"), (404, "model's name"), (400, "HTTP 400")])
def test_a_refused_first_request_stops_the_run(calibration, forgetful, status, message):
    forgetful.responder = lambda _: Refusal("no", status=status)
    with pytest.raises(CalibrationError, match=message):
        calibration().run()
    assert len(forgetful.requests) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"context": "lots"}, "number of tokens"),
        ({"context": 500}, "between 1,500"),
        ({"context": "5m"}, "window is 922,000"),
        ({"tolerance": 15}, "between 0 and 1"),
        ({"rounds": 0}, "rounds"),
        ({"max_cost": float("nan")}, "spending cap"),
        ({"model": "mine", "max_cost": 1}, "no list price"),
        ({"price": (-1, 1)}, "0 or more"),
    ],
)
def test_bad_options_are_refused_before_any_request(calibration, forgetful, options, message):
    with pytest.raises(ConfigError, match=message):
        calibration(**options)
    assert not forgetful.requests


def test_an_async_client_is_refused(provider, tmp_path):
    with pytest.raises(ConfigError, match="sync"):
        Calibration(provider.client("messages", asynchronous=True), "claude-haiku-5-5", tmp_path)
