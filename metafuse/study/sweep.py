"""Expanding a scenario's methods and its sweep into variants."""

import copy
import itertools
import math
from collections.abc import Collection

from metafuse.calls import parse_call
from metafuse.errors import InputError, explained, quoted, unknown
from metafuse.parameters import ParameterError, at_key
from metafuse.registry import Registry
from metafuse.search.loop import supports
from metafuse.study.files import BUDGETS, COMPONENT_KEYS, flattened, set_key
from metafuse.study.scenario import Scenario
from metafuse.study.trial import Subject, Table, Variant

MAX_ROWS = 10_000
EVERY_OPTIMIZER = "*"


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


def variants_of(scenario: Scenario, subject: Subject, points: list[Table], optimizers: list[str]) -> list[Variant]:
    """A swept or default key goes to every method on which it has a bearing, and must have one on some.

    A method has one variant for each combination of the swept keys that apply to it.
    """
    tables, extra, defaults = _method_tables(scenario, optimizers), subject.extra_methods(), _defaults(scenario)
    if taken := extra.keys() & tables.keys():
        raise ParameterError(f"methods.{min(taken)}", "this name is taken by the row that best_member adds")
    used, offered, variants = set(subject.own_sweeps), set[str](), dict[str, Variant]()

    def add(name: str, point: Table, keys: Collection[str], settings: Table) -> None:
        own = {key: value for key, value in point.items() if key in keys or key in subject.own_sweeps}
        variants.setdefault(repr((name, own)), Variant(name, own, settings))
        used.update(own)

    for point in points:
        for name, table in tables.items():
            prefix = f"methods.{name}."
            # A key for this one method prevails over the same key for all.
            swept = {key: key for key in point if not key.startswith("methods.")}
            swept |= {key.removeprefix(prefix): key for key in point if key.startswith(prefix)}
            if swept.keys() >= BUDGETS:
                raise ParameterError("sweep", "sweep the budget as evaluations or as iterations, not both")
            method, applied = _Draft(subject, table, f"methods.{name}"), []
            for key in sorted(defaults.keys() | swept.keys(), key=_stage):
                if key in swept:
                    applied += [swept[key]] if method.apply(key, point[swept[key]], "sweep") else []
                elif not method.states(key):
                    method.apply(key, defaults[key], "defaults")
            offered |= method.keys
            add(name, point, applied, method.settings)
        for name, settings in extra.items():
            add(name, point, (), settings)
    # A default may outlive the last method that needs it, but must still make sense for a new one.
    spare = _Draft(subject, subject.new_method, "defaults")
    unused = {f"sweep.{key}": key for key in points[0] if key not in used}
    unused |= {
        f"defaults.{key}": key
        for key in defaults
        if key not in offered and not spare.apply(key, defaults[key], "defaults")
    }
    if unused:
        path, key = min(unused.items())
        raise ParameterError(path, "no method has it: " + unknown("key", key, [*subject.own_sweeps, *sorted(offered)]))
    # The rows that share their data stand together, method by method.
    places = {each: place for place, each in enumerate(dict.fromkeys(_data_of(point, subject) for point in points))}
    methods = [*tables, *extra]
    return sorted(
        variants.values(), key=lambda each: (places[_data_of(each.point, subject)], methods.index(each.method))
    )


def _data_of(point: Table, subject: Subject) -> str:
    return repr([point.get(key) for key in subject.own_sweeps])


class _Draft:
    """A method's table while defaults and swept values go in."""

    def __init__(self, subject: Subject, table: Table, origin: str) -> None:
        self._subject, self._table = subject, copy.deepcopy(table)
        self.settings = self._resolved(origin)

    @property
    def keys(self) -> set[str]:
        """The keys that have a bearing on the method as it stands."""
        keys = {*self.settings, *flattened(self.settings)} - {"measure", "depth"}
        return keys | BUDGETS if "evaluations" in keys else keys

    def states(self, key: str) -> bool:
        head, _, parameter = key.partition(".")
        own = self._table.get(head)
        if parameter:
            return parameter in (parse_call(own)[1] if isinstance(own, str) else own or {})
        return bool(self._table.keys() & (BUDGETS if key in BUDGETS else {key}))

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
        with at_key(origin):
            return self._subject.resolve(self._table)


def _stage(key: str) -> tuple[int, str]:
    """Components are chosen first, since they decide which other keys have a bearing."""
    return (COMPONENT_KEYS.index(key) if key in COMPONENT_KEYS else len(COMPONENT_KEYS)), key


def _defaults(scenario: Scenario) -> Table:
    """A table with a `name` is a whole component; any other holds parameters for whichever a method has."""
    whole = {key: value for key, value in scenario.defaults.items() if isinstance(value, dict) and "name" in value}
    return flattened({key: value for key, value in scenario.defaults.items() if key not in whole}) | whole


def usable_optimizers(
    scenario: Scenario, subject: Subject, points: list[Table], registry: Registry
) -> tuple[list[str], list[str]]:
    """The optimizers that `"*"` stands for, and a note on each that cannot take part."""
    if all(table.get("optimizer") != EVERY_OPTIMIZER for table in scenario.methods.values()):
        return [], []
    names, notes, dimensions = [], [], subject.dimensions(points)
    for name in registry.components["optimizer"]:
        try:
            optimizer = registry.create("optimizer", name)
            registry.spec_of(optimizer)
            if beyond := [each for each in dimensions if not supports(optimizer, each)]:
                raise InputError(f"it does not work in {beyond[0]} dimensions")
            names.append(name)
        except Exception as error:
            notes.append(f"the optimizer {name!r} is left out: {explained(error)}")
    return names, notes


def _method_tables(scenario: Scenario, optimizers: list[str]) -> dict[str, Table]:
    """The methods, with one for each optimizer where that is asked for."""
    tables: dict[str, Table] = {}
    for written, table in scenario.methods.items():
        pattern = written if "*" in written else f"{written} *"
        every = {pattern.replace("*", each): table | {"optimizer": each} for each in optimizers}
        for name, own in (every if table.get("optimizer") == EVERY_OPTIMIZER else {written: table}).items():
            if tables.setdefault(name, own) is not own:
                raise ParameterError(f"methods.{name}", "two methods have this name")
    return tables
