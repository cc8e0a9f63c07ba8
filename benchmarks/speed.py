"""The time and memory that one turn adds, as ratios to LangChain's `trim_messages` in the same run.

python -m benchmarks.speed [--only targets|wide]
"""

import argparse
import ctypes
import gc
import json
import logging
import resource
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import tiktoken
from langchain_core.messages import trim_messages

from benchmarks import speed_wide
from benchmarks.synthetic import MODEL, chat, timed
from ctxkeeper import Keeper

TURNS = 60
PAUSE = 0.1  # the model's reply takes far longer, and our indexing goes on meanwhile


def budget(tokens):
    return min(tokens // 2, 500_000)


def as_a_turn(work, request, pause=PAUSE):
    """Both sides are timed as in a web app, on a request parsed afresh."""
    time.sleep(pause)
    return timed(work, json.loads(json.dumps(request)))


def exact_count(messages):
    encode = tiktoken.get_encoding("o200k_base").encode_ordinary
    return sum(len(encode(message.content)) + 3 for message in messages)


def trimming(tokens, counter, pause=PAUSE):
    """Median seconds for LangChain to halve a history of that size."""
    history = chat(tokens)
    options = {
        "max_tokens": budget(tokens),
        "token_counter": counter,
        "include_system": True,
        "start_on": "human",
    }
    return median(
        as_a_turn(partial(trim_messages, **options), history, pause)
        for _ in range(7 if tokens > 200_000 else 31)
    )


def resident():
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or memory that was freed earlier would hide what is used now
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def turns(tokens, pause=PAUSE):
    """Seconds for the first sight of a history and for a further turn, and the megabytes that it holds."""
    warm_up = Keeper({"delta_star": 500})  # loads the embedder, the vocabulary and every module
    for step in (warm_up.warm, warm_up.prepare):
        step({"model": MODEL, "messages": chat(3_000, seed=1)})
    messages = chat(tokens + TURNS * 220)
    end = len(messages) - 2 * TURNS
    keeper = Keeper({"max_prompt_tokens": budget(tokens)})
    before = resident()
    first = timed(keeper.prepare, {"model": MODEL, "messages": messages[:end]})
    keeper.warm({"model": MODEL, "messages": messages[:end]})
    held = resident() - before
    requests = (
        {"model": MODEL, "messages": messages[:length]} for length in range(end + 2, len(messages) + 1, 2)
    )
    seconds = [as_a_turn(keeper.prepare, request, pause) for request in requests]
    return first, median(seconds), held


def in_a_new_process(work, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def process(*arguments):
    def run():
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    return median(timed(run) for _ in range(7))


def targets(with_10m):
    def row(case, ours, theirs, peer, target, unit=1000, name="ms"):
        cells = [
            case,
            f"{ours * unit:,.1f} {name}",
            f"{theirs * unit:,.1f} {name}, {peer}",
            f"{ours / theirs:.2f}",
            target,
        ]
        print("| " + " | ".join(cells) + " |", flush=True)

    print("| Case | ctxkeeper | Against | Ratio | Target |\n|---|---|---|---|---|")
    for tokens, target in [(10_000, "≤ 1"), (100_000, "≤ 0.1")]:
        for case, pause in [(f"One more turn at {tokens // 1000}K", PAUSE), ("The same, with no pause", 0)]:
            _, turn, _ = in_a_new_process(turns, tokens, pause)
            row(case, turn, trimming(tokens, exact_count, pause), "exact count", target)
    first, turn, held = in_a_new_process(turns, 1_000_000)
    row(
        "One more turn at 1M",
        turn,
        trimming(1_000_000, "approximate"),
        "approximate count",
        "≤ 0.25",
    )
    copies = [json.loads(json.dumps(chat(1_000_000))) for _ in range(2)]
    row(
        "The same",
        turn,
        median(timed(copies[0].__eq__, copies[1]) for _ in range(9)),
        "comparing two copies",
        "floor",
    )
    row("First sight of 1M", first, trimming(1_000_000, exact_count), "exact count", "≤ 3")
    langchain = process("-c", "import langchain.agents.middleware")
    row(
        "`import ctxkeeper`",
        process("-c", "import ctxkeeper"),
        langchain,
        "importing the middleware",
        "≤ 0.25",
    )
    row(
        "`ctxkeeper --help`",
        process("-m", "ctxkeeper", "--help"),
        langchain,
        "importing the middleware",
        "≤ 0.25",
    )
    row("Memory for 1M", held, 100, "the limit", "≤ 1", 1, "MB")
    if with_10m:
        _, larger_turn, larger_held = in_a_new_process(turns, 10_000_000)
        row("One more turn at 10M", larger_turn, turn, "at 1M", "≤ 12")
        row("Memory for 10M", larger_held, held, "for 1M", "≤ 12", 1, "MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["targets", "wide"])
    parser.add_argument("--skip-10m", action="store_true", help="embedding 10M tokens takes some ten minutes")
    parser.add_argument("--postgres", help="a URL, to time that store too")
    arguments = parser.parse_args()
    logging.getLogger("ctxkeeper").setLevel(logging.ERROR)
    if arguments.only != "wide":
        targets(not arguments.skip_10m)
    if arguments.only != "targets":
        speed_wide.table(arguments.postgres)


if __name__ == "__main__":
    main()
