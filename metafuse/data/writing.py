"""Writing runs and qrels as TREC text, JSON or Parquet."""

import io
import json
import re
from pathlib import Path
from typing import IO, TYPE_CHECKING, Literal, TypeAlias, get_args

import numpy as np
import polars as pl

from metafuse.data.atomic import atomic_output
from metafuse.data.sources import MAX_LINE, PathLike, plain_name
from metafuse.errors import InputError, quoted, unknown

if TYPE_CHECKING:
    from metafuse.data.tables import Table

Format: TypeAlias = Literal["trec", "json", "parquet"]

_BY_SUFFIX: dict[str, Format] = {".json": "json", ".parquet": "parquet", ".parq": "parquet", ".pq": "parquet"}
_BREAKS_A_FIELD = r"[ \t\n\r\x0b\x0c\x00]"
# At the start of a line or a file these would read as a comment, a conflict marker or another format.
_BREAKS_A_LINE = r"""^(?:#|\x{feff}|\{["}]|\{$|\[[\[{"\]]|\[$|(?:<{7}|={7}|>{7}|\|{7})$)"""


def write_table(table: "Table", path: PathLike, format: Format | None) -> None:
    format = format or _BY_SUFFIX.get(Path(plain_name(path)).suffix.lower(), "trec")
    if format not in get_args(Format):
        raise InputError(unknown("format", format, get_args(Format)))
    if format == "trec" and plain_name(path).lower().endswith(".csv"):
        raise InputError(f"{path}: CSV is not written; name it .run for TREC text, .json or .parquet")
    if format == "trec":
        _check_ids(table, path)
    with atomic_output(path) as file:
        if format == "json":
            file.write(_as_json(table).encode() + b"\n")
        elif format == "parquet":
            # By way of memory, because polars would bypass the compression and hide the cause of a failed write.
            table.to_polars().write_parquet(content := io.BytesIO())
            file.write(content.getbuffer())
        else:
            _write_trec(table, file)


def _as_json(table: "Table") -> str:
    text = json.dumps(table.to_dict())
    if np.isfinite(table.values).all():
        return text
    # JSON has no word for infinity, but 1e999 is a valid number that readers take for it. Ids are left alone.
    return re.sub(r'("(?:[^"\\]|\\.)*")|Infinity', lambda match: match[1] or "1e999", text)


def _check_ids(table: "Table", path: PathLike) -> None:
    topics = pl.Series(table.topics, dtype=pl.String)
    for kind, ids, pattern in [
        ("topic", topics, f"{_BREAKS_A_FIELD}|{_BREAKS_A_LINE}"),
        ("document", table.documents, _BREAKS_A_FIELD),
    ]:
        unsafe = ids.filter(ids.str.contains(pattern) | (ids.str.len_bytes() > MAX_LINE // 4))
        if len(unsafe):
            raise InputError(
                f"{path}: the {kind} id {quoted(unsafe[0])} would not read back from a TREC line; "
                "write a .json or .parquet file instead"
            )


def _write_trec(table: "Table", file: IO[bytes]) -> None:
    rows = table.to_polars()
    if table.value_column == "score":
        rank = pl.int_range(1, pl.len() + 1).over("query_id")
        tag = re.sub(r"[\s\0]+", "_", table.name) or "metafuse"
        rows = rows.select("query_id", pl.lit("Q0"), "doc_id", rank.alias("rank"), "score", tag=pl.lit(tag))
    else:
        rows = rows.select("query_id", pl.lit("0"), "doc_id", "relevance")
    for part in rows.iter_slices(250_000):
        file.write(part.write_csv(separator=" ", include_header=False, quote_style="never").encode())
