"""A method: a fusion and everything else that decides what is learned from some topics."""

from typing import Any

import attrs

from metafuse.defaults import DEFAULT_DEPTH, DEFAULT_EVALUATIONS, DEFAULT_FUSION, DEFAULT_NORMALIZER, DEFAULT_OPTIMIZER
from metafuse.fusion.base import Fusion, Normalizer
from metafuse.measures.base import Measure
from metafuse.measures.spelling import parse_measure, standard_name
from metafuse.parameters import ParameterError, at_key, param
from metafuse.registry import Kind, Registry
from metafuse.search.loop import budget_of
from metafuse.search.protocol import Optimizer


@attrs.frozen(kw_only=True)
class Method:
    registry: Registry
    fusion: Fusion
    normalizer: Normalizer
    optimizer: Optimizer | None
    measure: Measure
    evaluations: int = param(DEFAULT_EVALUATIONS, "Weight vectors that the optimizer may try", ge=1, le=10**9)
    signed: bool = param(False, "Let the optimizer find negative weights too")
    tune: bool = param(False, "Choose the parameters of the fusion and the normalizer on the training topics")
    max_runs: int | None = param(None, "Use only this many of the runs, chosen on the training topics", ge=1)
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
        """Resolve names and fill in the defaults."""

        def create(kind: Kind, spec: Any) -> Any:
            with at_key(kind):
                return registry.create(kind, spec)

        fusion = create(
            "fusion", fusion or ("linear" if normalizer or optimizer or settings.get("signed") else DEFAULT_FUSION)
        )
        normalizer = create("normalizer", DEFAULT_NORMALIZER if normalizer is None else normalizer)
        if optimizer and not fusion.uses_optimizer:
            raise ParameterError("optimizer", f"the fusion {registry.name_of(fusion)!r} has no use for one")
        if optimizer or fusion.needs_optimizer():
            optimizer = create("optimizer", optimizer or DEFAULT_OPTIMIZER)
        settings["evaluations"] = budget_of(optimizer, settings.get("evaluations"), iterations)
        return cls(
            registry=registry,
            fusion=fusion,
            normalizer=fusion.own_normalizer() or normalizer,
            optimizer=optimizer,
            measure=parse_measure(measure, registry),
            **settings,
        )

    def __attrs_post_init__(self) -> None:
        if self.signed and not self.optimizer:
            raise ParameterError("signed", "it applies to an optimizer's weights, and this method has no optimizer")
        if self.max_runs and getattr(self.fusion, "weights", None) is not None:
            raise ParameterError("max_runs", "given weights already say which runs count; give only those runs")
        if self.tune and not (self.fusion.grid or (self.normalizer.grid and not self.fusion.own_normalizer())):
            raise ParameterError("tune", "neither the fusion nor the normalizer has a parameter to tune")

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
        elif self.fusion.uses_budget:
            settings["evaluations"] = self.evaluations
        settings |= {"tune": self.tune, "max_runs": self.max_runs}
        return settings | {"measure": self.measure_name, "depth": self.depth}
