"""The headers of a rewritten call, and of a call of our own."""

from collections.abc import Mapping
from typing import Any


def with_added(app_headers: Mapping[str, Any], ours: Mapping[str, str]) -> dict[str, Any]:
    """Ours are comma-separated lists of beta names, so they join the app's values and replace none."""
    merged = dict(app_headers)
    for name, value in ours.items():
        theirs = [merged.pop(key) for key in app_headers if key.lower() == name.lower()]
        lists = [text for text in (*theirs, value) if isinstance(text, str)]
        names = (entry.strip() for text in lists for entry in text.split(","))
        merged[name] = ",".join(dict.fromkeys(filter(None, names)))
    return merged


def for_own_call(app_headers: Mapping[str, Any]) -> dict[str, Any]:
    """Credentials and routing stay. What identifies the app's call, or shapes its result, goes."""
    dropped = ("x-stainless-raw-response", "idempotency-key", "x-client-request-id")
    return {name: value for name, value in app_headers.items() if name.lower() not in dropped}
