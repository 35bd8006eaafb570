"""The checkers on sets with several variables, and with complex ones."""

import ast
from typing import NamedTuple

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.linalg import norm
from numpy.testing import assert_allclose, assert_equal

import cvx_adagrad as ca
from benchmarks.projection_gallery import simplex
from cvx_adagrad.checks import Cause, assert_projection, check_adagrad, check_projection

w, b, M = cp.Variable(3, name="w"), cp.Variable(name="b"), cp.Variable((2, 2), name="M")
z, rho = cp.Variable(3, complex=True, name="z"), cp.Variable((3, 3), hermitian=True, name="rho")
MODEL = ca.ConvexSet({"w": w, "b": b}, [w >= 0, cp.sum(w) == 1, cp.abs(b) <= 2])
LAYERS = ca.ConvexSet([M, w], [cp.sum_squares(M) + cp.sum_squares(w) <= 1])
STATES = ca.ConvexSet(rho, [rho >> 0, cp.trace(rho) == 1])
PLANE, DISCS = ca.ConvexSet(z), ca.ConvexSet(z, [cp.abs(z) <= 1])
MIXED = ca.ConvexSet({"z": z, "b": b}, [cp.abs(z) <= 1, cp.abs(b) <= 2])
ROW = np.array([1 + 2j, -1j, 2])
HYPERPLANE = ca.ConvexSet(z, [ROW @ z == 1j])
T = 0.5
L1 = T * cp.norm1(z)


def model(y, H=None):
    return {"w": simplex(y["w"], np.ones(3) if H is None else H["w"]), "b": y["b"].clip(-2, 2)}


def layers(y):
    length = max(1, np.hypot(norm(y[0]), norm(y[1])))
    return tuple(part / length for part in y)


def state(y, adjoint=lambda A: A.conj().T):
    values, vectors = np.linalg.eigh((y + y.conj().T) / 2)
    return vectors * simplex(values, np.ones(3)) @ adjoint(vectors)


def discs(y, H=None):
    return y / np.maximum(1, abs(y))


def mixed(y, H=None):
    return {"z": discs(y["z"]), "b": y["b"].clip(-2, 2)}


def hyperplane(y, H):
    normal = np.linalg.solve(H, ROW.conj())
    return y - normal * (ROW @ y - 1j) / (ROW @ normal)


def soft(y, H=1.0):
    return y * np.where(abs(y) > T / H, 1 - T / H / abs(y), 0)


def soft_apart(y, H=1.0):
    return soft(y.real, H) + 1j * soft(y.imag, H)


def lasso(y, H):
    return {"w": soft(y["w"], H["w"]), "b": y["b"]}


def reassigns(y):
    y["b"] = y["b"].clip(-2, 2)
    return model(y)


class Check(NamedTuple):
    K: ca.ConvexSet
    right: object
    metric: str | None = None
    regularizer: object = None

    def __call__(self, fn, **options):
        options = {"trials": 200, "regularizer": self.regularizer} | options
        return check_projection(fn, self.K, self.metric, **options)


