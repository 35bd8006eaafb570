"""The loop, and what its trace holds."""

import copy
import functools
import pickle
import subprocess
import sys
import tracemalloc
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import tqdm
from hypothesis import given
from hypothesis import strategies as st

import cvx_adagrad as ca
from cvx_adagrad.__main__ import main
from cvx_adagrad.losses import Expression, Linear, LogWealth, Squared
from cvx_adagrad.runs import _recorder

G = np.random.default_rng(0).standard_normal((12, 3))


def box(shape=3):
    return ca.ConvexSet(cp.Variable(shape, bounds=[-1, 1]))


def by_hand(opt, gradients):
    """The points played."""
    return np.array([opt.x, *map(opt.step, gradients)])[:-1]


@pytest.mark.parametrize(
    "learner",
    [
        ca.AdaGrad,
        functools.partial(ca.AdaGrad, metric="full"),
        ca.OnlineGradientDescent,
        ca.OnlineNewtonStep,
    ],
)
def test_plays_then_observes(learner):
    opt, twin = learner(box(), 0.3), learner(box(), 0.3)
    trace, played = ca.run(opt, Linear(G)), by_hand(twin, G)
    np.testing.assert_array_equal(trace.iterates, played)
    np.testing.assert_array_equal(trace.gradients, G)
    np.testing.assert_allclose(trace.losses, (G * played).sum(1))
    np.testing.assert_allclose(trace.average, played.mean(0))
    np.testing.assert_array_equal([opt.x, trace.learner.x], [twin.x, twin.x])
    assert len(trace) == opt.t == 12


def refilled():
    buffer = np.empty(3)
    for buffer[:] in G:
        yield buffer


def vandal(t, x):
    x[:] = np.nan
    return G[t]


@pytest.mark.parametrize(
    ("source", "has_losses"),
    [
        (lambda: G, False),
        (lambda: G.tolist(), False),
        (lambda: pd.DataFrame(G), False),
        (lambda: sp.csr_matrix(G), False),
        (lambda: iter(sp.csr_matrix(G)), False),
        (lambda: (sp.coo_array(g) for g in G), False),
        (refilled, False),
        (lambda: vandal, False),
        (lambda: lambda t, x: (G[t] @ x, G[t]), True),
        (lambda: [lambda x, g=g: (g @ x, g) for g in G], True),
    ],
)
def test_every_kind_of_source(source, has_losses):
    trace, expected = (ca.run(ca.AdaGrad(box(), 0.3), s, 12) for s in (source(), Linear(G)))
    np.testing.assert_allclose(trace.iterates, expected.iterates)
    np.testing.assert_array_equal(trace.gradients, G)
    np.testing.assert_allclose(trace.losses, expected.losses if has_losses else np.nan)
    assert trace.regret(linearized=True) == pytest.approx(expected.regret())


def test_a_pair_of_numbers_is_a_gradient_in_two_dimensions_and_a_loss_in_none():
    assert ca.run(ca.AdaGrad(box(2), 1), lambda x: (3, 4), 1).gradients.tolist() == [[3, 4]]
    trace = ca.run(ca.AdaGrad(box(()), 1), lambda x: (3, 4), 1)
    assert (trace.total_loss, trace.gradients.tolist()) == (3, [4])


def test_a_generator_is_drawn_one_round_at_a_time():
    opt = ca.AdaGrad(box(), 0.3)
    stream = (opt.x - g for g in G)
    trace = ca.run(opt, stream, rounds=5)
    np.testing.assert_allclose(trace.gradients, trace.iterates - G[:5])
    assert len(ca.run(opt, stream)) == 7
    with pytest.raises(ca.InputError, match="no rounds"):
        ca.run(opt, stream)


