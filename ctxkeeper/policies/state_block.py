"""Keeps the current value of each fact within Δ*."""

from collections.abc import Iterable, Sequence
from typing import Annotated, ClassVar

from ctxkeeper.capture import Extractor
from ctxkeeper.facts import Fact
from ctxkeeper.policies.base import Policy
from ctxkeeper.policies.fact_choice import captured_lines
from ctxkeeper.policies.instructions import SystemPromptPlace
from ctxkeeper.prompt.blocks import PINNED_HEADING, Block, Line
from ctxkeeper.prompt.view import View
from ctxkeeper.settings import AutoTokens, Lowercase, OnOrOff


class StateBlock(Policy):
    """Restates a pinned or captured fact, verbatim, when its value changes or its newest copy leaves Δ*."""

    name: ClassVar[str] = "state_block"

    max_tokens: AutoTokens = None
    """The most that facts may take. By default Δ*/4, at most 2,048; pinned ones take what they need."""
    capture: bool = True
    """Track the rules, preferences, decisions and personal facts that the user states."""
    system_prompt: Annotated[SystemPromptPlace, Lowercase] = "auto"
    """Where to restate it: `auto` in a later system message, `user` in user content too (it could leak), `never`."""
    extractor: Annotated[Extractor | None, OnOrOff] = None
    """Also ask a model for the user's facts. `true`, or its settings."""

    def claim(self, view: View) -> int:
        return max(view.share(self.name, self.max_tokens), 0 if self.max_tokens else view.turn.pinned_tokens)

    def tracks(self, view: View) -> Sequence[Fact]:
        return view.turn.captured

    def propose(self, view: View, room: int) -> Sequence[Block]:
        heading = PINNED_HEADING if view.turn.pinned else None
        frame = view.frame_tokens("state", heading)
        pinned = _fitting(view, view.turn.pinned, room - frame)
        lines = [line for fact, line in pinned if not view.holds(fact)]
        share = view.share(self.name, self.max_tokens) - frame - sum(line.tokens for _, line in pinned)
        if share > 0 and view.turn.captured:
            lines += captured_lines(
                view, share, min(share, room - frame - sum(line.tokens for line in lines))
            )
        reason = "these facts were new, changed or beyond Δ*"
        return [view.block("state", lines, reason, heading=heading)] if lines else []

    def may_have_acted(self, view: View, end: int) -> bool:
        return bool(view.turn.pinned) or view.transcript.starts[end] > view.delta_star


def _fitting(view: View, facts: Iterable[Fact], room: int) -> list[tuple[Fact, Line]]:
    chosen = []
    for fact in facts:
        line = view.state(fact)
        if line.tokens <= room:
            chosen.append((fact, line))
            room -= line.tokens
    return chosen
