"""From the outcomes of trials to a study's results. The order in which the trials ran plays no part."""

import itertools
import os
import platform
from collections.abc import Iterable, Mapping, Sequence
from importlib import metadata
from pathlib import Path

import attrs
import numpy as np

from metafuse import __version__
from metafuse.measures.significance import ALPHA, confidence_margin, differences
from metafuse.study.expectations import verdicts
from metafuse.study.fingerprints import components_in
from metafuse.study.results import Ranks, Results, Row
from metafuse.study.study import Study
from metafuse.study.trial import Bench, Outcome, Subject, Table, Trial

_CURVE_POINTS = 60


def summarise(
    study: Study,
    bench: Bench,
    trials: Sequence[Trial],
    outcomes: Mapping[str, Outcome],
    errors: Mapping[str, str],
    out: Path,
) -> Results:
    subject = study.subject
    by_row = [list(group) for _, group in itertools.groupby(trials, lambda trial: trial.variant)]
    rows = [_row(group, outcomes, subject, bench) for group in by_row]
    rows = [row for _, peers in itertools.groupby(rows, lambda row: row.place) for row in _compared(list(peers), study)]
    components = {
        (each.kind, each.name): {
            "kind": each.kind,
            "name": each.name,
            "origin": Path(each.plugin.origin).name,
            "version": each.plugin.version,
        }
        for variant in study.variants
        for each in components_in(study.registry, variant.settings, subject.measures.values())
    }
    return Results(
        title=study.title,
        description=study.scenario.description,
        kind=subject.kind,
        status="finished" if all(trial.key in outcomes or trial.key in errors for trial in trials) else "cancelled",
        measures=list(subject.measures),
        lower_is_better=list(subject.lower_is_better),
        holds_out=subject.holds_out,
        baseline=study.baseline,
        rows=rows,
        expectations=verdicts(study.expectations, rows, subject),
        ranks=_ranks(by_row, outcomes, study),
        data=attrs.evolve(bench.description, notes=[*study.notes, *bench.description.notes]),
        seeds=list(study.scenario.seeds),
        scenario=study.table,
        scenario_name=study.name,
        data_folder=os.path.relpath(study.folder.resolve(), out.resolve()),
        versions={"metafuse": __version__, "python": platform.python_version()}
        | {name: metadata.version(name) for name in ("numpy", "numba")},
        plugins=list(components.values()),
        trials=[_record(trial, outcomes.get(trial.key), errors.get(trial.key)) for trial in trials],
    )


def _record(trial: Trial, outcome: Outcome | None, error: str | None) -> Table:
    variant, case = trial.variant, trial.case
    record = {"method": variant.method, "point": variant.point, "seed": trial.seed, "draw": case.draw + 1}
    record |= {"fold": case.fold + 1, "key": trial.key}
    if outcome is None:
        return record | ({"error": error} if error else {})
    kept = ("held_out", "training", "weights", "learned", "evaluations", "training_seconds", "fusion_seconds")
    return record | {"runs": case.runs} | {key: getattr(outcome, key) for key in kept}


def _row(trials: list[Trial], outcomes: Mapping[str, Outcome], subject: Subject, bench: Bench) -> Row:
    variant = trials[0].variant
    repeats = [list(group) for _, group in itertools.groupby(trials, lambda trial: (trial.seed, trial.case.draw))]
    # A repeat counts once all its folds are in; a figure on part of the topics would compare with nothing.
    whole = [repeat for repeat in repeats if all(trial.key in outcomes for trial in repeat)]
    done = [outcomes[trial.key] for repeat in whole for trial in repeat]
    row = Row(
        method=variant.method,
        point=variant.point,
        settings=variant.settings,
        trials=len(trials),
        finished=sum(trial.key in outcomes for trial in trials),
    )
    if not done:
        return row
    weights: dict[str, list[float]] = {}
    for run, weight in (pair for outcome in done for pair in (outcome.weights or {}).items()):
        weights.setdefault(run, []).append(weight)
    row = attrs.evolve(
        row,
        training={name: _mean(each.training[name] for each in done) for name in done[0].training},
        weights={run: _mean(values) for run, values in weights.items()},
        evaluations=_mean(each.evaluations for each in done),
        training_seconds=_mean(each.training_seconds for each in done),
        fusion_seconds=_mean(each.fusion_seconds for each in done),
        curve=_mean_curve([each.history for each in done if each.history]),
    )
    return _with_held_out(row, whole, outcomes, subject, bench) if subject.holds_out else row


