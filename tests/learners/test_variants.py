"""The adaptive step size, dual averaging, decay and the sketch."""

import copy
import pickle
import tracemalloc
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import cvx_adagrad as ca
from cvx_adagrad.losses import Linear, Logistic, Squared

rng = np.random.default_rng(0)
G = rng.normal(size=(30, 4)) + np.array([1, -0.5, 0, 0.2])
A = rng.normal(size=(400, 4))
b = A @ [3, -2, 1, 0] + rng.normal(size=400)
x = cp.Variable(4)
SETS = {
    "box": lambda v: [v >= -0.5, v <= 1],
    "simplex": lambda v: [v >= 0, cp.sum(v) == 1],
    "l1 ball": lambda v: [cp.norm1(v) <= 1],
    "curved": lambda v: [cp.pnorm(v, 3) <= 1, v[0] + v[1] <= 0.3],
}
VARIANTS = {
    "auto": {},
    "auto, full": {"metric": "full"},
    "auto, dual": {"update": "dual"},
    "auto, decay": {"decay": 0.9},
    "auto, sketch": {"metric": "sketch", "rank": 2},
    "fixed": {"eta": 0.3},
    "worst-case": {"eta": "worst-case", "metric": "full"},
    "dual": {"eta": 0.3, "update": "dual", "metric": "full"},
    "decay": {"eta": 0.3, "decay": 0.7, "metric": "full"},
    "sketch": {"eta": 0.3, "metric": "sketch", "rank": 3, "decay": 0.95},
}
every_variant = pytest.mark.parametrize("options", VARIANTS.values(), ids=VARIANTS)


def declare(name, unit=1.0):
    return ca.ConvexSet(x, SETS[name](x / unit))


def play(opt, stream):
    return np.array([opt.step(g) for g in stream])


@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize("metric", ["diagonal", "full"])
@pytest.mark.parametrize(("unit", "scale"), [(1e-9, 1e200), (1e6, 1e-200), (1e-100, 1)])
def test_the_default_is_free_of_units(name, metric, unit, scale):
    expected = play(ca.AdaGrad(declare(name), metric=metric), G)
    found = play(ca.AdaGrad(declare(name, unit), metric=metric), G * scale) / unit
    assert_allclose(found, expected, rtol=0, atol=1e-8 * abs(expected).max())


@pytest.mark.parametrize("name", SETS)
def test_a_loose_limit_does_not_move_the_default(name):
    loose = ca.ConvexSet(x, [*SETS[name](x), cp.sum(x) <= 1e7, x >= -1e20])
    assert_allclose(play(ca.AdaGrad(loose), G), play(ca.AdaGrad(declare(name)), G), atol=1e-8)


@pytest.mark.parametrize("metric", ["diagonal", "full"])
@pytest.mark.parametrize("limits", [[], [x[0] >= 0], [cp.abs(x) <= 1e3], [cp.norm(x) <= 1e15]])
@pytest.mark.parametrize("unit", [1e-4, 1, 1e2])
def test_the_default_finds_the_scale_on_unbounded_and_loose_sets(metric, limits, unit):
    K, stream = ca.ConvexSet(x, limits), Squared(A / unit, b)
    best = np.linalg.lstsq(A / unit, b)[0]
    regrets = [
        ca.run(ca.AdaGrad(K, eta, metric), stream).regret(best)
        for eta in ("auto", *(unit * np.logspace(-0.5, 1, 4)))
    ]
    assert regrets[0] < 15 * min(regrets[1:])  # in so short a run, the warm-up is most of it


def test_the_default_needs_no_bounding_box(monkeypatch):
    monkeypatch.delattr(ca.projection.Geometry, "bounding_box")
    opt = ca.AdaGrad(declare("curved"))
    assert opt.step([0, 0, 0, 0]).tolist() == [0, 0, 0, 0] and opt.eta == "auto"
    assert abs(play(opt, G)).max() > 0 and opt.eta > 0


