"""Expanding a scenario's methods and its sweep into variants."""

import copy
import itertools
import json
import math
from collections.abc import Iterator

from metafuse.errors import InputError, quoted, unknown
from metafuse.parameters import ParameterError, under
from metafuse.registry import Registry
from metafuse.study.files import flattened, set_key
from metafuse.study.scenario import Scenario
from metafuse.study.trial import Subject, Table, Variant

MAX_ROWS = 10_000
EVERY_OPTIMIZER = "*"
# These may stay in [defaults] when the last method that needs them is removed.
_HARMLESS_DEFAULTS = {"normalizer", "optimizer", "evaluations", "iterations", "signed"}


def points_of(scenario: Scenario) -> list[Table]:
    """Every combination of the swept values; without a sweep, one empty point."""
    axes = flattened(scenario.sweep)
    for key, values in axes.items():
        if not isinstance(values, list) or not values or len({repr(each) for each in values}) < len(values):
            raise ParameterError(f"sweep.{key}", f"{quoted(values)} is not accepted; give a list of different values")
    rows = math.prod(map(len, axes.values())) * len(scenario.methods)
    if rows > MAX_ROWS:
        raise ParameterError("sweep", f"too large: it makes {rows:,} rows of results, and the limit is {MAX_ROWS:,}")
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def variants_of(scenario: Scenario, subject: Subject, points: list[Table], registry: Registry) -> list[Variant]:
    """A swept or default key goes to every method on which it has a bearing, and must have one on some."""
    tables = dict(_method_tables(scenario, registry))
    extra = subject.extra_methods()
    for name in extra.keys() & tables.keys():
        raise ParameterError(f"methods.{name}", "this name is taken by the row that best_member adds")
    used, offered, variants = set(subject.own_sweeps), set(), []
    for point in points:
        for name, table in tables.items():
            method = _Draft(subject, name, table)
            for key, value in _plain_keys_first(_defaults(scenario)):
                if not method.states(key):
                    method.apply(key, value, "defaults")
            for key, value in _plain_keys_first(point):
                if key not in subject.own_sweeps and method.apply(key.removeprefix(f"methods.{name}."), value, "sweep"):
                    used.add(key)
            offered |= method.keys
            variants.append(Variant(name, point, method.settings))
        variants += [Variant(name, point, settings) for name, settings in extra.items()]
    for key in points[0].keys() - used:
        raise ParameterError(
            f"sweep.{key}",
            "no method has it: " + unknown("key", key, [*subject.own_sweeps, *sorted(offered)]),
        )
    for key in _defaults(scenario).keys() - offered - _HARMLESS_DEFAULTS:
        raise ParameterError(f"defaults.{key}", "no method has it: " + unknown("key", key, sorted(offered)))
    return variants


def _defaults(scenario: Scenario) -> Table:
    """A table with a `name` is a whole component; any other holds parameters for whichever a method has."""
    whole = {key: value for key, value in scenario.defaults.items() if isinstance(value, dict) and "name" in value}
    return flattened({key: value for key, value in scenario.defaults.items() if key not in whole}) | whole


def label(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


class _Draft:
    """A method's table while defaults and swept values go in."""

    def __init__(self, subject: Subject, name: str, table: Table) -> None:
        self._subject, self._name, self._own = subject, name, table
        self._table = copy.deepcopy(table)
        self.settings = self._resolved(f"methods.{name}")

    @property
    def keys(self) -> set[str]:
        keys = {*self.settings, *flattened(self.settings)} - {"measure", "depth"}
        return keys | {"iterations"} if "evaluations" in keys else keys

    def states(self, key: str) -> bool:
        budgets = {"evaluations", "iterations"}
        head, _, rest = key.partition(".")
        own = self._own.get(head)
        if rest:
            return rest in own if isinstance(own, dict) else f"{rest}=" in str(own).replace(" ", "")
        return own is not None or (key in budgets and bool(budgets & self._own.keys()))

    def apply(self, key: str, value: object, origin: str) -> bool:
        if key not in self.keys:
            return False
        head, *rest = key.split(".")
        if rest:
            self._table.setdefault(head, self.settings[head]["name"])
        set_key(self._table, [head, *rest], copy.deepcopy(value))
        self.settings = self._resolved(origin)
        return True

    def _resolved(self, origin: str) -> Table:
        try:
            return self._subject.resolve(self._table)
        except InputError as error:
            raise under(origin, error) from None


def _plain_keys_first(values: Table) -> list[tuple[str, object]]:
    """A component is chosen before its parameters are set."""
    return sorted(
        values.items(),
        key=lambda pair: (pair[0].count(".") - 2 * pair[0].startswith("methods."), pair[0] != "fusion"),
    )


def _method_tables(scenario: Scenario, registry: Registry) -> Iterator[tuple[str, Table]]:
    for name, table in scenario.methods.items():
        if table.get("optimizer") == EVERY_OPTIMIZER:
            for optimizer, component in registry.components["optimizer"].items():
                # One that works in a few dimensions only would fail on most problems.
                if not hasattr(component.cls, "dimensions"):
                    yield (
                        name.replace("*", optimizer) if "*" in name else f"{name} {optimizer}",
                        table | {"optimizer": optimizer},
                    )
        else:
            yield name, table
