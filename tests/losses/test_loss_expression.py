"""`Expression`, against CVXPY's own values and the definition of a subgradient."""

import copy
import pickle
import warnings

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import cvx_adagrad as ca
from cvx_adagrad.losses import Expression

rng = np.random.default_rng(0)
M, C = rng.integers(-2, 3, (3, 4)).astype(float), rng.integers(-2, 3, (2, 3)).astype(float)
W, BATCH = np.arange(1.0, 7).reshape(2, 3), rng.standard_normal((5, 3, 4))


def gram(X):
    return X[:, :2] + X[:, :2].T


# Functions of a (2, 3) matrix.
EVERYWHERE = {
    "abs": lambda X: cp.sum(cp.abs(X - C)),
    "pos": lambda X: cp.sum(cp.pos(X @ M)),
    "neg": lambda X: cp.sum(cp.neg(C.T @ X)),
    "maximum": lambda X: cp.sum(cp.maximum(X[0], X, -1)),
    "minimum": lambda X: -cp.sum(cp.minimum(X[:, :1], X)),
    "max": lambda X: cp.max(X) - cp.min(X[0]),
    "max by axis": lambda X: cp.max(X, axis=0) @ W[0] + cp.sum(cp.max(X, axis=1, keepdims=True)),
    "norms": lambda X: cp.norm1(X) + cp.norm_inf(X[0] @ M) + cp.norm(X, "fro") + cp.pnorm(X, 3),
    "norms by axis": lambda X: (cp.norm(X, 2, axis=0) + cp.norm_inf(X, axis=0)) @ W[1],
    "norm of pos": lambda X: cp.norm(cp.pos(X[0] - 1)) + cp.norm_inf(cp.neg(X[1])),
    "squares": lambda X: cp.sum_squares(X @ M[:, 0] - 1) + cp.sum(X**4) / 3 + cp.square(X[0, 1]),
    "squares by axis": lambda X: cp.sum_squares(X, axis=1) @ W[:, 0],
    "quad_form": lambda X: cp.quad_form(X[0], M @ M.T),
    "huber": lambda X: cp.sum(cp.huber(X, 0.5)),
    "exp": lambda X: cp.sum(cp.exp(X) + cp.logistic(cp.multiply(W, X))),
    "log_sum_exp": lambda X: cp.log_sum_exp(X) + cp.log_sum_exp(X, axis=1) @ W[:, 1],
    "sum_largest": lambda X: cp.sum_largest(X, 2.5) - cp.sum_smallest(X[0], 2),
    "sum_largest by axis": lambda X: cp.sum_largest(X, 2, axis=1) @ W[:, 0],
    "tv": lambda X: cp.tv(X) + cp.tv(X[0]),
    "singular values": lambda X: cp.sigma_max(X) + cp.normNuc(X - C),
    "eigenvalues": lambda X: cp.lambda_max(gram(X)) - cp.lambda_min(gram(X)),
    "lambda_sum_largest": lambda X: cp.lambda_sum_largest(X.T @ C + C.T @ X, 2),
    "stacks": lambda X: cp.norm1(cp.vstack([X, cp.hstack([X[1, ::-1][:2], 1])]) @ M),
    "reshapes": lambda X: cp.norm1(cp.reshape(X, (3, 2), "F") - cp.reshape(X, (3, 2), "C") / 2),
    "cumsum": lambda X: cp.norm1(cp.cumsum(X, axis=1) - C) + cp.norm1(cp.diff(X)),
    "diagonals": lambda X: cp.abs(cp.trace(X @ C.T)) + cp.norm1(cp.diag(X[0]) @ M),
    "kron": lambda X: cp.norm1(cp.kron(C, X) - 1) + cp.norm1(cp.convolve(M[0], X[1])),
    "fancy index": lambda X: cp.norm1(X[[0, 0, 1], [1, 1, 2]] - 1) + cp.sum(X[C > 0]),
    "sparse constant": lambda X: cp.norm1(X @ sp.csr_array(M)) + cp.std(X) + cp.ptp(X),
    "three axes": lambda X: cp.norm1(cp.reshape(X, (2, 1, 3), "C") @ M - 1),
    "batches": lambda X: cp.norm1(X[0] @ BATCH - 1) + cp.norm1(X @ BATCH - BATCH[:, 0, :1, None]),
    "batches on the left": lambda X: cp.norm1(BATCH.mT @ X[0] - 1) + cp.norm1(BATCH.mT @ X.T),
    "dotsort": lambda X: cp.dotsort(X[0], [1, 2]) + cp.dotsort(cp.abs(X[1]), [3, 1]),
    "cummax": lambda X: cp.sum(cp.cummax(X, axis=1)),
    "matrix_frac": lambda X: cp.matrix_frac(X[0], M @ M.T + np.eye(3)),
}
POSITIVE = {
    "logs": lambda X: -cp.sum(cp.log(X) + cp.log1p(X) + cp.entr(X)),
    "powers": lambda X: cp.sum(cp.inv_pos(X) - cp.sqrt(X) + X**1.5 + X**3),
    "divergences": lambda X: cp.sum(cp.kl_div(X[0], X[1]) + cp.rel_entr(X[1], X[0, 0])),
    "quad_over_lin": lambda X: cp.quad_over_lin(X[0], X[1, 0]),
    "concave norms": lambda X: -cp.pnorm(X, 0.5) - cp.harmonic_mean(X[0]),
    "log_det": lambda X: -cp.log_det(gram(X) + 20 * np.eye(2)),
    "geo_mean": lambda X: -cp.geo_mean(X[0]) - cp.geo_mean(cp.minimum(X[1], 2)),
    "tr_inv": lambda X: cp.tr_inv(gram(X) + 20 * np.eye(2)),
    "von_neumann_entr": lambda X: -cp.von_neumann_entr(cp.symmetric_wrap(gram(X) + 20 * np.eye(2))),
    "xexp": lambda X: cp.sum(cp.xexp(cp.abs(X))),
}


