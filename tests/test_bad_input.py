"""Bad input names its cause and loses nothing; unusual input just works."""

import tracemalloc
from collections import deque

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import cvx_adagrad as ca

x, other = cp.Variable(3, name="x"), cp.Variable(3)
SIMPLEX = ca.ConvexSet(x, [x >= 0, cp.sum(x) == 1])
PARABOLOID = ca.ConvexSet(x, [cp.sum_squares(x[1:]) <= x[0]])
refused = (ca.InputError, ca.InputTypeError)


@pytest.mark.parametrize(
    ("constraints", "cause"),
    [
        ([x >= 1, x <= 0], "empty"),
        ([x >= 0, cp.sum(x) <= -1e-9], "empty"),
        ([x >= 0, x[0] + x[1] <= 1, x[1] + x[2] <= 1, cp.sum(x) >= 2.001], "empty"),
        ([cp.norm(x) <= 1, cp.norm(x - 2) <= 1], "empty"),
        ([cp.norm(x) <= 1e-9, x[0] >= 2e-9], "empty"),
        ([cp.norm(x - 1e6) <= 1, x[0] >= 1e6 + 1.1], "empty"),
        ([cp.norm(x) <= -1], "empty"),
        ([cp.norm1(x) <= -1], "empty"),
        ([cp.sum_squares(x) <= -1], "empty"),
        ([cp.sum(x) == 1, cp.sum(cp.entr(x)) >= 1.2], "empty"),
        ([x >= np.inf], "empty"),
        ([x >= 0, False], "empty: constraint 1"),
        ([x >= 0, cp.norm(x) >= 1], "constraint 1 is not convex"),
        ([cp.FiniteSet(x, [0, 1])], "constraint 0 is a FiniteSet"),
        ([x <= cp.Variable(integer=True, name="k")], "k in constraint 0 is integer"),
        ([x <= cp.Variable(boolean=True)], "boolean"),
        ([x >= 0, x <= np.array([1, np.nan, 1])], "NaN in constraint 1"),
        ([np.array([1, np.inf, 1]) @ x <= 1], "infinite value.* in constraint 0"),
        ([x == np.inf], "infinite value.* in constraint 0"),
        ([x <= cp.Parameter(name="cap")], "parameter cap has no value"),
        ([other >= 0], "None of the constraints involves the variable x"),
        ([x >= 0, x + 1], "Item 1 of `constraints`"),
        ([[x >= 0]], "Item 0 of `constraints`"),
        (x, "`constraints` must be a list"),
    ],
)
def test_bad_constraints(constraints, cause):
    with pytest.raises(refused, match=cause):
        ca.ConvexSet(x, constraints).project([1, 2, 3])


@pytest.mark.parametrize(
    ("variable", "cause"),
    [
        (2 * x, "must be a cvxpy.Variable"),
        (cp.Variable(2, integer=True), "integer"),
        ({}, "no variables"),
        ({"w": x, "b": 2 * x}, r"`variable\['b'\]` must be a cvxpy.Variable"),
        ([x, x], r"`variable\[0\]` and `variable\[1\]` are one variable"),
        ({1: x, "1": other}, "differ as text"),
    ],
)
def test_bad_variables(variable, cause):
    with pytest.raises(refused, match=cause):
        ca.ConvexSet(variable, [])


