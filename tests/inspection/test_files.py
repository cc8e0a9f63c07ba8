import gzip
import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxkeeper.inspection import files
from ctxkeeper.inspection.files import read_transcript
from ctxkeeper.inspection.recording import TranscriptError
from tests.inspection.chats import TOOL_RUNS, assistant, chat, json_lines, user

HISTORY = [user("Je déteste la crème.\u2028Vraiment."), assistant("Noté. 👍"), user("Et demain ?")]


def histories(recording):
    return [request.get("messages") or request["input"] for request in recording.requests("any")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", "\n\n"])
def test_encodings_and_line_ends_give_the_same_requests(save, encoding, line_end):
    for text in (json.dumps(HISTORY, indent=2, ensure_ascii=False), json_lines(HISTORY)):
        (recording,) = read_transcript(save(text.replace("\n", line_end).encode(encoding)))
        assert histories(recording) == [HISTORY[:1], HISTORY]


LAYOUTS = {
    "body": {"model": "m", "messages": HISTORY},
    "responses body": {"model": "m", "input": HISTORY[:1], "output": HISTORY[1:]},
    "batch line": {"custom_id": "1", "body": {"model": "m", "messages": HISTORY}},
    "any key": [{"id": 7, "dialogue": HISTORY}],
    "list of lists": [HISTORY],
    "capital roles": [{**item, "role": item["role"].title()} for item in HISTORY],
    "indented records": "".join(json.dumps(item, indent=1) for item in HISTORY),
    "joined files": "".join("\ufeff" + json_lines([item]) for item in HISTORY),
    "events": json_lines([{"type": "start"}, *({"at": 1, "message": item} for item in HISTORY)]),
    "requests": json_lines({"messages": HISTORY[:end]} for end in (1, 3)),
    "requests and replies": json_lines([{"messages": HISTORY[:1]}, HISTORY[1], {"messages": HISTORY}]),
    "exchanges": json_lines(
        {"request": {"messages": HISTORY[:end]}, "response": {"model": "m", "output": [assistant("Oui")]}}
        for end in (1, 3)
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_give_the_same_requests(save, layout):
    (recording,) = read_transcript(save(LAYOUTS[layout]))
    assert histories(recording) == [HISTORY[:1], HISTORY]


def test_skipped_records_are_reported(save):
    (recording,) = read_transcript(save(LAYOUTS["events"]))
    assert "Skipped 1 " in recording.notes[0]


def test_a_compressed_file_is_read(save):
    (recording,) = read_transcript(save(gzip.compress(json.dumps(HISTORY).encode()), "chat.json.GZ"))
    assert histories(recording)[-1] == HISTORY


@pytest.mark.parametrize("api", TOOL_RUNS)
def test_the_format_is_recognised_and_each_tool_result_is_a_request(save, api):
    (recording,) = read_transcript(save(TOOL_RUNS[api]))
    assert recording.api == api
    assert histories(recording) == [TOOL_RUNS[api][:1], TOOL_RUNS[api][:3]]


def test_a_body_keeps_its_parameters(save):
    (recording,) = read_transcript(
        save({"model": "claude-haiku-4-5", "system": "Be brief.", "messages": HISTORY})
    )
    assert (recording.api, recording.model) == ("messages", "claude-haiku-4-5")
    assert {request["system"] for request in recording.requests("m")} == {"Be brief."}


@pytest.mark.parametrize("seed", range(5))
def test_interleaved_users_who_open_alike_are_told_apart(save, seed):
    chats = [
        [
            user("Hi"),
            assistant("Hello!"),
            *(say(f"{name} {turn}") for turn in range(4) for say in (user, assistant)),
        ]
        for name in ("Ada", "Bo", "Cy")
    ]
    expected = [[history[:end] for end in range(1, 10, 2)] for history in chats]
    order, queues = [0, 1, 2] * 5, [iter(requests) for requests in expected]
    random.Random(seed).shuffle(order)
    recordings = read_transcript(save(json_lines({"messages": next(queues[who])} for who in order)))
    assert sorted(map(histories, recordings), key=str) == expected


def test_an_app_that_trims_and_stamps_its_prompt_is_one_conversation(save):
    history = chat(10)
    requests = [
        [{"role": "system", "content": f"It is {end} o'clock."}, *history[max(0, end - 5) : end]]
        for end in range(1, 20, 2)
    ]
    (recording,) = read_transcript(save(json_lines({"messages": request} for request in requests)))
    assert histories(recording) == requests


def test_an_edited_message_stays_in_its_conversation(save):
    history = chat(4)
    requests = [history[:end] for end in (1, 3, 5, 7)] + [[*history[:6], user("Rather, day 9?")]]
    (recording,) = read_transcript(save(json_lines({"messages": request} for request in requests)))
    assert histories(recording) == requests


FAULTS = [
    ("", "chat.json: is empty"),
    ("[]", "the list is empty"),
    ("user: hello", "line 1, column 1: this is not valid JSON"),
    (json_lines(HISTORY)[:-6], r"line 3, column \d+: the JSON stops short"),
    (str(HISTORY), "line 1, column 3: this is Python's notation"),
    (
        '[\n{"role": "user", "content": "Hi"},\n]',
        "(line 3, column 1|line 2, column 34): JSON allows no comma",
    ),
    ("```json\n[]\n```", "Markdown fence"),
    (json_lines([user("Hi"), user("Café")]).encode("cp1252"), "line 2: is not UTF-8"),
    ({"name": "left-pad", "version": 1}, "an object with the keys 'name', 'version', and no messages"),
    ([user("Hi"), "Hello"], 'message 2: found a string, which has no "role"'),
    (json_lines([user("Hi"), {"role": "bot", "content": "Yes"}]), "line 2: the role 'bot'"),
    ([{"role": "user", "parts": ["Hi"]}], 'message 1: .* keeps its text in "content"'),
    (json_lines([{"messages": HISTORY}, {"messages": [user(7)]}]), "line 2, message 1: .* not a string"),
    ([assistant("Hello")], "no user message"),
    ("[" * 100_000, "nested more than 100 levels"),
    (
        '[{"role": "user", "content": "Hi", "x": ' + "[" * 200 + "]" * 200 + "}]",
        "nested more than 100 levels",
    ),
    ("1" * 5_000, "number too long"),
]


@pytest.mark.parametrize(("content", "message"), FAULTS, ids=range(len(FAULTS)))
def test_what_is_no_transcript_gets_the_place_and_the_cause(save, content, message):
    with pytest.raises(TranscriptError, match=message):
        read_transcript(save(content))


def test_files_that_cannot_be_read_are_named(save, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 1_000)
    for name, message in [
        ("missing.json", "missing.json: cannot be read: No such file"),
        (save("[]", "plain.gz"), "Not a gzipped file"),
        (save(gzip.compress(b" " * 10**6), "large.gz"), "over the limit"),
    ]:
        with pytest.raises(TranscriptError, match=message):
            read_transcript(name)


KEYS = st.sampled_from(
    ["role", "content", "type", "messages", "input", "output", "model", "message", "tool_calls"]
)
LEAVES = st.sampled_from([None, 1, "", "user", "assistant", "tool", "text", "function_call", user("Hi")])
VALUES = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4)
)


@given(st.lists(VALUES, min_size=1, max_size=3))
def test_any_json_is_read_or_refused_with_its_name(tmp_path_factory, records):
    path = tmp_path_factory.getbasetemp() / "any.jsonl"
    path.write_text(json_lines(records))
    try:
        assert all(histories(recording) for recording in read_transcript(path))
    except TranscriptError as error:
        assert str(error).startswith(str(path))
