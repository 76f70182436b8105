"""Evaluating and producing fair runs, from files."""

from typing import Any, Unpack

import attrs

from metafuse.components.parameters import build
from metafuse.components.registry import Registry, registry_with
from metafuse.data.reading import RunSource
from metafuse.data.tables import Run
from metafuse.errors import warn
from metafuse.fairness.cascade import Cascade
from metafuse.fairness.exposure import FairEvaluation, Task, check_task, evaluate_exposure
from metafuse.fairness.io.groups import EACH_DOCUMENT, Unit, groups_for
from metafuse.fairness.io.papers import read_authors
from metafuse.fairness.io.runs import FairRun, read_fair_run, validate
from metafuse.fairness.io.samples import read_sample, read_sequence
from metafuse.io.options import Reading, ReadingOptions
from metafuse.io.sources import PathLike


def fair_evaluate(
    run: PathLike | Run | FairRun,
    sample: PathLike,
    groups: PathLike | None = None,
    *,
    group_column: str | None = None,
    task: Task = "rerank",
    unit: Unit = "document",
    paper_authors: PathLike | None = None,
    sequence: PathLike | None = None,
    patience: float = 0.5,
    stop: float = 0.5,
    binary: bool = False,
    **options: Unpack[ReadingOptions],
) -> FairEvaluation:
    """The expected exposure of a run. With a `sequence`, the run must be a valid answer to it.

    Without `groups`, those of converted judgments are used, if any. `"none"` makes each document its own group.
    """
    check_task(task)
    cascade = Cascade(patience=patience, stop=stop)
    reading = Reading.of(options)
    on_bad_line = reading.on_bad_line
    judged = read_sample(sample, on_bad_line, judged=True, relevant_only=task == "retrieval")
    authors, notes = read_authors(paper_authors, on_bad_line) if paper_authors else (None, ())
    definition = groups_for(judged.documents, groups, group_column, unit, authors, on_bad_line)
    notes += definition.notes if definition else ()
    # Plain qrels have 0 or Q0 where converted judgments have their labels.
    found = {label for query in judged.queries.values() for each in query.group_labels.values() for label in each}
    own_labels = groups is None and bool(found - {"0", "Q0"})
    run = read_fair_run(run, judged, reading)
    notes += run.notes
    if sequence:
        impressions, skipped = read_sequence(sequence, judged, on_bad_line)
        notes += skipped
        validate(run, judged, impressions, task)
    evaluation = evaluate_exposure(run, judged, definition, task, cascade, binary=binary, own_labels=own_labels)
    warn([*judged.notes, *notes, *evaluation.notes])
    return evaluation


def fair_rank(
    *,
    sample: PathLike,
    sequence: PathLike,
    train: PathLike,
    papers: PathLike,
    paper_authors: PathLike,
    features: PathLike | None = None,
    estimates: RunSource | None = None,
    groups: PathLike | None = None,
    group_column: str | None = None,
    task: Task = "rerank",
    patience: float = 0.5,
    stop: float = 0.5,
    seed: int = 0,
    registry: Registry | None = None,
    **method: Any,
) -> FairRun:
    """Answer a sequence. `method` may give `policy`, `optimizer`, `evaluations`, `utility_weight` and `signals`.

    It may also give the options for reading `estimates`, such as `distances`.

    Everything is fitted on `train`; the labels of `sample` are never used. In retrieval, nor are its candidates.
    """
    from metafuse.fairness.ranker import Ranker
    from metafuse.fairness.track import Track
    from metafuse.fairness.tuning import FairMethod

    check_task(task)
    reading = Reading.of({key: method.pop(key) for key in ReadingOptions.__optional_keys__ & method.keys()})
    registry = registry or registry_with()
    cascade = Cascade(patience=patience, stop=stop)
    resolved = build(FairMethod, method | {"know_groups": groups not in (None, EACH_DOCUMENT)}).resolved(registry, task)
    files = {"sample": sample, "sequence": sequence, "train": train, "papers": papers, "paper_authors": paper_authors}
    track = Track.read({**files, "features": features, "estimates": estimates}, task, cascade, reading, judged=False)
    definition = track.read_groups(groups, group_column)
    warn([*track.notes, *(definition.notes if definition else ())])
    ranker = Ranker(track, resolved, definition, seed)
    fitted = ranker.fit(registry)
    run = ranker.answer(fitted)
    warn(run.notes)
    return attrs.evolve(run, about=fitted.setting.described(registry) | {"training": fitted.training})
