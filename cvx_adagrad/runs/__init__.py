"""Runs of a learner against a stream, and what is learned from them."""

from . import plots
from ._hindsight import Hindsight
from ._run import run
from ._sweep import Sweep, sweep
from ._trace import Trace

__all__ = ["Hindsight", "Sweep", "Trace", "plots", "run", "sweep"]
