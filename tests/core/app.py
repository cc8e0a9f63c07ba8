"""A small app that keeps its own history and resends all of it, as ctxkeeper's users do."""

import copy
import random

import ctxkeeper
from tests.support import contract
from tests.support.provider import (
    FakeProvider,
    Reply,
    ToolCall,
    history_items,
    request,
    resource,
    tool_results,
)

LEXICAL = {"retrieval": {"embedder": False}}
TIGHT = {"delta_star": 600, "max_prompt_tokens": 3000, "policies": LEXICAL}
VOCABULARY = """harbour lantern meadow copper violin pepper glacier ribbon canyon walnut marble thunder saddle orchard
compass velvet timber falcon basket engine window pebble anchor garden market winter bridge candle"""
WORDS = VOCABULARY.split()


def tight(**policies):
    return {**TIGHT, "policies": {**LEXICAL, **policies}}


def prose(words, seed=0):
    chosen = random.Random(seed).choices(WORDS, k=words)
    return " ".join(" ".join(chosen[at : at + 10]).capitalize() + "." for at in range(0, words, 10))


def user(text):
    return {"role": "user", "content": text}


class App:
    """With a running `provider`, requests go through the real SDK; without one, straight to the judge."""

    def __init__(self, api, config=TIGHT, *, provider=None, name="chat", keeper=None, system=None, **fields):
        self.api, self.config, self.name, self.system, self.fields = api, config, name, system, fields
        self.provider = provider or FakeProvider()
        self._over_http = provider is not None
        self.history, self.facts = [], None
        self.sent, self.reports = [], []
        self.use(keeper or ctxkeeper.Keeper(config))

    def use(self, keeper):
        self.keeper = keeper
        self._client = self._over_http and ctxkeeper.wrap(self.provider.client(self.api), keeper=keeper)

    def restart(self):
        self.use(ctxkeeper.Keeper(self.config))

    @property
    def last(self):
        return self.sent[-1]

    @property
    def report(self):
        return self.reports[-1]

    def body(self):
        if self.system and self.api == "messages":
            return request(self.api, self.history, system=self.system, **self.fields)
        opening = [{"role": "system", "content": self.system}] if self.system else []
        return request(self.api, opening + self.history, **self.fields)

    def send(self, reply="Noted.", *, keep=True):
        body = self.body()
        original = copy.deepcopy(body)
        if self._over_http:
            self.provider.script(reply)
            with ctxkeeper.conversation(self.name, facts=self.facts) as chat:
                response = resource(self._client, self.api).create(**body)
            report = chat.report
        else:
            prepared = self.keeper.prepare(body, self.api, conversation=self.name, facts=self.facts)
            response = self.provider.answer(
                self.api, copy.deepcopy(prepared.request), prepared.headers, reply
            )
            self.keeper.observe(prepared, response)
            report = prepared.report
        assert body == original, "the app's history was changed"
        self.sent.append(self.provider.last)
        self.reports.append(report)
        if keep:
            self.history += history_items(self.api, response)
        return self.last

    def say(self, text, reply="Noted."):
        self.history.append(user(text))
        return self.send(reply)

    def chat(self, turns, words=60):
        for _ in range(turns):
            seed = len(self.sent)
            self.say(prose(words // 3, seed), prose(words, -seed - 1))

    def calls(self, *calls):
        thinking = "Next step." if self.provider.thinking else None
        return Reply(tool_calls=[ToolCall(name, arguments) for name, arguments in calls], thinking=thinking)

    def answer(self, outputs, reply="Done."):
        """Send the results of the last reply's calls."""
        ids = [call.id for call in self.last.reply.tool_calls]
        self.history += tool_results(self.api, dict(zip(ids, outputs, strict=True)))
        return self.send(reply)

    def work(self, task, steps, words=150, tool="read"):
        """A tool loop, which ends in a reply to the user."""
        self.say(task, self.calls((tool, {"path": "file-0.txt"})))
        for step in range(1, steps + 1):
            following = self.calls((tool, {"path": f"file-{step}.txt"})) if step < steps else "All done."
            self.answer([prose(words, step)], following)

    def cuts(self):
        return [turn for turn, report in enumerate(self.reports) if report.cut]

    def prefix_breaks(self):
        pairs = enumerate(zip(self.sent, self.sent[1:], strict=False), 1)
        return [turn for turn, (one, other) in pairs if not contract.extends(self.api, one.body, other.body)]
