"""The interface of a stream of losses, and streams that reorder, batch or weight another."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, Self, TypeAlias

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Array, Indices
from .._display import Described
from .._inputs import as_count
from .._labels import Coordinates, Labels, is_labelled, reordered
from ..errors import InputError, InputTypeError, SizeLimitError
from ..learners import Gradient, dense
from ..projection import add_up, runs, starts_of
from ..sets import ConvexSet

Observer: TypeAlias = Callable[[int, Array], tuple[float, Gradient]]
Form: TypeAlias = Literal["linear", "curved", "smooth", "kinked"]
_MOST_ROWS = 100_000_000  # over all epochs; the arrays that order so many take some GiB


class Loss(Described):
    """The base class of streams of convex losses f_0, f_1, ..., one for each round.

    Unlike bare gradients, a stream can be evaluated again after a run, at any point, which is what
    the regret needs. Its methods take and return flat points and gradients.

    ``len(stream)`` is the number of rounds. ``stream[rounds]`` is the stream of the rounds that a
    slice, a Boolean mask or an array of positions selects. Positions are taken in the order given,
    so a permutation shuffles the stream.
    """

    @property
    def index(self) -> Any:
        """The pandas index of the rounds, or None if the data had no labels."""
        return None

    @property
    def form(self) -> Form:
        """The smoothness of the losses, which decides how the best fixed point is found.

        It is "linear"; "curved", for smooth losses with an exact `hessian`; "smooth", for those
        without; or "kinked", for losses that may not be differentiable.
        """
        return "smooth"

    def __len__(self) -> int:
        raise NotImplementedError

    def __getitem__(self, rounds: slice | ArrayLike) -> "Loss":
        if isinstance(rounds, slice):
            return self._take(rounds)
        mask: Any = rounds
        if (
            is_labelled(mask)
            and mask.ndim == 1
            and mask.dtype.kind == "b"
            and self.index is not None
        ):
            order = Labels((self.index,), "the rounds").positions(Labels((mask.index,), "the mask"))
            rounds = reordered(mask.to_numpy(), order)
        return self._schedule()._take(_as_positions(rounds, len(self)))

    def batches(self, size: int) -> "Loss":
        """Return the stream of mini-batches: each round is the mean of `size` of these rounds.

        The last batch may have fewer. The data are not copied.
        """
        schedule, size = self._schedule(), min(as_count(size, "size"), len(self) or 1)
        if np.ptp(np.diff(schedule._bounds)) if len(self) else 0:
            raise InputError("These batches differ in size. Call `batches` once, on the rows.")
        bounds = np.append(schedule._bounds[:-1:size], schedule._bounds[-1])
        return _Schedule(schedule._rows, schedule._order, bounds)

    def epochs(self, count: int, seed: int | None = None) -> "Loss":
        """Return these rounds repeated `count` times. With a seed, each pass is shuffled anew.

        ``epochs(5, seed=0).batches(32)`` shuffles the rows, and ``batches(32).epochs(5, seed=0)``
        shuffles whole batches. The data are not copied.
        """
        schedule, count = self._schedule(), as_count(count, "count")
        if (rows := count * len(schedule._order)) > _MOST_ROWS:
            raise SizeLimitError(
                f"These epochs have {rows:,} rows, past the limit of {_MOST_ROWS:,}. Call `run` "
                "several times."
            )
        rounds = np.tile(np.arange(len(self)), (count, 1))
        if seed is not None:
            np.random.default_rng(as_count(seed, "seed", 0)).permuted(rounds, axis=1, out=rounds)
        return schedule._take(rounds.ravel())

    def _take(self, rounds: slice | Indices) -> Self:
        raise NotImplementedError

    def _schedule(self) -> "_Schedule":
        return _Schedule(self, np.arange(len(self)), np.arange(len(self) + 1))

    def _reader(self) -> Observer:
        """A function equivalent to `observe`, which a run calls in each round."""
        return self.observe

    def _observer(self, order: Indices, bounds: Indices) -> Observer:
        """Like `_reader`, where round t is the mean of the rows order[bounds[t]:bounds[t + 1]]."""

        def observe(t: int, x: Array) -> tuple[float, Gradient]:
            rows = order[bounds[t] : bounds[t + 1]].tolist()
            if len(rows) == 1:
                return self.observe(rows[0], x)
            loss, total = 0.0, np.zeros(len(x))
            for value, g in (self.observe(row, x) for row in rows):
                loss += value / len(rows)
                total += dense(g, len(x)) / len(rows)
            return loss, total

        return observe

    @property
    def _reads_parameters(self) -> bool:
        """Whether a round's loss depends on when it is first observed."""
        return False

    def _pooled(self) -> "Loss":
        """A stream with the same sum, in which no row is repeated or batched."""
        return self

    def _weighted(self, weights: Array) -> "Loss":
        return _Weighted(self, weights)

    def on(self, K: ConvexSet) -> Self:
        """Return this stream, checked against K's variables and ready to take K's flat points."""
        raise NotImplementedError

    def aligned(self, coordinates: Coordinates) -> Self:
        """Return this stream with its labelled columns in a learner's order. Call `on` first."""
        return self

    def observe(self, t: int, x: Array) -> tuple[float, Gradient]:
        """Return the loss of round t, counted from 0, and a subgradient at the flat point x.

        Raises
        ------
        InputError
            If either is not finite.
        """
        raise NotImplementedError

    def values(self, x: Array) -> Array:
        """Return each round's loss at the flat point x. It is not finite outside the domain."""
        raise NotImplementedError

    def gradient(self, x: Array) -> Array:
        """Return a subgradient of the sum of all rounds' losses at the flat point x."""
        return sum(self._gradients(x), np.zeros(len(x)))

    def hessian(self, x: Array, diagonal: bool) -> Array:
        """Return the Hessian of the sum of the losses at the flat point x, or only its diagonal.

        It is exact if `form` is "curved". Otherwise it may be the sum of g g' over the rounds, an
        estimate up to a factor: for a loss of a score <a, x>, g g' is a multiple of the Hessian.
        """
        squares = (g * g if diagonal else np.outer(g, g) for g in self._gradients(x))
        return sum(squares, np.zeros(len(x) if diagonal else (len(x), len(x))))

    def expression(self, x: Any) -> cp.Expression | None:
        """Return the sum of the losses as a CVXPY expression in x, a set's `variable`; or None."""
        return None

    def _gradients(self, x: Array) -> Iterator[Array]:
        for t in range(len(self)):
            yield dense(self.observe(t, x)[1], len(x))

    def _fields(self) -> dict[str, str]:
        return {"rounds": f"{len(self):,}"}


