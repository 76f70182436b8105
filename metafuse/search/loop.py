"""What an optimizer is, and what it is given."""

import contextlib
import inspect
from collections.abc import Callable, Generator
from typing import Any, Literal, Protocol, TypeAlias

import attrs
import numpy as np

from metafuse.arrays import Floats
from metafuse.components.parameters import ParameterError
from metafuse.components.registry import Registry, registry_with
from metafuse.components.specs import Spec
from metafuse.defaults import DEFAULT_EVALUATIONS
from metafuse.errors import InputError, PluginError, check_whole, counted, explained, quoted
from metafuse.search.spaces import Space

Search: TypeAlias = Generator[Floats, Floats, None]
"""Yields candidates as the rows of an array, and is sent their scores. Higher is better."""
Progress: TypeAlias = Callable[[int, float | None], None]
"""Is told the evaluations spent and the best score so far, if there is one. It may raise, to cancel."""


class SearchSpace:
    """The optimizer's view of a problem: the simplex or the unit cube in `dim` dimensions."""

    def __init__(self, space: Space, budget: int, start: Floats | None = None) -> None:
        self.dim = space.dim
        self.budget = budget
        """How many candidates will be scored in all."""
        self.is_simplex = space.is_simplex
        self.start = np.empty((0, space.dim)) if start is None else start
        """The user's starting points. The loop scores any that the first batch leaves out."""
        self._space, self._start = space, start

    def sample(self, n: int, rng: np.random.Generator) -> Floats:
        """`n` random points. In the first call, the user's starting points replace the first rows."""
        points = self.repair(rng.random((n, self.dim)))
        if self._start is not None:
            points[: len(self._start)] = self._start[:n]
            self._start = None
        return points

    def repair(self, points: Floats) -> Floats:
        """The points, moved inside the space."""
        return self._space.repair(np.asarray(points, float))


class Optimizer(Protocol):
    def search(self, space: SearchSpace, rng: np.random.Generator) -> Search: ...


@attrs.frozen(eq=False)
class SearchResult:
    best: Floats
    score: float
    evaluations: int
    history: list[tuple[int, float]]
    """The evaluations spent and the best score, at each improvement and at the end."""
    stopped_by: Literal["budget", "optimizer", "target", "patience"]


def optimize(
    function: Callable[[Floats], Any],
    space: Space,
    optimizer: Spec[Optimizer] | None = None,
    *,
    evaluations: int = DEFAULT_EVALUATIONS,
    seed: int | np.random.Generator = 0,
    start: Any = None,
    target: float | None = None,
    patience: int | None = None,
    progress: Callable[[int, float], None] | None = None,
    registry: Registry | None = None,
) -> SearchResult:
    """Maximise `function`, which maps the rows of an (n, dim) array to n scores.

    The search ends when `evaluations` are spent, the best score reaches `target`, or `patience` evaluations
    bring no gain. `progress` is told the evaluations and the best score after each batch; to cancel, it raises.
    """
    registry = registry or registry_with()
    optimizer = registry.create("optimizer", optimizer or registry.default_optimizer("weights"))
    if not hasattr(space, "repair"):
        raise InputError(f"space: {quoted(space)} is not accepted; give mf.Box(lower, upper) or mf.Simplex(dim)")
    check_whole("evaluations", evaluations, 1)
    check_whole("patience", 1 if patience is None else patience, 1)
    check_whole("seed", 0 if isinstance(seed, np.random.Generator) else seed, 0)
    view = SearchSpace(space, evaluations, None if start is None else _starting_points(start, space))
    guarded = _Guarded(optimizer, registry.name_of(optimizer), view, np.random.default_rng(seed))
    best, top, spent, scores = np.empty(0), -np.inf, 0, None
    history: list[tuple[int, float]] = []
    stopped_by: Any = None
    with contextlib.closing(guarded):
        while not stopped_by:
            proposed = guarded.propose(scores)
            if proposed is None:
                stopped_by = "optimizer"
                break
            # Some optimizers never sample, or do not score what they sampled, and would lose the starting points.
            left_out = [
                each for each in ([] if spent else view.start) if not np.isclose(proposed, each).all(axis=1).any()
            ]
            batch = np.vstack([*left_out, proposed]) if left_out else proposed
            points = space.decode(space.repair(batch[: evaluations - spent]))
            scores = _scores(function, points)
            winner = int(scores.argmax())
            if scores[winner] > top or not history:
                best, top = points[winner].copy(), float(scores[winner])
                history.append((spent + winner + 1, top))
            spent, scores = spent + len(points), scores[len(left_out) :]
            if progress:
                progress(spent, top)
            if target is not None and top >= target:
                stopped_by = "target"
            elif spent == evaluations:
                stopped_by = "budget"
            elif patience is not None and spent - history[-1][0] >= patience:
                stopped_by = "patience"
    if history[-1][0] < spent:
        history.append((spent, top))
    return SearchResult(best, top, spent, history, stopped_by)


