"""The opt-in tool with which a model searches the archive, or reopens a cleared result, by itself."""

import json
import re
from collections.abc import Mapping

from ctxkeeper.formats import format_of
from ctxkeeper.formats.json import Json, plain
from ctxkeeper.prompt.view import View
from ctxkeeper.providers.tokens import fitting_length
from ctxkeeper.transcript import RECALL_TOOL, Span

PASSAGES = 12

_DESCRIPTION = (
    "Look up earlier parts of this conversation that are no longer shown. Give `query` to search them, or "
    "`reference` (such as r12.0) to reopen tool output that was cleared or cut."
)
_SCHEMA = {
    "type": "object",
    "properties": {
        "query": {"type": "string", "description": "Words to search for."},
        "reference": {"type": "string", "description": "The reference in a cleared or cut output's marker."},
        "start": {"type": "integer", "description": "The character from which to read a long output."},
    },
}
_USAGE = "Give `query` to search, or `reference` (such as r12.0) to reopen a cleared output."


def recall_tool(api: str) -> Json:
    """The tool's definition, for a request's `tools`. `Keeper.recall` answers its calls."""
    return format_of(api).tool_definition(RECALL_TOOL, _DESCRIPTION, plain(_SCHEMA))


def answer(view: View, arguments: Mapping[str, object] | str) -> str:
    """The tool's result. A mistake in the arguments is the model's, so it is told and nothing is raised."""
    try:
        asked = json.loads(arguments) if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError):
        return _USAGE
    if not isinstance(asked, Mapping):
        return _USAGE
    room = view.share("retrieval")
    if reference := asked.get("reference"):
        start = asked.get("start")
        return _reopened(view, str(reference), start if isinstance(start, int) else 0, room)
    if not isinstance(query := asked.get("query"), str) or not query.strip():
        return _USAGE
    found = view.turn.index.lookup(query, PASSAGES) if view.turn.index else []
    lines = view.retell(
        (span for span in found if not view.is_forgotten(view.transcript.text(span))), room, room
    )
    return view.block("recall", lines, "").text if lines else "Nothing earlier in this conversation matches."


def _reopened(view: View, reference: str, start: int, room: int) -> str:
    found = re.fullmatch(r"r?(\d{1,9})\.(\d{1,9})", reference.strip())
    messages = view.transcript.messages
    position, number = (int(found[1]), int(found[2])) if found else (len(messages), 0)
    parts = messages[position].parts if position < len(messages) else ()
    if number >= len(parts) or parts[number].kind != "result":
        return f"No output has that reference. {_USAGE}"
    text = view.turn.pins.without_forgotten(parts[number].text)
    start = min(max(start, 0), len(text))
    end = start + fitting_length(text[start:], room, view.count)
    line = view.line(text[start:end], view.source(Span(position, number, 0, 0)))
    more = f"\nThis output has {len(text):,} characters. For more, call again with start={end}." * (
        end < len(text)
    )
    return view.block("recall", [line], "", heading="The output as it was then:").text + more
