"""The loop: play, observe, step."""

import copy
from collections.abc import Callable, Iterable
from typing import Any

from .._inputs import as_count
from .._progress import progress_bar
from .._space import Point
from ..errors import InputError, InputTypeError
from ..learners import Learner
from ..losses import Loss
from ..losses._function import accepts
from ..losses._regularizer import as_regularizer
from ..losses._stream import Stream, as_stream
from ._multipliers import MultiplierLog
from ._player import Foreign, Player, as_learner, as_player
from ._recorder import Recorder
from ._trace import Trace


def run(
    learner: Any,
    losses: Loss | Callable[..., Any] | Iterable[Any],
    rounds: int | None = None,
    *,
    every: int = 1,
    callback: Callable[[int, Point], object] | None = None,
    explain: bool = False,
    progress: bool = True,
) -> Trace:
    """Run a learner on a stream of losses, and return the `Trace`.

    In each round the learner plays its point, observes the loss there, and steps.

    Parameters
    ----------
    learner : Learner, or any object with `x` and `step(g)`
        It is advanced in place. A subclass that overrides `step` or `x` is played through them,
        and its trace's regret bound is the certificate. An object that is not a `Learner` needs its
        `ConvexSet` as an attribute `K`, for the best fixed point and the bound.
    losses : stream, callable, iterable or dict
        A stream from `cvx_adagrad.losses`. Or a callable ``fn(t, x)`` or ``fn(x)``, with t from 0,
        that returns a gradient or ``(loss, gradient)``. Or an iterable of such answers, or of
        callables ``fn(x)``, drawn one a round. Gradients may be sparse. Labelled ones, and the
        columns of data, are aligned with the first labels that the learner saw. A dict holds the
        gradients of all rounds for each variable, as `Trace.gradients` does.
    rounds : int, optional
        The most rounds to play. A callable needs it.
    every : int
        Record only rounds 1, 1 + every, ... and the last. Sums, averages and regret still count
        every round.
    callback : callable, optional
        ``callback(t, x)`` is called before each step, with t from 0 and the point x that was
        played. Change the set's parameters here.
    explain : bool
        Also record which constraints bind, which takes no solve, but slows the rounds of a small
        set. The multipliers are recorded in any case.
    progress : bool
        Show a progress bar once the run has taken two seconds.

    Returns
    -------
    Trace
        The recorded rounds, from which the regret and its bounds are computed.

    Notes
    -----
    After an error or an interrupt, the exception's ``trace`` holds the rounds so far. At a prompt
    or in a notebook, that is ``sys.last_value.trace``.

    Examples
    --------
    >>> import cvxpy as cp, cvx_adagrad as ca
    >>> x = cp.Variable(2)
    >>> opt = ca.AdaGrad(ca.ConvexSet(x, [cp.abs(x) <= 1]), eta=1.0, eps=0)
    >>> ca.run(opt, ca.losses.Linear([[1, 0], [1, 0]])).regret()
    1.0
    """
    learner = as_learner(learner)
    if explain and isinstance(learner, Foreign):
        raise InputError("`explain` needs our projections. Subclass `Learner`, and use `project`.")
    if not (callback is None or callable(callback)):
        raise InputTypeError(f"`callback` must be callable, not {type(callback).__name__}.")
    if callback is not None and not accepts(callback, 2):
        raise InputTypeError("`callback` must take two arguments: the round t and the point x.")
    every, player, labels = (
        as_count(every, "every"),
        as_player(learner),
        learner._coordinates.labels,
    )
    try:
        stream = as_stream(losses, learner.K, learner._coordinates, rounds)
        return _play(player, stream, every, callback, explain, progress)
    finally:
        if not player.rounds:  # only a step makes the learner keep labels
            learner._coordinates.labels = labels


def _play(
    player: Player,
    stream: Stream,
    every: int,
    callback: Callable[[int, Point], object] | None,
    explain: bool,
    progress: bool,
) -> Trace:
    learner, rounds = player.learner, stream.rounds
    regularizer = as_regularizer(learner.regularizer, learner.K._unknowns)
    recorder = Recorder(player, every, rounds, regularizer)
    watch, log = _ParameterWatch(learner), MultiplierLog(player)
    binding: list[Any] = []

    def trace() -> Trace:
        record = recorder.finish()
        multipliers = log.finish(sum(len(block.rounds) for block in record.blocks))
        # Parameters can change after the run as well, and must not change what the trace says.
        final = copy.deepcopy(learner) if watch.needed else copy.copy(learner)
        explained = binding if explain else None
        return Trace(record, final, stream, regularizer, explained, multipliers, watch.changed())

    needs_python = callback or explain or regularizer
    examples, observe, t = None if needs_python else stream.examples, stream.observe, 0
    try:
        with progress_bar(None, rounds, "round", progress) as bar:
            while t != rounds:
                if examples is not None and player.stepper() is not None:
                    recorder.play_stretch(t, rounds or 0, examples, log.ring())
                    log.flush()
                    if done := recorder.rounds - t:
                        t += done
                        bar.update(done)
                        continue
                x = player.point()
                if (feedback := observe(t, x)) is None:
                    break
                if callback is not None:
                    callback(t, learner.x)
                if watch.needed:
                    watch.changed()
                recorder.play(t, x, *feedback)
                if t % every == 0:
                    log.note()
                    if explain:
                        binding.append(learner.explain().binding)
                t += 1
                bar.update()
        if explain and t and (t - 1) % every:
            binding.append(learner.explain().binding)
    except BaseException as error:
        error.add_note(
            f"The run stopped in round {t + 1}. The rounds so far are in this exception's `trace`, "
            "which is `sys.last_value.trace` at a prompt or in a notebook."
        )
        vars(error)["trace"] = trace()
        raise
    if not t:
        raise InputError("`losses` has no rounds. A generator can be used only once.")
    return trace()


class _ParameterWatch:
    """Detects whether a parameter of the set or the regulariser has changed during the run."""

    def __init__(self, learner: Learner) -> None:
        self._learner, self._first, self._changed = learner, learner._fingerprint(), False
        self.needed = bool(self._first)

    def changed(self) -> bool:
        """Whether any differs from its initial value now, or did at an earlier call."""
        try:
            self._changed = self._changed or self._learner._fingerprint() != self._first
        except InputError:  # a parameter's value has been unset
            self._changed = True
        return self._changed
