"""Turns a YAML file or a dict into a checked `Config`, or says where each mistake is."""

import os
import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from ctxkeeper.config import Config, SettingError
from ctxkeeper.config.yaml_source import KeyPath, Source, read_yaml
from ctxkeeper.errors import ConfigError
from ctxkeeper.text import shorten

ConfigLike = Config | Mapping[str, Any] | str | os.PathLike[str] | None

MAX_PROBLEMS = 10
_UNSET = (None, "", "~", "null", "Null", "NULL")
_SWITCHES = dict.fromkeys(("true", "yes", "on"), True) | dict.fromkeys(("false", "no", "off"), False)
_CREDENTIALS = re.compile(r"(?:(?<=://)|(?<=\w\w:/))[^/\n].{0,500}(?=@)|(?<=password=)[^&\n]+", re.IGNORECASE)
_VARIABLE = re.compile(r"\$\{(\w+)\}")


def load_config(config: ConfigLike = None) -> Config:
    """The defaults, or the settings of a YAML file or a dict. Raises `ConfigError`."""
    if config is None or isinstance(config, Config):
        return config or Config()
    if not isinstance(config, Mapping | str | os.PathLike):
        raise ConfigError(
            f"A config is a YAML file's path, a dict or a Config, not a {type(config).__name__}."
        )
    if isinstance(config, str) and "\n" in config:
        raise ConfigError(
            "A config given as text must be a file's path. Save the YAML to a file, or give a dict."
        )
    try:
        source = Source("config", config) if isinstance(config, Mapping) else read_yaml(Path(config))
        return _Loader(source).load()
    except ConfigError as error:
        message = without_credentials(str(error))
    raise ConfigError(message)  # outside the handler, so that no chained error holds a password


def without_credentials(text: str) -> str:
    """The text with the user and password of each URL in it hidden."""
    return _CREDENTIALS.sub("***", text)


def spelt(key: str, value: object) -> str:
    """A setting's value as a config would give it."""
    if isinstance(value, bool):
        return str(value).lower()
    if type(value) is tuple:
        return f"[{', '.join(map(str, value))}]"
    if value is None:
        return "auto" if key.endswith(("tokens", "delta_star", "every", "window")) else "not set"
    return f"{value:,}" if isinstance(value, int) else str(value)


