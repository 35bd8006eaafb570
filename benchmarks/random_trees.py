"""Random DCP trees over CVXPY's atoms, constraint classes and variable attributes.

Every constraint leaves room around a known centre, so the set is not empty.
"""

from typing import NamedTuple

import cvxpy as cp
import numpy as np


class Tree(NamedTuple):
    variable: cp.Variable
    constraints: list
    centre: np.ndarray
    parameters: list
    atoms: list  # their names


def _square_matrix(rng, v, side=3):
    M = rng.normal(size=(side, side, v.size)) / np.sqrt(v.size)
    return cp.reshape((M + M.transpose(1, 0, 2)).reshape(-1, v.size) @ v, (side, side), order="C")


def _definite(rng, v):
    M = _square_matrix(rng, v)
    return M + (rng.uniform(0.3, 1) - np.linalg.eigvalsh(M.value)[0]) * np.eye(3)


def _oblong(rng, v):
    shape = (7, 5) if rng.random() < 0.2 else (2, 3)
    M = rng.normal(size=(np.prod(shape), v.size)) / np.sqrt(v.size)
    return cp.reshape(M @ v, shape, order="C")


def _positive(rng, v):
    return v + (rng.uniform(0.3, 1.5, v.shape) - v.value)


def _gram(rng, size):
    L = rng.normal(size=(rng.integers(1, size + 2), size))
    return L.T @ L / size


def _perspective(rng, v):
    s = cp.Variable(nonneg=True, value=1.0)
    w = cp.Variable(v.size, value=v.value)
    return cp.perspective(cp.sum_squares(w), s), [w == v, s <= 2]


def _support_function(rng, v):
    w, argument = cp.Variable(v.size), cp.Variable(v.size, value=v.value)
    support = cp.suppfunc(w, [cp.norm(w) <= 1, w >= -0.5])(argument)
    bound = cp.Variable(value=support.value)  # as CVXPY would solve again for each value
    return bound, [argument == v, support <= bound]


