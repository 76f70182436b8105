"""A model: all that is needed to fuse the same systems' results again, as a small JSON file."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Unpack

import attrs
import numpy as np

from metafuse.arrays import Floats, Ints
from metafuse.components.parameters import REQUIRED, build, param
from metafuse.components.registry import Registry, registry_with
from metafuse.data.pooled_topic import PooledTopic
from metafuse.errors import InputError, MetafuseError, PluginError, counted, explained, quoted, some, warn
from metafuse.fusion.base import Fusion
from metafuse.fusion.normalizing import Candidates, Normalizer, State
from metafuse.fusion.serving import ResultList, aligned, check_no_padding
from metafuse.io.options import RUN_OPTIONS, ModelReading, Reading, ReadingOptions
from metafuse.io.stored import read_stored, versioned, write_stored

if TYPE_CHECKING:
    from metafuse.data.pool import Pool
    from metafuse.data.reading import RunSources
    from metafuse.data.tables import Run
    from metafuse.io.sources import PathLike
    from metafuse.measures.base import Measure
    from metafuse.measures.evaluation import Evaluation

FORMAT, VERSION = "metafuse-model", 1
# Sums that are equal on paper differ in their last bits with the order of the terms. They are ties.
_ROUNDING_ERROR = 2.0**-50
_FLOAT32_SAFE = 2.0**126


@attrs.frozen(kw_only=True, eq=False)
class Model:
    runs: tuple[str, ...]
    fusion: Fusion
    normalizer: Normalizer
    state: State
    """What the fusion learned."""
    fitted: Mapping[str, State]
    """What the normalizer learned, for each run."""
    depth: int = param(REQUIRED, "Documents kept for each topic", ge=1, le=10**9)
    distances: tuple[str, ...] = ()
    """The runs in which a lower score is the better one."""
    by_rank: tuple[str, ...] = ()
    """The runs that are ordered by their ranks."""
    as_is: tuple[str, ...] = ()
    """The runs that are never refused as doubtful."""
    column: Mapping[str, tuple[str, ...]] = attrs.Factory(dict)
    """The columns that were named when its runs were read, by role."""
    about: Mapping[str, Any] = attrs.Factory(dict)
    """How it was trained and what it scored. Fusing does not read this."""
    registry: Registry = attrs.field(factory=registry_with, repr=False)

    @property
    def weights(self) -> dict[str, float] | None:
        """Each run's weight, if the fusion has such a thing."""
        return self.fusion.run_weights(self.state)

    @property
    def summary(self) -> dict[str, Any]:
        """What a fusion that makes choices says of them."""
        return self.fusion.summary(self.state)

    @property
    def influence(self) -> dict[str, float] | None:
        """The weights; or for a fusion that is no weighted sum, its own account of how much it relies on each run."""
        return self.weights or self.summary.get("influence")

    def serve(self, results: Mapping[str, ResultList]) -> list[tuple[Any, float]]:
        """Fuse one query's lists, `{name: [(id, score), ...]}`, into one list, best first, just as `fuse` would."""
        ids, pooled = aligned(results, self.runs, self.distances, self.by_rank)
        if self.normalizer.reads_scores and self.normalizer.scales_to_list:
            check_no_padding(self.runs, pooled, self.as_is)
        rows, scores = self.rank(pooled)
        return list(zip(map(ids.__getitem__, rows.tolist()), scores.tolist(), strict=True))

    def fuse(
        self,
        runs: "RunSources",
        *,
        depth: int | None = None,
        name: str = "metafuse",
        jobs: int | None = None,
        **options: Unpack[ReadingOptions],
    ) -> "Run":
        """Fuse the model's runs, found among `runs` by name. Any others are left out."""
        from metafuse.data.naming import is_nameless, name_runs
        from metafuse.data.pool import Pool
        from metafuse.data.reading import read_unjudged
        from metafuse.fusion.normalizing import check_scaling

        if isinstance(runs, list | tuple) and any(map(is_nameless, runs)):
            warn(["runs without names count as run1, run2 and so on, in the order given; pass {name: run}"])
        pool = Pool.checked(read_unjudged(self.pick(name_runs(runs)), self.reading(options), jobs))
        check_scaling(pool, self.normalizer)
        warn(pool.gaps())
        return (self if depth is None else attrs.evolve(self, depth=depth)).fuse_pool(pool, name)

    def reading(self, options: ReadingOptions) -> Reading:
        """The given options, added to those with which the model's runs were read for training."""
        given = Reading.of(options)
        pooled: dict[str, Any] = {key: (*getattr(given, key), *getattr(self, key)) for key in RUN_OPTIONS}
        return ModelReading(
            **pooled, column=given.column, on_bad_line=given.on_bad_line, remembered_column=dict(self.column)
        )

    def pick(self, named: Mapping[str, Any]) -> dict[str, Any]:
        """The model's runs, in its order."""
        extra = [name for name in named if name not in self.runs]
        if missing := [name for name in self.runs if name not in named]:
            given = f"; it does not know {some(map(quoted, extra))}" if extra else ""
            raise InputError(
                f"the model needs {counted(len(missing), 'more run')}: {some(map(quoted, missing), 20)}{given}. "
                "Runs are found by name; give a file another with NAME=PATH"
            )
        if extra:
            warn([f"not in the model, and left out: {some(extra)}"])
        return {name: named[name] for name in self.runs}

    def fuse_pool(self, pool: "Pool", name: str) -> "Run":
        pool = pool.of_runs(self.runs)
        return pool.to_run(name, self.rank_pool(pool))

    def evaluate_pool(self, pool: "Pool", measures: Mapping[str, "Measure"]) -> "Evaluation":
        """The scores of the very run that `fuse` would write."""
        from metafuse.measures.evaluation import evaluate_rankings

        pool = pool.of_runs(self.runs)
        return evaluate_rankings(pool, [rows for rows, _ in self.rank_pool(pool)], measures)

    def rank_pool(self, pool: "Pool") -> list[tuple[Ints, Floats]]:
        return [self.rank(pooled) for pooled in pool.of_runs(self.runs).topics]

    def rank(self, pooled: PooledTopic) -> tuple[Ints, Floats]:
        """One topic's fused ranking: the numbers of its documents, and their scores."""
        if not len(pooled):
            return np.empty(0, int), np.empty(0)
        if len(pooled.labels):  # these may be held-out topics
            pooled = PooledTopic(pooled.id, pooled.documents, pooled.rows, pooled.scores)
        try:
            scores = np.asarray(
                self.fusion.score(self.state, Candidates(self.runs, pooled, self.normalizer, self.fitted)),
                float,
            )
            if scores.shape != (len(pooled),) or not np.isfinite(scores).all():
                raise ValueError("it must return one finite score for each document")
        except MetafuseError:
            raise
        except (Exception, SystemExit) as error:
            raise PluginError(
                f"the fusion {self.registry.name_of(self.fusion)!r} failed: {explained(error)}"
            ) from error
        return rank_by_score(scores, self.depth)

    def to_dict(self) -> dict[str, Any]:
        stored = _Stored(
            runs=self.runs,
            distances=self.distances,
            by_rank=self.by_rank,
            as_is=self.as_is,
            column=dict(self.column),
            depth=self.depth,
            fusion=self.registry.spec_of(self.fusion),
            normalizer=None if self.fusion.own_normalizer() else self.registry.spec_of(self.normalizer),
            state=self.state,
            fitted=dict(self.fitted),
            about=dict(self.about),
        )
        fields = attrs.asdict(stored, recurse=False)
        return {"format": FORMAT, "version": VERSION} | {k: v for k, v in fields.items() if v or k == "state"}

    @classmethod
    def from_dict(cls, content: Any, registry: Registry | None = None) -> "Model":
        registry = registry or registry_with()
        stored = build(_Stored, versioned(content, FORMAT, VERSION))
        if (
            not stored.runs
            or len(set(stored.runs)) < len(stored.runs)
            or {*stored.distances, *stored.by_rank, *stored.as_is} - set(stored.runs)
        ):
            raise InputError("runs: give each run's name once, also those listed under distances, by_rank or as_is")
        fusion = registry.create("fusion", stored.fusion)
        normalizer = fusion.own_normalizer() or registry.create("normalizer", stored.normalizer)
        fields = attrs.asdict(stored, recurse=False) | {"fusion": fusion, "normalizer": normalizer}
        model = cls(**fields, registry=registry)
        model._try_out()
        return model

    def save(self, path: "PathLike") -> None:
        write_stored(path, self.to_dict())

    @classmethod
    def load(cls, path: "PathLike", registry: Registry | None = None) -> "Model":
        """Read a model. The file names registered components and holds data; nothing in it is ever run."""
        content = read_stored(path)
        try:
            return cls.from_dict(content, registry)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def _try_out(self) -> None:
        """Each fusion has a state of its own shape, so the one check that fits them all is to use it."""
        rows, scores = np.arange(2), np.array([2.0, 1.0])
        try:
            self.rank(PooledTopic("", rows, [rows] * len(self.runs), [scores] * len(self.runs)))
        except PluginError as error:
            raise InputError(f"its learned state is damaged or does not fit its runs ({error})") from None
        if self.weights is not None and not any(self.weights.values()):
            raise InputError("its weights are all zero, which would rank by document id alone")


