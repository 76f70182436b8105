"""Hashes of the code that a trial depends on, so that a stored result is not reused after that code changes."""

import contextlib
import dis
import functools
import hashlib
import importlib.util
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import CodeType

from metafuse.components.plugins import SHIPPED
from metafuse.components.registry import HOOKS, Component, Registry
from metafuse.study.trials import TomlTable, digest

_FRONT_ENDS = {"cli", "tui", "reports"}
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))


def components_in(registry: Registry, settings: TomlTable, measures: Iterable[object] = ()) -> list[Component]:
    named = [registry.find(kind, settings[kind]["name"]) for kind in HOOKS if isinstance(settings.get(kind), dict)]
    classes = set(map(type, measures))
    return named + [each for each in registry.components["measure"].values() if each.cls in classes]


def code_fingerprint(registry: Registry, settings: TomlTable, measures: Iterable[object]) -> str:
    loose = {file.path: file.source for file in registry.files}
    components = [*components_in(registry, settings, measures), *registry.default_optimizers]
    parts = [
        [each.plugin.version, _plugin_hash(_package_of(each.cls.__module__), loose.get(each.plugin.origin, b""))]
        for each in components
    ]
    return digest(_core_hash(), parts)


@functools.cache
def _core_hash() -> str:
    files = [file for file in _files_of(SHIPPED) if file.parent.name not in _FRONT_ENDS]
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()


@functools.cache
def _plugin_hash(package: str, loose_source: bytes) -> str:
    """Hash a plugin's whole package and each of the user's own modules that it imports, even inside a function."""
    sources = [loose_source, *(map(Path.read_bytes, _files_of(package)) if package != SHIPPED else ())]
    seen = {package, SHIPPED}
    for source in sources:
        for name in sorted(set(_imported_by(source)) - seen):
            seen.add(name)
            sources += map(Path.read_bytes, _files_of(name, libraries=False))
    return hashlib.sha256(b"".join(sources)).hexdigest()


def _files_of(package: str, *, libraries: bool = True) -> list[Path]:
    try:
        spec = importlib.util.find_spec(package)
    except ValueError:  # a single-file plugin has no module spec
        return []
    if spec is None:
        return []
    places = map(Path, spec.submodule_search_locations or ([spec.origin] if spec.has_location and spec.origin else []))
    own = (place for place in places if libraries or not _is_library(place))
    return [file for place in own for file in (sorted(place.rglob("*.py")) if place.is_dir() else [place])]


def _is_library(place: Path) -> bool:
    """Return True if `place` is in the standard library or an installed package.

    A plugin's hash leaves these out, since following NumPy's imports would mean reading thousands of files.
    Libraries may lie outside this environment: in the system's or the user's site-packages, or on PYTHONPATH.
    """
    in_site = not {"site-packages", "dist-packages"}.isdisjoint(place.parts)
    return in_site or place.is_relative_to(_STANDARD_LIBRARY) or place.name in _installed_in(place.parent)


@functools.cache
def _installed_in(folder: Path) -> set[str]:
    """The names of the files and folders that an installer put in the folder, as `pip install --target` does."""
    records = (file.read_text("utf-8", "replace") for file in folder.glob("*.dist-info/RECORD"))
    return {line.partition(",")[0].partition("/")[0] for record in records for line in record.splitlines()}


def _imported_by(source: bytes) -> Iterator[str]:
    """Yield the packages that the source imports. Bytecode is read because `ast.parse` is not thread-safe."""
    with contextlib.suppress(SyntaxError, ValueError):
        codes = [compile(source, "<plugin>", "exec")]
        for code in codes:
            codes += (each for each in code.co_consts if isinstance(each, CodeType))
            names = (each.argval for each in dis.get_instructions(code) if each.opname == "IMPORT_NAME")
            yield from map(_package_of, filter(None, names))


def _package_of(module: str) -> str:
    return module.partition(".")[0]
