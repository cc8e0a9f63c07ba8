"""Asks one probe at a time: never twice, never past the spending cap, and never grading an error."""

import json
import statistics
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from ctxkeeper.calibration.cost import PriceList, dollars, price
from ctxkeeper.calibration.endpoint import Answer, CalibrationError, Endpoint, Usage
from ctxkeeper.calibration.results import UNTOUCHED, Notebook, Result
from ctxkeeper.calibration.scenes import Plan, Probe
from ctxkeeper.formats.json import Json
from ctxkeeper.text import digest, well_formed

_SHORTEST_REPLY, _PLAIN_REPLY, _LONG_REPLY = 24, 96, 4_096  # tokens; the last leaves room for reasoning
_ERRORS_IN_A_ROW = 4
_TRUNCATED = 0.75  # a server that reports a smaller share of a prompt than this did not read it all


@dataclass
class Examiner:
    endpoint: Endpoint
    notebook: Notebook
    prices: PriceList
    max_cost: float | None
    window: int | None
    trusts_usage: bool = False
    _plain_reply: int = field(default=_PLAIN_REPLY, init=False)
    _long_replies: bool = field(default=False, init=False)
    _errors: int = field(default=0, init=False)

    def fit_replies_to(self, controls: Iterable[Result]) -> None:
        """Allows twice a typical right answer: a small model that has lost the thread rambles, slowly."""
        if sizes := [result.usage.output for result in controls if result.correct and result.usage.output]:
            self._plain_reply = max(_SHORTEST_REPLY, 2 * statistics.median_high(sizes))

    def ask(self, plan: Plan, probe: Probe, request: Json, arm: str = UNTOUCHED) -> Result:
        key = digest(json.dumps(request)).hex()
        if earlier := self.notebook.answered.get(key):
            if arm not in earlier:  # a policy that changed nothing
                self.notebook.add(next(iter(earlier.values())).model_copy(update={"arm": arm, "cost": 0.0}))
            return earlier[arm]

        is_long = self._long_replies or self.endpoint.may_reason
        room = self.window - round(probe.length * 1.05) if self.window else _LONG_REPLY
        reply_tokens = max(_PLAIN_REPLY, min(_LONG_REPLY, room)) if is_long else self._plain_reply
        self._check_cap(probe.length, reply_tokens)
        answer = self.endpoint.send(request, reply_tokens)
        scale = answer.usage.prompt / probe.length if self.trusts_usage and arm == UNTOUCHED else 0
        truncated = 0 < scale < _TRUNCATED and probe.length > 1000
        if truncated:
            answer = replace(answer, error="the server dropped part of the prompt")
        result = Result(
            experiment=probe.experiment,
            arm=arm,
            scene=plan.name,
            context=plan.length,
            task=probe.task.name,
            distance=round(probe.distance * (scale or 1)),
            length=round(probe.length * (scale or 1)),
            question=probe.item.question,
            expected=probe.item.answer,
            reply=well_formed(answer.text),
            correct=None if answer.error else probe.task.grade(probe.item, answer.text),
            error=answer.error,
            usage=answer.usage,
            cost=self._cost(answer, probe),
            request=key,
        )
        self.notebook.add(result)

        if truncated:
            raise CalibrationError(
                f"The server read only {answer.usage.prompt:,} of about {probe.length:,} tokens. Raise its "
                "context window, or use a smaller context."
            )
        if answer.starved and not is_long:
            self._long_replies = True
            return self.ask(plan, probe, request, arm)
        self._errors = self._errors + 1 if answer.error else 0
        if self._errors >= _ERRORS_IN_A_ROW or (answer.error and probe.experiment == "ruler"):
            raise CalibrationError(f"Requests keep failing: {answer.error}. Check the server and the model.")
        return result

    def _cost(self, answer: Answer, probe: Probe) -> float:
        unreported = answer.text and not answer.usage.prompt
        return price(
            Usage(probe.length, output=len(answer.text)) if unreported else answer.usage, self.prices
        )

    def _check_cap(self, length: int, reply_tokens: int) -> None:
        size = round(length * 1.5)  # room for a policy's insertions, and for a miscount
        worst = price(Usage(size, cache_write=size, output=reply_tokens), self.prices)
        if self.max_cost is not None and self.notebook.spent + worst > self.max_cost:
            raise CalibrationError(
                f"{dollars(self.notebook.spent)} is spent, and the next request could pass the spending cap of "
                f"{dollars(self.max_cost)}. Raise the cap to go on."
            )
