"""Tables with a header, as programs and spreadsheets save them: finding the header and cutting the rows."""

import csv
import itertools
import re
from collections.abc import Callable, Iterable, Iterator

import attrs
import polars as pl

from metafuse.data.faults import Check, Faults
from metafuse.data.fields import field, split, split_at_white_space
from metafuse.data.sources import MAX_LINE, Block
from metafuse.errors import quoted

_LINES_ABOVE_HEADER = 30
_WHITE_SPACE = " "
_NUMBER = re.compile(r"[+-]?[\d.,]+")


@attrs.frozen
class Header:
    line: int
    separator: str
    names: list[str]


def find_header(block: Block, recognise: Callable[[list[str]], bool]) -> Header | None:
    """The first line that `recognise` takes for a header, unless data comes before it."""
    lines = block.text[:MAX_LINE].decode(errors="ignore").split("\n", _LINES_ABOVE_HEADER)[:_LINES_ABOVE_HEADER]
    for index, line in enumerate(lines):
        if line.lstrip().startswith("#"):
            continue
        for separator in ("\t", ";", ",", "|", _WHITE_SPACE):
            names = _cells(line, separator)
            if recognise(names) and not _holds_number(names):
                above = (_cells(each, separator) for each in lines[:index] if not each.startswith("#"))
                # Rows that fill the table and hold a number are data, which a title must not swallow.
                if any(
                    sum(map(bool, row)) >= 3 and len(row) == len(names) and _holds_number(row[-2:]) for row in above
                ):
                    return None
                return Header(index + 1, separator, names)
    return None


def read_cells(header: Header, blocks: Iterable[Block], faults: Faults) -> Iterator[pl.DataFrame]:
    """The rows below the header, as `line` and trimmed fields, with one field more than the header has."""
    width = len(header.names) + 1
    fields = [field(index) for index in range(width)]
    remaining = _below(header, blocks)
    for block in remaining:
        parts: Iterable[pl.DataFrame]
        if header.separator == _WHITE_SPACE:
            parts = [split_at_white_space(block, width)]
        elif b'"' in block.text:
            parts = _unquoted(block, remaining, width, header.separator, faults)
        else:
            parts = [split(block, width, header.separator)]
        for rows in parts:
            trimmed = rows.with_columns(each.str.strip_chars().replace("", None) for each in fields)
            yield trimmed.filter(pl.any_horizontal(each.is_not_null() for each in fields))


def surplus_cells(header: Header) -> Check:
    width = len(header.names)
    return Check(
        "too many fields",
        field(width).is_not_null(),
        lambda row: (
            f"{quoted(row[f'field{width}'])} lies beyond the header's {width} columns; "
            f"a cell may hold an unquoted {header.separator!r}"
        ),
    )


def _cells(line: str, separator: str) -> list[str]:
    if separator == _WHITE_SPACE:
        return line.split()
    return [cell.strip() for cell in next(csv.reader([line[:100_000]], delimiter=separator))]


def _holds_number(cells: list[str]) -> bool:
    return any(_NUMBER.fullmatch(cell) for cell in cells)


def _below(header: Header, blocks: Iterable[Block]) -> Iterator[Block]:
    for block in blocks:
        if block.first_line == 1:
            yield Block(header.line + 1, b"".join(block.text.split(b"\n", header.line)[header.line :]))
        else:
            yield block


def _unquoted(
    first: Block, rest: Iterable[Block], width: int, separator: str, faults: Faults
) -> Iterator[pl.DataFrame]:
    """The csv module is slower than polars, but knows the line of a cell that spans several."""
    lines = (
        line + "\n"
        for block in itertools.chain([first], rest)
        for line in block.text.decode().removesuffix("\n").split("\n")
    )
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    schema = {"line": pl.UInt32, **{f"field{index}": pl.String for index in range(width)}}
    padding, batch, line = [None] * width, [], first.first_line
    try:
        for cells in reader:
            batch.append((line, *cells, *padding)[: width + 1])
            line = first.first_line + reader.line_num
            if len(batch) == 100_000:
                yield pl.DataFrame(batch, schema, orient="row")
                batch = []
    except csv.Error as error:
        raise faults.refusal(line, f"a quotation mark is not closed where its cell ends ({error})") from None
    yield pl.DataFrame(batch, schema, orient="row")
