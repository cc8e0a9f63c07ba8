"""How large a request may be: the config's limits, and what each endpoint has taught us since."""

from dataclasses import replace
from functools import lru_cache, partial

from ctxkeeper.config import Config
from ctxkeeper.config.limits import Limits, resolve
from ctxkeeper.prepared import Call
from ctxkeeper.prompt.budget import Room
from ctxkeeper.providers.correction import Correction
from ctxkeeper.providers.models import profile

UNLIMITED = 10**12
_REMEMBERED = 1_024


class Sizing:
    def __init__(self, config: Config) -> None:
        self._resolve = lru_cache(_REMEMBERED)(partial(resolve, config))
        self._correction = lru_cache(_REMEMBERED)(
            lambda endpoint, model: Correction(profile(model), endpoint)
        )

    def correction(self, call: Call) -> Correction:
        return self._correction(call.endpoint, call.model)

    def limits(self, call: Call) -> Limits:
        correction = self.correction(call)
        guessed = min(filter(None, [correction.guessed_window, call.window]), default=None)
        limits = self._resolve(call.model, call.reply_tokens, correction.window, guessed)
        if correction.binds_reasoning:
            return replace(limits, profile=replace(limits.profile, binds_reasoning=True))
        return limits


def room_for(limits: Limits, scale: float, margin: float, fixed: int) -> Room:
    """The limits in our own tokens. `fixed` is what no cut can remove."""
    padded = scale * (1 + margin)
    refused_above, ceiling = (
        int(limit.tokens / padded) if limit else UNLIMITED for limit in (limits.ceiling, limits.aim)
    )
    return Room(
        delta_star=max(1, int(limits.delta_star.tokens / padded)),
        # An automatic budget that the system prompt and tools nearly fill would mean a cut on every turn.
        budget=min(ceiling, max(int(limits.max_prompt_tokens.tokens / padded), 2 * fixed)),
        ceiling=ceiling,
        refused_above=refused_above,
        scale=padded,
        margin=margin,
        nominal_budget=int(limits.max_prompt_tokens.tokens / limits.profile.token_ratio),
    )
