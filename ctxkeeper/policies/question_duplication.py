"""Puts the question at both ends of a long message, or of the whole prompt."""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal

from ctxkeeper.policies.base import Policy
from ctxkeeper.prompt import budget
from ctxkeeper.prompt.blocks import Block, Place
from ctxkeeper.prompt.view import View
from ctxkeeper.settings import AutoTokens, Lowercase


class QuestionDuplication(Policy):
    """Repeats the question at the other end of a long message. One with no clear question is left alone."""

    name: ClassVar[str] = "question_duplication"

    scope: Annotated[Literal["message", "prompt"], Lowercase] = "message"
    """`prompt` also puts the question at the very start, which costs the prompt cache on every turn."""
    longer_than: AutoTokens = None
    """How long a message must be. By default, half of Δ*."""

    def claim(self, view: View) -> int:
        # A question is copied whole or not at all, so a small Δ* gives it more than its share.
        return max(view.share(self.name), view.delta_star // 3)

    def wants_cut(self, view: View) -> str | None:
        return "the question goes at the start of the prompt" if self._leads_prompt(view) else None

    def propose(self, view: View, room: int) -> Sequence[Block]:
        turn = view.turn
        if turn.newest.role != "user":
            return ()
        opening, closing = turn.questions
        copies: list[tuple[Place, list[str]]] = []
        if self._leads_prompt(view):
            copies.append(("front", [opening, closing]))
        if turn.newest.tokens > self._threshold(view):
            is_followed = any(block.place == "after" for block in view.draft)
            last = [opening, closing if opening or is_followed else ""]
            copies += [("after", last), ("before", [closing])]

        blocks = []
        for place, questions in copies:
            lines = [view.line(text) for text in dict.fromkeys(questions) if text]
            block = view.block("question", lines, "the question was at one end only", place=place)
            if lines and block.tokens <= room:
                blocks.append(block)
                room -= block.tokens
        return blocks

    def may_have_acted(self, view: View, end: int) -> bool:
        transcript, threshold = view.transcript, self._threshold(view)
        asked = (transcript.messages[position] for position in transcript.requests if position < end)
        return self.scope == "prompt" or any(message.tokens > threshold for message in asked)

    def _threshold(self, view: View) -> int:
        return (
            view.turn.room.own(self.longer_than)
            if self.longer_than
            else int(view.delta_star * budget.LONG_MESSAGE)
        )

    def _leads_prompt(self, view: View) -> bool:
        turn = view.turn
        is_asked = turn.takes_insertion and turn.newest.role == "user" and turn.anchor > 0
        return self.scope == "prompt" and is_asked and not view.transcript.compactions and any(turn.questions)
