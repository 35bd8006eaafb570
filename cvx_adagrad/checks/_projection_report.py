"""What `check_projection` found."""

from collections.abc import Mapping
from dataclasses import dataclass
from html import escape
from textwrap import indent
from typing import TYPE_CHECKING

from .._display import Described
from .._space import Space
from ..errors import InputError
from ._faults import Counterexample, Fault
from ._numbers import show, show_apart
from ._picture import Scene
from ._reference import conclusive
from ._snippet import reproduction

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class ProjectionReport(Described):
    """The result of `check_projection`. Its truth value is `ok`.

    Attributes
    ----------
    checked : int
        The number of inputs that passed or failed. The search stops once a fault is beyond doubt.
    skipped : int
        The number of inputs that could not be judged, because no reference answer was verified or
        the allowance for rounding was so large that any answer would pass.
    faults : dict
        The number of failures for each `Fault` found, most severe first.
    counterexamples : dict
        A simplified `Counterexample` for each `Fault` found.
    diagnosis : str
        With a regulariser, the map that the function computes instead, if a common mistake
        reproduces both its failures and its passes. Otherwise empty.
    imprecision : float
        The largest error among the imprecise answers, relative to `Counterexample.size`; 0 if there
        was none.
    precision : str
        The floating-point type whose rounding was allowed for.
    """

    checked: int
    skipped: int
    faults: Mapping[Fault, int]
    counterexamples: Mapping[Fault, Counterexample]
    diagnosis: str
    imprecision: float
    precision: str
    _name: str
    _settings: str
    _scene: Scene
    _space: Space
    _flat: Counterexample | None  # `counterexample` in flat coordinates

    @property
    def ok(self) -> bool:
        """Whether nothing failed, and more inputs were checked than skipped."""
        return not self.faults and conclusive(self.checked, self.skipped)

    def __bool__(self) -> bool:
        return self.ok

    @property
    def fault(self) -> Fault | None:
        """The most severe `Fault` found, or None."""
        return next(iter(self.faults), None)

    @property
    def counterexample(self) -> Counterexample | None:
        """The `Counterexample` for the most severe fault, or None if nothing failed."""
        return next(iter(self.counterexamples.values()), None)

    @property
    def code(self) -> str:
        """Python code that fails on `counterexample` until the function is fixed.

        It calls the function by its name, or ``fn`` if it has none, and may refer to the set as
        ``K``. It is empty if there is no counterexample.
        """
        return reproduction(self._flat, self._space, self._name) if self._flat else ""

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw `counterexample`: the set, y, both answers, and a level curve of the metric.

        With a regulariser, the level curve is that of the objective, through the function's answer.
        A set in more than two real dimensions is cut by the plane through y and the two answers.
        This needs matplotlib.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.

        Raises
        ------
        InputError
            If no input failed, or the parameters have changed since the check.
        """
        if self._flat is None:
            raise InputError("There is no counterexample to plot: no input failed.")
        return self._scene.draw(self._flat, ax)

    def _fields(self) -> dict[str, str]:
        fields = {
            "verdict": self._verdict(),
            **({"diagnosis": self.diagnosis} if self.diagnosis else {}),
            "function": self._name,
            **self._scene.fields(),
            "settings": f"{self._settings}; results in {self.precision}",
            "inputs": f"{self.checked:,} checked, {self.skipped:,} skipped",
        }
        if (example := self.counterexample) is None:
            return fields
        fields["failures"] = ", ".join(f"{fault} ({n:,})" for fault, n in self.faults.items())
        fields |= {"example": example.detail, "shrunk from": example.source, "y": show(example.y)}
        if example.H is not None:
            fields["H"] = show(example.H)
        fields |= show_apart(self._space, example.got, example.expected, example.error)
        for fault, other in list(self.counterexamples.items())[1:]:
            metric = "" if other.H is None else f", H = {show(other.H)}"
            fields[fault] = f"{other.detail} (y = {show(other.y)}{metric})"
        return fields

    def _verdict(self) -> str:
        if self.fault is Fault.IMPRECISE:
            return f"FAILED: merely imprecise, by up to {self.imprecision:.2g} of the size"
        if self.fault:
            return f"FAILED: {self.fault}"
        return "ok" if self.ok else "INCONCLUSIVE: most inputs had to be skipped"

    def __repr__(self) -> str:
        code = f"\nTo reproduce:\n{indent(self.code, '    ')}" if self.faults else ""
        return super().__repr__() + code

    def _repr_html_(self) -> str:
        code = f"<p>To reproduce:</p><pre><code>{escape(self.code)}</code></pre>"
        return super()._repr_html_() + (code if self.faults else "")
