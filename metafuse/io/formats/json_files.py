"""Files of JSON and JSON Lines. `nested` describes the shapes that they may hold."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import polars as pl

from metafuse.io.formats.nested import Flat, columns_of, flattened, is_value, read_flat, read_objects
from metafuse.io.formats.nesting import Repeating, examples_in, inner_topic, list_key
from metafuse.io.records import Faults
from metafuse.io.sources import Block, Source
from metafuse.io.stored import parse_json

_JSON = re.compile(rb'(?:\xef\xbb\xbf)?\s*(?:\{\s*["}]|\[\s*[\[{"\]])')
# A whole value on the first line, and the start of another on a later one.
_JSON_LINES = re.compile(rb"(?:\xef\xbb\xbf)?\s*[{\[][^\r\n]*+[\r\n]\s*[{\[]")
_SAMPLED_BYTES = 1 << 13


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
    match = _JSON_LINES.match(text) if text.find(b"\n", 0, -1) >= 0 else None
    return match is not None and not match[0][:-1].rstrip().endswith((b",", b"[", b"{", b":"))


def _parts(blocks: Iterable[Block], faults: Faults, qrels: bool) -> Iterator[Flat]:
    for block in blocks:
        sample = _first_records(block)
        part = _plain_records(block, sample, faults, qrels) if sample else None
        if part is None:
            # Looking for repeated keys is slow, and matters only where the keys are documents.
            has_mappings = not sample or any(isinstance(each, dict) for each in examples_in(sample).values())
            part = flattened(*_parsed(block, faults, has_mappings), faults, qrels=qrels)
        faults.any_passed |= bool(len(part.lines))
        yield part


def _first_records(block: Block) -> list[dict[str, Any]]:
    """Return the records on the first lines, or none if one of these is not an object."""
    end = block.text.find(b"\n", _SAMPLED_BYTES)
    try:
        records = [json.loads(line) for line in block.text[: end if end > 0 else None].splitlines()]
    except (ValueError, RecursionError):
        return []
    return records if all(isinstance(each, dict) for each in records) else []


def _plain_records(block: Block, sample: list[dict[str, Any]], faults: Faults, qrels: bool) -> Flat | None:
    """Read a block with polars, which is many times faster, if each line is one document and all have the same keys."""
    text, first = block.text.rstrip(), sample[0]
    if any(each.keys() != first.keys() for each in sample) or list_key(examples_in(sample), faults, qrels=qrels):
        return None
    if inner_topic(first, faults):
        return None
    columns = columns_of(sample, faults)
    read = [name for name, column in columns.items() if column.dtype != pl.Null]
    if not read or not all(isinstance(first.get(name), str | int | float) for name in read):
        return None
    ids = [name for name in read if not is_value(name, faults)]
    schema = {name: pl.String if name in ids or isinstance(first[name], str) else pl.Float64 for name in read}
    try:
        table = pl.read_ndjson(text, schema=schema)
    except pl.exceptions.PolarsError:
        return None
    # polars turns anything into text, so let the slow way judge ids that may have been lists, fractions or broken text.
    is_odd = any(isinstance(first[name], float) or _has_odd_id(table[name]) for name in ids)
    if is_odd or table.height != text.count(b"\n") + 1 or any(column.has_nulls() for column in table):
        return None
    unread = (pl.lit(None).alias(name) for name in columns if name not in read)
    lines = pl.int_range(block.first_line, block.first_line + table.height, dtype=pl.UInt32, eager=True)
    return Flat(table.with_columns(unread), lines)


def _has_odd_id(ids: pl.Series) -> bool:
    joined = ids.str.join("\n").item()
    is_fraction = "." in joined and ids.str.contains(r"^-?[0-9]+\.[0-9]+$").any()
    return bool(is_fraction) or any(mark in joined for mark in "[{\0")


def _parsed(block: Block, faults: Faults, keep_repeats: bool) -> tuple[list[Any], list[int]]:
    decode = json.JSONDecoder(object_pairs_hook=_json_object if keep_repeats else None).decode
    records, lines, bad = [], [], []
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
            bad.append((line, cause))
    for line, cause in bad:
        faults.reject(line, "invalid JSON", cause, has_good_lines=bool(records) or faults.any_passed)
    return records, lines


def _json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(plain := dict(pairs)) == len(pairs):
        return plain
    repeating = Repeating(plain)
    repeating.pairs = pairs
    return repeating
