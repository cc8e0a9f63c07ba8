"""How the wordings that mark a standing statement are written down.

Patterns are matched against a sentence in lower case that starts with ", ", ends with " ," and has " , "
between its clauses. Each starts with a literal, which lets `re` skip most of the sentence.
"""

import re
from typing import Literal, NamedTuple

Kind = Literal["rule", "preference", "personal", "decision"]


class Cue(NamedTuple):
    kind: Kind
    firm: bool  # whether the wording says that this lasts; a loose one is often just conversation
    pattern: re.Pattern[str]


def firm(kind: Kind, opening: str, *wordings: str) -> Cue:
    """A cue that matches the opening and then any of the wordings, up to the end of a word."""
    return Cue(kind, True, re.compile(f"{opening}(?:{'|'.join(wordings)})(?= )"))


def loose(kind: Kind, opening: str, *wordings: str) -> Cue:
    return firm(kind, opening, *wordings)._replace(firm=False)


def one_of(words: str) -> str:
    """An alternation of the words, in which `_` stands for a space."""
    return "(?:" + "|".join(words.split()).replace("_", " ") + ")"


def up_to(count: int) -> str:
    """That many words or fewer, within one clause."""
    return f"(?:[^ ,]+ ){{0,{count}}}"


WORD = "[^ ,]+"
NUMBER = r"[^ ,\d]*\d[^ ,]*"
ADVERBS = f"(?:{one_of('[a-z]+ly also just still much very quite do so now always often kind_of')} ){{0,3}}"
NOT = one_of("don'?t do_not won'?t will_not can'?t cannot can_not")

# Openings.
ANYWHERE = " "
CLAUSE = f", (?:{one_of('please and but also so just now then oh ok okay btw pls kindly')} ){{0,3}}"
I_OR_WE = f" (?:i|we) {ADVERBS}"
I_AM = f" (?:i am|we are) {ADVERBS}"
MY = " (?:my|our) "
