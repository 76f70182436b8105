"""Groups of topics that are variants of one query. A group stays in one fold, and counts once in a test."""

import csv
import itertools
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import polars as pl

from metafuse.arrays import Ints, bounds_of, places_in
from metafuse.data.columns import TOPIC_NAMES, find_column
from metafuse.data.sources import PathLike, Source
from metafuse.data.tables import Qrels
from metafuse.errors import InputError, counted, quoted, some

TopicGroups: TypeAlias = PathLike | Mapping[str, str] | None
"""A file or a dict of topics and their groups; "none" for no groups; or None to find them from the judgments."""

NO_GROUPS = "none"
_SIMILAR = 0.8
_TOPICS_AT_ONCE = 1000


def group_topics(qrels: Qrels, given: TopicGroups = None) -> dict[str, str]:
    """For each topic that has variants, the first topic of its group."""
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
    """The number of each topic's group, in order of first appearance. A topic with no variants is its own group."""
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(groups.get(topic, topic), len(numbers)) for topic in topics], int)


def read_groups(path: PathLike, names: Collection[str]) -> dict[str, str]:
    """The group that each line of the file gives its first cell. The `names` in use show what separates the cells."""
    with Source(path) as file:
        lines = file.text().split("\n")
    groups, columns = dict[str, str](), None
    for number, line in enumerate(lines, 1):
        choices = (next(csv.reader([line], delimiter=each, skipinitialspace=True), []) for each in "\t;, ")
        rows = [[cell.strip() for cell in row] for row in choices if len(row) > 1]
        cells = next((row for row in rows if any(cell in names for cell in row)), rows[0] if rows else [])
        header = find_column(cells, TOPIC_NAMES), find_column(cells, "group groupid cluster clusterid")
        if header[0] is not None and header[1] is not None:
            columns = header[0], header[1]
            continue
        if columns:
            cells = [cells[index] if index < len(cells) else "" for index in columns]
        filled = list(filter(None, cells))
        is_whole_group = len(filled) > 2 and all(cell in names for cell in filled)
        for name, group in [(each, filled[0]) for each in filled] if is_whole_group else itertools.pairwise(filled[:2]):
            if groups.setdefault(name, group) != group and name in names:
                raise InputError(
                    f"{path}, line {number}: {quoted(name)} is already in the group {quoted(groups[name])}"
                )
    return groups


def _named_groups(qrels: Qrels, given: PathLike | Mapping[str, str]) -> dict[str, str]:
    if isinstance(given, Mapping):
        label, named = "topic_groups", {str(topic): str(group) for topic, group in given.items()}
    else:
        label, named = str(given), read_groups(given, qrels.spans)
    # Variants are often listed under their original, which then has no line of its own.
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
    """An id without the changes that typing and spreadsheets make."""
    return unicodedata.normalize("NFKC", topic).casefold().removesuffix(".0").lstrip("0")


def _find_variants(qrels: Qrels) -> dict[str, str]:
    """Link topics whose sets of relevant documents have a Jaccard similarity of 0.8 or more.

    A set that may lack s of its documents in such a partner shares s + 1 of its 2s + 1 rarest ones with it, or as many
    as the partner must. Counting those first leaves few pairs to compare in full.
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
