"""`auto`: a blend of five models, in the shares that cross-validation inside the training topics supports."""

from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, ClassVar

import attrs
import numpy as np

from metafuse.arrays import Floats, Ints
from metafuse.errors import counted
from metafuse.fusion.base import Fusion, Normalizer, State
from metafuse.fusion.candidates import Candidates
from metafuse.fusion.shipped.experts import EXPERTS, fit_experts, opinions, reliance
from metafuse.fusion.shipped.normalizers import MinMax
from metafuse.fusion.shipped.sums import weighted_sum
from metafuse.fusion.shipped.trees import why_no_trees
from metafuse.measures.base import for_testing
from metafuse.parameters import param

if TYPE_CHECKING:
    from metafuse.fusion.kernel.scorer import PreparedTopic
    from metafuse.fusion.training import Training

_FEWEST_TOPICS, _EVEN_TRUST_AT = 6, 10
_BLENDS, _RESAMPLES = 251, 400
_SMALLEST_SHARE = 0.03
_TOP = 200


@attrs.frozen(kw_only=True)
class Auto(Fusion):
    """Blend five models, in shares chosen by cross-validation. With few topics it stays near CombSUM."""

    folds: int = param(2, "Folds of the cross-validation inside the training topics", ge=2, le=20)
    uses_budget: ClassVar[bool] = True

    def own_normalizer(self) -> Normalizer:
        return MinMax()

    def limitation(self) -> str | None:
        problem = why_no_trees()
        return problem and f"auto blends its other models, without boosted trees, because {problem}"

    def fit(self, training: "Training") -> State:
        pool, level = training.judged_pool(), training.method.measure.rel
        training = training.of_topics(lists.topic for lists in pool.lists if (lists.labels >= level).any())
        topics = training.pool.group_count
        if topics < _FEWEST_TOPICS or len(training.names) < 2:
            shares, experts = {"combsum": 1.0}, dict[str, State]()
        else:
            shares, experts = self._blend(training, np.random.default_rng(training.seed))
        influence = np.sum(
            [share * reliance(experts, name, len(training.names)) for name, share in shares.items()], axis=0
        )
        needed = {*shares, *(["logistic"] if "trees" in shares else [])}
        return {
            "summary": {
                "choice": _in_words(shares, topics)
                if len(training.names) > 1
                else "auto has one run, and so nothing to choose.",
                "influence": dict(zip(training.names, influence.round(6).tolist(), strict=True)),
            },
            "shares": shares,
            "experts": {name: state for name, state in experts.items() if name in needed},
        }

    def score(self, state: State, topic: Candidates) -> Floats:
        shares = state["shares"]
        return weighted_sum(_standardised(opinions(state["experts"], topic, list(shares))), list(shares.values()))

    def _blend(self, training: "Training", rng: np.random.Generator) -> tuple[dict[str, float], State]:
        from metafuse.data.topic_groups import group_numbers
        from metafuse.fusion.kernel.scorer import PreparedTopic

        method, splits = training.method, training.pool.k_fold(min(self.folds, training.pool.group_count))
        names = [name for name in EXPERTS if name != "trees" or not why_no_trees()]
        streams, done = rng.spawn(len(splits) + 1), []

        def held_out(fold: int) -> list[PreparedTopic]:
            state = fit_experts(training.of_topics(splits[fold].train), streams[fold])
            done.append(fold)
            training.report(len(done) / len(streams))
            return [
                PreparedTopic.of(
                    topic.lists, _standardised(opinions(state, topic, names)), method.measure, method.depth
                )
                for topic in training.of_topics(splits[fold].test).topics()
            ]

        with ThreadPoolExecutor(training.jobs) as threads:
            final = threads.submit(fit_experts, training, streams[-1])
            topics = [topic for part in threads.map(held_out, range(len(splits))) for topic in part]
        groups = group_numbers([topic for split in splits for topic in split.test], training.pool.groups)
        return _shares(names, topics, groups, training, rng), final.result()


def _shares(
    names: list[str], topics: list["PreparedTopic"], groups: Ints, training: "Training", rng: np.random.Generator
) -> dict[str, float]:
    """The experts' shares, from their opinions of topics that they did not learn from."""
    from metafuse.fusion.kernel.scorer import Scorer

    method = training.method
    blends = np.vstack([np.eye(len(names)), rng.dirichlet(np.full(len(names), 0.3), _BLENDS)])
    scorer = Scorer(topics, len(names), method.measure, method.depth, training.jobs)
    values, sizes = for_testing(method.measure, scorer.per_topic(blends)), np.bincount(groups)
    # The one best blend is mostly luck. The mean of the best under many resamplings of the topics is not.
    resamples = (rng.dirichlet(np.ones(len(sizes)), _RESAMPLES) / sizes)[:, groups]
    winners = (values @ resamples.T).argmax(axis=0)
    trust = len(sizes) ** 2 / (len(sizes) ** 2 + _EVEN_TRUST_AT**2)
    shares = trust * blends[winners].mean(axis=0) + (1 - trust) * blends[0]
    shares[shares < _SMALLEST_SHARE] = 0
    return {name: round(float(share / shares.sum()), 4) for name, share in zip(names, shares, strict=True) if share}


def _standardised(columns: Floats) -> Floats:
    """Each column over the deviation of its top scores, where the ranking is decided."""
    deviation = np.sort(columns, axis=0)[-_TOP:].std(axis=0)
    return np.asarray(columns / np.where(deviation > 1e-12, deviation, 1))


def _in_words(shares: dict[str, float], topics: int) -> str:
    parts = [f"{share:.0%} {EXPERTS[name]}" for name, share in sorted(shares.items(), key=lambda pair: -pair[1])]
    if topics < _FEWEST_TOPICS:
        return (
            f"auto chose plain CombSUM: {counted(topics, 'topic')} with a relevant document listed cannot support more."
        )
    few = " So few topics keep it near CombSUM." if topics <= 2 * _EVEN_TRUST_AT else ""
    return f"auto chose, by cross-validation on {counted(topics, 'topic')}: {', '.join(parts)}.{few}"
