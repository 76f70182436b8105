"""What a policy is."""

import itertools
from collections.abc import Iterator, Mapping
from typing import ClassVar

import attrs
import numpy as np

from metafuse.arrays import Ints
from metafuse.errors import MetafuseError, PluginError, explained
from metafuse.fairness.queries import Queries


@attrs.frozen(kw_only=True)
class Policy:
    """Answers a query that is asked again and again. A subclass defines `rankings`."""

    tunable: ClassVar[Mapping[str, tuple[float, float]]] = {}
    """The parameters that an optimizer may search, each between two positive bounds."""
    horizon_free: ClassVar[bool] = False
    """Whether its best parameters are the same for any number of impressions, so that a few suffice to tune it."""

    def rankings(self, queries: Queries) -> Iterator[Ints]:
        """For one impression after another, without end, every row's order, as `queries.ranked_by` gives it."""
        raise NotImplementedError


def play(policy: Policy, queries: Queries, impressions: int, *, check: bool = True) -> Iterator[Ints]:
    """The policy's first rankings, with anything that goes wrong put down to it by name."""
    played = 0
    try:
        for order in itertools.islice(policy.rankings(queries), impressions):
            if check and not _is_order(np.asarray(order), queries):
                raise ValueError("each row must list every candidate once, the padding last; use queries.ranked_by")
            played += 1
            yield order
        if played < impressions:
            raise ValueError(f"it stopped after {played} of {impressions} impressions; yield rankings without end")
    except MetafuseError:
        raise
    except (Exception, SystemExit) as error:
        raise PluginError(f"the policy {type(policy).__name__} failed: {explained(error)}") from error


def _is_order(order: np.ndarray, queries: Queries) -> bool:
    if order.shape != queries.present.shape or order.dtype.kind not in "iu":
        return False
    complete = (np.sort(order, axis=1) == np.arange(order.shape[1])).all()
    return bool(complete and (np.take_along_axis(queries.present, order, axis=1) == queries.present).all())
