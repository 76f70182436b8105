"""Runs and qrels as `{topic: {document: value}}`, in Python or in JSON."""

import numbers
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import polars as pl

from metafuse.data import entries
from metafuse.data.documents import parse_json
from metafuse.data.entries import Role, number
from metafuse.data.faults import Faults
from metafuse.errors import quoted

_SHAPE = "expected {topic: {document: number}}"


class _Pairs(list[tuple[str, Any]]):
    """A JSON object with its repeated keys, which a dict would drop without a word."""

    def items(self) -> "_Pairs":
        return self


def read_json(text: str, faults: Faults, *, qrels: bool) -> pl.DataFrame:
    return read_nested(parse_json(text, faults.label, object_pairs_hook=_Pairs), faults, qrels=qrels)


def read_nested(topics: Any, faults: Faults, *, qrels: bool) -> pl.DataFrame:
    faults.unit = None
    if not isinstance(topics, Mapping | _Pairs):
        raise faults.refusal(None, f"{_SHAPE}, but found a {type(topics).__name__}")
    names, sizes, documents, values = [], [], [], []
    for topic, listed in topics.items():
        if not isinstance(listed, Mapping | _Pairs):
            raise faults.refusal(None, f"{_SHAPE}, but {quoted(topic)} holds {quoted(listed)}")
        names.append(topic)
        sizes.append(len(listed))
        documents += [document for document, _ in listed.items()]
        values += [value for _, value in listed.items()]
    rows = pl.DataFrame(
        {
            "topic": _texts(names, faults).gather(np.repeat(np.arange(len(names)), sizes)),
            "document": _texts(documents, faults),
            "text": _values(values),
        }
    ).with_row_index("line", 1)
    role: Role = "label" if qrels else "score"
    rows = rows.with_columns(value=number(pl.col("text")), rank=number(pl.lit(None)))
    return entries.gathered([entries.screened(rows, role, faults)], role, faults)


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
    if set(map(type, values)) <= {float}:
        return pl.Series(values, dtype=pl.Float64)
    return pl.Series([_as_text(value) for value in values], dtype=pl.String)


def _as_text(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return str(int(value))
    return ascii(value).strip("'") if isinstance(value, str | list) else str(value)
