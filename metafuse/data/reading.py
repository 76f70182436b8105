"""Reading runs and qrels, and checking them against each other."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol, TypeAlias, Unpack

import attrs

from metafuse.components.parameters import ParameterError
from metafuse.data.doubts import check_order, copies_the_judgments, has_labels_as_scores
from metafuse.data.naming import Found, name_runs, passed_over
from metafuse.data.order import Order
from metafuse.data.tables import Qrels, Run, TopicTable
from metafuse.defaults import thread_count
from metafuse.errors import InputError, quoted, warn
from metafuse.io.formats import is_path, read_records
from metafuse.io.options import COLUMN_ROLES, Reading, ReadingOptions
from metafuse.io.sources import PathLike, Source, plain_name


class DataFrame(Protocol):
    """A polars or pandas data frame. This protocol avoids importing pandas only for its type."""

    @property
    def columns(self) -> Any: ...


TableSource: TypeAlias = PathLike | Mapping[Any, Mapping[Any, float]] | DataFrame
"""A file, `"-"` for standard input, `{topic: {document: value}}`, or a polars or pandas data frame."""
QrelsSource: TypeAlias = Qrels | TableSource
RunSource: TypeAlias = Run | TableSource
RunSources: TypeAlias = PathLike | Run | DataFrame | Mapping[str, RunSource] | Iterable[RunSource]
"""One run, a folder of runs, `{name: source}`, or a list of sources, folders and `"NAME=PATH"` strings."""


def read_qrels(source: QrelsSource, **options: Unpack[ReadingOptions]) -> Qrels:
    """Read relevance judgments.

    Args:
        source: A file, `"-"` for standard input, `{topic: {document: label}}`, or a polars or pandas data frame.
            A file may be TREC qrels, CSV or TSV with a header, JSON or Parquet, and may be compressed.
        **options: The reading options, which `read_runs` explains. Only `column` and `on_bad_line` affect qrels.

    Returns:
        The judgments. If `source` is already a `Qrels`, it is returned unchanged.

    Raises:
        InputError: If the source cannot be read, is empty, has a bad line, or seems to be a run.

    Example:
        >>> import metafuse as mf
        >>> mf.read_qrels({"q1": {"a": 0, "b": 2}}).to_dict()
        {'q1': {'b': 2, 'a': 0}}
    """
    qrels = load_qrels(source, Reading.of(options))
    warn(() if qrels is source else qrels.notes)
    return qrels


def read_run(source: RunSource, name: str | None = None, **options: Unpack[ReadingOptions]) -> Run:
    """Read one run.

    A run that seems to be upside down is refused when it is used, not here, because judgments may yet confirm its
    order. `Run.doubt` gives the reason.

    Args:
        source: A file, `"-"` for standard input, `{topic: {document: score}}`, a polars or pandas data frame, or a
            `Run`. `read_runs` lists the file formats.
        name: The run's name. The default is the file's name without a compression suffix, the name of a given `Run`,
            or else "run".
        **options: The reading options, which `read_runs` explains.

    Returns:
        The run, with the documents of each topic sorted best first.

    Raises:
        InputError: If the source cannot be read, is empty or has a bad line, or if an option is invalid.

    Example:
        >>> import metafuse as mf
        >>> mf.read_run({"q1": {"a": 0.9, "b": 0.2}}, "dense", distances=True).to_dict()
        {'q1': {'b': -0.2, 'a': -0.9}}
    """
    [run] = read_runs({name or run_name(source): source}, jobs=1, **options)
    return run


def read_runs(sources: RunSources, *, jobs: int | None = None, **options: Unpack[ReadingOptions]) -> list[Run]:
    """Read several runs.

    A file may be a TREC, MS MARCO or ColBERT run, CSV or TSV with a header, JSON or Parquet. It may be compressed with
    gzip, bzip2, xz or zstd. The format is detected from the content. Files in a folder that are clearly not runs are
    skipped with an `InputWarning`.

    Args:
        sources: One run, a folder, a `{name: source}` dict, or a list of sources, folders and `"NAME=PATH"` strings.
            A source is anything that `read_run` takes. By default, a run from a file is named after the file.
        jobs: The number of threads that read files. The default is one for each available core.
        **options: The reading options. The first three select runs by one name, a list of names, or True for all
            runs. A name may contain the wildcards `*` and `?`.

            - `distances`: Runs in which a lower score is better. Their scores are negated.
            - `by_rank`: Runs to order by their rank column instead of their scores. If a run has no ranks, the order
              of its rows is used, provided that it agrees with the scores.
            - `as_is`: Runs to accept even if they look wrong, for example upside down, padded with an extreme score,
              or copied from the judgments.
            - `column`: The names of a table's columns, where they are not recognised automatically. Give a dict such
              as `{"score": "bm25"}`, or one or more strings such as `"score=bm25"`. The roles are `topic`,
              `document`, `score`, `rank` and `label`. A role may have several names if the tables differ.
            - `on_bad_line`: `"error"`, the default, refuses an input that has a bad line. `"skip"` drops such lines
              and counts them in an `InputWarning`.

    Returns:
        The runs in the order given. The files of a folder are sorted by name.

    Raises:
        InputError: If a source cannot be read, is empty or has a bad line; if two runs have the same name; or if an
            option names a run or a column that does not exist.

    Example:
        >>> import metafuse as mf
        >>> sources = {"bm25": {"q1": {"a": 7.5, "b": 9.1}}, "dense": {"q1": {"a": 0.2, "b": 0.6}}}
        >>> for run in mf.read_runs(sources, distances="dense"):
        ...     print(run.name, run.to_dict())
        bm25 {'q1': {'b': 9.1, 'a': 7.5}}
        dense {'q1': {'a': -0.2, 'b': -0.6}}
    """
    _, runs, notes = _load(None, name_runs(sources), Reading.of(options), jobs)
    warn(notes)
    return runs


def read_inputs(
    qrels: QrelsSource, runs: RunSources, reading: Reading, jobs: int | None = None
) -> tuple[Qrels, list[Run]]:
    """Read qrels and runs that are about to be used, and refuse a run whose order is in doubt."""
    judged, loaded, notes = load_inputs(qrels, name_runs(runs, qrels), reading, jobs)
    warn(notes)
    return judged, loaded


def read_unjudged(runs: RunSources, reading: Reading, jobs: int | None = None) -> list[Run]:
    """Like `read_inputs`, for runs that are used without qrels."""
    _, loaded, notes = _load(None, name_runs(runs), reading, jobs)
    warn(notes)
    _check_found_runs(loaded)
    check_order(loaded)
    return loaded


def load_unjudged(source: Any, reading: Reading, name: str = "") -> Run:
    """Read and check one run for use without qrels. Its warnings are kept in its `notes` instead of being issued."""
    _, runs, _ = _load(None, {name or run_name(source): source}, reading, 1)
    check_order(runs)
    return runs[0]


def load_inputs(
    qrels: QrelsSource, named: Mapping[str, Any], reading: Reading, jobs: int | None
) -> tuple[Qrels, list[Run], list[str]]:
    """Like `read_inputs`, but return the warnings, for callers that display them in their own way."""
    judged, runs, notes = _load(qrels, named, reading, jobs)
    if judged is None:
        raise InputError("no qrels were given")
    copies = [run for run in runs if run.found and copies_the_judgments(run, judged)]
    if len(copies) < len(runs):
        notes += [passed_over(Path(run.source).parent, [f"{Path(run.source).name} (qrels)"]) for run in copies]
        runs = [run for run in runs if not any(run is copy for copy in copies)]
    _check_found_runs(runs)
    check_order(runs, judged)
    return judged, runs, notes


def run_name(source: Any) -> str:
    return source.name if isinstance(source, Run) else plain_name(source) if is_path(source) else "run"


def load_qrels(source: Any, reading: Reading) -> Qrels:
    if isinstance(source, Qrels):
        return source
    _check_place(source)
    rows, faults = read_records(
        source, "qrels", Reading(column=reading.column, on_bad_line=reading.on_bad_line), qrels=True
    )
    name = plain_name(source) if is_path(source) else "qrels"
    return Qrels.from_records(name, rows, source=faults.label, notes=faults.notes, named_columns=faults.named_columns)


def load_run(source: Any, name: str, reading: Reading) -> Run:
    own = reading.for_run(name)
    if isinstance(source, Run):
        return _read_again(source, name, own)
    _check_place(source)
    try:
        rows, faults = read_records(source, name, own, qrels=False)
    except InputError as error:
        if isinstance(source, Found):
            raise InputError(f"{str(error).rstrip('.')}. If it is not a run, move it out of the folder") from None
        raise
    order = Order.of(rows, "scores" if faults.role == "score" else "unnamed ranks" if faults.guessed else "ranks")
    return Run.from_records(
        name,
        rows,
        source=faults.label if is_path(source) or isinstance(source, Source) else "",
        notes=faults.notes,
        named_columns=faults.named_columns,
        tag=faults.tag,
        found=isinstance(source, Found),
        order=Order("ranks") if own.by_rank else order,
        distances=bool(own.distances),
        by_rank=bool(own.by_rank),
        as_is=bool(own.as_is),
    )


def _load(
    qrels: QrelsSource | None, named: Mapping[str, Any], reading: Reading, jobs: int | None
) -> tuple[Qrels | None, list[Run], list[str]]:
    reading.check_names(named)
    judged = None if qrels is None else load_qrels(qrels, reading)
    if len(named) == 1:
        runs = [load_run(source, name, reading) for name, source in named.items()]
    else:
        with ThreadPoolExecutor(thread_count(jobs)) as threads:
            runs = list(threads.map(lambda name: load_run(named[name], name, reading), named))
    tables: list[TopicTable] = [*runs] if judged is None else [judged, *runs]
    _check_columns_were_found(reading, tables, with_qrels=judged is not None)
    sources = [*named.values()] if judged is None else [qrels, *named.values()]
    # A `Run` or `Qrels` object already issued its warnings when it was first read.
    fresh = [table for table, source in zip(tables, sources, strict=True) if not isinstance(source, TopicTable)]
    return judged, runs, [note for table in fresh for note in table.notes]


def _read_again(run: Run, name: str, reading: Reading) -> Run:
    """Apply a name and the reading options to a run that has already been read."""
    if reading.by_rank and run.order.values == "scores":
        raise InputError(
            f"{run.label}: it is to be ordered by rank, but was already read by its scores; "
            f"read it with by_rank={shlex.quote(name)!r}"
        )
    run = attrs.evolve(
        run, name=name, as_is=run.as_is or bool(reading.as_is), by_rank=run.by_rank or bool(reading.by_rank)
    )
    return run.as_distances() if reading.distances else run


def _check_found_runs(runs: Sequence[Run]) -> None:
    for run in runs:
        if run.found and has_labels_as_scores(run):
            raise InputError(
                f"{run.label}: its scores look like relevance labels. If it holds judgments, move it out of the "
                f"folder; if it is a run, give --as-is {shlex.quote(run.name)}"
            )


def _check_place(source: Any) -> None:
    if isinstance(source, TopicTable):
        raise InputError(f"{source!r} is in the wrong place: the qrels come first, then the runs")


def _check_columns_were_found(reading: Reading, tables: Sequence[TopicTable], *, with_qrels: bool) -> None:
    """Refuse a column name that no input has. Otherwise a typo would silently select the default column."""
    found = {name for table in tables for _, name in table.named_columns}
    for role in COLUMN_ROLES:
        for name in Reading.column_names(reading, role):
            if name not in found and (with_qrels or role != "label"):
                raise ParameterError("column", f"no table has a column called {quoted(name)}")
