"""Spectra condensed to a logarithmic axis of frequency, as an overview keeps them.

Each step of the axis takes the highest of its lines, so that a tone is as tall as in the full spectrum.
"""

from functools import lru_cache

import numpy as np

from earful.hearing.lines import Segments
from earful.metrics.narrowband import PLOTTED_FROM_HZ
from earful.metrics.tones.bands import HIGHEST_HZ
from earful.stream.meter import Form, Frames, Meter, Source
from earful.stream.metric import Metric
from earful.stream.settings import Settings
from earful.support.kernels import Array

SPECTRUM_STEPS, SPECTROGRAM_STEPS = 500, 120
#: The spectrogram's lines are this far apart, so it has a frame every 0.05 s.
SPECTROGRAM_SPACING_HZ = 10


@lru_cache(maxsize=8)
def log_edges_hz(sample_rate: int, steps: int) -> Array:
    return np.geomspace(PLOTTED_FROM_HZ, min(HIGHEST_HZ, sample_rate / 2), steps + 1)


def highest_lines(powers: Array, spacing_hz: float, edges_hz: Array) -> Array:
    """Condense the last axis. A step that is narrower than a line takes the nearest line."""
    edges = np.minimum(np.rint(edges_hz / spacing_hz).astype(int), powers.shape[-1] - 1)
    return np.maximum.reduceat(powers[..., : edges[-1] + 1], edges[:-1], axis=-1)


class LogSpectrogramMeter(Meter):
    title = "a spectrogram"
    shortest_s = 0.0
    delay_s = 0.05
    cost_ms = 0.3
    takes = Form.RAW

    def __init__(self, sample_rate: int) -> None:
        self._segments = Segments(sample_rate, SPECTROGRAM_SPACING_HZ)
        self._spacing_hz = sample_rate / self._segments.length
        self._edges_hz = log_edges_hz(sample_rate, SPECTROGRAM_STEPS)

    def push(self, samples: Array, last: bool) -> dict[str, Frames]:
        time, powers = self._segments.push(samples)
        condensed = highest_lines(powers, self._spacing_hz, self._edges_hz)
        return {LOG_SPECTROGRAM.name: Frames(time, condensed, lendable=False)}


class LogSpectrogramMetric(Metric):
    """It serves overviews only, and has no columns."""

    name = "log_spectrogram"
    lead_in_s = lead_out_s = 1

    def meters(self, settings: Settings, source: Source) -> list[Meter]:
        return [LogSpectrogramMeter(source.sample_rate)]


LOG_SPECTROGRAM = LogSpectrogramMetric()