def observed(expression, point, data=None):
    """The loss and the gradient in a run of one round from `point`."""
    K = ca.ConvexSet(expression.variables()[0])
    trace = ca.run(ca.AdaGrad(K, 1.0, x0=point), Expression(expression, data, rounds=1))
    return trace.total_loss, trace.gradients[0]


@pytest.mark.parametrize("name", EVERYWHERE | POSITIVE)
def test_subgradients_at_smooth_points_and_kinks(name):
    X, rng = cp.Variable((2, 3)), np.random.default_rng(1)
    with warnings.catch_warnings(action="ignore"):  # CVXPY's, about its own spelling
        f = (EVERYWHERE | POSITIVE)[name](X)
    points = [rng.uniform(-1, 1, (2, 3)), rng.integers(-1, 2, (2, 3)), np.zeros((2, 3)), C]
    for point in points:
        point = abs(point) + 1.0 if name in POSITIVE else point * 1.0
        X.value = None
        loss, g = observed(f, point)
        assert X.value is None
        X.value = point
        assert loss == pytest.approx(f.value, abs=1e-12)
        for length in np.repeat([1e-5, 0.3], 20):
            move = length * rng.uniform(-1, 1, (2, 3))
            X.value = point + move
            assert f.value >= loss + np.vdot(g, move) - 1e-7 * length


