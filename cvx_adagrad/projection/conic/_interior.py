"""Clarabel, as the source of a starting point or of a certificate that there is no solution."""

import clarabel
import numpy as np
import scipy.sparse as sp

from ..._arrays import Array, peak
from ...errors import EmptySetError, UnboundedSetError
from ._problem import Problem, Solution

_LOOSE = 1e6  # larger slacks stall the solver, and are of no account near the centre


def estimate(problem: Problem, centre: Array, unit: float) -> tuple[Solution | None, str]:
    """An approximate solution, and Clarabel's status.

    Clarabel's tolerances are absolute, so it sees the problem in (u - centre) / unit with an
    objective of size 1. It is built anew each time, as it equilibrates only on construction.

    Raises
    ------
    EmptySetError, UnboundedSetError
        If it returns a certificate of either that we can confirm.
    """
    c = problem.constraints
    gradient, slack = problem.gradient(centre), c.b - c.A @ centre
    pull = max(peak(gradient), 0.0 if problem.metric is None else unit * problem.softness)
    b = slack / unit
    inequalities = b[c.cones.equalities : c.cones.linear]
    np.minimum(inequalities, _LOOSE, out=inequalities)
    settings = clarabel.DefaultSettings()
    settings.verbose = settings.presolve_enable = settings.chordal_decomposition_enable = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-10
    settings.tol_infeas_abs = settings.tol_infeas_rel = 1e-12
    settings.max_threads = 1
    cones = [block for cone, _ in c.cones for block in cone.for_clarabel()]
    P = _upper_triangle(problem.hessian * (unit / pull), len(centre))
    try:
        result = clarabel.DefaultSolver(
            P, gradient / pull, c.by_columns, b, cones, settings
        ).solve()
    except BaseException as error:
        if type(error).__name__ != "PanicException":  # Rust's, which is no Exception
            raise
        return None, "panic"
    status, u, z = str(result.status), np.array(result.x), np.array(result.z)
    if "PrimalInfeasible" in status and _proves_empty(problem, centre, slack, z):
        raise EmptySetError
    if "DualInfeasible" in status and problem.metric is None and _is_descent_ray(problem, u):
        raise UnboundedSetError("The set is unbounded in this direction.")
    if "Infeasible" in status or not np.isfinite(peak(u) + peak(z)):
        return None, status
    s = np.array(result.s) * unit + (slack - b * unit)
    # An interior point has no zeros. Splitting s - z anew gives it some.
    v = s - z * unit
    s = c.cones.project(v)[0]
    return Solution(centre + unit * u, s, (s - v) * (pull / unit)), status


def _upper_triangle(hessian: Array, size: int) -> sp.csc_array:
    visible = len(hessian)
    if hessian.ndim == 1:
        values, rows, counts = hessian, np.arange(visible), np.ones(visible, np.intp)
    else:
        columns, rows = np.tril(hessian).nonzero()
        values, counts = hessian[rows, columns], np.bincount(columns, minlength=visible)
    starts = np.concatenate([[0], counts.cumsum(), np.full(size - visible, len(rows))])
    return sp.csc_array((values, rows, starts), (size, size))


def _proves_empty(problem: Problem, centre: Array, slack: Array, z: Array) -> bool:
    """Farkas: for z in the dual cones, every point has (u - centre) @ A'z <= slack @ z."""
    c = problem.constraints
    z = z + c.cones.project(-z)[0]
    margin, terms = float(-slack @ z), float(abs(slack) @ abs(z))
    rounding = 1e-13 * float((abs(c.b) + peak(centre)) @ abs(z))
    # The margin must rule out all points within 1e8 times the distance of the rows involved.
    leftover = peak(c.transpose @ z / _column_peaks(problem))
    return margin > rounding and margin * peak(z) > 1e8 * terms * leftover


def _is_descent_ray(problem: Problem, ray: Array) -> bool:
    c, cost = problem.constraints, problem.gradient(ray)
    slack = -(c.A @ ray)
    descent = -float(cost @ ray) / peak(cost)
    return descent > 1e8 * peak(c.cones.project(slack)[0] - slack)


def _column_peaks(problem: Problem) -> Array:
    """The units of the variables, which a certificate must not depend on."""
    peaks = abs(problem.constraints.by_columns).max(axis=0).toarray().ravel()
    return np.where(peaks > 0, peaks, 1.0)
