"""Methods that minimise a `Total`. Each yields certified points until it gives up."""

from collections.abc import Iterator

import numpy as np

from .._arrays import Array, peak
from ..errors import ProjectionError
from ..metrics import Diagonal, Metric, Spectral
from ._total import Certified, Total

DENSE_SIZE = 600  # variables; past it, a dense Hessian costs more than it saves
_PROXIMAL_STEPS, _NEWTON_STEPS, _GRADIENT_STEPS = 40, 300, 20_000


def descend(total: Total, x: Array) -> Iterator[Certified]:
    form = "linear" if total.f is None else total.f.form
    if form != "linear" and len(x) > DENSE_SIZE:
        return _accelerated(total, x)
    return _newton(total, x, form)


def _newton(total: Total, x: Array, form: str) -> Iterator[Certified]:
    """Proximal Newton with Levenberg-Marquardt damping.

    A "smooth" f has its Hessian estimated by BFGS. For a "linear" f, this is the proximal point
    method.
    """
    hessian = None if total.f is None or form == "linear" else total.f.hessian(x, diagonal=False)
    damping, reach, first = 1e-3, 1e12 * total.size, True
    for _ in range(_PROXIMAL_STEPS if hessian is None else _NEWTON_STEPS):
        g = total.gradient(x)
        # Undamped, this ridge alone would make a step as long as a typical point.
        usual = total.scale / total.size or peak(g) or 1.0
        ridge = damping * max(peak(g) or usual, 1e-150 * usual) / total.size
        H, curvature = _metric(hessian, ridge, len(x))
        try:
            new = total.step(x, H, trust=1.8)
        except ProjectionError:  # a shorter step is better conditioned
            new = None
        if new is None:
            damping *= 8
            if damping > 1e15:
                return
            continue
        yield total.certify(x, H, new, curvature if form == "curved" else 0.0)
        if peak(new) > reach:
            return
        if total.f is not None and form == "curved":
            hessian = total.f.hessian(new, diagonal=False)
        elif hessian is not None:
            hessian = _secant_update(hessian, new - x, total.gradient(new) - g, rescale=first)
        x, damping, first = new, max(damping / 30, 1e-6), False


def _metric(hessian: Array | None, ridge: float, size: int) -> tuple[Metric, float]:
    """hessian + ridge I, and the Hessian's largest eigenvalue."""
    if hessian is None:
        return Diagonal(np.full(size, ridge)), 0.0
    values, vectors = np.linalg.eigh(hessian)
    return Spectral(vectors.T, np.maximum(values, 1e-15 * abs(values[-1])) + ridge, 0.0), values[-1]


def _secant_update(B: Array, move: Array, change: Array, rescale: bool) -> Array:
    """BFGS: the nearby matrix that takes `move` to `change`, the difference of the gradients."""
    image = B @ move
    assumed, seen = move @ image, move @ change
    if not assumed > 0:
        return B + np.outer(change / seen, change) if seen > 0 else B
    if not seen > 0:  # flat
        return B / 10
    rest = B - np.outer(image / assumed, image)
    return rest * (seen / assumed if rescale else 1.0) + np.outer(change / seen, change)


def _accelerated(total: Total, x: Array) -> Iterator[Certified]:
    """Accelerated proximal gradient in a diagonal metric, restarted when it turns uphill."""
    assert total.f is not None
    weights = total.f.hessian(x, diagonal=True)
    weights = np.maximum(weights, 1e-6 * peak(weights)) if weights.any() else np.ones(len(x))
    ahead, streak, stiffness = x, 0, 1.0
    for k in range(_GRADIENT_STEPS):
        H = Diagonal(stiffness * weights)
        new = total.step(ahead, H, trust=1.0)
        if new is None:
            stiffness *= 2
            if stiffness > 1e12:  # a kink
                return
            continue
        if k % 10 == 0:
            yield total.certify(ahead, H, new, 0.0)
        streak = 0 if H.apply(ahead - new) @ (new - x) > 0 else streak + 1
        x, ahead = new, new + streak / (streak + 3) * (new - x)
        if not total.admits(ahead):
            ahead, streak = x, 0
        stiffness = max(0.95 * stiffness, 1e-9)
