"""The exceptions that cvx_adagrad raises."""

import math
from typing import Any, Self

_EMPTY = (
    "The set is empty: no point meets all constraints (and is in the domain of any regulariser)."
)
_FLOAT32_MISS = 1e-5  # a relative infeasibility below this may come from rounded data


class CvxAdaGradError(Exception):
    """Base class of every error raised by this package."""


class InputError(CvxAdaGradError, ValueError):
    """An argument has a value that cannot be used, or a requested figure is undefined.

    It is also a `ValueError`.
    """


class InputTypeError(CvxAdaGradError, TypeError):
    """An argument is the wrong kind of object. It is also a `TypeError`."""


class EmptySetError(InputError):
    """No point satisfies the constraints.

    `conflict` lists some constraints that cannot hold together, and `minimal` says whether each was
    shown to be needed.
    """

    miss = math.nan
    """A lower bound on the infeasibility, relative to the constraints' constants; or NaN."""
    conflict: list[Any] | None = None
    """The names, or positions, of constraints that cannot hold together.

    The variables' attributes and the regulariser's domain are taken as given.
    """
    minimal = False
    """Whether `conflict` was shown to become feasible when any one member is removed."""

    def __init__(self, message: str = _EMPTY) -> None:
        super().__init__(message)

    @classmethod
    def by(cls, miss: float) -> "EmptySetError":
        """Create the error for constraints whose relative infeasibility is at least `miss`."""
        message = f"{_EMPTY} They miss by a relative {miss:.1e} or more."
        if miss < _FLOAT32_MISS:
            message += (
                " Rounded data, such as float32, would explain that. Make totals agree in float64, "
                "or loosen a limit by a little more."
            )
        error = cls(message)
        error.miss = miss
        return error

    def _with_conflict(self, conflict: list[Any], minimal: bool, explanation: str = "") -> Self:
        """Record the conflict, append its explanation to the message, and return this error."""
        self.conflict, self.minimal = conflict, minimal
        self.args = (f"{self} {explanation}".rstrip(),)
        return self


class UnboundedSetError(InputError):
    """The request needs a bounded set, or a regulariser is unbounded below."""

    def __init__(self, message: str = "The set is unbounded in this direction.") -> None:
        super().__init__(message)


class SizeLimitError(InputError):
    """The problem is past a documented size limit."""


class CheckpointError(InputError):
    """A checkpoint is damaged, too new, or was saved for another set or regulariser."""


class ProjectionError(CvxAdaGradError, RuntimeError):
    """A projection, or a best point in hindsight, could not be verified.

    No method found a point that meets the optimality conditions. It is also a `RuntimeError`.
    """
