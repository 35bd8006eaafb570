"""Complex and Hermitian variables, against closed forms and constructed answers."""

import pickle

import cvxpy as cp
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.linalg import logm

import cvx_adagrad as ca
from cvx_adagrad.losses import Expression, Function, Linear, Squared

matplotlib.use("agg")


def close(a, b, tol=1e-9):
    np.testing.assert_allclose(a, b, rtol=0, atol=tol)


def normal(rng, *shape):
    return rng.normal(size=shape) + 1j * rng.normal(size=shape)


def hermitian(M):
    return (M + M.conj().mT) / 2


def states(n, solver=None):
    rho = cp.Variable((n, n), hermitian=True, name="rho")
    return ca.ConvexSet(rho, [rho >> 0, cp.trace(rho) == 1], solver)


def nearest_state(Y):
    values, vectors = np.linalg.eigh(hermitian(Y))
    shift = ((values[::-1].cumsum() - 1) / np.arange(1, len(Y) + 1)).max()
    return vectors * (values - shift).clip(0) @ vectors.conj().T


def metric_and_point(rng, kind, x, normal_direction):
    """H, and the y for which H (y - x) is the given direction."""
    if kind == "weights":
        H = 10 ** rng.uniform(-1.5, 1.5, x.shape)
        return H, x + normal_direction / H
    if kind == "hermitian":
        H = (root := normal(rng, x.size, 2 * x.size)) @ root.conj().T / x.size
        return H, x + np.linalg.solve(H, normal_direction.ravel()).reshape(x.shape)
    H = (root := rng.normal(size=(2 * x.size, 4 * x.size))) @ root.T / x.size
    move = np.linalg.solve(H, normal_direction.ravel().view(float))
    return H, x + move.view(complex).reshape(x.shape)


@pytest.mark.parametrize("n", [1, 2, 3, 5, 8, 16])
def test_density_matrices_match_the_closed_form(n):
    K, rng = states(n), np.random.default_rng(n)
    for scale in (0.01, 0.3, 1, 100):
        Y = scale * normal(rng, n, n)
        close(K.project(Y), nearest_state(Y))
    assert nearest_state(Y) in K and Y not in K
    assert K.support(Y) == pytest.approx(np.linalg.eigvalsh(hermitian(Y))[-1])


def test_multipliers_extents_and_a_named_solver():
    K, Y = states(3), hermitian(normal(np.random.default_rng(0), 3, 3))
    result = K.explain(Y)
    Z, shift = result.multipliers
    close(result.x - Y, Z - shift * np.eye(3))
    assert result.binding == [True, True] and np.isrealobj(shift)
    off = (0.5 + 0.5j) * (1 - np.eye(3))
    close(K.bounding_box(), [-off, off + np.eye(3)], 1e-7)
    close(states(3, "CLARABEL").project(Y), result.x, 1e-6)


@pytest.mark.parametrize("kind", ["weights", "hermitian", "real"])
@pytest.mark.parametrize(("n", "rank"), [(2, 1), (4, 1), (4, 3), (6, 2)])
def test_constructed_states(n, rank, kind):
    rng = np.random.default_rng(n + rank)
    U, weights = np.linalg.qr(normal(rng, n, n))[0], rng.uniform(0.1, 1, n)
    x = U[:, :rank] * weights[:rank] @ U[:, :rank].conj().T / weights[:rank].sum()
    Z, skew = U[:, rank:] * weights[rank:] @ U[:, rank:].conj().T, 1j * hermitian(normal(rng, n, n))
    H, y = metric_and_point(rng, kind, x, 0.7 * np.eye(n) - Z + skew)
    close(states(n).project(y, H), x)


