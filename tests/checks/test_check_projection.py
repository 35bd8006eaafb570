import cvxpy as cp
import numpy as np
import pytest
from numpy.linalg import norm

import cvx_adagrad as ca
from benchmarks.projection_gallery import (
    BALL,
    BOX,
    CONE,
    HALFSPACE,
    KERNELS,
    RIGHT,
    SIMPLEX,
    WRONG,
    A,
    D,
    ball,
    box,
    declare,
    except_where,
    halfspace,
    simplex,
)
from cvx_adagrad.checks import assert_projection, check_projection
from cvx_adagrad.projection import Answer, Geometry
from cvx_adagrad.projection._verifier import Verifier


def seed_for(name):
    """One of ten, so that the suite stays short. The benchmark runs all ten on everything."""
    return sum(name.encode()) % 10


@pytest.mark.parametrize("name", RIGHT)
def test_right_projections_pass(name):
    assert_projection(*RIGHT[name], seed=seed_for(name))


@pytest.mark.parametrize("name", WRONG)
def test_wrong_projections_are_caught_named_and_reproduced(name):
    fault, example = WRONG[name]
    report = example.check(seed=seed_for(name))
    assert not report.ok
    assert report.fault == fault
    assert fault in str(report)

    def paste(fn):
        with np.errstate(all="ignore"):
            exec(report.code, {"fn": fn, example.fn.__name__: fn, "K": example.K})

    with pytest.raises(IndexError if fault == "raised" else AssertionError):
        paste(example.fn)
    paste(example.K.project)  # the same lines pass once the function is right


@pytest.mark.parametrize("name", KERNELS)
def test_our_kernels_pass(name):
    assert KERNELS[name].K._geometry.kernel
    assert_projection(*KERNELS[name], seed=seed_for(name))


def test_a_broken_kernel_is_caught(monkeypatch):
    # It takes a broken verifier too for a wrong point to get out of a kernel.
    def shrunk(self, form, objective, *_):
        return Answer(ball(objective.y, 0.9), np.zeros(len(form.b)), "ball")

    def lenient(self, form, objective, answer, *args):
        return (
            (True, 0, 0, 0, 0)
            if answer.route == "ball"
            else judge(self, form, objective, answer, *args)
        )

    judge = Verifier.judge
    monkeypatch.setattr(type(BALL._geometry.kernel), "solve", shrunk)
    monkeypatch.setattr(Verifier, "judge", lenient)
    assert "moves members" in check_projection(BALL.project, BALL).faults


def record(K, right, *args, **options):
    calls = []

    def fn(*arguments):
        calls.append(arguments)
        return right(*arguments)

    assert_projection(fn, K, *args, **options)
    return [np.array(column) for column in zip(*calls, strict=True)]


def test_inputs_cover_the_geometry():
    ys, Hs = record(BOX, box, "diagonal", singular=True)
    beyond = abs(ys).max(axis=1) - 1
    assert (beyond < -0.1).any()
    assert (beyond == 0).any()
    assert ((beyond > 1e-7) & (beyond < 2e-6)).any()
    assert beyond.max() >= 1e6
    assert (abs(ys) == 1).all(axis=1).any()
    assert (ys == 0).all(axis=1).any()
    assert (Hs == 0).any()
    definite = Hs[Hs.all(axis=1)]
    assert (definite.max(axis=1) / definite.min(axis=1)).max() > 1e7


def test_singular_metrics_come_only_when_asked_for():
    assert record(BOX, box, "diagonal", trials=300)[1].min() > 0


