"""Every kind of client and style of call reaches the provider rewritten once, and has its usage read."""

import asyncio

import anthropic
import openai
import pytest
from openai import providers

import ctxkeeper
from tests.clients.app import (
    CONFIG,
    FACT,
    ask,
    done,
    each,
    each_api,
    each_mode,
    entered,
    in_a_loop,
    reply_text,
    streamed_text,
    text_in,
    user,
)
from tests.support.provider import DEFAULT_TEXT, request, resource


class WatchedKeeper(ctxkeeper.Keeper):
    def __init__(self):
        self.reports, self.observed = [], []
        super().__init__(CONFIG, on_report=self.reports.append)

    def observe(self, prepared, response):
        self.observed.append(response if isinstance(response, dict) else response.model_dump(warnings=False))
        super().observe(prepared, response)

    def prompt_sizes(self):
        usages = [(seen.get("response") or seen.get("message") or seen)["usage"] for seen in self.observed]
        return [size for usage in usages if (size := usage.get("prompt_tokens") or usage.get("input_tokens"))]


def streaming(api):
    return {"stream_options": {"include_usage": True}} if api == "chat" else {}


async def plain(client, api, body):
    return reply_text(api, await done(resource(client, api).create(**body)))


async def parsed(client, api, body):
    return reply_text(api, await done(resource(client, api).parse(**body)))


async def streamed(client, api, body):
    return await streamed_text(
        await done(resource(client, api).create(**body, stream=True, **streaming(api)))
    )


async def stream_helper(client, api, body):
    final = {"chat": "completion", "responses": "response", "messages": "message"}[api]
    async with entered(resource(client, api).stream(**body, **streaming(api))) as stream:
        return reply_text(api, await done(getattr(stream, f"get_final_{final}")()))


async def raw(client, api, body):
    response = await done(resource(client, api).with_raw_response.create(**body))
    return reply_text(api, await done(response.parse()))


async def raw_streamed(client, api, body):
    response = await done(
        resource(client, api).with_raw_response.create(**body, stream=True, **streaming(api))
    )
    return await streamed_text(await done(response.parse()))


async def unread(client, api, body):
    async with entered(resource(client, api).with_streaming_response.create(**body)) as response:
        return reply_text(api, await done(response.parse()))


async def lines(client, api, body):
    manager = resource(client, api).with_streaming_response.create(**body, stream=True, **streaming(api))
    async with entered(manager) as response:
        text = "".join([line async for line in each(response.iter_lines())])
    return " ".join(word for word in DEFAULT_TEXT.split() if word in text)


async def with_options(client, api, body):
    return await plain(client.with_options(timeout=5).copy(max_retries=1), api, body)


async def beta(client, api, body):
    return await plain(client.beta, api, body)


async def history_from_a_generator(client, api, body):
    return await plain(client, api, {k: iter(v) if isinstance(v, list) else v for k, v in body.items()})


async def history_in_extra_body(client, api, body):
    decoy = request(api, [user("Overwritten")])
    return await plain(client, api, {**decoy, "extra_body": body})


STYLES = [
    *(plain, parsed, streamed, stream_helper, raw, raw_streamed, unread, lines),
    *(with_options, beta, history_from_a_generator, history_in_extra_body),
]


async def check(provider, client, api, style):
    keeper = WatchedKeeper()
    assert await style(ctxkeeper.wrap(client, keeper=keeper), api, request(api, [user()])) == DEFAULT_TEXT
    assert provider.last.text.count(FACT) == provider.last.text.count(user()["content"]) == 1
    assert len(keeper.reports) == 1
    assert keeper.prompt_sizes() == [provider.last.tokens]


@pytest.mark.parametrize("style", STYLES)
@each_mode
@each_api
@in_a_loop
async def test_call_style(provider, api, asynchronous, style):
    await check(provider, provider.client(api, asynchronous=asynchronous), api, style)
    assert len(provider.requests) == 1


# Each has made-up credentials, so that no SDK goes looking for real ones.
AWS = {"aws_access_key": "id", "aws_secret_key": "secret", "aws_region": "us-east-1"}
CLAUDE_CLOUDS = {
    "AnthropicBedrock": AWS,
    "AnthropicBedrockMantle": AWS,
    "AnthropicAWS": {**AWS, "workspace_id": "w"},
    "AnthropicFoundry": {"api_key": "key"},
    "AnthropicVertex": {"access_token": "token", "region": "global", "project_id": "p"},
    "AnthropicGoogleCloud": {"token_provider": lambda: "token", "project": "p", "workspace_id": "w"},
}
OPENAI_CLOUDS = {
    "azure": lambda url: (
        "AzureOpenAI",
        {"azure_endpoint": url, "api_key": "key", "api_version": "2026-01-01"},
    ),
    "bedrock": lambda url: ("BedrockOpenAI", {"base_url": url, "api_key": "key", "aws_region": "us-east-1"}),
    "bedrock-signed": lambda url: (
        "OpenAI",
        {
            "provider": providers.bedrock(
                base_url=url, region="us-east-1", access_key_id="a", secret_access_key="s"
            )
        },
    ),
    "vertex": lambda url: (
        "OpenAI",
        {"provider": providers.vertex(base_url=url, token_provider=lambda: "token")},
    ),
}


def cloud_client(sdk, name, asynchronous, options):
    http = (sdk.DefaultAsyncHttpxClient if asynchronous else sdk.DefaultHttpxClient)(
        verify=False, trust_env=False
    )
    return getattr(sdk, "Async" * asynchronous + name)(**options, http_client=http, max_retries=0)


@pytest.mark.parametrize("name", CLAUDE_CLOUDS)
@each_mode
@in_a_loop
async def test_claude_on_a_cloud(provider, name, asynchronous):
    client = cloud_client(anthropic, name, asynchronous, {**CLAUDE_CLOUDS[name], "base_url": provider.url})
    for style in STYLES:
        await check(provider, client, "messages", style)


@pytest.mark.parametrize("cloud", OPENAI_CLOUDS)
@each_mode
@in_a_loop
async def test_openai_on_a_cloud(provider, cloud, asynchronous):
    name, options = OPENAI_CLOUDS[cloud](provider.url)
    client = cloud_client(openai, name, asynchronous, options)
    for api in ["responses"] if cloud == "vertex" else ["chat", "responses"]:
        for style in STYLES:
            await check(provider, client, api, style)


@each_mode
@each_api
@in_a_loop
async def test_usage_is_read_from_a_compressed_stream_in_tiny_pieces(provider, api, asynchronous):
    provider.trickle = True
    await check(provider, provider.client(api, asynchronous=asynchronous), api, streamed)


@each_api
@in_a_loop
async def test_a_failure_to_read_usage_does_not_cost_the_app_its_reply(provider, api, caplog):
    class Broken(ctxkeeper.Keeper):
        def observe(self, prepared, response):
            raise OSError("private text")

    client = ctxkeeper.wrap(provider.client(api), keeper=Broken(CONFIG))
    assert await ask(client, api) == await ask(client, api, stream=True) == DEFAULT_TEXT
    assert "OSError" in caplog.text
    assert "private text" not in caplog.text


@each_api
def test_a_sync_stream_outlives_an_event_loop_in_which_it_was_begun(provider, api):
    provider.trickle = True
    client = ctxkeeper.wrap(provider.client(api), CONFIG)

    async def begin():
        events = iter(resource(client, api).create(**request(api, [user()]), stream=True))
        return next(events), events

    first, rest = asyncio.run(begin())
    assert "".join(map(text_in, [first, *rest])) == DEFAULT_TEXT
