import cvxpy as cp
import numpy as np
import pytest

import cvx_adagrad as ca
from benchmarks.projection_gallery import (
    BALL,
    BOX,
    HALFSPACE,
    PSD,
    SIMPLEX,
    D,
    box,
    declare,
    simplex,
)
from cvx_adagrad.checks import Cause, check_adagrad

ETA, EPS = 0.3, 0.1


def textbook(K, metric="diagonal", eps=EPS, flaws=(), project=None):
    """AdaGrad from the formulas, with G formed and the given flaws built in."""
    x = K.project(np.zeros(K.shape))
    G = np.zeros((x.size, x.size))

    def root(G):
        full = (metric == "full") != (Cause.OTHER_METRIC in flaws) or Cause.ROOT_DIAGONAL in flaws
        values, vectors = np.linalg.eigh(G) if full else (G.diagonal(), np.eye(len(G)))
        values = values * (values > 1e-14 * values.max())
        roots = np.sqrt(values + eps**2)
        if Cause.EPS_OUTSIDE in flaws:
            roots = np.sqrt(values) + eps
        if Cause.EPS_UNSQUARED in flaws:
            roots = np.sqrt(values + eps)
        if Cause.EPS_ABSENT in flaws:
            roots = np.sqrt(values)
        H = vectors * roots @ vectors.T
        return np.diag(H.diagonal()) if Cause.ROOT_DIAGONAL in flaws else H

    def step(g):
        nonlocal x, G
        before, G = root(G), G + np.outer(g, g)
        H = before if Cause.LAG in flaws else root(G)
        y = x - ETA * (np.linalg.pinv(H, 1e-13) @ g.ravel()).reshape(K.shape)
        if Cause.PROJECTION_LAG in flaws:
            H = before
        if Cause.SQUARED in flaws:
            H = H @ H
        if Cause.EUCLIDEAN in flaws:
            H = np.eye(len(H))
        x = y if Cause.NO_PROJECTION in flaws else (project or K.project)(y, H)
        return x

    return step


@pytest.mark.parametrize(
    "K", [SIMPLEX, BALL, HALFSPACE, PSD], ids=["simplex", "ball", "half", "psd"]
)
@pytest.mark.parametrize("metric", ["diagonal", "full"])
def test_the_textbook_passes(K, metric):
    report = check_adagrad(textbook(K, metric), K, ETA, metric, EPS)
    assert report.ok, report
    assert (report.round, report.checked) == (None, 100)
    assert report.projected > 0


@pytest.mark.parametrize("eps", ["auto", 0, 1e-8])
@pytest.mark.parametrize("metric", ["diagonal", "full"])
def test_our_own_passes(metric, eps):
    settings = (SIMPLEX, "worst-case", metric, eps, np.eye(D)[0])
    assert check_adagrad(ca.AdaGrad(*settings).step, *settings)


@pytest.mark.parametrize("cause", list(Cause)[: list(Cause).index(Cause.TIES)])
@pytest.mark.parametrize("metric", ["diagonal", "full"])
@pytest.mark.parametrize("K", [SIMPLEX, BALL], ids=["simplex", "ball"])
def test_each_usual_cause_is_named(K, metric, cause):
    report = check_adagrad(textbook(K, metric, flaws=[cause]), K, ETA, metric, EPS)
    assert not report
    assert report.causes == (cause,)
    assert cause in str(report)


def test_two_causes_at_once():
    flaws = (Cause.EUCLIDEAN, Cause.EPS_OUTSIDE)
    assert check_adagrad(textbook(BALL, flaws=flaws), BALL, ETA, eps=EPS).causes == flaws


def test_the_first_round_that_differs():
    # Each step is 0.3 / sqrt(t) long in both entries, so the fourth is the first to leave the ball.
    K = declare(2, lambda x: [cp.norm(x) <= 1])
    step = textbook(K, eps=0, flaws=[Cause.EUCLIDEAN])
    report = check_adagrad(step, K, ETA, eps=0, gradients=[[1, 10]] * 8)
    assert (report.round, report.causes) == (4, (Cause.EUCLIDEAN,))
    np.testing.assert_allclose(report.x, [-0.3 * (1 + 2**-0.5 + 3**-0.5)] * 2)
    np.testing.assert_allclose(report.got, [-(0.5**0.5)] * 2)
    assert report.expected[1] < report.got[1]


def test_another_tie_break_is_told_apart():
    step = textbook(BOX, eps=0, project=lambda y, H: np.where(H.diagonal() > 0, box(y), 0.5))
    report = check_adagrad(step, BOX, ETA, eps=0, gradients=np.eye(D))
    assert (report.round, report.causes) == (1, (Cause.TIES,))


def test_no_cause_is_made_up():
    report = check_adagrad(textbook(SIMPLEX), SIMPLEX, 1.1 * ETA, eps=EPS)
    assert (report.round, report.causes) == (1, ())
    assert "none of the usual" in str(report)


def test_float32_passes():
    def project(y, H):
        return simplex(y.astype("f4"), H.diagonal().astype("f4")).astype("f4")

    assert check_adagrad(textbook(SIMPLEX, project=project), SIMPLEX, ETA, eps=EPS, tol=1e-9)


@pytest.mark.parametrize(
    ("broken", "detail"),
    [(lambda x: 1 / 0, "ZeroDivisionError"), (lambda x: x * np.nan, "NaN"), (print, "NoneType")],
)
def test_a_step_that_breaks_later(broken, detail):
    opt = ca.AdaGrad(BOX, ETA)
    report = check_adagrad(lambda g: opt.step(g) if opt.t < 6 else broken(opt.x), BOX, ETA)
    assert report.round == 7
    assert detail in str(report)
    assert detail in report._repr_html_()


def test_it_says_when_the_projection_went_untested():
    step = textbook(BALL, flaws=[Cause.NO_PROJECTION])
    report = check_adagrad(step, BALL, ETA, eps=EPS, gradients=[np.ones(D)])
    assert report.ok
    assert report.projected == 0


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"step": ca.AdaGrad(BOX, 1)}, ca.InputTypeError, "`step` must be callable"),
        ({"step": lambda x, g: x}, ca.InputTypeError, r"step\(g\)"),
        ({"gradients": []}, ca.InputError, "not zero"),
        ({"gradients": [[1, 2]]}, ca.InputError, r"gradients\[0\]"),
        ({"eta": -1}, ca.InputError, "eta"),
    ],
)
def test_bad_input(options, error, message):
    with pytest.raises(error, match=message):
        check_adagrad(**{"step": box, "K": BOX, "eta": 1} | options)
