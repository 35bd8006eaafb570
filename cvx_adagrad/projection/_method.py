"""The interface of a method for sets of one shape."""

from .._arrays import Array
from ._form import ConicForm
from ._objective import Answer, Objective


class Method:
    """A projection method. All callers of a set share it, so it keeps no state."""

    name: str
    scratch = 0  # vectors as long as x that it needs to work in

    def solve(
        self, form: ConicForm, objective: Objective, last: Answer | None, work: Array
    ) -> Answer | None:
        """A candidate, or None to pass. Under a singular metric, it is the minimiser nearest y."""
        raise NotImplementedError
