"""What calls for a cut, other than the budget."""

from collections.abc import Sequence
from functools import partial

from ctxkeeper.policies.base import Policy
from ctxkeeper.prompt.layout import Layout
from ctxkeeper.prompt.view import View, value_digest
from ctxkeeper.rewriting.work import Work

LOST = "a reply came from a request that is not in the journal"


def reason_to_cut(work: Work, before: Layout, policies: Sequence[Policy]) -> str | None:
    """Why this request cannot simply extend the layout before it."""
    turn = work.turn
    view = View(turn, turn.ruler(before))
    end = _unknown_request(work, before.rewrite.anchor)
    if end is not None and (
        not before.is_untouched or any(policy.may_have_acted(view, end) for policy in policies)
    ):
        return LOST
    if turn.offset > before.cut.earliest:
        return "the app trimmed its history"
    if not before.is_untouched and (reason := _outdated(work, before)):
        return reason
    wishes = (
        work.faults.attempt(f"{policy.name} policy", partial(policy.wants_cut, view)) for policy in policies
    )
    return next(filter(None, wishes), None)


def _unknown_request(work: Work, known_anchor: int) -> int | None:
    """The length of the last request whose reply is in the history, if the journal does not have it."""
    messages = work.turn.transcript.messages
    reply = None
    for position in reversed(range(known_anchor + 1, len(messages))):
        message = messages[position]
        if message.role == "assistant":
            reply = position
        elif message.is_input and reply is not None:
            first = messages[reply]
            is_prefill = reply > work.turn.anchor and not first.has("reasoning")
            is_sibling = work.call.format.splits_replies and message.role == "tool" and bool(first.opens)
            if not (is_prefill or is_sibling):
                return position + 1
            reply = None
    return None


def _outdated(work: Work, before: Layout) -> str | None:
    """Why our earlier edits may not be sent again."""
    call, turn, then = work.call, work.turn, before.rewrite.circumstances
    current = {fact.key: value_digest(fact) for fact in turn.pinned}
    if then.opening != turn.opening.digest:
        return "the system prompt, the tools or the model's family changed"
    if then.forgotten != turn.pins.forgotten_digest or any(key not in current for key, _ in before.stated):
        return "a fact was forgotten or withdrawn"
    # The old value could be that of another user whose history reads the same.
    if call.conversation is None and any(current[key] != value for key, value in before.stated):
        return "a fact changed, and the conversation has no name"
    if before.cut.stale_reasoning and not call.format.can_tolerate_stale_reasoning(call.request):
        return "thinking was turned off"
    return "a request went unanswered" if _strands_a_message(work, before) else None


def _strands_a_message(work: Work, before: Layout) -> bool:
    """Whether a message of ours, which may only precede a reply, would now precede more input."""
    messages, anchor = work.turn.transcript.messages, before.rewrite.anchor
    follower = next((message for message in messages[anchor + 1 :] if message.role != "system"), None)
    if follower is None or not follower.is_input:
        return False
    places = {block.place for block in before.rewrite.blocks} - {"front"}
    is_carried_there = bool(before.cut.carried) and before.cut.carry_before == anchor + 1
    return is_carried_there or "system" in places or (messages[anchor].role == "tool" and bool(places))
