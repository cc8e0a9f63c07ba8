"""The time and memory that one turn adds, as ratios to LangChain's `trim_messages` in the same run.

python -m benchmarks.speed [--only targets|wide]
"""

import argparse
import json
import logging
import subprocess
import sys
import time
from statistics import median

import tiktoken
from langchain_core.messages import trim_messages

from benchmarks import speed_wide
from benchmarks.synthetic import MODEL, chat, timed
from ctxkeeper import Keeper

TURNS = 60
MEMORY = """
import gc, json, sys
from benchmarks.synthetic import MODEL, chat
from ctxkeeper import Keeper

def resident():
    gc.collect()
    return int(open("/proc/self/statm").read().split()[1]) * 4096

keeper = Keeper({"delta_star": 500})
for request in [{"model": MODEL, "messages": chat(2_000, seed=1)}]:
    keeper.warm(request)
    keeper.prepare(request)
keeper = Keeper()
request = {"model": MODEL, "messages": chat(int(sys.argv[1]))}
before = resident()
keeper.warm(request, conversation="measured")
keeper.prepare(request, conversation="measured")
print(resident() - before)
"""


def exact_count(messages):
    encode = tiktoken.get_encoding("o200k_base").encode_ordinary
    return sum(len(encode(message.content)) + 3 for message in messages)


def trimming(history, tokens, counter):
    """Median seconds for LangChain to halve this history."""
    options = {
        "max_tokens": tokens // 2,
        "token_counter": counter,
        "include_system": True,
        "start_on": "human",
    }
    return median(timed(trim_messages, history, **options) for _ in range(5 if tokens > 200_000 else 21))


def turns(tokens):
    """Seconds for the first sight of a history, and for each further turn, parsed afresh as in a web app."""
    messages = chat(tokens + TURNS * 220)
    end = len(messages) - 2 * TURNS
    # The budget is the one that LangChain is given; Δ* follows from it.
    keeper = Keeper({"max_prompt_tokens": min(tokens // 2, 900_000)})
    first = timed(keeper.prepare, {"model": MODEL, "messages": messages[:end]})
    keeper.warm({"model": MODEL, "messages": messages[:end]})
    seconds = []
    for length in range(end + 2, len(messages) + 1, 2):
        request = json.loads(json.dumps({"model": MODEL, "messages": messages[:length]}))
        seconds.append(timed(keeper.prepare, request))
        time.sleep(0.05)  # the model's reply takes far longer, and indexing goes on meanwhile
    return first, median(seconds), messages[:end]


def process(*arguments):
    def run():
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    return median(timed(run) for _ in range(7))


def memory(tokens):
    return (
        int(
            subprocess.run(
                [sys.executable, "-c", MEMORY, str(tokens)], check=True, capture_output=True
            ).stdout
        )
        / 1e6
    )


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

    turns(5_000)  # loads the embedder and the vocabulary
    print("| Case | ctxkeeper | Against | Ratio | Target |\n|---|---|---|---|---|")
    for tokens, target in [(10_000, "≤ 1"), (100_000, "≤ 0.1")]:
        _, turn, history = turns(tokens)
        row(
            f"One more turn at {tokens // 1000}K",
            turn,
            trimming(history, tokens, exact_count),
            "exact count",
            target,
        )
    first, turn, history = turns(1_000_000)
    row(
        "One more turn at 1M",
        turn,
        trimming(history, 1_000_000, "approximate"),
        "approximate count",
        "≤ 0.25",
    )
    copies = [json.loads(json.dumps(history)) for _ in range(2)]
    row(
        "The same",
        turn,
        median(timed(copies[0].__eq__, copies[1]) for _ in range(9)),
        "comparing two copies",
        "floor",
    )
    row("First sight of 1M", first, trimming(history, 1_000_000, exact_count), "exact count", "≤ 3")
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
    held = memory(1_000_000)
    row("Memory for 1M", held, 100, "the limit", "≤ 1", 1, "MB")
    if with_10m:
        row("One more turn at 10M", turns(10_000_000)[1], turn, "at 1M", "≤ 12")
        row("Memory for 10M", memory(10_000_000), held, "for 1M", "≤ 12", 1, "MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["targets", "wide"])
    parser.add_argument(
        "--skip-10m", action="store_true", help="embedding 10M tokens twice takes a quarter of an hour"
    )
    parser.add_argument("--postgres", help="a URL, to time that store too")
    arguments = parser.parse_args()
    logging.getLogger("ctxkeeper").setLevel(logging.ERROR)
    if arguments.only != "wide":
        targets(not arguments.skip_10m)
    if arguments.only != "targets":
        speed_wide.table(arguments.postgres)


if __name__ == "__main__":
    main()
