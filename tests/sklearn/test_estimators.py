"""The scikit-learn estimators."""

import pickle
import subprocess
import sys

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.optimize import nnls
from sklearn.datasets import load_diabetes, load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import estimator_checks_generator

import cvx_adagrad as ca
from cvx_adagrad.sklearn import AdaGradClassifier, AdaGradRegressor

X, y = load_diabetes(return_X_y=True, scaled=False)
rng = np.random.default_rng(0)
A = rng.normal(size=(600, 8)) * (rng.random((600, 8)) < [0.9, *[0.12] * 7])
labels = np.where(A @ np.linspace(1, -2, 8) + rng.logistic(size=600) > 0.8, "yes", "no")


def signs(coef, intercept):
    return {"sign": coef >= 0, "loose": intercept <= 1e6}


def ridge(coef, intercept):
    return 0.01 / 2 * cp.sum_squares(coef)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.filterwarnings("ignore:Can't check dok sparse matrix")
@pytest.mark.parametrize(
    ("estimator", "check"),
    [
        pair
        for kind in (AdaGradClassifier, AdaGradRegressor)
        for pair in estimator_checks_generator(kind(max_iter=100))
    ],
    ids=lambda item: getattr(item, "func", type(item)).__name__,
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("features", "target"), [(1, 1), (1e-8, 1e6), (10.0 ** np.arange(10), 1e-9)]
)
def test_signs_give_nonnegative_least_squares_in_any_units(features, target):
    model = AdaGradRegressor(signs, random_state=0).fit(X * features, y * target)
    residual = nnls(X - X.mean(axis=0), y - y.mean())[1]
    assert model.score(X * features, y * target) > 1 - residual**2 / (y.var() * len(y)) - 1e-3
    assert model.coef_.min() == 0 and model.binding_ == {"sign": True, "loose": False}


def test_a_regulariser_is_in_the_units_of_the_mean_loss():
    model = AdaGradRegressor(regularizer=lambda w, _: 0.5 * cp.norm1(w), random_state=0)
    ours, theirs = (m.fit(A, A @ np.arange(8.0) + 3) for m in (model, Lasso(0.5)))
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-3)
    assert ((ours.coef_ == 0) == (theirs.coef_ == 0)).all()


@pytest.mark.parametrize("options", [{}, {"class_weight": "balanced"}, {"fit_intercept": False}])
@pytest.mark.parametrize("data", [(A, labels), load_iris(return_X_y=True)], ids=["two", "three"])
def test_the_classifier_is_logistic_regression(data, options):
    weights = 1 + np.arange(len(data[1])) % 3
    ours = AdaGradClassifier(regularizer=ridge, random_state=0, **options).fit(*data, weights)
    theirs = LogisticRegression(
        solver="newton-cg", C=100 / weights.sum(), tol=1e-9, max_iter=9999, **options
    )
    theirs.fit(*data, weights)
    assert ours.coef_.shape == theirs.coef_.shape and (ours.classes_ == theirs.classes_).all()
    assert_allclose(ours.predict_proba(data[0]), theirs.predict_proba(data[0]), atol=1e-3)


def test_constraints_hold_in_the_users_units_and_may_name_anything():
    seen = []

    def constraints(coef, intercept):
        seen.extend([coef, intercept])
        t = cp.Variable()
        return [cp.sum(coef) + intercept[0] == 1, cp.norm(coef[0]) <= t, t <= 0.5, coef <= 9]

    model = AdaGradClassifier(constraints, random_state=0).fit(A * 7 + 3, labels)
    assert [(type(v), v.shape) for v in seen] == [(cp.Variable, (1, 8)), (cp.Variable, (1,))]
    assert model.coef_.sum() + model.intercept_[0] == pytest.approx(1, abs=1e-12)
    assert np.linalg.norm(model.coef_) <= 0.5 + 1e-12 and model.binding_[::3] == [True, False]


@pytest.mark.parametrize(
    "form", [sp.csr_array, sp.coo_matrix, np.asfortranarray, np.ndarray.tolist, pd.DataFrame]
)
def test_input_in_any_form_gives_one_model(form):
    expected = AdaGradClassifier(signs, random_state=0).fit(A, labels)
    found = AdaGradClassifier(signs, random_state=0).fit(form(A[::-1]), list(labels[::-1]))
    assert_allclose(found.coef_, expected.coef_, rtol=1e-9)


def test_partial_fit_goes_on_also_after_a_pickle():
    whole = AdaGradClassifier(signs, max_iter=1, tol=None, shuffle=False).fit(A, labels)
    model = AdaGradClassifier(signs, shuffle=False).partial_fit(A, labels, ["yes", "no"])
    assert_allclose(model.coef_, whole.coef_)
    model = pickle.loads(pickle.dumps(model))
    for rows in np.array_split(np.tile(np.arange(600), 8), 100):
        model.partial_fit(A[rows], labels[rows])
    best = AdaGradClassifier(signs, random_state=0).fit(A, labels)
    assert_allclose(model.predict_proba(A), best.predict_proba(A), atol=0.07)


