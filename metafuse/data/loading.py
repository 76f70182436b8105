"""Loading the qrels and runs of a command, and checking them against each other and against the options."""

import contextlib
import os
import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence, Sized
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import attrs

from metafuse.arrays import are_whole
from metafuse.components.parameters import ParameterError
from metafuse.data.doubts import (
    QRELS_NAME,
    SWAPPED,
    check_not_swapped,
    check_order,
    copies_the_judgments,
    has_labels_as_scores,
)
from metafuse.data.filtering import filtered, finds_itself
from metafuse.data.naming import Found, holds_one_run, name_runs, passed_over
from metafuse.data.order import Order, Values
from metafuse.data.tables import Qrels, Run, TopicTable
from metafuse.defaults import thread_count
from metafuse.errors import InputError, counted, quoted, some, warn
from metafuse.io.formats import is_path, qrels_records, run_records
from metafuse.io.options import COLUMN_ROLES, ModelReading, Reading
from metafuse.io.records import SKIP_ADVICE, Faults
from metafuse.io.sources import PathLike, Source, plain_name

_RANKS_FROM: dict[str, Values] = {"unnamed column": "unnamed ranks", "list": "places"}


class DataFrame(Protocol):
    """A polars or pandas data frame. This protocol avoids importing pandas only for its type."""

    @property
    def columns(self) -> Any: ...


TableSource: TypeAlias = PathLike | Mapping[Any, Any] | Iterable[Any] | DataFrame
"""A file, `"-"` for standard input, a dict by topic, a list of records, or a polars or pandas data frame."""
QrelsSource: TypeAlias = Qrels | TableSource
RunSource: TypeAlias = Run | TableSource
RunSources: TypeAlias = PathLike | Run | DataFrame | Mapping[str, RunSource] | Iterable[RunSource]
"""One run, a folder of runs, `{name: source}`, or a list of sources, folders and `"NAME=PATH"` strings."""


def read_inputs(
    qrels: QrelsSource, runs: RunSources, reading: Reading, jobs: int | None = None
) -> tuple[Qrels, list[Run]]:
    """Read qrels and runs that are about to be used, and refuse a run whose order is in doubt."""
    judged, loaded, notes = load_inputs(qrels, name_runs(runs, qrels), reading, jobs)
    warn(notes)
    return judged, loaded


def read_unjudged(runs: RunSources, reading: Reading, jobs: int | None = None) -> list[Run]:
    """Like `read_inputs`, for runs that are used without qrels."""
    _, loaded, notes = load_all(None, name_runs(runs), reading, jobs)
    warn(notes)
    _check_found_runs(loaded, reading)
    check_order(loaded)
    return loaded


def load_unjudged(source: Any, reading: Reading, name: str = "") -> Run:
    """Read and check one run for use without qrels. Its warnings are kept in its `notes` instead of being issued."""
    _, runs, _ = load_all(None, {name or run_name(source): source}, reading, 1)
    check_order(runs)
    return only_run(runs)


def load_inputs(
    qrels: QrelsSource, named: Mapping[str, Any], reading: Reading, jobs: int | None, skip: Collection[str] = ()
) -> tuple[Qrels, list[Run], list[str]]:
    """Like `read_inputs`, but return the warnings instead of issuing them, and leave out the runs in `skip`."""
    judged, runs, notes = load_all(qrels, named, reading, jobs, skip)
    if judged is None:
        raise InputError("no qrels were given")
    copies = [run for run in runs if run.found and copies_the_judgments(run, judged)]
    if len(copies) < len(runs):
        notes += [passed_over(Path(run.source).parent, [f"{Path(run.source).name} (qrels)"]) for run in copies]
        runs = [run for run in runs if not any(run is copy for copy in copies)]
    _check_found_runs(runs, reading)
    for run in runs:
        check_not_swapped(judged, run)
    check_order(runs, judged)
    return judged, runs, notes


