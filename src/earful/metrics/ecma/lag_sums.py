"""The sums Σ y[n]·y[n+m] of many blocks, at a range of lags m: term by term for few lags, by transforms for many.

Blocks overlap by three of their four hops, so both ways work on hops and share them among the blocks. Both take:

hops
    (hops, points). Each block is four consecutive rows.
first_hops
    (bands, blocks): the first of those rows, or -1 for a block that is not wanted. Rows rise with band and block.
lags
    (bands, 2): each band's first lag, and the one after its last.
sums
    (bands, blocks, lags), which they write. A band's first lag comes first.
"""

import numpy as np
import scipy.fft

from earful.metrics.ecma.ear import HOPS
from earful.metrics.ecma.half_bins import half_bin_spectra, twist
from earful.support.kernels import Array, inline, kernel, scratch

# The direct sums take this many hops side by side, and a square of this many points and lags at a time.
_LANES, _SQUARE = 32, 8
_PADDING = 2 * _SQUARE

f32 = np.float32


def sum_directly(hops: Array, first_hops: Array, lags: Array, sums: Array) -> None:
    """No term is negative, so each sum is precise however small it is."""
    columns = scratch("columns", (hops.shape[1] + 2 * _PADDING + 1) * _LANES, f32)
    _sum_tiles(hops, first_hops, lags, columns, sums)


