"""Prices long chats on four workers that take turns and share nothing, against the bare client."""

from itertools import islice, pairwise

from benchmarks.datasets import longmemeval
from benchmarks.production.support import Result, call, workers
from tests.support.contract import count_tokens, history_key, items
from tests.support.provider import FakeProvider, history_items, request

CHATS = 2
SIZES = {"delta_star": 4_096, "max_prompt_tokens": 16_384}
CACHED, FRESH = 0.1, 1.25


def run(options):
    chats = [
        chat.messages for chat in islice(longmemeval(options.data), max(1, round(CHATS * options.scale)))
    ]
    for api, thinking in [("chat", False), ("messages", True)]:
        with (
            FakeProvider(thinking=thinking, window=SIZES["max_prompt_tokens"]) as provider,
            workers(4, provider, SIZES) as processes,
        ):
            for messages in chats:
                yield _replay(api, messages, provider, processes)


def _replay(api, messages, provider, processes):
    """The chat's own replies are played back. `warm` comes first, so that a lagging index saves nothing."""
    history, bare, cuts = [], [], 0
    provider.requests.clear()
    provider.refusals.clear()
    for turn, (question, answer) in enumerate(_exchanges(messages)):
        history.append(question)
        bare.append(request(api, list(history)))
        provider.responder = lambda _, answer=answer: answer["content"]
        sent = processes[turn % len(processes)].submit(call, api, history, warm=True).result()
        history += history_items(api, sent.response)
        cuts += bool(sent.cut)
    ratio = cost(api, [received.body for received in provider.requests]) / cost(api, bare)
    return Result(
        ratio <= 1 and not provider.refusals,
        f"{api}, {count_tokens(api, bare[-1]):,} tokens in {len(bare)} turns: {len(provider.refusals)} refused, "
        f"{cuts} cuts, cost {ratio:.2f} of the bare client's",
    )


def _exchanges(messages):
    return [
        pair
        for pair in pairwise(messages)
        if [one["role"] for one in pair if one["content"].strip()] == ["user", "assistant"]
    ]


def cost(api, bodies):
    """Whole leading messages equal to the previous request's are cached, and the rest is fresh."""
    total, previous = 0, []
    for body in bodies:
        sent = items(api, body)
        same = next(
            (at for at, pair in enumerate(zip(previous, sent, strict=False)) if pair[0] != pair[1]),
            len(previous),
        )
        cached = count_tokens(api, {**body, history_key(api): sent[:same]}) if same else 0
        total += CACHED * cached + FRESH * (count_tokens(api, body) - cached)
        previous = sent
    return total