def only_run(runs: Sequence[Run]) -> Run:
    if len(runs) > 1:
        names = some(quoted(run.name) for run in runs)
        raise InputError(
            f"{runs[0].source or 'the source'}: it holds {counted(len(runs), 'run')} ({names}), and one is needed "
            "here. In Python, read them with read_runs"
        )
    return runs[0]


def run_names(named: Mapping[str, Any], reading: Reading) -> dict[str, str]:
    """Return the name of each run, with that of its source. Only files that may hold several runs are read."""
    pairs = []
    for name, source in named.items():
        own = [name]
        if not holds_one_run(source, reading):
            with contextlib.suppress(InputError):  # the error is reported when the runs are loaded
                own = [part.name or name for part in run_records(source, name, reading)[0]]
        pairs += [(each, name) for each in own]
    return dict(zip(_distinct(pairs), (source for _, source in pairs), strict=True))


def run_name(source: Any) -> str:
    return source.name if isinstance(source, Run) else plain_name(source) if is_path(source) else "run"


def _file_of(source: Any, faults: Faults) -> str:
    """Return the name of the file that was read, or "" for a Python object."""
    return faults.label if is_path(source) or isinstance(source, Source) else ""


def load_qrels(source: Any, reading: Reading) -> Qrels:
    if isinstance(source, Qrels):
        return source
    _check_place(source)
    rows, faults = qrels_records(source, reading)
    name = plain_name(source) if is_path(source) else "qrels"
    file = _file_of(source, faults)
    return Qrels.from_records(name, rows, source=file, notes=faults.notes, named_columns=faults.named_columns)


def load_runs(source: Any, name: str, reading: Reading) -> list[Run]:
    """Read the runs of one source, without the checks and changes that need the other inputs."""
    if isinstance(source, Run):
        return [_read_again(source, name, reading.for_run(name))]
    _check_place(source)
    try:
        parts, faults = run_records(source, name, reading)
    except InputError as error:
        if isinstance(source, Found):
            raise InputError(f"{str(error).rstrip('.')}. If it is not a run, move it out of the folder") from None
        raise
    runs: list[Run] = []
    for part in parts:
        values = "scores" if part.role == "score" else _RANKS_FROM.get(faults.origin, "ranks")
        # The rows of a LETOR file are in no feature's order, so they are no evidence.
        has_evidence = faults.origin != "feature" and not part.reading.by_rank
        runs.append(
            Run.from_records(
                part.name or name,
                part.rows,
                source=_file_of(source, faults),
                notes=() if runs else faults.notes,
                named_columns=faults.named_columns,
                tag=faults.tag,
                found=isinstance(source, Found) and faults.origin != "feature",
                is_part=part.name is not None,
                is_feature=faults.origin == "feature",
                order=Order.of(part.rows, values) if has_evidence else Order(values),
                distances=bool(part.reading.distances),
                by_rank=bool(part.reading.by_rank),
                as_is=bool(part.reading.as_is),
            )
        )
    return runs


