"""Where a search may go. Optimizers see the simplex or the unit cube; `decode` gives the user's point."""

from typing import Any, ClassVar, Protocol

import attrs
import numpy as np

from metafuse.arrays import Floats
from metafuse.components.parameters import REQUIRED, param
from metafuse.errors import InputError


class Space(Protocol):
    is_simplex: ClassVar[bool]

    @property
    def dim(self) -> int: ...
    def repair(self, points: Floats) -> Floats: ...
    def decode(self, points: Floats) -> Floats: ...
    def encode(self, points: Floats) -> Floats: ...


@attrs.frozen
class Simplex:
    """Non-negative weights that sum to 1."""

    dim: int = param(REQUIRED, "Number of weights", ge=1)
    is_simplex: ClassVar[bool] = True

    def repair(self, points: Floats) -> Floats:
        return _unit_sum(np.minimum(np.maximum(points, 0), 1e300))

    def decode(self, points: Floats) -> Floats:
        return points

    def encode(self, points: Floats) -> Floats:
        return self.repair(points)


@attrs.frozen(eq=False, init=False)
class Box:
    """Each coordinate between its own bounds. Plain numbers stand for the same bound in all `dim`."""

    lower: Floats
    upper: Floats
    is_simplex: ClassVar[bool] = False

    def __init__(self, lower: Any, upper: Any, dim: int = 1) -> None:
        try:
            lower, upper, _ = np.broadcast_arrays(np.array(lower, float), np.array(upper, float), np.empty(dim))
        except (TypeError, ValueError):
            raise InputError("a box needs numbers as bounds, as many lower ones as upper ones") from None
        if lower.ndim != 1 or not len(lower) or not (np.isfinite([lower, upper]).all() and (lower <= upper).all()):
            raise InputError("a box needs a flat list of finite bounds, each lower one at most its upper one")
        self.__attrs_init__(lower, upper)

    @property
    def dim(self) -> int:
        return len(self.lower)

    def repair(self, points: Floats) -> Floats:
        return np.minimum(np.maximum(points, 0), 1)

    def decode(self, points: Floats) -> Floats:
        return np.minimum(self.lower + points * (self.upper - self.lower), self.upper)

    def encode(self, points: Floats) -> Floats:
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