@pytest.mark.parametrize("kind", ["weights", "hermitian", "real"])
@pytest.mark.parametrize(("d", "kraus"), [(2, 1), (2, 2), (3, 2), (3, 5)])
def test_constructed_channels(d, kraus, kind):
    rng, J = np.random.default_rng(d + kraus), cp.Variable((d * d, d * d), hermitian=True)
    K = ca.ConvexSet(J, [J >> 0, cp.partial_trace(J, (d, d), 1) == np.eye(d)])
    isometry = np.linalg.qr(normal(rng, kraus * d, d))[0]
    factor = isometry.reshape(kraus, d, d).transpose(2, 1, 0).reshape(d * d, kraus)
    x, null = factor @ factor.conj().T, np.linalg.svd(factor)[0][:, kraus:]
    Z = null * rng.uniform(0.1, 1, null.shape[1]) @ null.conj().T
    H, y = metric_and_point(rng, kind, x, np.kron(hermitian(normal(rng, d, d)), np.eye(d)) - Z)
    close(K.project(y, H), x)


Y = normal(np.random.default_rng(1), 3, 3)
VALUES, VECTORS = np.linalg.eigh(hermitian(Y))
U, SINGULAR, V = np.linalg.svd(Y)


def spectral(values):
    return VECTORS * values @ VECTORS.conj().T


@pytest.mark.parametrize(
    ("attributes", "constraints", "expected"),
    [
        ("complex", lambda X: [], Y),
        ("imag", lambda X: [], 1j * Y.imag),
        ("imag", lambda X: [1j * X <= 0], 1j * Y.imag.clip(0)),
        ("imag", lambda X: [1j * X == -1], 1j * np.ones((3, 3))),
        ("hermitian", lambda X: [], hermitian(Y)),
        ("complex symmetric", lambda X: [], (Y + Y.T) / 2),
        ("complex diag", lambda X: [], np.diag(Y.diagonal())),
        ("complex PSD", lambda X: [], spectral(VALUES.clip(0))),
        ("complex NSD", lambda X: [], spectral(VALUES.clip(None, 0))),
        ("complex", lambda X: [X == X.H, X >> 0], spectral(VALUES.clip(0))),
        ("complex", lambda X: [cp.abs(X) <= 1], Y / abs(Y).clip(1)),
        ("complex", lambda X: [cp.norm(X, "fro") <= 1], Y / np.linalg.norm(Y)),
        ("complex", lambda X: [cp.sum_squares(X) <= 1], Y / np.linalg.norm(Y)),
        ("complex", lambda X: [cp.sigma_max(X) <= 1], U * SINGULAR.clip(0, 1) @ V),
        ("complex", lambda X: [cp.real(X) >= 0], Y.real.clip(0) + 1j * Y.imag),
        ("complex", lambda X: [cp.sum(X) == 9j], Y - Y.mean() + 1j),
        ("hermitian", lambda X: [cp.lambda_max(X) <= 0.1], spectral(VALUES.clip(None, 0.1))),
        ("hermitian", lambda X: [cp.trace(X) >= 9], spectral(VALUES - VALUES.mean() + 3)),
        ("hermitian", lambda X: [cp.diag(X) == 1], hermitian(Y) * (1 - np.eye(3)) + np.eye(3)),
    ],
)
def test_attributes_and_atoms(attributes, constraints, expected):
    X = cp.Variable((3, 3), **dict.fromkeys(attributes.split(), True))
    K = ca.ConvexSet(X, constraints(X))
    result = K.explain(Y)
    close(result.x, expected)
    assert [np.size(z) for z in result.multipliers] == [c.size for c in K.constraints]


def test_complex_auxiliary_variables_and_parameters():
    x, z, centre = cp.Variable(2), cp.Variable(complex=True), cp.Parameter(complex=True)
    lifted = ca.ConvexSet(x, [z == x[0] + 1j * x[1], cp.abs(z - centre) <= 1])
    disc = ca.ConvexSet(z, [cp.abs(z - centre) <= 1])
    for centre.value in (1j, 2 - 1j):
        y = centre.value + 3 + 4j
        close(disc.project(y), centre.value + 0.6 + 0.8j)
        close(lifted.project([y.real, y.imag]) @ [1, 1j], centre.value + 0.6 + 0.8j)