@pytest.mark.parametrize(
    ("f", "point", "expected"),
    [
        (cp.norm_inf, [1, -3, 2], [0, -1, 0]),
        (cp.norm1, [0, -3, 0], [0, -1, 0]),
        (cp.norm2, [0, 0, 0], [0, 0, 0]),
        (lambda x: cp.pos(1 - cp.sum(x)), [1, 1, 1], [0, 0, 0]),
        (lambda x: cp.pos(1 - cp.sum(x)), [1, 0, 0], [0, 0, 0]),
        (lambda x: cp.dotsort(x, [2]), [1, 5, 2], [0, 2, 0]),
        (lambda x: cp.dotsort(x, [2e-12]), [1, 5, 2], [0, 2e-12, 0]),
        (lambda x: -cp.geo_mean(x), [1e8, 1e8, 1e8], [-1 / 3, -1 / 3, -1 / 3]),
        (lambda x: -cp.geo_mean(x), [1e-12, 1, 1e12], [-1e12 / 3, -1 / 3, -1e-12 / 3]),
        (lambda x: -cp.geo_mean(x, [1, 0, 3]), [0, -1, 0], [-0.25, 0, -0.75]),
        (lambda x: cp.tr_inv(cp.diag(x)), [1e3, 2e3, 1e3], [-1e-6, -0.25e-6, -1e-6]),
        (lambda x: cp.matrix_frac(x, np.eye(3)), [0, 0, 0], [0, 0, 0]),
        (lambda x: cp.dotsort(cp.pos(x), [2]), [-1, -5, -2], [0, 0, 0]),
        (lambda x: cp.lambda_max(cp.diag(x)), [1, 5, 2], [0, 1, 0]),
        (lambda x: cp.abs(1e-30 * x[0] + x[1]), [1, 1, 1], [1e-30, 1, 0]),
        (lambda x: cp.matrix_frac(x, np.diag([1, 2, 4.0])), [0, 1, 0], [0, 1, 0]),
    ],
)
def test_zeros_are_exact(f, point, expected):
    np.testing.assert_allclose(observed(f(cp.Variable(3)), point)[1], expected, rtol=1e-9, atol=0)


@pytest.mark.parametrize(
    ("f", "point"),
    [
        (lambda x: -cp.log(x[0]), [0, 1]),
        (lambda x: -cp.log(x[0]), [-1, 1]),
        (lambda x: cp.inv_pos(x[0]), [-1, 1]),
        (lambda x: x[0] ** 3, [-1, 1]),
        (lambda x: -cp.sqrt(x[0]), [0, 1]),
        (lambda x: -cp.sum(cp.entr(x)), [0, 1]),
        (lambda x: cp.quad_over_lin(x[0], x[1]), [1, -1]),
        (lambda x: -cp.geo_mean(x), [-1, -1]),
        (lambda x: -cp.geo_mean(x), [0, 1]),
        (lambda x: -cp.log_det(cp.diag(x)), [-1, -1]),
        (lambda x: cp.exp(x[0]), [1e4, 1]),
    ],
)
def test_outside_the_domain_or_without_a_subgradient(f, point):
    with pytest.raises(ca.InputError, match="undefined in round 1"):
        observed(f(cp.Variable(2)), point)


@pytest.mark.parametrize("form", [np.array, pd.DataFrame, sp.csr_array])
@pytest.mark.parametrize("name", ["Squared", "Logistic", "Hinge"])
def test_agrees_with_the_built_in_streams(name, form):
    rng = np.random.default_rng(2)
    A, y = rng.standard_normal((25, 3)), rng.choice([-1.0, 1.0], 25)
    x, a, b = cp.Variable(3), cp.Parameter(3, value=[7, 8, 9]), cp.Parameter()
    K = ca.ConvexSet(x, [cp.norm(x) <= 0.9])
    f = {
        "Squared": cp.square(a @ x - b) / 2,
        "Logistic": cp.logistic(-b * (a @ x)),
        "Hinge": cp.pos(1 - b * (a @ x)),
    }[name]
    streams = Expression(f, {a: form(A), b: y}), getattr(ca.losses, name)(A, y)
    ours, theirs = (ca.run(ca.AdaGrad(K, 0.5), stream) for stream in streams)
    np.testing.assert_allclose(ours.iterates, theirs.iterates, atol=1e-12)
    assert ours.regret() == pytest.approx(theirs.regret(), abs=1e-8)
    assert (x.value, b.value, a.value.tolist()) == (None, None, [7, 8, 9])


def test_fed_parameters_inside_affine_atoms():
    x, a = cp.Variable(2), cp.Parameter(2)
    stream = Expression(cp.sum(cp.convolve(a, x)), {a: [[1, 2], [5, 6]]})
    assert ca.run(ca.AdaGrad(ca.ConvexSet(x), 1), stream).gradients.tolist() == [[3, 3], [11, 11]]


