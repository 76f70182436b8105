"""Making a TOML text hold other values, with as little change to the text as can be."""

import tomllib
from typing import Any

import tomlkit
from tomlkit.items import Item, Table, Whitespace


def patched(text: str, table: dict[str, Any]) -> str:
    document = tomlkit.parse(text)
    _patch(document, tomllib.loads(text), table, depth=0)
    return tomlkit.dumps(document)


def _patch(place: Any, old: dict[str, Any], new: dict[str, Any], depth: int) -> None:
    for key in old.keys() - new.keys():
        _remove(place, key)
    for key, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(key), dict):
            _patch(place[key], old[key], value, depth + 1)
        elif key not in old or repr(old[key]) != repr(value):
            if isinstance(value, dict) and depth > 1:
                inline = tomlkit.inline_table()
                inline.update(value)
                value = inline
            if key in old and isinstance(place.item(key) if hasattr(place, "item") else None, Table):
                _remove(place, key)
            # tomlkit counts the comments above a heading to the table before it, and would add keys below them.
            closing = _take_closing_lines(place) if key not in place else []
            place[key] = value
            if closing:
                place.value.body.extend(closing)


def _remove(place: Any, key: str) -> None:
    """Remove a key. If it is a table, the comments above the next heading stay."""
    container = place.value if isinstance(place, Table) else place
    body = getattr(container, "body", [])
    index = next(
        (index for index, (name, item) in enumerate(body) if name and name.key == key and isinstance(item, Table)), None
    )
    lines = [] if index is None else body[index][1].as_string().splitlines(keepends=True)
    closing = len(lines) - next(
        (count for count, line in enumerate(reversed(lines)) if line.strip()[:1] not in ("", "#")), len(lines)
    )
    del place[key]
    if index is not None:
        body[index] = None, Whitespace("".join(lines[closing:]).lstrip("\n"), fixed=True)


def _take_closing_lines(place: Any) -> list[tuple[None, Item]]:
    body, closing = place.value.body if isinstance(place, Table) else [], list[tuple[None, Item]]()
    while body and body[-1][0] is None and body[-1][1].as_string():
        closing.insert(0, (None, body.pop()[1]))
    return closing
