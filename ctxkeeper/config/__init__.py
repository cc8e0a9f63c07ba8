"""The settings, as checked values. `loading` reads them from YAML."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from ctxkeeper.errors import FactError
from ctxkeeper.facts import fact_text
from ctxkeeper.policies.compaction import Compaction
from ctxkeeper.policies.question_duplication import QuestionDuplication
from ctxkeeper.policies.recap import Recap
from ctxkeeper.policies.retrieval import Retrieval
from ctxkeeper.policies.state_block import StateBlock
from ctxkeeper.prompt.blocks import entry
from ctxkeeper.prompt.budget import PINNED_SHARE, SHARES
from ctxkeeper.providers.tokens import estimate
from ctxkeeper.settings import AutoTokens, Settings

MAX_AUTO_DELTA_STAR = 16_000


class SettingError(ValueError):
    """A mistake that belongs to a key below the one being checked."""

    def __init__(self, path: tuple[str, ...], problem: str) -> None:
        super().__init__(f"{'.'.join(path)}: {problem}")
        self.path, self.problem = path, problem


def _settings_or_off(value: Any) -> Any:
    if not isinstance(value, Mapping | Settings | bool | None):
        raise ValueError("must be true, false or the policy's own 'key: value' settings")
    return {} if value is True or value is None else value


_Switch = BeforeValidator(_settings_or_off)


def _texts(facts: Any) -> dict[str, str]:
    if not isinstance(facts, Mapping):
        raise ValueError("must give each fact a key, as in 'currency: Quote all prices in euros.'")
    texts = {}
    for key, value in facts.items():
        if value is None or (isinstance(value, str) and not value.strip()):
            raise SettingError((str(key),), "is empty. Give the fact its text, or remove it")
        try:
            texts[key] = fact_text(key, value)
        except FactError as error:
            raise SettingError((str(key),), str(error)) from None
    return texts


def _store_url(url: str) -> str:
    if not re.match(r"memory($|:|\?)|(sqlite|postgres(ql)?)(\+\w+)?://", url.strip(), re.IGNORECASE):
        raise ValueError(
            "must be a URL such as sqlite:///chats.db or postgresql://host/database, or `memory`"
        )
    return url.strip()


class ModelSettings(Settings):
    """Overrides for the models whose names match."""

    context_window: AutoTokens = None
    """The most tokens that the server takes, prompt and reply together."""
    delta_star: AutoTokens = None
    """Δ* for these models."""
    max_prompt_tokens: AutoTokens = None
    """The budget for these models."""
    later_system_messages: bool | None = None
    """Whether the server takes a system message in the middle of a conversation."""


class Policies(Settings):
    """All five are on by default; `false` turns one off."""

    state_block: Annotated[StateBlock | Literal[False], _Switch] = Field(default_factory=StateBlock)
    recap: Annotated[Recap | Literal[False], _Switch] = Field(default_factory=Recap)
    retrieval: Annotated[Retrieval | Literal[False], _Switch] = Field(default_factory=Retrieval)
    question_duplication: Annotated[QuestionDuplication | Literal[False], _Switch] = Field(
        default_factory=QuestionDuplication
    )
    compaction: Annotated[Compaction | Literal[False], _Switch] = Field(default_factory=Compaction)


class Config(Settings):
    """The settings of ctxkeeper. Every key is optional."""

    model_config = ConfigDict(hide_input_in_errors=True)  # the store's URL may hold a password

    delta_star: AutoTokens = None
    """The distance from the end of a request within which the model is trusted to use text."""
    max_prompt_tokens: AutoTokens = None
    """No request is larger than this."""
    store: Annotated[str, AfterValidator(_store_url)] | None = Field(default=None, repr=False)
    """A `sqlite:///` or `postgresql://` URL, in which `${NAME}` is an environment variable. By default, memory."""
    facts: Annotated[dict[str, str], BeforeValidator(_texts)] = Field(default_factory=dict)
    """Pinned in every conversation."""
    models: dict[str, ModelSettings] = Field(default_factory=dict)
    """Overrides by model name. A name also matches its tags and dated versions, and may hold `*`."""
    policies: Policies = Field(default_factory=Policies)
    report_only: bool = False
    """Send every request as it came, and only report what would have changed."""

    @model_validator(mode="after")
    def _refuse_contradictions(self) -> Self:
        self._check_sizes(ModelSettings(), ())
        for name, overrides in self.models.items():
            self._check_sizes(overrides, ("models", name))
        return self

    def _check_sizes(self, own: ModelSettings, scope: tuple[str, ...]) -> None:
        """A general size above one model's window is no mistake: it shrinks to fit that model."""
        for key in ("max_prompt_tokens", "delta_star"):
            if own.context_window and (size := getattr(own, key) or 0) > own.context_window:
                raise SettingError(
                    (*scope, key),
                    f"{size:,} is above this model's context_window of {own.context_window:,}. Lower it",
                )
        budget = own.max_prompt_tokens or self.max_prompt_tokens
        delta_star = own.delta_star or self.delta_star
        if delta_star and budget and delta_star > budget:
            raise SettingError(
                (*scope, "max_prompt_tokens" if scope and not own.delta_star else "delta_star"),
                f"delta_star ({delta_star:,}) is above max_prompt_tokens ({budget:,}), so no request could "
                "reach it. Lower delta_star, or raise max_prompt_tokens",
            )
        reach = delta_star or min(budget // 4 if budget else MAX_AUTO_DELTA_STAR, MAX_AUTO_DELTA_STAR)
        named = f"delta_star ({reach:,})" if delta_star else f"delta_star (auto, at most {reach:,} here)"
        self._check_shares(reach, f"{named} for {scope[1]}" if scope else named)

    def _check_shares(self, delta_star: int, named: str) -> None:
        asked = {
            name: size for name in SHARES if (size := getattr(getattr(self.policies, name), "max_tokens", 0))
        }
        if sum(asked.values()) > delta_star:
            parts = " + ".join(f"{name} {size:,}" for name, size in asked.items())
            raise SettingError(
                ("policies", max(asked, key=asked.__getitem__), "max_tokens"),
                f"the policies ask for {sum(asked.values()):,} tokens ({parts}), which cannot fit in {named}. "
                "Lower max_tokens, or raise delta_star",
            )
        room = asked.get("state_block", int(delta_star * PINNED_SHARE))
        if self.policies.state_block and self.fact_tokens > room:
            limit = (
                f"policies.state_block.max_tokens is {room:,}. Shorten them, or raise it"
                if "state_block" in asked
                else f"they may fill {room:,}, {PINNED_SHARE:.0%} of {named}. Shorten them, or raise delta_star"
            )
            raise SettingError(
                ("facts",), f"the pinned facts take about {self.fact_tokens:,} tokens, but {limit}"
            )

    @property
    def fact_tokens(self) -> int:
        """About how many tokens the pinned facts take in a state block."""
        return sum(estimate(entry(f"{key}: {text}", "app")) for key, text in self.facts.items())

    def for_model(self, model: str) -> ModelSettings:
        """The overrides under the longest name that matches."""
        name = model.lower()
        for pattern in sorted(self.models, key=len, reverse=True):
            if any(fnmatchcase(name, pattern.lower() + suffix) for suffix in ("", "[:@]*", "-20[0-9][0-9]*")):
                return self.models[pattern]
        return ModelSettings()
