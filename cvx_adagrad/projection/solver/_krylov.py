"""Newton steps for matrix-free blocks, whose Jacobian J is available only as a product.

The factored system gives such a block the weight 1, as if J were I / 2. The true step solves that
system with (2 J - I) dv added to the block's primal residual, and GMRES finds the fixed point dv.
So the preconditioner is one Peaceman-Rachford step, exact in all other rows.
"""

import math

import numpy as np

from ..._arrays import Array
from ..._loops import axpy, copy, dot, fill
from ..._native import Callback, Index, Struct, Table, index, invoke, jit
from .. import _tolerances as tol
from ..cones import Batch, Product
from ._system import System, solve

_BASIS_ENTRIES = 30_000_000  # limits the Krylov basis to 240 MB


class Krylov(Struct):
    solve: int  # the address of `_gmres`, which is compiled only for sets that need it
    system: System
    batches: list[Batch]
    rows: Index
    vector: Array  # what the batches multiply
    s: Array
    z: Array
    basis: Table
    hessenberg: Table  # by columns
    cosines: Array
    sines: Array
    coefficients: Array
    dual_residual: Array  # the system's right-hand side, saved while GMRES overwrites it
    primal_residual: Array
    mu_reduction: float  # the share by which mu is to fall
    tolerance: float
    regularization: float
    steps: int


def krylov_for(
    cones: Product, system: System, batches: list[Batch], vector: Array, s: Array, z: Array
) -> Krylov:
    rows = np.concatenate([rows.ravel() for cone, rows in cones.curved_rows() if cone.matrix_free])
    steps = min(len(rows), tol.KRYLOV_STEPS, _BASIS_ENTRIES // len(rows))
    return Krylov(
        solve=_gmres.address,
        system=system,
        batches=[b for cone, b in zip(cones.curved, batches, strict=True) if cone.matrix_free],
        rows=index(rows),
        vector=vector,
        s=s,
        z=z,
        basis=np.empty((steps + 1, len(rows))),
        hessenberg=np.empty((steps, steps + 1)),
        cosines=np.empty(steps),
        sines=np.empty(steps),
        coefficients=np.empty(steps + 1),
        dual_residual=np.empty(len(system.dual_residual)),
        primal_residual=np.empty(len(system.primal_residual)),
    )


@jit
def _reflect(krylov: Krylov, dv: Array, mu: float, regularization: float) -> None:
    """vector = (2 J - I) dv, with J's eigenvalues kept off 0 and 1."""
    vector, shrink = krylov.vector, 1 - 2 * regularization
    copy(dv, vector)
    for k in range(len(krylov.batches)):
        invoke(krylov.batches[k].multiply, krylov.batches[k], mu)
    for i in range(len(vector)):
        vector[i] = shrink * (2 * vector[i] - dv[i])


@Callback
def _gmres(krylov: Krylov, mu: float) -> None:
    """Solve the Newton system by GMRES. It reads and writes the same fields as `solve`."""
    system, rows, vector, basis = krylov.system, krylov.rows, krylov.vector, krylov.basis
    s = krylov.s
    z = krylov.z
    mu_reduction = krylov.mu_reduction
    y = krylov.coefficients
    shift = basis[1]
    # s is homogeneous in (v, mu), so lowering mu changes it by mu_reduction (J v - s).
    for i in range(len(rows)):
        shift[i] = mu_reduction * (s[rows[i]] - z[rows[i]])
    _reflect(krylov, shift, mu, 0.0)
    for i in range(len(rows)):
        shift[i] += vector[i]
        system.primal_residual[rows[i]] += shift[i]
    copy(system.dual_residual, krylov.dual_residual)
    copy(system.primal_residual, krylov.primal_residual)
    solve(system)
    for i in range(len(rows)):
        vector[i] = shift[i] - 2 * (mu_reduction * s[rows[i]] + system.dz[rows[i]])
    y[0] = math.sqrt(dot(vector, vector))
    fill(basis[0], 0.0)
    axpy(1 / (y[0] + tol.TINY), vector, basis[0])
    fill(system.dual_residual, 0.0)
    fill(system.primal_residual, 0.0)

    steps, target = 0, krylov.tolerance * y[0] + tol.TINY
    while steps < len(krylov.hessenberg) and abs(y[steps]) > target:
        column, new = krylov.hessenberg[steps], basis[steps + 1]
        _reflect(krylov, basis[steps], mu, krylov.regularization)
        for i in range(len(rows)):
            system.primal_residual[rows[i]] = vector[i]
        solve(system)
        for i in range(len(rows)):
            vector[i] = basis[steps, i] - vector[i] + 2 * system.dz[rows[i]]
        for j in range(steps + 1):
            column[j] = dot(vector, basis[j])
            axpy(-column[j], basis[j], vector)
        length = math.sqrt(dot(vector, vector))
        fill(new, 0.0)
        axpy(1 / (length + tol.TINY), vector, new)
        for j in range(steps):
            cosine = krylov.cosines[j]
            sine = krylov.sines[j]
            upper = column[j]
            lower = column[j + 1]
            column[j], column[j + 1] = cosine * upper + sine * lower, cosine * lower - sine * upper
        pivot = math.sqrt(column[steps] * column[steps] + length * length) + tol.TINY
        krylov.cosines[steps], krylov.sines[steps] = column[steps] / pivot, length / pivot
        y[steps + 1] = -krylov.sines[steps] * y[steps]
        y[steps] *= krylov.cosines[steps]
        column[steps] = pivot
        steps += 1
    krylov.steps += steps

    dv = basis[steps]
    fill(dv, 0.0)
    for j in range(steps - 1, -1, -1):
        y[j] /= krylov.hessenberg[j, j]
        axpy(-y[j], krylov.hessenberg[j, :j], y)
        axpy(y[j], basis[j], dv)
    _reflect(krylov, dv, mu, krylov.regularization)
    copy(krylov.dual_residual, system.dual_residual)
    copy(krylov.primal_residual, system.primal_residual)
    for i in range(len(rows)):
        system.primal_residual[rows[i]] += vector[i]
    solve(system)
    # The caller takes dv from `moved` and `dz`, and GMRES's residual is smallest for its own dv.
    for i in range(len(rows)):
        row = rows[i]
        system.moved[row] = -dv[i] - 2 * mu_reduction * s[row] - system.dz[row]