AFFINE = {
    "identity": lambda r, v: v,
    "shift": lambda r, v: v - r.normal(size=v.size) / 2,
    "matmul": lambda r, v: r.normal(size=(r.integers(2, 6), v.size)) / np.sqrt(v.size) @ v,
    "multiply": lambda r, v: cp.multiply(r.uniform(0.3, 2, v.size), v),
    "index": lambda r, v: v[r.choice(v.size, max(v.size // 2, 2), replace=False)],
    "cumsum": lambda r, v: cp.cumsum(v) / 2,
    "diff": lambda r, v: cp.hstack([cp.diff(v), v[:1]]),
    "convolve": lambda r, v: cp.convolve(r.normal(size=2), v),
    "kron": lambda r, v: cp.vec(cp.kron([[1.0], [-0.5]], v[:2, None]), order="C"),
    "outer": lambda r, v: cp.sum(cp.outer(v, r.normal(size=2)), axis=1),
    "mean": lambda r, v: cp.concatenate([v[1:] - cp.mean(v), v[:1]]),
    "upper_tri": lambda r, v: cp.vec(cp.upper_tri(_square_matrix(r, v)), order="C"),
    "diag": lambda r, v: cp.diag(_square_matrix(r, v)) + cp.trace(cp.diag(v)) / 3,
    "partial_trace": lambda r, v: cp.partial_trace(_square_matrix(r, v, 4), (2, 2))[0],
}

# Each takes a vector that is affine, or else convex if it is listed as rising.
RISING = {
    "exp": lambda r, v: cp.exp(v - v.value),
    "logistic": lambda r, v: cp.logistic(v),
    "pos": lambda r, v: cp.pos(v),
    "maximum": lambda r, v: cp.maximum(v, v[::-1], r.normal()),
    "cummax": lambda r, v: cp.cummax(v),
    "xexp": lambda r, v: cp.xexp(cp.pos(v - v.value + 0.5)),
    "max": lambda r, v: cp.max(v),
    "sum_largest": lambda r, v: cp.sum_largest(v, 2),
    "log_sum_exp": lambda r, v: cp.log_sum_exp(v),
    "cvar": lambda r, v: cp.cvar(v, 0.4),
    "dotsort": lambda r, v: cp.dotsort(v, r.random(v.size)),
    "norm of pos": lambda r, v: cp.norm(cp.pos(v)),
    "square of pos": lambda r, v: cp.square(cp.pos(v)),
    "log": lambda r, v: -cp.log(_positive(r, -v)),
    "log1p": lambda r, v: -cp.log1p(_positive(r, -v)),
    "sqrt": lambda r, v: -cp.sqrt(_positive(r, -v)),
    "concave power": lambda r, v: -cp.power(_positive(r, -v), r.choice([0.25, 0.6])),
    "negative power": lambda r, v: cp.power(_positive(r, -v), r.choice([-0.5, -2])),
    "inv_pos": lambda r, v: cp.inv_pos(_positive(r, -v)),
    "minimum": lambda r, v: -cp.minimum(-v, 0.3),
    "min": lambda r, v: -cp.min(-v),
    "sum_smallest": lambda r, v: -cp.sum_smallest(-v, 2),
    "geo_mean": lambda r, v: -cp.geo_mean(_positive(r, -v)),
    "harmonic_mean": lambda r, v: -cp.harmonic_mean(_positive(r, -v)),
    "inv_prod": lambda r, v: cp.inv_prod(_positive(r, -v[:2])),
    "concave pnorm": lambda r, v: -cp.pnorm(_positive(r, -v), 0.5),
}
CONVEX = {
    "abs": lambda r, v: cp.abs(v),
    "neg": lambda r, v: cp.neg(v),
    "scalene": lambda r, v: cp.scalene(v, 2, 0.5),
    "square": lambda r, v: cp.square(v),
    "power": lambda r, v: cp.power(cp.abs(v), r.choice([1.5, 3, 4])),
    "huber": lambda r, v: cp.huber(v, 0.4),
    "entr": lambda r, v: -cp.entr(_positive(r, v)),
    "kl_div": lambda r, v: cp.kl_div(_positive(r, v), _positive(r, v[::-1])),
    "rel_entr": lambda r, v: cp.rel_entr(_positive(r, v), r.uniform(0.3, 2, v.size)),
    "norm1": lambda r, v: cp.norm1(v),
    "norm2": lambda r, v: cp.norm(v),
    "norm_inf": lambda r, v: cp.norm_inf(v),
    "pnorm": lambda r, v: cp.pnorm(v, r.choice([1.5, 3])),
    "sum_squares": lambda r, v: cp.sum_squares(v),
    "quad_form": lambda r, v: cp.quad_form(v, cp.psd_wrap(_gram(r, v.size))),
    "quad_over_lin": lambda r, v: cp.quad_over_lin(v[1:], _positive(r, v[0])),
    "tv": lambda r, v: cp.tv(v),
    "ptp": lambda r, v: cp.ptp(v),
    "std": lambda r, v: cp.std(v),
    "var": lambda r, v: cp.var(v),
    "mixed_norm": lambda r, v: cp.mixed_norm(_oblong(r, v), 2, 1),
    "normNuc": lambda r, v: cp.normNuc(_oblong(r, v)),
    "sigma_max": lambda r, v: cp.sigma_max(_oblong(r, v)),
    "lambda_max": lambda r, v: cp.lambda_max(_square_matrix(r, v)),
    "lambda_min": lambda r, v: -cp.lambda_min(_square_matrix(r, v)),
    "lambda_sum_largest": lambda r, v: cp.lambda_sum_largest(_square_matrix(r, v), 2),
    "lambda_sum_smallest": lambda r, v: -cp.lambda_sum_smallest(_square_matrix(r, v), 2),
    "log_det": lambda r, v: -cp.log_det(_definite(r, v)),
    "tr_inv": lambda r, v: cp.tr_inv(_definite(r, v)),
    "matrix_frac": lambda r, v: cp.matrix_frac(r.normal(size=3), _definite(r, v)),
    "perspective": _perspective,
    "suppfunc": _support_function,
}


def _power_cone(rng, v):
    w = _positive(rng, cp.hstack([v[0], v[1], v[0] - v[1]]))
    return cp.PowConeND(w, v[-1] - v[-1].value + 0.2, np.array([0.2, 0.3, 0.5]))


CONES = {
    "rows": lambda r, v: v <= v.value + r.uniform(0.05, 1, v.size),
    "equality": lambda r, v: v[0] + v[1] / 2 == (v[0] + v[1] / 2).value,
    "SOC": lambda r, v: cp.SOC(_positive(r, v[0]) + np.linalg.norm(v.value[1:]), v[1:]),
    "PSD": lambda r, v: _definite(r, v) >> 0,
    "ExpCone": lambda r, v: cp.ExpCone(
        v[0] - v[0].value, _positive(r, v[1]), _positive(r, v[-1]) + 1.5
    ),
    "PowCone3D": lambda r, v: cp.PowCone3D(
        _positive(r, v[0]), _positive(r, v[1]), v[-1] - v[-1].value + 0.2, 0.3
    ),
    "PowConeND": _power_cone,
}
ATTRIBUTES = (
    *["plain"] * 6, "matrix", "nonneg", "nonpos", "bounds", "symmetric", "PSD", "NSD", "diag",
    "sparsity",
)  # fmt: skip


def variable_with(attribute, size, units=1.0, offset=0.0):
    """A variable of this kind, for x = offset + units * (that of the plain call)."""
    if attribute in ("symmetric", "PSD", "NSD", "diag"):
        return cp.Variable((3, 3), **{attribute: True})
    if attribute == "sparsity":
        return cp.Variable((2, 3), sparsity=([0, 0, 1, 1], [0, 2, 1, 2]))
    if attribute == "bounds":
        return cp.Variable(size, bounds=[offset + side * units * np.ones(size) for side in (-2, 2)])
    if attribute in ("nonneg", "nonpos"):
        return cp.Variable(size, **{attribute: True})
    return cp.Variable((2, 3) if attribute == "matrix" else size)


def _centre(rng, attribute, shape):
    c = rng.uniform(-1, 1, shape)
    if attribute in ("PSD", "NSD"):
        c = c @ c.T / 2 + 0.3 * np.eye(3)
    c = {"nonneg": abs(c) + 0.1, "nonpos": -abs(c) - 0.1, "NSD": -c}.get(attribute, c)
    if attribute in ("symmetric", "diag"):
        return (c + c.T) / 2 if attribute == "symmetric" else np.diag(c[0])
    return c * [[1, 0, 1], [0, 1, 1]] if attribute == "sparsity" else c


class _Grower:
    def __init__(self, rng, x):
        self.rng, self.x, self.atoms, self.further, self.parameters = rng, x, [], [], []

    def pick(self, table, v):
        name = str(self.rng.choice(list(table)))
        self.atoms.append(name)
        result = table[name](self.rng, v)
        if isinstance(result, tuple):
            self.further += result[1]
            return result[0]
        return result

    def affine(self, share=0.1):
        v = cp.vec(self.x, order="C")
        for _ in range(self.rng.integers(1, 3)):
            v = self.pick(AFFINE, v)
        return v + self.constant(np.zeros(v.size), share)

    def convex(self, depth):
        rng = self.rng
        if not depth:
            return self.pick(CONVEX if rng.random() < 0.6 else RISING, self.affine())
        inner = self.convex(depth - 1)
        if inner.size < 2:
            inner = cp.hstack([inner, cp.sum(self.convex(0))])
        return self.pick(RISING, inner / max(abs(inner.value).max(), 1))

    def constant(self, value, share):
        """The value itself, or this often a parameter that holds it."""
        if self.rng.random() >= share:
            return value
        self.parameters.append(cp.Parameter(np.shape(value), value=value))
        return self.parameters[-1]

    def constraint(self):
        rng = self.rng
        if rng.random() < 0.25:
            return self.pick(CONES, self.affine(share=0))  # moved equalities might conflict
        f = self.convex(int(rng.random() < 0.3))
        f = cp.sum(f) if rng.random() < 0.7 else f
        room = rng.uniform(0.1, 1) * np.maximum(abs(f.value), 0.3)
        return f <= self.constant(f.value + room, 0.15)


def random_tree(rng, attribute):
    """Constraints on a plain stand-in for the variable, to be substituted by the caller."""
    x = cp.Variable(variable_with(attribute, int(rng.integers(3, 8))).shape)
    x.value = centre = _centre(rng, attribute, x.shape)
    grower = _Grower(rng, x)
    constraints = [grower.constraint() for _ in range(rng.integers(1, 4))]
    if rng.random() < 0.5:
        norm = cp.norm(cp.vec(x - centre, order="C"), [1, 2, np.inf][rng.integers(3)])
        constraints.append(norm <= rng.uniform(0.5, 3))
    return Tree(x, constraints + grower.further, centre, grower.parameters, grower.atoms)
