"""Files of JSON and JSON Lines. `nested` describes the shapes that they may hold."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl

from metafuse.io.formats.nested import Flat, flattened, is_value, read_flat, read_objects
from metafuse.io.formats.nesting import Repeating, examples_in, list_key
from metafuse.io.records import Faults
from metafuse.io.sources import CONFLICT_MARKERS, MERGE_CONFLICT, Block, Source
from metafuse.io.stored import parse_json

_JSON = re.compile(rb'(?:\xef\xbb\xbf)?\s*(?:\{\s*["}]|\[\s*[\[{"\]])')
# A whole value on the first line, and the start of another on a later one.
_JSON_LINES = re.compile(rb"(?:\xef\xbb\xbf)?\s*[{\[][^\r\n]*+[\r\n]\s*[{\[]")
_SAMPLED_BYTES = 1 << 13
_RECORD, _HIT = "record", "hit"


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
        part = _through_polars(block, sample, faults, qrels) if sample else None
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


def _through_polars(block: Block, sample: list[dict[str, Any]], faults: Faults, qrels: bool) -> Flat | None:
    """Read a block with polars, which is several times faster, if its records and hits are all alike.

    The sample is flattened in the usual way. That shows which key fills each column, so the rules are not repeated.
    """
    if not _are_alike(sample) or all(isinstance(each, list | dict) for each in sample[0].values()):
        return None
    key = list_key(examples_in(sample), faults, qrels=qrels)
    if (cells := _cells(sample, key)) is None:
        return None
    model = flattened(sample, range(block.first_line, block.first_line + len(sample)), faults, qrels=qrels)
    sources = {column.name: _source(column, cells) for column in model.table if column.dtype != pl.Null}
    found = {name: source for name, source in sources.items() if source}
    if not found or len(found) < len(sources):
        return None
    types = {
        source: pl.String if model.table[name].dtype == pl.String else pl.Float64 for name, source in found.items()
    }
    outer, inner = ({name: kind for (level, name), kind in types.items() if level == each} for each in (_RECORD, _HIT))
    text = block.text.rstrip()
    try:
        records = pl.read_ndjson(text, schema=outer | ({} if key is None else {key: pl.List(pl.Struct(inner))}))
    except pl.exceptions.PolarsError:
        return None
    owner, levels = np.arange(records.height), {_RECORD: records}
    if key is not None:
        if records[key].has_nulls():
            return None
        owner = owner.repeat(records[key].list.len().to_numpy())
        hits = records[key].explode(empty_as_null=False).struct.unnest()
        levels = {_RECORD: records.drop(key).select(pl.all().gather(owner)), _HIT: hits}
    table = pl.DataFrame({name: levels[level][each] for name, (level, each) in found.items()})
    # polars turns anything into text, so let the slow way judge ids that may have been lists, fractions or broken text.
    is_odd = any(
        each.has_nulls() or (each.dtype == pl.String and not is_value(each.name, faults) and _has_odd_id(each))
        for each in table
    )
    if is_odd or records.height != text.count(b"\n") + 1:
        return None
    table = table.select(name if name in found else pl.lit(None).alias(name) for name in model.table.columns)
    return Flat(table, pl.Series((owner + block.first_line).astype(np.uint32)), model.listed)


def _are_alike(objects: list[Any]) -> bool:
    return bool(objects) and all(isinstance(each, dict) and each.keys() == objects[0].keys() for each in objects)


def _cells(sample: list[dict[str, Any]], key: str | None) -> dict[tuple[str, str], list[Any]] | None:
    """Return each key's values, with one for each document. Return None if the documents are not a list of hits."""
    if key is None:
        return {(_RECORD, name): [record[name] for record in sample] for name in sample[0]}
    if not all(isinstance(record[key], list) for record in sample):
        return None
    hits = [hit for record in sample for hit in record[key]]
    # A key that is null throughout the sample would be dropped, though later hits may have a value for it.
    if (
        not _are_alike(hits)
        or None in hits[0].values()
        or sum(isinstance(each, list) for each in sample[0].values()) > 1
    ):
        return None
    cells = {(_RECORD, name): [record[name] for record in sample for _ in record[key]] for name in sample[0]}
    return cells | {(_HIT, name): [hit[name] for hit in hits] for name in hits[0]}


def _source(column: pl.Series, cells: dict[tuple[str, str], list[Any]]) -> tuple[str, str] | None:
    """Return the one key whose cells the column holds. Its own name decides if several keys have the same cells."""
    values, is_text = column.to_list(), column.dtype == pl.String
    same = [
        source
        for source, own in cells.items()
        if set(map(type, own)) <= ({str, int} if is_text else {int, float})
        and (list(map(str, own)) if is_text else own) == values
    ]
    same = [source for source in same if source[1] == column.name] or same
    return same[0] if len(same) == 1 else None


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
            if text.startswith(CONFLICT_MARKERS):
                cause = MERGE_CONFLICT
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
