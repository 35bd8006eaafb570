"""The cookbook's declarations do what their text says, by formulas without CVXPY."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import isotonic_regression, nnls

from tests.docs.pages import ROOT, run_examples


@pytest.fixture(scope="module")
def book():
    return SimpleNamespace(**run_examples(ROOT / "docs" / "cookbook.md"))


def test_each_portfolio_limit_binds(book):
    turnover = abs(np.diff(book.trades.iterates, axis=0)).sum(axis=1).max()
    tracking = np.std(book.returns @ (book.tracker - 1 / 6)) * np.sqrt(252)
    tail = -np.sort(book.returns @ book.careful)[:10].mean()
    wealth = np.append(0, book.returns @ book.safe).cumsum()
    drawdown = (np.maximum.accumulate(wealth) - wealth).max()
    assert_allclose([turnover, tracking, tail, drawdown], [0.1, 0.03, 0.012, 0.08], rtol=1e-10)


def test_a_trusted_correlation_moves_less(book):
    assert book.weighted[0, 1] > 0.98 and abs(np.linalg.eigvalsh(book.weighted)[0]) < 1e-12


def test_the_curves(book):
    expected = isotonic_regression(book.observed, weights=book.counts).x
    assert_allclose(book.isotonic, expected, atol=1e-12)
    t, roots = book.t[:, None], np.sqrt(book.counts)
    basis = np.hstack([t**0, -(t**0), t, -t, np.maximum(t - t[1:-1].T, 0)])
    expected = basis @ nnls(roots[:, None] * basis, roots * book.observed)[0]
    assert_allclose(book.convex, expected, atol=1e-9)


def test_transport_on_a_line_costs_the_gap_between_distribution_functions(book):
    gap = abs(np.cumsum(np.append(book.supply, 0) - book.need)).sum()
    assert -book.plans.support(-book.cost) == pytest.approx(gap, abs=1e-12)


def test_reconciliation_is_generalised_least_squares(book):
    S, H = np.array([[1, 1], [1, 0], [0, 1], [0, 0]]), np.linalg.inv(book.covariance)
    expected = S @ np.linalg.solve(S.T @ H @ S, S.T @ H @ [100, 60, 48, 0.5])
    assert_allclose(book.reconciled, expected, atol=1e-11)


def test_calibrated_weights_are_a_clipped_linear_function_of_the_features(book):
    factors = 1 - book.features @ book.survey.multipliers["totals"]
    assert_allclose(book.survey.x, book.design * factors.clip(0.5, 2), rtol=1e-10)
    assert_allclose(book.features.T @ book.survey.x, book.totals, rtol=1e-12)


def test_the_lyapunov_inequalities_are_tight(book):
    A, Q, B = book.A, book.lyapunov, book.stable
    for matrix in (A.T @ Q + Q @ A + 0.2 * Q, B.T @ Q @ B - 0.98 * Q):
        assert abs(np.linalg.eigvalsh(matrix)[-1]) < 1e-10
