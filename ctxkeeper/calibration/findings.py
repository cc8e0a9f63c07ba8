"""What the results say, in figures and in words, and the settings that follow from them."""

import json
import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import yaml

from ctxkeeper.calibration.fit import Effect, Estimate, Fit
from ctxkeeper.calibration.prior import Prior
from ctxkeeper.calibration.results import UNTOUCHED, WHOLE_CONFIG, Result

Key = TypeVar("Key", bound=Hashable)

SMALLEST_DELTA_STAR = 384  # below this, a restated fact and a question do not fit together
SMALLEST_BUDGET = 2_000

EFFECTS: dict[Effect, str] = {
    "distance": "a distance effect",
    "length": "a length effect",
    "middle": "a lost-in-the-middle U",
    "both": "distance and length effects together",
    "none": "no decay",
}
_MEANINGS: dict[Effect, str] = {
    "distance": "recall falls as a fact lies farther from the question, so restating it should help",
    "length": "recall falls as the prompt grows, even for a fact beside the question, so send less",
    "middle": "recall is best at both ends of the prompt, so restating a fact should help",
    "both": "recall falls with a fact's distance and with the size of the prompt",
    "none": "recall holds over the whole range tested",
}


class Score(NamedTuple):
    right: int
    asked: int

    @classmethod
    def of(cls, results: Iterable[Result]) -> "Score":
        graded = [result.correct for result in results if result.correct is not None]
        return cls(sum(graded), len(graded))

    @property
    def share(self) -> float:
        return self.right / self.asked if self.asked else 0.0

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's, at 95%."""
        z2 = 1.96**2
        spread = math.sqrt(z2 * (self.right * (1 - self.share) + z2 / 4))
        middle = self.right + z2 / 2
        return (middle - spread) / (self.asked + z2), (middle + spread) / (self.asked + z2)

    def __str__(self) -> str:
        return f"{self.right} of {self.asked}" if self.asked else "no answers"


@dataclass(frozen=True)
class Gain:
    """One arm of experiment 3, against the same questions untouched."""

    score: Score
    untouched: Score
    interval: tuple[float, float]  # of the difference, at 95% (Agresti and Min)
    changed: bool  # whether the arm altered any request

    def __str__(self) -> str:
        if not self.changed:
            return "left the requests unchanged"
        low, high = (round(100 * limit) for limit in self.interval)
        return f"{round(100 * (self.score.share - self.untouched.share)):+} points ({low:+} to {high:+})"


def grouped(results: Iterable[Result], key: Callable[[Result], Key]) -> dict[Key, list[Result]]:
    groups: dict[Key, list[Result]] = {}
    for result in results:
        groups.setdefault(key(result), []).append(result)
    return groups


def controls(results: Iterable[Result]) -> dict[str, Score]:
    by_task = grouped((r for r in results if r.experiment == "control"), lambda r: r.task)
    return {task: Score.of(answers) for task, answers in by_task.items()}


def passes(control: Score) -> bool:
    return control.share >= 2 / 3


def swept(results: Iterable[Result]) -> list[Result]:
    """The graded answers of experiments 1 and 2."""
    return [r for r in results if r.experiment in ("distance", "length", "depth") and r.correct is not None]


def _gain(pairs: Sequence[tuple[Result, Result]]) -> Gain:
    won = sum(bool(new.correct and not old.correct) for new, old in pairs)
    lost = sum(bool(old.correct and not new.correct) for new, old in pairs)
    size = len(pairs) + 2
    middle, spread = (won - lost) / size, 1.96 * math.sqrt(won + lost + 1 - (won - lost) ** 2 / size) / size
    return Gain(
        score=Score.of(new for new, _ in pairs),
        untouched=Score.of(old for _, old in pairs),
        interval=(max(-1, middle - spread), min(1, middle + spread)),
        changed=any(new.request != old.request for new, old in pairs),
    )


