"""Diagonal AdaGrad on a set with a kernel, compiled and in place.

It strings together the compiled parts that `AdaGrad.update` calls one by one. A step is proposed,
which changes nothing that lasts, and is then committed. If it cannot be proposed, `update` takes
over, with its recoveries and its error messages.

A sparse gradient makes a partial step where the set allows. That runs over the gradient's entries
and, under an l1 norm, over the others that are not at rest.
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
from ._step_size import REACH, UNIT, aim, extend


class Stepper(Struct):
    projection: Prepared
    # The learner's state. It has a rule if eta adapts, and sums if it needs a certificate.
    x: Array
    weights: Array
    start: Array
    has_start: int  # whether the rule needs it, as it is not the origin
    rule: Array
    gradient_sum: Array
    inner: float
    magnitude: float
    eta: float
    eps: float
    decay: float
    rounds: int
    # What a partial step cannot find for itself.
    largest: float
    distance: float  # |x - start|_H^2, in the rule's units
    active: Index  # the entries that are not at rest, or -1 of them if that is not known
    active_count: int
    marks: Index
    # The proposal. A partial one has `count` entries, of which the gradient's are the first.
    count: int
    given: int
    gathered_x: Array
    gathered_start: Array
    next_rule: Array
    next_eta: float
    next_largest: float
    next_distance: float
    # The last step's y, which differs from x at most in the first `target_count` of these entries.
    target: Array
    target_at: Index
    target_count: int


def stepper_for(
    projection: Prepared, x: Array, weights: Array, start: Array, rule: Array, tally: Tally | None,
    eta: float, eps: float, decay: float,
) -> Stepper:  # fmt: skip
    """It works on copies."""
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
    """The arguments of `step` for a gradient that Python holds. Only a clip is left unverified."""
    if type(g) is not SparseGradient:
        return g, False  # type: ignore[return-value]
    projection = stepper.projection
    if not projection.partial or len(projection.resting) or stepper.decay < 1:
        return dense(g, len(stepper.x)), False
    projection.problem.at[: len(g.positions)] = g.positions
    return g.values, True


@entry
def step(stepper: Stepper, g: Input, partial: int) -> bool:
    """If `partial`, g has the entries at the first of the problem's `at`."""
    if not propose(stepper, g, partial):
        return False
    commit(stepper, g)
    return True


@entry
def propose(stepper: Stepper, g: Input, partial: int) -> bool:
    problem, rule, given = stepper.projection.problem, stepper.next_rule, len(g)
    x, start, old_weights, count = stepper.x, stepper.start, stepper.weights, given
    if partial:
        count = _gather(stepper, given)
        x, start = stepper.gathered_x[:count], stepper.gathered_start[:count]
        old_weights = problem.u  # which is free until the projection
    y, weights, new = problem.y[:count], problem.weights[:count], problem.u[:count]
    least, largest = 0.0, 0.0
    if given:
        least, largest = accumulate(old_weights[:given], g, stepper.eps, stepper.decay, weights)
    eta, largest, elsewhere = stepper.eta, max(largest, stepper.largest if partial else 0.0), 0.0
    if len(rule):
        copy(stepper.rule, rule)
        if partial:
            here = squared_distance(old_weights[:count], largest, x, start, rule[REACH])
            elsewhere = max(stepper.distance * (rule[UNIT] / largest) - here, 0.0)
        eta = aim(rule, g, x, start, largest, stepper.decay)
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
        growth = extend(rule, squared_distance(weights, largest, new, x, eta), distance, trace)
        stepper.next_distance = distance / growth
    stepper.count, stepper.given = count if partial else -1, given
    stepper.next_eta, stepper.next_largest = eta, largest
    return True


@jit
def _trace(stepper: Stepper, weights: Array, largest: float, partial: int) -> float:
    """As the rule needs it: it limits only steps that a regulariser lengthens."""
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
    """List the active entries after the gradient's, and collect their state. Returns how many."""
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
    """Add the gradient at x; and the step's subgradient of any regulariser, at the new point."""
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
    """A sparse gradient as a dense one."""
    fill(g, 0.0)
    for k in range(len(values)):
        g[at[k]] = values[k]