def section_of(annotation: Any) -> type[BaseModel] | None:
    """The group of settings that a field holds, if it holds one."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(section_of, get_args(annotation))), None)


def sections(section: type[BaseModel] = Config, path: str = "") -> Iterator[tuple[str, type[BaseModel]]]:
    """Every group of settings, with the prefix of its keys."""
    yield path, section
    for name, field in section.model_fields.items():
        if inner := section_of(field.annotation):
            by_name = "NAME." if get_origin(field.annotation) is dict else ""
            yield from sections(inner, f"{path}{name}.{by_name}")


def _squeezed(key: object) -> str:
    """`delta_star`, `Delta-Star` and `deltaStar` are one key."""
    return re.sub(r"[\s_-]", "", str(key)).lower()


class _Loader:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.problems: list[str] = []

    def load(self) -> Config:
        if not isinstance(self.source.data, Mapping):
            raise ConfigError(
                f"{self.source.name}: expected 'key: value' lines, with a space after the colon, such as "
                f"'delta_star: 16k'. Allowed keys: {', '.join(Config.model_fields)}."
            )
        for path in self.source.cut_by_comment:
            if path and _squeezed(path[0]) == "facts":
                self._note(path, "would lose its text from '#' on. Quote it, or start a comment with '# '")
        settings = self._tidy(self.source.data, Config, (), ())
        if isinstance(settings.get("store"), str):
            settings["store"] = _VARIABLE.sub(self._variable, settings["store"])
        try:
            config = Config.model_validate(settings)
        except ValidationError as invalid:
            for error in invalid.errors():
                self._explain(error, settings)
        if self.problems:
            more = len(self.problems) - MAX_PROBLEMS
            raise ConfigError("\n".join(self.problems[:MAX_PROBLEMS] + [f"...and {more} more."] * (more > 0)))
        return config

    def _tidy(self, given: Any, section: type[BaseModel], typed: KeyPath, path: KeyPath) -> Any:
        """A section under its proper keys, without those left empty. `typed` is `path` as it was spelt."""
        if given in _UNSET:
            return {}
        if not isinstance(given, Mapping):
            return _SWITCHES.get(given.lower(), given) if isinstance(given, str) else given
        names = {_squeezed(name): name for name in section.model_fields}
        tidy: dict[str, Any] = {}
        seen: dict[str, str] = {}
        for key, value in given.items():
            name = names.get(_squeezed(key))
            if name is None:
                self._note((*typed, key), _unknown(str(key), section))
                continue
            if name in seen:
                self._note((*typed, key), f"is already set, as {seen[name]!r}. Keep one of the two")
                continue
            seen[name] = key
            here, typed_here = (*path, name), (*typed, key)
            self._copy_line(typed_here, here)
            if value in _UNSET:
                continue
            annotation = section.model_fields[name].annotation
            inner = section_of(annotation)
            if get_origin(annotation) is dict and isinstance(value, Mapping):
                tidy[name] = {}
                for entry, held in value.items():
                    self._copy_line((*typed_here, entry), (*here, entry))
                    tidy[name][entry] = (
                        self._tidy(held, inner, (*typed_here, entry), (*here, entry)) if inner else held
                    )
            else:
                tidy[name] = self._tidy(value, inner, typed_here, here) if inner else value
        return tidy

    def _copy_line(self, typed: KeyPath, path: KeyPath) -> None:
        if typed in self.source.lines:
            self.source.lines[path] = self.source.lines[typed]

    def _variable(self, found: re.Match[str]) -> str:
        if not os.environ.get(found[1]):
            raise ConfigError(
                f"{self.source.place(('store',))}: store: ${{{found[1]}}} is not set in the environment."
            )
        return os.environ[found[1]]

    def _explain(self, error: ErrorDetails, settings: Mapping[str, Any]) -> None:
        path = _given_part(error["loc"], settings)
        cause = error.get("ctx", {}).get("error")
        if isinstance(cause, SettingError):
            self._note((*path, *cause.path), cause.problem)
        elif error["type"] == "missing":
            self._note(path, f"needs the key {error['loc'][-1]!r}")
        elif "literal[False]" not in error["loc"]:  # the other half of "settings, or false"
            self._note(path, _wrong_value(error, quote=path[:1] not in (("store",), ("facts",))))

    def _note(self, path: KeyPath, problem: str) -> None:
        key = ".".join(map(_shown, path))
        end = "" if problem.endswith((".", "?")) else "."
        self.problems.append(f"{self.source.place(path)}: {key}: {problem}{end}")


def _shown(typed: object) -> str:
    """A key or a value, safe for a log or a terminal."""
    text = shorten(without_credentials(str(typed)[:1_000]), 60)
    return text if text.isprintable() else ascii(text)


def _given_part(location: KeyPath, settings: Any) -> KeyPath:
    """An error's location without the names that pydantic gives to the branches of a union."""
    path: list[str | int] = []
    for part in location:
        if part in settings if isinstance(settings, Mapping) else isinstance(part, int):
            path.append(part)
            settings = settings[part] if isinstance(settings, Mapping) else None
    return tuple(path)


def _unknown(key: str, section: type[BaseModel]) -> str:
    allowed = list(section.model_fields)
    homes = [
        prefix + name
        for prefix, other in sections()
        for name in other.model_fields
        if _squeezed(name) == _squeezed(key)
    ]
    near = (
        get_close_matches(key[:60].lower(), allowed, n=1, cutoff=0.8)
        or homes[:3]
        or get_close_matches(key[:60].lower(), allowed, n=1)
    )
    guess = f" Did you mean {' or '.join(near)}?" if near else ""
    return f"is not a setting here. Allowed: {', '.join(allowed)}.{guess}"


def _wrong_value(error: ErrorDetails, *, quote: bool) -> str:
    kind, value = error["type"], error["input"]
    if kind in ("model_type", "dict_type"):
        expected = "must hold indented 'key: value' lines"
    elif kind.startswith("bool"):
        expected = "must be true or false"
    elif kind in ("tuple_type", "list_type", "frozen_set_type"):
        expected = "must be a list, such as [a, b]"
    else:
        expected = error["msg"].removeprefix("Value error, ").replace("Input should", "must")
    if not quote or not isinstance(value, str | int | float):
        return expected
    choices = re.findall(r"'(\w+)'", expected) if kind == "literal_error" else []
    near = get_close_matches(str(value)[:60], choices, n=1)
    return f"'{_shown(value)}' {expected}" + (f". Did you mean {near[0]}?" if near else "")
