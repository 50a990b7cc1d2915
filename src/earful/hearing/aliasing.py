"""Chooses the transforms of hearing channels that hold a few strong lines, by what each size would alias.

A transform of any size gives exact samples of a channel's envelope. Too few samples do harm only where a beat between
two lines, or a harmonic of it, lies near a multiple of the size, and so folds into the modulation band. That band is
narrow for fluctuation strength, so most sizes fold nothing into it. The beats follow from the spectrum, at a small part
of a transform's cost.
"""

import numpy as np

from earful.hearing.excitation import BIN_COUNT, FIRST_WEIGHT, LEAST_SIZE, SIZE
from earful.support.kernels import Array, inline, kernel

# Bins that are counted together. A cell and its two neighbours, ±24 Hz of a 2 s frame, cover the modulation band.
_CELL = 32
# Beats between two cells that both have less than this share of the energy have no harmonics that matter.
_STRONG_SHARE = 0.01
# The power that may fold into the band, relative to the squared mean of the envelope.
_MOST_FOLDED = 2e-4
# The power of the beats between beats, relative to the product of their powers, is about this or less.
_SECOND_ORDER = 0.2
# Harmonic h of a beat of power B has at most this times (B/2)ʰ. That follows from the series of |cos| for equal lines.
_HIGHER_ORDER = 0.4
_HIGHEST_HARMONIC = 6
_MARGIN = 4  # Empty cells past the widest beat, so that every cell has its neighbours.

f32 = np.float32


@kernel
def avoid_aliasing(weights: Array, plan: Array, sizes: Array) -> None:
    """Give each channel of lines in `plan` the smallest size that folds next to nothing, from its least size up.

    A channel keeps its size if none up to one and a half times that size will do.
    """
    for entry in plan:
        if entry[LEAST_SIZE] > 0:
            shares = _cell_shares(weights[entry[FIRST_WEIGHT] : entry[FIRST_WEIGHT] + entry[BIN_COUNT]])
            beats = _beats(shares)
            for size in sizes[:-1]:
                if entry[LEAST_SIZE] <= size <= 1.5 * entry[SIZE] and _folds_little(shares, beats, size // _CELL):
                    entry[SIZE] = size
                    break


@inline
def _cell_shares(amplitudes: Array) -> Array:
    """Each cell's share p of the energy. It is summed in fours first, since longer sums do not vectorise well."""
    fours = np.zeros((len(amplitudes) // _CELL + 1) * (_CELL // 4), f32)
    for n in range(len(amplitudes) // 4):
        for k in range(4):
            fours[n] += amplitudes[4 * n + k] ** 2
    shares = np.zeros(len(fours) // (_CELL // 4), f32)
    for cell in range(len(shares)):
        for k in range(_CELL // 4):
            shares[cell] += fours[cell * (_CELL // 4) + k]
    for k in range(len(amplitudes) // 4 * 4, len(amplitudes)):
        shares[-1] += amplitudes[k] ** 2
    shares /= shares.sum()
    return shares


@inline
def _beats(shares: Array) -> Array:
    """B[d] = 2 Σ p[c] p[c + d], the power of the beats at each distance d between cells.

    Distance 0 is in the middle. The beats within the modulation band are the signal itself, and are left out.
    """
    middle = len(shares) + _MARGIN
    beats = np.zeros(2 * middle + 1, f32)
    for cell in range(len(shares)):
        share = shares[cell]
        if share > _STRONG_SHARE:
            from_cell = beats[middle - cell :]
            for other in range(len(shares)):
                from_cell[other] += share * shares[other]
    for distance in range(1, middle):
        beats[middle + distance] = beats[middle - distance] = beats[middle + distance] + beats[middle - distance]
    beats[middle - 1 : middle + 2] = 0
    return beats


@inline
def _folds_little(shares: Array, beats: Array, size_in_cells: int) -> bool:
    """Whether the beats and their harmonics have little power within a cell of any multiple of the size."""
    middle, folded = len(beats) // 2, f32(0)
    for multiple in range(size_in_cells, middle, size_in_cells):
        for distance in range(multiple - 1, multiple + 2):
            for cell in range(len(shares) - distance):
                folded += shares[cell] * shares[np.uint64(cell + distance)]
    if folded > _MOST_FOLDED:
        return False
    for harmonic in range(3, _HIGHEST_HARMONIC + 1):
        for distance in range(size_in_cells, harmonic * (middle - 1), size_in_cells):
            folded += f32(_HIGHER_ORDER) * (_around(beats, middle + round(distance / harmonic)) / f32(2)) ** harmonic
    # The second order is the convolution B * B. It costs most, so it comes last and stops when the answer is known.
    # Each of its two distances may be a cell off, so it counts two cells to either side.
    for distance in range(size_in_cells, 2 * middle, size_in_cells):
        if folded > _MOST_FOLDED:
            break
        second_order = f32(0)
        for d in range(2 * middle - 1 - distance):
            nearby = beats[d] + _around(beats, d + 2) + beats[d + 4]
            second_order += beats[np.uint64(distance + 2 + d)] * nearby
        folded += f32(_SECOND_ORDER) * second_order
    return bool(folded <= _MOST_FOLDED)


@inline
def _around(beats: Array, index: int) -> np.float32:
    """The power in a cell and its two neighbours."""
    return f32(beats[np.uint64(index - 1)] + beats[np.uint64(index)] + beats[np.uint64(index + 1)])