def test_the_default_follows_a_drift_that_the_budget_hides():
    R = np.random.default_rng(1).normal(1 + 0.005 * np.arange(4), 0.03, (1500, 4))
    assert ca.run(ca.AdaGrad(declare("simplex")), ca.losses.LogWealth(R)).learner.x[3] > 0.9


@pytest.mark.parametrize("options", [{}, {"metric": "full"}, {"update": "dual"}, {"decay": 0.99}])
@pytest.mark.parametrize("size", [1, 50])
def test_noise_alone_does_not_blow_the_default_up(options, size):
    noise = np.random.default_rng(size).normal(size=(2000, size))
    opt = ca.AdaGrad(ca.ConvexSet(cp.Variable(size)), **options)
    assert abs(ca.run(opt, lambda t, p: p + noise[t], 2000).iterates).max() < 3


def test_the_default_on_a_small_far_set_and_on_one_that_jumps():
    far = ca.ConvexSet(x, [cp.norm(x - 1e6) <= 1, x[0] <= 1e6])
    opt = ca.AdaGrad(far)
    assert 0 < np.linalg.norm(opt.x - opt.step([-1, -1, 1, -1])) < 1e-2
    floor = cp.Parameter(value=0.0)
    opt = ca.AdaGrad(ca.ConvexSet(x, [x[3] >= floor]))
    trace = ca.run(opt, Squared(A, b), callback=lambda t, _: setattr(floor, "value", 0.1 * (t > 2)))
    assert_allclose(trace.learner.x, [3, -2, 1, 0.1], atol=0.3)


def test_dual_averaging_with_an_l1_term_has_the_closed_form():
    opt = ca.AdaGrad(declare("box"), 0.7, eps=0.2, regularizer=0.4 * cp.norm1(x), update="dual")
    for t, g in enumerate(G, 1):
        total, H = G[:t].sum(axis=0), np.sqrt(0.04 + (G[:t] ** 2).sum(axis=0))
        expected = -0.7 * np.sign(total) * (abs(total) - 0.4 * t).clip(0) / H
        assert_allclose(opt.step(g), expected.clip(-0.5, 1), atol=1e-14)
    assert opt.x[2] == 0


def test_gradient_descent_with_an_l1_term_soft_thresholds():
    opt = ca.OnlineGradientDescent(declare("box"), 0.5, regularizer=0.4 * cp.norm1(x))
    for t, g in enumerate(G, 1):
        rate = 0.5 / np.sqrt(t)
        y = opt.x - rate * g
        expected = np.sign(y) * (abs(y) - 0.4 * rate).clip(0)
        assert_allclose(opt.step(g), expected.clip(-0.5, 1), atol=1e-14)


def test_decay_forgets_for_ever_without_harm():
    stream = np.vstack([G[:4], np.tile([1.0, 0, 0, 0], (1500, 1)), G[4:8]])
    for metric, eps in [("diagonal", 0), ("full", 0), ("full", 0.1)]:
        opt = ca.AdaGrad(declare("box"), 0.1, metric, eps, decay=0.25)
        play(opt, stream)
        squares = stream[-30:].T * 0.25 ** np.arange(30)[::-1] @ stream[-30:] + eps**2 * np.eye(4)
        if metric == "diagonal":
            assert_allclose(opt.H**2, squares.diagonal())
        else:
            assert_allclose(opt.H @ opt.H, squares, atol=1e-12)


