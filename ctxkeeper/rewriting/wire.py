"""Writes a layout out as a request. Items that it does not edit are the app's own objects."""

from typing import Any

from ctxkeeper.formats.json import Json, markers, plain
from ctxkeeper.prompt.layout import Layout
from ctxkeeper.rewriting.work import Work


def render(work: Work, layout: Layout) -> tuple[Json, dict[str, str]]:
    """The request to send, and its extra headers."""
    format, cut, items, shift = work.call.format, layout.cut, work.items.raw, work.shift
    request = dict(work.call.request)
    if layout.is_untouched or layout is work.turn.untouched:
        return request, {}

    history: list[Any] = []
    done = cut.start
    for position, sent in sorted(_edited(work, layout).items()):
        if position > done:
            history += items[done + shift : position + shift]
        history += sent
        done = position + 1
    history += items[done + shift :]

    _add_front(work, layout, history)
    if marker := _archived_marker(work, layout):
        history[0] = format.with_marker(plain(history[0]), marker)
    request[format.history_key] = items[: work.items.opening] + history
    return request, format.tolerate_stale_reasoning(request) if cut.stale_reasoning else {}


def _edited(work: Work, layout: Layout) -> dict[int, list[Any]]:
    """What is sent in place of each message that the layout touches."""
    format, cut, items, shift = work.call.format, layout.cut, work.items.raw, work.shift
    messages = work.turn.transcript.messages
    edited: dict[int, list[Any]] = {}

    def current(position: int) -> Json:
        item: Json = edited[position][0] if position in edited else plain(items[position + shift])
        return item

    for stub in cut.stubs:
        part = messages[stub.message].parts[stub.part]
        edited[stub.message] = [format.with_stub(current(stub.message), part, stub.text)]
    for position, _ in cut.stripped:
        edited[position] = list(filter(None, [format.without_reasoning(current(position))]))
    for insertion in layout.insertions:
        item, (before, after, system) = current(insertion.position), insertion.texts
        sent = format.with_text(item, before, after) if before or after else [item]
        edited[insertion.position] = [*sent, format.message("system", system)] if system else sent
    if cut.carried:
        position = cut.carry_before - 1
        last = edited.get(position, [items[position + shift]] if position >= cut.start else [])
        edited[position] = [*last, *(items[at + shift] for at in cut.carried)]
    return edited


def _add_front(work: Work, layout: Layout, history: list[Any]) -> None:
    """Open the history with a user turn that holds the front blocks."""
    format, cut = work.call.format, layout.cut
    if cut.lead is not None:
        history.insert(0, work.items.raw[cut.lead + work.shift])
    if not layout.front:
        return
    text = "\n\n".join(block.text for block in layout.front)
    if cut.lead is not None or work.turn.transcript.messages[cut.start].role == "user":
        history[:1] = format.with_text(plain(history[0]), text, "")
    else:
        history.insert(0, format.message("user", text))


def _archived_marker(work: Work, layout: Layout) -> Json:
    """A cache marker of the app's that the cut would lose. The first has the longest lifetime."""
    cut = layout.cut
    lost = (
        at
        for at in work.branch.marked
        if work.turn.offset <= at < cut.start and at != cut.lead and at not in cut.carried
    )
    first = min(lost, default=None)
    return {} if first is None else plain(markers(work.branch.items[first]))
