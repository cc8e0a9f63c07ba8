"""Stops the database, fills the disk and breaks the embedder in the middle of a chat, and then mends them."""

import json
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

import ctxkeeper
from benchmarks.production.support import ROOT, Postgres, Result, prose, quieten
from ctxkeeper.retrieval import backends
from ctxkeeper.retrieval.choices import DEFAULT_EMBEDDER
from tests.support.provider import MODELS, FakeProvider, history_items, request, resource

API = "messages"  # with signed thinking, the strictest about a changed prefix
SIZES = {"delta_star": 600, "max_prompt_tokens": 3_000}
TURNS = 30  # before, during and after; each stretch holds a cut
PAUSE = 0.1  # stands for the replies; with none, the index falls behind, and reports say so
PIN = "The locker code is 4821."


def run(_):
    with Postgres() as server:
        yield check("PostgreSQL stopped", server.url, server.stop, server.start)
    yield _on_a_small_disk()
    with tempfile.TemporaryDirectory() as folder:
        embedder = BreakableEmbedder()
        yield check(
            "embedder failing", f"sqlite:///{folder}/chats.db", embedder.toggle, embedder.toggle, embedder
        )


class BreakableEmbedder:
    def __init__(self):
        self._embed = backends.open_onnx(*backends.fetch_onnx(DEFAULT_EMBEDDER))
        self._is_broken = False

    def toggle(self):
        self._is_broken = not self._is_broken

    def __call__(self, texts):
        if self._is_broken:
            raise RuntimeError("out of order")
        return self._embed(texts)


def check(label, url, cause, mend, embedder=DEFAULT_EMBEDDER):
    """Runs a wrapped chat and a session side by side. The provider refuses any request over the budget."""
    quieten()
    config = {**SIZES, "store": url, "policies": {"retrieval": {"embedder": embedder}}}
    with FakeProvider(thinking=True, window=SIZES["max_prompt_tokens"]) as provider:
        client, history = ctxkeeper.wrap(provider.client(API), config), []
        session = ctxkeeper.ChatSession(client, MODELS[API], id="session")
        for name in ("wrapped", "session"):
            session.keeper.pin(name, "locker", PIN)

        def stretch():
            """For each turn, whether the wrapped call was degraded, and whether the session's was unsaved."""
            degraded, unsaved = [], []
            for _ in range(TURNS):
                text = prose(len(history), 100)
                history.append({"role": "user", "content": text})
                with ctxkeeper.conversation("wrapped") as chat:
                    history.extend(history_items(API, resource(client, API).create(**request(API, history))))
                degraded.append(bool(chat.report.degraded))
                unsaved.append(not session.send(text).saved)
                time.sleep(PAUSE)
            return degraded, unsaved

        stretch()
        cause()
        degraded, unsaved = map(sum, stretch())
        mend()
        still_degraded, still_unsaved = stretch()
        resumed = ctxkeeper.ChatSession(provider.client(API), MODELS[API], id="session", config=config)
    stored = len(resumed.history) // 2
    unpinned = sum(PIN not in received.text for received in provider.requests)
    # The first call afterwards may report a background write that failed before the mend.
    has_recovered = not any(still_degraded[1:] + still_unsaved) and stored == 3 * TURNS
    return Result(
        degraded > 0
        and (unsaved > 0 or callable(embedder))
        and has_recovered
        and not (provider.refusals or unpinned),
        f"{label}: {len(provider.refusals)} of {len(provider.requests)} requests invalid or over budget, {unpinned} "
        f"without the pin. During: {degraded} of {TURNS} wrapped calls degraded, {unsaved} session turns said "
        f"unsaved. After: {sum(still_degraded)} and {sum(still_unsaved)}; {stored} of {3 * TURNS} turns stored",
    )


def _on_a_small_disk():
    """Runs this module with a 16 MB file system of its own, which needs Linux but not root."""
    script = 'mount -t tmpfs -o size=16m tmpfs "$1" && exec "$0" -m benchmarks.production.faults "$1"'
    with tempfile.TemporaryDirectory() as folder:
        command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, sys.executable, folder]
        return Result(*json.loads(subprocess.check_output(command, cwd=ROOT)))


def _check_full_disk(folder):
    ballast = folder / "ballast"

    def fill():
        with closing(sqlite3.connect(folder / "chats.db")) as connection:
            connection.execute(
                "PRAGMA wal_checkpoint(TRUNCATE)"
            )  # or the log's spare room would hide the fault
        with suppress(OSError):
            ballast.write_bytes(bytes(17 * 2**20))

    return check("disk full", f"sqlite:///{folder}/chats.db", fill, ballast.unlink)


if __name__ == "__main__":
    print(json.dumps(_check_full_disk(Path(sys.argv[1]))))
