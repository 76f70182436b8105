"""A scenario's protocol: which topics are held out, and which runs are drawn."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from metafuse.data.pool import Pool
from metafuse.data.splits import Split, odd_even
from metafuse.data.topic_groups import read_groups
from metafuse.defaults import DEFAULT_FOLDS
from metafuse.errors import InputError, counted, quoted, some
from metafuse.parameters import ParameterError
from metafuse.study.files import read_text
from metafuse.study.scenario import Protocol, Scenario


def splits_for(protocol: Protocol, pool: Pool, files: Mapping[str, Path]) -> list[Split]:
    topics = pool.topics
    if not protocol.explicit:
        if protocol.folds == 0:
            return [Split(tuple(topics), ())]
        return (
            odd_even(topics)
            if protocol.folds == "odd-even"
            else pool.k_fold(int(protocol.folds or min(DEFAULT_FOLDS, pool.group_count)))
        )
    train, test = (_listed(key, files.get(key, getattr(protocol, key)), topics) for key in ("train", "test"))
    train = set(topics) - (test or set()) if train is None else train
    test = set(topics) - train if test is None else test
    if both := sorted(train & test):
        raise InputError(
            f"a held-out topic cannot be learned from, but train and test both hold {some(map(quoted, both))}"
        )
    if not train or not test:
        raise InputError(f"no topic is left to {'hold out' if train else 'train on'}")
    return [Split(tuple(sorted(train)), tuple(sorted(test)))]


def read_run_groups(path: Path | None, names: Sequence[str]) -> dict[str, str]:
    """Each run's group. Without a file, every run is a group of its own."""
    if path is None:
        return {name: name for name in names}
    groups = read_groups(path, names)
    if missing := [name for name in names if name not in groups]:
        raise InputError(
            f"{path} gives no group for {some(map(quoted, missing))}; "
            "add a line of name, tab and group, or leave the run out with data.exclude"
        )
    return groups


def draw_members(groups: Mapping[str, str], size: int | None, draws: int, seed: int) -> list[tuple[str, ...]]:
    """For each draw, one run from each of `size` groups. A draw of more groups extends the same draw of fewer."""
    if size is None:
        return [tuple(groups)]
    members: dict[str, list[str]] = {}
    for name in sorted(groups):
        members.setdefault(groups[name], []).append(name)
    if size > len(members):
        raise ParameterError(
            "members", f"{size} is not accepted; the runs come from only {counted(len(members), 'group')}"
        )
    drawn = []
    for draw in range(draws):
        rng = np.random.default_rng([seed, draw, 1])
        one_each = [runs[rng.integers(len(runs))] for runs in members.values()]
        drawn.append(tuple(sorted(one_each[index] for index in rng.permutation(len(one_each))[:size])))
    return drawn


def describe_protocol(scenario: Scenario, splits: int = DEFAULT_FOLDS) -> str:
    protocol = scenario.protocol
    named = {0: "nothing held out", "odd-even": "odd and even topics held out in turn"}
    parts = [named.get(protocol.folds, f"{protocol.folds or splits}-fold cross-validation")]
    parts = ["given training and test topics"] if protocol.explicit else parts
    if protocol.members or "members" in scenario.sweep:
        size = "" if "members" in scenario.sweep else f"{protocol.members} "
        parts.append(f"{counted(protocol.draws, 'draw')} of {size}members")
    if len(scenario.seeds) > 1:
        parts.append(counted(len(scenario.seeds), "seed"))
    return ", ".join(parts)


def _listed(key: str, given: Sequence[str | int] | Path | None, topics: Sequence[str]) -> set[str] | None:
    if given is None:
        return None
    if isinstance(given, Path):
        lines = read_text(given).split("\n")
        given = [each for line in lines if not line.lstrip().startswith("#") for each in line.replace(",", " ").split()]
    chosen: set[str] = set()
    for entry in map(str, given):
        span = None if entry in topics else re.fullmatch(r"(\d+)-(\d+)", entry)
        found = (
            {t for t in topics if t.isdecimal() and int(span[1]) <= int(t) <= int(span[2])}
            if span
            else {entry} & set(topics)
        )
        if not found:
            raise ParameterError(
                key,
                f"{quoted(entry)} is no judged topic; they have ids such as {some(map(quoted, topics[:3]))}",
            )
        chosen |= found
    return chosen
