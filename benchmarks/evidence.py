"""How often all of a question's evidence lies within Δ* of the request that leaves.

python -m benchmarks.evidence DATA [--peers] [--config FILE] [--vectors FILE]
"""

import argparse
import sys
from collections import defaultdict
from itertools import islice

import tiktoken
from rich.console import Console
from rich.table import Table

from benchmarks import datasets, embedding
from ctxkeeper import Keeper, load_config
from ctxkeeper.retrieval.choices import DEFAULT_EMBEDDER

DELTA_STAR = 4_096
BUDGET = 16_384
MODEL = "gpt-4o"
MESSAGE_OVERHEAD = 4


def within_reach(messages):
    """The text of a request's last Δ* tokens, in the form that is compared."""
    encoding = tiktoken.get_encoding("o200k_base")
    pieces, left = [], DELTA_STAR
    for message in reversed(messages):
        content = message["content"]
        text = content if isinstance(content, str) else "\n\n".join(part["text"] for part in content)
        tokens = encoding.encode_ordinary(text)
        pieces.append(encoding.decode(tokens[-left:]))
        left -= len(tokens) + MESSAGE_OVERHEAD
        if left <= 0:
            break
    return datasets.letters("".join(reversed(pieces)))


def is_found(question, messages):
    near = within_reach(messages)
    needed = (sentence for text in question.evidence for sentence in datasets.sentences(text))
    return all(datasets.letters(sentence) in near for sentence in needed)


def config(policies=None):
    return {"delta_star": DELTA_STAR, "max_prompt_tokens": BUDGET, "policies": policies or {}}


def ctxkeeper(policies=None):
    """A method, like those in `peers`: given a history, it returns what is sent for each question."""

    def method(history):
        keeper = Keeper(config(policies))

        def ask(question):
            request = {"model": MODEL, "messages": [*history, {"role": "user", "content": question}]}
            keeper.warm(request, "chat")
            return keeper.prepare(request, "chat").request["messages"]

        return ask

    return method


def score(method, histories):
    """Whether each question's evidence was found, by the kind of question."""
    found = defaultdict(list)
    for history in histories:
        ask = method(history.messages)
        for question in history.questions:
            found[question.kind].append(is_found(question, ask(question.text)))
    return found


def percent(results):
    return f"{100 * sum(results) / len(results):.1f}"


def arguments(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", help="the folder that holds locomo/, longmemeval/ and prefeval/")
    parser.add_argument("--sets", nargs="+", choices=datasets.READERS, default=list(datasets.READERS))
    parser.add_argument("--limit", type=int, help="use only the first histories of each set")
    parser.add_argument(
        "--vectors", help="a file in which to keep the default embedder's vectors between runs"
    )
    return parser


def compare(methods, options, by_kind=False):
    """Print a row for each method and a column for each set."""
    sets = {name: list(islice(datasets.READERS[name](options.data), options.limit)) for name in options.sets}
    counts = (sum(len(history.questions) for history in histories) for histories in sets.values())
    table = Table(
        "Evidence within Δ*, %", *(f"{name} ({count})" for name, count in zip(sets, counts, strict=True))
    )
    for name, method in methods.items():
        scores = [score(method, histories) for histories in sets.values()]
        print(f"{name}: done", file=sys.stderr)
        table.add_row(name, *(percent([one for kind in found.values() for one in kind]) for found in scores))
        for column, found in enumerate(scores if by_kind else ()):
            for kind in sorted(filter(None, found)):
                table.add_row(f"  {kind} ({len(found[kind])})", *[""] * column, percent(found[kind]))
    Console().print(table)


def main():
    parser = arguments(__doc__)
    parser.add_argument("--peers", action="store_true", help="also run the stock retrievers and LlamaIndex")
    parser.add_argument("--config", help="a YAML config whose policies replace the defaults")
    parser.add_argument("--by-kind", action="store_true", help="add a row for each kind of question")
    options = parser.parse_args()
    embed = embedding.minilm(options.vectors)
    methods = {}
    if options.peers:
        from benchmarks import peers

        methods = peers.methods(embed, DELTA_STAR)
    policies = dict(load_config(options.config).policies)
    if options.vectors and policies["retrieval"] and policies["retrieval"].embedder == DEFAULT_EMBEDDER:
        policies["retrieval"] = dict(policies["retrieval"]) | {"embedder": embed}
    methods["ctxkeeper"] = ctxkeeper(policies)
    compare(methods, options, options.by_kind)


if __name__ == "__main__":
    main()
