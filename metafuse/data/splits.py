"""Dividing topics into folds, and finding the groups of topics that are variants of one query.

`k_fold` keeps each group in one fold, so that a model is never tested on a variant of a training topic.
"""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import attrs
import numpy as np
import polars as pl

from metafuse.arrays import Ints, bounds_of, places_in
from metafuse.data.tables import Qrels
from metafuse.errors import InputError, counted, quoted, some
from metafuse.io.formats.delimited import read_group_names
from metafuse.io.sources import PathLike

NO_GROUPS = "none"
_SIMILAR = 0.8
_TOPICS_AT_ONCE = 1000


@attrs.frozen
class Split:
    train: tuple[str, ...]
    test: tuple[str, ...]


def k_fold(topics: Iterable[str], folds: int, groups: Mapping[str, str] = {}) -> list[Split]:
    """Assign the topics to the folds in turn, in the order given. The variants of a topic go to the same fold."""
    ordered = list(topics)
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
    """Make two folds, of the topics whose ids end in an odd digit and of those that end in an even one."""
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


TopicGroups: TypeAlias = PathLike | Mapping[str, str] | None
"""A file or dict that maps topics to groups, "none" for no groups, or None to detect groups from the judgments."""


def group_topics(qrels: Qrels, given: TopicGroups = None) -> dict[str, str]:
    """Map each topic that has variants to the first topic of its group."""
    if given is None:
        groups = _find_variants(qrels)
    elif isinstance(given, str) and given.lower() == NO_GROUPS:
        return {}
    else:
        groups = _named_groups(qrels, given)
    sizes, first = Counter(groups.values()), dict[str, str]()
    return {topic: first.setdefault(groups[topic], topic) for topic in sorted(groups) if sizes[groups[topic]] > 1}


def describe_groups(groups: Mapping[str, str]) -> str:
    return f"{counted(len(groups), 'topic')} in {counted(len(set(groups.values())), 'group')} of variants"


def group_numbers(topics: Sequence[str], groups: Mapping[str, str]) -> Ints:
    """Return each topic's group number, in order of first appearance. A topic without variants is its own group."""
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(groups.get(topic, topic), len(numbers)) for topic in topics], int)


def _named_groups(qrels: Qrels, given: PathLike | Mapping[str, str]) -> dict[str, str]:
    if isinstance(given, Mapping):
        label, named = "topic_groups", {str(topic): str(group) for topic, group in given.items()}
    else:
        label, named = str(given), read_group_names(given, qrels.spans)
    # A file often names each group after the original topic, and gives that topic no line of its own.
    originals = {group: group for group in named.values() if not group.isdecimal()}
    groups = {topic: group for topic, group in (originals | named).items() if topic in qrels.spans}
    unlisted = {_loosely(topic): topic for topic in qrels.topics if topic not in groups}
    for name in named.keys() - groups.keys():
        if _loosely(name) in unlisted:
            raise InputError(
                f"{label}: {quoted(name)} is no judged topic. Did you mean {quoted(unlisted[_loosely(name)])}?"
            )
    if not groups:
        raise InputError(
            f"{label}: it gives a group for no judged topic. Write a topic, a tab and its group on each line; "
            f"the topics have ids such as {some(map(quoted, qrels.topics[:3]))}"
        )
    return groups


def _loosely(topic: str) -> str:
    """Normalise an id to ignore the changes that typing and spreadsheets make, such as case and leading zeros."""
    return unicodedata.normalize("NFKC", topic).casefold().removesuffix(".0").lstrip("0")


def _find_variants(qrels: Qrels) -> dict[str, str]:
    """Group the topics whose sets of relevant documents have a Jaccard similarity of 0.8 or more.

    Comparing every pair is slow, so pairs are filtered first. Let a set's slack s be the number of its documents that a
    similar set may lack. Only the 2s + 1 rarest documents of each set are compared at first, and a pair is compared in
    full only if it shares more of those than the smaller of its two slacks.
    """
    relevant = pl.DataFrame({"topic": qrels.topic_of_row, "document": qrels.documents}).filter(qrels.values > 0)
    counts = relevant.with_columns(topics=pl.len().over("document"), code=pl.col("document").rank("dense"))
    shared = counts.filter((pl.col("topics") > 1).mean().over("topic") >= _SIMILAR - 1e-9)
    if shared.is_empty():
        return {}
    from scipy.sparse import csgraph, csr_array

    lists = shared.sort("topics", "code").group_by("topic").agg("code").sort("topic")
    distinct = lists.group_by("code", maintain_order=True).agg("topic")
    sizes, codes = distinct["code"].list.len().to_numpy().astype(int), distinct["code"].explode().to_numpy()
    bounds, slack = bounds_of(sizes), sizes - np.ceil(_SIMILAR * sizes - 1e-9)
    whole = csr_array((np.ones(len(codes), np.int32), codes.copy(), bounds))
    rarest = csr_array(
        ((places_in(bounds) <= np.repeat(2 * slack, sizes)).astype(np.int32), codes.copy(), bounds.copy())
    )
    rarest.eliminate_zeros()
    links, by_document = [], rarest.T.tocsr()
    for start in range(0, len(sizes), _TOPICS_AT_ONCE):
        common = (rarest[start : start + _TOPICS_AT_ONCE] @ by_document).tocoo()
        pairs = np.array([common.row + start, common.col])
        pairs = pairs[:, (pairs[0] <= pairs[1]) & (common.data > slack[pairs].min(axis=0))]
        both = whole[pairs[0]].multiply(whole[pairs[1]]).sum(axis=1)
        links.append(pairs[:, both >= _SIMILAR * (sizes[pairs].sum(axis=0) - both) - 1e-9])
    first, second = np.hstack(links)
    _, labels = csgraph.connected_components(csr_array((np.ones(len(first)), (first, second))), directed=False)
    return {
        qrels.topics[topic]: str(label)
        for topics, label in zip(distinct["topic"].to_list(), labels, strict=True)
        for topic in topics
    }
