"""The usual names of the columns of a run or of qrels."""

import re
from collections.abc import Iterable

import attrs

from metafuse.data.entries import SWAPPED, Role
from metafuse.errors import InputError, quoted, some

# In order of preference: PyTerrier frames hold `qid` beside `query`, and `docno` beside an internal `docid`.
TOPIC_NAMES = "qid queryid topicid questionid qno queryno topicno topicnumber querynumber topic query"
DOCUMENT_NAMES = "docno docid documentid corpusid passageid pid did documentno docnumber document doc passage"
_SCORE = "score sim similarity rsv relevancescore retrievalscore probability estimate"
LABEL_NAMES = "relevance label rel grade judgment judgement relevancelabel relevancegrade qrel relevant rating"
_DISTANCE = "distance dist"
_RANK = "rank position ranking pos"
_KNOWN = set(" ".join([TOPIC_NAMES, DOCUMENT_NAMES, _SCORE, _DISTANCE, LABEL_NAMES, _RANK]).split())


@attrs.frozen
class Columns:
    """Positions in a header."""

    topic: int
    document: int
    value: int
    role: Role
    rank: int | None


def is_header(cells: Iterable[object]) -> bool:
    """Whether both ids are named, or one of them and some other known column."""
    names = _plain(cells)
    ids = sum(_find(names, known) is not None for known in (TOPIC_NAMES, DOCUMENT_NAMES))
    return ids == 2 or (ids == 1 and len(names) > 2 and len(_KNOWN.intersection(names)) > 1)


def find_columns(header: Iterable[object], *, qrels: bool, distances: bool) -> Columns:
    written = [str(name) for name in header]
    names = _plain(written)
    topic, document, score, label, rank = (
        _find(names, known) for known in (TOPIC_NAMES, DOCUMENT_NAMES, _SCORE, LABEL_NAMES, _RANK)
    )
    if score is None and not qrels and (distances or rank is None):
        score = _find(names, _DISTANCE)
        if score is not None and not distances:
            raise InputError("it holds distances; say so with --distances NAME (distances in a scenario or in Python)")
    role: Role = "label" if qrels else "score" if score is not None else "rank"
    # BEIR calls its labels `score`; beside a rank column, though, a score is a run's.
    stand_in = score if rank is None else None
    value = {"label": stand_in if label is None else label, "score": score, "rank": rank}[role]
    if topic is None or document is None or value is None:
        wanted = "label (relevance, label, rel)" if qrels else "score (score, or else rank)"
        missing = "topic (qid, query_id, topic)" if topic is None else wanted
        missing = "document (docno, doc_id, corpus-id)" if topic is not None and document is None else missing
        swapped = f". {SWAPPED}" if missing == wanted and (score if qrels else label) is not None else ""
        raise InputError(f"no column for the {missing} among {some(map(quoted, written), 12)}{swapped}")
    for index in (topic, document, value):
        if names.count(names[index]) > 1:
            raise InputError(f"more than one column is called {quoted(written[index])}")
    return Columns(topic, document, value, role, rank if role == "score" else None)


def find_column(header: Iterable[object], known: str) -> int | None:
    """The place of the first of the `known` names, which are in lower case with spaces between."""
    return _find(_plain(header), known)


def _plain(header: Iterable[object]) -> list[str]:
    return [re.sub(r"[\W_]", "", str(name)).lower() for name in header]


def _find(names: list[str], known: str) -> int | None:
    return next((names.index(name) for name in known.split() if name in names), None)
