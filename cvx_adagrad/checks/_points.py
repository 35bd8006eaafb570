"""Test points adapted to a set's geometry, and the edge cases where projections go wrong."""

from collections.abc import Callable, Iterator

import numpy as np

from .._arrays import Array, peak
from ..metrics import Metric
from ._numbers import on_grid
from ._reference import Reference

_FARTHEST = 6  # decades beyond the set's size
_CLOSEST = 1e-6  # relative distance from the boundary that is reached whatever `tol` is
_MAX_AXES = 12  # coordinate axes that are tested one by one


class Points:
    """Generates flat test points.

    Those drawn from `families` need a reference solve. The projections of those from `inside` and
    `outside` are known by construction.
    """

    def __init__(self, reference: Reference, rng: np.random.Generator) -> None:
        self._reference, self._rng = reference, rng
        self._centre, self._lengths = reference.centre, reference.lengths
        self._size = len(self._centre)
        self._members: list[Array] = []
        self._mean = self._centre
        self._closest = np.log10(min(_CLOSEST, max(reference.tol, 1e-12)))
        self.families: dict[str, Callable[[], Array]] = {
            "around the set": self.around,
            "far away": self._far,
            "ties": self._ties,
            "zeros": self._zeros,
            "round numbers": self._round,
            "one sign": self._one_sign,
            "one entry of a member changed": self._one_entry,
            "in line with two members": self._in_line,
            "on the bounding box": self._on_box,
            "mixed magnitudes": self._mixed,
            "near the origin or the centre": self._tiny,
            "sorted": self._sorted,
            "along an axis": self._axis,
            "far away, with close entries": self._shifted,
        }

    def special_points(self) -> list[tuple[str, Array]]:
        """Particular points that random sampling would miss, each with the name of its family."""
        ones, length = np.ones(self._size), self._lengths[0]
        farthest = 10.0**_FARTHEST * length
        return [
            ("the origin", np.zeros(self._size)),
            ("the centre", self._denoised(self._centre)),
            *(("ties", value * ones) for value in (1, -1, length, -length)),
            *(("far away", self._centre + side * farthest * ones) for side in (1, -1)),
            ("far away", self._centre + farthest * self._direction()),
            ("near the origin or the centre", 1e-9 * length * self._direction()),
        ]

    def on_axes(self) -> Iterator[tuple[str, Array]]:
        """Points at and beyond the bounds along each axis, to catch faults in a single entry."""
        for entry in self._rng.permutation(self._size)[:_MAX_AXES]:
            axis = np.arange(self._size) == entry
            for side, bounds in ((-1, self._reference.lower), (1, self._reference.upper)):
                yield "along an axis", self._centre + side * 2 * self._length() * axis
                if np.isfinite(bounds[entry]) and bounds[entry]:
                    yield "on the bounding box", self._denoised(np.where(axis, bounds, 0.0))

    def remember(self, member: Array) -> None:
        """Keep a verified member, unless it is far out in an unbounded set."""
        if peak(member - self._centre) <= 10 * max(self._lengths):
            self._members.append(member)
            self._mean = self._mean + (member - self._mean) / len(self._members)

    def inside(self, p: Array) -> tuple[str, Array]:
        """A convex combination of the member p and earlier members, with its family's name."""
        if not self._members:
            return "members", p
        match self._rng.integers(5):
            case 0:
                return "vertices and faces", self._denoised(p)
            case 1:
                share = self._rng.choice([0.5, self._rng.random()])
                return "between two members", self._denoised(p + share * (self._member() - p))
            case 2:
                return "just inside", p + self._log_uniform(self._closest, -1) * (self._mean - p)
            case 3:
                return "deep inside", self._mean + self._log_uniform(-3, 0) * (p - self._mean)
        return "interior", p + self._rng.random() * (self._mean - p)

    def outside(self, p: Array, normal: Array, metric: Metric) -> tuple[str, Array]:
        """A point that a definite metric projects to p: H (y - p) is normal to the set there."""
        ray = normal if metric.singular else metric.solve(normal)
        ray = ray * (self._length() / peak(ray))
        if self._rng.random() < 0.6:
            return "just outside", p + self._log_uniform(self._closest - 0.3, -1) * ray
        return "along a normal", p + self._log_uniform(-1, _FARTHEST) * ray

    def at_threshold(self, p: Array, offset: Array) -> Array:
        """A point at or near a threshold, given that a proximal map takes p + `offset` to p.

        A norm has the same subgradient all along the ray from its centre through p. So the centre
        plus `offset` is where the entries or groups that are nonzero at p first become nonzero.
        """
        share = self._rng.choice([-1, 0, 1, 1]) * self._log_uniform(self._closest, 0)
        anchor = self._anchor()
        return self._denoised(anchor + share * (p - anchor) + offset)

    def chord(self, metric: Metric) -> tuple[Array, Array]:
        """A segment that is likely to cross a kink, as its start and the offset to its end."""
        through = self._anchor() if self._rng.random() < 0.5 else on_grid(self.around(), 2)
        axis = np.arange(self._size) == self._rng.integers(self._size)
        offset = self._sign() * axis if self._rng.random() < 0.6 else self._direction()
        offset = offset * self._log_uniform(0.3, 1.3) * self._length()
        if self._rng.random() < 0.5:  # thresholds shrink as H grows
            offset = metric.solve_anywhere(offset)
        return through - self._rng.random() * offset / 2, offset

    def around(self) -> Array:
        sides = self._reference.upper - self._reference.lower
        spread = sides if self._reference.width and self._rng.random() < 0.5 else self._length()
        return self._centre + self._log_uniform(-1, 1) * spread * self._direction()

    def _far(self) -> Array:
        return self._centre + self._log_uniform(1, _FARTHEST) * self._length() * self._direction()

    def _ties(self) -> Array:
        y = self.around()
        match self._rng.integers(5):
            case 0:  # the two largest
                y[y.argsort()[-2:]] = y.max()
                return y
            case 1:  # magnitudes
                return self._with_ties(y) * self._rng.choice([-1, 1], self._size)
            case 2:  # offsets from the centre
                return self._centre + self._with_ties(y - self._centre)
            case 3:  # one pair of neighbours, often at an end
                entry = self._rng.choice([0, -2, int(self._rng.integers(self._size)) - 1])
                y[entry % self._size] = y[(entry + 1) % self._size]
                return y
        return self._with_ties(y)

    def _shifted(self) -> Array:
        """A point whose projection depends on small differences between large entries."""
        y = self._ties() if self._rng.random() < 0.5 else self.around()
        return y + self._sign() * self._log_uniform(2, _FARTHEST) * self._length()

    def _zeros(self) -> Array:
        y, kept = self.around(), self._rng.random(self._size) < self._rng.random() ** 0.5
        kept[self._rng.integers(self._size)] = False
        return np.where(kept, y, self._anchor())

    def _round(self) -> Array:
        step = 10 ** np.round(np.log10(self._length())) * self._rng.choice([0.1, 0.25, 0.5, 1])
        reach = self._rng.integers(1, 5)
        steps = np.round(self._centre / step) + self._rng.integers(-reach, reach + 1, self._size)
        return self._denoised(step * steps)

    def _one_sign(self) -> Array:
        return self._anchor() + self._sign() * abs(self.around() - self._centre)

    def _one_entry(self) -> Array:
        y, change = self._member().copy(), self._log_uniform(self._closest, 1) * self._length()
        y[self._rng.integers(self._size)] += self._sign() * change
        return y

    def _in_line(self) -> Array:
        """A point on the line through two members, which defeats a test of the equalities alone."""
        p = self._member()
        return p + self._log_uniform(-3, 1) * (p - self._member())

    def _on_box(self) -> Array:
        if not self._reference.width:
            return self._centre + self._log_uniform(-4, 4) * self._length() * self._direction()
        choices = [self._reference.lower, self._reference.upper, self._centre, self.around()]
        picks = self._rng.choice(4, self._size, p=self._rng.dirichlet(np.ones(4)))
        return self._denoised(np.choose(picks, choices))

    def _mixed(self) -> Array:
        scales = 10 ** self._rng.uniform(-6, self._rng.uniform(0, _FARTHEST), self._size)
        return self._anchor() + self._length() * scales * self._direction()

    def _tiny(self) -> Array:
        return self._anchor() + self._log_uniform(-9, -1) * self._length() * self._direction()

    def _sorted(self) -> Array:
        return np.sort(self.around())[:: self._sign()].copy()

    def _axis(self) -> Array:
        axis = np.arange(self._size) == self._rng.integers(self._size)
        return self._anchor() + self._sign() * self._log_uniform(-1, 2) * self._length() * axis

    def _length(self) -> float:
        return self._lengths[int(self._rng.integers(len(self._lengths)))]

    def _direction(self) -> Array:
        direction = self._rng.standard_normal(self._size)
        return direction / peak(direction)

    def _log_uniform(self, low: float, high: float) -> float:
        return 10 ** self._rng.uniform(low, high)

    def _sign(self) -> int:
        return 1 if self._rng.random() < 0.5 else -1

    def _anchor(self) -> Array:
        return self._centre if self._rng.random() < 0.5 else np.zeros(self._size)

    def _member(self) -> Array:
        members = self._members or [self._centre]
        return members[self._rng.integers(len(members))]

    def _with_ties(self, values: Array) -> Array:
        """A vector whose entries are drawn from at most three of `values`."""
        return self._rng.choice(self._rng.choice(values, self._rng.integers(1, 4)), self._size)

    def _denoised(self, y: Array) -> Array:
        """Drop the noise in the last digits, so that a vertex such as (1, 0) is met exactly."""
        return on_grid(y, 14, min(self._lengths))
