"""Writes a probe as a request, sends it through the user's SDK client, and reads the answer."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import anthropic
import openai

from ctxkeeper.calibration.scenes import SYSTEM
from ctxkeeper.calibration.tasks import Exchange
from ctxkeeper.context import bypass
from ctxkeeper.errors import ConfigError, CtxKeeperError
from ctxkeeper.formats import Api, format_of
from ctxkeeper.formats.json import Json, field
from ctxkeeper.formats.replies import Ending, ending_of, has_reasoning, reply_text
from ctxkeeper.providers.refusals import Overflow, diagnose

_RETRIES = 6  # by the SDK, which waits as long as the server asks

_MAY_REASON = re.compile(r"gpt-[5-9]|gpt-oss|claude|(^|/)o\d(-|$)", re.IGNORECASE)
_TAKES_BREAKPOINT = re.compile(r"gpt-(5\.[6-9]|[6-9])", re.IGNORECASE)
_REMEDIES = {
    401: "Check the API key; with --base-url, name its variable in --api-key-env.",
    403: "Check that the key may use this model.",
    404: "Check the model's name, the base URL and the API.",
}


class CalibrationError(CtxKeeperError):
    """A calibration cannot go on. The answers so far are saved, and the same call resumes it."""


@dataclass(frozen=True)
class Usage:
    prompt: int = 0  # 0 if the server does not say
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0


@dataclass(frozen=True)
class Answer:
    text: str = ""
    usage: Usage = Usage()
    error: str | None = None  # why there is nothing to grade
    starved: bool = False  # reasoning used up the reply's allowance


class Endpoint:
    def __init__(self, client: Any, model: str, api: Api | None = None) -> None:
        is_openai = isinstance(client, openai.OpenAI)
        if hasattr(client, "__aenter__") or not (is_openai or hasattr(client, "messages")):
            raise ConfigError("Calibration needs a sync OpenAI or Anthropic client.")
        self.api: Api = api or ("chat" if is_openai else "messages")
        self._format = format_of(self.api)
        if is_openai == (self.api == "messages"):
            raise ConfigError(f"This client does not speak the {self.api} API. Leave `api` out.")
        self.client = client.with_options(max_retries=max(client.max_retries, _RETRIES))
        self.model = model
        self.server = f"{client.base_url.netloc.decode()}{client.base_url.path}"  # without any password
        self.may_reason = bool(_MAY_REASON.search(model))

    def request(self, shared: Sequence[Exchange], own: Sequence[Exchange], question: str) -> Json:
        """A conversation that ends in the question. `shared` is the part for the provider to cache."""
        message = self._format.message
        turns = [
            message(*said)
            for pair in (*shared, *own)
            for said in zip(("user", "assistant"), pair, strict=True)
        ]
        if shared and (marker := self._cache_marker()):
            last_user = 2 * len(shared) - 2
            turns[last_user] = self._format.with_marker(turns[last_user], marker)
        turns.append(message("user", question))
        if self.api == "responses":  # llama.cpp refuses an assistant's message without its type
            turns = [{"type": "message", **turn} for turn in turns]
        if self.api == "messages":
            return {"model": self.model, "system": SYSTEM, "messages": turns}
        return {"model": self.model, self._format.history_key: [message("system", SYSTEM), *turns]}

    def _cache_marker(self) -> Json | None:
        if self.api == "messages":
            return {"cache_control": {"type": "ephemeral"}}
        # Left alone, these models cache only up to the question, which no other probe shares.
        return (
            {"prompt_cache_breakpoint": {"mode": "explicit"}} if _TAKES_BREAKPOINT.match(self.model) else None
        )

    def metadata(self, path: str, body: Json | None) -> Json:
        """What the server says at a path beside its API, if anything. This costs nothing."""
        url = str(self.client.base_url).rstrip("/").removesuffix("/v1") + path
        brief = self.client.with_options(max_retries=0, timeout=10)
        try:
            reply = brief.post(url, body=body, cast_to=object) if body else brief.get(url, cast_to=object)
        except (openai.APITimeoutError, anthropic.APITimeoutError):
            return {}
        except (openai.APIConnectionError, anthropic.APIConnectionError):
            raise CalibrationError(
                f"Cannot reach {self.server}. Check that it is running, and the base URL."
            ) from None
        except (openai.APIError, anthropic.APIError, ValueError):
            return {}
        return reply if isinstance(reply, dict) else {}

    def send(self, request: Json, reply_tokens: int) -> Answer:
        """Raises CalibrationError for a refusal that every other probe would meet too."""
        try:
            with bypass():
                response = self._create(request, reply_tokens)
        except (openai.APIStatusError, anthropic.APIStatusError) as error:
            # The server's own words may quote the prompt or the key.
            problem = f"HTTP {error.status_code}"
            if error.status_code in _REMEDIES:
                raise CalibrationError(
                    f"The server answered {problem}. {_REMEDIES[error.status_code]}"
                ) from None
            if error.status_code != 429 and isinstance(diagnose(error.message), Overflow):
                raise CalibrationError(
                    "The prompt is too long for the server. Use a smaller context."
                ) from None
            codes = (getattr(error, name, None) for name in ("code", "type", "param"))
            named = [code for code in codes if isinstance(code, str) and re.fullmatch(r"[a-z_]{1,40}", code)]
            return Answer(error=", ".join(dict.fromkeys([problem, *named])))
        except (openai.APIError, anthropic.APIError):
            return Answer(error="no connection to the server")
        except ValueError:
            return Answer(error="the reply is not JSON")
        return self._read(response)

    def _create(self, request: Json, reply_tokens: int) -> Any:
        # Reasoning models refuse a temperature, and local servers would otherwise sample freely.
        steady = {} if self.may_reason else {"temperature": 0}
        if self.api == "messages":
            return self.client.messages.create(**request, max_tokens=reply_tokens, extra_body=steady)
        if self.api == "responses":
            return self.client.responses.create(
                **request, **steady, max_output_tokens=reply_tokens, store=False
            )
        limit = "max_completion_tokens" if self.may_reason else "max_tokens"
        return self.client.chat.completions.create(**request, **steady, **{limit: reply_tokens})

    def _read(self, response: Any) -> Answer:
        whole, ending = reply_text(self.api, response), ending_of(self.api, response)
        text = whole.rpartition("</think>")[2].partition("<think>")[0].strip()
        usage = self._usage(response)
        reasoned = has_reasoning(self.api, response) or "think>" in whole
        if ending is Ending.REPLY_LIMIT and (reasoned or not text):
            return Answer(text, usage, "reasoning used up the reply", starved=True)
        if ending is Ending.FILTERED or not text:
            return Answer(text, usage, "the reply was filtered or empty")
        return Answer(text, usage)

    def _usage(self, response: Any) -> Usage:
        usage = field(response, "usage")
        details = field(usage, "prompt_tokens_details") or field(usage, "input_tokens_details")
        return Usage(
            prompt=self._format.prompt_tokens(response) or 0,
            cache_read=field(details, "cached_tokens") or field(usage, "cache_read_input_tokens") or 0,
            cache_write=field(details, "cache_write_tokens")
            or field(usage, "cache_creation_input_tokens")
            or 0,
            output=field(usage, "completion_tokens") or field(usage, "output_tokens") or 0,
        )
