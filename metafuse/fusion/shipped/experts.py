"""The five models that `auto` blends. Each scores a topic's documents in its own way."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import attrs
import numpy as np

from metafuse.arrays import Floats, Ints
from metafuse.fusion.base import Normalizer, State
from metafuse.fusion.candidates import Candidates
from metafuse.fusion.shipped.examples import Examples
from metafuse.fusion.shipped.normalizers import MinMax, Reciprocal, ZScore
from metafuse.fusion.shipped.sums import CombSum, non_negative, weighted_sum
from metafuse.fusion.shipped.trees import LambdaMart, walk, why_no_trees
from metafuse.logistic import fit_logistic
from metafuse.search.loop import optimize
from metafuse.search.spaces import Simplex

if TYPE_CHECKING:
    from metafuse.fusion.training import Training

EXPERTS = {
    "combsum": "plain CombSUM",
    "scores": "searched weights on z-scores",
    "ranks": "searched weights on reciprocal ranks",
    "logistic": "logistic regression",
    "trees": "boosted trees",
}
_SEARCHED: dict[str, Normalizer] = {"scores": ZScore(), "ranks": Reciprocal(k=15)}
# Four views of each run, scaled to reach about 1 at its top.
_VIEWS: list[tuple[Normalizer, float]] = [
    (MinMax(), 1),
    (ZScore(), 1 / 5),
    (Reciprocal(k=60), 61),
    (Reciprocal(k=5), 6),
]
_SUBSAMPLES, _SUBSAMPLE_SHARE = 4, 0.6
_PULL_TO_EQUAL, _PULL_TO_ZERO = 1.5, 0.01
_TREES = LambdaMart(trees=100, top=300)
_TREES_START = 0.5


def fit_experts(training: "Training", rng: np.random.Generator) -> dict[str, State]:
    streams = dict(zip(EXPERTS, rng.spawn(len(EXPERTS)), strict=True))
    state: dict[str, State] = {name: _searched(training, each, streams[name]) for name, each in _SEARCHED.items()}
    state["logistic"] = _regressed(training)
    training.report()
    if why_no_trees():
        return state
    examples = Examples.of(training, lambda topic, rows: _Views(topic).for_trees(state["logistic"])[rows], _TREES.top)
    state["trees"] = _TREES.grow(examples, streams["trees"], start=_TREES_START * examples.features[:, -1])
    return state


def opinions(state: State, topic: Candidates, names: Sequence[str]) -> Floats:
    """A column of scores for each of the named experts."""
    views, columns = _Views(topic), []
    for name in names:
        if name == "combsum":
            columns.append(views.blocks[0].sum(axis=1))
        elif name in _SEARCHED:
            columns.append(weighted_sum(topic.under(_SEARCHED[name]), state[name]))
        elif name == "logistic":
            columns.append(views.logit(state["logistic"]))
        else:
            features = views.for_trees(state["logistic"])
            columns.append(walk(state[name], features) + _TREES_START * features[:, -1])
    return np.column_stack(columns)


def reliance(state: State, name: str, runs: int) -> Floats:
    """How an expert's weight is spread over the runs. The trees are counted as the regression that they correct."""
    if name == "combsum":
        return np.full(runs, 1 / runs)
    if name in _SEARCHED:
        return np.array(state[name])
    weights = np.array(state["logistic"])
    own = weights[: len(_VIEWS) * runs].reshape(-1, runs).sum(axis=0) + 1e-9
    return np.asarray(own / own.sum())


class _Views:
    """The features of a topic: each view of each run, and what the runs say together."""

    def __init__(self, topic: Candidates) -> None:
        self.blocks = [non_negative(topic.under(normalizer)) * scale for normalizer, scale in _VIEWS]
        best = [block.max(axis=1) for block in self.blocks]
        mean = [np.sqrt(block.mean(axis=1)) for block in self.blocks]
        self.together = np.array([*best, *mean, topic.votes / len(topic.names)]).T

    def table(self, rows: Ints) -> Floats:
        return np.hstack([part[rows] for part in (*self.blocks, self.together)])

    def logit(self, weights: Sequence[float]) -> Floats:
        return weighted_sum(np.hstack([*self.blocks, self.together]), weights)

    def for_trees(self, weights: Sequence[float]) -> Floats:
        """The last feature is the regression's score, measured from the topic's twentieth best."""
        logit = self.logit(weights)
        return np.hstack([*self.blocks[1:3], self.together, (logit - np.sort(logit)[-20:][0])[:, None]])


def _searched(training: "Training", normalizer: Normalizer, rng: np.random.Generator) -> list[float]:
    """The mean of the best weights for several subsamples of the topics, which overfits less than one search."""
    from metafuse.fusion.kernel.scorer import Scorer

    method, size = training.method, len(training.names)
    plain = attrs.evolve(training, method=attrs.evolve(method, fusion=CombSum(), normalizer=normalizer, tune=False))
    topics, found = plain.prepared(), []
    for _ in range(_SUBSAMPLES):
        chosen = [topics[index] for index in rng.permutation(len(topics))[: math.ceil(_SUBSAMPLE_SHARE * len(topics))]]
        result = optimize(
            Scorer(chosen, size, method.measure, method.depth, 1),
            Simplex(size),
            "aespso(population=32)",
            evaluations=max(1, method.evaluations // _SUBSAMPLES),
            seed=rng,
            start=np.ones(size),
            progress=lambda *_: training.report(),
            registry=method.registry,
        )
        training.searches.append(result)
        found.append(result.best)
    return list(map(float, np.mean(found, axis=0)))


def _regressed(training: "Training") -> list[float]:
    """Non-negative logistic regression, with each view's weights pulled toward their own mean."""
    examples, runs = Examples.of(training, lambda topic, rows: _Views(topic).table(rows), 500), len(training.names)
    penalty = _PULL_TO_ZERO * np.eye(examples.features.shape[1])
    own = slice(len(_VIEWS) * runs)
    penalty[own, own] += _PULL_TO_EQUAL * np.kron(np.eye(len(_VIEWS)), np.eye(runs) - 1 / runs)
    # Each topic counts alike, as it does in a mean over topics, however many relevant documents it has.
    importance = 1 / np.bincount(examples.topic, examples.relevant)[examples.topic]
    weights, _ = fit_logistic(
        examples.features, examples.relevant, penalty, groups=examples.topic, importance=importance, non_negative=True
    )
    return [float(f"{weight:.6g}") for weight in weights]
