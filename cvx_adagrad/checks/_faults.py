"""The kinds of fault, and an input that shows one."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from .._space import Point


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
    y, H : ndarray, dict or list
        The arguments, as the function got them. H is None in a Euclidean check.
    got : ndarray, dict, list or None
        The result, if it held an array of numbers for each variable.
    expected : ndarray, dict, list or None
        A minimiser. None if the fault is plain without one, and none could be verified.
    error : float
        The largest entry of ``got - expected``, or ``inf`` if they cannot be compared. Under a
        singular metric, the larger of its part that H sees and the way from `got` to the set.
        Real and imaginary parts count as two entries.
    allowed : float
        The largest error that would have passed.
    size : float
        The length to which `tol` was relative.
    """

    fault: Fault
    detail: str
    source: str
    y: Point
    H: Any
    got: Point | None
    expected: Point | None
    error: float
    allowed: float
    size: float
