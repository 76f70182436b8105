"""The rows that every format is turned into, and the checks that hold whatever the format.

An entry has `line`, `topic` and `document`; `text`, its score or label as written; `value`, the same as a
number, null if it is none; and `rank`, null where the format has none.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from metafuse.data.faults import Check, Faults, Role
from metafuse.errors import quoted

RIVAL = "rival "
"""Starts the name of each further column that could be the score."""
MAX_LABEL = 1_000_000
SWAPPED = "Are the arguments swapped? The qrels come first, then the runs"


_VALUE = pl.col("value")
_FRACTIONAL = (_VALUE.floor() != _VALUE) | _VALUE.is_infinite()
_HINTS = {
    "label": SWAPPED,
    "rank": "Without a header, three columns mean topic, document and rank; "
    "if the third is a score, add the header `qid docno score`",
}


def number(text: pl.Expr) -> pl.Expr:
    return text.cast(pl.Float64, strict=False)


def merge_conflict(first_field: pl.Expr) -> Check:
    return Check(
        "merge-conflict marker",
        first_field.is_in(["<<<<<<<", "=======", ">>>>>>>", "|||||||"]),
        lambda _: "a merge-conflict marker; the file holds two versions of itself",
    )


def screened(rows: pl.DataFrame, role: Role, faults: Faults, checks: Sequence[Check] = ()) -> pl.DataFrame:
    """The entries that pass their format's own `checks` and the common ones. Higher values are better."""
    if role != "score" and rows.select(_FRACTIONAL.sum() * 2 > pl.len()).item():
        # Dropping these lines would leave a few that are read as something they are not.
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
    """The entries of a whole input, with each document once in a topic."""
    filled = [part for part in parts if part.height]
    if not filled:
        what = "judgments" if role == "label" else "results"
        raise faults.refusal(None, "; ".join(filter(None, [f"empty: it holds no {what}", faults.dropped])))
    return _without_repeats(pl.concat(filled), role, faults)


def _common_checks(role: Role) -> list[Check]:
    def subject(row: dict[str, Any]) -> str:
        owner = f"document {quoted(row['document'])} in topic {quoted(row['topic'])}"
        return f"the {role} of {owner}" if row["text"] is None else f"the {role} {quoted(row['text'])} of {owner}"

    def no_number(row: dict[str, Any]) -> str:
        if row["text"] is None:
            return f"{subject(row)} is missing; the line may be truncated"
        hint = " (write decimals with a point, and no thousands marks)" if "," in str(row["text"]) else ""
        return f"{subject(row)} is not a number{hint}"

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
            lambda row: f"{subject(row)} is NaN, which has no place in an order",
        ),
    ]
    if role != "score":
        checks.append(Check(f"fractional {role}", _FRACTIONAL, lambda row: f"{subject(row)} is not a whole number"))
    if role == "label":
        checks.append(
            Check(
                "label out of range",
                _VALUE.abs() > MAX_LABEL,
                lambda row: f"{subject(row)} is beyond the limit of {MAX_LABEL:,}",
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
