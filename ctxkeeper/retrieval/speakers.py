"""Chats in which each message begins with its writer's name, as group chats do."""

import re
from collections import Counter
from collections.abc import Collection
from difflib import SequenceMatcher

from ctxkeeper.retrieval.terms import STOP_WORDS

LABEL = re.compile(r"([^\W\d_][\w.'-]{0,30}(?: [^\W\d_a-z][\w.'-]{0,30})?): ")
_MENTION = re.compile(r"\b([^\W\d_]\w+)(['’]s\b)?")
_ALIKE = 0.8


def participants(labels: Counter[str], messages: int) -> list[str]:
    """The names that messages begin with as a rule. A stray "Note:" is not one."""
    if messages - labels[""] < messages / 3:
        return []
    return [name for name, count in labels.items() if name and count >= max(3, messages / 50)]


def in_first_person(text: str, names: Collection[str]) -> tuple[str, set[str]]:
    """The text with "I" for each participant, and who those were.

    People say "I" of themselves, while their names turn up in every greeting from the others.
    """
    named: set[str] = set()

    def replace(mention: re.Match[str]) -> str:
        meant = {name for name in names if _means(mention[1], name)}
        named.update(meant)
        return ("my" if mention[2] else "I") if meant else mention[0]

    return _MENTION.sub(replace, text) if names else text, named


def _means(word: str, name: str) -> bool:
    """Whether a word is the name, one part of it, its short form or a near spelling."""
    if word.islower() or word.casefold() in STOP_WORDS:
        return word == name
    word = word.casefold()
    return any(
        word == part
        or (len(word) >= 3 and part.startswith(word))
        or (len(word) >= 6 and SequenceMatcher(None, word, part).ratio() > _ALIKE)
        for part in name.casefold().split()
    )
