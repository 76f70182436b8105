"""From fused scores to a ranking that every reader will see in the same order."""

import numpy as np

from metafuse.arrays import Floats, Ints

# Sums that are equal on paper differ in their last bits with the order of the terms. They are ties.
_ROUNDING_ERROR = 2.0**-50
_FLOAT32_SAFE = 2.0**126


def rank(scores: Floats, depth: int | None) -> tuple[Ints, Floats]:
    """The first `depth` documents, by score and then by number, and the scores to write for them."""
    order = (-scores).argsort()
    ordered = scores[order]
    falls = np.zeros(len(order), bool)
    np.greater(ordered[:-1] - ordered[1:], np.abs(ordered[1:]) * _ROUNDING_ERROR, out=falls[1:])
    level = falls.cumsum()
    # One sort of whole numbers settles all ties, and is much faster than a stable sort of the scores.
    keys = (level << 32) | order
    keys.sort()
    level = level[:depth]
    falls[:1] = True
    return keys[:depth] & 0xFFFFFFFF, _distinct_in_32_bits(ordered[falls][:depth])[level]


def _distinct_in_32_bits(scores: Floats) -> Floats:
    """Falling scores, lowered by the least that keeps them apart for trec_eval 9, which reads 32 bits."""
    if not len(scores):
        return scores
    if (largest := max(scores[0], -scores[-1])) > _FLOAT32_SAFE:
        scores = scores * (_FLOAT32_SAFE / largest)
    narrow = scores.astype(np.float32)
    if (narrow[:-1] > narrow[1:]).all():
        return scores
    # Read as sign and magnitude, the bits of a float count its steps from zero.
    steps = np.abs(narrow).view(np.int32) * np.sign(narrow).astype(np.int64)
    place = np.arange(len(steps))
    lowered = np.minimum.accumulate(steps + place) - place
    moved = np.abs(lowered).astype(np.int32).view(np.float32) * np.sign(lowered)
    return np.where(lowered == steps, scores, moved)
