"""The options that say how runs and qrels are read. The command line, scenarios and Python share them."""

import fnmatch
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

import attrs

from metafuse.components.parameters import ParameterError, build, param
from metafuse.errors import quoted, unknown

COLUMN_ROLES = ("topic", "document", "score", "rank", "label")
RUN_OPTIONS = ("distances", "by_rank", "as_is")
OTHER_INTERFACES = "A scenario's [data] table and the Python functions take the same options, with underscores"


OnBadLine: TypeAlias = Literal["error", "skip"]
RunNames: TypeAlias = bool | str | Collection[str]
"""A selection of runs: one name, several names, or True for all. A name may contain the wildcards * and ?."""


class ReadingOptions(TypedDict, total=False):
    """The keyword arguments of every function that reads runs. `metafuse.read_runs` explains each one."""

    distances: RunNames
    by_rank: RunNames
    as_is: RunNames
    column: Mapping[str, str | Sequence[str]] | str | Sequence[str]
    on_bad_line: OnBadLine


@attrs.frozen(kw_only=True)
class Reading:
    """The reading options, validated and in their full form."""

    distances: tuple[str, ...] = param((), "Runs in which a lower score is better; * and ? are wildcards")
    by_rank: tuple[str, ...] = param((), "Runs to order by their rank column")
    as_is: tuple[str, ...] = param((), "Runs to accept with their scores as they are, even if they look wrong")
    column: dict[str, str | tuple[str, ...]] = param(
        attrs.Factory(dict), "The names of the topic, document, score, rank or label columns"
    )
    on_bad_line: OnBadLine = param("error", "Refuse a file that has a bad line, or drop such lines")

    def __attrs_post_init__(self) -> None:
        for role in self.column:
            if role not in COLUMN_ROLES:
                raise ParameterError("column", unknown("role", role, COLUMN_ROLES))

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Reading":
        """Build the options from keyword arguments, which may use the shorter forms that `ReadingOptions` allows."""
        values = dict(options)
        for key in RUN_OPTIONS:
            names = values.get(key) or ()
            values[key] = ("*",) if names is True else (names,) if isinstance(names, str) else tuple(names)
        if not isinstance(column := values.get("column") or (), Mapping):
            values["column"] = _parse_columns([column] if isinstance(column, str) else column)
        return build(cls, values)

    def column_names(self, role: str) -> tuple[str, ...]:
        names = self.column.get(role, ())
        return (names,) if isinstance(names, str) else names

    def for_run(self, name: str) -> "Reading":
        """Return the options for one run. Each list of runs then holds that run's name, or is empty."""
        lists: dict[str, Any] = {key: (name,) if matches(name, getattr(self, key)) else () for key in RUN_OPTIONS}
        return attrs.evolve(self, **lists)

    def check_names(self, names: Collection[str]) -> None:
        """Refuse a name that matches no run, since a misspelt name would otherwise be silently ignored."""
        for key in RUN_OPTIONS:
            for pattern in getattr(self, key):
                if not any(matches(name, [pattern]) for name in names):
                    raise ParameterError(key, unknown("run", pattern, names))


@attrs.frozen(kw_only=True)
class ModelReading(Reading):
    """The reading options for applying a model, which remembers the column names that it was trained with."""

    remembered_column: dict[str, tuple[str, ...]]
    """The columns that the user named for training. Unlike those in `column`, they may be missing from the input."""

    def column_names(self, role: str) -> tuple[str, ...]:
        return (*super().column_names(role), *self.remembered_column.get(role, ()))


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Return True if the name matches a pattern. Only * and ? are wildcards, as run names may contain brackets."""
    return any(fnmatch.fnmatchcase(name, pattern.replace("[", "[[]")) for pattern in patterns)


def _parse_columns(assignments: Iterable[str]) -> dict[str, tuple[str, ...]]:
    columns: dict[str, tuple[str, ...]] = {}
    for assignment in assignments:
        role, _, name = (part.strip() for part in assignment.partition("="))
        if not name:
            raise ParameterError("column", f"cannot read {quoted(assignment)}; write ROLE=NAME, as in score=similarity")
        columns[role] = (*columns.get(role, ()), name)
    return columns
