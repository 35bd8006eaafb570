"""Whole runs against ones that oracle.py computed in 160-digit arithmetic."""

import json
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest

import cvx_adagrad as ca
from cvx_adagrad.metrics import Spectral
from cvx_adagrad.projection import _low_rank

PLAIN, VARIANTS = (
    json.loads((Path(__file__).parents[1] / "data" / f"{name}.json").read_text())
    for name in ("trajectories", "variants")
)
SKETCHES = [run for run in VARIANTS if "rank" in run]
every_run = pytest.mark.parametrize("run", PLAIN + VARIANTS, ids=lambda run: run["name"])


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
    """Beside 1, or beside the distance travelled if that is less."""
    options = {name: run[name] for name in ("update", "decay", "rank") if name in run}
    opt = ca.AdaGrad(K, run["eta"], run["metric"], run["eps"] * scale, run["x0"], **options)
    iterates = [opt.step(np.array(g) * scale) for g in run["gradients"]]
    travelled = abs(np.subtract(run["iterates"], run["x0"])).max()
    return abs(np.array(iterates) - run["iterates"]).max() / min(travelled, 1)


@every_run
@pytest.mark.parametrize("scale", [1, 1e-100, 3e-9, 7e11, 1e100])
def test_run_matches_in_any_units(run, scale):
    assert error(declare(run), run, scale) <= 1e-8


@every_run
def test_run_matches_on_the_general_route(run):
    K = declare(run)
    K._geometry.methods.clear()
    assert error(K, run, 1) <= 1e-8


@pytest.mark.parametrize("run", SKETCHES, ids=lambda run: run["name"])
def test_a_sketch_matches_without_its_matrix(run, monkeypatch):
    monkeypatch.setattr(_low_rank, "_LEAST_SIZE", 0)
    monkeypatch.setattr(_low_rank, "_LEAST_RATIO", 0)
    monkeypatch.delattr(Spectral, "array")
    assert error(declare(run), run, 1) <= 1e-8
