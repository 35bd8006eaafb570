"""A declaration's geometry, kept up to date with its parameters."""

from typing import Any, NamedTuple

from ..projection import Geometry
from ._compiler import Compiler, Duals
from ._declaration import Declaration
from ._exclusive import using_cvxpy


class Snapshot(NamedTuple):
    """The set at one choice of parameter values. Later changes leave it as it is."""

    geometry: Geometry
    duals: Duals
    fingerprint: list[bytes]


class Compiled:
    """`portable` keeps to the cones that CVXPY itself would use, for the sake of a named solver."""

    def __init__(
        self, declaration: Declaration, portable: bool = False, verbose: bool = False
    ) -> None:
        self.declaration, self._options = declaration, (portable, verbose)
        self._compiler: Compiler | None = None
        self._snapshot: Snapshot | None = None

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
            self._snapshot = Snapshot(*self._compiler.compile(), fingerprint)
            return self._snapshot
