"""Plays rounds, and records their iterates, gradients, losses and sums.

One compiled call logs each round, so the record is consistent wherever an interrupt occurs.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array, Indices
from ..errors import SizeLimitError
from ..learners import (
    EVERYWHERE,
    AdaGrad,
    Gradient,
    OnlineGradientDescent,
    OnlineNewtonStep,
    SparseGradient,
    Tally,
    dense,
    load,
)
from ..losses._examples import Examples
from ..losses._regularizer import Regularizer
from ..losses._scored import Reader
from . import _log
from ._log import INNER, LOSS, MAGNITUDE, REGULARIZER, ROUNDS, SUMS, Log, MultiplierRing
from ._player import Player

_WITH_H = AdaGrad, OnlineGradientDescent, OnlineNewtonStep
_BLOCK = 1 << 21  # numbers in a block of iterates
_FIRST_BLOCK = 64  # rows, if the run's length is unknown
_STRETCH = 1 << 24  # work (entries times rounds) in one compiled call, so that Ctrl-C is prompt
_RECORDED_NUMBERS = 400_000_000  # 3 GiB of iterates and gradients
NO_RING = MultiplierRing(z=np.empty((0, 0)), units=np.empty(0), step_sizes=np.empty(0))


class RecordedRounds(NamedTuple):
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
    loss: float
    idle: int  # rounds before the first non-zero gradient; counted only with a regulariser


class Milestone(NamedTuple):
    """The state that the regret bounds need after `rounds` rounds, taken on a geometric grid."""

    rounds: int
    bound_terms: tuple[float, float] | None
    tally: Tally
    regularizer_sum: float
    H: Any  # only in two dimensions, for `plots.path`


class Record(NamedTuple):
    totals: Totals
    blocks: list[RecordedRounds]
    milestones: list[Milestone]


class Recorder:
    """Records rounds 1, 1 + every, 1 + 2 every, ... and the last, of at most `rounds`.

    With `bounds` False it keeps no sums for regret bounds, which saves a third of a sparse round.
    """

    def __init__(
        self,
        player: Player,
        every: int,
        rounds: int | None,
        regularizer: Regularizer | None,
        bounds: bool = True,
    ) -> None:
        self._player, self._regularizer, self._size = player, regularizer, len(player.point())
        self._every, self._rounds = min(every, 1 << 62), rounds
        self._check_room(rounds or 0)
        self._sums, self._work = np.zeros(SUMS), np.empty((2, self._size))
        self._gradient_sum, self._points = np.zeros(self._size * bounds), np.zeros((self._size, 2))
        self._logs: list[Log] = []
        self._milestones: list[Milestone] = []
        self._pending: tuple[int, Any] = -1, ()  # a round stepped in Python, and `note`'s arguments
        self._next_milestone, self._next_block, self._idle = 1 if bounds else 1 << 62, 0, 0

    @property
    def rounds(self) -> int:
        return int(self._sums.item(ROUNDS))

    @property
    def loss(self) -> float:
        return self._sums.item(LOSS)

    def drain_points(self, factor: float, total: Array) -> None:
        """Add a multiple of the sum of the points so far to the total, and start that sum anew."""
        _log.drain_points(self._logs[-1], self._player.learner._x, factor, total)

    def play_until(self, stop: int, reader: Reader) -> None:
        """Play up to round `stop`, without recording multipliers or the regulariser's value."""
        while (t := self.rounds) < stop:
            self.play_stretch(t, stop, reader.examples)
            if self.rounds == t:
                x = self._player.point()
                self.play(t, x, *reader(t, x))

    def play(self, t: int, x: Array, loss: float, g: Gradient) -> None:
        """Step and log round t, whose loss and gradient were observed at x."""
        if t >= self._next_block or t >= self._next_milestone:
            self._prepare(t)
        player, log, r_value = self._player, self._logs[-1], 0.0
        if self._regularizer is not None:
            r_value = self._regularizer(x)
            self._idle += self._idle == t and not dense(g, self._size).any()
        if (stepper := player.stepper()) is not None:
            if _log.play(stepper, log, *load(stepper, g), loss, r_value):
                return
            x = x.copy()
        g = dense(g, self._size)
        pending = log, x, EVERYWHERE, g, False, loss, r_value
        self._pending = t, pending
        player.advance(g)
        _log.note(*pending)

    def play_stretch(
        self, t: int, stop: int, examples: Examples, ring: MultiplierRing = NO_RING
    ) -> None:
        """Play as many rounds from t on as one compiled call can, which may be none."""
        if (stepper := self._player.stepper()) is None:
            return
        self._prepare(t)
        stop = min(stop, self._next_block, self._next_milestone)
        is_clip = len(examples.starts) and stepper.projection.partial and stepper.decay == 1
        width = len(examples.values) // len(examples.targets) + 1 if is_clip else self._size
        if len(stepper.projection.resting):
            width += max(stepper.active_count, 0)
        if len(examples.bounds):
            width *= len(examples.order) // (len(examples.bounds) - 1) + 1
        stop = min(stop, t + _STRETCH // (width + 100) + 1)
        if len(ring.z):  # leave one row of the ring for the run's last round
            stop = min(stop, t + (len(ring.z) - 1) * self._every)
        _log.play_stretch(stepper, examples, self._logs[-1], ring, stop, self._work)

    def finish(self) -> Record:
        if self._player.rounds > self.rounds == self._pending[0]:
            _log.note(*self._pending[1])
        count, x, point_sum = self.rounds, self._player.learner._x, np.zeros(self._size)
        self._note_milestone(count)
        blocks = [_rows(log, log.filled) for log in self._logs if log.filled]
        if count and blocks[-1].rounds[-1] < count:
            log = next(log for log in self._logs[::-1] if log.figures[log.filled :, 1][:1] == count)
            blocks.append(_last_row(log, x))
        if count:
            self.drain_points(1.0, point_sum)
        idle = min(self._idle, count)
        return Record(Totals(count, point_sum, self.loss, idle), blocks, self._milestones)

    def _prepare(self, t: int) -> None:
        """Take a milestone and start a new block of rows, if either is due before round t."""
        if t >= self._next_milestone:
            self._note_milestone(t)
            self._next_milestone = max(t + self._every, t + t // 4)
        if t < self._next_block:
            return
        self._check_room(t)
        size, every, last = (
            self._size,
            self._every,
            -1 if self._rounds is None else self._rounds - 1,
        )
        wanted = max(_FIRST_BLOCK, t // every) if last < 0 else (last - t) // every + 1
        rows = min(wanted, _BLOCK // size + 1)
        iterates, gradients = np.empty((2, rows + 1, size))
        log = Log(
            every=every, due=t, last=last, sums=self._sums, gradient_sum=self._gradient_sum,
            points=self._points, iterates=iterates,
            gradients=gradients, figures=np.zeros((rows + 1, 1 + SUMS)),
            at=np.empty(size, np.uint32),
        )  # fmt: skip
        self._logs, self._next_block = [*self._logs, log], t + rows * every

    def _note_milestone(self, t: int) -> None:
        if not self._milestones or self._milestones[-1].rounds < t:
            sums, learner = self._sums.tolist(), self._player.learner
            tally = Tally(self._gradient_sum.copy(), sums[INNER], sums[MAGNITUDE])
            H = (
                getattr(learner, "H", None)
                if self._size == 2 and isinstance(learner, _WITH_H)
                else None
            )
            self._milestones.append(
                Milestone(t, self._player.bound_terms(), tally, sums[REGULARIZER], H)
            )

    def _check_room(self, rounds: int) -> None:
        numbers = 2 * self._size * math.ceil(rounds / self._every)
        if numbers > _RECORDED_NUMBERS:
            enough = math.ceil(2 * self._size * rounds / _RECORDED_NUMBERS)
            raise SizeLimitError(
                f"Recording {rounds:,} rounds of {self._size:,} variables would take "
                f"{numbers / 2**27:.1f} GiB. Pass `every={10 * enough}` or so to `run`."
            )


def _rows(log: Log, stop: int, start: int = 0) -> RecordedRounds:
    """These rows of the log: views of its block, or copies if most of the block is unused."""
    kept, figures = slice(start, stop), log.figures[start:stop].T
    tables = [log.iterates[kept], log.gradients[kept]]
    if 2 * (stop - start) < len(log.iterates):
        tables = [table.copy() for table in tables]
    sums = figures[1:]
    return RecordedRounds(
        sums[ROUNDS].astype(np.intp),
        tables[0],
        tables[1],
        figures[0],
        sums[LOSS],
        sums[REGULARIZER],
    )


def _last_row(log: Log, end: Array) -> RecordedRounds:
    """The final round, if it was not due to be recorded. `end` is the point after it."""
    row = _rows(log, log.filled + 1, log.filled)
    if log.count < 0:
        return row
    at, point = log.at[: log.count], end.copy()
    point[at] = row.iterates[0, : log.count]
    g = SparseGradient(at[: log.given], row.gradients[0, : log.given])
    return row._replace(iterates=point[None], gradients=dense(g, len(end))[None])
