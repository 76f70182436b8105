"""Evaluating runs and fused rankings against relevance judgments."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Unpack

import attrs
import numpy as np
import polars as pl

from metafuse.arrays import Floats, Ints, bounds_of, owners_in, places_in
from metafuse.components.registry import Registry, registry_with
from metafuse.data.doubts import check_labels, coverage_notes
from metafuse.data.loading import QrelsSource, RunSource, only_run, read_inputs, run_name
from metafuse.data.pool import Pool
from metafuse.data.tables import Qrels, Run
from metafuse.defaults import DEFAULT_MEASURES
from metafuse.errors import InputError, check_whole, some, warn
from metafuse.io.options import Reading, ReadingOptions
from metafuse.measures import base
from metafuse.measures.base import Measure
from metafuse.measures.hits import Hits, Judgments
from metafuse.measures.plain_dicts import ranked_labels
from metafuse.measures.spelling import parse_measures


@attrs.frozen(eq=False)
class Evaluation:
    """The score of each topic on each of several measures."""

    measures: Mapping[str, Measure]
    topics: Sequence[str]
    values: Mapping[str, Floats]

    @property
    def means(self) -> dict[str, float]:
        return {name: float(base.mean(measure, self.values[name])) for name, measure in self.measures.items()}

    @property
    def by_topic(self) -> dict[str, dict[str, float]]:
        columns = {name: values.tolist() for name, values in self.values.items()}
        return {topic: {name: columns[name][row] for name in columns} for row, topic in enumerate(self.topics)}

    @classmethod
    def joined(cls, parts: Sequence["Evaluation"]) -> "Evaluation":
        """Merge evaluations of different topics into one, sorted by topic id."""
        topics = [topic for part in parts for topic in part.topics]
        order = sorted(range(len(topics)), key=topics.__getitem__)
        values = {name: np.concatenate([part.values[name] for part in parts])[order] for name in parts[0].values}
        return cls(parts[0].measures, sorted(topics), values)


def evaluate_labels(
    measures: Mapping[str, Measure], topics: Sequence[str], judgments: Judgments, labels: Floats, bounds: Ints
) -> Evaluation:
    """Score rankings that are given as their documents' labels, with NaN for an unjudged document.

    The ranking of topic i is `labels[bounds[i]:bounds[i + 1]]`.
    """
    judged = np.flatnonzero(~np.isnan(labels))
    length = np.diff(bounds)[:, None].astype(float)
    values = {}
    for name, measure in measures.items():
        rows = judged[base.located(measure, labels[judged])]
        edges = np.searchsorted(rows, bounds)
        rank = rows + 1.0 - np.repeat(bounds[:-1], np.diff(edges))
        hits = Hits(rank[:, None], labels[rows, None], edges, length, judgments)
        values[name] = base.values(measure, hits)[:, 0]
    return Evaluation(measures, topics, values)


@attrs.frozen(eq=False, slots=False)
class Evaluator:
    """Prepares the qrels once, to evaluate any number of runs. A judged topic that a run leaves out scores 0."""

    qrels: Qrels
    measures: Mapping[str, Measure]
    depth: int | None = None

    def __call__(self, run: Run) -> Evaluation:
        starts, sizes = run.find(self.qrels.topics)
        bounds = bounds_of(sizes.clip(max=self.depth or len(run)))
        topic = owners_in(bounds, np.int32)
        rows = places_in(bounds) + starts[topic]
        ranked = pl.LazyFrame({"topic": topic, "document": run.documents.gather(rows)}).with_row_index()
        matches = ranked.join(self._needed.lazy(), ["topic", "document"]).select("index", "label").collect()
        labels = np.full(len(rows), np.nan)
        labels[matches["index"].to_numpy()] = matches["label"].to_numpy()
        return evaluate_labels(self.measures, self.qrels.topics, self._judgments, labels, bounds)

    @functools.cached_property
    def _needed(self) -> pl.DataFrame:
        qrels = self.qrels
        needed = np.any([base.located(measure, qrels.values) for measure in self.measures.values()], axis=0)
        columns = {"topic": qrels.topic_of_row, "document": qrels.documents, "label": qrels.values}
        return pl.DataFrame(columns).filter(needed)

    @functools.cached_property
    def _judgments(self) -> Judgments:
        return Judgments(self.qrels.values, self.qrels.bounds)


def evaluate_runs(
    qrels: Qrels,
    runs: Sequence[Run],
    measures: Mapping[str, Measure],
    *,
    shared_topics: bool = False,
    depth: int | None = None,
) -> dict[str, Evaluation]:
    """Evaluate every run on the same topics: all judged ones, or those that every run answers."""
    if depth is not None:
        check_whole("depth", depth, 1)
    check_labels(qrels, min(measure.rel for measure in measures.values()))
    base.check_fit(measures, qrels)
    warn(coverage_notes(qrels, runs, unanswered="left out" if shared_topics else "scored as 0"))
    if shared_topics:
        qrels = qrels.only(set(qrels.topics).intersection(*(run.topics for run in runs)))
        if not qrels.topics:
            raise InputError(f"no topic of {qrels.label} is answered by every run")
    unmet = [name for name, measure in measures.items() if not base.located(measure, qrels.values).any()]
    warn([f"{qrels.label}: no label is high enough to count for {some(unmet)}"] if unmet else [])
    evaluator = Evaluator(qrels, measures, depth)
    return {run.name: evaluator(run) for run in runs}


def evaluate(
    qrels: QrelsSource,
    run: RunSource,
    measures: str | Measure | Iterable[str | Measure] = DEFAULT_MEASURES,
    *,
    shared_topics: bool = False,
    depth: int | None = None,
    registry: Registry | None = None,
    **options: Unpack[ReadingOptions],
) -> dict[str, float]:
    """Score a run, averaged over the judged topics.

    Args:
        qrels: The relevance judgments, in any form that `read_qrels` accepts.
        run: The run, in any form that `read_run` accepts.
        measures: One measure or several, as names such as "nDCG@10" or as `Measure` instances. The spellings of
            ir_measures, trec_eval and ranx are all understood.
        shared_topics: Whether to leave out judged topics that the run does not answer. By default, they score 0.
        depth: Evaluate only this many documents of each topic. By default, all of them are evaluated.
        registry: Where component names are looked up. The default has the built-in components and installed plugins.
        **options: The reading options of `read_runs`.

    Returns:
        Each measure's mean, under its standard name. Counts such as NumRet are summed instead.

    Raises:
        InputError: If an input, measure or setting is invalid.
        PluginError: If a measure fails or breaks its contract.

    Example:
        >>> import metafuse as mf
        >>> qrels = {"q1": {"a": 1}, "q2": {"b": 1}}
        >>> run = {"q1": {"a": 2.0, "b": 1.0}, "q2": {"a": 2.0, "b": 1.0}}
        >>> mf.evaluate(qrels, run, ["map", "P@1"])
        {'AP': 0.75, 'P@1': 0.5}
    """
    return _evaluation(qrels, run, measures, shared_topics, depth, registry, options).means


def evaluate_per_topic(
    qrels: QrelsSource,
    run: RunSource,
    measures: str | Measure | Iterable[str | Measure] = DEFAULT_MEASURES,
    *,
    shared_topics: bool = False,
    depth: int | None = None,
    registry: Registry | None = None,
    **options: Unpack[ReadingOptions],
) -> dict[str, dict[str, float]]:
    """Score a run on each judged topic.

    Args:
        qrels: The relevance judgments, in any form that `read_qrels` accepts.
        run: The run, in any form that `read_run` accepts.
        measures: One measure or several, as names such as "nDCG@10" or as `Measure` instances.
        shared_topics: Whether to leave out judged topics that the run does not answer. By default, they score 0.
        depth: Evaluate only this many documents of each topic. By default, all of them are evaluated.
        registry: Where component names are looked up. The default has the built-in components and installed plugins.
        **options: The reading options of `read_runs`.

    Returns:
        The scores as `{topic: {measure: score}}`, with each measure under its standard name.

    Raises:
        InputError: If an input, measure or setting is invalid.
        PluginError: If a measure fails or breaks its contract.

    Example:
        >>> import metafuse as mf
        >>> qrels = {"q1": {"a": 1}, "q2": {"b": 1}}
        >>> run = {"q1": {"a": 2.0, "b": 1.0}, "q2": {"a": 2.0, "b": 1.0}}
        >>> mf.evaluate_per_topic(qrels, run, "RR")
        {'q1': {'RR': 1.0}, 'q2': {'RR': 0.5}}
    """
    return _evaluation(qrels, run, measures, shared_topics, depth, registry, options).by_topic


def _evaluation(
    qrels: QrelsSource,
    run: RunSource,
    measures: str | Measure | Iterable[str | Measure],
    shared_topics: bool,
    depth: int | None,
    registry: Registry | None,
    options: ReadingOptions,
) -> Evaluation:
    parsed = parse_measures(measures, registry or registry_with())
    if not options and depth is None and (ranked := ranked_labels(qrels, run, parsed.values())):
        return evaluate_labels(parsed, *ranked)
    judged, runs = read_inputs(qrels, {run_name(run): run}, Reading.of(options))
    [result] = evaluate_runs(judged, [only_run(runs)], parsed, shared_topics=shared_topics, depth=depth).values()
    return result


def evaluate_run(name: str, pool: Pool, measures: Mapping[str, Measure], depth: int) -> Evaluation:
    run, labels, sizes = pool.names.index(name), [], []
    for stack in pool.topics.stacks:
        labels.append(stack.joined.labels[stack.joined.rows[run][places_in(stack.list_bounds[run]) < depth]])
        sizes.append(np.diff(stack.list_bounds[run]).clip(max=depth))
    return evaluate_in_pool(pool, np.concatenate(labels), bounds_of(np.concatenate(sizes)), measures)


def run_scores(pool: Pool, measure: Measure, depth: int) -> Floats:
    return np.array([evaluate_run(name, pool, {"": measure}, depth).means[""] for name in pool.names])


def best_run(pool: Pool, measure: Measure, depth: int) -> str:
    return pool.names[int(run_scores(pool, measure, depth).argmax())]


def evaluate_in_pool(pool: Pool, labels: Floats, bounds: Ints, measures: Mapping[str, Measure]) -> Evaluation:
    """Score one ranking for each topic of the pool. They are given as `evaluate_labels` takes them."""
    judged = [(stack.joined.judgments, np.diff(stack.judgment_bounds)) for stack in pool.topics.stacks]
    values, sizes = map(np.concatenate, zip(*judged, strict=True))
    return evaluate_labels(measures, pool.topic_ids, Judgments(values, bounds_of(sizes)), labels, bounds)