def test_grid_search_over_a_pipeline_in_several_jobs():
    def ball(radius):
        return lambda coef, _: [cp.norm(coef) <= radius]

    limits = [ball(0.1), ball(100)]
    pipeline = make_pipeline(StandardScaler(), AdaGradRegressor(random_state=0))
    search = GridSearchCV(pipeline, {"adagradregressor__constraints": limits}, cv=2, n_jobs=2)
    assert search.fit(X, y).best_index_ == 1 and search.best_score_ > 0.4


def test_adagrad_alone_comes_near_the_exact_fit():
    alone = AdaGradClassifier(signs, tol=None, max_iter=50, random_state=0).fit(A, labels)
    exact = AdaGradClassifier(signs, random_state=0).fit(A, labels)
    assert 1e-9 < abs(alone.predict_proba(A) - exact.predict_proba(A)).max() < 0.02


def test_too_few_passes_warn():
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        assert AdaGradRegressor(max_iter=2).fit(X, y).n_iter_ == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"constraints": lambda w, b: {"low": w >= 1, "high": cp.sum(w) <= 0}}, "low"),
        ({"constraints": [cp.Variable() >= 0]}, "function of the CVXPY variables"),
        ({"constraints": lambda w, b: [cp.norm(w) >= 1]}, "convex|DCP"),
        ({"constraints": lambda w, b: None}, "constraints"),
        ({"regularizer": lambda w, b: -cp.norm(w)}, "convex"),
        ({"batch_size": 0}, "batch_size"),
        ({"max_iter": 1.5}, "max_iter"),
    ],
)
def test_a_bad_setting_is_named_and_loses_nothing(options, message):
    model = AdaGradRegressor(random_state=0).fit(X, y)
    before = model.predict(X)
    with pytest.raises(ca.CvxAdaGradError, match=message):
        model.set_params(**options).fit(X[:, :3], y)
    assert_allclose(model.predict(X), before)


def test_rows_that_pandas_would_pair_otherwise_are_refused():
    with pytest.raises(ca.InputError, match="different orders"):
        AdaGradRegressor().fit(pd.DataFrame(X), pd.Series(y)[::-1])


def test_the_package_imports_neither_framework():
    code = "import sys, cvx_adagrad; assert not {'sklearn', 'torch'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


Z, w = np.random.default_rng(0).normal(size=(600, 4)), np.array([1, -2, 3, 0.5])


@pytest.mark.parametrize("offsets", [[100, 100, 0, 0], [2000, 50, 0, 0]])
def test_features_far_from_zero_without_an_intercept(offsets):
    model = AdaGradRegressor(fit_intercept=False, random_state=0).fit(
        Z + offsets, (Z + offsets) @ w
    )
    assert_allclose(model.coef_, w, atol=0.01)


def test_nearly_equal_features_and_an_outlier():
    twins = np.c_[Z[:, 0], Z[:, 0] + 0.01 * Z[:, 1]]
    assert_allclose(
        AdaGradRegressor(random_state=0).fit(twins, twins @ [1, -1]).coef_, [1, -1], 0.01
    )
    odd = Z.copy()
    odd[0, 2] = 9999
    assert AdaGradClassifier(random_state=0).fit(odd, odd @ w > 0).score(odd, odd @ w > 0) > 0.99


def test_partial_fit_from_one_row_with_a_tiny_entry():
    rows, model = np.random.default_rng(7).normal(size=(300, 10)), AdaGradRegressor(random_state=0)
    for row in rows:
        model.partial_fit([row], [row.sum()])
    assert model.score(rows, rows.sum(axis=1)) > 0.9


def test_a_failed_partial_fit_changes_nothing():
    model, twin = (AdaGradRegressor(signs, random_state=0).partial_fit(Z, Z @ w) for _ in range(2))
    with pytest.raises(ca.InputError, match="overflows"):
        model.partial_fit(np.r_[Z, np.full((1, 4), 1e200)], np.r_[Z @ w, 0])
    assert_allclose(*(each.partial_fit(Z, Z @ w).coef_ for each in (model, twin)), rtol=1e-12)
    with pytest.raises(ca.InputError, match="has changed"):
        model.set_params(constraints=None).partial_fit(Z, Z @ w)


def test_a_slice_of_a_classifiers_one_row_is_refused():
    X = np.random.default_rng(0).normal(size=(50, 4))
    with pytest.raises(ca.InputError, match=r"has no entries.*coef\[:, \.\.\.\]"):
        AdaGradClassifier(lambda coef, _: {"signs": [coef[2:] <= 0]}).fit(X, X.sum(axis=1) > 0)


def test_a_conflict_is_shown_in_the_users_own_variables():
    X = np.random.default_rng(0).normal(size=(50, 4))
    model = AdaGradRegressor(lambda coef, _: {"a": coef >= 1, "b": cp.sum(coef) <= 3})
    with pytest.raises(ca.EmptySetError, match=r"1\.0 <= coef\n") as caught:
        model.fit(X, 1e5 * X.sum(axis=1))
    assert caught.value.conflict == ["a", "b"]
