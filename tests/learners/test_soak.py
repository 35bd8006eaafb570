"""Runs like those of the soak benchmark."""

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
