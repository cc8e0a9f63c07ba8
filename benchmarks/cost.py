"""Input cost with a prompt cache, beside sending the history untouched and LangChain's middleware.

Leading messages equal to the previous request's cost 0.1 a token, and the rest 1.25.

python -m benchmarks.cost DATA
"""

import argparse
import json
import logging
from collections import Counter
from copy import deepcopy
from itertools import islice
from pathlib import Path

from langchain.agents.middleware import ClearToolUsesEdit, SummarizationMiddleware
from langchain_core.language_models.fake_chat_models import FakeListChatModel
from langchain_core.messages import convert_to_messages, convert_to_openai_messages, trim_messages
from langchain_core.messages.utils import count_tokens_approximately

from benchmarks import datasets
from benchmarks.embedding import minilm
from ctxkeeper import Keeper
from tests.support.wire import count_message

READ, WRITE = 0.1, 1.25
MODEL = "gpt-6-luna"
SUMMARY = (
    "A stand-in for a summary. " * 70
)  # about 500 tokens; no model is called, and its call is not billed


def untouched(messages, limits):
    return lambda end: messages[:end]


def trimming(messages, limits):
    history = convert_to_messages(messages)
    original = {id(converted): message for converted, message in zip(history, messages, strict=True)}
    options = {
        "token_counter": count_tokens_approximately,
        "include_system": True,
        "start_on": ("human", "ai"),
    }
    return lambda end: [
        original[id(kept)]
        for kept in trim_messages(history[:end], max_tokens=limits["max_prompt_tokens"], **options)
    ]


def summarising(messages, limits):
    system, history = messages[:1], convert_to_messages(messages)
    middleware = SummarizationMiddleware(
        FakeListChatModel(responses=[SUMMARY]), trigger=("tokens", limits["max_prompt_tokens"])
    )
    state, done = [], 1

    def send(end):
        nonlocal state, done
        state, done = state + history[done:end], end
        if update := middleware.before_model({"messages": state}, None):
            state = update["messages"][1:]
        return system + convert_to_openai_messages(state)

    return send


def clearing(messages, limits):
    history, edit = convert_to_messages(messages), ClearToolUsesEdit(trigger=limits["max_prompt_tokens"])

    def send(end):
        edited = deepcopy(history[:end])  # as ContextEditingMiddleware does on each call
        edit.apply(edited, count_tokens=count_tokens_approximately)
        return convert_to_openai_messages(edited)

    return send


def keeping(embedder, tally, model):
    def start(messages, limits):
        keeper = Keeper({**limits, "policies": {"retrieval": {"embedder": embedder}}})

        def send(end):
            request = {"model": model, "messages": messages[:end]}
            keeper.warm(request)
            prepared = keeper.prepare(request)
            report = prepared.report
            tally.update(
                requests=1, cuts=bool(report.cut), inserted=report.inserted_tokens, sent=report.tokens_out
            )
            for edit in report.edits:
                tally[edit.policy] += max(edit.tokens, 0)
            return prepared.request["messages"]

        return send

    return start


def replay(conversations, limits, strategy):
    """The cost, the largest request, and how many short user messages the last request holds verbatim."""
    result = Counter()
    for messages in conversations:
        send, previous = strategy(messages, limits), []
        for end in range(1, len(messages)):
            if messages[end]["role"] == "assistant" and messages[end - 1]["role"] in ("user", "tool"):
                request, last = send(end), end
                sizes = [count_message(message) for message in request]
                pairs = enumerate(zip(previous, request, strict=False))
                cached = next(
                    (at for at, (one, other) in pairs if one != other), min(len(previous), len(request))
                )
                result["cost"] += READ * sum(sizes[:cached]) + WRITE * sum(sizes[cached:])
                result["largest"] = max(result["largest"], sum(sizes))
                previous = request
        text = "\n".join(message["content"] or "" for message in previous if message["role"] == "user")
        short = [
            m["content"].strip() for m in messages[:last] if m["role"] == "user" and len(m["content"]) < 1000
        ]
        result.update(short=len(short), verbatim=sum(words in text for words in short))
    return result


def compare(name, conversations, limits, embedder, peers, model=MODEL):
    tally = Counter()
    results = {"untouched": replay(conversations, limits, untouched)}
    results |= {peer: replay(conversations, limits, strategy) for peer, strategy in peers.items()}
    results["ctxkeeper"] = replay(conversations, limits, keeping(embedder, tally, model))
    print(
        f"\n{name}\n\n| | ÷ untouched | ÷ `trim_messages` | Largest request | Short user messages kept |"
        "\n|---|---|---|---|---|"
    )
    for peer, result in results.items():
        against_trim = (
            f"{result['cost'] / results['trim_messages']['cost']:.2f}"
            if "trim_messages" in results
            else "n/a"
        )
        kept = result["verbatim"] / result["short"]
        print(
            f"| {peer} | {result['cost'] / results['untouched']['cost']:.2f} | {against_trim} | "
            f"{result['largest']:,} | {kept:.0%} |"
        )
    added = ", ".join(
        f"{policy} {tally[policy] / tally['requests']:.0f}"
        for policy in ("state_block", "retrieval", "recap")
    )
    between = f"{tally['requests'] / tally['cuts']:.0f}" if tally["cuts"] else "no cuts"
    print(
        f"\nRequests between cuts: {between}. Our share of the prompt: {tally['inserted'] / tally['sent']:.0%}."
    )
    print(f"Tokens added to a request: {added}.", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("--chats", type=int, default=10, help="how many LongMemEval histories to replay")
    parser.add_argument("--vectors", help="a file in which to keep embeddings between runs")
    parser.add_argument("--only", choices=["chats", "coding", "peers", "defaults"])
    arguments = parser.parse_args()
    logging.getLogger("ctxkeeper").setLevel(logging.ERROR)
    embedder = minilm(arguments.vectors)
    chats = [history.messages for history in islice(datasets.longmemeval(arguments.data), arguments.chats)]
    coding = [json.loads((arguments.data / "coding-session" / "messages.json").read_text(encoding="utf-8"))]
    trim = {"trim_messages": trimming}

    if arguments.only in (None, "chats"):
        limits = {"delta_star": 4096, "max_prompt_tokens": 16384}
        compare("LongMemEval chats; Δ* 4,096, budget 16,384", chats, limits, embedder, trim)
    if arguments.only in (None, "coding", "peers"):
        agents = (
            {}
            if arguments.only == "coding"
            else {"SummarizationMiddleware": summarising, "ContextEditingMiddleware": clearing}
        )
        limits = {"delta_star": 8192, "max_prompt_tokens": 32768}
        compare("Coding session; Δ* 8,192, budget 32,768", coding, limits, embedder, trim | agents)
    if arguments.only in (None, "defaults"):
        for window, model in [("1M", MODEL), ("8K", "gpt-4")]:
            for name, conversations in [("LongMemEval chats", chats), ("Coding session", coding)]:
                compare(f"{name}; no config, {window}-token model", conversations, {}, embedder, {}, model)


if __name__ == "__main__":
    main()
