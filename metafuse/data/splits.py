"""Dividing topics into those to learn from and those held out."""

from collections.abc import Iterable

import attrs

from metafuse.errors import InputError, counted


@attrs.frozen
class Split:
    train: tuple[str, ...]
    test: tuple[str, ...]


def k_fold(topics: Iterable[str], folds: int) -> list[Split]:
    """Fold k holds out the topics at positions k, k + folds, ... when they are sorted as text."""
    ordered = sorted(topics)
    if not 2 <= folds <= len(ordered):
        raise InputError(
            f"cannot make {counted(folds, 'fold')} of {counted(len(ordered), 'topic')}; "
            "give from 2 up to the number of topics, or 0 to hold nothing out"
        )
    return [_holding_out(ordered, ordered[fold::folds]) for fold in range(folds)]


def odd_even(topics: Iterable[str]) -> list[Split]:
    """Two folds, by the last digit of the topic's id."""
    ordered = sorted(topics)
    for topic in ordered:
        if topic[-1] not in "0123456789":
            raise InputError(f"the topic {topic!r} is neither odd nor even; use folds = 2 instead")
    halves = [[topic for topic in ordered if int(topic[-1]) % 2 == parity] for parity in (1, 0)]
    if not all(halves):
        raise InputError("the topics are all odd or all even; use folds = 2 instead")
    return [_holding_out(ordered, half) for half in halves]


def _holding_out(topics: list[str], test: list[str]) -> Split:
    held_out = set(test)
    return Split(tuple(topic for topic in topics if topic not in held_out), tuple(test))
