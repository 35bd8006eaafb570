"""Whole runs against ones computed in 160-digit arithmetic."""

import json
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest

import cvx_adagrad as ca

RUNS = json.loads((Path(__file__).parent / "data" / "trajectories.json").read_text())
every_run = pytest.mark.parametrize("run", RUNS, ids=[run["name"] for run in RUNS])


def declare(run):
    x = cp.Variable(len(run["x0"]))
    spec = {key: np.array(value) for key, value in run["set"].items()}
    match run["set"]["kind"]:
        case "box":
            constraints = [x >= spec["lower"], x <= spec["upper"]]
        case "l1_ball":
            constraints = [cp.norm1(x) <= spec["radius"]]
        case "ball":
            constraints = [cp.norm(x - spec["center"]) <= spec["radius"]]
        case "polyhedron":
            constraints = [spec["A_ub"] @ x <= spec["b_ub"]]
            if spec.get("A_eq", np.empty(0)).size:
                constraints.append(spec["A_eq"] @ x == spec["b_eq"])
    return ca.ConvexSet(x, constraints)


def error(K, run, scale):
    opt = ca.AdaGrad(K, run["eta"], run["metric"], run["eps"] * scale, run["x0"])
    iterates = [opt.step(np.array(g) * scale) for g in run["gradients"]]
    return abs(np.array(iterates) - run["iterates"]).max()


@every_run
@pytest.mark.parametrize("scale", [1, 1e-100, 3e-9, 7e11, 1e100])
def test_run_matches_in_any_units(run, scale):
    assert error(declare(run), run, scale) <= 1e-8


@every_run
def test_run_matches_on_the_general_route(run):
    K = declare(run)
    K.geometry.methods.clear()
    assert error(K, run, 1) <= 1e-8
