"""The JSON documents that metafuse stores: models and results. Each names its format and version."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from metafuse.data.atomic import write_text
from metafuse.data.sources import PathLike, Source
from metafuse.errors import InputError, quoted


def read_document(path: PathLike) -> Any:
    with Source(path) as file:
        return parse_json(file.text(), file.label)


def write_document(path: PathLike, content: Mapping[str, Any], *, indent: int | None = 2) -> None:
    write_text(path, json.dumps(content, indent=indent, ensure_ascii=False, allow_nan=False) + "\n")


def versioned(content: Any, format: str, version: int) -> dict[str, Any]:
    """The rest of a document, once it is known to be of this format and of a version that we can read."""
    if not isinstance(content, dict) or content.get("format") != format:
        raise InputError(f'this is not a {format} file: it lacks "format": "{format}"')
    if content.get("version") != version:
        raise InputError(
            f"it has format version {quoted(content.get('version'))}, and this metafuse reads version {version}; "
            "upgrade metafuse"
        )
    return {key: value for key, value in content.items() if key not in ("format", "version")}


def parse_json(text: str, label: str, line: int = 1, **options: Callable[..., Any]) -> Any:
    try:
        return json.loads(text, **options)  # type: ignore[arg-type]
    except json.JSONDecodeError as error:
        place = f"{label}, line {line + error.lineno - 1}"
        if text.startswith(("<<<<<<<", "=======", ">>>>>>>"), error.pos):
            raise InputError(f"{place}: a merge-conflict marker; the file holds two versions of itself") from None
        raise InputError(f"{place}: not valid JSON at column {error.colno} ({error.msg})") from None
    except RecursionError:
        raise InputError(f"{label}: the JSON is nested deeper than the limit of some hundred levels") from None
    except ValueError as error:
        raise InputError(f"{label}: not valid JSON ({error})") from None
