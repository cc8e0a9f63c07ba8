"""Replays the same conversations under several configs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ctxkeeper.formats.json import Json
from ctxkeeper.inspection.expectations import Expectations, Verdict, Watch
from ctxkeeper.inspection.replay import Replay
from ctxkeeper.inspection.totals import Totals


@dataclass(frozen=True)
class Outcome:
    """What one config came to, over all the conversations."""

    name: str
    totals: Totals
    delta_stars: list[int]
    models: list[str]
    notes: list[str]
    verdicts: list[Verdict]

    @classmethod
    def of(
        cls, name: str, replays: Sequence[Replay], expectations: Expectations, on_step: Callable[[], None]
    ) -> "Outcome":
        totals, watches = Totals(), [Watch(expected) for expected in expectations.in_reach]
        for replay in replays:
            for step in replay:
                totals.add(step)
                for watch in watches:
                    watch.add(replay, step)
                on_step()
        return cls(
            name,
            totals,
            sorted({replay.limits.delta_star.tokens for replay in replays}),
            sorted({replay.model_label for replay in replays}),
            list(dict.fromkeys(note for replay in replays for note in replay.notes)),
            [watch.verdict() for watch in watches]
            + [ceiling.verdict(totals) for ceiling in expectations.ceilings],
        )

    @property
    def passed(self) -> bool:
        return all(verdict.met for verdict in self.verdicts)

    def as_json(self) -> Json:
        return {
            "config": self.name,
            "delta_star": self.delta_stars,
            **self.totals.as_json(),
            "notes": self.notes,
            "expectations": [verdict._asdict() for verdict in self.verdicts],
        }
