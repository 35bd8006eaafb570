"""Many runs, in parallel."""

import contextlib
import itertools
import math
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from .._progress import progress_bar
from ..errors import CvxAdaGradError, InputError, InputTypeError
from ._trace import Trace

if TYPE_CHECKING:
    import pandas as pd

_RESULTS = [
    "rounds",
    "total_loss",
    "regret",
    "regret_bound",
    "certificate",
    "seconds",
    "error",
    "note",
]
_Outcome = tuple[dict[str, Any], Trace | None]

# Runs in one process may share CVXPY parameters, and we cannot tell which. So they are serialised.
_RUN_LOCK = threading.Lock()
_thread = threading.local()  # `holds_lock` is set while this thread runs under that lock


class Sweep(NamedTuple):
    """The results of `sweep`, in the order of the grid."""

    table: "pd.DataFrame"
    """A DataFrame with one row for each run.

    Its columns are the settings; `rounds`, `total_loss`, `regret`, `regret_bound`, `certificate`
    and `seconds`; `error`, if the run failed; `note`, which says why a figure is missing; and any
    figures that the experiment returned.
    """
    traces: list[Trace | None]
    """Each run's `Trace`, or None for a run that failed or returned only figures."""

    def grouped(self, over: str = "seed") -> dict[str, list[Trace | None]]:
        """Return the traces in groups whose runs differ only in the setting `over`.

        The keys give the other settings as text, such as ``"eta 0.1, metric full"``.
        """
        columns = list(self.table.columns)
        names = [name for name in columns[: columns.index("rounds")] if name != over]
        groups: dict[str, list[Trace | None]] = {}
        for k, trace in enumerate(self.traces):
            words = ", ".join(f"{name} {self.table.at[k, name]}" for name in names)
            groups.setdefault(words or f"over {over}", []).append(trace)
        return groups

    def _repr_html_(self) -> str:
        return self.table.to_html(max_rows=60)


def sweep(
    experiment: Callable[..., Any],
    grid: Mapping[str, Any],
    *,
    regret: bool = True,
    n_jobs: int | None = -1,
    progress: bool = True,
) -> Sweep:
    """Call ``experiment(**settings)`` for every combination of settings, through joblib.

    A run that raises, or crashes its process, is reported in the table and does not affect the
    others. This function needs the `sweep` extra.

    Parameters
    ----------
    experiment : callable
        Builds a learner and returns the trace of its run; or a dict of figures of its own, such as
        test accuracy, which become columns; or both, as ``(trace, figures)``.
    grid : dict
        From each of the experiment's arguments to a list of values; or to a dict of values by
        name, and then the table shows the names.
    regret : bool
        Compute each run's regret, bound and certificate, in its worker.
    n_jobs : int
        As in joblib. The default is all cores, or the whole cluster under
        ``joblib.parallel_config(backend="dask")``. Runs in one process take turns, as they may
        share parameters, so the threading backend gains nothing.
    progress : bool
        Show a progress bar once the sweep has taken two seconds.

    Returns
    -------
    Sweep
        A table with one row for each combination, and the traces.
    """
    import joblib
    import pandas as pd

    if not callable(experiment):
        raise InputTypeError(f"`experiment` must be callable, not {type(experiment).__name__}.")
    cells = list(itertools.product(*_axes(grid)))
    backend, _ = joblib.parallel.get_active_backend()
    if getattr(backend, "supports_sharedmem", False) or getattr(_thread, "holds_lock", False):
        n_jobs = 1
    attempt = joblib.delayed(_attempt if joblib.effective_n_jobs(n_jobs) == 1 else _attempt_locked)
    jobs = [
        attempt(k, experiment, {name: value for name, _, value in cell}, regret)
        for k, cell in enumerate(cells)
    ]
    parallel = joblib.Parallel(n_jobs, return_as="generator_unordered", batch_size=1)
    outcomes: dict[int, _Outcome] = {}

    def results() -> Iterable[tuple[int, _Outcome]]:
        with contextlib.suppress(Exception):
            yield from parallel(jobs)
        # A dead worker or an unpicklable result ends the batch. Rerun the missing jobs one by one.
        for k, job in enumerate(jobs):
            if k not in outcomes:
                try:
                    yield from parallel([job])
                except Exception as error:
                    yield k, ({"error": _text(error)}, None)

    with progress_bar(results(), len(jobs), "run", progress) as bar:
        for k, outcome in bar:
            outcomes[k] = outcome
    blank = dict.fromkeys(_RESULTS, math.nan) | {"rounds": 0, "error": None, "note": None}
    settings = pd.DataFrame([{name: label for name, label, _ in cell} for cell in cells])
    figures = pd.DataFrame([blank | outcomes[k][0] for k in range(len(jobs))])
    table = settings.rename(columns={name: f"{name}_setting" for name in figures}).join(figures)
    return Sweep(table, [outcomes[k][1] for k in range(len(jobs))])


def _axes(grid: Any) -> list[list[tuple[str, Any, Any]]]:
    """For each argument: its name, a label and a value, for each of its values."""
    if not isinstance(grid, Mapping) or not all(isinstance(name, str) for name in grid):
        raise InputTypeError("`grid` must be a dict from argument names to lists of values.")
    axes = []
    for name, values in grid.items():
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise InputTypeError(f"`grid[{name!r}]` must be a list, not {type(values).__name__}.")
        pairs = values.items() if isinstance(values, Mapping) else ((v, v) for v in values)
        axes.append([(name, label, value) for label, value in pairs])
        if not axes[-1]:
            raise InputError(f"`grid[{name!r}]` has no values.")
    return axes


def _attempt_locked(*arguments: Any) -> tuple[int, _Outcome]:
    """`_attempt` under the process's lock, for workers that may have several threads."""
    with _RUN_LOCK:
        _thread.holds_lock = True
        try:
            return _attempt(*arguments)
        finally:
            _thread.holds_lock = False


def _attempt(
    k: int, experiment: Callable[..., Any], settings: dict[str, Any], regret: bool
) -> tuple[int, _Outcome]:
    started = time.perf_counter()
    try:
        trace, figures = _as_result(experiment(**settings))
    except Exception as error:
        return k, ({"error": _text(error)}, None)
    row: dict[str, Any] = {"seconds": time.perf_counter() - started}
    if trace is None:
        return k, (row | figures, None)
    row |= {"rounds": len(trace), "total_loss": trace.total_loss}
    for figure in (trace.regret, trace.regret_bound, trace.certificate) if regret else ():
        try:
            row[figure.__name__] = figure()
        except CvxAdaGradError as error:
            row.setdefault("note", str(error))
    return k, (row | figures, trace)


def _as_result(result: Any) -> tuple[Trace | None, dict[str, Any]]:
    """Split the experiment's result into its trace and its figures.

    A figure replaces the standard column of the same name.
    """
    match result:
        case Trace():
            return result, {}
        case Mapping() if not any(isinstance(value, Trace) for value in result.values()):
            return None, dict(result)
        case Mapping():
            key = next(key for key, value in result.items() if isinstance(value, Trace))
            return result[key], {name: value for name, value in result.items() if name != key}
        case (Trace() as trace, Mapping() as figures):
            return trace, dict(figures)
    raise InputTypeError(
        "`experiment` must return a Trace, a dict of figures, or both, not "
        f"{type(result).__name__}."
    )


def _text(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"
