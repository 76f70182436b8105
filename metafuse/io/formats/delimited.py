"""Delimited text such as CSV and TSV: runs and qrels with a header, other named columns, and lists of groups."""

import itertools
from collections.abc import Collection, Iterable, Mapping

import attrs
import polars as pl

from metafuse.errors import InputError, quoted, some
from metafuse.io.cells import (
    WHITE_SPACE,
    Header,
    below,
    field,
    find_header,
    read_cells,
    read_numbers,
    shape_checks,
    ways_to_split,
)
from metafuse.io.columns import TOPIC_NAMES, find_column, find_columns, names_runs
from metafuse.io.formats.trec import TREC_RUN, read_trec
from metafuse.io.options import OnBadLine, Reading
from metafuse.io.records import Check, Faults, merge_conflict, number
from metafuse.io.sources import Block, PathLike, Source
from metafuse.io.table_rows import NOT_AVAILABLE, table_records


def read_spreadsheet(header: Header, blocks: Iterable[Block], faults: Faults, *, qrels: bool) -> pl.DataFrame:
    """Read the records of a run or qrels from the rows below a header."""
    try:
        columns = find_columns(header.names, faults, qrels=qrels)
    except InputError as error:
        raise faults.refusal(header.line, str(error)) from None
    places = tuple(map(TREC_RUN.names.index, ("topic", "document", "score")))
    if (
        header.separator == WHITE_SPACE
        and len(header.names) == len(TREC_RUN)
        and set(columns.others) <= {"rank", "run"}
        and not names_runs(faults)
        and columns.role != "rank"
        and places == (columns.topic, columns.document, columns.value)
    ):
        return read_trec(below(header, blocks), faults, qrels=qrels)
    last = columns.document if columns.value is None else columns.value
    text = field(last)
    wanted = {"topic": field(columns.topic), "document": field(columns.document), "text": text} | {
        name: field(index) if name == "run" else number(field(index).str.replace(",", "."))
        for name, index in columns.others.items()
    }
    # `#1` may be a topic's id; `# 1` is a row that was commented out.
    comment = field(0).str.starts_with("# ") | (
        field(0).str.starts_with("#") & ~text.str.contains(r"^[+-]?[\d.,]").fill_null(False)
    )
    repeated_header = (field(columns.topic) == header.names[columns.topic]) & (text == header.names[last])
    checks = [
        merge_conflict(field(0).str.head(7)),
        *shape_checks(header, may_be_short=field(columns.topic).is_not_null() & (pl.col("cells") == 1)),
        Check(
            "line break in an id",
            pl.any_horizontal(
                pl.col("topic" if columns.is_list else ["topic", "document"]).str.contains("\n", literal=True)
            ),
            lambda _: "a quotation mark opens an id that runs on into the next line",
        ),
    ]
    if header.separator == "," and columns.value is not None and header.names[last + 1 : last + 2] == [""]:
        split_number = field(last + 1).str.contains(r"^\d+$") & ~text.str.contains(".", literal=True)
        checks.append(Check("too many fields", split_number, lambda _: "a decimal comma has cut its number in two"))
    parts = []
    for cells in read_cells(header, blocks, faults):
        rows = cells.filter(~(comment | repeated_header).fill_null(False)).with_columns(
            each.alias(name) for name, each in wanted.items()
        )
        parts.append(faults.screen(rows, checks).select(pl.selectors.by_name("line", *wanted)))
    rows = pl.concat(parts)
    if columns.value is not None:
        rows = rows.with_columns(value=read_numbers(rows, header.separator, faults))
    return table_records(rows, columns, faults)


