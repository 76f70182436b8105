"""Reading and writing the JSON files in which models and results are stored. Each states its format and version."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from metafuse.errors import InputError, quoted
from metafuse.io.output import write_text
from metafuse.io.sources import CONFLICT_MARKERS, MERGE_CONFLICT, PathLike, Source

_ONE_LINE = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def read_stored(path: PathLike) -> Any:
    with Source(path) as file:
        return parse_json(file.text(), file.label)


def write_stored(path: PathLike, content: Mapping[str, Any], *, readable: bool = True) -> None:
    write_text(path, (_laid_out(content, "") if readable else _ONE_LINE(content)) + "\n")


def _laid_out(value: Any, indent: str) -> str:
    """Format a value as indented JSON, but keep each list of numbers and each decision tree on one line."""
    inner = indent + "  "
    if isinstance(value, Mapping) and value:
        return (
            "{\n"
            + ",\n".join(f"{inner}{_ONE_LINE(key)}: {_laid_out(each, inner)}" for key, each in value.items())
            + f"\n{indent}}}"
        )
    if isinstance(value, list | tuple) and value and isinstance(value[0], Mapping | list):
        lines = (_laid_out(each, inner) if isinstance(each, Mapping) else _ONE_LINE(each) for each in value)
        return "[\n" + ",\n".join(inner + line for line in lines) + f"\n{indent}]"
    return _ONE_LINE(value)


def versioned(content: Any, format: str, version: int) -> dict[str, Any]:
    """Check a stored file's `format` and `version`, and return its other keys."""
    if not isinstance(content, dict) or content.get("format") != format:
        raise InputError(f'this is not a {format} file: it lacks "format": "{format}"')
    if content.get("version") not in range(1, version + 1):
        raise InputError(
            f"it has format version {quoted(content.get('version'))}, and this metafuse reads up to {version}; "
            "upgrade metafuse"
        )
    return {key: value for key, value in content.items() if key not in ("format", "version")}


def parse_json(text: str, label: str, line: int = 1, **options: Callable[..., Any]) -> Any:
    try:
        return json.loads(text, **options)  # type: ignore[arg-type]
    except json.JSONDecodeError as error:
        place = f"{label}, line {line + error.lineno - 1}"
        if text.startswith(CONFLICT_MARKERS, error.pos):
            raise InputError(f"{place}: {MERGE_CONFLICT}") from None
        raise InputError(f"{place}: not valid JSON at column {error.colno} ({error.msg})") from None
    except RecursionError:
        raise InputError(f"{label}: the JSON is nested deeper than the limit of some hundred levels") from None
    except ValueError as error:
        raise InputError(f"{label}: not valid JSON ({error})") from None
