"""Runs and qrels in CSV and TSV files with a header."""

from collections.abc import Iterable

import polars as pl

from metafuse.data import entries
from metafuse.data.columns import find_columns
from metafuse.data.delimited import WHITE_SPACE, Header, below, read_cells, shape_checks
from metafuse.data.entries import number
from metafuse.data.faults import Check, Faults
from metafuse.data.fields import field
from metafuse.data.notation import read_numbers
from metafuse.data.sources import Block
from metafuse.data.trec import TREC_RUN, read_trec
from metafuse.errors import InputError


def read_spreadsheet(header: Header, blocks: Iterable[Block], faults: Faults, *, qrels: bool) -> pl.DataFrame:
    try:
        columns = find_columns(header.names, faults, qrels=qrels)
    except InputError as error:
        raise faults.refusal(header.line, str(error)) from None
    places = tuple(map(TREC_RUN.names.index, ("topic", "document", "score")))
    if (
        header.separator == WHITE_SPACE
        and len(header.names) == len(TREC_RUN)
        and not columns.rivals
        and columns.role != "rank"
        and places == (columns.topic, columns.document, columns.value)
    ):
        return read_trec(below(header, blocks), faults, qrels=qrels)
    text = field(columns.value)
    wanted = {
        "topic": field(columns.topic),
        "document": field(columns.document),
        "text": text,
        "rank": number(pl.lit(None) if columns.rank is None else field(columns.rank)),
        **{name: number(field(index).str.replace(",", ".")) for name, index in columns.rivals.items()},
    }
    # `#1` may be a topic's id; `# 1` is a row that was commented out.
    comment = field(0).str.starts_with("# ") | (
        field(0).str.starts_with("#") & ~text.str.contains(r"^[+-]?[\d.,]").fill_null(False)
    )
    repeated_header = (field(columns.topic) == header.names[columns.topic]) & (text == header.names[columns.value])
    checks = [
        entries.merge_conflict(field(0).str.head(7)),
        *shape_checks(header),
        Check(
            "line break in an id",
            pl.any_horizontal(pl.col("topic", "document").str.contains("\n", literal=True)),
            lambda _: "a quotation mark opens an id that runs on into the next line",
        ),
    ]
    if header.separator == "," and header.names[columns.value + 1 : columns.value + 2] == [""]:
        split_number = field(columns.value + 1).str.contains(r"^\d+$") & ~text.str.contains(".", literal=True)
        checks.append(Check("too many fields", split_number, lambda _: "a decimal comma has cut its number in two"))
    parts = []
    for cells in read_cells(header, blocks, faults):
        rows = cells.filter(~(comment | repeated_header).fill_null(False)).with_columns(
            each.alias(name) for name, each in wanted.items()
        )
        parts.append(faults.screen(rows, checks).select(pl.selectors.by_name("line", *wanted)))
    rows = pl.concat(parts)
    rows = rows.with_columns(value=read_numbers(rows, header.separator, faults))
    return entries.gathered([entries.screened(rows, columns.role, faults)], columns.role, faults)
