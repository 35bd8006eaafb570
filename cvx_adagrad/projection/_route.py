"""What a specialised route has to offer."""

from typing import Any, Protocol, TypeAlias

from .._arrays import Array
from ..metrics import Metric

# One caller's warm starts, under keys of the routes' choosing. Routes are shared and hold no state.
Memory: TypeAlias = dict[str, Any]


class Route(Protocol):
    """A fast way to project onto sets of one shape."""

    name: str

    def project(self, y: Array, metric: Metric, penalty: float, memory: Memory) -> Array | None:
        """The exact answer, or None to pass the problem on. It may return y, but not change it.

        `penalty` multiplies the regulariser, and is 0 where there is none.
        """
