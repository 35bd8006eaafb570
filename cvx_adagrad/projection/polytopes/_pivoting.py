"""Newton's method on the natural residual, also known as block principal pivoting.

Each step changes the whole active set at once and costs one Cholesky factorisation on the free
variables. It takes a few steps from a nearby solution, but can cycle from a poor one.
"""

import numpy as np
from scipy.linalg.lapack import dposv

from ..._arrays import Mask
from ._program import Certificate, Iterate, Program

_GIVE = 1e-13  # on the diagonal of the rows' system, relative to it: rows may be dependent


def pivot(program: Program, iterate: Iterate, steps: int) -> Iterate | None:
    """A verified solution within so many steps, or None."""
    polytope = program.polytope
    for step in range(steps + 1):
        certificate = Certificate(program, iterate)
        if solution := certificate.proven() or certificate.at_rounding():
            return solution
        held = (certificate.pushed != certificate.wanted) | (polytope.lower == polytope.upper)
        if step == steps or (following := _step(certificate, held)) is None:
            break
        iterate = following
    return None


def _step(certificate: Certificate, held: Mask) -> Iterate | None:
    """Solve with the held variables and rows at their bounds, and the rest unconstrained."""
    program, (x, multipliers) = certificate.program, certificate.iterate
    size, hessian = len(x), program.hessian
    free, active = (~held[:size]).nonzero()[0], held[size:].nonzero()[0]
    x = np.where(held[:size], certificate.wanted[:size], x)
    multipliers = multipliers * held[size:]
    if not len(free):
        return Iterate(x, multipliers)
    rows = program.polytope.rows[active]
    # One solve gives W^-1 of the force and of each active row.
    sides = np.concatenate((program.force(x, multipliers)[None], rows)).take(free, axis=1)
    if hessian.ndim == 1:
        solved = sides.T / hessian[free, None]
    else:
        _, solved, info = dposv(hessian[free].take(free, axis=1).T, sides.T, overwrite_a=True)
        if info:
            return None
    move = solved[:, 0]
    if len(active):
        products = sides[1:].dot(solved)
        schur, gap = products[:, 1:], rows.dot(x) - certificate.wanted[size:][active]
        schur.flat[:: len(active) + 1] += _GIVE * (schur.diagonal() + 1e-3)
        _, change, info = dposv(schur, gap - products[:, 0])
        if info or len(active) > len(free) + 1 + len(active) // 2:
            return None
        multipliers[active] += change
        move = move + solved[:, 1:].dot(change)
    x[free] -= move
    return Iterate(x, multipliers)
