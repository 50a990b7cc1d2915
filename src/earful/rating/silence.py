"""Finds where a sound begins and ends, so that silence around it does not count."""

import numpy as np

from earful.support.kernels import Array

# Silence lies this far below the loudest eighth of a second. The limit is relative, so that gain does not move it.
_SILENCE_DB = 35
_LOUDEST_S, _WINDOW_S = 0.125, 0.01


def sounding_part(pressure: Array, sample_rate: int) -> slice:
    """The samples of (samples, channels) from the first to the last that is not silence. All, if none sounds."""
    # Digital silence goes first. What follows then sees the same samples, however much of it there was.
    nonzero = np.asarray(pressure.any(axis=1))
    first, end = int(nonzero.argmax()), len(nonzero) - int(nonzero[::-1].argmax())
    sound = pressure[first:end]
    window = min(round(_WINDOW_S * sample_rate), len(sound))
    loudest_power, window_power = _moving_variances(sound, [round(_LOUDEST_S * sample_rate), window])
    limit = loudest_power.max() * 10 ** (-_SILENCE_DB / 10)
    sounding = window_power >= limit
    before = _leading_silence(sound, sounding, window, limit)
    after = _leading_silence(sound[::-1], sounding[::-1], window, limit)
    return slice(first + before, end - after)


def _moving_variances(sound: Array, lengths: list[int]) -> list[Array]:
    """Give, for each length, the power of every window of that length, summed over the channels.

    Each window's own mean is taken off, since the silence need not have the same offset as the sound.
    """
    lengths = [min(length, len(sound)) for length in lengths]
    variances = [np.zeros(len(sound) - length + 1) for length in lengths]
    for channel in sound.T:
        centred = channel - channel.mean(dtype=np.float64)
        sums, squares = np.append(0, centred.cumsum()), np.append(0, (centred**2).cumsum())
        for variance, length in zip(variances, lengths, strict=True):
            mean = (sums[length:] - sums[:-length]) / length
            variance += (squares[length:] - squares[:-length]) / length - mean**2
    return variances


def _leading_silence(sound: Array, sounding: Array, window: int, limit: float) -> int:
    """Count the samples before the first one that sounds within the first window that does."""
    start = int(sounding.argmax())
    if not start:
        return 0
    offset = sound[start - 1 : start - 1 + window].mean(axis=0)  # Of the last silent window.
    power = ((sound[start : start + window] - offset) ** 2).sum(axis=1)
    return start + int((power > limit).argmax())
