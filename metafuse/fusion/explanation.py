"""Explaining a model: what each run adds, how the runs overlap, and on which topics fusion gains or loses."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Unpack

import attrs
import numpy as np

from metafuse.arrays import Floats, Ints, bounds_of
from metafuse.data.loading import QrelsSource, RunSources
from metafuse.data.pool import Pool
from metafuse.data.splits import TopicGroups
from metafuse.data.stacks import Stack
from metafuse.defaults import DEFAULT_FOLDS, thread_count
from metafuse.errors import InputError
from metafuse.fusion.base import is_plain_sum
from metafuse.fusion.cross_validation import fit_folds, influence_range, judged_pool
from metafuse.fusion.method import Method
from metafuse.fusion.methods.auto import Auto
from metafuse.fusion.model import Model
from metafuse.fusion.normalizing import Candidates, State, are_stackable
from metafuse.fusion.ordering import rank_each
from metafuse.fusion.windows import USUAL_WINDOWS
from metafuse.io.options import ReadingOptions
from metafuse.measures.base import Measure, relevance_level
from metafuse.measures.evaluation import evaluate_in_pool, evaluate_run, run_scores
from metafuse.measures.spelling import parse_measures

_HITS_OF_A_LONG_TOPIC = 2000
OVERLAP_DEPTH = 100


@attrs.frozen
class RunPart:
    """What one run contributes to a model.

    Attributes:
        weight: The run's value in `Model.influence`, or None if the model has none.
        weight_range: The run's lowest and highest weight across cross-validation folds, or None if unknown.
        alone: The run's score on its own.
        loss_if_dropped: How much the fused score falls without this run, if the other weights stay as they are.
        only_relevant: The number of relevant documents that only this run lists.
        overlap: For each other run, the mean share of the top 100 documents that the two runs have in common.
    """

    weight: float | None
    weight_range: list[float] | None
    alone: float
    loss_if_dropped: float
    only_relevant: int
    overlap: dict[str, float]


@attrs.frozen
class Explanation:
    """The result of `explain`, which has an example.

    Attributes:
        measure: The name of the measure that all the scores use.
        fused: The model's score on the given topics.
        choice: A sentence on what the fusion chose in training. It is empty if the fusion makes no choices.
        best_run: The name of the run that scores highest on its own.
        runs: What each run contributes, by name.
        gains: For each topic, the fused score minus the score of `best_run`. The largest gain comes first.
        by_window: The model's score if every list is cut to so many documents, up to the length of the longest list.
    """

    measure: str
    fused: float
    choice: str
    best_run: str
    runs: dict[str, RunPart]
    gains: dict[str, float]
    by_window: dict[int, float]


def explain(
    model: Model,
    qrels: QrelsSource,
    runs: RunSources,
    *,
    measure: str | Measure | None = None,
    folds: int = DEFAULT_FOLDS,
    topic_groups: TopicGroups = None,
    jobs: int | None = None,
    **options: Unpack[ReadingOptions],
) -> Explanation:
    """Show what each run adds to a model, and on which topics fusion helps or hurts.

    Args:
        model: The model to explain.
        qrels: The relevance judgments, in any form that `read_qrels` accepts.
        runs: The runs, in any form that `read_runs` accepts. They must include all the model's runs.
        measure: The measure to report. The default is the one that the model was trained for.
        folds: If the model was trained without cross-validation, it is trained again in this many folds to see how much
            its weights vary. Give 0 to skip this.
        topic_groups: Which topics are variants of one query, and so must stay in the same fold. Give a file, a `{topic:
            group}` dict, or "none" for no groups. By default, the groups are found from the judgments.
        jobs: The number of threads. By default, all available cores are used.
        **options: The reading options of `read_runs`.

    Returns:
        The explanation. Its scores are optimistic if the model was trained on these topics.

    Raises:
        InputError: If an input or setting is invalid, or one of the model's runs is missing.
        PluginError: If a component fails or breaks its contract.

    Example:
        >>> import metafuse as mf
        >>> qrels, runs = mf.simulate(topics=20, runs=3, depth=50)
        >>> explanation = mf.explain(mf.train(qrels, runs, fusion="rrf"), qrels, runs)
        >>> explanation.best_run
        'sim2'
        >>> round(explanation.runs["sim2"].alone, 2)
        0.47
    """
    name, chosen = next(iter(parse_measures(measure or model.about.get("measure", "AP"), model.registry).items()))
    if measure is None:  # a stored name leaves out the level 1, even if the user gave it
        chosen = attrs.evolve(chosen, rel=chosen.rel + 0) if chosen.is_binary else chosen
    plain = Method.of(model.registry, fusion="combsum", normalizer=model.normalizer, measure=chosen)
    whole = judged_pool(qrels, runs, plain, model.reading(options), topic_groups, jobs)
    longest, pool = whole.longest_list, whole.cut(model.window)
    windows = sorted({longest, *(each for each in (*USUAL_WINDOWS, model.window or 0) if 0 < each < longest)} - {0})
    fused, alone = model.evaluate_pool(pool, {name: chosen}), run_scores(pool, chosen, model.depth)

    def at_window(window: int) -> float:
        is_own = window == min(longest, model.window or longest)
        return (fused if is_own else attrs.evolve(model, window=window).evaluate_pool(whole, {name: chosen})).means[
            name
        ]

    by_window = {window: at_window(window) for window in windows}
    best, overlap = pool.names[int(alone.argmax())], _overlap(pool)
    gains = fused.values[name] - evaluate_run(best, pool, {name: chosen}, model.depth).values[name]
    ranges = model.about.get("weight_range") or _refitted_range(model, pool, min(folds, pool.group_count), jobs)
    only, level = np.zeros(len(pool.names), int), relevance_level(chosen, pool.topics)
    for pooled in pool.topics:
        rare = (pooled.labels >= level) & (pooled.votes == 1)
        only += [int(rare[rows].sum()) for rows in pooled.rows]
    without = _scores_without_each_run(model, pool, chosen)
    parts = {
        run: RunPart(
            (model.influence or {}).get(run),
            ranges.get(run),
            float(alone[index]),
            fused.means[name] - without[index],
            int(only[index]),
            {other: float(share) for other, share in zip(pool.names, overlap[index], strict=True) if other != run},
        )
        for index, run in enumerate(pool.names)
    }
    ordered = {pool.topic_ids[index]: float(gains[index]) for index in np.argsort(-gains, kind="stable")}
    return Explanation(name, fused.means[name], model.summary.get("choice", ""), best, parts, ordered, by_window)


def _scores_without_each_run(model: Model, pool: Pool, measure: Measure) -> list[float]:
    fusion, normalizers = model.fusion, map(model.normalizer.for_run, pool.names)
    # A stackable normalizer never reads the union, so leaving a run out changes no other run's values.
    if is_plain_sum(fusion) and all(are_stackable(each.normalize, each.absent_value) for each in normalizers):
        return _evaluated(model, pool, measure, pool.topics.stacks, functools.partial(_partial_sums, model.state))
    if (
        type(fusion) is Auto
        and len(pool.names) > 2
        and pool.list_lengths.sum() > _HITS_OF_A_LONG_TOPIC * len(pool.topics)
    ):
        stacks = (Stack.of([each]) for each in pool.topics)
        return _evaluated(model, pool, measure, stacks, functools.partial(fusion.scores_without_each_run, model.state))
    return [model.evaluate_pool(pool.silencing(run), {"": measure}).means[""] for run in pool.names]


def _partial_sums(state: State, topic: Candidates) -> Iterator[Floats]:
    """Yield the sum without each run, as the sum of the runs before it plus the sum of those after it."""
    terms = topic.values.T * np.array([state["weights"][run] for run in topic.names])[:, None]
    # Subtracting a run from the total would leave rounding errors that break ties.
    earlier, later = np.zeros(len(topic)), np.zeros_like(terms)
    for run in range(len(terms) - 1, 0, -1):
        np.add(later[run], terms[run], out=later[run - 1])
    for own, rest in zip(terms, later, strict=True):
        yield earlier + rest
        earlier += own


def _evaluated(
    model: Model,
    pool: Pool,
    measure: Measure,
    stacks: Iterable[Stack],
    without: Callable[[Candidates], Iterable[Floats]],
) -> list[float]:
    """Return the measure without each run, given a function that yields the documents' scores `without` each."""
    rankings: list[list[tuple[Floats, Ints]]] = [[] for _ in pool.names]
    for stack in stacks:
        topic = Candidates(pool.names, stack.joined, model.normalizer, model.fitted, stack)
        each_run, is_shared = without(topic) if len(topic) else np.empty((len(pool.names), 0)), topic.votes > 1
        for scores, own, found in zip(each_run, stack.joined.rows, rankings, strict=True):
            scores[own[~is_shared[own]]] = -np.inf  # no other run lists these documents
            # Only the top of a long topic needs sorting. The margin below the floor keeps whatever ties with it.
            is_long = not topic.stack and len(scores) > 2 * model.depth
            floor = np.partition(scores, -model.depth)[-model.depth] if is_long else -np.inf
            kept = np.flatnonzero(scores > floor - 1e-9 * abs(floor) - 1e-300)
            rows, _, sizes = rank_each(scores[kept], np.searchsorted(kept, stack.bounds), model.depth)
            found.append((stack.joined.labels[kept[rows]], sizes))
    joined = (map(np.concatenate, zip(*found, strict=True)) for found in rankings)
    return [evaluate_in_pool(pool, labels, bounds_of(sizes), {"": measure}).means[""] for labels, sizes in joined]


