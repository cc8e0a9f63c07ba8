"""What the wording of a message says about the passages that would help it.

These cues are English. Without them a query is ranked on its words and meaning alone.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass

from ctxkeeper.retrieval import dates
from ctxkeeper.retrieval.passages import Header

_PAST = r"(?:\w+ed|said|told|gave|wrote|made|sent|spoke|chose|came up|had)"
_ASSISTANT = re.compile(
    rf"\b(?:you (?:\w+ )?{_PAST}|did you|your (?:earlier|previous|last|first)"
    r"|our (?:previous|last|earlier) (?:chat|conversation|discussion)|we (?:discussed|talked))\b",
    re.IGNORECASE,
)
_MEMORY = re.compile(
    r"\b(?:remind me|do you (?:still )?(?:remember|recall)|(?:i|we) (?:said|told you|mentioned|decided|agreed)"
    r"|(?:go|going|get|getting|come|coming) back to|earlier|last time)\b",
    re.IGNORECASE,
)
_OWN_LIFE = re.compile(
    r"\b(?:(?:did|had|have|was|were|am) (?:i|we)|(?:did|was|were|has|had) (?:my|our)"
    r"|(?:what|which|who|where|when|how \w+)\b[^.?!]{0,60}\b(?:do|does|is|are|was|were) (?:i|we|my|our)"
    r"|(?:what|who|where|when)['’]s (?:my|our)"
    r"|(?:what|which|who|where|when|how (?:many|much|long|often))\b[^.?!]{0,120}"
    rf"\b(?:i|we)(?:['’]ve| have)? (?:{_PAST}|spent|took|bought|got|went|paid|met|saw))\b",
    re.IGNORECASE,
)
_TIME = re.compile(
    r"\b(?:when (?:did|was|were|is|will|do|does)|how long|how many (?:days|weeks|months|years)"
    r"|(?:what|which) (?:day|date|month|year)|first|ago)\b",
    re.IGNORECASE,
)
_FOLLOWS_UP = re.compile(
    r"^(?:and|but|what about|how about)\b|\b(?:he|him|his|she|her|they|them|their|it|its|that one)\b", re.I
)
_FOLLOW_UP_WORDS = 7
_CONTEXT_CHARACTERS = 300
_QUESTION_MARK = re.compile("[?？؟]")


@dataclass(frozen=True, slots=True)
class Query:
    said: str
    text: str  # as it is matched
    speaker: str  # the one participant whom it names, in a chat whose messages begin with names
    period: tuple[int, int] | None
    is_question: bool
    asks_time: bool
    about_assistant: bool
    looks_back: bool  # it asks for something that was said
    context: str  # the user's message before, when this one makes no sense without it

    @classmethod
    def read(cls, message: str, previous: str = "", names: Collection[str] = (), today: int = 0) -> "Query":
        header = Header.of(message)
        said = message[header.length :] if header.name in names else message[dates.stamp(message)[1] :]
        text, named = said or message, []
        for name in names:
            # People speak of themselves as "I", and a name would match every greeting.
            pattern = rf"\b{re.escape(name)}\b(['’]s)?"
            text, count = re.subn(pattern, lambda found: "my" if found[1] else "I", text)
            named += [name] * bool(count)
        today = header.day or today
        is_question = bool(_QUESTION_MARK.search(text))
        about_assistant = bool(_ASSISTANT.search(text))
        is_brief = len(text.split()) <= _FOLLOW_UP_WORDS
        follows_up = is_question and is_brief and not named and _FOLLOWS_UP.search(text)
        return cls(
            said=said,
            text=text,
            speaker=named[0] if len(named) == 1 else "",
            period=dates.period(text, today) if today else None,
            is_question=is_question,
            asks_time=bool(_TIME.search(text)),
            about_assistant=about_assistant,
            looks_back=bool(named or _MEMORY.search(text) or _OWN_LIFE.search(text) or about_assistant),
            context=previous[-_CONTEXT_CHARACTERS:] if follows_up else "",
        )
