"""The models that `auto` blends, which are called experts: how each one learns, and how it scores documents."""

import functools
import math
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from metafuse.arrays import Floats, Ints, bounds_of, by_length
from metafuse.fusion.base import weighted_sum
from metafuse.fusion.methods.normalizers import MinMax, Reciprocal, ZScore, reciprocal_ranks
from metafuse.fusion.methods.regression import Examples
from metafuse.fusion.methods.sums import CombSum, non_negative
from metafuse.fusion.methods.trees import LambdaMart, walk
from metafuse.fusion.normalizing import Candidates, Normalizer, State, by_topic
from metafuse.logistic import fit_logistic

if TYPE_CHECKING:
    from metafuse.fusion.training_topics import Training

EXPERTS = {
    "combsum": "plain CombSUM",
    "scores": "searched weights on z-scores",
    "ranks": "searched weights on reciprocal ranks",
    "logistic": "logistic regression",
    "trees": "boosted trees",
    "unconstrained": "unconstrained regression and trees",
}
_K = 15
SEARCHED: dict[str, Normalizer] = {"scores": ZScore(), "ranks": Reciprocal(k=_K)}
_SEARCHES_IN_A_FOLD, _SHARE_SEARCHED = 2, 0.8
_VIEWS = 4
"""A view is one normalization of the runs, scaled so that a run's top document gets about 1."""
_VIEW_SCALES = np.array([1, 1 / 5, 61, 6])[:, None, None]
_TOP_TO_LEARN, _TOP_TO_SCALE = 500, 200
_PULL_TO_EQUAL, _PULL_TO_ZERO = 1.5, 0.01
_TREES, _TREES_START = LambdaMart(trees=30, learning_rate=0.15, top=150), 0.5
_ROWS_FOR_TREES = 15_000
_FREE_TREES, _FREE_REGRESSION = LambdaMart(trees=60, learning_rate=0.15, top=200), 0.7
_FREE_SETTINGS: dict[str, Any] = {
    "monotone_constraints": [],
    "min_data_in_leaf": 20,
    "lambda_l2": 5,
    "extra_trees": True,
}
_FREE_VIEWS = _VIEWS + 2
_MOST_DEVIATIONS, _LENGTH_FACTOR = 2, 1.5