def _overlap(pool: Pool) -> Floats:
    total = np.zeros((len(pool.names), len(pool.names)))
    for pooled in pool.topics:
        top = np.zeros((len(pool.names), len(pooled)), np.float32)
        for flags, rows in zip(top, pooled.rows, strict=True):
            flags[rows[:OVERLAP_DEPTH]] = 1
        sizes = top.sum(axis=1)
        total += top @ top.T / np.maximum(np.maximum.outer(sizes, sizes), 1)
    return total / len(pool.topics)


def _refitted_range(model: Model, pool: Pool, folds: int, jobs: int | None) -> dict[str, list[float]]:
    """Train the model's method again in folds, and return each run's weight range, or {} if that is impossible."""
    about = model.about
    optimizer = about.get("optimizer")
    if (
        folds < 2
        or model.influence is None
        or (optimizer and optimizer["name"] not in model.registry.components["optimizer"])
    ):
        return {}
    settings = {
        "fusion": model.fusion,
        "normalizer": model.normalizer,
        "optimizer": optimizer,
        "evaluations": about.get("budget"),
        "signed": about.get("signed", False),
        "tune": about.get("tune", False),
    }
    if engine := about.get("engine"):
        if not model.registry.has("engine", engine["name"]):
            return {}
        settings = {"engine": engine}
    measure = about.get("measure", "AP")
    method = Method.of(model.registry, measure=measure, depth=model.depth, window=model.window, **settings)
    search = method.weight_search(thread_count(jobs))
    fitted = fit_folds(method, pool, folds, about.get("seed", 0), lambda _: search)
    with contextlib.suppress(InputError):  # a fold may have nothing to learn from
        return influence_range([each for each, _, _ in fitted])
    return {}
