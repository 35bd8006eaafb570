"""Methods that minimise a `Total`. Each yields its steps until it can go no further.

Correctness does not depend on their accuracy: `_certificates.py` checks the points.
"""

from collections.abc import Iterator

import cvxpy as cp
import numpy as np

from .._arrays import Array, norm, peak
from ..errors import EmptySetError, ProjectionError, UnboundedSetError
from ..losses import Squared
from ..metrics import Decomposed, Diagonal, Metric, Spectral
from ..sets import ConvexSet
from ._curvature import WELL_CONDITIONED, Curvature, curvature_at
from ._total import ROUNDING, Step, Total

DENSE_SIZE = 600  # variables; past it, a dense Hessian costs more than it saves
_PROXIMAL_STEPS, _NEWTON_STEPS, _GRADIENT_STEPS = 40, 300, 20_000  # iteration limits
_TRUST = 1.8  # f may curve this much more than its model; up to 2, a step still descends
_FIRST_DAMPING, _MOST_DAMPING = 1e-3, 1e30
_DAMPING_DECREASE = 30.0  # each accepted step divides the damping by this
_SHORT_STEP = 1e-6  # up to this squared step length, relative to the losses, the Hessian is reused
_LEAST_RIDGE = 1e-290  # just above underflow
_DIVERGENCE = 1e40  # an iterate this many times larger than the start is diverging
_MATRIX_FREE_SPREAD = 1e2  # of the weights; GMRES on a large matrix cone slows down with it
# The set is not empty and the step has a minimiser, so these only signal numerical failure.
_FAILURES = (EmptySetError, ProjectionError, UnboundedSetError)


def newton(total: Total, x: Array, weights: Array, least_damping: float) -> Iterator[Step]:
    """Proximal Newton with Levenberg-Marquardt damping, in proportion to the squared weights.

    A "smooth" f has its Hessian estimated by BFGS. For a "linear" f, this is the proximal point
    method.
    """
    form = "linear" if total.f is None else total.f.form
    hessian = None if total.f is None or form == "linear" else total.f.hessian(x, diagonal=False)
    if hessian is not None and form == "smooth":
        hessian *= _hessian_scale(total, x)
    damping, divergence_limit, first = _FIRST_DAMPING, _DIVERGENCE * max(peak(x), total.size), True
    for _ in range(_PROXIMAL_STEPS if hessian is None else _NEWTON_STEPS):
        g, length = total.gradient(x), total.length(x, weights)
        # At a damping of 1, the ridge alone would give a step as long as a typical point.
        usual = peak(total.gradient_terms(x) / weights) or total.scale(x) / length or 1.0
        slope = max(peak(g / weights) or usual, ROUNDING * usual)
        try:
            step = total.step(x, _metric(hessian, damping * slope / length * weights**2), _TRUST)
        except _FAILURES:  # a shorter step is better conditioned
            step = None
        if step is None or (not first and total.rises(x, step.x)):  # the start may be outside K
            damping *= 8
            if damping > _MOST_DAMPING:
                return
            continue
        yield step
        if peak(new := step.x) > divergence_limit:
            return
        if total.f is not None and form == "curved":
            if step.decrement > _SHORT_STEP * total.scale(new) and not isinstance(total.f, Squared):
                hessian = total.f.hessian(new, diagonal=False)
        elif hessian is not None:
            hessian = _secant_update(hessian, new - x, total.gradient(new) - g, rescale=first)
        x, damping, first = new, max(damping / _DAMPING_DECREASE, least_damping), False


def _hessian_scale(total: Total, x: Array) -> float:
    """The factor from a sum of g g' to a Hessian: for squared losses, about 1 / mean loss."""
    least = ROUNDING * float(total.gradient_terms(x) @ (abs(x) + total.size))
    return len(total.loss) / (max(total.scale(x), least) or 1.0)


def _metric(hessian: Array | None, ridge: Array) -> Metric:
    if hessian is None:
        return Diagonal(ridge)
    values, vectors = np.linalg.eigh(hessian + np.diag(ridge))
    return Decomposed(vectors.T, np.maximum(values, max(1e-15 * values[-1], ridge.min())), 0.0)


def _secant_update(B: Array, move: Array, change: Array, rescale: bool) -> Array:
    """The BFGS update of B, after which it maps `move` to the gradient's `change`."""
    image = B @ move
    assumed, seen = move @ image, move @ change
    if not assumed > 0:
        return B + np.outer(change / seen, change) if seen > 0 else B
    if not seen > 0:  # flat
        return B / 10
    rest = B - np.outer(image / assumed, image)
    return rest * (seen / assumed if rescale else 1.0) + np.outer(change / seen, change)


