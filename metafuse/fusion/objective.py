"""The objective that optimizers maximise, for use with any optimizer at all."""

from typing import Unpack

from metafuse.components.registry import Registry, registry_with
from metafuse.components.specs import Spec
from metafuse.data.reading import QrelsSource, RunSources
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
    """The measure of the runs' weighted sum: call it with an (n, runs) array of weights to get n values.

    Any finite weights will do. The columns are the runs in the order given, as in `names`. It works in 32 bits where
    it can, so documents whose sums agree to seven digits may tie here and not in `evaluate`.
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
