"""LambdaMART. LightGBM trains the trees, but they are stored as plain numbers and evaluated here.

As a result, a model file is never handed to a native parser, and serving does not need LightGBM.
"""

import functools
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from metafuse.arrays import Floats
from metafuse.components.parameters import param
from metafuse.errors import MetafuseError
from metafuse.fusion.base import Fusion
from metafuse.fusion.methods.normalizers import Reciprocal
from metafuse.fusion.methods.regression import Examples
from metafuse.fusion.normalizing import Candidates, State

if TYPE_CHECKING:
    from metafuse.fusion.training_topics import Training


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

    def score(self, state: State, topic: Candidates) -> Floats:
        features = self._features(topic)
        # Documents that fall into the same leaves get equal scores, so the mean reciprocal rank breaks the tie.
        return walk(state["trees"], features) + 1e-3 * features[:, -2]

    def grow(self, examples: Examples, rng: np.random.Generator, start: Floats | None = None) -> list[Any]:
        """Train the trees and return them as plain lists. If `start` is given, they learn to correct those scores."""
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
            "seed": int(rng.integers(2**31)),
            "num_threads": 1,  # LightGBM's sums, and so its trees, change with the number of threads
            "force_col_wise": True,
            "use_missing": False,
            "verbosity": -1,
        }
        data = lightgbm.Dataset(examples.features, labels[:-1], group=np.bincount(examples.topic), init_score=start)
        return [
            _plain(tree["tree_structure"])
            for tree in lightgbm.train(settings, data, self.trees).dump_model()["tree_info"]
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
    columns, total = np.ascontiguousarray(features.T, np.float32), np.zeros(len(features))

    def value(tree: Any) -> Any:
        if not isinstance(tree, list):
            return float(tree)
        feature, threshold, low, high = tree
        return np.where(columns[feature] <= threshold, value(low), value(high))

    for tree in trees:
        total += value(tree)
    return total


def _plain(node: dict[str, Any]) -> Any:
    if "leaf_value" in node:
        return round(node["leaf_value"], 7)
    return [
        node["split_feature"],
        float(f"{node['threshold']:.7g}"),
        _plain(node["left_child"]),
        _plain(node["right_child"]),
    ]
