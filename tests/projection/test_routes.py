"""Each specialised route is chosen when it should be, and agrees with the general one."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import cvx_adagrad as ca
from cvx_adagrad.metrics import as_metric

D = 5
x = cp.Variable(D)
w, c = np.array([1.0, 2.0, 0.5, 3.0, 1.5]), np.array([0.1, -0.2, 0.0, 0.3, 0.2])
L = np.random.default_rng(0).normal(size=(D, D))
S = [x >= 0, cp.sum(x) == 1]

SPELLINGS = {
    "box": [
        [x >= -1, x <= w],
        [cp.abs(x - c) <= w],
        [cp.norm_inf(x) <= 1],
        [cp.max(x) <= 1, cp.min(x) >= 0, x[0] == 0.5],
        [x[1:] >= 0],
    ],
    "simplex": [
        S,
        [-3 * x <= 0, cp.mean(x) == 0.2, x <= 1],
        [x >= c, cp.sum(x) <= 1],
        [x >= c, cp.sum(x) >= 1, cp.sum(x) <= 2],
        [x >= 0, cp.sum(x) >= 1, 2 * cp.sum(x) <= 2],
    ],
    "box and row": [
        [*S, x <= 0.3],
        [*S, x <= 0.2],
        [x >= 0, w @ x == 1],
        [c @ x <= 0.1],
        [cp.abs(x) <= 1, c @ x >= 0.3],
        [x[:2] >= 0, x[3] <= 1, (w - 1.5) @ x == 1],
    ],
    "l1 ball": [
        [cp.norm1(x) <= 1],
        [w @ cp.abs(x - c) <= 1],
        [cp.norm(cp.multiply(w, x), 1) + 1 <= 2, x <= 7],
        [cp.norm1(x[1:]) <= 1, cp.abs(x[0]) <= 0.3],
        [cp.norm1(x - c) <= 0],
    ],
    "l1 ball and box": [[cp.norm1(x) <= 1, x >= 0], [cp.norm1(x - c) <= 1, x <= 0.1]],
    "ball": [
        [cp.norm(x) <= 1],
        [cp.sum_squares(x - c) <= 2],
        [cp.sum(cp.square(x)) <= 1],
        [cp.quad_form(x, np.diag(w)) <= 1],
        [cp.SOC(1, 2 * x[::-1] - c)],
        [cp.norm(x[1:]) <= 1, cp.abs(x[0]) <= 0.3],
    ],
    # The rest have no closed form, though many look like one of the above.
    None: [
        [*S, c @ x <= 0.05],
        [L @ x <= w, cp.abs(x) <= 1],
        [*S, cp.norm1(x - 0.2) <= 0.5],
        [cp.sum(x) == 1, cp.norm1(x) <= 1.6],
        [cp.norm(L @ x - c) <= 1],
        [cp.norm(x) <= 1, x >= 0],
        [cp.sum_squares(x) + w @ x <= 1],
        [cp.norm(x) <= 1, cp.sum_squares(x - c) <= 1, cp.sum_squares(x[:2]) <= 0.5 + x[4]],
        [*S, cp.sum_squares(L[:2] @ (x - 0.2)) <= 0.1],
        [cp.sum_squares(x[:3]) + cp.sum_squares(x[2:] - 0.1) <= 1],
        [*S, cp.sum(cp.entr(x)) >= 1.3],
        [*S, x <= 0.35, cp.sum(cp.rel_entr(x, w / 8)) <= 0.2],
        [w @ cp.kl_div(2 * x, w) <= 1],
        [cp.log_sum_exp(x) <= 2, x >= -1],
        [*S, cp.log_sum_exp(L @ x - c) <= 1.7],
        [w @ cp.exp(2 * x[::-1] + c) <= 9, x >= -1],
        [cp.pnorm(x, 2.5) <= 1],
        [*S, cp.pnorm(L @ (x - 0.2), 4) <= 0.3],
        [w @ cp.power(x + 0.3, 3) <= 2],
        [cp.norm1(x) <= 1 + x[0] / 2],
        [cp.norm1(L @ x) <= 1],
        [cp.norm1(x) + cp.abs(x[0] - 0.1) <= 1],
        [cp.sum(cp.maximum(x, -2 * x)) <= 1],
        [cp.sum(cp.maximum(x, 0.1 - x) + cp.pos(x)) <= 1],
        [cp.norm1(x) <= 1, cp.norm1(x - c) <= 1],
        [cp.sum(cp.square(cp.pos(x))) <= 1, x >= -1],
        [*S, cp.norm1(x - 0.2) <= 0.6, cp.norm(L @ (x - 0.2)) <= 0.4],
        [cp.sum(cp.huber(x, 0.3)) <= 1],
        [cp.norm1(x) + cp.sum_squares(x) <= 1],
        [cp.norm(x) <= 1 + x[0] / 2],
        [cp.norm(x[:2]) + cp.norm(x[2:]) <= 1],
        [cp.pnorm(x, 1.5) <= 1],
        [cp.pnorm(x, 3) <= 1 + x[0] / 2],
        [cp.sum(x[:2] ** 4) + cp.sum(cp.power(x[2:], 3)) <= 1],
        [cp.sum(cp.exp(x)) <= 6 + x[0], x >= -1],
        [cp.quad_over_lin(x, 1 + x[0] / 2) <= 1],
        [cp.square(cp.sum_squares(x)) + cp.sum_squares(x - c) <= 1],
        [*S, cp.sum(cp.entr(x[1:])) >= 1],
        [*S, cp.sum(cp.entr(x + 0.1)) >= 1.5],
    ],
}
CASES = [(route, spelling) for route, spellings in SPELLINGS.items() for spelling in spellings]
every_spelling = pytest.mark.parametrize(("route", "constraints"), CASES)


def random_metrics(rng, singular):
    B = rng.normal(size=(D, D))
    yield None
    yield 10 ** rng.uniform(-3, 0, D)
    yield B @ B.T + 0.1 * np.eye(D)
    if singular:
        yield rng.random(D) * (rng.random(D) < 0.6)
        yield B[:, :2] @ B[:, :2].T


def generally(K, y, H):
    return K._geometry.project(y, as_metric(H, K.shape), general=True)


@every_spelling
def test_the_shape_is_recognised_however_it_is_spelled(route, constraints):
    routes = ca.ConvexSet(x, constraints)._geometry.methods
    assert (routes[0].name if routes else None) == route


@every_spelling
def test_a_warm_projection_agrees_with_a_cold_one_by_the_general_route(route, constraints):
    rng, K = np.random.default_rng(1), ca.ConvexSet(x, constraints)
    singular = K.is_bounded() or not K._geometry.form.cones.curved
    for spread in (0.1, 0.5, 3):
        for H in random_metrics(rng, singular):
            y = 0.2 + spread * rng.normal(size=D)
            result = K.explain(y, H)
            assert_allclose(result.x, generally(K, y, H), atol=1e-9)
            if route and np.ndim(H) < 2:
                assert result.route == route


@pytest.mark.parametrize(
    "constraints", [spelling for _, spelling in CASES if ca.ConvexSet(x, spelling)._geometry.kernel]
)
def test_closed_form_extents_agree_with_the_general_route(constraints):
    K, plain = ca.ConvexSet(x, constraints), ca.ConvexSet(x, constraints)
    plain._geometry.kernel = None
    assert_allclose(K.bounding_box(), plain.bounding_box(), atol=1e-9)
    for direction in (*L, *-abs(L), c, -c, w - 1.5, np.ones(D)):
        assert K.support(direction) == pytest.approx(plain.support(direction), abs=1e-9)


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("count", [3, 40, 300])
def test_dense_rows_meet_a_constructed_answer(count, full):
    rng, v = np.random.default_rng(2), cp.Variable(90)
    A, B, p = (
        rng.normal(size=(count, 90)),
        rng.normal(size=(90, 120)),
        rng.normal(size=90).clip(-1, 1),
    )
    H, tight = B @ B.T if full else np.diag(rng.uniform(0.01, 1, 90)), np.arange(count) < 15
    K = ca.ConvexSet(
        v, [cp.abs(v) <= 1, A @ v <= A @ p + ~tight, cp.norm(B.T @ v) <= np.linalg.norm(p @ B)]
    )
    normal = (tight * rng.random(count)) @ A + np.trunc(p) * rng.random(90) + B @ (p @ B) / 100
    result = K.explain(p + np.linalg.solve(H, normal), H)
    assert result.route == "newton"
    assert_allclose(result.x, p, atol=1e-10)


@pytest.mark.parametrize("spread", [0.3, 30])
@pytest.mark.parametrize("pattern", ["random", "chain"])
def test_a_large_sparse_polytope_meets_a_constructed_answer(pattern, spread):
    rng, d = np.random.default_rng(3), 3000
    if pattern == "random":
        A = sp.random_array((d // 10, d), density=0.004, rng=rng, format="csr")
    else:
        A = sp.diags_array([1.0, -1.0], offsets=[0, 1], shape=(d - 1, d), format="csr")
    m = A.shape[0]
    p, tight, equal = rng.uniform(-1.3, 1.3, d).clip(-1, 1), rng.random(m) < 0.9, np.arange(m) < 20
    multipliers = np.where(equal, rng.normal(size=m), tight * rng.random(m))
    b, v = A @ p + ~(tight | equal), cp.Variable(d)
    K = ca.ConvexSet(v, [cp.abs(v) <= 1, A[equal] @ v == b[equal], A[~equal] @ v <= b[~equal]])
    weights = 10 ** rng.uniform(-2, 0, d)
    normal = multipliers @ A + np.trunc(p) * rng.random(d)
    result = K.explain(p + spread * normal / weights / 10, weights)
    assert result.route == ("dual newton" if pattern == "random" else "newton")
    assert_allclose(result.x, p, atol=1e-9)


def test_a_long_simplex_meets_a_constructed_answer():
    rng, v = np.random.default_rng(4), cp.Variable(20_000)
    p, weights = rng.random(v.size) * (rng.random(v.size) < 0.3), rng.uniform(0.1, 1, v.size)
    K = ca.ConvexSet(v, [v >= 0, cp.sum(v) == p.sum()])
    assert_allclose(
        K.project(p + (2 - rng.random(v.size) * (p == 0)) / weights, weights), p, atol=1e-12
    )
