"""Experiment 3: the same distant facts untouched, with a fresh copy, under each policy and under them all."""

from collections.abc import Iterator, Mapping
from typing import Any

from ctxkeeper.calibration.endpoint import Endpoint
from ctxkeeper.calibration.results import FRESH_COPY, UNTOUCHED, WHOLE_CONFIG
from ctxkeeper.calibration.scenes import Plan, Probe, Scene
from ctxkeeper.config import Policies
from ctxkeeper.formats.json import Json
from ctxkeeper.keeper import Keeper

# A chat's short question is duplicated only with `scope: prompt`. That defeats the prompt cache, so this
# arm asks fewer questions, and asks them last.
_DUPLICATION, _EVERY = "question_duplication", 4
_ARMS = (*(name for name in Policies.model_fields if name != _DUPLICATION), WHOLE_CONFIG, _DUPLICATION)


def conversations(plan: Plan) -> Iterator[tuple[int, int]]:
    """For the estimate: each prefix that `treated` may send, as its length and its number of questions."""
    questions = len(plan.slots)
    yield plan.length, 2 * questions
    yield from [(plan.length, questions)] * (len(_ARMS) - 1)
    yield from [(plan.length, 1)] * len(plan.slots[::_EVERY])


def treated(scene: Scene, endpoint: Endpoint, config: Mapping[str, Any]) -> Iterator[tuple[str, Probe, Json]]:
    """Each arm's request for each probe, in an order that keeps the prompt cache warm."""
    for probe in scene.probes:
        yield UNTOUCHED, probe, endpoint.request(scene.exchanges, (), probe.item.question)
        yield FRESH_COPY, probe, endpoint.request(scene.exchanges, probe.item.exchanges, probe.item.question)
    for arm in _ARMS:
        keeper = Keeper(_settings(arm, config, scene.plan.length))
        for probe in scene.probes[:: _EVERY if arm == _DUPLICATION else 1]:
            request = endpoint.request(scene.exchanges, (), probe.item.question)
            keeper.warm(request, endpoint.api)
            yield arm, probe, keeper.prepare(request, endpoint.api).request


def _settings(arm: str, config: Mapping[str, Any], length: int) -> Mapping[str, Any]:
    if arm == WHOLE_CONFIG:
        return config
    alone = {"scope": "prompt"} if arm == _DUPLICATION else True
    policies = {**dict.fromkeys(Policies.model_fields, False), arm: alone}
    # With compaction off, a budget could only refuse the request.
    budget = config["max_prompt_tokens"] if arm == "compaction" else 4 * length
    return {"delta_star": config["delta_star"], "max_prompt_tokens": budget, "policies": policies}