@pytest.mark.parametrize("term", [None, "l1", "l2"])
@pytest.mark.parametrize("name", [*SETS, "symmetric"])
def test_a_large_sketch_is_the_full_metric_below_its_rank(name, term):
    v = cp.Variable((8, 8), symmetric=True) if name == "symmetric" else cp.Variable(64)
    K = ca.ConvexSet(v, [v >> 0, cp.trace(v) <= 1] if name == "symmetric" else SETS[name](v))
    r = {None: None, "l1": 0.05 * cp.sum(cp.abs(v)), "l2": 0.1 * cp.sum_squares(v)}[term]
    stream = (G[:8, :3] @ np.random.default_rng(1).normal(size=(3, 64))).reshape(8, *v.shape)
    sketch, full = (
        ca.AdaGrad(K, 2.0, metric, 0.1, regularizer=r, rank=rank)
        for metric, rank in (("sketch", 4), ("full", None))
    )
    assert_allclose(play(sketch, stream), play(full, stream), atol=1e-9)
    assert sketch._projector._dispatcher.sketches[4].last is not None
    if name == "curved":
        assert_allclose(sketch.explain().multipliers, full.explain().multipliers, atol=1e-7)


def test_a_sketch_never_forms_a_matrix():
    v = cp.Variable(20_000)
    opt = ca.AdaGrad(ca.ConvexSet(v, SETS["simplex"](v)), 0.01, "sketch", rank=3)
    stream = np.random.default_rng(0).normal(size=(5, v.size))
    opt.step(stream[0])
    tracemalloc.start()
    points = play(opt, stream[1:])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * 8 * v.size and points.min() == 0
    assert_allclose(points.sum(axis=1), 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rank": 3}, "`rank` goes with metric='sketch'"),
        ({"metric": "sketch"}, "needs a `rank`"),
        ({"metric": "sketch", "rank": 0}, "`rank` must be"),
        ({"update": "dual", "decay": 0.9}, "`decay` does not go with update='dual'"),
        ({"decay": 1.1}, "`decay` must be at most 1"),
        ({"decay": 0}, "`decay` must be"),
        ({"update": "lazy"}, "`update` must be one of"),
        ({"eta": "best"}, "'worst-case'"),
    ],
)
def test_what_makes_no_sense_is_refused_by_name(options, message):
    with pytest.raises(ca.InputError, match=message):
        ca.AdaGrad(declare("box"), **options)


@given(
    st.sampled_from(list(VARIANTS.values())),
    st.sampled_from(list(SETS)),
    st.sampled_from([None, 0.2 * cp.norm1(x - 0.1), 0.3 * cp.sum_squares(x)]),
    st.integers(0, 999),
)
def test_the_regret_is_within_its_bound(options, name, regularizer, seed):
    draw = np.random.default_rng(seed)
    rows = draw.normal(size=(25, 4)) * 10 ** draw.uniform(-2, 2) + draw.normal(size=4)
    stream = Linear(rows) if seed % 2 else Logistic(rows, np.arange(25) % 3 == 0)
    opt = ca.AdaGrad(declare(name), regularizer=regularizer, **options)
    trace = ca.run(opt, stream)
    slack = trace.hindsight().gap
    assert trace.regret() - slack <= min(trace.certificate(), trace.regret_bound())
    if regularizer is None:
        assert opt.regret_bound() == pytest.approx(trace.regret_bound())
    else:  # the learner's own charges it a round late
        r = [(x.save_value(p), regularizer.value)[1] for p in (trace.iterates[0], opt.x)]
        assert trace.regret() - r[0] + r[1] - slack <= opt.regret_bound() + 1e-9


@every_variant
@pytest.mark.parametrize("name", ["box", "curved"])
def test_the_certificate_is_its_formula(options, name):
    K = declare(name)
    opt = ca.AdaGrad(K, **options)
    trace = ca.run(opt, Linear(G), every=7)
    played = np.vstack([trace.iterates[0], play(ca.AdaGrad(K, **options), G)[:-1]])
    rounds, bounds = trace.certificate_curve()
    expected = [np.vdot(G[:t], played[:t]) + K.support(-G[:t].sum(axis=0)) for t in rounds]
    assert_allclose(bounds, expected, rtol=1e-7)
    proved = options.keys() <= {"eta", "metric"} and "eta" in options
    assert (opt.regret_bound() == pytest.approx(expected[-1])) != proved


