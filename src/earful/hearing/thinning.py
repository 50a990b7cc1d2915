"""Thins out envelopes of which only the lowest bins are wanted, so that their transforms are small."""

import numpy as np

from earful.support.kernels import Array, inline, kernel

f32 = np.float32


@kernel
def thinned(envelopes: Array, least_size: int) -> Array:
    """Halve the rate of periodic envelopes for as long as `least_size` samples or more remain.

    The low-pass 1, 4, 6, 4, 1 has a fourfold zero where a component would fold onto 0 Hz. What folds onto a tenth of
    the remaining rate is 64 dB weaker than what belongs there.
    """
    while envelopes.shape[1] >= 2 * least_size:
        envelopes = _halved(envelopes)
    return envelopes


def thinning_gain(size: int, least_size: int, bins: int) -> Array:
    """The factor by which `thinned` has changed each of the lowest `bins` of an envelope of `size` samples."""
    gain = np.ones(bins)
    while size >= 2 * least_size:
        gain *= 8 * np.cos(np.pi * np.arange(bins) / size) ** 4
        size //= 2
    return gain


@inline
def _halved(envelopes: Array) -> Array:
    """Every second sample after the low-pass. The even and odd samples are parted first, so that it vectorises."""
    lines, size = envelopes.shape
    halved = np.empty((lines, size // 2), f32)
    even, odd = np.empty(size // 2 + 2, f32), np.empty(size // 2 + 2, f32)
    for line in range(lines):
        for n in range(size // 2):
            even[n + 1], odd[n + 1] = envelopes[line, 2 * n], envelopes[line, 2 * n + 1]
        even[0], odd[0], even[-1] = even[-2], odd[-2], even[1]
        for n in range(size // 2):
            halved[line, n] = even[n] + even[n + 2] + f32(4) * (odd[n] + odd[n + 1]) + f32(6) * even[n + 1]
    return halved
