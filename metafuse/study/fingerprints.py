"""Hashes of the code behind a trial, so that changed code is never answered from stored results."""

import ast
import functools
import hashlib
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType

from metafuse.registry import HOOKS, Component, Registry
from metafuse.study.trial import Table, digest

_SHIPPED = ("metafuse", "metafuse_optimizers")
_FRONT_ENDS = {"cli", "tui", "reports"}
_LIBRARY_FOLDERS = tuple(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib"))


def components_in(registry: Registry, settings: Table, measures: Iterable[object] = ()) -> list[Component]:
    named = [registry.find(kind, settings[kind]["name"]) for kind in HOOKS if isinstance(settings.get(kind), dict)]
    classes = set(map(type, measures))
    return named + [each for each in registry.components["measure"].values() if each.cls in classes]


def code_fingerprint(registry: Registry, settings: Table, measures: Iterable[object]) -> str:
    components = components_in(registry, settings, measures)
    # A loose file's version is the hash of the source that was run.
    parts = [[each.plugin.version, _module_hash(sys.modules[each.cls.__module__])] for each in components]
    return digest([_package_hash(name) for name in _SHIPPED], parts)


@functools.cache
def _module_hash(module: ModuleType) -> str:
    """The module's whole package, and any of the user's own modules that it draws on."""
    packages = {each.__name__.partition(".")[0] for each in _with_helpers(module, set())}
    return digest(
        [
            _package_hash(name)
            for name in sorted(packages)
            if name not in _SHIPPED and not name.startswith("metafuse_plugin_")
        ]
    )


def _with_helpers(module: ModuleType, seen: set[ModuleType]) -> Iterator[ModuleType]:
    seen.add(module)
    yield module
    for other in map(sys.modules.get, _imported_names(module)):
        file = getattr(other, "__file__", None)
        if (
            other
            and file
            and other not in seen
            and not file.startswith(_LIBRARY_FOLDERS)
            and other.__name__.partition(".")[0] != "metafuse"
        ):
            yield from _with_helpers(other, seen)


def _imported_names(module: ModuleType) -> Iterator[str]:
    file = Path(getattr(module, "__file__", None) or "")
    for node in ast.walk(ast.parse(file.read_bytes() if file.suffix == ".py" and file.is_file() else b"")):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module


@functools.cache
def _package_hash(name: str) -> str:
    package = sys.modules.get(name)
    folders = [Path(folder) for folder in getattr(package, "__path__", ())]
    files = [
        file
        for folder in folders
        for file in sorted(folder.rglob("*.py"))
        if name != "metafuse" or not _FRONT_ENDS & set(file.relative_to(folder).parts)
    ]
    if not folders and (file := getattr(package, "__file__", None)):
        files = [Path(file)]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files if file.is_file())).hexdigest()
