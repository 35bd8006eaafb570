"""The kinds of fault, and an input that shows one."""

from dataclasses import dataclass
from enum import StrEnum

from .._arrays import Array


class Fault(StrEnum):
    """What is wrong with an answer, gravest first. Each member equals its text."""

    RAISED = "raised"
    WRONG_SHAPE = "wrong shape"
    NAN = "NaN"
    INFEASIBLE = "infeasible"
    MOVES_MEMBERS = "moves members"
    NOT_NEAREST = "not nearest"
    NOT_MINIMAL = "not the minimiser"
    IGNORES_METRIC = "ignores the metric"
    CHANGED_INPUT = "changed its input"
    IMPRECISE = "imprecise"

    def __repr__(self) -> str:
        return repr(self.value)


@dataclass(frozen=True, eq=False)
class Counterexample:
    """An input on which a projection or a proximal map fails.

    Attributes
    ----------
    fault : Fault
    detail : str
        The fault in a sentence.
    source : str
        The family of inputs in which it was found, before any shrinking.
    y, H : ndarray
        The arguments. H is None in a Euclidean check.
    got : ndarray or None
        The result, if it was an array of numbers.
    expected : ndarray or None
        A minimiser. None if the fault is plain without one, and none could be verified.
    error : float
        The largest entry of ``got - expected``, or ``inf`` if they cannot be compared. Under a
        singular metric, the larger of its part that H sees and the way from `got` to the set.
    allowed : float
        The largest error that would have passed.
    size : float
        The length to which `tol` was relative.
    """

    fault: Fault
    detail: str
    source: str
    y: Array
    H: Array | None
    got: Array | None
    expected: Array | None
    error: float
    allowed: float
    size: float
