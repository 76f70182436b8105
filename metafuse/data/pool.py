"""The pool: several runs aligned topic by topic, so that fusing them is arithmetic on arrays."""

import itertools
from collections.abc import Iterable, Sequence

import attrs
import numpy as np
import polars as pl

from metafuse.arrays import Floats, Ints, bounds_of
from metafuse.data.lists import Lists
from metafuse.data.tables import Qrels, Run, Table
from metafuse.errors import counted, quoted, some

_NOWHERE = slice(0, 0)


@attrs.frozen(eq=False)
class Pool:
    names: tuple[str, ...]
    lists: Sequence[Lists]
    vocabulary: pl.Series
    """Every document id, in descending order."""
    judged: bool
    distances: tuple[str, ...] = ()
    """The runs whose scores were distances."""

    @classmethod
    def align(cls, runs: Sequence[Run], qrels: Qrels | None = None) -> "Pool":
        """With qrels the topics are the judged ones, answered or not; without, those of any run."""
        topics = sorted({topic for run in runs for topic in run.topics}) if qrels is None else qrels.topics
        if qrels is not None:  # numbering the ids is the dear part, so not those of topics that are left out
            runs = [run.only(topics) if len(run.topics) > 1.2 * len(topics) else run for run in runs]
        tables: list[Table] = [*runs] if qrels is None else [*runs, qrels]
        vocabulary, codes = _encode(tables)
        numbers = np.zeros(len(vocabulary), np.int32)
        labels = np.full(len(vocabulary), np.nan, np.float32)
        lists = []
        for topic in topics:
            spans = [table.spans.get(topic, _NOWHERE) for table in tables]
            listed = [codes[index][spans[index]] for index in range(len(runs))]
            documents = _distinct(np.concatenate(listed))
            numbers[documents] = np.arange(len(documents))
            mine = _NOWHERE if qrels is None else spans[-1]
            judged, judgments = codes[-1][mine], tables[-1].values[mine]
            labels[judged] = judgments
            scores = [run.values[span] for run, span in zip(runs, spans, strict=False)]
            lists.append(
                Lists(topic, documents, [numbers[each] for each in listed], scores, labels[documents], judgments)
            )
            labels[judged] = np.nan
        distances = tuple(run.name for run in runs if run.distances)
        return cls(tuple(run.name for run in runs), lists, vocabulary, qrels is not None, distances)

    @property
    def topics(self) -> list[str]:
        return [each.topic for each in self.lists]

    def of_topics(self, topics: Iterable[str]) -> "Pool":
        wanted = set(topics)
        return attrs.evolve(self, lists=[each for each in self.lists if each.topic in wanted])

    def of_runs(self, names: Sequence[str]) -> "Pool":
        """The pool that these runs alone would have given."""
        if tuple(names) == self.names:
            return self
        runs = [self.names.index(name) for name in names]
        return attrs.evolve(
            self,
            names=tuple(names),
            lists=[each.of_runs(runs) for each in self.lists],
            distances=tuple(name for name in self.distances if name in names),
        )

    def silencing(self, name: str) -> "Pool":
        """The pool in which this run returns nothing."""
        run = self.names.index(name)

        def without(lists: Lists) -> Lists:
            rows = [each[: 0 if index == run else None] for index, each in enumerate(lists.rows)]
            scores = [each[: len(kept)] for each, kept in zip(lists.scores, rows, strict=True)]
            return attrs.evolve(lists, rows=rows, scores=scores).of_runs(range(len(rows)))

        return attrs.evolve(self, lists=list(map(without, self.lists)))

    def gaps(self) -> list[str]:
        """A note on each run that leaves out topics which another answers."""
        notes = []
        for run, name in enumerate(self.names):
            if missing := [quoted(each.topic) for each in self.lists if not len(each.rows[run])]:
                total = counted(len(self.lists), "topic")
                notes.append(f"{name}: {len(missing):,} of {total} missing, fused without it ({some(missing)})")
        return notes

    def to_run(self, name: str, rankings: Sequence[tuple[Ints, Floats]]) -> Run:
        """The run that lists, for each topic, these documents with these scores, already in order."""
        answered = [(lists, *ranking) for lists, ranking in zip(self.lists, rankings, strict=True) if len(lists)]
        return Run(
            name,
            tuple(lists.topic for lists, _, _ in answered),
            bounds_of([len(rows) for _, rows, _ in answered]),
            self.vocabulary.gather(np.concatenate([lists.documents[rows] for lists, rows, _ in answered])),
            np.concatenate([scores for _, _, scores in answered]),
        )


def _encode(tables: Sequence[Table]) -> tuple[pl.Series, list[Ints]]:
    """The vocabulary, and for each table its documents' places in it."""
    documents = pl.concat([table.documents for table in tables], rechunk=False)
    vocabulary = documents.unique().sort(descending=True)
    # Hashes join twice as fast as text, and as exactly once no two ids share one.
    seed = next(each for each in itertools.count() if vocabulary.hash(each).n_unique() == len(vocabulary))
    numbered = vocabulary.hash(seed).to_frame("hash").with_row_index("code")
    codes = documents.hash(seed).to_frame("hash").join(numbered, "hash", "left", maintain_order="left")["code"]
    ends = np.cumsum([len(table) for table in tables])
    return vocabulary, list(np.split(codes.to_numpy(), ends[:-1]))


def _distinct(codes: Ints) -> Ints:
    """As np.unique, which hashes and is several times slower here."""
    codes.sort()
    first = np.ones(len(codes), bool)
    first[1:] = codes[1:] != codes[:-1]
    return codes[first]
