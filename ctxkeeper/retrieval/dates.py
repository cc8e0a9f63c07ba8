"""The dates that an app stamps on messages, and the periods that a question names."""

import re
from datetime import date, timedelta

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH = "|".join(f"{name[:3]}(?:{name[3:]})?" for name in _MONTHS) + "|sept"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
# Fullest first. Slashes with the year last are left out: readers disagree on which number is the day.
_DATES = [
    re.compile(rf"\b{form}(?!\d)", re.IGNORECASE)
    for form in (
        rf"{_YEAR}[-/.年](?P<month>\d\d?)[-/.月]{_DAY}",
        rf"{_DAY}\.(?P<month>\d\d?)\.{_YEAR}",
        rf"{_DAY} (?:of )?(?P<month>{_MONTH})\b(?:\.?,? ?{_YEAR})?",
        rf"(?P<month>{_MONTH})\.? {_DAY}\b(?:,? ?{_YEAR})?",
        rf"(?P<month>{_MONTH})\.?,? (?:of )?{_YEAR}",
        rf"(?:in|of|during|last|this|early|late|mid)[ -](?P<month>{_MONTH})\b",
    )
]
_HAS_YEAR = re.compile(r"(?:19|20)\d\d")
_MAY_NAME_DATE = re.compile(rf"\b(?:{_MONTH}|(?:19|20)\d\d)", re.IGNORECASE)
_CLOCK = r"(?:(?:at |T)?\d\d?:\d\d[\d:.+-]*(?: ?(?:[ap]m|utc|z)\b)?)"
_WEEKDAY = r"\(?(?:mon|tue|wed|thu|fri|sat|sun)(?:s|nes|rs|ur)?(?:day)?\b\)?"
_BEFORE = re.compile(
    rf"[\[(]?(?:[a-z' ]{{1,24}}:|(?:today|it) is)?\s*[\[(]?(?:{_WEEKDAY},? )?(?:{_CLOCK},? (?:on )?)?", re.I
)
_AFTER = re.compile(rf"(?:,? {_WEEKDAY})?(?:,? ?{_CLOCK})?[ .]?([\])\n:|–—-])?\s*", re.I)
_STAMP_LENGTH = 64

_COUNTS = "a one two three four five six seven eight nine ten".split()  # noqa: SIM905
_AGO = re.compile(rf"\b(\d{{1,3}}|{'|'.join(_COUNTS)}) (day|week|month)s? ago\b", re.I | re.ASCII)
_UNIT_DAYS = {"day": 1, "week": 7, "month": 30}


def stamp(text: str) -> tuple[int, int]:
    """The day that a text opens with, as an ordinal, and that stamp's length. Both are 0 without one."""
    opening = text[:_STAMP_LENGTH]
    found = _find(opening) if _HAS_YEAR.search(opening) else None
    if not (found and found.groupdict().get("year") and "day" in found.groupdict()):
        return 0, 0
    after = _AFTER.match(text, found.end())
    if not (after and _BEFORE.fullmatch(opening, 0, found.start())):
        return 0, 0
    is_set_apart = after[1] or found.start() or ":" in text[: after.end()]
    day = _day(found, int(found["year"]))
    return (day.toordinal(), after.end()) if day and is_set_apart else (0, 0)


def period(text: str, today: int) -> tuple[int, int] | None:
    """The first and last day, as ordinals, of the date or month that a text names."""
    if ago := _AGO.search(text):
        count = int(ago[1]) if ago[1].isdigit() else max(1, _COUNTS.index(ago[1].casefold()))
        unit = _UNIT_DAYS[ago[2].casefold()]
        return today - count * unit - unit // 2, today - count * unit + unit // 2
    found = _find(text) if _MAY_NAME_DATE.search(text) else None
    if not found:
        return None
    now, given = date.fromordinal(today), found.groupdict()
    first = _day(found, int(given.get("year") or now.year))
    if first and first > now and not given.get("year"):
        first = _day(found, now.year - 1)
    if not first:
        return None
    last = first if "day" in given else (first + timedelta(31)).replace(day=1) - timedelta(1)
    return first.toordinal(), last.toordinal()


def _find(text: str) -> re.Match[str] | None:
    return next((found for form in _DATES if (found := form.search(text))), None)


def _day(found: re.Match[str], year: int) -> date | None:
    month = found["month"].casefold()
    try:
        number = int(month) if month.isdigit() else [name[:3] for name in _MONTHS].index(month[:3]) + 1
        return date(year, number, int(found.groupdict().get("day", 1)))
    except ValueError:
        return None
