"""The training objective as a plain function of the weights, for use with optimizers from any library."""

from typing import Unpack

from metafuse.components.registry import Registry, registry_with
from metafuse.components.specs import Spec
from metafuse.data.loading import QrelsSource, RunSources
from metafuse.data.splits import NO_GROUPS
from metafuse.defaults import DEFAULT_DEPTH, thread_count
from metafuse.fusion.base import LinearFusion
from metafuse.fusion.cross_validation import judged_pool
from metafuse.fusion.kernel.scorer import Scorer
from metafuse.fusion.method import Method
from metafuse.fusion.normalizing import Normalizer
from metafuse.fusion.training_topics import Training
from metafuse.io.options import Reading, ReadingOptions
from metafuse.measures.base import Measure


class Objective(Scorer):
    """The score of the runs' weighted sum, as a fast function of the weights.

    Call it with an (n, runs) array of finite weights to get n scores, or with one vector to get one score. It computes
    in 32 bits where it can, so documents whose sums agree to seven digits may tie here but not in `evaluate`.

    Args:
        qrels: The relevance judgments, in any form that `read_qrels` accepts.
        runs: The runs, in any form that `read_runs` accepts.
        normalizer: How the runs' scores are made comparable; "minmax" by default.
        measure: The measure to compute, such as "nDCG@10". It must be one for which higher is better.
        depth: How many documents the fused ranking keeps for each topic.
        jobs: The number of threads. By default, all available cores are used.
        registry: Where component names are looked up. The default has the built-in components and installed plugins.
        **options: The reading options of `read_runs`.

    Attributes:
        names: The names of the runs, in the order given, which is also the order of the weights.
        topics: The ids of the topics, in the order of the columns of `per_topic`.
        dim: The number of weights.

    Raises:
        InputError: If an input or setting is invalid.
        PluginError: If the normalizer or measure fails or breaks its contract.

    Example:
        >>> import metafuse as mf
        >>> qrels, runs = mf.simulate(topics=20, runs=3, depth=50)
        >>> objective = mf.Objective(qrels, runs, measure="P@10")
        >>> objective([[1, 0, 0], [1, 1, 1]]).round(3).tolist()
        [0.72, 0.875]
        >>> objective.per_topic([1, 1, 1]).shape
        (20,)
    """

    def __init__(
        self,
        qrels: QrelsSource,
        runs: RunSources,
        normalizer: Spec[Normalizer] | None = None,
        measure: str | Measure = "AP",
        *,
        depth: int = DEFAULT_DEPTH,
        jobs: int | None = None,
        registry: Registry | None = None,
        **options: Unpack[ReadingOptions],
    ) -> None:
        method = Method.of(
            registry or registry_with(), fusion="combsum", normalizer=normalizer, measure=measure, depth=depth
        )
        pool = judged_pool(qrels, runs, method, Reading.of(options), NO_GROUPS, jobs)
        search = method.weight_search(thread_count(jobs))
        topics = Training(pool, method.normalizer, search).prepared(LinearFusion())
        self.names, self.topics = pool.names, pool.topic_ids
        super().__init__(topics, len(pool.names), method.measure, depth, search.jobs)
