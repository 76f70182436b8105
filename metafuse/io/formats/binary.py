"""Parquet files and Excel workbooks. Both are read as frames, once their unpacked size is known to be safe."""

import contextlib
import io
import re
import zipfile
from collections.abc import Iterator

import attrs
import polars as pl

from metafuse.errors import InputError, quoted, some
from metafuse.io.columns import find_columns, find_role, is_header
from metafuse.io.formats.frames import read_frame
from metafuse.io.formats.nested import read_objects
from metafuse.io.formats.nesting import only_place
from metafuse.io.records import Faults
from metafuse.io.sources import ALWAYS_ALLOWED, MAX_EXPANSION, MAX_SIZE, Source

MAX_ROWS = 100_000_000
# Real runs take several bytes per row. A file with far fewer would exhaust memory before its rows were checked.
ROWS_ALWAYS_ALLOWED, MAX_ROWS_A_BYTE = 10_000_000, 1
MAX_CELLS = 100_000_000
_SAMPLED_ROWS, _ROWS_SEARCHED = 1000, 30
_LAST_CELL = re.compile(rb'<dimension ref="\w+:([A-Z]+)(\d+)"')


def is_parquet(start: bytes) -> bool:
    return start.startswith(b"PAR1") and b"\0" in start


def read_parquet(file: Source, faults: Faults, *, qrels: bool) -> pl.DataFrame:
    content = file.read()
    with _explaining("Parquet file", faults):
        table = pl.scan_parquet(io.BytesIO(content))
        size = table.select(pl.len()).collect().item()
        if size > MAX_ROWS:
            raise faults.refusal(None, f"holds more than the limit of {MAX_ROWS:,} rows")
        if size > max(ROWS_ALWAYS_ALLOWED, MAX_ROWS_A_BYTE * len(content)):
            limit = f"beyond {ROWS_ALWAYS_ALLOWED:,} rows, the limit is {MAX_ROWS_A_BYTE} row for each byte"
            raise faults.refusal(None, f"it holds {size:,} rows in {len(content):,} bytes, and {limit}")
        most = max(MAX_SIZE // 8, MAX_EXPANSION * len(content))
        if size > _SAMPLED_ROWS and size * _id_bytes(table, faults, qrels) > most:
            raise faults.refusal(None, f"its ids unpack to over {MAX_EXPANSION} times its size, which is the limit")
        return read_objects(table, faults, qrels=qrels)


def is_zip(start: bytes) -> bool:
    return start.startswith(b"PK\x03\x04")


def read_workbook(file: Source, faults: Faults, *, qrels: bool) -> pl.DataFrame:
    """Read the one sheet of an xlsx file that holds a run or qrels."""
    content, faults.unit = file.read(), "row"
    with _explaining("workbook", faults):
        _check_workbook(content, faults)
        # With skip_rows=0, empty rows at the top are kept, so that row numbers are those that Excel shows.
        heads = pl.read_excel(
            content,
            sheet_id=0,
            has_header=False,
            read_options={"n_rows": _ROWS_SEARCHED, "skip_rows": 0, "dtypes": "string"},
            drop_empty_rows=False,
            raise_if_empty=False,
        )
        headers = {name: _header_row(head, faults) for name, head in heads.items() if head.height}
        sheet = _the_sheet(headers, faults, qrels)
        row, _ = headers[sheet]
        table = pl.read_excel(
            content,
            sheet_name=sheet,
            read_options={"header_row": row},
            infer_schema_length=None,
            drop_empty_rows=False,
            drop_empty_cols=False,
            raise_if_empty=False,
        )
    table = table.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
    filled = table.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    table = table.filter(filled).select(pl.exclude(r"^__UNNAMED__\d+$"))
    # Of merged cells, only the first holds the topic.
    if (topic := find_role(table.columns, "topic", faults.reading)) is not None:
        table = table.with_columns(pl.nth(topic).forward_fill())
    return read_frame(table, faults, qrels=qrels, lines=filled.arg_true() + row + 2)


def _id_bytes(table: pl.LazyFrame, faults: Faults, qrels: bool) -> float:
    """Return the mean number of bytes that the topic and document ids take together in the first rows."""
    trial = Faults(faults.label, attrs.evolve(faults.reading, on_bad_line="skip"), faults.name)
    head = read_objects(table.head(_SAMPLED_ROWS), trial, qrels=qrels)
    return sum(int(head[name].str.len_bytes().sum()) for name in ("topic", "document")) / _SAMPLED_ROWS


def _check_workbook(content: bytes, faults: Faults) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise faults.refusal(None, "this is an archive of files, and not an xlsx workbook; unpack it")
        most = min(MAX_SIZE, max(ALWAYS_ALLOWED, MAX_EXPANSION * len(content)))
        if sum(each.file_size for each in archive.infolist()) > most:
            raise faults.refusal(None, f"it unpacks to more than the limit of {most >> 20:,} MiB")
        for name in (each for each in archive.namelist() if each.startswith("xl/worksheets/")):
            with archive.open(name) as sheet:
                last = _LAST_CELL.search(sheet.read(1 << 12))
            # A sheet is held as a full grid, so one stray cell in a far corner would exhaust memory.
            if last and _column_number(last[1]) * int(last[2]) > MAX_CELLS:
                corner = (last[1] + last[2]).decode()
                raise faults.refusal(None, f"a sheet reaches to {corner}, past the limit of {MAX_CELLS:,} cells")


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def _header_row(head: pl.DataFrame, faults: Faults) -> tuple[int, list[str]]:
    """Return the index and the cells of a sheet's header. If no row has usual names, it is the first full row."""
    rows = [[cell.strip() for cell in row if cell] for row in head.iter_rows()]
    return max(enumerate(rows), key=lambda each: (is_header(each[1], faults.reading), len(each[1]), -each[0]))


def _the_sheet(headers: dict[str, tuple[int, list[str]]], faults: Faults, qrels: bool) -> str:
    usable = []
    for name, (_, header) in headers.items():
        with contextlib.suppress(InputError):
            find_columns(header, Faults(faults.label, faults.reading), qrels=qrels)
            usable.append(name)
    if not headers:
        raise faults.refusal(None, "empty: no sheet has any cells")
    tables = usable or [name for name, (_, header) in headers.items() if is_header(header, faults.reading)][:1]
    if sheet := only_place(tables or list(headers)[:1], qrels=qrels):
        return sheet
    raise faults.refusal(None, f"several sheets could be meant: {some(map(quoted, usable))}; save one as its own file")


@contextlib.contextmanager
def _explaining(kind: str, faults: Faults) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (Exception, pl.exceptions.PanicException) as error:  # polars, fastexcel and zipfile each have their own
        raise faults.refusal(None, f"the {kind} is corrupt or cut short ({error})") from None
