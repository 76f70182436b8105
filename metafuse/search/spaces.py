"""Search spaces. Optimizers work in the simplex or the unit cube, and a space maps their points to the user's."""

from typing import ClassVar, Protocol

import attrs
import numpy as np
from numpy.typing import ArrayLike

from metafuse.arrays import Floats
from metafuse.components.parameters import REQUIRED, param
from metafuse.errors import InputError


class Space(Protocol):
    """What `optimize` needs from a search space. `Box` documents the methods."""

    is_simplex: ClassVar[bool]

    @property
    def dim(self) -> int: ...
    def repair(self, points: Floats) -> Floats: ...
    def decode(self, points: Floats) -> Floats: ...
    def encode(self, points: Floats) -> Floats: ...


@attrs.frozen
class Simplex:
    """The search space of non-negative weights that sum to 1.

    Args:
        dim: The number of weights.

    Raises:
        InputError: If `dim` is not a whole number of at least 1.

    Example:
        >>> import metafuse as mf
        >>> import numpy as np
        >>> mf.Simplex(3).repair(np.array([[3.0, -1.0, 1.0]])).tolist()
        [[0.75, 0.0, 0.25]]
    """

    dim: int = param(REQUIRED, "Number of weights", ge=1)
    is_simplex: ClassVar[bool] = True

    def repair(self, points: Floats) -> Floats:
        """Set negative weights to 0 and scale each row to sum to 1. A row of zeros becomes equal weights."""
        return _unit_sum(np.minimum(np.maximum(points, 0), 1e300))

    def decode(self, points: Floats) -> Floats:
        """Return the points unchanged, because the optimizer's points are already weights."""
        return points

    def encode(self, points: Floats) -> Floats:
        """Convert the user's points to the optimizer's, by moving them onto the simplex."""
        return self.repair(points)


@attrs.frozen(eq=False, init=False)
class Box:
    """The search space in which each coordinate lies between its own bounds.

    Args:
        lower: The lower bound of each coordinate, or one number for all of them.
        upper: The upper bound of each coordinate, or one number for all of them.
        dim: The number of coordinates. It is needed only if both bounds are single numbers.

    Raises:
        InputError: If the bounds are not finite numbers, their lengths differ, or a lower one exceeds its upper one.

    Example:
        >>> import metafuse as mf
        >>> import numpy as np
        >>> mf.Box(-5, 5, dim=3).dim
        3
        >>> mf.Box([0, 10], [1, 20]).decode(np.array([[0.5, 0.5]])).tolist()
        [[0.5, 15.0]]
    """

    lower: Floats
    upper: Floats
    is_simplex: ClassVar[bool] = False

    def __init__(self, lower: ArrayLike, upper: ArrayLike, dim: int = 1) -> None:
        try:
            lower, upper, _ = np.broadcast_arrays(np.array(lower, float), np.array(upper, float), np.empty(dim))
        except (TypeError, ValueError):
            raise InputError("a box needs numbers as bounds, as many lower ones as upper ones") from None
        if lower.ndim != 1 or not len(lower) or not (np.isfinite([lower, upper]).all() and (lower <= upper).all()):
            raise InputError("a box needs a flat list of finite bounds, each lower one at most its upper one")
        self.__attrs_init__(lower, upper)

    @property
    def dim(self) -> int:
        """The number of coordinates."""
        return len(self.lower)

    def repair(self, points: Floats) -> Floats:
        """Clip the optimizer's points to the unit cube."""
        return np.minimum(np.maximum(points, 0), 1)

    def decode(self, points: Floats) -> Floats:
        """Map the optimizer's points from the unit cube into the box."""
        return np.minimum(self.lower + points * (self.upper - self.lower), self.upper)

    def encode(self, points: Floats) -> Floats:
        """Map the user's points from the box into the unit cube, clipping any that lie outside."""
        return self.repair((points - self.lower) / np.where(self.upper > self.lower, self.upper - self.lower, 1))


class SignedWeights(Box):
    """Weights of either sign whose magnitudes sum to 1."""

    def __init__(self, dim: int) -> None:
        super().__init__(-1, 1, dim)

    def decode(self, points: Floats) -> Floats:
        return _unit_sum(super().decode(points))


def _unit_sum(points: Floats) -> Floats:
    total = np.abs(points).sum(axis=-1, keepdims=True)
    if not total.all():  # all-zero weights would rank by document id alone
        return _unit_sum(np.where(total > 0, points, 1.0))
    return np.asarray(points / total)
