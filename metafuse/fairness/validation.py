"""Whether a run is a valid answer to a sequence."""

from collections.abc import Sequence

import numpy as np

from metafuse.errors import InputError, counted, quoted, some
from metafuse.fairness.runs import NOTHING, FairRun
from metafuse.fairness.samples import Impression, Sample

RETRIEVAL_DEPTH = 100


def validate(run: FairRun, sample: Sample, sequence: Sequence[Impression], task: str) -> None:
    """Every position is answered once, for its query: with exactly the candidates, or with at most 100 documents."""
    due, faults = {each.position: each.query for each in sequence}, []
    for query, rankings in run.queries.items():
        candidates = sample.queries[query].grades
        is_candidate = np.array([*(document in candidates for document in rankings.documents), False])
        lengths, known = (rankings.rows != NOTHING).sum(axis=1), is_candidate[rankings.rows].sum(axis=1)
        for line, position, length, found in zip(rankings.lines, rankings.positions, lengths, known, strict=True):
            if not position:
                faults.append((line, "it has no q_num; only the track's JSON Lines can be checked against a sequence"))
            elif (asked := due.pop(position, None)) != query:
                where = (
                    "is not in the sequence"
                    if asked is None
                    else f"asks for the query {quoted(asked)}, not {quoted(query)}"
                )
                faults.append((line, f"the q_num {quoted(position)} {where}"))
            elif task == "retrieval" and length > RETRIEVAL_DEPTH:
                faults.append((line, f"the ranking has {length} documents, and the limit is {RETRIEVAL_DEPTH}"))
            elif task == "rerank" and not length == found == len(candidates):
                found_text = f"{len(candidates) - found} missing and {length - found} that are not among them"
                faults.append(
                    (
                        line,
                        f"the ranking must hold exactly the candidates of {quoted(query)}, but has {found_text}",
                    )
                )
    if faults:
        line, cause = min(faults)
        raise InputError(f"{run.label}, line {line}: {cause}" if line else f"{run.label}: {cause}")
    if due:
        raise InputError(
            f"{run.label}: {counted(len(due), 'position')} of the sequence unanswered: {some(map(quoted, due))}"
        )
