"""Our cones and their duals, as CVXPY constraints."""

import math

import cvxpy as cp
import numpy as np

from ..projection.cones import Cone, Exponential, MatrixNorm, Power, Rotated, Semidefinite


def membership(cone: Cone, s: cp.Expression) -> list[cp.Constraint]:
    """Constraints that put each row of s in the cone."""
    if isinstance(cone, Exponential):
        return [cp.ExpCone(s[:, 0], s[:, 1], s[:, 2])]
    if isinstance(cone, Power):
        if cone.dim == 3:
            return [cp.PowCone3D(s[:, 0], s[:, 1], s[:, 2], cone.parameters[:, 0])]
        return [cp.PowConeND(s[:, :-1].T, s[:, -1], cone.parameters.T)]
    if isinstance(cone, Semidefinite):
        unpack, shape = cone.unpacking(), (cone.side, cone.side)
        return [cp.reshape(unpack @ s[k], shape, order="C") >> 0 for k in range(cone.count)]
    if isinstance(cone, MatrixNorm):
        norm, shape = cp.normNuc if cone.variant else cp.sigma_max, (cone.side, -1)
        return [norm(cp.reshape(s[k, 1:], shape, order="C")) <= s[k, 0] for k in range(cone.count)]
    if isinstance(cone, Rotated):
        return [
            cp.SOC(s[:, 0] + s[:, 1] / 2, cp.hstack([s[:, :1] - s[:, 1:2] / 2, s[:, 2:]]), axis=1)
        ]
    return [cp.SOC(s[:, 0], s[:, 1:], axis=1)]


def dual_membership(cone: Cone, z: cp.Expression) -> list[cp.Constraint]:
    """Constraints that put each row of z in the dual cone. Cones not named here are self-dual."""
    if isinstance(cone, Exponential):
        return [cp.ExpCone(-z[:, 1], -z[:, 0], math.e * z[:, 2])]
    if isinstance(cone, Power):
        return membership(cone, z / np.column_stack([cone.parameters, np.ones(cone.count)]))
    if isinstance(cone, MatrixNorm):
        shape = (cone.side, (cone.dim - 1) // cone.side)
        return membership(MatrixNorm(cone.count, shape, not cone.variant), z)
    return membership(cone, z)
