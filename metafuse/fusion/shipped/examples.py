"""Training topics as one table of documents, for the methods that learn from rows."""

import itertools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import attrs
import numpy as np

from metafuse.arrays import Flags, Floats, Ints, bounds_of
from metafuse.errors import InputError
from metafuse.fusion.candidates import Candidates
from metafuse.fusion.shipped.normalizers import Reciprocal

if TYPE_CHECKING:
    from metafuse.fusion.training import Training

TOP = 1000


@attrs.frozen(eq=False)
class Examples:
    features: Floats
    relevant: Flags
    grade: Floats
    topic: Ints

    @classmethod
    def of(cls, training: "Training", features: Callable[[Candidates, Ints], Floats], top: int = TOP) -> "Examples":
        """Each topic's `top` documents by reciprocal rank fusion. The rest decide little, and would cost the most."""

        def answerable() -> Iterator[Candidates]:
            return (topic for topic in training.topics() if training.relevant(topic).any())

        sizes = [min(top, len(topic)) for topic in answerable()]
        if not sizes:
            raise InputError("no run lists a relevant document for any training topic")
        table, grade = np.empty((0, 0), np.float32), np.zeros(sum(sizes), np.float32)
        for topic, (start, end) in zip(answerable(), itertools.pairwise(bounds_of(sizes)), strict=True):
            relevant = training.relevant(topic)
            rows = np.argsort(-topic.under(Reciprocal()).sum(axis=1), kind="stable")[:top]
            if not relevant[rows].any():  # its relevant documents all lie deeper
                rows[-1] = relevant.argmax()
            part = features(topic, rows)
            if not start:  # filled in place and by columns, as regression reads it: a copy takes hundreds of megabytes
                table = np.empty((len(grade), part.shape[1]), np.float32, order="F")
            table[start:end] = part
            grade[start:end] = np.where(relevant[rows], np.maximum(topic.lists.labels[rows], 1), 0)
        return cls(table, grade > 0, grade, np.repeat(np.arange(len(sizes)), sizes))
