"""A conic form as CVXPY constraints again, and their multipliers as those of its rows."""

from collections.abc import Callable

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from .._arrays import Array
from ..projection import ConicForm, Geometry
from ..projection.cones import Cone, Exponential, MatrixNorm, Power, Rotated, Semidefinite

Reader = Callable[[], Array]  # of a group of rows' multipliers, after a solve


class Restated:
    """The numbers that depend on the user's parameters are parameters here too."""

    def __init__(self, geometry: Geometry) -> None:
        form, self.pattern, cones = geometry.form, geometry.pattern, geometry.form.cones
        A, self._places = form.A, self.pattern.presolve.places
        self.u = cp.Variable(A.shape[1], name="u")
        self._values = cp.Parameter(max(len(self._places), 1), name="A")
        self._b = cp.Parameter(max(len(form.b), 1), name="b")
        steady = A._replace(value=A.value.copy())
        steady.value[self._places] = 0
        matrix, count = steady.sparse(), len(self._places)
        scatter = sp.csr_array(
            (np.ones(count), (A.row[self._places], range(count))), (len(form.b), count)
        )

        def slack(rows: np.ndarray) -> cp.Expression:
            s = (self._b if self.pattern.varies else form.b)[rows] - matrix[rows] @ self.u
            if count:
                s -= scatter[rows] @ cp.multiply(self._values, self.u[A.column[self._places]])
            return s

        self.constraints: list[cp.Constraint] = []
        self._readers: list[Reader] = [lambda: np.empty(0)]
        if cones.equalities:
            self._add(-slack(np.arange(cones.equalities)) == 0)
        if cones.linear > cones.equalities:
            self._add(slack(np.arange(cones.equalities, cones.linear)) >= 0)
        for cone, rows in cones.curved_rows():
            # Cones report their multipliers in many layouts. An equality has one.
            s = cp.Variable(rows.shape)
            self._add(cp.vec(s, order="C") - slack(rows.ravel()) == 0)
            self.constraints += _membership(cone, s)

    def load(self, form: ConicForm) -> None:
        if self.pattern.varies and len(form.b):
            self._b.value = form.b
        if len(self._places):
            self._values.value = form.A.value[self._places]

    def multipliers(self) -> Array:
        return np.concatenate([read() for read in self._readers])

    def _add(self, constraint: cp.Constraint) -> None:
        self.constraints.append(constraint)
        self._readers.append(lambda: np.ravel(constraint.dual_value))


def _membership(cone: Cone, s: cp.Variable) -> list[cp.Constraint]:
    """Each row of s is in the cone."""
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
