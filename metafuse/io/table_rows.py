"""The last step of reading any table, whether from text, a frame or JSON: making its rows into checked records."""

import polars as pl

from metafuse.errors import counted, quoted, some
from metafuse.io.columns import Columns
from metafuse.io.options import plain
from metafuse.io.records import PLACE, Faults, gathered, screened

_ENCLOSED = r"(?s)^(?:\[.*\]|\(.*\)|\{.*\})$"
_QUOTED = r"""(?:"[^"]*"|'[^']*')"""
_FEWEST_ROWS_NUMBERED = 5
NOT_AVAILABLE = ["na", "n/a", "nan", "null", "none"]


def table_records(rows: pl.DataFrame, columns: Columns, faults: Faults, *, listed: bool = False) -> pl.DataFrame:
    """Check a table's rows. They have the columns of records, though a table of bare ids has no `text` or `value`.

    If the rows were `listed` in nested data, a cell is never a list itself.
    """
    if "rank" not in rows.columns:
        rows = rows.with_columns(rank=pl.lit(None, pl.Float64))
    if columns.value is None:
        rows, faults.origin = rows if listed else _with_ids_apart(rows, columns, faults), "list"
        place = pl.lit(1.0) if columns.role == "label" else PLACE
        value = pl.when(pl.col("document").is_not_null()).then(place)
        rows = rows.with_columns(text=value, value=value)
    if rows["text"].has_nulls():
        rows = _without_blanks(rows, faults, qrels=columns.role == "label")
    _check_id_column(rows, faults)
    return gathered([screened(rows, columns.role, faults)], columns.role, faults)


def _with_ids_apart(rows: pl.DataFrame, columns: Columns, faults: Faults) -> pl.DataFrame:
    """Return a row for each id in the cells of the document column, such as `['a', 'b']`, `a; b` or `a|b`."""
    cell, enclosed = pl.col("document"), pl.col("document").str.contains(_ENCLOSED)
    if columns.is_list:
        rows = rows.with_columns(pl.when(~cell.str.to_lowercase().is_in(NOT_AVAILABLE)).then(cell))
    bare = rows.filter(~enclosed)["document"]
    # Ids may hold commas, so a comma separates them only if the column has no other separator.
    separator = next((each for each in "|;,\n" if bare.str.contains(each, literal=True).any()), None)
    if columns.is_list:
        doubtful = cell.str.contains(" ", literal=True) & (separator is None)
    else:
        doubtful, separator = cell.str.contains("[,;|]") & (columns.role == "label"), None
    inside = cell.str.slice(1).str.head(-1)
    for cause, unclear in [
        ("may be one id or several; write a list of ids in brackets, as in ['a', 'b']", ~enclosed & doubtful),
        (
            "holds more than a list of ids; give a row for each document, or save the table as JSON or Parquet",
            enclosed & inside.str.replace_all(_QUOTED, "''").str.contains(r"[\[({]|'\s*:"),
        ),
    ]:
        for line, text in rows.filter(unclear).select("line", cell).head(1).rows():
            raise faults.refusal(line, f"{quoted(text)} {cause}")
    if separator is None and len(bare) == rows.height:
        return rows
    apart = cell.str.extract_all(rf"[^\s{separator}][^\n{separator}]*" if separator else r"(?s).+")
    # NumPy prints a list of numbers without commas.
    ids = (
        pl.when(enclosed & inside.str.contains(r"^[0-9\s]+$"))
        .then(inside.str.extract_all(r"\S+"))
        .when(enclosed)
        .then(inside.str.extract_all(rf"{_QUOTED}|[^\s,][^,]*"))
        .otherwise(apart)
    )
    rows = rows.with_columns(document=ids).explode("document", empty_as_null=True)
    return rows.with_columns(cell.str.strip_chars().str.replace(r"""^"(.*)"$|^'(.*)'$""", "$1$2"))


def _without_blanks(rows: pl.DataFrame, faults: Faults, *, qrels: bool) -> pl.DataFrame:
    """Leave out topics that have no documents yet, and documents that nobody has rated yet."""
    topic, empty = pl.col("topic"), pl.col("text").is_null() & pl.col("topic").is_not_null()
    # If the topic has other rows, a row without a document is more likely to be cut short.
    bare = empty & pl.col("document").is_null().all().over(name for name in ("run", "topic") if name in rows.columns)
    unrated = empty & pl.col("document").is_not_null() & qrels
    if names := rows.filter(bare).select(topic.unique(maintain_order=True)).to_series().to_list():
        what = "judgments" if qrels else "results"
        topics = f"{counted(len(names), 'topic')} ({some(map(quoted, names))})"
        faults.remarks.append(f"no {what} for {topics}, as {quoted(faults.document_column)} is empty there")
    if count := rows.select(unrated.sum()).item():
        faults.remarks.append(f"no label for {counted(count, 'document')}, left unjudged")
    return rows.filter(~(bare | unrated))


def _check_id_column(rows: pl.DataFrame, faults: Faults) -> None:
    """Refuse to take the documents from a column called `id` that only numbers the rows."""
    if plain([faults.document_column]) != ["id"] or "document" in dict(faults.named_columns):
        return
    steps = rows["document"].cast(pl.Int64, strict=False).diff().slice(1)
    if rows.height >= _FEWEST_ROWS_NUMBERED and steps.eq_missing(1).all() and rows["topic"].n_unique() > 1:
        raise faults.refusal(
            None,
            f"the column {quoted(faults.document_column)} seems to number the rows; "
            "name the column of the documents with --column document=NAME",
        )
