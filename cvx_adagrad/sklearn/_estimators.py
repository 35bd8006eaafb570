"""The classifier and the regressor."""

import copy
import inspect
import itertools
import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_regressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_random_state, compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from .._arrays import Array
from .._inputs import as_count, as_number
from .._labels import is_labelled
from ..errors import InputError
from ..losses import Logistic, Softmax, Squared
from ..losses._scored import Scored
from ._design import Sample, Standardization, tidy
from ._training import Training

_LEAST_STEPS = 250  # steps without progress before a fit stops, as a pass may have very few
_SHARED = """
    It minimises the weighted mean of the losses, plus the regulariser, under the constraints.
    Features need no scaling: they are standardised internally, and constraints are in the units of
    your data. Sparse and dense input give the same model.

    A fit ends with one proximal gradient step on all the rows; and, once `tol` is met on a model
    with at most 200 coefficients, with Newton steps.

    Parameters
    ----------
    constraints : callable, optional
        ``constraints(coef, intercept)`` takes CVXPY variables shaped like `coef_` and `intercept_`,
        and returns a list of constraints, or a dict of them by name.
    regularizer : callable, optional
        ``regularizer(coef, intercept)`` takes the same variables, and returns a convex scalar
        expression.
    fit_intercept : bool, default=True
        Whether to fit an intercept. Otherwise `intercept_` is 0.
    max_iter : int, default=1000
        The most passes over the data. Reaching it before `tol` is met gives a `ConvergenceWarning`.
    tol : float or None, default=1e-4
        Stop once `n_iter_no_change` passes in a row, and 250 steps, have not lowered the objective
        by this much. A squared loss is roughly relative to the variance of y. With None, all
        `max_iter` passes are made.
    n_iter_no_change : int, default=5
        The number of passes without progress after which to stop; see `tol`.
    batch_size : int or "auto", default="auto"
        The rows in each step. "auto" is a fiftieth of the rows, limited to between 8 and 512; or,
        if the only constraints are bounds, to between 1 and 32.
    average : bool, default=True
        Average the iterates, with more weight on later ones, rather than take the last.
    eta : "auto", float or "worst-case", default="auto"
        The step size, as for `cvx_adagrad.AdaGrad`, on the scaled features.
    metric : "diagonal", "full" or "sketch", default="diagonal"
        The metric, as for `cvx_adagrad.AdaGrad`, on the scaled features.
    rank : int, optional
        The rank of the sketch, for ``metric="sketch"``.
    shuffle : bool, default=True
        Shuffle the rows before each pass.
    random_state : int, RandomState or None, default=None
        The seed of the shuffling, as in scikit-learn.{own}

    Attributes
    ----------
    coef_ : ndarray
        The coefficients. Together with `intercept_`, they meet the constraints.
    intercept_ : ndarray or float
        The intercept.
    binding_ : list or dict of bool
        For each constraint, whether it is binding at the fitted model.
    n_iter_ : int
        The passes that the last call made.
    n_features_in_ : int
        The number of features seen in fitting.
    feature_names_in_ : ndarray
        Their names, if X had column names that are all strings.
"""


