"""Runs and qrels in memory: columns, with the rows of each topic together and best first."""

import functools
import hashlib
import itertools
import shlex
from collections.abc import Iterable
from typing import Any, ClassVar, Self

import attrs
import numpy as np
import polars as pl

from metafuse.arrays import Floats, Ints, bounds_of
from metafuse.data.order import Order
from metafuse.errors import InputError
from metafuse.io.options import OTHER_INTERFACES
from metafuse.io.sources import PathLike
from metafuse.io.writing import Format, write_table


@attrs.frozen(eq=False, repr=False, slots=False)
class TopicTable:
    """Topic i owns the rows from `bounds[i]` to `bounds[i + 1]`. Topics are sorted as text."""

    value_column: ClassVar[str]

    name: str
    topics: tuple[str, ...]
    bounds: Ints
    documents: pl.Series
    values: Floats
    source: str = ""
    """The file that it came from, if any."""
    notes: tuple[str, ...] = ()
    """What reading it gave cause to warn of."""
    named_columns: tuple[tuple[str, str], ...] = ()
    """The role and name of each column that the user named and its file has."""

    @classmethod
    def from_records(cls, name: str, rows: pl.DataFrame, **details: Any) -> Self:
        """Order sound entries by the one ranking rule: value descending, then id descending by bytes."""
        ordered = rows.select("topic", "value", "document").sort(
            "topic", "value", "document", descending=[False, True, True]
        )
        sizes, topics = ordered["topic"].rle().struct.unnest()
        return cls(
            name,
            tuple(topics),
            bounds_of(sizes.to_numpy()),
            ordered["document"].rechunk(),
            ordered["value"].to_numpy(),
            **details,
        )

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}: {len(self.topics):,} topics, {len(self):,} rows>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.to_polars().equals(other.to_polars())

    @property
    def label(self) -> str:
        """What a message calls it."""
        return self.source or self.name

    @functools.cached_property
    def spans(self) -> dict[str, slice]:
        edges = itertools.pairwise(self.bounds.tolist())
        return {topic: slice(*edge) for topic, edge in zip(self.topics, edges, strict=True)}

    @property
    def topic_of_row(self) -> Ints:
        return np.repeat(np.arange(len(self.topics), dtype=np.int32), np.diff(self.bounds))

    @functools.cached_property
    def digest(self) -> str:
        """A SHA-256 of the content, the same whatever format it was read from."""
        digest = hashlib.sha256(repr((self.topics, self.bounds.tolist())).encode())
        digest.update(self.values.tobytes())
        digest.update(self.documents.str.join("\n").item().encode())
        return digest.hexdigest()

    @property
    def pair_hashes(self) -> pl.Series:
        """A hash of each row's topic and document, for statistics that a rare collision cannot harm."""
        return pl.Series(self.topics, dtype=pl.String).hash(1).gather(self.topic_of_row) ^ self.documents.hash(2)

    def only(self, topics: Iterable[str]) -> Self:
        """The same, with no topic but these."""
        wanted = set(topics)
        kept = np.array([topic in wanted for topic in self.topics], bool)
        rows = kept[self.topic_of_row]
        return attrs.evolve(
            self,
            topics=tuple(itertools.compress(self.topics, kept)),
            bounds=bounds_of(np.diff(self.bounds)[kept]),
            documents=self.documents.filter(rows),
            values=self.values[rows],
        )

    def to_polars(self) -> pl.DataFrame:
        """A frame with the column names of ir_measures: `query_id`, `doc_id`, and `score` or `relevance`."""
        topics = pl.Series(self.topics, dtype=pl.String).gather(self.topic_of_row)
        return pl.DataFrame({"query_id": topics, "doc_id": self.documents, self.value_column: self.values})

    def to_pandas(self, *, pyterrier: bool = False) -> Any:
        """As `to_polars`; or with PyTerrier's names `qid`, `docno` and `label`, and its ranks from 0."""
        import pandas

        frame = self.to_polars()
        if pyterrier:
            names = {"query_id": "qid", "doc_id": "docno", "relevance": "label"}
            frame = frame.rename(names, strict=False)
            if "score" in frame.columns:
                frame = frame.with_columns(rank=pl.int_range(pl.len()).over("qid"))
        return pandas.DataFrame({column.name: column.to_numpy() for column in frame})

    def to_dict(self) -> dict[str, dict[str, Any]]:
        _, documents, values = (column.to_list() for column in self.to_polars())
        return {topic: dict(zip(documents[span], values[span], strict=True)) for topic, span in self.spans.items()}

    def save(self, path: PathLike, format: Format | None = None) -> None:
        """Write it atomically. The file's name tells the format (.json, .parquet, else TREC) and compression."""
        write_table(self.to_polars(), self.name, path, format)


@attrs.frozen(eq=False, repr=False, slots=False)
class Run(TopicTable):
    """One system's scored documents for each topic."""

    value_column: ClassVar[str] = "score"

    distances: bool = False
    """Whether the scores were distances, and have been negated."""

    by_rank: bool = False
    """Whether the user asked for it to be ordered by its ranks."""
    as_is: bool = False
    """Whether the user vouched for it, so that it is never refused as doubtful."""
    found: bool = False
    """Whether it was found in a folder, and not named by the user."""
    order: Order = attrs.Factory(Order)
    tag: str = ""
    """The run tag, if it came from a TREC file."""

    @property
    def doubt(self) -> str | None:
        """Why its file casts doubt on its order, and the option for each reading. It is None for most runs."""
        if self.as_is:
            return None
        if self.order.one_score:
            name = shlex.quote(self.name)
            return (
                "all the documents of a topic have the same score, so their ids would decide the order. To follow "
                f"its ranks or rows, give --by-rank {name}; to keep the ties, give --as-is {name}. {OTHER_INTERFACES}"
            )
        reason = self.order.doubt()
        return reason and f"it seems to be upside down: {reason}. {self.order.remedy(self.name, self.distances)}"

    def save(self, path: PathLike, format: Format | None = None) -> None:
        # The written ranks and row order would follow the scores, and so hide the doubt from every later reader.
        if self.doubt:
            raise InputError(f"{self.label}: {self.doubt}")
        super().save(path, format)

    def as_distances(self) -> "Run":
        """The run in which a lower score was the better one."""
        if self.distances or self.order.values != "scores":
            return attrs.evolve(self, distances=True)
        rows = self.to_polars().select(topic="query_id", document="doc_id", value=0.0 - pl.col("score"))
        turned = Run.from_records(self.name, rows)
        return attrs.evolve(
            self, documents=turned.documents, values=turned.values, distances=True, order=self.order.negated()
        )


@attrs.frozen(eq=False, repr=False, slots=False)
class Qrels(TopicTable):
    """Relevance judgments: a whole-number label for each judged document of each topic."""

    value_column: ClassVar[str] = "relevance"

    def to_polars(self) -> pl.DataFrame:
        return super().to_polars().cast({self.value_column: pl.Int64})
