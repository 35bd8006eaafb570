"""Softmax, batches, epochs and permutations."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.special import log_softmax, softmax

import cvx_adagrad as ca
from cvx_adagrad.losses import Expression, Function, Hinge, Logistic, LogWealth, Softmax, Squared

rng = np.random.default_rng(0)
A = rng.normal(size=(23, 4)) * (rng.random((23, 4)) < 0.7)
y, codes = rng.choice([-1.0, 1.0], 23), np.arange(23) % 3
names = np.array(["cat", "dog", "eel"])[codes]
x, W, a, b = cp.Variable(4), cp.Variable((4, 3)), cp.Parameter(4), cp.Parameter()
K, MATRICES = ca.ConvexSet(x, [cp.norm(x) <= 1]), ca.ConvexSet(W, [cp.normNuc(W) <= 2])
# Each stream, and its rows' losses in CVXPY.
STREAMS = {
    "squared": (Squared(A, y), cp.square(A @ x - y) / 2),
    "sparse": (Logistic(sp.csr_array(A), y), cp.logistic(-cp.multiply(y, A @ x))),
    "hinge": (Hinge(A, y), cp.pos(1 - cp.multiply(y, A @ x))),
    "expression": (Expression(cp.abs(a @ x - b), {a: A, b: y}), cp.abs(A @ x - y)),
    "function": (
        Function(lambda t, p: ((A[t] @ p - y[t]) ** 2, 2 * (A[t] @ p - y[t]) * A[t]), 23),
        cp.square(A @ x - y),
    ),
}


@pytest.mark.parametrize("name", STREAMS)
@pytest.mark.parametrize("regularizer", [None, 0.05 * cp.norm1(x)])
def test_batches_of_shuffled_epochs_are_means_of_rows(name, regularizer):
    stream, losses = STREAMS[name]
    order = np.random.default_rng(3).permuted(np.tile(np.arange(23), (2, 1)), axis=1).ravel()
    batches = (
        np.split(order, range(5, 46, 5))[:8]
        if name == "hinge"
        else np.split(order, range(5, 46, 5))
    )
    opt = ca.AdaGrad(K, 0.3, regularizer=regularizer)
    trace = ca.run(opt, stream.epochs(2, seed=3).batches(5), rounds=len(batches))
    for rows, p, loss, g in zip(
        batches, trace.iterates, trace.losses, trace.gradients, strict=True
    ):
        x.value = p
        assert loss == pytest.approx(losses.value[rows].mean())
        assert_allclose(g, losses.grad[x].toarray()[:, rows].mean(axis=1), atol=1e-12)
    total = sum(
        cp.mean(losses[rows]) + (0 if regularizer is None else regularizer) for rows in batches
    )
    best = cp.Problem(cp.Minimize(total), list(K.constraints)).solve(cp.CLARABEL)
    assert trace.hindsight().loss == pytest.approx(best, rel=1e-7)
    assert trace.regret() <= trace.certificate()


def test_positions_masks_and_epochs_pick_the_rounds():
    stream, p = Squared(pd.DataFrame(A, pd.date_range("2020", periods=23)), y), np.ones(4)
    values, order = stream.values(p), rng.permutation(23)
    for picked in (order, list(order), pd.Series(order), y > 0, [-1, 0, 0]):
        assert_allclose(stream[picked].values(p), values[picked])
        assert stream[picked].index.equals(stream.index[picked])
    assert_allclose(stream.epochs(2).values(p), np.tile(values, 2))
    assert_allclose(stream[order][3:9].values(p), values[order[3:9]])
    batched, passes = stream.batches(4), stream.batches(4).epochs(3, seed=0).values(p).reshape(3, 6)
    assert_allclose(np.sort(passes), np.tile(np.sort(batched.values(p)), (3, 1)))
    assert (passes[0] != passes[1]).any() and batched.index[0] == stream.index[3]
    assert_allclose(stream[pd.Series(y > 0, stream.index)[::-1]].values(p), values[y > 0])
    assert stream.epochs(1000)._rows is stream


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda s: s[[0, 23]], "has 23 rounds"),
        (lambda s: s[3], "array of positions"),
        (lambda s: s[[0.5]], "array of positions"),
        (lambda s: s.batches(0), "`size`"),
        (lambda s: s.batches(5).batches(2), "differ in size"),
        (lambda s: s.epochs(10**9), "past the limit"),
        (lambda _: Logistic(A, names), "use Softmax"),
        (lambda _: Hinge(A[:2], ["a", None]), "no label in row 1"),
        (lambda _: Hinge(A[:2], pd.array(["a", pd.NA])), "no label in row 1"),
        (lambda _: Hinge(A[:2], np.array(["a", 1], object)), "cannot be sorted"),
        (lambda _: Softmax(A, names, classes=["cat", "dog"]), "'eel'"),
        (lambda _: Softmax(A, names).on(K), r"shape \(4, 3\)"),
        (lambda _: LogWealth([[1.0, np.nan], [1.1, 0.9]]), "not listed"),
    ],
)
def test_bad_streams_are_named(make, message):
    with pytest.raises(ca.CvxAdaGradError, match=message):
        make(Squared(A, y))


def test_a_parameter_without_rows_is_read_anew_in_each_epoch():
    b.value = 0.0
    stream = Expression(cp.square(a @ x - b), {a: A[:3]}).epochs(2)
    trace = ca.run(ca.AdaGrad(K, 0.3), stream, callback=lambda t, _: setattr(b, "value", t + 1.0))
    assert trace.regret(np.zeros(4)) == pytest.approx(trace.total_loss - (np.arange(6) ** 2).sum())


@pytest.mark.parametrize("form", [np.array, sp.csr_array, pd.DataFrame])
def test_softmax_has_its_formula_and_a_best_point(form):
    trace = ca.run(ca.AdaGrad(MATRICES, 0.5), Softmax(form(A), names))
    scores = np.einsum("tj,tjk->tk", A, trace.iterates)
    assert_allclose(trace.losses, -log_softmax(scores, axis=1)[range(23), codes])
    slopes = softmax(scores, axis=1) - np.eye(3)[codes]
    assert_allclose(trace.gradients, A[:, :, None] * slopes[:, None], atol=1e-15)
    total = cp.sum(cp.log_sum_exp(A @ W, axis=1)) - cp.sum(cp.multiply(np.eye(3)[codes], A @ W))
    best = cp.Problem(cp.Minimize(total), list(MATRICES.constraints)).solve(cp.CLARABEL)
    assert trace.hindsight().loss == pytest.approx(best, rel=1e-7)


def test_softmax_with_a_free_intercept_batches_and_labels():
    c, table = cp.Variable(3), pd.DataFrame(A, columns=list("pqrs"))
    model = ca.ConvexSet({"W": W, "c": c}, [cp.abs(W) <= 1])
    opt, twin = ca.AdaGrad(model, 0.5), ca.AdaGrad(model, 0.5)
    for columns in ("pqrs", "srqp"):
        trace = ca.run(opt, Softmax({"W": table[list(columns)], "c": 1}, names).batches(5))
        ca.run(twin, Softmax(sp.csr_array(np.c_[A, np.ones(23)]), codes).batches(5))
    assert_allclose(opt.point, twin.point)
    assert opt.labels[1] == ("p", "dog") and trace.regret() > 0


def test_softmax_keeps_the_digits_of_huge_scores():
    stream = Softmax([[1.0], [1.0]], [0, 2], classes=[2, 1, 0])
    assert_allclose(stream.values(np.array([1e4, 1e4 - 50, 0])), [np.exp(-50), 1e4], rtol=1e-13)
