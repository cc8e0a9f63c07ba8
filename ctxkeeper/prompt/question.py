"""Finds what a long message asks. Only its first and last lines can hold a clear question."""

import re
from typing import NamedTuple

MAX_CHARACTERS = 600
QUERY_CHARACTERS = 2_000

_ASKS = re.compile(
    r"(?<!\s[?？؟])[?？؟](?=[\"'”’)*]{0,2}(?:\s|$)|[^\x00-\x7f])|^\W{0,4}(?:question|task|query)\W{0,3}:",
    re.I,
)
_INSTRUCTS = re.compile(
    r"(?:^|[.!:,]\s)\W{0,4}(?:(?:please|now|then|kindly),? )?"
    r"(?:summari[sz]e|explain|translate|extract|list|find|review|rewrite|answer|tell me|give me|identify|compare"
    r"|analy[sz]e|fix|check|proofread|classify|describe|convert|count|write|debug|show me|help me)\b"
    r"(?=[^.!?\n]*\b(?:this|these|following|above|below|it|me|attached|document|text|code|log|article)\b|(?<= me))",
    re.I,
)
_QUOTED = re.compile(r"\s{4}|\t|\s*(?:>|```|#(?!#* (?:question|task))|//|[{\[<])", re.I)
_SENTENCE_END = re.compile(r"[.!?](?=\s)|[。！？]")
_ONLY_A_HEADING = re.compile(r"\W*(?:answer|response|corresponding value|output)\W*", re.I)


class Ends(NamedTuple):
    """The question at each end of a message; empty where there is none."""

    opening: str
    closing: str


def questions(text: str) -> Ends:
    text = text.strip("\r\n").rstrip()
    first = text[: MAX_CHARACTERS + 1].splitlines()[:1]
    last = [line for line in text[-MAX_CHARACTERS - 1 :].splitlines() if line.strip()]
    while last and _ONLY_A_HEADING.fullmatch(last[-1]):
        last.pop()
    if not first or not last:
        return Ends("", "")
    return Ends(_opening_question(first[0]), _closing_question(last[-3:]))


def query_of(text: str) -> str:
    """What a message is about: all of a short one, or the question of a long one."""
    whole = text.strip()
    if len(whole) <= QUERY_CHARACTERS:
        return whole
    half = QUERY_CHARACTERS // 2
    return " ".join(dict.fromkeys(filter(None, questions(text)))) or f"{whole[:half]} {whole[-half:]}"


def _opening_question(line: str) -> str:
    if len(line) <= MAX_CHARACTERS:
        return line.strip() if _is_question(line) else ""
    # The question runs straight into the pasted text.
    sentences = [line[: end.end()] for end in _SENTENCE_END.finditer(line)][:2]
    return next((start.strip() for start in sentences if _is_question(start)), "")


def _closing_question(lines: list[str]) -> str:
    line = lines[-1]
    if len(line) <= MAX_CHARACTERS:
        labelled = [
            at for at, other in enumerate(lines) if re.match(r"\W{0,4}(question|task)\W{0,3}:", other, re.I)
        ]
        question = "\n".join(lines[labelled[-1] :]) if labelled else line
        return question.strip() if _is_question(question) else ""
    sentences = [line[end.end() :].strip() for end in _SENTENCE_END.finditer(line[:-1])][-2:]
    return next((rest for rest in reversed(sentences) if _is_question(rest)), "")


def _is_question(text: str) -> bool:
    return not _QUOTED.match(text) and bool(_ASKS.search(text) or _INSTRUCTS.search(text))
