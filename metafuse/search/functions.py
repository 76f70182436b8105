"""Standard test functions for optimizers. Each has its minimum, 0, at the origin, and `shifted` moves it."""

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from metafuse.arrays import Floats
from metafuse.search.spaces import Box

FunctionName: TypeAlias = Literal["sphere", "ellipsoid", "rosenbrock", "rastrigin", "ackley", "griewank"]


def _ellipsoid(x: Floats) -> Floats:
    return np.asarray((np.logspace(0, 6, x.shape[1]) * x**2).sum(axis=1))


def _rosenbrock(x: Floats) -> Floats:
    y = x + 1
    return np.asarray((100 * (y[:, 1:] - y[:, :-1] ** 2) ** 2 + x[:, :-1] ** 2).sum(axis=1))


def _ackley(x: Floats) -> Floats:
    return np.asarray(
        20 + np.e - 20 * np.exp(-0.2 * np.sqrt((x**2).mean(axis=1))) - np.exp(np.cos(2 * np.pi * x).mean(axis=1))
    )


def _griewank(x: Floats) -> Floats:
    return np.asarray(1 + (x**2).sum(axis=1) / 4000 - np.cos(x / np.sqrt(np.arange(1, x.shape[1] + 1))).prod(axis=1))


# Each function is paired with the half-width of its usual search box.
FUNCTIONS: dict[FunctionName, tuple[Callable[[Floats], Floats], float]] = {
    "sphere": (lambda x: (x**2).sum(axis=1), 5.12),
    "ellipsoid": (_ellipsoid, 5.12),
    "rosenbrock": (_rosenbrock, 2.048),
    "rastrigin": (lambda x: (x**2 + 10 - 10 * np.cos(2 * np.pi * x)).sum(axis=1), 5.12),
    "ackley": (_ackley, 32.768),
    "griewank": (_griewank, 600),
}


def shifted(name: FunctionName, dim: int, seed: int) -> tuple[Callable[[Floats], Floats], Box]:
    """Return a function that gives each point's error, and the box to search.

    The optimum is moved to a random position, because some optimizers drift toward the centre of the box.
    """
    function, half = FUNCTIONS[name]
    optimum = np.random.default_rng([seed, dim, 1]).uniform(-0.8 * half, 0.8 * half, dim)
    return lambda points: np.maximum(function(points - optimum), 0), Box(-half, half, dim)
