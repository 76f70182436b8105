"""Files of JSON and JSON Lines. `nested` describes the shapes that they may hold."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import polars as pl

from metafuse.io.columns import is_read
from metafuse.io.formats.nested import Flat, flattened, is_value, read_flat, read_objects
from metafuse.io.formats.nesting import CONTAINERS, Repeating
from metafuse.io.records import Faults
from metafuse.io.sources import Block, Source
from metafuse.io.stored import parse_json

_JSON = re.compile(rb'(?:\xef\xbb\xbf)?\s*(?:\{\s*["}]|\[\s*[\[{"\]])')
# A whole value on the first line, and the start of another on a later one.
_JSON_LINES = re.compile(rb"(?:\xef\xbb\xbf)?\s*[{\[][^\r\n]*+[\r\n]\s*[{\[]")
_SAMPLED_LINES = 200


def is_json(start: bytes) -> bool:
    return bool(_JSON.match(start))


def read_json(file: Source, faults: Faults, *, qrels: bool) -> pl.DataFrame:
    blocks: Iterable[Block]
    if _starts_json_lines(file.start):
        blocks = file.blocks()
    else:
        text = b"".join(block.text for block in file.blocks(whole_lines=False))
        if not _starts_json_lines(text):
            data = parse_json(text.decode(), faults.label, object_pairs_hook=_json_object)
            return read_objects(data, faults, qrels=qrels)
        blocks = [Block(1, text)]  # the first line was too long for the start of the file to show its end
    return read_flat(_parts(blocks, faults, qrels), faults, qrels=qrels)


def _starts_json_lines(text: bytes) -> bool:
    match = _JSON_LINES.match(text)
    return match is not None and not match[0][:-1].rstrip().endswith((b",", b"[", b"{", b":"))


def _parts(blocks: Iterable[Block], faults: Faults, qrels: bool) -> Iterator[Flat]:
    for block in blocks:
        part = _plain_records(block, faults) or flattened(*_parsed(block, faults), faults, qrels=qrels)
        faults.any_passed |= bool(len(part.lines))
        yield part


def _plain_records(block: Block, faults: Faults) -> Flat | None:
    """Read a block with polars, which is many times faster, if every line is a flat record with all the same keys."""
    text = block.text.rstrip()
    sample = text[: 1 << 16].split(b"\n")[:-1][:_SAMPLED_LINES]
    try:
        records = [json.loads(line) for line in sample]
        first = records[0]
        if any(list(each) != list(first) for each in records) or any(isinstance(v, CONTAINERS) for v in first.values()):
            return None
        read = [key for key in first if is_read(key, faults.reading)]
        numeric = {key for key in read if is_value(key, faults) and not isinstance(first[key], str)}
        table = pl.read_ndjson(text, schema={key: pl.Float64 if key in numeric else pl.String for key in read})
    except (ValueError, LookupError, AttributeError, TypeError, RecursionError, pl.exceptions.PolarsError):
        return None
    # polars turns anything into text, so let the slow way judge ids that may have been lists, fractions or broken text.
    ids = pl.selectors.string() - pl.selectors.by_name([key for key in read if is_value(key, faults)])
    is_odd = any(isinstance(first[key], float) for key in table.select(ids).columns) or any(
        column.has_nulls() or column.str.contains(r"^[\[{]|\x00|^-?\d+\.\d+$").any() for column in table.select(ids)
    )
    if is_odd or table.height != text.count(b"\n") + 1:
        return None
    unread = (pl.lit(None).alias(key) for key in first if key not in read)
    lines = pl.int_range(block.first_line, block.first_line + table.height, dtype=pl.UInt32, eager=True)
    return Flat(table.with_columns(unread), lines)


def _parsed(block: Block, faults: Faults) -> tuple[list[Any], list[int]]:
    decode, records, lines = json.JSONDecoder(object_pairs_hook=_json_object).decode, [], []
    for line, text in enumerate(block.text.decode().split("\n"), block.first_line):
        if not text.strip():
            continue
        try:
            records.append(decode(text))
            lines.append(line)
        except (ValueError, RecursionError) as error:
            if text.startswith(("<<<<<<<", "=======", ">>>>>>>")):
                cause = "a merge-conflict marker; the file holds two versions of itself"
            else:
                cause = f"not valid JSON ({getattr(error, 'msg', 'beyond the limits')}); the line may be truncated"
            faults.reject(line, "invalid JSON", cause)
    return records, lines


def _json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(plain := dict(pairs)) == len(pairs):
        return plain
    repeating = Repeating(plain)
    repeating.pairs = pairs
    return repeating
