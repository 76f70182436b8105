"""One topic as a fusion sees it: a matrix of documents by runs."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from metafuse.arrays import Flags, Floats, Ints
from metafuse.errors import InputError, MetafuseError, PluginError, explained, quoted
from metafuse.fusion.base import Normalizer, Ranking, State

if TYPE_CHECKING:
    from metafuse.data.lists import Lists


class Candidates:
    """The documents that any run lists for a topic. Matrices have a row for each and a column for each run."""

    __slots__ = ("_fitted", "_normalizer", "_unfitted", "_values", "lists", "names")

    def __init__(
        self, names: Sequence[str], lists: "Lists", normalizer: Normalizer, fitted: Mapping[str, State]
    ) -> None:
        self.names, self.lists = names, lists
        self._normalizer, self._fitted = normalizer, fitted
        self._values: Floats | None = None
        self._unfitted: dict[Normalizer, Floats] = {}

    def __len__(self) -> int:
        return len(self.lists)

    @property
    def values(self) -> Floats:
        """The normalized scores, absent documents included."""
        if self._values is None:
            self._values = self._matrix(self._normalizer, self._fitted)
        return self._values

    @property
    def listed(self) -> Flags:
        by_run = np.zeros((len(self.names), len(self)), bool)
        for flags, rows in zip(by_run, self.lists.rows, strict=True):
            flags[rows] = True
        return by_run.T

    @property
    def votes(self) -> Ints:
        """For each document, the number of runs that list it."""
        return self.lists.votes

    def under(self, normalizer: Normalizer) -> Floats:
        """The matrix of values that another normalizer gives, one that learns nothing."""
        if normalizer not in self._unfitted:
            self._unfitted[normalizer] = self._matrix(normalizer, {})
        return self._unfitted[normalizer]

    def _matrix(self, normalizer: Normalizer, fitted: Mapping[str, State]) -> Floats:
        size = len(self)
        by_run = np.zeros((len(self.names), size))
        for name, column, rows, scores in zip(self.names, by_run, self.lists.rows, self.lists.scores, strict=True):
            if not len(rows):
                continue
            if normalizer.reads_scores and not (scores[0] < np.inf and scores[-1] > -np.inf):
                raise InputError(
                    f"{self._place(name)} has an infinite score, which cannot be scaled; "
                    "use ranks only: --fusion linear --normalizer reciprocal, or --fusion rrf"
                )
            ranking = Ranking(scores, size, fitted.get(name), name)
            try:
                values = normalizer.normalize(ranking)
                absent = normalizer.absent_value(ranking) if normalizer.absent is None else normalizer.absent
                if len(values) != len(rows):
                    raise ValueError(f"{len(values)} values were returned for {len(rows)} scores")
                if lowest := min(absent, np.minimum.reduce(values)):
                    column.fill(lowest)
                column[rows] = values
            except (Exception, SystemExit) as error:
                kind = type(error) if isinstance(error, MetafuseError) else PluginError
                raise kind(f"{type(normalizer).__name__} failed on {self._place(name)}: {explained(error)}") from error
        if not np.isfinite(by_run).all():
            name = self.names[int(np.isfinite(by_run).all(axis=1).argmin())]
            raise PluginError(f"{type(normalizer).__name__} gave NaN or infinity for {self._place(name)}")
        return by_run.T

    def _place(self, name: str) -> str:
        return f"the run {quoted(name)}" + (f", topic {quoted(self.lists.topic)}," if self.lists.topic else "")
