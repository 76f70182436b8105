"""The conformance checks for each kind of component: optimizers, normalizers, fusions, measures and policies.

A check is a function without arguments. It fails by raising an exception, whose message says what to change.
"""

import contextlib
import inspect
import pickle
import random
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

import metafuse as mf
from metafuse.arrays import Floats
from metafuse.components.registry import Kind, Registry
from metafuse.errors import PluginError
from metafuse.fairness.simulator import FILES, FairSimulation
from metafuse.fusion.normalizing import learns
from metafuse.search.functions import shifted
from metafuse.search.loop import Search, SearchSpace, optimize, supports
from metafuse.search.spaces import Box, Simplex, Space

_SOURCE = "the `rng` that `search` is given"
_QRELS = {"1": {"a": 1, "b": 0}, "2": {"c": 2}, "3": {"z": 1}, "4": {"a": 0}}
_AWKWARD = {
    "constant": {"1": dict.fromkeys("abc", 2.0), "2": dict.fromkeys("cd", 0.0)},
    "single": {"1": {"b": 5.0}, "4": {"a": -1.0}},
    "negative": {"1": {"a": -1.0, "d": -2.0, "c": -2.0}, "2": {"c": -1e-9, "e": -1e9}},
}


def require(condition: object, advice: str) -> None:
    if not condition:
        raise PluginError(advice)


def require_repeatable(work: Callable[[], object], source: str) -> None:
    same = pickle.dumps(work()) == pickle.dumps(work())
    require(same, f"the same call gave two results; draw only from {source}, and keep no state from call to call")


def require_no_global_random_state(work: Callable[[], object], source: str) -> None:
    def state() -> bytes:
        return pickle.dumps((random.getstate(), np.random.get_state()))  # noqa: NPY002

    before = state()
    work()
    require(state() == before, f"it draws from, or seeds, `random` or `np.random`; draw from {source} instead")


def optimizer_checks(optimizer: Any, registry: Registry) -> dict[str, Callable[[], object]]:
    dim = _usual_dim(optimizer)

    def run(function: Callable[[Floats], Floats] = _bowl, dim: int = dim, evaluations: int = 600) -> list[list[float]]:
        """Return every point that the optimizer yields, first on the simplex and then in the unit cube."""
        return [
            row for space in (Simplex(dim), Box(0, 1, dim)) for row in yielded(function, space, evaluations).tolist()
        ]

    def yielded(function: Callable[[Floats], Floats], space: Space, evaluations: int) -> Floats:
        watcher = _watching(optimizer, registry.name_of(optimizer))
        optimize(function, space, watcher, evaluations=evaluations, seed=1, registry=registry)
        return np.vstack(watcher.batches)

    def stays_inside() -> None:
        for space in (Simplex(dim), Box(0, 1, dim)):
            points = yielded(_bowl, space, 600)
            require(
                np.allclose(points, space.repair(points)),
                "it yielded points outside the space; yield space.repair(points), and keep the repaired points",
            )

    found: dict[str, Callable[[], object]] = {
        "shapes and finite values": run,
        "bounds": stays_inside,
        "the same seed gives the same trace": lambda: require_repeatable(run, _SOURCE),
        "no global random state": lambda: require_no_global_random_state(run, _SOURCE),
        "one dimension": _hinting(lambda: run(dim=1), "handle it, or declare `dimensions = range(2, 1000)`"),
        "a budget below the population": _hinting(
            lambda: [run(evaluations=n) for n in (1, 3)],
            "yield whole batches, since metafuse trims the last one to the budget",
        ),
        "flat scores": _hinting(
            lambda: run(lambda x: np.zeros(len(x))), "allow for all scores being equal, and for scores of 0"
        ),
        "tied scores": _hinting(lambda: run(lambda x: _bowl(x).round(1)), "allow for equal and for negative scores"),
    }
    return {name: work for name, work in found.items() if name != "one dimension" or supports(optimizer, 1)}


def optimizer_advice(optimizer: Any, registry: Registry) -> str:
    """Describe how the optimizer compares with random search on an easy function. A poor result is not a failure."""
    dim = _usual_dim(optimizer)

    def error(which: Any, seed: int) -> float:
        function, box = shifted("sphere", dim, seed)
        return -optimize(lambda x: -function(x), box, which, evaluations=1000, seed=seed, registry=registry).score

    ours, control = (
        float(np.median([error(which, seed) for seed in range(7)]))
        for which in (optimizer, registry.default_optimizer("control"))
    )
    verdict = "better than" if ours < 0.8 * control else "no better than"
    hint = "" if ours < 3 * control else " Is it maximising? Higher scores are better."
    return (
        f"On a shifted sphere in {dim} dimensions, its median error is {ours:.2g}: "
        f"{verdict} random search's {control:.2g}.{hint}"
    )


def _usual_dim(optimizer: Any) -> int:
    """Return the number of dimensions closest to 5 that the optimizer supports."""
    return next((dim for dim in sorted(range(1, 1000), key=lambda dim: abs(dim - 5)) if supports(optimizer, dim)), 5)


