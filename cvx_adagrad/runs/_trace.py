"""The result of a run."""

import contextlib
import copy
import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from .._arrays import Array, Indices, peak
from .._display import Described
from .._inputs import as_choice
from .._labels import Coordinates, Labels, is_labelled
from .._space import Point
from ..errors import InputError, UnboundedSetError
from ..learners import Learner
from ..losses import Linear, Loss
from ..losses._regularizer import Regularizer
from ..losses._stream import Stream
from ..sets import ConvexSet, parameters_of
from ._axes import dates_of, timed_axes, times_of
from ._hindsight import Hindsight, best_fixed_point
from ._multipliers import Multipliers
from ._path import as_path
from ._player import Foreign
from ._recorder import Record, RecordedRounds

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


class Trace(Described):
    """The record of a run, from which its regret is computed. `run` returns it.

    Arrays have one row for each recorded round, and are copies. With several variables,
    `iterates` and `gradients` hold such an array for each. ``len(trace)`` is the number of rounds
    played. The trace does not change when the learner steps again or a parameter changes.
    """

    def __init__(
        self,
        record: Record,
        learner: Learner,
        stream: Stream,
        regularizer: Regularizer | None,
        binding: list[Any] | None,
        multipliers: Multipliers,
        changed: bool,
    ) -> None:
        self._totals, self._blocks, self._milestones = record
        self._learner, self._regularizer, self._multipliers = learner, regularizer, multipliers
        self._binding, self._changed, self._space = binding, changed, learner.K._space
        self._loss = None if stream.loss is None else stream.loss[: len(self)]
        self._index = getattr(stream.labelled, "index", None)
        self._best: dict[bool, Hindsight] = {}

    def __len__(self) -> int:
        return self._totals.rounds

    @property
    def learner(self) -> Any:
        """A copy of the learner as the run left it. Its `x` is the point after the last round.

        An object that is not a `Learner` is not copied.
        """
        learner = self._learner
        return learner.wrapped if isinstance(learner, Foreign) else copy.copy(learner)

    @property
    def rounds(self) -> Indices:
        """The recorded rounds, counted from 1."""
        return self._column("rounds").astype(np.intp)

    @property
    def iterates(self) -> Point:
        """The point played in each recorded round. With several variables, an array for each."""
        return self._space.join(self._space.views(self._column("iterates")))

    @property
    def gradients(self) -> Point:
        """The loss's subgradient in each recorded round, laid out like `iterates`."""
        return self._space.join(self._space.views(self._column("gradients")))

    @property
    def losses(self) -> Array:
        """The loss in each recorded round, without the regulariser. NaN where none was given."""
        return self._column("losses")

    @property
    def cumulative_losses(self) -> Array:
        """The sum of all losses up to each recorded round."""
        return self._column("loss_sums")

    @property
    def total_loss(self) -> float:
        """The sum of the losses over all rounds, recorded or not."""
        return self._totals.loss

    @property
    def average(self) -> Point:
        """The mean of the points played over all rounds, recorded or not."""
        self._check_played()
        return self._space.unflatten(self._mean)

    @property
    def binding(self) -> Any:
        """For each recorded round and each constraint, whether it was binding in that step.

        This is a Boolean matrix with a column for each constraint or, with named constraints, a
        dict of such columns. It needs a run with ``explain=True``.
        """
        if self._binding is None:
            raise InputError(
                "Which constraints bind was not recorded. Pass `explain=True` to `run`."
            )
        constraints, keys = self._K.constraints, self._K.constraints.keys()
        table = np.array([[flags[key] for key in keys] for flags in self._binding], bool)
        table = table.reshape(len(self._binding), len(keys))
        return constraints.by_key(table.T.copy()) if constraints.named else table

    @property
    def multipliers(self) -> Any:
        """For each constraint, ``explain().multipliers`` after each recorded round's step.

        They are in a list or a dict, as the constraints were declared. A step minimises
        ``eta (<g, x> + r(x)) + |x - x_t|_H^2 / 2``, so they are the step size times `prices`. A
        round in which a subclass took no step has NaN.

        Raises
        ------
        SizeLimitError
            If they were not kept, as they took more than 256 MiB, and more than the iterates and
            gradients.
        """
        self._check_played()
        return self._multipliers.of(self._K, per_step_size=False)

    @property
    def prices(self) -> Any:
        """The shadow prices, which are `multipliers` divided by each round's step size.

        They are in units of loss per unit by which a constraint is relaxed.
        """
        self._check_played()
        return self._multipliers.of(self._K, per_step_size=True)

    @property
    def labels(self) -> list[Any]:
        """A name for each entry of a point. These are the learner's labels, if it has any."""
        if (labels := self._learner.labels) is not None:
            return labels
        return self._space.names()

    def hindsight(self, *, linearized: bool = False) -> Hindsight:
        """Return the best fixed point for all rounds, verified.

        Parameters
        ----------
        linearized : bool
            Use ``<g_t, x>`` for the loss of round t, as in `regret`.

        Returns
        -------
        Hindsight
            The point, its total loss, a bound on that loss's error, and the multipliers.

        Raises
        ------
        InputError
            If the set changed, or the losses cannot be evaluated again.
        UnboundedSetError
            If the set is unbounded and there is no best point.
        ProjectionError
            If the point cannot be verified.
        """
        if linearized not in self._best:
            loss = self._functions(linearized)
            self._check_set("best fixed point", " Pass a `comparator`.")
            self._best[linearized] = self._minimise(loss._pooled(), len(self))
        best = self._best[linearized]
        return best._replace(x=copy.deepcopy(best.x))

    def regret(self, comparator: Point | None = None, *, linearized: bool = False) -> float:
        """Return the regret, the sum over all rounds of ``f_t(x_t) + r(x_t) - f_t(u) - r(u)``.

        Parameters
        ----------
        comparator : array_like, dict or list, optional
            The point u, which need not be in the set. The default is the best fixed point, from
            `hindsight`. A Series or DataFrame is aligned by label. For the dynamic regret, pass a
            path with one row for each round, laid out like `iterates`.
        linearized : bool
            Use <g_t, x> for f_t(x). That needs the gradients only, is the regret itself if the
            losses are linear, and bounds it from above if they are convex.
        """
        return self.regret_curve(comparator, linearized=linearized).item(-1)

    def regret_curve(self, comparator: Point | None = None, *, linearized: bool = False) -> Array:
        """Return the regret up to each recorded round. The arguments are those of `regret`.

        The default comparator is the best fixed point for the whole run, not for each prefix.
        """
        if comparator is None:
            comparator = self.hindsight(linearized=linearized).x
        theirs = self._cumulative_losses_of(comparator, linearized, self._regularizer)
        ours = self.cumulative_losses
        if linearized:
            ours = np.vecdot(self._column("gradients"), self._column("iterates")).cumsum()
        return ours + self._column("regularizer_sums") - theirs

    def certificate(self) -> float:
        """Return the largest linearized regret against any point of the set.

        That is the sum of ``<g_t, x_t> + r(x_t)``, minus the minimum over u in the set of the sum
        of ``<g_t, u> + r(u)``. It bounds `regret` for any learner and any convex losses, and is
        often close to it.

        Raises
        ------
        InputError
            If the set changed, or is unbounded so that there is no such minimum.
        """
        return self._certificate(len(self._milestones) - 1)

    def certificate_curve(self) -> tuple[Indices, Array]:
        """Return ``(rounds, bounds)``, with the `certificate` after each of a grid of rounds.

        Each round of the grid is about 25% later than the one before, and the last is the run's
        last. The certificate is infinite where the linearized losses so far are unbounded below.
        """
        bounds = np.full(len(self._milestones), self.certificate())
        for k in range(len(bounds) - 1):
            bounds[k] = math.inf
            with contextlib.suppress(UnboundedSetError):
                bounds[k] = self._certificate(k)
        return np.array([each.rounds for each in self._milestones]), bounds

    def regret_bound(self) -> float:
        """Return a bound on `regret` against any point of the set, for convex losses.

        It is the learner's formula where that is proved, and otherwise the `certificate`. For
        AdaGrad with a fixed eta the formula is::

            D^2 tr(H_T) / (2 eta) + eta tr(H_T at eps = 0)

        The formula counts a regulariser one round late, and only from the first non-zero gradient
        on. So ``r(x_1) - min r`` is added for each round up to and including that one.

        Raises
        ------
        InputError
            If the set is unbounded or changed.
        """
        if self._milestones[-1].bound_terms is None:
            return self.certificate()
        self._check_played()
        self._check_set("regret bound")
        if self._K.parameters and not self._K._geometry.contains(self._start, 1e-6):
            raise InputError("The run began outside the set, so there is no regret bound.")
        return self._learner.regret_bound() + self._regularizer_correction

    def bound_curve(self) -> tuple[Indices, Array]:
        """Return ``(rounds, bounds)``, with `regret_bound` at `certificate_curve`'s rounds."""
        if self._milestones[-1].bound_terms is None:
            return self.certificate_curve()
        self.regret_bound()
        spread, variation = np.array([each.bound_terms for each in self._milestones]).T
        bounds = self._learner._diameter() ** 2 * spread + variation + self._regularizer_correction
        return np.array([each.rounds for each in self._milestones]), bounds

    def metrics(self) -> dict[int, Any]:
        """Return a dict from each round of `bound_curve` to the learner's H after that round.

        H is recorded only in two dimensions, and for the built-in learners. Otherwise the dict is
        empty.
        """
        return {c.rounds: copy.deepcopy(c.H) for c in self._milestones if c.H is not None}

    def to_frame(self, values: str = "iterates") -> "pd.DataFrame":
        """Return a DataFrame of the "iterates" or the "gradients", with the losses.

        It has a row for each recorded round, indexed like the data if they had labels. Its columns
        are `labels`, "loss" and "cumulative loss".
        """
        import pandas as pd

        entries = self._column(as_choice(values, ("iterates", "gradients"), "values"))
        blocks = [*self._by_entry(entries), self.losses, self.cumulative_losses]
        table = pd.concat(list(map(pd.DataFrame, blocks)), axis=1)
        index = pd.Index(self.rounds, name="round")
        if self._index is not None:
            index = self._index[self.rounds - 1]
        table.index, table.columns = index, [*self.labels, "loss", "cumulative loss"]
        return table

    def labelled(self, point: Point | None = None) -> "pd.Series | pd.DataFrame":
        """Return the best fixed point, or a given one like `average`, as a Series over `labels`.

        A matrix whose rows and columns have labels comes as a DataFrame.
        """
        import pandas as pd

        flat = self._as_point(self.hindsight().x if point is None else point, "point")
        x = np.hstack(self._by_entry(flat[None]))[0]
        labels = self._learner._coordinates.labels
        axes = (self.labels,) if labels is None else labels.axes
        axes = tuple(pd.Index(axis) if isinstance(axis, list) else axis for axis in axes)
        return (
            pd.DataFrame(x.reshape(self._space.shape), *axes)
            if len(axes) == 2
            else pd.Series(x, *axes)
        )

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        comparator: Point | None = None,
        linearized: bool = False,
        bound: bool = True,
    ) -> "Axes":
        """Draw the regret over time, as `cvx_adagrad.plots.regret` does, and return the axes.

        With `bound`, the certificate is drawn too, where there is one. `comparator` and
        `linearized` are as in `regret`.
        """
        curve, index = self.regret_curve(comparator, linearized=linearized), self._index
        ax = timed_axes(
            ax, dates_of(index) is not None, "linearized regret" if linearized else "regret"
        )
        (line,) = ax.plot(times_of(index, self.rounds), curve, label="regret")
        if bound:
            with contextlib.suppress(InputError):
                rounds, bounds = self.certificate_curve()
                times = times_of(index, rounds)
                ax.plot(times, bounds, "--", color=line.get_color(), label="certificate")
        ax.legend()
        return ax

    @property
    def _K(self) -> ConvexSet:
        return self._learner.K

    @property
    def _start(self) -> Array:
        return self._blocks[0].iterates[0]

    @property
    def _mean(self) -> Array:
        return self._totals.point_sum / len(self)

    def _by_entry(self, rows: Array) -> list[Any]:
        """For each variable, a table with one column an entry."""
        pairs = zip(self._space.views(rows), self._space.parts, strict=True)
        return [block.reshape(len(rows), part.entries) for block, part in pairs]

    def _as_point(self, value: Any, name: str) -> Array:
        labels = self._learner._coordinates.labels
        # Generated names are used for alignment only if the value's index has some of them.
        single = labels is None and not self._space.container
        if single and is_labelled(value) and not set(self.labels).isdisjoint(value.index):
            labels = Labels((self.labels,), "the trace")
        return Coordinates(self._space, labels).point(value, name)

    def _column(self, name: str) -> Any:
        assert name in RecordedRounds._fields
        if not self._blocks:
            return np.empty((0, self._space.size) if name in ("iterates", "gradients") else 0)
        return np.concatenate([getattr(block, name) for block in self._blocks])

    def _functions(self, linearized: bool) -> Loss:
        """The stream that the regret is measured on: the losses, or their linearizations."""
        self._check_played()
        self._check_regularizer()
        if linearized:
            if len(self.rounds) < len(self):
                raise InputError("The linearized regret needs every gradient. Run with `every=1`.")
            return Linear(self._column("gradients"))
        if self._loss is None:
            raise InputError(
                "The regret is undefined: this run was given gradients, but not losses that can be "
                "evaluated at other points. Pass `linearized=True` for the regret of <g_t, x>, or "
                "run on a stream such as `losses.Linear` or `losses.Function`."
            )
        return self._loss

    def _cumulative_losses_of(
        self, comparator: Point, linearized: bool, regularizer: Regularizer | None
    ) -> Array:
        """The cumulative losses of a fixed point or a path, up to each recorded round."""
        loss, r = self._functions(linearized), regularizer or (lambda _: 0.0)
        if (path := as_path(comparator, self._learner, self._index, len(self))) is None:
            u = self._as_point(comparator, "comparator")
            values = loss.values(u) + r(u)
        else:
            observe = loss._reader()
            values = np.array([observe(t, u)[0] + r(u) for t, u in enumerate(path)])
        if not (defined := np.isfinite(values)).all():
            raise InputError(
                f"The loss is undefined at `comparator` in round {defined.argmin() + 1}."
            )
        return values.cumsum()[self.rounds - 1]

    def _certificate(self, k: int) -> float:
        self._check_played()
        self._check_set("regret bound")
        self._check_regularizer()
        rounds, _, tally, regularizer_sum, _ = self._milestones[k]
        if self._regularizer is None:
            return tally.certificate(self._K)
        tally.check()
        try:
            best = self._minimise(Linear(tally.gradients[None]), rounds)
        except UnboundedSetError:
            return tally.above(-math.inf)
        if not math.isfinite(regularizer_sum):
            raise InputError("The regulariser is undefined at the start, so there is no bound.")
        return tally.above(best.loss - best.gap - regularizer_sum)

    def _minimise(self, loss: Loss, rounds: int) -> Hindsight:
        """Minimise the sum of the losses plus `rounds` times the regulariser."""
        regularizer = self._regularizer and self._regularizer.times(rounds / len(loss))
        K = ConvexSet(self._K.variable, self._K.constraints) if self._K.solver else self._K
        size = max(peak(block.iterates.ravel()) for block in self._blocks)
        size = max(size, peak(self._learner._x)) or 1.0
        return best_fixed_point(K, loss, regularizer, self._mean, size)

    @cached_property
    def _regularizer_correction(self) -> float:
        """What `regret_bound` adds for the rounds whose r(x) the learner's formula omits."""
        self._check_regularizer()
        if self._regularizer is None:
            return 0.0
        least = self._minimise(Linear(np.zeros((1, self._space.size))), 1)
        excess = self._regularizer(self._start) - least.loss
        if not math.isfinite(excess):
            raise InputError("The regulariser is undefined at the start, so there is no bound.")
        return min(self._totals.idle + 1, len(self)) * max(excess, 0.0)

    def _check_played(self) -> None:
        if not len(self):
            raise InputError("The trace has no rounds.")

    def _check_set(self, what: str, advice: str = "") -> None:
        if isinstance(self._learner, Foreign) and not self._learner.has_set:
            raise InputError(
                f"The learner's set is unknown, so there is no {what}. Give the learner its "
                f"ConvexSet as an attribute `K`.{advice}"
            )
        self._check_unchanged(what, advice)

    def _check_unchanged(self, what: str, advice: str = "") -> None:
        if self._changed:
            raise InputError(
                f"A parameter of the set or the regulariser changed during the run, so there is no "
                f"{what}.{advice}"
            )

    def _check_regularizer(self) -> None:
        r = self._learner.regularizer
        if r is not None and self._regularizer is None:
            raise InputError(
                "The regret cannot count a regulariser that holds auxiliary variables or an "
                "indicator. Write it in the set's variables alone, with constraints in the set."
            )
        if r is not None and parameters_of(r):
            self._check_unchanged("regret")

    def _fields(self) -> dict[str, str]:
        fields = {
            "learner": self._learner._title(),
            "set": self._K._summary() + ", changing" * self._changed,
            "rounds": f"{len(self):,}, of which {len(self.rounds):,} recorded",
        }
        if not math.isnan(self.total_loss):
            fields["total loss"] = f"{self.total_loss:.6g}"
        return fields | ({"average": self._space.brief(self._mean)} if len(self) else {})