def invariant_newton(total: Total, x: Array) -> Iterator[tuple[Step, Curvature]]:
    """Proximal Newton for badly scaled or ill-conditioned problems. Also yields the curvature.

    Each step ends with a short proximal gradient step in a diagonal metric, whose subgradient is
    accurate entry by entry.
    """
    curvature, divergence_limit = curvature_at(total, x), _DIVERGENCE * max(peak(x), total.size)
    damping, growth, first = _FIRST_DAMPING, 8.0, True
    for _ in range(_NEWTON_STEPS):
        roots, weights = curvature.roots, curvature.weights
        length = total.length(x, weights)
        slope = peak(total.gradient(x) / weights) or total.scale(x) / length or 1.0
        # The damping starts below the weakest curvature, unless there is next to none.
        weakest = curvature.weakest
        ridge = damping * (weakest + slope / length * (1e-6 if weakest else 1.0))
        if not ridge > _LEAST_RIDGE:  # the loss has underflowed
            return
        try:
            step = _polished_step(total, x, curvature, ridge, max(peak(roots) ** 2, slope / length))
        except _FAILURES:
            step = None
        if step is None or (not first and total.rises(x, step.x)):
            damping, growth = damping * growth, 2 * growth
            if damping > _MOST_DAMPING:
                return
            continue
        x, growth, first = step.x, 8.0, False
        damping = max(damping / _DAMPING_DECREASE, 1 / _MOST_DAMPING)
        curvature = curvature_at(total, x, curvature)
        yield step, curvature
        if peak(x) > divergence_limit:
            return


def _polished_step(
    total: Total, x: Array, curvature: Curvature, ridge: float, metric_scale: float
) -> Step | None:
    """A damped Newton step and then a short diagonal one; or None if either is rejected."""
    H, weights = curvature._replace(roots=np.sqrt(curvature.roots**2 + ridge)), curvature.weights
    slope = H.coordinates(total.gradient(x))
    # A slope that is only rounding would carry x far along a flat direction.
    slope[abs(slope) <= ROUNDING * norm(total.gradient_terms(x) / weights)] = 0.0
    new = _model_minimiser(total, x, slope, H)
    decrement = H.squared_length(new - x)
    if not total.curvature_within(x, new, _TRUST * decrement):
        return None
    if not (step := total.step(new, Diagonal(metric_scale * weights**2), _TRUST)):
        return None
    model_gradient = slope + H.roots**2 * (H.basis @ (weights * (new - x)))
    estimate = -weights * (model_gradient @ H.basis)
    return step._replace(decrement=decrement + step.decrement, estimate=estimate)


def _model_minimiser(total: Total, x: Array, slope: Array, H: Curvature) -> Array:
    """The proximal step in a definite metric, up to rounding that may leave it outside K."""
    weights = H.weights
    y = x - H.move(slope / H.roots**2)
    if not total.penalty:
        nearest = total.project(y, Diagonal(weights**2))
        if peak(weights * (nearest - y)) <= ROUNDING * peak(weights * nearest):
            return nearest
    R = H.roots[:, None] * H.basis * weights
    _, roots, basis = np.linalg.svd(R)
    if roots[-1] * WELL_CONDITIONED**0.5 > roots[0]:
        return total.project(y, Spectral(basis[::-1], roots[::-1] ** 2, 0.0))
    # A projection's error grows with cond(H), so work in u = R (x' - x), where the metric is I.
    R, target = R / roots[0], -slope / H.roots / roots[0]
    try:
        move = _project_image(total, R, R @ x, target, roots[0] ** 2)
    except _FAILURES:  # the move is lost in the rounding of x
        move = _project_image(total, R, np.zeros(len(x)), R @ x + target, roots[0] ** 2) - R @ x
    return x + H.move(move * roots[0] / H.roots)


def _project_image(total: Total, R: Array, offset: Array, y: Array, weight: float) -> Array:
    """The proximal step on R K - offset, in a multiple of the Euclidean metric."""
    u, K = cp.Variable(len(y)), total.K
    image = ConvexSet(u, [*K.constraints, u == R @ K._unknowns.vector() - offset])
    return image._projector(total.r).project(y, Diagonal(np.full(len(y), weight)), total.penalty)


def accelerated(total: Total, x: Array) -> Iterator[Step]:
    """Accelerated proximal gradient in a diagonal metric, with backtracking and restarts."""
    assert total.f is not None
    squares = total.weights**2
    shares = total.f.hessian(x, diagonal=True) / squares
    weights = squares * (np.maximum(shares, 1e-6 * peak(shares)) if shares.any() else 1.0)
    if total.f.form != "curved" or not shares.any():  # known only up to a factor
        weights *= _hessian_scale(total, x)
    if any(cone.matrix_free for cone in total.K._geometry.form.cones.curved):
        weights = np.maximum(weights, weights.max() / _MATRIX_FREE_SPREAD)
    extrapolated, streak, metric_scale = x, 0, 1.0
    for k in range(_GRADIENT_STEPS):
        H = Diagonal(metric_scale * weights)
        step = total.step(extrapolated, H, trust=1.0)
        if step is None:
            metric_scale *= 2
            if metric_scale > 1e12:  # backtracking has failed, as it does at a kink
                return
            continue
        if k % 10 == 0:
            yield step
        new = step.x
        streak = 0 if H.apply(extrapolated - new) @ (new - x) > 0 else streak + 1
        x, extrapolated = new, new + streak / (streak + 3) * (new - x)
        if not total.admits(extrapolated):
            extrapolated, streak = x, 0
        metric_scale = max(0.95 * metric_scale, 1e-9)
