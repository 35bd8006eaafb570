"""The two loops a user would write without this library, for benchmarks.

Both take a vector variable, have the learner's ``step(g)`` and ``x``, and need eps > 0.
"""

import contextlib

import clarabel
import cvxpy as cp
import daqp
import numpy as np
import scipy.sparse as sp


class _Loop:
    def __init__(self, variable, constraints, eta, metric, eps, x0):
        d = variable.size
        self.eta, self.full, self.x = eta, metric == "full", np.array(x0, float)
        self.gram = eps**2 * (np.eye(d) if self.full else np.ones(d))
        self.compile(variable, constraints)

    def step(self, g):
        if self.full:
            self.gram += np.outer(g, g)
            w, V = np.linalg.eigh(self.gram)
            s = np.sqrt(w)
            self.x = self.project(self.x - self.eta * V @ (g @ V / s), s, V)
        else:
            self.gram += g * g
            s = np.sqrt(self.gram)
            self.x = self.project(self.x - self.eta * g / s, s, None)
        return self.x


class Recipe(_Loop):
    """One DPP problem, re-solved with ``problem.solve()`` at CVXPY's defaults."""

    def compile(self, v, constraints):
        self.v, self.target = v, cp.Parameter(v.size)
        self.root = cp.Parameter((v.size, v.size) if self.full else v.size)
        scaled = self.root @ v if self.full else cp.multiply(self.root, v)
        self.problem = cp.Problem(cp.Minimize(cp.sum_squares(scaled - self.target)), constraints)

    def project(self, y, s, V):
        root = (V * np.sqrt(s)).T if self.full else np.sqrt(s)
        self.root.value, self.target.value = root, root @ y if self.full else root * y
        with contextlib.suppress(cp.SolverError):  # it then keeps its last point
            self.problem.solve()
        return self.v.value


class Expert(_Loop):
    """No CVXPY in the loop: warm DAQP on plain polyhedra, in-place Clarabel on the rest."""

    def compile(self, v, constraints):
        d = v.size
        problem = cp.Problem(cp.Minimize(np.arange(1, d + 1) @ v), constraints)
        data = problem.get_problem_data(cp.CLARABEL)[0]
        A, b, dims = sp.csc_matrix(data["A"]), data["b"], data["dims"]
        self.n, self.at, self.solver = A.shape[1], np.flatnonzero(data["c"]), None
        self.plain = self.n == d and dims.zero + dims.nonneg == len(b)
        if self.plain:
            A, equal = A.toarray(), np.arange(len(b)) < dims.zero
            bound = ((A != 0).sum(1) == 1) & ~equal
            lower, upper = np.full(d, -1e30), np.full(d, 1e30)
            for i, j in np.argwhere(A * bound[:, None]):
                (upper if A[i, j] > 0 else lower)[j] = b[i] / A[i, j]
            self.rows = (
                np.ascontiguousarray(A[~bound]),
                np.r_[upper, b[~bound]],
                np.r_[lower, np.where(equal, b, -1e30)[~bound]],
                np.r_[np.zeros(d), 5 * equal[~bound]].astype(np.intc),
            )
            self.H = np.zeros((d, d))
            return
        self.cones = [
            clarabel.ZeroConeT(dims.zero),
            clarabel.NonnegativeConeT(dims.nonneg),
            *map(clarabel.SecondOrderConeT, dims.soc),
            *map(clarabel.PSDTriangleConeT, dims.psd),
            *[clarabel.ExponentialConeT() for _ in range(dims.exp)],
            *map(clarabel.PowerConeT, dims.p3d),
        ]
        self.A, self.b = A, b
        self.j, self.i = np.tril_indices(d) if self.full else (np.arange(d), np.arange(d))

    def project(self, y, s, V):
        s = s / s.max()
        H = (V * s) @ V.T if self.full else None
        f = -(H @ y if self.full else s * y)
        return (
            self._daqp(H, s, f)
            if self.plain
            else self._clarabel(H[self.i, self.j] if self.full else s, f)
        )

    def _daqp(self, H, s, f):
        if H is None:
            H = self.H
            np.fill_diagonal(H, s)
        if self.solver is None:
            self.solver = daqp.Model()
            self.solver.settings = {"primal_tol": 1e-11, "iter_limit": 100_000}
            self.solver.setup(H, f, *self.rows)
        else:
            self.solver.update(H=H, f=f)
        return np.array(self.solver.solve()[0])

    def _clarabel(self, values, f):
        q = np.zeros(self.n)
        q[self.at] = f
        if self.solver is None:
            settings = clarabel.DefaultSettings()
            settings.verbose = settings.presolve_enable = settings.chordal_decomposition_enable = (
                False
            )
            P = sp.csc_matrix((values, (self.at[self.i], self.at[self.j])), shape=(self.n, self.n))
            self.solver = clarabel.DefaultSolver(P, q, self.A, self.b, self.cones, settings)
        else:
            self.solver.update(P=values, q=q)
        return np.array(self.solver.solve().x)[self.at]
