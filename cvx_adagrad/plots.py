"""Plots of runs. They need the `plot` extra.

Each function draws on the matplotlib axes `ax`, or on new ones, and returns the axes.
"""

import itertools
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import cvxpy as cp
import numpy as np

from ._arrays import Array
from ._inputs import as_choice
from ._labels import Coordinates
from ._space import Point
from .errors import InputError, InputTypeError
from .metrics import metric_on
from .runs import Sweep, Trace, dates_of, labelled_axes, timed_axes, times_of
from .sets import ConvexSet, describe

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["binding", "compare", "iterates", "multipliers", "path", "regret"]


def regret(
    trace: Trace,
    ax: "Axes | None" = None,
    *,
    comparator: Point | None = None,
    linearized: bool = False,
    bound: bool = True,
) -> "Axes":
    """Draw a run's regret over time and, with `bound`, its certificate where there is one.

    `comparator` and `linearized` are as in `Trace.regret`. Returns the axes.
    """
    return _checked(trace).plot(ax, comparator=comparator, linearized=linearized, bound=bound)


def compare(
    traces: Any,
    ax: "Axes | None" = None,
    *,
    what: str = "regret",
    comparator: Point | None = None,
    baseline: Point | None = None,
    over: str = "seed",
) -> "Axes":
    """Draw the regret or the cumulative loss of several runs, and return the axes.

    Parameters
    ----------
    traces : list, dict or Sweep
        Runs, in a list or in a dict by name. An item that is a list of runs, as over seeds, is
        drawn as their mean in a band from the least to the greatest. Failed runs are left out.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default is a new figure.
    what : {"regret", "loss"}
        The quantity to draw.
    comparator : array_like, dict or list, optional
        As in `Trace.regret`.
    baseline : array_like, dict or list, optional
        A fixed point, such as equal weights, to draw as if it had played the first item's rounds.
        Or a dict of such points by name.
    over : str
        The setting of a Sweep whose values make up a band.
    """
    is_regret = as_choice(what, ("regret", "loss"), "what") == "regret"

    def curve(trace: Trace, point: Point | None = None) -> Array:
        if is_regret:
            own = trace.regret_curve(comparator)
            return own if point is None else own - trace.regret_curve(point)
        if point is None:
            return trace.cumulative_losses
        return trace._cumulative_losses_of(point, False, None)

    groups = _groups(traces, over)
    lines: list[tuple[Any, ...]] = [(name, runs, None, {}) for name, runs in groups]
    if baseline is not None and groups:
        first = groups[0][1]
        named = isinstance(baseline, Mapping) and not first[0]._space.fits(baseline)
        points = baseline.items() if named else [("baseline", baseline)]
        for (name, point), dashes in zip(points, itertools.cycle(("--", ":", "-."))):
            lines.append((name, first, point, {"color": "0.3", "linestyle": dashes}))
    curves = [np.array([curve(run, point) for run in runs]) for _, runs, point, _ in lines]
    every_run = [run for _, runs in groups for run in runs]
    ax = _timed_axes(ax, every_run, "regret" if is_regret else "cumulative loss")
    for (name, runs, _, style), values in zip(lines, curves, strict=True):
        times = _times(runs[0]) if _are_dated(every_run) else runs[0].rounds
        (line,) = ax.plot(times, values.mean(axis=0), label=_escaped(name), **style)
        if len(runs) > 1:
            ends = values.min(axis=0), values.max(axis=0)
            ax.fill_between(times, *ends, color=line.get_color(), alpha=0.2, linewidth=0)
    ax.legend()
    return ax


def _groups(traces: Any, over: str) -> list[tuple[Any, list[Trace]]]:
    """A name and some runs for each line."""
    if isinstance(traces, Sweep):
        traces = traces.grouped(over)
    if not isinstance(traces, Iterable):
        raise InputTypeError(
            f"`traces` must be a list or a dict of traces, not {type(traces).__name__}."
        )
    groups = []
    for key, item in traces.items() if isinstance(traces, Mapping) else enumerate(traces):
        listed = item if isinstance(item, list | tuple) and item else [item]
        if runs := [_checked(run, f"traces[{key!r}]") for run in listed if run is not None]:
            if not all(np.array_equal(run.rounds, runs[0].rounds) for run in runs):
                raise InputError(f"The runs in `traces[{key!r}]` must record the same rounds.")
            groups.append((key if isinstance(traces, Mapping) else runs[0]._learner._title(), runs))
    return groups


