"""What a calibration will cost, and what one request did."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from ctxkeeper.calibration.endpoint import Usage
from ctxkeeper.inspection.pricing import input_dollars
from ctxkeeper.providers.models import Prices

PriceList = Callable[[int], Prices | None]  # by the size of the prompt

_UNSHARED = 100  # tokens of a request that follow the cached conversation


def price(usage: Usage, prices: PriceList) -> float:
    rate = prices(usage.prompt)
    if rate is None:
        return 0.0
    prompt = input_dollars(rate, usage.prompt, read=usage.cache_read, written=usage.cache_write)
    return prompt + usage.output * rate.output / 1e6


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${amount:.2g}"


@dataclass(frozen=True)
class CostEstimate:
    """The whole run, if every task passes its control and every policy changes the request."""

    requests: int
    prompt_tokens: int
    uncached_tokens: int
    cost: float | None  # US dollars; None if the model has no price
    cost_without_cache: float | None

    def __str__(self) -> str:
        size = (
            f"Up to {self.requests:,} requests with {self.prompt_tokens:,} prompt tokens, of which a prompt "
            f"cache leaves about {self.uncached_tokens:,} to read."
        )
        if self.cost is None or self.cost_without_cache is None:
            return f"{size} The model has no list price, so the cost is unknown."
        cached, uncached = dollars(self.cost), dollars(self.cost_without_cache)
        return f"{size} Estimated price: {cached}, or {uncached} if nothing is cached."


def estimate_cost(
    conversations: Iterable[tuple[int, int]], reply_tokens: int, prices: PriceList
) -> CostEstimate:
    """`conversations` gives the length of each, and how many questions are asked of it."""
    usages = []
    for length, questions in conversations:
        usages.append(Usage(length, cache_write=length, output=reply_tokens))
        usages += [Usage(length, cache_read=max(0, length - _UNSHARED), output=reply_tokens)] * (
            questions - 1
        )
    priced = prices(0) is not None
    uncached = (Usage(usage.prompt, output=usage.output) for usage in usages)
    return CostEstimate(
        requests=len(usages),
        prompt_tokens=sum(usage.prompt for usage in usages),
        uncached_tokens=sum(usage.prompt - usage.cache_read for usage in usages),
        cost=sum(price(usage, prices) for usage in usages) if priced else None,
        cost_without_cache=sum(price(usage, prices) for usage in uncached) if priced else None,
    )
