"""Whether a run and the qrels speak of the same topics and documents."""

from collections.abc import Iterable

from metafuse.data.tables import Qrels, Run
from metafuse.errors import InputError, counted, quoted, some


def coverage_notes(qrels: Qrels, runs: Iterable[Run], *, unanswered: str = "scored as 0") -> list[str]:
    """What to warn of. Runs that differ from the qrels in the same way share one note."""
    notes: dict[str, list[str]] = {}
    for run in runs:
        if not run.topics or not qrels.topics:
            raise InputError(f"{(qrels if run.topics else run).label}: it holds no topic")
        missing = [topic for topic in qrels.topics if topic not in run.spans]
        extra = [topic for topic in run.topics if topic not in qrels.spans]
        if len(missing) == len(qrels.topics):
            raise InputError(
                f"{run.label} and {qrels.label} have no topic in common: the run has ids such as "
                f"{quoted(run.topics[0])}, the qrels such as {quoted(qrels.topics[0])}"
            )
        found = []
        if missing:
            total = counted(len(qrels.topics), "judged topic")
            found.append(f"{len(missing):,} of {total} missing, {unanswered} ({some(map(quoted, missing))})")
        if extra:
            found.append(f"{counted(len(extra), 'extra topic')} not judged, ignored ({some(map(quoted, extra))})")
        if not _shares_a_document(qrels, run):
            found.append(
                f"no document in common with {qrels.label}: the run has ids such as "
                f"{quoted(run.documents[0])}, the qrels such as {quoted(qrels.documents[0])}"
            )
        for note in found:
            notes.setdefault(note, []).append(run.name)
    return [f"{some(names, 3)}: {note}" for note, names in notes.items()]


def _shares_a_document(qrels: Qrels, run: Run) -> bool:
    # Nearly always the first shared topic settles it, at no cost.
    topic = next(topic for topic in run.topics if topic in qrels.spans)
    if not set(run.documents[run.spans[topic]]).isdisjoint(qrels.documents[qrels.spans[topic]]):
        return True
    return bool(run.documents.is_in(qrels.documents.implode()).any())
