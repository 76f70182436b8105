"""Runs and qrels as `{topic: {document: value}}`, in Python or in JSON."""

import numbers
import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import polars as pl

from metafuse.errors import quoted
from metafuse.io.records import Faults, Role, gathered, number, screened
from metafuse.io.sources import Source
from metafuse.io.stored import parse_json

_JSON = re.compile(rb'(?:\xef\xbb\xbf)?\s*(?:\{\s*["}]|\[\s*[\[{"\]])')
_SHAPE = "expected {topic: {document: number}}"


class _Repeating(dict[str, Any]):
    """A JSON object that repeats a key. It keeps every pair, where a plain dict would silently drop one."""

    pairs: list[tuple[str, Any]]


def is_json(start: bytes) -> bool:
    return bool(_JSON.match(start))


def read_json(file: Source, faults: Faults, *, qrels: bool) -> pl.DataFrame:
    return read_nested(parse_json(file.text(), faults.label, object_pairs_hook=_json_object), faults, qrels=qrels)


def read_nested(topics: Any, faults: Faults, *, qrels: bool) -> pl.DataFrame:
    faults.unit = None
    if not isinstance(topics, Mapping):
        raise faults.refusal(None, f"{_SHAPE}, but found a {type(topics).__name__}")
    names, lists = _keys_and_values(topics)
    sizes, documents, values = [], list[Any](), list[Any]()
    for topic, listed in zip(names, lists, strict=True):
        if not isinstance(listed, Mapping):
            raise faults.refusal(None, f"{_SHAPE}, but {quoted(topic)} holds {quoted(listed)}")
        ids, scores = _keys_and_values(listed)
        sizes.append(len(ids))
        documents += ids
        values += scores
    rows = pl.DataFrame(
        {
            "topic": _texts(names, faults).gather(np.repeat(np.arange(len(names)), sizes)),
            "document": _texts(documents, faults),
            "text": _values(values),
        }
    ).with_row_index("line", 1)
    role: Role = "label" if qrels else "score"
    rows = rows.with_columns(value=number(pl.col("text")), rank=number(pl.lit(None)))
    return gathered([screened(rows, role, faults)], role, faults)


def _json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(plain := dict(pairs)) == len(pairs):
        return plain
    repeating = _Repeating(plain)
    repeating.pairs = pairs
    return repeating


def _keys_and_values(mapping: Mapping[Any, Any]) -> list[list[Any]]:
    columns = zip(*mapping.pairs, strict=True) if isinstance(mapping, _Repeating) else (mapping, mapping.values())
    return list(map(list, columns))


def _texts(ids: Collection[Any], faults: Faults) -> pl.Series:
    if set(map(type, ids)) - {str}:
        for each in ids:
            if not isinstance(each, str | numbers.Integral):
                raise faults.refusal(None, f"the id {quoted(each)} is neither text nor a whole number")
        ids = [str(each) for each in ids]
    try:
        return pl.Series(ids, dtype=pl.String)
    except (UnicodeError, TypeError):
        raise faults.refusal(None, "an id is not UTF-8 text: it holds half of a surrogate pair") from None


def _values(values: list[Any]) -> pl.Series:
    kinds = set(map(type, values))
    if kinds <= {float}:
        return pl.Series(values, dtype=pl.Float64)
    if kinds == {int} and max(max(values), -min(values)) < 2**63:
        return pl.Series(values, dtype=pl.Int64)
    return pl.Series([_as_text(value) for value in values], dtype=pl.String)


def _as_text(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return str(int(value))
    return ascii(value).strip("'") if isinstance(value, str | list) else str(value)
