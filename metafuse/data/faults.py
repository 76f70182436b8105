"""Bad lines: the first one refuses the file, unless the user asked for them to be dropped and counted."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

import attrs
import polars as pl

from metafuse.data.options import Reading
from metafuse.errors import InputError, counted

Role: TypeAlias = Literal["score", "rank", "label"]
"""What an entry's value is."""


SKIP_ADVICE = "To drop such lines, use --on-bad-line skip (on_bad_line in a scenario or in Python)."


@attrs.frozen
class Check:
    """One way in which a row can be bad."""

    cause: str
    applies: pl.Expr
    explain: Callable[[dict[str, Any]], str]


class Faults:
    """Screens the rows of one input. Rows carry their place in it as the column `line`."""

    def __init__(self, label: str, reading: Reading | None = None, name: str = "NAME") -> None:
        self.label, self.reading, self.name = label, reading or Reading(), name
        self.role: Role = "score"
        self.guessed = False
        """Whether the role is assumed from the number of fields."""
        self.value_column, self.tag = "", ""
        self.named_columns: tuple[tuple[str, str], ...] = ()
        """The role and name of each column that the user named and this input has."""
        self.unit: str | None = "line"
        """What `line` counts; None where the input has no lines or rows, as in JSON."""
        self.remarks: list[str] = []
        self._skipping = self.reading.on_bad_line == "skip"
        self._dropped: Counter[str] = Counter()

    def screen(self, rows: pl.DataFrame, checks: Sequence[Check]) -> pl.DataFrame:
        """The rows that pass every check. Of several that a row fails, the first names the cause."""
        failed = rows.select(check.applies.fill_null(False).alias(str(i)) for i, check in enumerate(checks))
        if not any(column.any() for column in failed):
            return rows
        causes = failed.select(pl.coalesce(pl.when(name).then(int(name)) for name in failed.columns))
        cause = causes.to_series()
        if not self._skipping:
            bad = rows.with_columns(cause=cause).filter(cause.is_not_null())
            first = bad.row(bad["line"].arg_min() or 0, named=True)
            raise self.refusal(first["line"], f"{checks[first['cause']].explain(first)}. {SKIP_ADVICE}")
        for index, count in sorted(cause.drop_nulls().value_counts().rows()):
            self._dropped[checks[index].cause] += count
        return rows.filter(cause.is_null())

    def reject(self, line: int, cause: str, explanation: str) -> None:
        """One bad line, for readers that go line by line."""
        if not self._skipping:
            raise self.refusal(line, f"{explanation}. {SKIP_ADVICE}") from None
        self._dropped[cause] += 1

    def refusal(self, line: int | None, cause: str) -> InputError:
        place = f", {self.unit} {line}" if self.unit and line else ""
        return InputError(f"{self.label}{place}: {cause}")

    @property
    def dropped(self) -> str:
        if not self._dropped:
            return ""
        causes = ", ".join(f"{cause}: {count:,}" for cause, count in self._dropped.items())
        return f"skipped {counted(self._dropped.total(), 'bad ' + (self.unit or 'value'))} ({causes})"

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(f"{self.label}: {note}" for note in [self.dropped, *self.remarks] if note)