CHECKS = {
    "model": Check(MODEL, model),
    "weighted model": Check(MODEL, model, "diagonal"),
    "layers": Check(LAYERS, layers),
    "states": Check(STATES, state),
    "mixed": Check(MIXED, mixed, "diagonal"),
    "hyperplane": Check(HYPERPLANE, hyperplane, "full"),
    "complex l1": Check(PLANE, soft, None, L1),
    "weighted complex l1": Check(PLANE, soft, "diagonal", L1),
    "lasso": Check(ca.ConvexSet({"w": w, "b": b}), lasso, "diagonal", T * cp.norm1(w)),
}
WRONG = {
    "leaves the intercept": ("model", lambda y: model(y) | {"b": y["b"]}, "infeasible"),
    "zeroes the intercept": ("model", lambda y: model(y) | {"b": 0}, "moves members"),
    "reassigns a key": ("model", reassigns, "changed its input"),
    "lacks a key": ("model", lambda y: {"w": model(y)["w"]}, "wrong shape"),
    "adds a key": ("model", lambda y: model(y) | {"c": 0}, "wrong shape"),
    "loses the intercept": ("model", lambda y: model(y) | {"b": np.nan}, "NaN"),
    "ignores the weights": ("weighted model", lambda y, H: model(y), "ignores the metric"),
    "a ball each": ("layers", lambda y: [p / max(1, norm(p)) for p in y], "infeasible"),
    "swaps the layers": ("layers", lambda y: layers(y)[::-1], "wrong shape"),
    "forgets to conjugate": ("states", lambda y: state(y, np.transpose), "infeasible"),
    "symmetrises": ("states", lambda y: state((y + y.T) / 2), "moves members"),
    "drops the imaginary part": ("states", lambda y: state(y).real, "moves members"),
    "returns the conjugate": (
        "mixed",
        lambda y, H: mixed(y | {"z": y["z"].conj()}),
        "moves members",
    ),
    "a complex intercept": ("mixed", lambda y, H: mixed(y) | {"b": 0j}, "wrong shape"),
    "transposes H": ("hyperplane", lambda y, H: hyperplane(y, H.T), "not nearest"),
    "thresholds apart": ("complex l1", soft_apart, "not the minimiser"),
    "weighs apart": ("weighted complex l1", soft_apart, "not the minimiser"),
    "shrinks the intercept": (
        "lasso",
        lambda y, H: {key: soft(y[key], H[key]) for key in y},
        "not the minimiser",
    ),
}


def run(report, fn, K):
    with np.errstate(all="ignore"):
        exec(report.code, {"K": K, report._fields()["function"]: fn})


def entries(point):
    parts = point.values() if isinstance(point, dict) else point
    return np.concatenate(list(parts), axis=None)


def drawn(report):
    ax = report.plot(Figure().subplots())
    ax.figure.draw_without_rendering()
    return ax, {
        line.get_label(): line.get_xydata()[0] for line in ax.lines if len(line.get_xdata())
    }


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", CHECKS)
def test_right_ones_pass(name, seed):
    report = CHECKS[name](CHECKS[name].right, seed=seed)
    assert report.ok, report
    assert report.skipped <= 10


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", WRONG)
def test_wrong_ones_fail_with_code_that_fails_until_they_are_fixed(name, seed):
    key, fn, fault = WRONG[name]
    report = CHECKS[key](fn, seed=seed)
    assert report.fault == fault, report
    with pytest.raises(AssertionError):
        run(report, fn, CHECKS[key].K)
    run(report, CHECKS[key].right, CHECKS[key].K)


@pytest.mark.parametrize("name", ["ignores the weights", "transposes H", "weighs apart"])
def test_a_counterexample_is_short_and_holds_what_really_happens(name):
    key, fn, _ = WRONG[name]
    example = CHECKS[key](fn).counterexample
    with np.errstate(all="ignore"):
        got, right = fn(example.y, example.H), CHECKS[key].right(example.y, example.H)
    assert_equal(example.got, got)
    assert_allclose(entries(example.expected), entries(right), atol=1e-9)
    numbers = np.append(entries(example.y), entries(example.H)).astype(complex).view(float)
    assert all(float(f"{number:.2g}") == number for number in numbers)


@pytest.mark.parametrize(
    ("result", "detail"),
    [
        ({"w": [1, 0, 0], "bias": 0}, "lacks the key 'b' and has the unknown key 'bias'"),
        ({"w": [1, 0, 0], "b": [0]}, "result['b'] has shape (1,)"),
        ({"w": [1, 0, 0], "b": None}, "result['b'], of type NoneType"),
        ({"w": [1, 0, 0], "b": np.inf}, "result['b'] holds an infinite value"),
        (np.zeros(4), "must be a dict with the keys ['w', 'b']"),
    ],
)
def test_a_faulty_part_is_named(result, detail):
    with pytest.raises(AssertionError) as caught:
        assert_projection(lambda y: result, MODEL, trials=5)
    assert detail in str(caught.value)
    assert detail in str(check_adagrad(lambda g: result, MODEL, 1))


@pytest.mark.parametrize("K", [MODEL, LAYERS, DISCS, MIXED], ids=["dict", "list", "complex", "mix"])
@pytest.mark.parametrize("metric", ["diagonal", "full"])
def test_our_own_projection_passes(K, metric):
    assert_projection(K.project, K, metric, singular=True, trials=100)


