"""Runs of AdaGrad and its variants in 160-digit arithmetic, with no solver library.

    python tests/learners/oracle.py

writes data/trajectories.json and data/variants.json. A singular metric H is replaced by
H + 1e-40 I, whose projection tends to the minimiser nearest y.
"""

import itertools
import json
from pathlib import Path

import mpmath as mp
import numpy as np

ROUNDS, SIZE, ETA = 16, 5, 0.4
VARIANTS = [
    {"metric": "diagonal", "decay": 0.8},
    {"metric": "diagonal", "decay": 0.8, "eps": 0.0},
    {"metric": "full", "decay": 0.8},
    {"metric": "diagonal", "update": "dual"},
    {"metric": "diagonal", "update": "dual", "eps": 0.0},
    {"metric": "full", "update": "dual"},
    {"metric": "sketch", "rank": 3},
    {"metric": "sketch", "rank": 1},
    {"metric": "sketch", "rank": 3, "update": "dual"},
    {"metric": "sketch", "rank": 3, "decay": 0.8},
    {"metric": "diagonal", "eta": "auto"},
    {"metric": "diagonal", "eta": "auto", "decay": 0.8},
    {"metric": "full", "eta": "auto"},
    {"metric": "sketch", "rank": 3, "eta": "auto", "update": "dual"},
]


def tiny(digits):
    return mp.mpf(10) ** -digits


def nnls(E, f):
    """Lawson and Hanson's method for min |E u - f| over u >= 0."""
    u, free = mp.zeros(E.cols, 1), []
    while True:
        w = E.T * (f - E * u)
        j = max((j for j in range(E.cols) if j not in free), key=lambda j: w[j], default=None)
        if j is None or w[j] < tiny(90):
            return u
        free.append(j)
        while True:
            B = mp.matrix([[E[i, k] for k in free] for i in range(E.rows)])
            z = mp.lu_solve(B.T * B, B.T * f)
            if min(z) > 0:
                break
            step = min(u[k] / (u[k] - z[i]) for i, k in enumerate(free) if z[i] <= 0)
            for i, k in enumerate(free):
                u[k] += step * (z[i] - u[k])
                if u[k] < tiny(110):
                    u[k] = 0
            free = [k for k in free if u[k] > 0]
        for i, k in enumerate(free):
            u[k] = z[i]


def rows(spec):
    """The polyhedron as A x <= b."""
    eye, kind = np.eye(SIZE), spec["kind"]
    if kind == "box":
        return np.vstack([eye, -eye]), np.r_[spec["upper"], -np.array(spec["lower"])]
    if kind == "l1_ball":
        signs = np.array(list(itertools.product((1.0, -1.0), repeat=SIZE)))
        return signs, np.full(len(signs), spec["radius"])
    E, f = np.reshape(spec["A_eq"], (-1, SIZE)), np.array(spec["b_eq"])
    return np.vstack([spec["A_ub"], E, -E]), np.r_[spec["b_ub"], f, -f]


def project(spec, y, Q, s):
    """Minimise (x - y)' Q diag(s) Q' (x - y) over the set."""
    if spec["kind"] == "ball":
        centre, radius = mp.matrix(spec["center"]), spec["radius"]
        v = Q.T * (y - centre)
        if mp.norm(v) <= radius:
            return y

        def at(shift):
            return mp.matrix([s[i] * v[i] / (s[i] + shift) for i in range(SIZE)])

        low, high = tiny(120), 1 / tiny(30)
        for _ in range(400):
            middle = mp.sqrt(low * high)
            low, high = (middle, high) if mp.norm(at(middle)) > radius else (low, middle)
        return centre + Q * at(high)
    A, b = (mp.matrix(a.tolist()) for a in rows(spec))
    W = Q * mp.diag([1 / mp.sqrt(v) for v in s])
    G, h = -A * W, A * y - b  # a least-distance problem: min |u| over G u >= h
    E = mp.matrix([[G[j, i] for j in range(G.rows)] for i in range(SIZE)] + [list(h)])
    f = mp.matrix([0] * SIZE + [1])
    r = E * nnls(E, f) - f
    x = y + W * mp.matrix([-r[i] / r[SIZE] for i in range(SIZE)])
    assert max(A * x - b) < tiny(30)
    return x