def iterates(trace: Trace, ax: "Axes | None" = None, *, top: int = 10) -> "Axes":
    """Draw the `top` entries of the point, by mean magnitude, over time. Returns the axes.

    A complex entry is drawn as its real and its imaginary part.
    """
    points, labels = _coordinates(_checked(trace))
    shown = np.sort(np.argsort(-abs(points).mean(axis=0), kind="stable")[:top])
    some = f"the {len(shown)} largest of {len(labels):,} entries"
    ax = _timed_axes(ax, [trace], "entries" if len(shown) == len(labels) else some)
    for j in shown:
        ax.plot(_times(trace), points[:, j], linewidth=1, label=_escaped(labels[j]))
    ax.legend(fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return ax


def binding(
    trace: Trace, ax: "Axes | None" = None, *, names: Iterable[str] | None = None
) -> "Axes":
    """Draw when each constraint binds, for a run with ``explain=True``. Returns the axes.

    The constraints are labelled by their names or formulas, or by `names` if it is given.
    """
    binds, labels = _checked(trace).binding, _constraint_names(trace, names)
    if isinstance(binds, dict):
        binds = np.array(list(binds.values()), bool).reshape(len(binds), -1 if binds else 0).T
    ax = _timed_axes(ax, [trace], "")
    edges = np.append(trace.rounds[: len(binds)], len(trace) + 1) - 0.5
    if _are_dated([trace]):
        from matplotlib.dates import date2num

        days = date2num(times_of(trace._index, np.arange(1, len(trace) + 1)))
        edges = np.interp(edges, np.arange(1, len(trace) + 1), days)
    for row, column in enumerate(binds.T):
        switches = edges[np.flatnonzero(np.diff(column, prepend=False, append=False))]
        spans = [(start, end - start) for start, end in switches.reshape(-1, 2)]
        ax.broken_barh(spans, (row - 0.35, 0.7), linewidth=0)
    shares = binds.mean(axis=0)
    ticks = [_escaped(f"{name} ({share:.0%})") for name, share in zip(labels, shares, strict=True)]
    ax.set_yticks(range(len(ticks)), ticks)
    ax.set(xlim=(edges[0], edges[-1]), ylim=(max(len(ticks), 1) - 0.5, -0.5))
    return ax


def multipliers(
    trace: Trace, ax: "Axes | None" = None, *, only: Iterable[Any] | None = None, top: int = 10
) -> "Axes":
    """Draw the constraints' shadow prices over time, from `Trace.prices`. Returns the axes.

    A constraint with several entries gets the sum of their magnitudes: for inequalities, the value
    of relaxing them all by one unit. A semidefinite one gets its trace. `only` holds the names or
    positions of the constraints to draw. The default is the `top` whose prices are largest on
    average.
    """
    prices, constraints = _checked(trace).prices, trace._learner.K.constraints
    labels = dict(zip(constraints.keys(), _constraint_names(trace, None), strict=True))
    keys = list(labels if only is None else [only] if isinstance(only, str | int) else only)
    if unknown := [key for key in keys if key not in labels]:
        raise InputError(f"`only` holds {unknown}, but the constraints are {list(labels)}.")
    rounds = _times(trace)
    curves = [_one_price(constraints[key], prices[key]) + np.zeros(len(rounds)) for key in keys]
    ranks = np.argsort([-np.nansum(abs(curve)) for curve in curves], kind="stable")
    ax = _timed_axes(ax, [trace], "shadow price")
    for k in np.sort(ranks[:top] if only is None else ranks):
        ax.plot(rounds, curves[k], linewidth=1, label=_escaped(labels[keys[k]]))
    if keys:
        ax.legend(fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return ax


def path(trace: Trace, ax: "Axes | None" = None, *, ellipses: int = 5) -> "Axes":
    """Draw the set, the points played and the metric, in two dimensions. Returns the axes.

    The metric is shown at up to `ellipses` rounds, each as a level set of the distance in that
    round's H, drawn at a fixed size. A set that changed is drawn as it was at the end.
    """
    learner = _checked(trace)._learner
    space = learner.K._space
    if space.size != 2:
        raise InputError(
            f"A path needs a variable with 2 entries, or one complex one, not shape {space.shape}."
        )
    points, labels = _coordinates(trace)
    points = np.vstack([points, learner.point])
    rounds = np.append(trace.rounds, len(trace) + 1)
    lower, upper = learner.K._geometry.bounding_box
    margin = np.ptp(points, axis=0).max() / 2 or 1.0
    lower = np.where(np.isfinite(lower), np.minimum(lower, points.min(0)), points.min(0) - margin)
    upper = np.where(np.isfinite(upper), np.maximum(upper, points.max(0)), points.max(0) + margin)
    centre, width = (lower + upper) / 2, (upper - lower).max() or 1.0
    angles = np.linspace(0, 2 * np.pi, 241)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])

    ax = labelled_axes(ax, *map(_escaped, labels))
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