def search_weights(training: "Training", name: str, folds: int, rng: np.random.Generator) -> Floats:
    """Spend one fold's share of the budget on a searched expert.

    The mean of the best weights of several subsamples of the topics overfits less than a single search.
    """
    given, size = training.search, len(training.names)
    search = attrs.evolve(
        given,
        optimizer=given.optimizer or given.registry.create("optimizer", given.registry.default_optimizer("auto")),
        evaluations=max(1, given.evaluations // (folds * _SEARCHES_IN_A_FOLD)),
        jobs=1,
        progress=lambda *_: given.report(),
    )
    topics, found = attrs.evolve(training, normalizer=SEARCHED[name]).prepared(CombSum()), []
    for _ in range(_SEARCHES_IN_A_FOLD):
        chosen = [topics[index] for index in rng.permutation(len(topics))[: math.ceil(_SHARE_SEARCHED * len(topics))]]
        found.append(search.best_weights(chosen, size, rng, start=np.ones(size)))
    return np.asarray(np.mean(found, axis=0))


def examples_of(training: "Training", raw_runs: Collection[str]) -> Examples:
    """Collect the features that the experts learn from, followed by a column for each run's raw score.

    That column is NaN where the run does not list a document, and 0 elsewhere unless the run is among the `raw_runs`.
    """
    is_raw = np.isin(training.names, list(raw_runs))

    def features(topic: Candidates, rows: Ints) -> Floats:
        return np.hstack([_features(topic)[rows], np.arcsinh(topic.scores[rows]) * is_raw])

    return Examples.of(training, features, _TOP_TO_LEARN)


def fit_on_examples(
    examples: Examples, names: Collection[str], lengths: Ints, rng: np.random.Generator
) -> dict[str, State]:
    """Train those of the named experts that learn from `examples_of`, and return their states by name.

    `lengths` has a row for each run, with the lengths of its lists.
    """
    runs, state = len(lengths), dict[str, State]()
    table, raw = np.split(examples.features, [-runs], axis=1)
    examples = attrs.evolve(examples, features=table)
    if "logistic" in names or "trees" in names:
        state["logistic"] = _regressed(examples, _VIEWS, runs, non_negative=True)
    if "trees" in names:
        state["trees"] = _corrections(examples, state["logistic"], runs, rng)
    if "unconstrained" in names:
        state["unconstrained"] = _unconstrained(examples, raw, lengths, rng)
    return state


def expert_scores(state: State, topic: Candidates, names: Sequence[str]) -> Floats:
    """Return a matrix with a row for each document and a column of scores for each named expert."""
    table = functools.cache(lambda: _features(topic))
    logit = functools.cache(lambda: weighted_sum(table(), state["logistic"]))

    def trees() -> Floats:
        features = _tree_features(table(), logit() - by_topic(topic, _twentieth_best, logit()), len(topic.names))
        return walk(state["trees"], features) + _TREES_START * features[:, -1]

    score: dict[str, Callable[[], Floats]] = {
        "combsum": lambda: topic.under(MinMax()).sum(axis=1),
        "scores": lambda: weighted_sum(topic.under(ZScore()), state["scores"]),
        "ranks": lambda: weighted_sum(reciprocal_ranks(topic, _K), state["ranks"]),
        "logistic": logit,
        "trees": trees,
        "unconstrained": lambda: _unconstrained_scores(state["unconstrained"], topic, table()),
    }
    scores = np.array([score[name]() for name in names]).T
    # Divide each column by the standard deviation of its top scores, since those decide the ranking.
    deviation = by_topic(topic, lambda each: np.sort(each)[..., -_TOP_TO_SCALE:].std(axis=-1), scores)
    return np.asarray(scores / np.where(deviation > 1e-12, deviation, 1))


def reliance(state: State, name: str, runs: int) -> Floats:
    """Return each run's share of an expert's weight. Trees count as the regression that they go with."""
    if name == "combsum":
        return np.full(runs, 1 / runs)
    if name in SEARCHED:
        return np.array(state[name])
    weights, views = (state[name]["weights"], _FREE_VIEWS) if name == "unconstrained" else (state["logistic"], _VIEWS)
    own = np.abs(np.reshape(weights[: views * runs], (views, runs)).sum(axis=0)) + 1e-9
    return np.asarray(own / own.sum())


def _features(topic: Candidates) -> Floats:
    """Return each run under each view, each view's maximum and mean, and the share of votes."""
    scaled = topic.under(MinMax()), non_negative(topic, topic.under(ZScore()))
    views = np.array([each.T for each in (*scaled, reciprocal_ranks(topic, 60), reciprocal_ranks(topic, 5))])
    views *= _VIEW_SCALES
    together = views.max(axis=1), np.sqrt(views.mean(axis=1)), [topic.votes / len(topic.names)]
    return np.concatenate([*views, *together]).T


def _regressed(examples: Examples, views: int, runs: int, *, non_negative: bool) -> list[float]:
    """Fit a logistic regression. The features begin with `views`, whose weights are each shrunk toward their mean."""
    penalty, own = _PULL_TO_ZERO * np.eye(examples.features.shape[1]), slice(views * runs)
    penalty[own, own] += _PULL_TO_EQUAL * np.kron(np.eye(views), np.eye(runs) - 1 / runs)
    # Weight the topics equally, as a mean over topics does, however many relevant documents each has.
    importance = 1 / np.bincount(examples.topic, examples.relevant)[examples.topic]
    weights, _ = fit_logistic(
        examples.features,
        examples.relevant,
        penalty,
        groups=examples.topic,
        importance=importance,
        non_negative=non_negative,
    )
    return _rounded(weights)


def _corrections(examples: Examples, weights: Sequence[float], runs: int, rng: np.random.Generator) -> State:
    """Train monotone trees that correct the regression with these `weights`."""
    bounds, logit = bounds_of(np.bincount(examples.topic)), weighted_sum(examples.features, weights)
    for _, rows in by_length(bounds):
        logit[rows] -= _twentieth_best(logit[rows])[:, None]
    top = max(_TREES.top, _ROWS_FOR_TREES // (len(bounds) - 1))  # with few topics, there is time to look deeper
    examples = attrs.evolve(examples, features=_tree_features(examples.features, logit, runs)).top(top)
    return _TREES.grow(examples, rng, start=_TREES_START * examples.features[:, -1])


def _tree_features(table: Floats, relative_logit: Floats, runs: int) -> Floats:
    """Return two views, what the runs say together, and the regression's score minus the topic's twentieth best."""
    parts = table[:, runs : 3 * runs], table[:, _VIEWS * runs :], relative_logit[:, None]
    return np.hstack(parts, dtype=table.dtype)


def _twentieth_best(scores: Floats) -> Floats:
    return np.sort(scores)[..., -20:][..., 0]


def _unconstrained(examples: Examples, raw: Floats, lengths: Ints, rng: np.random.Generator) -> State:
    """Train a regression and trees in which any feature may count against a document."""
    listed = np.ma.masked_invalid(raw).astype(float)
    spreads = _rounded(listed.std(axis=0).filled(0) * _MOST_DEVIATIONS)
    scales = list(map(list, zip(_rounded(listed.mean(axis=0).filled(0)), spreads, strict=True)))
    examples = attrs.evolve(examples, features=_unconstrained_features(examples.features, raw, scales))
    return {
        "lengths": np.column_stack([lengths.min(axis=1), lengths.max(axis=1)]).tolist(),
        "scales": scales,
        "weights": _regressed(examples, _FREE_VIEWS, len(lengths), non_negative=False),
        "trees": _FREE_TREES.grow(examples.top(_FREE_TREES.top), rng, **_FREE_SETTINGS),
    }


def _unconstrained_scores(state: State, topic: Candidates, table: Floats) -> Floats:
    features = _unconstrained_features(table, np.arcsinh(topic.scores), state["scales"])
    scores = walk(state["trees"], features) + _FREE_REGRESSION * weighted_sum(features, state["weights"])
    # Nothing keeps this expert sensible on lists that are much longer or shorter than any that it has seen. It gives
    # all the documents of such a topic 0, so that the other experts decide.
    lengths = np.diff(topic.stack.list_bounds) if topic.stack else map(len, topic.pooled.rows)
    is_familiar = np.logical_and.reduce(
        [
            (low <= each * _LENGTH_FACTOR) & (each <= high * _LENGTH_FACTOR)
            for each, (low, high) in zip(lengths, state["lengths"], strict=True)
        ]
    )
    return np.asarray(scores * (is_familiar.repeat(np.diff(topic.stack.bounds)) if topic.stack else is_familiar))


def _unconstrained_features(table: Floats, raw: Floats, scales: list[list[float]]) -> Floats:
    """Put two more views in front of the table: whether a run lists the document, and how high its raw score is.

    `scales` has the centre and the spread of each run's raw scores. A run with no spread gets 0 throughout.
    """
    listed, standard = ~np.isnan(raw.T), np.zeros(raw.T.shape)
    for column, own, is_listed, (centre, spread) in zip(standard, raw.T, listed, scales, strict=True):
        if spread > 0:  # clipping bounds the effect of a score that lies far from all those of the training topics
            column[is_listed] = ((own[is_listed] - centre) / spread).clip(-1, 1)
    return np.concatenate([listed, standard, table.T], dtype=table.dtype).T


def _rounded(values: Floats) -> list[float]:
    return [float(f"{value:.6g}") for value in values]
