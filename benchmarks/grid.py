"""The sets of the speed benchmark. Each holds the uniform point, and lets x move by about 1 / d."""

import cvxpy as cp
import numpy as np


def box(x, rng):
    return [x >= 0, x <= 2 / x.size]


def simplex(x, rng):
    return [x >= 0, cp.sum(x) == 1]


def l1_ball(x, rng):
    return [cp.norm1(x) <= 1]


def ball(x, rng):
    return [cp.norm(x) <= x.size**-0.5]


def polytope(x, rng):
    d = x.size
    A = rng.normal(size=(d // 5, d))
    return [*simplex(x, rng), x <= 4 / d, A @ x <= A.mean(axis=1) + 0.3 / np.sqrt(d)]


def risk(x, rng):
    L = rng.normal(size=(x.size, x.size))
    return [*simplex(x, rng), cp.norm(L @ x) <= 1.05 * np.linalg.norm(L.mean(axis=1))]


def entropy(x, rng):
    return [*simplex(x, rng), cp.sum(cp.entr(x)) >= np.log(x.size) - 0.3]


SETS = {make.__name__: make for make in (box, simplex, l1_ball, ball, polytope, risk, entropy)}


def gradients(rng, rounds, d):
    """Noise around a drift, with scales spread over a factor of 10."""
    return (rng.normal(size=(rounds, d)) + 0.2 * rng.normal(size=d)) * 10 ** rng.uniform(-1, 0, d)


def step_size(d):
    """After the warm-up, a step moves each entry by about a fifth of 1 / d."""
    return 0.2 * np.sqrt(warm_up(d) + 100) / d


def warm_up(d):
    return d + 10
