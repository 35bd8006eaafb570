"""Gradients and metrics at either end of the range of floats."""

import cvxpy as cp
import mpmath as mp
import numpy as np
import pytest

import cvx_adagrad as ca

SETS = {
    "space": lambda x: [],
    "box": lambda x: [cp.abs(x) <= 0.5],
    "simplex": lambda x: [x >= 0, cp.sum(x) == 1],
    "ball": lambda x: [cp.norm(x) <= 0.5],
    "top two": lambda x: [cp.abs(x) <= 1, cp.sum_largest(x, 2) <= 0.2],
}
METRICS = pytest.mark.parametrize("metric", ["diagonal", "full"])


def declare(name, size=4):
    x = cp.Variable(size)
    return ca.ConvexSet(x, SETS[name](x))


def iterates(K, G, metric, eps):
    opt = ca.AdaGrad(K, 0.3, metric, eps)
    return np.array([opt.step(g) for g in G])


def exact_iterates(G, metric, eps):
    """Without constraints, in enough digits to square any ratio of floats."""
    size = G.shape[1]
    with mp.workdps(1400):
        x, total, path = mp.zeros(size, 1), mp.eye(size) * mp.mpf(eps) ** 2, []
        for g in map(mp.matrix, G.tolist()):
            total += g * g.T
            values, vectors = [total[j, j] for j in range(size)], mp.eye(size)
            if metric == "full":
                values, vectors = mp.eigsy(total)
            zero = max(values) * mp.mpf(10) ** -1350
            inverse = mp.diag([1 / mp.sqrt(v) if v > zero else 0 for v in values])
            x -= 0.3 * (vectors * (inverse * (vectors.T * g)))
            path.append([float(entry) for entry in x])
    return np.array(path)


@METRICS
@pytest.mark.parametrize("eps", ["auto", 0, 0.1])
@pytest.mark.parametrize("rank", [2, 4])
@pytest.mark.parametrize("name", SETS)
def test_iterates_do_not_depend_on_the_scale_of_the_gradients(name, rank, eps, metric):
    rng, K = np.random.default_rng(0), declare(name)
    G = rng.standard_normal((8, rank)) @ rng.standard_normal((rank, 4))
    expected = iterates(K, G, metric, eps)
    for scale in (1e-310, 1e-305, 1e-160, 1e160, 1e299, 1e307):
        scaled = iterates(K, G * scale, metric, eps if eps == "auto" else eps * scale)
        np.testing.assert_allclose(scaled, expected, atol=1e-8, rtol=0, err_msg=f"{scale}")


ORDERS = {
    "tiny, then ordinary": [-80] * 4 + [0] * 4,
    "one huge": [0, 0, 100, 0, 0, 0, 0, 0],
    "a little past the precision": [13, 0, 0, 0, 17, 0, 9, 0],
    "rising": range(-300, 301, 75),
    "falling": range(300, -301, -75),
    "both ends": [-305, 305, -305, -305, -305, -305, 305, -305],
}


@METRICS
@pytest.mark.parametrize("eps", [0, 1e-200, 0.1])
@pytest.mark.parametrize("name", ORDERS)
def test_gradients_of_very_different_sizes(name, eps, metric):
    sizes = 10.0 ** np.array(ORDERS[name])
    G = np.random.default_rng(0).standard_normal((len(sizes), 4)) * sizes[:, None]
    found = iterates(declare("space"), G, metric, eps)
    np.testing.assert_allclose(found, exact_iterates(G, metric, eps), atol=1e-11, rtol=0)


@pytest.mark.parametrize("eps", [0, 0.1])
def test_a_huge_gradient_that_returns_does_not_swamp_the_others(eps):
    G = np.random.default_rng(0).standard_normal((12, 4))
    G[1::3] = 1e120 * G[1]
    found = iterates(declare("space"), G, "full", eps)
    np.testing.assert_allclose(found, exact_iterates(G, "full", eps), atol=1e-11, rtol=0)


def test_repeated_singular_values():
    G = np.vstack([np.eye(4), [1, 2, 0, -1], [1, 1, 1, 1]])
    found = iterates(declare("space"), G, "full", 0)
    np.testing.assert_allclose(found, exact_iterates(G, "full", 0), atol=1e-13, rtol=0)


@METRICS
def test_a_metric_that_overflows_is_refused(metric):
    opt, g = ca.AdaGrad(declare("space"), 1, metric), np.array([1.2e308, 0, 1e307, 0])
    opt.step(g)
    x, H = opt.step(g), opt.H
    with pytest.raises(ca.InputError, match="metric overflows"):
        opt.step(g)
    assert (opt.t, opt.x.tolist(), opt.H.tolist()) == (2, x.tolist(), H.tolist())


def test_a_slope_that_underflows():
    """The second gradient is e^-720 times its row, and still takes a full step in a new entry."""
    x, stream = cp.Variable(3), ca.losses.Logistic([[1, 0, 0], [720, 1, 0], [0, 1, 1]], [1, 1, 1])
    trace = ca.run(ca.AdaGrad(ca.ConvexSet(x, [cp.norm(x) <= 1]), 1, eps=0), stream)
    # The third point grazes the ball, and so moves as the root of the radius's rounding.
    np.testing.assert_allclose(trace.iterates, [[0, 0, 0], [1, 0, 0], [1, 0, 0]], atol=5e-8)


@pytest.mark.parametrize("scale", [1e-310, 1e-200, 1e200, 1e308])
@pytest.mark.parametrize("rank", [0, 2, 4], ids=["weights", "singular", "definite"])
@pytest.mark.parametrize("name", SETS)
def test_a_projection_does_not_depend_on_the_scale_of_the_metric(name, rank, scale):
    rng, K = np.random.default_rng(0), declare(name)
    root, y = 2 + rng.standard_normal((rank, 4)), 3 * rng.standard_normal(4)
    H = root.T @ root if rank else rng.uniform(0.1, 1, 4)
    H /= H.max()
    np.testing.assert_allclose(K.project(y, scale * H), K.project(y, H), atol=1e-8, rtol=0)


def test_multipliers_are_refused_under_a_matrix_whose_eigenvalues_overflow():
    with pytest.raises(ca.InputError, match="overflow"):
        declare("box").explain(np.ones(4), 1e308 * (np.eye(4) / 2 + 0.5))


@METRICS
def test_a_run_whose_regret_bound_overflows(metric):
    K, G = declare("simplex"), np.random.default_rng(0).standard_normal((60, 4))
    huge, plain = (ca.run(ca.AdaGrad(K, 0.3, metric), G * scale) for scale in (1e307, 1))
    np.testing.assert_allclose(huge.iterates, plain.iterates, atol=1e-8, rtol=0)
