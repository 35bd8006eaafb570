"""A kernel with its verifier, for compiled callers."""

import numpy as np

from .._arrays import Array
from .._native import Callback, Struct, invoke, jit
from . import _tolerances as tol
from ._form import ConicForm
from ._verifier import Verifier, VerifierWork, judge
from .kernels import Kernel, Problem


class Prepared(Struct):
    """One caller's workspace for compiled projections. It sets `problem`'s y and weights."""

    problem: Problem
    task: int  # the addresses of the kernel's data, and of its functions of them
    whole: int
    partial: int
    resting: Array  # as in `Kernel`
    verify: int
    passed: int
    verifier: VerifierWork
    values: Array
    b: Array
    cost: Array  # that of the objective, if there is a regulariser
    last_cost: float  # the form's cost of its last column


def prepare(form: ConicForm, kernel: Kernel, verifier: Verifier) -> Prepared:
    size, (m, n) = form.visible, form.A.shape
    cost = np.zeros(n if form.cost.any() else 0)
    problem = Problem(
        y=np.empty(size),
        weights=np.empty(size),
        last_cost=cost[-1:],
        at=np.empty(size, np.uint32),
        u=np.empty(n),
        z=np.zeros(m),
        work=np.empty(kernel.scratch * size),
    )
    task, resting = kernel.task(problem), kernel.resting
    prepared = Prepared(
        problem=problem,
        task=task._address,
        whole=kernel.whole.address,
        partial=0 if resting is None else kernel.partial.address,
        resting=np.empty(0) if resting is None else resting,
        verify=_verify.address,
        verifier=verifier.work,
        values=form.A.value,
        b=form.b,
        cost=cost,
        last_cost=form.cost[-1],
    )
    vars(prepared)["_kept"] = task
    return prepared


@jit
def project_whole(prepared: Prepared, least: float, largest: float, penalty: float) -> bool:
    """Project, and return whether the verifier passes u and z. Takes H's extreme weights."""
    problem = prepared.problem
    if least == 0:
        least = largest
        for weight in problem.weights:
            least = min(least, weight if weight > 0 else largest)
    if not (_load(prepared, largest, penalty) and least >= tol.LEAST_RCOND * largest):
        return False
    invoke(prepared.whole, prepared.task, 0.0)
    invoke(prepared.verify, prepared, least / largest)
    return prepared.passed != 0


@Callback
def _verify(prepared: Prepared, rcond: float) -> None:
    problem, cost = prepared.problem, prepared.cost
    prepared.passed = judge(
        prepared.verifier, prepared.values, prepared.b, problem.u, problem.z, problem.y,
        problem.weights, cost[:0], cost, problem.scale, rcond, 0.0, 0.0,
    )[0]  # fmt: skip


@jit
def project_partial(prepared: Prepared, count: int, largest: float, penalty: float) -> bool:
    """Project a y that differs from a resting point only in the first `count` entries of `at`.

    The problem's y, weights and u run over those entries. The result is not verified, as the
    verifier needs a whole point. Returns False if `largest` is outside the safe range.
    """
    prepared.problem.count = count
    if not _load(prepared, largest, penalty):
        return False
    invoke(prepared.partial, prepared.task, 0.0)
    return True


@jit
def _load(prepared: Prepared, largest: float, penalty: float) -> bool:
    problem = prepared.problem
    problem.scale = largest
    if len(problem.last_cost):
        problem.last_cost[0] = prepared.last_cost * (penalty / largest)
    return tol.SAFE < largest < 1 / tol.SAFE
