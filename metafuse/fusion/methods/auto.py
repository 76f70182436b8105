"""The `auto` fusion, which blends the experts of experts.py in shares chosen by cross-validation."""

import itertools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, ClassVar

import attrs
import numpy as np

from metafuse.arrays import Floats, Ints, are_whole
from metafuse.components.parameters import param
from metafuse.errors import counted
from metafuse.fusion.base import Fusion, weighted_sum
from metafuse.fusion.methods import experts
from metafuse.fusion.methods.evidence import Evidence, EvidenceWithoutRun
from metafuse.fusion.methods.experts import EXPERTS, SEARCHED
from metafuse.fusion.methods.normalizers import MinMax
from metafuse.fusion.methods.trees import why_no_trees
from metafuse.fusion.normalizing import Candidates, Normalizer, State, stackable
from metafuse.measures.base import to_additive_scale

if TYPE_CHECKING:
    from metafuse.data.pool import Pool
    from metafuse.fusion.kernel.scorer import PreparedTopic
    from metafuse.fusion.training_topics import Training

_FEWEST_TOPICS, _TOPICS_FOR_HALF_TRUST = 6, 10
_FEWEST_GROUPS_SAMPLED = 200
_BLENDS, _RESAMPLES = 256, 400
_SMALLEST_SHARE = 0.03
# An inner fold has only part of the topics, which handicaps the expert that has the most to learn.
_HEAD_START = 5
_FEWEST_RELEVANT_FOR_TREES = 200
_LONGEST_SHORT_LIST, _FEWEST_TOPICS_UNCONSTRAINED = 200, 40
# These limits keep the time of a fit bounded on a query log. The models with the most to learn get the most topics.
_TOPICS_TO_BLEND, _TOPICS_TO_LEARN = 2000, 10_000


@attrs.frozen(kw_only=True)
class Auto(Fusion):
    """Blend several models, in shares chosen by cross-validation. With few topics, the blend stays near CombSUM."""

    folds: int = param(2, "Folds of the cross-validation inside the training topics", ge=2, le=20)
    raw_scores: bool = param(False, "On short lists, also learn from the runs' own scores, whose scale must then stay")
    uses_optimizer: ClassVar[bool] = True
    uses_budget: ClassVar[bool] = True

    def own_normalizer(self) -> Normalizer:
        return MinMax()

    def limitation(self, pool: "Pool") -> str | None:
        # Loading LightGBM would take longer than a small fit does.
        problem = why_no_trees() if _has_enough_for_trees(pool, 1) else None
        return problem and f"auto blends its other models, without boosted trees, because {problem}"

    def fit(self, training: "Training") -> State:
        pool, level = training.pool, training.level
        training = training.of_topics(pooled.id for pooled in pool.topics if (pooled.labels >= level).any())
        topics = training.pool.group_count
        if topics < _FEWEST_TOPICS or len(training.names) < 2:
            shares, states = {"combsum": 1.0}, dict[str, State]()
        else:
            shares, states = self._blend(training, np.random.default_rng(training.seed))
        influence = np.sum(
            [share * experts.reliance(states, name, len(training.names)) for name, share in shares.items()], axis=0
        )
        return {
            "summary": {
                "choice": _in_words(shares, topics, is_sample=len(training.pool.topics) > _TOPICS_TO_BLEND)
                if len(training.names) > 1
                else "auto has one run, and so nothing to choose.",
                "influence": dict(zip(training.names, influence.round(6).tolist(), strict=True)),
            },
            "shares": shares,
            "experts": states,
        }

    def summary(self, state: State) -> dict[str, Any]:
        return dict(state["summary"])

    @stackable
    def score(self, state: State, topic: Candidates) -> Floats:
        return _blended(state, Evidence(topic))

    def scores_without_each_run(self, state: State, topic: Candidates) -> Iterator[Floats]:
        """For each run, yield the scores that one topic's other documents would get if it had retrieved nothing."""
        evidence = EvidenceWithoutRun(topic)
        for run in range(len(topic.names)):
            evidence.leave_out(run)
            yield _blended(state, evidence)

    def _blend(self, training: "Training", rng: np.random.Generator) -> tuple[dict[str, float], State]:
        from metafuse.data.splits import group_numbers

        names, whole = _usable_experts(training), _sample(training, _TOPICS_TO_LEARN, rng)
        examples, lengths = experts.examples_of(whole, self._raw_runs(whole.pool)), training.pool.list_lengths
        sample, search = _sample(whole, _TOPICS_TO_BLEND, rng), training.search
        splits = sample.pool.k_fold(min(self.folds, sample.pool.group_count))
        streams, done = rng.spawn(len(splits)), []

        def held_out(fold: int) -> tuple[dict[str, State], list["PreparedTopic"]]:
            seen, unseen = sample.of_topics(splits[fold].train), sample.of_topics(splits[fold].test)
            states = {name: experts.search_weights(seen, name, len(splits), streams[fold]) for name in SEARCHED}
            # `fit` kept only topics with a relevant document, so `examples` has every topic of `whole`, in order.
            own = examples.of_topics(np.isin(whole.pool.topic_ids, splits[fold].train))
            states |= experts.fit_on_examples(own, names, lengths, streams[fold])
            done.append(fold)
            search.report(len(done) / (len(splits) + 1))
            scores = np.vstack([experts.expert_scores(states, Evidence(each), names) for each in unseen.stacks()])
            parts = np.split(scores, np.cumsum([len(each) for each in unseen.pool.topics])[:-1])
            return states, list(map(search.prepare, unseen.topics(), parts))

        with ThreadPoolExecutor(search.jobs) as threads:
            found, scored = zip(*threads.map(held_out, range(len(splits))), strict=True)
        groups = group_numbers([topic for split in splits for topic in split.test], sample.pool.groups)
        shares = _shares(names, list(itertools.chain(*scored)), groups, training, rng)
        # The mean of the folds' searches is as good as a new search on all the topics.
        means = {name: np.mean([each[name] for each in found], axis=0).tolist() for name in SEARCHED if name in shares}
        return shares, means | experts.fit_on_examples(examples, shares, lengths, rng)

    def _raw_runs(self, pool: "Pool") -> list[str]:
        """Return the runs whose raw scores may be learned from.

        Scores drift as an index grows, so by default these are only ranks that are given as distances. A run that is
        ordered by rank is never one, because `serve` numbers its list anew.
        """

        def holds_ranks(run: int) -> bool:
            lists = (each.joined.scores[run] for each in pool.topics.stacks)
            return pool.names[run] in pool.reading.distances and all(map(are_whole, lists))

        chosen = (name for run, name in enumerate(pool.names) if self.raw_scores or holds_ranks(run))
        return [name for name in chosen if name not in pool.reading.by_rank]


