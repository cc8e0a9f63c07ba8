"""Self-contained HTML pages: markup that escapes by default, and one style sheet."""

import base64
import hashlib
import html
from collections.abc import Iterable

_STYLE = """
:root { color-scheme: light dark; --page: #f6f7f9; --card: #fff; --ink: #1b2230; --muted: #5d6778;
  --rule: #e0e4ea; --c0: #2563c9; --c1: #c8590f; --c2: #12805c; --c3: #8a4bc4; --c4: #c2334d; --c5: #6b7586 }
@media (prefers-color-scheme: dark) { :root { --page: #12151b; --card: #1b2029; --ink: #e6e9ef;
  --muted: #9aa4b5; --rule: #303845; --c0: #6ea4ff; --c1: #f59e57; --c2: #4cc79b; --c3: #bd93f0;
  --c4: #f47c90; --c5: #9aa4b5 } }
* { box-sizing: border-box }
body { margin: 0; background: var(--page); color: var(--ink); font: 15px/1.5 system-ui, sans-serif }
main { max-width: 1040px; margin: auto; padding: 32px 20px; overflow-wrap: break-word }
h1 { font-size: 26px; margin: 0 0 4px } h2 { font-size: 18px; margin: 0 0 4px }
h3 { font-size: 14px; margin: 0 } p { margin: 4px 0 12px } .muted, th { color: var(--muted) }
section, .figures > div { background: var(--card); border: 1px solid var(--rule); border-radius: 10px }
section { padding: 20px; margin: 16px 0; overflow-x: auto }
.figures { display: grid; gap: 16px; grid-template-columns: repeat(auto-fit, minmax(190px, 1fr));
  margin: 16px 0 }
.figures > div { padding: 14px 20px } .figures b { display: block; font-size: 24px }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: 6px 10px; border-bottom: 1px solid var(--rule) }
th { font-size: 13px; font-weight: 600 }
pre { margin: 0; padding: 12px; background: var(--page); border-radius: 6px; white-space: pre-wrap }
figure { margin: 0 } svg { display: block; width: 100%; height: auto }
svg text { fill: var(--muted); font-size: 12px }
figcaption { font-size: 13px; color: var(--muted) } figcaption span { margin-right: 16px }
figcaption i { display: inline-block; width: 10px; height: 10px; border-radius: 50%; margin-right: 6px }
"""


class Html(str):
    """Markup that is safe to put in a page. Any other value is treated as text."""


def escape(value: object) -> Html:
    return value if isinstance(value, Html) else Html(html.escape(str(value)))


def tag(name: str, /, *children: object, **attributes: object) -> Html:
    """An element. `class_` is written `class` and `stroke_width` `stroke-width`; None is left out."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{html.escape(str(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    content = "".join(escape(child) for child in children if child is not None)
    return Html(f"<{name}{written}>{content}</{name}>")


def table(header: Iterable[object], rows: Iterable[Iterable[object]]) -> Html:
    head = tag("tr", *(tag("th", cell) for cell in header))
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    return tag("table", tag("thead", head), tag("tbody", *body))


def section(title: str, explanation: str, *body: object) -> Html:
    return tag("section", tag("h2", title), tag("p", explanation, class_="muted"), *body)


def figures(*cards: tuple[str, str, str]) -> Html:
    """A row of headline figures, each a label, a value and a note."""
    boxes = (
        tag("div", label, tag("b", value), tag("small", note, class_="muted")) for label, value, note in cards
    )
    return tag("div", *boxes, class_="figures")


def page(title: str, *body: object, style: str = "", script: str = "") -> str:
    """A whole document, which may load nothing and run only `script`. That and `style` are trusted."""
    allowed = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        """<meta http-equiv="Content-Security-Policy" """
        f"""content="default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{allowed}'">"""
        f"{tag('title', title)}<style>{_STYLE}{style}</style></head>"
        f"<body>{tag('main', tag('h1', title), *body)}"
        f"{tag('script', Html(script)) if script else ''}</body></html>\n"
    )
