"""How a check fails, and the two checks of randomness that every kind of component shares."""

import pickle
import random
from collections.abc import Callable

import numpy as np

from metafuse.errors import PluginError


def require(condition: object, advice: str) -> None:
    if not condition:
        raise PluginError(advice)


def require_repeatable(work: Callable[[], object], source: str) -> None:
    same = pickle.dumps(work()) == pickle.dumps(work())
    require(same, f"the same call gave two results; draw only from {source}, and keep no state from call to call")


def require_no_global_chance(work: Callable[[], object], source: str) -> None:
    def state() -> bytes:
        return pickle.dumps((random.getstate(), np.random.get_state()))  # noqa: NPY002

    before = state()
    work()
    require(state() == before, f"it draws from, or seeds, `random` or `np.random`; draw from {source} instead")
