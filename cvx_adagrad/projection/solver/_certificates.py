"""Proofs that a set is empty or unbounded, checked on the rows as they were compiled.

As in the verifier, each row or column is judged against its own terms. So a proof that passes is
exact for coefficients that differ from the user's by rounding, whatever their units.
"""

import numpy as np
import qdldl
import scipy.sparse as sp

from ..._arrays import EPS, Array, Matrix, peak
from ...errors import EmptySetError, UnboundedSetError
from .. import _tolerances as tol
from .._form import ConicForm, add_up
from ..cones import Product
from ._state import Newton


def check_empty(form: ConicForm, u: Array, z: Array, magnitudes: Array) -> None:
    """Farkas: if z is in the dual cones, A'z = 0 and b'z < 0, no point is in the set.

    `magnitudes` are those to which z's rounding is relative, and u is about where the set would be.

    Raises
    ------
    EmptySetError
        If z is such a proof, once the blocks that have no part in it are left out.
    """
    cones, (z, residual) = form.cones, drop_unbalanced(form, z, magnitudes, tol.CERTIFICATE)
    margin, constants = -float(form.b @ z), float(abs(form.b) @ abs(z))
    if margin > tol.DRIFT * (residual @ abs(u) + EPS * constants):
        # By Moreau's decomposition, -z has no part in the cones if z is in their duals.
        outside = cones.project(-z / (cones.block_peaks(z) + tol.TINY))
        if peak(outside) <= tol.CERTIFICATE:
            raise EmptySetError.by(margin / constants)


def drop_unbalanced(
    form: ConicForm, z: Array, magnitudes: Array, share: float
) -> tuple[Array, Array]:
    """Zero the blocks of z that touch a column where A'z exceeds this share of its terms.

    Returns the new z and |A'z|.
    """
    A, absolute, cones = form.A, form.A.magnitudes(), form.cones
    magnitudes = np.where(np.arange(len(z)) < cones.linear, abs(z), magnitudes)
    while True:
        residual = abs(A.transpose_dot(z))
        unbalanced = residual > share * absolute.transpose_dot(magnitudes)
        if not unbalanced.any():
            return z, residual
        kept = cones.block_peaks(add_up(A.row, unbalanced[A.column] * A.value != 0, len(z))) == 0
        z, magnitudes = z * kept, magnitudes * kept


def refined_certificate(A: Matrix, z: Array, cones: Product) -> Array:
    """Refine an approximate Farkas certificate until A'z is rounding. Rows must have length 1.

    The linear rows' multipliers get the least relative change, which keeps their signs.
    """
    z = z * (cones.block_peaks(z) > tol.SIGNIFICANT * peak(z))
    rows, n = A[: cones.linear], A.shape[1]
    # A few dense rows would fill the normal equations, so they stay as rows of a larger system.
    dense = np.diff(rows.indptr) > tol.DENSE_ROW * np.sqrt(n)
    dense &= 4 * np.count_nonzero(dense) < n
    for _ in range(3):
        shares = sp.diags_array(z[: cones.linear]) @ rows
        rest, kept = shares[~dense], shares[dense]
        normal = rest.T @ rest + sp.diags_array(tol.ROUNDING * (shares**2).sum(axis=0) + tol.SAFE)
        system = sp.block_array([[normal, kept.T], [kept, -sp.eye_array(kept.shape[0])]])
        step = qdldl.Solver(sp.csc_matrix(system)).solve(np.append(z @ A, np.zeros(kept.shape[0])))
        changes = shares @ step[:n]
        changes[dense] = step[n:]
        z[: cones.linear] *= (1 - changes).clip(0)
    return z


def check_unbounded(state: Newton, form: ConicForm, cost: Array, ray: Array, sizes: Array) -> None:
    """If -A ray is in the cones, a set that is not empty holds the ray from each of its points.

    Raises
    ------
    UnboundedSetError
        If the cost falls along such a ray, once entries that are small for their `sizes` are zero.
    """
    growth, cones = abs(ray) / sizes, form.cones
    for share in tol.RAY_SHARES:
        kept = ray * (growth >= share * peak(growth)) / peak(growth)
        violations, slack, terms = _ray_violations(form, kept)
        if tol.CERTIFICATE < peak(violations) < tol.NEAR:
            kept = _refined_ray(form, kept, slack, terms)
            violations, slack, terms = _ray_violations(form, kept)
        if peak(violations) > tol.CERTIFICATE:
            continue
        if not -cost @ kept > tol.SETTLED * (abs(cost) @ abs(kept)):
            continue
        terms[cones.linear :] = state.balance(terms[cones.linear :])
        if state.holds(slack / (terms + tol.TINY), np.full(len(slack), tol.CERTIFICATE), cones):
            raise UnboundedSetError


def _ray_violations(form: ConicForm, ray: Array) -> tuple[Array, Array, Array]:
    """The linear rows' relative violations, and every row's slack and terms."""
    slack, terms, cones = -form.A.dot(ray), form.A.magnitudes().dot(abs(ray)), form.cones
    violations = np.where(np.arange(len(slack)) < cones.equalities, abs(slack), -slack)
    return (violations.clip(0) / (terms + tol.TINY))[: cones.linear], slack, terms


def _refined_ray(form: ConicForm, ray: Array, slack: Array, terms: Array) -> Array:
    """The ray after the least relative change that makes its nearly tight linear rows tight."""
    tight = (abs(slack) < tol.NEAR * terms)[: form.cones.linear].nonzero()[0]
    B = sp.diags_array(1 / terms[tight]) @ form.A.sparse()[tight] @ sp.diags_array(ray)
    (m, n), factors = B.shape, np.ones(len(ray))
    system = sp.block_array([[sp.eye_array(n), B.T], [B, -tol.RESIDUAL * sp.eye_array(m)]])
    solver = qdldl.Solver(sp.csc_matrix(system))
    for _ in range(3):
        factors -= solver.solve(np.append(np.zeros(n), B @ factors))[:n]
    return ray * factors
