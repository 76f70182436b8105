"""Type aliases for NumPy arrays, and helpers for arrays whose rows are divided into consecutive segments."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Flags: TypeAlias = NDArray[np.bool_]


def bounds_of(sizes: Any) -> Ints:
    """Return the start of each of the consecutive segments with these sizes, followed by the end of the last."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def places_in(bounds: Ints) -> Ints:
    """Return each row's position within its segment, counting from 0."""
    return np.asarray(np.arange(bounds[-1]) - np.repeat(bounds[:-1], np.diff(bounds)))


def are_whole(values: Floats) -> bool:
    return bool((values == np.floor(values)).all())
