"""Evaluating and producing fair runs, from files."""

from typing import Any, Unpack

import attrs

from metafuse.data.options import OnBadLine, Reading, ReadingOptions
from metafuse.data.sources import PathLike
from metafuse.data.tables import Run
from metafuse.errors import warn
from metafuse.fairness.corpus import read_authors
from metafuse.fairness.evaluation import FairEvaluation, Task, check_task, evaluate_exposure
from metafuse.fairness.exposure import Cascade
from metafuse.fairness.groups import Authors, Groups, Unit, read_groups
from metafuse.fairness.run_reading import read_fair_run
from metafuse.fairness.runs import FairRun
from metafuse.fairness.samples import read_sample, read_sequence
from metafuse.fairness.validation import validate
from metafuse.parameters import ParameterError, build
from metafuse.registry import Registry, registry_with

EACH_DOCUMENT = "none"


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
    definition = _groups(groups, group_column, unit, authors, on_bad_line, judged.documents)
    # Plain qrels have 0 or Q0 where converted judgments have their labels.
    labels = {label for query in judged.queries.values() for each in query.labels.values() for label in each}
    own_labels = groups is None and bool(labels - {"0", "Q0"})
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
    estimates: Any = None,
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
    from metafuse.fairness.knowledge import Knowledge
    from metafuse.fairness.method import FairMethod
    from metafuse.fairness.ranker import Ranker

    check_task(task)
    reading = Reading.of({key: method.pop(key) for key in ReadingOptions.__optional_keys__ & method.keys()})
    on_bad_line = reading.on_bad_line
    registry = registry or registry_with()
    cascade = Cascade(patience=patience, stop=stop)
    retrieval = task == "retrieval"
    resolved = build(FairMethod, method | {"know_groups": groups not in (None, EACH_DOCUMENT)}).resolved(registry, task)
    asked = read_sample(sample, on_bad_line, candidates=not retrieval)
    impressions, notes = read_sequence(sequence, asked, on_bad_line)
    if features and retrieval:
        notes += (
            f"{features}: not used, since a table of features gives away the candidates that retrieval must find",
        )
    knowledge = Knowledge.read(train, papers, paper_authors, None if retrieval else features, estimates, reading)
    warn([*asked.notes, *notes, *knowledge.notes, *knowledge.overlap_with(asked)])
    ranked = knowledge.papers["document"].to_list() if retrieval else asked.documents
    definition = _groups(groups, group_column, "document", knowledge.authors, on_bad_line, ranked)
    ranker = Ranker(knowledge.without(asked), resolved, definition, retrieval, cascade, seed)
    fitted = ranker.fit(impressions, registry)
    run = ranker.answer(fitted, asked, impressions)
    warn(run.notes)
    return attrs.evolve(run, about=fitted.setting.described(registry) | {"training": fitted.training})


def _groups(
    path: PathLike | None,
    column: str | None,
    unit: Unit,
    authors: Authors | None,
    on_bad_line: OnBadLine,
    documents: list[str],
) -> Groups | None:
    if path is None or path == EACH_DOCUMENT:
        if column or unit != "document":
            raise ParameterError("groups", "a group column or the author unit needs a file of groups")
        return None
    groups = read_groups(path, column, unit, authors, on_bad_line)
    groups.check_covers(documents)
    warn(groups.notes)
    return groups