@given(
    every=st.integers(1, 45),
    block=st.sampled_from([1, 200, 1000, 10**5]),
    kind=st.sampled_from(["dense", "sparse", "mixed", "regularised", "ball"]),
    eps=st.sampled_from(["auto", 0.5]),
    seed=st.integers(0, 1000),
)
def test_thinning_and_sparsity_change_only_what_is_kept(every, block, kind, eps, seed):
    rng, x = np.random.default_rng(seed), cp.Variable(6)
    A, b = rng.standard_normal((40, 6)) * (rng.random((40, 6)) < 0.2), rng.standard_normal(40)
    K = ca.ConvexSet(x, [cp.norm(x) <= 1] if kind == "ball" else [x >= -0.5, x <= 1])
    r = 0.01 * cp.norm1(x) if kind == "regularised" else None
    opt = ca.AdaGrad(K, 0.7, eps=eps, x0=np.full(6, 0.1), regularizer=r)
    twin, played, losses, gradients = copy.copy(opt), [], [], []
    for a, target in zip(A, b, strict=True):
        played.append(twin.x)
        losses.append((a @ twin.x - target) ** 2 / 2)
        gradients.append((a @ twin.x - target) * a)
        twin.step(gradients[-1])

    def mixed(t, x):
        residual = A[t] @ x - b[t]
        return residual**2 / 2, (sp.coo_array if t % 5 else np.array)(residual * A[t])

    stream = Squared(A if kind == "dense" else sp.csr_array(A), b)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_recorder, "_BLOCK", block)
        trace = ca.run(
            opt, ca.losses.Function(mixed, 40) if kind == "mixed" else stream, every=every
        )
    kept = sorted({*range(0, 40, every), 39})
    charges = 0.01 * abs(np.array(played)).sum(1) if r is not None else 0
    assert (trace.rounds - 1).tolist() == kept
    for ours, theirs in [
        (trace.iterates, played),
        (trace.gradients, gradients),
        (trace.losses, losses),
        (trace.regret_curve(np.zeros(6)), np.cumsum(losses - b**2 / 2 + charges)),
    ]:
        np.testing.assert_allclose(ours, np.array(theirs)[kept], atol=1e-12)
    np.testing.assert_allclose(trace.average, np.mean(played, axis=0), atol=1e-12)


@pytest.mark.parametrize("eta", [1, "auto"])
@pytest.mark.parametrize("through", ["run", "step"])
def test_a_sparse_round_on_a_box_allocates_nothing_of_the_full_size(eta, through):
    size, peaks = 200_000, []
    A = sp.random_array((40, size), density=1e-4, rng=0, format="csr")

    def rows():
        for t in range(40):
            row = A[[t]]
            tracemalloc.reset_peak()
            before = tracemalloc.get_traced_memory()[0]
            yield row
            peaks.append(tracemalloc.get_traced_memory()[1] - before)

    opt, twin = (ca.AdaGrad(box(size), eta, eps=0.1) for _ in range(2))
    ca.run(twin, A, every=1000)
    tracemalloc.start()
    if through == "run":
        ca.run(opt, rows(), every=1000)
    else:
        for g in rows():
            x = opt.step(g)
            assert opt.x[0] == x[0]
    tracemalloc.stop()
    assert max(peaks[5:]) < size // 10
    np.testing.assert_allclose(opt.x, twin.x, rtol=1e-12)


def test_memory_does_not_grow_with_thinned_rounds():
    def peak(rounds):
        opt = ca.AdaGrad(box(), 1)
        tracemalloc.start()
        ca.run(opt, lambda t, x: G[t % 12], rounds, every=10**6, progress=False)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    assert peak(20_000) - peak(4_000) < 16_000 * 4  # half of one float a round


def test_recording_that_cannot_fit_is_refused_at_once():
    opt = ca.AdaGrad(box(1000), 1)
    with pytest.raises(ca.SizeLimitError, match="every="):
        ca.run(opt, lambda x: x, 10**7)
    assert opt.t == 0


