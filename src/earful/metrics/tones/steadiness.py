"""For how much of the time each part of a spectrum is there. Both ratios of ECMA-418-1 presume a steady sound.

If a band's power is x for a share d of the time and nothing otherwise, then mean(x)² / mean(x²) = d. That quotient
needs two sums only, so it streams.
"""

from functools import lru_cache

import numpy as np

from earful.metrics.levels import weighting_gain
from earful.metrics.tones.bands import HIGHEST_HZ, critical_bandwidth
from earful.support.kernels import Array, kernel

#: A tone or sound is steady if it is there for at least this share of the time.
LEAST_PRESENCE = 1 / 3

_LOWEST_HZ = 20.0
_CELLS_PER_BAND = 8


def band_powers(powers: Array, spacing_hz: float) -> Array:
    """Sum the lines along the last axis into overlapping bands, each of a cell and its two neighbours.

    A tone may thus wander by an eighth of a critical band, and stay in the band of its own cell.
    """
    lines = powers.shape[-1]
    bands = _sum_bands(powers.reshape(-1, lines), _cell_edges(spacing_hz, lines))
    return bands if powers.ndim == 2 else np.asarray(bands[0])


@kernel
def _sum_bands(powers: Array, edges: Array) -> Array:
    """Add the sum of each cell of each row to its own band and to the two beside it."""
    cells = len(edges) - 1
    bands = np.zeros((len(powers), cells))
    for row in range(len(powers)):
        for cell in range(cells):
            lines, total = powers[row, edges[cell] : edges[cell + 1]], 0.0
            for n in range(len(lines)):
                total += lines[n]
            for band in range(max(cell - 1, 0), min(cell + 2, cells)):
                bands[row, band] += total
    return bands


class Presence:
    """From the mean spectrum of a sound, and the mean squares of the `band_powers` of its segments."""

    def __init__(self, power: Array, spacing_hz: float, mean_squares: Array) -> None:
        self._edges_hz, self._a_weights = _cells(spacing_hz, len(power))
        self._means = band_powers(power, spacing_hz)
        self._shares = np.divide(self._means**2, mean_squares, np.ones(len(mean_squares)), where=mean_squares > 0)

    def at(self, frequency_hz: float) -> float:
        """The share of the time for which the band about this frequency has its power."""
        return float(self._shares[self._edges_hz.searchsorted(frequency_hz, side="right") - 1])

    @property
    def overall(self) -> float:
        """The mean over all bands, in which each counts by its A-weighted power."""
        weights = self._means * self._a_weights
        total = weights.sum()
        return float((weights * self._shares).sum() / total) if total else 1.0


@lru_cache(maxsize=16)
def _cells(spacing_hz: float, lines: int) -> tuple[Array, Array]:
    """The frequency at which each cell starts, and the A-weighting of a power there."""
    edges_hz = _cell_edges(spacing_hz, lines)[:-1] * spacing_hz
    return edges_hz, weighting_gain("A", edges_hz) ** 2


@lru_cache(maxsize=16)
def _cell_edges(spacing_hz: float, lines: int) -> Array:
    """The first line of each cell, and the line after the last cell."""
    edges_hz = [_LOWEST_HZ]
    while edges_hz[-1] <= HIGHEST_HZ:
        edges_hz.append(edges_hz[-1] + critical_bandwidth(edges_hz[-1]) / _CELLS_PER_BAND)
    return np.unique(np.minimum(np.ceil(np.array(edges_hz) / spacing_hz), lines).astype(np.int64))
