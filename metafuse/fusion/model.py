"""A model: all that is needed to fuse the same systems' results again, as a small JSON file."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Unpack

import attrs
import numpy as np

from metafuse.arrays import Floats, Ints
from metafuse.data.documents import read_document, versioned, write_document
from metafuse.data.lists import Lists
from metafuse.data.options import RUN_OPTIONS, ModelReading, Reading, ReadingOptions
from metafuse.errors import InputError, MetafuseError, PluginError, counted, explained, quoted, some, warn
from metafuse.fusion import ordering
from metafuse.fusion.base import Fusion, Normalizer, State
from metafuse.fusion.candidates import Candidates
from metafuse.fusion.serving import Results, aligned, check_no_padding
from metafuse.parameters import REQUIRED, build, param
from metafuse.registry import Registry, registry_with

if TYPE_CHECKING:
    from metafuse.data.pool import Pool
    from metafuse.data.sources import PathLike
    from metafuse.data.tables import Run

FORMAT, VERSION = "metafuse-model", 1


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
        return self._by_run(self.state, "weights")

    @property
    def summary(self) -> dict[str, Any]:
        """What a fusion that makes choices says of them, under `summary` in its state."""
        summary = self.state.get("summary") if isinstance(self.state, dict) else None
        return summary if isinstance(summary, dict) else {}

    @property
    def influence(self) -> dict[str, float] | None:
        """The weights; or for a fusion that is no weighted sum, its own account of how much it relies on each run."""
        return self.weights or self._by_run(self.summary, "influence")

    def serve(self, results: Mapping[str, Results]) -> list[tuple[Any, float]]:
        """Fuse one query's lists, `{name: [(id, score), ...]}`, into one list, best first, just as `fuse` would."""
        ids, lists = aligned(results, self.runs, self.distances, self.by_rank)
        if self.normalizer.reads_scores and self.normalizer.scales_to_list:
            check_no_padding(self.runs, lists, self.as_is)
        rows, scores = self.rank(lists)
        return list(zip(map(ids.__getitem__, rows.tolist()), scores.tolist(), strict=True))

    def fuse(
        self,
        runs: Any,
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
        from metafuse.fusion.scaling import check_scaling

        if isinstance(runs, list | tuple) and any(map(is_nameless, runs)):
            warn(["runs without names count as run1, run2 and so on, in the order given; pass {name: run}"])
        pool = Pool.checked(read_unjudged(self.pick(name_runs(runs)), self.reading(options), jobs))
        check_scaling(pool, self.normalizer)
        warn(pool.gaps())
        return (self if depth is None else attrs.evolve(self, depth=depth)).fuse_pool(pool, name)

    def reading(self, options: ReadingOptions) -> Reading:
        """The given options, added to those with which the model's runs were read for training."""
        given = Reading.of(options)
        lists: dict[str, Any] = {key: (*getattr(given, key), *getattr(self, key)) for key in RUN_OPTIONS}
        return ModelReading(
            **lists, column=given.column, on_bad_line=given.on_bad_line, remembered_column=dict(self.column)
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

    def rank_pool(self, pool: "Pool") -> list[tuple[Ints, Floats]]:
        return [self.rank(lists) for lists in pool.of_runs(self.runs).lists]

    def rank(self, lists: Lists) -> tuple[Ints, Floats]:
        """One topic's fused ranking: the numbers of its documents, and their scores."""
        if not len(lists):
            return np.empty(0, int), np.empty(0)
        if len(lists.labels):  # these may be held-out topics
            lists = Lists(lists.topic, lists.documents, lists.rows, lists.scores)
        try:
            scores = np.asarray(
                self.fusion.score(self.state, Candidates(self.runs, lists, self.normalizer, self.fitted)),
                float,
            )
            if scores.shape != (len(lists),) or not np.isfinite(scores).all():
                raise ValueError("it must return one finite score for each document")
        except MetafuseError:
            raise
        except (Exception, SystemExit) as error:
            raise PluginError(
                f"the fusion {self.registry.name_of(self.fusion)!r} failed: {explained(error)}"
            ) from error
        return ordering.rank(scores, self.depth)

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
        write_document(path, self.to_dict())

    @classmethod
    def load(cls, path: "PathLike", registry: Registry | None = None) -> "Model":
        """Read a model. The file names registered components and holds data; nothing in it is ever run."""
        content = read_document(path)
        try:
            return cls.from_dict(content, registry)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def _by_run(self, table: State, key: str) -> dict[str, float] | None:
        """A plugin's state may use these keys for anything, so they count only if they give runs numbers."""
        found = table.get(key) if isinstance(table, dict) else None
        fits = isinstance(found, dict) and all(
            run in self.runs and isinstance(each, int | float) for run, each in found.items()
        )
        return found if fits and found else None

    def _try_out(self) -> None:
        """Each fusion has a state of its own shape, so the one check that fits them all is to use it."""
        rows, scores = np.arange(2), np.array([2.0, 1.0])
        try:
            self.rank(Lists("", rows, [rows] * len(self.runs), [scores] * len(self.runs)))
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
