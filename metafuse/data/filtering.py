"""Changing which hits a run has: `drop` removes some, and `chunks` replaces chunks by their documents."""

import contextlib
import operator

import attrs
import numpy as np
import polars as pl

from metafuse.components.parameters import ParameterError
from metafuse.data.tables import Qrels, Run, records_of, relevant_pairs, with_records
from metafuse.errors import InputError, quoted
from metafuse.io.columns import is_header
from metafuse.io.formats import is_plain_text, qrels_records, run_records
from metafuse.io.lines import cell_lines
from metafuse.io.options import SELF, ModelReading, Reading
from metafuse.io.sources import Source

# A record may list a topic's relevant documents beside those to exclude, as in BRIGHT.
_EXCLUDED = ("excluded_ids", "exclude_ids", "excluded_doc_ids", "excluded", "exclude")


def filtered(runs: list[Run], qrels: Qrels | None, reading: Reading) -> tuple[list[Run], list[str]]:
    """Apply the options `chunks` and `drop` to the runs, and return them with any warnings."""
    pairs = {path: _pairs_in(path, reading) for path in reading.drop_files}
    separators, notes = _separators(runs, qrels, reading)
    unused = set(pairs)

    def without_dropped(run: Run) -> Run:
        if SELF in reading.dropped:
            run = _keeping(run, records_of(run).filter(pl.col("topic") != pl.col("document")))
        for path, listed in pairs.items():
            rows = records_of(run).join(listed, ["topic", "document"], how="anti")
            if rows.height < len(run):
                unused.discard(path)
            run = _keeping(run, rows)
        return run

    # A file may name chunks or documents, so its pairs are dropped both before and after the ids are cut.
    kept = [
        without_dropped(_as_documents(run, separators[run.name])) if separators.get(run.name) else run
        for run in map(without_dropped, runs)
    ]
    notes += [f"{path}: no run lists any of its documents for the same topic, so none is dropped" for path in unused]
    return kept, notes


def finds_itself(run: Run, qrels: Qrels | None) -> str | None:
    """Return a warning if most topics rank a document with their own id first, and it is not judged relevant."""
    first = run.bounds[:-1]
    own = np.fromiter(map(operator.eq, run.documents.gather(first).to_list(), run.topics), bool)
    if 2 * own.sum() <= len(own) or len(own) < 2:
        return None
    if qrels is not None:
        own = own & ~run.pair_hashes.gather(first).is_in(relevant_pairs(qrels).implode()).to_numpy()
    if 2 * own.sum() <= len(own):
        return None
    return (
        f"{run.label}: {own.sum():,} of {len(own):,} topics find their own id first. "
        "If the queries are in the corpus, give --drop self to remove these hits, as BEIR does"
    )


def _separators(runs: list[Run], qrels: Qrels | None, reading: Reading) -> tuple[dict[str, str], list[str]]:
    """Return the separator of each run that lists chunks.

    A run of whole documents may have the separator in its ids too, as in `doc_12` beside `doc_12_3`. It is left alone
    if its ids already match those of the qrels, or of the other runs' documents.
    """
    known = reading.remembered_chunks if isinstance(reading, ModelReading) else {}
    fresh = [run for run in runs if not run.chunks]
    if not (separator := reading.chunks):
        return {run.name: known[run.name] for run in fresh if run.name in known}, []
    ids = {run.name: run.documents.unique() for run in runs}
    cut = {run.name: ids[run.name] if run.chunks else _cut(ids[run.name], separator) for run in runs}
    if all(cut[run.name].equals(ids[run.name]) and not run.chunks for run in runs):
        return {run.name: separator for run in fresh}, [f"no id holds {quoted(separator)}, so --chunks has no effect"]

    def lists_chunks(name: str) -> bool:
        others = [qrels.documents] if qrels is not None else [each for key, each in cut.items() if key != name]
        documents = pl.concat([ids[name].clear(), *others]).implode()
        return bool(cut[name].unique().is_in(documents).sum() >= ids[name].is_in(documents).sum())

    chosen = {run.name: separator for run in fresh if lists_chunks(run.name)}
    if qrels is not None and len(fresh) == len(runs) and not chosen:
        raise ParameterError(
            "chunks", f"{qrels.label} judges the runs' ids as they are; give judgments of documents, or leave it out"
        )
    return {run.name: known[run.name] for run in fresh if run.name in known} | chosen, []


def _cut(ids: pl.Series, separator: str) -> pl.Series:
    """Return each id up to its last separator. An id that has none, or nothing before it, is kept whole."""
    return ids.str.replace(f"(?s)^(.+){pl.escape_regex(separator)}.*$", "$1")


def _as_documents(run: Run, separator: str) -> Run:
    rows = records_of(run).with_columns(document=_cut(run.documents, separator))
    best = rows.unique(["topic", "document"], keep="first", maintain_order=True)
    return attrs.evolve(_keeping(run, best), chunks=separator)


def _keeping(run: Run, rows: pl.DataFrame) -> Run:
    if not rows.height:
        raise ParameterError("drop", f"it removes every hit of {run.label}")
    return with_records(run, rows)


def _pairs_in(path: str, reading: Reading) -> pl.DataFrame:
    """Return the topics and documents of a file that has two columns, or holds qrels or a run."""
    with Source(path) as file:
        lines = cell_lines(file) if is_plain_text(file) else iter([])
        first = next(lines, None)
        if first is not None and len(first[1]) == 2 and not is_header(first[1], reading):
            rows = [first, *lines]
            if all(len(cells) == 2 for _, cells in rows):
                return pl.DataFrame([cells for _, cells in rows], ["topic", "document"], orient="row")
    column = reading.column | {"document": (*_EXCLUDED, *reading.column_names("document"))}
    options = Reading(column=column, labels=reading.labels, on_bad_line=reading.on_bad_line, as_is=("*",))
    with contextlib.suppress(InputError):
        return pl.concat(each.rows.select("topic", "document") for each in run_records(path, "drop", options)[0])
    return qrels_records(path, options)[0].select("topic", "document")
