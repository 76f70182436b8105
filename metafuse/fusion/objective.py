"""The objective that optimizers maximise, for use with any optimizer at all."""

from typing import Any, Unpack

from metafuse.data.options import Reading, ReadingOptions
from metafuse.data.topic_groups import NO_GROUPS
from metafuse.defaults import DEFAULT_DEPTH
from metafuse.fusion.kernel.scorer import Scorer
from metafuse.fusion.method import Method
from metafuse.fusion.training import Training
from metafuse.fusion.workflow import judged_pool
from metafuse.registry import Registry, registry_with
from metafuse.threads import thread_count


class Objective(Scorer):
    """The measure of the runs' weighted sum: call it with an (n, runs) array of weights to get n values.

    Any finite weights will do. The columns are the runs in the order given, as in `names`. It works in 32 bits where
    it can, so documents whose sums agree to seven digits may tie here and not in `evaluate`.
    """

    def __init__(
        self,
        qrels: Any,
        runs: Any,
        normalizer: Any = None,
        measure: Any = "AP",
        *,
        depth: int = DEFAULT_DEPTH,
        jobs: int | None = None,
        registry: Registry | None = None,
        **options: Unpack[ReadingOptions],
    ) -> None:
        method = Method.of(registry or registry_with(), "combsum", normalizer, measure=measure, depth=depth)
        pool = judged_pool(qrels, runs, method, Reading.of(options), NO_GROUPS, jobs)
        training = Training(pool, method, jobs=thread_count(jobs))
        self.names, self.topics = pool.names, pool.topics
        super().__init__(training.prepared(), len(pool.names), method.measure, depth, training.jobs)
