"""What the kernels share."""

from ..._arrays import Array
from .._bounds import Bounds
from .._method import Method


class Kernel(Method):
    """A set onto which the projection in a diagonal metric has a closed form."""

    bounds: Bounds
    has_extents = True  # whether the two methods below have closed forms too

    def support(self, direction: Array) -> float:
        raise NotImplementedError

    def bounding_box(self) -> tuple[Array, Array]:
        raise NotImplementedError