@attrs.frozen(kw_only=True)
class _Stored:
    runs: tuple[str, ...]
    distances: tuple[str, ...] = ()
    by_rank: tuple[str, ...] = ()
    as_is: tuple[str, ...] = ()
    column: dict[str, tuple[str, ...]] = attrs.Factory(dict)
    depth: int
    fusion: dict[str, Any]
    normalizer: dict[str, Any] | None = None
    state: Any
    fitted: dict[str, Any] = attrs.Factory(dict)
    about: dict[str, Any] = attrs.Factory(dict)


def rank_by_score(scores: Floats, depth: int | None) -> tuple[Ints, Floats]:
    """The first `depth` documents, by score and then by number, and the scores to write for them."""
    order = (-scores).argsort()
    ordered = scores[order]
    falls = np.zeros(len(order), bool)
    np.greater(ordered[:-1] - ordered[1:], np.abs(ordered[1:]) * _ROUNDING_ERROR, out=falls[1:])
    level = falls.cumsum()
    # One sort of whole numbers settles all ties, and is much faster than a stable sort of the scores.
    keys = (level << 32) | order
    keys.sort()
    level = level[:depth]
    falls[:1] = True
    return keys[:depth] & 0xFFFFFFFF, _distinct_in_32_bits(ordered[falls][:depth])[level]


def _distinct_in_32_bits(scores: Floats) -> Floats:
    """Falling scores, lowered by the least that keeps them apart for trec_eval 9, which reads 32 bits."""
    if not len(scores):
        return scores
    if (largest := max(scores[0], -scores[-1])) > _FLOAT32_SAFE:
        scores = scores * (_FLOAT32_SAFE / largest)
    narrow = scores.astype(np.float32)
    if (narrow[:-1] > narrow[1:]).all():
        return scores
    # Read as sign and magnitude, the bits of a float count its steps from zero.
    steps = np.abs(narrow).view(np.int32) * np.sign(narrow).astype(np.int64)
    place = np.arange(len(steps))
    lowered = np.minimum.accumulate(steps + place) - place
    moved = np.abs(lowered).astype(np.int32).view(np.float32) * np.sign(lowered)
    return np.where(lowered == steps, scores, moved)
