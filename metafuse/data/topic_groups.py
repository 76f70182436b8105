"""Groups of topics that are variants of one query. A group stays in one fold, and counts once in a test."""

import csv
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import polars as pl

from metafuse.arrays import Ints
from metafuse.data.sources import PathLike, Source
from metafuse.data.tables import Qrels
from metafuse.errors import InputError, counted, quoted, some

TopicGroups: TypeAlias = PathLike | Mapping[str, str] | None
"""A file or a dict of topics and their groups; "none" for no groups; or None to find them from the judgments."""

NO_GROUPS = "none"
_SIMILAR = 0.8


def group_topics(qrels: Qrels, given: TopicGroups = None) -> dict[str, str]:
    """For each topic that has variants, the first topic of its group."""
    if given is None:
        groups = _find_variants(qrels)
    elif isinstance(given, str) and given.lower() == NO_GROUPS:
        return {}
    else:
        is_dict = isinstance(given, Mapping)
        named = (
            {str(k): str(v) for k, v in given.items()}
            if isinstance(given, Mapping)
            else read_groups(given, qrels.spans)
        )
        groups = {topic: named[topic] for topic in qrels.topics if topic in named}
        if not groups:
            raise InputError(
                f"{'topic_groups' if is_dict else given}: it gives a group for no judged topic. Write a topic, a tab "
                f"and its group on each line; the topics have ids such as {some(map(quoted, qrels.topics[:3]))}"
            )
    sizes, first = Counter(groups.values()), dict[str, str]()
    return {topic: first.setdefault(groups[topic], topic) for topic in sorted(groups) if sizes[groups[topic]] > 1}


def describe_groups(groups: Mapping[str, str]) -> str:
    return f"{counted(len(groups), 'topic')} in {counted(len(set(groups.values())), 'group')} of variants"


def group_numbers(topics: Sequence[str], groups: Mapping[str, str]) -> Ints:
    """The number of each topic's group, in order of first appearance. A topic with no variants is its own group."""
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(groups.get(topic, topic), len(numbers)) for topic in topics], int)


def read_groups(path: PathLike, names: Collection[str]) -> dict[str, str]:
    """The groups of those `names`, of runs or of topics, that the file's lines give one."""
    groups: dict[str, str] = {}
    with Source(path) as file:
        lines = file.text().split("\n")
    for number, line in enumerate(lines, 1):
        # Only the names in use matter, so a header, a title or a comment needs no rule of its own.
        for separator in "\t;, ":
            cells = [
                cell.strip() for cell in next(csv.reader([line.strip()], delimiter=separator, skipinitialspace=True))
            ]
            name, group, *_ = *filter(None, cells), "", ""
            if name in names and group:
                if groups.setdefault(name, group) != group:
                    raise InputError(
                        f"{path}, line {number}: {quoted(name)} is already in the group {quoted(groups[name])}"
                    )
                break
    return groups


def _find_variants(qrels: Qrels) -> dict[str, str]:
    """Link topics whose sets of relevant documents have a Jaccard similarity of 0.8 or more.

    Two such sets must share one of the rarest fifth of each one's documents, so only those are indexed.
    """
    relevant = pl.DataFrame({"topic": qrels.topic_of_row, "document": qrels.documents}).filter(qrels.values > 0)
    counts = relevant.with_columns(topics=pl.len().over("document"))
    shared = counts.filter((pl.col("topics") > 1).mean().over("topic") >= _SIMILAR - 1e-9)
    lists = shared.sort("topics", "document").group_by("topic").agg("document").sort("topic")
    leaders: dict[int, int] = {}

    def leader(topic: int) -> int:
        while leaders[topic] != topic:
            leaders[topic] = topic = leaders[leaders[topic]]
        return topic

    first_with: dict[frozenset[str], int] = {}
    index: dict[str, list[frozenset[str]]] = defaultdict(list)
    for topic, rarest_first in lists.iter_rows():
        documents = frozenset(rarest_first)
        leaders[topic] = first_with.setdefault(documents, topic)
        if leaders[topic] != topic:
            continue
        rarest = rarest_first[: len(documents) - math.ceil(_SIMILAR * len(documents) - 1e-9) + 1]
        for other in {each for document in rarest for each in index[document]}:
            common = len(documents & other)
            if common >= _SIMILAR * (len(documents) + len(other) - common) - 1e-9:
                leaders[leader(first_with[other])] = leader(topic)
        for document in rarest:
            index[document].append(documents)
    return {qrels.topics[topic]: str(leader(topic)) for topic in leaders}
