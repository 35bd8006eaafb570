"""Sweeps, on local processes and on a Dask cluster."""

import copy
import os
import time

import cvxpy as cp
import joblib
import numpy as np
import pytest
import scipy.sparse as sp
from distributed import Client, LocalCluster

import cvx_adagrad as ca

GRID = {"eta": [0.1, -1.0, "auto"], "seed": range(2)}


def study():
    """An experiment that, like one from a notebook, has to be sent by value; and sets for it."""
    x, a = cp.Variable(3), cp.Parameter(3)

    def experiment(K, eta, seed):
        rows = np.random.default_rng(seed).standard_normal((10, 3))
        return ca.run(ca.AdaGrad(K, eta), ca.losses.Expression(cp.abs(a @ x - 1), {a: rows}))

    sets = {"box": [cp.abs(x) <= 1], "ball": [cp.norm(x) <= 1]}
    return experiment, {name: ca.ConvexSet(x, constraints) for name, constraints in sets.items()}


def check(**options):
    experiment, sets = study()
    table, traces = ca.sweep(experiment, {"K": sets} | GRID, **options)
    settings = [[K, eta, seed] for K in sets for eta in GRID["eta"] for seed in GRID["seed"]]
    assert table[["K", "eta", "seed"]].to_numpy().tolist() == settings
    for row, trace in zip(table.itertuples(), traces, strict=True):
        if row.eta == -1:
            assert trace is None
            assert "`eta` must be" in row.error
            continue
        alone = experiment(sets[row.K], row.eta, row.seed)
        np.testing.assert_allclose(trace.iterates, alone.iterates)
        assert (row.regret, row.regret_bound) == pytest.approx(
            (alone.regret(), alone.regret_bound())
        )
    assert table["error"].notna().sum() == 4


def test_on_local_processes():
    check(n_jobs=2)


def test_on_a_dask_cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        with joblib.parallel_config(backend="dask"):
            check()
        executed = client.run(lambda dask_worker: dask_worker.state.executed_count)
        assert sum(executed.values()) >= 12


def test_a_worker_that_dies_loses_no_other_run():
    experiment, sets = study()

    def fatal(seed):
        return os._exit(1) if seed == 2 else experiment(sets["box"], 1, seed)

    table, traces = ca.sweep(fatal, {"seed": range(3)}, n_jobs=2, regret=False)
    assert [trace is None for trace in traces] == table["error"].notna().tolist() == [0, 0, 1]
    assert table["regret"].isna().all()


def test_a_missing_figure_has_a_note():
    K = ca.ConvexSet(cp.Variable(1))
    result = ca.sweep(
        lambda rounds, name: ca.run(ca.AdaGrad(K, 1), ca.losses.Linear([1, 2]), rounds),
        {"rounds": [1], "name": ["<b>"]},
        n_jobs=1,
    )
    (row,) = result.table.itertuples()
    assert (row.rounds, row.rounds_setting, row.error) == (1, 1, None)
    assert np.isnan(row.regret)
    assert "unbounded" in row.note
    assert "&lt;b&gt;" in result._repr_html_()


def test_bad_arguments_are_named():
    for grid, message in [([1], "dict"), ({"a": "full"}, "list"), ({"a": []}, "no values")]:
        with pytest.raises((ca.InputError, ca.InputTypeError), match=message):
            ca.sweep(print, grid)
    assert "return a Trace" in ca.sweep(lambda a: a, {"a": [1]}, n_jobs=1).table["error"][0]


SHARED, CAP = cp.Variable(2), cp.Parameter(value=1.0)
CAPPED = ca.ConvexSet(SHARED, [SHARED >= 0, SHARED <= CAP])


def capped(cap):
    """Plays 0, and then the cap in both entries four times."""
    CAP.value = cap
    stream = ca.losses.Linear(-np.ones((5, 2)))
    return ca.run(ca.AdaGrad(CAPPED, 100), stream, callback=lambda t, x: time.sleep(0.002))


def check_capped():
    table = ca.sweep(capped, {"cap": [1.0, 2.0, 3.0, 4.0]}, n_jobs=4).table
    assert table["total_loss"].tolist() == [-8, -16, -24, -32]


def test_runs_on_threads_do_not_move_each_others_parameters():
    with joblib.parallel_config(backend="threading"):
        check_capped()
    options = {"n_workers": 1, "threads_per_worker": 4, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(host="127.0.0.1", **options) as cluster,
        Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        check_capped()


def test_data_and_learners_that_arrive_as_memory_maps():
    x, a = cp.Variable(300), cp.Parameter(300)
    rows, K = np.random.default_rng(0).normal(size=(6, 300)), ca.ConvexSet(x, [x >= -1, x <= 1])
    used, full = ca.AdaGrad(K, 0.1), ca.AdaGrad(K, 0.1, "full")
    for opt in (used, full):
        ca.run(opt, sp.csr_array(rows))
    streams = {
        "expression": ca.losses.Expression(cp.square(a @ x - 1), {a: rows}),
        "dense": ca.losses.Squared(rows, np.ones(6)),
        "sparse": ca.losses.Linear(sp.csr_array(rows)),
    }
    grid = {"learner": {"used": used, "full": full}, "losses": streams}
    with joblib.parallel_config(max_nbytes=10):
        table = ca.sweep(ca.run, grid, n_jobs=2, regret=False).table
    assert table["error"].isna().all(), table["error"].tolist()
    alone = [ca.run(copy.copy(opt), s).total_loss for opt in (used, full) for s in streams.values()]
    assert table["total_loss"].tolist() == pytest.approx(alone)