@pytest.mark.parametrize(
    ("y", "H", "cause"),
    [
        ([1, 2], None, r"`y` has shape \(2,\)"),
        ([[1], [2], [3]], None, r"`y` has shape \(3, 1\)"),
        ([1, np.nan, 3], None, r"`y`.*NaN at index \[1\]"),
        ([1j, 2, 3], None, "`y` must be an array of real numbers"),
        (["1", "2", "3"], None, "`y` must be an array of real numbers"),
        (None, None, "`y` must be an array of real numbers"),
        (np.ma.array([1, 2, 3], mask=[0, 1, 0]), None, "masked"),
        ([1, 2, 3], [1, 2], "`H` has shape"),
        ([1, 2, 3], [1, np.inf, 1], "`H`.*infinite"),
        ([1, 2, 3], [1, -1, 1], "`H`.*negative"),
        ([1, 2, 3], [[1, 2, 0], [2, 1, 0], [0, 0, 1]], "`H`.*indefinite"),
        ([1, 2, 3], 1e-30 * np.array([[1, 1, 0], [0, 1, 0], [0, 0, 1]]), "`H` must be symmetric"),
    ],
)
def test_bad_points_and_metrics(y, H, cause):
    with pytest.raises(refused, match=cause):
        SIMPLEX.project(y, H)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"K": [x >= 0]}, "`K` must be a ConvexSet"),
        *[({"eta": eta}, "`eta`") for eta in (0, -1, np.nan, np.inf, "big", None, True, [1, 2])],
        *[({"eps": eps}, "`eps`") for eps in (-1e-9, np.nan, "tiny", None)],
        ({"metric": "diag"}, "`metric` must be one of 'diagonal', 'full'"),
        ({"x0": [0.5, 0.5, 0.5]}, "`x0` is outside the set by 0.167: see constraint 1"),
        ({"x0": [1, 0]}, "`x0` has shape"),
        ({"K": PARABOLOID, "eps": 0}, "unbounded and curved.*eps > 0"),
        ({"K": PARABOLOID, "eta": "worst-case"}, "unbounded"),
        ({"regularizer": cp.norm1(x), "eps": 0}, "`regularizer` needs eps > 0"),
        ({"regularizer": -cp.norm(x)}, "`regularizer` is not convex"),
        ({"regularizer": cp.abs(x)}, "`regularizer` must be a scalar"),
        ({"regularizer": cp.norm1(other)}, "`regularizer` does not involve"),
        ({"regularizer": abs}, "`regularizer` must be a CVXPY expression"),
    ],
)
def test_bad_learners(arguments, cause):
    with pytest.raises(refused, match=cause):
        ca.AdaGrad(**{"K": SIMPLEX, "eta": 1.0} | arguments)


@pytest.mark.parametrize("y", [[-1, 1, 1], [5, 1, 1]], ids=["outside", "inside"])
@pytest.mark.parametrize("H", [[1, 0, 1], np.ones((3, 3))])
def test_a_singular_metric_on_an_unbounded_curved_set(y, H):
    with pytest.raises(ca.UnboundedSetError, match="singular metric"):
        PARABOLOID.project(y, H)


@pytest.mark.parametrize("metric", ["diagonal", "full"])
@pytest.mark.parametrize("eps", ["auto", 0])
def test_a_failed_step_leaves_the_learner_as_it_was(metric, eps):
    cap = cp.Parameter(value=0.6)
    K = ca.ConvexSet(x, [x >= 0, cp.sum(x) == 1, x <= cap])
    opt, twin = (ca.AdaGrad(K, 0.5, metric, eps) for _ in range(2))
    for g in np.random.default_rng(0).normal(size=(5, 3)):
        for bad, cap.value in (([1, np.nan, 0], 0.6), ([1, 2], 0.6), (9 * g, 0.1), (g, None)):
            with pytest.raises(ca.InputError):
                opt.step(bad)
        cap.value = 0.6
        assert (opt.t, opt.eps) == (twin.t, twin.eps)
        np.testing.assert_allclose(opt.step(g), twin.step(g), atol=1e-14)


