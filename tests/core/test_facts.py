"""Pinned facts stay within Δ*, change by appending, and can be forgotten."""

import pickle

import pydantic
import pytest

import ctxkeeper
from tests.core.app import LEXICAL, TIGHT, App, prose, tight, user
from tests.support.provider import request


def test_changing_facts_stay_within_reach_over_200_turns(api, provider):
    provider.thinking, provider.keep = True, 1
    app = App(api, {"delta_star": 2048, "max_prompt_tokens": 12000, "policies": LEXICAL}, provider=provider)
    app.keeper.pin("chat", "diet", "Vegetarian, allergic to peanuts.")
    for turn in range(200):
        plan = f"Plan number {turn // 15} of the year."
        app.keeper.pin("chat", "plan", plan)
        sent = app.say(prose(30, turn), prose(130, -turn))
        assert sent.distance(plan) <= 2048
        assert sent.distance("Vegetarian, allergic to peanuts.") <= 2048
        assert sent.tokens <= 12000
    assert not provider.refusals
    assert (
        app.prefix_breaks()
        == app.cuts()
        == [at for at, report in enumerate(app.reports) if not report.prefix_kept]
    )
    assert 3 <= len(app.cuts()) <= 10


def test_a_fact_is_restated_only_once_it_has_left_reach(api):
    app = App(api, {**TIGHT, "max_prompt_tokens": 9000, "facts": {"currency": "Quote all prices in euros."}})
    app.chat(3, words=30)
    assert app.last.text.count("in euros") == 1
    app.chat(12, words=30)
    assert app.last.text.count("in euros") == 2


def test_a_change_appends_only_the_change_and_a_cut_sweeps_out_the_old_value(api):
    app = App(api)
    app.facts = {"plan": "Starter plan", "city": "Lives in Ghent"}
    app.say("Hello.")
    app.facts = {"plan": "Team plan", "city": "Lives in Ghent"}
    text = app.say("And now?").text
    assert text.count("Ghent") == 1
    assert text.index("Starter plan") < text.index("Team plan")
    assert not app.prefix_breaks()
    while not app.cuts():
        app.chat(1)
    assert "Starter plan" not in app.last.text
    assert "Team plan" in app.last.text


def test_a_value_that_comes_back_is_stated_last_again(api):
    app = App(api)
    for colour in ("red", "blue", "red"):
        app.keeper.pin("chat", "colour", colour)
        app.say("Next.")
    assert app.last.distance("colour: red") < app.last.distance("colour: blue")


def test_a_pinned_fact_that_the_user_has_just_said_is_not_repeated(api):
    app = App(api)
    app.keeper.pin("chat", "diet", "I eat no meat or fish.")
    app.say("I eat no meat or fish. What shall I cook?")
    assert app.report.outcome == "unchanged"
    assert app.report.fact("diet").in_reach


def test_given_facts_may_be_text_dicts_or_models_and_outlast_the_call(api):
    class Order(pydantic.BaseModel):
        number: int
        city: str

    app = App(api)
    app.facts = {"order": Order(number=7, city="Köln"), "limits": {"seats": 3}, "coupon": None}
    app.say("Hello.")
    app.facts = None
    app.chat(12)
    assert app.last.distance('order: {"number": 7, "city": "Köln"}') <= 600
    assert app.last.distance('limits: {"seats": 3}') <= 600
    assert [fact.key for fact in app.keeper.facts("chat")] == ["order", "limits"]


@pytest.mark.parametrize("source", ["pin", "config", "given"])
def test_a_forgotten_fact_is_gone_from_the_next_request(api, source):
    value = "The door code is 4471."
    app = App(api, {**TIGHT, "facts": {"door": value} if source == "config" else {}})
    app.provider.thinking = True
    app.facts = {"door": value} if source == "given" else None
    if source == "pin":
        app.keeper.pin("chat", "door", value)
    app.chat(8)
    assert "4471" in app.last.text
    app.keeper.forget("chat", "door")
    assert "4471" not in app.say("What is the door code?").text
    assert app.report.cut
    assert app.keeper.facts("chat") == []
    app.keeper.pin("chat", "door", value)
    assert "4471" in app.say("And now?").text


def test_a_forgotten_statement_is_never_captured_recapped_or_recalled_again(api):
    app = App(api)
    app.say("I am allergic to saffron. Name a good cheese.")
    app.chat(30)
    assert "saffron" in app.say("Which spice am I allergic to?").text
    (fact,) = app.keeper.facts("chat")
    app.keeper.forget("chat", fact.key)
    for _ in range(30):
        assert "saffron" not in app.say(f"Which spice am I allergic to? {prose(60)}").text


