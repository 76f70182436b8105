"""Reading a file, a data frame or a dict into records. A file's format is detected from its content."""

import itertools
import os
import shlex
from collections.abc import Iterator
from typing import Any

import polars as pl

from metafuse.errors import quoted
from metafuse.io.cells import find_header
from metafuse.io.columns import is_header, is_like_a_score
from metafuse.io.formats.delimited import read_spreadsheet
from metafuse.io.formats.frames import is_parquet, read_frame, read_parquet
from metafuse.io.formats.nested import is_json, read_json, read_nested
from metafuse.io.formats.trec import read_trec
from metafuse.io.options import OTHER_INTERFACES, Reading
from metafuse.io.records import RIVAL, Faults
from metafuse.io.sources import Block, Source

FORMATS = [(is_parquet, read_parquet), (is_json, read_json)]
"""For each format, a test of a file's first bytes and a reader. Any other file is read as lines of text."""


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def is_plain_text(file: Source) -> bool:
    return not any(recognises(file.start) for recognises, _ in FORMATS)


def read_records(source: Any, name: str, reading: Reading, *, qrels: bool) -> tuple[pl.DataFrame, Faults]:
    """Read a run or qrels from any source. Return its records, and the `Faults` that describes the input."""
    if is_path(source) or isinstance(source, Source):
        with source if isinstance(source, Source) else Source(source) as file:
            faults = Faults(file.label, reading, name)
            rows = _file_records(file, faults, qrels)
    else:
        faults = Faults(name, reading, name)
        is_frame = isinstance(source, pl.LazyFrame) or hasattr(source, "columns")
        rows = (read_frame if is_frame else read_nested)(source, faults, qrels=qrels)
    _check_rivals(rows, faults)
    if reading.by_rank:
        rows, faults.role = _by_rank(rows, faults), "rank"
    elif faults.role == "rank" and not _differ(rows, "value"):
        raise faults.refusal(None, "all the documents of a topic have the same rank, so the ranks give no order")
    return rows, faults


def text_records(blocks: Iterator[Block], faults: Faults, *, qrels: bool) -> pl.DataFrame:
    """Read lines of text as a table if they have a header, and as a TREC file otherwise."""
    first = next(blocks, Block(1, b""))
    blocks = itertools.chain([first], blocks)
    if header := find_header(first, lambda cells: is_header(cells, faults.reading)):
        return read_spreadsheet(header, blocks, faults, qrels=qrels)
    return read_trec(blocks, faults, qrels=qrels)


def _file_records(file: Source, faults: Faults, qrels: bool) -> pl.DataFrame:
    if file.start.startswith((b"PK\x03\x04", b"\x1f\x8b", b"\xfd7zXZ")) or file.start[257:262] == b"ustar":
        raise faults.refusal(None, "this is a workbook or an archive of files; unpack it, or save it as CSV")
    for recognises, read in FORMATS:
        if recognises(file.start):
            return read(file, faults, qrels=qrels)
    return text_records(file.blocks(), faults, qrels=qrels)


def _check_rivals(rows: pl.DataFrame, faults: Faults) -> None:
    """Refuse a table in which another column could be the score, and would give another ranking."""
    rivals = [name for name in rows.columns if name.startswith(RIVAL)]
    if not rivals:
        return
    ranked = rows.sort("topic", "value", "document", descending=[False, True, True])
    same_topic = pl.col("topic") == pl.col("topic").shift()
    for rival in rivals:
        known = ranked.select("topic", rival=ranked[rival]).filter(pl.col("rival").is_not_nan())
        step, ours, other = pl.col("rival").diff(), faults.value_column, rival.removeprefix(RIVAL)
        rises, falls = known.select(a=(same_topic & (step > 0)).any(), b=(same_topic & (step < 0)).any()).row(0)
        # A distance or rank that rises steadily as the score falls gives the same ranking, so it is no conflict.
        if rises and (falls or (is_like_a_score(other) and not faults.reading.distances)):
            name = shlex.quote(faults.name)
            first = f"--by-rank {name}" if faults.role == "rank" else f"--column {quoted(f'score={ours}')}"
            lower = "" if is_like_a_score(other) else f" --distances {name}"
            raise faults.refusal(
                None,
                f"the columns {quoted(ours)} and {quoted(other)} give different rankings; choose one with {first} or "
                f"--column {quoted(f'score={other}')}{lower}. {OTHER_INTERFACES}",
            )


def _by_rank(rows: pl.DataFrame, faults: Faults) -> pl.DataFrame:
    """Return the records with their negated ranks as values.

    If there is no usable rank column, use the row order when it agrees with the scores, or else the values themselves
    when they look like ranks.
    """
    value, rank, row = pl.col("value"), pl.col("rank"), pl.int_range(1, pl.len() + 1).over("topic").cast(pl.Float64)

    def always(condition: pl.Expr) -> bool:
        return bool(rows.select(condition.fill_null(False).all()).item())

    if faults.role == "rank" and _differ(rows, "value"):
        return rows
    if faults.role == "score" and always(rank == rank.floor()) and _differ(rows, "rank"):
        return rows.with_columns(value=0.0 - rank)
    if always((value.diff().fill_null(0).fill_nan(0) <= 0).over("topic")):
        return rows.with_columns(value=-row)
    if always((value == value.floor()) & value.min().over("topic").is_between(0, 1)):
        return rows.with_columns(value=0.0 - value)
    raise faults.refusal(None, "it has no ranks to be ordered by, and its rows are not in the order of its scores")


def _differ(rows: pl.DataFrame, column: str) -> bool:
    """Return True if the column varies within some topic, or if every topic has only one document."""
    lists = rows.group_by("topic").agg(size=pl.len(), distinct=pl.col(column).n_unique())
    return bool((lists["distinct"] > 1).any() or (lists["size"] == 1).all())
