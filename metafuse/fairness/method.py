"""A fair-ranking method: a policy, the signals that it goes by, and how both are tuned."""

from typing import Any

import attrs

from metafuse.errors import InputError
from metafuse.fairness.base import Policy
from metafuse.fairness.signals import Family
from metafuse.parameters import at_key, param
from metafuse.registry import Registry

DEFAULT_TUNER = "de(population=8)"


@attrs.frozen(kw_only=True)
class FairMethod:
    policy: Any = param(None, "The policy; if unset, the default one, tuned")
    optimizer: Any = param(None, "Tunes the policy and the signal weights on the training queries")
    evaluations: int = param(40, "Settings that the optimizer may try", ge=1, le=10**9)
    utility_weight: float | None = param(None, "Tuning minimises difference less this multiple of utility", ge=0)
    signals: tuple[Family, ...] | None = param(None, "What relevance is estimated from; all there is if unset")
    know_groups: bool = param(False, "Show the groups to the policy and to its tuning")

    def resolved(self, registry: Registry, task: str) -> "FairMethod":
        """The same with components in place of their names, and with the defaults filled in."""
        # The best of each setting under cross-validation on the training queries.
        best = "group-controller" if self.know_groups and task == "rerank" else "balance"
        with at_key("policy"):
            policy: Policy = registry.create("policy", self.policy or best)
        with at_key("optimizer"):
            named = self.optimizer or (None if self.policy else DEFAULT_TUNER)
            optimizer = registry.create("optimizer", named) if named else None
        if self.signals == ():
            raise InputError("signals: give at least one, or leave the key out")
        # The slopes at which, on training queries, more utility begins to cost much difference.
        usual = 0.25 if task == "retrieval" else 1.0 if self.know_groups else 1.4
        weight = usual if self.utility_weight is None else self.utility_weight
        return attrs.evolve(self, policy=policy, optimizer=optimizer, utility_weight=weight)

    def settings(self, registry: Registry) -> dict[str, Any]:
        settings = {"policy": registry.spec_of(self.policy), "know_groups": self.know_groups}
        settings |= {"signals": None if self.signals is None else list(self.signals)}
        if self.optimizer:
            settings |= {"optimizer": registry.spec_of(self.optimizer), "evaluations": self.evaluations}
            settings |= {"utility_weight": self.utility_weight}
        return settings