@pytest.mark.parametrize("error", [KeyboardInterrupt, RuntimeError])
@pytest.mark.parametrize("when", [0, 5])
def test_the_rounds_so_far_survive_and_the_run_can_go_on(error, when):
    def fail(t, x):
        if t == when:
            raise error

    opt, stream = ca.AdaGrad(box(), 0.3), Linear(G)
    with pytest.raises(error) as caught:
        ca.run(opt, stream, callback=fail)
    first, rest = caught.value.trace, ca.run(opt, stream[when:])
    played = by_hand(ca.AdaGrad(box(), 0.3), G)
    np.testing.assert_array_equal(np.vstack([first.iterates, rest.iterates]), played)
    assert f"round {when + 1}" in caught.value.__notes__[0]
    assert len(first.to_frame()) == when
    assert f"{when} recorded" in repr(first)
    assert rest.regret() <= rest.regret_bound()
    if when:
        assert first.regret() == pytest.approx(first.total_loss + abs(G[:when].sum(0)).sum())


def test_a_step_that_fails_is_not_a_round():
    x, least = cp.Variable(3), cp.Parameter(value=0.0)
    opt = ca.AdaGrad(ca.ConvexSet(x, [x >= least, x <= 1]), 0.3)
    with pytest.raises(ca.EmptySetError) as caught:
        ca.run(opt, Linear(G), callback=lambda t, x: setattr(least, "value", t / 2.5))
    assert len(caught.value.trace) == len(caught.value.trace.iterates) == opt.t == 3


def test_a_turnover_limit_through_the_callback():
    x, held = cp.Variable(3), cp.Parameter(3, value=np.full(3, 1 / 3))
    K = ca.ConvexSet(x, [x >= 0, cp.sum(x) == 1, cp.norm1(x - held) <= 0.1])
    trace = ca.run(ca.AdaGrad(K, 1), Linear(G), callback=lambda t, x: setattr(held, "value", x))
    assert abs(np.diff(trace.iterates, axis=0)).sum(1).max() == pytest.approx(0.1, abs=1e-12)


def test_which_constraints_bind():
    x = cp.Variable()
    K, stream = ca.ConvexSet(x, [x >= -1, x <= 1]), Linear([1, 0, -100, 0.01])
    trace = ca.run(ca.AdaGrad(K, 5), stream, explain=True)
    assert trace.binding.tolist() == [[1, 0], [0, 0], [0, 1], [0, 0]]
    thinned = ca.run(ca.AdaGrad(K, 5), stream, explain=True, every=2)
    assert thinned.binding.tolist() == [[1, 0], [0, 1], [0, 0]]
    with pytest.raises(ca.InputError, match="explain=True"):
        _ = ca.run(ca.AdaGrad(K, 5), stream).binding


def test_the_bar_shows_on_long_runs_only(capsys, monkeypatch):
    ca.run(ca.AdaGrad(box(), 1), Linear(G))
    assert capsys.readouterr() == ("", "")
    bar = tqdm.tqdm
    monkeypatch.setattr(tqdm, "tqdm", lambda *args, **options: bar(*args, **options | {"delay": 0}))
    ca.run(ca.AdaGrad(box(), 1), Linear(G), progress=False)
    assert capsys.readouterr() == ("", "")
    ca.run(ca.AdaGrad(box(), 1), Linear(G))
    assert "12/12" in capsys.readouterr().err


def test_the_frame_keeps_the_labels():
    R = pd.DataFrame(np.exp(G / 9), pd.date_range("2020-01-01", periods=12), ["<b>", "y", "z"])
    trace = ca.run(ca.AdaGrad(box(), 0.1, x0=[1, 1, 1]), LogWealth(R)[1:], every=4)
    frame = trace.to_frame()
    assert frame.index.equals(R.index[[1, 5, 9, 11]])
    np.testing.assert_array_equal(frame[R.columns], trace.iterates)
    np.testing.assert_array_equal(frame["loss"], trace.losses)
    np.testing.assert_array_equal(trace.to_frame("gradients")[R.columns], trace.gradients)


def test_names_without_labels_stay_text():
    K = ca.ConvexSet(cp.Variable((1, 3), name="<i>"))
    trace = ca.run(ca.AdaGrad(K, 1), Linear(G))
    assert trace.to_frame().loc[1].index[:2].tolist() == ["<i>[0, 0]", "<i>[0, 1]"]
    assert "&lt;i&gt;" in trace._repr_html_()
    assert "<i>" not in trace._repr_html_()


