"""A small app for these tests. It is written with coroutines, and drives sync and async clients alike."""

import asyncio
import functools
import inspect
from contextlib import asynccontextmanager

import pytest

import ctxkeeper
from tests.support.contract import APIS
from tests.support.provider import history_items, request, resource

FACT = "Quote all prices in euros."
CONFIG = {"delta_star": 600, "facts": {"currency": FACT}, "policies": {"retrieval": False}}

each_api = pytest.mark.parametrize("api", APIS)
each_mode = pytest.mark.parametrize("asynchronous", [False, True], ids=["sync", "async"])


def in_a_loop(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        asyncio.run(test(*args, **kwargs))

    return run


def wrapped(provider, api, asynchronous=False, *, reports=None, max_retries=0, **settings):
    client = provider.client(api, asynchronous=asynchronous, max_retries=max_retries)
    return ctxkeeper.wrap(
        client, {**CONFIG, **settings}, on_report=None if reports is None else reports.append
    )


def user(text="What does it cost?"):
    return {"role": "user", "content": text}


def long_history(turns, topic="garden"):
    """About 150 tokens a turn, and then a question."""
    history = []
    for turn in range(turns):
        answer = " ".join(
            f"Row {turn} of the {topic} has {plant} plants in bed {plant + 3}." for plant in range(9)
        )
        history += [user(f"What grows in row {turn}?"), {"role": "assistant", "content": answer}]
    return [*history, user()]


async def done(result):
    return await result if inspect.isawaitable(result) else result


async def each(stream):
    if hasattr(stream, "__aiter__"):
        async for event in stream:
            yield event
    else:
        for event in stream:
            yield event


@asynccontextmanager
async def entered(manager):
    if hasattr(manager, "__aenter__"):
        async with manager as inside:
            yield inside
    else:
        with manager as inside:
            yield inside


def text_in(event):
    """The text that one stream event adds."""
    if hasattr(event, "choices"):
        return "".join(choice.delta.content or "" for choice in event.choices)
    if event.type == "response.output_text.delta":
        return event.delta
    return getattr(event.delta, "text", "") if event.type == "content_block_delta" else ""


async def streamed_text(stream):
    return "".join([text_in(event) async for event in each(stream)])


def reply_text(api, reply):
    if api == "chat":
        return reply.choices[0].message.content
    return (reply.output[-1] if api == "responses" else reply).content[-1].text


async def create(client, api, history=None, **fields):
    return await done(resource(client, api).create(**request(api, history or [user()], **fields)))


async def ask(client, api, history=None, *, stream=False, **fields):
    """The text of the reply."""
    if stream:
        return await streamed_text(await create(client, api, history, stream=True, **fields))
    return reply_text(api, await create(client, api, history, **fields))


async def take_turn(client, api, history, text, **fields):
    history.append(user(text))
    history += history_items(api, await create(client, api, history, **fields))
