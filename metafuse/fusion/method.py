"""A method: a fusion and everything else that decides what is learned from some topics."""

from typing import Any

import attrs

from metafuse.fusion.base import Fusion, Normalizer
from metafuse.measures.base import Measure
from metafuse.measures.spelling import parse_measure, standard_name
from metafuse.parameters import ParameterError, at_key, param
from metafuse.registry import Kind, Registry
from metafuse.search.loop import DEFAULT_EVALUATIONS, DEFAULT_OPTIMIZER
from metafuse.search.protocol import Optimizer

DEFAULT_FUSION = "linear"
DEFAULT_NORMALIZER = "minmax"
DEFAULT_DEPTH = 1000


@attrs.frozen(kw_only=True)
class Method:
    registry: Registry
    fusion: Fusion
    normalizer: Normalizer
    optimizer: Optimizer | None
    measure: Measure
    evaluations: int = param(DEFAULT_EVALUATIONS, "Weight vectors that the optimizer may try", ge=1, le=10**9)
    signed: bool = param(False, "Let the optimizer find negative weights too")
    depth: int = param(DEFAULT_DEPTH, "Documents kept for each topic", ge=1, le=10**9)

    @classmethod
    def of(
        cls,
        registry: Registry,
        fusion: Any = None,
        normalizer: Any = None,
        optimizer: Any = None,
        *,
        measure: Any = "AP",
        iterations: int | None = None,
        **settings: Any,
    ) -> "Method":
        """Resolve names and fill in the defaults. T `iterations` stand for population x (T + 1) evaluations."""

        def create(kind: Kind, spec: Any) -> Any:
            with at_key(kind):
                return registry.create(kind, spec)

        fusion = create("fusion", fusion or ("linear" if normalizer or optimizer else DEFAULT_FUSION))
        normalizer = create("normalizer", DEFAULT_NORMALIZER if normalizer is None else normalizer)
        if optimizer and not fusion.uses_optimizer:
            raise ParameterError("optimizer", f"the fusion {registry.name_of(fusion)!r} has no use for one")
        if optimizer or fusion.needs_optimizer:
            optimizer = create("optimizer", optimizer or DEFAULT_OPTIMIZER)
        if iterations is not None:
            # An optimizer without a population gets the budget of the paper's, so that comparisons stay fair.
            settings["evaluations"] = (getattr(optimizer, "population", None) or 30) * (iterations + 1)
        return cls(
            registry=registry,
            fusion=fusion,
            normalizer=fusion.own_normalizer() or normalizer,
            optimizer=optimizer,
            measure=parse_measure(measure, registry),
            **settings,
        )

    @property
    def measure_name(self) -> str:
        return standard_name(self.measure, self.registry)

    def settings(self) -> dict[str, Any]:
        """Everything that has a bearing on the result, as JSON can hold it."""
        spec_of = self.registry.spec_of
        settings: dict[str, Any] = {"fusion": spec_of(self.fusion)}
        if not self.fusion.own_normalizer():
            settings["normalizer"] = spec_of(self.normalizer)
        if self.optimizer:
            settings |= {
                "optimizer": spec_of(self.optimizer),
                "evaluations": self.evaluations,
                "signed": self.signed,
            }
        return settings | {"measure": self.measure_name, "depth": self.depth}
