"""Sweeps, on local processes and on a Dask cluster."""

import os

import cvxpy as cp
import joblib
import numpy as np
import pytest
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
