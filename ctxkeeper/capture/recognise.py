"""Recognises standing statements in one message, with no model."""

import re
from dataclasses import dataclass

from ctxkeeper.capture.cues import ENGLISH, Cue, Kind
from ctxkeeper.capture.own_words import own_sentences

LONGEST_STATEMENT = 700  # characters


@dataclass(frozen=True, slots=True)
class Statement:
    """A span of a message, in characters. It is `firm` when its wording says that it lasts."""

    start: int
    end: int
    kind: Kind
    firm: bool = True


_REWRITES = [
    ("’", "'"), ("*", ""), (";", ","), (": ", ", "), ("—", ", "), (" - ", ", "), (" – ", ", "), ("(", ", "),
    (")", ","), (", ", " , "), ("'m ", " am "), (" im ", " i am "), ("'re ", " are "), ("'ve ", " have "),
    ("'d ", " would "), ("'ll ", " will "), (" it's ", " it is "),
]  # fmt: skip
_BULLET = re.compile(r"^(?:[-•]|\d\d?\)) *")
_SUPPOSES = re.compile(
    r" (?:what if|suppose|supposing|imagine|pretend|hypothetically|let'?s say|assume|assuming|in a world"
    r"|for example , if|if i (?:were|was|had|said|told)|role-?play)\b|^, (?:say|if) (?!i (?:ever )?(?:ask|say) |you )"
)
_NOT_ASSERTED = re.compile(
    r" (?:if|whether|unless|wish|said|says|told \w+|tells \w+|claims?|thinks|wrote|maybe|perhaps)(?: [^,]*)?$"
    r"| (?:do|did|should|can|could|would|will|shall|may|must|am|have|when|where|how|until|before)$"
)
_ASKS = re.compile(
    r", (?:(?:so|and|but|or) )?(?:what|which|who|why|how|where|when|is|are|do|does|did|can|could|should|would|will|any)\b"
)
_GIVES_REASON = re.compile(r" (?:since|because|as|given|considering|knowing|mind)(?: that)?$")
_ONE_OFF = re.compile(
    r" (?:this (?:time|once|one)|for now|just now|right now|today|tonight|for the moment|yet) "
)


def statements(text: str) -> list[Statement]:
    """The user's standing rules, preferences, personal facts and decisions in `text`, as whole sentences."""
    found = []
    for start, end, wording in own_sentences(text):
        if end - start <= LONGEST_STATEMENT and (cue := _cue_in(wording)):
            found.append(Statement(start, end, cue.kind, cue.firm))
    return found


def _cue_in(wording: str) -> Cue | None:
    sentence = ", " + _BULLET.sub("", wording.lower().rstrip(".!?")) + " ,"
    for old, new in _REWRITES:
        sentence = sentence.replace(old, new)
    for cue in ENGLISH:
        match = cue.pattern.search(sentence)
        if match and _is_asserted(cue, match, question=wording.endswith("?")):
            return cue
    return None


def _is_asserted(cue: Cue, match: re.Match[str], *, question: bool) -> bool:
    """Whether the user states this, rather than asks, supposes or reports it, or wants it only once."""
    sentence, start = match.string, match.start()
    clause_start = sentence.rfind(",", 0, start + 1)
    before = sentence[clause_start:start]
    clause = sentence[clause_start : sentence.find(",", match.end()) + 1]
    if _SUPPOSES.search(sentence, 0, match.end()) or _NOT_ASSERTED.search(before):
        return False
    if cue.kind != "personal" and _ONE_OFF.search(clause):
        return False
    if _ASKS.match(clause) and question:
        polite_rule = cue.kind == "rule" and cue.firm and re.match(r", (?:can|could|would|will) you ", clause)
        return bool(polite_rule or _GIVES_REASON.search(before))
    return not question or (cue.firm and bool(_ASKS.search(sentence)))
