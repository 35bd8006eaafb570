"""The full-batch steps with which a fit ends. Neither kind increases the objective.

Each leaves its last projection in the projector, whose multipliers say which constraints bind.
"""

import numpy as np

from .._arrays import Array
from ..errors import ProjectionError
from ..losses import Loss
from ..metrics import Decomposed, Diagonal, Metric
from ..sets import Projector

NEWTON_SIZE = 200  # coefficients, up to which a Newton step costs about as much as a few passes
_DOUBLINGS, _NEWTON_STEPS = 60, 60  # iteration limits
_LEAST_CURVATURE = 1e-3  # a floor on the Hessian's diagonal, per row, for standardised features
_LEAST_DAMPING = 1e-8  # relative to the largest eigenvalue of the Hessian
_TRUST = 1.8  # the loss may curve this much more than its model; up to 2, a step still descends
_SHARE_OF_TOL = 1e-2  # Newton stops once a step's squared length per row is below this times `tol`


def proximal_gradient_step(
    projector: Projector, loss: Loss, x: Array, penalty: float, shortening: float
) -> Array:
    """One proximal gradient step in a diagonal metric, with backtracking.

    Noise leaves an averaged iterate just inside the binding constraints, and off an l1 term's
    zeros. This step puts it on them. It is divided by `shortening`, which is above 1 if these rows
    are only some of those seen so far.
    """
    g, curvature = loss.gradient(x), loss.hessian(x, diagonal=True)
    weights = shortening * np.maximum(curvature, _LEAST_CURVATURE * len(loss))
    for _ in range(_DOUBLINGS):
        new = projector.project(x - g / weights, H := Diagonal(weights), penalty)
        if _descends(loss, x, new, g, H, 1.0):
            break
        weights = 2 * weights
    return new


def proximal_newton(projector: Projector, loss: Loss, x: Array, penalty: float, tol: float) -> None:
    """Refine x by damped proximal Newton steps. The result is the projector's last projection.

    With nearly dependent features, AdaGrad is so slow that it meets `tol` far from the optimum.
    """
    damping, last, moved = _LEAST_DAMPING, projector.last, True
    for _ in range(_NEWTON_STEPS):
        if moved:
            g, (values, vectors) = loss.gradient(x), np.linalg.eigh(loss.hessian(x, diagonal=False))
        if not values[-1] > 0 or damping > 1:
            break
        H = Decomposed(vectors.T, np.maximum(values, 0) + damping * values[-1], 0.0)
        try:
            new = projector.project(x - H.solve(g), H, penalty)
            moved = _descends(loss, x, new, g, H, _TRUST)
        except ProjectionError:
            moved = False
        if moved:
            gain, x, last = (new - x) @ H.apply(new - x), new, projector.last
            if gain < _SHARE_OF_TOL * tol * len(loss) and damping == _LEAST_DAMPING:
                break
        damping = max(damping / 100, _LEAST_DAMPING) if moved else damping * 30
    projector.last = last


def _descends(loss: Loss, x: Array, new: Array, g: Array, H: Metric, trust: float) -> bool:
    """Whether the loss at `new` is at most its quadratic model with Hessian `trust` times H."""
    values, move = loss.values(x), new - x
    rise = (loss.values(new) - values).sum() - g @ move
    return bool(rise <= trust * (move @ H.apply(move)) / 2 + 1e-14 * values.sum())
