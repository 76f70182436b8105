"""The kernel: under each of a batch of weight vectors, the ranks of the tracked documents.

No list is sorted. A document's rank is one more than the number of documents that beat it, and they are counted
tier by tier (see layout.py). A tier is not scored if even its ceiling is below every document still in reach,
and not compared with a document that lies wholly above or below it. Each vector (see lanes.py) holds one value
for every candidate of the batch.
"""

from typing import Any

import numba
import numpy as np

from metafuse.fusion.lanes import anywhere, filled, load, ordinal, store, where

Array = np.ndarray

TIER_SIZE = 32


@numba.njit(nogil=True, cache=True)
def rank_tracked(
    weights: Array,
    positive_weights: Array,
    reach: int,
    blocks_of_topic: Array,
    block_rows: Array,
    block_width: Array,
    block_start: Array,
    entry_run: Array,
    entry_value: Array,
    tie_winners: Array,
    tracked_label: Array,
    bars: Array,
    rivals: Array,
    beaten_by: Array,
    live: Array,
    contested: Array,
    ranks: Array,
    labels: Array,
) -> None:
    """Fill `ranks` and `labels`, best first, with min(tracked, reach) rows for each topic and one to spare.

    The arguments from `bars` to `contested` are scratch space. Beyond `reach` a rank is infinite.
    Indices are made unsigned where it matters, which spares numba's check for negative ones.
    """

    def score(block: int, row: int, weights: Array) -> Any:
        total, width = filled(weights, 0), block_width[block]
        for column in range(width):
            entry = np.uintp(block_start[block] + row * width + column)
            total = total + load(weights, entry_run[entry]) * entry_value[entry]
        return ordinal(total)

    def smaller(a: Any, b: Any) -> Any:
        return where(a < b, a, b)

    top, bottom = ordinal(filled(weights, np.inf)), ordinal(filled(weights, -np.inf))
    first_slot = first_tracked = first_tie = 0
    for topic in range(len(blocks_of_topic) - 1):
        first_block = blocks_of_topic[topic]
        tracked, tiers = block_rows[first_block], block_rows[first_block + 1]
        for each in range(tracked):
            # A bar is the score to beat. In a lane where its document is out of reach, it goes to the top.
            store(bars, each, score(first_block, each, weights))
            store(beaten_by, each, 0)
            live[each] = each
        alive, lowest_bar = tracked, bottom

        for tier in range(tiers):
            if alive == 0 or not anywhere(score(first_block + 1, tier, positive_weights) >= lowest_bar):
                continue
            size, high, low = block_rows[first_block + 2 + tier], bottom, top
            for row in range(size):
                value = score(first_block + 2 + tier, row, weights)
                store(rivals, row, value)
                store(rivals, TIER_SIZE + row, value + 1)
                high, low = where(high > value, high, value), smaller(low, value)
            for row in range(size, TIER_SIZE):
                store(rivals, row, bottom)

            # Which bars the tier reaches is hard to predict, so they are listed without a branch.
            kept, reached = 0, 0
            for place in range(alive):
                each = live[np.uintp(place)]
                live[np.uintp(kept)] = contested[np.uintp(reached)] = each
                kept += anywhere(top > load(bars, each))
                reached += anywhere(high >= load(bars, each))
            alive = kept

            for place in range(reached):
                each = contested[np.uintp(place)]
                bar, count = load(bars, each), load(beaten_by, each)
                if anywhere(bar >= low):
                    # trec_eval's tie rule: the tier's first rows win a tie with this document. Starting past
                    # them and running on into the raised copies compares just those by "at least".
                    start = tie_winners[np.uintp(first_tie + tier * tracked + each)]
                    for rival in range(TIER_SIZE):
                        count = count + (load(rivals, start + rival) > bar)
                else:
                    count = count + size
                store(beaten_by, each, count)
                store(bars, each, where(count < reach, bar, top))

            lowest_bar = top
            for place in range(alive):
                lowest_bar = smaller(lowest_bar, load(bars, live[np.uintp(place)]))

        # Insertion sort in every lane at once. The documents arrive nearly in order.
        slots = min(tracked, reach)
        for slot in range(first_slot, first_slot + slots):
            store(ranks, slot, np.inf)
            store(labels, slot, 0)
        for place in range(alive):
            count = load(beaten_by, live[place])
            rank = where(count < reach, filled(ranks, count + 1), np.inf)
            label = filled(labels, tracked_label[first_tracked + live[place]])
            slot = first_slot + min(place, slots)
            while slot > first_slot and anywhere(load(ranks, slot - 1) > rank):
                other_rank, other_label = load(ranks, slot - 1), load(labels, slot - 1)
                later = other_rank > rank
                store(ranks, slot, where(later, other_rank, rank))
                store(labels, slot, where(later, other_label, label))
                rank, label = where(later, rank, other_rank), where(later, label, other_label)
                slot -= 1
            store(ranks, slot, rank)
            store(labels, slot, label)
        first_slot += slots
        first_tracked += tracked
        first_tie += tracked * tiers
