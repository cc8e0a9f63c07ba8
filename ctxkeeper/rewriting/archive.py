"""The record that stands at the start of a request in place of its archived turns."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace

from ctxkeeper.policies.recap import Recap
from ctxkeeper.prompt import blocks
from ctxkeeper.prompt.blocks import Block, Line
from ctxkeeper.prompt.layout import Cut
from ctxkeeper.prompt.view import View
from ctxkeeper.text import shorten, well_formed
from ctxkeeper.transcript import Part

VERBATIM_TOKENS = 320  # a longer message is abridged unless there is room for all of them whole
TRAIL_SHARE = 0.15  # kept for what was done, however much the user said

_NOTICE = "Earlier turns were archived."
_FAILURE = re.compile(r"\W{0,3}(error|traceback|exception|fatal|failed|command failed)\b", re.IGNORECASE)


def record(view: View, cut: Cut, room: int, recap: Recap | None, summary: str | None) -> Block | None:
    """The user's messages verbatim while they fit, and a trail of what was done, in the order it happened."""
    lines = [view.line(summary, "summary by a model")] if summary else []
    left = room - view.frame_tokens("archive") - sum(line.tokens for line in lines)
    if left < 0:
        lines = []
    elif recap:
        lines += _history(view, cut, left, recap)
    # Some servers insist that a user speaks first.
    needs_opener = cut.lead is None and view.transcript.messages[cut.start].role != "user"
    block = view.block(
        "archive", lines, "old turns were archived", heading=None if lines else _NOTICE, place="front"
    )
    return (
        replace(block, policy="recap" if recap else "compaction")
        if needs_opener or block.tokens <= room
        else None
    )


def _history(view: View, cut: Cut, room: int, recap: Recap) -> list[Line]:
    transcript = view.transcript
    used_tools = any(message.opens for message in transcript.messages[max(0, cut.start - 50) : cut.start])
    words_room = int(room * (1 - TRAIL_SHARE * used_tools))
    spans = [span for span in recap.said(transcript, cut.start) if span.message != cut.lead]
    whole = sum(transcript.part(span).tokens + 10 for span in spans[: words_room // 10])
    said = view.retell(
        spans, words_room, words_room if whole <= words_room else min(VERBATIM_TOKENS, words_room // 3)
    )
    room -= sum(line.tokens for line in said)

    entries = [(line.span.message, line.span.part, line) for line in said if line.span]
    for position, number, line in _trail(view, cut.start, with_conclusions=recap.speakers == "user"):
        if line.tokens > room:
            break
        entries.append((position, number, line))
        room -= line.tokens
    return [line for _, _, line in sorted(entries, key=lambda entry: entry[:2])]


def _trail(view: View, end: int, *, with_conclusions: bool) -> Iterator[tuple[int, int, Line]]:
    """Tool calls and the assistant's last words in each turn, newest first."""
    transcript, pins = view.transcript, view.turn.pins
    failed: set[str] = set()
    concluded = transcript.turns[end] if transcript.messages[end].role != "user" else 0
    for position in reversed(range(end)):
        message, turn = transcript.messages[position], transcript.turns[position]
        for number, part in reversed(list(enumerate(message.parts))):
            if part.kind == "result" and (part.failed or _FAILURE.match(part.text)):
                failed.add(part.call_id)
            elif part.kind == "call":
                outcome = " (failed)" * (part.call_id in failed)
                failed.discard(part.call_id)
                text = f"called {part.tool} {_main_arguments(view, part)}{outcome}"
                yield position, number, view.line(text, "assistant")
            elif (
                with_conclusions and part.kind == "text" and message.role == "assistant" and turn != concluded
            ):
                concluded = turn
                text = shorten(pins.without_forgotten(part.text.rpartition("</think>")[2]), 200)
                yield position, number, view.line(text, blocks.label("assistant", turn))


def _main_arguments(view: View, call: Part) -> str:
    try:
        arguments = json.loads(call.text)
    except (ValueError, RecursionError):
        arguments = None
    values = arguments.items() if isinstance(arguments, dict) else [("input", call.text)]
    plain = [(key, view.turn.pins.without_forgotten(well_formed(str(value)))) for key, value in values]
    # A path or an id says what a call was about; a file's contents do not.
    telling = [pair for pair in plain if len(pair[1]) <= 100 and "\n" not in pair[1]] or plain[:1]
    return shorten(well_formed(" ".join(f"{key}={value}" for key, value in telling[:3])), 120)
