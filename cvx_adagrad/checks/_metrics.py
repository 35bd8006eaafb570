"""Random metrics to test with, over the entries of a point."""

from collections.abc import Callable, Sequence

import numpy as np

from .._arrays import Array, Matrix
from .._space import Space

_SINGULAR_SHARE, _GIVEN_SHARE = 0.3, 0.2  # chances of a singular metric, and of a user's one
_DECADES = {"diagonal": 8, "full": 6}  # log10 of the worst condition number
_SCALE_DECADES = (4, 8)  # range of |log10 of the scale| for a rescaled metric


class Metrics:
    """A seeded source of H: None, weights or matrices, by `kind`. `given` are the user's own.

    If `scale_matters`, as it does to a proximal map, more of them have a scale far from 1.
    """

    def __init__(
        self,
        kind: str | None,
        space: Space,
        singular: bool,
        given: Sequence[Array],
        rng: np.random.Generator,
        scale_matters: bool,
    ) -> None:
        self._case_count = 13 if scale_matters else 10  # see the cases in `_spectrum`
        self._kind, self._complex, self._size = kind, space.complex, space.entries
        self._singular, self._given, self._rng = singular, given, rng

    def several(self) -> list[Array | None]:
        """The metrics for an important point: the identity, the user's, and two random ones."""
        if self._kind is None:
            return [None]
        return [self._from_weights(np.ones(self._size)), *self._given, self.draw(), self.draw()]

    def draw(self) -> Array | None:
        rng = self._rng
        if self._kind is None:
            return None
        if self._given and rng.random() < _GIVEN_SHARE:
            return self._given[int(rng.integers(len(self._given)))]
        rotated = self._kind == "full" and rng.random() < 0.8
        if self._singular and rng.random() < _SINGULAR_SHARE:
            return self._low_rank(rotated)
        spectrum = self._spectrum(_DECADES[self._kind])
        if not rotated:
            return self._from_weights(spectrum)
        noise = self._real_or_complex(lambda: rng.standard_normal((self._size, self._size)))
        return _gram(np.linalg.qr(noise)[0] * np.sqrt(spectrum))

    def _real_or_complex(self, draw: Callable[[], Array]) -> Matrix:
        return draw() + 1j * draw() if self._complex else draw()

    def _spectrum(self, worst: float) -> Array:
        rng, size = self._rng, self._size
        match rng.integers(self._case_count):
            case 0:  # a multiple of the identity, or nearly one
                perturbation = rng.choice([0, 10 ** rng.uniform(-5, -1)])
                return rng.choice([0.5, 1, 3]) * (1 + perturbation * rng.random(size))
            case 1 | 2:  # with ties
                return rng.integers(1, 5, size).astype(float)
            case 3 | 10 | 11 | 12:  # very large or very small
                scale = 10 ** (rng.choice([-1, 1]) * rng.uniform(*_SCALE_DECADES))
                return scale * 10 ** rng.uniform(0, 1, size)
            case 4 | 5:  # ill-conditioned: spread evenly, or in two clusters
                places = rng.permutation(np.linspace(0, 1, size))
                if rng.random() < 0.4:
                    places = (places > rng.random()).astype(float)
                decades = min(worst, rng.uniform(2, worst + 2))
                return 10 ** (decades * (places - rng.random()))
        return 10 ** rng.uniform(-1, 1, size)

    def _low_rank(self, rotated: bool) -> Array:
        rng, size = self._rng, self._size
        rank = int(rng.choice([1, size - 1, int(rng.integers(1, size))])) if size > 1 else 0
        if not rotated:
            return self._from_weights(self._spectrum(4) * (rng.permutation(size) < rank))
        # Integers make the product exact, so that it is singular in fact and not just nearly.
        integers = [-3.0, -2.0, -1.0, 1.0, 2.0, 3.0]
        return _gram(self._real_or_complex(lambda: rng.choice(integers, (size, rank))))

    def _from_weights(self, weights: Array) -> Array:
        return np.diag(weights) if self._kind == "full" else weights


def _gram(factor: Matrix) -> Matrix:
    """factor @ factor', made exactly Hermitian."""
    product = factor @ factor.conj().T
    return (product + product.conj().T) / 2
