"""Subclasses of Learner, and objects that only have `x` and `step`."""

import copy
import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cvx_adagrad as ca
from cvx_adagrad.losses import Linear

G = np.random.default_rng(0).normal(size=(12, 4))
x, cap = cp.Variable(4), cp.Parameter(value=1.0)
K = ca.ConvexSet(x, [x >= -0.2, cp.pnorm(x, 3) <= 1])


class Plain(ca.Learner):
    """Diagonal AdaGrad, with state that changes in place before it projects."""

    def __init__(self, K, eta, regularizer=None):
        super().__init__(K, regularizer=regularizer)
        self.eta, self._squares, self.notes = eta, np.full(len(self.point), 0.01), {"norms": []}

    def update(self, g):
        self._squares += g * g
        self.notes["norms"].append(np.linalg.norm(g))
        self.H = np.sqrt(self._squares)
        penalty = 0 if self.regularizer is None else self.eta
        return self.project(self.point - self.eta * g / self.H, self.H, penalty)


class Bare:
    def __init__(self, x):
        self.x = x

    def step(self, g):
        self.x = np.clip(self.x - 0.1 * g, -0.2, 0.5)


def play(opt, stream):
    return np.array([opt.step(g) for g in stream])


@pytest.mark.parametrize("regularizer", [None, 0.1 * cp.norm1(x)])
def test_a_subclass_gets_what_adagrad_has(regularizer):
    mine, ours = Plain(K, 0.5, regularizer), ca.AdaGrad(K, 0.5, eps=0.1, regularizer=regularizer)
    first, second = (ca.run(opt, Linear(G), explain=True) for opt in (mine, ours))
    assert_allclose(first.iterates, second.iterates, atol=1e-12)
    assert_allclose(first.prices[0], second.prices[0], atol=1e-10)
    assert (first.binding == second.binding).all() and mine.explain().route == "newton"
    assert first.regret() <= first.regret_bound() == pytest.approx(second.certificate())
    assert mine.regret_bound() >= first.regret() - 0.1 and "0.5" in repr(mine)


def test_a_subclass_works_on_several_variables_and_labels():
    u, v = cp.Variable(3), cp.Variable()
    several = ca.ConvexSet({"u": u, "v": v}, [cp.hstack([u, v]) >= -0.2])
    opt, flat = Plain(several, 0.5), Plain(ca.ConvexSet(x, [x >= -0.2]), 0.5)
    for k, g in enumerate(G):
        opt.step({"v": g[3], "u": pd.Series(g[:3], list("abc"))[:: -1 if k else 1]})
    assert_allclose(opt.point, play(flat, G)[-1])


def test_a_failed_update_is_undone():
    moving = ca.ConvexSet(x, [x >= 0.1, cp.sum(x) <= cap])
    opt = Plain(moving, 0.5)
    play(opt, G[:3])
    cap.value = 0.1
    with pytest.raises(ca.EmptySetError):
        opt.step(G[9])
    cap.value = 1.0
    assert (opt.t, len(opt.notes["norms"])) == (3, 3)
    assert_allclose(play(opt, G[3:]), play(Plain(moving, 0.5), G)[3:], atol=1e-12)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Plain(K, 0.5),
        lambda: ca.OnlineGradientDescent(K, 0.5),
        lambda: ca.OnlineNewtonStep(K, 0.5, 0.3),
    ],
)
def test_checkpoints_and_copies_continue(make, tmp_path):
    opt = make()
    play(opt, G[:5])
    opt.save(tmp_path / "run")
    twins = type(opt).load(tmp_path / "run", K), copy.copy(opt), pickle.loads(pickle.dumps(opt))
    expected = play(opt, G[5:])
    for twin in twins:
        assert_allclose(play(twin, G[5:]), expected, atol=1e-9)
        assert twin.regret_bound() == pytest.approx(opt.regret_bound())
        assert vars(twin).get("notes") == vars(opt).get("notes")
    with pytest.raises(ca.CheckpointError, match=f"holds the learner {type(opt).__name__}"):
        ca.AdaGrad.load(tmp_path / "run", K)


