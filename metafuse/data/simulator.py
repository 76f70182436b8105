"""Simulated runs and qrels for demonstrations, tests and benchmarks. Their scores say nothing about real data."""

import attrs
import numpy as np
import polars as pl

from metafuse.arrays import Floats
from metafuse.components.parameters import param
from metafuse.data.tables import Qrels, Run
from metafuse.errors import InputError

_MAX_LINES = 200_000_000


@attrs.frozen(kw_only=True)
class Simulation:
    """The settings for simulating runs of unequal quality.

    Each run scores a document by its true merit plus noise. The runs come in families of two, which share part of their
    noise.
    """

    topics: int = param(100, "Number of topics", ge=1)
    runs: int = param(8, "Number of runs", ge=1, le=1000)
    depth: int = param(1000, "Documents that a run lists for a topic", ge=1)
    relevant: float = param(45.0, "Median number of relevant documents per topic", gt=0)
    skew: float = param(1.0, "Standard deviation of the logarithm of the number of relevant documents", ge=0, le=5)
    ties: float = param(0.25, "Share of the runs whose scores are rounded, and so often tie", ge=0, le=1)
    seed: int = param(0, "Random seed", ge=0)

    def __attrs_post_init__(self) -> None:
        if self.topics * self.runs * self.depth > _MAX_LINES:
            raise InputError(f"topics x runs x depth is beyond the limit of {_MAX_LINES:,} lines")

    @property
    def groups(self) -> dict[str, str]:
        """The family of each run."""
        width = len(str(self.runs))
        return {f"sim{run + 1:0{width}}": f"family{run // 2 + 1}" for run in range(self.runs)}

    def generate(self) -> tuple[Qrels, list[Run]]:
        rng = np.random.default_rng(self.seed)
        noise = rng.permutation(np.geomspace(0.5, 1.4, self.runs))
        collection = 12 * self.depth
        ids = ("D" + pl.int_range(50 * collection, eager=True).cast(pl.String)).alias("document")
        judged, listed = [], []
        for _ in range(self.topics):
            documents = rng.choice(len(ids), collection, replace=False)
            labels = self._labels(collection, rng)
            scores = self._scores(labels, noise, rng)
            best = np.argpartition(-scores, self.depth, axis=1)[:, : self.depth]
            top = np.take_along_axis(scores, best, axis=1)
            # As in TREC pooling, the documents that the runs rank highest are judged too.
            pooled = labels > 0
            pooled[best[top >= np.quantile(top, 0.9, axis=1, keepdims=True)]] = True
            judged.append((documents[pooled], labels[pooled]))
            listed.append((documents[best].astype(np.int32), top))

        def rows(documents: list[np.ndarray], values: Floats) -> pl.DataFrame:
            topic = np.repeat(np.arange(1, self.topics + 1), [len(each) for each in documents])
            columns = {"topic": topic, "document": ids.gather(np.concatenate(documents)), "value": values}
            return pl.DataFrame(columns).cast({"topic": pl.String})

        qrels = Qrels.from_records(
            "qrels", rows([each for each, _ in judged], np.concatenate([each for _, each in judged]))
        )
        runs = []
        for run, name in enumerate(self.groups):
            values = np.concatenate([top[run] for _, top in listed], dtype=float)
            values = _on_own_scale(values, rounded=int((run + 1) * self.ties) > int(run * self.ties), rng=rng)
            runs.append(Run.from_records(name, rows([each[run] for each, _ in listed], values)))
        return qrels, runs

    def _labels(self, collection: int, rng: np.random.Generator) -> Floats:
        count = int(np.clip(round(self.relevant * rng.lognormal(0, self.skew)), 1, collection // 3))
        labels = np.zeros(collection)
        labels[:count] = 1 + (rng.random(count) < 0.25)
        return labels

    def _scores(self, labels: Floats, noise: Floats, rng: np.random.Generator) -> Floats:
        """Return a row of document scores for each run."""
        families = np.arange(self.runs) // 2
        ease = rng.normal(2.45, 0.6)
        merit = rng.standard_normal(len(labels)) + ease * np.sqrt(labels)
        shared = rng.standard_normal((families[-1] + 1, len(labels)), np.float32)[families]
        own = rng.standard_normal((self.runs, len(labels)), np.float32)
        luck = rng.lognormal(0, 0.2, self.runs)
        return np.asarray(merit + (noise * luck)[:, None] * (0.6 * shared + 0.8 * own), np.float32)


def simulate(**settings: float) -> tuple[Qrels, list[Run]]:
    """Simulate qrels and runs, for trying metafuse without data. Scores on them say nothing about real data.

    Args:
        **settings: Any of the following.

            - `topics`: The number of topics (default 100).
            - `runs`: The number of runs (default 8, at most 1,000).
            - `depth`: The number of documents that a run lists for each topic (default 1,000).
            - `relevant`: The median number of relevant documents per topic (default 45).
            - `skew`: The standard deviation of the logarithm of that number (default 1, at most 5).
            - `ties`: The share of the runs whose scores are rounded, so that they often tie (default 0.25).
            - `seed`: The random seed (default 0). The same settings always give the same data.

    Returns:
        The qrels and a list of runs.

    Raises:
        InputError: If a setting is out of range, or the runs would have more than 200 million lines in all.

    Example:
        >>> import metafuse as mf
        >>> qrels, runs = mf.simulate(topics=5, runs=2, depth=20)
        >>> runs
        [<Run 'sim1': 5 topics, 100 rows>, <Run 'sim2': 5 topics, 100 rows>]
    """
    return Simulation(**settings).generate()  # type: ignore[arg-type]


def _on_own_scale(scores: Floats, *, rounded: bool, rng: np.random.Generator) -> Floats:
    scores = np.round(scores, 2) if rounded else scores
    curved = np.exp(scores / 4) if rng.random() < 0.5 else scores
    return np.round(curved * rng.lognormal(1, 1) + rng.uniform(-10, 10), 6) + 0.0
