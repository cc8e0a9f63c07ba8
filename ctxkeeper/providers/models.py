"""What is known about a model: its limits with their sources, its tokenizer and its manners."""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo, TieredPrices

from ctxkeeper.providers.media import ImagePricing

ASSUMED_WINDOW = 8_192
ASSUMED_HOSTED_WINDOW = 32_768
GPT_OUTPUT_RESERVE = 128_000  # the part of a GPT-5 or later window that input may not use

# Tests of total length, so priors for Δ* and no more. A published upper bound counts as its half.
_EFFECTIVE_LENGTHS = (
    (r"gpt-5\.6-sol", 512_000, "MRCR v2"),
    (r"gpt-5\.6-luna", 128_000, "MRCR v2"),
    (r"gpt-6-astra", 1_000_000, "MRCR v2"),
    (r"gpt-5\.4(-\d.*)?$", 128_000, "MRCR v2"),
    (r"claude-opus-4[-.]7", 64_000, "MRCR v2"),
    (r"gpt-4\.1(-\d.*)?$", 16_000, "NoLiMa"),
    (r"gpt-4o(-\d.*)?$", 8_000, "NoLiMa"),
    (r"claude-3[-.]5-sonnet", 4_000, "NoLiMa"),
    (r"llama-?3\.1.70b", 64_000, "RULER"),
    (r"llama-?3\.1.8b", 32_000, "RULER"),
    (r"qwen3.[48]b", 64_000, "RULER"),
)
_CLAUDE = re.compile(r"claude-(?:([a-z]+)-)?(\d+)(?:[-.](\d)(?!\d))?")
_GPT = re.compile(r"gpt-(\d)(?:\.(\d+))?(?!\d)")
_TAKES_SYSTEM_FROM = {"opus": (4, 8), "fable": (5, 0), "mythos": (5, 0)}


class Sourced(NamedTuple):
    tokens: int
    source: str


class Prices(NamedTuple):
    """US dollars for a million tokens."""

    input: float
    cache_read: float
    cache_write: float
    output: float


@dataclass(frozen=True, slots=True)
class Profile:
    name: str
    window: Sourced
    assumed: bool  # nobody has stated the window
    input_limit: Sourced | None = None
    effective_length: Sourced | None = None
    dearer_above: int | None = None
    encoding: str | None = None
    token_ratio: float = 1.05  # its tokens for each of ours, until reported usage says better
    images: ImagePricing = field(default_factory=lambda: ImagePricing(32, 2_500, 1.2))
    binds_reasoning: bool = False  # an earlier edit invalidates later reasoning
    later_system_messages: bool = False
    user_after_tool: bool = True  # a user message may directly follow tool results
    instructions_last: bool = False  # Responses' `instructions` is rendered after the input
    listing: ModelInfo | None = field(default=None, repr=False, compare=False)

    def prices(self, prompt_tokens: int = 0) -> Prices | None:
        """Today's list prices for a prompt of that size, if the model has any."""
        if self.listing is None:
            return None
        listed = self.listing.get_prices(datetime.now(UTC))

        def rate(name: str, otherwise: float) -> float:
            price = getattr(listed, name, None)
            if isinstance(price, TieredPrices):
                price = [price.base, *(tier.price for tier in price.tiers if prompt_tokens > tier.start)][-1]
            return otherwise if price is None else float(price)

        plain = rate("input_mtok", 0.0)
        return Prices(
            plain, rate("cache_read_mtok", plain), rate("cache_write_mtok", plain), rate("output_mtok", 0.0)
        )


@lru_cache(maxsize=512)
def profile(model: str) -> Profile:
    name = _bare_name(model)
    listing = _listing(name)
    claude, gpt = _CLAUDE.match(name), _GPT.match(name)
    claude_version = (int(claude[2]), int(claude[3] or 0)) if claude else (0, 0)
    gpt_version = (int(gpt[1]), int(gpt[2] or 0)) if gpt else (0, 0)
    is_openai = bool(gpt or re.match(r"o\d(-|$)|chatgpt|gpt-35|gpt-oss", name))

    window = _window(listing, is_claude=bool(claude), gpt_version=gpt_version)
    assumed = window is None
    window = window or Sourced(ASSUMED_HOSTED_WINDOW if listing else ASSUMED_WINDOW, "assumed")
    input_limit = None
    if gpt_version >= (5, 0) and window.tokens >= 400_000:
        input_limit = Sourced(window.tokens - GPT_OUTPUT_RESERVE, "the window less OpenAI's output allowance")
    published = (row for row in _EFFECTIVE_LENGTHS if re.search(row[0], name))
    effective = next((Sourced(tokens, f"a published {test} score") for _, tokens, test in published), None)

    if claude:
        is_new = claude_version >= (4, 7)
        ratio, images = (1.5 if is_new else 1.2), ImagePricing(28, 4_784 if is_new else 1_568)
    else:
        ratio, images = (
            (1.0 if is_openai else 1.05),
            ImagePricing(32, 30_000 if gpt_version >= (5, 6) else 2_500, 1.2),
        )
    # Bedrock, Vertex and gateways spell names their own way, and differ on later system messages.
    is_first_party = name == model.lower()
    takes_system = claude is not None and claude_version >= _TAKES_SYSTEM_FROM.get(claude[1], (5, 5))
    return Profile(
        name=model,
        window=window,
        assumed=assumed,
        input_limit=input_limit,
        effective_length=effective,
        dearer_above=_dearer_above(listing),
        encoding=_encoding(name) if is_openai else None,
        token_ratio=ratio,
        images=images,
        binds_reasoning=claude_version >= (5, 1) or gpt_version >= (6, 2),
        later_system_messages=is_first_party and (takes_system or gpt_version >= (4, 0)),
        user_after_tool=not re.search(r"(mi|magi|mini|dev|code)stral|[mp]ixtral", name),
        instructions_last=gpt_version >= (6, 2),
        listing=listing,
    )


def _bare_name(model: str) -> str:
    """The maker's own name for a model that a cloud, a gateway or a fine-tuning job has renamed."""
    name = model.strip().lower().rpartition("/")[2]
    name = re.sub(r"^ft:([^:]+):.*", r"\1", name)
    return re.sub(r"^(\w+\.)?(anthropic|openai)\.|-v\d(:\d+)?$|@.*", "", name)


def _listing(name: str) -> ModelInfo | None:
    if ":" in name:  # a local server's tag: the hosted model of that name says nothing of this window
        return None
    spelling = name.replace(".", "-") if name.startswith("claude") else name
    try:
        return get_snapshot().find_provider_model(spelling, None, None, None)[1]
    except LookupError:
        return None


def _window(listing: ModelInfo | None, *, is_claude: bool, gpt_version: tuple[int, int]) -> Sourced | None:
    if listing and listing.context_window:
        return Sourced(listing.context_window, "genai-prices")
    if is_claude or gpt_version >= (5, 0):
        return Sourced(200_000 if is_claude else 128_000, "the smallest in its family")
    return None


def _dearer_above(listing: ModelInfo | None) -> int | None:
    price = listing and getattr(listing.get_prices(datetime.now(UTC)), "input_mtok", None)
    return (
        min(tier.start for tier in price.tiers) if isinstance(price, TieredPrices) and price.tiers else None
    )


def _encoding(name: str) -> str:
    return "cl100k_base" if re.match(r"gpt-3|gpt-4(-|$)", name) else "o200k_base"