def _are_dated(traces: list[Trace]) -> bool:
    return bool(traces) and all(dates_of(trace._index) is not None for trace in traces)


def _times(trace: Trace) -> Any:
    return times_of(trace._index, trace.rounds)


def _timed_axes(ax: "Axes | None", traces: list[Trace], ylabel: str) -> "Axes":
    return timed_axes(ax, _are_dated(traces), ylabel)


def _checked(trace: Any, name: str = "trace") -> Trace:
    if not isinstance(trace, Trace):
        raise InputTypeError(
            f"`{name}` must be one Trace, as `run` returns, not {type(trace).__name__}. For a "
            "fixed point, pass `baseline` to `compare`. Draw other numbers on the axes returned."
        )
    return trace


def _constraint_names(trace: Trace, names: Iterable[str] | None) -> list[Any]:
    constraints = trace._learner.K.constraints
    own = constraints.keys() if constraints.named else list(map(_shortened, constraints))
    labels = own if names is None else list(names)
    if len(labels) != len(own):
        raise InputError(f"There are {len(labels)} `names` for {len(own)} constraints.")
    return labels


def _one_price(constraint: Any, prices: Any) -> Any:
    """Reduce a constraint's prices to one number a round. Only a real scalar keeps its sign."""
    if isinstance(constraint, list):
        return sum(abs(_one_price(*pair)) for pair in zip(constraint, prices, strict=True))
    if isinstance(constraint, cp.SOC):  # the price of t in norm(X) <= t
        prices = prices[0]
    elif isinstance(constraint, cp.PSD):
        prices = np.trace(prices, axis1=-2, axis2=-1).real
    parts = prices if isinstance(prices, list) else [prices]
    rows = np.hstack([part.reshape(len(part), -1) for part in parts])
    return rows[:, 0] if rows.shape[1] == 1 and np.isrealobj(rows) else abs(rows).sum(axis=1)


def _coordinates(trace: Trace) -> tuple[Array, list[Any]]:
    """The points played as real rows, and a label for each column."""
    space, labels = trace._learner.K._space, trace.labels
    blocks = zip(space.split(trace.iterates, "iterates"), space.parts, strict=True)
    points = space.coordinates(np.hstack([b.reshape(len(b), part.entries) for b, part in blocks]))
    names: list[Any] = []
    for part, run in zip(space.parts, space.by_part(labels), strict=True):
        names += [f"{h} {label}" for label in run for h in ("Re", "Im")] if part.complex else run
    return points, names


def _outline(K: ConvexSet, ring: Array) -> Array:
    """Points of K's boundary in order, found by projecting a circle that surrounds the view."""
    return np.array([K._space.flatten(K.project(K._space.unflatten(y)), "x") for y in ring])


def _semi_axes(H: Array) -> Array:
    """The semi-axes of {v: v' H v = c} as rows, the longer of length 1. A singular H gives a 0."""
    values, vectors = np.linalg.eigh(np.diag(H.ravel()) if H.size == 2 else H)
    return np.sqrt([[1.0], [max(values[0], 0.0) / values[1]]]) * vectors.T


def _shortened(constraint: Any) -> str:
    text = describe(constraint)
    return text if len(text) <= 36 else f"{text[:20]} ... {text[-12:]}"


def _escaped(label: Any) -> str:
    """Escape a label: matplotlib reads $...$ as maths, and hides legend labels starting with _."""
    text = str(label).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text