def metrics(gradients, metric, eps, decay, rank):
    """Each round's H, as its eigenvectors and eigenvalues."""
    G, shed = mp.zeros(SIZE), 0
    for g in gradients:
        G, shed = decay * G + g * g.T, decay * shed
        w, Q = (
            ([G[i, i] for i in range(SIZE)], mp.eye(SIZE)) if metric == "diagonal" else mp.eigsy(G)
        )
        if rank:
            least = max(sorted(w)[-rank], 0)
            w, shed = [max(v - least, 0) for v in w], shed + least
            G = Q * mp.diag(w) * Q.T
        squares = [v + shed + mp.mpf(eps) ** 2 for v in w]
        yield Q, [mp.sqrt(v) if v > tiny(110) else 0 for v in squares]


class Adaptive:
    """The rule of docs/learners.md, in the units of the problem."""

    def __init__(self, spec, start, H, decay):
        self.start, self.decay = start, decay
        self.rounds = self.recent = self.outward = self.either = self.path = 0
        self.energy = self.recent_energy = 0
        if mp.norm(start):
            self.reach = tiny(4) * mp.sqrt(squared(H, start) / trace(H))
        else:
            self.reach = tiny(8) * min(map(abs, spec["lower"] + spec["upper"]))

    def eta(self, g, x):
        b, push = self.decay, -(g.T * (x - self.start))[0]
        self.outward, self.either = b * self.outward + push, b * self.either + abs(push)
        self.rounds, self.recent = b * self.rounds + 1, b * self.recent + 1
        self.energy = b * self.energy + mp.norm(g) ** 2
        self.recent_energy = b * self.recent_energy + mp.norm(g) ** 2
        ratio = min(mp.mpf(self.rounds) / self.recent, self.energy / self.recent_energy)
        agreement = max(self.outward / (self.either or 1), 0)
        share = mp.mpf(1) / 3 + 3 * agreement**2 / mp.sqrt(self.recent)
        return share * self.reach * mp.sqrt(ratio)

    def moved(self, H, eta, x, new):
        self.path = min(self.path + squared(H, new - x) / eta**2, 2 * trace(H))
        reach = max(self.reach, mp.sqrt(2 * squared(H, new - self.start) / self.path))
        kept, self.reach = (self.reach / reach) ** 8, reach
        self.recent, self.recent_energy = kept * self.recent, kept * self.recent_energy


def squared(H, v):
    return (v.T * H * v)[0]


def trace(H):
    return sum(H[i, i] for i in range(SIZE))


def trajectory(spec, x0, gradients, metric, eps, eta, update="mirror", decay=1, rank=None):
    start = x = mp.matrix(x0)
    rule, total, points = None, mp.zeros(SIZE, 1), []
    for g, (Q, s) in zip(gradients, metrics(gradients, metric, eps, decay, rank), strict=True):
        H, inverse = Q * mp.diag(s) * Q.T, Q * mp.diag([1 / v if v else 0 for v in s]) * Q.T
        if eta == "auto":
            rule = rule or Adaptive(spec, start, H, decay)
        step = rule.eta(g, x) if rule else eta
        total += step * g
        y = start - inverse * total if update == "dual" else x - step * inverse * g
        x, before = project(spec, y, Q, [v + tiny(40) for v in s]), x
        if rule:
            rule.moved(H, step, before, x)
        points.append([float(mp.nint(v * 10**25) / 10**25) for v in x])
    return points


