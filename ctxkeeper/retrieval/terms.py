"""The terms under which text is indexed and searched."""

import re
import unicodedata

from Stemmer import Stemmer

STOP_WORDS = frozenset(
    """a about all also am an and any are as at be been being but by can could d did do does for from had has
    have he her here him his how i if in into is it its just ll m me my no not of on or our out re s she should
    so some t than that the their them there these they this those to too up ve very was we were what when
    where which who whom why will with would you your""".split()  # noqa: SIM905
)
# A question says "did I buy" about text that says "bought", and no stemmer joins the two.
_IRREGULAR = dict(
    pair.split(":")
    for pair in """ate:eat became:become began:begin bought:buy broke:break broken:break brought:bring
    built:build came:come caught:catch children:child chose:choose chosen:choose drank:drink drew:draw
    driven:drive drove:drive eaten:eat fell:fall felt:feel flew:fly forgot:forget found:find gave:give given:give
    gone:go got:get grew:grow heard:hear held:hold kept:keep knew:know led:lead left:leave lost:lose made:make
    met:meet paid:pay ran:run rode:ride said:say sang:sing saw:see seen:see sent:send slept:sleep sold:sell
    spent:spend spoke:speak swam:swim taken:take taught:teach thought:think threw:throw told:tell took:take
    went:go won:win wore:wear written:write wrote:write""".split()  # noqa: SIM905
)

_HAN = "\u3400-\u9fff\U00020000-\U0003134f"
# Thai, Lao, Myanmar, Khmer, kana and Han have no spaces; Korean joins its particles to the word.
_UNSPACED = re.compile(f"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\uac00-\ud7af{_HAN}]+")
_HAN_CHARACTER = re.compile(f"[{_HAN}]")
_ACCENT = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u0652]")
_SEPARATOR = re.compile(r"[^\w\u0900-\u0963\u0966-\u0dff]|_")  # Indic vowel signs are not \w
_ASCII_SEPARATORS = bytes(byte if chr(byte).isalnum() else 32 for byte in range(256))
_JOINT = re.compile(r"[-_./:@\\](?<=\w.)\w")
_IDENTIFIER = re.compile(r"\b\w++(?:[-./:@\\]\w++)+|\b[^\W_]*+_\w+")
_EXACT = re.compile(r"[\d_@\\]|\w\w\.\w|/.*/")
_COMMON_NUMBER = re.compile(r"(?:19|20)\d\ds?|\d+00|\d{1,3}(?:[-.:/]\d\d?|[-a-z]+)")
_HUMP = re.compile(r"[A-Z](?<=[a-z].)")


def terms(text: str) -> set[str]:
    """Stems of content words, identifiers both whole and in parts, and character pairs of unspaced scripts."""
    found: set[str] = set()
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
        for run in _UNSPACED.findall(text):
            found.update(run[at : at + 2] for at in range(max(1, len(run) - 1)))
        found.update(_HAN_CHARACTER.findall(text))
        text = _UNSPACED.sub(" ", text)
    folded = text.casefold()
    words = _words(folded)
    if _HUMP.search(text):
        words |= _words(_HUMP.sub(r" \g<0>", text).casefold())
    if _JOINT.search(text):
        for name in _IDENTIFIER.findall(" ".join([word for word in folded.split() if not word.isalpha()])):
            found.update((name, name.replace("\\", "/").rpartition("/")[2]))
    # A stemmer is cheap to make and unsafe to share between threads.
    found.update(Stemmer("english", 0).stemWords([_IRREGULAR.get(word, word) for word in words - STOP_WORDS]))
    return found


def is_identifier(term: str) -> bool:
    """Whether it is a code, a long number or a path, which means one thing wherever it turns up."""
    return len(term) >= 4 and bool(_EXACT.search(term)) and not _COMMON_NUMBER.fullmatch(term)


def _words(text: str) -> set[str]:
    spaced = (
        text.encode().translate(_ASCII_SEPARATORS).decode() if text.isascii() else _SEPARATOR.sub(" ", text)
    )
    return set(spaced.split())
