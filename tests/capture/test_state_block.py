import json
import zlib
from pathlib import Path

import numpy as np
import pytest

import ctxkeeper
from tests.core.app import App, prose, user
from tests.support.contract import APIS
from tests.support.provider import resource

DELTA_STAR = 800
RULE = "Always give distances in kilometres."
ALLERGY = "I am allergic to shellfish."


def by_meaning(texts):
    """An embedder that relates shellfish to dinner, and nothing else to anything."""

    def vector(text):
        is_food = "shellfish" in text or "dinner" in text
        return np.random.default_rng(0 if is_food else zlib.crc32(text.encode())).normal(size=1024)

    return np.array([vector(text) for text in texts], np.float32)


def app_with(api="chat", embedder=False, **state_block):
    policies = {"state_block": state_block, "recap": False, "retrieval": {"embedder": embedder}}
    config = {"delta_star": DELTA_STAR, "max_prompt_tokens": 4000, "policies": policies}
    return App(api, config)


def is_near(sent, text):
    return text in sent.text and sent.distance(text) <= DELTA_STAR


def restated(app):
    return "\n".join(edit.text for edit in app.report.edits if edit.policy == "state_block")


def add_history(app, *texts):
    for text in texts:
        app.history += [user(text), {"role": "assistant", "content": "Noted."}]


@pytest.mark.parametrize("api", APIS)
def test_statements_stay_within_reach_through_cuts_while_all_fit(api):
    app = app_with(api)
    said = [RULE, ALLERGY, "I love old maps."]
    app.say("Hello. " + " ".join(said))
    app.chat(35, words=150)
    assert len(app.cuts()) >= 2
    assert all(is_near(sent, text) for sent in app.sent for text in said)


def test_a_rule_said_once_outlasts_200_turns_of_other_facts_at_a_steady_cost():
    app = app_with()
    app.say(RULE)
    for turn in range(200):
        app.say(f"I prefer shelf {turn} for the {prose(3, turn).lower()}", prose(40, turn))
        assert is_near(app.last, RULE)
    inserted = sum(e.tokens for report in app.reports for e in report.edits if e.policy == "state_block")
    assert inserted / 200 < 40


def test_with_more_facts_than_room_pins_come_first_and_then_what_bears_on_the_turn():
    app = app_with(embedder=by_meaning)
    app.facts = {"plan": "Team plan"}
    add_history(app, ALLERGY, *(f"I am allergic to pollen {number}." for number in range(40)), prose(900))
    app.history.append(user("What is the weather?"))
    app.keeper.warm(app.body(), "chat", conversation=app.name)
    app.send()
    assert "Team plan" in restated(app)
    assert "pollen 39" in restated(app)
    assert ALLERGY not in restated(app)
    app.say("Where shall we go for dinner?")
    assert ALLERGY in restated(app)


def test_an_old_rule_never_gets_the_last_word():
    app = app_with()
    old, new = "Always indent code with tabs.", "From now on, indent code with spaces."
    app.say(old)
    app.chat(3)
    app.say(new)
    for _ in range(30):
        app.chat(1)
        assert app.last.distance(new) < app.last.distance(old)


def test_a_replaced_value_is_not_restated():
    app = app_with()
    add_history(app, "My door code is 1111.", "My door code is now 2222.", prose(900))
    app.say("Hello again.")
    assert "2222" in restated(app)
    assert "1111" not in restated(app)


def test_the_role_play_example_takes_no_line_for_a_rule():
    line = "Never speak to me again."
    example = ctxkeeper.load_config(Path(__file__).parents[2] / "examples/role_play.yaml")
    for settings, expected in (({}, True), (example.policies.state_block.model_dump(), False)):
        app = app_with(**settings)
        add_history(app, line, prose(900))
        app.say("The door opens.")
        assert (line in restated(app)) is expected


@pytest.mark.parametrize("api", APIS)
def test_the_extractor_asks_through_the_apps_client(api, provider):
    quote = "Gluten wrecks my stomach."
    app = app_with(api, extractor={"batch": 2})
    client = ctxkeeper.wrap(provider.client(api), keeper=app.keeper)
    provider.script(json.dumps([{"key": "diet", "quote": quote}]), "Noted.")
    add_history(app, quote)
    app.history.append(user(prose(900)))
    resource(client, api).create(**app.body())
    asked, sent = provider.requests
    assert "JSON array" in asked.text
    assert is_near(sent, quote)


def test_the_extractor_can_be_switched_on_with_true():
    config = ctxkeeper.load_config({"policies": {"state_block": {"extractor": True}}})
    assert config.policies.state_block.extractor.batch == 8
