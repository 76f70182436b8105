"""The array types that the package passes around, and rows cut into consecutive segments."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Flags: TypeAlias = NDArray[np.bool_]


def bounds_of(sizes: Any) -> Ints:
    """Where consecutive segments of these sizes start, and last where they end."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def places_in(bounds: Ints) -> Ints:
    """For each row, its place in its segment, from 0."""
    return np.asarray(np.arange(bounds[-1]) - np.repeat(bounds[:-1], np.diff(bounds)))
