"""Writes a layout out as a request. Items that it does not edit are the app's own objects."""

from typing import Any

from ctxkeeper.blocks import Block, Place
from ctxkeeper.formats.base import Format, Request
from ctxkeeper.formats.json import Json, markers, plain
from ctxkeeper.layout import Layout
from ctxkeeper.transcript import Message


def render(
    request: Request, format: Format, items: list[Any], shift: int, messages: list[Message], layout: Layout
) -> tuple[Json, dict[str, str]]:
    """The request to send and its extra headers. The message at position n is `items[n + shift]`."""
    rewritten = dict(request)
    if layout.is_untouched:
        return rewritten, {}
    cut = layout.cut
    edited = _edited(format, items, shift, messages, layout)
    if cut.carried:
        position = cut.carry_before - 1
        last = edited.get(position, [items[position + shift]] if position >= cut.start else [])
        edited[position] = [*last, *(items[at + shift] for at in cut.carried)]

    history: list[Any] = []
    done = cut.start
    for position in sorted(edited):
        history += items[done + shift : position + shift] if position > done else ()
        history += edited[position]
        done = position + 1
    history += items[done + shift :]

    opening = format.opening_length(items)
    if layout.front or cut.lead is not None:
        history[: _joins_front(messages, layout)] = _front(format, items, shift, messages, layout, history[0])
    if cut.start and history and (marker := _archived_marker(items, opening, shift, layout)):
        history[0] = format.with_marker(plain(history[0]), marker)
    rewritten[format.history_key] = [*items[:opening], *history]
    return rewritten, format.tolerate_stale_reasoning(rewritten) if cut.stale_reasoning else {}


def _edited(
    format: Format, items: list[Any], shift: int, messages: list[Message], layout: Layout
) -> dict[int, list[Any]]:
    """What is sent in place of each message that the layout touches."""
    edited: dict[int, list[Any]] = {}

    def current(position: int) -> Json:
        item: Json = edited[position][0] if position in edited else plain(items[position + shift])
        return item

    for stub in layout.cut.stubs:
        edited[stub.message] = [
            format.with_stub(current(stub.message), messages[stub.message].parts[stub.part], stub.text)
        ]
    for position, _ in layout.cut.stripped:
        edited[position] = list(filter(None, [format.without_reasoning(current(position))]))
    for position, blocks in layout.insertions:
        before, after, system = _text(blocks, "before"), _text(blocks, "after"), _text(blocks, "system")
        sent = format.with_text(current(position), before, after) if before or after else [current(position)]
        edited[position] = [*sent, format.message("system", system)] if system else sent
    return edited


def _joins_front(messages: list[Message], layout: Layout) -> bool:
    return layout.cut.lead is None and messages[layout.cut.start].role == "user"


def _front(
    format: Format, items: list[Any], shift: int, messages: list[Message], layout: Layout, first: Any
) -> list[Any]:
    text = _text(layout.front, "front")
    if layout.cut.lead is not None:
        first = items[layout.cut.lead + shift]
    elif not _joins_front(messages, layout):
        return [format.message("user", text)]
    return format.with_text(plain(first), text, "") if text else [first]


def _archived_marker(items: list[Any], opening: int, shift: int, layout: Layout) -> Json:
    """A cache marker of the app's that the cut would lose. The first has the longest lifetime."""
    cut = layout.cut
    kept = {position + shift for position in (*cut.carried, *([] if cut.lead is None else [cut.lead]))}
    for index in range(opening, cut.start + shift):
        item = items[index]
        if type(item) is dict and len(item) == 2 and type(item.get("content")) is str:
            continue
        if index not in kept and (marker := markers(item)):
            return marker
    return {}


def _text(blocks: tuple[Block, ...], place: Place) -> str:
    return "\n\n".join([block.text for block in blocks if block.place == place])
