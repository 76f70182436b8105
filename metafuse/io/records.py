"""Records, which every input format is read into, and the checks that they must pass.

A record is one document of one topic. A reader builds a data frame with a row for each record, and these columns:

    line      The record's line or row number in the input, for messages.
    topic     The topic's id, as text.
    document  The document's id, as text.
    text      The score, rank or label as it was written, for messages.
    value     `text` as a number, or null if it is not one.
    rank      The rank that the input gives beside a score, or null if it gives none.

A table may add other columns that could be the score; their names start with `RIVAL`. The reader passes its records
through `screened`, which checks them, drops `text`, and negates ranks and distances so that a higher value is always
better. `gathered` then joins the parts of the input and checks for repeated documents.

The first bad line makes the whole input an error, unless the user asked for bad lines to be skipped and counted.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, TypeAlias

import attrs
import numpy as np
import polars as pl

from metafuse.errors import InputError, counted, quoted
from metafuse.io.options import Reading

SKIP_ADVICE = "To drop such lines, use --on-bad-line skip (on_bad_line in a scenario or in Python)."
RIVAL = "rival "
"""The prefix on the name of each additional column that could be the score."""
MAX_LABEL = 1_000_000
SWAPPED = "Are the arguments swapped? The qrels come first, then the runs"
_VALUE = pl.col("value")
_FRACTIONAL = (_VALUE.floor() != _VALUE) | _VALUE.is_infinite()
_HINTS = {
    "label": SWAPPED,
    "rank": "Without a header, three columns mean topic, document and rank; "
    "if the third is a score, add the header `qid docno score`",
}


Role: TypeAlias = Literal["score", "rank", "label"]
"""What the `value` of a record stands for."""


@attrs.frozen
class Check:
    """One way in which a row can be bad: a short name, an expression that finds such rows, and a message for one."""

    cause: str
    applies: pl.Expr
    explain: Callable[[dict[str, Any]], str]


class Faults:
    """Refuses or drops the bad rows of one input, and keeps what the reader found out about that input.

    The rows must have the column `line`, which gives their position in the input.
    """

    def __init__(self, label: str, reading: Reading | None = None, name: str = "NAME") -> None:
        self.label, self.reading, self.name = label, reading or Reading(), name
        self.role: Role = "score"
        self.guessed = False
        """Whether the role was guessed from the number of fields."""
        self.value_column, self.tag = "", ""
        self.named_columns: tuple[tuple[str, str], ...] = ()
        """The role and name of each column that the user named and that this input has."""
        self.unit: str | None = "line"
        """What `line` counts; None where the input has no lines or rows, as in JSON."""
        self.remarks: list[str] = []
        self._skipping = self.reading.on_bad_line == "skip"
        self._dropped: Counter[str] = Counter()

    def screen(self, rows: pl.DataFrame, checks: Sequence[Check]) -> pl.DataFrame:
        """Return the rows that pass every check. A row that fails several is reported under the first of them."""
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
        """Refuse or count one bad line. This is for readers that work line by line."""
        if not self._skipping:
            raise self.refusal(line, f"{explanation}. {SKIP_ADVICE}") from None
        self._dropped[cause] += 1

    def refusal(self, line: int | None, cause: str) -> InputError:
        """Return an error whose message starts with the input's name and, if it is known, the line."""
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


def number(text: pl.Expr) -> pl.Expr:
    return text.cast(pl.Float64, strict=False)


def merge_conflict(first_field: pl.Expr) -> Check:
    return Check(
        "merge-conflict marker",
        first_field.is_in(["<<<<<<<", "=======", ">>>>>>>", "|||||||"]),
        lambda _: "a merge-conflict marker; the file holds two versions of itself",
    )


