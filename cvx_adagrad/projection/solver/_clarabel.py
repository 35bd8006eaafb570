"""Clarabel, as the source of a fresh start or of a certificate that there is no solution."""

import clarabel
import numpy as np
import scipy.sparse as sp

from ..._arrays import Array, Matrix, peak
from ...errors import EmptySetError, UnboundedSetError
from .. import _tolerances as tol
from ..cones import Product
from ._state import Newton


def restart(state: Newton, cones: Product, centre: Array) -> tuple[bool, str]:
    """Move the iterate to Clarabel's answer. Returns whether it gave one, and its status.

    Its tolerances are absolute, so it sees the scaled problem, in u less a scaled `centre`.

    Raises
    ------
    EmptySetError, UnboundedSetError
        If it returns a certificate of either that we can confirm.
    """
    system, A, n, visible = state.system, scaled_rows(state), len(state.u), len(state.y)
    dense = len(system.hessian) > 0
    P = sp.csc_array(system.hessian) if dense else sp.diags_array(system.diagonal[:visible]).tocsc()
    gradient = state.cost.copy()
    gradient[:visible] += P @ (centre[:visible] - state.y)
    P.resize((n, n))
    kinds, standard = standard_cones(state, cones)
    slack = state.b - A @ centre
    settings = clarabel.DefaultSettings()
    settings.verbose = settings.presolve_enable = settings.chordal_decomposition_enable = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = tol.CLARABEL
    settings.tol_infeas_abs = settings.tol_infeas_rel = tol.CLARABEL_CERTIFICATE
    settings.max_threads = 1
    # Limits that are very far away would draw its central point out to them.
    near, inequalities = slack.copy(), slice(cones.equalities, cones.linear)
    reach = tol.ZOOM * sp.linalg.norm(A, axis=1)[inequalities]
    near[inequalities] = np.minimum(near[inequalities], np.where(reach > 0, reach, np.inf))
    shrinkage = np.divide(slack, near, out=np.ones(len(near)), where=near != 0)
    standard = standard @ sp.diags_array(shrinkage)
    data = sp.triu(P, format="csc"), gradient, (standard @ A).tocsc(), standard @ near
    try:
        result = clarabel.DefaultSolver(*data, kinds, settings).solve()
    except BaseException as error:
        if type(error).__name__ != "PanicException":  # Rust's, which is no Exception
            raise
        return False, "panic"
    status, du, z = str(result.status), np.array(result.x), np.array(result.z) @ standard
    z[shrinkage > 1] = 0
    if not np.isfinite(peak(du) + peak(z)):
        return False, status
    if "PrimalInfeasible" in status and _proves_empty(state, A, centre, slack, z):
        raise EmptySetError
    if "DualInfeasible" in status and not P.count_nonzero() and _is_descent_ray(state, A, du):
        raise UnboundedSetError("The set is unbounded in this direction.")
    if "Infeasible" in status:
        return False, status
    state.u[:], state.s[:], state.z[:] = centre + du, slack - A @ du, z
    state.s[: cones.equalities] = 0
    return True, status


def scaled_rows(state: Newton) -> Matrix:
    system, shape = state.system, (len(state.b), len(state.u))
    starts = system.starts[: shape[0] + 1].astype(np.intp)
    entries = system.values[: starts[-1]], system.columns[: starts[-1]].astype(np.intp)
    return sp.csr_array((*entries, starts), shape)


def standard_cones(state: Newton, cones: Product) -> tuple[list[object], Matrix]:
    """Clarabel's cones, and the matrix that takes our rows to its own."""
    inequalities = cones.linear - cones.equalities
    kinds = [clarabel.ZeroConeT(cones.equalities), clarabel.NonnegativeConeT(inequalities)]
    standard = sp.eye_array(cones.size, format="csr")
    for (cone, rows), batch in zip(cones.curved_rows(), state.batches, strict=True):
        listed, mixing = cone.for_clarabel(batch.parameters)
        kinds += listed
        if mixing is not None:
            places = rows[:, :2].repeat(2, axis=1).ravel(), np.tile(rows[:, :2], 2).ravel()
            standard += sp.csr_array(((mixing - np.eye(2)).ravel(), places), standard.shape)
    return kinds, standard


def _proves_empty(state: Newton, A: Matrix, centre: Array, slack: Array, z: Array) -> bool:
    """Farkas: for z in the dual cones, every point has (u - centre) @ A'z <= slack @ z."""
    z = state.dual_part(z / peak(z))
    margin, terms = float(-slack @ z), float(abs(slack) @ abs(z))
    rounding = tol.ROUNDING * float((abs(state.b) + peak(centre)) @ abs(z))
    columns = abs(A).max(axis=0).toarray().ravel()
    leftover = peak(z @ A / np.where(columns > 0, columns, 1.0))
    return margin > rounding and margin > tol.CERTIFICATE * terms * leftover


def _is_descent_ray(state: Newton, A: Matrix, ray: Array) -> bool:
    ray = ray / peak(ray)
    descent = -float(state.cost @ ray) / peak(state.cost)
    return descent > tol.CERTIFICATE * state.violation(-(A @ ray))
