"""Writing runs and qrels as TREC text, JSON, JSON Lines or Parquet."""

import io
import json
import re
from pathlib import Path
from typing import IO, Literal, TypeAlias, get_args

import polars as pl

from metafuse.arrays import bounds_of, places_in
from metafuse.errors import InputError, quoted, unknown
from metafuse.io.output import atomic_output
from metafuse.io.sources import MAX_LINE, PathLike, plain_name

Format: TypeAlias = Literal["trec", "json", "jsonl", "parquet"]
_BY_SUFFIX: dict[str, Format] = {
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".parq": "parquet",
    ".pq": "parquet",
}
_BREAKS_A_FIELD = r"[ \t\n\r\x0b\x0c\x00]"
# A line or file that starts with one of these would be read back as a comment, a conflict marker or another format.
_BREAKS_A_LINE = r"""^(?:#|\x{feff}|\{["}]|\{$|\[[\[{"\]]|\[$|(?:<{7}|={7}|>{7}|\|{7})$)"""


def write_table(rows: pl.DataFrame, name: str, path: PathLike, format: Format | None) -> None:
    """Write the columns `query_id`, `doc_id`, and `score` or `relevance`. A TREC run gets `name` as its tag."""
    format = format or _BY_SUFFIX.get(Path(plain_name(path)).suffix.lower(), "trec")
    if format not in get_args(Format):
        raise InputError(unknown("format", format, get_args(Format)))
    if format == "trec" and plain_name(path).lower().endswith((".csv", ".xlsx")):
        raise InputError(f"{path}: CSV and xlsx are not written; name it .run for TREC text, .json, .jsonl or .parquet")
    if format == "trec":
        _check_ids(rows, path)
    with atomic_output(path) as file:
        if format == "json":
            file.write(_as_json(rows).encode() + b"\n")
        elif format == "jsonl":
            _write_json_lines(rows, file)
        elif format == "parquet":
            # ranx looks for `q_id` and `score`, and ir_measures for `query_id` and `relevance`.
            rows = rows.with_columns(q_id="query_id", score=rows.to_series(2))
            # Write to memory first. Given the file, polars would bypass the compression and hide why a write failed.
            rows.write_parquet(content := io.BytesIO())
            file.write(content.getbuffer())
        else:
            _write_trec(rows, name, file)


def _as_json(rows: pl.DataFrame) -> str:
    topics = rows.group_by("query_id", maintain_order=True).agg(pl.all()).iter_rows()
    text = json.dumps({topic: dict(zip(documents, values, strict=True)) for topic, documents, values in topics})
    if rows.to_series(2).is_finite().all():
        return text
    # JSON has no infinity, but 1e999 is a valid number that parsers read as infinity. The pattern skips strings, so
    # that ids are not changed.
    return re.sub(r'("(?:[^"\\]|\\.)*")|Infinity', lambda match: match[1] or "1e999", text)


def _write_json_lines(rows: pl.DataFrame, file: IO[bytes]) -> None:
    name = rows.columns[2]
    ids, value = pl.struct("query_id", "doc_id").struct.json_encode(), pl.col(name).cast(pl.String)
    line = pl.concat_str(ids.str.head(-1), pl.lit(f',"{name}":'), value.str.replace("inf", "1e999"), pl.lit("}\n"))
    for part in rows.iter_slices(250_000):
        file.write(part.select(line.str.join()).item().encode())


def _check_ids(rows: pl.DataFrame, path: PathLike) -> None:
    topics = rows["query_id"].rle().struct.field("value")
    for kind, ids, pattern in [
        ("topic", topics, f"{_BREAKS_A_FIELD}|{_BREAKS_A_LINE}"),
        ("document", rows["doc_id"], _BREAKS_A_FIELD),
    ]:
        unsafe = ids.filter(ids.str.contains(pattern) | (ids.str.len_bytes() > MAX_LINE // 4))
        if len(unsafe):
            raise InputError(
                f"{path}: the {kind} id {quoted(unsafe[0])} would not read back from a TREC line; "
                "write a .json or .parquet file instead"
            )


def _write_trec(rows: pl.DataFrame, name: str, file: IO[bytes]) -> None:
    if "score" in rows.columns:
        rank = pl.Series(places_in(bounds_of(rows["query_id"].rle().struct.field("len").to_numpy())) + 1)
        tag = re.sub(r"[\s\0]+", "_", name) or "metafuse"
        rows = rows.select("query_id", pl.lit("Q0"), "doc_id", rank.alias("rank"), "score", tag=pl.lit(tag))
    else:
        rows = rows.select("query_id", pl.lit("0"), "doc_id", "relevance")
    for part in rows.iter_slices(250_000):
        file.write(part.write_csv(separator=" ", include_header=False, quote_style="never").encode())
