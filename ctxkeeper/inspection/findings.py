"""What `ctxkeeper inspect` learns from one conversation, in words and as JSON."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ctxkeeper.display.words import counted
from ctxkeeper.formats.json import Json
from ctxkeeper.inspection.recording import TranscriptError
from ctxkeeper.inspection.replay import Replay, Step
from ctxkeeper.inspection.totals import Totals


class Sighting(NamedTuple):
    """The distances of some text that the user asked about, tracked or not."""

    text: str
    before: int | None
    after: int | None


@dataclass(frozen=True)
class Findings:
    replay: Replay
    totals: Totals
    last: Step

    @classmethod
    def of(
        cls,
        replay: Replay,
        on_step: Callable[[Step], None],
        turn: int | None = None,
    ) -> "Findings":
        """Follows the replay to its end, or to the last request of that turn."""
        totals, last = Totals(), None
        for step in replay:
            if last and turn and step.report.turn > turn:
                return cls(replay, totals, last)
            totals.add(step)
            on_step(step)
            last = step
        assert last is not None, "a recording has at least one request"
        if turn and last.report.turn < turn:
            raise TranscriptError(
                f"{replay.recording.name}: has no turn {turn}; its last is {last.report.turn}."
            )
        return cls(replay, totals, last)

    @property
    def title(self) -> str:
        return self.replay.recording.name

    def sighting(self, text: str) -> Sighting:
        distance = self.replay.wire.distance
        return Sighting(text, distance(self.last.request, text), distance(self.last.sent, text))

    def description(self) -> list[str]:
        replay, limits = self.replay, self.replay.limits
        turns, requests = self.last.report.turn, self.totals.requests
        length = counted(turns, "turn") + (
            "" if requests == turns else f" and {counted(requests, 'request')}"
        )
        return [
            f"{length} in the {replay.recording.api} format, for {replay.model_label}.",
            f"Δ* is {limits.delta_star.tokens:,} tokens ({limits.delta_star.source}).",
            f"The budget is {limits.max_prompt_tokens.tokens:,} ({limits.max_prompt_tokens.source}).",
        ]

    def caveats(self) -> list[str]:
        window, largest = self.replay.limits.profile.window, self.totals.untouched.largest_prompt
        caveats = list(self.replay.notes)
        if largest > window.tokens and not self.replay.limits.profile.assumed:
            caveats.append(
                f"Without ctxkeeper the prompt outgrows the window of {window.tokens:,} tokens, "
                "so the server would refuse it or drop its oldest messages."
            )
        return caveats + self.totals.remark_lines()

    def as_json(self, sought: Sequence[str] = ()) -> Json:
        return {
            "name": self.title,
            "api": self.replay.recording.api,
            "model": self.replay.model,
            "model_assumed": self.replay.is_model_assumed,
            **self.totals.as_json(),
            "notes": self.replay.notes,
            "found": [self.sighting(text)._asdict() for text in sought],
            "last_report": self.last.report.model_dump(),
        }