FORMS = {
    "list": lambda a: a.tolist(),
    "deque": lambda a: deque(a.tolist()),
    "integers": lambda a: a.astype(np.int8),
    "float32": lambda a: a.astype(np.float32),
    "big-endian": lambda a: a.astype(">f8"),
    "objects": lambda a: a.astype(object),
    "strided": lambda a: a.repeat(2, axis=-1)[..., ::2],
    "subclass": lambda a: a.view(np.memmap),
    "masked": np.ma.array,
    "read-only": lambda a: np.broadcast_to(a, a.shape),
    "pandas": lambda a: pd.Series(a) if a.ndim == 1 else pd.DataFrame(a),
    "nullable": lambda a: (pd.Series(a) if a.ndim == 1 else pd.DataFrame(a)).astype("Int64"),
    "sparse matrix": sp.csr_matrix,
    "sparse array": sp.coo_array,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_input_in_any_form_gives_the_same_result(form):
    y, weights = np.array([1.0, 1, 0]), np.array([1.0, 3, 2])
    for H in (weights, np.diag(weights) + 1):
        first, second = (ca.ConvexSet(x, SIMPLEX.constraints) for _ in range(2))
        assert first.project(form(y), form(H)).tolist() == second.project(y, H).tolist()
    start = np.array([0.0, 1, 0])
    learners = [ca.AdaGrad(SIMPLEX, 0.5, "full", x0=x0) for x0 in (form(start), start)]
    assert learners[0].step(form(weights)).tolist() == learners[1].step(weights).tolist()


def test_a_float32_start_is_accepted_and_made_feasible():
    opt = ca.AdaGrad(SIMPLEX, 1.0, x0=np.full(3, 1 / 3, np.float32))
    assert opt.x.sum() == pytest.approx(1, abs=1e-15)


def test_a_float32_metric_of_low_rank_is_accepted():
    B = np.random.default_rng(1).normal(size=(3, 1)).astype(np.float32)
    assert SIMPLEX.contains(SIMPLEX.project([3, 1, -2], B @ B.T))


@pytest.mark.parametrize(
    ("request_", "advice"),
    [
        (lambda v: ca.AdaGrad(ca.ConvexSet(v, [v >= 0]), 1.0, "full"), "diagonal metric"),
        (lambda v: ca.ConvexSet(v, [v >= 0], "OSQP").problem("full"), "Leave `solver` out"),
        (lambda v: ca.ConvexSet(v).project(np.ones(5000), sp.eye(5000, k=1)), "diagonal metric"),
        (lambda v: ca.ConvexSet(cp.Variable((601, 601), PSD=True)), "smaller matrix"),
    ],
)
def test_size_limits_say_what_to_use(request_, advice):
    with pytest.raises(ca.SizeLimitError, match=advice):
        request_(cp.Variable(5000))


HUGE = np.broadcast_to(1.0, (300_000, 300_000))
LONG = np.broadcast_to(np.float32(1), (100_000_000,))


@pytest.mark.parametrize(
    "value",
    [HUGE, LONG, [HUGE[0]] * 1000, sp.coo_array(HUGE.shape), HUGE[:9000, :9000]],
    ids=["square", "long", "list", "sparse", "wide"],
)
def test_a_huge_argument_is_refused_before_it_is_expanded(value):
    a = cp.Parameter(3)
    requests = [
        lambda: SIMPLEX.project(value),
        lambda: SIMPLEX.project([1, 0, 0], value),
        lambda: SIMPLEX.support(value),
        lambda: ca.AdaGrad(SIMPLEX, 1, x0=value),
        lambda: ca.AdaGrad(SIMPLEX, 1).step(value),
        lambda: ca.run(ca.AdaGrad(SIMPLEX, 1), lambda x: value, 1),
        lambda: ca.run(ca.AdaGrad(SIMPLEX, 1), value),
        lambda: ca.losses.Squared(np.eye(3), value),
        lambda: ca.losses.Expression(a @ x, {a: value}),
        lambda: ca.losses.Linear(HUGE),
        lambda: ca.check_projection(lambda y, H: y, SIMPLEX, "full", metrics=[value]),
    ]
    for request in requests:
        assert allocated(request, "shape|targets") < 10**7


def test_a_huge_metric_of_the_right_shape_is_refused_before_it_is_expanded():
    K = ca.ConvexSet(cp.Variable(15_000))
    y, H = np.ones(15_000), HUGE[:15_000, :15_000]
    assert allocated(lambda: K.project(y, H), "diagonal metric") < 10**7


def allocated(request, message):
    """The most bytes in use on the way to an error."""
    tracemalloc.start()
    try:
        with pytest.raises(ca.InputError, match=message):
            request()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
