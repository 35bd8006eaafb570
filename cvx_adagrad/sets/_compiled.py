"""A compiled set at one choice of parameter values."""

from typing import Any

from .._arrays import Array
from ..projection import Geometry, Pattern
from ._duals import Duals, is_nonzero
from ._exact_atoms import multiplier_of


class CompiledSet(Geometry):
    """A `Geometry` that also maps row multipliers to those of the user's constraints.

    It is a snapshot: later changes to the parameters do not affect it.
    """

    def __init__(self, pattern: Pattern, values: Array, offsets: Array, duals: Duals) -> None:
        super().__init__(pattern, values, offsets)
        self.duals = duals

    def multipliers(self, z: Array | None) -> Any:
        """The constraints' multipliers, as a list or dict, from the row multipliers z (None: 0)."""
        return self.duals.constraints.arrange(self._each_multiplier(z))

    def flat_multipliers(self, z: Array) -> Array:
        """The constraints' multipliers, concatenated into one vector."""
        return self.duals.flat(self.before_presolve(z))

    def binding(self, z: Array) -> Any:
        """For each name or constraint, whether it has a multiplier that is not zero."""
        constraints, nonzero = (
            self.duals.constraints,
            list(map(is_nonzero, self._each_multiplier(z))),
        )
        return constraints.by_key(any(nonzero[k] for k in own) for own in constraints.members())

    def _each_multiplier(self, z: Array | None) -> list[Any]:
        values = self.duals.zeros if z is None else self.duals.invert(self.before_presolve(z))
        return list(map(multiplier_of, self.duals.constraints, values))
