"""A scale for each row and column, for objectives whose terms differ by many orders.

With one scale for all multipliers, those that belong to a small weight or cost are lost in the
rounding of the others. Here each row's multiplier, and each entry of the Lagrangian's gradient, is
measured against its own size at the start. The system stays symmetric, as it is scaled by the
square roots of these sizes; `_state.apply_grading` converts between the two scalings.
"""

import numpy as np

from ..._arrays import Array
from .._form import ConicForm, add_up
from ._state import Newton


@np.errstate(all="ignore")  # what overflows fails verification
def grade(state: Newton, form: ConicForm) -> Array:
    """Grade the loaded problem, whose variables have size 1. Returns the multipliers' scales."""
    system, A, cones, visible = state.system, form.A, form.cones, form.visible
    (m, n), values = A.shape, system.values[: len(A.row)]
    own = abs(state.cost)
    own[:visible] += system.diagonal[:visible] * (1 + abs(state.u[:visible] - state.y))
    own[own == 0] = own[own > 0].min(initial=np.inf)
    z_peaks = cones.block_peaks(state.z)
    columns = own + add_up(A.column, abs(values) * z_peaks[A.row], n)
    # The least multiplier that would matter to one of the row's variables.
    shares = cones.block_peaks(A._replace(value=values / columns[A.column]).row_peaks())
    rows = np.maximum(z_peaks, 1 / np.where(shares > 0, shares, 1.0))

    column_roots, row_roots = state.column_roots[:n], state.row_roots[:m]
    column_roots[:], row_roots[:] = _root(columns), _root(rows)
    state.row_roots[m:] = state.column_roots[n:] = row_roots[cones.extra_heads()]
    values *= row_roots[A.row] / column_roots[A.column]
    state.b *= row_roots
    state.y *= column_roots[:visible]
    state.cost /= column_roots
    system.diagonal[:n] /= column_roots**2
    if len(system.hessian):
        system.hessian /= np.outer(column_roots[:visible], column_roots[:visible])
    state.z /= row_roots**2
    state.min_curvature = state.max_curvature = state.max_objective_scale = 1.0
    system.regularized = 0
    return row_roots**2


def _root(scales: Array) -> Array:
    """The square root, rounded to a power of two so that scaling by it is exact."""
    return np.exp2(np.round(np.log2(scales) / 2))