def test_a_threshold_takes_rows():
    x, M = cp.Variable(), cp.Parameter(nonneg=True)
    K = ca.ConvexSet(x, [x >= 5])
    trace = ca.run(ca.AdaGrad(K, 1), Expression(cp.huber(x, M), {M: [1, 2]}))
    assert (trace.total_loss, trace.gradients.ravel().tolist()) == (9 + 16, [2, 4])
    assert trace.hindsight().loss == pytest.approx(25)


def test_hindsight_with_a_support_function_and_complex_numbers():
    x, z, a = cp.Variable(2), cp.Variable(2), cp.Parameter(2)
    box, rows = cp.suppfunc(z, [cp.abs(z) <= 1]), np.array([[1.0, 0], [2, 5], [7, 1]])
    K = ca.ConvexSet(x, [cp.abs(x) <= 9])
    best = ca.run(ca.AdaGrad(K, 1), Expression(box(x - [1, 2]), rounds=2)).hindsight()
    np.testing.assert_allclose(best.x, [1, 2], atol=1e-8)
    stream = Expression(cp.sum_squares(1j * (x - a) + 1), {a: rows})
    best = ca.run(ca.AdaGrad(K, 1), stream).hindsight()
    np.testing.assert_allclose(best.x, rows.mean(axis=0), atol=1e-8)


def test_rows_inside_a_support_function_and_parameters_that_share_a_number():
    x, z, a = cp.Variable(2), cp.Variable(2), cp.Parameter(2)
    weight = cp.Parameter(id=a.id, nonneg=True, value=2.0)
    f = weight * cp.suppfunc(z, [cp.abs(z) <= 1])(x - a)
    stream = Expression(f, {a: [[1.0, 0], [2, 5], [7, 1]]})
    best = ca.run(ca.AdaGrad(ca.ConvexSet(x, [cp.abs(x) <= 9]), 1), stream).hindsight()
    np.testing.assert_allclose([*best.x, best.loss], [2, 1, 22], atol=1e-7)


def test_singular_matrices_as_rows():
    x, P = cp.Variable(3), cp.Parameter((3, 3), PSD=True)
    rows = np.einsum("it,jt->tij", M, M)
    K = ca.ConvexSet(x, [cp.sum(x) == 1, cp.abs(x) <= 9])
    trace = ca.run(ca.AdaGrad(K, 1), Expression(cp.quad_form(x, P), {P: rows}))
    best = np.linalg.solve(M @ M.T, np.ones(3))
    np.testing.assert_allclose(trace.hindsight().x, best / best.sum(), atol=1e-8)


def test_each_run_reads_a_parameter_without_rows():
    x, weight = cp.Variable(), cp.Parameter(nonneg=True)
    K, stream = ca.ConvexSet(x), Expression(weight * cp.abs(x - 1), rounds=1)
    with pytest.raises(ca.InputError, match="has no value"):
        ca.run(ca.AdaGrad(K, 1), stream)
    traces = []
    for weight.value in (2.0, 3.0):
        traces.append(ca.run(ca.AdaGrad(K, 1), stream))
    assert [trace.regret(1.0) for trace in traces] == [2, 3]


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("every", [1, 3])
def test_a_parameter_without_rows_is_followed_and_remembered(in_place, every):
    x, p = cp.Variable(3), cp.Parameter(3, value=np.zeros(3))
    targets = np.vstack([np.zeros(3), M.T, M.T[-1]])

    def move(t, point):
        if in_place:
            p.value[:] = targets[t + 1]
        else:
            p.value = targets[t + 1]

    K, seen = ca.ConvexSet(x, [cp.abs(x) <= 5]), targets[:5]
    stream = Expression(cp.sum_squares(x - p), rounds=5)
    trace = ca.run(ca.AdaGrad(K, 0.5), stream, callback=move, every=every)
    twin = ca.run(ca.AdaGrad(K, 0.5), lambda t, x: (sum((x - seen[t]) ** 2), 2 * (x - seen[t])), 5)
    p.value = np.full(3, 99.0)
    ca.run(ca.AdaGrad(K, 0.5), stream)
    for each in (trace, pickle.loads(pickle.dumps(trace)), copy.deepcopy(trace)):
        np.testing.assert_allclose(each.iterates, twin.iterates[each.rounds - 1])
        np.testing.assert_allclose(each.hindsight().x, seen.mean(0), atol=1e-7)
        assert each.regret() == pytest.approx(twin.total_loss - 5 * seen.var(0).sum())


