"""How much retrieval inserts while LongMemEval's chats are replayed turn by turn.

python -m benchmarks.gating DATA [--limit N] [--vectors FILE]
"""

from collections import defaultdict
from itertools import islice

from rich.console import Console
from rich.table import Table

from benchmarks import datasets, embedding, evidence
from ctxkeeper import Keeper


def recalls(messages, embed):
    """For each user turn, retrieval's edit, or None."""
    keeper = Keeper(evidence.config({"retrieval": {"embedder": embed}}))
    for end, message in enumerate(messages, 1):
        if message["role"] == "user":
            request = {"model": evidence.MODEL, "messages": messages[:end]}
            keeper.warm(request, "chat")
            edits = keeper.prepare(request, "chat").report.edits
            yield next((edit for edit in edits if edit.policy == "retrieval"), None)


def main():
    options = evidence.arguments(__doc__).parse_args()
    embed = embedding.minilm(options.vectors)
    histories = islice(datasets.longmemeval(options.data), options.limit or 10)
    edits = [edit for history in histories for edit in recalls(history.messages, embed)]
    sizes = defaultdict(list)
    for edit in filter(None, edits):
        sizes[edit.reason].append(edit.tokens)
    sizes["all reasons"] = [tokens for group in sizes.values() for tokens in group]
    table = Table("Why it recalled", f"% of {len(edits):,} turns", "Tokens each time", "Tokens per turn")
    for reason, tokens in sizes.items():
        figures = 100 * len(tokens) / len(edits), sum(tokens) / len(tokens), sum(tokens) / len(edits)
        table.add_row(reason, *(f"{figure:,.0f}" for figure in figures))
    Console().print(table)


if __name__ == "__main__":
    main()
