"""Diagonal AdaGrad on a set with a closed-form projection (a kernel), compiled and in place.

It chains the compiled parts that `AdaGrad.update` calls one by one. `propose` computes a step in
scratch space, and `commit` applies it. If `propose` fails, `update` takes over, with its fallbacks
and its error messages.

Where the set allows, a sparse gradient takes a partial step. That visits only the gradient's
entries and, under an l1 norm, the active entries: those that differ from `Kernel.resting`.
"""

import math

import numpy as np

from .._arrays import Array
from .._loops import copy, fill
from .._native import Index, Input, Struct, entry, jit
from ..metrics import accumulate, descend, relative_sum, squared_distance
from ..projection import Prepared, project_partial, project_whole
from ._bounds import Tally, add_gradient
from ._sparse import Gradient, SparseGradient, dense
from ._step_size import H_MAX, REACH, record_move, update_eta


class Stepper(Struct):
    projection: Prepared
    # The learner's state. It has a rule if eta adapts, and sums if it needs a certificate.
    x: Array
    weights: Array
    start: Array
    has_start: int  # whether the rule needs `start`, which it does unless that is the origin
    rule: Array
    gradient_sum: Array
    inner: float
    magnitude: float
    eta: float
    eps: float
    decay: float
    rounds: int
    # Quantities over all entries, cached because a partial step visits only some.
    largest: float  # the largest weight
    distance: float  # |x - start|_H^2, in the rule's units
    active: Index  # the entries that differ from their resting values
    active_count: int  # -1 if `active` is out of date
    marks: Index  # scratch flags for the gradient's entries
    # The proposed step. A partial one has `count` entries, the first `given` from the gradient. A
    # whole one has a `count` of -1.
    count: int
    given: int
    gathered_x: Array
    gathered_start: Array
    next_rule: Array
    next_eta: float
    next_largest: float
    next_distance: float
    # The last step's y. After a partial step, y is x except at target_at[:target_count], where it
    # has the values target[:target_count]. After a whole one, `target_count` is -1.
    target: Array
    target_at: Index
    target_count: int


def stepper_for(
    projection: Prepared, x: Array, weights: Array, start: Array, rule: Array, tally: Tally | None,
    eta: float, eps: float, decay: float,
) -> Stepper:  # fmt: skip
    """A stepper with its own copies of the learner's mutable state."""
    size, largest = len(x), weights.max()
    room = size if projection.partial else 0
    return Stepper(
        projection=projection,
        x=x.copy(),
        weights=weights.copy(),
        start=start,
        has_start=bool(len(rule) and start.any()),
        rule=rule.copy(),
        gradient_sum=tally.gradients.copy() if tally else np.empty(0),
        inner=tally.inner if tally else 0.0,
        magnitude=tally.magnitude if tally else 0.0,
        eta=eta,
        eps=eps,
        decay=decay,
        largest=largest,
        distance=squared_distance(weights, largest, x, start, rule[REACH]) if len(rule) else 0.0,
        active=np.empty(len(projection.resting), np.uint32),
        active_count=-1,
        marks=np.zeros(len(projection.resting), np.uint32),
        gathered_x=np.empty(room),
        gathered_start=np.zeros(room),
        next_rule=rule.copy(),
        target=np.empty(size),
        target_at=np.empty(room, np.uint32),
    )


def load(stepper: Stepper, g: Gradient) -> tuple[Array, bool]:
    """Return `step`'s arguments `g` and `partial`, and load a sparse gradient's positions.

    Partial steps are not verified, so they are taken here only if the projection is a clip.
    """
    if type(g) is not SparseGradient:
        return g, False  # type: ignore[return-value]
    projection = stepper.projection
    if not projection.partial or len(projection.resting) or stepper.decay < 1:
        return dense(g, len(stepper.x)), False
    projection.problem.at[: len(g.positions)] = g.positions
    return g.values, True


@entry
def step(stepper: Stepper, g: Input, partial: int) -> bool:
    """Take a step, or return False. If `partial`, g has the entries at problem.at[:len(g)]."""
    if not propose(stepper, g, partial):
        return False
    commit(stepper, g)
    return True