def test_the_best_point_of_a_loss_with_kinks_counts_each_value_of_a_parameter():
    x, p, values = cp.Variable(), cp.Parameter(value=4.0), [4.0, -1.0, 2.0, 7.0, 1.0, 50.0]
    trace = ca.run(
        ca.AdaGrad(ca.ConvexSet(x, [cp.abs(x) <= 9]), 1),
        Expression(cp.abs(x - p), rounds=5),
        callback=lambda t, _: setattr(p, "value", values[t + 1]),
    )
    assert trace.hindsight()[:2] == pytest.approx((2, 11))


def test_a_threshold_is_followed_in_a_loss_and_kept_in_a_trace():
    x, threshold = cp.Variable(), cp.Parameter(nonneg=True, value=1.0)
    K = ca.ConvexSet(x, [x >= 0, x <= 1])
    trace = ca.run(
        ca.AdaGrad(K, 1),
        Expression(cp.huber(x + 10, threshold), rounds=3),
        callback=lambda t, _: setattr(threshold, "value", t + 2.0),
    )
    threshold.value = 0.5
    # 2 M |u| - M^2, at u = 10 and u = 11.
    assert trace.losses.tolist() == [19, 36, 51]
    assert trace.regret_curve(1.0).tolist() == [-2, -6, -12]
    assert trace.hindsight().loss == pytest.approx(106)
    penalised = ca.run(ca.AdaGrad(K, 1, regularizer=cp.huber(x, threshold)), ca.losses.Linear([0]))
    threshold.value = 5.0
    assert penalised.regret(10.0) == pytest.approx(-9.75)


def test_bad_declarations_are_named():
    x, a, w = cp.Variable(2), cp.Parameter(2, name="a"), cp.Parameter(nonneg=True, name="w")
    rows, K = np.ones((3, 2)), ca.ConvexSet(x, [x <= w])
    w.value = 1.0
    cases = {
        "CVXPY expression": lambda: Expression(3.0, {}),
        "scalar": lambda: Expression(x + a, {a: rows}),
        "not convex": lambda: Expression(cp.log(a @ x), {a: rows}),
        "variable alone": lambda: Expression(a @ x + cp.Variable(), {a: rows}).on(K),
        "holds none": lambda: Expression(cp.sum(a), {a: rows}),
        "must be a dict": lambda: Expression(a @ x, rows),
        "keys": lambda: Expression(a @ x, {"a": rows}),
        "w in `data` does not appear": lambda: Expression(a @ x, {a: rows, w: [1, 1, 1]}),
        r"has shape \(3,\)": lambda: Expression(a @ x, {a: rows.T}),
        "`a` gives 3, `w` gives 2": lambda: Expression(a @ x + w, {a: rows, w: [1, 1]}),
        "pass `rounds`": lambda: Expression(cp.sum(x)),
        "Row 1 of `w`.*nonnegative": lambda: Expression(w * cp.norm(x), {w: [1, -1]}),
        "also in the set": lambda: ca.run(ca.AdaGrad(K, 1), Expression(w * x[0], {w: [1]})),
        "set's variable": lambda: ca.run(ca.AdaGrad(K, 1), Expression(cp.Variable(), rounds=1)),
    }
    for message, make in cases.items():
        with pytest.raises((ca.InputError, ca.InputTypeError), match=message):
            make()


def test_a_sparse_constant_is_not_made_dense():
    x = cp.Variable(200_000)
    differences = sp.eye_array(x.size - 1, x.size, k=1) - sp.eye_array(x.size - 1, x.size)
    loss, g = observed(cp.norm1(differences @ x), np.arange(x.size))
    assert (loss, g[0], g[-1], np.count_nonzero(g)) == (x.size - 1, -1, 1, 2)
