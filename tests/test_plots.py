"""What the pictures draw."""

import cvxpy as cp
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import cvx_adagrad as ca

AWKWARD = [r"$\nonsense{$", "_hidden"]
G = pd.DataFrame(np.random.default_rng(0).normal(0.5, 1, (30, 2)) * [1, 5], columns=AWKWARD)


def make(constraints=lambda x: [cp.norm(x) <= 1, x >= -0.8], **options):
    x = cp.Variable(2)
    opt = ca.AdaGrad(ca.ConvexSet(x, constraints(x)), 0.5, **options)
    return ca.run(opt, ca.losses.Linear(G), explain=True)


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.subplots()
    figure.draw_without_rendering()  # fails on a label that is taken for a formula


def lines(ax):
    return {line.get_label(): line.get_xydata() for line in ax.lines}


def test_regret_against_its_bound(ax):
    trace = make()
    assert trace.plot(ax) is ax
    np.testing.assert_allclose(lines(ax)["regret"][:, 1], trace.regret_curve())
    np.testing.assert_allclose(lines(ax)["certificate"][-1], [30, trace.certificate()])


def test_no_bound_is_drawn_where_there_is_none(ax):
    make(lambda x: []).plot(ax, comparator=[0, 0])
    assert list(lines(ax)) == ["regret"]


def test_new_axes_by_default():
    matplotlib.use("agg")
    figure = make().plot().figure
    assert figure is plt.gcf()
    plt.close(figure)


def test_comparison(ax):
    traces = [make(), make(metric="full")]
    ca.plots.compare(dict(zip(AWKWARD, traces, strict=True)), ax)
    ca.plots.compare([None, *traces], ax, what="loss")
    ends = [trace.regret() for trace in traces] + [trace.total_loss for trace in traces]
    np.testing.assert_allclose([xy[-1, 1] for xy in lines(ax).values()], ends)
    assert len(ax.get_legend().texts) == 4


def test_iterates(ax):
    trace = make()
    ca.plots.iterates(trace, ax)
    np.testing.assert_array_equal([line.get_ydata() for line in ax.lines], trace.iterates.T)
    assert len(ax.get_legend().texts) == 2


def test_binding(ax):
    trace = make()
    ca.plots.binding(trace, ax, names=AWKWARD)
    covered = [sum(bar.get_extents().width for bar in row.get_paths()) for row in ax.collections]
    assert covered == trace.binding.sum(0).tolist()
    assert trace.binding.any()


@pytest.mark.parametrize("options", [{}, {"metric": "full"}, {"metric": "full", "eps": 0}])
def test_path_with_the_set_and_the_metric(ax, options):
    trace = make(lambda x: [cp.norm1(x) <= 1], **options)
    ca.plots.path(trace, ax)
    np.testing.assert_allclose(abs(ax.patches[0].get_xy()).sum(1), 1)
    np.testing.assert_array_equal(lines(ax)["path"][:-1], trace.iterates)
    ring, H = ax.lines[-1].get_xydata() - trace.learner.x, trace.learner.H
    levels = np.einsum("ti,ij,tj->t", ring, H if H.ndim == 2 else np.diag(H), ring)
    np.testing.assert_allclose(levels, levels[0])


def test_path_on_an_unbounded_set_and_in_other_dimensions(ax):
    ca.plots.path(make(lambda x: [cp.sum(x) >= -1]), ax)
    assert ax.patches[0].get_xy().sum(1).min() == pytest.approx(-1)
    with pytest.raises(ca.InputError, match="2 entries"):
        ca.plots.path(ca.run(ca.AdaGrad(ca.ConvexSet(cp.Variable(3)), 1), np.eye(3)))


@pytest.mark.parametrize("value", [[1.0, 2.0], np.ones(3), [], "run"])
def test_what_is_not_a_trace_is_named(value):
    with pytest.raises(ca.InputTypeError, match=r"`traces\['mine'\]` must be one Trace"):
        ca.plots.compare({"failed": None, "mine": value})
    with pytest.raises(ca.InputTypeError, match=r"`traces\[0\]` must be one Trace"):
        ca.plots.compare([value], what="loss")
    for plot in (ca.plots.regret, ca.plots.iterates, ca.plots.binding, ca.plots.path):
        with pytest.raises(ca.InputTypeError, match="`trace` must be one Trace"):
            plot(value)