def _with_held_out(
    row: Row, repeats: list[list[Trial]], outcomes: Mapping[str, Outcome], subject: Subject, bench: Bench
) -> Row:
    order = np.argsort([topic for trial in repeats[0] for topic in bench.held_out_topics(trial.case)], kind="stable")
    held_out, per_topic, intervals = {}, {}, {}
    for name, measure in subject.measures.items():
        stitched = [np.concatenate([outcomes[trial.key].per_topic[name] for trial in repeat]) for repeat in repeats]
        values = np.column_stack(stitched)[order]
        held_out[name] = _mean(measure.mean(values).tolist())
        per_topic[name] = values.mean(axis=1).tolist()
        margin = confidence_margin(values.mean(axis=1))
        if margin is not None and np.isclose(values.mean(), held_out[name]):  # not for a geometric mean or a sum
            intervals[name] = [held_out[name] - margin, held_out[name] + margin]
    return attrs.evolve(row, held_out=held_out, per_topic=per_topic, intervals=intervals)


def _compared(rows: list[Row], study: Study) -> list[Row]:
    """Test the rows of one point against its baseline. Repeats are averaged first, so pairs are topics."""
    usable = {row.method: row for row in rows if row.complete and row.per_topic}
    found: dict[str, Table] = {row.method: {} for row in rows}
    for name, measure in study.subject.measures.items() if study.baseline in usable else ():
        values = {method: measure.for_testing(np.array(row.per_topic[name])) for method, row in usable.items()}
        reference = values.pop(study.baseline)
        for method, difference in differences(values, reference).items():
            found[method][name] = difference
    return [attrs.evolve(row, against_baseline=found[row.method]) for row in rows]


def _ranks(by_row: list[list[Trial]], outcomes: Mapping[str, Outcome], study: Study) -> Ranks | None:
    """Friedman's test and Nemenyi's critical difference, where seeds give independent repeats of the searches."""
    name = next(iter(study.subject.measures))
    # Folds, draws and swept values share their seed and their topics, so they are averaged and not counted.
    found: dict[str, dict[tuple[int, str], list[float]]] = {}
    for trial in (trial for trials in by_row for trial in trials if "optimizer" in trial.variant.settings):
        value = outcomes[trial.key].training[name] if trial.key in outcomes else np.nan
        found.setdefault(trial.variant.method, {}).setdefault((trial.seed, trial.case.problem), []).append(value)
    means = {method: [np.mean(each) for each in repeats.values()] for method, repeats in found.items()}
    columns = {method: values for method, values in means.items() if not np.isnan(values).any()}
    if len(columns) < 2 or len(study.scenario.seeds) < 5:
        return None
    from scipy import stats

    values = np.array(list(columns.values()))
    ranks = stats.rankdata(values if name in study.subject.lower_is_better else -values, axis=0)
    count, repeats = ranks.shape
    p = float(stats.friedmanchisquare(*values).pvalue) if count > 2 and np.ptp(ranks) else None
    critical = stats.studentized_range.ppf(1 - ALPHA, count, np.inf) * np.sqrt(count * (count + 1) / (12 * repeats))
    return Ranks(dict(zip(columns, ranks.mean(axis=1).tolist(), strict=True)), repeats, p, float(critical))


def _mean_curve(histories: list[list[list[float]]]) -> list[list[float]]:
    if not histories:
        return []
    steps = np.unique(
        np.linspace(0, max(history[-1][0] for history in histories), _CURVE_POINTS + 1)[1:].round().clip(1)
    )
    arrays = map(np.array, histories)
    best = [history[(np.searchsorted(history[:, 0], steps, "right") - 1).clip(0), 1] for history in arrays]
    first = max(history[0][0] for history in histories)
    return [
        [float(step), float(value)] for step, value in zip(steps, np.mean(best, axis=0), strict=True) if step >= first
    ]


def _mean(values: Iterable[float]) -> float:
    listed = list(values)
    return listed[0] if len(set(listed)) == 1 else sum(listed) / len(listed)
