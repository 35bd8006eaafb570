"""Checkpoints, pickles and copies continue the same trajectory."""

import copy
import pickle
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cvx_adagrad as ca
from cvx_adagrad.learners import _checkpoint

G = np.random.default_rng(0).normal(size=(12, 4))
DECLARE = """
import cvxpy as cp, numpy as np, cvx_adagrad as ca, pickle, sys
x = cp.Variable(4)
K = ca.ConvexSet(x, [x >= -0.2, cp.pnorm(x, 3) <= 1])
"""
x = cp.Variable(4)
K = ca.ConvexSet(x, [x >= -0.2, cp.pnorm(x, 3) <= 1])


def play(opt, stream):
    return np.array([opt.step(g) for g in stream])


def in_new_process(code, *args, check=True):
    command = [sys.executable, "-c", DECLARE + code, *map(str, args)]
    return subprocess.run(command, capture_output=True, check=check)


@pytest.fixture
def path(tmp_path):
    opt = ca.AdaGrad(K, 0.5)
    play(opt, G[:3])
    opt.save(tmp_path / "run.ckpt")
    return tmp_path / "run.ckpt"


@pytest.mark.parametrize("rounds", [0, 2, 6])
@pytest.mark.parametrize("metric", ["diagonal", "full"])
@pytest.mark.parametrize(("eps", "regularizer"), [(0, None), ("auto", 0.1 * cp.norm1(x))])
def test_a_checkpoint_continues_the_trajectory(tmp_path, rounds, metric, eps, regularizer):
    opt = ca.AdaGrad(K, 0.5, metric, eps, [0.1, 0.2, 0, 0], regularizer)
    play(opt, G[:rounds])
    opt.save(str(tmp_path / "run"))
    loaded = ca.AdaGrad.load(tmp_path / "run", K, regularizer)
    assert (loaded.t, loaded.eps, loaded.eta, loaded.metric) == (rounds, opt.eps, 0.5, metric)
    assert_allclose(play(loaded, G[rounds:]), play(opt, G[rounds:]), atol=1e-9)
    assert [file.name for file in tmp_path.iterdir()] == ["run"]


def test_a_checkpoint_continues_in_a_new_process(path):
    code = "print(*ca.AdaGrad.load(sys.argv[1], K).step([1, -2, 0, -1]))"
    got = np.array(in_new_process(code, path).stdout.split(), float)
    assert_allclose(got, play(ca.AdaGrad(K, 0.5), [*G[:3], [1, -2, 0, -1]])[-1], atol=1e-9)


@pytest.mark.parametrize("metric", ["diagonal", "full"])
def test_files_of_format_version_1_open(metric):
    v = cp.Variable(3)
    opt = ca.AdaGrad.load(Path(__file__).parents[1] / "data" / f"{metric}_v1.npz", ca.ConvexSet(v))
    # Saved with eta = 0.5 and eps = 4, after the gradient (3, 0, 0) from the origin.
    assert (opt.t, opt.eta, opt.eps, opt.metric) == (1, 0.5, 4, metric)
    assert_allclose(opt.step([12, 0, 0]), [-0.5 * 3 / 5 - 0.5 * 12 / 13, 0, 0], atol=1e-15)


def test_a_damaged_file_is_refused_or_whole(path):
    whole, expected = path.read_bytes(), ca.AdaGrad.load(path, K).step(G[3])
    for length in range(0, len(whole), 97):
        path.write_bytes(whole[:length])
        with pytest.raises(ca.CheckpointError, match="truncated"):
            ca.AdaGrad.load(path, K)
    for at in range(0, len(whole), 13):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :])
        try:
            loaded = ca.AdaGrad.load(path, K)
        except ca.CheckpointError:
            continue
        assert_allclose(loaded.step(G[3]), expected, atol=1e-12)


def header_bytes(path):
    """The positions of all but the arrays' entries."""
    whole, is_header = path.read_bytes(), np.ones(path.stat().st_size, bool)
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            start = whole.index(b"\x93NUMPY", member.header_offset)
            is_header[whole.index(b"\n", start + 10) + 1 : start + member.file_size] = False
    return is_header.nonzero()[0]


def flip_header_bits(folder, metric, labelled, stride):
    """How many flips raise, and how many change nothing. Any other outcome fails."""
    path, size = folder / "flipped", 2000
    space = ca.ConvexSet(cp.Variable(size))
    opt = ca.AdaGrad(space, 0.5, metric)
    for g in np.random.default_rng(0).normal(size=(3, size)):
        opt.step(pd.Series(g).add_prefix("w") if labelled else g)
    opt.save(path)
    whole, expected = path.read_bytes(), pickle.dumps(_checkpoint.parse(path))
    flips = [(at, bit) for at in header_bytes(path) for bit in range(8)]
    # A shorter header leaves an array that parses, and is read from the wrong place.
    lengths = [(at, bit) for at, bit in flips if whole[at - 8 : at - 2] == b"\x93NUMPY"]
    refused = harmless = 0
    with path.open("r+b", buffering=0) as file:
        for at, bit in {*flips[::stride], *lengths}:
            file.seek(at)
            file.write(bytes([whole[at] ^ 1 << bit]))
            try:
                assert pickle.dumps(_checkpoint.parse(path)) == expected, (at, bit)
                harmless += 1
            except ca.CheckpointError:
                refused += 1
            file.seek(at)
            file.write(whole[at : at + 1])
    return refused, harmless


