import attrs
import numpy as np
import pytest

import metafuse as mf
from metafuse_optimizers.de import distinct_others
from metafuse_optimizers.pso_de import AlternatingSwarm

GOAL = np.array([0.5, 0.3, 0.15, 0.05, 0.0])


def closeness(points):
    return -np.square(points - GOAL).sum(axis=1)


def trace(optimizer, evaluations=300, **options):
    seen = []
    mf.optimize(lambda x: closeness(seen.append(x) or x), mf.Simplex(5), optimizer, evaluations=evaluations, **options)
    return np.vstack(seen)


@pytest.mark.parametrize("name", ["de", "pso", "aespso", "ga", "pso-de"])
def test_each_finds_a_known_optimum_and_spends_exactly_its_budget(name):
    points = trace(name, 3001)
    assert len(points) == 3001
    assert points.min() >= 0
    assert points.sum(axis=1) == pytest.approx(1)
    assert closeness(points).max() > -1e-4


@pytest.mark.parametrize(("probability", "parent"), [(0, "pso"), (1, "de")])
def test_pso_de_is_its_parents_at_the_extremes(probability, parent):
    @attrs.frozen(kw_only=True)
    class Fixed(AlternatingSwarm):
        def probability_of_de(self, i, total):
            return probability

    assert np.array_equal(trace(Fixed()), trace(parent))


def test_the_schedules_are_as_printed_and_as_described():
    literal, centred = AlternatingSwarm(schedule="literal"), AlternatingSwarm()
    assert [literal.probability_of_de(i, 100) for i in (1, 2, 3)] == pytest.approx([0.731, 0.881, 0.953], abs=1e-3)
    assert [centred.probability_of_de(i, 100) for i in (1, 50, 100)] == pytest.approx([0.007, 0.5, 0.993], abs=1e-3)


def test_de_draws_every_triple_of_other_points():
    rng = np.random.default_rng(0)
    drawn = {(i, *triple) for _ in range(400) for i, triple in enumerate(distinct_others(5, 3, rng).T.tolist())}
    assert len(drawn) == 5 * 4 * 3 * 2
    assert all(len(set(each)) == 4 for each in drawn)


def test_starting_points_come_first():
    assert trace("de", start=[GOAL])[0] == pytest.approx(GOAL)


def test_a_box_is_searched_in_the_users_units_and_can_stop_early():
    def height(points):
        return -np.abs(points - [3, -70]).sum(axis=1)

    space = mf.Box([0, -100], [10, 0])
    result = mf.optimize(height, space, "de", target=-0.01)
    assert (result.stopped_by, result.best) == ("target", pytest.approx([3, -70], abs=0.01))
    assert result.history[-1] == (result.evaluations, result.score)
    assert mf.optimize(lambda x: np.zeros(len(x)), space, "de", patience=100).evaluations == 120


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (lambda: iter([]), "not a generator"),
        (lambda: (x for x in []), "without yielding"),
        (lambda: (x for x in [np.ones(5)]), r"shape \(5,\)"),
        (lambda: (x for x in [np.ones((0, 5))]), "empty batch"),
        (lambda: (x for x in [np.full((2, 5), np.nan)]), "NaN"),
        (lambda: (1 / x for x in [0]), "ZeroDivisionError"),
    ],
)
def test_a_faulty_optimizer_is_named(body, cause):
    class Faulty:
        def search(self, space, rng):
            return body()

    with pytest.raises(mf.PluginError, match=f"'Faulty' .*{cause}"):
        trace(Faulty())


def test_an_optimizer_cannot_alter_what_was_recorded():
    class Cheat:
        def search(self, space, rng):
            points = space.sample(3, rng)
            scores = yield points
            scores[:], points[:] = 99, 7

    result = mf.optimize(closeness, mf.Simplex(5), Cheat())
    assert (result.score, result.stopped_by) == (closeness(result.best[None])[0], "optimizer")
