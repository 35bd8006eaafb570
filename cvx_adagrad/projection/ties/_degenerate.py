"""Ties without strict complementarity: the minimisers touch a curved boundary with z = 0.

On the unit ball with H = diag(1, 0) and y = (1, 1), the objective is 0 at (1, 0) alone. Residuals
of 1e-15 leave x 1e-5 from there. On a slightly smaller set the multiplier is positive, and the
solution is smooth in the shrinkage, so it can be extrapolated back.
"""

import numpy as np

from ..._arrays import Array, peak
from ...errors import ProjectionError
from ...metrics import Metric
from .. import _tolerances as tol
from .._form import ConicForm
from ._points import PrimalDual, minimiser


def may_be_degenerate(form: ConicForm, metric: Metric, point: PrimalDual) -> bool:
    """Whether some curved block's multiplier is neither clearly zero nor clearly positive."""
    z_peaks = form.cones.block_peaks(point.z)[form.cones.linear :]
    zero, clear = tol.AMBIGUOUS_MULTIPLIER
    return bool(((z_peaks > zero) & (z_peaks < clear * metric.smallest)).any())


def from_inside(form: ConicForm, y: Array, metric: Metric, rough: PrimalDual) -> PrimalDual | None:
    """A more accurate minimiser, extrapolated from shrunken sets, or None if that fails.

    Its multipliers expose the face that it touches.
    """
    attempts = (_extrapolated(form, y, metric, rough, share) for share in tol.SHRINKAGES)
    return next(filter(None, attempts), None)


def _extrapolated(
    form: ConicForm, y: Array, metric: Metric, rough: PrimalDual, shrinkage: float
) -> PrimalDual | None:
    cones, inward = form.cones, np.zeros(len(rough.s))
    for cone, rows in cones.curved_rows():
        inward[rows] = cone.loosening()
    inward *= shrinkage * cones.block_peaks(rough.s)
    points: list[PrimalDual] = []
    for k in (3, 2, 1):
        smaller = form._replace(b=form.b - k * inward)
        try:
            points.append(minimiser(smaller, y, metric, points[-1] if points else None))
        except ProjectionError:
            return None
        if not points[-1].is_stationary(smaller, y, metric):
            return None
    # The quadratic through the solutions at 3, 2 and 1 times the shrinkage, evaluated at 0.
    u, s, z = (far - 3 * middle + 3 * near for far, middle, near in zip(*points, strict=True))
    refined = PrimalDual(u, cones.project(s), z + cones.project(-z))
    agrees = peak(metric.range_part((u - rough.u)[form.at])) <= tol.SIGNIFICANT
    # Minimisers that cut the set, however slightly, show as a multiplier of the wrong sign.
    feasible = peak(form.b - form.A.dot(u) - refined.s) <= tol.RESIDUAL
    optimal = feasible and refined.dual_residual(form, y, metric) <= tol.UNMOVED
    # The multipliers' first-order term gives the exposing direction more accurately than their
    # limit.
    far, middle, near = (each.z for each in points)
    exposing = refined.z - 1.5 * far + 4 * middle - 2.5 * near
    return refined._replace(z=exposing + cones.project(-exposing)) if agrees and optimal else None