@entry
def propose(stepper: Stepper, g: Input, partial: int) -> bool:
    """Compute a step without applying it. Returns False if it overflows or is not verified."""
    problem, rule, given = stepper.projection.problem, stepper.next_rule, len(g)
    x, start, old_weights, count = stepper.x, stepper.start, stepper.weights, given
    if partial:
        count = _gather(stepper, given)
        x, start = stepper.gathered_x[:count], stepper.gathered_start[:count]
        old_weights = problem.u  # scratch space until the projection writes it
    y, weights, new = problem.y[:count], problem.weights[:count], problem.u[:count]
    least, largest = 0.0, 0.0
    if given:
        least, largest = accumulate(old_weights[:given], g, stepper.eps, stepper.decay, weights)
    eta, largest, elsewhere = stepper.eta, max(largest, stepper.largest if partial else 0.0), 0.0
    if len(rule):
        copy(stepper.rule, rule)
        if partial:
            here = squared_distance(old_weights[:count], largest, x, start, rule[REACH])
            elsewhere = max(stepper.distance * (rule[H_MAX] / largest) - here, 0.0)
        eta = update_eta(rule, g, x, start, largest, stepper.decay)
    if not descend(x[:given], eta, g, weights, y[:given]):
        return False
    if partial:
        copy(x[given:], y[given:])
        copy(old_weights[given:count], weights[given:])
        if not project_partial(stepper.projection, count, largest, eta):
            return False
    elif not project_whole(stepper.projection, least, largest, eta):
        return False
    if len(rule):
        distance = elsewhere + squared_distance(weights, largest, new, start, rule[REACH])
        trace = _trace(stepper, weights, largest, partial)
        growth = record_move(rule, squared_distance(weights, largest, new, x, eta), distance, trace)
        stepper.next_distance = distance / growth
    stepper.count, stepper.given = count if partial else -1, given
    stepper.next_eta, stepper.next_largest = eta, largest
    return True


@jit
def _trace(stepper: Stepper, weights: Array, largest: float, partial: int) -> float:
    """tr(H) / largest, the rule's cap. A partial step computes it only with a regulariser."""
    if not partial:
        return relative_sum(weights, largest)
    if not len(stepper.projection.cost):
        return math.inf
    at, total = stepper.projection.problem.at, relative_sum(stepper.weights, largest)
    for k in range(len(weights)):
        total += (weights[k] - stepper.weights[at[k]]) / largest
    return total


@jit
def _gather(stepper: Stepper, given: int) -> int:
    """Append the active entries to the gradient's, and gather their state. Returns the total."""
    problem, resting, count = stepper.projection.problem, stepper.projection.resting, given
    at, active, marks = problem.at, stepper.active, stepper.marks
    x, weights, start = stepper.x, stepper.weights, stepper.start
    if len(resting):
        if stepper.active_count < 0:
            found = 0
            for j in range(len(x)):
                active[found] = j
                found += abs(x[j] - resting[j]) > 0
            stepper.active_count = found
        for k in range(given):
            marks[at[k]] = 1
        for k in range(stepper.active_count):
            if not marks[active[k]]:
                at[count] = active[k]
                count += 1
        for k in range(given):
            marks[at[k]] = 0
    own_x, own_weights, own_start = stepper.gathered_x, problem.u, stepper.gathered_start
    for k in range(count):
        own_x[k], own_weights[k] = x[at[k]], weights[at[k]]
    for k in range(count if stepper.has_start else 0):
        own_start[k] = start[at[k]]
    return count


@entry
def commit(stepper: Stepper, g: Input) -> None:
    """Apply the proposed step."""
    problem, x, count = stepper.projection.problem, stepper.x, stepper.count
    if len(stepper.gradient_sum):
        _tally(stepper, g)
    if count < 0:
        copy(problem.u[: len(x)], x)
        copy(problem.weights, stepper.weights)
        copy(problem.y, stepper.target)
        stepper.active_count = -1
    else:
        at, new, weights, new_weights = problem.at, problem.u, stepper.weights, problem.weights
        for k in range(stepper.given):
            weights[at[k]] = new_weights[k]
        for k in range(count):
            x[at[k]] = new[k]
        resting, active, found = stepper.projection.resting, stepper.active, 0
        for k in range(count if len(resting) else 0):
            active[found] = at[k]
            found += abs(new[k] - resting[at[k]]) > 0
        copy(problem.y[:count], stepper.target)
        copy(at[:count], stepper.target_at)
        stepper.active_count = found
    copy(stepper.next_rule, stepper.rule)
    stepper.eta, stepper.largest = stepper.next_eta, stepper.next_largest
    stepper.distance, stepper.target_count = stepper.next_distance, count
    stepper.rounds += 1


@jit
def _tally(stepper: Stepper, g: Input) -> None:
    """Add to the certificate's sums: g at x, and any regulariser's subgradient at the new point."""
    problem, partial = stepper.projection.problem, stepper.count >= 0
    at, total = problem.at[: stepper.count if partial else 0], stepper.gradient_sum
    inner = add_gradient(total, at, g, stepper.x)
    stepper.inner, stepper.magnitude = stepper.inner + inner, stepper.magnitude + abs(inner)
    if len(stepper.projection.cost):
        inner = 0.0
        for k in range(stepper.count if partial else len(total)):
            slope = problem.weights[k] * (problem.y[k] - problem.u[k]) / stepper.next_eta
            total[at[k] if partial else k] += slope
            inner += slope * problem.u[k]
        stepper.inner, stepper.magnitude = stepper.inner + inner, stepper.magnitude + abs(inner)


@entry
def spread(at: Index, values: Input, g: Array) -> None:
    """Write the sparse gradient (at, values) into the dense array g."""
    fill(g, 0.0)
    for k in range(len(values)):
        g[at[k]] = values[k]
