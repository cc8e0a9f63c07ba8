"""What a replay comes to, with ctxkeeper and without."""

from collections import Counter
from dataclasses import dataclass, field

from ctxkeeper.display.words import counted
from ctxkeeper.formats.json import Json
from ctxkeeper.inspection.pricing import READ_UNITS, WRITE_UNITS, Charge
from ctxkeeper.inspection.replay import Step
from ctxkeeper.inspection.wire import is_within

MAX_REMARKS = 8


@dataclass
class Side:
    """The requests as the app made them, or as ctxkeeper sent them."""

    charge: Charge = field(default_factory=Charge)
    largest_prompt: int = 0
    cuts: int = 0
    facts: int = 0  # each counts once for every request that it was tracked in
    facts_in_reach: int = 0

    @property
    def reach(self) -> float | None:
        return self.facts_in_reach / self.facts if self.facts else None

    def add(self, charge: Charge, in_reach: list[bool], *, is_cut: bool = False) -> None:
        self.charge += charge
        self.largest_prompt = max(self.largest_prompt, charge.tokens)
        self.cuts += is_cut
        self.facts += len(in_reach)
        self.facts_in_reach += sum(in_reach)

    def as_json(self) -> Json:
        return {
            "facts_in_reach": self.reach,
            "cuts": self.cuts,
            "largest_prompt": self.largest_prompt,
            "input_tokens": self.charge.tokens,
            "cache_share": self.charge.cache_share,
            "cost_dollars": self.charge.dollars,
            "cost_units": self.charge.units,
        }


@dataclass
class Totals:
    """The sum of any number of steps, of one conversation or of many."""

    requests: int = 0
    untouched: Side = field(default_factory=Side)
    kept: Side = field(default_factory=Side)
    insertions: Counter[str] = field(default_factory=Counter)  # by policy
    inserted_tokens: Counter[str] = field(default_factory=Counter)
    remarks: Counter[str] = field(default_factory=Counter)  # how many requests had each note or fault

    @property
    def cost_ratio(self) -> float:
        return self.kept.charge.cost / self.untouched.charge.cost if self.untouched.charge.cost else 1.0

    def add(self, step: Step) -> None:
        report = step.report
        self.requests += 1
        self.untouched.add(
            step.untouched, [is_within(fact.before, report.delta_star) for fact in report.facts]
        )
        self.kept.add(step.kept, [fact.in_reach for fact in report.facts], is_cut=report.cut is not None)
        for edit in report.edits:
            if edit.action == "insert":
                self.insertions[edit.policy] += 1
                self.inserted_tokens[edit.policy] += edit.tokens
        self.remarks.update(report.degraded + report.notes)

    def remark_lines(self) -> list[str]:
        common = self.remarks.most_common(MAX_REMARKS)
        return [f"In {counted(times, 'request')}: {remark}" for remark, times in common]

    def cost_basis(self) -> str:
        cache = "with a prompt cache that is on and never expires"
        if self.kept.charge.dollars is not None:
            return f"Cost is for input alone, at list prices, {cache}."
        return (
            f"For want of list prices, input cost is in units: {READ_UNITS} for a cached token "
            f"and {WRITE_UNITS} for any other, {cache}."
        )

    def as_json(self) -> Json:
        return {
            "requests": self.requests,
            "without": self.untouched.as_json(),
            "with": self.kept.as_json(),
            "cost_ratio": self.cost_ratio,
            "inserted_tokens": dict(self.inserted_tokens),
            "remarks": dict(self.remarks),
        }