def test_nothing_later_changes_a_trace():
    opt = ca.AdaGrad(box(), 0.3)
    trace = ca.run(opt, Linear(sp.csr_array(G)))

    def contents():
        arrays = trace.iterates, trace.gradients, trace.losses, trace.average, trace.hindsight().x
        return [*arrays, trace.learner.x, np.array([trace.regret(), trace.regret_bound()])]

    before = copy.deepcopy(contents())
    for array in contents():
        array[:] = 7
    ca.run(opt, Linear(sp.csr_array(G)))
    trace.learner.step(G[0])
    np.testing.assert_equal(contents(), before)


def elaborate_trace():
    x, a, radius = cp.Variable(3), cp.Parameter(3), cp.Parameter(value=1.0)
    K = ca.ConvexSet(x, [cp.norm(x) <= radius])
    opt = ca.AdaGrad(K, 0.3, "full", regularizer=0.1 * cp.norm1(x))
    return ca.run(opt, Expression(cp.abs(a @ x - 1), {a: pd.DataFrame(G)}), explain=True)


@pytest.mark.parametrize("used", [False, True])
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda t: pickle.loads(pickle.dumps(t))])
def test_traces_copy(clone, used):
    trace = elaborate_trace()
    if used:
        trace.regret(), trace.regret_bound()
    twin = clone(trace)
    pd.testing.assert_frame_equal(twin.to_frame(), trace.to_frame())
    assert (twin.regret(), twin.regret_bound()) == pytest.approx(
        (trace.regret(), trace.regret_bound())
    )
    for source in (lambda x: x + 1, (g for g in G)):
        assert len(clone(ca.run(ca.AdaGrad(box(), 1), source, 3))) == 3


