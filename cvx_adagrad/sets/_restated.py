"""A conic form restated as CVXPY constraints, for a named solver."""

from collections.abc import Callable

import cvxpy as cp
import numpy as np

from .._arrays import Array
from ..projection import ConicForm, Geometry
from ._membership import membership
from ._private_copy import scatter

Reader = Callable[[], Array]  # returns the multipliers of a group of rows, after a solve


class Restated:
    """The constraints b - A u in cones. Entries that depend on parameters are parameters too."""

    def __init__(self, geometry: Geometry) -> None:
        form, self.pattern, cones = geometry.form, geometry.pattern, geometry.form.cones
        A, self._places = form.A, self.pattern.presolve.places
        self.u = cp.Variable(A.shape[1], name="u")
        self._values = cp.Parameter(max(len(self._places), 1), name="A")
        self._b = cp.Parameter(max(len(form.b), 1), name="b")
        fixed = A._replace(value=A.value.copy())
        fixed.value[self._places] = 0
        matrix, count = fixed.sparse(), len(self._places)
        spread = scatter(A.row[self._places], len(form.b))

        def slack(rows: np.ndarray) -> cp.Expression:
            s = (self._b if self.pattern.varies else form.b)[rows] - matrix[rows] @ self.u
            if count:
                s -= spread[rows] @ cp.multiply(self._values, self.u[A.column[self._places]])
            return s

        self.constraints: list[cp.Constraint] = []
        self._readers: list[Reader] = [lambda: np.empty(0)]
        if cones.equalities:
            self._add(-slack(np.arange(cones.equalities)) == 0)
        if cones.linear > cones.equalities:
            self._add(slack(np.arange(cones.equalities, cones.linear)) >= 0)
        for cone, rows in cones.curved_rows():
            # Read multipliers from an equality on the slack: their layout differs between cones.
            s = cp.Variable(rows.shape)
            self._add(cp.vec(s, order="C") - slack(rows.ravel()) == 0)
            self.constraints += membership(cone, s)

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