def _bowl(points: Floats) -> Floats:
    """A quadratic test function. Its optimum is on the boundary, which tempts an optimizer to leave the space."""
    return np.asarray(-np.square(points - np.linspace(0, 0.6, points.shape[1])).sum(axis=1))


def _hinting(work: Callable[[], object], hint: str) -> Callable[[], None]:
    """Wrap a check so that `hint` is added to the message if it fails."""

    def hinted() -> None:
        try:
            work()
        except Exception as error:
            require(False, f"{error}; {hint}")

    return hinted


def _watching(optimizer: Any, name: str) -> Any:
    """Wrap the optimizer in a class called `name` that records its batches before the search loop repairs them."""
    batches: list[Any] = []

    def relay(inner: Any) -> Search:
        with contextlib.closing(inner), contextlib.suppress(StopIteration):
            batch = next(inner)
            while True:
                batches.append(np.array(batch, copy=True))
                batch = inner.send((yield batch))

    def search(_: object, space: SearchSpace, rng: np.random.Generator) -> Any:
        inner = optimizer.search(space, rng)
        return relay(inner) if inspect.isgenerator(inner) else inner

    return type(name, (), {"search": search, "batches": batches})()


Checks: TypeAlias = dict[str, Callable[[], object]]


def _learning(registry: Registry, source: str, **method: Any) -> Checks:
    """Return the checks that train a model with the component. `source` is where it should get random numbers."""

    def fused(qrels: Any, runs: Any) -> object:
        with warnings.catch_warnings(action="ignore"):
            model = mf.train(qrels, runs, evaluations=40, folds=2, jobs=1, registry=registry, as_is=True, **method)
            return model.fuse(runs).to_dict()

    def usual() -> object:
        return fused(*mf.simulate(topics=8, runs=3, depth=30, relevant=5))

    return {
        "one finite value for each document, and state that JSON can hold": usual,
        "constant, one-document, negative and missing lists": lambda: fused(_QRELS, _AWKWARD),
        "the same input gives the same result": lambda: require_repeatable(usual, source),
        "no global random state": lambda: require_no_global_random_state(usual, source),
    }


def _normalizer(normalizer: Any, registry: Registry) -> Checks:
    def keeps_order() -> None:
        if not learns(normalizer):
            values = normalizer.normalize(mf.Ranking(np.array([9.0, 4.0, 3.5, 1.0, -2.0]), 8))
            require((np.diff(values) <= 0).all(), "a later document got a higher value; the scores come best first")

    return _learning(registry, "its input", fusion="combsum", normalizer=normalizer) | {"order is kept": keeps_order}


def _measure(measure: Any, registry: Registry) -> Checks:
    def values(qrels: Any, run: Any) -> list[float]:
        with warnings.catch_warnings(action="ignore"):
            return [
                value
                for each in mf.evaluate_per_topic(qrels, run, measure, registry=registry).values()
                for value in each.values()
            ]

    def trains_as_it_reports() -> None:
        qrels, runs = mf.simulate(topics=8, runs=2, depth=30, relevant=5)
        trained = mf.Objective(qrels, runs, measure=measure, depth=20, registry=registry).per_topic([[1, 1], [1, 0]])[0]
        same = np.allclose(trained, values(qrels, mf.fuse(runs, depth=20)))
        require(
            same, "training and evaluation disagree; rows of rank infinity must add nothing, and columns must not mix"
        )

    return {
        "a finite value for each topic, answered or not": lambda: [values(_QRELS, run) for run in _AWKWARD.values()],
        "the same value in training as in evaluation": trains_as_it_reports,
    }


def _policy(policy: Any, registry: Registry) -> Checks:
    def rankings(sequence: str | None = None, task: Any = "rerank") -> list[str]:
        with tempfile.TemporaryDirectory() as name, warnings.catch_warnings(action="ignore"):
            folder = Path(name)
            FairSimulation(queries=6, impressions=5).write(folder)
            if sequence:
                (folder / FILES["sequence"]).write_text(sequence)
            files: dict[str, Any] = {key: folder / file for key, file in FILES.items()}
            mf.fair_rank(**files, policy=policy, task=task, registry=registry).save(folder / "run")
            return (folder / "run").read_text().splitlines()

    def sequences_apart() -> None:
        alone, others = "1.0,0\n1.1,0\n1.2,0\n", "".join(f"0.{place},{place % 6}\n" for place in range(18))
        require(
            rankings(others + alone)[-3:] == rankings(alone),
            "one sequence changed another's rankings; keep each row's state in that row",
        )

    source = "queries.uniform()"
    return {
        "every ranking lists every candidate once": lambda: [rankings(task=task) for task in ("rerank", "retrieval")],
        "the same seed gives the same rankings": lambda: require_repeatable(rankings, source),
        "no global random state": lambda: require_no_global_random_state(rankings, source),
        "no state crosses between sequences": sequences_apart,
    }


CHECKS: dict[Kind, Callable[[Any, Registry], Checks]] = {
    "normalizer": _normalizer,
    "fusion": lambda fusion, registry: _learning(registry, "training.rng", fusion=fusion),
    "measure": _measure,
    "policy": _policy,
}
