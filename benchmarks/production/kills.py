"""Kills a writer at random moments, and looks for every turn and pin that it had acknowledged."""

import json
import multiprocessing
import os
import random
import signal
import sqlite3
import tempfile
import time
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

import ctxkeeper
from benchmarks.production.support import Postgres, Result, prose
from ctxkeeper.facts import Pins
from ctxkeeper.store import open_store
from tests.support.provider import MODELS, FakeProvider, sdk_client

KILLS = 200
SESSIONS = 5
LONGEST_LIFE = 0.4  # seconds

# The writer is forked from a process that has imported everything, so that its short life is spent writing.
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(
    [__name__, "openai.resources.chat", "ctxkeeper.session", "ctxkeeper.store.urls"]
)


def run(options):
    kills = round(KILLS * options.scale)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "chats.db")
        yield check("SQLite", f"sqlite:///{file}", kills)
        with closing(sqlite3.connect(file)) as connection:
            (verdict,) = connection.execute("PRAGMA integrity_check").fetchone()
        yield Result(verdict == "ok", f"SQLite's integrity check afterwards: {verdict}")
    with Postgres() as server:
        yield check("PostgreSQL", server.url, kills)


def check(label, url, kills):
    rng, acknowledged, lost, torn, unopened, crashed = random.Random(0), set(), set(), 0, 0, 0
    with FakeProvider(keep=1) as provider:
        for life in range(kills):
            heard, status = _live_and_die(url, provider.url, life, rng)
            acknowledged |= heard
            crashed += status != -signal.SIGKILL
            try:
                stored, is_whole = _stored(url)
            except ctxkeeper.StoreError:
                unopened += 1
                continue
            lost |= acknowledged - stored
            torn += not is_whole
    turns = sum(mark.startswith("turn") for mark in acknowledged)
    return Result(
        turns > 0 and not (lost or torn or unopened or crashed),
        f"{label}, {kills} kills: {len(lost)} lost of {turns:,} acknowledged turns and {len(acknowledged) - turns:,} "
        f"pins, {torn} torn histories, {unopened} failures to open, {crashed} writers that failed by themselves",
    )


def _live_and_die(url, provider_url, life, rng):
    """Most writers are killed after their first turn; one in five while it starts, and opens the store."""
    inbox, outbox = _processes.Pipe(duplex=False)
    writer = _processes.Process(target=_write, args=(url, provider_url, life, outbox))
    writer.start()
    outbox.close()
    heard = set()
    with inbox, suppress(EOFError):
        while life % 5 and len(heard) < 2:
            heard.add(inbox.recv())
        time.sleep(rng.uniform(0, LONGEST_LIFE))
        os.kill(writer.pid, signal.SIGKILL)
        while True:
            heard.add(inbox.recv())
    writer.join()
    return heard, writer.exitcode


def _write(url, provider_url, life, outbox):
    config = {"store": url, "policies": {"retrieval": {"embedder": False}}}
    client = ctxkeeper.wrap(sdk_client(provider_url, "chat"), config)
    for number in count():
        session = ctxkeeper.ChatSession(client, MODELS["chat"], id=f"session {life // 4}/{number % SESSIONS}")
        session.pin(f"pin {life}.{number}", prose(number, 5))
        outbox.send(f"pin {life}.{number}")
        if not session.send(f"turn {life}.{number}\n{prose(number, 300)}").saved:
            return
        outbox.send(f"turn {life}.{number}")


def _stored(url):
    """The marks of all turns and pins, read through a new connection, and whether every turn is whole."""
    marks, is_whole = set(), True
    with closing(open_store(url)) as store:
        for listing in store.conversations():
            history = [json.loads(item) for item in store.history(listing.name)]
            is_whole &= [item["role"] for item in history] == ["user", "assistant"] * (len(history) // 2)
            marks.update(item["content"].partition("\n")[0] for item in history[::2])
            marks.update(Pins.load(store.find(listing.name).pins).pinned)
    return marks, is_whole
