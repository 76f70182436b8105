"""The lines of LETOR, SVMlight and RankLib: `label qid:TOPIC 1:value 2:value ... # document`.

The labels are the qrels, and each feature is a run. `NULL` means that the run does not list the document, while a
feature that a line leaves out has the value 0.
"""

import re

import numpy as np
import polars as pl

from metafuse.errors import quoted
from metafuse.io.records import Check, Faults, Role, gathered, merge_conflict, number, screened
from metafuse.io.sources import Block, Source

MAX_FEATURES, MAX_VALUES = 1000, 100_000_000
_START = re.compile(rb"(?:\xef\xbb\xbf)?(?:[ \t]*(?:#[^\r\n]*)?[\r\n])*+[ \t]*[^\s{\[]+[ \t]+qid:\S")
_NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_FEATURE = rf"\s+[^\s:#]+:(?:{_NUMBER}|(?i:null|[+-]?inf))"
_LINE = r"^\s*(?<text>\S+)\s+qid:(?<topic>[^\s#]+)(?<features>[^#]*)(?:#(?<comment>.*))?$"
_NAMED_ID = r"(?i)(?:\bdoc_?(?:id|no)\s*[=:]|^\s*doc(?:_?id)?\s+[=:]?)\s*(\S+)"
_NO_DOCUMENT = "no comment names the document, as on the other lines; the line may be truncated"


def is_letor(start: bytes) -> bool:
    return bool(_START.match(start))


def read_letor(file: Source, faults: Faults, *, qrels: bool) -> pl.DataFrame:
    role: Role = "label" if qrels else "score"
    lines = gathered((_lines(block, faults) for block in file.blocks()), role, faults)
    if lines["document"].is_null().all():
        lines = lines.with_columns(document=pl.int_range(1, pl.len() + 1).over("topic").cast(pl.String))
    lines = lines.with_columns(rank=number(pl.lit(None)))
    if qrels:
        return gathered([screened(lines.with_columns(value=number(pl.col("text"))), role, faults)], role, faults)
    if not lines["features"].str.contains(":", literal=True).any():
        raise faults.refusal(None, "it has labels but no features, so it can serve only as the qrels")
    faults.origin, faults.run_column = "feature", "run"
    named = faults.screen(lines, [Check("missing id", pl.col("document").is_null(), lambda _: _NO_DOCUMENT)])
    return gathered(_runs(named, faults), role, faults)


def _lines(block: Block, faults: Faults) -> pl.DataFrame:
    whole, comment, features = pl.col("whole"), pl.col("comment"), pl.col("features")
    rows = pl.DataFrame({"whole": block.text.decode().split("\n")}).with_row_index("line", block.first_line)
    rows = rows.filter(whole.str.contains(r"^\s*[^\s#]")).with_columns(whole.str.extract_groups(_LINE).struct.unnest())
    checks = [
        merge_conflict(whole.str.head(7)),
        Check(
            "truncated line",
            pl.col("topic").is_null(),
            lambda row: f"{quoted(row['whole'])} does not start with a label and qid:TOPIC; the line may be truncated",
        ),
        Check(
            "unreadable score",
            ~features.str.contains(rf"^(?:{_FEATURE})*\s*$"),
            lambda row: f"{quoted(_first_bad(row['features']))} is not a feature and its number, such as 3:0.5",
        ),
    ]
    document = pl.coalesce(comment.str.extract(_NAMED_ID), comment.str.extract(r"(\S+)"))
    return faults.screen(rows, checks).select("line", "topic", "text", "features", document=document)


def _first_bad(features: str) -> str:
    return next((each for each in features.split() if not re.fullmatch(_FEATURE, f" {each}")), features)


def _runs(lines: pl.DataFrame, faults: Faults) -> list[pl.DataFrame]:
    """Return the records of each feature."""
    columns: dict[str, np.ndarray] = {}
    for part in lines.select(pair=pl.col("features")).with_row_index("row").iter_slices(20_000):
        pairs = part.with_columns(pl.col("pair").str.extract_all(r"\S+")).explode("pair").drop_nulls()
        split = pl.col("pair").str.split_exact(":", 1).struct
        pairs = pairs.select("row", name=split[0], value=number(split[1]))
        for (name,), feature in pairs.partition_by("name", as_dict=True).items():
            if name not in columns:
                if len(columns) == MAX_FEATURES or (len(columns) + 1) * lines.height > MAX_VALUES:
                    raise faults.refusal(None, f"the limit is {MAX_FEATURES:,} features and {MAX_VALUES:,} values")
                columns[name] = np.zeros(lines.height)
            rows = feature["row"].to_numpy()
            if len(twice := rows[1:][rows[1:] == rows[:-1]]):
                raise faults.refusal(lines["line"][int(twice[0])], f"the feature {quoted(name)} is given twice")
            columns[name][rows] = feature["value"].to_numpy()
    common = lines.select("line", "topic", "document", "rank")
    names = sorted(columns, key=int) if all(map(str.isdecimal, columns)) else columns
    # Adding 0.0 turns -0.0 into 0.0.
    runs = (common.with_columns(run=pl.lit(name), value=pl.Series(columns[name] + 0.0)) for name in names)
    return [run.filter(pl.col("value").is_not_nan()) for run in runs]