def screened(rows: pl.DataFrame, role: Role, faults: Faults, checks: Sequence[Check] = ()) -> pl.DataFrame:
    """Return the records that pass the format's own `checks` and the common ones, with higher values better."""
    if role != "score" and rows.select(_FRACTIONAL.sum() * 2 > pl.len()).item():
        # Most values are fractions, so the column is being misread. Skipping those lines would hide the mistake.
        line, text = rows.filter(_FRACTIONAL).select("line", "text").row(0)
        named = role == "rank" and faults.value_column
        hint = f"If they are scores, give --column score={faults.value_column}" if named else _HINTS[role]
        raise faults.refusal(line, f"the {role} {quoted(text)} is not a whole number, nor are most. {hint}")
    faults.role = role
    kept = faults.screen(rows, [*checks, *_common_checks(role)])
    value = -_VALUE if role == "rank" or faults.reading.distances else _VALUE
    # -0.0 must tie with 0.0 in every sort and hash.
    value = pl.when(value == 0).then(0.0).otherwise(value)
    return kept.select("line", "topic", "document", "rank", pl.selectors.starts_with(RIVAL), value=value)


def gathered(parts: Iterable[pl.DataFrame], role: Role, faults: Faults) -> pl.DataFrame:
    """Join the records of one input, making sure that there are some and that no topic repeats a document."""
    filled = [part for part in parts if part.height]
    if not filled:
        what = "judgments" if role == "label" else "results"
        raise faults.refusal(None, "; ".join(filter(None, [f"empty: it holds no {what}", faults.dropped])))
    return _without_repeats(pl.concat(filled), role, faults)


def _common_checks(role: Role) -> list[Check]:
    def described(row: dict[str, Any]) -> str:
        owner = f"document {quoted(row['document'])} in topic {quoted(row['topic'])}"
        return f"the {role} of {owner}" if row["text"] is None else f"the {role} {quoted(row['text'])} of {owner}"

    def no_number(row: dict[str, Any]) -> str:
        if row["text"] is None:
            return f"{described(row)} is missing; the line may be truncated"
        hint = " (write decimals with a point, and no thousands marks)" if "," in str(row["text"]) else ""
        return f"{described(row)} is not a number{hint}"

    checks = [
        Check(
            "missing id",
            pl.any_horizontal(pl.col("topic", "document").fill_null("") == ""),
            lambda _: "the topic or document id is missing; the line may be truncated",
        ),
        Check(f"unreadable {role}", _VALUE.is_null(), no_number),
        Check(
            f"NaN {role}",
            _VALUE.is_nan(),
            lambda row: f"{described(row)} is NaN, which has no place in an order",
        ),
    ]
    if role != "score":
        checks.append(Check(f"fractional {role}", _FRACTIONAL, lambda row: f"{described(row)} is not a whole number"))
    if role == "label":
        checks.append(
            Check(
                "label out of range",
                _VALUE.abs() > MAX_LABEL,
                lambda row: f"{described(row)} is beyond the limit of {MAX_LABEL:,}",
            )
        )
    return checks


def _without_repeats(rows: pl.DataFrame, role: Role, faults: Faults) -> pl.DataFrame:
    hashes = np.sort(rows.select("topic", "document").hash_rows().to_numpy())
    if not (hashes[1:] == hashes[:-1]).any():
        return rows
    pair = ["topic", "document"]
    if role == "label":
        rows = rows.unique([*pair, "value"], keep="first", maintain_order=True)
    rows = rows.with_columns(_VALUE.max().over(pair), first=pl.col("line").min().over(pair))

    def explain(row: dict[str, Any]) -> str:
        earlier = f" (first on {faults.unit} {row['first']})" if faults.unit else ""
        verb = "is judged twice with different labels" if role == "label" else "is repeated"
        return f"document {quoted(row['document'])} {verb} in topic {quoted(row['topic'])}{earlier}"

    cause = "document judged twice, highest label kept" if role == "label" else "repeated document, best kept"
    return faults.screen(rows, [Check(cause, pl.col("line") != pl.col("first"), explain)])
