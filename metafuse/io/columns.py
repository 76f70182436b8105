"""Finding the columns of a table that hold the topic, the document, and the score, rank or label."""

import re
import shlex
from collections.abc import Iterable

import attrs

from metafuse.errors import InputError, quoted, some
from metafuse.io.options import COLUMN_ROLES, OTHER_INTERFACES, Reading
from metafuse.io.records import RIVAL, SWAPPED, Faults, Role

# The names are in order of preference, because PyTerrier frames hold both `qid` and `query`, and both `docno` and an
# internal `docid`.
TOPIC_NAMES = "qid queryid topicid questionid qno queryno topicno topicnumber querynumber topic query"
DOCUMENT_NAMES = "docno docid documentid corpusid passageid pid did documentno docnumber document doc passage"
_SCORE = "score sim similarity rsv relevancescore retrievalscore probability estimate"
LABEL_NAMES = "relevance label rel grade judgment judgement relevancelabel relevancegrade qrel relevant rating"
_DISTANCE = "distance dist"
_RANK = "rank position ranking pos"
_USUAL = dict(zip(COLUMN_ROLES, [TOPIC_NAMES, DOCUMENT_NAMES, _SCORE, _RANK, LABEL_NAMES], strict=True))
_KNOWN = set(" ".join([*_USUAL.values(), _DISTANCE]).split())
_LIKE_A_SCORE = re.compile(
    rf".*(score|similarity|logit|rerank(?!ed)|cosine|confidence).*|prob|{_SCORE.replace(' ', '|')}"
)
_LIKE_A_DISTANCE = re.compile(r".*distance|dist")
_EXAMPLES = {
    "topic": "qid, query_id, topic",
    "document": "docno, doc_id, corpus-id",
    "label": "relevance, label, rel",
    "score": "score, or else rank",
}


@attrs.frozen
class Columns:
    """The position in a header of each column that is read."""

    topic: int
    document: int
    value: int
    role: Role
    rank: int | None
    rivals: dict[str, int]
    """The positions of the other columns that could be the score, keyed by their names in the records."""


def is_header(cells: Iterable[object], reading: Reading) -> bool:
    """Return True if the cells name both id columns, or one of them and some other known column."""
    written = [str(name) for name in cells]
    names, chosen = _plain(written), _chosen(written, reading)
    ids = sum(role in chosen or _find(names, _USUAL[role]) is not None for role in ("topic", "document"))
    return ids == 2 or (ids == 1 and len(names) > 2 and len(_KNOWN.intersection(names)) + len(chosen) > 1)


def find_columns(header: Iterable[object], faults: Faults, *, qrels: bool) -> Columns:
    written, reading = [str(name) for name in header], faults.reading
    chosen = _chosen(written, reading)
    faults.named_columns = tuple(
        (role, name) for role in chosen for name in reading.column_names(role) if _place(written, name) is not None
    )
    # If the user assigned a role to a column, the column's name must not give it a second role.
    names = ["" if index in chosen.values() else name for index, name in enumerate(_plain(written))]
    found = {role: chosen.get(role, _find(names, usual)) for role, usual in _USUAL.items()}
    role, value = _label_column(found) if qrels else _run_column(found, names, chosen, faults)
    topic, document = found["topic"], found["document"]
    if topic is None or document is None or value is None:
        missing = "topic" if topic is None else "document" if document is None else "label" if qrels else "score"
        swapped = missing in ("label", "score") and found["score" if qrels else "label"] is not None
        raise InputError(
            f"no column for the {missing} ({_EXAMPLES[missing]}) among {some(map(quoted, written), 12)}; "
            f"name it with --column {missing}=NAME{f'. {SWAPPED}' if swapped else ''}"
        )
    is_distance = bool(_LIKE_A_DISTANCE.fullmatch(names[value]))
    settled = qrels or reading.as_is or "score" in chosen or is_distance or (role == "rank" and "rank" in chosen)
    settled = settled or reading.by_rank
    rivals = [
        index
        for index, name in enumerate(names)
        if index != value
        and (
            _LIKE_A_SCORE.fullmatch(name)
            or _LIKE_A_DISTANCE.fullmatch(name)
            or (role == "rank" and name.endswith("rank"))
        )
    ]
    for index in (topic, document, value):
        if (written.count(written[index]) if index == value and not qrels else names.count(names[index] or "?")) > 1:
            raise InputError(f"more than one column is called {quoted(written[index])}")
    faults.value_column = written[value]
    rank = found["rank"] if role == "score" else None
    return Columns(topic, document, value, role, rank, {} if settled else {RIVAL + written[i]: i for i in rivals})


def is_like_a_score(name: str) -> bool:
    """Return True if a column's name implies that a higher value is better."""
    plain = _plain([name])[0]
    return bool(_LIKE_A_SCORE.fullmatch(plain)) and not plain.endswith(("rank", "distance"))


def find_column(header: Iterable[object], known: str) -> int | None:
    """Return the position of the first `known` name that the header has. `known` is lower-case and space-separated."""
    return _find(_plain(header), known)


def _label_column(found: dict[str, int | None]) -> tuple[Role, int | None]:
    # BEIR calls its label column `score`. A table that also has a rank column is a run, though, and has no labels.
    stand_in = found["score"] if found["rank"] is None else None
    return "label", stand_in if found["label"] is None else found["label"]


def _run_column(
    found: dict[str, int | None], names: list[str], chosen: dict[str, int], faults: Faults
) -> tuple[Role, int | None]:
    score, rank, distance = found["score"], found["rank"], _find(names, _DISTANCE)
    reading = faults.reading
    if reading.by_rank and rank is not None:
        return "rank", rank
    if distance is not None and "score" not in chosen:
        if reading.distances or (reading.as_is and score is None and rank is None):
            return "score", distance
        if score is None and rank is None:
            raise InputError(
                "it has a column of distances. If a lower value is better, give --distances "
                f"{shlex.quote(faults.name)}; if a higher one is, give --column score={names[distance]}. "
                f"{OTHER_INTERFACES}"
            )
    return ("rank", rank) if score is None else ("score", score)


def _chosen(written: list[str], reading: Reading) -> dict[str, int]:
    """Return the position of each column that the user named, keyed by its role."""
    places = ((role, _place(written, name)) for role in COLUMN_ROLES for name in reversed(reading.column_names(role)))
    return {role: place for role, place in places if place is not None}


def _place(written: list[str], name: str) -> int | None:
    return written.index(name) if name in written else _find(_plain(written), _plain([name])[0])


def _plain(header: Iterable[object]) -> list[str]:
    return [re.sub(r"[\W_]", "", str(name)).lower() for name in header]


def _find(names: list[str], known: str) -> int | None:
    return next((names.index(name) for name in known.split() if name in names), None)
