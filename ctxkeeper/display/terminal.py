"""Shows text in a terminal as text: never as markup, and never as control codes."""

import re
from collections.abc import Iterable

from rich import box
from rich.table import Table
from rich.text import Text

# Control codes, the marks that reorder a line, and lone surrogates, which cannot be encoded.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The text with all that a terminal would obey written out, as in `\\x1b`. Line feeds and tabs stay."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def literal(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def plain_table(*headers: str, numbers: Iterable[int] = ()) -> Table:
    """A table whose columns at those indices are aligned as numbers."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, header in enumerate(headers):
        table.add_column(literal(header), justify="right" if index in numbers else "left", overflow="fold")
    return table
