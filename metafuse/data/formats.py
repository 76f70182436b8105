"""From a file, a frame or a dict to entries. A file's format is told from its content."""

import itertools
import os
import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from metafuse.data.columns import is_header
from metafuse.data.delimited import find_header
from metafuse.data.entries import RIVAL
from metafuse.data.faults import Faults
from metafuse.data.frames import read_frame, read_parquet
from metafuse.data.nested import read_json, read_nested
from metafuse.data.options import Reading
from metafuse.data.order import OTHER_INTERFACES
from metafuse.data.sources import Block, Source
from metafuse.data.spreadsheet import read_spreadsheet
from metafuse.data.trec import read_trec
from metafuse.errors import quoted

_JSON = re.compile(rb'(?:\xef\xbb\xbf)?\s*(?:\{\s*["}]|\[\s*[\[{"\]])')


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def is_plain_text(file: Source) -> bool:
    return not _JSON.match(file.start) and b"\0" not in file.start


def read_entries(source: Any, name: str, reading: Reading, *, qrels: bool) -> tuple[pl.DataFrame, Faults]:
    if is_path(source) or isinstance(source, Source):
        with source if isinstance(source, Source) else Source(source) as file:
            faults = Faults(file.label, reading)
            rows = _file_entries(file, faults, qrels)
    else:
        faults = Faults(name, reading)
        is_frame = isinstance(source, pl.LazyFrame) or hasattr(source, "columns")
        rows = (read_frame if is_frame else read_nested)(source, faults, qrels=qrels)
    _check_rivals(rows, faults)
    if faults.role == "rank":
        _check_ranks_differ(rows, faults)
    return rows, faults


def text_entries(blocks: Iterator[Block], faults: Faults, *, qrels: bool) -> pl.DataFrame:
    first = next(blocks, Block(1, b""))
    blocks = itertools.chain([first], blocks)
    if header := find_header(first, lambda cells: is_header(cells, faults.reading)):
        return read_spreadsheet(header, blocks, faults, qrels=qrels)
    return read_trec(blocks, faults, qrels=qrels)


def _file_entries(file: Source, faults: Faults, qrels: bool) -> pl.DataFrame:
    if file.start.startswith(b"PAR1") and b"\0" in file.start:
        return read_parquet(file.read(), faults, qrels=qrels)
    if file.start.startswith((b"PK\x03\x04", b"\x1f\x8b", b"\xfd7zXZ")) or file.start[257:262] == b"ustar":
        raise faults.refusal(None, "this is a workbook or an archive of files; unpack it, or save it as CSV")
    if _JSON.match(file.start):
        return read_json(file.text(), faults, qrels=qrels)
    return text_entries(file.blocks(), faults, qrels=qrels)


def _check_rivals(rows: pl.DataFrame, faults: Faults) -> None:
    """Refuse a table in which another column could be the score, and would give another ranking."""
    rivals = [name for name in rows.columns if name.startswith(RIVAL)]
    if not rivals:
        return
    ranked = rows.sort("topic", "value", "document", descending=[False, True, True])
    same_topic = pl.col("topic") == pl.col("topic").shift()
    for rival in rivals:
        known = ranked.select("topic", rival=ranked[rival]).filter(pl.col("rival").is_not_nan())
        if known.select((same_topic & (pl.col("rival").diff() > 0)).any()).item():
            ours, other = faults.value_column, rival.removeprefix(RIVAL)
            first = "--by-rank NAME" if faults.role == "rank" else f"--column {quoted(f'score={ours}')}"
            raise faults.refusal(
                None,
                f"the columns {quoted(ours)} and {quoted(other)} give different rankings; choose one with {first} or "
                f"--column {quoted(f'score={other}')}. {OTHER_INTERFACES}",
            )


def _check_ranks_differ(rows: pl.DataFrame, faults: Faults) -> None:
    lists = rows.group_by("topic").agg(size=pl.len(), distinct=pl.col("value").n_unique())
    if (lists["distinct"] == 1).all() and (lists["size"] > 1).any():
        raise faults.refusal(None, "all the documents of a topic have the same rank, so the ranks give no order")