class _Estimator(BaseEstimator):
    coef_: Array
    intercept_: Any
    _training: Training
    _declared: tuple[Any, Any]
    _rng: np.random.Generator

    def __init__(
        self,
        constraints: Any = None,
        regularizer: Any = None,
        *,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-4,
        n_iter_no_change: int = 5,
        batch_size: int | str = "auto",
        average: bool = True,
        eta: float | str = "auto",
        metric: str = "diagonal",
        rank: int | None = None,
        shuffle: bool = True,
        random_state: Any = None,
    ) -> None:
        self.constraints, self.regularizer = constraints, regularizer
        self.fit_intercept, self.batch_size, self.average = fit_intercept, batch_size, average
        self.max_iter, self.tol, self.n_iter_no_change = max_iter, tol, n_iter_no_change
        self.eta, self.metric, self.rank = eta, metric, rank
        self.shuffle, self.random_state = shuffle, random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit from scratch, with passes over the data until `tol` is met. Returns the estimator.

        Rows are paired by position. If X and y have the same pandas index in different orders, they
        are refused.
        """
        return self._learn(X, y, sample_weight, None, whole=True)

    def _learn(self, X: Any, y: Any, sample_weight: Any, classes: Any, whole: bool) -> Self:
        """`fit` if `whole`, else `partial_fit`. If it raises, the fitted attributes are kept."""
        before = dict(self.__dict__)
        if not (fresh := whole or not hasattr(self, "_training")):
            if self._declared != (self.constraints, self.regularizer):
                raise InputError("`constraints` or `regularizer` has changed. Call `fit` anew.")
            before |= {"_training": copy.copy(self._training), "_rng": copy.deepcopy(self._rng)}
        try:
            data = self._data(X, y, sample_weight, classes, fresh, whole)
            if fresh:
                self._scaling = Standardization.of(
                    data, bool(self.fit_intercept), is_regressor(self), whole
                )
                self._usual_weight = data.weights.mean()
            loss = self._loss(data)
            training = self._begin(loss) if fresh else self._training
            passes = training.passes(loss, self._rng.shuffle if self.shuffle else None)
            if whole:
                self.n_iter_, converged = self._run_passes(passes, training.objective(loss))
            else:
                next(passes)
                self.n_iter_, converged = 1, True
            tol = self.tol if whole and converged else None
            self.coef_, self.intercept_, self.binding_ = training.result(loss, self.average, tol)
        except BaseException:
            self.__dict__ = before
            raise
        if not converged:
            warnings.warn(
                f"The loss had not settled after max_iter={self.max_iter} passes. Raise `max_iter` "
                "or `tol`.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self

    def _data(
        self, X: Any, y: Any, sample_weight: Any, classes: Any, fresh: bool, whole: bool
    ) -> Sample:
        _check_same_order(X, y=y, sample_weight=sample_weight)
        X, y = validate_data(
            self, X, y, accept_sparse="csr", dtype=np.float64, order="C", reset=fresh,
            y_numeric=is_regressor(self),
        )  # fmt: skip
        targets, weights = self._targets(
            y, _as_weights(sample_weight, len(y)), classes, fresh, whole
        )
        if not weights.any():
            raise InputError("The weights are all zero. At least one must be non-zero.")
        return tidy(X, targets, weights, merge=whole and bool(self.shuffle))

    def _begin(self, loss: Scored) -> Training:
        options = {"eta": self.eta, "metric": self.metric, "rank": self.rank}
        size = None if self.batch_size == "auto" else as_count(self.batch_size, "batch_size")
        shapes = (*self._outputs(), self.n_features_in_), self._outputs()
        self._declared = self.constraints, self.regularizer
        self._rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        self._training = Training(
            self._scaling, shapes, self.constraints, self.regularizer, loss, size, options
        )
        return self._training

    def _loss(self, data: Sample) -> Scored:
        scaling = self._scaling
        loss = self._stream(scaling.rows(data.X), (data.targets - scaling.offset) / scaling.unit)
        weights = data.weights / self._usual_weight
        return loss if (weights == 1).all() else loss._weighted(weights)

    def _run_passes(
        self, passes: Iterator[bool], objective: Callable[[], float]
    ) -> tuple[int, bool]:
        """Make passes until `tol` is met. Returns their number, and whether the fit converged."""
        most, learner = as_count(self.max_iter, "max_iter"), self._training.learner
        patience = as_count(self.n_iter_no_change, "n_iter_no_change")
        tol = None if self.tol is None else as_number(self.tol, "tol", zero_ok=True)
        best, since = math.inf, (0, 0)
        for count, steady in enumerate(itertools.islice(passes, most), 1):
            if tol is None or not steady:
                since = count, learner.t
            elif (value := objective()) < best - tol:
                best, since = value, (count, learner.t)
            elif count - since[0] >= patience and learner.t - since[1] >= _LEAST_STEPS:
                return count, True
        return most, tol is None

    def _scores(self, X: Any) -> Array:
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False)
        return X @ self.coef_.T + self.intercept_

    def _targets(
        self, y: Any, weights: Array, classes: Any, fresh: bool, whole: bool
    ) -> tuple[Array, Array]:
        raise NotImplementedError

    def _outputs(self) -> tuple[int, ...]:
        """The shape of `intercept_`."""
        raise NotImplementedError

    def _stream(self, rows: Any, targets: Array) -> Scored:
        raise NotImplementedError


class AdaGradRegressor(RegressorMixin, _Estimator):
    """Least squares under any convex constraints, by AdaGrad.

    A row's loss is half its squared error. `coef_` has shape (features,), and `intercept_` is a
    number.
    {shared}
    Examples
    --------
    >>> model = AdaGradRegressor(lambda coef, intercept: {"sign": coef >= 0}, random_state=0)
    >>> model = model.fit([[0, 0], [1, 0], [0, 1], [1, 1]], [1, 3, 0, 2])
    >>> model.coef_.round(1), model.binding_
    (array([2., 0.]), {'sign': True})
    """

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Make one pass over these rows, and return the estimator.

        The first call fixes the scaling and the constraints, so give it a representative sample. A
        call that raises changes nothing.
        """
        return self._learn(X, y, sample_weight, None, whole=False)

    def predict(self, X: Any) -> Array:
        """Return the prediction ``X @ coef_ + intercept_`` for each row of X."""
        return self._scores(X)

    def _targets(
        self, y: Any, weights: Array, classes: Any, fresh: bool, whole: bool
    ) -> tuple[Array, Array]:
        return y.astype(np.float64), weights

    def _outputs(self) -> tuple[int, ...]:
        return ()

    def _stream(self, rows: Any, targets: Array) -> Scored:
        return Squared(rows, targets)


