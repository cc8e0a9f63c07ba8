"""The settings, as checked values. `config_file` reads them from YAML."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ctxkeeper.facts import fact_text
from ctxkeeper.policies.compaction import Compaction
from ctxkeeper.policies.question_duplication import QuestionDuplication
from ctxkeeper.policies.recap import Recap
from ctxkeeper.policies.retrieval import Retrieval
from ctxkeeper.policies.state_block import StateBlock
from ctxkeeper.settings import AutoTokens, Settings

_Switch = BeforeValidator(lambda value: {} if value is True or value is None else value)


def _texts(facts: Any) -> Any:
    return (
        {key: fact_text(key, value) for key, value in facts.items()} if isinstance(facts, Mapping) else facts
    )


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
    delta_star: AutoTokens = None
    """The distance from the end of a request within which the model is trusted to use text."""
    max_prompt_tokens: AutoTokens = None
    """No request is larger than this."""
    store: str | None = Field(default=None, repr=False)
    """A `sqlite:///` or `postgresql://` URL. By default, bounded memory and nothing on disk."""
    facts: Annotated[dict[str, str], BeforeValidator(_texts)] = Field(default_factory=dict)
    """Pinned in every conversation."""
    models: dict[str, ModelSettings] = Field(default_factory=dict)
    """Overrides by model name. A name also matches its tags and dated versions, and may hold `*`."""
    policies: Policies = Field(default_factory=Policies)
    report_only: bool = False
    """Send every request as it came, and only report what would have changed."""

    @model_validator(mode="after")
    def _refuse_contradictions(self) -> Self:
        return self

    def for_model(self, model: str) -> ModelSettings:
        """The overrides under the longest name that matches."""
        name = model.lower()
        for pattern in sorted(self.models, key=len, reverse=True):
            if any(fnmatchcase(name, pattern.lower() + suffix) for suffix in ("", "[:@]*", "-20[0-9][0-9]*")):
                return self.models[pattern]
        return ModelSettings()
