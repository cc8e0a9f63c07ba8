"""The interface of every policy, ours and the app's own."""

from collections.abc import Sequence
from typing import ClassVar

from ctxkeeper.facts import Fact
from ctxkeeper.prompt.blocks import Block
from ctxkeeper.prompt.view import View
from ctxkeeper.settings import Settings


class Policy(Settings):
    """Settings and behaviour in one class: it reads a view of the turn and proposes blocks to insert.

    `propose` may be called several times for one request while the layout settles, and not at all for a
    request that was seen before. It must not depend on being called once.
    """

    name: ClassVar[str] = "custom"

    def claim(self, view: View) -> int:
        """The most tokens of Δ* that it wants on this turn."""
        return view.share(self.name)

    def propose(self, view: View, room: int) -> Sequence[Block]:
        """The blocks to insert now, of at most `room` tokens in all. They stay until the next cut."""
        return ()

    def tracks(self, view: View) -> Sequence[Fact]:
        """The facts that it looks after, besides the pinned ones. The report gives their distances."""
        return ()

    def wants_cut(self, view: View) -> str | None:
        """A reason to rewrite what was already sent, which costs the prompt cache."""
        return None

    def may_have_acted(self, view: View, end: int) -> bool:
        """Whether it could have changed a request that held the first `end` messages."""
        return True
