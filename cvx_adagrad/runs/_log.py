"""The compiled parts of a run: logging one round, and playing many rounds in one call."""

from .._arrays import Array
from .._loops import copy
from .._native import Index, Input, Struct, Table, entry, jit
from ..learners import Stepper, add_gradient, commit, propose, spread
from ..losses._examples import Examples, observe

ROUNDS, LOSS, REGULARIZER, INNER, MAGNITUDE = range(SUMS := 5)


class Log(Struct):
    """The sums over all rounds, and a block of rows for those that are recorded.

    Every round is written to the next free row, which is kept only if that round is to be recorded.
    """

    every: int
    due: int  # the next round to record
    last: int  # the last round, from 0, if that is known; or -1
    sums: Array
    gradient_sum: Array  # empty if it is not wanted
    # For each entry of the point: its sum over the first n rounds, and n. The entry has not changed
    # since, so a sparse round need not update it.
    points: Table
    filled: int  # the number of rows kept
    iterates: Table
    gradients: Table
    figures: Table  # the round's loss, and then the `sums`
    # -1 if the next free row holds a whole round. After a partial step, that row holds only the
    # point's entries at[:count], and the gradient's entries at[:given].
    count: int
    given: int
    at: Index


class MultiplierRing(Struct):
    """A ring buffer of the multipliers of the rounds that `play_stretch` records."""

    count: int
    z: Table
    units: Array
    step_sizes: Array


@entry
def note(
    log: Log, x: Input, at: Index, g: Input, partial: int, loss: float, r_value: float
) -> None:
    """Log a round played at x. `r_value` is r(x). If `partial`, only the entries `at` change."""
    sums, points, t = log.sums, log.points, int(log.sums[ROUNDS])
    inner = add_gradient(log.gradient_sum, at, g, x) if len(log.gradient_sum) else 0.0
    sums[ROUNDS], sums[LOSS], sums[REGULARIZER] = (
        t + 1,
        sums[LOSS] + loss,
        sums[REGULARIZER] + r_value,
    )
    sums[INNER], sums[MAGNITUDE] = sums[INNER] + inner, sums[MAGNITUDE] + abs(inner)
    point, gradient, due = log.iterates[log.filled], log.gradients[log.filled], _is_due(log, t)
    if partial:
        for k in range(len(at)):
            point[k] = _update_sum(points, at[k], x[at[k]], t + 1.0)
    else:
        for j in range(len(x)):
            _update_sum(points, j, x[j], t + 1.0)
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
    """Add `factor` times the sum of the iterates to `total`, and reset that sum."""
    points, rounds = log.points, log.sums[ROUNDS]
    for j in range(len(x)):
        _update_sum(points, j, x[j], rounds)
        total[j], points[j, 0] = total[j] + factor * points[j, 0], 0.0


@jit
def _update_sum(points: Table, j: int, value: float, rounds: float) -> float:
    """Bring entry j's sum up to `rounds`, given its value since the last update. Returns it."""
    points[j, 0], points[j, 1] = points[j, 0] + (rounds - points[j, 1]) * value, rounds
    return value


@jit
def _is_due(log: Log, t: int) -> bool:
    return t == log.due or t == log.last


@entry
def play(stepper: Stepper, log: Log, g: Input, partial: int, loss: float, r_value: float) -> bool:
    """Step and log one round. Returns False, with nothing changed, if the stepper cannot."""
    if not propose(stepper, g, partial):
        return False
    at = stepper.projection.problem.at[: max(stepper.count, 0)]
    note(log, stepper.x, at, g, partial, loss, r_value)
    commit(stepper, g)
    return True


@entry
def play_stretch(
    stepper: Stepper, examples: Examples, log: Log, ring: MultiplierRing, stop: int, work: Table
) -> None:
    """Play rounds until `stop`, or until one needs Python. `work` has room for two gradients."""
    projection, sparse = stepper.projection, len(examples.starts) > 0
    problem = projection.problem
    for t in range(int(log.sums[ROUNDS]), stop):
        loss, count = observe(examples, t, stepper.x, problem.at, work[0])
        g, keeps_multipliers = work[0, :count], len(ring.z) > 0 and _is_due(log, t)
        # Points that the user sees are verified, unless only clipped. That needs a whole step.
        needs_verifying = len(projection.resting) > 0 and (
            (t + 1) % log.every == 0 or t + 1 >= log.last >= 0
        )
        partial = (
            sparse
            and projection.partial != 0
            and stepper.decay == 1
            and not (keeps_multipliers or needs_verifying)
        )
        if sparse and not partial:
            spread(problem.at, g, work[1])
            g = work[1]
        if loss != loss or not play(stepper, log, g, partial, loss, 0.0):
            return
        if keeps_multipliers:
            row = ring.count % len(ring.z)
            copy(problem.z, ring.z[row])
            ring.units[row], ring.step_sizes[row] = stepper.largest, stepper.eta
            ring.count += 1
