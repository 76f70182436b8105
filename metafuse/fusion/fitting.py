"""Fitting a model: choosing the runs if asked, then tuning parameters if asked, then learning."""

import itertools
import json
from typing import Any, TypeVar

import attrs

from metafuse.data.options import RUN_OPTIONS
from metafuse.errors import MetafuseError, PluginError, explained
from metafuse.fusion.base import Fusion, Normalizer, State
from metafuse.fusion.evaluation import evaluate_model
from metafuse.fusion.method import Method
from metafuse.fusion.model import Model
from metafuse.fusion.subsets import few_runs
from metafuse.fusion.training import Training
from metafuse.measures.evaluation import Evaluation

Component = TypeVar("Component", Fusion, Normalizer)


def fit(training: Training) -> Model:
    if (most := training.method.max_runs) and most < len(training.names):
        training = attrs.evolve(training, pool=training.pool.of_runs(few_runs(training, most)), layouts={})
    if training.method.tune:
        trainings = (attrs.evolve(training, method=each, layouts={}) for each in _variations(training.method))
        training = max(trainings, key=_inner_figure)
    return _learn(training)


def _learn(training: Training) -> Model:
    method, reading = training.method, training.pool.reading
    try:
        fitted, state = _through_json([training.fitted, method.fusion.fit(training)])
    except MetafuseError:
        raise
    except (Exception, SystemExit) as error:
        name = method.registry.name_of(method.fusion)
        raise PluginError(f"the fusion {name!r} failed to learn: {explained(error)}") from error
    remembered: dict[str, Any] = {
        key: tuple(name for name in training.names if name in getattr(reading, key)) for key in RUN_OPTIONS
    }
    return Model(
        runs=training.pool.names,
        fusion=method.fusion,
        normalizer=method.normalizer,
        state=state,
        fitted=fitted,
        depth=method.depth,
        **remembered,
        column={role: reading.column_names(role) for role in reading.column},
        registry=method.registry,
    )


def _through_json(state: State) -> State:
    """So that a model just trained and the same model loaded again cannot differ."""

    def check_keys(value: State) -> None:
        if isinstance(value, dict) and not all(isinstance(key, str) for key in value):
            raise TypeError("the keys of a learned state must be text, or JSON would change them")
        for each in value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ():
            check_keys(each)

    check_keys(state)
    return json.loads(json.dumps(state, allow_nan=False))


def _variations(method: Method) -> list[Method]:
    """The method as given, which wins a tie, and then at every point of its components' grids."""

    def of(component: Component) -> list[Component]:
        points = itertools.product(*component.grid.values())
        return [attrs.evolve(component, **dict(zip(component.grid, point, strict=True))) for point in points]

    normalizers = [None] if method.fusion.own_normalizer() else of(method.normalizer)
    pairs = itertools.product(of(method.fusion), normalizers)
    return [
        method,
        *(
            attrs.evolve(method, fusion=fusion, normalizer=other or fusion.own_normalizer() or method.normalizer)
            for fusion, other in pairs
        ),
    ]


def _inner_figure(training: Training) -> float:
    """Cross-validated inside the training topics, since a method that learns flatters itself on its own."""
    pool, measures = training.judged_pool(), {"": training.method.measure}
    if pool.group_count < 2:
        return 0.0
    parts = [
        evaluate_model(_learn(training.of_topics(split.train)), pool.of_topics(split.test), measures)
        for split in pool.k_fold(2)
    ]
    return Evaluation.joined(parts).means[""]
