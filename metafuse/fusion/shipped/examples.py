"""Training topics as one table of documents, for the methods that learn from rows."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import attrs
import numpy as np

from metafuse.arrays import Flags, Floats, Ints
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
        parts: list[tuple[np.ndarray, ...]] = []
        for topic in training.topics():
            rows = np.argsort(-topic.under(Reciprocal()).sum(axis=1), kind="stable")[:top]
            is_relevant = training.relevant(topic)
            if not is_relevant[rows].any():  # its relevant documents all lie deeper
                rows = np.concatenate([rows[:-1], np.flatnonzero(is_relevant)[:1]])
            relevant = is_relevant[rows]
            if relevant.any():
                grade = np.where(relevant, np.maximum(topic.lists.labels[rows], 1), 0)
                parts.append(
                    (features(topic, rows).astype(np.float32), relevant, grade, np.full(len(rows), len(parts)))
                )
        if not parts:
            raise InputError("no run lists a relevant document for any training topic")
        return cls(*map(np.concatenate, zip(*parts, strict=True)))
