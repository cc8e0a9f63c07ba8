"""All that a store holds of one conversation, as JSON values."""

import json

from ctxkeeper.facts import Pins
from ctxkeeper.formats.json import Json
from ctxkeeper.history.seen import whole_history
from ctxkeeper.store.base import Shelf, Store


def export_conversation(store: Store, name: str) -> Json | None:
    """Its messages, its pins, and the records derived from them. None if there is no such conversation."""
    found = store.find(name)
    if found is None:
        return None
    shelf = Shelf(store, found.token)
    api, messages = whole_history(shelf, name)
    return {
        "name": name,
        "api": api,
        "messages": messages,
        "pins": Pins.load(found.pins).model_dump(mode="json"),
        "records": {
            kind: [
                {"key": key, "variant": variant, "value": _readable(value)}
                for key, value, variant in sorted(shelf.read(kind))
            ]
            for kind in store.kinds(found.token)
            if not kind.startswith("vector")
        },
    }


def _readable(value: bytes) -> object:
    try:
        return json.loads(value)
    except ValueError:
        return value.decode(errors="backslashreplace")