class AdaGradClassifier(ClassifierMixin, _Estimator):
    """Logistic regression under any convex constraints, by AdaGrad.

    With two classes, `coef_` has shape (1, features) and `intercept_` (1,), for the second of the
    sorted labels `classes_`. With more, the model is multinomial, and their shapes are
    (classes, features) and (classes,).
    {shared}"""

    def __init__(
        self,
        constraints: Any = None,
        regularizer: Any = None,
        *,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-4,
        n_iter_no_change: int = 5,
        batch_size: int | str = "auto",
        average: bool = True,
        eta: float | str = "auto",
        metric: str = "diagonal",
        rank: int | None = None,
        shuffle: bool = True,
        random_state: Any = None,
        class_weight: Any = None,
    ) -> None:
        super().__init__(
            constraints, regularizer, fit_intercept=fit_intercept, max_iter=max_iter, tol=tol,
            n_iter_no_change=n_iter_no_change, batch_size=batch_size, average=average, eta=eta,
            metric=metric, rank=rank, shuffle=shuffle, random_state=random_state,
        )  # fmt: skip
        self.class_weight = class_weight

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Make one pass over these rows, and return the estimator.

        The first call needs all the `classes`. It also fixes the scaling and the constraints, so
        give it a representative sample. A call that raises changes nothing.
        """
        return self._learn(X, y, sample_weight, classes, whole=False)

    def decision_function(self, X: Any) -> Array:
        """Return each row's score for each class; with two classes, the log-odds of the second."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict_log_proba(self, X: Any) -> Array:
        """Return each row's log-probability of each class, in the order of `classes_`."""
        scores = self._scores(X)
        return log_softmax(np.c_[0 * scores, scores] if scores.shape[1] == 1 else scores, axis=1)

    def predict_proba(self, X: Any) -> Array:
        """Return each row's probability of each class, in the order of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> Any:
        """Return the most probable class for each row of X."""
        scores = self.decision_function(X)
        return self.classes_[
            (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        ]

    def _targets(
        self, y: Any, weights: Array, classes: Any, fresh: bool, whole: bool
    ) -> tuple[Array, Array]:
        check_classification_targets(y)
        if fresh:
            if not whole and classes is None:
                raise InputError("`classes` must be passed on the first call to `partial_fit`.")
            self.classes_ = np.unique(y if whole else classes)
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise InputError(f"`classes` must stay {self.classes_}, but is {classes}.")
        known = self.classes_
        if len(known) < 2:
            raise InputError(f"There must be two classes or more, but there is 1 class: {known}.")
        if len(unknown := np.setdiff1d(y, known)):
            raise InputError(f"`y` has the labels {unknown[:4]}, which are not among {known}.")
        codes = known.searchsorted(y)
        if self.class_weight is not None:
            if isinstance(self.class_weight, str) and not whole:
                raise InputError(
                    "class_weight='balanced' needs all the data, so `partial_fit` cannot use it. "
                    "Pass a dict, as from `sklearn.utils.compute_class_weight`."
                )
            options = {"classes": known, "y": y, "sample_weight": weights}
            with np.errstate(divide="ignore"):  # a class may have no weight
                factors = compute_class_weight(self.class_weight, **options)
            weights = _as_weights(weights * np.where(weights > 0, factors[codes], 0.0), len(y))
        return codes.astype(np.float64), weights

    def _outputs(self) -> tuple[int, ...]:
        return (1 if len(self.classes_) == 2 else len(self.classes_),)

    def _stream(self, rows: Any, targets: Array) -> Scored:
        if len(self.classes_) == 2:
            return Logistic(rows, targets)
        return Softmax(rows, targets, np.arange(len(self.classes_)))


def _check_same_order(X: Any, **others: Any) -> None:
    """Refuse equal indexes in different orders: scikit-learn pairs by position, and we by label."""
    for name, other in others.items():
        if not (is_labelled(X) and is_labelled(other)) or X.index.equals(other.index):
            continue
        if X.index.is_unique and len(X) == len(other) and X.index.isin(other.index).all():
            raise InputError(
                f"`X` and `{name}` have the same index in different orders. To pair rows by label, "
                f"pass `{name}.loc[X.index]`; by position, `{name}.to_numpy()`."
            )


def _as_weights(weights: Any, count: int) -> Array:
    if weights is None or np.isscalar(weights):
        weights = np.full(count, 1.0 if weights is None else weights)
    weights = check_array(weights, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (count,):
        raise InputError(f"`sample_weight` has shape {weights.shape}, but there are {count} rows.")
    if weights.min() < 0:
        raise InputError("Negative weights would make the loss concave.")
    return weights


_CLASS_WEIGHT = """
    class_weight : dict, "balanced" or None, default=None
        A weight for each class, as in scikit-learn. `partial_fit` does not take "balanced"."""

# Python 3.13 dedents docstrings, so both parts are dedented before they are joined.
for _class, _own in ((AdaGradRegressor, ""), (AdaGradClassifier, _CLASS_WEIGHT)):
    _shared = inspect.cleandoc(_SHARED.format(own=_own))
    _class.__doc__ = inspect.cleandoc(_class.__doc__ or "").replace("{shared}", f"\n{_shared}\n")
