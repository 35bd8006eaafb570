import ast

import cvxpy as cp
import numpy as np
import pytest
from matplotlib.figure import Figure

import cvx_adagrad as ca
from benchmarks.projection_gallery import BALL, BOX, INTERVAL, WRONG, ball, box, declare, simplex
from cvx_adagrad.checks import check_projection


@pytest.mark.parametrize(
    "name",
    ["clips and rescales", "ignores the weights", "uses only the diagonal", "works in place"],
)
def test_counterexamples_have_short_numbers(name):
    example = WRONG[name][1].check(seed=3).counterexample
    numbers = np.append(example.y, [] if example.H is None else example.H)
    assert all(float(f"{number:.2g}") == number for number in numbers)
    assert np.count_nonzero(example.y) <= 2


def test_a_counterexample_holds_what_really_happens():
    wrong = WRONG["inverts the weights"][1]
    example = wrong.check().counterexample
    np.testing.assert_array_equal(example.got, wrong.fn(example.y, example.H))
    np.testing.assert_allclose(example.expected, simplex(example.y, example.H), atol=1e-9)
    assert example.error == pytest.approx(abs(example.got - example.expected).max())


def test_every_kind_of_fault_is_listed_gravest_first():
    report = check_projection(lambda y: y / np.linalg.norm(y), BALL)
    assert list(report.faults) == list(report.counterexamples) == ["NaN", "moves members"]
    assert "y is in the set, but was moved" in str(report)


def test_users_text_stays_text():
    def fn(y):
        raise ValueError("<b>bold</b>\nraise SystemExit")

    fn.__name__ = "f(); <i>"
    report = check_projection(fn, declare(2, lambda x: [x >= 0], name="<u>"), trials=5)
    html = report._repr_html_()
    assert not any(tag in html for tag in ("<b>", "<i>", "<u>"))
    assert "&lt;b&gt;bold" in html
    assert "SystemExit" not in report.code
    names = {node.id for node in ast.walk(ast.parse(report.code)) if isinstance(node, ast.Name)}
    assert names == {"np", "y", "fn", "got", "expected"}


def drawn(report):
    ax = report.plot(Figure().subplots())
    ax.figure.draw_without_rendering()
    spots = {line.get_label(): line.get_xydata() for line in ax.lines}
    return ax.patches[0].get_xy(), {name: spot[0] for name, spot in spots.items() if len(spot) == 1}


def test_two_variables_are_drawn_as_they_are():
    report = check_projection(lambda y, H: ball(y), declare(2, lambda x: [cp.norm(x) <= 1]), "full")
    outline, spots = drawn(report)
    assert np.linalg.norm(outline, axis=1).max() == pytest.approx(1)
    for name in ("y", "got", "expected"):
        np.testing.assert_allclose(spots[name], getattr(report.counterexample, name))


@pytest.mark.parametrize("name", ["rescales in the l1 norm", "loses ties", "reflects eigenvalues"])
def test_a_cut_through_more_variables_keeps_distances(name):
    report = WRONG[name][1].check()
    (outline, spots), example = drawn(report), report.counterexample
    assert len(outline) > 2
    for end in ("y", "got"):
        distance = np.linalg.norm(getattr(example, end) - example.expected)
        assert np.linalg.norm(spots[end] - spots["expected"]) == pytest.approx(distance)


def test_a_scalar_without_a_result_is_drawn():
    _, spots = drawn(check_projection(lambda y: np.nan, INTERVAL, trials=5))
    assert spots.keys() == {"y", "expected"}


def test_nothing_to_draw():
    report = check_projection(box, BOX, trials=5)
    assert (report.code, report.counterexample) == ("", None)
    with pytest.raises(ca.InputError, match="no counterexample"):
        report.plot()


def test_a_set_that_has_moved_is_not_drawn():
    bound = cp.Parameter(value=2.0)
    report = check_projection(box, declare(2, lambda x: [cp.abs(x) <= bound]), trials=50)
    bound.value = 3.0
    with pytest.raises(ca.InputError, match="parameters have changed"):
        report.plot()
