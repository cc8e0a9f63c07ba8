"""What the fit makes of simulated models. `python -m benchmarks.calibration` does this over 100 seeds."""

import random

import pytest

from benchmarks.calibration import curves, measure, ramp
from ctxkeeper.calibration import Findings
from ctxkeeper.calibration.findings import Score
from ctxkeeper.calibration.fit import Trial, fit
from ctxkeeper.calibration.prior import Prior
from ctxkeeper.calibration.scenes import sweep


def trials(recall, context=16_000, rounds=9):
    rng = random.Random(0)
    places = ((distance, plan.length) for plan in sweep(context, rounds) for distance, _ in plan.slots)
    return tuple(Trial(*place, rng.random() < recall(*place)) for place in places)


def findings(fitted):
    return Findings("model", 16_000, 0.15, Prior(), (), fitted, 0)


@pytest.mark.parametrize("name", curves(1, 1))
def test_names_the_cause_and_holds_the_knee(name):
    effect, knee, fitted = measure(name, context=6000, seed=0, quick=False)
    assert fitted.effect == effect
    if effect == "distance":
        assert knee / 4 < fitted.delta_star.low <= knee <= fitted.delta_star.high < knee * 2
    else:
        assert fitted.delta_star.value is None


def test_distance_and_length_together_are_told_from_either_alone():
    both = trials(lambda d, n: (1 if d < 1500 else 0.2) * ramp(n, 2000, 16_000, 0.5), rounds=20)
    assert fit(both).effect == "both"


def test_with_no_decay_the_bound_is_near_the_end_of_the_range():
    fitted = fit(trials(lambda *_: 1))
    assert 14_000 < fitted.delta_star.low <= 16_000
    assert fitted.delta_star.high is fitted.effective_length.value is None
    assert findings(fitted).config == {"delta_star": 8000, "max_prompt_tokens": 16_000}


def test_the_tolerance_sets_the_effective_length_and_the_budget():
    answers = trials(lambda _, length: ramp(length, 2000, 16_000, 0.2), rounds=20)
    for tolerance in (0.15, 0.5):
        truth = 2000 + 14_000 * 0.95 * tolerance / 0.75
        fitted = fit(answers, tolerance)
        assert fitted.effective_length.low <= truth <= fitted.effective_length.high
        assert findings(fitted).max_prompt_tokens == pytest.approx(truth, rel=0.25)


def test_thin_evidence_names_no_cause_but_gives_a_bound():
    fitted = fit(trials(lambda distance, _: 0.75 if distance < 4000 else 0.65, rounds=1))
    assert fitted.effect is fitted.delta_star.value is None
    assert fitted.delta_star.low < 4000
    assert "cannot tell" in findings(fitted).verdict


def test_a_handful_of_answers_is_not_fitted():
    found = findings(fit(trials(lambda *_: 1)[:10]))
    assert "too few answers" in found.verdict
    assert "NOT MEASURED" in found.config_text


def test_wilson_interval():
    assert Score(8, 10).interval == pytest.approx((0.490, 0.943), abs=0.001)
