"""Dividing topics into those to learn from and those held out."""

from collections.abc import Iterable, Mapping

import attrs

from metafuse.data.topic_groups import group_numbers
from metafuse.errors import InputError, counted


@attrs.frozen
class Split:
    train: tuple[str, ...]
    test: tuple[str, ...]


def k_fold(topics: Iterable[str], folds: int, groups: Mapping[str, str] = {}) -> list[Split]:
    """Sort the topics as text, and deal them to the folds in turn. A topic's variants go with it."""
    ordered = sorted(topics)
    numbers, most = group_numbers(ordered, groups).tolist(), count_groups(ordered, groups)
    if not 2 <= folds <= most:
        what, advice = counted(len(ordered), "topic"), ""
        if most < len(ordered):
            what += f" in {counted(most, 'group')} of variants"
            advice = ". If the topics are not variants of each other, give --topic-groups none"
        raise InputError(
            f"cannot make {counted(folds, 'fold')} of {what}; "
            f"give from 2 up to that number, or 0 to hold nothing out{advice}"
        )
    return [
        _holding_out(ordered, [topic for topic, number in zip(ordered, numbers, strict=True) if number % folds == fold])
        for fold in range(folds)
    ]


def count_groups(topics: Iterable[str], groups: Mapping[str, str]) -> int:
    return len({groups.get(topic, topic) for topic in topics})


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
