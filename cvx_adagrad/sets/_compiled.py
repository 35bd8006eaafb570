"""A declaration's geometry, kept up to date with its parameters."""

import threading
from typing import Any, NamedTuple

from ..projection import Geometry
from ._compiler import Compiler, Duals
from ._declaration import Declaration

# CVXPY keeps global state while it compiles, and the values of variables while it solves.
CVXPY_LOCK = threading.RLock()


class Snapshot(NamedTuple):
    """The set at one choice of parameter values. Later changes leave it as it is."""

    geometry: Geometry
    duals: Duals
    fingerprint: list[bytes]


class Compiled:
    def __init__(self, declaration: Declaration) -> None:
        self.declaration = declaration
        self._compiler: Compiler | None = None
        self._snapshot: Snapshot | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """CVXPY's compiled problems cannot be pickled, so a copy compiles again when it is used."""
        return Compiled, (self.declaration,)

    def current(self) -> Snapshot:
        snapshot, declaration = self._snapshot, self.declaration
        if snapshot and (
            not declaration.parameters or declaration.fingerprint() == snapshot.fingerprint
        ):
            return snapshot
        with CVXPY_LOCK:
            fingerprint = declaration.fingerprint()
            self._compiler = self._compiler or Compiler(declaration)
            form, duals = self._compiler.compile()
            geometry = Geometry(form, snapshot.geometry if snapshot else None)
            self._snapshot = Snapshot(geometry, duals, fingerprint)
            return self._snapshot
