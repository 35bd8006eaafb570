"""Pictures of runs. Each takes matplotlib axes, or makes new ones, and returns them."""

import contextlib
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import cvxpy as cp
import numpy as np

from .._arrays import Array
from .._inputs import as_choice
from .._labels import Coordinates
from .._space import Point
from ..errors import InputError, InputTypeError
from ..learners import AdaGrad, Learner
from ..metrics import metric_on
from ..sets import ConvexSet, describe

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ._trace import Trace

__all__ = ["binding", "compare", "iterates", "multipliers", "path", "regret"]


def regret(
    trace: "Trace",
    ax: "Axes | None" = None,
    *,
    comparator: Point | None = None,
    linearized: bool = False,
    bound: bool = True,
) -> "Axes":
    """The regret over time, and its bound where there is one.

    `comparator` and `linearized` are as in `Trace.regret`.
    """
    curve = _checked(trace).regret_curve(comparator, linearized=linearized)
    ax = _axes(ax, "round", "linearized regret" if linearized else "regret")
    (line,) = ax.plot(trace.rounds, curve, label="regret")
    if bound:
        with contextlib.suppress(InputError):
            ax.plot(*trace.bound_curve(), "--", color=line.get_color(), label="bound")
    ax.legend()
    return ax


def compare(
    traces: "Mapping[Any, Trace] | Iterable[Trace | None]",
    ax: "Axes | None" = None,
    *,
    what: str = "regret",
    comparator: Point | None = None,
) -> "Axes":
    """The "regret" or the cumulative "loss" of several runs, in a list or in a dict by name.

    A sweep's failed runs, which are None, are left out.
    """
    as_choice(what, ("regret", "loss"), "what")
    if not isinstance(traces, Iterable):
        raise InputTypeError(
            f"`traces` must be a list or a dict of traces, not {type(traces).__name__}."
        )
    lines = []
    for key, trace in traces.items() if isinstance(traces, Mapping) else enumerate(traces):
        if trace is not None:
            _checked(trace, f"traces[{key!r}]")
            curve = trace.regret_curve(comparator) if what == "regret" else trace.cumulative_losses
            name = key if isinstance(traces, Mapping) else name_of(trace.learner)
            lines.append((trace.rounds, curve, _plain(name)))
    ax = _axes(ax, "round", "regret" if what == "regret" else "cumulative loss")
    for rounds, curve, label in lines:
        ax.plot(rounds, curve, label=label)
    ax.legend()
    return ax


def iterates(trace: "Trace", ax: "Axes | None" = None, *, top: int = 10) -> "Axes":
    """The entries of the point over time: the `top` that are largest on average.

    A complex entry is drawn as its real and its imaginary part.
    """
    points, labels = _coordinates(_checked(trace))
    shown = np.sort(np.argsort(-abs(points).mean(axis=0), kind="stable")[:top])
    some = f"the {len(shown)} largest of {len(labels):,} entries"
    ax = _axes(ax, "round", "entries" if len(shown) == len(labels) else some)
    for j in shown:
        ax.plot(trace.rounds, points[:, j], linewidth=1, label=_plain(labels[j]))
    ax.legend(fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return ax


def binding(
    trace: "Trace", ax: "Axes | None" = None, *, names: Iterable[str] | None = None
) -> "Axes":
    """When each constraint binds, for a run with ``explain=True``.

    `names` replace the constraints' own, or their formulas.
    """
    binds, labels = _checked(trace).binding, _limit_names(trace, names)
    if isinstance(binds, dict):
        binds = np.array(list(binds.values()), bool).reshape(len(binds), -1 if binds else 0).T
    ax = _axes(ax, "round", "")
    edges = np.append(trace.rounds[: len(binds)], len(trace) + 1) - 0.5
    for row, column in enumerate(binds.T):
        switches = edges[np.flatnonzero(np.diff(column, prepend=False, append=False))]
        spans = [(start, end - start) for start, end in switches.reshape(-1, 2)]
        ax.broken_barh(spans, (row - 0.35, 0.7), linewidth=0)
    shares = binds.mean(axis=0)
    ticks = [_plain(f"{name} ({share:.0%})") for name, share in zip(labels, shares, strict=True)]
    ax.set_yticks(range(len(ticks)), ticks)
    ax.set(xlim=(edges[0], edges[-1]), ylim=(max(len(ticks), 1) - 0.5, -0.5))
    return ax


def multipliers(
    trace: "Trace", ax: "Axes | None" = None, *, only: Iterable[Any] | None = None, top: int = 10
) -> "Axes":
    """The shadow price of each constraint over time, from `Trace.prices`.

    A constraint with several entries gets the sum of their magnitudes: for inequalities, the worth
    of relaxing them all by one unit. A semidefinite one gets its trace. `only` holds the names or
    positions to draw. The default is the `top` whose prices are largest on average.
    """
    prices, constraints = _checked(trace).prices, trace.learner.K.constraints
    labels = dict(zip(constraints.keys(), _limit_names(trace, None), strict=True))
    keys = list(labels if only is None else [only] if isinstance(only, str | int) else only)
    if unknown := [key for key in keys if key not in labels]:
        raise InputError(f"`only` holds {unknown}, but the constraints are {list(labels)}.")
    rounds = trace.rounds
    curves = [_one_price(constraints[key], prices[key]) + np.zeros(len(rounds)) for key in keys]
    ranks = np.argsort([-np.nansum(abs(curve)) for curve in curves], kind="stable")
    ax = _axes(ax, "round", "shadow price")
    for k in np.sort(ranks[:top] if only is None else ranks):
        ax.plot(rounds, curves[k], linewidth=1, label=_plain(labels[keys[k]]))
    if keys:
        ax.legend(fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return ax


def path(trace: "Trace", ax: "Axes | None" = None, *, ellipses: int = 5) -> "Axes":
    """In two dimensions: the set, the points played, and some of the metric's ellipses.

    An ellipse joins the points that are equally far in that round's H, and is drawn at a fixed
    size. A set that changed is drawn as it was at the end.
    """
    learner = _checked(trace).learner
    space = learner.K.space
    if space.size != 2:
        raise InputError(
            f"A path needs a variable with 2 entries, or one complex one, not shape {space.shape}."
        )
    points, labels = _coordinates(trace)
    points = np.vstack([points, learner.point])
    rounds = np.append(trace.rounds, len(trace) + 1)
    lower, upper = learner.K.geometry.bounding_box
    margin = np.ptp(points, axis=0).max() / 2 or 1.0
    lower = np.where(np.isfinite(lower), np.minimum(lower, points.min(0)), points.min(0) - margin)
    upper = np.where(np.isfinite(upper), np.maximum(upper, points.max(0)), points.max(0) + margin)
    centre, width = (lower + upper) / 2, (upper - lower).max() or 1.0
    angles = np.linspace(0, 2 * np.pi, 241)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])

    ax = _axes(ax, *map(_plain, labels))
    ax.fill(*_outline(learner.K, centre + 3 * width * circle).T, fc="0.93", ec="0.5", zorder=0)
    (line,) = ax.plot(*points.T, ".-", linewidth=0.8, markersize=3, label="path")
    ax.plot(*points[0], "o", color=line.get_color(), fillstyle="none", label="start")
    ax.plot(*points[-1], "*", color="black", markersize=9, label="end")
    arrays = {t: metric_on(Coordinates(space), H).array() for t, H in trace.metrics().items()}
    metrics = [(t + 1, H) for t, H in arrays.items() if H.any()]
    chosen = np.linspace(0, len(metrics) - 1, min(ellipses, len(metrics))).round().astype(int)
    for k, (t, H) in enumerate(metrics[i] for i in chosen):
        ring = points[rounds.searchsorted(t)] + 0.1 * width * circle @ _semi_axes(H)
        ax.plot(*ring.T, color="C1", linewidth=1, label=None if k else "metric")
    (left, bottom), (right, top) = lower - 0.12 * width, upper + 0.12 * width
    ax.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
    ax.legend(fontsize="small")
    return ax


