"""Feasible sets of public conic programs, among them ones that Clarabel alone cannot solve."""

import numpy as np
import pytest

from benchmarks import conic

HARD = ["netlib_perold", "netlib_tuff", "sdplib_hinf15", "sdplib_gpp124-1", "cblib_demb761"]
EMPTY = ["empty_lpi_reactor", "empty_lpi_ceria3d", "empty_lpi_klein2", "cblib_isil01"]


@pytest.mark.parametrize("name", HARD + EMPTY)
def test_a_projection_and_three_steps(data, name):
    form, rng = dict(np.load(data / "conic" / f"{name}.npz")), np.random.default_rng(1)
    y, weights = rng.normal(size=len(form["c"])), 10 ** rng.uniform(-1, 1, len(form["c"]))
    outcome, _, points = conic.ours(form, y, weights, rng)
    if name in EMPTY:
        assert outcome == "EmptySetError"
        return
    assert len(points) == 4
    assert all(conic.is_member(form, point) for point in points)
    assert not conic.is_member(form, y)
    # No other member is at an acute angle to the way to y.
    normal = weights * (y - points[0])
    for other in points[1:]:
        assert normal @ (other - points[0]) <= 1e-9 * abs(normal) @ (abs(other) + abs(points[0]))
