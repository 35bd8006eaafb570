import threading
import warnings

import cvxpy as cp
import numpy as np
import pytest
from matplotlib.figure import Figure

import cvx_adagrad as ca
from benchmarks.proximal_gallery import (
    BALL,
    BARRIER,
    BOX,
    L1,
    L2,
    RIDGE,
    RIGHT,
    SHIFTED_BALL,
    SIMPLEX,
    SPACE,
    WRONG,
    A,
    D,
    T,
    ball,
    barrier,
    ridge,
    soft,
    x,
)
from cvx_adagrad.checks import (
    Cause,
    _regularized,
    assert_projection,
    check_adagrad,
    check_projection,
)
from cvx_adagrad.metrics import as_metric


def seed_for(name):
    return sum(name.encode()) % 10


def ours(K, r):
    projector = K._projector(r)
    return lambda y, H=None: (
        projector.project(y.ravel(), as_metric(H, K.shape), 1.0).reshape(K.shape).copy()
    )


@pytest.mark.parametrize("name", RIGHT)
def test_right_maps_pass(name):
    fn, r, K, metric = RIGHT[name]
    assert_projection(fn, K, metric, regularizer=r, seed=seed_for(name), trials=300)


@pytest.mark.parametrize("name", WRONG)
def test_wrong_maps_are_caught_named_and_reproduced(name):
    flaw, example = WRONG[name], WRONG[name].example
    report = example.check(seed=seed_for(name))
    assert flaw.is_named_by(report), report
    assert report.counterexample.fault == flaw.fault
    assert report.diagnosis in str(report)

    def paste(fn):
        with np.errstate(all="ignore"):
            exec(report.code, {"fn": fn, example.fn.__name__: fn})

    with pytest.raises(AssertionError):
        paste(example.fn)
    paste(ours(example.K, example.r))


@pytest.mark.parametrize("metric", ["diagonal", "full"])
@pytest.mark.parametrize("K", [SPACE, BOX, SIMPLEX], ids=["space", "box", "simplex"])
def test_our_own_passes(K, metric):
    assert_projection(ours(K, L1 + RIDGE), K, metric, regularizer=L1 + RIDGE, trials=300)


def test_inputs_close_in_on_a_threshold_from_both_sides():
    seen = []
    assert_projection(
        lambda y: seen.append(y) or soft(y, t=np.pi), SPACE, regularizer=np.pi * cp.norm1(x)
    )
    beyond = abs(np.array(seen)) - np.pi
    assert ((beyond > 1e-9) & (beyond < 1e-4)).any()
    assert ((beyond < -1e-9) & (beyond > -1e-4)).any()


def test_a_counterexample_holds_what_really_happens():
    report = WRONG["doubles the threshold"].example.check()
    y, H, got, expected = (
        getattr(report.counterexample, name) for name in ("y", "H", "got", "expected")
    )
    np.testing.assert_allclose(expected, soft(y, H), atol=1e-9)
    assert np.count_nonzero(y) == 1
    theirs, least = (H @ (p - y) ** 2 / 2 + T * abs(p).sum() for p in (got, expected))
    assert f"objective is {theirs - least:.3g} above" in str(report)
    assert "norm1(x)" in str(report)


def test_a_story_that_fits_only_the_failures_is_not_told():
    report = check_projection(lambda y: soft(y, t=2 * T if y[0] > 0 else T), SPACE, regularizer=L1)
    assert (report.fault, report.diagnosis) == ("not the minimiser", "")


def test_the_domain_is_a_constraint():
    report = check_projection(soft, SPACE, regularizer=L1 + cp.transforms.indicator([x >= 0]))
    assert list(report.faults) == ["infeasible"]
    assert "domain of r" in report.counterexample.detail


