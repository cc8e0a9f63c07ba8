"""Follows one process's resident memory through many short conversations on the default store."""

import os
from pathlib import Path

from benchmarks.production.support import Result, call, prose, workers
from tests.support.provider import FakeProvider, history_items

CONVERSATIONS = 10_000
TURNS = 3
READINGS = 5
FLAT = 0.03  # growth over the last two fifths, as a share of the whole


def run(options):
    step = round(CONVERSATIONS * options.scale / READINGS)
    with FakeProvider(keep=1) as provider, workers(1, provider, None) as (process,):
        sizes = [
            process.submit(_converse, range(at * step, (at + 1) * step)).result() for at in range(READINGS)
        ]
    readings = ", ".join(f"{size:.0f} MB at {(at + 1) * step:,}" for at, size in enumerate(sizes))
    yield Result(
        sizes[-1] <= sizes[-3] * (1 + FLAT), f"conversations of {TURNS} turns, half of them named: {readings}"
    )


def _converse(numbers):
    for number in numbers:
        history = []
        for turn in range(TURNS):
            history.append({"role": "user", "content": prose(f"{number}.{turn}", 50)})
            sent = call("chat", history, name=f"chat {number}" if number % 2 else None)
            history += history_items("chat", sent.response)
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6
