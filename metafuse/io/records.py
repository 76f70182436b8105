"""Records, which every input format is read into, and the checks that they must pass.

A record is one document of one topic. A reader builds a data frame with a row for each record, and these columns:

    line      The record's line or row number in the input, for messages.
    topic     The topic's id, as text.
    document  The document's id, as text.
    text      The score, rank or label as it was written, for messages.
    value     `text` as a number, or null if it is not one.
    rank      The rank that the input gives beside a score, or null if it gives none.

An input that holds several runs adds the column `run`. A table may add other columns that could be the score; their
names start with `RIVAL`. The reader passes its records through `screened`, which checks them, drops `text`, and negates
ranks so that a higher value is better. `gathered` then joins the parts of the input.

The first bad line makes the whole input an error, unless the user asked for bad lines to be skipped and counted.
"""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, TypeAlias

import attrs
import numpy as np
import polars as pl

from metafuse.errors import InputError, counted, quoted
from metafuse.io.options import Reading
from metafuse.io.sources import CONFLICT_MARKERS, MERGE_CONFLICT

SKIP_ADVICE = "To drop such lines, use --on-bad-line skip (on_bad_line in a scenario or in Python)."
RIVAL = "rival "
"""The prefix on the name of each additional column that could be the score."""
MAX_LABEL, HIGHEST_USUAL_LABEL = 1_000_000, 10
PLACE = pl.int_range(1, pl.len() + 1).over("topic").cast(pl.Float64)
"""Each record's place among those of its topic, counted from 1."""
_VALUE = pl.col("value")
_FRACTIONAL = (_VALUE.floor() != _VALUE) | _VALUE.is_infinite()
_MOST_LABELS_SHOWN = 8


Role: TypeAlias = Literal["score", "rank", "label"]
"""What the `value` of a record stands for."""
Origin: TypeAlias = Literal["column", "unnamed column", "list", "feature"]
"""Where the values came from: a column, the third of three without a header, a list of bare ids, or a LETOR file."""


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
        self.origin: Origin = "column"
        self.document_column = self.value_column = self.run_column = self.tag = ""
        self.named_columns: tuple[tuple[str, str], ...] = ()
        """The role and name of each column that the user named and that this input has."""
        self.unit: str | None = "line"
        """What `line` counts; None where the input has no lines or rows, as in JSON."""
        self.remarks: list[str] = []
        self.any_passed = False
        """Whether an earlier part of the input was good, so that skipping bad lines would leave something."""
        self.keys_with_value: dict[tuple[Any, ...], bool] = {}
        """Whether objects with these keys hold a score, rank or label. Every topic of an input may ask this anew."""
        self.skipping = self.reading.on_bad_line == "skip"
        self._dropped: Counter[str] = Counter()

    def screen(self, rows: pl.DataFrame, checks: Sequence[Check]) -> pl.DataFrame:
        """Return the rows that pass every check. A row that fails several is reported under the first of them."""
        failed = rows.select(check.applies.fill_null(False).alias(str(i)) for i, check in enumerate(checks))
        if not any(column.any() for column in failed):
            return rows
        causes = failed.select(pl.coalesce(pl.when(name).then(int(name)) for name in failed.columns))
        cause = causes.to_series()
        if not self.skipping:
            bad = rows.with_columns(cause=cause).filter(cause.is_not_null())
            first = bad.row(bad["line"].arg_min() or 0, named=True)
            advice = f". {SKIP_ADVICE}" if cause.has_nulls() or self.any_passed else ""
            raise self.refusal(first["line"], checks[first["cause"]].explain(first) + advice)
        for index, count in sorted(cause.drop_nulls().value_counts().rows()):
            self._dropped[checks[index].cause] += count
        return rows.filter(cause.is_null())

    def reject(self, line: int, cause: str, explanation: str, *, has_good_lines: bool = True) -> None:
        """Refuse or count one bad line. This is for readers that work line by line."""
        if not self.skipping:
            raise self.refusal(line, f"{explanation}. {SKIP_ADVICE}" if has_good_lines else explanation) from None
        self._dropped[cause] += 1

    def refusal(self, line: int | None, cause: str) -> InputError:
        """Return an error whose message starts with the input's name and, if it is known, the line."""
        place = f", {self.unit} {line}" if self.unit and line else ""
        return InputError(f"{self.label}{place}: {cause}")

    def empty(self, role: Role) -> InputError:
        what = "judgments" if role == "label" else "results"
        return self.refusal(None, "; ".join(filter(None, [f"empty: it holds no {what}", self.dropped])))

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
        first_field.is_in([*CONFLICT_MARKERS, "|||||||"]),
        lambda _: MERGE_CONFLICT,
    )


