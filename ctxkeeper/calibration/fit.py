"""Which explanation the answers support, and Δ* with its interval.

Each explanation is a family of recall curves. The answers weigh the families against each other by
their marginal likelihood, which charges a family for the freedom that it has. Every interval is the
central 99% of the posterior: a margin for curves that belong to none of the families.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]
Effect = Literal["none", "distance", "length", "middle", "both"]

FEWEST_TRIALS = 30
CONVINCING = 0.75  # the probability at which an explanation is named

_PRIORS: dict[Effect, float] = {"none": 0.3, "distance": 0.25, "length": 0.2, "middle": 0.17, "both": 0.08}
_PARTICLES = 600
_TAIL = 0.005
_MISCOUNT = 0.03  # how far a distance, as we count it, may be from the model's own
# A curve is a point in the unit cube: the plateau, then four numbers for each effect.
_DISTANCE, _LENGTH, _MIDDLE = slice(1, 5), slice(5, 9), slice(9, 13)
_DIMENSIONS = 13


class Trial(NamedTuple):
    distance: int
    length: int
    correct: bool


@dataclass(frozen=True)
class Estimate:
    """A number of tokens. None means beyond the range tested, and a `low` of 0 below it."""

    value: int | None
    low: int
    high: int | None


@dataclass(frozen=True)
class Fit:
    effect: Effect | None  # None: the data cannot tell
    probabilities: dict[Effect, float]
    delta_star: Estimate  # with no knee, only `low`: how far recall is shown to stay within the tolerance
    effective_length: Estimate
    curve: list[tuple[float, float, float, float]]  # at full length: distance, recall, low, high


def _between(low: ArrayLike, high: ArrayLike, share: Array) -> Array:
    """Interpolates on a logarithmic scale."""
    return np.asarray(np.multiply(low, np.divide(high, low) ** share))


@dataclass(frozen=True)
class _Curves:
    """The curves that are possible over the range tested."""

    nearest: float
    shortest: float
    longest: float

    def knee(self, cube: Array) -> Array:
        return _between(self.nearest / 2, self.longest * 0.9, cube[:, _DISTANCE.start])

    def recall(self, effect: Effect, cube: Array, distance: Array, length: Array) -> Array:
        """One row for each curve, one column for each distance and length."""
        recall = self.plateau(cube) * np.ones_like(distance)
        if effect in ("distance", "both"):
            recall *= self._fall(cube[:, _DISTANCE], distance, self.nearest / 2)
        if effect in ("length", "both"):
            recall *= self._fall(cube[:, _LENGTH], length, self.shortest / 2)
        if effect == "middle":
            recall *= self._dip(cube[:, _MIDDLE], distance, length)
        return recall

    @staticmethod
    def plateau(cube: Array) -> Array:
        return 1 - 0.8 * cube[:, :1] ** 2  # mostly high, since these tasks passed their controls

    def _fall(self, cube: Array, tokens: Array, earliest: float) -> Array:
        """Flat up to a knee, then down by 20 to 100%: as a cliff, a ramp or a decay."""
        start, width, bend, loss = cube.T[:, :, None]
        knee = _between(earliest, self.longest * 0.9, start)
        end = knee + _between(knee * 0.001, self.longest - knee, np.clip(2 * width - 0.7, 0, 1) ** 0.3)
        ahead = np.clip((end - tokens) / (end - knee), 0, 1)
        return np.asarray(1 - (1 - 0.8 * loss**2) * (1 - ahead ** (1 + 5 * bend**3)))

    def _dip(self, cube: Array, distance: Array, length: Array) -> Array:
        """A U over the position, which may be broad, lopsided and deeper in longer prompts."""
        loss, breadth, tilt, growth = cube.T[:, :, None]
        back = np.clip(distance / length, 0, 1)
        bowl = np.minimum(1, (1 + 2 * breadth**2) * 4 * back * (1 - back)) ** (1 + 2 * breadth**2)
        shape = np.maximum(bowl, 0.5 * tilt**2 * back)
        return np.asarray(1 - (1 - 0.8 * loss) * shape * (length / self.longest) ** (growth**3))


def _sample(effect: Effect, curves: _Curves, data: Array, rng: np.random.Generator) -> tuple[float, Array]:
    """The log marginal likelihood and a posterior sample, by tempered sequential Monte Carlo."""
    distance, length, right, wrong = data

    def log_likelihood(cube: Array) -> Array:
        recall = np.clip(curves.recall(effect, cube, distance, length), 0.01, 0.995)  # luck, and slips
        return np.asarray(np.log(recall) @ right + np.log1p(-recall) @ wrong)

    cube = rng.random((_PARTICLES, _DIMENSIONS))
    score, evidence, remaining = log_likelihood(cube), 0.0, 1.0
    while remaining > 0:
        step = remaining
        while (
            weights := np.exp(step * (score - score.max()))
        ).sum() ** 2 < _PARTICLES / 2 * weights @ weights:
            step *= 0.8
        evidence += step * score.max() + math.log(weights.mean())
        remaining -= step
        kept = rng.choice(_PARTICLES, _PARTICLES, p=weights / weights.sum())
        cube, score = cube[kept], score[kept]
        for _ in range(5 if remaining else 15):
            # The difference of two particles has the scale and the slant of the posterior.
            jump = (rng.permutation(cube) - rng.permutation(cube)) * rng.uniform(0.05, 0.8, (_PARTICLES, 1))
            moved = (cube + jump * (rng.random(cube.shape) < 0.6)) % 1
            moved_score = log_likelihood(moved)
            taken = -rng.exponential(size=_PARTICLES) < (1 - remaining) * (moved_score - score)
            cube[taken], score[taken] = moved[taken], moved_score[taken]
    return evidence, cube


def _tally(trials: Sequence[Trial]) -> Array:
    """Rows of distance, length, right and wrong, with trials within 2% of each other taken together."""
    table = np.array(trials, dtype=float)
    cells, cell = np.unique(np.round(np.log(table[:, :2]) * 50), axis=0, return_inverse=True)
    counts = [np.bincount(cell, outcome) for outcome in (table[:, 2], 1 - table[:, 2])]
    return np.array([*np.exp(cells.T / 50), *counts])


def _last_good(tokens: Array, good: NDArray[np.bool_]) -> Array:
    """For each row, the last of `tokens` before the first that is not good: 0 if none, infinite if all."""
    return np.asarray(np.take([0, *tokens[:-1], np.inf], np.cumprod(good, axis=1).sum(axis=1)))


def _estimate(samples: Array, least: float, most: float) -> Estimate:
    low, value, high = np.quantile(samples, [_TAIL, 0.5, 1 - _TAIL], method="nearest")
    low, high = low * (1 - _MISCOUNT), high * (1 + _MISCOUNT)
    return Estimate(
        value=round(value) if value <= most else None,
        low=round(min(low, most)) if low >= least else 0,
        high=round(max(high, least)) if high <= most else None,
    )


@lru_cache(maxsize=1)
def fit(trials: tuple[Trial, ...], tolerance: float = 0.15) -> Fit:
    """Fits the answers. `tolerance` is the share of short-context recall that may be lost."""
    if len(trials) < FEWEST_TRIALS:
        return Fit(None, {}, Estimate(None, 0, None), Estimate(None, 0, None), [])
    data = _tally(trials)
    curves = _Curves(nearest=data[0].min(), shortest=data[1].min(), longest=max(t.length for t in trials))
    rng = np.random.default_rng(0)
    sampled = {effect: _sample(effect, curves, data, rng) for effect in _PRIORS}
    odds = np.array([evidence + math.log(_PRIORS[effect]) for effect, (evidence, _) in sampled.items()])
    odds = np.exp(odds - odds.max())
    chance = dict(zip(_PRIORS, (odds / odds.sum()).tolist(), strict=True))
    # Each explanation has a say in what follows in proportion to its probability.
    mixture = {effect: cube[: round(chance[effect] * _PARTICLES)] for effect, (_, cube) in sampled.items()}

    def recall(distance: Array, length: float) -> Array:
        lengths = np.full_like(distance, length)
        return np.vstack([curves.recall(effect, cube, distance, lengths) for effect, cube in mixture.items()])

    distances = np.geomspace(curves.nearest, max(t.distance for t in trials), 120)
    by_distance = recall(distances, curves.longest)
    if chance["distance"] + chance["both"] >= CONVINCING:
        knees = curves.knee(np.vstack([mixture["distance"], mixture["both"]]))
        delta_star = _estimate(knees, curves.nearest, curves.longest)
    else:
        reach = _last_good(distances, by_distance >= (1 - tolerance) * by_distance[:, :1])
        delta_star = Estimate(None, _estimate(reach, curves.nearest, distances[-1]).low, None)

    lengths = np.geomspace(curves.shortest, curves.longest, 120)
    depths = np.linspace(0.025, 0.975, 20)
    by_length = np.column_stack([recall(depths * length, length).mean(axis=1) for length in lengths])
    plateaus = np.vstack([curves.plateau(cube) for cube in mixture.values()])
    effective = _last_good(lengths, by_length >= (1 - tolerance) * plateaus)

    best = max(chance, key=chance.__getitem__)
    band = np.quantile(by_distance, [0.5, _TAIL, 1 - _TAIL], axis=0)
    return Fit(
        effect=best if chance[best] >= CONVINCING else None,
        probabilities=chance,
        delta_star=delta_star,
        effective_length=_estimate(effective, curves.shortest, curves.longest),
        curve=[tuple(row) for row in np.vstack([distances, band]).T.tolist()],
    )
