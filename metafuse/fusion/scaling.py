"""Whether a normalizer would erase what a run says."""

import shlex

import numpy as np

from metafuse.data.order import OTHER_INTERFACES
from metafuse.data.pool import Pool
from metafuse.errors import InputError, blaming, quoted
from metafuse.fusion.base import Normalizer, Ranking, learns

_LISTS_TRIED = 20


def check_scaling(pool: Pool, normalizer: Normalizer) -> None:
    """Refuse a run whose scores the normalizer would make all alike."""
    if not normalizer.reads_scores:
        return
    for run, name in enumerate(pool.names):
        if normalizer.scales_to_list and name in pool.fillers:
            raise InputError(pool.fillers[name])
        if name not in pool.reading.as_is and not learns(normalizer):
            _check_not_erased(pool, run, normalizer)


def _check_not_erased(pool: Pool, run: int, normalizer: Normalizer) -> None:
    name, step = pool.names[run], max(1, len(pool.lists) // _LISTS_TRIED)
    rankings = (Ranking(lists.scores[run], len(lists), None, name) for lists in pool.lists[::step])
    varied = [each for each in rankings if len(each.scores) and np.inf > each.scores[0] > each.scores[-1] > -np.inf]
    with blaming(f"{type(normalizer).__name__} failed on the run {quoted(name)}"):
        values = [np.asarray(normalizer.normalize(each)) for each in varied]
        erased = [each for each, own in zip(varied, values, strict=True) if own.size > 1 and not np.ptp(own)]
    if 2 * len(erased) > len(varied):
        low, high = min(each.scores[-1] for each in erased), max(each.scores[0] for each in erased)
        negated = "Distances and ranks are negated first, and so must their bounds be. " if high <= 0 else ""
        raise InputError(
            f"the normalizer gives every document of the run {quoted(name)} the same value, so the run would count "
            f"for nothing. Its scores lie between {low:g} and {high:g}. {negated}Give bounds that hold them, as in "
            f"fixed-minmax(low={np.floor(low):g}), or accept this with --as-is {shlex.quote(name)}. {OTHER_INTERFACES}"
        )
