"""Dividing the records of an input into runs, and applying to each run the options that say how it is ordered."""

import shlex

import attrs
import polars as pl

from metafuse.errors import quoted
from metafuse.io.columns import is_like_a_score, names_runs
from metafuse.io.options import OTHER_INTERFACES, Reading, column_option
from metafuse.io.records import PLACE, RIVAL, Check, Faults, Role, without_repeats

MAX_RUNS, _MOST_RUNS_SUGGESTED = 1000, 20


@attrs.frozen
class RunRecords:
    """The records of one run, in which a higher value is better."""

    name: str | None
    """The run's name in an input that holds several, and None otherwise."""
    rows: pl.DataFrame
    role: Role
    reading: Reading


def runs_in(rows: pl.DataFrame, faults: Faults, reading: Reading) -> list[RunRecords]:
    """Return the runs of an input. `reading` has the options for all runs, which name a run or its whole file."""
    if not _holds_several(rows, faults):
        return [_ordered(None, rows, faults, faults.reading)]
    column = quoted(faults.run_column)
    rows = faults.screen(rows, [Check("missing id", pl.col("run").is_null(), lambda _: f"{column} is empty")])
    if rows["run"].n_unique() > MAX_RUNS:
        raise faults.refusal(None, f"the column {column} names more than the limit of {MAX_RUNS:,} runs")
    parts = rows.partition_by("run", as_dict=True).items()
    return [
        _ordered(name, part, faults, reading.for_run(name, faults.name, f"{faults.name}/{name}"))
        for (name,), part in parts
    ]


def _holds_several(rows: pl.DataFrame, faults: Faults) -> bool:
    if "run" not in rows.columns:
        return False
    if faults.origin == "feature" or "run" in dict(faults.named_columns):
        return True
    if rows["run"].drop_nulls().n_unique() < 2:
        return False
    if names_runs(faults):
        return True
    # A column with a name such as `model` divides the table only if that explains repeated documents or ranks.
    ranks = "value" if faults.role == "rank" else "rank"
    keys = ["document", *([] if rows[ranks].has_nulls() else [ranks])]
    is_grouping = rows.n_unique(["run", "topic"]) < rows.height
    if is_grouping and any(rows.n_unique(["run", "topic", key]) > rows.n_unique(["topic", key]) for key in keys):
        return True
    if is_grouping and rows["run"].n_unique() <= _MOST_RUNS_SUGGESTED:
        option = shlex.quote(f"run={faults.run_column}")
        faults.remarks.append(f"read as one run; if {quoted(faults.run_column)} names several, give --column {option}")
    return False


def _ordered(name: str | None, rows: pl.DataFrame, faults: Faults, reading: Reading) -> RunRecords:
    if name is not None and faults.origin == "list":
        rows = rows.with_columns(value=-PLACE)  # places were counted before the runs were divided
    if reading.distances and faults.role == "score":
        rows = rows.with_columns(value=0.0 - pl.col("value"))
    rows = without_repeats(rows, faults.role, faults)
    if reading.by_rank:
        return RunRecords(name, _by_rank(rows, faults), "rank", reading)
    if not reading.as_is:
        _check_rivals(rows, faults, reading)
    if faults.role == "rank" and not _differ(rows, "value"):
        raise faults.refusal(None, "all the documents of a topic have the same rank, so the ranks give no order")
    return RunRecords(name, rows, faults.role, reading)


def _check_rivals(rows: pl.DataFrame, faults: Faults, reading: Reading) -> None:
    """Refuse a table in which another column could be the score, and would give another ranking."""
    rivals = [name for name in rows.columns if name.startswith(RIVAL)]
    if not rivals:
        return
    ranked = rows.sort("topic", "value", "document", descending=[False, True, True])
    same_topic = pl.col("topic") == pl.col("topic").shift()
    for rival in rivals:
        known = ranked.select("topic", rival=ranked[rival]).filter(pl.col("rival").is_not_nan())
        step, ours, other = pl.col("rival").diff(), faults.value_column, rival.removeprefix(RIVAL)
        rises, falls = known.select(a=(same_topic & (step > 0)).any(), b=(same_topic & (step < 0)).any()).row(0)
        # A distance or rank that rises steadily as the score falls gives the same ranking, so it is no conflict.
        if rises and (falls or (is_like_a_score(other) and not reading.distances)):
            name = shlex.quote(faults.name)
            first = f"--by-rank {name}" if faults.role == "rank" else column_option("score", ours)
            lower = "" if is_like_a_score(other) else f" --distances {name}"
            raise faults.refusal(
                None,
                f"the columns {quoted(ours)} and {quoted(other)} give different rankings; choose one with {first} or "
                f"{column_option('score', other)}{lower}. {OTHER_INTERFACES}",
            )


def _by_rank(rows: pl.DataFrame, faults: Faults) -> pl.DataFrame:
    """Return the records with their negated ranks as values.

    If there is no usable rank column, use the row order when it agrees with the scores, or else the values themselves
    when they look like ranks.
    """
    value, rank = pl.col("value"), pl.col("rank")

    def always(condition: pl.Expr) -> bool:
        return bool(rows.select(condition.fill_null(False).all()).item())

    if faults.role == "rank" and _differ(rows, "value"):
        return rows
    if faults.role == "score" and always(rank == rank.floor()) and _differ(rows, "rank"):
        return rows.with_columns(value=0.0 - rank)
    if always((value.diff().fill_null(0).fill_nan(0) <= 0).over("topic")):
        return rows.with_columns(value=-PLACE)
    if always((value == value.floor()) & value.min().over("topic").is_between(0, 1)):
        return rows.with_columns(value=0.0 - value)
    raise faults.refusal(None, "it has no ranks to be ordered by, and its rows are not in the order of its scores")


def _differ(rows: pl.DataFrame, column: str) -> bool:
    """Return True if the column varies within some topic, or if every topic has only one document."""
    lists = rows.group_by("topic").agg(size=pl.len(), distinct=pl.col(column).n_unique())
    return bool((lists["distinct"] > 1).any() or (lists["size"] == 1).all())
