"""The input cost of a series of requests, with a prompt cache that is on and never expires."""

from dataclasses import dataclass

from ctxkeeper.formats.json import Json
from ctxkeeper.inspection.wire import Wire
from ctxkeeper.providers.models import Prices

# For a model with no list prices, in units of one plain input token.
READ_UNITS = 0.1
WRITE_UNITS = 1.25


def input_dollars(prices: Prices, tokens: int, *, read: int, written: int) -> float:
    """The price of a prompt, of whose tokens some were read from the cache and some written to it."""
    plain = max(0, tokens - read - written)
    return (plain * prices.input + read * prices.cache_read + written * prices.cache_write) / 1e6


@dataclass(frozen=True, slots=True)
class Charge:
    """What one request cost, or the sum of several."""

    tokens: int = 0
    cached: int = 0
    dollars: float | None = 0.0  # None if any model had no list prices

    @property
    def units(self) -> float:
        return self.cached * READ_UNITS + (self.tokens - self.cached) * WRITE_UNITS

    @property
    def cost(self) -> float:
        return self.units if self.dollars is None else self.dollars

    @property
    def cache_share(self) -> float:
        return self.cached / self.tokens if self.tokens else 0.0

    def __add__(self, other: "Charge") -> "Charge":
        dollars = None if self.dollars is None or other.dollars is None else self.dollars + other.dollars
        return Charge(self.tokens + other.tokens, self.cached + other.cached, dollars)

    def __str__(self) -> str:
        if self.dollars is None:
            return f"{self.units:,.0f} units"
        return f"${self.dollars:,.2f}" if self.dollars >= 1 else f"${self.dollars:.4f}"


class Bill:
    """Prices one conversation's requests, in the order that they are sent."""

    def __init__(self, api: str, model: str) -> None:
        self.total = Charge()
        self._wire = Wire(api, model)
        self._previous: tuple[Json, int] | None = None

    def add(self, request: Json, tokens: int) -> Charge:
        """`tokens` is the request's size. The request is kept for the next call: do not change it."""
        cached = min(tokens, self._wire.shared(*self._previous, request)) if self._previous else 0
        self._previous = request, tokens
        prices = self._wire.profile.prices(tokens)
        dollars = None
        if prices and prices.input:
            dollars = input_dollars(prices, tokens, read=cached, written=tokens - cached)
        charge = Charge(tokens, cached, dollars)
        self.total += charge
        return charge
