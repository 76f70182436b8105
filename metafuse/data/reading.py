"""Reading runs and qrels from wherever they are. A file's format is told from its content."""

import itertools
import os
import re
from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import attrs
import polars as pl

from metafuse.data.columns import is_header
from metafuse.data.delimited import find_header
from metafuse.data.faults import Faults, OnBadLine
from metafuse.data.frames import read_frame, read_parquet
from metafuse.data.nested import read_json, read_nested
from metafuse.data.sources import STANDARD_INPUT, Block, PathLike, Source, plain_name
from metafuse.data.spreadsheet import read_spreadsheet
from metafuse.data.tables import Qrels, Run
from metafuse.data.trec import read_trec
from metafuse.errors import InputError, counted, quoted, unknown, warn
from metafuse.threads import thread_count

_JSON = re.compile(rb'(?:\xef\xbb\xbf)?\s*(?:\{\s*["}]|\[\s*[\[{"\]])')


def read_qrels(source: Any, *, on_bad_line: OnBadLine = "error") -> Qrels:
    """Qrels from a file, standard input (`"-"`), a nested dict, or a polars or pandas frame."""
    if isinstance(source, Qrels):
        return source
    qrels = load_qrels(source, on_bad_line)
    warn(qrels.notes)
    return qrels


def read_run(source: Any, name: str | None = None, *, on_bad_line: OnBadLine = "error", distances: bool = False) -> Run:
    """A run from any source that `read_qrels` takes. With `distances`, a lower score is the better one."""
    run = load_run(source, name, on_bad_line, distances)
    if not isinstance(source, Run):
        warn(run.notes)
    return run


def read_runs(
    sources: Any,
    *,
    on_bad_line: OnBadLine = "error",
    distances: Collection[str] = (),
    jobs: int | None = None,
) -> list[Run]:
    """Runs from a folder, a `{name: source}` dict, or a list of sources, folders and `"NAME=PATH"` strings."""
    named = name_runs(sources)
    runs = load_runs(named, on_bad_line, distances, jobs)
    warn(note for run in runs if not isinstance(named[run.name], Run) for note in run.notes)
    return runs


def read_inputs(
    qrels: Any, runs: Any, on_bad_line: OnBadLine, distances: Collection[str], jobs: int | None
) -> tuple[Qrels, list[Run]]:
    named = name_runs(runs)
    if qrels == STANDARD_INPUT and STANDARD_INPUT in named.values():
        raise InputError("standard input can be read only once")
    return read_qrels(qrels, on_bad_line=on_bad_line), read_runs(
        named, on_bad_line=on_bad_line, distances=distances, jobs=jobs
    )


def load_qrels(source: Any, on_bad_line: OnBadLine) -> Qrels:
    """As `read_qrels`, for callers that show the notes themselves."""
    rows, faults = _entries(source, "qrels", on_bad_line, qrels=True)
    name = plain_name(source) if _is_path(source) else "qrels"
    return Qrels.from_entries(name, rows, source=faults.label, notes=faults.notes)


def load_run(source: Any, name: str | None, on_bad_line: OnBadLine, distances: bool) -> Run:
    if isinstance(source, Run):
        run = source if name in (None, source.name) else attrs.evolve(source, name=str(name))
        return run.as_distances() if distances else run
    name = name or (plain_name(source) if _is_path(source) else "run")
    rows, faults = _entries(source, name, on_bad_line, qrels=False, distances=distances)
    _remark_on_rising_scores(rows, name, faults, distances)
    return Run.from_entries(
        name, rows, source=faults.label if _is_path(source) else "", notes=faults.notes, distances=distances
    )


def load_runs(
    named: Mapping[str, Any], on_bad_line: OnBadLine, distances: Collection[str], jobs: int | None
) -> list[Run]:
    distances = [distances] if isinstance(distances, str) else distances
    for name in distances:
        if name not in named:
            raise InputError(f"distances: {unknown('run', name, named)}")
    with ThreadPoolExecutor(thread_count(jobs)) as threads:
        return list(threads.map(lambda name: load_run(named[name], name, on_bad_line, name in distances), named))


