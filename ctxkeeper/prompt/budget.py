"""Divides Δ* among the policies, so that they cannot push each other or the question out."""

from dataclasses import dataclass

# Each policy's default share of Δ*, and the most tokens that the share grows to.
SHARES = {
    "question_duplication": (1 / 8, 512),
    "state_block": (1 / 4, 2_048),
    "retrieval": (1 / 2, 2_048),
    "recap": (1 / 8, 2_048),
}
CUSTOM_SHARE = (1 / 8, 2_048)
PINNED_SHARE = 1 / 2  # the config's facts may outgrow the state block's share, up to this
SYSTEM_PROMPT_SHARE = 1 / 8
TASK_SHARE = 1 / 3  # in a tool loop, where retrieval's share is free
LONG_MESSAGE = 1 / 2  # our text follows a longer message, and precedes a shorter one
SHARE_OF_PROMPT = 1 / 3  # more on one turn, and cuts would follow each other


def share(policy: str, delta_star: int) -> int:
    fraction, most = SHARES.get(policy, CUSTOM_SHARE)
    return min(int(delta_star * fraction), most)


@dataclass(frozen=True, slots=True)
class Room:
    """One request's limits in our own tokens, with the correction and its margin taken off."""

    delta_star: int
    budget: int  # old turns are cut to stay within this
    ceiling: int  # tool results are clamped to stay within this; equal to the budget when the user set that
    refused_above: int  # the ceiling, unless that is only a guess
    scale: float  # the provider's tokens for each of ours, margin included
    margin: float
    nominal_budget: int  # before the correction from usage, so the same on every worker

    def own(self, provider_tokens: int) -> int:
        return int(provider_tokens / self.scale)