@pytest.mark.parametrize(("metric", "labelled"), [("diagonal", True), ("full", False)])
def test_a_flipped_bit_in_a_header_is_refused_or_harmless(tmp_path, metric, labelled):
    refused, harmless = flip_header_bits(tmp_path, metric, labelled, stride=23)
    assert refused > harmless > 0


def test_a_checkpoint_that_does_not_fit_is_refused(path):
    for other, cause in [
        (ca.ConvexSet(cp.Variable((2, 2))), r"shape \(4,\), but `K` has shape \(2, 2\)"),
        (ca.ConvexSet(x, [x >= 5]), "outside `K`"),
    ]:
        with pytest.raises(ValueError, match=cause):
            ca.AdaGrad.load(path, other)
    with pytest.raises(ValueError, match="saved without"):
        ca.AdaGrad.load(path, K, cp.norm1(x))
    ca.AdaGrad(K, 0.5, regularizer=cp.norm1(x)).save(path)
    with pytest.raises(ValueError, match=r"`regularizer`.*Pass it again"):
        ca.AdaGrad.load(path, K)
    np.savez(newer := path.with_suffix(".npz"), cvx_adagrad_format=3)
    with pytest.raises(ValueError, match="newer format version 3"):
        ca.AdaGrad.load(newer, K)


def test_a_kill_during_a_save_leaves_the_previous_checkpoint(path):
    before = path.read_bytes()
    code = """
import os
def die_midway(file, **arrays):
    file.write(b"PK half a file")
    file.flush()
    os._exit(9)
np.savez = die_midway
ca.AdaGrad(K, 1.0).save(sys.argv[1])
"""
    assert in_new_process(code, path, check=False).returncode == 9
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda o: pickle.loads(pickle.dumps(o))]
)
@pytest.mark.parametrize("solver", [None, "CLARABEL"])
@pytest.mark.parametrize(
    "make",
    [
        lambda S: ca.AdaGrad(S, 0.5, "full"),
        lambda S: ca.AdaGrad(S, 0.5, regularizer=0.1 * cp.norm1(x) + cp.sum_squares(x)),
        lambda S: ca.OnlineNewtonStep(S, 0.5),
    ],
)
def test_a_copy_of_a_used_learner_goes_its_own_way(clone, solver, make):
    S = ca.ConvexSet(x, [cp.norm(x) <= cp.Parameter(value=0.6), cp.sum(x) == 0.5], solver)
    opt = make(S)
    play(opt, G[:4])
    twin = clone(opt)
    assert_allclose(clone(S).project(G[0]), S.project(G[0]), atol=1e-5 if solver else 1e-9)
    assert_allclose(play(twin, G[4:]), play(opt, G[4:]), atol=1e-5 if solver else 1e-9)


def test_a_deep_copy_has_parameters_of_its_own():
    cap = cp.Parameter(value=1.0)
    original = ca.ConvexSet(x, [x <= cap])
    original.project(G[0])
    twin, twin_cap = copy.deepcopy((original, cap))
    twin_cap.value, cap.value = 2.0, 3.0
    assert (twin.project(np.full(4, 9))[0], original.project(np.full(4, 9))[0]) == (2, 3)


@pytest.mark.parametrize("solver", [None, "CLARABEL"])
def test_a_pickled_set_works_in_a_new_process(tmp_path, solver):
    """Both processes number their CVXPY objects from the same start."""
    dump = f"""
v = cp.Variable(2)
S = ca.ConvexSet(v, [v <= 1], {solver!r})
S.project([3, 3])
pickle.dump(S, open(sys.argv[1], "wb"))
"""
    in_new_process(dump, tmp_path / "set")
    load = "print(*pickle.load(open(sys.argv[1], 'rb')).project([5, -1]))"
    got = np.array(in_new_process(load, tmp_path / "set").stdout.split(), float)
    assert_allclose(got, [1, -1], atol=1e-7)


@pytest.mark.parametrize("solver", [None, "CLARABEL"])
@pytest.mark.parametrize("limit", [cp.norm(x) <= 0.7, cp.tv(x) <= 0.5, x[0] <= x[1]], ids=str)
def test_threads_that_share_a_set_do_not_disturb_each_other(solver, limit):
    def task(seed, shared=None):
        S = shared or ca.ConvexSet(x, [x >= 0, cp.sum(x) == 1, limit], solver)
        stream = np.random.default_rng(seed).normal(size=(15, 4))
        return play(ca.AdaGrad(S, 0.5, "full", 1.0), stream), [S.project(g) for g in stream]

    S = ca.ConvexSet(x, [x >= 0, cp.sum(x) == 1, limit], solver)
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(task, range(4), [S] * 4))
    assert_allclose(together, [task(seed) for seed in range(4)], atol=1e-5 if solver else 1e-10)
