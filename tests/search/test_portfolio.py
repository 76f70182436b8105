import gc

import numpy as np
import pytest
from greenlet import greenlet

import metafuse as mf
from metafuse.testing import assert_conforms

pytestmark = pytest.mark.filterwarnings("error", "ignore:the function gave every")
BOX = mf.Box(-5, 5, dim=5)


def sphere(x):
    return np.square(x - 1.2).sum()


def rosenbrock(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def traced(function, space, **options):
    seen = []
    return mf.minimize(lambda x: function(seen.append(x) or x), space, **options), seen


def test_it_conforms():
    assert_conforms("portfolio")


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_a_smooth_valley_takes_few_evaluations_at_any_scale(scale):
    assert mf.minimize(lambda x: scale * rosenbrock(x), mf.Box(-2, 3, dim=3), evaluations=400).score < 1e-9 * scale


def test_a_sum_of_terms_with_many_optima_is_solved_along_the_coordinates():
    def rastrigin(x):
        z = x - [3.3, -2.1, 0.7, -4.2, 1.9]
        return (z**2 + 10 - 10 * np.cos(2 * np.pi * z)).sum()

    assert mf.minimize(rastrigin, BOX, evaluations=1500).score < 1e-8


def test_steps_that_have_no_gradient_are_left_to_cma_es():
    mixing = np.random.default_rng(0).normal(size=(5, 5))
    assert mf.minimize(lambda x: np.square(np.round(20 * mixing @ (x - 1.2))).sum(), BOX, evaluations=2000).score == 0


def test_no_gradient_is_estimated_under_noise():
    rng, batches = np.random.default_rng(0), []
    result = mf.minimize(lambda x: sphere(x) + rng.normal(0, 0.01), BOX, evaluations=500, on_batch=batches.append)
    assert 1 not in {batch.numbers["stage"] for batch in batches}
    assert sphere(result.best) < 0.05


def test_the_descent_begins_at_the_users_start_even_if_other_points_are_better():
    def with_a_narrow_well(x):
        return min(sphere(x), 1e6 * np.square(x + 4).sum() - 1)

    result, seen = traced(with_a_narrow_well, BOX, start=np.full(5, -3.995), evaluations=300)
    assert seen[0] == pytest.approx(-3.995)
    assert result.score == pytest.approx(-1)


@pytest.mark.parametrize("evaluations", [1, 3, 50, 500])
@pytest.mark.parametrize("space", [mf.Box(0, 5), mf.Box([0, 1, 0], [0, 1, 5]), mf.Simplex(4), mf.Box(0, 5, dim=1000)])
@pytest.mark.parametrize("function", [sphere, lambda x: 0, lambda x: np.inf, lambda x: np.inf if x[-1] < 2 else x[-1]])
def test_it_spends_the_whole_budget_without_a_warning(function, space, evaluations):
    assert mf.minimize(function, space, evaluations=evaluations).evaluations == evaluations


def test_gradients_are_followed_in_many_dimensions():
    assert mf.minimize(sphere, mf.Box(-5, 5, dim=300), evaluations=2000).score < 1e-6


def test_the_functions_own_warnings_are_not_silenced():
    settings = []
    mf.minimize(lambda x: settings.append(np.geterr()) or sphere(x), BOX, evaluations=100)
    assert settings == [np.geterr()] * 100


def test_a_cancelled_search_leaves_no_solver_suspended():
    def suspended():
        return sum(bool(each) and each.parent is not None for each in gc.get_objects() if type(each) is greenlet)

    def cancel(batch):
        if batch.evaluations > 40:
            during.append(suspended())
            raise KeyboardInterrupt

    before, during = suspended(), []
    with pytest.raises(KeyboardInterrupt):
        mf.minimize(rosenbrock, BOX, on_batch=cancel)
    assert (during, suspended()) == ([before + 1], before)


def test_a_mixed_space_is_solved_with_few_repeats():
    def loss(x):
        return (np.log10(x["rate"]) + 2) ** 2 + abs(x["layers"] - 3) + (x["kind"] == "tanh")

    space = {"rate": mf.Real(1e-4, 1, log=True), "layers": mf.Integer(1, 8), "kind": mf.Choice("tanh", "relu")}
    result, seen = traced(loss, space, evaluations=150)
    assert result.best == {"rate": pytest.approx(0.01, rel=1e-4), "layers": 3, "kind": "relu"}
    assert len({tuple(each.values()) for each in seen}) > 135


def test_a_small_discrete_space_is_enumerated_and_the_search_then_ends():
    result, seen = traced(lambda x: x["a"] * x["b"], {"a": mf.Integer(1, 6), "b": mf.Choice(3, 1, 2, 5)})
    assert len({tuple(each.values()) for each in seen}) == 24
    assert (result.stopped_by, result.evaluations) == ("optimizer", 24)


@pytest.mark.parametrize("upper", [3, 8, 100])
def test_every_value_of_a_logarithmic_integer_is_reached(upper):
    _, seen = traced(lambda x: x["n"], {"n": mf.Integer(1, upper, log=True)})
    assert {each["n"] for each in seen} == set(range(1, upper + 1))


def test_the_welded_beam_is_solved():
    result = mf.minimize("welded-beam", evaluations=300)
    assert (result.feasible, result.score) == (True, pytest.approx(1.7248523, abs=1e-7))


@pytest.mark.parametrize(
    ("constraints", "lowest"),
    [
        (lambda x: x @ x - 1, -np.sqrt(2)),
        (lambda x: abs(x @ x - 1) - 1e-4, -np.sqrt(2.0002)),
        (lambda x: [x @ x - 1, 1 - x @ x], -np.sqrt(2)),
    ],
)
def test_it_ends_on_the_feasible_side_of_an_active_constraint(constraints, lowest):
    result = mf.minimize(sum, mf.Box(-2, 3, dim=2), constraints=constraints, evaluations=500)
    assert (result.feasible, result.score) == (True, pytest.approx(lowest, abs=1e-8))


def test_the_pressure_vessel_needs_its_integers_and_reals_to_move_together():
    def cost(x):
        shell, head, radius, length = x["shell"] / 16, x["head"] / 16, x["radius"], x["length"]
        return (
            0.6224 * shell * radius * length + 1.7781 * head * radius**2 + shell**2 * (3.1661 * length + 19.84 * radius)
        )

    def limits(x):
        radius = x["radius"]
        volume = np.pi * radius**2 * (x["length"] + 4 / 3 * radius)
        return [0.0193 * radius - x["shell"] / 16, 0.00954 * radius - x["head"] / 16, 1_296_000 - volume]

    space = dict.fromkeys(["shell", "head"], mf.Integer(1, 99)) | dict.fromkeys(["radius", "length"], mf.Real(10, 200))
    # The path of SLSQP changes with the version of SciPy, and now and then ends in the next best design.
    found = [
        mf.minimize(cost, space, constraints=limits, evaluations=10_000, target=6059.715, seed=s) for s in range(5)
    ]
    assert np.median([each.score for each in found]) == pytest.approx(6059.714, abs=1e-3)
