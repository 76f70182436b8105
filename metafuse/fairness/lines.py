"""What the track's line-by-line files have in common."""

import json
from collections.abc import Iterator
from typing import Any

from metafuse.data.faults import Faults
from metafuse.data.sources import Source
from metafuse.errors import quoted


class BadLine(Exception):
    def __init__(self, cause: str, explanation: str) -> None:
        super().__init__(explanation)
        self.cause = cause


def filled_lines(file: Source) -> Iterator[tuple[int, str]]:
    for block in file.blocks():
        for number, line in enumerate(block.text.decode().split("\n"), block.first_line):
            if (text := line.strip()) and text[0] != "#":
                yield number, text


def is_json_lines(file: Source) -> bool:
    return file.start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")


def record(text: str, *keys: str) -> dict[str, Any]:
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
