"""Reading a file or a Python object into records. A file's format is detected from its content."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from metafuse.errors import InputError
from metafuse.io.cells import find_header, likely_header
from metafuse.io.columns import is_header
from metafuse.io.formats.binary import is_parquet, is_zip, read_parquet, read_workbook
from metafuse.io.formats.delimited import read_spreadsheet
from metafuse.io.formats.json_files import is_json, read_json
from metafuse.io.formats.letor import is_letor, read_letor
from metafuse.io.formats.nested import read_objects
from metafuse.io.formats.trec import read_trec
from metafuse.io.options import Reading
from metafuse.io.records import Faults, without_repeats
from metafuse.io.runs import RunRecords, runs_in
from metafuse.io.sources import Block, PathLike, Source

FORMATS = [(is_parquet, read_parquet), (is_zip, read_workbook), (is_json, read_json), (is_letor, read_letor)]
"""For each format, a test of a file's first bytes and a reader. Any other file is read as lines of text."""
_JSON_BELOW_TEXT = re.compile(rb'(?:```|//|#).*\n\s*(?:\[\s*)?\{\s*"')
_OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def is_plain_text(file: Source) -> bool:
    return not any(recognises(file.start) for recognises, _ in FORMATS)


def qrels_records(source: Any, reading: Reading) -> tuple[pl.DataFrame, Faults]:
    """Read qrels from any source. Return their records, and the `Faults` that describes the input."""
    options = Reading(column=reading.column, labels=reading.labels, on_bad_line=reading.on_bad_line)
    rows, faults = _records(source, "qrels", options, qrels=True)
    return without_repeats(rows, "label", faults), faults


def run_records(source: Any, name: str, reading: Reading) -> tuple[list[RunRecords], Faults]:
    """Like `qrels_records`, for a source that holds one run or several."""
    rows, faults = _records(source, name, reading.for_run(name), qrels=False)
    return runs_in(rows, faults, reading), faults


def text_records(blocks: Iterator[Block], faults: Faults, *, qrels: bool) -> pl.DataFrame:
    """Read lines of text as a table if they have a header, and as a TREC file otherwise."""
    first = next(blocks, Block(1, b""))
    if _JSON_BELOW_TEXT.match(first.text):
        raise faults.refusal(1, "this line is not JSON, though JSON follows; remove it")
    blocks = itertools.chain([first], blocks)
    if header := find_header(first, lambda cells: is_header(cells, faults.reading)):
        return read_spreadsheet(header, blocks, faults, qrels=qrels)
    try:
        return read_trec(blocks, faults, qrels=qrels)
    except InputError:
        if header := likely_header(first):  # this raises a better error, which lists the unknown columns
            read_spreadsheet(header, [first], faults, qrels=qrels)
        if all(line.count(b"|") >= 2 for line in first.text.strip().split(b"\n", 2)[:2]):
            header_line = "qid|docno|label" if qrels else "qid|docno|score"
            raise faults.refusal(1, f"a table needs a header that names its columns, such as {header_line}") from None
        raise


def letor_parts(folder: PathLike) -> list[Path]:
    """Return a folder's LETOR files. They are the parts of one data set, each with its own topics."""
    parts = []
    for path in sorted(Path(folder).iterdir()):
        if path.is_file() and not path.name.startswith("."):
            with contextlib.suppress(InputError), Source(path) as file:
                parts += [path] if is_letor(file.start) else []
    return parts


def _records(source: Any, name: str, reading: Reading, *, qrels: bool) -> tuple[pl.DataFrame, Faults]:
    if not is_path(source) and not isinstance(source, Source):
        faults = Faults(name, reading, name)
        return read_objects(source, faults, qrels=qrels), faults
    if is_path(source) and os.path.isdir(source) and (paths := letor_parts(source)):  # noqa: PTH112
        faults, parts = Faults(os.fspath(source), reading, name), []
        for path in paths:
            with Source(path) as file:
                faults.label = file.label
                parts.append(read_letor(file, faults, qrels=qrels))
        faults.label, faults.unit = os.fspath(source), None
        return pl.concat(parts), faults
    with source if isinstance(source, Source) else Source(source) as file:
        faults = Faults(file.label, reading, name)
        if file.start.startswith((b"\x1f\x8b", b"\xfd7zXZ")) or file.start[257:262] == b"ustar":
            raise faults.refusal(None, "this is an archive of files; unpack it")
        if file.start.startswith(_OLD_WORKBOOK):
            raise faults.refusal(None, "this is an xls workbook, or has a password; save it as xlsx or CSV")
        for recognises, read in FORMATS:
            if recognises(file.start):
                return read(file, faults, qrels=qrels), faults
        return text_records(file.blocks(), faults, qrels=qrels), faults