def name_of(learner: Learner) -> str:
    kind = f", {learner.metric}" if isinstance(learner, AdaGrad) else ""
    return f"{type(learner).__name__}{kind}, eta {learner.eta:.3g}"


def _checked(trace: Any, name: str = "trace") -> "Trace":
    if not hasattr(trace, "regret_curve"):
        raise InputTypeError(
            f"`{name}` must be one Trace, as `run` returns, not {type(trace).__name__}. Give each "
            "run an entry of its own, and draw other numbers on the axes that are returned."
        )
    return trace


def _limit_names(trace: "Trace", names: Iterable[str] | None) -> list[Any]:
    constraints = trace.learner.K.constraints
    own = constraints.keys() if constraints.named else list(map(_shortened, constraints))
    labels = own if names is None else list(names)
    if len(labels) != len(own):
        raise InputError(f"There are {len(labels)} `names` for {len(own)} constraints.")
    return labels


def _one_price(constraint: Any, prices: Any) -> Any:
    """One number a round. Only a single real entry keeps its sign."""
    if isinstance(constraint, list):
        return sum(abs(_one_price(*pair)) for pair in zip(constraint, prices, strict=True))
    if isinstance(constraint, cp.SOC):  # that of its bound
        prices = prices[0]
    elif isinstance(constraint, cp.PSD):
        prices = np.trace(prices, axis1=-2, axis2=-1).real
    parts = prices if isinstance(prices, list) else [prices]
    rows = np.hstack([part.reshape(len(part), -1) for part in parts])
    return rows[:, 0] if rows.shape[1] == 1 and np.isrealobj(rows) else abs(rows).sum(axis=1)


def _coordinates(trace: "Trace") -> tuple[Array, list[Any]]:
    """The points played as real rows, and a label for each column."""
    space, labels = trace.learner.K.space, trace.labels
    blocks = zip(space.split(trace.iterates, "iterates"), space.parts, strict=True)
    points = space.coordinates(np.hstack([b.reshape(len(b), part.entries) for b, part in blocks]))
    names: list[Any] = []
    for part, run in zip(space.parts, space.by_part(labels), strict=True):
        names += [f"{h} {label}" for label in run for h in ("Re", "Im")] if part.complex else run
    return points, names


def _outline(K: ConvexSet, ring: Array) -> Array:
    """The boundary in order, as the projections of a ring that goes around the view."""
    return np.array([K.space.flatten(K.project(K.space.unflatten(y)), "x") for y in ring])


def _semi_axes(H: Array) -> Array:
    """Those of {v: v' H v = c} as rows, the longer of length 1. If H is singular, one is 0."""
    values, vectors = np.linalg.eigh(np.diag(H.ravel()) if H.size == 2 else H)
    return np.sqrt([[1.0], [max(values[0], 0.0) / values[1]]]) * vectors.T


def _axes(ax: "Axes | None", xlabel: str, ylabel: str) -> "Axes":
    if ax is None:
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
    ax.set(xlabel=xlabel, ylabel=ylabel)
    return ax


def _shortened(constraint: Any) -> str:
    text = describe(constraint)
    return text if len(text) <= 36 else f"{text[:20]} ... {text[-12:]}"


def _plain(label: Any) -> str:
    """matplotlib reads $...$ as a formula, and drops a label that starts with _ from a legend."""
    text = str(label).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text
