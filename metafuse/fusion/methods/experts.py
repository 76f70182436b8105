"""The models that `auto` blends, which are called experts: how each one learns, and how it scores documents."""

import functools
import math
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from metafuse.arrays import Floats, Ints, bounds_of, by_length
from metafuse.fusion.base import weighted_sum
from metafuse.fusion.methods.evidence import MIN_MAX, VIEWS, Z_SCORE, Evidence
from metafuse.fusion.methods.normalizers import Reciprocal, reciprocal_ranks
from metafuse.fusion.methods.regression import Examples
from metafuse.fusion.methods.sums import CombSum
from metafuse.fusion.methods.trees import LambdaMart
from metafuse.fusion.normalizing import Candidates, Normalizer, State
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
SEARCHED: dict[str, Normalizer] = {"scores": Z_SCORE, "ranks": Reciprocal(k=_K)}
_SEARCHES_IN_A_FOLD, _SHARE_SEARCHED = 2, 0.8
_TOP_TO_LEARN, _TOP_TO_SCALE = 500, 200
_PULL_TO_EQUAL, _PULL_TO_ZERO = 1.5, 0.01
_TREES, _TREES_START = LambdaMart(trees=30, learning_rate=0.15, top=300), 0.5
_ROWS_FOR_TREES = 15_000
_UNCONSTRAINED_TREES = LambdaMart(trees=60, learning_rate=0.15, top=200)
_REGRESSION_BESIDE_TREES = 0.7
_UNCONSTRAINED_SETTINGS: dict[str, Any] = {
    "monotone_constraints": [],
    "min_data_in_leaf": 20,
    "lambda_l2": 5,
    "extra_trees": True,
}
_UNCONSTRAINED_VIEWS = VIEWS + 2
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
        evidence = Evidence(topic)
        return np.hstack([evidence.views.T[rows], evidence.together.T[rows], np.arcsinh(topic.scores[rows]) * is_raw])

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
        state["logistic"] = _regressed(examples, VIEWS, runs, non_negative=True)
    if "trees" in names:
        state["trees"] = _corrections(examples, state["logistic"], runs, rng)
    if "unconstrained" in names:
        state["unconstrained"] = _unconstrained(examples, raw, lengths, rng)
    return state


def expert_scores(state: State, evidence: Evidence, names: Sequence[str]) -> Floats:
    """Return a matrix with a row for each document and a column of scores for each named expert."""
    topic, runs, total = evidence.topic, evidence.runs, evidence.total
    if "logistic" in names or "trees" in names:
        logit = total("logistic", lambda: evidence.views, state["logistic"], evidence.together)

    def trees() -> Floats:
        relative = logit - evidence.summarised(_twentieth_best, logit)
        shared = evidence.together, relative[None]
        views = evidence.views[_tree_views(runs)]
        return evidence.predicted("trees", lambda: views, state["trees"], *shared) + _TREES_START * relative

    score: dict[str, Callable[[], Floats]] = {
        "combsum": lambda: total("combsum", lambda: topic.under(MIN_MAX).T, [1.0] * runs),
        "scores": lambda: total("scores", lambda: topic.under(Z_SCORE).T, state["scores"]),
        "ranks": lambda: total("ranks", lambda: reciprocal_ranks(topic, _K).T, state["ranks"]),
        "logistic": lambda: logit,
        "trees": trees,
        "unconstrained": lambda: _unconstrained_scores(state["unconstrained"], evidence),
    }
    scores = np.array([score[name]() for name in names]).T
    # Divide each column by the standard deviation of its top scores, since those decide the ranking.
    deviation = evidence.summarised(lambda each: np.sort(each)[..., -_TOP_TO_SCALE:].std(axis=-1), scores)
    return np.asarray(scores / np.where(deviation > 1e-12, deviation, 1))