def test_parameters_count_at_their_current_values():
    weight = cp.Parameter(nonneg=True, value=T)
    r = weight * cp.norm1(x)
    assert check_projection(soft, SPACE, regularizer=r, trials=200)
    weight.value = T / 4
    report = check_projection(soft, SPACE, regularizer=r)
    assert report.diagnosis == "This is the proximal map of 4 r."
    weight.value = T
    with pytest.raises(ca.InputError, match="parameters have changed"):
        report.plot()


def test_auxiliary_variables():
    t = cp.Variable(D)
    K = ca.ConvexSet(x, [cp.abs(x) <= t])
    assert check_projection(soft, K, regularizer=T * cp.sum(t), trials=200)
    report = check_projection(soft, K, regularizer=cp.sum(t))
    assert "0.7 r" in report.diagnosis
    assert "objective" not in report.counterexample.detail
    assert x.value is None


def test_a_regulariser_without_a_proximal_map_is_no_pass():
    report = check_projection(soft, BOX, regularizer=L1 + cp.Variable(), trials=5)
    assert (report.ok, report.checked) == (False, 0)


def test_a_function_that_beats_the_reference_is_not_blamed(monkeypatch):
    right = _regularized._prox

    def spoilt(geometry, y, *args):
        return right(geometry, y, *args) * (0.9 if np.array_equal(y, A) else 1)

    monkeypatch.setattr(_regularized, "_prox", spoilt)
    report = check_projection(soft, SPACE, regularizer=L1, points=[A], trials=1)
    assert (report.faults, report.skipped) == ({}, 1)


def test_the_picture_shows_the_level_curve_of_the_objective():
    u = cp.Variable(2)
    report = check_projection(soft, ca.ConvexSet(u), regularizer=T * cp.norm(u))
    example, ax = report.counterexample, report.plot(Figure().subplots())
    curve = next(patch for patch in ax.patches if patch.get_label() == "as good as got").get_xy()

    def objective(p):
        return np.sum((p - example.y) ** 2, axis=-1) / 2 + T * np.linalg.norm(p, axis=-1)

    assert objective(curve).max() == pytest.approx(objective(example.got))


@pytest.mark.parametrize(
    "name", ["takes the negative root", "uses only the diagonal", "divides by a zero norm"]
)
def test_other_faults_are_drawn(name):
    ax = WRONG[name].example.check().plot(Figure().subplots())
    assert len(ax.patches[0].get_xy()) > 2


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"singular": True}, ca.InputError, "`singular` is True, but a `regularizer`"),
        ({"metrics": [np.arange(D)]}, ca.InputError, r"`metrics\[0\]` is singular"),
        ({"regularizer": 0.5}, ca.InputTypeError, "CVXPY expression"),
        ({"regularizer": -L1}, ca.InputError, "not convex"),
        ({"regularizer": cp.abs(x)}, ca.InputError, "scalar"),
        ({"regularizer": cp.norm1(cp.Variable(D))}, ca.InputError, "does not involve"),
        ({"regularizer": cp.Parameter(nonneg=True, name="w") * L1}, ca.InputError, "w"),
        ({"regularizer": -cp.log(x[0] - 3)}, ca.EmptySetError, "domain"),
    ],
)
def test_bad_input(options, error, message):
    with pytest.raises(error, match=message):
        check_projection(soft, BOX, "diagonal", **{"regularizer": L1} | options)


def test_only_the_functions_own_warnings_are_silenced():
    elsewhere = []

    def warn_elsewhere():
        try:
            warnings.warn("elsewhere", stacklevel=1)
        except UserWarning as warning:  # the suite turns warnings into errors
            elsewhere.append(warning)

    def fn(y):
        warnings.warn("here", stacklevel=1)
        (thread := threading.Thread(target=warn_elsewhere)).start()
        thread.join()
        return soft(y)

    before = list(warnings.filters)
    assert check_projection(fn, SPACE, regularizer=L1, trials=5)
    assert elsewhere
    assert warnings.filters == before


ETA, EPS = 0.3, 0.1


