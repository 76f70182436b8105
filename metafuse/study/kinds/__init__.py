"""Finding the kinds of study. Each is a subpackage whose `__init__.py` sets `KIND`; it needs no registration."""

import importlib
import pkgutil

from metafuse.components.parameters import ParameterError
from metafuse.study.kinds.base import StudyKind
from metafuse.study.trials import TomlTable


def all_kinds() -> list[type[StudyKind]]:
    folders = (module.name for module in pkgutil.iter_modules(__path__) if module.ispkg)
    return [importlib.import_module(f"{__name__}.{name}").KIND for name in folders]


def kind_of(scenario: TomlTable) -> type[StudyKind]:
    kinds = {kind.table: kind for kind in all_kinds()}
    tables = [table for table in kinds if table in scenario]
    if len(tables) > 1:
        raise ParameterError(str(tables[1]), f"give either [{tables[0]}] or [{tables[1]}]")
    return kinds[tables[0] if tables else None]