@pytest.mark.parametrize("metric", ["diagonal", "full"])
def test_the_code_for_a_singular_metric_accepts_any_minimiser(metric):
    def fn(y, H):
        singular = not entries(H).all() if metric == "diagonal" else np.linalg.cond(H) > 1e12
        return {"z": np.zeros(3), "b": 0.0} if singular else MIXED.project(y, H)

    report = check_projection(fn, MIXED, metric, singular=True, trials=100)
    with pytest.raises(AssertionError):
        run(report, fn, MIXED)
    run(report, MIXED.project, MIXED)


def test_your_own_points_and_metrics_arrive_as_they_are():
    y = {"z": ROW, "b": 3.0}
    weights, matrix = (
        {"z": [1.0, 2, 3], "b": 4.0},
        np.eye(4) + np.outer([*ROW, 1], [*ROW.conj(), 1]),
    )
    for kind, H in [("diagonal", weights), ("full", matrix)]:
        calls = []

        def fn(y, H, calls=calls):
            calls.append([*entries(y), *entries(H)])
            return MIXED.project(y, H)

        assert_projection(fn, MIXED, kind, points=[y], metrics=[H], trials=1)
        assert [*entries(y), *entries(H)] in calls


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"points": [{"z": ROW}]}, r"`points\[0\]` lacks the key 'b'"),
        ({"points": {"z": ROW, "b": 0}}, "not one dict"),
        ({"metrics": [{"z": [1, 1, 1], "c": 1}]}, r"`metrics\[0\]` lacks the key 'b'"),
        ({"metrics": [{"z": ROW, "b": 1}]}, "must be real"),
        ({"metrics": [np.eye(7)]}, r"Hermitian matrix .* \(4, 4\)"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises((ca.InputError, ca.InputTypeError), match=message):
        check_projection(mixed, MIXED, "full", **options)


def test_a_labelled_part_is_aligned():
    def fn(y):
        x = model(y)
        return x | {"w": pd.Series(x["w"], list("pqr")).iloc[::-1]}

    assert_projection(fn, MODEL, points=[{"w": pd.Series(1.0, list("pqr")), "b": 0}], trials=50)


def test_single_precision_is_allowed_for():
    report = check_projection(lambda y: discs(y.astype(np.complex64)), DISCS, tol=0, trials=100)
    assert (report.ok, report.precision) == (True, "float32")


@pytest.mark.parametrize("name", ["thresholds apart", "weighs apart"])
def test_thresholds_of_each_part_are_diagnosed(name):
    key, fn, _ = WRONG[name]
    assert CHECKS[key](fn).diagnosis == "It treats the real and the imaginary parts apart."


def test_a_result_that_is_not_quite_hermitian_is_judged():
    def fn(y):
        return state(y) + 1e-5j * np.eye(3)

    report = check_projection(fn, STATES, regularizer=cp.lambda_max(rho), trials=20)
    assert "not the minimiser" in report.faults


def test_users_names_stay_text():
    class Key:
        def __repr__(self):
            return "print('<i>')"

    text, other, v = "<b>'\"\n$\\no$", Key(), cp.Variable(name="<u>")
    K = ca.ConvexSet({text: v, other: b}, [v + b <= 1])
    report = check_projection(lambda y: y, K, trials=50)
    assert not any(tag in report._repr_html_() for tag in ("<b>", "<i>", "<u>"))
    names = {node.id for node in ast.walk(ast.parse(report.code)) if isinstance(node, ast.Name)}
    assert names == {"np", "k", "v", "y", "fn", "got", "expected", "K", "list"}
    run(report, K.project, K)
    assert drawn(report)[0].get_xlabel() == text


def test_a_complex_number_is_drawn_in_its_plane():
    u = cp.Variable(complex=True, name="u")
    report = check_projection(lambda y: discs(y).conj(), ca.ConvexSet(u, [cp.abs(u) <= 1]))
    ax, spots = drawn(report)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("Re u", "Im u")
    assert norm(ax.patches[0].get_xy(), axis=1).max() == pytest.approx(1)
    for name in ("y", "got", "expected"):
        assert complex(*spots[name]) == getattr(report.counterexample, name)


@pytest.mark.parametrize(
    "name", ["a ball each", "drops the imaginary part", "weighs apart", "shrinks the intercept"]
)
def test_a_cut_keeps_distances(name):
    key, fn, _ = WRONG[name]
    report = CHECKS[key](fn)
    (ax, spots), example = drawn(report), report.counterexample
    assert all(len(patch.get_xy()) > 2 for patch in ax.patches)
    assert len(ax.patches) == 1 + (CHECKS[key].regularizer is not None)
    distance = norm(entries(example.got) - entries(example.expected))
    assert norm(spots["got"] - spots["expected"]) == pytest.approx(distance)


ETA, EPS = 0.3, 0.1


def textbook(K, prox, added=lambda x, key: 0):
    """Diagonal AdaGrad on a dict. `prox(y, H)` is the map of r, so eta goes into H."""
    x = K.project({key: np.zeros(shape) for key, shape in K.shape.items()})
    G = dict.fromkeys(x, EPS**2)

    def step(g):
        nonlocal x, G
        g = {key: g[key] + added(x, key) for key in x}
        G = {key: G[key] + abs(g[key]) ** 2 for key in x}
        H = {key: np.sqrt(G[key]) / ETA for key in x}
        x = prox({key: x[key] - g[key] / H[key] for key in x}, H)
        return x

    return step


def sparse_mixed(y, H, threshold=soft):
    return mixed(y | {"z": threshold(y["z"], H["z"])})


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("K", "r", "right", "wrong", "causes"),
    [
        (MODEL, None, model, lambda y, H: model(y), (Cause.EUCLIDEAN,)),
        (MIXED, None, mixed, lambda y, H: y, (Cause.NO_PROJECTION,)),
        (MIXED, L1, sparse_mixed, mixed, (Cause.NO_REGULARIZER,)),
        (MIXED, L1, sparse_mixed, lambda y, H: sparse_mixed(y, H, soft_apart), ()),
    ],
)
def test_adagrad_from_the_textbook(K, r, right, wrong, causes, seed):
    options = {"eps": EPS, "regularizer": r, "seed": seed}
    report = check_adagrad(textbook(K, right), K, ETA, **options)
    assert (report.ok, report.checked) == (True, 100), report
    report = check_adagrad(textbook(K, wrong), K, ETA, **options)
    assert (report.ok, report.causes) == (False, causes)
    assert report.x.keys() == report.got.keys() == report.expected.keys() == K.shape.keys()
    again = check_adagrad(textbook(K, wrong), K, ETA, gradients=report.gradients, **options)
    assert str(again) == str(report)


