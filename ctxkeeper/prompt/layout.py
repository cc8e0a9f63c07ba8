"""How the wire differs from the app's history: one cut, and the insertions made since.

`Rewrite`, with all that it holds, is a stored format.
"""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Literal, NamedTuple

from ctxkeeper.prompt.blocks import Block

CutAction = Literal["sweep", "archive", "clear", "clamp", "strip_reasoning", "drop_reasoning"]


@dataclass(frozen=True, slots=True)
class Stub:
    """Short text in place of a tool's output or arguments."""

    message: int
    part: int
    text: str
    saved: int
    clamped: bool = False  # keeps both ends of the original


@dataclass(frozen=True, slots=True)
class Change:
    """One thing that a cut did to the request before it."""

    action: CutAction
    messages: int
    saved: int


@dataclass(frozen=True, slots=True)
class Cut:
    reason: str = ""
    start: int = 0  # earlier messages are archived, but for `lead` and `carried`
    lead: int | None = None  # the newest user message, kept in front when the cut falls inside its tool loop
    carried: tuple[int, ...] = ()  # earlier system messages and control items, which stay in force
    carry_before: int = 0  # the position that they move in front of
    stubs: tuple[Stub, ...] = ()
    stripped: tuple[tuple[int, int], ...] = ()  # each message whose reasoning is left out, and its tokens
    stale_reasoning: int = 0  # messages whose invalidated reasoning is left for the provider to drop
    recapped_at: int | None = None  # where the last recap stood that it swept out
    changes: tuple[Change, ...] = ()

    @property
    def earliest(self) -> int:
        """The first position that is still sent."""
        return min([self.start if self.lead is None else self.lead, *self.carried])

    @property
    def changes_history(self) -> bool:
        return bool(self.start or self.stubs or self.stripped or self.stale_reasoning)


@dataclass(frozen=True, slots=True)
class Circumstances:
    """Digests of all that a rewrite depends on, besides the history and the config."""

    opening: str = ""  # the system prompt and tools
    pins: str = ""
    forgotten: str = ""
    model: str = ""


@dataclass(frozen=True, slots=True)
class Rewrite:
    """What one request added to the layout of the request before it."""

    node: str = ""
    variant: str = ""
    attempt: int = 0  # counts corrections of the same request
    anchor: int = -1  # the position of the newest input
    parent: tuple[int, str] | None = None  # the anchor and id of the rewrite before; None after a cut
    cut: Cut | None = None
    blocks: tuple[Block, ...] = ()
    circumstances: Circumstances = Circumstances()
    prefix_kept: bool = True
    scale: tuple[str, float] | None = None  # as `Correction.learned`, for the worker that comes next
    created: float = 0.0

    @property
    def id(self) -> str:
        return f"{self.variant}.{self.attempt}"


@dataclass(frozen=True, slots=True)
class Ledger:
    """Amounts at ascending positions, summed from any position on."""

    positions: tuple[int, ...] = ()
    totals: tuple[int, ...] = (0,)

    def plus(self, amounts: Iterable[tuple[int, int]]) -> "Ledger":
        ordered = sorted(amounts)
        if not ordered:
            return self
        totals = accumulate((amount for _, amount in ordered), initial=self.totals[-1])
        return Ledger((*self.positions, *(at for at, _ in ordered)), (*self.totals[:-1], *totals))

    def at(self, position: int) -> int:
        return self.since(position) - self.since(position + 1)

    def since(self, position: int) -> int:
        return self.totals[-1] - self.totals[bisect_left(self.positions, position)]


class Insertion(NamedTuple):
    """One turn's blocks, in wire order."""

    position: int
    blocks: tuple[Block, ...]
    texts: tuple[str, ...]  # before the message, after it, and in a system message; joined once, sent often

    @classmethod
    def of(cls, rewrite: Rewrite) -> "Insertion":
        blocks = tuple(block for block in rewrite.blocks if block.place != "front")
        places = ("before", "after", "system")
        return cls(
            rewrite.anchor,
            blocks,
            tuple("\n\n".join(block.text for block in blocks if block.place == place) for place in places),
        )


@dataclass(frozen=True, slots=True, eq=False)
class Layout:
    rewrite: Rewrite = field(default_factory=Rewrite)  # the newest
    cut: Cut = field(default_factory=Cut)
    front: tuple[Block, ...] = ()
    insertions: tuple[Insertion, ...] = ()
    saved: Ledger = Ledger()
    inserted: Ledger = Ledger()  # text before message n stands at 2n, and text after it at 2n + 1
    stubbed: frozenset[tuple[int, int]] = frozenset()  # (message, part)
    stated: frozenset[tuple[str, str]] = frozenset()  # each pinned value on the wire, as `Line.fact`

    @classmethod
    def after(cls, cut: Cut) -> "Layout":
        savings = [*cut.stripped, *((stub.message, stub.saved) for stub in cut.stubs)]
        stubbed = frozenset((stub.message, stub.part) for stub in cut.stubs)
        return cls(cut=cut, saved=Ledger().plus(savings), stubbed=stubbed)

    @property
    def is_untouched(self) -> bool:
        return not (self.insertions or self.front or self.cut.changes_history)

    @property
    def recapped_at(self) -> int | None:
        recaps = (
            at for at, blocks, _ in reversed(self.insertions) if any(block.tag == "recap" for block in blocks)
        )
        return next(recaps, self.cut.recapped_at)

    def then(self, *rewrites: Rewrite) -> "Layout":
        """The layout after a chain of rewrites, of which only the first may hold a cut."""
        if not rewrites:
            return self
        base = Layout.after(rewrites[0].cut) if rewrites[0].cut else self
        front = tuple(block for block in rewrites[0].blocks if block.place == "front")
        added = [insertion for insertion in map(Insertion.of, rewrites) if insertion.blocks]
        blocks = (block for insertion in added for block in insertion.blocks)
        return Layout(
            rewrite=rewrites[-1],
            cut=base.cut,
            front=(*base.front, *front),
            insertions=(*base.insertions, *added),
            saved=base.saved,
            inserted=base.inserted.plus(
                (2 * position + (block.place != "before"), block.tokens)
                for position, blocks, _ in added
                for block in blocks
            ),
            stubbed=base.stubbed,
            stated=base.stated.union(
                line.fact for block in blocks if block.tag == "state" for line in block.lines if line.fact
            ),
        )