def test_the_seed_decides_the_inputs():
    first, again, other = (record(BALL, ball, seed=seed, trials=60)[0] for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_your_own_points_and_metrics_are_tried_together():
    y, H = A / 7, abs(A) / 3
    fn = except_where(lambda *given: np.array_equal(given, (y, H)), lambda y, H: -y, box)
    assert check_projection(fn, BOX, "diagonal", trials=50)
    report = check_projection(fn, BOX, "diagonal", points=[y], metrics=[H], trials=50)
    assert report.counterexample.source == "your points"


@pytest.mark.parametrize("radius", [1e-8, 1, 1e8])
def test_tol_is_relative_to_the_size(radius):
    K = declare(2, lambda x: [cp.norm(x) <= radius])

    def check(excess, **options):
        return check_projection(lambda y: ball(y, radius * (1 + excess)), K, trials=150, **options)

    assert check(1e-6)
    assert check(1e-4, tol=1e-4)
    report = check(1e-4)
    assert list(report.faults) == ["imprecise"]
    assert report.imprecision == pytest.approx(5e-5, rel=0.02)
    assert "by up to 5e-05" in str(report)


def test_tol_is_relative_to_the_data_on_an_unbounded_set():
    assert check_projection(lambda y: halfspace(y) * (1 + 1e-7), HALFSPACE, trials=150)
    assert not check_projection(lambda y: halfspace(y) * (1 + 1e-5), HALFSPACE, trials=150)


def test_every_scale_of_an_unbounded_set_is_reached():
    K = declare(2, lambda x: [x >= 1e-9, x[0] <= 1e4])
    assert check_projection(lambda y: np.clip(y, 1e-9, [1e4, np.inf]), K, trials=300)
    assert not check_projection(lambda y: np.clip(y, 1e-9, [1.1e4, np.inf]), K, trials=300)
    assert not check_projection(lambda y: np.clip(y, 0, [1e4, np.inf]), K, trials=300)


def test_a_bound_that_stands_for_infinity_excuses_nothing():
    K = declare(2, lambda x: [x >= np.array([0, -1e12])])
    assert check_projection(lambda y: np.maximum(y, [0, -1e12]), K, trials=300)
    assert not check_projection(lambda y: np.maximum(y, [1e-3, -1e12]), K, trials=300)


def test_no_alarm_where_constraints_only_touch():
    K = declare(2, lambda x: [cp.norm(x) <= 1, x[0] >= 1])
    points = [[1, 1e-4], [1, 1e-8]]
    assert not check_projection(lambda y: np.array([1.0, 0]), K, points=points, trials=5).faults


def test_a_bound_that_fits_float32_is_no_sign_of_it():
    K = declare((), lambda x: [x == 1e6 + 1])
    assert check_projection(lambda y: 1e6 + 1, K, trials=5).precision == "float64"


def test_float32_is_recognised_after_a_cast():
    report = check_projection(lambda y: ball(y.astype("f4")).astype(float), BALL, tol=0, trials=150)
    assert (report.ok, report.precision) == (True, "float32")


def test_float32_does_not_excuse_a_fault():
    assert not check_projection(lambda y: ball(y, 1.0001).astype("f4"), BALL, trials=150)


def test_a_tensor_that_numpy_refuses():
    class Tensor:
        dtype, detach = "torch.bfloat16", None

        def __init__(self, values):
            self.tolist = (np.round(values * 256) / 256).tolist

        def __array__(self, *args, **kwargs):
            raise RuntimeError

    report = check_projection(lambda y: Tensor(box(y)), BOX, trials=150)
    assert (report.ok, report.precision) == (True, "bfloat16")


@pytest.mark.parametrize("library", ["jax.numpy", "torch"])
def test_other_array_libraries(library):
    xp = pytest.importorskip(library)
    assert check_projection(lambda y: xp.clip(xp.asarray(y), -1, 1), BOX, trials=150)
    assert not check_projection(lambda y: xp.clip(xp.asarray(y), -1, 2), BOX, trials=150)


@pytest.mark.parametrize("result", [None, "text", 1j * A, [1, [2]], {}, A[:, None]], ids=repr)
def test_a_result_that_is_no_point(result):
    assert check_projection(lambda y: result, BOX, trials=5).fault == "wrong shape"


@pytest.mark.parametrize("K", [BALL, SIMPLEX, HALFSPACE], ids=["ball", "simplex", "halfspace"])
def test_an_absurd_result_is_infeasible(K):
    assert check_projection(lambda y: 1e307 * A, K, trials=5).fault == "infeasible"


def test_a_reused_buffer_is_not_a_fault():
    buffer = np.empty(D)
    assert check_projection(lambda y: np.clip(y, -1, 1, out=buffer), BOX, trials=150)


def test_parameters_and_auxiliary_variables():
    x, t, radius = cp.Variable(2), cp.Variable(), cp.Parameter(value=2.0)
    K = ca.ConvexSet(x, [cp.norm(x) <= t, t <= radius])
    assert check_projection(lambda y: ball(y, 2), K, trials=100)
    radius.value = 1.0
    assert check_projection(lambda y: ball(y, 2), K, trials=100).fault == "infeasible"


def spoil_reference(monkeypatch, spoil):
    solve = Geometry.solve

    def spoilt(self, dispatcher, y, *args, general=False):
        solution = solve(self, dispatcher, y, *args, general=general)
        u = spoil(y, solution.answer.u) if general else solution.answer.u
        return solution._replace(answer=solution.answer._replace(u=u))

    monkeypatch.setattr(Geometry, "solve", spoilt)


@pytest.mark.parametrize(("beyond", "ok"), [(1e3, True), (0, False)])
def test_what_cannot_be_verified_is_skipped(monkeypatch, beyond, ok):
    def refuse(y, x):
        if norm(y) > beyond:
            raise ca.ProjectionError
        return x

    spoil_reference(monkeypatch, refuse)
    report = check_projection(ball, BALL, trials=200)
    assert (report.ok, report.faults) == (ok, {})
    assert report.skipped > 0
    assert ("INCONCLUSIVE" in str(report)) != ok


def test_a_function_that_beats_the_reference_is_not_blamed(monkeypatch):
    spoil_reference(monkeypatch, lambda y, x: 0.9 * x if norm(y) > 1e3 else x)
    report = check_projection(ball, BALL, points=[1e4 * A], trials=1)
    assert (report.faults, report.skipped) == ({}, 1)


def test_rounding_that_excuses_anything_is_no_pass():
    K = declare(2, lambda x: [x >= 1e8, x <= 1e8 + 1])
    report = check_projection(lambda y: np.full(2, 1e8, "f4"), K)
    assert not report.ok
    assert not report.faults


def test_the_assertion_carries_the_report():
    with pytest.raises(AssertionError, match=r"(?s)ignores the metric.*To reproduce"):
        assert_projection(lambda y, H: simplex(y), SIMPLEX, "diagonal")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"fn": 3}, ca.InputTypeError, "`fn` must be callable"),
        ({"fn": lambda y: y, "metric": "full"}, ca.InputTypeError, r"fn\(y, H\)"),
        ({"K": [1]}, ca.InputTypeError, "`K` must be a ConvexSet"),
        ({"metric": "euclid"}, ca.InputError, "`metric` must be one of"),
        ({"singular": True}, ca.InputError, "`singular` needs"),
        ({"singular": "no"}, ca.InputTypeError, "True or False"),
        ({"K": CONE, "metric": "full", "singular": True}, ca.UnboundedSetError, "singular"),
        ({"tol": -1}, ca.InputError, "`tol`"),
        ({"seed": 0.5}, ca.InputTypeError, "`seed`"),
        ({"trials": 0}, ca.InputError, "`trials`"),
        ({"points": 1}, ca.InputTypeError, "`points` must be a list"),
        ({"points": [A, A[1:]]}, ca.InputError, r"points\[1\]"),
        ({"metrics": [A]}, ca.InputError, "`metrics` needs"),
        ({"metrics": [A], "metric": "diagonal"}, ca.InputError, "semidefinite"),
        ({"metrics": [np.eye(D) + 1], "metric": "diagonal"}, ca.InputError, "full matrix"),
    ],
)
def test_bad_input(options, error, message):
    with pytest.raises(error, match=message):
        check_projection(**{"fn": box, "K": BOX} | options)
