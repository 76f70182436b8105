"""The optimizers' update steps, with scripted random numbers and expected points worked out from the formulas.

Most tests go on for a second or third generation, because only then do selection, schedules and memories show.
"""

import numpy as np
import pytest

import metafuse as mf
from metafuse_optimizers.aespso import AdaptiveSimplifiedSwarm
from metafuse_optimizers.de import DifferentialEvolution
from metafuse_optimizers.ga import GeneticAlgorithm
from metafuse_optimizers.lshade import Lshade
from metafuse_optimizers.pso import ParticleSwarm
from metafuse_optimizers.pso_de import AlternatingSwarm

SQUARE = mf.Box(0, 1, dim=2)
TWO = [[0.2, 0.8], [0.6, 0.4]]
FOUR = [[0.2, 0.4], [0.6, 0.2], [0.4, 0.8], [0.8, 0.6]]
# When every partner draw is 1, the partners of point i are i + 1, i + 2 and i + 3, counting round.
NEXT_POINTS = 1


class ScriptedRandom:
    """Stands in for a NumPy generator. Each call takes the next scripted draw, broadcast to the shape asked for."""

    def __init__(self, *draws):
        self.draws, self.uniform_range, self.child = list(draws), None, None

    def random(self, size=()):
        return np.array(np.broadcast_to(self.draws.pop(0), size))

    def integers(self, low, high=None, size=()):
        low, high = (0, low) if high is None else (low, high)
        values = self.random(size)
        assert np.all((low <= values) & (values < high))
        return values

    def uniform(self, low, high, size=None):
        self.uniform_range = (low, high)
        values = self.random(size or np.shape(low))
        assert np.all((low <= values) & (values < high))
        return values

    def normal(self, mean, deviation, size=None):
        """The scripted draw is the number of standard deviations from the mean."""
        return mean + deviation * self.random(size or np.shape(mean))

    def permutation(self, rows):
        return rows

    def spawn(self, count):
        return [self.child]


class Stepper:
    """Drives an optimizer from a given first batch, one generation at a time."""

    def __init__(self, optimizer, first, budget, space=SQUARE, coins=()):
        self.rng = ScriptedRandom(first)
        self.rng.child = ScriptedRandom(*coins)
        self._search = optimizer.search(mf.SearchSpace(space, budget), self.rng)
        assert next(self._search) == points(*first)

    def step(self, scores, draws):
        """Send the scores of the last batch, and return the batch that these draws produce."""
        self.rng.draws = list(draws)
        batch = self._search.send(np.array(scores, float))
        assert not self.rng.draws
        return batch.copy()


def points(*rows):
    return pytest.approx(np.array(rows), abs=1e-12)


def test_de_mutates_crosses_and_selects():
    de = Stepper(DifferentialEvolution(population=4), FOUR, budget=12)
    # The mutants are a + 0.5 (b - c). A coordinate is the mutant's if it is forced, or its draw is below CR = 0.9.
    crossing, forced = [[0.95, 0.85], [0.95, 0.95], [0.1, 0.95], [0.95, 0.95]], [0, 0, 0, 1]
    assert de.step([1, 2, 3, 4], [NEXT_POINTS, crossing, forced]) == points(
        [0.4, 0.3],  # (0.6, 0.2) + 0.5 (-0.4, 0.2) = (0.4, 0.3), both coordinates
        [0.7, 0.2],  # (0.4, 0.8) + 0.5 (0.6, 0.2) = (0.7, 0.9), the first only
        [0.6, 0.8],  # (0.8, 0.6) + 0.5 (-0.4, 0.2) = (0.6, 0.7), the first only
        [0.8, 0.1],  # (0.2, 0.4) + 0.5 (0.2, -0.6) = (0.3, 0.1), the second only
    )
    # Trial 0 gains and trial 1 ties, so the population is now (0.4, 0.3), (0.7, 0.2), (0.4, 0.8) and (0.8, 0.6).
    assert de.step([2, 2, 0, 0], [NEXT_POINTS, 0.0, 0]) == points(
        [0.5, 0.3],  # (0.7, 0.2) + 0.5 (-0.4, 0.2)
        [0.6, 0.95],  # (0.4, 0.8) + 0.5 (0.4, 0.3)
        [0.65, 0.65],  # (0.8, 0.6) + 0.5 (-0.3, 0.1)
        [0.55, 0.0],  # (0.4, 0.3) + 0.5 (0.3, -0.6)
    )


