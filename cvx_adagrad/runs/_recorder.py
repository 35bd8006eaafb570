"""What a run keeps of its rounds.

A round is only noted down. The arithmetic is done later, a block of rounds at a time, and takes
effect in one assignment: wherever an interrupt lands, the record is whole.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array, Indices
from ..errors import SizeLimitError
from ..learners import SparseGradient
from ..losses._loss import Gradient
from ..losses._regularizer import Regularizer
from ._player import Player

_BLOCK = 1 << 16  # numbers held back, at least
_OVERHEAD = 64  # what Python's objects add to a round, in numbers
_RECORDED_NUMBERS = 400_000_000  # 3 GiB of iterates and gradients


class Rows(NamedTuple):
    """Some recorded rounds. Rounds count from 1, and sums run over all rounds so far."""

    rounds: Indices
    iterates: Array
    gradients: Array
    losses: Array
    loss_sums: Array
    regularizer_sums: Array


class Totals(NamedTuple):
    rounds: int
    point_sum: Array
    loss: float = 0.0
    regularizer: float = 0.0
    idle: int = 0  # rounds before the first non-zero gradient; counted only with a regulariser
    blocks: int = 0  # how many of the recorder's blocks are complete
    last: Rows | None = None  # the latest round, unless it is recorded anyway


class Checkpoint(NamedTuple):
    """The learner after some rounds."""

    rounds: int
    bound_terms: tuple[float, float]
    H: Any  # only in two dimensions, for the picture


class Record(NamedTuple):
    totals: Totals
    blocks: list[Rows]
    checkpoints: list[Checkpoint]


class Recorder:
    """Records rounds 1, 1 + every, 1 + 2 every, ... and the last."""

    def __init__(self, learner: Player, every: int, regularizer: Regularizer | None) -> None:
        self._learner, self._every, self._regularizer = learner, every, regularizer
        self._local, self._size, self._first = learner.local, len(learner.point), learner.t
        # The list has three items a round: the point (or, for a sparse gradient, only its entries
        # there), the loss and the gradient. Tuples would keep the garbage collector busy.
        self._state: tuple[Totals, list[Any]] = Totals(0, np.zeros(self._size)), []
        self._blocks: list[Rows] = []
        self._checkpoints: list[Checkpoint] = []
        self._next_checkpoint = 1
        # A block's O(size) work is spread over at least that many numbers.
        self._room = self._capacity = max(_BLOCK, self._size)

    def check_room(self, rounds: int) -> None:
        numbers = 2 * self._size * math.ceil(rounds / self._every)
        if numbers > _RECORDED_NUMBERS:
            enough = math.ceil(2 * self._size * rounds / _RECORDED_NUMBERS)
            raise SizeLimitError(
                f"Recording {rounds:,} rounds of {self._size:,} variables would take "
                f"{numbers / 2**27:.1f} GiB. Pass `every={10 * enough}` or so to `run`."
            )

    def add(self, t: int, x: Array, feedback: tuple[float, Gradient]) -> Gradient:
        """Note a round before the learner takes it, and return the gradient to give it."""
        if self._room <= 0:
            self._flush()
            self.check_room(t)
        if t == self._next_checkpoint:
            self._checkpoint(t)
        loss, g = feedback
        if type(g) is SparseGradient:
            if self._local:
                x = x[g.positions]
            else:
                g = g.dense(self._size)
        self._state[1].extend((x, loss, g))
        self._room -= len(x) + _OVERHEAD
        return g

    def finish(self) -> Record:
        self._flush()
        totals = self._state[0]
        self._checkpoint(totals.rounds)
        blocks = self._blocks + ([totals.last] if totals.last else [])
        return Record(totals._replace(last=None), blocks, self._checkpoints)

    def _checkpoint(self, t: int) -> None:
        if not self._checkpoints or self._checkpoints[-1].rounds < t:
            H = self._learner.H if self._size == 2 else None
            self._checkpoints.append(Checkpoint(t, self._learner.bound_terms(), H))
        self._next_checkpoint = max(t + self._every, t + t // 4)

    def _flush(self) -> None:
        totals, entries = self._state
        del self._blocks[totals.blocks :]
        count = self._learner.t - self._first - totals.rounds  # a step that failed is no round
        if not count:
            return
        due = np.arange(-totals.rounds % self._every, count, self._every)
        kept = due if count - 1 in due[-1:] else np.append(due, count - 1)
        points, values, gradients = (entries[k : 3 * count : 3] for k in range(3))
        if self._local and SparseGradient in map(type, gradients):
            iterates, observed, point_sum = _rewind(self._learner.point, entries, kept)
        else:
            iterates, observed = _stack(points), _stack(gradients)
            point_sum = np.ones(count) @ iterates
            if len(kept) < count:
                iterates, observed = iterates[kept], observed[kept]
        losses, charges, idle = np.fromiter(values, float, count), np.zeros(count), totals.idle
        if self._regularizer is not None:
            charges[:] = [self._regularizer(x) for x in points]
            if idle == totals.rounds:
                idle += next((k for k, g in enumerate(gradients) if g.any()), count)
        sums = totals.loss + losses.cumsum()[kept], totals.regularizer + charges.cumsum()[kept]
        rows, last = Rows(totals.rounds + 1 + kept, iterates, observed, losses[kept], *sums), None
        if len(kept) > len(due):
            last = Rows._make(column[-1:] for column in rows)
            rows = Rows._make(column[:-1].copy() for column in rows)
        if len(due):
            self._blocks.append(rows)
        running = totals.point_sum + point_sum, sums[0].item(-1), sums[1].item(-1), idle
        self._state = Totals(totals.rounds + count, *running, len(self._blocks), last), []
        self._room = self._capacity


def _stack(vectors: Sequence[Array]) -> Array:
    """``np.stack``, at a fraction of its cost for each of many short vectors."""
    return np.frombuffer(b"".join(map(np.ndarray.tobytes, vectors))).reshape(len(vectors), -1)


def _rewind(end: Array, entries: list[Any], kept: Indices) -> tuple[Array, Array, Array]:
    """The kept points and gradients, and the sum of all points, by undoing the steps from the end.

    With n rounds, x_0 + ... + x_(n-1) = n x_n + sum over k of (k + 1) (x_k - x_(k+1)). An entry
    after the last kept one is a step that was cut short, and is undone with the weight n.
    """
    count, row = kept.item(-1) + 1, len(kept) - 1
    x, total = end.copy(), count * end
    iterates, gradients = np.empty((len(kept), len(x))), np.zeros((len(kept), len(x)))
    for k in reversed(range(len(entries) // 3)):
        before, g = entries[3 * k], entries[3 * k + 2]
        at, values = g if type(g) is SparseGradient else (slice(None), g)
        total[at] += min(k + 1, count) * (before - x[at])
        x[at] = before
        if row >= 0 and kept.item(row) == k:
            iterates[row], gradients[row, at], row = x, values, row - 1
    return iterates, gradients, total