def budget_of(optimizer: object, evaluations: int | None, iterations: int | None) -> int:
    """T iterations are population x (T + 1) evaluations. An optimizer with no population counts as having 30."""
    if evaluations is not None and iterations is not None:
        raise ParameterError("iterations", "give the budget as evaluations or as iterations, not both")
    if iterations is not None:
        return int(getattr(optimizer, "population", None) or 30) * (iterations + 1)
    return DEFAULT_EVALUATIONS if evaluations is None else evaluations


def supports(optimizer: object, dim: int) -> bool:
    """An optimizer may declare the dimensions that it supports, as `dimensions = range(2, 5)`."""
    declared = getattr(optimizer, "dimensions", dim)
    return dim == declared if isinstance(declared, int) else dim in declared


class _Guarded:
    """An optimizer's generator, with every way in which it can go wrong turned into a message that names it."""

    def __init__(self, optimizer: Optimizer, name: str, space: SearchSpace, rng: np.random.Generator) -> None:
        self._name, self._dim = name, space.dim
        if not supports(optimizer, space.dim):
            allowed = getattr(optimizer, "dimensions")  # noqa: B009
            span = f"{allowed[0]} to {allowed[-1]}" if isinstance(allowed, range) else quoted(allowed)
            raise InputError(f"the optimizer {name!r} works in {span} dimensions (one a run), not {space.dim}")
        try:
            self._search = optimizer.search(space, rng)
        except (Exception, SystemExit) as error:
            raise self._fault(f"raised {explained(error)}") from error
        if not inspect.isgenerator(self._search):
            raise self._fault("is not a generator; hand over candidates with `scores = yield candidates`")

    def propose(self, scores: Any) -> Floats | None:
        """Send the scores of the last batch, and return the next; None if the optimizer has finished."""
        try:
            batch = self._search.send(scores)
        except StopIteration:
            if scores is None:
                raise self._fault("ended without yielding any candidates; yield at least one batch") from None
            return None
        except (Exception, SystemExit) as error:
            raise self._fault(f"raised {explained(error)}") from error
        wanted = f"yield an array of shape (n, {self._dim}), one candidate a row, with n at least 1"
        try:
            points = np.asarray(batch, float)
        except (TypeError, ValueError):
            raise self._fault(f"yielded {quoted(batch)}; {wanted}") from None
        if points.ndim != 2 or points.shape[1] != self._dim or not len(points):
            found = "None" if batch is None else "an empty batch" if not points.size else f"shape {points.shape}"
            raise self._fault(f"yielded {found}; {wanted}")
        if not np.isfinite(points).all():
            raise self._fault("yielded NaN or infinite values; look for a division by zero or an overflow")
        return points

    def close(self) -> None:
        try:
            self._search.close()
        except (Exception, SystemExit) as error:
            raise self._fault(f"raised {explained(error)} when it was closed; let GeneratorExit pass") from error

    def _fault(self, what: str) -> PluginError:
        return PluginError(f"the optimizer {self._name!r} {what}")


def _starting_points(start: Any, space: Space) -> Floats:
    """A point outside the space is moved inside."""
    with contextlib.suppress(TypeError, ValueError):
        points = np.atleast_2d(np.array(start, float))
        if points.shape[1:] == (space.dim,) and np.isfinite(points).all():
            return space.encode(points)
    raise InputError(f"start: give points of {counted(space.dim, 'finite number')} each")


def _scores(function: Callable[[Floats], Any], points: Floats) -> Floats:
    # Copies both ways: neither the function nor the optimizer can alter what the loop records.
    scores = np.array(function(points.copy()), float)
    if scores.shape != (len(points),):
        raise InputError(
            f"the function returned shape {scores.shape} for {counted(len(points), 'point')}; "
            "it must return one score for each row of its argument"
        )
    if np.isnan(scores).any():
        raise InputError(f"the function returned NaN for {points[np.isnan(scores)][0]}; return -inf for a bad point")
    return scores
