"""What every projection must satisfy, on every family of sets."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import cvx_adagrad as ca
from benchmarks.known_answers import BOUNDED, FAMILIES
from cvx_adagrad.sets import exact


class Draw:
    """A set with a known member, a metric as a matrix, and points around the set."""

    def __init__(self, name, kind, singular, seed):
        self._label, self.rng = (name, kind, singular, seed), np.random.default_rng(seed)
        self.case = FAMILIES[name](self.rng, 1)
        self.K, n = self.fresh_set(), self.case.p.size
        spectrum = 10 ** self.rng.uniform(-3, 0, n)
        if singular and name in BOUNDED:
            spectrum[1:] *= self.rng.random(n - 1) < 0.5
        U = np.eye(n) if kind == "diagonal" else np.linalg.qr(self.rng.normal(size=(n, n)))[0]
        self.H = (U * spectrum) @ U.T

    def fresh_set(self):
        return ca.ConvexSet(self.case.x, self.case.constraints)

    def point(self):
        return self.case.p + self.rng.normal(size=self.K.shape) * 10 ** self.rng.uniform(-2, 1)

    def project(self, y):
        return self.K.project(y, self.H)

    def inner(self, a, b):
        return a.ravel() @ self.H @ b.ravel()

    def __repr__(self):
        return f"Draw{self._label}"


kinds, seeds = st.sampled_from(["diagonal", "full"]), st.integers(0, 2**32)
draws = st.builds(Draw, st.sampled_from(sorted(FAMILIES)), kinds, st.booleans(), seeds)
often = settings(max_examples=100)


@often
@given(draws)
def test_the_projection_is_feasible(draw):
    x = draw.project(draw.point())
    draw.case.x.project_and_assign(x)
    assert abs(draw.case.x.value - x).max() <= 1e-10
    constraints = map(exact, draw.case.constraints)
    with np.errstate(invalid="ignore"):  # CVXPY's, at the apex of a cone
        # CVXPY measures the violation of exponential and power cones by a rough solve.
        violations = [np.max(c.violation()) for c in constraints if len(c.args) < 3]
    assert max(violations, default=0) <= 1e-9
    assert draw.fresh_set().contains(x)


@often
@given(draws)
def test_projecting_twice_changes_nothing(draw):
    x = draw.project(draw.point())
    assert abs(draw.project(x) - x).max() <= 1e-10


@often
@given(draws)
def test_no_member_is_downhill(draw):
    y = draw.point()
    x = draw.project(y)
    for member in (draw.case.p, draw.K.project(draw.point()), draw.K.project(y)):
        assert draw.inner(y - x, member - x) <= 1e-10


@often
@given(draws)
def test_projection_shrinks_distances_in_its_metric(draw):
    a, b = draw.point(), draw.point()
    moved = draw.project(a) - draw.project(b)
    assert draw.inner(moved, moved) <= draw.inner(moved, a - b) + 1e-10


@often
@given(draws)
def test_a_used_set_answers_like_a_fresh_one(draw):
    for _ in range(3):
        y = draw.point()
        x = draw.project(y)
    assert abs(x - draw.fresh_set().project(y, draw.H)).max() <= 1e-8
