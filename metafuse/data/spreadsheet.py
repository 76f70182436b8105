"""Runs and qrels in CSV and TSV files with a header."""

from collections.abc import Iterable

import polars as pl

from metafuse.data import entries
from metafuse.data.columns import find_columns
from metafuse.data.delimited import Header, read_cells, surplus_cells
from metafuse.data.entries import number
from metafuse.data.faults import Check, Faults
from metafuse.data.fields import field
from metafuse.data.sources import Block
from metafuse.errors import InputError, quoted

_TEXT = pl.col("text")
_THOUSANDS = r"^[+-]?[1-9]\d{{0,2}}(?:[{mark} '\u00a0\u202f\u2019]\d{{3}})+(?:[{decimal}]\d+)?$"


def read_spreadsheet(header: Header, blocks: Iterable[Block], faults: Faults, *, qrels: bool) -> pl.DataFrame:
    try:
        columns = find_columns(header.names, qrels=qrels)
    except InputError as error:
        raise faults.refusal(header.line, str(error)) from None
    wanted = {
        "topic": field(columns.topic),
        "document": field(columns.document),
        "text": field(columns.value),
        "rank": number(pl.lit(None) if columns.rank is None else field(columns.rank)),
    }
    comment = field(0).str.starts_with("#") & ~_TEXT.str.contains(r"^[+-]?[\d.,]").fill_null(False)
    repeated_header = (pl.col("topic") == header.names[columns.topic]) & (header.names[columns.value] == _TEXT)
    checks = [
        entries.merge_conflict(field(0).str.head(7)),
        surplus_cells(header),
        Check(
            "line break in an id",
            pl.any_horizontal(pl.col("topic", "document").str.contains("\n", literal=True)),
            lambda _: "a quotation mark opens an id that runs on into the next line",
        ),
    ]
    parts = []
    for cells in read_cells(header, blocks, faults):
        rows = cells.with_columns(**wanted).filter(~(comment | repeated_header).fill_null(False))
        parts.append(faults.screen(rows, checks).select("line", *wanted))
    rows = pl.concat(parts)
    rows = rows.with_columns(value=read_numbers(rows, header.separator, faults))
    return entries.gathered([entries.screened(rows, columns.role, faults)], columns.role, faults)


def read_numbers(rows: pl.DataFrame, separator: str, faults: Faults) -> pl.Series:
    """The column `text` as numbers, in the one notation (1,234.5 or 1.234,5) that the whole column bears out."""
    plain = rows["text"].cast(pl.Float64, strict=False)
    if plain.null_count() == rows["text"].null_count():
        return plain
    point, comma = rows.select(point=_in_notation(".", ","), comma=_in_notation(",", "."))
    if point.null_count() != comma.null_count():
        return min(point, comma, key=pl.Series.null_count)
    differing = rows.filter(point != comma)
    if differing.height and separator != ";":
        line, text = differing.select("line", "text").row(0)
        raise faults.refusal(
            line,
            f"the comma in {quoted(text)} may mark decimals or thousands; save numbers with a decimal point",
        )
    return comma if separator == ";" else point


def _in_notation(decimal: str, mark: str) -> pl.Expr:
    text = _TEXT.str.replace("\u2212", "-", literal=True)
    grouped = text.str.contains(_THOUSANDS.format(decimal=decimal, mark=mark))
    ungrouped = pl.when(~text.str.contains(mark, literal=True)).then(text)
    digits = pl.when(grouped).then(text.str.replace_all(rf"[^\d+\-{decimal}]", "")).otherwise(ungrouped)
    return number(digits.str.replace(decimal, ".", literal=True))
