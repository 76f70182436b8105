import attrs
import numpy as np

import metafuse as mf


@attrs.frozen(kw_only=True)
class Softmax(mf.Normalizer):
    """Scores as shares of their exponentials."""

    def normalize(self, ranking):
        shares = np.exp(ranking.scores - ranking.scores[0])
        return shares / shares.sum()


@attrs.frozen(kw_only=True)
class BestTwo(mf.Fusion):
    """The sum of a document's two highest values."""

    def score(self, state, topic):
        return np.sort(topic.values, axis=1)[:, -2:].sum(axis=1)


@attrs.frozen(kw_only=True)
class TotalReciprocalRank(mf.Measure):
    """The sum of 1 / rank over the relevant documents."""

    def per_topic(self, hits):
        return hits.total(1 / hits.rank)


@attrs.frozen(kw_only=True)
class LeastSeen(mf.Policy):
    """Put first whatever has had the least exposure for its relevance."""

    def rankings(self, queries):
        seen = np.zeros(queries.relevance.shape)
        while True:
            order = queries.ranked_by(queries.relevance / (1 + seen))
            yield order
            seen += queries.exposure(order)


@mf.hookimpl
def metafuse_normalizers():
    return {"softmax": Softmax}


@mf.hookimpl
def metafuse_fusions():
    return {"best-two": BestTwo}


@mf.hookimpl
def metafuse_measures():
    return {"TRR": TotalReciprocalRank}


@mf.hookimpl
def metafuse_policies():
    return {"least-seen": LeastSeen}