def sets(rng):
    d = SIZE
    eye, inside, origin = np.eye(d), [1 / 8] * (d - 1) + [1 - (d - 1) / 8], [0.0] * d
    A = rng.integers(-4, 5, (4, d)) / 4

    def polyhedron(A_ub, b_ub, total):
        rest = {"A_eq": [[1.0] * d] * total, "b_eq": [1.0] * total}
        return {"kind": "polyhedron", "A_ub": A_ub.tolist(), "b_ub": list(b_ub), **rest}

    upper = (rng.integers(1, 5, d) / 4).tolist()
    yield "box", {"kind": "box", "lower": [-0.5] * d, "upper": upper}, origin
    yield "simplex", polyhedron(0 - eye, origin, True), inside
    ends = np.r_[origin, np.full(d, 0.625), A @ inside + 0.125].tolist()
    yield "polytope", polyhedron(np.vstack([0 - eye, eye, A]), ends, True), inside
    yield "l1_ball", {"kind": "l1_ball", "radius": 0.75}, origin
    yield "ball", {"kind": "ball", "center": [0.25, *origin[1:]], "radius": 0.5}, origin
    yield "unbounded", polyhedron(A[:3], [0.25] * 3, False), origin


def streams(rng):
    def draw(*shape):
        return np.round(rng.normal(size=shape) + rng.normal(size=shape[-1]) / 2, 3)

    def exact(M):
        return [mp.matrix(g.tolist()) for g in M]

    yield "dense", exact(draw(ROUNDS, SIZE))
    sparse = draw(ROUNDS, SIZE) * (rng.random((ROUNDS, SIZE)) < 0.4) + 0.0
    sparse[[0, 5]], sparse[:, -1], sparse[:8, 0] = 0, 0, 0
    yield "sparse", exact(sparse)
    basis = mp.matrix(draw(SIZE, 2).tolist()) / mp.pi  # rounded to doubles, rank 2 plus noise
    yield "subspace", [basis * c for c in exact(draw(ROUNDS, 2))]
    yield "graded", exact(draw(ROUNDS, SIZE) * rng.permutation(np.geomspace(1e-3, 1e3, SIZE)))


def runs(seed, settings, is_wanted):
    rng = np.random.default_rng(seed)
    for set_name, spec, x0 in sets(rng):
        for stream, gradients in streams(rng):
            for name, options in settings.items():
                if is_wanted(set_name, stream, options):
                    yield {"name": f"{set_name}-{stream}-{name}", "set": spec, **options} | {
                        "x0": x0,
                        "gradients": [[float(v) for v in g] for g in gradients],
                        "iterates": trajectory(spec, x0, gradients, **options),
                    }


def plain_runs():
    pairs = ("diagonal", 0.1), ("diagonal", 0.0), ("full", 0.0), ("full", 0.1)
    settings = {f"{m}-eps{eps}": {"metric": m, "eps": eps, "eta": ETA} for m, eps in pairs}
    return runs(1, settings, lambda name, _, options: name != "unbounded" or options["eps"])


def variant_runs():
    def is_wanted(name, stream, options):
        if options["eta"] == "auto":
            return name in ("box", "simplex", "polytope") and stream in ("dense", "subspace")
        streams = {"box": "graded", "simplex": "sparse", "polytope": "dense", "l1_ball": "sparse"}
        return stream == streams.get(name, "subspace") or (name, stream) == ("ball", "dense")

    named = {"-".join(map(str, itertools.chain(*v.items()))): v for v in VARIANTS}
    return runs(2, {name: {"eps": 0.1, "eta": ETA} | v for name, v in named.items()}, is_wanted)


if __name__ == "__main__":
    mp.mp.dps = 160
    for file, cases in (("variants", variant_runs()), ("trajectories", plain_runs())):
        text = ",\n".join(map(json.dumps, cases))
        (Path(__file__).parents[1] / "data" / f"{file}.json").write_text(f"[\n{text}\n]\n")
