"""The kinds of fault, and an input that shows one."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from .._space import Point


class Fault(StrEnum):
    """The kinds of fault that `check_projection` reports, most severe first.

    Each member equals its text. It says what the function under test did:

    ``RAISED``, "raised"
        It raised an exception.
    ``WRONG_SHAPE``, "wrong shape"
        It returned another shape, a missing or unknown key, no numbers, or complex numbers for a
        real variable.
    ``NAN``, "NaN"
        It returned NaN or an infinite value.
    ``INFEASIBLE``, "infeasible"
        It returned a point outside the set, or outside the domain of the regulariser.
    ``MOVES_MEMBERS``, "moves members"
        It moved a point that is already in the set.
    ``NOT_NEAREST``, "not nearest"
        It returned a point of the set that is not a minimiser.
    ``NOT_MINIMAL``, "not the minimiser"
        With a regulariser, this takes the place of the previous two.
    ``IGNORES_METRIC``, "ignores the metric"
        It returned the answer for the Euclidean metric, or for the diagonal of H.
    ``CHANGED_INPUT``, "changed its input"
        It wrote into y or H, or into the dict or list that holds them.
    ``IMPRECISE``, "imprecise"
        It missed `tol`, but by less than 1e-3 of `Counterexample.size`, or 1e-7 of the distance
        from y to the correct answer.
    """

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
        The kind of fault.
    detail : str
        The fault in a sentence.
    source : str
        The family of inputs in which it was found, before it was simplified.
    y : ndarray, dict or list
        The point, as the function received it.
    H : ndarray, dict, list or None
        The metric, as the function received it. None in a Euclidean check.
    got : ndarray, dict, list or None
        The function's result, if it held an array of numbers for each variable.
    expected : ndarray, dict, list or None
        A minimiser. None if the fault is evident without one, and none could be verified.
    error : float
        The largest magnitude in ``got - expected``, or ``inf`` if they cannot be compared. Under a
        singular metric, only the component in the range of H counts, or the distance from `got` to
        the set if that is larger. Real and imaginary parts count as two entries.
    allowed : float
        The largest error that would have passed.
    size : float
        The length scale to which `tol` was relative.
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
