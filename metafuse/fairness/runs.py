"""Fair runs: many rankings for each query."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import attrs
import numpy as np

from metafuse.arrays import Ints
from metafuse.data.atomic import atomic_output
from metafuse.data.sources import PathLike

NOTHING = -1


@attrs.frozen(eq=False)
class Rankings:
    """One query's rankings: a row for each, of places in `documents`, padded with NOTHING."""

    documents: Sequence[str]
    rows: Ints
    positions: Sequence[str]
    lines: Sequence[int]
    numbered: bool = False


@attrs.frozen(eq=False)
class FairRun:
    label: str
    queries: dict[str, Rankings]
    notes: tuple[str, ...] = ()
    about: dict[str, Any] = attrs.Factory(dict)
    """How it was made."""

    def __len__(self) -> int:
        return sum(len(each.rows) for each in self.queries.values())

    def save(self, path: PathLike) -> None:
        """Write the track's JSON Lines."""
        with atomic_output(path) as file:
            file.writelines(text.encode() for _, text in sorted(self._lines()))

    def _lines(self) -> Iterator[tuple[int, str]]:
        for query, each in self.queries.items():
            names = np.array([*map(json.dumps, each.documents), ""], object)
            qid = query if each.numbered else json.dumps(query)
            for line, position, ranking in zip(each.lines, each.positions, names[each.rows].tolist(), strict=True):
                listed = ", ".join(filter(None, ranking))
                yield line, f'{{"q_num": {json.dumps(position)}, "qid": {qid}, "ranking": [{listed}]}}\n'