def _blended(state: State, evidence: Evidence) -> Floats:
    shares = state["shares"]
    return weighted_sum(experts.expert_scores(state["experts"], evidence, list(shares)), list(shares.values()))


def _usable_experts(training: "Training") -> list[str]:
    """Return the names of the experts that this much data can support."""
    pool, names = training.pool, ["combsum", *SEARCHED, "logistic"]
    if not _has_enough_for_trees(pool, training.level) or why_no_trees():
        return names
    # The unconstrained expert learns from the top of a topic only, and cannot be trusted far below that.
    lengths = pool.list_lengths
    is_short = np.median(lengths[lengths > 0]) <= _LONGEST_SHORT_LIST
    return [*names, "unconstrained" if is_short and pool.group_count >= _FEWEST_TOPICS_UNCONSTRAINED else "trees"]


def _has_enough_for_trees(pool: "Pool", level: float) -> bool:
    return sum(int((each.joined.labels >= level).sum()) for each in pool.topics.stacks) >= _FEWEST_RELEVANT_FOR_TREES


def _sample(training: "Training", most: int, rng: np.random.Generator) -> "Training":
    """Return about `most` of the topics. The variants of a query are kept or left out together."""
    from metafuse.data.splits import group_numbers

    ids = training.pool.topic_ids
    if len(ids) <= most:
        return training
    groups = group_numbers(ids, training.pool.groups)
    kept = rng.permutation(groups.max() + 1) < max(_FEWEST_GROUPS_SAMPLED, (groups.max() + 1) * most / len(ids))
    return training.of_topics(itertools.compress(ids, kept[groups]))


def _shares(
    names: list[str], topics: list["PreparedTopic"], groups: Ints, training: "Training", rng: np.random.Generator
) -> dict[str, float]:
    """Choose the experts' shares, using their scores on topics that they were not trained on."""
    search = training.search
    blends = np.vstack([np.eye(len(names)), rng.dirichlet(np.full(len(names), 0.3), _BLENDS - len(names))])
    scorer = search.scorer(topics, len(names))
    values, sizes = to_additive_scale(search.measure, scorer.per_topic(blends)), np.bincount(groups)
    # Which single blend scores best is mostly luck, so average the winners over many resamplings of the topics.
    resamples = (rng.dirichlet(np.ones(len(sizes)), _RESAMPLES) / sizes)[:, groups]
    winners = (values @ resamples.T).argmax(axis=0)
    shares = blends[winners].mean(axis=0) * [_HEAD_START if name == "unconstrained" else 1 for name in names]
    # With few topics, shrink the shares toward the first blend, which is plain CombSUM.
    trust = len(sizes) ** 2 / (len(sizes) ** 2 + _TOPICS_FOR_HALF_TRUST**2)
    shares = trust * shares / shares.sum() + (1 - trust) * blends[0]
    shares[shares < _SMALLEST_SHARE] = 0
    if names[-1] == "unconstrained" and shares[-1]:  # the regression stands in for it on unfamiliar lists
        shares[names.index("logistic")] = max(shares[names.index("logistic")], _SMALLEST_SHARE)
    return {name: round(float(share / shares.sum()), 4) for name, share in zip(names, shares, strict=True) if share}


def _in_words(shares: dict[str, float], topics: int, *, is_sample: bool) -> str:
    parts = [f"{share:.0%} {EXPERTS[name]}" for name, share in sorted(shares.items(), key=lambda pair: -pair[1])]
    if topics < _FEWEST_TOPICS:
        return (
            f"auto chose plain CombSUM: {counted(topics, 'topic')} with a relevant document listed cannot support more."
        )
    sample = "a sample of the " * is_sample
    few = " So few topics keep it near CombSUM." if topics <= 2 * _TOPICS_FOR_HALF_TRUST else ""
    return f"auto chose, by cross-validation on {sample}{counted(topics, 'topic')}: {', '.join(parts)}.{few}"