def test_pso_limits_its_speed_and_lowers_its_inertia():
    # v = w v + 1 r1 (p - x) + 2 r2 (g - x). The budget allows three generations, so w is 0.9, 0.65 and 0.4.
    pso = Stepper(ParticleSwarm(population=2, c1=1.0), TWO, budget=8)
    r1, r2 = [[0.5, 0.5]], [[0.1, 0.5]]
    assert pso.step([1, 2], [[r1, r2]]) == points(
        [0.28, 0.6],  # v = 2 (0.1, 0.5) (0.4, -0.4) = (0.08, -0.4), which is limited to (0.08, -0.2)
        [0.6, 0.4],  # This particle is g, and stays at rest.
    )
    # A tie does not replace a personal best, so particle 0 keeps p = (0.2, 0.8).
    r1, r2 = [[0.5, 0.25]], [[0.25, 0.1]]
    assert pso.step([1, 2], [[r1, r2]]) == points(
        [0.452, 0.48],  # v = 0.65 (0.08, -0.2) + (0.5, 0.25) (-0.08, 0.2) + 2 (0.25, 0.1) (0.32, -0.2) = (0.172, -0.12)
        [0.6, 0.4],
    )
    # Particle 0 gains, and becomes g. Every r is 0.25.
    assert pso.step([3, 2], [0.25]) == points(
        [0.5208, 0.432],  # v = 0.4 (0.172, -0.12)
        [0.526, 0.44],  # v = 2 * 0.25 (-0.148, 0.08)
    )


def test_aespso_shifts_its_pull_from_the_mean_to_the_best():
    # x = 0.9 x + c1 r1 (mean(p) - x) + c2 r2 (g - x), for three generations with the same draws.
    aespso = Stepper(AdaptiveSimplifiedSwarm(population=2), TWO, budget=8)
    r1, r2 = [[0.2, 0.4], [0.2, 0.4]], [[0.4, 0.2], [0.8, 0.6]]
    # c1 = 2.5 and c2 = 0.5; mean(p) = (0.4, 0.6) and g = (0.6, 0.4).
    assert aespso.step([1, 2], [[r1, r2]]) == points(
        [0.36, 0.48],  # (0.18, 0.72) + (0.5, 1) (0.2, -0.2) + (0.2, 0.1) (0.4, -0.4)
        [0.44, 0.56],  # (0.54, 0.36) + (0.5, 1) (-0.2, 0.2)
    )
    # c1 = c2 = 1.5. Only particle 0 gains, so mean(p) = (0.48, 0.44) and g = (0.36, 0.48).
    assert aespso.step([3, 2], [[r1, r2]]) == points(
        [0.36, 0.408],  # (0.324, 0.432) + (0.3, 0.6) (0.12, -0.04)
        [0.312, 0.36],  # (0.396, 0.504) + (0.3, 0.6) (0.04, -0.12) + (1.2, 0.9) (-0.08, -0.08)
    )
    # c1 = 0.5 and c2 = 2.5. Neither particle gains.
    assert aespso.step([0, 0], [[r1, r2]]) == points(
        [0.336, 0.4096],  # (0.324, 0.3672) + (0.1, 0.2) (0.12, 0.032) + (1, 0.5) (0, 0.072)
        [0.3936, 0.52],  # (0.2808, 0.324) + (0.1, 0.2) (0.168, 0.08) + (2, 1.5) (0.048, 0.12)
    )