@pytest.mark.parametrize("metric", ["diagonal", "full"])
@pytest.mark.parametrize(
    ("K", "r"), [(LAYERS, None), (LAYERS, cp.norm1(w)), (STATES, None), (DISCS, L1)]
)
def test_our_own_adagrad_passes(K, r, metric):
    assert check_adagrad(
        ca.AdaGrad(K, ETA, metric, regularizer=r).step, K, ETA, metric, regularizer=r
    )


def test_a_weight_for_each_part_of_an_entry_is_named():
    real = ca.AdaGrad(ca.ConvexSet(cp.Variable(6)), ETA, eps=EPS)
    report = check_adagrad(lambda g: real.step(g.view(float)).view(complex), PLANE, ETA, eps=EPS)
    assert report.causes == (Cause.UNPAIRED,)
    assert (report.gradients.shape, report.gradients.dtype) == ((100, 3), complex)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("K", "project", "r", "added"),
    [
        (MODEL, model, T * cp.sum_squares(w), lambda x, key: 2 * T * x[key] * (key == "w")),
        (MODEL, model, T * cp.abs(b), lambda x, key: T * np.sign(x[key]) * (key == "b")),
        (MIXED, mixed, L1, lambda x, key: T * x[key] / (abs(x[key]) + 1e-300) * (key == "z")),
    ],
    ids=["ridge", "l1", "complex l1"],
)
def test_a_subgradient_added_to_g_is_named(K, project, r, added, seed):
    report = check_adagrad(textbook(K, project, added), K, ETA, eps=EPS, regularizer=r, seed=seed)
    assert report.causes == (Cause.SUBGRADIENT,)
