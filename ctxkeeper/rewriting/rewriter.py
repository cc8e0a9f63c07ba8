"""Decides one request's layout: replay the journal, cut if something calls for it, then insert."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ctxkeeper.errors import BudgetError
from ctxkeeper.lazy import cached_property
from ctxkeeper.policies.base import Policy
from ctxkeeper.policies.compaction import Compaction
from ctxkeeper.policies.recap import Recap
from ctxkeeper.prompt import budget
from ctxkeeper.prompt.blocks import Block
from ctxkeeper.prompt.layout import Circumstances, Cut, Layout, Rewrite
from ctxkeeper.prompt.turn import Turn
from ctxkeeper.prompt.view import View, value_digest
from ctxkeeper.rewriting import archive, reasoning
from ctxkeeper.rewriting.cut import Cutter, with_changes
from ctxkeeper.rewriting.planner import plan
from ctxkeeper.rewriting.summary import Summarizer
from ctxkeeper.rewriting.triggers import LOST, reason_to_cut
from ctxkeeper.rewriting.work import Work
from ctxkeeper.text import digest

OVER_BUDGET = "the request reached its budget"
UNSTATED_CHANGE = "a fact changed, and its new value does not fit"
WORTH_A_CUT = 0.85  # a cut that could be put off must shrink the request to this

Blocks = tuple[Block, ...]


@dataclass
class Rewriter:
    work: Work
    policies: Sequence[Policy]
    compaction: Compaction | None  # None where old turns may not be cut
    recap: Recap | None
    summarizer: Summarizer | None
    lost_track: bool = False  # set when the journal knew this history, but not its last reply

    @property
    def turn(self) -> Turn:
        return self.work.turn

    def layout(self) -> tuple[Layout, bool]:
        """The layout to send, and whether it is new. A refusal of the last attempt forces a cut."""
        turn, journal, refusal = self.turn, self.work.journal, self.work.call.refusal
        tries = [rewrite for rewrite in journal.at(turn.anchor) if rewrite.variant == self._variant]
        latest = max(tries, key=lambda rewrite: rewrite.attempt, default=None)
        if latest and not refusal and (known := journal.layout(latest)) and self._still_fits(known):
            return known, False

        is_continuation = any(
            message.role == "assistant" for message in turn.transcript.messages[turn.anchor + 1 :]
        )
        previous = journal.newest(turn.anchor if is_continuation else turn.anchor - 1, self._is_alike)
        before = previous or Layout()
        reason = (
            reason_to_cut(self.work, before, [*self.policies, *filter(None, [self.compaction])]) or refusal
        )
        self.lost_track = reason == LOST and previous is not None
        cut, blocks = self._decide(before, reason)
        if not cut and self._leaves_a_stale_value(before, blocks):
            cut, blocks = self._decide(before, UNSTATED_CHANGE)
        if previous and previous.rewrite.anchor == turn.anchor and not cut:
            return previous, False

        layout = before.then(
            self._rewrite(previous, cut, blocks, attempt=latest.attempt + 1 if latest else 0)
        )
        if self.work.is_bounded and (size := turn.ruler(layout).size) > turn.room.refused_above:
            raise self._too_large(size)
        return layout, True

    def _decide(self, before: Layout, reason: str | None) -> tuple[Cut | None, Blocks]:
        turn = self.turn
        unseen_from = max(turn.unanswered_from, min(before.rewrite.anchor + 1, turn.anchor))
        cutter = Cutter(turn, self.work.call.refusal or reason or OVER_BUDGET, self._reserve, unseen_from)
        earlier = Cut() if reason == LOST else before.cut
        is_exact = reason != LOST and not self.work.call.refusal  # we know what the reasoning was bound to
        cut = self._settled(cutter.sweep(earlier), before, is_exact) if reason else None

        # A request that is too large already needs no plan to show it.
        size = turn.ruler(Layout.after(cut) if cut else before).size
        if not self._is_due(size, before):
            blocks = self._blocks(cutter, cut, before, unhindered=True)
            size = turn.ruler(Layout.after(cut) if cut else before).size + sum(
                block.tokens for block in blocks
            )
            if not self._is_due(size, before):
                return cut, blocks

        if not self.compaction:
            deeper = cutter.sweep(earlier)
        else:
            deeper = (
                cutter.make_room_on_grid() if reason == LOST else cutter.make_room(earlier, self.compaction)
            )
        if reason or self._is_worthwhile(deeper, before, size):
            cut = self._settled(deeper, before, is_exact)
        return cut, self._blocks(cutter, cut, before, unhindered=False)

    def _is_due(self, size: int, layout: Layout) -> bool:
        if not self.compaction:
            return self.work.is_bounded and size > self.turn.room.ceiling
        return self.compaction.is_due(View(self.turn, self.turn.ruler(layout)), size)

    def _is_worthwhile(self, cut: Cut, before: Layout, wanted: int) -> bool:
        """`wanted` is the size that the request would have without the cut."""
        now, after = self.turn.ruler(before), self.turn.ruler(Layout.after(cut))
        is_needed = wanted > self.turn.room.ceiling
        return (
            after.size + now.front_tokens < now.size * (1 if is_needed else WORTH_A_CUT)
            or now.size > self.turn.room.ceiling
        )

    def _settled(self, cut: Cut, before: Layout, is_exact: bool) -> Cut:
        call, reasoned = self.work.call, self.turn.transcript.reasoned
        if is_exact and cut.start:  # the archive's record is this cut's recap, so the next one comes on time
            cut = replace(cut, recapped_at=before.recapped_at)
        first_change = (
            min((stub.message for stub in cut.stubs), default=0)
            if before.is_untouched and not cut.start
            else 0
        )
        if is_exact and reasoned and reasoned[-1] < first_change:
            return cut
        droppable = call.format.can_tolerate_stale_reasoning(call.request)
        return reasoning.settle(
            self.turn, cut, refused=call.format.refuses_stale_reasoning, droppable=droppable
        )

    def _blocks(self, cutter: Cutter, cut: Cut | None, before: Layout, *, unhindered: bool) -> Blocks:
        """This turn's blocks. `unhindered` ones are planned as if the budget had room, to see whether it has."""
        turn = self.turn
        layout = Layout.after(cut) if cut else before
        ruler = turn.ruler(layout)
        free = turn.room.ceiling - ruler.size if self.work.is_bounded else turn.room.ceiling
        front: Blocks = ()
        # Nothing may stand ahead of the provider's own summary.
        if cut and cut.start and not turn.transcript.compactions:
            view, room = View(turn, ruler), min(cutter.record_room, free - self._reserve)
            summary = (
                self.summarizer.summary(view, cut.start, room // 2) if self.summarizer and room > 0 else None
            )
            front = tuple(filter(None, [archive.record(view, cut, room, self.recap, summary)]))
            ruler = turn.ruler(replace(layout, front=front))
        space = (
            self._reserve if unhindered else min(self._reserve, free - sum(block.tokens for block in front))
        )
        return (*front, *plan(turn, ruler, self.policies, space, self.work.faults, at_cut=cut is not None))

    def _leaves_a_stale_value(self, before: Layout, blocks: Blocks) -> bool:
        stated = before.stated.union(line.fact for block in blocks for line in block.lines if line.fact)
        keys = {key for key, _ in before.stated} if self.turn.takes_insertion else set()
        return any(
            fact.key in keys and (fact.key, value_digest(fact)) not in stated for fact in self.turn.pinned
        )

    def _rewrite(self, previous: Layout | None, cut: Cut | None, blocks: Blocks, attempt: int) -> Rewrite:
        now, last = self._circumstances, previous.rewrite if previous else None
        is_cached = not last or (last.circumstances.opening, last.circumstances.model) == (
            now.opening,
            now.model,
        )
        return Rewrite(
            node=self.work.branch.nodes[self.turn.anchor],
            variant=self._variant,
            attempt=attempt,
            anchor=self.turn.anchor,
            parent=(last.anchor, last.id) if last and not cut else None,
            cut=cut and with_changes(self.turn, cut, previous or Layout()),
            blocks=blocks,
            circumstances=now,
            prefix_kept=is_cached and not cut,
            scale=self.work.correction.learned,
            created=time.time(),
        )

    def _still_fits(self, layout: Layout) -> bool:
        """Whether a recorded rewrite may be repeated, now that usage may have corrected our count."""
        room = self.turn.room
        return not self.work.is_bounded or self.turn.ruler(layout).size <= room.ceiling * (1 + room.margin)

    def _is_alike(self, other: Rewrite) -> bool:
        return other.circumstances == self._circumstances

    def _too_large(self, size: int) -> BudgetError:
        turn, transcript = self.turn, self.turn.transcript
        asked = transcript.messages[transcript.requests[-1]].tokens if transcript.requests else 0
        needed, opening, asked = (
            round(tokens * turn.room.scale) for tokens in (size, turn.opening.tokens, asked)
        )
        assert self.work.limits.ceiling
        if not self.compaction:
            remedy = "turn compaction on"
        elif transcript.has_open_calls:
            remedy = "answer the tool call that is still open, since no cut may cross it"
        else:
            remedy = "shorten the message or the system prompt"
        return BudgetError(
            f"This request cannot fit in {self.work.limits.ceiling.tokens:,} tokens: what may not be cut takes about "
            f"{needed:,}, of which {opening:,} are the system prompt and tools and {asked:,} the newest user message. "
            f"Raise max_prompt_tokens if the model allows it, or {remedy}."
        )

    @cached_property
    def _reserve(self) -> int:
        """The most that one turn may insert."""
        turn = self.turn
        share = int((turn.room.budget - turn.opening.tokens) * budget.SHARE_OF_PROMPT)
        return (
            min(turn.room.delta_star, max(share, turn.pinned_tokens))
            if self.work.is_bounded
            else turn.room.delta_star
        )

    @cached_property
    def _circumstances(self) -> Circumstances:
        turn = self.turn
        pins = digest(*(piece for fact in turn.pinned for piece in (fact.key, fact.text))).hex()
        return Circumstances(
            turn.opening.digest, pins, turn.pins.forgotten_digest, digest(self.work.call.model).hex()[:8]
        )

    @cached_property
    def _variant(self) -> str:
        now, tail = self._circumstances, self.work.branch.nodes[-1]
        return digest(now.opening, now.pins, now.forgotten, now.model, str(self.turn.offset), tail).hex()
