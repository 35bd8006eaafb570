"""Runs of the soak benchmark that are hard to get right."""

import numpy as np

from benchmarks.soak import draw


def test_ties_along_a_flat_boundary_do_not_depend_on_rounding():
    points = []
    for roundings in range(10):
        opt, G, violation, _ = draw(1241)  # a Huber limit on a box, in a singular full metric
        for g in G[:8]:
            opt.step(g * (1 + roundings * 1e-15))  # with eps = 0, the scale changes nothing
        assert violation(opt.x) < 1e-10
        points.append(opt.x)
    assert np.ptp(points, axis=0).max() < 1e-8
