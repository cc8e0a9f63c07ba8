"""Asks each policy for its insertions, on the layout that they will make together."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from ctxkeeper.errors import CtxKeeperError
from ctxkeeper.faults import Faults
from ctxkeeper.policies.base import Policy
from ctxkeeper.prompt import blocks
from ctxkeeper.prompt.blocks import Block
from ctxkeeper.prompt.ruler import Ruler
from ctxkeeper.prompt.turn import Turn
from ctxkeeper.prompt.view import View

_PLACES = ("front", "before", "after", "system")
_SLACK = (0, 0, 1 / 32, 1 / 8, 1, 1)  # of Δ*, added round by round so that the layout must settle


def plan(
    turn: Turn, ruler: Ruler, policies: Sequence[Policy], space: int, faults: Faults, *, at_cut: bool
) -> tuple[Block, ...]:
    """The blocks to insert, in wire order and of at most `space` tokens. Earlier policies are served first.

    An insertion pushes older text out of Δ*, which can call for more. So the policies are asked again,
    told how far all text will be pushed, until what they propose fits what they were told.
    """
    if not turn.takes_insertion:
        return ()
    draft: list[Block] = []
    pushed = 0
    for slack in _SLACK:
        view = View(turn, ruler, pushed, draft)
        most = view.spare
        draft = list(_round(view, policies, space, faults, at_cut=at_cut))
        if most - view.spare <= pushed:
            break
        pushed = min(most, most - view.spare + int(slack * view.delta_star))
    return tuple(sorted(draft, key=_wire_order))


def _round(
    view: View, policies: Sequence[Policy], space: int, faults: Faults, *, at_cut: bool
) -> Iterator[Block]:
    for policy in policies:
        for block in faults.attempt(f"{policy.name} policy", partial(_ask, policy, view, space)) or ():
            if block.place != "front" or at_cut:
                view.accept(block)
                space -= block.tokens
                yield block


def _ask(policy: Policy, view: View, space: int) -> list[Block]:
    room = min(policy.claim(view), view.spare, space)
    proposed = [
        _placed(block, policy, view.turn) for block in (policy.propose(view, room) if room > 0 else ())
    ]
    if (tokens := sum(block.tokens for block in proposed)) > max(room, 0):
        raise CtxKeeperError(
            f"it proposed {tokens} tokens with room for {room}. Stay within `room`, or claim more."
        )
    return proposed


def _placed(block: Block, policy: Policy, turn: Turn) -> Block:
    place = block.place or turn.side
    may_be_system = turn.profile.later_system_messages and not any(line.span for line in block.lines)
    if (place == "system" and not may_be_system) or (place == "before" and turn.newest.role != "user"):
        place = turn.side
    return replace(block, place=place, policy=policy.name)


def _wire_order(block: Block) -> tuple[int, int]:
    rank = blocks.ORDER.index(block.tag if block.tag in blocks.ORDER else None)
    return _PLACES.index(block.place), rank