def _rounded(tokens: float) -> int:
    """Down to two significant digits, which is all that the measurement can bear."""
    unit = 10 ** max(0, len(str(int(tokens))) - 2)
    return int(tokens // unit * unit)


@dataclass(frozen=True)
class Findings:
    model: str
    context: int
    tolerance: float
    prior: Prior
    results: Sequence[Result]
    fit: Fit
    cost: float
    stopped: str | None = None  # why the run is incomplete
    page_path: Path | None = None
    config_path: Path | None = None

    @property
    def controls(self) -> dict[str, Score]:
        return controls(self.results)

    @property
    def left_out(self) -> list[str]:
        """The tasks that the model fails even with a short context."""
        return [task for task, score in self.controls.items() if not passes(score)]

    @property
    def errors(self) -> int:
        return sum(result.error is not None for result in self.results)

    @property
    def gains(self) -> dict[str, Gain]:
        graded = (r for r in self.results if r.experiment == "remedy" and r.correct is not None)
        arms = grouped(graded, lambda r: r.arm)
        before = {(r.scene, r.question): r for r in arms.pop(UNTOUCHED, [])}
        paired = {
            arm: [(r, before[r.scene, r.question]) for r in answers if (r.scene, r.question) in before]
            for arm, answers in arms.items()
        }
        in_order = sorted(paired, key=lambda arm: arm == WHOLE_CONFIG)
        return {arm: _gain(paired[arm]) for arm in in_order if paired[arm]}

    @property
    def max_prompt_tokens(self) -> int:
        """The effective length; but where a long prompt does no harm to near facts, at least twice Δ*."""
        effective = self.fit.effective_length.value
        if effective is None:
            return self.context
        least = 2 * self._reach if self.fit.effect in ("distance", "middle") else 0
        return min(self.context, _rounded(max(effective, least, SMALLEST_BUDGET)))

    @property
    def delta_star(self) -> int:
        return min(self._reach, self.max_prompt_tokens // 2)

    @property
    def _reach(self) -> int:
        measured = self.fit.delta_star.value or self.fit.delta_star.low
        unmeasured = self.prior.delta_star or self.context // 4
        return max(_rounded(measured if self.fit.curve else unmeasured), SMALLEST_DELTA_STAR)

    @property
    def config(self) -> dict[str, Any]:
        """The settings, as `load_config` and `wrap` take them."""
        window = {"models": {self.model: {"context_window": self.prior.window}}} if self.prior.window else {}
        return {"delta_star": self.delta_star, "max_prompt_tokens": self.max_prompt_tokens, **window}

    @property
    def config_text(self) -> str:
        origin = "Measured" if self.fit.curve else "NOT MEASURED, but guessed,"
        comments = [
            f"{origin} by ctxkeeper calibrate for {json.dumps(self.model)}, up to {self.context:,} tokens.",
            self.verdict,
            *(f"{name}: {value} ({note})" for name, value, note in self.headlines),
        ]
        if self.max_prompt_tokens == self.context:
            comments.append(
                "max_prompt_tokens is only the longest length tested. A larger --context may raise it."
            )
        if self.delta_star != self._reach:
            comments.append("delta_star is held to half of max_prompt_tokens.")
        elif self.delta_star == SMALLEST_DELTA_STAR:
            comments.append("delta_star is raised to the least in which the policies can work.")
        return "".join(f"# {line}\n" for line in comments) + yaml.safe_dump(self.config, sort_keys=False)

    @property
    def verdict(self) -> str:
        chance = self.fit.probabilities
        if not chance:
            hopeless = self.controls and len(self.left_out) == len(self.controls)
            reason = "no task passed its short-context control" if hopeless else "there are too few answers"
            return f"The data cannot tell: {reason}."
        if effect := self.fit.effect:
            return f"The data supports {EFFECTS[effect]}: {_MEANINGS[effect]}."
        first, second = sorted(chance, key=chance.__getitem__, reverse=True)[:2]
        return (
            f"The data cannot tell {EFFECTS[first]} ({chance[first]:.0%}) from {EFFECTS[second]} "
            f"({chance[second]:.0%}). More rounds may settle it."
        )

    @property
    def headlines(self) -> list[tuple[str, str, str]]:
        """Δ* and the effective length, each as a name, a value and a note."""
        knee, effective = self.fit.delta_star, self.fit.effective_length
        if not self.fit.curve:
            return [("Δ*", "unknown", "too little data for a bound")]
        nearest = round(self.fit.curve[0][0])
        no_knee = "no knee in range" if self.fit.effect else "no clear knee"
        shortest = min(result.length for result in swept(self.results))
        return [
            ("Δ*", *_in_words(knee, nearest, f"{no_knee}, so only a bound")),
            ("Effective length", *_in_words(effective, shortest, "no limit found in range")),
        ]


def _in_words(estimate: Estimate, least: int, unbounded: str) -> tuple[str, str]:
    low = f"{estimate.low:,}" if estimate.low else f"under {least:,}"
    if estimate.value is None:
        return (f"at least {low}" if estimate.low else f"may be {low}"), unbounded
    value = f"{estimate.value:,}" if estimate.value >= least else f"under {least:,}"
    high = f"{estimate.high:,}" if estimate.high else "beyond the range tested"
    return value, f"interval: {low} to {high}"