def test_ga_selects_blends_mutates_and_keeps_its_best():
    ga = Stepper(GeneticAlgorithm(population=3), FOUR[:3], budget=9)
    # Entrants are drawn by place: 0 is (0.6, 0.2), 1 is (0.4, 0.8) and 2 is (0.2, 0.4). The better of two wins,
    # so the mothers have the places 0, 1 and 2, and the fathers 1, 0 and 0.
    entrants = [[[0, 2, 2], [1, 1, 2]], [[1, 1, 2], [2, 0, 0]]]
    along = [[0.5, -0.25], [1.25, 0.25], [0.5, 0.5]]
    crossing = [[0.1], [0.7], [0.9]]  # A draw below 0.8 blends the parents.
    mutating = [[0.6, 0.4], [0.9, 0.9], [0.1, 0.6]]  # A draw below 1/2 mutates the gene.
    deviations = [[1, 2], [1, 1], [-1, 1]]
    assert ga.step([1, 3, 2], [entrants, along, crossing, mutating, deviations]) == points(
        [0.5, 0.25],  # (0.6, 0.2) + (0.5, -0.25) (-0.2, 0.6) + 0.1 (0, 2)
        [0.65, 0.65],  # (0.4, 0.8) + (1.25, 0.25) (0.2, -0.6)
        [0.1, 0.4],  # (0.2, 0.4) + 0.1 (-1, 0)
    )
    assert ga.rng.uniform_range == (-0.5, 1.5)
    # These draws copy the population, best first. The best parent has replaced the worst child, (0.65, 0.65).
    assert ga.step([2, 0, 1], [[0, 1, 2], 0.5, 0.9, 0.9, 1]) == points([0.6, 0.2], [0.5, 0.25], [0.1, 0.4])


def test_pso_de_alternates_on_one_swarm():
    # The probability of DE is 0.159, 0.841 and 0.993, so these coins choose PSO, DE and PSO.
    both = Stepper(AlternatingSwarm(population=4), FOUR, budget=16, coins=[0.16, 0.84, 0.994])
    # Every r is 0.125, so c r = 0.25. Here p = x and g = (0.8, 0.6), so v = 0.25 (g - x).
    assert both.step([1, 2, 3, 4], [0.125]) == points(
        [0.35, 0.45],  # v = (0.15, 0.05)
        [0.65, 0.3],  # v = (0.05, 0.1)
        [0.5, 0.75],  # v = (0.1, -0.05)
        [0.8, 0.6],
    )
    # No particle gains. DE works on the personal bests, which are still the first batch.
    assert both.step([0, 0, 0, 0], [NEXT_POINTS, 0.0, 0]) == points(
        [0.4, 0.3],  # (0.6, 0.2) + 0.5 (-0.4, 0.2)
        [0.7, 0.9],  # (0.4, 0.8) + 0.5 (0.6, 0.2)
        [0.6, 0.7],  # (0.8, 0.6) + 0.5 (-0.4, 0.2)
        [0.3, 0.1],  # (0.2, 0.4) + 0.5 (0.2, -0.6)
    )
    # Only trial 0 is accepted, and particle 0 moves there. The velocities are those of the first step, and w = 0.4.
    assert both.step([2, 0, 0, 0], [0.125]) == points(
        [0.56, 0.395],  # (0.4, 0.3) + 0.4 (0.15, 0.05) + 0.25 (0.4, 0.3)
        [0.695, 0.39],  # (0.65, 0.3) + 0.4 (0.05, 0.1) + 0.25 (-0.05, -0.1) + 0.25 (0.15, 0.3)
        [0.59, 0.705],  # (0.5, 0.75) + 0.4 (0.1, -0.05) + 0.25 (-0.1, 0.05) + 0.25 (0.3, -0.15)
        [0.8, 0.6],
    )


def small_lshade(first=FOUR, space=SQUARE):
    """L-SHADE with four points, one memory slot and no archive."""
    return Stepper(Lshade(memory=1, archive=0.0), first, budget=40, space=space)


def lshade_draws(f=0, cr=0, pbest=0, crossing=0.0):
    """One generation's draws. `f` and `cr` say how many tenths F and CR lie above their remembered values."""
    slot, not_from_archive, forced = 0, 2, 0
    return [slot, np.arctan(f), cr, NEXT_POINTS, not_from_archive, pbest, crossing, forced]


