"""A commented scenario for a user's own files."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import tomlkit

from metafuse.data.atomic import write_text
from metafuse.data.naming import name_runs
from metafuse.data.options import Reading
from metafuse.data.sources import PathLike, plain_name
from metafuse.errors import InputError
from metafuse.parameters import REQUIRED, values_of
from metafuse.registry import Registry
from metafuse.study.locations import relative_path
from metafuse.study.trial import Table

STARTER_METHODS: dict[str, Table] = {
    "CombSUM": {"fusion": "combsum"},
    "RRF": {"fusion": "rrf"},
    "Regression": {"fusion": "regression"},
    "PSO-DE": {"fusion": "linear", "optimizer": "pso-de", "evaluations": 3000},
    "Auto": {"fusion": "auto"},
}

_TEMPLATE = """\
title = {title}
seed = 1
measures = ["AP", "nDCG@10"]  # the first is optimised

[data]  # paths start from this file's folder, or from --data; globs such as "runs/*" work too
qrels = {qrels}
runs = [
{runs}]
{options}on_bad_line = "{on_bad_line}"  # "error" refuses a file with a bad line; "skip" drops such lines

[protocol]
# folds = 5  # or "odd-even"; or list the held-out topics: test = ["651-700"]
seeds = 1  # more repeat each search, and average

# Every method is tested against the first. `metafuse plugins list` shows the names and their parameters.
{methods}
# Run every method at each of some values:
# [sweep]
# normalizer = ["minmax", "zscore", "reciprocal"]

# Make `metafuse run` exit with 1 unless this holds:
# [[expect]]
# method = {last}
# beats = "Best single run"
# significant = true
"""


def offered_methods(registry: Registry) -> dict[str, tuple[Table, str]]:
    """Every installed way to fuse that needs no parameter, as a method's table and a line about it."""
    offered = {}
    for kind in ("fusion", "optimizer"):
        for name, component in registry.components[kind].items():
            if name != "linear" and all(each.default is not REQUIRED for each in component.parameters):
                table = {"fusion": name} if kind == "fusion" else {"fusion": "linear", "optimizer": name}
                starter = next((each for each, own in STARTER_METHODS.items() if table.items() <= own.items()), name)
                offered[starter] = STARTER_METHODS.get(starter, table), component.summary
    return {name: offered[name] for name in [*STARTER_METHODS, *offered]}


def _inline(value: object) -> str:
    array = tomlkit.array()
    array.append(value)
    return array.as_string()[1:-1]


def write_starter(
    path: PathLike,
    qrels: str,
    runs: Sequence[str],
    methods: Mapping[str, Table] = STARTER_METHODS,
    reading: Reading | None = None,
) -> None:
    target, named = Path(path), name_runs(runs, qrels)
    reading = reading or Reading()
    reading.check_names(named)
    if os.path.lexists(target):
        raise InputError(f"{path}: exists already; choose another name")
    for file in (qrels, *named.values()):
        if not Path(file).is_file():
            raise InputError(f"{file}: No such file")

    def relative(file: PathLike) -> str:
        return Path(relative_path(Path(file).parent.resolve() / Path(file).name, target.parent.resolve())).as_posix()

    def text(value: str) -> str:
        return tomlkit.string(value).as_string()

    entries = [
        relative(file) if name == plain_name(file) else f"{name}={relative(file)}" for name, file in named.items()
    ]
    content = _TEMPLATE.format(
        title=text(f"Fusing {len(named)} runs"),
        qrels=text(relative(qrels)),
        runs="".join(f"    {text(entry)},\n" for entry in entries),
        options="".join(
            f"{key} = {_inline(value)}\n" for key, value in values_of(reading).items() if value and key != "on_bad_line"
        ),
        on_bad_line=reading.on_bad_line,
        methods=tomlkit.dumps({"methods": methods}),
        last=text(list(methods)[-1]),
    )
    write_text(target, content)
