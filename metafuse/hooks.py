"""The hooks that a plugin may implement. Each only registers, by returning `{name: class}`."""

from collections.abc import Mapping
from typing import Protocol

import pluggy

hookspec = pluggy.HookspecMarker("metafuse")
hookimpl = pluggy.HookimplMarker("metafuse")


class Hooks(Protocol):
    @hookspec
    def metafuse_optimizers(self) -> Mapping[str, type]:
        """Optimizers: classes whose `search(space, rng)` yields candidates and is sent their scores."""

    @hookspec
    def metafuse_normalizers(self) -> Mapping[str, type]:
        """Normalizers: subclasses of `metafuse.Normalizer`."""

    @hookspec
    def metafuse_fusions(self) -> Mapping[str, type]:
        """Fusions: subclasses of `metafuse.Fusion`."""

    @hookspec
    def metafuse_measures(self) -> Mapping[str, type]:
        """Measures: subclasses of `metafuse.Measure`."""

    @hookspec
    def metafuse_policies(self) -> Mapping[str, type]:
        """Fair-exposure policies: subclasses of `metafuse.Policy`."""
