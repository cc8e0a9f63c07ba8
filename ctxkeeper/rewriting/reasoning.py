"""Deals with the reasoning that a cut invalidates."""

from dataclasses import replace

from ctxkeeper.prompt.layout import Cut
from ctxkeeper.prompt.turn import Turn


def settle(turn: Turn, cut: Cut, *, refused: bool, droppable: bool) -> Cut:
    """`refused` says that the API rejects invalid reasoning, and `droppable` that this request can ask it not to."""
    messages, is_bound = turn.transcript.messages, turn.profile.binds_reasoning
    reasoned = [at for at in turn.transcript.reasoned if at >= cut.start]
    if not refused:
        return replace(cut, stale_reasoning=len(reasoned) * is_bound)
    stays_from = turn.anchor if is_bound and not droppable else _open_call(turn, cut.start)
    stripped = tuple(
        (at, sum(part.tokens for part in messages[at].parts if part.kind == "reasoning"))
        for at in reasoned
        if at < stays_from
    )
    return replace(cut, stripped=stripped, stale_reasoning=(len(reasoned) - len(stripped)) * is_bound)


def _open_call(turn: Turn, start: int) -> int:
    """Where the thinking begins that has to stay: an open tool call's, or for an older model its whole turn's."""
    messages, position = turn.transcript.messages, turn.unanswered_from
    if not any(message.role == "tool" for message in messages[position:]):
        return turn.anchor
    if not turn.profile.binds_reasoning:
        return max((at for at in turn.transcript.requests[-2:] if at < position), default=0)
    while position > start and messages[position - 1].role == "assistant":
        position -= 1
    return position
