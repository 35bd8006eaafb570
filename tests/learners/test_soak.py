"""Runs like those of the soak benchmark."""

import itertools

import cvxpy as cp
import numpy as np
import pytest

import cvx_adagrad as ca
from benchmarks import soak
from benchmarks.random_sets import STREAMS, random_set, random_stream


@pytest.mark.parametrize("seed", range(8))
def test_every_step_is_feasible_and_optimal(seed):
    routes, _, fault = soak.outcome(seed)
    assert (routes.total(), fault) == (soak.ROUNDS_PER_RUN, "")


def test_a_step_that_is_slightly_too_short_is_a_fault(monkeypatch):
    step = ca.AdaGrad.step
    monkeypatch.setattr(ca.AdaGrad, "step", lambda opt, g: step(opt, 0.999 * g))
    assert all("off by" in soak.outcome(seed)[2] for seed in range(2))


def test_ties_along_a_flat_boundary_do_not_depend_on_rounding():
    rng = np.random.default_rng(1241)  # a Huber limit on a box
    d = int(rng.choice([3, 5, 8, 12, 20]))
    name, x, constraints, violation = random_set(rng, d)
    metric, kind = str(rng.choice(["diagonal", "full"])), rng.choice(STREAMS)
    G, _, eta = random_stream(rng, kind, 50, d), rng.integers(4), 10 ** rng.uniform(-1.5, 0.5)
    assert "huber" in name and metric == "full"
    points = []
    for roundings in range(10):
        opt = ca.AdaGrad(ca.ConvexSet(x, constraints), eta, metric, eps=0)
        for g in G[:8]:
            opt.step(g * (1 + roundings * 1e-15))  # with eps = 0, the scale changes nothing
        assert violation(opt.x) < 1e-10
        points.append(opt.x)
    assert np.ptp(points, axis=0).max() < 1e-8


@pytest.mark.parametrize(
    ("seed", "rounds"),
    [(73, 50), (12, 5), (371, 5), (375, 35), (5, 25), (824, 15)],
    ids=["singular", "far target", "l1 ball", "diagonal", "short move", "short move, even"],
)
def test_units_that_span_ten_orders_of_magnitude(seed, rounds):
    _, violations, errors = zip(*itertools.islice(soak.Run(seed).steps(), rounds), strict=True)
    assert max(violations) <= soak.FEASIBLE and max(errors) <= soak.OPTIMAL


def test_a_first_step_of_nearly_equal_entries_is_not_taken_for_a_far_set():
    x, g = cp.Variable(1200), np.random.default_rng(0).normal(size=1200)
    K = ca.ConvexSet(x, [cp.norm(x) <= 0.5, cp.tv(x) <= 7])
    opt = ca.AdaGrad(K, 1e-10, regularizer=0.01 * cp.norm1(x))
    point, expected = opt.step(g), -np.sign(g) * np.maximum(abs(g) - 0.01, 0) / opt.H
    assert opt.explain().route == "newton" and abs(point / 1e-10 - expected).max() < 1e-9
