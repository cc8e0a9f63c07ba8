"""Picks the one conversation to inspect, from a file or from a store. A store is only read."""

from contextlib import closing
from dataclasses import replace
from typing import cast

from ctxkeeper.formats import Api
from ctxkeeper.history.seen import whole_history
from ctxkeeper.inspection.files import read_transcript
from ctxkeeper.inspection.recording import STORED_NOTE, Recording, TranscriptError
from ctxkeeper.store import Store, open_store
from ctxkeeper.store.base import Shelf

_NAMES_SHOWN = 5


def choose(source: str | None, store_url: str | None, conversation: str | None, api: Api | None) -> Recording:
    """`source` is a file or a store's URL; without one, the conversation is in the store at `store_url`."""
    if source and "://" not in source:
        return _from_file(source, conversation, api)
    if not (url := source or store_url):
        raise TranscriptError(
            "Name a transcript file, or a store and a conversation in it: sqlite:///chats.db --conversation NAME."
        )
    with closing(open_store(url, create=False)) as store:
        return _from_store(store, conversation, api)


def _from_file(path: str, number: str | None, api: Api | None) -> Recording:
    recordings = read_transcript(path, api)
    count = len(recordings)
    if number is None:
        longest = max(recordings, key=lambda recording: len(recording.ends))
        note = f"This is the longest of the file's {count:,} conversations. Choose another with --conversation N."
        return replace(longest, notes=(note, *longest.notes)) if count > 1 else longest
    if number.lstrip("#") not in map(str, range(1, count + 1)):
        raise TranscriptError(f"{path}: --conversation must be a number from 1 to {count}, not {number!r}.")
    return recordings[int(number.lstrip("#")) - 1]


def _from_store(store: Store, name: str | None, api: Api | None) -> Recording:
    if name is None or (opened := store.find(name)) is None:
        names = ", ".join(repr(listing.name) for listing in store.conversations()[:_NAMES_SHOWN])
        cause = "Name a conversation with --conversation." if name is None else f"The store has no {name!r}."
        raise TranscriptError(f"{cause} {f'The last used are {names}.' if names else 'The store is empty.'}")
    seen_api, items = whole_history(Shelf(store, opened.token), name)
    recording = Recording.of(name, items, api or cast(Api | None, seen_api))
    if not recording.ends:
        raise TranscriptError(f"The store has no messages of {name!r} yet.")
    return replace(recording, pins=opened.pins, notes=(STORED_NOTE,))
