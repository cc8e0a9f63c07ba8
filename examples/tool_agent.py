"""An agent that reads the current folder's files to answer a question. Needs OPENAI_API_KEY.

python examples/tool_agent.py "What does this project do?"
"""

import sys
from pathlib import Path

from openai import OpenAI

import ctxkeeper

ROOT = Path.cwd().resolve()
MAX_STEPS = 100


def read(path):
    target = (ROOT / path).resolve()
    if any(part.startswith(".") for part in target.relative_to(ROOT).parts):
        raise PermissionError("Hidden files are out of bounds.")
    if target.is_dir():
        return sorted(entry.name for entry in target.iterdir() if not entry.name.startswith("."))
    return target.read_text(encoding="utf-8")


def run(call):
    print(f"[{call.name} {call.input}]")
    try:
        return read(**call.arguments)
    except (OSError, TypeError, ValueError) as error:
        return error  # the model is told that the call failed, and why


READ_TOOL = {
    "type": "function",
    "name": "read",
    "description": "Read a file, or list a folder. '.' is the project's root.",
    "parameters": {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
}

session = ctxkeeper.ChatSession(
    OpenAI(),
    model="gpt-6.2-sol",
    api="responses",
    config=Path(__file__).with_name("coding_agent.yaml"),
    tools=[READ_TOOL],
    recall=True,  # the model can reopen output that was cleared to save room
)
reply = session.send(" ".join(sys.argv[1:]) or "What does this project do?")
for _ in range(MAX_STEPS):
    if not reply.tool_calls:
        break
    reply = session.send(tool_results={call.id: run(call) for call in reply.tool_calls})
print(f"Stopped after {MAX_STEPS} steps." if reply.tool_calls else reply.text)