def reliance(state: State, name: str, runs: int) -> Floats:
    """Return each run's share of an expert's weight. Trees count as the regression that they go with."""
    if name == "combsum":
        return np.full(runs, 1 / runs)
    if name in SEARCHED:
        return np.array(state[name])
    weights, views = (
        (state[name]["weights"], _UNCONSTRAINED_VIEWS) if name == "unconstrained" else (state["logistic"], VIEWS)
    )
    own = np.abs(np.reshape(weights[: views * runs], (views, runs)).sum(axis=0)) + 1e-9
    return np.asarray(own / own.sum())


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
    """Train monotone trees that correct the regression with these `weights`.

    They see two views, what the runs say together, and the regression's score minus the topic's twentieth best.
    """
    table, bounds = examples.features, bounds_of(np.bincount(examples.topic))
    logit = weighted_sum(table, weights)
    for _, rows in by_length(bounds):
        logit[rows] -= _twentieth_best(logit[rows])[:, None]
    # With few topics, there is time to look deeper into each.
    top = int(np.clip(_ROWS_FOR_TREES // (len(bounds) - 1), _TREES.top // 2, _TREES.top))
    features = np.hstack([table[:, _tree_views(runs)], table[:, VIEWS * runs :], logit[:, None]], dtype=table.dtype)
    examples = attrs.evolve(examples, features=features).top(top)
    return _TREES.grow(examples, rng, start=_TREES_START * examples.features[:, -1])


def _tree_views(runs: int) -> slice:
    return slice(runs, 3 * runs)


def _twentieth_best(scores: Floats) -> Floats:
    return np.sort(scores)[..., -20:][..., 0]


def _unconstrained(examples: Examples, raw: Floats, lengths: Ints, rng: np.random.Generator) -> State:
    """Train a regression and trees in which any feature may count against a document."""
    listed = np.ma.masked_invalid(raw).astype(float)
    spreads = _rounded(listed.std(axis=0).filled(0) * _MOST_DEVIATIONS)
    scales = list(map(list, zip(_rounded(listed.mean(axis=0).filled(0)), spreads, strict=True)))
    features = np.concatenate([_more_views(raw.T, scales), examples.features.T], dtype=np.float32).T
    examples = attrs.evolve(examples, features=features)
    return {
        "lengths": np.column_stack([lengths.min(axis=1), lengths.max(axis=1)]).tolist(),
        "scales": scales,
        "weights": _regressed(examples, _UNCONSTRAINED_VIEWS, len(lengths), non_negative=False),
        "trees": _UNCONSTRAINED_TREES.grow(examples.top(_UNCONSTRAINED_TREES.top), rng, **_UNCONSTRAINED_SETTINGS),
    }


def _unconstrained_scores(state: State, evidence: Evidence) -> Floats:
    @functools.cache
    def by_run() -> Floats:
        return np.concatenate([_more_views(np.arcsinh(evidence.topic.scores.T), state["scales"]), evidence.views])

    regression = evidence.total("unconstrained", by_run, state["weights"], evidence.together)
    trees = evidence.predicted("unconstrained", by_run, state["trees"], evidence.together)
    # Nothing keeps this expert sensible on lists that are much longer or shorter than any that it has seen. It gives
    # all the documents of such a topic 0, so that the other experts decide. A few short lists among many do no harm.
    lengths, (shortest, longest) = evidence.lengths, np.reshape(state["lengths"], (evidence.runs, 2)).T[..., None]
    too_long, too_short = lengths > longest * _LENGTH_FACTOR, lengths * _LENGTH_FACTOR < shortest
    is_familiar = ~too_long.any(axis=0) & (4 * too_short.sum(axis=0) <= evidence.runs)
    return np.asarray((trees + _REGRESSION_BESIDE_TREES * regression) * is_familiar)


def _more_views(raw: Floats, scales: list[list[float]]) -> Floats:
    """Return the rows of two more views: whether a run lists the document, and how high its raw score is.

    `scales` has the centre and the spread of each run's raw scores. A run with no spread gets 0 throughout.
    """
    listed, standard = ~np.isnan(raw), np.zeros(raw.shape)
    for row, own, is_listed, (centre, spread) in zip(standard, raw, listed, scales, strict=True):
        if spread > 0:  # clipping bounds the effect of a score that lies far from all those of the training topics
            row[is_listed] = ((own[is_listed] - centre) / spread).clip(-1, 1)
    return np.concatenate([listed, standard])


def _rounded(values: Floats) -> list[float]:
    return [float(f"{value:.6g}") for value in values]
