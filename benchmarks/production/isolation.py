"""Interleaves conversations over four processes on PostgreSQL, and looks for each one's secret in the others."""

import random
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from benchmarks.production.support import Postgres, Result, call, prose, workers
from ctxkeeper.rewriting.rewriter import LOST
from tests.support.contract import APIS, extends
from tests.support.provider import FakeProvider, history_items

CONVERSATIONS = 1_000
TURNS = 10
SIZES = {"delta_star": 400, "max_prompt_tokens": 1_200}
# Where the secret is, and whether the conversation has a name. Pins need one; `facts=` does not.
KINDS = [(place, named) for place in ("message", "system", "facts") for named in (True, False)] + [
    ("pin", True)
]
_SECRET = re.compile(r"SECRET-(\d+)-")


@dataclass
class Chat:
    """All chats of one API say the same, but for the secret: the hardest case for telling them apart."""

    number: int
    history: list = field(default_factory=list)
    previous: dict | None = None

    def __post_init__(self):
        self.api = APIS[self.number % len(APIS)]
        self.place, self.is_named = KINDS[self.number % len(KINDS)]
        self.secret = f"My locker code is SECRET-{self.number}-X."

    def arguments(self, turn):
        text = "Hi" if turn == 0 else f"{prose(turn, 100)} What is my locker code?"
        if (self.place, turn) == ("message", 2):
            text = f"{self.secret} {text}"
        self.history.append({"role": "user", "content": text})
        system = f"You are a concierge. {self.secret if self.place == 'system' else ''}"
        arguments = {
            "history": self.history,
            "name": f"chat {self.number}" if self.is_named else None,
            "facts": {"locker": self.secret} if self.place == "facts" else None,
            "pin": ("locker", self.secret) if (self.place, turn) == ("pin", 0) else None,
            "extra_headers": {"x-chat": str(self.number)},
        }
        if self.api == "chat":
            return {**arguments, "history": [{"role": "system", "content": system}, *self.history]}
        return {**arguments, "system" if self.api == "messages" else "instructions": system}


def run(options):
    chats = [Chat(number) for number in range(round(CONVERSATIONS * options.scale))]
    rng, tally, arrived = random.Random(0), Counter(), {}

    def answer(received):
        arrived[int(received.headers["x-chat"])] = received
        return "Noted."

    with (
        Postgres() as server,
        FakeProvider(responder=answer, keep=1, window=SIZES["max_prompt_tokens"]) as provider,
        workers(4, provider, {**SIZES, "store": server.url}) as processes,
        ThreadPoolExecutor(8) as threads,
    ):

        def take_turn(chat, turn, process):
            sent = process.submit(call, chat.api, **chat.arguments(turn)).result()
            chat.history += history_items(chat.api, sent.response)
            return _judge(chat, turn, sent, arrived.pop(chat.number))

        for turn in range(TURNS):
            rng.shuffle(chats)
            chosen = rng.choices(processes, k=len(chats))
            tally += sum(threads.map(take_turn, chats, [turn] * len(chats), chosen), Counter())
    yield Result(
        tally["cuts"] > 0 and not (tally["leaks"] or tally["breaks"] or tally["absent"] or provider.refusals),
        f"{len(chats):,} conversations, {tally['requests']:,} requests, {tally['cuts']:,} cuts: "
        f"{tally['leaks']} with another's secret, {tally['absent']} without their own, "
        f"{len(provider.refusals)} refused, {tally['breaks']} prefix breaks outside cuts, "
        f"{tally['lost']} cuts for a lost journal, {tally['degraded']} degraded",
    )


def _judge(chat, turn, sent, received):
    owners = set(map(int, _SECRET.findall(str(received.body))))
    is_break = chat.previous is not None and not extends(chat.api, chat.previous, received.body)
    chat.previous = received.body
    return Counter(
        requests=1,
        cuts=bool(sent.cut),
        lost=sent.cut == LOST,
        leaks=bool(owners - {chat.number}),
        absent=turn >= 2 and chat.number not in owners,
        breaks=is_break and not sent.cut,
        degraded=bool(sent.degraded),
    )
