"""The exceptions that cvx_adagrad raises."""

import math
from typing import Any, Self

_EMPTY = (
    "The set is empty: no point meets all constraints (and is in the domain of any regulariser)."
)
_ROUNDING = 1e-5


class CvxAdaGradError(Exception):
    """Base class of every error raised by this package."""


class InputError(CvxAdaGradError, ValueError):
    """An argument has a value that cannot be used."""


class InputTypeError(CvxAdaGradError, TypeError):
    """An argument is the wrong kind of object."""


class EmptySetError(InputError):
    """No point satisfies the constraints."""

    miss = math.nan
    """If it is known, the share of their constants by which the constraints conflict."""
    conflict: list[Any] | None = None
    """The names, or positions, of constraints that cannot hold together.

    The variables' attributes and the regulariser's domain are taken as given.
    """
    minimal = False
    """Whether it was shown that without any one of them, the rest of `conflict` can hold."""

    def __init__(self, message: str = _EMPTY) -> None:
        super().__init__(message)

    @classmethod
    def by(cls, miss: float) -> "EmptySetError":
        """For constraints that conflict by this share of their constants."""
        message = f"{_EMPTY} They miss by a relative {miss:.1e} or more."
        if miss < _ROUNDING:
            message += (
                " Rounded data, such as float32, would explain that. Make totals agree in float64, "
                "or loosen a limit by a little more."
            )
        error = cls(message)
        error.miss = miss
        return error

    def _among(self, conflict: list[Any], minimal: bool, account: str = "") -> Self:
        """The error itself, which now tells of its conflict."""
        self.conflict, self.minimal = conflict, minimal
        self.args = (f"{self} {account}".rstrip(),)
        return self


class UnboundedSetError(InputError):
    """The request makes sense only on a bounded set."""

    def __init__(self, message: str = "The set is unbounded in this direction.") -> None:
        super().__init__(message)


class SizeLimitError(InputError):
    """The problem is past a documented size limit."""


class CheckpointError(InputError):
    """A checkpoint is damaged, too new, or does not go with the set or the regulariser."""


class ProjectionError(CvxAdaGradError, RuntimeError):
    """No route produced a point whose residuals pass."""
