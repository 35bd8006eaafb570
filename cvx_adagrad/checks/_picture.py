"""A counterexample, drawn in a plane."""

import contextlib
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import cvxpy as cp
import numpy as np

from .._arrays import Array, norm, peak
from .._space import Space
from ..errors import EmptySetError, InputError, ProjectionError
from ..metrics import Metric
from ..sets import ConvexSet, describe, parameters_of
from ._conversions import metric_of
from ._faults import Counterexample, Fault
from ._regularized import Regularized

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_OUTLINE_POINTS = 120
# From large to small, so that points which coincide can all be seen.
_STYLES: dict[str, dict[str, Any]] = {
    "y": {"marker": "o", "color": "black", "markersize": 17, "markerfacecolor": "none"},
    "expected": {"marker": "*", "color": "tab:green", "markersize": 14},
    "got": {"marker": "X", "color": "tab:red", "markersize": 8},
}


class Scene:
    """The set and any regulariser of a check, kept to describe and draw a counterexample."""

    def __init__(self, K: ConvexSet, problem: Regularized | None) -> None:
        self._K, self._problem = K, problem
        self._parameters = [*K.parameters, *(parameters_of(problem.r) if problem else [])]
        self._values = [np.copy(parameter.value) for parameter in self._parameters]

    def fields(self) -> dict[str, str]:
        regularizer = {"regularizer": describe(self._problem.r)} if self._problem else {}
        return {"set": self._K._summary()} | regularizer

    def draw(self, example: Counterexample, ax: "Axes | None") -> "Axes":
        import matplotlib.pyplot as plt

        problem = self._problem
        K = problem.domain if problem else self._K
        if not all(map(np.array_equal, self._values, (p.value for p in self._parameters))):
            raise InputError("The parameters have changed since the check. Run it again.")
        points = _drawable(example)
        origin, axes = _plane(points)
        positions = {name: axes @ (point - origin) for name, point in points.items()}
        middle, half_width = _window(positions, example.size)

        ax = ax or plt.subplots(figsize=(6.6, 4.5), layout="compressed")[1]
        view = origin + middle @ axes, half_width * axes
        outline = _outline(K, *view) * half_width + middle
        label = "K" if K is self._K else "K, in the domain of r"
        ax.fill(*outline.T, facecolor="#d6e6f4", edgecolor="tab:blue", linewidth=2, label=label)
        if problem and (better := _sublevel_constraints(problem, example)):
            curve = _outline(K, *view, better) * half_width + middle
            ax.fill(*curve.T, fill=False, color="grey", linestyle="--", label="as good as got")
        elif not problem and "expected" in positions:
            metric = metric_of(K._space, example.H)
            _draw_level(ax, metric, axes, positions["y"], positions["expected"], middle, half_width)
        for name, position in positions.items():
            ax.plot(
                *np.transpose([positions["y"], position]), color=_STYLES[name]["color"], linewidth=1
            )
            ax.plot(*position, linestyle="none", label=name, **_STYLES[name])
        low, high = middle - half_width, middle + half_width
        ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal", title=example.fault)
        if len(origin) <= 2:
            for axis, name in zip((ax.xaxis, ax.yaxis), _axis_names(K._space), strict=False):
                axis.set_label_text(name, parse_math=False, usetex=False)
        else:
            ax.set(xlabel="distance in the plane through the points")
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, labelspacing=1)
        return ax


def _axis_names(space: Space) -> list[str]:
    if space.plain:
        return ["first entry", "second entry"][: space.size]
    return (
        [f"{half} {space.names()[0]}" for half in ("Re", "Im")] if space.complex else space.names()
    )


def _drawable(example: Counterexample) -> dict[str, Array]:
    points = {"y": example.y, "expected": example.expected, "got": example.got}
    if example.fault in (Fault.WRONG_SHAPE, Fault.NAN):
        del points["got"]
    return {name: point for name, point in points.items() if point is not None}


def _plane(points: dict[str, Array]) -> tuple[Array, Array]:
    """An origin and two orthonormal rows that span the points; in one variable, the second is 0."""
    origin = points.get("expected", points["y"])
    size = len(origin)
    if size <= 2:
        return np.zeros(size), np.eye(2, size)
    axes: list[Array] = []
    for offset in [*(point - origin for point in reversed(points.values())), *np.eye(3, size)]:
        rest = offset - sum(axis * (axis @ offset) for axis in axes)
        if norm(rest) > 1e-6 * norm(offset):
            axes.append(rest / norm(rest))
    return origin, np.array(axes[:2])


def _window(positions: dict[str, Array], size: float) -> tuple[Array, float]:
    """The middle and half the side of the view. It leaves out a y that would dwarf the set."""
    corners = np.array(list(positions.values()))
    if len(corners) == 3 and peak(corners[0] - corners[1]) > 30 * size:
        corners = corners[1:]
    middle = (corners.min(axis=0) + corners.max(axis=0)) / 2
    return middle, 1.1 * peak(np.ptp(corners, axis=0)) or size


def _sublevel_constraints(problem: Regularized, example: Counterexample) -> list[cp.Constraint]:
    """The constraint objective <= its value at `got`; none unless `got` is feasible and finite."""
    if example.got is None or example.fault not in (Fault.NOT_MINIMAL, Fault.IGNORES_METRIC):
        return []
    got, y, metric = example.got, example.y, metric_of(problem.K._space, example.H)
    level = (got - y) @ metric.apply(got - y) / 2 + problem.value(got)
    offset, H = problem.K._unknowns.vector() - y, metric.array()
    scaled = cp.multiply(np.sqrt(H), offset) if H.ndim == 1 else np.linalg.cholesky(H).T @ offset
    return [cp.sum_squares(scaled) / 2 + problem.r <= level] if math.isfinite(level) else []


def _outline(
    K: ConvexSet, origin: Array, axes: Array, extra_constraints: Sequence[cp.Constraint] = ()
) -> Array:
    """Ordered boundary points of {u: origin + u @ axes in K}, clipped to |u_i| <= 1.1."""
    u, outline = cp.Variable(2), []
    plane = K._unknowns.vector() == origin + axes.T @ u
    # A plane that only touches the set leaves nothing to draw.
    with contextlib.suppress(EmptySetError):
        cut = ConvexSet(u, [*K.constraints, *extra_constraints, plane, u >= -1.1, u <= 1.1])
        for angle in np.linspace(0, 2 * np.pi, _OUTLINE_POINTS, endpoint=False):
            with contextlib.suppress(ProjectionError):
                # Points on a circle far outside the window project onto the boundary.
                outline.append(cut.project(30 * np.array([np.cos(angle), np.sin(angle)])))
    return np.reshape(outline, (-1, 2))


def _draw_level(
    ax: "Axes",
    metric: Metric,
    axes: Array,
    y: Array,
    expected: Array,
    middle: Array,
    half_width: float,
) -> None:
    """Draw the level curve of |x - y|_H through `expected`. No member lies inside it."""
    H = axes @ np.transpose([metric.apply(axis) for axis in axes])
    level = (expected - y) @ H @ (expected - y)
    if level > 1e-12 * metric.largest * half_width**2:
        grid = np.stack(
            np.meshgrid(*np.linspace(middle - half_width, middle + half_width, 300).T), axis=-1
        )
        heights = np.sum((grid - y) @ H * (grid - y), axis=-1)
        ax.contour(grid[..., 0], grid[..., 1], heights, [level], colors="grey", linestyles="dashed")
        ax.plot([], [], "--", color="grey", label="as near as expected")
