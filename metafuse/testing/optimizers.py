"""The checks of an optimizer."""

import contextlib
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from metafuse.arrays import Floats
from metafuse.registry import Registry
from metafuse.search.functions import shifted
from metafuse.search.loop import optimize, supports
from metafuse.search.protocol import Search, SearchSpace
from metafuse.search.spaces import Box, Simplex, Space
from metafuse.testing.failure import require, require_no_global_chance, require_repeatable

_SOURCE = "the `rng` that `search` is given"


def checks(optimizer: Any, registry: Registry) -> dict[str, Callable[[], object]]:
    dim = _usual_dim(optimizer)

    def run(function: Callable[[Floats], Floats] = _bowl, dim: int = dim, evaluations: int = 600) -> list[list[float]]:
        """Every candidate as it was yielded, on the simplex and then in the cube."""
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
                "it yielded points outside the space; yield space.repair(candidates), and keep those",
            )

    found: dict[str, Callable[[], object]] = {
        "shapes and finite values": run,
        "bounds": stays_inside,
        "the same seed gives the same trace": lambda: require_repeatable(run, _SOURCE),
        "no global random state": lambda: require_no_global_chance(run, _SOURCE),
        "one dimension": _hinting(lambda: run(dim=1), "handle it, or declare `dimensions = range(2, 1000)`"),
        "a budget below the population": _hinting(
            lambda: [run(evaluations=n) for n in (1, 3)], "the loop trims a batch itself"
        ),
        "flat scores": _hinting(lambda: run(lambda x: np.zeros(len(x))), "allow for all scores being equal, and 0"),
        "tied scores": _hinting(lambda: run(lambda x: _bowl(x).round(1)), "allow for equal and for negative scores"),
    }
    return {name: work for name, work in found.items() if name != "one dimension" or supports(optimizer, 1)}


def advice(optimizer: Any, registry: Registry) -> str:
    dim = _usual_dim(optimizer)

    def error(which: Any, seed: int) -> float:
        function, box = shifted("sphere", dim, seed)
        return -optimize(lambda x: -function(x), box, which, evaluations=1000, seed=seed, registry=registry).score

    ours, control = (float(np.median([error(which, seed) for seed in range(7)])) for which in (optimizer, "random"))
    verdict = "better than" if ours < 0.8 * control else "no better than"
    hint = "" if ours < 3 * control else " Is it maximising? Higher scores are better."
    return (
        f"On a shifted sphere in {dim} dimensions, its median error is {ours:.2g}: "
        f"{verdict} random search's {control:.2g}.{hint}"
    )


def _usual_dim(optimizer: Any) -> int:
    return next((dim for dim in sorted(range(1, 1000), key=lambda dim: abs(dim - 5)) if supports(optimizer, dim)), 5)


def _bowl(points: Floats) -> Floats:
    """Its optimum lies on the boundary, which tempts an optimizer to cross it."""
    return np.asarray(-np.square(points - np.linspace(0, 0.6, points.shape[1])).sum(axis=1))


def _hinting(work: Callable[[], object], hint: str) -> Callable[[], None]:
    def hinted() -> None:
        try:
            work()
        except Exception as error:
            require(False, f"{error}; {hint}")

    return hinted


def _watching(optimizer: Any, name: str) -> Any:
    """The optimizer under its own name, with a record of its batches before the loop repairs them."""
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
