"""Components and their parameters as users type them: `name(key=value, ...)`."""

import json
import re
import tomllib
from collections.abc import Mapping
from typing import Any

import attrs

from metafuse.errors import InputError, quoted

_CALL = re.compile(r"\s*([^()]+?)\s*(?:\((.*)\))?\s*", re.DOTALL)
_TOP_LEVEL_COMMA = re.compile(r",(?![^\[{]*[\]}])")


def parse_value(text: str) -> Any:
    """A value typed on a command line: TOML where it is TOML, and otherwise text."""
    text = text.strip()
    try:
        return tomllib.loads(f"value = {text.lower() if text in ('True', 'False') else text}")["value"]
    except (ValueError, RecursionError):
        return text


def as_typed(value: object) -> str:
    """The inverse of `parse_value`, for all that a form or a table shows."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=_for_json)


def as_call(spec: Mapping[str, Any]) -> str:
    """The inverse of `parse_call`, with numbers rounded for reading."""
    values = {key: value for key, value in spec.items() if key != "name" and value is not None}
    inside = ", ".join(
        f"{key}={f'{value:.3g}' if isinstance(value, float) else as_typed(value)}" for key, value in values.items()
    )
    return f"{spec['name']}({inside})" if inside else str(spec["name"])


def parse_call(text: str) -> tuple[str, dict[str, Any]]:
    """Split `name(key=value, ...)`, the way to give a component its parameters in one word."""
    match = _CALL.fullmatch(text)
    parts = _TOP_LEVEL_COMMA.split(match[2] or "") if match else []
    pairs = [part.partition("=") for part in parts if part.strip()]
    if not match or not all(equals for _, equals, _ in pairs):
        raise InputError(f"cannot read {quoted(text)}; write NAME or NAME(key=value, ...)")
    return match[1], {key.strip(): parse_value(value) for key, _, value in pairs}


def _for_json(value: Any) -> object:
    return attrs.asdict(value) if attrs.has(type(value)) else str(value)
