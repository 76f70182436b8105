"""One topic of a pool."""

from collections.abc import Sequence

import attrs
import numpy as np

from metafuse.arrays import Floats, Ints

FLOAT_LIMIT = -3.4e38
"""Libraries such as FAISS pad a short list with the lowest 32-bit float."""
_NO_LABELS = np.empty(0)


@attrs.frozen(eq=False)
class PooledTopic:
    """What the runs list for one topic.

    The documents of the union are numbered by descending id, so of two with one score the lower number wins.
    """

    id: str
    documents: Ints
    """For each document, its place in the pool's vocabulary."""
    rows: Sequence[Ints]
    """For each run, the numbers of its documents, best first."""
    scores: Sequence[Floats]
    labels: Floats = _NO_LABELS
    """For each document its label, NaN if it has none."""
    judgments: Floats = _NO_LABELS
    """Every label of the topic, listed by a run or not, highest first."""

    def __len__(self) -> int:
        return len(self.documents)

    @property
    def votes(self) -> Ints:
        """For each document, the number of runs that list it."""
        return np.bincount(np.concatenate(self.rows), minlength=len(self))

    def of_runs(self, runs: Sequence[int]) -> "PooledTopic":
        listed = np.zeros(len(self), bool)
        for run in runs:
            listed[self.rows[run]] = True
        renumbered = np.cumsum(listed, dtype=np.int32) - 1
        return attrs.evolve(
            self,
            documents=self.documents[listed],
            rows=[renumbered[self.rows[run]] for run in runs],
            scores=[self.scores[run] for run in runs],
            labels=self.labels[listed],
        )
