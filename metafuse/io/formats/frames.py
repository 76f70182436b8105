"""Runs and qrels in polars or pandas frames, and in Parquet files."""

import io
from typing import Any

import polars as pl

from metafuse.errors import InputError, quoted
from metafuse.io.columns import Columns, find_columns
from metafuse.io.records import Faults, gathered, number, screened
from metafuse.io.sources import MAX_EXPANSION, MAX_SIZE, Source

MAX_ROWS = 100_000_000
# Real runs take several bytes per row. A file with far fewer would exhaust memory before its rows were checked.
ROWS_ALWAYS_ALLOWED, MAX_ROWS_A_BYTE = 10_000_000, 1
_SAMPLED_ROWS = 1000


def is_parquet(start: bytes) -> bool:
    return start.startswith(b"PAR1") and b"\0" in start


def read_parquet(file: Source, faults: Faults, *, qrels: bool) -> pl.DataFrame:
    content = file.read()
    try:
        table = pl.scan_parquet(io.BytesIO(content))
        size = table.select(pl.len()).collect().item()
        if size > MAX_ROWS:
            raise faults.refusal(None, f"holds more than the limit of {MAX_ROWS:,} rows")
        if size > max(ROWS_ALWAYS_ALLOWED, MAX_ROWS_A_BYTE * len(content)):
            limit = f"beyond {ROWS_ALWAYS_ALLOWED:,} rows, the limit is {MAX_ROWS_A_BYTE} row for each byte"
            raise faults.refusal(None, f"it holds {size:,} rows in {len(content):,} bytes, and {limit}")
        if size > _SAMPLED_ROWS and size * _id_bytes(table, faults, qrels) > max(
            MAX_SIZE // 8, MAX_EXPANSION * len(content)
        ):
            raise faults.refusal(None, f"its ids unpack to over {MAX_EXPANSION} times its size, which is the limit")
        return read_frame(table, faults, qrels=qrels)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise faults.refusal(None, f"the Parquet file is corrupt or cut short ({error})") from None


def _id_bytes(table: pl.LazyFrame, faults: Faults, qrels: bool) -> float:
    """Return the mean number of bytes that the topic and document ids take together in the first rows."""
    head, columns = table.head(_SAMPLED_ROWS).collect(), _find_columns(table.collect_schema().names(), faults, qrels)
    ids = (_ids(head.to_series(index), faults) for index in (columns.topic, columns.document))
    return sum(int(each.str.len_bytes().sum()) for each in ids) / head.height


def _find_columns(names: list[Any], faults: Faults, qrels: bool) -> Columns:
    try:
        return find_columns(names, faults, qrels=qrels)
    except InputError as error:
        raise faults.refusal(None, str(error)) from None


def read_frame(frame: Any, faults: Faults, *, qrels: bool) -> pl.DataFrame:
    faults.unit = "row"
    names = frame.collect_schema().names() if isinstance(frame, pl.LazyFrame) else list(frame.columns)
    columns = _find_columns(names, faults, qrels)
    topic, document, value = (_column(frame, names[i]) for i in (columns.topic, columns.document, columns.value))
    rank = pl.Series() if columns.rank is None else _column(frame, names[columns.rank])
    rows = pl.DataFrame({"topic": _ids(topic, faults), "document": _ids(document, faults), "text": value})
    if value.dtype.is_nested() or value.dtype.is_temporal() or value.dtype in (pl.Binary, pl.Object):
        raise faults.refusal(None, f"the column {quoted(value.name)} holds {value.dtype}, not numbers")
    as_written = pl.col("text").cast(pl.String) if value.dtype in (pl.Categorical, pl.Enum) else pl.col("text")
    rows = rows.with_row_index("line", 1).with_columns(
        value=number(as_written), rank=number(pl.lit(rank if rank.dtype.is_numeric() else None))
    )
    rivals = {name: _column(frame, names[index]) for name, index in columns.rivals.items()}
    rows = rows.with_columns(
        each.cast(pl.Float64, strict=False).alias(name)
        for name, each in rivals.items()
        if each.dtype.is_numeric() or each.dtype == pl.String
    )
    return gathered([screened(rows, columns.role, faults)], columns.role, faults)


def _column(frame: Any, name: Any) -> pl.Series:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.lazy().select(pl.selectors.by_name(name)).collect().to_series()
    # Convert through NumPy, because polars needs pyarrow to convert from pandas directly.
    column = frame.iloc[:, list(frame.columns).index(name)]
    if (values := column.to_numpy()).dtype.kind in "iufb" and not column.hasnans:
        return pl.Series(str(name), values)
    cells = column.to_numpy(object, na_value=None).tolist()
    mixed = len(set(map(type, cells)) - {type(None)}) > 1
    return pl.Series(
        str(name), [cell if cell is None else str(cell) for cell in cells] if mixed else cells, strict=False
    )


def _ids(column: pl.Series, faults: Faults) -> pl.Series:
    if column.dtype.is_float():
        exact = 2**24 if column.dtype == pl.Float32 else 2**53
        if not ((column == column.floor()) & (column.abs() < exact)).all():
            raise faults.refusal(
                None, f"the ids in {quoted(column.name)} are floating-point numbers; give them as text"
            )
        column = column.cast(pl.Int64)
    try:
        return column.cast(pl.String)
    except pl.exceptions.PolarsError:
        raise faults.refusal(None, f"the ids in {quoted(column.name)} are {column.dtype}, not text") from None
