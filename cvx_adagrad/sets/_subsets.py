"""Feasibility tests for subsets of a set's constraint groups, on rows compiled only once."""

from collections.abc import Sequence

import cvxpy as cp
import numpy as np
from cvxpy.reductions import Dcp2Cone

from .._arrays import Mask
from ..errors import EmptySetError, ProjectionError
from ..projection import ConicForm, Geometry, Pattern, Varying
from ..projection.cones import Product
from ._compiler import Compiler, Program, marked_problem
from ._conic_atoms import RegularAtoms
from ._declaration import Declaration
from ._exact_atoms import exact
from ._exclusive import using_cvxpy
from ._private_copy import PrivateCopy


class Subsets(Compiler):
    """Canonicalises each group separately, so that the domains of its atoms are dropped with it.

    The regulariser counts as one more group, after the others. The rows of the variables'
    attributes belong to no group (index -1), and are always kept.
    """

    def __init__(self, declaration: Declaration) -> None:
        super().__init__(declaration)
        self._groups: list[int] = []  # the group of each conic constraint
        with using_cvxpy():
            self._form = self._unchecked_form()
            owners = np.array([*self._groups, -1])[self._duals.owners()]
        self._owners = self._form.cones.block_peaks(owners + 1) - 1

    def is_empty(self, groups: Sequence[int]) -> bool | None:
        """Whether these groups are infeasible together; None if neither answer can be verified."""
        form = _restricted(self._form, np.isin(self._owners, [-1, *groups]))
        if (form.b == -np.inf).any():
            return True
        fixed = Varying(np.zeros(len(form.A.value), bool), np.zeros(len(form.b), bool))
        try:
            _ = Geometry(Pattern(form, fixed, False), form.A.value, form.b).nearest_origin
        except EmptySetError:
            return True
        except ProjectionError:
            return None
        return False

    def _program(self) -> Program:
        declaration, copy = self.declaration, PrivateCopy(keep_parameters=False)
        own = [copy(exact(constraint)) for constraint in declaration.constraints]
        groups = [[own[k] for k in members] for members in declaration.constraints.members()]
        if declaration.regularizer is not None:
            groups.append([copy(exact(declaration.regularizer)) <= cp.Variable()])
        point, conic, norms = copy(declaration.variables.vector()), [], []
        for index, constraints in [*enumerate(groups), (-1, copy.bounds)]:
            rewrite = RegularAtoms(self._inner)
            problem = cp.Problem(
                cp.Minimize(0), [*map(rewrite, constraints), *rewrite.extra_constraints]
            )
            conic += [(index, c) for c in Dcp2Cone().apply(problem)[0].constraints]
            for block, cone in rewrite.norms:
                problem = cp.Problem(cp.Minimize(0), [block])
                *needs, whole = Dcp2Cone().apply(problem)[0].constraints
                conic += [(index, c) for c in needs]
                norms.append((index, whole, cone))
        conic += [(index, block) for index, block, _ in norms]
        self._groups, constraints = [index for index, _ in conic], [c for _, c in conic]
        problem = marked_problem(point, cp.Variable(point.size), constraints)
        return Program(problem, len(constraints), [cone for *_, cone in norms], [])


def _restricted(form: ConicForm, kept: Mask) -> ConicForm:
    """The form restricted to the `kept` rows and the columns that they use."""
    cones, A = form.cones, form.A.take_rows(kept.nonzero()[0])
    used = np.zeros(A.shape[1], bool)
    used[A.column] = used[0] = True
    equalities, linear = (int(kept[:end].sum()) for end in (cones.equalities, cones.linear))
    curved = [cone.select(kept[rows[:, 0]]) for cone, rows in cones.curved_rows()]
    visible, cost = int(used[: form.visible].sum()), np.zeros(used.sum())
    cones = Product(equalities, linear - equalities, curved)
    return ConicForm(A.take_columns(used), form.b[kept], cones, np.arange(visible), visible, cost)
