"""The models that `auto` blends, which are called experts: how each one learns, and how it scores documents."""

import math
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from metafuse.arrays import Floats, bounds_of, by_length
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
_MOST_DEVIATIONS = 2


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


def examples_of(training: "Training", names: Collection[str]) -> Examples:
    """Collect the features that these experts learn from. Any raw scores are in the last columns."""

    def features(topic: Candidates) -> Floats:
        return np.hstack([_features(topic), _raw_scores(topic)]) if "unconstrained" in names else _features(topic)

    return Examples.of(training, lambda topic, rows: features(topic)[rows], _TOP_TO_LEARN)


def fit_on_examples(
    examples: Examples, names: Collection[str], runs: int, rng: np.random.Generator
) -> dict[str, State]:
    """Train those of the named experts that learn from `examples_of`, and return their states by name."""
    state: dict[str, State] = {}
    if "logistic" in names or "trees" in names:
        plain = attrs.evolve(examples, features=examples.features[:, : _feature_count(runs)])
        state["logistic"] = _regressed(plain, _VIEWS, runs, non_negative=True)
    if "trees" in names:
        state["trees"] = _corrections(plain, state["logistic"], runs, rng)
    if "unconstrained" in names:
        state["unconstrained"] = _unconstrained(examples, runs, rng)
    return state


def expert_scores(state: State, topic: Candidates, names: Sequence[str]) -> Floats:
    """Return a matrix with a row for each document and a column of scores for each named expert."""
    runs, columns = len(topic.names), []
    if set(names) - {"combsum", *SEARCHED}:
        table = _features(topic)
    if "logistic" in names or "trees" in names:
        logit = weighted_sum(table, state["logistic"])
    for name in names:
        if name == "combsum":
            columns.append(topic.under(MinMax()).sum(axis=1))
        elif name in SEARCHED:
            terms = reciprocal_ranks(topic, _K) if name == "ranks" else topic.under(SEARCHED[name])
            columns.append(weighted_sum(terms, state[name]))
        elif name == "logistic":
            columns.append(logit)
        elif name == "trees":
            features = _tree_features(table, logit - by_topic(topic, _twentieth_best, logit), runs)
            columns.append(walk(state[name], features) + _TREES_START * features[:, -1])
        else:
            own = state[name]
            features = _unconstrained_features(table, _raw_scores(topic), own["means"], own["deviations"])
            columns.append(walk(own["trees"], features) + _FREE_REGRESSION * weighted_sum(features, own["weights"]))
    scores = np.array(columns).T
    # Divide each column by the standard deviation of its top scores, since those decide the ranking.
    deviation = by_topic(topic, lambda each: np.sort(each)[..., -_TOP_TO_SCALE:].std(axis=-1), scores)
    return np.asarray(scores / np.where(deviation > 1e-12, deviation, 1))


def reliance(state: State, name: str, runs: int) -> Floats:
    """Return each run's share of an expert's weight. Trees count as the regression that they go with."""
    if name == "combsum":
        return np.full(runs, 1 / runs)
    if name in SEARCHED:
        return np.array(state[name])
    weights = state[name]["weights"][: (_VIEWS + 2) * runs] if name == "unconstrained" else None
    by_view = np.reshape(weights or state["logistic"][: _VIEWS * runs], (-1, runs))
    own = np.abs(by_view.sum(axis=0)) + 1e-9
    return np.asarray(own / own.sum())


def _features(topic: Candidates) -> Floats:
    """Return each run under each view, each view's maximum and mean, and the share of votes."""
    scaled = topic.under(MinMax()), non_negative(topic, topic.under(ZScore()))
    views = np.array([each.T for each in (*scaled, reciprocal_ranks(topic, 60), reciprocal_ranks(topic, 5))])
    views *= _VIEW_SCALES
    together = views.max(axis=1), np.sqrt(views.mean(axis=1)), [topic.votes / len(topic.names)]
    return np.concatenate([*views, *together]).T


def _feature_count(runs: int) -> int:
    return _VIEWS * (runs + 2) + 1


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


def _unconstrained(examples: Examples, runs: int, rng: np.random.Generator) -> State:
    """Train a regression and trees in which any feature may count against a document."""
    table, raw = np.split(examples.features, [_feature_count(runs)], axis=1)
    listed = np.ma.masked_invalid(raw, copy=False).astype(float)
    means, deviations = _rounded(listed.mean(axis=0).filled(0)), _rounded(listed.std(axis=0).filled(1).clip(min=1e-6))
    examples = attrs.evolve(examples, features=_unconstrained_features(table, raw, means, deviations))
    return {
        "means": means,
        "deviations": deviations,
        "weights": _regressed(examples, _VIEWS + 2, runs, non_negative=False),
        "trees": _FREE_TREES.grow(examples.top(_FREE_TREES.top), rng, **_FREE_SETTINGS),
    }


def _raw_scores(topic: Candidates) -> Floats:
    """Return the runs' own scores on a nearly logarithmic scale, with NaN where a run does not list a document."""
    return np.arcsinh(topic.scores)


def _unconstrained_features(table: Floats, raw: Floats, means: list[float], deviations: list[float]) -> Floats:
    """Put two more views in front of the table: whether a run lists the document, and how high its own score is."""
    listed = ~np.isnan(raw)
    # Clipping bounds the effect of a score that lies far from all those of the training topics.
    standard = ((raw - means) / deviations / _MOST_DEVIATIONS).clip(-1, 1)
    return np.concatenate([listed.T, np.where(listed, standard, 0).T, table.T], dtype=table.dtype).T


def _rounded(values: Floats) -> list[float]:
    return [float(f"{value:.6g}") for value in values]