def name_runs(sources: Any) -> dict[str, Any]:
    """Each run's source under its name, with folders opened; nothing is read yet."""
    if isinstance(sources, Mapping):
        pairs = [(str(name), source) for name, source in sources.items()]
    else:
        alone = _is_path(sources) or isinstance(sources, Run) or hasattr(sources, "columns")
        listed = [sources] if alone else sources
        pairs = [pair for place, source in enumerate(listed, 1) for pair in _named(source, place)]
    named: dict[str, Any] = {}
    for name, source in pairs:
        if name in named:
            raise name_clash(name, named[name], source)
        named[name] = source
    if not named:
        raise InputError("no runs were given")
    if sum(isinstance(source, str) and source == STANDARD_INPUT for source in named.values()) > 1:
        raise InputError("standard input can be read only once")
    return named


def name_clash(name: str, *sources: Any) -> InputError:
    both = " and ".join(str(getattr(each, "label", each)) for each in sources)
    return InputError(f"two runs have the name {quoted(name)}: {both}; name one with NAME=PATH")


def is_nameless(source: Any) -> bool:
    if isinstance(source, Run):
        return source.name == "run" and not source.source
    return not _is_path(source)


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _named(source: Any, place: int) -> Iterable[tuple[str, Any]]:
    if not _is_path(source):
        return [(f"run{place}" if is_nameless(source) else source.name, source)]
    if os.path.isdir(source):  # noqa: PTH112, as pathlib raises on a name that is too long
        return [(plain_name(file), file) for file in files_in(source)]
    if isinstance(source, str) and not os.path.lexists(source):
        # Both sides may hold `=`, as in `k1=0.9=runs/k1=0.9.run`: the path is the longest tail that exists.
        splits = [(source[: m.start()], source[m.end() :]) for m in re.finditer("=", source) if m.start()]
        for name, path in splits:
            if path == STANDARD_INPUT or os.path.lexists(path):
                return [(name, path)]
    return [(plain_name(source), source)]


def files_in(folder: PathLike) -> list[Path]:
    files = sorted(path for path in Path(folder).iterdir() if not path.is_dir() and not path.name.startswith("."))
    if not files:
        raise InputError(f"{folder}: this folder holds no files")
    return files


def _entries(
    source: Any, name: str, on_bad_line: OnBadLine, *, qrels: bool, distances: bool = False
) -> tuple[pl.DataFrame, Faults]:
    if _is_path(source) or isinstance(source, Source):
        with source if isinstance(source, Source) else Source(source) as file:
            faults = Faults(file.label, on_bad_line, distances)
            return _file_entries(file, faults, qrels), faults
    faults = Faults(name, on_bad_line, distances)
    if isinstance(source, pl.LazyFrame) or hasattr(source, "columns"):
        return read_frame(source, faults, qrels=qrels), faults
    if isinstance(source, Run | Qrels):
        raise InputError(f"{source!r} is in the wrong place: the qrels come first, then the runs")
    return read_nested(source, faults, qrels=qrels), faults


def _file_entries(file: Source, faults: Faults, qrels: bool) -> pl.DataFrame:
    if file.start.startswith(b"PAR1") and b"\0" in file.start:
        return read_parquet(file.read(), faults, qrels=qrels)
    if file.start.startswith((b"PK\x03\x04", b"\x1f\x8b", b"\xfd7zXZ")) or file.start[257:262] == b"ustar":
        raise faults.refusal(None, "this is a workbook or an archive of files; unpack it, or save it as CSV")
    if _JSON.match(file.start):
        return read_json(file.text(), faults, qrels=qrels)
    rest = file.blocks()
    first = next(rest, Block(1, b""))
    blocks = itertools.chain([first], rest)
    if header := find_header(first, is_header):
        return read_spreadsheet(header, blocks, faults, qrels=qrels)
    return read_trec(blocks, faults, qrels=qrels)


def _remark_on_rising_scores(rows: pl.DataFrame, name: str, faults: Faults, distances: bool) -> None:
    same_topic = pl.col("topic") == pl.col("topic").shift()
    if rows.select(same_topic.sum() * 2 < pl.len()).item():  # the topics are interleaved
        rows = rows.sort("topic", "rank")
    slope = (pl.col("rank").diff() * pl.col("value").diff()).fill_nan(0)
    rising, falling = rows.select(up=(same_topic & (slope > 0)).sum(), down=(same_topic & (slope < 0)).sum()).row(0)
    if rising > 3 * falling:
        count = f"{rising:,} of {counted(rising + falling, 'step')}"
        faults.remarks.append(
            f"it is declared to hold distances, but its scores fall with its ranks in {count}"
            if distances
            else f"its scores rise with its ranks in {count}, so it is read upside down. If they are "
            f"distances, say so with --distances {quoted(name)} (distances in a scenario or in Python)"
        )