def sum_by_transforms(hops: Array, first_hops: Array, lags: Array, sums: Array) -> None:
    """Each hop is transformed once. A hop's worth of lags, a *segment*, is the inverse of products of those spectra."""
    points = hops.shape[1]
    segments = -(-lags[:, 1] // points)
    products = scratch("products", first_hops.shape[1] * int(segments.sum()) * points, np.complex64).reshape(-1, points)
    count = _multiply(half_bin_spectra(hops), first_hops, segments, products)
    _untwist(scipy.fft.ifft(products[:count], overwrite_x=True), twist(points), first_hops, lags, sums)


@kernel
def _sum_tiles(hops: Array, first_hops: Array, lags: Array, columns: Array, sums: Array) -> None:
    """A tile is 32 consecutive hops, which hold up to 29 blocks. It is turned so that each hop is a column.

    The hops are then the vectorised loop, and the hop d later is just d columns to the right.
    """
    points, blocks = hops.shape[1], first_hops.shape[1]
    totals = np.empty((sums.shape[2] + _SQUARE) * _LANES, f32)
    pair_sums = np.zeros(_SQUARE * _LANES + HOPS, f32)
    columns[:] = 0
    for band in range(len(first_hops)):
        first_lag, count, tile = lags[band, 0], lags[band, 1] - lags[band, 0], -_LANES
        for block in range(blocks):
            if first_hops[band, block] < 0:
                continue
            if first_hops[band, block] + HOPS > tile + _LANES:
                tile = first_hops[band, block]
                for lane in range(min(_LANES, len(hops) - tile)):
                    hop, column = hops[tile + lane], columns[_PADDING * _LANES + lane :]
                    for n in range(points):
                        column[n * _LANES] = hop[n]
                for m in range(0, count, _SQUARE):
                    _sum_eight_lags(columns, points, first_lag + m, pair_sums, totals[m * _LANES :])
            column, out = totals[first_hops[band, block] - tile :], sums[band, block]
            for m in range(count):
                out[m] = column[m * _LANES]


@inline
def _sum_eight_lags(columns: Array, points: int, lag: int, pair_sums: Array, totals: Array) -> None:
    """The sums of the block that begins at each column, at eight lags from `lag` on.

    A point and its partner lie in hops that are some distance apart, and a block has 4 − distance such pairs of hops.
    Eight points at eight lags need only 15 partners, so the loop over the columns does 64 products for 23 loads.
    """
    for i in range(_SQUARE * _LANES):
        totals[i] = 0
    for distance in range(lag // points, min(HOPS, (lag + _SQUARE - 2) // points + 2)):
        for i in range(_SQUARE * _LANES):
            pair_sums[i] = 0
        shift = lag - distance * points
        for n in range(max(0, 1 - _SQUARE - shift) // _SQUARE * _SQUARE, min(points, points - shift), _SQUARE):
            own, partner = (_PADDING + n) * _LANES, (_PADDING + n + shift) * _LANES + distance
            for lane in range(_LANES):
                a = _eight_rows(columns, own + lane)
                b = _eight_rows(columns, partner + lane) + _eight_rows(columns, partner + _SQUARE * _LANES + lane)
                for m in range(_SQUARE):
                    early = a[0] * b[m] + a[1] * b[m + 1] + a[2] * b[m + 2] + a[3] * b[m + 3]
                    late = a[4] * b[m + 4] + a[5] * b[m + 5] + a[6] * b[m + 6] + a[7] * b[m + 7]
                    pair_sums[m * _LANES + lane] += early + late
        for pair in range(HOPS - distance):
            for i in range(_SQUARE * _LANES):
                totals[i] += pair_sums[np.uint64(i + pair)]


@inline
def _eight_rows(columns: Array, first: int) -> tuple[float, ...]:
    """Eight consecutive points of a column. Unsigned indices spare the check for negative ones."""
    i, row = np.uint64(first), np.uint64(_LANES)
    j = i + np.uint64(4) * row
    upper = columns[i], columns[i + row], columns[i + row + row], columns[i + row + row + row]
    lower = columns[j], columns[j + row], columns[j + row + row], columns[j + row + row + row]
    return upper + lower


@kernel
def _multiply(spectra: Array, first_hops: Array, segments: Array, products: Array) -> int:
    """List the spectra of each wanted block's segments, and return their number.

    Segment d pairs each hop with the one d later, and with the one after that, whose delay is the factor −i at every
    bin. The last four hops are kept as real and imaginary parts, so that the loop over the bins vectorises well.
    """
    points, count, unpacked = spectra.shape[1], 0, 0
    real, imaginary = np.empty((HOPS, points), f32), np.empty((HOPS, points), f32)
    for band in range(len(first_hops)):
        for block in range(first_hops.shape[1]):
            i = first_hops[band, block]
            if i < 0:
                continue
            for j in range(unpacked, i + HOPS):
                x, y, spectrum = real[j % HOPS], imaginary[j % HOPS], spectra[j]
                for k in range(points):
                    x[k], y[k] = spectrum[k].real, spectrum[k].imag
            unpacked = i + HOPS
            x0, x1, x2, x3 = real[i % HOPS], real[(i + 1) % HOPS], real[(i + 2) % HOPS], real[(i + 3) % HOPS]
            y0, y1 = imaginary[i % HOPS], imaginary[(i + 1) % HOPS]
            y2, y3 = imaginary[(i + 2) % HOPS], imaginary[(i + 3) % HOPS]
            for d in range(3):  # A constant count, so that each turn is compiled on its own.
                out = products[count + min(d, segments[band] - 1)]
                for k in range(points if d < segments[band] else 0):
                    a, b = complex(x0[k], y0[k]), complex(x1[k], y1[k])
                    c, e = complex(x2[k], y2[k]), complex(x3[k], y3[k])
                    near, far = _apart(a, b, c, e, d), _apart(a, b, c, e, d + 1)
                    out[k] = complex(near.real + far.imag, near.imag - far.real)
            count += segments[band]
    return count


@inline
def _apart(a: complex, b: complex, c: complex, e: complex, distance: int) -> complex:
    """The cross-spectrum of a block's four hops with those `distance` later."""
    if distance == 0:
        return a.conjugate() * a + b.conjugate() * b + c.conjugate() * c + e.conjugate() * e
    if distance == 1:
        return a.conjugate() * b + b.conjugate() * c + c.conjugate() * e
    if distance == 2:
        return a.conjugate() * c + b.conjugate() * e
    return a.conjugate() * e


@kernel
def _untwist(segments: Array, factors: Array, first_hops: Array, lags: Array, sums: Array) -> None:
    """Undo the twist of the listed segments, and keep the real part at the wanted lags."""
    points, row = segments.shape[1], 0
    for band in range(len(first_hops)):
        first, end = lags[band, 0], lags[band, 1]
        for block in range(first_hops.shape[1]):
            if first_hops[band, block] < 0:
                continue
            for begin in range(0, end, points):
                low, high = max(first - begin, 0), min(end - begin, points)
                twisted, cosine, sine = segments[row, low:], factors[0, low:], factors[1, low:]
                out = sums[band, block, begin + low - first :]
                for m in range(high - low):
                    out[m] = twisted[m].real * cosine[m] + twisted[m].imag * sine[m]
                row += 1