def test_the_report_gives_each_distance_before_and_after():
    app = App("chat")
    app.say("Never use the word moist.")
    app.chat(12)
    report = pickle.loads(pickle.dumps(app.report))
    (rule,) = report.facts
    assert (rule.kind, rule.turn, rule.in_reach) == ("rule", 1, True)
    assert rule.before > 1100
    assert rule.after == pytest.approx(app.last.distance("Never use the word moist."), abs=60)
    assert report.tokens_out == pytest.approx(app.last.tokens, rel=0.04)
    assert sum(segment.tokens for segment in report.segments) == pytest.approx(report.tokens_out, abs=5)
    assert report.decay_out.tokens == report.tokens_out - 600
    assert report.decay_in.share == pytest.approx(1 - 600 / report.tokens_in)
    assert report.model_dump()["facts"][0]["key"] == rule.key


@pytest.mark.parametrize(
    ("config", "value", "why"),
    [(TIGHT, prose(600), "no room"), (tight(state_block=False), "Short.", "turned off")],
)
def test_the_report_says_why_a_fact_is_out_of_reach(config, value, why):
    app = App("chat", config)
    app.facts = {"notes": value}
    app.say("Hello.")
    assert why in app.report.fact("notes").why_not


def test_a_prefill_is_only_replayed_and_the_report_says_so():
    keeper = ctxkeeper.Keeper({"facts": {"units": "Use metric units."}})
    history = [user("Hello.")]
    first = keeper.prepare(request("chat", history))
    continued = keeper.prepare(request("chat", [*history, {"role": "assistant", "content": "Well,"}]))
    assert continued.request["messages"][:1] == first.request["messages"]
    unseen = keeper.prepare(request("chat", [user("Hi."), {"role": "assistant", "content": "Well,"}]))
    assert unseen.report.outcome == "unchanged"
    assert "no insertion" in unseen.report.fact("units").why_not


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda keeper: keeper.pin("chat", "", "x"), "key must be text"),
        (lambda keeper: keeper.pin("chat", "plan", " "), "use forget"),
        (lambda keeper: keeper.pin("chat", "plan", object()), "Give text, a dict or a pydantic model"),
        (lambda keeper: keeper.forget("chat", "plan"), "no fact 'plan'"),
        (lambda keeper: keeper.pin(42, "plan", "x"), "id must be text"),
    ],
)
def test_a_bad_fact_gets_a_clear_error(action, message):
    with pytest.raises(ctxkeeper.CtxKeeperError, match=message):
        action(ctxkeeper.Keeper())


def test_a_changed_value_is_stated_even_if_the_user_has_just_said_it(api):
    app = App(api)
    app.facts = {"address": "12 Baker Street, London NW1"}
    app.say("Hello.")
    app.facts = {"address": "7 Rue Lepic, 75018 Paris", "seats": "1"}
    sent = app.say("I moved to 7 Rue Lepic, 75018 Paris, and want seats: 100.")
    assert sent.distance("[app] address: 7 Rue Lepic") < sent.distance("Baker Street")
    assert "[app] seats: 1\n" in sent.text


def test_an_old_value_goes_when_its_replacement_does_not_fit(api):
    app = App(api)
    app.facts = {"notes": "Prefers the window seat."}
    app.say("Hello.")
    app.facts = {"notes": prose(900)}
    app.chat(3, words=9)
    assert "window seat" not in app.last.text
    assert app.cuts() == [1]


def test_forgetting_takes_each_sentence_and_earlier_values_but_nothing_unrelated(api):
    app = App(api)
    app.say("I am allergic to peanuts. I live in Oslo.")
    app.say("My card ends in 4471. Never write more than 3 sentences.")
    for key, value in [
        ("me", "I am allergic to peanuts. I live in Oslo."),
        ("card", "4471"),
        ("card", "9902"),
        ("seats", "3"),
    ]:
        app.keeper.pin("chat", key, value)
    app.chat(30)
    for key in ("me", "card", "seats"):
        app.keeper.forget("chat", key)
    text = app.say("Where do I live, what am I allergic to, and what does my card end in?").text
    assert not any(word in text for word in ("peanuts", "Oslo", "4471", "9902"))
    assert "Never write more than 3 sentences." in text


def test_facts_stay_in_reach_ahead_of_instructions_that_are_read_last():
    app = App("responses", system="<restate>Never give refunds.</restate>", instructions=prose(250))
    app.facts = {"units": "Use metric units."}
    app.chat(20)
    assert all(sent.distance("Use metric units.") <= 600 for sent in app.sent)
    assert app.last.distance("Never give refunds.") <= 600


def test_a_forgotten_value_holds_again_when_the_app_comes_back_to_it():
    app = App("chat")
    for plan in ("Team plan", "Free plan", "Team plan"):
        app.facts = {"plan": plan}
        assert app.say("Hello.").distance(plan) <= 100
        if len(app.sent) == 1:
            app.keeper.forget("chat", "plan")
