"""A declaration's geometry, kept up to date with its parameters."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from .._arrays import Array
from ..errors import EmptySetError
from ..projection import Geometry
from ._compiler import Compiler
from ._conflicts import name_conflict
from ._constraints import Constraints
from ._declaration import Declaration
from ._duals import Duals, is_nonzero
from ._exact_atoms import multiplier_of
from ._exclusive import using_cvxpy


class Snapshot(NamedTuple):
    """The set at one choice of parameter values. Later changes leave it as it is."""

    geometry: Geometry
    duals: Duals
    fingerprint: list[bytes]
    constraints: Constraints

    def multipliers(self, z: Array | None) -> Any:
        """The constraints', laid out like them, from those of the geometry's rows. None is 0."""
        values = self.duals.zeros if z is None else self._values(z)
        return self.constraints.arrange(list(map(multiplier_of, self.constraints, values)))

    def flat_multipliers(self, z: Array) -> Array:
        return self.duals.flat(self.geometry.multipliers(z))

    def binding(self, z: Array) -> Any:
        """For each limit, whether it has a multiplier that is not zero."""
        pushes = list(map(is_nonzero, map(multiplier_of, self.constraints, self._values(z))))
        members = self.constraints.members()
        return self.constraints.by_key(any(pushes[k] for k in own) for own in members)

    def _values(self, z: Array) -> list[Any]:
        return self.duals.invert(self.geometry.multipliers(z))


class Compiled:
    """`portable` keeps to the cones that CVXPY itself would use, for the sake of a named solver."""

    def __init__(
        self, declaration: Declaration, portable: bool = False, verbose: bool = False
    ) -> None:
        self.declaration, self._options = declaration, (portable, verbose)
        self._compiler: Compiler | None = None
        self._snapshot: Snapshot | None = None
        self._examined: Snapshot | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """CVXPY's compiled problems cannot be pickled, so a copy compiles again when it is used."""
        return Compiled, (self.declaration, *self._options)

    def with_regularizer(self, regularizer: Any) -> "Compiled":
        variable, constraints = self.declaration.variables.declared, self.declaration.constraints
        return Compiled(Declaration(variable, constraints, regularizer), *self._options)

    def current(self) -> Snapshot:
        snapshot, declaration = self._snapshot, self.declaration
        if snapshot and not declaration.parameters:
            return snapshot
        fingerprint = declaration.fingerprint()
        if snapshot and fingerprint == snapshot.fingerprint:
            return snapshot
        with using_cvxpy():
            self._compiler = self._compiler or Compiler(declaration, *self._options)
            try:
                compiled = self._compiler.compile()
            except EmptySetError as error:
                name_conflict(error, declaration)
                raise
            self._snapshot = Snapshot(*compiled, fingerprint, declaration.constraints)
            return self._snapshot

    def nonempty(self) -> Snapshot:
        """`current`, once a point of the set has been looked for."""
        snapshot = self.current()
        if snapshot is not self._examined:
            with self.naming_conflicts():
                snapshot.geometry.check_nonempty()
            self._examined = snapshot
        return snapshot

    @contextlib.contextmanager
    def naming_conflicts(self) -> Iterator[None]:
        try:
            yield
        except EmptySetError as error:
            name_conflict(error, self.declaration)
            raise
