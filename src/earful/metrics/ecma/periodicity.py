"""How much of each band's loudness is periodic, and at which frequency (clauses 6.2.3 to 6.2.5).

Neighbouring bands are computed together, in a *group*. Low groups take only every few lags, as `correlation` explains.
That is good to about 1e-4 of a band's loudness. Three kinds of block are computed again with every lag: those with a
steep onset or decay, those whose sound lies far above their band, and close calls between tonal and whole loudness.
"""

import math
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from earful.hearing.constants import table
from earful.metrics.ecma.correlation import VECTOR, correlate
from earful.metrics.ecma.ear import BANDS, HOPS, basis_loudness
from earful.metrics.ecma.peaks import largest_bins, row_length
from earful.support.kernels import Array, inline, kernel, scratch

#: What is known of a band in a block: its basis, whole and raw tonal loudness, and the tonal frequency in hertz.
BASIS, WHOLE, TONAL, FREQUENCY = range(4)

_TABLE = table("ecma_bands")
#: The samples in each band's blocks.
BLOCK_SIZES = _TABLE["block_samples"].astype(int)
# Each band's first neighbour and the one after its last, and the same of its lags.
_NEIGHBOURS = np.column_stack([_TABLE["first_neighbour"], _TABLE["last_neighbour"] + 1]).astype(int)
_LAGS = np.column_stack([_TABLE["first_lag"], _TABLE["last_lag"] + 1]).astype(int)
_SHORTEST_AVERAGED = 4096

# The first band of each group, and the samples from one of its lags to the next. That leaves ten lags or more to a
# period of any band. Bands of a group have one block size and similar lags, and their work fits the processor's cache.
_STEPS = {0: 16, 3: 8, 8: 4, 16: 2, 25: 1, 28: 1, 32: 1, 37: 1, 42: 1}
# A tonal loudness that reaches the whole holds the gate of clause 6.2.7 open for most of a second, and one just below
# it does not. So within this share of the whole, every lag is needed.
_CLOSE_CALL = 3e-4

f32 = np.float32


class Group(NamedTuple):
    """Bands that are computed together, the samples in their blocks, and those from one lag to the next."""

    bands: range
    block_size: int
    step: int

    @property
    def members(self) -> range:
        """The bands and their neighbours."""
        return range(_NEIGHBOURS[self.bands[0], 0], _NEIGHBOURS[self.bands[-1], 1])

    @property
    def averaged_blocks(self) -> int:
        return 3 if self.block_size >= _SHORTEST_AVERAGED else 1


GROUPS = [Group(range(first, end), int(BLOCK_SIZES[first]), _STEPS[first]) for first, end in pairwise([*_STEPS, BANDS])]


class _Plan(NamedTuple):
    """What a group needs at one step. Lags are counted in steps, and neighbours from the first member."""

    step: int
    neighbours: Array
    #: Each band's first lag and the one after its last.
    band_lags: Array
    #: The same of each member. They cover all the bands that it serves.
    member_lags: Array
    #: (bands, lags): how many of the standard's lags each lag of a band stands for.
    weights: Array


@cache
def _plan(group: Group, step: int) -> _Plan:
    firsts, weights = zip(*(_lag_weights(first, end, step) for first, end in _LAGS[group.bands]), strict=True)
    lags = np.array([(first, first + len(row)) for first, row in zip(firsts, weights, strict=True)])
    neighbours = _NEIGHBOURS[group.bands] - group.members.start
    served = [lags[(neighbours[:, 0] <= n) & (n < neighbours[:, 1])] for n in range(len(group.members))]
    longest = math.ceil(max(map(len, weights)) / VECTOR) * VECTOR
    return _Plan(
        step,
        neighbours,
        lags,
        np.array([(spans.min(), spans.max()) for spans in served]),
        np.array([np.pad(row, (0, longest - len(row))) for row in weights], f32),
    )


def _lag_weights(first: int, end: int, step: int) -> tuple[int, Array]:
    """Turn the sum over the lags from `first` up to `end` into a weighted sum over every `step`-th lag.

    Each lag is shared among the six nearest, as interpolation would. Returns the first of those, and their weights.
    """
    if step == 1:
        return first, np.ones(end - first)
    below, remainder = np.divmod(np.arange(first, end), step)
    nodes = np.arange(-2, 4)
    shares = np.vander(remainder / step, len(nodes)) @ np.linalg.inv(np.vander(nodes))
    places = below[:, None] + nodes
    return int(places.min()), np.bincount((places - places.min()).ravel(), shares.ravel())


