"""pandas input in any order gives what plain arrays in one order do."""

import copy
import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cvx_adagrad as ca
from cvx_adagrad.losses import Expression, Function, Hinge, Linear, Logistic, Squared

rng = np.random.default_rng(0)
A, Y, U = rng.standard_normal((8, 3)), np.array([1, 1, -1, 1, -1, -1, -1, 1]), [0.1, 0.2, 0.4]
ROWS, TURN = rng.permutation(8), [1, 2, 0]
FRAME = pd.DataFrame(A, pd.date_range("2020-01-01", periods=8), ["a", "b", "c"])
KINDS = {
    "text": pd.Index(["c", "a", "b"]),
    "default": pd.RangeIndex(3),
    "shuffled integers": pd.Index([2, 0, 1]),
    "dates": pd.date_range("2020-01-01", periods=3, tz="UTC"),
    "pairs": pd.MultiIndex.from_tuples([("u", 1), ("u", 2), ("v", 1)]),
    "categories": pd.CategoricalIndex(["c", "a", "b"]),
}
x = cp.Variable(3, name="x")
K = ca.ConvexSet(x, [x >= -1, x <= [0.2, 0.5, 1], cp.sum(x) <= 1])
kinds = pytest.mark.parametrize("names", KINDS.values(), ids=KINDS)


def played(losses, rounds=None, **options):
    return ca.run(ca.AdaGrad(K, 0.3, **options), losses, rounds)


def turned(values, names=FRAME.columns):
    return pd.Series(values, names).iloc[TURN]


@pytest.mark.parametrize("index", [None, FRAME.index, ROWS])
@pytest.mark.parametrize("model", [Squared, Logistic, Hinge])
def test_targets(model, index):
    rows, targets = pd.DataFrame(A, index), pd.Series(Y, index)
    for other in (targets[::-1], targets.iloc[ROWS], targets.sort_index().to_frame()):
        assert_array_equal(played(model(rows, other)).iterates, played(model(A, Y)).iterates)


def test_a_side_without_labels_is_paired_by_position():
    expected = played(Squared(A, Y)).iterates
    assert_array_equal(played(Squared(A, pd.Series(Y, ROWS))).iterates, expected)
    assert_array_equal(played(Squared(pd.DataFrame(A, ROWS), Y)).iterates, expected)
    repeated = [0, 0, 1, 1, 2, 2, 3, 3]
    stream = Squared(pd.DataFrame(A, repeated), pd.Series(Y, repeated))
    assert_array_equal(played(stream).iterates, expected)


@kinds
def test_gradients_from_every_source(names):
    gradients = [pd.Series(A[0], names), *(turned(g, names) for g in A[1:])]
    expected = played(Linear(A))
    for source in (
        gradients,
        iter(gradients),
        Linear(gradients),
        lambda t, x: gradients[t],
        [lambda x, g=g: (0.0, g) for g in gradients],
        Function(lambda t, x: (A[t] @ x, gradients[t]), 8),
    ):
        trace = played(source, 8)
        assert_array_equal(trace.iterates, expected.iterates)
        assert trace.labels == list(names)
    assert trace.regret() == pytest.approx(expected.regret())
    opt = ca.AdaGrad(K, 0.3)
    assert_array_equal([opt.step(g) for g in gradients][-1], expected.learner.x)


def reloaded(opt, folder):
    opt.save(folder / "run")
    return ca.AdaGrad.load(folder / "run", K)


@kinds
@pytest.mark.parametrize(
    "carry",
    [
        lambda opt, _: opt,
        lambda opt, _: copy.copy(opt),
        lambda opt, _: pickle.loads(pickle.dumps(opt)),
        lambda opt, folder: reloaded(reloaded(opt, folder), folder),
    ],
)
def test_starts_later_runs_and_comparators(names, carry, tmp_path):
    frame, a = pd.DataFrame(A, columns=names).iloc[:, TURN], cp.Parameter(3)
    opt, plain = ca.AdaGrad(K, 0.3, x0=pd.Series(U, names)), ca.AdaGrad(K, 0.3, x0=U)
    for ours, theirs in [
        (frame, A),
        (Squared(frame, Y), Squared(A, Y)),
        (Expression(cp.square(a @ x - 1) / 2, {a: frame}), Squared(A, np.ones(8))),
    ]:
        opt = carry(opt, tmp_path)
        trace, expected = ca.run(opt, ours), ca.run(plain, theirs)
        assert_allclose(trace.iterates, expected.iterates, atol=1e-12)
    assert trace.regret(turned(U, names)) == pytest.approx(expected.regret(U))
    assert trace.regret(trace.labelled()[::-1]) == pytest.approx(expected.regret())


@kinds
def test_the_best_point_with_its_labels(names):
    trace = played(Linear(pd.DataFrame(A, columns=names)))
    best, _, _ = trace.hindsight()
    pd.testing.assert_series_equal(trace.labelled(), pd.Series(best, names))
    pd.testing.assert_series_equal(trace.labelled(trace.average), pd.Series(trace.average, names))


def test_a_trace_without_labels():
    trace = played(Linear(A))
    assert trace.labelled().index.tolist() == ["x[0]", "x[1]", "x[2]"]
    assert trace.regret(trace.labelled()[::-1]) == trace.regret()
    for names in (["a", "b", "c"], ["c", "a", "b"]):
        assert trace.regret(pd.Series(U, names)) == trace.regret(U)


