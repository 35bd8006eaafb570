"""Constructed answers on every family of sets, at every scale."""

import numpy as np
import pytest

import cvx_adagrad as ca
from benchmarks.known_answers import (
    BOUNDED,
    FAMILIES,
    definite_problem,
    exposed_problem,
    singular_problem,
)

scales = pytest.mark.parametrize("scale", [1e-9, 1e-3, 1, 1e5, 1e9])


def declare(name, scale):
    rng = np.random.default_rng([len(name), round(np.log10(scale)) + 9])
    case = FAMILIES[name](rng, scale)
    return rng, case, ca.ConvexSet(case.x, case.constraints)


def assert_exact(K, problems, p, scale):
    """By the default route, and then by the general one if that is another."""
    for _ in range(2 if K._geometry.methods else 1):
        for y, H in problems:
            error = abs(K.project(scale * y, H) / scale - p).max()
            assert error <= 1e-8 * max(abs(y).max(), 1)
        K._geometry.methods.clear()


@scales
@pytest.mark.parametrize("name", FAMILIES)
def test_definite_metrics(name, scale):
    rng, case, K = declare(name, scale)
    worst = 1e4 if K._geometry.form.cones.curved else 1e6
    problems = [
        definite_problem(rng, case, kind, cond)
        for kind in ("diagonal", "full")
        for cond in (3, worst)
    ]
    assert_exact(K, problems, case.p, scale)


@pytest.mark.parametrize("name", FAMILIES)
def test_far_worse_conditioning_costs_digits_but_is_no_error(name):
    rng, case, K = declare(name, 1)
    for kind in ("diagonal", "full"):
        y, H = definite_problem(rng, case, kind, 1e10)
        assert abs(K.project(y, H) - case.p).max() <= 1e-5


@scales
@pytest.mark.parametrize("name", BOUNDED)
def test_singular_metrics(name, scale):
    rng, case, K = declare(name, scale)
    problems = [singular_problem(rng, case, kind) for kind in ("diagonal", "full")]
    assert_exact(K, [*problems, exposed_problem(rng, case)], case.p, scale)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_boundary_point_comes_back_unmoved(name):
    rng, case, K = declare(name, 1)
    metrics = [None, definite_problem(rng, case, "full", 100)[1]]
    if name in BOUNDED:
        metrics += [singular_problem(rng, case, kind)[1] for kind in ("diagonal", "full")]
    for H in metrics:
        assert abs(K.project(case.p, H) - case.p).max() <= 1e-12
    assert K.contains(case.p)
    assert not K.contains(case.p + 1e-6 * case.n)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_far_point_lands_accurately(name):
    _, case, K = declare(name, 1)
    assert abs(K.project(case.p + 1e6 * case.n) - case.p).max() <= 1e-7


@pytest.mark.parametrize("name", FAMILIES)
def test_a_point_just_outside_is_moved(name):
    _, case, K = declare(name, 1)
    assert abs(K.project(case.p + 1e-7 * case.n) - case.p).max() <= 1e-11


@pytest.mark.parametrize("name", FAMILIES)
def test_residuals_are_small(name):
    rng, case, K = declare(name, 1)
    assert max(K.explain(*definite_problem(rng, case, "full", 100)).residuals) <= 1e-10


@pytest.mark.parametrize("name", BOUNDED)
def test_support_in_the_normal_direction_is_reached_at_the_point(name):
    _, case, K = declare(name, 1)
    assert K.is_bounded()
    assert K.support(case.n) == pytest.approx((case.n * case.p).sum(), abs=1e-8)
