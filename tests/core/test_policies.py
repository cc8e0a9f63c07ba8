"""Question duplication, the recap, the restated system prompt, and a policy of the app's own."""

import pytest

import ctxkeeper
from ctxkeeper.prompt.question import questions
from tests.core.app import TIGHT, App, prose, tight

QUESTION = "Which harbour is mentioned first?"
DOCUMENT = prose(700)


@pytest.mark.parametrize(
    "text",
    [
        f"{QUESTION}\n\n{DOCUMENT}",
        f"{DOCUMENT}\n\n{QUESTION}",
        f"{QUESTION} {DOCUMENT}",
        f"{DOCUMENT} {QUESTION}",
    ],
)
def test_a_long_message_has_its_question_at_both_ends(api, provider, text):
    sent = App(api, provider=provider).say(text)
    assert text in sent.text
    assert sent.text.index(QUESTION) < sent.text.index(DOCUMENT) < sent.text.rindex(QUESTION)


@pytest.mark.parametrize(
    "text", [DOCUMENT, f"{DOCUMENT}\n{QUESTION}\n{DOCUMENT}", QUESTION, f"{DOCUMENT}\n    x = a ? b : c"]
)
def test_a_short_message_or_one_with_no_clear_question_is_left_alone(api, text):
    app = App(api)
    app.say(text)
    assert app.report.outcome == "unchanged"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"Summarise the following report:\n{DOCUMENT}", ("Summarise the following report:", "")),
        (f"{DOCUMENT}\n\nQuestion: the year of the flood\nAnswer:", ("", "Question: the year of the flood")),
        (f"{DOCUMENT}\r\n这份文件的结论是什么？\r\n", ("", "这份文件的结论是什么？")),
        (f"https://example.com/?q=1\n{DOCUMENT}\n> Who said so?", ("", "")),
    ],
)
def test_what_counts_as_a_question(text, expected):
    assert questions(text) == expected


def test_facts_and_the_question_follow_a_message_longer_than_delta_star(api):
    app = App(api)
    app.facts = {"units": "Use metric units."}
    app.say("Hello.")
    sent = app.say(f"{DOCUMENT}\n\n{QUESTION}")
    assert sent.distance(QUESTION) < sent.distance("Use metric units.") <= 600


def test_prompt_scope_puts_only_the_newest_question_first_and_cuts_each_turn(api):
    app = App(api, tight(question_duplication={"scope": "prompt"}))
    app.provider.thinking = True
    for question in ("Is it raining?", "Is it windy?", "Is it cold?"):
        text = app.say(question).text
    assert text.index("Is it cold?") < text.index("Is it raining?")
    assert (text.count("Is it cold?"), text.count("Is it windy?")) == (2, 1)
    assert app.cuts() == [1, 2]


def test_a_recap_quotes_the_users_requests_oldest_first_every_so_many_turns(api):
    app = App(
        api,
        {**tight(recap={"every": "5 turns", "max_tokens": 120}, retrieval=False), "max_prompt_tokens": 9000},
    )
    for turn in range(1, 11):
        app.say(f"Add step {turn}.", prose(100, turn))
    recaps = {report.turn: edit.text for report in app.reports for edit in report.edits}
    assert list(recaps) == [5, 10]
    assert recaps[5].index("step 1.") < recaps[5].index("step 2.") < recaps[5].index("step 4.")
    assert "assistant" not in recaps[10]
    assert app.last.distance("Add step 1.") <= 600


def test_a_recap_can_keep_both_speakers():
    app = App("chat", tight(recap={"every": "3 turns", "speakers": "both", "max_tokens": 150}))
    app.say("I open the door.", "A dragon looks up.")
    app.say("I bow.", "It yawns.")
    assert app.say("I run.").text.count("A dragon looks up.") == 2


def test_a_short_system_prompt_is_restated_as_a_system_message(api, provider):
    app = App(api, provider=provider, system="Answer in Dutch.")
    app.chat(12)
    assert app.last.distance("Answer in Dutch.") <= 600
    assert {item["role"] for item in app.last.items if "Answer in Dutch." in str(item)} == {"system"}


@pytest.mark.parametrize(("setting", "copies"), [("auto", 1), ("user", 2)])
def test_the_system_prompt_enters_user_content_only_on_request(setting, copies):
    app = App(
        "chat", tight(state_block={"system_prompt": setting}), system="Answer in Dutch.", model="qwen3.5:4b"
    )
    app.provider.alternate = True
    app.chat(7)
    assert app.last.text.count("Answer in Dutch.") == copies


def test_only_the_marked_part_of_a_long_system_prompt_is_restated(api):
    app = App(api, system=f"Opening line. {prose(200)} <restate>Never give refunds.</restate>")
    app.chat(7)
    assert app.last.distance("Never give refunds.") <= 600
    assert app.last.text.count("Opening line.") == 1


class Clock(ctxkeeper.Policy):
    name = "clock"
    text: str

    def propose(self, view, room):
        return [view.block("clock", [view.line(self.text, "app")], "the model has no clock")]


def test_a_policy_of_the_apps_own_is_inserted_replayed_and_reported(api):
    app = App(api, keeper=ctxkeeper.Keeper(TIGHT, policies=[Clock(text="It is noon.")]))
    app.chat(3, words=10)
    assert app.last.text.count("It is noon.") == 3
    assert not app.prefix_breaks()
    assert [(edit.policy, edit.reason) for edit in app.report.edits] == [("clock", "the model has no clock")]


def test_a_policy_that_overruns_its_room_is_left_out_and_reported():
    app = App("chat", keeper=ctxkeeper.Keeper(TIGHT, policies=[Clock(text=prose(300))]))
    assert app.say("Hello.").text == "Hello."
    assert "clock policy failed" in app.report.degraded[0]