def test_the_tables_of_an_expression():
    a, c, b, other = cp.Parameter(3), cp.Parameter(3), cp.Parameter(), cp.Parameter(3)
    f = cp.sum_squares(A[:3] @ x - other) + cp.square(a @ x - b) + cp.sum_squares(x - c)
    data = {
        other: (3 * FRAME).set_axis(["p", "q", "r"], axis=1),
        a: FRAME[::-1],
        b: pd.Series(Y, FRAME.index).iloc[ROWS],
        c: (2 * FRAME).iloc[ROWS, TURN],
    }
    trace = played(Expression(f, data))
    expected = played(Expression(f, {other: 3 * A, a: A, b: Y, c: 2 * A}))
    assert_array_equal(trace.iterates, expected.iterates)
    assert trace.labels == ["a", "b", "c"]
    with pytest.raises(ca.InputError, match="missing 'a', 'b', 'c'; extra 'p', 'q', 'r'"):
        Expression(f, data | {c: data[other]})


def test_covariances_as_rows():
    P, covariance = cp.Parameter((3, 3), PSD=True), FRAME.cov()
    f = cp.quad_form(x, P) - x[0]
    ours = played(
        Expression(f, {P: [covariance.iloc[TURN, TURN]] * 4}), x0=pd.Series(U, list("abc"))
    )
    expected = played(Expression(f, {P: [covariance.to_numpy()] * 4}), x0=U)
    assert_array_equal(ours.iterates, expected.iterates)


def test_a_matrix_variable(tmp_path):
    box = ca.ConvexSet(cp.Variable((2, 3), bounds=[-1, np.arange(6).reshape(2, 3) / 9]))
    G = A.reshape(4, 2, 3)
    frames = [pd.DataFrame(g, ["r", "s"], FRAME.columns) for g in G]
    opt, plain = ca.AdaGrad(box, 0.3), ca.AdaGrad(box, 0.3)
    opt.step(frames[0]), plain.step(G[0])
    opt.save(tmp_path / "run")
    opt, mixed = ca.AdaGrad.load(tmp_path / "run", box), [f.iloc[::-1, TURN] for f in frames]
    for source in (Linear(mixed), Linear(pd.DataFrame([f.stack() for f in mixed]))):
        trace, expected = ca.run(opt, source), ca.run(plain, Linear(G))
        assert_allclose(trace.iterates, expected.iterates)
        assert trace.regret(mixed[1]) == pytest.approx(expected.regret(G[1]))
    assert_allclose(trace.labelled().loc[["r", "s"], ["a", "b", "c"]], expected.hindsight().x)
    simplex = ca.ConvexSet(box.variable, [cp.sum(box.variable) == 1])
    assert_allclose(simplex.project(frames[0], mixed[1] ** 2), simplex.project(G[0], G[1] ** 2))


@kinds
def test_a_metric_is_aligned_with_the_point(names):
    y, H = np.array([3.0, 1, 2]), A.T @ A
    table, labelled = pd.DataFrame(H, names, names), pd.Series(y, names)
    assert_allclose(K.project(labelled, turned(U, names)), K.project(y, U))
    assert_allclose(K.explain(labelled, table.iloc[TURN, ::-1]).x, K.project(y, H))
    assert_allclose(K.project(y, table.iloc[:, TURN]), K.project(y, H))


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["a", "b", "z"], "missing 'c'; extra 'z'"),
        (["a", "b"], "missing 'c'"),
        (["a", "b", "c", "d"], "extra 'd'"),
        (["a", "b", "c", "a"], "repeated 'a'"),
        (range(3), "missing 'a', 'b', 'c'; extra 0, 1, 2.*to_numpy"),
    ],
)
def test_labels_that_do_not_match_are_named(labels, message):
    trace, wrong = played(Linear(FRAME)), pd.Series(1.0, labels)
    opt, a, b = trace.learner, cp.Parameter(3), cp.Parameter()
    for request in (
        lambda: opt.step(wrong),
        lambda: ca.run(opt, [wrong]),
        lambda: trace.regret(wrong),
        lambda: K.project(FRAME.iloc[0], wrong),
        lambda: K.project(FRAME.iloc[0], pd.DataFrame(1.0, labels, labels)),
        lambda: Squared(FRAME.T, wrong),
        lambda: Expression(a @ x + b, {a: FRAME.cov(), b: wrong}),
    ):
        with pytest.raises(ca.InputError, match=message):
            request()
    with pytest.raises(ca.InputError, match=message if len(wrong) == 3 else "shape"):
        ca.run(opt, Linear(wrong.to_frame().T))
    assert (opt.t, opt.labels) == (8, ["a", "b", "c"])


def test_a_step_that_fails_leaves_no_labels():
    opt = ca.OnlineGradientDescent(K, 1e200)
    twin = copy.copy(opt)
    for request in (lambda: opt.step(FRAME.iloc[0] * 1e200), lambda: ca.run(opt, FRAME * 1e200)):
        with pytest.raises(ca.InputError, match="overflows"):
            request()
        assert opt.labels is None
    opt.step(FRAME.iloc[0] * 1e-200)
    assert (opt.labels, twin.labels) == (["a", "b", "c"], None)


def test_the_checkers():
    start, theirs = pd.Series(U, FRAME.columns), ca.AdaGrad(K, 0.3, x0=U)
    report = ca.check_adagrad(
        lambda g: turned(theirs.step(g)), K, 0.3, x0=start, gradients=FRAME.iloc[:, TURN]
    )
    assert report.ok
    assert_array_equal(report.gradients, A)
    calls = []

    def project(y, H):
        calls.append([*y, *H])
        return turned(K.project(y, H))

    given = {"points": [start, turned(A[0])], "metrics": [turned(U)], "trials": 5}
    assert ca.check_projection(project, K, "diagonal", **given).ok
    assert [*A[0], *U] in calls
