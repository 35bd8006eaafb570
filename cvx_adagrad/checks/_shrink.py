"""Turn a failure into one with short, round numbers and the same fault."""

from collections.abc import Iterator, Sequence

import numpy as np

from .._arrays import Array, peak
from ..errors import InputError
from ._conversions import metric_of
from ._faults import Counterexample, Fault
from ._judge import Case, Judge
from ._numbers import on_grid, significant

_MAX_CALLS = 160
_DIGITS = (1, 2, 3, 4, 6, 8, 11)  # numbers of digits to try rounding to


def shrink(failures: Sequence[Counterexample], judge: Judge) -> Counterexample:
    """The simplest counterexample found, starting from failures of one kind."""
    shrinker = _Shrinker(max(failures, key=_priority), judge)
    while shrinker.improve():
        pass
    return shrinker.best


class _Shrinker:
    """Greedy descent on `_complexity`, with a budget of calls."""

    def __init__(self, start: Counterexample, judge: Judge) -> None:
        self.best, self._judge, self._calls_left = start, judge, _MAX_CALLS
        self._singular = metric_of(judge.space, start.H).singular
        # The size of an imprecision is what is reported, so at least half of it must remain.
        self._least_error = start.error / 2 if start.fault is Fault.IMPRECISE else 0.0

    def improve(self) -> bool:
        """One pass of simplifications, from whole arrays to single entries. True if any held."""
        before, size = self.best, self.best.y.size
        if self.best.H is not None:
            any(self._accept(self.best.y, H) for H in _simpler_metrics(self.best.H))
        any(self._accept(y, self.best.H) for y in _simpler_points(self.best))
        for block in _blocks(size):
            any(self._accept(y, self.best.H) for y in _edits(self.best.y, block, 0.0))
            if (H := self.best.H) is not None:
                edits = _edits(H, block, 1.0) if H.ndim == 1 else _decoupled(H, block)
                any(self._accept(self.best.y, edited) for edited in edits)
            if self._calls_left <= 0:
                return False
        return self.best is not before

    def _accept(self, y: Array, H: Array | None) -> bool:
        best = self.best
        if self._calls_left <= 0 or _complexity(y, H) >= _complexity(best.y, best.H):
            return False
        try:
            metric = metric_of(self._judge.space, H)
        except InputError:  # rounding made H indefinite
            return False
        if metric.singular and not (self._singular and metric.largest):
            return False
        self._calls_left -= 1
        found = self._judge(Case(best.source, y, H)).failure
        if found is None or found.fault is not best.fault or found.error < self._least_error:
            return False
        self.best = found
        return True


def _priority(failure: Counterexample) -> tuple[bool, float]:
    """Rank failures as starting points: short inputs first, then large relative errors."""
    if failure.fault is Fault.IMPRECISE:
        return True, failure.error / failure.size
    short = _complexity(failure.y, None)[0] <= 6 * failure.y.size
    reach = 0.0 if failure.expected is None else peak(failure.y - failure.expected)
    return short, min(failure.error, failure.size) / (failure.size + reach)


def _complexity(y: Array, H: Array | None) -> tuple[int, int]:
    """The characters that it takes to write the numbers; then, how many are not 0 or 1."""
    values = np.append(y, [] if H is None else H.ravel().view(float))
    distinct, counts = np.unique(values[values != 0], return_counts=True)
    lengths = [len(np.format_float_positional(value, trim="-")) for value in distinct]
    return int(np.dot(lengths, counts)), int(counts[distinct != 1].sum())


def _simpler_points(failure: Counterexample) -> Iterator[Array]:
    y, p = failure.y, failure.expected
    yield np.zeros(y.shape)
    if p is not None and (distance := peak(y - p)) > 10 * failure.size:
        # Every point between y and p has the same projection.
        for reach in (1, 1e2, 1e4):
            nearer = p + (y - p) * (reach * failure.size / distance)
            yield from (on_grid(nearer, digits) for digits in _DIGITS[:2])
    yield from (on_grid(y, digits) for digits in _DIGITS)
    yield from (significant(y, digits) for digits in _DIGITS)


def _simpler_metrics(H: Array) -> Iterator[Array]:
    if H.ndim == 2:
        yield np.eye(len(H))
        yield from (np.diag(significant(H.diagonal().real, digits)) for digits in _DIGITS[:2])
        yield H.real.copy()
    yield from (table.view(H.dtype) for table in _rounded(np.ascontiguousarray(H).view(float)))


def _rounded(H: Array) -> Iterator[Array]:
    """Simpler versions of H. Each rounding is an odd function, so Hermitian H stay Hermitian."""
    largest = H.max() or 1.0
    ranks = np.searchsorted(np.unique(np.append(abs(H), 0)), abs(H))
    yield np.asarray(ranks * np.sign(H), float)
    for scale in (3, 9, 99):
        yield np.asarray(np.round(H / largest * scale) + 0.0)
    if (H > 0).any():
        yield significant(H / H[H > 0].min(), 1)
    yield from (significant(H, digits) for digits in _DIGITS)


def _blocks(size: int) -> Iterator[slice]:
    """The whole, its halves, their halves, and so on down to single entries."""
    width = size
    while True:
        yield from (slice(start, start + width) for start in range(0, size, width))
        if width == 1:
            return
        width = (width + 1) // 2


def _edits(values: Array, block: slice, neutral: float) -> Iterator[Array]:
    """Copies with the block set to `neutral` or, if it is one entry, to shorter numbers."""
    entries = values[block]
    options = [np.full(len(entries), neutral)]
    if len(entries) == 1:
        # Rounding away from zero keeps a barely infeasible point infeasible.
        sign = np.sign(entries)
        options += [
            np.ones(1),
            sign,
            2 * sign,
            sign * np.ceil(abs(entries)),
            sign / 2,
            10 * entries,
        ]
        options += [significant(entries, digits) for digits in _DIGITS]
    for option in {option.tobytes(): option for option in options}.values():
        edited = values.copy()
        edited[block] = option
        yield edited


def _decoupled(H: Array, block: slice) -> Iterator[Array]:
    """The block's rows and columns replaced by those of the identity, or of H's diagonal."""
    for plain in (np.eye(len(H)), np.diag(H.diagonal())):
        edited = H.copy()
        edited[block], edited[:, block] = plain[block], plain[:, block]
        yield edited
