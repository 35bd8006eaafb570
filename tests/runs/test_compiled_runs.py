"""Compiled steps and stretches agree with the step that Python strings together."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import cvx_adagrad as ca
from cvx_adagrad.learners._sparse import LEAST_SHARED
from cvx_adagrad.losses import Logistic, LogWealth
from cvx_adagrad.runs._recorder import Recorder

rng = np.random.default_rng(0)
A = rng.normal(size=(150, 12)) * (rng.random((150, 12)) < 0.25)
y = A @ rng.normal(size=12) + 0.2 * rng.normal(size=150) > 0
x = cp.Variable(12)
CASES = {
    "free": ([], None),
    "box": ([x >= -0.2, x <= 0.5], None),
    "simplex": ([x >= 0, cp.sum(x) == 1], None),
    "ball": ([cp.norm(x - 0.1) <= 1], None),
    "l1 ball": ([cp.norm1(x) <= 1], None),
    "l1 ball off centre": ([cp.norm1(cp.multiply(range(1, 11), x[2:] - 0.1)) <= 3, x <= 0.3], None),
    "l1 ball cut off": ([cp.norm1(x) <= 2, x[0] >= 0.5], None),
    "l1 term": ([x <= 0.5], 0.02 * cp.norm1(x)),
}


def in_python(opt):
    opt._may_compile = False
    return opt


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("options", [{}, {"eta": 0.5}, {"eta": 0.5, "decay": 0.9}], ids=str)
@pytest.mark.parametrize(
    ("form", "size", "every"), [(np.array, 1, 1), (sp.csr_array, 1, 40), (sp.csr_array, 3, 7)]
)
def test_a_compiled_run_is_the_same_run(name, options, form, size, every, monkeypatch):
    constraints, regularizer = CASES[name]
    K, stream = ca.ConvexSet(x, constraints), Logistic(form(A), y).batches(size)
    opt, twin = (ca.AdaGrad(K, regularizer=regularizer, **options) for _ in range(2))
    theirs, by_python, play = ca.run(in_python(twin), stream, every=every), [], Recorder.play
    monkeypatch.setattr(Recorder, "play", lambda *a: (by_python.append(a[1]), play(*a)))
    ours = ca.run(opt, stream, every=every)
    assert opt._stepper.rounds == len(stream) - 1 and (regularizer is not None or by_python == [0])
    for figure in ("rounds", "iterates", "gradients", "losses", "cumulative_losses", "average"):
        assert_allclose(getattr(ours, figure), getattr(theirs, figure), rtol=1e-9, atol=1e-12)
    for mine, other in zip(ours.prices, theirs.prices, strict=True):
        assert_allclose(mine, other, atol=1e-9)
    assert_allclose(
        [opt.x, opt.H, opt.explain().x], [twin.x, twin.H, twin.x], rtol=1e-9, atol=1e-12
    )
    assert (opt.t, opt.explain().route) == (twin.t, twin.explain().route)
    if K.is_bounded():
        assert opt.regret_bound() == pytest.approx(twin.regret_bound())
        assert_allclose(ours.bound_curve(), theirs.bound_curve())


def test_a_compiled_step_that_fails_its_verifier_is_not_returned():
    K = ca.ConvexSet(x, CASES["simplex"][0])
    opt, twin = ca.AdaGrad(K, 0.5), in_python(ca.AdaGrad(K, 0.5))
    ca.run(opt, A[:5]), ca.run(twin, A[:5])
    projection = opt._stepper.projection
    other = ca.ConvexSet(x, [x >= 0, cp.sum(x) == 1.001])._geometry.kernel.task(projection.problem)
    projection.task = other._address
    assert_allclose(opt.step(A[5]), twin.step(A[5]), atol=1e-15)
    assert opt._stepper is None and opt.t == 6


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_a_stretch_stops_whole_at_an_undefined_loss(form):
    R = 1 + 0.1 * A * (np.arange(150) != 90)[:, None] - (np.arange(150) == 90)[:, None]
    K = ca.ConvexSet(x, [x >= 0.01, x <= 1])
    opt = ca.AdaGrad(K, 0.1)
    with pytest.raises(ca.InputError, match="round 91") as caught:
        ca.run(opt, LogWealth(form(R)), every=50)
    trace, expected = caught.value.trace, ca.run(ca.AdaGrad(K, 0.1), LogWealth(R[:90]))
    assert (opt.t, trace.rounds.tolist()) == (90, [1, 51, 90])
    assert_allclose(trace.iterates, expected.iterates[[0, 50, 89]])
    assert_allclose(trace.gradients, expected.gradients[[0, 50, 89]])
    assert_allclose(trace.average, expected.average)


def test_points_from_large_sparse_steps_stay_as_they_were_handed_out():
    v = cp.Variable(LEAST_SHARED)
    opt = ca.AdaGrad(ca.ConvexSet(v, [cp.abs(v) <= 1]), 0.5)
    rows, kept = sp.random_array((60, v.size), density=1e-3, rng=0, format="csr"), []
    for t in range(60):
        point = opt.step(rows[[t]] if t != 30 else rows[[t]].toarray()[0])
        assert np.array_equal(point, opt.point) and np.array_equal(point, opt.x)
        if t % 7 == 3:
            kept.append((point[::2], opt.point[::2]))
    assert all(np.array_equal(*pair) for pair in kept) and not point.flags.writeable
