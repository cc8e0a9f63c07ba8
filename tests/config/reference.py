"""Writes the JSON Schema, and the reference in docs/configuration.md: `python -m tests.config.reference`."""

import json
from pathlib import Path
from typing import get_origin

from ctxkeeper.config import Config
from ctxkeeper.config.loading import section_of, sections, spelt

ROOT = Path(__file__).parents[2]
SCHEMA = ROOT / "ctxkeeper" / "config.schema.json"
PAGE = ROOT / "docs" / "configuration.md"
MARK = "<!-- The rest of this page is generated. -->\n"


def schema():
    """The models' schema, widened to what the loader also takes: switches, empty keys and facts of any type."""
    document = Config.model_json_schema()
    for prefix, section in sections():
        definition = document["$defs"][section.__name__] if prefix else document
        for name, field in section.model_fields.items():
            entry = definition["properties"][name]
            if section_of(field.annotation) and any(
                option.get("const") is False for option in entry.get("anyOf", ())
            ):
                entry["anyOf"] = [entry["anyOf"][0], {"type": ["boolean", "null"]}]
            elif section_of(field.annotation) and "anyOf" in entry and _takes_true(section, name):
                entry["anyOf"].append({"type": "boolean"})
    document["properties"]["facts"]["additionalProperties"] = {"not": {"type": "null"}}
    document = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **document,
        "title": "ctxkeeper config",
    }
    return json.dumps(document, indent=2, ensure_ascii=False, sort_keys=True) + "\n"


def _takes_true(section, name):
    try:
        return bool(section.model_validate({name: True}))
    except ValueError:
        return False


def page():
    lines = []
    for prefix, section in sections():
        lines += [
            "",
            f"### `{prefix[:-1]}`" if prefix else "### Top level",
            "",
            _one_line(section.__doc__),
            "",
        ]
        lines += ["| Key | Default | Meaning |", "|---|---|---|"]
        for name, field in section.model_fields.items():
            inner = section_of(field.annotation)
            default = (
                "required"
                if field.is_required()
                else spelt(name, field.get_default(call_default_factory=True))
            )
            if get_origin(field.annotation) is dict:
                default = "none"
            elif inner:
                default = "off" if field.default is None else "on" if prefix else "all on"
            meaning = field.description or (inner and inner.__doc__)
            assert meaning, f"{prefix}{name} needs a docstring"
            lines.append(f"| `{name}` | {default} | {_one_line(meaning)} |")
    return PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK + "\n".join(lines) + "\n"


def _one_line(text):
    return " ".join((text or "").split()).replace("|", "\\|")


if __name__ == "__main__":
    SCHEMA.write_text(schema(), encoding="utf-8")
    PAGE.write_text(page(), encoding="utf-8")
