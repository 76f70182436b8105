"""The optimizer protocol, and `optimize`, the loop that runs any optimizer against a function."""

import contextlib
import inspect
from collections.abc import Callable, Generator
from typing import Any, Literal, Protocol, TypeAlias

import attrs
import numpy as np
from numpy.typing import ArrayLike

from metafuse.arrays import Floats
from metafuse.components.parameters import ParameterError
from metafuse.components.registry import Registry, registry_with
from metafuse.components.specs import Spec
from metafuse.defaults import DEFAULT_EVALUATIONS
from metafuse.errors import InputError, PluginError, check_whole, counted, explained, quoted
from metafuse.search.spaces import Space

Search: TypeAlias = Generator[Floats, Floats, None]
"""An optimizer's generator. It yields a batch of points as rows, and is sent their scores. Higher is better."""
Progress: TypeAlias = Callable[[int, float | None], None]
"""A callback that receives the evaluations spent and the best score so far, if any. It may raise to cancel."""


class SearchSpace:
    """The space as an optimizer sees it: the simplex or the unit cube. `optimize` creates this object.

    Args:
        space: The user's `Simplex` or `Box`.
        budget: How many points may be scored in total.
        start: The user's starting points, as rows in the optimizer's coordinates.

    Attributes:
        dim: The number of coordinates of a point.
        budget: How many points may be scored in total.
        is_simplex: True for the simplex, and False for the unit cube.
        start: The starting points; there may be none. `optimize` scores any that the first batch leaves out.

    Example:
        >>> import metafuse as mf
        >>> class RandomSearch:
        ...     def search(self, space: mf.SearchSpace, rng) -> mf.Search:
        ...         while True:
        ...             yield space.sample(10, rng)
        >>> mf.optimize(lambda points: points[:, 0], mf.Simplex(3), RandomSearch(), evaluations=50).evaluations
        50
    """

    def __init__(self, space: Space, budget: int, start: Floats | None = None) -> None:
        self.dim = space.dim
        self.budget = budget
        self.is_simplex = space.is_simplex
        self.start = np.empty((0, space.dim)) if start is None else start
        self._space, self._start = space, start

    def sample(self, n: int, rng: np.random.Generator) -> Floats:
        """Draw `n` random points from `rng`, as rows. In the first call, starting points replace the first rows."""
        points = self.repair(rng.random((n, self.dim)))
        if self._start is not None:
            points[: len(self._start)] = self._start[:n]
            self._start = None
        return points

    def repair(self, points: Floats) -> Floats:
        """Return a copy of `points` in which each row has been moved inside the space."""
        return self._space.repair(np.asarray(points, float))


class Optimizer(Protocol):
    """Any object whose `search` method is a generator of batches of points. `SearchSpace` has an example."""

    def search(self, space: SearchSpace, rng: np.random.Generator) -> Search: ...


@attrs.frozen(eq=False)
class SearchResult:
    """The result of `optimize`, which has an example.

    Attributes:
        best: The best point found, in the coordinates of the user's space.
        score: The score of that point.
        evaluations: How many points were scored.
        history: Pairs of the evaluations spent and the best score, for each batch that improved it and at the end.
        stopped_by: Why the search ended: the "budget" was spent, the "optimizer" finished, the "target" was reached, or
            the "patience" ran out.
    """

    best: Floats
    score: float
    evaluations: int
    history: list[tuple[int, float]]
    stopped_by: Literal["budget", "optimizer", "target", "patience"]


