"""Simulated runs and qrels, for demonstrations, tests and benchmarks. No figure from them says anything real."""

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
    """Systems of unequal quality that see each document's merit through noise, part of it shared by a family."""

    topics: int = param(100, "Number of topics", ge=1)
    runs: int = param(8, "Number of systems", ge=1, le=1000)
    depth: int = param(1000, "Documents that a run lists for a topic", ge=1)
    relevant: float = param(45.0, "Median number of relevant documents a topic", gt=0)
    skew: float = param(1.0, "Deviation of the logarithm of that number", ge=0, le=5)
    ties: float = param(0.25, "Share of the systems whose scores are rounded, and so often tie", ge=0, le=1)
    seed: int = param(0, "Seed", ge=0)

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
            # As in a TREC pool, what the systems rank highest is judged too.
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
        """A row of scores for each system."""
        families = np.arange(self.runs) // 2
        ease = rng.normal(2.45, 0.6)
        merit = rng.standard_normal(len(labels)) + ease * np.sqrt(labels)
        shared = rng.standard_normal((families[-1] + 1, len(labels)), np.float32)[families]
        own = rng.standard_normal((self.runs, len(labels)), np.float32)
        luck = rng.lognormal(0, 0.2, self.runs)
        return np.asarray(merit + (noise * luck)[:, None] * (0.6 * shared + 0.8 * own), np.float32)


def simulate(**settings: float) -> tuple[Qrels, list[Run]]:
    """Simulated qrels and runs. The settings are `topics`, `runs`, `depth`, `relevant`, `skew`, `ties` and `seed`."""
    return Simulation(**settings).generate()  # type: ignore[arg-type]


def _on_own_scale(scores: Floats, *, rounded: bool, rng: np.random.Generator) -> Floats:
    scores = np.round(scores, 2) if rounded else scores
    curved = np.exp(scores / 4) if rng.random() < 0.5 else scores
    return np.round(curved * rng.lognormal(1, 1) + rng.uniform(-10, 10), 6) + 0.0