class _Schedule(Loss):
    """Round t is the mean of the rows order[bounds[t]:bounds[t + 1]] of another stream."""

    def __init__(self, rows: Loss, order: Indices, bounds: Indices) -> None:
        self._rows, self._order, self._bounds = rows, order, bounds

    @property
    def index(self) -> Any:
        """A batch has the label of its last row."""
        index = self._rows.index
        return None if index is None else index[self._order[self._bounds[1:] - 1]]

    @property
    def form(self) -> Form:
        return self._rows.form

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def _schedule(self) -> "_Schedule":
        return self

    def _take(self, rounds: slice | Indices) -> Self:
        firsts, sizes = self._bounds[:-1][rounds], np.diff(self._bounds)[rounds]
        return type(self)(self._rows, self._order[runs(firsts, sizes)], starts_of(sizes))

    def on(self, K: ConvexSet) -> Self:
        rows, order = self._rows, self._order
        if rows._reads_parameters:  # then a row differs from one pass to the next
            rows, order = rows._take(order), np.arange(len(order))
        return type(self)(rows.on(K), order, self._bounds)

    def aligned(self, coordinates: Coordinates) -> Self:
        return type(self)(self._rows.aligned(coordinates), self._order, self._bounds)

    def _reader(self) -> Observer:
        return self._rows._observer(self._order, self._bounds)

    def observe(self, t: int, x: Array) -> tuple[float, Gradient]:
        t = range(len(self))[t]
        return Loss._observer(self._rows, self._order, self._bounds)(t, x)

    def values(self, x: Array) -> Array:
        rows, places, shares = self._shares()
        return np.add.reduceat(shares * rows.values(x)[places], self._bounds[:-1])

    def expression(self, x: Any) -> cp.Expression | None:
        return self._pooled().expression(x)

    def hessian(self, x: Array, diagonal: bool) -> Array:
        return self._pooled().hessian(x, diagonal)

    def _pooled(self) -> Loss:
        rows, places, shares = self._shares()
        weights = add_up(places, shares, len(rows))
        return rows if (weights == 1).all() else rows._weighted(weights)

    def _shares(self) -> tuple[Loss, Indices, Array]:
        """The distinct rows used; and for each use, its index among them and its weight."""
        (used, places), sizes = np.unique(self._order, return_inverse=True), np.diff(self._bounds)
        rows = self._rows if len(used) == len(self._rows) else self._rows._take(used)
        return rows, places, (1 / sizes).repeat(sizes)

    def _fields(self) -> dict[str, str]:
        kind = f"{type(self._rows).__name__}, {len(self._rows):,} rows"
        return super()._fields() | {"of": kind, "rows in all rounds": f"{len(self._order):,}"}


class _Weighted(Loss):
    """Another stream's losses, each times a positive weight."""

    def __init__(self, rows: Loss, weights: Array) -> None:
        self._rows, self._weights = rows, weights

    @property
    def form(self) -> Form:
        return self._rows.form

    def __len__(self) -> int:
        return len(self._weights)

    def observe(self, t: int, x: Array) -> tuple[float, Gradient]:
        value, g = self._rows.observe(t, x)
        return self._weights.item(t) * value, self._weights.item(t) * dense(g, len(x))

    def values(self, x: Array) -> Array:
        return self._weights * self._rows.values(x)

    def expression(self, x: Any) -> cp.Expression | None:
        levels = np.unique(self._weights)
        sums = [self._rows._take((self._weights == w).nonzero()[0]).expression(x) for w in levels]
        return None if sums[0] is None else levels @ cp.hstack(sums)


def _as_positions(rounds: Any, count: int) -> Indices:
    positions = np.asarray(rounds)
    if positions.ndim != 1 or (positions.dtype.kind not in "biu" and len(positions)):
        raise InputTypeError(
            f"A stream takes a slice such as [:100], or an array of positions, not {rounds!r}."
        )
    try:
        return np.arange(count)[positions if len(positions) else slice(0)]
    except IndexError as error:
        raise InputError(f"The stream has {count:,} rounds: {error}.") from None


def taken(items: Sequence[Any], rounds: slice | Indices) -> Any:
    """The items of the selected rounds, skipping rounds past the end of `items`."""
    if isinstance(rounds, slice):
        return items[rounds]
    return [items[t] for t in rounds.tolist() if t < len(items)]


def undefined(t: int, why: str, row: int | None = None) -> InputError:
    row = t if row is None else row
    return InputError(f"The loss is undefined in round {t + 1} (row {row}): {why}.")


def finite(t: int, value: float, advice: str = "") -> float:
    if not math.isfinite(value):
        raise undefined(t, f"its value at the point played is {value}{advice}")
    return value
