"""A named conversation's messages in the store, so that its archive outlives an app that trims its history.

Each record is filed under its message's digest and chain hash. This is a stored format.
"""

import json
import time
from typing import Any

from ctxkeeper.formats.json import Json, item_digest
from ctxkeeper.history.branch import Branch, chained
from ctxkeeper.history.reader import Items
from ctxkeeper.store.base import Record, Shelf

KIND = "message"
_RECENT = 8


def save(shelf: Shelf, branch: Branch) -> None:
    messages, nodes = branch.transcript.messages, branch.nodes
    if not branch.saved and len(nodes) > _RECENT:  # another worker may have saved most of it
        known = {
            record.variant
            for record in shelf.read(KIND, [message.digest.hex() for message in messages[-_RECENT:]])
        }
        branch.saved = next((at + 1 for at in reversed(range(len(nodes))) if nodes[at] in known), 0)
    api, now = branch.scope.reader.format.api, time.time()
    records = []
    for at in range(branch.saved, len(nodes)):
        entry = {
            "api": api,
            "parent": nodes[at - 1] if at else None,
            "position": at,
            "at": now,
            "item": branch.items[at],
        }
        records.append(Record(messages[at].digest.hex(), json.dumps(entry).encode(), nodes[at]))
    if records:
        shelf.write(KIND, records)
    branch.saved = len(nodes)


def restore(shelf: Shelf, items: Items, branch: Branch) -> None:
    """Give a new branch the stored messages that came before the request's first, if there are any."""
    reader = branch.scope.reader
    digests = [items.copy(index)[1] for index in range(items.opening, len(items))]
    firsts = _entries(shelf, [digests[0].hex()]) if len(digests) > 1 else {}
    if not any(entry["parent"] and entry["api"] == reader.format.api for entry in firsts.values()):
        return
    entries = _entries(shelf, None)
    parents = {entry["parent"] for entry in entries.values()}

    def fit(node: str) -> tuple[int, bool, float]:
        """The overlap from that stored message on. One message is enough only at the very end."""
        first, overlap = entries[node], 1
        while overlap < len(digests) and (following := chained(node, digests[overlap])) in entries:
            node, overlap = following, overlap + 1
        return overlap * (overlap > 1 or node not in parents), first["parent"] is None, first["at"]

    best = max(
        (node for node, entry in firsts.items() if node in entries and entry["api"] == reader.format.api),
        key=fit,
        default=None,
    )
    if best and fit(best)[0]:
        for item in _path(entries, entries[best]["parent"]):
            branch.append(item, reader.message(item, item_digest(item)))


def stored_history(shelf: Shelf) -> tuple[str, list[Json]] | None:
    """The API and the messages of a conversation's latest request, without its system prompt."""
    entries = _entries(shelf, None)
    last = max(entries, key=lambda node: (entries[node]["at"], entries[node]["position"]), default=None)
    return (entries[last]["api"], _path(entries, last)) if last else None


def whole_history(shelf: Shelf, name: str) -> tuple[str | None, list[Json]]:
    """Like `stored_history`, but a session's own comes first: it has the last reply, and is never evicted."""
    api, last_request = stored_history(shelf) or (None, [])
    return api, [json.loads(item) for item in shelf.store.history(name)] or last_request


def _entries(shelf: Shelf, keys: list[str] | None) -> dict[str, Any]:
    return {record.variant: json.loads(record.value) for record in shelf.read(KIND, keys)}


def _path(entries: dict[str, Any], last: str | None) -> list[Json]:
    """The messages from the first up to that one; none if any of them has been evicted."""
    path = []
    while last:
        if last not in entries:
            return []
        path.append(entries[last]["item"])
        last = entries[last]["parent"]
    return path[::-1]
