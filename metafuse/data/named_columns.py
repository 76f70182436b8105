"""Any table with a header, for inputs other than runs and qrels."""

import itertools
from collections.abc import Mapping

import attrs
import polars as pl

from metafuse.data.columns import find_column
from metafuse.data.delimited import Header, find_header, read_cells, shape_checks
from metafuse.data.faults import Check, Faults
from metafuse.data.fields import field
from metafuse.data.notation import read_numbers
from metafuse.data.options import OnBadLine, Reading
from metafuse.data.sources import Block, PathLike, Source
from metafuse.errors import quoted, some

_NOT_AVAILABLE = ["na", "n/a", "nan", "null", "none"]


@attrs.define(eq=False)
class NamedColumns:
    header: Header
    rows: pl.DataFrame
    """`line`, every field as text, and the required columns under their own names."""
    others: list[str]
    faults: Faults

    def find(self, known: str) -> str | None:
        index = find_column(self.header.names, known)
        return None if index is None else self.header.names[index]

    def text(self, name: str) -> pl.Expr:
        column = field(self.header.names.index(name))
        return pl.when(~column.str.to_lowercase().is_in(_NOT_AVAILABLE)).then(column)

    def is_numeric(self, name: str) -> bool:
        return bool(
            self.rows.select(self.text(name).str.contains(r"^[+-]?[\d.,]+([eE][+-]?\d+)?$").mean().fill_null(0)).item()
            > 0.5
        )

    def with_numbers(self, name: str, alias: str) -> pl.DataFrame:
        """The rows, with a column read as numbers. An empty cell is null; one that is no number is a bad line."""
        rows = self.rows.with_columns(text=self.text(name))
        rows = rows.with_columns(read_numbers(rows, self.header.separator, self.faults).alias(alias))
        unreadable = pl.col("text").is_not_null() & ~pl.col(alias).is_finite().fill_null(False)
        explain = lambda row: f"{quoted(row['text'])} in the column {quoted(name)} is not a finite number"  # noqa: E731
        return self.faults.screen(rows, [Check("unreadable number", unreadable, explain)])


def read_columns(path: PathLike, required: Mapping[str, str], on_bad_line: OnBadLine) -> NamedColumns:
    """`required` gives each column's usual names, as `find_column` takes them."""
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
