"""Continues a sound beyond both of its ends, so that a filter meets no edge there.

A filter that removes a tone needs to hear it for a while on both sides of each moment. If the sound were taken to
start from silence, the tone would come through at the start and the end as a beep.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from earful.support.kernels import Array, kernel

#: How much sound is added at each end, and how much of the real sound it is predicted from.
MARGIN_S = 0.5
# Each sample is predicted from this much sound before it: a cycle of the lowest tone that Earful looks for.
_MEMORY_S = 0.02
# The predictor is fitted with white noise 80 dB below the sound. Without it, a sound that has nothing in some band,
# such as an MP3, gives weights so large that their rounding errors make the prediction diverge.
_DITHER = 1e-4


def margin(sample_rate: int) -> int:
    return round(MARGIN_S * sample_rate)


def continued(blocks: Iterable[Array], sample_rate: int) -> Iterator[Array]:
    """The (samples, channels) blocks, with a predicted margin before the first and after the last."""
    remaining, count = iter(blocks), margin(sample_rate)
    start: list[Array] = []
    for block in remaining:
        start.append(block)
        if sum(map(len, start)) >= count:
            break
    latest = np.concatenate(start) if len(start) > 1 else start[0]
    yield _predicted(latest[:count][::-1], sample_rate)[::-1]
    yield latest
    for block in remaining:
        yield block
        latest = np.concatenate([latest[-count:], block])
    yield _predicted(latest[-count:], sample_rate)


def without_margins(blocks: Iterable[Array], sample_rate: int) -> Iterator[Array]:
    """What is left of a continued sound once both margins are cut off again."""
    count = to_drop = margin(sample_rate)
    held: list[Array] = []
    for block in blocks:
        pending = np.concatenate([*held, block[to_drop:]])
        to_drop = max(0, to_drop - len(block))
        held = [pending[-count:]]
        if len(pending) > count:
            yield pending[:-count]


def _predicted(known: Array, sample_rate: int) -> Array:
    """The margin that follows these samples. Tones go on in it, and noise dies away."""
    order = min(round(_MEMORY_S * sample_rate), len(known) // 3)
    channels = []
    for samples in known.T:
        offset = samples.mean()
        centred = np.array(samples - offset, np.float64)
        signal = np.concatenate([centred[len(centred) - order :], np.zeros(margin(sample_rate))])
        dither = _DITHER * centred.std() * np.random.default_rng(0).standard_normal(len(centred))
        _predict(_burg(centred + dither, order), signal)
        channels.append(signal[order:] + offset)
    return np.column_stack(channels)


@kernel
def _burg(samples: Array, order: int) -> Array:
    """The weights a₀ = 1, a₁ … of a linear predictor by Burg's method, whose predictions cannot grow without bound.

    Each step takes the reflection k = −2 Σfb / Σ(f² + b²) of the forward and backward errors f and b.
    """
    forward, backward = samples.copy(), samples.copy()
    weights = np.zeros(order + 1)
    weights[0] = 1.0
    for step in range(1, order + 1):
        later, earlier = forward[step:], backward[: len(samples) - step]
        product = energy = 0.0
        for n in range(len(later)):
            product += later[n] * earlier[n]
            energy += later[n] * later[n] + earlier[n] * earlier[n]
        if energy < 1e-100:  # Silence.
            break
        reflection = -2 * product / energy
        for n in range(len(later)):
            later[n], earlier[n] = later[n] + reflection * earlier[n], earlier[n] + reflection * later[n]
        for low in range(step // 2 + 1):
            first, second = weights[low], weights[step - low]
            weights[low], weights[step - low] = first + reflection * second, second + reflection * first
    return weights


@kernel
def _predict(weights: Array, signal: Array) -> None:
    """x[n] = −Σ a_i x[n − i], for all but the first samples of `signal`, which are known."""
    order = len(weights) - 1
    oldest_first = weights[:0:-1].copy()
    for n in range(order, len(signal)):
        past, total = signal[n - order : n], 0.0
        for i in range(order):
            total -= oldest_first[i] * past[i]
        signal[n] = total if abs(total) > 1e-30 else 0.0
