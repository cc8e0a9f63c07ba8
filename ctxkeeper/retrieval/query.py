"""What the wording of a message says about the passages that would help it.

These cues are English. Without them a query is ranked on its words and meaning alone.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from ctxkeeper.retrieval import dates, speakers, splitting
from ctxkeeper.retrieval.passages import Header
from ctxkeeper.retrieval.terms import STOP_WORDS, terms

_ASSISTANT = re.compile(
    r"\b(?:you (?:also |had |once )?(?:\w+[^\We]ed|said|told|gave|wrote|made|sent|chose|came up)|did you"
    r"|your (?:earlier|previous|last|first)|our (?:previous|last|earlier) (?:chat|conversation|discussion)"
    r"|we (?:discussed|talked)|remind me(?![^.?!]{0,60}\b(?:i|my)\b))\b",
)
_MEMORY = re.compile(
    r"\b(?:remind me|you (?:still )?(?:remember|recall)|(?:i|we) (?:said|told you|mentioned|decided|agreed)"
    r"|(?:said|mentioned|discussed|from) earlier|last time we)\b",
)
# A question for a fact, about the past or the asker: "Where did...", "What is my...", but not "What should I...".
_ASKS_FACT = re.compile(
    r"(?:^|[.,:?!] |\btell me )(?:(?:did|had|have|was|were) (?:i|we|my|our)\b"
    r"|(?:\w+ )?(?:what|which|who|where|when|why|how (?!do|can|to))"
    r"(?:(?!\b(?:should|can|could|would|some|best|good)\b)[^.?!]){0,80}?\b(?:did|was|were|i|we|my|our)\b)",
)
_TIME = re.compile(
    r"\b(?:when (?:did|was|were|is|will|do|does)|how long|how many (?:days|weeks|months|years)"
    r"|(?:what|which) (?:day|date|month|year)|first|ago)\b",
)
_FOLLOWS_UP = re.compile(
    r"^(?:and|but|what about|how about)\b|\b(?:he|him|his|she|her|they|them|their|it|its|that one)\b"
)
_FOLLOW_UP_TERMS = 2
_CONTEXT_CHARACTERS = 300
_SHORT_BYTES = 160
WHOLE_CHARACTERS = 200
GIST_CHARACTERS = 120  # about what the content words of a message of that length take
_ENGLISH = re.compile(
    r"\b(?:the|and|you|your|my|what|how|this|that|it|for|with|of|to|is|are|can|did|please|thanks?|i['’]\w+)\b",
)
_WORD = re.compile(r"[^\s!-/:-@\[-`{-~’]{1,24}")  # not \w, which would break words at their vowel signs
_QUESTION_MARK = re.compile("[?？؟]")


class Wording(NamedTuple):
    said: str  # without the date and the name that the app put in front
    text: str  # as it is matched
    named: set[str]  # the participants whom it mentions
    day: int


@dataclass(frozen=True, slots=True)
class Query:
    said: str
    text: str
    terms: frozenset[str]
    speaker: str  # the one participant whom it names, in a chat whose messages begin with names
    period: tuple[int, int] | None
    is_short: bool
    is_english: bool  # as far as its commonest words tell
    is_question: bool
    asks_time: bool
    about_assistant: bool
    looks_back: bool  # it asks for something that was said
    context: str  # the user's message before, when this one makes no sense without it

    @property
    def is_plain_question(self) -> bool:
        return self.is_short and self.is_question

    @property
    def wants_answer(self) -> bool:
        """Whether the reply is likely to stand or fall by what is recalled."""
        return self.looks_back or self.is_plain_question

    @classmethod
    def read(cls, message: str, previous: str = "", names: Collection[str] = (), today: int = 0) -> "Query":
        said, text, named, day = wording(message, names)
        lowered = text.lower()  # a pattern that ignores case is several times slower
        today = day or today
        is_question = bool(_QUESTION_MARK.search(text))
        about_assistant = bool(_ASSISTANT.search(lowered))
        found = frozenset(terms(text))
        is_brief = len(found) <= _FOLLOW_UP_TERMS
        follows_up = is_question and is_brief and not named and _FOLLOWS_UP.search(lowered)
        context = previous[-_CONTEXT_CHARACTERS:] if follows_up else ""
        return cls(
            said=said,
            text=text,
            terms=found,
            speaker=min(named) if len(named) == 1 else "",
            period=dates.period(text, today) if today else None,
            is_short=len(text.encode(errors="replace")) <= _SHORT_BYTES,
            is_english=bool(_ENGLISH.search(lowered)),
            is_question=is_question,
            asks_time=bool(_TIME.search(lowered)),
            about_assistant=about_assistant,
            looks_back=bool(named or about_assistant) or _looks_back(lowered) or _looks_back(context.lower()),
            context=context,
        )


def wording(message: str, names: Collection[str]) -> Wording:
    header = Header.of(message)
    said = message[header.length :] if header.name in names else message[dates.stamp(message)[1] :]
    return Wording(said, *speakers.in_first_person(said or message, names), header.day)


def _looks_back(text: str) -> bool:
    return bool(_MEMORY.search(text) or _ASKS_FACT.search(text))


def gist(text: str) -> str:
    """What is embedded for a message. The user waits for this, and the time grows with the length.

    A long message keeps its content words, in order: those of its questions first, then the longest.
    """
    if len(text) <= WHOLE_CHARACTERS:
        return text
    worth: dict[str, tuple[bool, int]] = {}
    for start, end in splitting.sentences(text):
        asks = bool(_QUESTION_MARK.search(text, start, end))
        for word in _WORD.findall(text[start:end].casefold()):
            if word not in STOP_WORDS and (asks or word not in worth):
                worth[word] = asks, len(word)
    left = GIST_CHARACTERS
    kept = {
        word
        for word in sorted(worth, key=worth.__getitem__, reverse=True)
        if (left := left - len(word) - 1) >= 0
    }
    return " ".join(word for word in worth if word in kept) or text[:GIST_CHARACTERS]