@pytest.fixture
def lshade():
    """L-SHADE after one generation with F = 0.2, 0.8, 0.5, 0.5 and CR = 0.6, 0.9, 0.5, 0.5."""
    stepper = small_lshade()
    # v = x + F ((x_pbest - x) + (x_a - x_b)), with x_pbest = (0.2, 0.4).
    assert stepper.step([4, 3, 2, 1], lshade_draws(f=[-3, 3, 0, 0], cr=[1, 4, 0, 0])) == points(
        [0.24, 0.28],  # (0.2, 0.4) + 0.2 ((0, 0) + (0.2, -0.6))
        [0.3, 0.52],  # (0.6, 0.2) + 0.8 ((-0.4, 0.2) + (-0.4, 0.2)) = (-0.04, 0.52), and -0.04 becomes 0.6 / 2
        [0.6, 0.7],  # (0.4, 0.8) + 0.5 ((-0.2, -0.4) + (0.6, 0.2))
        [0.3, 0.6],  # (0.8, 0.6) + 0.5 ((-0.6, -0.2) + (-0.4, 0.2))
    )
    return stepper


def test_lshade_adapts_f_to_the_successful_values(lshade):
    # Trials 0 and 1 gain 2 and 1, so F becomes (2 * 0.2^2 + 0.8^2) / (2 * 0.2 + 0.8) = 0.6.
    assert lshade.step([6, 4, 0, 0], lshade_draws()) == points(
        [0.18, 0.112],  # (0.24, 0.28) + 0.6 ((0, 0) + (-0.1, -0.28))
        [0.024, 0.496],  # (0.3, 0.52) + 0.6 ((-0.06, -0.24) + (-0.4, 0.2))
        [0.64, 0.68],  # (0.4, 0.8) + 0.6 ((-0.16, -0.52) + (0.56, 0.32))
        [0.428, 0.264],  # (0.8, 0.6) + 0.6 ((-0.56, -0.32) + (-0.06, -0.24))
    )


def test_lshade_adapts_cr_to_the_successful_values(lshade):
    # Trials 0 and 1 gain 2 and 1, so CR becomes (2 * 0.6^2 + 0.9^2) / (2 * 0.6 + 0.9) = 0.7286.
    trials = lshade.step([6, 4, 0, 0], lshade_draws(crossing=[[0.728], [0.729], [0.728], [0.729]]))
    from_parent = np.isclose(trials[:, 1], [0.28, 0.52, 0.8, 0.6])
    assert from_parent.tolist() == [False, True, False, True]


def test_lshade_goes_halfway_from_the_parent_to_a_crossed_bound():
    # F is capped at 1 and x_pbest = (0.6, 0.2), so v = (0.6, 0.2) + (x_a - x_b).
    assert small_lshade().step([4, 3, 2, 1], lshade_draws(f=9, pbest=1)) == points(
        [0.8, 0.2],  # v = (0.8, -0.4), and -0.4 becomes (0 + 0.4) / 2
        [0.2, 0.4],
        [0.7, 0.4],  # v = (1.2, 0.4), and 1.2 becomes (1 + 0.4) / 2
        [0.2, 0.4],
    )


def test_lshade_has_no_upper_bound_on_the_simplex():
    stepper = small_lshade([[0.2, 0.8], [0.9, 0.1], [0.4, 0.6], [0.6, 0.4]], mf.Simplex(2))
    # F is capped at 1 and x_pbest = (0.9, 0.1), so v = (0.9, 0.1) + (x_a - x_b).
    assert stepper.step([4, 3, 2, 1], lshade_draws(f=9, pbest=1)) == points(
        [7 / 9, 2 / 9],  # v = (1.4, -0.4) becomes (1.4, 0.8 / 2), which is divided by its sum, 1.8
        [0.7, 0.3],
        [0.8125, 0.1875],  # v = (1.3, -0.3) becomes (1.3, 0.6 / 2), which is divided by its sum, 1.6
        [0.2, 0.8],
    )
