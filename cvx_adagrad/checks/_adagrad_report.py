"""What `check_adagrad` found."""

from dataclasses import dataclass
from typing import Any

from .._display import Described
from .._space import Point, Space
from ._numbers import show, show_apart
from ._reference import conclusive
from ._variants import Cause


@dataclass(frozen=True, repr=False, eq=False)
class AdaGradReport(Described):
    """The result of `check_adagrad`. Its truth value is `ok`.

    Attributes
    ----------
    gradients : ndarray or list
        The gradient stream, one item per round. It is a list if points are dicts or lists.
    checked : int
        The number of rounds that were compared, up to the first that differs.
    skipped : int
        The number of rounds that could not be compared.
    projected : int
        The number of checked rounds in which the step left the set. If it is 0, the projection went
        untested, so raise `eta`.
    regularized : int or None
        The number of checked rounds in which the regulariser changed the step. None without one.
    round : int or None
        The first round that differs, counted from 1. None if no round does.
    causes : tuple of Cause
        The fewest common mistakes that reproduce the run. Empty if none do.
    detail : str
        The difference in a sentence.
    x : ndarray, dict, list or None
        The point played in the round that differs.
    got : ndarray, dict, list or None
        The implementation's next point in that round.
    expected : ndarray, dict, list or None
        The reference's next point in that round.
    error : float
        The largest magnitude in ``got - expected``, or ``inf`` if they cannot be compared.
    """

    _space: Space
    gradients: Any
    checked: int
    skipped: int
    projected: int
    regularized: int | None = None
    round: int | None = None
    causes: tuple[Cause, ...] = ()
    detail: str = ""
    x: Point | None = None
    got: Point | None = None
    expected: Point | None = None
    error: float = 0.0

    @property
    def ok(self) -> bool:
        """Whether no round differs, and more were checked than skipped."""
        return self.round is None and conclusive(self.checked, self.skipped)

    def __bool__(self) -> bool:
        return self.ok

    def _fields(self) -> dict[str, str]:
        rounds = f"{self.checked:,} checked, {self.skipped:,} skipped"
        rounds += f"; the step left the set in {self.projected:,}"
        if self.regularized is not None:
            rounds += f", and the regulariser changed it in {self.regularized:,}"
        if self.round is None or self.x is None:
            verdict = "ok" if self.ok else "INCONCLUSIVE: most rounds had to be skipped"
            return {"verdict": verdict, "rounds": rounds}
        return {
            "verdict": f"FAILED: round {self.round:,} differs",
            "cause": "; and ".join(self.causes) or "none of the usual ones",
            "rounds": rounds,
            "difference": self.detail,
            "x": show(self.x, 6),
            "g": show(self.gradients[self.round - 1], 6),
        } | show_apart(self._space, self.got, self.expected, self.error)
