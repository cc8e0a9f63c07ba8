"""Resolves Δ* and the budget for one model, each with where it comes from."""

from dataclasses import dataclass, replace

from ctxkeeper.config import MAX_AUTO_DELTA_STAR, Config
from ctxkeeper.providers.models import Profile, Sourced, profile

LARGE_WINDOW = 32_768
DEFAULT_REPLY_TOKENS = 16_000


@dataclass(frozen=True, slots=True)
class Limits:
    """In the provider's tokens."""

    profile: Profile
    delta_star: Sourced
    max_prompt_tokens: Sourced
    ceiling: Sourced | None  # the largest request that may be sent, if anything says so
    aim: Sourced | None  # the ceiling, or a lower one that is only a guess


def resolve(
    config: Config,
    model: str,
    reply_tokens: int | None = None,
    learned: Sourced | None = None,
    guessed: Sourced | None = None,
) -> Limits:
    """`reply_tokens` is the request's own bound on the reply.

    `learned` is a window that the server stated, and `guessed` one that it seems to have.
    """
    settings = config.for_model(model)
    known = profile(model)
    if settings.context_window:
        known = replace(known, window=Sourced(settings.context_window, "the config"), assumed=False)
    if learned and (known.assumed or learned < known.window):
        known = replace(known, window=learned, assumed=False)
    if settings.later_system_messages is not None:
        known = replace(known, later_system_messages=settings.later_system_messages)

    accepted = _input_limit(known, reply_tokens)
    ceiling = None if known.assumed else accepted
    if chosen := settings.max_prompt_tokens or config.max_prompt_tokens:
        budget = ceiling = min(filter(None, [Sourced(chosen, "the config"), ceiling]))
    else:
        budget = min([accepted, *_reasons_to_send_less(known)])

    likely = guessed and _input_limit(replace(known, window=guessed, assumed=False), reply_tokens)
    budget, aim = min(filter(None, [budget, likely])), min(filter(None, [ceiling, likely]), default=None)

    delta_star = Sourced(
        min(budget.tokens // 4, MAX_AUTO_DELTA_STAR), "a quarter of the budget, and at most 16k"
    )
    if chosen := settings.delta_star or config.delta_star:
        fits = chosen <= budget.tokens
        delta_star = (
            Sourced(chosen, "the config")
            if fits
            else Sourced(budget.tokens // 2, "half this model's budget, which the config's value exceeds")
        )
    return Limits(known, delta_star, budget, ceiling, aim)


def _input_limit(known: Profile, reply_tokens: int | None) -> Sourced:
    window = known.window.tokens
    reply = reply_tokens or min(window // 8, DEFAULT_REPLY_TOKENS)
    if reply >= window or (known.assumed and reply > window // 2):
        reply = window // 2  # such a bound means "no bound"
    less_reply = Sourced(window - reply, f"the window ({known.window.source}) less {reply:,} for the reply")
    return min(filter(None, [less_reply, known.input_limit]))


def _reasons_to_send_less(known: Profile) -> list[Sourced]:
    reasons = []
    if known.effective_length:
        reasons.append(
            Sourced(known.effective_length.tokens, f"the effective length ({known.effective_length.source})")
        )
    elif known.window.tokens > LARGE_WINDOW:
        reasons.append(Sourced(known.window.tokens // 2, "half the window"))
    if known.dearer_above:
        reasons.append(Sourced(known.dearer_above, "the start of a dearer price tier"))
    return reasons
