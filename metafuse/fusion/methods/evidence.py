"""What the experts of `auto` read of a topic: several views of each run, and what the runs say together.

Here a matrix has a row for each feature and a column for each document. The features of one view lie together, in the
order of the runs. Features that belong to no single run are "shared", and come last.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from metafuse.arrays import Floats
from metafuse.fusion.base import weighted_sum
from metafuse.fusion.methods.normalizers import MinMax, ZScore, reciprocal_ranks
from metafuse.fusion.methods.sums import non_negative
from metafuse.fusion.methods.trees import walk
from metafuse.fusion.normalizing import Candidates, by_topic

VIEWS = 4
"""A view is one normalization of the runs, scaled so that a run's top document gets about 1."""
MIN_MAX, Z_SCORE = MinMax(), ZScore()  # making these anew would slow serving down
_VIEW_SCALES = np.array([1, 1 / 5, 61, 6])[:, None, None]


class Evidence:
    """The features of a topic or a stack. Each is computed when it is first needed."""

    def __init__(self, topic: Candidates) -> None:
        self.topic, self.runs = topic, len(topic.names)

    @functools.cached_property
    def views(self) -> Floats:
        topic = self.topic
        scaled = topic.under(MIN_MAX), non_negative(topic, topic.under(Z_SCORE))
        views = np.array([each.T for each in (*scaled, reciprocal_ranks(topic, 60), reciprocal_ranks(topic, 5))])
        views *= _VIEW_SCALES
        return views.reshape(-1, len(topic))

    @functools.cached_property
    def together(self) -> Floats:
        views = self.views.reshape(VIEWS, self.runs, -1)
        return self._together(views.max(axis=1), views.sum(axis=1), self.topic.votes)

    @property
    def lengths(self) -> Floats:
        """The length of each run's list, in a matrix that broadcasts to the documents."""
        if stack := self.topic.stack:
            return np.diff(stack.list_bounds).repeat(np.diff(stack.bounds), axis=1)
        return np.array([[len(each)] for each in self.topic.pooled.rows])

    def summarised(self, summarise: Callable[[Floats], Floats], values: Floats) -> Floats:
        return by_topic(self.topic, summarise, values)

    def total(self, expert: str, by_run: Callable[[], Floats], weights: Sequence[float], *shared: Floats) -> Floats:
        """Return an expert's weighted sum of the features that `by_run` gives, and of the `shared` ones."""
        return weighted_sum((np.concatenate([by_run(), *shared]) if shared else by_run()).T, weights)

    def predicted(self, expert: str, by_run: Callable[[], Floats], trees: list[Any], *shared: Floats) -> Floats:
        """Like `total`, for an expert's trees."""
        return walk(trees, np.concatenate([by_run(), *shared], dtype=np.float32).T)

    def _together(self, highest: Floats, sums: Floats, votes: Any) -> Floats:
        """Return each view's maximum and the root of its mean, and the share of the votes."""
        return np.concatenate([highest, np.sqrt(sums / self.runs), [votes / self.runs]])


class EvidenceWithoutRun(Evidence):
    """The features of one topic as they would be if a run had retrieved nothing. Choose the run with `leave_out`.

    It corrects the results for the whole topic, so the time for one run does not grow with the number of runs.
    Documents that only this run lists keep their places, and their scores mean nothing.
    """

    def __init__(self, topic: Candidates) -> None:
        super().__init__(topic)
        views = self.views.reshape(VIEWS, self.runs, -1)
        self._sums, self._votes = views.sum(axis=1), topic.votes
        self._second, self._highest = np.partition(views, -2, axis=1)[:, -2:].swapaxes(0, 1)
        self._totals: dict[str, tuple[Floats, Floats]] = {}
        self._tables: dict[str, Floats] = {}

    def leave_out(self, run: int) -> None:
        own, votes = self.views[run :: self.runs], self._votes.copy()
        votes[self.topic.pooled.rows[run]] -= 1
        highest = np.where(own == self._highest, self._second, self._highest)
        self._run, self._kept = run, votes > 0
        self.together = self._together(highest, np.maximum(self._sums - own, highest), votes)

    @property
    def lengths(self) -> Floats:
        return np.asarray(super().lengths * (np.arange(self.runs) != self._run)[:, None])

    def summarised(self, summarise: Callable[[Floats], Floats], values: Floats) -> Floats:
        return super().summarised(summarise, values[self._kept] if self._kept.any() else values)

    def total(self, expert: str, by_run: Callable[[], Floats], weights: Sequence[float], *shared: Floats) -> Floats:
        if expert not in self._totals:
            self._totals[expert] = (features := by_run()), weighted_sum(features.T, weights[: len(features)])
        features, whole = self._totals[expert]
        own = slice(self._run, len(features), self.runs)
        changes = np.concatenate([-features[own], *shared])
        return whole + weighted_sum(changes.T, [*weights[own], *weights[len(features) :]])

    def predicted(self, expert: str, by_run: Callable[[], Floats], trees: list[Any], *shared: Floats) -> Floats:
        if expert not in self._tables:
            self._tables[expert] = np.concatenate([by_run(), *shared], dtype=np.float32)
        table, start = self._tables[expert], -sum(map(len, shared))
        own = table[self._run : start : self.runs]
        saved, own[:], table[start:] = own.copy(), 0, np.concatenate(shared)
        scores = walk(trees, table.T)
        own[:] = saved
        return scores
