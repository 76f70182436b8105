"""Files with no header and white space between fields: TREC runs and qrels, and their three-column kin."""

from collections.abc import Iterable, Iterator
from typing import Any

import polars as pl

from metafuse.data import entries
from metafuse.data.entries import SWAPPED, Role, number
from metafuse.data.faults import Check, Faults
from metafuse.data.fields import field, split_at_white_space
from metafuse.data.sources import Block
from metafuse.errors import counted, quoted

_WIDTH = 7
_FIELDS = [field(index) for index in range(_WIDTH)]
_LAYOUTS: dict[tuple[bool, int], tuple[Role, int, int, str]] = {
    # (qrels?, fields): the value's role, the places of the document and the value, the fields' names
    (False, 6): ("score", 2, 4, "topic, Q0, document, rank, score, tag"),
    (False, 3): ("rank", 1, 2, "topic, document, rank"),
    (True, 4): ("label", 2, 3, "topic, 0, document, label"),
    (True, 3): ("label", 1, 2, "topic, document, label"),
}


def read_trec(blocks: Iterable[Block], faults: Faults, *, qrels: bool) -> pl.DataFrame:
    parts, width = [], 0
    role: Role = "label" if qrels else "score"
    for rows in _filled(blocks):
        width = width or _usual_width(rows, faults, qrels)
        role, document, value, names = _LAYOUTS[qrels, width]
        rows = rows.with_columns(
            topic=field(0),
            document=field(document),
            text=field(value),
            value=number(field(value)),
            rank=number(field(3) if width == 6 else pl.lit(None)),
        )
        parts.append(entries.screened(rows, role, faults, _shape_checks(width, names)))
    return entries.gathered(parts, role, faults)


def _filled(blocks: Iterable[Block]) -> Iterator[pl.DataFrame]:
    return (rows for block in blocks if (rows := split_at_white_space(block, _WIDTH)).height)


def _usual_width(rows: pl.DataFrame, faults: Faults, qrels: bool) -> int:
    """The layout is that of most lines, so that one truncated line cannot change how the rest are read."""
    sample = rows.head(1000)
    widths = sample.select(pl.sum_horizontal(each.is_not_null() for each in _FIELDS).clip(0, 6)).to_series()
    expected = 4 if qrels else 6
    width = max(widths.mode(), key=lambda each: (each == expected, each))
    if (qrels, width) in _LAYOUTS:
        return int(width)
    first = sample.filter(widths == width).row(0, named=True)
    shape = f"{_LAYOUTS[qrels, expected][3]}"
    if (not qrels, width) in _LAYOUTS:
        looks, wanted = ("a run", "qrels") if qrels else ("qrels", "a run")
        raise faults.refusal(first["line"], f"this looks like {looks}, not {wanted} ({shape}). {SWAPPED}")
    if width == 1 and any(mark in first["field0"] for mark in ",;|"):
        example = "qid,docno,label" if qrels else "qid,docno,score"
        raise faults.refusal(first["line"], f"a table needs a header that names its columns, such as {example}")
    return expected


def _shape_checks(width: int, names: str) -> list[Check]:
    def shown(row: dict[str, Any]) -> list[str]:
        return [text for index in range(_WIDTH) if (text := row[f"field{index}"]) is not None]

    def too_few(row: dict[str, Any]) -> str:
        found = f"{quoted(' '.join(shown(row)))} has {counted(len(shown(row)), 'field')}"
        return f"{found}, not {width} ({names}); the line may be truncated"

    def too_many(row: dict[str, Any]) -> str:
        return f"{quoted(' '.join(shown(row)))} does not fit the fields {names}; an id may hold a space"

    surplus = field(width).is_not_null()
    if width == 6:
        # A run's tag may hold spaces. An id may not: it shifts the rank into the place of the score.
        whole_rank = field(3).cast(pl.Int64, strict=False).is_not_null()
        numeric_tag = number(field(5)).is_finite().fill_null(False)
        sound = whole_rank & pl.col("value").is_not_null() & ~numeric_tag
        surplus = (surplus & ~sound) | (pl.col("rank").is_null() & numeric_tag)
    return [
        entries.merge_conflict(field(0)),
        Check("truncated line", field(width - 1).is_null(), too_few),
        Check("too many fields", surplus, too_many),
    ]
