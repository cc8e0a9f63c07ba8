"""What the checks share: a server of their own, worker processes, and made-up chat."""

import logging
import multiprocessing
import random
import subprocess
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

import ctxkeeper
from tests.support.provider import request, resource, sdk_client

ROOT = Path(__file__).parents[2]
_WORDS = (
    "harbour lantern orchard violin glacier saddle pepper comet marble thistle canyon ferry invoice garden "
    "ticket ladder winter kitchen river engine letter market window forest doctor museum bridge candle"
)


class Result(NamedTuple):
    passed: bool
    text: str


class Postgres:
    """A throwaway server, which a check may stop and start again."""

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory()
        self.url = self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self._folder.cleanup()

    def start(self):
        return self._run("start")

    def stop(self):
        self._run("stop")

    def _run(self, action):
        return subprocess.check_output([ROOT / ".ci/postgres", action, self._folder.name], text=True).strip()


def prose(seed, words):
    chosen = random.Random(seed).choices(_WORDS.split(), k=words)
    return " ".join(" ".join(chosen[at : at + 12]).capitalize() + "." for at in range(0, words, 12))


def quieten():
    """The checks read reports, so the log's warnings would only repeat them."""
    logging.getLogger("ctxkeeper").setLevel(logging.ERROR)


@contextmanager
def workers(count, provider, config):
    """Separate processes, each with a Keeper of its own. Submit `call` to one."""
    spawn = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        yield [
            stack.enter_context(ProcessPoolExecutor(1, spawn, _start_worker, (provider.url, config)))
            for _ in range(count)
        ]


_worker = {}


def _start_worker(provider_url, config):
    quieten()
    keeper = ctxkeeper.Keeper(config)
    _worker.update(
        keeper=keeper, client=cache(lambda api: ctxkeeper.wrap(sdk_client(provider_url, api), keeper=keeper))
    )


class Sent(NamedTuple):
    response: dict
    cut: str | None
    degraded: tuple


def call(api, history, *, name=None, facts=None, pin=None, warm=False, **fields):
    """One request through this worker's wrapped client."""
    body = request(api, history, **fields)
    if warm:
        _worker["keeper"].warm(body, api, conversation=name)
    with ctxkeeper.conversation(name, facts) as chat:
        if pin:
            chat.pin(*pin)
        response = resource(_worker["client"](api), api).create(**body)
    return Sent(response.to_dict(), chat.report.cut, chat.report.degraded)
