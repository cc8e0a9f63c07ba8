"""Small conversations for the inspection tests."""

import json

MODEL = "gpt-6.2-sol"
RULE = "Never suggest anything with peanuts."
DETAIL = "The oven's serial number is QX-2291."
LEXICAL = {"retrieval": {"embedder": False}}
SMALL = {"delta_star": 600, "max_prompt_tokens": 2400, "policies": LEXICAL}


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def chat(turns=40, rule=RULE):
    """A rule, a detail that is no rule, then talk of about 90 tokens a turn. It ends with a question."""
    history = [user(rule), assistant(f"Understood. {DETAIL}")]
    for turn in range(2, turns + 1):
        history += [
            user(f"What about day {turn}?"),
            assistant(f"Day {turn} calls for slow roasted roots. " * 8),
        ]
    return history[:-1]


def json_lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


TOOL_RUNS = {
    "chat": [
        user("List the files."),
        {
            "role": "assistant",
            "tool_calls": [{"id": "a", "type": "function", "function": {"name": "ls", "arguments": "{}"}}],
        },
        {"role": "tool", "tool_call_id": "a", "content": "notes.txt"},
        assistant("There is one."),
    ],
    "responses": [
        user("List the files."),
        {"type": "function_call", "call_id": "a", "name": "ls", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "a", "output": "notes.txt"},
        assistant("There is one."),
    ],
    "messages": [
        user("List the files."),
        assistant([{"type": "tool_use", "id": "a", "name": "ls", "input": {}}]),
        user([{"type": "tool_result", "tool_use_id": "a", "content": "notes.txt"}]),
        assistant("There is one."),
    ],
}
