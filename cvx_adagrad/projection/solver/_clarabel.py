"""Clarabel, as the source of a fresh start or of a certificate that there is no solution."""

import clarabel
import numpy as np
import scipy.sparse as sp

from ..._arrays import Array, Matrix, peak
from .. import _tolerances as tol
from .._form import ConicForm
from .._objective import Objective
from ..cones import Product
from ._certificates import check_empty, check_unbounded, refined_certificate
from ._scaling import Scaling
from ._state import Newton


def restart(state: Newton, cones: Product, centre: Array) -> tuple[bool, str]:
    """Move the iterate to Clarabel's answer. Returns whether it gave one, and its status.

    Its tolerances are absolute, so it sees the scaled problem, in u minus a scaled `centre`.

    If the status is "Infeasible", u or z holds what it offers as a certificate.
    """
    system, A, n, visible = state.system, scaled_rows(state), len(state.u), len(state.y)
    dense = len(system.hessian) > 0
    P = sp.csc_array(system.hessian) if dense else sp.diags_array(system.diagonal[:visible]).tocsc()
    gradient = state.cost.copy()
    gradient[:visible] += P @ (centre[:visible] - state.y)
    P.resize((n, n))
    kinds = [clarabel.ZeroConeT(cones.equalities)]
    kinds += [clarabel.NonnegativeConeT(cones.linear - cones.equalities)]
    kinds += [block for cone in cones.curved for block in cone.for_clarabel()]
    slack = state.b - A @ centre
    settings = clarabel.DefaultSettings()
    settings.verbose = settings.presolve_enable = settings.chordal_decomposition_enable = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = tol.CLARABEL
    settings.tol_infeas_abs = settings.tol_infeas_rel = tol.CLARABEL_CERTIFICATE
    settings.max_threads = 1
    # Very distant limits would draw its central path out to them, so their rows are scaled down.
    near, inequalities = slack.copy(), slice(cones.equalities, cones.linear)
    reach = tol.CLARABEL_SLACK * sp.linalg.norm(A, axis=1)[inequalities]
    near[inequalities] = np.minimum(near[inequalities], np.where(reach > 0, reach, np.inf))
    shrinkage = np.divide(slack, near, out=np.ones(len(near)), where=near != 0)
    standard = to_standard(state, cones) @ sp.diags_array(shrinkage)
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
        return False, "overflow"
    if "Infeasible" in status:
        state.u[:], state.z[:] = du, z
        return False, status
    state.u[:], state.s[:], state.z[:] = centre + du, slack - A @ du, z
    state.s[: cones.equalities] = 0
    return True, status


@np.errstate(all="ignore")
def check_certificate(
    state: Newton, scaling: Scaling, form: ConicForm, objective: Objective, status: str
) -> None:
    """Raise EmptySetError or UnboundedSetError if what `restart` has left behind proves it."""
    units = scaling.length * scaling.columns
    if "PrimalInfeasible" in status:
        z = state.centred(0 * state.z, state.z / peak(state.z), 0.0)[1]
        z = refined_certificate(scaled_rows(state), z, form.cones)
        magnitudes = form.cones.block_peaks(z) * scaling.rows
        check_empty(form, units + abs(scaling.origin), z * scaling.rows, magnitudes)
    elif "DualInfeasible" in status and objective.metric is None:
        check_unbounded(state, form, objective.cost, state.u * units, units)


def scaled_rows(state: Newton) -> Matrix:
    system, shape = state.system, (len(state.b), len(state.u))
    starts = system.starts[: shape[0] + 1].astype(np.intp)
    entries = system.values[: starts[-1]], system.columns[: starts[-1]].astype(np.intp)
    return sp.csr_array((*entries, starts), shape)


def to_standard(state: Newton, cones: Product) -> Matrix:
    """The matrix that takes our rows to those of the standard cones."""
    standard = sp.eye_array(cones.size, format="csr")
    for (cone, rows), batch in zip(cones.curved_rows(), state.batches, strict=True):
        if (mixing := cone.mixing(batch.parameters)) is not None:
            places = rows[:, :2].repeat(2, axis=1).ravel(), np.tile(rows[:, :2], 2).ravel()
            standard += sp.csr_array(((mixing - np.eye(2)).ravel(), places), standard.shape)
    return standard