def test_a_trace_in_a_new_process_which_imports_no_extras():
    script = (
        "import pickle, sys, cvx_adagrad\n"
        "assert not {'matplotlib', 'pandas', 'joblib', 'tqdm'} & set(sys.modules)\n"
        "print(pickle.load(sys.stdin.buffer).regret())"
    )
    trace = elaborate_trace()
    output = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(trace))
    assert float(output) == pytest.approx(trace.regret())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"learner": box()}, "`learner`"),
        ({"losses": 3}, "`losses`"),
        ({"losses": Linear}, "`losses`"),
        ({"losses": cp.sum(cp.Variable(3))}, "Expression"),
        ({"losses": lambda x: x}, "Pass `rounds`"),
        ({"losses": Linear(G[:0])}, "no rounds"),
        ({"losses": [G[0], G[0, :2]]}, r"round 2.*shape \(2,\)"),
        ({"losses": [G[0], G[0] * np.nan]}, "round 2.*NaN"),
        ({"losses": [(np.inf, G[0])]}, "round 1.*`loss`"),
        ({"losses": lambda x: None, "rounds": 1}, "round 1.*NoneType"),
        ({"losses": ca.losses.Function(lambda x: x, 1)}, r"\(loss, gradient\)"),
        ({"rounds": 0}, "`rounds`"),
        ({"every": 1.5}, "`every`"),
        ({"callback": 3}, "`callback`"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises((ca.InputError, ca.InputTypeError), match=message):
        ca.run(**{"learner": ca.AdaGrad(box(), 1), "losses": Linear(G)} | arguments)


def test_the_demo_prints_regret_beside_its_bound(capsys):
    main([])
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    best = next(float(row[-1]) for row in rows if row[:2] == ["Best", "fixed"])
    runs = [tuple(map(float, row[2:])) for row in rows if row[:1] == ["AdaGrad,"]]
    assert len(runs) == 2
    for wealth, regret, bound in runs:
        assert regret == pytest.approx(np.log(best / wealth), abs=2e-3)
        assert regret < bound


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
@pytest.mark.parametrize("update", ["mirror", "dual"], ids=["compiled", "not"])
def test_an_interrupt_at_any_line_leaves_a_true_record(form, update, monkeypatch):
    monkeypatch.setattr(_recorder, "_BLOCK", 10)
    K, stream = box(), Linear(form(G[:5]))
    played, lengths = by_hand(ca.AdaGrad(K, 0.3, eps=0.1, update=update), G), set()

    def interrupted(countdown):
        def tick(frame, event, _):
            nonlocal countdown
            if Path(frame.f_code.co_filename).parent.name not in ("runs", "learners"):
                return None
            countdown -= event == "line"
            if countdown == 0:
                raise KeyboardInterrupt
            return tick

        opt, earlier = ca.AdaGrad(K, 0.3, eps=0.1, update=update), sys.gettrace()
        sys.settrace(tick)
        try:
            return ca.run(opt, stream, progress=False) and None
        except KeyboardInterrupt as error:
            return getattr(error, "trace", None)  # there is none outside the loop
        finally:
            sys.settrace(earlier)

    for trace in filter(None, map(interrupted, range(1, 800))):
        lengths.add(len(trace))
        np.testing.assert_allclose(trace.iterates, played[: len(trace)])
        np.testing.assert_allclose(trace.average, played[: len(trace)].mean(0), atol=1e-15)
    assert lengths >= set(range(1, 5))


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
@pytest.mark.parametrize("steps", [0, 1, 2])
def test_a_subclass_is_played_through_its_own_step(form, steps):
    class Clipped(ca.AdaGrad):
        def step(self, g):
            g.clip(-0.5, 0.5, out=g)
            for _ in range(steps):
                super().step(g + 0.1)
            return self.x

    trace = ca.run(Clipped(box(), 0.3), Linear(form(G)))
    played = by_hand(Clipped(box(), 0.3), G.copy())
    np.testing.assert_array_equal(trace.iterates, played)
    np.testing.assert_array_equal(trace.gradients, G)
    assert trace.regret() == pytest.approx((G * played).sum() + abs(G.sum(0)).sum())


def test_an_overridden_point_and_a_patched_step_are_used():
    class Shrunk(ca.OnlineGradientDescent):
        @property
        def x(self):
            return super().x / 2

    played = by_hand(ca.OnlineGradientDescent(box(), 0.3), G)
    np.testing.assert_array_equal(ca.run(Shrunk(box(), 0.3), G).iterates, played / 2)
    opt, given = ca.AdaGrad(box((3, 1)), 1), []
    opt.step = given.append
    ca.run(opt, G)
    np.testing.assert_array_equal(given, G[:, :, None])


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda t: pickle.loads(pickle.dumps(t))]
)
@pytest.mark.parametrize("kind", ["simplex", "general", "moving", "sparse"])
def test_the_last_step_can_be_explained_after_a_run_and_a_copy(clone, kind):
    x, cap = cp.Variable(3), cp.Parameter(value=0.6)
    constraints = {
        "simplex": [x >= 0, cp.sum(x) == 1],
        "general": [x >= 0, cp.pnorm(x, 3) <= 0.6],
        "moving": [x >= 0, cp.norm(x) <= cap],
        "sparse": [x >= 0, x <= 0.1],
    }[kind]
    opt = ca.AdaGrad(ca.ConvexSet(x, constraints), 5)
    trace = ca.run(opt, Linear(sp.csr_array(G)))
    expected = opt.explain()
    point, multipliers, binding = expected.x, copy.deepcopy(expected.multipliers), expected.binding
    copied, cap.value = clone(opt), 9.0
    ca.run(opt, -G)
    for learner in (trace.learner, clone(clone(trace)).learner, copied):
        got = learner.explain()
        np.testing.assert_equal((got.x, got.multipliers), (point, multipliers))
        assert got.binding == binding
        assert any(binding)


def test_a_callback_of_the_point_alone_is_refused_before_any_step():
    opt = ca.AdaGrad(ca.ConvexSet(cp.Variable(2)), 0.1)
    with pytest.raises(ca.InputTypeError, match="two arguments"):
        ca.run(opt, np.ones((3, 2)), callback=lambda x: None)
    assert opt.t == 0
