"""A whole replay as compact data for the page.

Between cuts a request only grows at its end, so a fact keeps its offset from the start, and a map keeps
its earlier segments. Only the changes are recorded, which keeps the page linear in the conversation.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby, takewhile
from typing import NamedTuple

from ctxkeeper.formats.json import Json
from ctxkeeper.inspection.pricing import Charge
from ctxkeeper.inspection.replay import Replay, Step
from ctxkeeper.report import FactStatus, Segment
from ctxkeeper.text import shorten

EXCERPT_CHARACTERS = 400


class _Standing(NamedTuple):
    """Where a fact lies, from one request until its next standing. Offsets count from the start."""

    request: int
    before: int | None
    after: int | None
    why_not: int | None
    is_restated: bool = False


@dataclass
class _Track:
    fact: FactStatus
    standings: list[_Standing] = field(default_factory=list)
    last: int = 0  # the last request that tracked it


class Timeline:
    def __init__(self, replay: Replay) -> None:
        self._replay = replay
        # A count that is scaled to the model's tokens and rounded wobbles by one as the request grows.
        self._wobble = int(replay.wire.profile.token_ratio != 1)
        self._texts: dict[str, int] = {}
        self._requests: list[Json] = []
        self._tracks: dict[tuple[str, str], _Track] = {}
        self._map: list[tuple[str, str, int]] = []

    def add(self, step: Step) -> None:
        report = step.report
        inserted = "\n".join(edit.text for edit in report.edits)
        for fact in report.facts:
            self._follow(fact, step, inserted)
        earlier, self._map = self._map, list(_stretches(report.segments))
        same = sum(takewhile(bool, map(tuple.__eq__, earlier, self._map)))
        speaker, words = self._replay.wire.newest_input(step.request)
        self._requests.append(
            {
                "turn": report.turn,
                "newest": [speaker, shorten(words, EXCERPT_CHARACTERS)],
                "without": _figures(step.untouched),
                "with": _figures(step.kept),
                "cut": report.cut,
                "map": [same, self._map[same:]],
                "edits": [
                    edit.model_dump(exclude={"text"}) | {"lines": self._numbers(edit.text.split("\n"))}
                    for edit in report.edits
                ],
                "remarks": self._numbers(report.degraded + report.notes),
            }
        )

    def as_json(self) -> Json:
        facts = [
            track.fact.model_dump(include={"key", "text", "kind", "turn"})
            | {"standings": track.standings, "last": track.last}
            for track in self._tracks.values()
        ]
        return {"texts": list(self._texts), "requests": self._requests, "facts": facts}

    def _follow(self, fact: FactStatus, step: Step, inserted: str) -> None:
        track = self._tracks.get((fact.key, fact.text))
        if track is None:
            track = self._tracks[fact.key, fact.text] = _Track(fact)
        track.last = len(self._requests)
        before = None if fact.before is None else step.report.tokens_in - fact.before
        after = None if fact.after is None else step.report.tokens_out - fact.after
        why_not = None if fact.why_not is None else self._numbers([fact.why_not])[0]
        held = track.standings[-1] if track.standings else None
        has_moved = held is None or self._differ(held.after, after) or step.report.cut is not None
        if held is None or has_moved or self._differ(held.before, before) or held.why_not != why_not:
            is_restated = has_moved and fact.in_reach and fact.text in inserted
            track.standings.append(_Standing(track.last, before, after, why_not, is_restated))

    def _differ(self, old: int | None, new: int | None) -> bool:
        return old != new if old is None or new is None else abs(old - new) > self._wobble

    def _numbers(self, texts: Iterable[str]) -> list[int]:
        """Each text is written once, however often it is restated or recalled."""
        return [self._texts.setdefault(text, len(self._texts)) for text in texts]


def _figures(charge: Charge) -> Json:
    return {"tokens": charge.tokens, "cached": charge.cached, "cost": round(charge.cost, 7)}


def _stretches(segments: Iterable[Segment]) -> Iterator[tuple[str, str, int]]:
    for (kind, source), run in groupby(segments, lambda segment: (segment.kind, segment.source)):
        yield kind, source, sum(segment.tokens for segment in run)