def optimize(
    function: Callable[[Floats], ArrayLike],
    space: Space,
    optimizer: Spec[Optimizer] | None = None,
    *,
    evaluations: int = DEFAULT_EVALUATIONS,
    seed: int | np.random.Generator = 0,
    start: ArrayLike | None = None,
    target: float | None = None,
    patience: int | None = None,
    progress: Callable[[int, float], None] | None = None,
    registry: Registry | None = None,
) -> SearchResult:
    """Search for the point at which a function is highest.

    Args:
        function: The function to maximise. It takes an (n, dim) array of points and returns n scores. It may return
            -inf for a bad point, but not NaN.
        space: Where to search: a `Box` or a `Simplex`.
        optimizer: The optimizer, as a name such as "cmaes(population=16)", a class or an instance. The default is the
            one that searches for fusion weights.
        evaluations: The most points to score. The last batch is trimmed to fit.
        seed: The random seed, or a NumPy generator.
        start: One point or several to score in the first batch. A point outside the space is moved inside.
        target: Stop once the best score reaches this value.
        patience: Stop once this many evaluations have brought no improvement.
        progress: A function that is called after each batch, with the evaluations spent and the best score so far. It
            may raise an exception to cancel the search.
        registry: Where component names are looked up. The default has the built-in components and installed plugins.

    Returns:
        The best point, its score, the history of the search and the reason why it ended.

    Raises:
        InputError: If an argument is invalid, the optimizer does not support this many dimensions, or `function`
            returns NaN or the wrong shape.
        PluginError: If the optimizer fails or yields an invalid batch.

    Example:
        >>> import metafuse as mf
        >>> result = mf.optimize(lambda x: -((x - 1) ** 2).sum(axis=1), mf.Box(-5, 5, dim=2), evaluations=1000)
        >>> result.best.round(2).tolist(), result.stopped_by
        ([1.0, 1.0], 'budget')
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
    """Return the budget in evaluations.

    T iterations cost population x (T + 1) evaluations. An optimizer with no population counts as having 30.
    """
    if evaluations is not None and iterations is not None:
        raise ParameterError("iterations", "give the budget as evaluations or as iterations, not both")
    if iterations is not None:
        return int(getattr(optimizer, "population", None) or 30) * (iterations + 1)
    return DEFAULT_EVALUATIONS if evaluations is None else evaluations


def supports(optimizer: object, dim: int) -> bool:
    """Return whether the optimizer works in `dim` dimensions. It may declare `dimensions = range(2, 5)`."""
    declared = getattr(optimizer, "dimensions", dim)
    return dim == declared if isinstance(declared, int) else dim in declared


class _Guarded:
    """Wraps an optimizer's generator, and turns each way that it can fail into an error that names the optimizer."""

    def __init__(self, optimizer: Optimizer, name: str, space: SearchSpace, rng: np.random.Generator) -> None:
        self._name, self._dim = name, space.dim
        if not supports(optimizer, space.dim):
            allowed = getattr(optimizer, "dimensions")  # noqa: B009
            span = f"{allowed[0]} to {allowed[-1]}" if isinstance(allowed, range) else quoted(allowed)
            raise InputError(f"the optimizer {name!r} works in {span} dimensions (one for each run), not {space.dim}")
        try:
            self._search = optimizer.search(space, rng)
        except (Exception, SystemExit) as error:
            raise self._fault(f"raised {explained(error)}") from error
        if not inspect.isgenerator(self._search):
            raise self._fault("is not a generator; propose each batch with `scores = yield points`")

    def propose(self, scores: Any) -> Floats | None:
        """Send the scores of the last batch and return the next batch, or None if the optimizer has finished."""
        try:
            batch = self._search.send(scores)
        except StopIteration:
            if scores is None:
                raise self._fault("ended without yielding any points; yield at least one batch") from None
            return None
        except (Exception, SystemExit) as error:
            raise self._fault(f"raised {explained(error)}") from error
        wanted = f"yield an array of shape (n, {self._dim}), with one point in each row and n at least 1"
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


def _starting_points(start: ArrayLike, space: Space) -> Floats:
    """Convert the user's starting points to the optimizer's coordinates, moving any outside the space inside."""
    with contextlib.suppress(TypeError, ValueError):
        points = np.atleast_2d(np.array(start, float))
        if points.shape[1:] == (space.dim,) and np.isfinite(points).all():
            return space.encode(points)
    raise InputError(f"start: give points of {counted(space.dim, 'finite number')} each")


def _scores(function: Callable[[Floats], ArrayLike], points: Floats) -> Floats:
    # Copy the points and the scores, so that neither the function nor the optimizer can alter what the loop records.
    scores = np.array(function(points.copy()), float)
    if scores.shape != (len(points),):
        raise InputError(
            f"the function returned shape {scores.shape} for {counted(len(points), 'point')}; "
            "it must return one score for each row of its argument"
        )
    if np.isnan(scores).any():
        raise InputError(f"the function returned NaN for {points[np.isnan(scores)][0]}; return -inf for a bad point")
    return scores