def test_a_hermitian_metric_over_real_and_complex_entries():
    rng, z, t = np.random.default_rng(0), cp.Variable(2, complex=True), cp.Variable()
    K = ca.ConvexSet({"t": t, "z": z}, [cp.norm(z) <= t])
    root, y = normal(rng, 3, 3), normal(rng, 2)
    x = K.project({"z": y, "t": -0.1}, root.conj().T @ root)
    objective = cp.sum_squares(root @ cp.hstack([t + 0.1, z - y]))
    cp.Problem(cp.Minimize(objective), K.constraints).solve(cp.CLARABEL)
    close([x["t"], *x["z"]], [t.value, *z.value], 1e-4)
    assert (x["t"].dtype, x["z"].dtype) == (float, complex)


def test_bad_metrics_and_declarations():
    K, y = ca.ConvexSet(cp.Variable(2, complex=True)), np.array([1j, 2])
    close(K.project(y, np.ones_like(y)), y)
    for H, message in [
        ([1j, 1], "must be real"),
        ([1, -1], "negative"),
        ([[2, 1j], [1j, 2]], "must be Hermitian"),
        ([[1, 2j], [-2j, 1]], "positive semidefinite"),
        (np.eye(3), r"shape \(3, 3\)"),
    ]:
        with pytest.raises(ca.InputError, match=message):
            K.project(y, H)
    with pytest.raises(ca.InputError, match="must be finite"):
        K.project([complex(0, np.nan), 1])
    with pytest.raises(ca.InputError, match="no sign or bounds"):
        ca.ConvexSet(cp.Variable((2, 2), hermitian=True, nonneg=True))


def test_diagonal_adagrad_keeps_one_weight_an_entry(tmp_path):
    G, z = normal(np.random.default_rng(0), 20, 3), cp.Variable(3, complex=True)
    K, x = ca.ConvexSet(z, [cp.abs(z) <= 1]), np.zeros(3)
    opt, eps = ca.AdaGrad(K, 0.7), 1e-4 * abs(G[0]).max()
    for t, g in enumerate(G):
        H = np.sqrt(eps**2 + (abs(G[: t + 1]) ** 2).sum(axis=0))
        x = (y := x - 0.7 * g / H) / abs(y).clip(1)
        close(opt.step(g), x)
        close(opt.H, H)
        opt.save(tmp_path / "run")
        opt = (
            pickle.loads(pickle.dumps(opt)) if t % 9 == 0 else ca.AdaGrad.load(tmp_path / "run", K)
        )
    series = [pd.Series(g, list("pqr"))[:: 1 if t == 0 else -1] for t, g in enumerate(G)]
    function = Function(lambda t, x: (np.vdot(G[t], x).real, G[t]), 20)
    for source in (G, list(G), series, function, *map(Linear, (G, sp.csr_array(G), series))):
        trace = ca.run(ca.AdaGrad(K, 0.7), source)
        close(trace.learner.x, x)
        close(trace.gradients, G)
    close(trace.hindsight().x, -G.sum(axis=0) / abs(G.sum(axis=0)), 1e-6)
    close(trace.to_frame()[list("pqr")], trace.iterates)
    close(trace.regret(trace.labelled()[::-1]), trace.regret())
    assert trace.regret() <= trace.regret_bound() and trace.to_frame()["loss"].dtype == float


def test_sparse_gradients_on_a_box_weigh_both_parts_alike():
    z = cp.Variable(2, complex=True)
    opt = ca.AdaGrad(ca.ConvexSet(z), 1, eps=0)
    ca.run(opt, Linear(sp.csr_array([[3, 0], [4j, 0]])))
    close([opt.x, opt.H], [[-1 - 0.8j, 0], [5, 0]])