@attrs.define(eq=False)
class NamedColumns:
    """A table that is neither a run nor qrels, whose columns are looked up by name."""

    header: Header
    rows: pl.DataFrame
    """The column `line`, every field as text, and the required columns under their own names."""
    others: list[str]
    faults: Faults

    def find(self, known: str) -> str | None:
        index = find_column(self.header.names, known)
        return None if index is None else self.header.names[index]

    def text(self, name: str) -> pl.Expr:
        column = field(self.header.names.index(name))
        return pl.when(~column.str.to_lowercase().is_in(NOT_AVAILABLE)).then(column)

    def is_numeric(self, name: str) -> bool:
        return bool(
            self.rows.select(self.text(name).str.contains(r"^[+-]?[\d.,]+([eE][+-]?\d+)?$").mean().fill_null(0)).item()
            > 0.5
        )

    def with_numbers(self, name: str, alias: str) -> pl.DataFrame:
        """Return the rows with the column `name` parsed into `alias`. An empty cell is null; other text is an error."""
        rows = self.rows.with_columns(text=self.text(name))
        rows = rows.with_columns(read_numbers(rows, self.header.separator, self.faults).alias(alias))
        unreadable = pl.col("text").is_not_null() & ~pl.col(alias).is_finite().fill_null(False)
        explain = lambda row: f"{quoted(row['text'])} in the column {quoted(name)} is not a finite number"  # noqa: E731
        return self.faults.screen(rows, [Check("unreadable number", unreadable, explain)])


def read_columns(path: PathLike, required: Mapping[str, str], on_bad_line: OnBadLine) -> NamedColumns:
    """Read a table. `required` maps each column that it must have to its usual names, as `find_column` takes them."""
    with Source(path) as file:
        faults, rest = Faults(file.label, Reading(on_bad_line=on_bad_line)), file.blocks()
        first = next(rest, Block(1, b""))
        header = find_header(
            first, lambda names: all(find_column(names, known) is not None for known in required.values())
        )
        header = header or find_header(
            first,
            lambda names: len(names) > 1 and any(find_column(names, known) is not None for known in required.values()),
        )
        places = {name: find_column(header.names if header else [], known) for name, known in required.items()}
        if header is None or None in places.values():
            name = next(name for name, place in places.items() if place is None)
            found = f"among {some(map(quoted, header.names), 12)}" if header else "in a header"
            raise faults.refusal(
                header.line if header else 1,
                f"the column for the {name} is missing: there is no {some(required[name].split()[:3])} {found}",
            )
        parts = [
            faults.screen(cells, shape_checks(header))
            for cells in read_cells(header, itertools.chain([first], rest), faults)
        ]
    rows = pl.concat(parts).with_columns(field(place or 0).alias(name) for name, place in places.items())
    if not rows.height:
        raise faults.refusal(None, "empty: it holds only a header")
    return NamedColumns(
        header, rows, [name for index, name in enumerate(header.names) if index not in places.values()], faults
    )


def read_group_names(path: PathLike, names: Collection[str]) -> dict[str, str]:
    """Read a file that assigns names to groups, and return the group of each name.

    A line holds a name and its group, or all the names of one group. The separator is taken to be the one that splits
    off one of the known `names`.
    """
    with Source(path) as file:
        lines = file.text().split("\n")
    groups, columns = dict[str, str](), None
    for line_number, line in enumerate(lines, 1):
        rows = [cells for _, cells in ways_to_split(line, "\t;,") if len(cells) > 1]
        cells = next((row for row in rows if any(cell in names for cell in row)), rows[0] if rows else [])
        header = find_column(cells, TOPIC_NAMES), find_column(cells, "group groupid cluster clusterid")
        if header[0] is not None and header[1] is not None:
            columns = header[0], header[1]
            continue
        if columns:
            cells = [cells[index] if index < len(cells) else "" for index in columns]
        filled = list(filter(None, cells))
        is_whole_group = len(filled) > 2 and all(cell in names for cell in filled)
        for name, group in [(each, filled[0]) for each in filled] if is_whole_group else itertools.pairwise(filled[:2]):
            if groups.setdefault(name, group) != group and name in names:
                raise InputError(
                    f"{path}, line {line_number}: {quoted(name)} is already in the group {quoted(groups[name])}"
                )
    return groups
