"""Log-normal shadowing that stays where it is: a user who returns to a place meets the same obstacles."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from ranwatch.core.arrays import Floats

_SIDE = 512
_PIXELS_PER_CORRELATION = 4


@lru_cache(maxsize=4)
def _ground(seed: int) -> Floats:
    """A smooth, tileable field of unit variance, laid out two by two so that look-ups need not wrap."""
    white = np.random.default_rng([seed, 1]).standard_normal((_SIDE, _SIDE))
    frequency = np.hypot(np.fft.fftfreq(_SIDE)[:, None], np.fft.rfftfreq(_SIDE))
    field = np.fft.irfft2(
        np.fft.rfft2(white) * np.exp(-((np.pi * _PIXELS_PER_CORRELATION * frequency) ** 2) / 2)
    )
    return np.tile(field / field.std(), (2, 2)).astype(np.float32).ravel()


class Shadowing:
    """Each site reads one field at its own offset. Half the variance is common to all sites (TR 36.814)."""

    def __init__(
        self, site_of_cell: NDArray[np.intp], sigma_db: float, correlation_m: float, seed: int
    ) -> None:
        self._field = _ground(seed)
        self._pixel_m = correlation_m / _PIXELS_PER_CORRELATION
        self._scale_db = sigma_db / 2**0.5
        shifts = np.random.default_rng([seed, 2]).integers(16, _SIDE - 16, (site_of_cell.max() + 1, 2))
        self._offsets = (shifts @ [2 * _SIDE, 1])[site_of_cell]

    def loss_db(self, points_m: Floats, cells: NDArray[np.intp]) -> Floats:
        """Points (..., users, 2) and cells (users, k) give (..., users, k)."""
        pixels, fractions = np.divmod(points_m / self._pixel_m, 1)
        corner = np.dot(pixels.astype(np.intp) % _SIDE, [2 * _SIDE, 1])[..., None]
        east, north = np.split(fractions.astype(np.float32), 2, axis=-1)

        def sample(index: NDArray[np.intp]) -> Floats:
            near, far = (
                self._field[row:].take(index) * (1 - north) + self._field[row + 1 :].take(index) * north
                for row in (0, 2 * _SIDE)
            )
            return near * (1 - east) + far * east

        return self._scale_db * (sample(corner) + sample(corner + self._offsets[cells]))
