"""Expectations: checked for sense before a study runs, and against its rows afterwards."""

import contextlib
import operator
from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from metafuse.arrays import Ints
from metafuse.calls import as_typed
from metafuse.errors import InputError, quoted, some, unknown
from metafuse.measures.base import for_testing
from metafuse.measures.significance import ALPHA, group_means, p_value, t_test
from metafuse.measures.spelling import parse_measure, standard_name
from metafuse.parameters import ParameterError, at_key
from metafuse.registry import Registry
from metafuse.study.files import flattened
from metafuse.study.results import Row, Verdict
from metafuse.study.scenario import Expectation, Scenario
from metafuse.study.trial import Subject, Table


def checked_expectations(
    scenario: Scenario, subject: Subject, methods: list[str], points: list[Table], registry: Registry
) -> list[Expectation]:
    """The expectations with their defaults filled in."""
    checked = []
    for number, expected in enumerate(scenario.expect, 1):
        with at_key(f"expect.{number}"):
            checked.append(_checked(expected, subject, methods, points, registry))
    return checked


def verdicts(expectations: Sequence[Expectation], rows: Sequence[Row], subject: Subject, groups: Ints) -> list[Verdict]:
    found: list[Verdict] = []
    for expected in expectations:
        wanted = [row for row in rows if row.holds_at(expected.where)]
        for row in (row for row in wanted if row.method == expected.method):
            rivals = [each for each in wanted if each.method == expected.beats and each.holds_at(row.point)]
            found += _judged(expected, row, rivals, subject, groups)
    return found


def _checked(
    expected: Expectation, subject: Subject, methods: list[str], points: list[Table], registry: Registry
) -> Expectation:
    for key, name in [("method", expected.method), ("beats", expected.beats)]:
        if name is not None and name not in methods:
            raise ParameterError(key, unknown("method", name, methods))
    measure = expected.measure or next(iter(subject.measures))
    if measure not in subject.measures:
        with contextlib.suppress(InputError):
            measure = standard_name(parse_measure(measure, registry), registry)
    if measure not in subject.measures:
        raise ParameterError("measure", f"it is not among `measures`: {unknown('measure', measure, subject.measures)}")
    whole = {key: value for key, value in expected.where.items() if key in points[0]}
    where = whole | flattened({key: value for key, value in expected.where.items() if key not in whole})
    for key, value in where.items():
        if key not in points[0]:
            raise ParameterError("where", unknown("swept key", key, points[0]))
        if all(point[key] != value for point in points):
            swept = dict.fromkeys(as_typed(point[key]) for point in points)
            raise ParameterError(f"where.{key}", f"{quoted(value)} is not swept. Accepted: {some(swept, 20)}")
    if subject.kind == "fairness" and expected.on == "training" and measure not in ("difference", "utility"):
        raise ParameterError("on", "only difference and utility have training figures")
    on = expected.on or ("training" if subject.kind == "functions" else "held_out")
    if not subject.holds_out and (on != "training" or expected.significant):
        raise ParameterError(
            "on", 'this study holds nothing out; give it folds, or say on = "training" and drop `significant`'
        )
    return attrs.evolve(expected, measure=measure, where=where, on=on)


def _judged(expected: Expectation, row: Row, rivals: list[Row], subject: Subject, groups: Ints) -> Iterator[Verdict]:
    name, on = str(expected.measure), str(expected.on)
    start, unfinished = f"{row.label}: {on.replace('_', '-')} {name}", "not all of the trials finished"
    for words, limit, holds in [
        ("at least", expected.at_least, operator.ge),
        ("at most", expected.at_most, operator.le),
    ]:
        if limit is not None:
            claim, value = f"{start} is {words} {limit}", getattr(row, on)[name] if row.complete else None
            yield (
                Verdict(claim, False, unfinished)
                if value is None
                else Verdict(claim, holds(value, limit), f"it is {value:.6g}")
            )
    for rival in rivals:
        claim = (
            f"{start} beats {rival.label if len(rivals) > 1 else rival.method}"
            + " significantly" * expected.significant
        )
        if not (row.complete and rival.complete):
            yield Verdict(claim, False, unfinished)
            continue
        value, other = getattr(row, on)[name], getattr(rival, on)[name]
        met = value < other if name in subject.lower_is_better else value > other
        detail = f"{value:.6g} against {other:.6g}"
        if expected.significant:
            ours, theirs = (
                for_testing(subject.measures[name], np.array(each.per_topic[name])) for each in (row, rival)
            )
            p = t_test(group_means(ours - theirs, groups))
            met, detail = met and p < ALPHA, f"{detail}, uncorrected p {p_value(p)}"
        yield Verdict(claim, met, detail)
