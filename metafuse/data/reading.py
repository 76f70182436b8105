"""The public functions that read runs and qrels."""

from typing import Unpack

from metafuse.data.loading import (
    QrelsSource,
    RunSource,
    RunSources,
    check_columns_were_found,
    load_all,
    load_qrels,
    only_run,
    run_name,
)
from metafuse.data.naming import name_runs
from metafuse.data.tables import Qrels, Run
from metafuse.errors import warn
from metafuse.io.options import Reading, ReadingOptions


def read_qrels(source: QrelsSource, **options: Unpack[ReadingOptions]) -> Qrels:
    """Read relevance judgments.

    Args:
        source: A file, `"-"` for standard input, `{topic: {document: label}}`, `{topic: [relevant ids]}`, a list of
            records, or a polars or pandas data frame. `read_runs` lists the file formats.
        **options: The reading options, which `read_runs` explains. `column`, `labels` and `on_bad_line` affect qrels.

    Returns:
        The judgments. If `source` is already a `Qrels`, it is returned unchanged.

    Raises:
        InputError: If the source cannot be read, is empty, has a bad line, or seems to be a run.

    Example:
        >>> import metafuse as mf
        >>> mf.read_qrels({"q1": {"a": 0, "b": 2}}).to_dict()
        {'q1': {'b': 2, 'a': 0}}
    """
    reading = Reading.of(options)
    qrels = load_qrels(source, reading)
    if qrels is not source:
        check_columns_were_found(reading, [qrels], ["label"])
    warn(() if qrels is source else qrels.notes)
    return qrels


def read_run(source: RunSource, name: str | None = None, **options: Unpack[ReadingOptions]) -> Run:
    """Read one run.

    A run that seems to be upside down is refused when it is used, not here, because judgments may yet confirm its
    order. `Run.doubt` gives the reason.

    Args:
        source: A file, `"-"` for standard input, `{topic: {document: score}}`, `{topic: [ids or hits, best first]}`, a
            list of records, a polars or pandas data frame, or a `Run`. `read_runs` lists the file formats.
        name: The run's name. The default is the file's name without a compression suffix, the name of a given `Run`,
            or else "run".
        **options: The reading options, which `read_runs` explains.

    Returns:
        The run, with the documents of each topic sorted best first.

    Raises:
        InputError: If the source cannot be read, is empty, has a bad line or holds several runs, or if an option is
            invalid.

    Example:
        >>> import metafuse as mf
        >>> mf.read_run({"q1": {"a": 0.9, "b": 0.2}}, "dense", distances=True).to_dict()
        {'q1': {'b': -0.2, 'a': -0.9}}
    """
    return only_run(read_runs({name or run_name(source): source}, jobs=1, **options))


def read_runs(sources: RunSources, *, jobs: int | None = None, **options: Unpack[ReadingOptions]) -> list[Run]:
    """Read several runs.

    A file may be a TREC, MS MARCO or ColBERT run, a table with a header (CSV, TSV, xlsx or Parquet), JSON, JSON Lines
    or LETOR. It may be compressed with gzip, bzip2, xz or zstd. The format is detected from the content. A table with a
    column such as `system` holds several runs, as a LETOR file does. Files in a folder that are clearly not runs are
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
              `document`, `score`, `rank`, `label` and `run`. A role may have several names if the tables differ.
            - `labels`: Numbers for labels that are text, as `{"E": 3, "S": 2}` or `"E=3,S=2"`.
            - `chunks`: The separator in ids such as `"report#3"`. Each document takes the place of its best chunk.
            - `drop`: `"self"` removes hits whose id is their topic's. A file removes the topics and documents that it
              pairs: it has two columns, or holds qrels or a run. Give a list for several.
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
    _, runs, notes = load_all(None, name_runs(sources), Reading.of(options), jobs)
    warn(notes)
    return runs
