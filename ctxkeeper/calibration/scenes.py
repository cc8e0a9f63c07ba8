"""The experiments, as conversations with facts at chosen distances.

One conversation holds many facts and is asked about each in a separate request, so that a provider
reads it once and serves the rest from its prompt cache.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ctxkeeper.calibration.filler import Filler
from ctxkeeper.calibration.tasks import Draw, Exchange, Item, Task

Experiment = Literal["ruler", "control", "distance", "length", "depth", "remedy"]

SYSTEM = "You are a helpful assistant. Answer briefly, with only what was asked for."
SMALLEST_CONTEXT = 1500

_MESSAGE = 5  # tokens around each message
_QUESTION = 25  # tokens in a typical question
_SMALLEST_GAP = 35  # tokens; anything less cannot hold a question and a whole sentence
_SPACING = 110  # tokens that a fact and its look-alikes need


@dataclass(frozen=True)
class Plan:
    """Where the facts of one conversation go."""

    name: str
    length: int
    slots: Sequence[tuple[int, Experiment]]  # distances
    turn: int  # shifts the tasks along the slots, so that each task meets each distance


@dataclass(frozen=True)
class Probe:
    experiment: Experiment
    task: Task
    item: Item
    distance: int
    length: int


@dataclass(frozen=True)
class Scene:
    plan: Plan
    exchanges: Sequence[Exchange]
    probes: Sequence[Probe]


def _spaced(slots: Sequence[tuple[float, Experiment]]) -> list[tuple[int, Experiment]]:
    """Leaves out each slot that would crowd an earlier one."""
    kept: list[tuple[int, Experiment]] = []
    for distance, experiment in slots:
        if distance >= _SPACING and all(abs(distance - other) >= _SPACING for other, _ in kept):
            kept.append((round(distance), experiment))
    return sorted(kept)


def sweep(context: int, rounds: int) -> list[Plan]:
    """Experiments 1 and 2. A round is one conversation at each length, so stopping early loses no balance.

    Every length has facts at the same two distances. The full length adds a sweep of distances, half of
    them spread evenly and half logarithmically; the shorter ones add a fact at each fifth of their depth.
    """
    shortest = max(600, context // 64)
    shorter = [*np.geomspace(shortest, context / 2, 3 if context >= 4000 else 2), context * 0.7]
    fixed: list[tuple[float, Experiment]] = [(shortest * 0.2, "length"), (shortest * 0.5, "length")]
    grid = np.geomspace(_SPACING, context, 200)
    share = (np.linspace(0, 1, 200) + (grid - _SPACING) / (context - _SPACING)) / 2
    facts = min(24, context // 130)
    plans = []
    for turn in range(rounds):
        offset = (0.9 + turn * 0.618) % 1  # each round falls in the gaps that the others left
        distances = np.interp((np.arange(facts) + offset) / facts, share, grid)
        slots = _spaced([*fixed, *((distance, "distance") for distance in distances[::-1])])
        plans.append(Plan(f"round {turn + 1}", context, slots, turn))
        for row, length in enumerate(shorter):
            slots = _spaced([*fixed, *(((fifth + offset) / 5 * length, "depth") for fifth in range(5))])
            plans.append(Plan(f"round {turn + 1}", int(round(length, -1)), slots, turn + 2 * row + 2))
    return plans


def remedies(context: int, rounds: int) -> list[Plan]:
    """Experiment 3: new facts, all in the older half of the conversation."""
    facts = min(12, context // 450)
    slots = _spaced([(distance, "remedy") for distance in np.linspace(0.97, 0.52, facts) * context])
    return [Plan(f"remedies {turn + 1}", context, slots, turn) for turn in range(max(1, round(rounds / 3)))]


def control(number: int) -> Plan:
    """One fact and its question, with nothing between them."""
    return Plan(f"control {number + 1}", 0, [(0, "control")], 0)


RULER = Plan("ruler", 600, [(300, "ruler")], 0)
"""Asked first, to learn how the model's tokens compare with our count."""


@dataclass(frozen=True)
class Builder:
    seed: int
    filler: Filler
    count: Callable[[str], float]

    def size(self, exchanges: Sequence[Exchange]) -> float:
        return sum(self.count(text) + _MESSAGE for exchange in exchanges for text in exchange)

    def build(self, plan: Plan, tasks: Sequence[Task]) -> Scene:
        draw = Draw(f"{self.seed} {plan.name} {plan.length} {tasks[0].name}")
        talk = self.filler(draw)
        shift = int(plan.turn * 0.414 % 1 * len(tasks))  # spreads evenly, however many tasks there are
        chosen = [tasks[(slot + shift) % len(tasks)] for slot in range(len(plan.slots))]
        items = [task.make(draw) for task in chosen]
        opening = [draw.told(f"At the end I will ask you this. {i.opening}") for i in items if i.opening]
        head = self.count(SYSTEM) + _MESSAGE + self.size(opening)

        blocks: list[Sequence[Exchange]] = []  # from the question backwards
        placed, distances = 0.0, []
        for item, (distance, _) in zip(items, plan.slots, strict=True):
            size, from_fact = self.size(item.exchanges), self._from_fact(item)
            wanted = min(distance - from_fact, plan.length - head - size) - _QUESTION - placed
            gap = self._fill(talk, wanted)
            placed += self.size(gap)
            distances.append(placed + from_fact)
            placed += size
            blocks += [gap, item.exchanges]
        blocks += [self._fill(talk, plan.length - head - _QUESTION - placed), opening]
        length = head + self.size(blocks[-2]) + placed

        probes = []
        for task, item, before, (_, experiment) in zip(chosen, items, distances, plan.slots, strict=True):
            question = self.count(item.question) + 2 * _MESSAGE
            probes.append(Probe(experiment, task, item, round(before + question), round(length + question)))
        return Scene(plan, [exchange for block in reversed(blocks) for exchange in block], probes)

    def _from_fact(self, item: Item) -> float:
        texts = [text for exchange in item.exchanges for text in exchange]
        first = next(index for index, text in enumerate(texts) if item.fact in text)
        rest = [texts[first][texts[first].index(item.fact) :], *texts[first + 1 :]]
        return sum(self.count(text) + _MESSAGE for text in rest) - _MESSAGE

    def _fill(self, talk: Iterator[Exchange], tokens: float) -> list[Exchange]:
        """Filler of about that many tokens. The last exchange is shortened to fit."""
        filled: list[Exchange] = []
        while tokens > _SMALLEST_GAP:
            user, assistant = next(talk)
            size = self.size([(user, assistant)])
            if size > tokens:
                room = tokens - 2 * _MESSAGE
                user = self._shorten(user, room * 0.7)
                return [*filled, (user, self._shorten(assistant, room - self.count(user)))]
            filled.append((user, assistant))
            tokens -= size
        return filled

    def _shorten(self, text: str, tokens: float) -> str:
        size = self.count(text)
        if size <= tokens:
            return text
        kept = text[: max(80, int(len(text) * tokens / size))]
        sentences = kept[: kept.rfind(". ") + 1]
        return sentences if len(sentences) > len(kept) / 4 else kept
