"""Tables with a header, as programs and spreadsheets save them: finding the header and cutting the rows."""

import csv
import itertools
import re
from collections.abc import Callable, Iterable, Iterator

import attrs
import numpy as np
import polars as pl

from metafuse.data.faults import Check, Faults
from metafuse.data.fields import field, split, split_at_white_space
from metafuse.data.sources import MAX_LINE, Block
from metafuse.errors import counted, quoted

WHITE_SPACE = " "
_LINES_SEARCHED = 30
_SPARE_FIELDS = 3
# A quoted cell may hold a whole document, which is longer than the csv module allows by default.
csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))
_NUMBER = re.compile(r"[+-]?\d*[.,]?\d+")
# In a TSV file, a quotation mark that opens a cell and does not enclose it shows that quotes mean nothing there.
_LITERAL_QUOTE = re.compile(rb'(?:^|\t)"(?!(?:[^"\n]|"")*+"(?:\t|$))', re.MULTILINE)


@attrs.frozen
class Header:
    line: int
    separator: str
    names: list[str]


def find_header(block: Block, recognise: Callable[[list[str]], bool]) -> Header | None:
    """The first line that `recognise` takes for a header, unless data comes before it."""
    lines = block.text[:MAX_LINE].decode(errors="ignore").split("\n", _LINES_SEARCHED)[:_LINES_SEARCHED]
    for index, line in enumerate(lines):
        for separator in [*(each for each in "\t;,|" if each in line), WHITE_SPACE]:
            names = _cells(line.lstrip(" #"), separator)
            if any(map(_NUMBER.fullmatch, names)) or not recognise(names):
                continue
            above, below = (_data_rows(part, separator, len(names)) for part in (lines[:index], lines[index + 1 :]))
            # A comment names the columns only where the lines would otherwise be ambiguous.
            if line.lstrip().startswith("#") and not (below and (len(names) == 3 or separator in ";,")):
                continue
            is_title = len(above) < 2 and {row[0] for row in above}.isdisjoint(row[0] for row in below)
            return Header(index + 1, separator, names) if is_title else None
    return None


def below(header: Header, blocks: Iterable[Block]) -> Iterator[Block]:
    for block in blocks:
        if block.first_line == 1:
            yield Block(header.line + 1, b"".join(block.text.split(b"\n", header.line)[header.line :]))
        else:
            yield block


def read_cells(header: Header, blocks: Iterable[Block], faults: Faults) -> Iterator[pl.DataFrame]:
    """The filled rows below the header, as `line`, trimmed fields, and the number of `cells` on the line."""
    width, separator = len(header.names) + _SPARE_FIELDS, header.separator
    fields, remaining = [field(index) for index in range(width)], below(header, blocks)
    for block in remaining:
        parts: Iterable[pl.DataFrame]
        if separator == WHITE_SPACE:
            rows = split_at_white_space(block, width).with_columns(
                each.str.replace(r'^"(.*)"$', "$1") for each in fields
            )
            parts = [rows.with_columns(cells=pl.sum_horizontal(each.is_not_null() for each in fields))]
        elif b'"' in block.text and not (separator == "\t" and _LITERAL_QUOTE.search(block.text)):
            parts = _unquoted(itertools.chain([block], remaining), block.first_line, header, faults)
        else:
            rows = split(block, width, separator)
            parts = [rows.with_columns(cells=_cells_on_each_line(block, separator)[: rows.height])]
        for rows in parts:
            trimmed = rows.with_columns(each.str.strip_chars().replace("", None) for each in fields)
            yield trimmed.filter(pl.any_horizontal(each.is_not_null() for each in fields))


def shape_checks(header: Header) -> list[Check]:
    width, cells = len(header.names), pl.col("cells")
    spare = [f"field{index}" for index in range(width, width + _SPARE_FIELDS)]
    # Some programs leave out empty cells at a line's end; then most lines are short, or the column mostly empty.
    usually_filled = field(width - 1).is_not_null().mean() >= 0.5
    return [
        Check(
            "too many fields",
            pl.coalesce(spare).is_not_null(),
            lambda row: (
                f"{quoted(next(filter(None, map(row.get, spare))))} lies beyond the header's {width} columns; "
                f"a cell may hold an unquoted {header.separator!r}"
            ),
        ),
        Check(
            "truncated line",
            (cells < width) & usually_filled,
            lambda row: f"it has {counted(row['cells'], 'cell')}, and the header {width}; the line may be truncated",
        ),
    ]


def _cells(line: str, separator: str) -> list[str]:
    if separator == WHITE_SPACE:
        return line.split()
    return [cell.strip() for cell in next(csv.reader([line[:100_000]], delimiter=separator))]


def _data_rows(lines: list[str], separator: str, width: int) -> list[list[str]]:
    rows = (_cells(line, separator) for line in lines if not line.lstrip().startswith("#"))
    return [row for row in rows if len(row) == width and sum(map(bool, row)) >= 3 and any(map(_NUMBER.fullmatch, row))]


def _cells_on_each_line(block: Block, separator: str) -> np.ndarray:
    codes = np.frombuffer(block.text + b"\n", np.uint8)
    marks = codes[(codes == ord(separator)) | (codes == ord("\n"))]
    return np.diff(np.flatnonzero(marks == ord("\n")), prepend=-1).astype(np.uint32)


def _unquoted(blocks: Iterable[Block], first_line: int, header: Header, faults: Faults) -> Iterator[pl.DataFrame]:
    """The csv module is slower than polars, but knows the line of a cell that spans several."""
    width, separator = len(header.names) + _SPARE_FIELDS, header.separator
    lines = (line + "\n" for block in blocks for line in block.text.decode().removesuffix("\n").split("\n"))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    schema = {"line": pl.UInt32, "cells": pl.UInt32, **{f"field{index}": pl.String for index in range(width)}}
    padding, batch, line = [None] * width, [], first_line
    try:
        for cells in reader:
            if first_line + reader.line_num > line + 1:
                inner = (each for cell in cells for each in cell.split("\n")[1:])
                if _data_rows(list(inner), separator, len(header.names)):
                    raise csv.Error("it swallows the rows below")
            batch.append((line, len(cells), *cells, *padding)[: width + 2])
            line = first_line + reader.line_num
            if len(batch) == 100_000:
                yield pl.DataFrame(batch, schema, orient="row")
                batch = []
    except csv.Error as error:
        raise faults.refusal(line, f"a quotation mark is not closed where its cell ends ({error})") from None
    yield pl.DataFrame(batch, schema, orient="row")
