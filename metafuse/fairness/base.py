"""What a policy works on: many queries side by side, as the rows of padded matrices."""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import ClassVar, Literal, TypeAlias

import attrs
import numpy as np

from metafuse.arrays import Flags, Floats, Ints
from metafuse.errors import MetafuseError, PluginError, explained
from metafuse.fairness.cascade import Cascade

UnitKind: TypeAlias = Literal["known", "document", "author", "community", "group"]
Membership: TypeAlias = Callable[[UnitKind, str], Mapping[str, float]]
"""The units of a kind that a document belongs to, each with its share."""


@attrs.frozen(eq=False)
class Units:
    """Sets of documents whose exposure is added up. No unit spans two rows, so no state can cross between them."""

    shape: tuple[int, ...]
    cell: Ints
    unit: Ints
    share: Floats
    row: Ints
    """For each unit, its row."""

    def total(self, values: Floats) -> Floats:
        """For each unit, the sum over its documents."""
        return np.asarray(np.bincount(self.unit, values.ravel()[self.cell] * self.share, len(self.row)), float)

    def spread(self, values: Floats) -> Floats:
        """For each document, the sum over its units."""
        sums = np.bincount(self.cell, values[self.unit] * self.share, self.shape[0] * self.shape[1])
        return np.asarray(sums, float).reshape(self.shape)


@attrs.frozen(eq=False, slots=False)
class Queries:
    """A row is one query in one sequence; a column is one of its candidates."""

    documents: Sequence[Sequence[str]]
    relevance: Floats
    """The probability that each document is relevant."""
    cascade: Cascade
    retrieval: bool
    knows_groups: bool
    _membership: Membership
    _seeds: Sequence[Sequence[int]]
    _units: dict[str, Units] = attrs.Factory(dict)

    @functools.cached_property
    def present(self) -> Flags:
        """False in the padding at the end of a row."""
        return np.arange(self.relevance.shape[1]) < np.array([[len(each)] for each in self.documents])

    @functools.cached_property
    def counted(self) -> Floats:
        """The chance that a document's exposure counts. In retrieval, only that of relevant documents does."""
        return self.relevance if self.retrieval else self.present.astype(float)

    @functools.cached_property
    def target(self) -> Floats:
        """The expected target exposure of each document, given that it counts."""
        if_relevant, if_not = self.cascade.expected_targets(self.relevance, self.present)
        return self.present * (
            if_relevant if self.retrieval else self.relevance * if_relevant + (1 - self.relevance) * if_not
        )

    @functools.cached_property
    def absorption(self) -> Floats:
        """1 - q. Sorting by value / absorption maximises the sum of value times exposure."""
        return np.maximum(1 - self.cascade.passing(self.relevance), 1e-9)

    def ranked_by(self, keys: Floats) -> Ints:
        """Each row's columns by falling key, with ties in candidate order and the padding last."""
        return np.argsort(np.where(self.present, -keys, np.inf), axis=1, kind="stable")

    def exposure(self, order: Ints, relevance: Floats | None = None) -> Floats:
        """The exposure that each document is expected to get from these rankings."""
        cells = order + np.arange(0, order.size, order.shape[1])[:, None]
        exposure = np.empty(order.shape)
        exposure.ravel()[cells] = self.cascade.along(
            (self.relevance if relevance is None else relevance).ravel()[cells]
        )
        return exposure * self.present

    def uniform(self) -> Iterator[Floats]:
        """Random numbers between 0 and 1, a matrix for each impression. Each row has a stream of its own."""
        streams = [np.random.default_rng(seed) for seed in self._seeds]
        while True:
            block = np.full((32, *self.relevance.shape), 0.5)
            for row, (stream, documents) in enumerate(zip(streams, self.documents, strict=True)):
                block[:, row, : len(documents)] = stream.random((32, len(documents)))
            yield from block

    def units(self, kind: UnitKind) -> Units:
        """`known` means the groups if they were given, and otherwise the documents."""
        kind = kind if kind != "known" else "group" if self.knows_groups else "document"
        if kind not in self._units:
            numbers: dict[tuple[int, str], int] = {}
            triples = [
                (row * self.relevance.shape[1] + column, numbers.setdefault((row, unit), len(numbers)), share)
                for row, documents in enumerate(self.documents)
                for column, document in enumerate(documents)
                for unit, share in self._membership(kind, document).items()
            ]
            cell, unit, share = np.array(triples, float).reshape(-1, 3).T
            rows = np.array([row for row, _ in numbers], int)
            self._units[kind] = Units(self.relevance.shape, cell.astype(int), unit.astype(int), share.copy(), rows)
        return self._units[kind]


def by_size(sizes: Sequence[int]) -> list[list[int]]:
    """Indices in batches whose sizes are within a factor of two, so that little is padding."""
    batches: dict[int, list[int]] = {}
    for index, size in enumerate(sizes):
        batches.setdefault((size - 1).bit_length(), []).append(index)
    return list(batches.values())


def padded(rows: Sequence[Floats]) -> Floats:
    """Rows of one or more dimensions, with zeros after their ends."""
    matrix = np.zeros((len(rows), max(1, *map(len, rows)), *rows[0].shape[1:]))
    for place, row in zip(matrix, rows, strict=True):
        place[: len(row)] = row
    return matrix


@attrs.frozen(kw_only=True)
class Policy:
    """Answers a query that is asked again and again. A subclass defines `rankings`."""

    tunable: ClassVar[Mapping[str, tuple[float, float]]] = {}
    """The parameters that an optimizer may search, each between two positive bounds."""
    horizon_free: ClassVar[bool] = False
    """Whether its best parameters are the same for any number of impressions, so that a few suffice to tune it."""

    def rankings(self, queries: Queries) -> Iterator[Ints]:
        """For one impression after another, without end, every row's order, as `queries.ranked_by` gives it."""
        raise NotImplementedError


def play(policy: Policy, queries: Queries, impressions: int, *, check: bool = True) -> Iterator[Ints]:
    """The policy's first rankings, with anything that goes wrong put down to it by name."""
    played = 0
    try:
        for order in itertools.islice(policy.rankings(queries), impressions):
            if check and not _is_order(np.asarray(order), queries):
                raise ValueError("each row must list every candidate once, the padding last; use queries.ranked_by")
            played += 1
            yield order
        if played < impressions:
            raise ValueError(f"it stopped after {played} of {impressions} impressions; yield rankings without end")
    except MetafuseError:
        raise
    except (Exception, SystemExit) as error:
        raise PluginError(f"the policy {type(policy).__name__} failed: {explained(error)}") from error


def _is_order(order: np.ndarray, queries: Queries) -> bool:
    if order.shape != queries.present.shape or order.dtype.kind not in "iu":
        return False
    complete = (np.sort(order, axis=1) == np.arange(order.shape[1])).all()
    return bool(complete and (np.take_along_axis(queries.present, order, axis=1) == queries.present).all())
