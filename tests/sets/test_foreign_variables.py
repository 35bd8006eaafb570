"""CVXPY numbers its objects from 1 in each process, so an unpickled one may share a number."""

import copy
import pickle
import subprocess
import sys

import cloudpickle
import cvxpy as cp
import numpy as np
import pytest
from cvxpy.lin_ops.lin_utils import ID_COUNTER
from numpy.testing import assert_allclose

import cvx_adagrad as ca


@pytest.mark.parametrize("ahead", range(12))
@pytest.mark.parametrize("attributes", [{}, {"nonneg": True}])
def test_a_number_that_is_yet_to_be_handed_out(ahead, attributes):
    x = cp.Variable(3, var_id=ID_COUNTER.count + 3 * ahead, **attributes)
    assert_allclose(ca.ConvexSet(x, [cp.norm1(x) <= 1]).project([2, 1.5, 0]), [0.75, 0.25, 0])


@pytest.mark.parametrize("solver", [None, "CLARABEL"])
def test_variables_parameters_and_constraints_that_share_numbers(solver):
    x, lower = cp.Variable(2), cp.Parameter(value=0.0)
    t, upper = cp.Variable(2, var_id=x.id), cp.Parameter(id=lower.id, value=1.0)
    constraints = [x == 2 * t, t[0] >= lower, t[1] + lower <= upper]
    constraints[2].id = constraints[1].id
    K = ca.ConvexSet(x, constraints, solver)
    for upper.value in (1.0, 2.0):
        result = K.explain([-1, 9])
        assert_allclose(result.x, [0, 2 * upper.value], atol=1e-6)
        assert_allclose(result.multipliers[1:], [2, 18 - 4 * upper.value], atol=1e-5)


def test_a_stray_copy_of_the_variable_is_refused():
    x = cp.Variable(2)
    stray = pickle.loads(pickle.dumps(x))
    with pytest.raises(ca.InputError, match="two variables"):
        ca.ConvexSet(x, [x >= 0, stray <= 1])


def test_copies_of_constraints_that_cvxpy_has_compiled():
    x, r = cp.Variable(2), cp.Parameter(value=1.0)
    constraints = [cp.sum(x) <= r]
    cp.Problem(cp.Minimize(cp.sum_squares(x)), constraints).solve()
    assert_allclose(ca.ConvexSet(*copy.deepcopy((x, constraints))).project([2, 1]), [1, 0])


def test_in_a_new_process():
    """Its first variables and parameters get the numbers that the pickled ones have."""
    x, r = cp.Variable(3, var_id=1), cp.Parameter(id=2, value=1.0)

    def experiment():
        t, scale = cp.Variable(3), cp.Parameter(value=2.0)
        assert (t.id, scale.id) == (x.id, r.id)
        K = ca.ConvexSet(x, [x == scale * t, cp.norm1(t) <= r])
        return ca.AdaGrad(K, 1.0, eps=1, regularizer=0.1 * cp.norm1(t)).step([-9, 0, 0]), K.project(
            [3, 2, 0]
        )

    code = (
        "import pickle, sys; sys.stdout.buffer.write(pickle.dumps(pickle.load(sys.stdin.buffer)()))"
    )
    done = subprocess.run(
        [sys.executable, "-c", code],
        input=cloudpickle.dumps(experiment),
        capture_output=True,
        check=True,
    )
    step, point = pickle.loads(done.stdout)
    assert_allclose(point, [1.5, 0.5, 0], atol=1e-12)
    assert_allclose(step, [(9 - 0.05) / np.hypot(1, 9), 0, 0], atol=1e-12)
