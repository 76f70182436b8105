"""Finding the kinds of study. Each is a subpackage whose `__init__.py` sets `KIND`; it needs no registration."""

import difflib
import importlib
import pkgutil

from metafuse.components.parameters import ParameterError, build
from metafuse.errors import unknown
from metafuse.study.kinds.base import StudyKind
from metafuse.study.scenario.keys import Scenario
from metafuse.study.trials import TomlTable


def all_kinds() -> list[type[StudyKind]]:
    folders = (module.name for module in pkgutil.iter_modules(__path__) if module.ispkg)
    return [importlib.import_module(f"{__name__}.{name}").KIND for name in folders]


def read_scenario(scenario: TomlTable) -> tuple[type[StudyKind], Scenario]:
    """Return the kind of study that the scenario's tables select, and the scenario with its keys checked."""
    kinds = {kind.table: kind for kind in all_kinds()}
    tables = [table for table in kinds if table in scenario]
    if len(tables) > 1:
        raise ParameterError(str(tables[1]), f"give either [{tables[0]}] or [{tables[1]}]")
    names = list(filter(None, kinds))
    if misspelt := [key for key in scenario if key not in names and difflib.get_close_matches(key, names, cutoff=0.8)]:
        raise ParameterError(misspelt[0], unknown("key", misspelt[0], names))
    # Every study has one draw by default, so saying so is allowed even in a kind that draws no runs.
    if isinstance(protocol := scenario.get("protocol"), dict) and repr(protocol.get("draws")) == "1":
        scenario = {**scenario, "protocol": {key: value for key, value in protocol.items() if key != "draws"}}
    kind = kind_of(scenario)
    return kind, build(kind.scenario_keys, scenario)


def kind_of(scenario: TomlTable) -> type[StudyKind]:
    kinds = {kind.table: kind for kind in all_kinds()}
    return kinds[next((table for table in kinds if table in scenario), None)]
