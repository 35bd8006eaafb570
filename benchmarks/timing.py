"""Time rival loops side by side, and print tables."""

import math
import time
import warnings

import numpy as np


def time_per_call(loops, inputs, seconds=0.25):
    """For each loop, the seconds per call over the inputs.

    The loops take turns in slices, so that a busy moment on the machine hits them all. A slow loop
    stops early, once it has had its seconds and at least five calls. The clock counts CPU time.
    """
    spent, calls = [0.0] * len(loops), [0] * len(loops)
    with warnings.catch_warnings(action="ignore"):  # CVXPY's, about inaccurate solutions
        for turn in range(1, 6):
            for i, loop in enumerate(loops):
                start, end = time.process_time(), turn * len(inputs) // 5
                while calls[i] < end:
                    # Reading the clock costs as much as the fastest loops, so not on every call.
                    batch = inputs[calls[i] : min(calls[i] + calls[i] // 4 + 1, end)]
                    for item in batch:
                        loop(item)
                    calls[i] += len(batch)
                    if spent[i] + time.process_time() - start > seconds * turn / 5:
                        break
                spent[i] += time.process_time() - start
    return [total / count for total, count in zip(spent, calls, strict=True)]


def geometric_mean(values):
    return math.exp(np.log(values).mean())


def microseconds(seconds):
    return f"{1e6 * seconds:,.0f}" if seconds >= 1e-5 else f"{1e6 * seconds:.1f}"


def ratio(value):
    return f"{value:.0f}x" if value >= 10 else f"{value:.1f}x"


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
