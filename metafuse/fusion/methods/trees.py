"""LambdaMART. LightGBM trains the trees, but they are stored as plain numbers and evaluated here.

As a result, a model file is never handed to a native parser, and serving does not need LightGBM.
"""

import functools
import itertools
import math
import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from metafuse.arrays import Floats, Ints
from metafuse.components.parameters import param
from metafuse.errors import MetafuseError
from metafuse.fusion.base import Fusion
from metafuse.fusion.methods.normalizers import Reciprocal
from metafuse.fusion.methods.regression import Examples
from metafuse.fusion.normalizing import Candidates, State, stackable

if TYPE_CHECKING:
    from metafuse.fusion.training_topics import Training

_MOST_SPLITS, _ROWS_AT_ONCE = 8, 1024


@attrs.frozen(kw_only=True)
class LambdaMart(Fusion):
    """Boosted trees on each run's value and rank. Rising in a run never lowers a document's score."""

    trees: int = param(200, "Number of trees", ge=1, le=100_000)
    leaves: int = param(7, "Number of leaves in each tree", ge=2, le=255)
    learning_rate: float = param(0.05, "Share of each tree's correction that is applied", gt=0, le=1)
    top: int = param(500, "Documents of each topic to learn from; LightGBM takes 10,000 at most", ge=2, le=10_000)

    def fit(self, training: "Training") -> State:
        return {
            "trees": self.grow(
                Examples.of(training, lambda topic, rows: self._features(topic)[rows], self.top), training.rng
            )
        }

    @stackable
    def score(self, state: State, topic: Candidates) -> Floats:
        features = self._features(topic)
        # Documents that fall into the same leaves get equal scores, so the mean reciprocal rank breaks the tie.
        return walk(state["trees"], features) + 1e-3 * features[:, -2]

    def grow(
        self, examples: Examples, rng: np.random.Generator, start: Floats | None = None, **changes: Any
    ) -> list[Any]:
        """Train the trees and return them as plain lists. If `start` is given, they learn to correct those scores.

        `changes` replace some of LightGBM's settings.
        """
        if problem := why_no_trees():
            raise MetafuseError(problem)
        import lightgbm

        gains, labels = np.unique(np.append(examples.label, 0), return_inverse=True)
        settings = {
            "objective": "lambdarank",
            "label_gain": gains.tolist(),
            "lambdarank_truncation_level": 50,
            "num_leaves": self.leaves,
            "learning_rate": self.learning_rate,
            "monotone_constraints": [1] * examples.features.shape[1],
            "feature_fraction": 0.5,
            "min_data_in_leaf": 50,
            "feature_pre_filter": False,
            "max_bin": 63,
            "bin_construct_sample_cnt": 5000,
            "seed": int(rng.integers(2**31)),
            "num_threads": 1,  # LightGBM's sums, and so its trees, change with the number of threads
            "force_col_wise": True,
            "use_missing": False,
            "verbosity": -1,
        }
        data = lightgbm.Dataset(examples.features, labels[:-1], group=np.bincount(examples.topic), init_score=start)
        return [
            _plain(tree["tree_structure"])
            for tree in lightgbm.train(settings | changes, data, self.trees).dump_model()["tree_info"]
        ]

    def _features(self, topic: Candidates) -> Floats:
        values, ranks = topic.values, topic.under(Reciprocal())
        return np.column_stack(
            [values, ranks, values.mean(axis=1), values.max(axis=1), ranks.mean(axis=1), topic.votes]
        )


@functools.cache
def why_no_trees() -> str | None:
    """Return why LightGBM cannot be loaded and how to fix that, or None if it loads."""
    try:
        import lightgbm  # noqa: F401
    except (ImportError, OSError) as error:
        return (
            f"LightGBM cannot be loaded ({' '.join(str(error).split())[:200]}). It needs OpenMP: run "
            "`apt-get install libgomp1` on Debian or Ubuntu, or `brew install libomp` on a Mac"
        )
    return None


def walk(trees: list[Any], features: Floats) -> Floats:
    """Return the sum of the trees' predictions for each row of `features`.

    A tree is either a number, which is a leaf, or `[feature, threshold, low, high]`. The subtree `low` applies if the
    feature is at most the threshold, and `high` applies otherwise.
    """
    forest, columns = _forest(_ByIdentity(trees)), np.ascontiguousarray(features.T, np.float32)
    starts = range(0, max(len(features), 1), _ROWS_AT_ONCE)
    return np.concatenate([forest(columns[:, start : start + _ROWS_AT_ONCE]) for start in starts])


class _Forest:
    """Evaluates all the small trees at once: the outcomes of a tree's splits are the bits of an index into a table.

    A larger tree is split at its root, until the parts are small.
    """

    def __init__(self, trees: list[Any]) -> None:
        splits = list(map(_splits, trees))
        small = [(tree, own) for tree, own in zip(trees, splits, strict=True) if len(own) <= _MOST_SPLITS]
        large = [tree for tree, own in zip(trees, splits, strict=True) if len(own) > _MOST_SPLITS]
        self._large = [(feature, threshold, _Forest([low]), _Forest([high])) for feature, threshold, low, high in large]
        width = max([1, *(len(own) for _, own in small)])
        self._feature = np.zeros((width, len(small)), int)
        self._threshold = np.full((width, len(small), 1), np.inf, np.float32)
        self._bit = (2 ** np.arange(width, dtype=np.uint8))[:, None, None]
        self._start, self._table = np.arange(len(small))[:, None] << width, np.empty((len(small), 2**width))
        for place, (tree, own) in enumerate(small):
            for bit, (feature, threshold, _, _) in enumerate(own):
                if math.isnan(threshold):  # this also refuses anything that is not a number
                    raise ValueError("a threshold is NaN")
                self._feature[bit, place], self._threshold[bit, place] = operator.index(feature), threshold
            self._table[place] = _leaf_values(tree, itertools.count(), np.arange(2**width))

    def __call__(self, columns: Floats) -> Floats:
        if columns.shape[1] == 1:  # NumPy would add a lone column's trees in another order, and so break ties
            return self(columns.repeat(2, axis=1))[:1]
        is_high = (columns.take(self._feature, axis=0) > self._threshold).view(np.uint8)
        total = self._table.take(self._start + (is_high * self._bit).sum(axis=0, dtype=np.uint8)).sum(axis=0)
        for feature, threshold, low, high in self._large:
            total += np.where(columns[feature] <= threshold, low(columns), high(columns))
        return np.asarray(total)


@attrs.frozen
class _ByIdentity:
    trees: list[Any] = attrs.field(eq=id)


@functools.lru_cache(32)
def _forest(key: _ByIdentity) -> _Forest:
    return _Forest(key.trees)


def _splits(tree: Any) -> list[Any]:
    return [tree, *_splits(tree[2]), *_splits(tree[3])] if isinstance(tree, list) else []


def _leaf_values(tree: Any, bits: Iterator[int], indices: Ints) -> Any:
    """Return the leaf that each index leads to. The splits take their bits in the order of `_splits`."""
    if not isinstance(tree, list):
        return float(tree)
    is_high = indices >> next(bits) & 1
    low, high = (_leaf_values(each, bits, indices) for each in tree[2:])
    return np.where(is_high, high, low)


def _plain(node: dict[str, Any]) -> Any:
    if "leaf_value" in node:
        return round(node["leaf_value"], 7)
    return [
        node["split_feature"],
        float(f"{node['threshold']:.7g}"),
        _plain(node["left_child"]),
        _plain(node["right_child"]),
    ]
