"""Decides one request's layout: replay the journal, cut if something calls for it, then insert."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from ctxkeeper import archive, budget
from ctxkeeper.blocks import Block
from ctxkeeper.cut import Cutter, settle_reasoning, with_changes
from ctxkeeper.errors import BudgetError
from ctxkeeper.intake import Work
from ctxkeeper.layout import Circumstances, Cut, Layout, Rewrite
from ctxkeeper.planner import plan
from ctxkeeper.policies.base import Policy
from ctxkeeper.policies.compaction import Compaction
from ctxkeeper.policies.recap import Recap
from ctxkeeper.summary import Summarizer
from ctxkeeper.text import digest
from ctxkeeper.view import Turn, View, value_digest

LOST = "a reply came from a request that is not in the journal"
OVER_BUDGET = "the request reached its budget"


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
        turn, refusal = self.turn, self.work.call.refusal
        tries = [rewrite for rewrite in self.work.journal.at(turn.anchor) if rewrite.variant == self._variant]
        latest = max(tries, key=lambda rewrite: rewrite.attempt, default=None)
        if latest and not refusal and (known := self.work.journal.layout(latest)) and self._may_repeat(known):
            return known, False

        is_continuation = any(
            message.role == "assistant" for message in turn.transcript.messages[turn.anchor + 1 :]
        )
        previous = self.work.journal.newest(
            turn.anchor - (not is_continuation), lambda other: other.circumstances == self._circumstances
        )
        before = previous or Layout()
        reason = self._reason_to_cut(before, is_known=previous is not None) or refusal
        cut, blocks = self._decide(before, reason, is_refused=bool(refusal))
        if previous and previous.rewrite.anchor == turn.anchor and not cut:
            return previous, False

        rewrite = Rewrite(
            node=self.work.branch.nodes[turn.anchor],
            variant=self._variant,
            attempt=latest.attempt + 1 if latest else 0,
            anchor=turn.anchor,
            parent=(previous.rewrite.anchor, previous.rewrite.id) if previous and not cut else None,
            cut=cut and with_changes(turn, cut, before),
            blocks=blocks,
            circumstances=self._circumstances,
            prefix_kept=not cut
            and (not previous or previous.rewrite.circumstances.opening == turn.opening.digest),
            scale=self.work.correction.learned,
            created=time.time(),
        )
        layout = before.then(rewrite)
        self._check_size(layout)
        return layout, True

    def _decide(
        self, before: Layout, reason: str | None, *, is_refused: bool
    ) -> tuple[Cut | None, tuple[Block, ...]]:
        turn = self.turn
        cutter = Cutter(turn, self.work.call.refusal or reason or OVER_BUDGET, self._reserve)
        earlier = Cut() if reason == LOST else before.cut
        is_exact = reason != LOST and not is_refused  # we know what the reasoning was bound to
        cut = self._settled(cutter.sweep(earlier), before, is_exact) if reason else None

        # A request that is too large already needs no plan to show it.
        ruler = turn.ruler(Layout.after(cut) if cut else before)
        if not self._is_due(ruler.size, before):
            blocks = self._blocks(cutter, cut, before, unhindered=True)
            if not self._is_due(ruler.size + sum(block.tokens for block in blocks), before):
                return cut, blocks

        if not self.compaction:
            room = cutter.sweep(earlier)
        elif reason == LOST:
            room = cutter.make_room_on_grid()
        else:
            room = cutter.make_room(earlier, self.compaction)
        makes_progress = before.insertions or (room.start, room.stubs) != (earlier.start, earlier.stubs)
        if reason or makes_progress or ruler.size > turn.room.ceiling:
            cut = self._settled(room, before, is_exact)
        return cut, self._blocks(cutter, cut, before, unhindered=False)

    def _is_due(self, size: int, layout: Layout) -> bool:
        if not self.compaction:
            return self.work.is_bounded and size > self.turn.room.ceiling
        return self.compaction.is_due(View(self.turn, self.turn.ruler(layout)), size)

    def _settled(self, cut: Cut, before: Layout, is_exact: bool) -> Cut:
        messages = self.turn.transcript.messages
        if is_exact and cut.start:  # the archive's record is this cut's recap, so the next one comes on time
            cut = replace(cut, recapped_at=before.recapped_at)
        if is_exact and before.is_untouched and not cut.start and cut.stubs:
            first_change = min(stub.message for stub in cut.stubs)
            if not any(message.has("reasoning") for message in messages[first_change:]):
                return cut
        droppable = self.work.call.format.can_tolerate_stale_reasoning(self.work.call.request)
        return settle_reasoning(
            self.turn, cut, refused=self.work.call.format.refuses_stale_reasoning, droppable=droppable
        )

    def _blocks(
        self, cutter: Cutter, cut: Cut | None, before: Layout, *, unhindered: bool
    ) -> tuple[Block, ...]:
        """This turn's blocks. `unhindered` ones are planned as if the budget had room, to see whether it has."""
        turn = self.turn
        layout = Layout.after(cut) if cut else before
        ruler = turn.ruler(layout)
        free = turn.room.ceiling - ruler.size if self.work.is_bounded else turn.room.ceiling
        front: tuple[Block, ...] = ()
        if cut and cut.start:
            view = View(turn, ruler)
            room = min(cutter.record_room, free - self._reserve)
            summary = self.summarizer and room > 0 and self.summarizer.summary(view, cut.start, room // 2)
            front = tuple(filter(None, [archive.record(view, cut, room, self.recap, summary or None)]))
            ruler = turn.ruler(replace(layout, front=front))
        space = (
            self._reserve if unhindered else min(self._reserve, free - sum(block.tokens for block in front))
        )
        return (*front, *plan(turn, ruler, self.policies, space, self.work.faults, at_cut=cut is not None))

    @cached_property
    def _reserve(self) -> int:
        """The most that one turn may insert."""
        turn = self.turn
        share = int((turn.room.budget - turn.opening.tokens) * budget.SHARE_OF_PROMPT)
        pinned = sum(turn.count(f"{fact.key}: {fact.text}") + 8 for fact in turn.pinned) + 48 * bool(
            turn.pinned
        )
        return min(turn.room.delta_star, max(share, pinned)) if self.work.is_bounded else turn.room.delta_star

    def _reason_to_cut(self, before: Layout, *, is_known: bool) -> str | None:
        turn, then = self.turn, before.rewrite.circumstances
        view = View(turn, turn.ruler(before))
        if (end := self._unknown_request(before.rewrite.anchor)) is not None:
            actors = [*self.policies, *filter(None, [self.compaction])]
            if not before.is_untouched or any(policy.may_have_acted(view, end) for policy in actors):
                self.lost_track = is_known
                return LOST
        if turn.offset > before.cut.earliest:
            return "the app trimmed its history"
        if not before.is_untouched:
            if then.opening != turn.opening.digest:
                return "the system prompt, the tools or the model's family changed"
            if then.forgotten != turn.pins.forgotten_digest or self._holds_foreign_fact(before):
                return "a fact was forgotten or withdrawn"
            if self._strands_a_message(before):
                return "a request went unanswered"
        wishes = (
            self.work.faults.attempt(f"{policy.name} policy", partial(policy.wants_cut, view))
            for policy in self.policies
        )
        return next(filter(None, wishes), None)

    def _unknown_request(self, known_anchor: int) -> int | None:
        """The length of the last request whose reply is in the history, if the journal does not have it."""
        messages = self.turn.transcript.messages
        reply = None
        for position in reversed(range(known_anchor + 1, len(messages))):
            message = messages[position]
            if message.role == "assistant":
                reply = position
            elif message.is_input and reply is not None:
                first = messages[reply]
                is_prefill = reply > self.turn.anchor and not first.has("reasoning")
                is_sibling = (
                    self.work.call.format.splits_replies and message.role == "tool" and bool(first.opens)
                )
                if not (is_prefill or is_sibling):
                    return position + 1
                reply = None
        return None

    def _holds_foreign_fact(self, before: Layout) -> bool:
        # Without a name, an old value could be that of another user whose history reads the same.
        current = {fact.key: value_digest(fact) for fact in self.turn.pinned}
        return any(
            key not in current or (self.work.call.conversation is None and current[key] != value)
            for key, value in before.stated
        )

    def _strands_a_message(self, before: Layout) -> bool:
        """Whether a message of ours, which may only precede a reply, would now precede more input."""
        messages, anchor = self.turn.transcript.messages, before.rewrite.anchor
        follower = next((message for message in messages[anchor + 1 :] if message.role != "system"), None)
        if follower is None or not follower.is_input:
            return False
        stands_alone = messages[anchor].role == "tool" or any(
            block.place == "system" for block in before.rewrite.blocks
        )
        is_carried_there = bool(before.cut.carried) and before.cut.carry_before == anchor + 1
        return is_carried_there or (
            stands_alone and any(block.place != "front" for block in before.rewrite.blocks)
        )

    def _may_repeat(self, layout: Layout) -> bool:
        """Whether a recorded rewrite still fits, now that usage may have corrected our count."""
        room = self.turn.room
        return not self.work.is_bounded or self.turn.ruler(layout).size <= room.ceiling * (1 + room.margin)

    def _check_size(self, layout: Layout) -> None:
        turn = self.turn
        size, room = turn.ruler(layout).size, turn.room
        if self.work.is_bounded and size > room.ceiling:
            asked = (
                turn.transcript.messages[turn.transcript.requests[-1]].tokens
                if turn.transcript.requests
                else 0
            )
            needed, limit, opening, asked = (
                round(tokens * room.scale) for tokens in (size, room.ceiling, turn.opening.tokens, asked)
            )
            remedy = "shorten the message or the system prompt" if self.compaction else "turn compaction on"
            raise BudgetError(
                f"This request cannot fit in {limit:,} tokens: what may not be cut takes about {needed:,}, of which "
                f"{opening:,} are the system prompt and tools and {asked:,} the newest user message. "
                f"Raise max_prompt_tokens if the model allows it, or {remedy}."
            )

    @cached_property
    def _circumstances(self) -> Circumstances:
        pins = digest(*(piece for fact in self.turn.pinned for piece in (fact.key, fact.text))).hex()
        return Circumstances(self.turn.opening.digest, pins, self.turn.pins.forgotten_digest)

    @cached_property
    def _variant(self) -> str:
        now = self._circumstances
        return digest(
            now.opening, now.pins, now.forgotten, str(self.turn.offset), self.work.branch.nodes[-1]
        ).hex()