@every_variant
@pytest.mark.parametrize("rounds", [0, 1, 9])
@pytest.mark.parametrize("name", ["l1 ball", "curved"])
def test_checkpoints_and_copies_continue(options, rounds, name, tmp_path):
    K = declare(name)
    opt = ca.AdaGrad(K, **options)
    play(opt, G[:rounds])
    opt.save(tmp_path / "run")
    twins = ca.AdaGrad.load(tmp_path / "run", K), copy.copy(opt), pickle.loads(pickle.dumps(opt))
    expected = play(opt, G[rounds:])
    for twin in twins:
        assert_allclose(play(twin, G[rounds:]), expected, atol=1e-9)
        assert (twin.t, twin.regret_bound()) == (30, pytest.approx(opt.regret_bound()))
    version = np.load(tmp_path / "run")["cvx_adagrad_format"]
    assert version == (1 if options.keys() <= {"eta", "metric"} and "eta" in options else 2)


def test_a_checkpoint_of_a_variant_follows_its_keys(tmp_path):
    u, v = cp.Variable(3), cp.Variable()
    sets = [
        ca.ConvexSet(order, [cp.norm(u) + v <= 1]) for order in ({"u": u, "v": v}, {"v": v, "u": u})
    ]
    stream = [{"u": g[:3], "v": g[3]} for g in G]
    opt = ca.AdaGrad(sets[0], metric="sketch", rank=2, update="dual")
    ca.run(opt, stream[:20])
    opt.save(tmp_path / "run")
    ends = [
        ca.run(o, stream[20:]).learner.x for o in (opt, ca.AdaGrad.load(tmp_path / "run", sets[1]))
    ]
    assert_allclose(ends[1]["u"], ends[0]["u"], rtol=1e-8)


def test_a_checkpoint_of_a_variant_from_the_first_release_with_them_opens():
    K = declare("box")
    opt = ca.AdaGrad(K, metric="sketch", rank=2, update="dual")
    expected = play(opt, G)[20:]
    loaded = ca.AdaGrad.load(Path(__file__).parents[1] / "data" / "variant_v2.npz", K)
    assert_allclose(play(loaded, G[20:]), expected, rtol=1e-8)


@every_variant
def test_a_failed_step_leaves_a_variant_as_it_was(options):
    cap = cp.Parameter(value=1.0)
    K = ca.ConvexSet(x, [x >= 0, cp.sum(x) == 1, x <= cap])
    opt, twin = (ca.AdaGrad(K, **options) for _ in range(2))
    play(opt, G[:5])
    cap.value = 0.1
    with pytest.raises(ca.EmptySetError):
        opt.step(G[20])
    cap.value = 1.0
    assert_allclose(play(opt, G[5:]), play(twin, G)[5:], atol=1e-9)
    assert opt.regret_bound() == pytest.approx(twin.regret_bound())


@pytest.mark.parametrize(
    ("constraints", "solver"),
    [
        ([cp.sum(cp.exp(x)) <= 4], None),
        ([cp.log_sum_exp(x) <= np.log(4)], None),
        ([cp.sum(cp.log1p(x)) >= 0, x <= 5], None),
        ([x >= 0], "OSQP"),
        ([cp.norm1(x) <= 1, x[0] >= x[1]], "OSQP"),
        ([x >= 0, cp.sum(x) <= 1], "CLARABEL"),
    ],
)
def test_the_default_leaves_an_origin_on_the_boundary(constraints, solver):
    K = ca.ConvexSet(x, constraints, solver)
    trace = ca.run(ca.AdaGrad(K), Squared(A[:150], b[:150]))
    assert abs(trace.learner.x).max() > 0.3


@pytest.mark.parametrize("limits", [[], [cp.abs(x) <= 10]])
def test_a_start_that_is_nearly_zero_counts_as_the_origin(limits):
    K, stream = ca.ConvexSet(x, limits), Squared(A, b)
    near, at = (ca.run(ca.AdaGrad(K, x0=[size, 0, 0, 0]), stream) for size in (1e-200, 0))
    assert near.total_loss == pytest.approx(at.total_loss)
