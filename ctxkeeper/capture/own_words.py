"""Separates what a user says from what they show: code, quotations and pasted documents."""

import re
from collections.abc import Iterator

# More prose than this is seldom typed, so only its two ends are taken for the user's own.
LONGEST_TYPED = 8000
TYPED_END = 600

_SHOWN_BLOCK = re.compile(
    r"""
      ```.*?(?:```|\Z) | ~~~.*?(?:~~~|\Z) | \"\"\".*?(?:\"\"\"|\Z) | '''.*?(?:'''|\Z)
    | <(?P<tag>[a-zA-Z][\w-]{0,40})(?:\ [^<>\n]{0,200})?>[ \t]*\r?\n.*?(?:</(?P=tag)>|\Z)
    | <(?P<inline>[a-zA-Z][\w-]{0,40})>[^<]*</(?P=inline)>
    | \n(?:[ \t]{0,8}(?:>|//|/\*|\#\ |\$\ |\|)|(?:\ {4}|\t)(?![ \t]{0,8}(?:[-*•]|\d+\.)\ ))[^\n]*
    """,
    re.VERBOSE | re.DOTALL,
)
_QUOTED = re.compile(r"""("[^"]{1,2000}"|“[^“”]+”|«[^«»]+»|„[^„“]+“|「[^「」]+」|`[^`\n]+`)""")
_SINGLE_QUOTED = re.compile(r"(?<=[ :])['‘](?:[^'‘’\n]|(?<=\w)['’](?=\w)){1,400}['’](?!\w)")

_DOCUMENT = (
    r"(?:text|article|e-?mail|mail|letter|message|essay|story|poem|lyrics|song|paragraph|passage|excerpt"
    r"|document|doc|transcript|review|post|tweet|comment|script|speech|draft|chapter|page|report|contract"
    r"|policy|manual|handbook|readme|file|log|output|ticket|thread|conversation|dialogue|interview|bio"
    r"|resume|cv|note|memo|sentence|quote|content|prompt|statement|entry|feedback|reply|ad|abstract)s?"
)
_REWORK = (
    r"(?:summari[sz]e|translate|proofread|re-?write|rephrase|reword|paraphrase|edit|correct|fix|improve"
    r"|polish|shorten|analy[sz]e|classify|critique|review|check|read|explain|continue|reply to|respond to"
    r"|resume|traduce|traduis|résume|übersetze|traduza)"
)
# Each is matched, in lower case, against the words that lead up to a colon or the end of a line.
_INTRODUCES = re.compile(
    rf"\b(?:(?:following|attached|here(?:'s|’s| is| are)|below is) (?:[\w'’-]+ ){{0,3}}{_DOCUMENT}"
    rf"|{_DOCUMENT} below|{_REWORK} (?:this|these|the following)|tl;?dr)\b[^.!?]*[.!?]?\s*\Z"
    rf"|\b(?:this|these) (?:[\w'’-]+ ){{0,3}}{_DOCUMENT}\b[^.!?]{{0,60}}:\s*\Z"
    rf"|(?:\A|[.!?] )\W*(?:please )?(?:{_REWORK}\b[^.!?]*|{_DOCUMENT}|subject|from):\s*\Z"
    r"|\b(?:wrote|writes|said|says|reads|sent(?: me)?(?: this)?|pasted?|pasting|forwarded)\b[^.!?]{0,40}:\s*\Z"
    r"|\A\s*dear \w+[^.!?]{0,30}\Z|\A(?:assistant|ai|human|user|system):\s*\Z"
)
_LEAD_END = re.compile(r":\s|\n")
_SENTENCE = re.compile(
    r"[^\s.!?。！？](?:[^.!?。！？\n]+|(?<=\b[A-Z])\.|(?<=\b(?:Dr|Mr|Ms|St|vs))\.|(?<=\bMrs)\.|(?<=\b[ei]\.[ge])\."
    r"|(?<=\betc)\.(?= [a-z])|[.!?](?=[^\s.!?)\"”’']))*[.!?。！？]*[)”’']*"
)


def own_sentences(text: str) -> Iterator[tuple[int, int, str]]:
    """Yield the start, end and wording of each sentence that is the user's own, with quotations masked."""
    masked = _mask_quotations(_SHOWN_BLOCK.sub(_blank, "\n" + text)[1:])
    masked = masked[: _paste_start(masked)]
    too_long = len(masked) - masked.count("\n") > LONGEST_TYPED
    for sentence in _SENTENCE.finditer(masked):
        start, end = sentence.span()
        if not too_long or start < TYPED_END or end > len(masked) - TYPED_END:
            wording = sentence[0].rstrip()
            yield start, start + len(wording), wording


def _blank(match: re.Match[str]) -> str:
    return "\n" * len(match[0])


def _mask_quotations(text: str) -> str:
    if _QUOTED.fullmatch(text.strip()) and text.lstrip()[0] in '"“' and "\n" not in text.strip():
        return re.sub('["“”]', " ", text)  # nothing is said about it, so it is itself what the user says
    return _SINGLE_QUOTED.sub(_mask, _QUOTED.sub(_mask, text))


def _mask(match: re.Match[str]) -> str:
    quotation = match[0]
    return "_" * (len(quotation) - 1) + ("." if quotation[-2] in ".!?" else "_")


def _paste_start(text: str) -> int:
    """Where a pasted document begins. With no delimiter around it, it is taken to run to the end."""
    start = 0
    for found in _LEAD_END.finditer(text):
        end = found.end()
        lead = text[max(start, end - 200) : end]
        start = end
        if len(lead) > 2 and _INTRODUCES.search(lead.lower()):
            following = text[end : end + 12]
            delimited = following.startswith("\n" * 6) or following.lstrip().startswith("___")
            if not delimited:
                return end
    return len(text)
