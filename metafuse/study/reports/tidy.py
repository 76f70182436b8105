"""Tidy CSV: one figure a line, ready for a data frame or a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any

from metafuse.calls import as_typed
from metafuse.study.results import Results


def summary(results: Results) -> str:
    compared = ["mean", "low", "high", "wins", "ties", "losses", "p_t_test", "p_randomisation"]
    header = ["measure", "held_out", "training", "trials", "finished", "training_seconds", "fusion_seconds"]
    lines = (
        [
            *_place(results, row.method, row.point),
            name,
            *((figures or {}).get(name) for figures in (row.held_out, row.training)),
            *(getattr(row, key) for key in header[3:]),
            *(getattr(row.against_baseline.get(name), key, None) for key in compared),
        ]
        for row in results.rows
        for name in results.measures
    )
    return _csv(results, [*header, *(f"baseline_{key}" for key in compared)], lines)


def topics(results: Results) -> str:
    lines = (
        [*_place(results, row.method, row.point), name, topic, value]
        for row in results.rows
        for name, values in row.per_topic.items()
        for topic, value in zip(results.data.topics, values, strict=True)
    )
    return _csv(results, ["measure", "topic", "held_out"], lines)


def trials(results: Results) -> str:
    keys = ["seed", "draw", "fold", "evaluations", "training_seconds", "fusion_seconds", "error"]
    lines = (
        [
            *_place(results, trial["method"], trial["point"]),
            name,
            *((trial.get(kind) or {}).get(name) for kind in ("held_out", "training")),
            *map(trial.get, keys),
        ]
        for trial in results.trials
        for name in results.measures
    )
    return _csv(results, ["measure", "held_out", "training", *keys], lines)


def _place(results: Results, method: str, point: dict[str, Any]) -> list[Any]:
    values = (point.get(key, "") for key in results.swept)
    return [method, *(value if type(value) in (int, float) else as_typed(value) for value in values)]


def _csv(results: Results, header: Sequence[str], lines: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_inert, ["method", *(f"sweep_{key}" for key in results.swept), *header]))
    writer.writerows(map(_inert, line) for line in lines)
    return text.getvalue()


def _inert(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula; after an apostrophe it stays text."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(tuple("=+-@\t\r\n")) else cell