def test_full_adagrad_is_that_of_the_real_space():
    G, z, x = normal(np.random.default_rng(0), 20, 3), cp.Variable(3, complex=True), cp.Variable(6)
    K, twin = ca.ConvexSet(z, [cp.norm(z) <= 1]), ca.ConvexSet(x, [cp.norm(x) <= 1])
    ours, theirs = ca.AdaGrad(K, 0.7, "full", 0.1), ca.AdaGrad(twin, 0.7, "full", 0.1)
    for g in G:
        close(ours.step(g).view(float), theirs.step(g.view(float)))
    close(K.project(G[0], ours.H).view(float), twin.project(G[0].view(float), theirs.H))


@pytest.mark.parametrize(
    ("loss", "gradient"),
    [
        (lambda X: cp.real(cp.trace(Y @ X)), lambda X: Y.conj().T),
        (lambda X: cp.imag(cp.vdot(Y, X)), lambda X: 1j * Y),
        (lambda X: cp.trace(X), lambda X: np.eye(3)),
        (lambda X: cp.sum_squares(Y @ X - 1j), lambda X: 2 * Y.conj().T @ (Y @ X - 1j)),
        (lambda X: cp.sum(cp.abs(X - Y)), lambda X: (X - Y) / abs(X - Y)),
        (lambda X: -cp.log_det(X), lambda X: -np.linalg.inv(X)),
        (lambda X: -cp.von_neumann_entr(X), lambda X: logm(X) + np.eye(3)),
    ],
)
def test_gradients_of_expressions(loss, gradient):
    K, start = states(3), spectral([0.2, 0.3, 0.5])
    trace = ca.run(ca.AdaGrad(K, 0.01, x0=start), Expression(loss(K.variable), rounds=1))
    close(trace.gradients[0], gradient(start))


@pytest.mark.parametrize("metric", ["diagonal", "full"])
def test_a_state_is_learned_from_measurements(metric):
    rng, K, E, p = (
        np.random.default_rng(0),
        states(2),
        cp.Parameter((2, 2), hermitian=True),
        cp.Parameter(),
    )
    effects, truth = hermitian(normal(rng, 40, 2, 2)), nearest_state(0.2 * normal(rng, 2, 2))
    outcomes = np.einsum("tij,ji->t", effects, truth).real
    written = cp.square(cp.real(cp.trace(E @ K.variable)) - p) / 2
    streams = Squared(effects, outcomes), Expression(written, {E: effects, p: outcomes})
    model, expression = (ca.run(ca.AdaGrad(K, 0.2, metric, 0.01), stream) for stream in streams)
    close(model.iterates, expression.iterates)
    close([model.hindsight().x, expression.hindsight().x], [truth] * 2, 1e-6)


def test_regularizers():
    G, z = normal(np.random.default_rng(0), 9, 4), cp.Variable(4, complex=True)
    opt = ca.AdaGrad(ca.ConvexSet(z), 1, eps=1, regularizer=0.5 * cp.norm1(z) + cp.sum_squares(z))
    trace, H = ca.run(opt, Linear(G)), np.hypot(1, abs(G[0]))
    close(trace.iterates[1], -G[0] * (1 - 0.5 / abs(G[0])).clip(0) / (H + 2))
    mean = G.mean(axis=0)
    close(trace.hindsight().x, -mean * (1 - 0.5 / abs(mean)).clip(0) / 2, 1e-6)


def test_plots_draw_both_parts():
    z = cp.Variable(complex=True, name="z")
    K = ca.ConvexSet(z, [cp.abs(z) <= 1])
    trace = ca.run(ca.AdaGrad(K, 0.5), normal(np.random.default_rng(0), 9))
    assert ca.plots.path(trace).get_ylabel() == "Im z"
    close(ca.plots.iterates(trace).lines[1].get_ydata(), trace.iterates.imag)
    plt.close("all")