def textbook(prox, eps=EPS, start=0.0, root=lambda G, eps: np.sqrt(G + eps**2)):
    """Diagonal AdaGrad. `prox(y, H)` is the map of r, so that of eta r is `prox(y, H / eta)`."""
    point, G = np.full(D, start), np.zeros(D)

    def step(g):
        nonlocal point, G
        G = G + g**2
        H = root(G, eps)
        point = prox(point - ETA * g / H, H / ETA)
        return point

    return step


def on_box(y, H):
    return soft(y, H).clip(-1, 2)


@pytest.mark.parametrize("eps", [1e-8, EPS, 100])
@pytest.mark.parametrize(("prox", "r"), [(soft, L1), (ridge, RIDGE), (barrier, BARRIER)])
def test_adagrad_from_the_textbook_passes(prox, r, eps):
    report = check_adagrad(textbook(prox, eps), SPACE, ETA, eps=eps, regularizer=r)
    assert (report.ok, report.checked, report.projected) == (True, 100, 0), report
    assert report.regularized >= 10


@pytest.mark.parametrize("eps", ["auto", EPS])
@pytest.mark.parametrize("metric", ["diagonal", "full"])
@pytest.mark.parametrize("K", [BOX, BALL], ids=["box", "ball"])
def test_our_own_adagrad_passes(K, metric, eps):
    settings = (K, ETA, metric, eps, A / 5, L2)
    report = check_adagrad(ca.AdaGrad(*settings).step, *settings)
    assert report.ok, report
    assert report.projected > 0
    assert check_adagrad(ca.AdaGrad(*settings).step, *settings, gradients=[0 * A, A, 0 * A])


@pytest.mark.parametrize(
    ("cause", "prox"),
    [
        (Cause.NO_REGULARIZER, lambda y, H: y.clip(-1, 2)),
        (Cause.WITHOUT_ETA, lambda y, H: on_box(y, H * ETA)),
        (Cause.DOUBLED, lambda y, H: on_box(y, H / 2)),
        (Cause.HALVED, lambda y, H: on_box(y, H * 2)),
        (Cause.EUCLIDEAN_PROX, lambda y, H: on_box(y, 1 / ETA)),
        (Cause.SQUARED, lambda y, H: on_box(y, H**2 * ETA)),
        (Cause.NO_PROJECTION, soft),
    ],
)
def test_each_cause_of_a_regulariser_is_named(cause, prox):
    assert check_adagrad(textbook(prox), BOX, ETA, eps=EPS, regularizer=L1).causes == (cause,)


def test_a_projection_after_the_map_is_named():
    step = textbook(lambda y, H: SHIFTED_BALL.project(soft(y, H), H), start=A)
    report = check_adagrad(step, SHIFTED_BALL, ETA, eps=EPS, x0=A, regularizer=L1)
    assert report.causes == (Cause.PROX_THEN_PROJECTION,)


def test_a_cause_of_each_kind_at_once():
    step = textbook(lambda y, H: soft(y, H / 2), root=lambda G, eps: np.sqrt(G) + eps)
    report = check_adagrad(step, SPACE, ETA, eps=EPS, regularizer=L1)
    assert report.causes == (Cause.DOUBLED, Cause.EPS_OUTSIDE)


@pytest.mark.parametrize("eps", [1e-8, 1.0])
@pytest.mark.parametrize("weight", [1e-4, 1.0, 1e6])
def test_the_gradients_reach_the_slope_of_the_regulariser(weight, eps):
    step = textbook(lambda y, H: soft(y, H, 1.1 * weight), eps)
    report = check_adagrad(step, SPACE, ETA, eps=eps, regularizer=weight * cp.norm1(x))
    assert report.round is not None
    assert report.causes == ()


def test_adagrad_needs_a_definite_metric():
    with pytest.raises(ca.InputError, match="eps > 0"):
        check_adagrad(ball, BOX, ETA, eps=0, regularizer=L1)
