"""The hooks that a plugin may implement. Each only registers, by returning `{name: class}`."""

import functools
import hashlib
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from importlib import metadata
from pathlib import Path
from typing import Literal, Protocol, TypeAlias

import attrs
import pluggy

from metafuse.errors import InputError

SHIPPED = "metafuse"


hookspec = pluggy.HookspecMarker("metafuse")
hookimpl = pluggy.HookimplMarker("metafuse")


Purpose: TypeAlias = Literal["weights", "auto", "policy", "control", "starter", "new-method"]
"""What an optimizer can be the default for: searching weights or any function, the searches inside `auto`, tuning a
policy, the control in the conformance kit, the scenario that `init` writes, and a method added in the editor."""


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

    @hookspec
    def metafuse_default_optimizers(self) -> Mapping[str, str]:
        """The optimizer for each `Purpose` when the user names none. The first plugin to give one decides."""


@attrs.frozen
class Plugin:
    """A module that may implement hooks, not yet imported."""

    name: str
    origin: str
    version: str
    load: Callable[[], object]


@attrs.frozen
class LooseFile:
    """A plugin file held by content, so that it can travel to workers that cannot see this disk."""

    path: str
    source: bytes = attrs.field(repr=False)

    @classmethod
    def read(cls, path: str | Path) -> "LooseFile":
        try:
            return cls(str(path), Path(path).read_bytes())
        except OSError as error:
            raise InputError(f"{path}: cannot read this plugin: {error.strerror}") from None

    def plugin(self) -> Plugin:
        digest = hashlib.sha256(self.source).hexdigest()[:12]
        return Plugin(Path(self.path).name, self.path, digest, functools.partial(self._run, digest))

    def _run(self, digest: str) -> types.ModuleType:
        module = types.ModuleType(f"metafuse_plugin_{digest}")
        if module.__name__ in sys.modules:
            return sys.modules[module.__name__]
        module.__file__ = self.path
        # attrs resolves annotations through sys.modules while the file is still running.
        sys.modules[module.__name__] = module
        try:
            exec(compile(self.source, self.path, "exec"), module.__dict__)
        except BaseException:
            del sys.modules[module.__name__]
            raise
        return module


def installed_plugins() -> Iterator[Plugin]:
    """Shipped plugins come first, so that no other can take one of their names."""

    @functools.cache
    def about(dist: metadata.Distribution | None) -> tuple[str, str]:
        return (dist.name, dist.version) if dist else ("", "")

    plugins = [Plugin(point.name, *about(point.dist), point.load) for point in metadata.entry_points(group="metafuse")]
    yield from sorted(plugins, key=lambda plugin: (plugin.origin != SHIPPED, plugin.origin))
