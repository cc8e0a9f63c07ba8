"""Quotes the distant passages that bear on the user's newest message."""

from collections.abc import Sequence
from typing import ClassVar

from ctxkeeper.policies.base import Policy
from ctxkeeper.prompt.blocks import Block
from ctxkeeper.prompt.view import View
from ctxkeeper.retrieval.choices import Choices
from ctxkeeper.settings import AutoTokens


class Retrieval(Policy, Choices):
    """Quotes the earlier passages that bear on the newest message and are beyond Δ* or archived."""

    name: ClassVar[str] = "retrieval"

    max_tokens: AutoTokens = None
    """The most that one turn recalls. `auto` is half of `delta_star`, up to 2,048."""

    def claim(self, view: View) -> int:
        is_wanted = view.turn.is_user_turn and view.turn.index is not None and view.turn.query
        return view.share(self.name, self.max_tokens) if is_wanted else 0

    def propose(self, view: View, room: int) -> Sequence[Block]:
        if view.turn.index is None or not self.claim(view):
            return ()
        # Only a long conversation pays for numpy and FAISS.
        from ctxkeeper.policies.passage_choice import recall

        block = recall(view, view.turn.index, room)
        return [block] if block else []

    def may_have_acted(self, view: View, end: int) -> bool:
        return view.transcript.starts[end] > view.delta_star
