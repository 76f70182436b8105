"""Converting one query's result lists, as a search service holds them, into a topic that a model can rank."""

import math
import numbers
import uuid
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from metafuse.data.pooled_topic import FLOAT_LIMIT, PooledTopic
from metafuse.errors import InputError, quoted, unknown
from metafuse.fusion.windows import ListFacts

ResultList = Iterable[tuple[Any, float]] | Mapping[Any, float] | Iterable[str | int]
NEEDS_SCORES = (
    "it has no scores, and the model was trained on scores. Give the scores, train on lists without them, "
    "or use a fusion of ranks such as rrf"
)


def aligned(
    results: Mapping[str, ResultList],
    names: Sequence[str],
    distances: Collection[str],
    by_rank: Collection[str],
    chunks: Mapping[str, str],
    trained: Mapping[str, ListFacts],
    *,
    needs_scores: bool,
) -> tuple[list[Any], PooledTopic]:
    """Number the documents of all the lists, and return their ids in that order together with the pooled topic.

    Only the lists named in `by_rank` need to be sorted already.
    """
    given = []
    for name in names:
        if name not in results:
            others = [each for each in results if each not in names]
            hint = f"; {unknown('run', str(others[0]), names)}" if others else "; give [] if it found nothing"
            raise InputError(f"there is no list for the run {quoted(name)}{hint}")
        hits = _as_list(results[name], name)
        is_bare = bool(hits) and isinstance(hits[0], str | numbers.Integral | uuid.UUID)
        if is_bare and needs_scores and name not in by_rank:
            raise InputError(f"the list of {quoted(name)}: {NEEDS_SCORES}")
        scores = _as_dict([(each, 0) for each in hits] if is_bare else hits, name)
        sign = -1.0 if name in distances else 1.0
        if is_bare or name in by_rank:
            scores = {document: -sign * place for place, document in enumerate(scores, 1)}
        given.append(_best_chunks(scores, chunks[name], sign, name) if name in chunks else scores)
    union = set().union(*given)
    # Ids are compared as text, as they are in a run file, but each is returned in the type that the caller gave.
    original = (
        {}
        if set(map(type, union)) <= {str}
        else {_as_text(each): each for listed in reversed(given) for each in listed}
    )
    if original:
        given = [
            _as_dict([(_as_text(each), score) for each, score in listed.items()], name)
            for name, listed in zip(names, given, strict=True)
        ]
    ids = sorted(original or union, reverse=True)
    number, rows, values = dict(zip(ids, range(len(ids)), strict=True)).__getitem__, [], []
    for name, listed in zip(names, given, strict=True):
        try:
            value = np.fromiter(listed.values(), float, len(listed))
        except (TypeError, ValueError):
            raise InputError(f"a score in the list of {quoted(name)} is not a number") from None
        row, value = np.fromiter(map(number, listed), int, len(listed)), 0.0 - value if name in distances else value
        if len(value) < 2 or not (value[:-1] > value[1:]).all():
            if np.isnan(value).any():
                raise InputError(f"a score in the list of {quoted(name)} is NaN")
            if name in trained and trained[name].is_upside_down(value):
                raise InputError(
                    f"the list of {quoted(name)} would be turned upside down: its scores have the opposite sign of "
                    "those that the model was trained on. Negate them; a saved run holds distances negated"
                )
            order = np.lexsort((row, -value))
            row, value = row[order], value[order]
        rows.append(row)
        values.append(value)
    return [original[each] for each in ids] if original else ids, PooledTopic("", np.arange(len(ids)), rows, values)


def check_no_padding(names: Sequence[str], pooled: PooledTopic, as_is: Collection[str]) -> None:
    """Refuse a list that is padded with scores at the limit of a float, as FAISS pads its results."""
    for name, scores in zip(names, pooled.scores, strict=True):
        if len(scores) > 1 and -np.inf < scores[-1] <= FLOAT_LIMIT < scores[0] and name not in as_is:
            raise InputError(
                f"the list of {quoted(name)} is padded with a score at the limit of a float, which would make its "
                "other scores all alike; remove such hits, which FAISS gives the id -1"
            )


def _as_text(document: Any) -> str:
    """Convert an id to text. Data frames turn integer ids into floats, so 101.0 means the document "101"."""
    if not isinstance(document, float | np.floating):
        return str(document)
    if not float(document).is_integer() or np.spacing(np.abs(document)) > 1:
        raise InputError(f"the id {quoted(document)} is a floating-point number; give ids as text or whole numbers")
    return str(int(document))


def _best_chunks(scores: dict[Any, float], separator: str, sign: float, name: str) -> dict[Any, float]:
    """Return each document with the score of its best chunk. `sign` is -1 if lower scores are better."""
    best: dict[str, float] = {}
    for chunk, score in scores.items():
        if not isinstance(score, numbers.Real) or math.isnan(score):
            raise InputError(f"a score in the list of {quoted(name)} is not a number")
        text = _as_text(chunk)
        document = text.rpartition(separator)[0] or text
        if document not in best or sign * score > sign * best[document]:
            best[document] = score
    return best


def _as_list(results: ResultList, name: str) -> list[Any]:
    if isinstance(results, str | bytes | set | frozenset) or not isinstance(results, Iterable):
        raise InputError(f"the list of {quoted(name)} must hold ids, or pairs of an id and a score, best first")
    return list(results.items() if isinstance(results, Mapping) else results)


def _as_dict(pairs: list[Any], name: str) -> dict[Any, float]:
    try:
        if pairs and isinstance(pairs[0], Mapping):  # `dict` would take a hit's two keys for a pair
            raise TypeError
        scores = dict(pairs)
    except (TypeError, ValueError):
        raise InputError(f"the list of {quoted(name)} must hold ids, or pairs of an id and a score") from None
    if len(scores) < len(pairs):
        raise InputError(f"a document is repeated in the list of {quoted(name)}")
    return scores
