"""The exceptions that cvx_adagrad raises."""

_EMPTY = (
    "The set is empty: no point meets all constraints (and is in the domain of any regulariser)."
)


class CvxAdaGradError(Exception):
    """Base class of every error raised by this package."""


class InputError(CvxAdaGradError, ValueError):
    """An argument has a value that cannot be used."""


class InputTypeError(CvxAdaGradError, TypeError):
    """An argument is the wrong kind of object."""


class EmptySetError(InputError):
    """No point satisfies the constraints."""

    def __init__(self, message: str = _EMPTY) -> None:
        super().__init__(message)


class UnboundedSetError(InputError):
    """The request makes sense only on a bounded set."""


class SizeLimitError(InputError):
    """The problem is past a documented size limit."""


class CheckpointError(InputError):
    """A checkpoint is damaged, too new, or does not go with the set or the regulariser."""


class ProjectionError(CvxAdaGradError, RuntimeError):
    """No route produced a point whose residuals pass."""
