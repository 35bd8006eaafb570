"""The compiled side of a run: a round's entry in the record, and whole stretches of rounds."""

from .._arrays import Array
from .._loops import copy
from .._native import Index, Input, Struct, Table, entry, jit
from ..learners import Stepper, add_gradient, commit, propose, spread
from ..losses._examples import Examples, observe

ROUNDS, LOSS, REGULARIZER, INNER, MAGNITUDE = range(SUMS := 5)


class Log(Struct):
    """The sums over all rounds, and a block of rows for those that are recorded.

    Every round is written to the next row, which a later one overwrites unless it was due.
    """

    every: int
    due: int  # the next round to record
    last: int  # the last round, from 0, if that is known; or -1
    sums: Array
    gradient_sum: Array  # empty if it is not wanted
    # For each entry of the point: its sum over some first rounds, and how many. It has not moved
    # since, so a sparse round need not touch it.
    points: Table
    filled: int
    iterates: Table
    gradients: Table
    figures: Table  # the round's loss, and then the `sums`
    # If the next row holds a round: -1 for a whole one. Otherwise it has only this many entries of
    # the point, which are those `at`, and the gradient is at the first `given` of them.
    count: int
    given: int
    at: Index


class Held(Struct):
    """The multipliers of the recorded rounds of a stretch, in a ring of rows."""

    count: int
    z: Table
    units: Array
    step_sizes: Array


@entry
def note(log: Log, x: Input, at: Index, g: Input, partial: int, loss: float, charge: float) -> None:
    """A round that was played at x. If it is `partial`, only the entries `at` move in it."""
    sums, points, t = log.sums, log.points, int(log.sums[ROUNDS])
    inner = add_gradient(log.gradient_sum, at, g, x) if len(log.gradient_sum) else 0.0
    sums[ROUNDS], sums[LOSS], sums[REGULARIZER] = (
        t + 1,
        sums[LOSS] + loss,
        sums[REGULARIZER] + charge,
    )
    sums[INNER], sums[MAGNITUDE] = sums[INNER] + inner, sums[MAGNITUDE] + abs(inner)
    point, gradient, due = log.iterates[log.filled], log.gradients[log.filled], _is_due(log, t)
    if partial:
        for k in range(len(at)):
            point[k] = _hold(points, at[k], x[at[k]], t + 1.0)
    else:
        for j in range(len(x)):
            _hold(points, j, x[j], t + 1.0)
    if partial and due:
        spread(at, g, gradient)
    else:
        copy(g, gradient)
    if due or not partial:
        copy(x, point)
    copy(at, log.at)
    log.figures[log.filled, 0], log.count, log.given = loss, len(at) if partial else -1, len(g)
    copy(sums, log.figures[log.filled, 1:])
    log.filled += due
    log.due += log.every if t == log.due else 0


@entry
def drain_points(log: Log, x: Input, factor: float, total: Array) -> None:
    points, rounds = log.points, log.sums[ROUNDS]
    for j in range(len(x)):
        _hold(points, j, x[j], rounds)
        total[j], points[j, 0] = total[j] + factor * points[j, 0], 0.0


@jit
def _hold(points: Table, j: int, value: float, rounds: float) -> float:
    """Entry j has had this value since it was last summed."""
    points[j, 0], points[j, 1] = points[j, 0] + (rounds - points[j, 1]) * value, rounds
    return value


@jit
def _is_due(log: Log, t: int) -> bool:
    return t == log.due or t == log.last


@entry
def play(stepper: Stepper, log: Log, g: Input, partial: int, loss: float, charge: float) -> bool:
    """One round, if the stepper can take it."""
    if not propose(stepper, g, partial):
        return False
    at = stepper.projection.problem.at[: max(stepper.count, 0)]
    note(log, stepper.x, at, g, partial, loss, charge)
    commit(stepper, g)
    return True


@entry
def play_stretch(
    stepper: Stepper, examples: Examples, log: Log, held: Held, stop: int, work: Table
) -> None:
    """The rounds up to `stop`, or up to one that needs Python. `work` holds two gradients."""
    projection, sparse = stepper.projection, len(examples.starts) > 0
    problem = projection.problem
    for t in range(int(log.sums[ROUNDS]), stop):
        loss, count = observe(examples, t, stepper.x, problem.at, work[0])
        g, priced = work[0, :count], len(held.z) > 0 and _is_due(log, t)
        # A point that is handed out is verified, unless it is a mere clip. That takes a whole step.
        shown = len(projection.resting) > 0 and ((t + 1) % log.every == 0 or t + 1 >= log.last >= 0)
        partial = (
            sparse and projection.partial != 0 and stepper.decay == 1 and not (priced or shown)
        )
        if sparse and not partial:
            spread(problem.at, g, work[1])
            g = work[1]
        if loss != loss or not play(stepper, log, g, partial, loss, 0.0):
            return
        if priced:
            row = held.count % len(held.z)
            copy(problem.z, held.z[row])
            held.units[row], held.step_sizes[row] = stepper.largest, stepper.eta
            held.count += 1
