"""What a normalizer and a fusion are."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeAlias

import attrs
import numpy as np

from metafuse.arrays import Flags, Floats
from metafuse.parameters import param

if TYPE_CHECKING:
    from metafuse.fusion.candidates import Candidates
    from metafuse.fusion.training import Training

State: TypeAlias = Any
"""What was learned: anything that JSON can hold."""


Grid: TypeAlias = Mapping[str, Sequence[Any]]
"""For each parameter that can be tuned, the values to try."""


class Ranking(NamedTuple):
    """One run's list for one topic. It is never empty."""

    scores: Floats
    """Best first."""
    union: int
    """How many documents all the runs list together for this topic."""
    state: State = None
    """What the normalizer's `fit` returned for this run."""
    run: str = ""
    """The run's name."""

    @property
    def ranks(self) -> Floats:
        return np.arange(1.0, len(self.scores) + 1)


class Example(NamedTuple):
    """One run's list for one training topic, possibly empty."""

    scores: Floats
    relevant: Flags
    total_relevant: int


@attrs.frozen(kw_only=True)
class Normalizer:
    """Makes the scores of different runs comparable. A subclass defines `normalize`."""

    absent: float | None = param(None, "Value of a document that the run does not list; at most its last one's")

    reads_scores: ClassVar[bool] = True
    """False if only the ranks matter, so that an infinite score does no harm."""
    scales_to_list: ClassVar[bool] = True
    """Whether each list's own scores set its scale, so that one far-out score makes the others all alike."""
    grid: ClassVar[Grid] = {}

    def fit(self, examples: Sequence[Example]) -> State:
        """Learn from one run's lists for the training topics."""
        return None

    def normalize(self, ranking: Ranking) -> Floats:
        """A finite value for each document."""
        raise NotImplementedError

    def absent_value(self, ranking: Ranking) -> float:
        """The value of an unlisted document when `absent` is not set. It too is capped at the lowest value."""
        return 0.0


@attrs.frozen(kw_only=True)
class Fusion:
    """Turns the runs' values into one score for each document. A subclass defines `score`."""

    uses_optimizer: ClassVar[bool] = False
    """Whether `fit` has a use for an optimizer."""
    uses_budget: ClassVar[bool] = False
    """Whether it runs searches of its own, which the method's `evaluations` bound."""
    uses_chance: ClassVar[bool] = True
    """False promises that, optimizer apart, the seed changes nothing, so a study need not repeat the fit."""
    grid: ClassVar[Grid] = {}

    def needs_optimizer(self) -> bool:
        """Whether it gets the default optimizer when none is named."""
        return False

    def own_normalizer(self) -> Normalizer | None:
        """The normalizer that is part of this method, if the choice is not the user's."""
        return None

    def limitation(self) -> str | None:
        """A warning, if this machine keeps the fusion from learning as it should."""
        return None

    def fit(self, training: "Training") -> State:
        return {}

    def score(self, state: State, topic: "Candidates") -> Floats:
        """A finite score for each document, higher for a better one."""
        raise NotImplementedError


def learns(normalizer: Normalizer) -> bool:
    return type(normalizer).fit is not Normalizer.fit
