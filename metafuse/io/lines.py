"""Helpers for files that are read line by line: JSON Lines, and delimited text without a header."""

import json
from collections.abc import Iterator
from typing import Any

from metafuse.errors import quoted
from metafuse.io.cells import ways_to_split
from metafuse.io.records import Faults
from metafuse.io.sources import Source


class BadLine(Exception):
    """A line cannot be used. `cause` is the short name under which skipped lines are counted."""

    def __init__(self, cause: str, explanation: str) -> None:
        super().__init__(explanation)
        self.cause = cause


def filled_lines(file: Source) -> Iterator[tuple[int, str]]:
    """Yield the number and text of each line that is neither blank nor a comment."""
    for block in file.blocks():
        for number, line in enumerate(block.text.decode().split("\n"), block.first_line):
            if (text := line.strip()) and text[0] != "#":
                yield number, text


def is_json_lines(file: Source) -> bool:
    return file.start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")


def json_object(text: str, *keys: str) -> dict[str, Any]:
    """Parse one line of JSON, and raise `BadLine` unless it has a value for each of the `keys`."""
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise BadLine(
            "invalid JSON",
            f"not one valid JSON object ({getattr(error, 'msg', 'beyond the limits')}); the line may be truncated",
        ) from None
    for key in keys:
        if not isinstance(content, dict) or content.get(key) is None:
            raise BadLine("missing key", f"the key {key!r} is missing from {quoted(text)}")
    return content  # type: ignore[no-any-return]


def identifier(value: Any) -> str:
    if type(value) is int or (isinstance(value, str) and value):
        return str(value)
    raise BadLine("bad id", f"the id {quoted(value)} is neither text nor a whole number")


def reject(faults: Faults, line: int, error: BadLine) -> None:
    faults.reject(line, error.cause, str(error))


def cell_lines(file: Source) -> Iterator[tuple[int, list[str]]]:
    """Yield each line's number and cells. No header shows the separator, so it is guessed for each line."""
    for number, text in filled_lines(file):
        cells = next((cells for _, cells in ways_to_split(text, "\t;,") if len(cells) > 1), [text.strip('"')])
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield number, cells
