"""What a user requires of a replay, so that a change of config or of version can fail their CI."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ctxkeeper.display.words import counted
from ctxkeeper.errors import ConfigError
from ctxkeeper.inspection.replay import Replay, Step
from ctxkeeper.inspection.totals import Totals

_TURNS = re.compile(r"(.*)@\s*(?:last|(\d{1,9})\s*(-)?\s*(\d{1,9})?)\s*", re.DOTALL | re.IGNORECASE)
_AMOUNT = re.compile(r"\$?\s*((?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:\.\d+)?|\.\d+)\s*(%|units)?", re.IGNORECASE)
_NO_END = 10**9


class Verdict(NamedTuple):
    expectation: str
    met: bool
    detail: str


@dataclass(frozen=True)
class InReach:
    """Some text is within Δ* in every request of some turns, or else in the last request."""

    text: str
    turns: range | None

    @classmethod
    def parse(cls, written: str) -> "InReach":
        text, turns = written, None
        if found := _TURNS.fullmatch(written):
            text, first, dash, last = found.groups()
            if first:
                turns = range(int(first), int(last or (_NO_END if dash else first)) + 1)
        if not text.strip() or (turns is not None and (not turns or turns.start < 1)):
            raise ConfigError(
                f"--expect {written!r} needs some text, and turns that ascend from 1: "
                "write 'peanuts', 'peanuts@40', 'peanuts@10-40' or 'peanuts@10-'."
            )
        return cls(text.strip(), turns)

    def __str__(self) -> str:
        if self.turns is None:
            return f"{self.text!r} is within Δ* in the last request"
        first, last = self.turns[0], self.turns[-1]
        when = {first: f"at turn {first}", _NO_END: f"from turn {first} on"}
        return f"{self.text!r} is within Δ* {when.get(last, f'in turns {first} to {last}')}"


class Watch:
    """Checks one `InReach` over the replays of one config. It binds each conversation that has the text."""

    def __init__(self, expected: InReach) -> None:
        self._expected = expected
        self._is_watching = False  # until the first miss of the conversation under way
        self._checked = 0
        self._misses: list[str] = []

    def add(self, replay: Replay, step: Step) -> None:
        text = self._expected.text
        if step.number == 1:  # a pinned fact is in no message, but is in the first request that we send
            self._is_watching = replay.mentions(text) or replay.wire.distance(step.sent, text) is not None
        if self._is_watching and (miss := self._miss(replay, step)):
            self._misses.append(f"{replay.recording.name}: {miss}")
            self._is_watching = False

    def verdict(self) -> Verdict:
        expected = str(self._expected)
        if self._misses:
            others = f", and {len(self._misses) - 1:,} more missed" if len(self._misses) > 1 else ""
            return Verdict(expected, False, self._misses[0] + others)
        if not self._checked:
            return Verdict(expected, False, "no conversation has that text")
        return Verdict(expected, True, f"checked in {counted(self._checked, 'request')}")

    def _miss(self, replay: Replay, step: Step) -> str | None:
        turns, turn, is_last = self._expected.turns, step.report.turn, step.number == len(replay)
        if is_last if turns is None else turn in turns:
            self._checked += 1
            distance = replay.wire.distance(step.sent, self._expected.text)
            if distance is None:
                return f"at turn {turn} it is not in the request"
            if distance > step.report.delta_star:
                return f"at turn {turn} its distance is {distance:,}, and Δ* is {step.report.delta_star:,}"
        if is_last and turns and turn < (turns[0] if turns[-1] == _NO_END else turns[-1]):
            return f"the conversation ends at turn {turn}"
        return None


@dataclass(frozen=True)
class CostCeiling:
    """On the sum over all conversations: in dollars, in units, or as a percentage of doing nothing."""

    amount: float
    unit: str

    @classmethod
    def parse(cls, written: str) -> "CostCeiling":
        if not (found := _AMOUNT.fullmatch(written.strip())):
            raise ConfigError(
                f"--max-cost {written!r} is not an amount: write 2.50 for dollars, "
                "60% for a share of the cost without ctxkeeper, or '50000 units'."
            )
        return cls(float(found[1].replace(",", "")), (found[2] or "dollars").lower())

    def verdict(self, totals: Totals) -> Verdict:
        charge = totals.kept.charge
        if self.unit == "%":
            expectation = f"cost is at most {self.amount:g}% of that without ctxkeeper"
            return Verdict(
                expectation, totals.cost_ratio * 100 <= self.amount, f"it is {totals.cost_ratio:.1%}"
            )
        if self.unit == "units":
            expectation = f"cost is at most {self.amount:,.0f} units"
            return Verdict(expectation, charge.units <= self.amount, f"it is {charge.units:,.0f}")
        expectation = f"cost is at most ${self.amount:g}"
        if charge.dollars is None:
            return Verdict(expectation, False, "a model has no list prices; give a percentage, or units")
        return Verdict(expectation, charge.dollars <= self.amount, f"it is {charge}")


@dataclass(frozen=True)
class Expectations:
    in_reach: Sequence[InReach] = ()
    ceilings: Sequence[CostCeiling] = ()
