"""Published quadratic programs, each the projection of -pinv(P) q in the metric P."""

import csv

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import cvx_adagrad as ca

COUNT = 38


def load(data, index):
    with (data / "maros_meszaros" / "index.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == COUNT
    f = dict(np.load(data / "maros_meszaros" / f"{rows[index]['name']}.npz"))
    n, m = int(f["n"]), int(f["m"])
    P = sp.csc_array((f["P_data"], f["P_indices"], f["P_indptr"]), (n, n)).toarray()
    A = sp.csc_array((f["A_data"], f["A_indices"], f["A_indptr"]), (m, n)).tocsr()
    optimum = float(rows[index]["published_objective"]) - float(f["r"])
    tolerance = 1e-6 * max(1, abs(float(rows[index]["published_objective"])))
    return P, f["q"].ravel(), A, f["l"].ravel(), f["u"].ravel(), optimum, tolerance


@pytest.mark.parametrize("disguised", [False, True], ids=["as published", "shuffled and rescaled"])
@pytest.mark.parametrize("index", range(COUNT))
def test_reaches_the_published_objective(data, index, disguised):
    P, q, A, lower, upper, optimum, tolerance = load(data, index)
    scales = np.ones(len(lower))
    if disguised:
        rng = np.random.default_rng(index)
        order, scales = rng.permutation(len(q)), 10 ** rng.uniform(-6, 6, len(lower))
        P, q, A = P[np.ix_(order, order)], q[order], A[:, order]
    x, rows = cp.Variable(len(q)), sp.diags_array(scales) @ A
    K = ca.ConvexSet(x, [rows @ x >= scales * lower, rows @ x <= scales * upper])
    p = K.project(-np.linalg.pinv(P, hermitian=True, rcond=1e-13) @ q, P)

    assert abs(p @ P @ p / 2 + q @ p - optimum) <= tolerance
    values = A @ p
    assert abs(values - values.clip(lower, upper)).max() <= 1e-9 * max(1, abs(values).max())