def load_all(
    qrels: QrelsSource | None, named: Mapping[str, Any], reading: Reading, jobs: int | None, skip: Collection[str] = ()
) -> tuple[Qrels | None, list[Run], list[str]]:
    wanted, unread = reading.runs if isinstance(reading, ModelReading) else (), list[str]()
    if wanted and set(wanted) <= set(named):
        unread, named = [name for name in named if name not in wanted], {name: named[name] for name in wanted}
    try:
        judged = None if qrels is None else load_qrels(qrels, reading)
        with ThreadPoolExecutor(thread_count(jobs)) as threads:
            each = map if len(named) == 1 else threads.map
            loaded = dict(zip(named, each(lambda name: load_runs(named[name], name, reading), named), strict=True))
    except InputError as error:
        if any(_would_read_swapped(qrels, source, reading) for source in list(named.values())[:2]):
            raise InputError(f"{str(error).replace(f'. {SKIP_ADVICE}', '').rstrip('.')}. {SWAPPED}") from None
        raise
    # A `Run` or `Qrels` object already issued its warnings when it was first read.
    notes = [] if judged is None or judged is qrels else list(judged.notes)
    notes += [note for name in named if not isinstance(named[name], Run) for note in loaded[name][0].notes]
    pairs = [(run, name) for name in named for run in loaded[name]]
    names = _distinct([(run.name, source) for run, source in pairs])
    runs = [attrs.evolve(run, name=name) for name, (run, _) in zip(names, pairs, strict=True) if name not in skip]
    if wanted:
        runs = _pick(runs, wanted, unread, notes)
    reading.check_names(dict.fromkeys([*named, *names, *(run.name for run, _ in pairs)]))
    roles = [role for role in COLUMN_ROLES if judged is not None or role != "label"]
    check_columns_were_found(reading, [*runs] if judged is None else [judged, *runs], roles)
    runs, more = filtered(runs, judged, reading)
    return judged, runs, [*notes, *more, *filter(None, (finds_itself(run, judged) for run in runs))]


def _distinct(pairs: list[tuple[str, str]]) -> list[str]:
    """Given each run's name and its source's, return the names, with the source's in front of those that clash."""
    uses = Counter(name for name, _ in pairs)
    return [name if uses[name] == 1 or name == source else f"{source}/{name}" for name, source in pairs]


def _pick(runs: list[Run], wanted: Sequence[str], unread: list[str], notes: list[str]) -> list[Run]:
    """Return a model's runs in the model's order, and add a warning about any others to `notes`."""
    named = {run.name: run for run in runs}
    extra = [*unread, *(name for name in named if name not in wanted)]
    if missing := [name for name in wanted if name not in named]:
        given = f"; it does not know {some(map(quoted, extra))}" if extra else ""
        raise InputError(
            f"the model needs {counted(len(missing), 'more run')}: {some(map(quoted, missing), 20)}{given}. "
            "Runs are found by name; to give a file another name, write NAME=PATH"
        )
    notes += [f"not in the model, and left out: {some(extra)}"] if extra else []
    return [named[name] for name in wanted]


def _would_read_swapped(qrels: Any, run: Any, reading: Reading) -> bool:
    """Return True if the qrels can be read as a run, and the run as qrels."""
    # Pipes and iterators can be read only once.
    again = (os.path.isfile(each) if is_path(each) else isinstance(each, Sized) for each in (qrels, run))  # noqa: PTH113
    if not all(again) or isinstance(run, Found) or (is_path(qrels) and is_path(run) and qrels == run):
        return False
    try:
        judged = load_qrels(run, reading)
        check_not_swapped(judged, load_runs(qrels, run_name(qrels), reading)[0])
    except InputError:
        return False
    # Any run can be read as fractional labels, so that alone is no reason to suspect a swap.
    return are_whole(judged.values) or bool(QRELS_NAME.search(run_name(run).lower()))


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


def _check_found_runs(runs: Sequence[Run], reading: Reading) -> None:
    known = reading.runs if isinstance(reading, ModelReading) else ()
    for run in runs:
        if run.found and run.name not in known and has_labels_as_scores(run):
            raise InputError(
                f"{run.label}: its scores look like relevance labels. If it holds judgments, move it out of the "
                f"folder; if it is a run, name the file on its own or give --as-is {shlex.quote(run.name)}"
            )


def _check_place(source: Any) -> None:
    if isinstance(source, TopicTable):
        raise InputError(f"{source!r} is in the wrong place: the qrels come first, then the runs")


def check_columns_were_found(reading: Reading, tables: Sequence[TopicTable], roles: Sequence[str]) -> None:
    """Refuse a column name that no input has. Otherwise a typo would silently select the default column."""
    found = {name for table in tables for _, name in table.named_columns}
    for role in roles:
        for name in Reading.column_names(reading, role):
            if name not in found:
                raise ParameterError("column", f"no table has a column called {quoted(name)}")
