"""Runs and qrels in polars or pandas frames whose cells hold single values."""

from typing import Any

import polars as pl

from metafuse.errors import InputError, quoted
from metafuse.io.columns import Columns, find_columns
from metafuse.io.records import Faults, number
from metafuse.io.table_rows import table_records


def read_frame(
    frame: Any, faults: Faults, *, qrels: bool, lines: pl.Series | None = None, listed: bool = False
) -> pl.DataFrame:
    """Read a frame's records. `lines` gives each row's place in the input, and `listed` is as in `find_columns`."""
    names = frame.collect_schema().names() if isinstance(frame, pl.LazyFrame) else list(frame.columns)
    columns = columns_among(names, faults, qrels=qrels, listed=listed)
    topic, document = (as_ids(_column(frame, names[index]), faults) for index in (columns.topic, columns.document))
    rows = pl.DataFrame({"topic": topic, "document": document})
    rows = rows.with_row_index("line", 1) if lines is None else rows.with_columns(line=lines)
    if columns.value is not None:
        value = _column(frame, names[columns.value])
        if value.dtype.is_nested() or value.dtype.is_temporal() or value.dtype in (pl.Binary, pl.Object):
            raise faults.refusal(None, f"the column {quoted(value.name)} holds {value.dtype}, not numbers")
        # As text, a 32-bit label of 0.7 stays 0.7. Widened, it would fall below a threshold of 0.7.
        if value.dtype in (pl.Categorical, pl.Enum, pl.String) or (qrels and value.dtype == pl.Float32):
            value = value.cast(pl.String).str.strip_chars().replace("", None)
        rows = rows.with_columns(text=value).with_columns(value=number(pl.col("text")))
    for name, index in columns.others.items():
        other = _column(frame, names[index])
        if name == "run" and not other.dtype.is_nested() and other.dtype != pl.Object:
            rows = rows.with_columns(run=other.cast(pl.String))
        elif other.dtype.is_numeric() or other.dtype == pl.String:
            rows = rows.with_columns(other.cast(pl.Float64, strict=False).alias(name))
    return table_records(rows, columns, faults, listed=listed)


def columns_among(names: list[Any], faults: Faults, *, qrels: bool, listed: bool = False) -> Columns:
    try:
        return find_columns(names, faults, qrels=qrels, listed=listed)
    except InputError as error:
        raise faults.refusal(None, str(error)) from None


def _column(frame: Any, name: Any) -> pl.Series:
    if isinstance(frame, pl.DataFrame):
        return frame.get_column(name)
    if isinstance(frame, pl.LazyFrame):
        return frame.select(pl.selectors.by_name(name)).collect().to_series()
    # Convert through NumPy, because polars needs pyarrow to convert from pandas directly.
    column = frame.iloc[:, list(frame.columns).index(name)]
    if (values := column.to_numpy()).dtype.kind in "iufb" and not column.hasnans:
        return pl.Series(str(name), values)
    cells = column.to_numpy(object, na_value=None).tolist()
    mixed = len(set(map(type, cells)) - {type(None)}) > 1
    return pl.Series(
        str(name), [cell if cell is None else str(cell) for cell in cells] if mixed else cells, strict=False
    )


def as_ids(column: pl.Series, faults: Faults) -> pl.Series:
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
