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
    """The verdict on an AdaGrad implementation. It is true if `ok`.

    Attributes
    ----------
    gradients : ndarray or list
        The stream, one item per round. It is a list if points are dicts or lists.
    checked, skipped : int
        The rounds that were judged, up to the first that differs, and those that could not be.
    projected : int
        The checked rounds in which the step left the set. With none, the projection went untested.
    regularized : int or None
        Those in which the regulariser changed the step. None without a regulariser.
    round : int or None
        The first round that differs, counted from 1.
    causes : tuple of Cause
        The fewest usual mistakes that reproduce the run. Empty if none do.
    detail : str
        The difference in a sentence.
    x, got, expected : ndarray, dict, list or None
        The point played in that round, the implementation's next point, and ours.
    error : float
        The largest entry of ``got - expected``, or ``inf`` if they cannot be compared.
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
