"""Recognises standing statements in one message, with no model."""

import re
from dataclasses import dataclass

from ctxkeeper.capture.cues import Cue, Kind
from ctxkeeper.capture.other_languages import ASKS_OR_SUPPOSES, OTHER_LANGUAGES
from ctxkeeper.capture.own_words import own_sentences
from ctxkeeper.capture.personal_cues import PERSONAL, PREFERENCES
from ctxkeeper.capture.rule_cues import DECISIONS, RULES

LONGEST_STATEMENT = 700  # characters
LONGEST_PAIR = 250


@dataclass(frozen=True, slots=True)
class Statement:
    """A span of a message, in characters. It is `firm` when its wording says that it lasts."""

    start: int
    end: int
    kind: Kind
    firm: bool = True


_ENGLISH = sorted([*RULES, *PERSONAL, *PREFERENCES, *DECISIONS], key=lambda cue: not cue.firm)
_REWRITES = [
    ("’", "'"), ("*", ""), (";", ","), (": ", ", "), ("—", ", "), (" - ", ", "), (" – ", ", "), ("(", ", "),
    (")", ","), ("] ", ", "), (", ", " , "), ("'m ", " am "), (" im ", " i am "), ("'re ", " are "), ("'ve ", " have "),
    ("'d ", " would "), ("'ll ", " will "), (" it's ", " it is "),
]  # fmt: skip
_IS_ENGLISH = re.compile(r" (?:the|to|and|you|my|is|of|for|with|that|it|this) ")
_SUPPOSES = re.compile(
    r"(?<!always)(?<!never)(?<! not)(?<!n't)"
    r" (?:what if|suppose|supposing|imagine|pretend|hypothetically|let'?s say|assume|assuming|in a world"
    r"|if i (?:were|was|had|said|told)|role-?play)\b"
    r"|^, say |^, if (?!possible )[^,]*, (?:i|we) would "
)
_NOT_ASSERTED = re.compile(
    r" (?:if|why|whether|unless|wish|said|says|told \w+|tells \w+|claims?|thinks|wrote|maybe|perhaps)(?: [^,]*)?$"
    r"| (?:do|did|should|can|could|would|will|shall|may|must|am|have|when|where|how|what|until|before|(?<!would )like)$"
)
_ASKS = re.compile(
    r", (?:(?:so|and|but|or) )?"
    r"(?:what|which|who|why|how|where|when|is|are|do|does|did|can|could|should|would|will|any)\b"
)
_ASKS_POLITELY = re.compile(
    r", (?:(?:so|and|but) )?(?:can|could|would|will) you (?:please )?(?:always|never|from now)"
)
_GIVES_REASON = re.compile(r" (?:since|because|as|given|considering|knowing|mind)(?: that)?$")
_ONE_OFF = re.compile(r" (?:this (?:time|once|one)|for now|just now|today|tonight|for the moment|yet) ")
_HEDGED = re.compile(r" i (?:think|guess) i ")
_POINTS_BACK = re.compile(
    r".{0,35} (?:(?:them|those)\b(?! (?:who|that|with) )|(?:do|use|eat|avoid|hate|stand|to) (?:it|that)\W*$)"
)


def statements(text: str) -> list[Statement]:
    """The user's standing rules, preferences, personal facts and decisions in `text`, as whole sentences."""
    found = []
    antecedent = None  # the span of the sentence before, unless that is a statement itself
    for start, end, wording in own_sentences(text):
        cue = _cue_in(wording) if end - start <= LONGEST_STATEMENT else None
        if cue is None:
            antecedent = (start, end)
            continue
        # "Always avoid them" says nothing without the sentence that it points back to.
        is_close = antecedent and start - antecedent[1] == 1 and end - antecedent[0] <= LONGEST_PAIR
        if antecedent and is_close and _POINTS_BACK.match(wording):
            start = antecedent[0]
        found.append(Statement(start, end, cue.kind, cue.firm))
        antecedent = None
    return found


def _plain(wording: str) -> str:
    """The sentence in the form that cues are written for."""
    sentence = " " + " ".join(wording.lower().lstrip("-•¡").rstrip(".!?。！？").split())
    for old, new in _REWRITES:
        sentence = sentence.replace(old, new)
    return f",{sentence} ,"


def _cue_in(wording: str) -> Cue | None:
    sentence = _plain(wording)
    question = "？" in wording or ("?" in wording and "://" not in wording)
    for cue in _ENGLISH:
        if cue.firm or not question:
            match = cue.pattern.search(sentence)
            if match and _is_asserted(cue, match, question=question):
                is_hedged = cue.kind == "decision" and _HEDGED.search(sentence)
                return cue._replace(firm=False) if is_hedged else cue
    if question or _IS_ENGLISH.search(sentence) or ASKS_OR_SUPPOSES.search(sentence):
        return None
    return next((cue for cue in OTHER_LANGUAGES if cue.pattern.search(sentence)), None)


def _is_asserted(cue: Cue, match: re.Match[str], *, question: bool) -> bool:
    """Whether the user states this, rather than asks, supposes or reports it, or wants it only once."""
    sentence, start = match.string, match.start()
    clause_start = sentence.rfind(",", 0, start + 1)
    before = sentence[clause_start:start]
    clause = sentence[clause_start : sentence.find(",", match.end()) + 1]
    if _SUPPOSES.search(sentence, 0, match.end() + 1) or _NOT_ASSERTED.search(before):
        return False
    if cue.kind != "personal" and _ONE_OFF.search(clause) and "from today" not in clause:
        return False
    if not question:
        return True
    if _ASKS.match(clause):
        return bool(_ASKS_POLITELY.match(clause) or _GIVES_REASON.search(before))
    return start == 1 or bool(_ASKS.search(sentence))  # a statement, and then a question
