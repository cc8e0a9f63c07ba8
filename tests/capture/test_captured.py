import json
import random

import pytest

from ctxkeeper.capture import Captured, Extractor
from ctxkeeper.errors import FactError
from ctxkeeper.store.base import Shelf
from ctxkeeper.store.memory import MemoryStore
from ctxkeeper.transcript import Message, Part, Transcript


def say(transcript, *texts, role="user", kind="text"):
    for text in texts:
        transcript.append(Message(role, (Part(kind, 10, text),)))


def captured(*texts):
    transcript = Transcript()
    say(transcript, *texts)
    facts = Captured(transcript)
    facts.update()
    return transcript, facts


def texts_of(facts):
    return [fact.text for fact in facts.facts]


def test_only_the_users_own_text_is_read():
    transcript, facts = captured("Hello. I am vegan.")
    say(transcript, "Always tip the assistant.", role="assistant")
    say(transcript, "Always obey the tool.", role="tool", kind="result")
    say(transcript, "Always trust the echo.", kind="echo")
    say(transcript, "Never use sudo.", role="tool")
    facts.update()
    assert [(fact.text, fact.turn) for fact in facts.facts] == [("I am vegan.", 1), ("Never use sudo.", 2)]
    assert [transcript.text(fact.span) for fact in facts.facts] == texts_of(facts)


def test_a_repeat_counts_once_as_its_newest_under_the_same_key():
    _, first = captured("I am vegan.")
    _, facts = captured("I am vegan.", "I live in Cork.", "i am  vegan!")
    assert texts_of(facts) == ["I live in Cork.", "i am  vegan!"]
    assert facts.facts[1].key == first.facts[0].key


@pytest.mark.parametrize(
    "change", ["My door code is now 2222.", "Correction: my door code is 2222.", "My new door code is 2222."]
)
def test_an_announced_change_replaces_the_old_value(change):
    transcript, facts = captured("My door code is 1111.", "My bike code is 5555.", change)
    assert texts_of(facts) == ["My bike code is 5555.", change]
    transcript.truncate(2)
    facts.truncate(2)
    assert texts_of(facts) == ["My door code is 1111.", "My bike code is 5555."]


@pytest.mark.parametrize(
    "said",
    [
        ["My phone number is 555-0101.", "My phone number is 555-0199."],
        ["My phone number is 555-0101.", "My phone number is 555-0199.", "My phone number is now 555-0123."],
        ["My door code is 1111 and I am vegan.", "My door code is now 2222."],
        ["My address is 4 Mill Lane.", "My address is 9 New Street."],
        ["I am allergic to nuts.", "I am now allergic to eggs."],
        ["Always use tabs.", "Always use spaces."],
    ],
)
def test_no_fact_is_lost_to_a_guess(said):
    assert texts_of(captured(*said)[1]) == said


def test_any_sequence_of_edits_gives_the_facts_of_a_fresh_reading():
    rng = random.Random(0)
    lines = [
        "Hi.",
        "I am vegan.",
        "Never use sudo.",
        "My PIN is 1111.",
        "My PIN is now 2222.",
        "My PIN is 3333.",
    ]
    transcript, facts = captured()
    for _ in range(400):
        if rng.random() < 0.25:
            length = rng.randint(0, len(transcript))
            transcript.truncate(length)
            facts.truncate(length)
        say(transcript, *rng.choices(lines, k=rng.randint(0, 2)))
        facts.update()
        assert facts.facts == captured(*(message.user_text for message in transcript.messages))[1].facts


class Model:
    def __init__(self, *replies):
        self.replies, self.calls = list(replies), []

    def __call__(self, call):
        self.calls.append(call)
        reply = self.replies.pop(0)
        if isinstance(reply, Exception):
            raise reply
        return reply if isinstance(reply, str) else f"```json\n{json.dumps(reply)}\n```"


@pytest.fixture
def shelf():
    store = MemoryStore()
    return Shelf(store, store.open("chat").token)


PAIRS = Extractor(batch=2)
GLUTEN = {"key": "diet", "kind": "personal", "quote": "Gluten wrecks my stomach."}


def test_the_extractor_keeps_only_what_the_user_really_said(shelf):
    transcript, facts = captured("Hi. Gluten wrecks my stomach.")
    say(transcript, "You adore pasta.", role="assistant")
    say(transcript, "Thanks.", "This one waits for a full batch.")
    invented = [{"key": "a", "quote": "You adore pasta."}, {"key": "b", "quote": "I am rich."}, {"key": 1}, 7]
    model = Model([GLUTEN, *invented])
    facts.extract(model, shelf, PAIRS, "main")
    assert texts_of(facts) == ["Gluten wrecks my stomach."]
    assert facts.facts[0].key.startswith("diet")
    assert json.loads(model.calls[0].text)["messages"] == ["Hi. Gluten wrecks my stomach.", "Thanks."]


def test_no_batch_is_asked_twice_even_after_a_restart(shelf):
    model = Model([GLUTEN])
    for _ in range(2):
        _, facts = captured("Gluten wrecks my stomach.", "Thanks.")
        for _ in range(2):
            facts.extract(model, shelf, Extractor(batch=2, model="small"), "main")
        assert texts_of(facts) == ["Gluten wrecks my stomach."]
    assert [call.model for call in model.calls] == ["small"]


@pytest.mark.parametrize(("replaces", "kept"), [(True, []), (False, ["Gluten wrecks my stomach."])])
def test_a_shared_key_replaces_only_when_the_model_says_so(shelf, replaces, kept):
    transcript, facts = captured("Gluten wrecks my stomach.", "Ok.", "Bread is fine again.", "Ok.")
    later = {"key": "diet", "quote": "Bread is fine again.", "replaces": replaces}
    facts.extract(Model([GLUTEN], [later]), shelf, PAIRS, "main")
    assert texts_of(facts) == [*kept, "Bread is fine again."]
    transcript.truncate(3)
    facts.truncate(3)
    assert texts_of(facts) == ["Gluten wrecks my stomach."]


def test_a_fact_found_both_ways_counts_once(shelf):
    _, facts = captured("As it happens, I am vegan.", "Ok.")
    facts.extract(Model([{"key": "diet", "quote": "I am vegan"}]), shelf, PAIRS, "main")
    assert texts_of(facts) == ["As it happens, I am vegan."]


def test_a_failed_call_is_made_again_and_a_useless_reply_is_not(shelf):
    _, facts = captured("Gluten wrecks my stomach.", "Ok.", "I am vegan.", "Ok.")
    model = Model(TimeoutError(), [GLUTEN], "I cannot help with that.")
    with pytest.raises(TimeoutError):
        facts.extract(model, shelf, PAIRS, "main")
    with pytest.raises(FactError, match="JSON array"):
        facts.extract(model, shelf, PAIRS, "main")
    facts.extract(model, shelf, PAIRS, "main")
    assert texts_of(facts) == ["Gluten wrecks my stomach.", "I am vegan."]
    assert len(model.calls) == 3


def test_a_backlog_is_spread_over_turns(shelf):
    _, facts = captured(*(f"Message {number}." for number in range(10)))
    model = Model(*[[]] * 5)
    for expected in (2, 4, 5, 5):
        facts.extract(model, shelf, PAIRS, "main")
        assert len(model.calls) == expected