def screened(rows: pl.DataFrame, role: Role, faults: Faults, checks: Sequence[Check] = ()) -> pl.DataFrame:
    """Return the records that pass the format's own `checks` and the common ones, with ranks negated."""
    if role == "rank" and rows.select(_FRACTIONAL.sum() * 2 > pl.len()).item():
        # Most values are fractions, so the column is being misread. Skipping those lines would hide the mistake.
        line, text = rows.filter(_FRACTIONAL).select("line", "text").row(0)
        hint = f". If they are scores, give --column score={faults.value_column}" if faults.value_column else ""
        raise faults.refusal(line, f"the rank {quoted(text)} is not a whole number, nor are most{hint}")
    if role == "label" and (faults.reading.labels or rows["value"].has_nulls()):
        rows = _with_text_labels(rows, faults)
    faults.role = role
    kept = faults.screen(rows, [*checks, *_common_checks(role)])
    faults.any_passed |= bool(kept.height)
    # -0.0 must tie with 0.0 in every sort and hash.
    value = pl.when(_VALUE == 0).then(0.0).otherwise(-_VALUE if role == "rank" else _VALUE)
    return kept.select("line", "topic", "document", "rank", pl.selectors.matches(f"^run$|^{RIVAL}"), value=value)


def gathered(parts: Iterable[pl.DataFrame], role: Role, faults: Faults) -> pl.DataFrame:
    """Join the records of one input, making sure that there are some."""
    filled = [part for part in parts if part.height]
    if not filled:
        raise faults.empty(role)
    return pl.concat(filled)


def _with_text_labels(rows: pl.DataFrame, faults: Faults) -> pl.DataFrame:
    """Give the labels that are text their numbers. Refuse a text that is clearly a grade, and has no number."""
    text = pl.col("text").cast(pl.String)
    values = faults.reading.label_values()
    # A label that is itself a number may be written as 2 or as 2.0.
    spelt = pl.when(_VALUE % 1 == 0).then(_VALUE.cast(pl.Int64, strict=False).cast(pl.String))
    given = (
        each.replace_strict(values, default=None, return_dtype=pl.Float64)
        for each in (text.str.strip_chars().str.to_lowercase(), spelt)
    )
    rows = rows.with_columns(value=pl.coalesce(*given, _VALUE))
    is_word = text.str.contains(r"^[^\[{]{0,40}$") & text.str.contains(r"\p{L}")
    words = rows.filter(_VALUE.is_null() & is_word & pl.col("document").is_not_null())
    # Skipping these lines would silently drop a whole grade.
    if 2 * words.height > rows.height or (words.height and faults.reading.labels and not faults.skipping):
        line, first = words.select("line", text).row(0)
        grades = words.select(text.unique(maintain_order=True)).to_series()
        if len(grades) <= _MOST_LABELS_SHOWN:
            example = shlex.quote(",".join(f"{grade}=N" for grade in grades))
            cause = f"the label {quoted(first)} is text; give each label a number, with --labels {example}"
            raise faults.refusal(line, cause)
    return rows


def _common_checks(role: Role) -> list[Check]:
    def described(row: dict[str, Any]) -> str:
        owner = f"document {quoted(row['document'])} in topic {quoted(row['topic'])}"
        return f"the {role} of {owner}" if row["text"] is None else f"the {role} {quoted(row['text'])} of {owner}"

    def no_number(row: dict[str, Any]) -> str:
        if row["text"] is None:
            return f"{described(row)} is missing; the line may be truncated"
        hint = (
            " (write decimals with a point, and no thousands marks)"
            if re.fullmatch(r"[^\[{]*,.*", str(row["text"]))
            else ""
        )
        return f"{described(row)} is not a number{hint}"

    checks = [
        Check(
            "missing id",
            pl.any_horizontal(pl.col("topic", "document").fill_null("") == ""),
            lambda row: (
                "the topic is missing; give it on every row"
                if row["document"]
                else "the topic or document id is missing; the line may be truncated"
            ),
        ),
        Check(f"unreadable {role}", _VALUE.is_null(), no_number),
        Check(
            f"NaN {role}",
            _VALUE.is_nan(),
            lambda row: f"{described(row)} is NaN, which has no place in an order",
        ),
    ]
    if role == "rank":
        checks.append(Check("fractional rank", _FRACTIONAL, lambda row: f"{described(row)} is not a whole number"))
    if role == "label":
        checks.append(
            Check(
                "label out of range",
                _VALUE.abs() > MAX_LABEL,
                lambda row: f"{described(row)} is beyond the limit of {MAX_LABEL:,}",
            )
        )
    return checks


def has_repeats(rows: pl.DataFrame, *more: str) -> bool:
    """Return True if two records have the same topic and document, and agree in the columns `more`."""
    hashes = np.sort(rows.select("topic", "document", *more).hash_rows().to_numpy())
    return bool((hashes[1:] == hashes[:-1]).any())


def without_repeats(rows: pl.DataFrame, role: Role, faults: Faults) -> pl.DataFrame:
    """Refuse a document that a topic has twice or, if bad lines are skipped, keep its highest value."""
    if not has_repeats(rows):
        return rows
    pair = ["topic", "document"]
    if role == "label":
        rows = rows.unique([*pair, "value"], keep="first", maintain_order=True)
    rows = rows.with_columns(_VALUE.max().over(pair), first=pl.col("line").first().over(pair))

    def explain(row: dict[str, Any]) -> str:
        earlier = f" (first on {faults.unit} {row['first']})" if faults.unit and row["first"] != row["line"] else ""
        verb = "is judged twice with different labels" if role == "label" else "is repeated"
        return f"document {quoted(row['document'])} {verb} in topic {quoted(row['topic'])}{earlier}"

    cause = "document judged twice, highest label kept" if role == "label" else "repeated document, best kept"
    return faults.screen(rows, [Check(cause, ~pl.struct(pair).is_first_distinct(), explain)])
