"""Carries out a cut, whatever called for it: the only change ever made to what was already sent.

Making room goes in tiers. Old tool output and bulky arguments are cleared, then old turns are archived,
and only if the newest results are still too large are they clamped.
"""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, replace

from ctxkeeper.policies.compaction import Compaction
from ctxkeeper.prompt.layout import Change, Cut, Layout, Stub
from ctxkeeper.prompt.turn import Turn
from ctxkeeper.rewriting import stubs

# Shares of the space that the system prompt and tools leave.
RECORD_SHARE = 0.11  # the record of what was archived
MAX_RECORD_TOKENS = 16_000
CARRIED_SHARE = 0.2  # later system messages from archived turns
CLAMP_ABOVE, CLAMP_TO = 0.85, 0.6  # of what the messages that cannot shrink leave


@dataclass(frozen=True)
class Cutter:
    turn: Turn
    reason: str
    reserve: int  # for this turn's insertions
    unseen_from: int  # the model has read nothing from this position on

    @property
    def space(self) -> int:
        return self.turn.room.budget - self.turn.opening.tokens

    @property
    def record_room(self) -> int:
        # Taken from the budget as it was set, so that workers whose corrections differ write the same record.
        steady = int(self.turn.room.nominal_budget * RECORD_SHARE)
        return max(0, min(steady, MAX_RECORD_TOKENS, int(self.space * 2 * RECORD_SHARE)))

    def sweep(self, earlier: Cut) -> Cut:
        """Keep what was archived and cleared as it is."""
        start = max(earlier.start, self.turn.offset)
        return self._from(start, [stub for stub in earlier.stubs if stub.message >= start])

    def make_room(self, earlier: Cut, policy: Compaction) -> Cut:
        """Cut deep, so that the next cut is far off."""
        messages, anchor = self.turn.transcript.messages, self.turn.anchor
        boundaries = self._boundaries(earlier.start)
        target = int(self.space * policy.keep)
        sizes: dict[int, int] = {}
        cleared: list[Stub] = []
        size = newest = 0
        for position in reversed(range(boundaries[0], len(messages))):
            if position < boundaries[-1] and size + messages[position].tokens > newest + target // 2:
                found = self._cleared(position, policy.keep_tools)
                cleared += found
                size -= sum(stub.saved for stub in found)
            size += messages[position].tokens
            sizes[position] = size
            newest = size if position >= min(boundaries[-1], anchor) and len(boundaries) > 1 else newest
            if size > self.space and len(boundaries) > 1 and position < boundaries[-1]:
                break

        fitting = [at for at in boundaries if at in sizes and sizes[at] <= self._most] or boundaries[-1:]
        start = next((at for at in fitting if sizes[at] <= target + newest), fitting[-1])
        # What the user replies to is worth more than a deep cut.
        if self.unseen_from <= start <= anchor and len(fitting) > 1:
            start = next((at for at in reversed(fitting[:-1]) if messages[at].role == "user"), fitting[-2])
        start = self._at_a_user_turn(start, boundaries, target // 2) if start > boundaries[0] else start
        return self._fit(self._from(start, [stub for stub in cleared if stub.message >= start]))

    def make_room_on_grid(self) -> Cut:
        """Cut at a point that follows from the history alone, so that workers with no shared journal agree."""
        starts = self.turn.transcript.starts
        boundaries = self._boundaries(0)
        step = max(1, self.turn.room.nominal_budget // 2)
        while step > max(1, self._most * 0.8):
            step //= 2
        line = -(-(starts[-1] - self._most) // step) * step
        start = boundaries[min(bisect_left(boundaries, line, key=starts.__getitem__), len(boundaries) - 1)]
        return self._fit(self._from(self._at_a_user_turn(start, boundaries, step // 4), []))

    @property
    def _most(self) -> int:
        """The most that kept turns may fill."""
        return self.space - self.reserve - self.record_room

    def _boundaries(self, earlier_start: int) -> list[int]:
        transcript = self.turn.transcript
        first = max(earlier_start, self.turn.offset)
        if transcript.compactions:  # the provider's summary must stay first, so there is only clearing
            return [first]
        boundaries = [first, *transcript.boundaries(first + 1)]
        # New input that comes in several messages stays together, if that can be sent at all.
        together = boundaries[: bisect_right(boundaries, self._first_unseen_input)] or boundaries[:1]
        unseen = transcript.tokens - transcript.starts[together[-1]]
        return together if self.turn.opening.tokens + unseen <= self.turn.room.ceiling else boundaries

    @property
    def _first_unseen_input(self) -> int:
        messages = self.turn.transcript.messages
        return next(at for at in range(self.unseen_from, self.turn.anchor + 1) if messages[at].is_input)

    def _at_a_user_turn(self, start: int, boundaries: list[int], slack: int) -> int:
        transcript = self.turn.transcript
        later = (
            at
            for at in boundaries
            if start <= at < self.turn.anchor and transcript.messages[at].role == "user"
        )
        turn = next(later, start)
        return turn if transcript.starts[turn] - transcript.starts[start] <= slack else start

    def _from(self, start: int, kept_stubs: list[Stub]) -> Cut:
        turn, transcript = self.turn, self.turn.transcript
        task = transcript.requests[-1] if transcript.requests else -1
        outputs = (at for at in range(start, turn.anchor + 1) if not transcript.messages[at].is_input)
        return Cut(
            reason=self.reason,
            start=start,
            lead=task if turn.offset <= task < start else None,
            carried=self._carried(start, sum(stub.saved for stub in kept_stubs)),
            carry_before=next(outputs, turn.anchor + 1),
            stubs=tuple(sorted(kept_stubs, key=lambda stub: (stub.message, stub.part))),
        )

    def _carried(self, start: int, saved: int) -> tuple[int, ...]:
        """Control items, and system messages that open the chat or are new, always stay; others while they fit."""
        turn, transcript = self.turn, self.turn.transcript
        left = (
            turn.room.ceiling - turn.opening.tokens - (transcript.tokens - transcript.starts[start] - saved)
        )
        room = min(self.space * CARRIED_SHARE, left if turn.newest.role == "user" else self.space)
        opened_at = transcript.requests[0] if transcript.requests else 0
        carried: list[int] = []
        seen: set[bytes] = set()
        for position in reversed(transcript.instructions):
            message = transcript.messages[position]
            if not turn.offset <= position < start or message.sealed:
                continue
            must_stay = message.control or position < opened_at or position >= self.unseen_from
            if must_stay or not (message.transient or message.digest in seen or message.tokens > room):
                carried.append(position)
                seen.add(message.digest)
                room -= message.tokens
        return tuple(reversed(carried))

    def _cleared(self, position: int, exempt: tuple[str, ...]) -> list[Stub]:
        transcript = self.turn.transcript
        found = []
        for number, part in enumerate(transcript.messages[position].parts):
            call = transcript.call_of(position, part) if exempt and part.kind == "result" else part
            if not (call and call.tool in exempt) and (
                stub := stubs.cleared(position, number, part, self.turn.count)
            ):
                found.append(stub)
        return found

    def _fit(self, cut: Cut) -> Cut:
        """Shrink the largest results, and at the last the newest arguments, of a request that is too large."""
        turn = self.turn
        done = {(stub.message, stub.part) for stub in cut.stubs}
        parts = [
            (position, number, part)
            for position in range(max(cut.start, turn.transcript.floor), turn.anchor + 1)
            for number, part in enumerate(turn.transcript.messages[position].parts)
            if part.replaceable and (position, number) not in done
        ]
        results = sorted(
            (entry for entry in parts if entry[2].kind == "result"), key=lambda entry: entry[2].tokens
        )
        flexible = sum(part.tokens for _, _, part in results)
        free = turn.room.ceiling - (turn.ruler(Layout.after(cut)).size - flexible)
        if flexible <= min(free * CLAMP_ABOVE, free - self.reserve // 2):
            return cut

        added: list[Stub | None] = []
        if free < len(results) * 2 * stubs.WORTH_CLEARING:
            added += [stubs.cleared(*entry, turn.count) for entry in parts if entry[2].kind == "call"]
            free += sum(stub.saved for stub in added if stub)
        room = int(free * CLAMP_TO)
        for index, (position, number, part) in enumerate(results):
            fair = room // (len(results) - index)
            stub = stubs.clamped(position, number, part, fair, turn.count) if part.tokens > fair else None
            added.append(stub)
            room -= part.tokens - (stub.saved if stub else 0)
        return replace(cut, stubs=(*cut.stubs, *filter(None, added)))


def with_changes(turn: Turn, cut: Cut, before: Layout) -> Cut:
    """The cut, with a list of what it changes in the layout before it."""
    starts, first = turn.transcript.starts, max(before.cut.start, turn.offset)
    swept = [*before.front, *(block for insertion in before.insertions for block in insertion.blocks)]
    archived = set(range(first, cut.start)) - {cut.lead, *cut.carried}
    saved = before.saved.since(first) - before.saved.since(max(first, cut.start))
    fresh = set(cut.stubs) - set(before.cut.stubs)
    cleared, clamped = ([stub.saved for stub in fresh if stub.clamped == kind] for kind in (False, True))
    stripped = [tokens for _, tokens in set(cut.stripped) - set(before.cut.stripped)]
    changes = [
        Change("sweep", len(before.insertions) + bool(before.front), sum(block.tokens for block in swept)),
        Change("archive", len(archived), sum(starts[at + 1] - starts[at] for at in archived) - saved),
        Change("clear", len(cleared), sum(cleared)),
        Change("clamp", len(clamped), sum(clamped)),
        Change("strip_reasoning", len(stripped), sum(stripped)),
        Change("drop_reasoning", cut.stale_reasoning, 0),
    ]
    return replace(cut, changes=tuple(change for change in changes if change.messages))
