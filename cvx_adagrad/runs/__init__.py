"""Runs of a learner on a stream of losses: traces, regret and sweeps."""

from ._axes import dates_of, labelled_axes, timed_axes, times_of
from ._hindsight import Hindsight
from ._run import run
from ._sweep import Sweep, sweep
from ._trace import Trace

__all__ = [
    "Hindsight",
    "Sweep",
    "Trace",
    "dates_of",
    "labelled_axes",
    "run",
    "sweep",
    "timed_axes",
    "times_of",
]
