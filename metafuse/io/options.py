"""The options that say how runs and qrels are read. The command line, scenarios and Python share them."""

import fnmatch
import functools
import math
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

import attrs

from metafuse.components.parameters import ParameterError, build, param
from metafuse.errors import quoted, unknown

COLUMN_ROLES = ("topic", "document", "score", "rank", "label", "run")
SELF = "self"
"""The value of `drop` that stands for the hits whose id is that of their topic."""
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
    labels: Mapping[str, float] | str
    chunks: str | None
    drop: str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
    on_bad_line: OnBadLine


@attrs.frozen(kw_only=True)
class Reading:
    """The reading options, validated and in their full form."""

    distances: tuple[str, ...] = param((), "Runs in which a lower score is better; * and ? are wildcards")
    by_rank: tuple[str, ...] = param((), "Runs to order by their rank column")
    as_is: tuple[str, ...] = param((), "Runs to accept with their scores as they are, even if they look wrong")
    column: dict[str, str | tuple[str, ...]] = param(
        attrs.Factory(dict), "The names of the topic, document, score, rank, label or run columns"
    )
    labels: dict[str, float] | str = param(attrs.Factory(dict), "Numbers for labels that are text, as in E=3,S=2,I=0")
    chunks: str | None = param(None, "The separator in ids of chunks; a document takes the place of its best chunk")
    drop: tuple[str, ...] | str = param((), 'The hits to remove: "self", or a file of topics and documents')
    on_bad_line: OnBadLine = param("error", "Refuse a file that has a bad line, or drop such lines")

    def __attrs_post_init__(self) -> None:
        for role in self.column:
            if role not in COLUMN_ROLES:
                raise ParameterError("column", unknown("role", role, COLUMN_ROLES))
        if self.chunks == "":
            raise ParameterError("chunks", "give the text that stands between a document's id and its chunk, such as #")
        self.label_values()

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Reading":
        """Build the options from keyword arguments, which may use the shorter forms that `ReadingOptions` allows."""
        values = dict(options)
        for key in RUN_OPTIONS:
            names = values.get(key) or ()
            values[key] = ("*",) if names is True else (names,) if isinstance(names, str) else tuple(names)
        if not isinstance(column := values.get("column") or (), Mapping):
            values["column"] = _parse_columns([column] if isinstance(column, str) else column)
        drop = values.get("drop") or ()
        values["drop"] = [str(each) for each in (drop if isinstance(drop, list | tuple) else [drop])]
        return build(cls, values | {"labels": values.get("labels") or {}})

    def label_values(self) -> dict[str, float]:
        """Return the number for each label that is text. The keys are in lower case, since case is ignored."""
        given = _parse_labels(self.labels) if isinstance(self.labels, str) else self.labels.items()
        values: dict[str, float] = {}
        for text, value in given:
            if values.setdefault(str(text).strip().lower(), value) != value:
                raise ParameterError("labels", f"{quoted(text)} is given two numbers; labels ignore case")
        return {"true": 1.0, "false": 0.0} | values

    @property
    def dropped(self) -> tuple[str, ...]:
        return (self.drop,) if isinstance(self.drop, str) else self.drop

    @property
    def drop_files(self) -> list[str]:
        return [each for each in self.dropped if each != SELF]

    def column_names(self, role: str) -> tuple[str, ...]:
        names = self.column.get(role, ())
        return (names,) if isinstance(names, str) else names

    def names_column(self, role: str, name: object) -> bool:
        """Return True if the user gave this column the role."""
        return plain([name])[0] in plain(self.column_names(role))

    def for_run(self, *names: str) -> "Reading":
        """Return the options for one run, given its name and its file's. Each list of runs is then ["*"] or empty."""
        lists: dict[str, Any] = {
            key: ("*",) if any(matches(name, getattr(self, key)) for name in names) else () for key in RUN_OPTIONS
        }
        return attrs.evolve(self, **lists)

    def check_names(self, names: Collection[str]) -> None:
        """Refuse a name that matches no run, since a misspelt name would otherwise be silently ignored."""
        for key in RUN_OPTIONS:
            for pattern in getattr(self, key):
                if not any(matches(name, [pattern]) for name in names):
                    raise ParameterError(key, unknown("run", pattern, names))


@attrs.frozen(kw_only=True)
class ModelReading(Reading):
    """The reading options for applying a model, which remembers how its runs were read."""

    runs: tuple[str, ...]
    remembered_chunks: dict[str, str]
    """The separator of each run that listed chunks in training."""
    remembered_column: dict[str, tuple[str, ...]]
    """The columns that the user named for training. Unlike those in `column`, they may be missing from the input."""

    def column_names(self, role: str) -> tuple[str, ...]:
        return (*super().column_names(role), *self.remembered_column.get(role, ()))


def plain(header: Iterable[object]) -> list[str]:
    """Return the names of columns in lower case, without spaces and punctuation."""
    return [_plain_name(str(name)) for name in header]


@functools.lru_cache(1024)
def _plain_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def column_option(role: str, name: object) -> str:
    """Return the option that gives a column its role, as a message suggests it."""
    return f"--column {quoted(f'{role}={name}')}"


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


def _parse_labels(text: str) -> list[tuple[str, float]]:
    pairs = [each.rpartition("=") for each in text.split(",") if each.strip()]
    try:
        if all(name.strip() and math.isfinite(float(value)) for name, _, value in pairs):
            return [(name, float(value)) for name, _, value in pairs]
    except ValueError:
        pass
    raise ParameterError("labels", f"cannot read {quoted(text)}; write TEXT=NUMBER for each label, as in E=3,S=2,I=0")