def periodicities(bands: Array, group: Group, first_end: int, count: int, silent: int) -> Array:
    """(4, the group's bands, count) for blocks of which the first ends at `first_end`.

    The first `silent` blocks hold no sound yet, and averaging must not give them any.
    """
    hop, margin, members = group.block_size // HOPS, group.averaged_blocks // 2, group.members
    signals, start = bands[members.start : members.stop], first_end - margin * hop - group.block_size
    loudness = basis_loudness(bands, members, start, hop, count + 2 * margin)
    found = np.zeros((4, len(group.bands), count))
    found[BASIS] = loudness[group.bands.start - members.start :][: len(group.bands), margin : margin + count]
    wanted = np.ones((len(group.bands), count), np.bool_)
    wanted[:, :silent] = False
    _find(signals, start, hop, _plan(group, group.step), loudness, wanted, found)
    if wanted.any():
        _find(signals, start, hop, _plan(group, 1), loudness, wanted, found)
    return found


def _find(signals: Array, start: int, hop: int, plan: _Plan, loudness: Array, wanted: Array, found: Array) -> None:
    """Fill `found` for the `wanted` bands and blocks. Those that need a step of 1 instead stay wanted."""
    needed = np.zeros(loudness.shape)
    _keep_needed(loudness, plan.neighbours, wanted, needed)
    if not wanted.any():
        return
    correlation = correlate(signals, start, hop, plan.step, needed, plan.member_lags)

    lags = plan.weights.shape[1]
    centred = scratch("centred", wanted.size * row_length(lags), f32).reshape(wanted.size, -1)
    places, whole = np.empty(wanted.size, np.int64), np.empty(wanted.size)
    layout = plan.neighbours, plan.band_lags, plan.member_lags, plan.weights
    count = _average(*correlation, *layout, wanted, places, whole, centred)
    places, whole = places[:count], whole[:count]

    magnitude, frequency_hz = largest_bins(centred[:count], lags, plan.step)
    tonal = 4 * magnitude
    found.reshape(len(found), -1)[WHOLE:, places] = whole, np.minimum(whole, tonal), frequency_hz
    if plan.step > 1:
        wanted.flat[places] = abs(tonal - whole) < _CLOSE_CALL * whole


@kernel
def _keep_needed(loudness: Array, neighbours: Array, wanted: Array, needed: Array) -> None:
    """Copy the loudness of all that the wanted bands and blocks average. Those that hear nothing are wanted no more."""
    averaged_blocks = loudness.shape[1] - wanted.shape[1] + 1
    for band in range(len(wanted)):
        for block in range(wanted.shape[1]):
            audible = False
            for member in range(neighbours[band, 0], neighbours[band, 1]):
                for i in range(block, block + averaged_blocks if wanted[band, block] else block):
                    needed[member, i] = loudness[member, i]
                    audible |= loudness[member, i] > 0
            wanted[band, block] = audible


@kernel
def _average(
    whole: Array,
    weighted: Array,
    unfit: Array,
    neighbours: Array,
    band_lags: Array,
    member_lags: Array,
    weights: Array,
    wanted: Array,
    places: Array,
    means: Array,
    centred: Array,
) -> int:
    """List c[m], the mean of λ·ρ[m] over neighbouring bands and blocks (clause 6.2.3), and return the list's length.

    `places` gets each entry's flat index in `wanted`, `means` its c[0], and `centred` its (c[m] − mean)/M between
    zeros. What would average an unfit block is left out, and stays wanted. The lags, side by side, are the inner loop.
    """
    averaged_blocks, done = whole.shape[1] - wanted.shape[1] + 1, 0
    summed = np.empty(weights.shape[1], f32)
    for band in range(len(wanted)):
        members, weight = range(neighbours[band, 0], neighbours[band, 1]), weights[band]
        terms, count = len(members) * averaged_blocks, band_lags[band, 1] - band_lags[band, 0]
        share = f32(1) / weight.sum()
        for block in range(wanted.shape[1]):
            if not wanted[band, block]:
                continue
            for m in range(len(summed)):
                summed[m] = 0
            total, fit = 0.0, True
            for member in members:
                for i in range(block, block + averaged_blocks):
                    total, fit = total + whole[member, i], fit and not unfit[member, i]
                    term = weighted[member, i, band_lags[band, 0] - member_lags[member, 0] :]
                    for m in range(count if fit and whole[member, i] > 0 else 0):
                        summed[m] += term[m]
            if fit:
                places[done], means[done], wanted[band, block] = band * wanted.shape[1] + block, total / terms, False
                _centre(summed, weight, share, share / f32(terms), centred[done])
                done += 1
    return done


@inline
def _centre(summed: Array, weight: Array, share: np.float32, scale: np.float32, extended: Array) -> None:
    """Write the weighted lags less their mean, times `scale`, to the middle of `extended`. `share` is 1/M."""
    mean, middle = f32(0), extended[(len(extended) - len(summed)) // 2 :]
    for m in range(len(summed)):
        mean += weight[m] * summed[m]
    mean *= share
    for m in range(len(extended)):
        extended[m] = 0
    for m in range(len(summed)):
        middle[m] = (summed[m] - mean) * weight[m] * scale