def test_what_cannot_be_saved_is_named_and_loses_nothing(tmp_path):
    opt = Plain(K, 0.5)
    opt.save(tmp_path / "run")
    opt.schedule = np.sqrt
    with pytest.raises(ca.InputTypeError, match="`schedule`"):
        opt.save(tmp_path / "run")
    assert Plain.load(tmp_path / "run", K).eta == 0.5


def test_a_subclass_of_adagrad_may_change_its_update():
    class Clipped(ca.AdaGrad):
        def update(self, g):
            return super().update(g.clip(-0.3, 0.3))

    box = ca.ConvexSet(x, [cp.abs(x) <= 1])
    trace = ca.run(Clipped(box, 0.5), Linear(G))
    assert_allclose(trace.learner.x, play(ca.AdaGrad(box, 0.5), G.clip(-0.3, 0.3))[-1])
    assert trace.learner.regret_bound() == pytest.approx(trace.regret())


def test_a_bad_update_is_named():
    class Forgetful(ca.Learner):
        def update(self, g):
            self.project(self.point - g)

    with pytest.raises(ca.InputTypeError, match="the result of update"):
        Forgetful(K).step(G[0])
    with pytest.raises(ca.InputError, match="`regularizer`"):
        Forgetful(K).project(G[0], penalty=1)


def test_any_object_with_x_and_step_runs():
    mine, twin = Bare(np.zeros(4)), Bare(np.zeros(4))
    trace = ca.run(mine, Linear(G))
    played = [np.zeros(4)] + [twin.step(g) or twin.x for g in G]
    assert_allclose(trace.iterates, played[:-1])
    assert trace.learner is mine and "Bare" in repr(trace)
    assert trace.regret(np.zeros(4)) == pytest.approx(np.vdot(G, played[:-1]))
    for figure in (trace.regret, trace.regret_bound):
        with pytest.raises(ca.InputError, match="attribute `K`"):
            figure()
    mine = Bare(np.zeros(4))
    mine.K = ca.ConvexSet(x, [x >= -0.2, x <= 0.5])
    trace, total = ca.run(mine, Linear(G)), G.sum(axis=0)
    expected = np.vdot(G, played[:-1]) - np.minimum(-0.2 * total, 0.5 * total).sum()
    assert trace.regret() == pytest.approx(expected) == trace.regret_bound()


def test_no_public_member_is_for_the_package_alone():
    classes = [getattr(home, name) for home in (ca, ca.losses) for name in home.__all__]
    members = [getattr(c, name) for c in classes for name in dir(c) if not name.startswith("_")]
    assert not [m for m in members if "own use" in (m.__doc__ or "")]


class Nested(ca.Learner):
    __slots__ = ("count",)

    def __init__(self, K):
        super().__init__(K)
        self.count, self.rng, self.inner = np.ones(1), np.random.default_rng(0), ca.AdaGrad(K, 0.5)

    def update(self, g):
        self.count += 1
        return self.inner.step(g / self.count + self.rng.normal(size=4))


def test_a_trace_keeps_any_state_as_it_was():
    trace = ca.run(opt := Nested(K), G)
    ahead = [learner.step(G[0]) for learner in (trace.learner, opt, trace.learner)]
    assert_allclose(ahead[1:], [ahead[0]] * 2, atol=1e-10)


def test_a_subclass_of_adagrad_with_its_own_update_loads_as_itself(tmp_path):
    class Signs(ca.AdaGrad):
        __slots__ = ("size",)

        def __init__(self, K, size):
            super().__init__(K, 0.5)
            self.size = size

        def update(self, g):
            return super().update(self.size * np.sign(g))

    play(opt := Signs(K, 2.0), G[:3])
    opt.save(tmp_path / "run")
    assert_allclose(Signs.load(tmp_path / "run", K).step(G[3]), opt.step(G[3]), atol=1e-10)
    with pytest.raises(ca.CheckpointError, match="Signs"):
        ca.AdaGrad.load(tmp_path / "run", K)
