"""Parsing and formatting specs: a component and its parameters as users type them, `name(key=value, ...)`."""

import itertools
import json
import re
import tomllib
from collections.abc import Mapping
from typing import Any, TypeAlias, TypeVar

import attrs

from metafuse.errors import InputError, quoted

T = TypeVar("T")
Spec: TypeAlias = str | Mapping[str, Any] | T | type[T]
"""A component: its name, `"name(key=value)"`, a table with a `name` and parameters, an instance, or its class."""

_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*"|'[^']*'|[()\[\]{},=:]|[^()\[\]{},=:"']+|.""", re.DOTALL)
_CLOSING = {"(": ")", "[": "]", "{": "}"}


def parse_value(text: str) -> Any:
    """Parse a value from the command line as TOML, or return it as text if it is not valid TOML."""
    text = text.strip()
    try:
        return tomllib.loads(f"value = {text.lower() if text in ('True', 'False') else text}")["value"]
    except (ValueError, RecursionError):
        return text


def as_typed(value: object) -> str:
    """Format a value as a user would type it, for forms and tables. This is the inverse of `parse_value`."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=_for_json)


def format_spec(spec: Mapping[str, Any]) -> str:
    """Format a spec as `name(key=value, ...)`. This is the inverse of `parse_spec`, except that numbers are rounded."""
    values = {key: value for key, value in spec.items() if key != "name" and value is not None}
    inside = ", ".join(
        f"{key}={f'{value:.3g}' if isinstance(value, float) else as_typed(value)}" for key, value in values.items()
    )
    return f"{spec['name']}({inside})" if inside else str(spec["name"])


def parse_spec(text: str) -> tuple[str, dict[str, Any]]:
    """Split `name(key=value, ...)` into the name and the parameters.

    A value is a table in braces, a list in brackets, or else what `parse_value` reads. A key needs no quotes, and its
    dots are part of it, as in `wsum(weights={bm25.run=2})`.
    """
    name = text.partition("(")[0]
    try:
        match _Parser(text[len(name) :].rstrip()).nodes():
            case [] if name.strip():
                return name.strip(), {}
            case [_Group() as parameters] if name.strip():
                return name.strip(), _table(parameters)
        raise ValueError
    except (ValueError, RecursionError):
        raise InputError(f"cannot read {quoted(text)}; write NAME or NAME(key=value, ...)") from None


def parse_list(text: str) -> list[Any]:
    """Parse a list that is typed without brackets, such as `AP, P(rel=2,cutoff=5)`."""
    try:
        return [_value(item) for item in _items(_Parser(text).nodes())]
    except (ValueError, RecursionError):
        return [text]


@attrs.frozen
class _Group:
    """A pair of brackets, and what lies between them."""

    opening: str
    nodes: list["_Group | str"]

    def __str__(self) -> str:
        return self.opening + "".join(map(str, self.nodes)) + _CLOSING[self.opening]


class _Parser:
    def __init__(self, text: str) -> None:
        self._tokens = iter(_TOKEN.findall(text))

    def nodes(self, closing: str | None = None) -> list[_Group | str]:
        """Return the tokens up to the closing bracket, with each inner pair of brackets as one group."""
        nodes: list[_Group | str] = []
        for token in self._tokens:
            if token == closing:
                return nodes
            if token in _CLOSING.values():
                raise ValueError
            nodes.append(_Group(token, self.nodes(_CLOSING[token])) if token in _CLOSING else token)
        if closing:
            raise ValueError
        return nodes


def _items(nodes: list[_Group | str]) -> list[list[_Group | str]]:
    parts = (list(part) for is_comma, part in itertools.groupby(nodes, lambda node: node == ",") if not is_comma)
    return [part for part in parts if "".join(map(str, part)).strip()]


def _table(group: _Group) -> dict[str, Any]:
    table = {}
    for item in _items(group.nodes):
        # In braces, a key may be a run name such as `k1=0.9`, so the last `=` ends the key. An item without `=` is
        # split at its colon, as in JSON.
        signs = [index for index, node in enumerate(item) if node == "="] or [item.index(":")]
        at = signs[-1] if group.opening == "{" else signs[0]
        key = "".join(map(str, item[:at])).strip()
        table[parse_value(key) if key.startswith(("'", '"')) else key] = _value(item[at + 1 :])
    return table


def _value(nodes: list[_Group | str]) -> Any:
    match [node for node in nodes if str(node).strip()]:
        case [_Group(opening="{") as group]:
            return _table(group)
        case [_Group(opening="[") as group]:
            return [_value(item) for item in _items(group.nodes)]
    return parse_value("".join(map(str, nodes)))


def _for_json(value: Any) -> object:
    return attrs.asdict(value) if attrs.has(type(value)) else str(value)
