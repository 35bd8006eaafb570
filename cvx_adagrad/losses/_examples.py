"""The losses of linear models, compiled: one example's, and a round's mean over its examples."""

import math

import numpy as np

from .._arrays import Array
from .._loops import axpy, copy, dot, fill
from .._native import Index, Input, Struct, Table, entry, jit, jit_sum

LINEAR, SQUARED, LOGISTIC, HINGE, LOG_WEALTH, SOFTMAX = range(6)


class Examples(Struct):
    """A linear model's data and scratch space, for one caller at a time.

    With several classes, x is a matrix with a column for each.
    """

    link: int
    values: Array  # the rows end to end: dense, or in CSR form if there are `starts`
    starts: Index
    columns: Index
    targets: Array
    weights: Array  # empty if all are 1
    order: Index  # round t has the rows order[bounds[t]:bounds[t + 1]]; or, without these, row t
    bounds: Index
    first: int  # an offset that is subtracted from the round number
    max_slope: float  # a larger derivative of the link could overflow the gradient
    scores: Array
    slots: Index  # for each feature, 1 + its place in a sparse gradient that is being summed
    row: int  # the last row evaluated and its first score, for error messages
    score: float


@jit
def _link(link: int, scores: Array, target: float) -> float:
    """Return one example's loss, and overwrite its scores with the loss's derivatives in them."""
    z = scores[0]
    if link == LINEAR:
        scores[0] = 1.0
        return z
    if link == SQUARED:
        scores[0] = z - target
        return scores[0] / 2 * scores[0]
    if link == LOGISTIC:
        tail, wrong = math.exp(-abs(z)), target * z < 0
        scores[0] = -target * (1.0 if wrong else tail) / (1 + tail)
        return math.log1p(tail) + (abs(z) if wrong else 0.0)
    if link == HINGE:
        shortfall = 1 - target * z
        scores[0] = -target if shortfall > 0 else 0.0
        return 0.0 if shortfall <= 0 else shortfall
    if link == LOG_WEALTH:
        scores[0] = -1 / z
        return -math.log(z)
    # Summing all terms but the largest keeps the digits of a loss that is nearly 0.
    label, top, rest = int(target), 0, 0.0
    for k in range(len(scores)):
        top = k if scores[k] > scores[top] else top
    z, margin = scores[top], scores[top] - scores[label]
    for k in range(len(scores)):
        scores[k] = math.exp(scores[k] - z)
        rest += scores[k] if k != top else 0.0
    for k in range(len(scores)):
        scores[k] /= 1 + rest
    scores[label] = -rest / (1 + rest) if label == top else scores[label] - 1
    return math.log1p(rest) + margin


@entry
def apply_link(link: int, scores: Table, targets: Input, losses: Array) -> None:
    """Set each row's loss, and overwrite its scores with the derivatives."""
    for i in range(len(scores)):
        losses[i] = _link(link, scores[i], targets[i])


@entry
def observe(
    data: Examples, t: int, x: Input, positions: Index, gradient: Array
) -> tuple[float, int]:
    """Write round t's gradient. Returns the loss, NaN if undefined, and the entries written."""
    t -= data.first
    first, last = (data.bounds[t], data.bounds[t + 1]) if len(data.bounds) else (t, t + 1)
    scores, sparse, loss = data.scores, len(data.starts) > 0, 0.0
    count, share = 0 if sparse else len(x), 1 / (last - first)
    fill(gradient[:count], 0.0)
    for k in range(first, last):
        row = data.row = data.order[k] if len(data.bounds) else k
        _find_scores(data, row, x)
        data.score, weight = scores[0], share * data.weights[row] if len(data.weights) else share
        loss += weight * _link(data.link, scores, data.targets[row])
        for c in range(len(scores)):
            scores[c] *= weight
            loss = loss if abs(scores[c]) < data.max_slope else math.nan
        if not abs(loss) < math.inf:
            loss = math.nan
            break
        if sparse:
            count = _add_sparse(data, row, last - first > 1, count, positions, gradient)
        else:
            _add_dense(data, row, gradient[:count])
    for p in range(0, count if sparse and last - first > 1 else 0, len(scores)):
        data.slots[positions[p] // len(scores)] = 0
    return loss, count


@jit
def _find_scores(data: Examples, row: int, x: Input) -> None:
    scores, values, columns = data.scores, data.values, data.columns
    classes = len(scores)
    if len(data.starts):
        span = slice(data.starts[row], data.starts[row + 1])
        for c in range(classes):
            scores[c] = _sparse_dot(values[span], columns[span], x[c:], np.uint32(classes))
        return
    width = len(x) // classes
    features = values[row * width : (row + 1) * width]
    scores[0] = dot(features, x) if classes == 1 else 0.0
    fill(scores[1:], 0.0)
    for j in range(width if classes > 1 else 0):
        axpy(features[j], x[j * classes : (j + 1) * classes], scores)


@jit_sum
def _sparse_dot(values: Array, columns: Index, x: Input, stride: np.uint32) -> float:
    total = 0.0
    for p in range(len(values)):
        total += values[p] * x[columns[p] * stride]
    return total


@jit
def _add_dense(data: Examples, row: int, gradient: Array) -> None:
    classes = len(data.scores)
    width = len(gradient) // classes
    features = data.values[row * width : (row + 1) * width]
    if classes == 1:
        axpy(data.scores[0], features, gradient)
    for j in range(width if classes > 1 else 0):
        axpy(features[j], data.scores, gradient[j * classes : (j + 1) * classes])


@jit
def _add_sparse(
    data: Examples, row: int, shared: bool, count: int, positions: Index, gradient: Array
) -> int:
    """Append the row's entries to the gradient, and return its new length.

    If the gradient is `shared` by a batch of rows, entries that it already has are added to.
    """
    slopes, values, columns, slots = data.scores, data.values, data.columns, data.slots
    classes, start, end = len(slopes), data.starts[row], data.starts[row + 1]
    if classes == 1 and not shared:
        own, slope = values[start:end], slopes[0]
        for p in range(len(own)):
            gradient[p] = own[p] * slope
        copy(columns[start:end], positions)
        return len(own)
    for p in range(start, end):
        j = columns[p]
        if shared and slots[j]:
            for c in range(classes):
                gradient[slots[j] - 1 + c] += values[p] * slopes[c]
            continue
        if shared:
            slots[j] = count + 1
        for c in range(classes):
            positions[count], gradient[count] = j * classes + c, values[p] * slopes[c]
            count += 1
    return count
