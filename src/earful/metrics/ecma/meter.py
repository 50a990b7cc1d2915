"""One pass of the ear, which gives the frames of loudness, tonality and roughness, and those of two ears together."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from earful.audio.conditioning import MODEL_RATE_HZ
from earful.metrics.ecma import roughness, tonal, values
from earful.metrics.ecma.ear import BANDS, HOPS, Ear
from earful.metrics.ecma.envelopes import BLOCK, HOP
from earful.metrics.ecma.values import BINAURAL, LOUDNESS, ROUGHNESS, TONALITY
from earful.stream.meter import Form, Framer, Frames, Meter
from earful.stream.metric import Quantity
from earful.support.kernels import Array, scratch
from earful.support.threads import run_all

# Longer pieces make Python's share and the blocks that are computed twice small; the band signals take 17 MB.
_PIECE = 16 * HOP
# 120 dB. The standard states no limit, but as in the other models a sound above it is flagged.
_HIGHEST_POWER = 1e12


class EcmaMeter(Meter):
    """`names` are those of the wanted quantities. Their frames carry the patterns if `specific` is set.

    Each quantity also has the series that its single value is made of. `tonal_bands` marks where tones are sought.
    Unless `strict`, a signal that is too short gives no terms and no error.
    """

    title = "ECMA-418-2"
    # The ear blocks 0 Hz itself. A high-pass would shift phases, which moves the values of impacts by 1 %.
    settles = True
    takes = Form.CENTRED
    cost_ms = 30.0
    delay_s = 3 * HOP / MODEL_RATE_HZ

    def __init__(
        self, names: Collection[str], field: str, specific: bool, strict: bool = True, tonal_bands: slice = slice(None)
    ) -> None:
        self.shortest_s = max(values.SETTLING_S[name] for name in names) if strict else 0.0
        self._names, self._specific, self._tonal_bands = names, specific, tonal_bands
        self._ear = Ear(field)
        self._splitter = tonal.Splitter() if {LOUDNESS.name, TONALITY.name} & set(names) else None
        self._roughness = roughness.Roughness() if ROUGHNESS.name in names else None
        self._framer = Framer(HOP, HOP)
        self._history: Array | float = 0.0  # The band signals' last block.
        self._length = self._heard = 0
        self._loud_hops: list[int] = []
        self._patterns: dict[Quantity, tuple[Array, Array]] = {}

    def push(self, samples: Array, last: bool) -> dict[str, Frames]:
        self._length += len(samples)
        del self._loud_hops[:-HOPS]  # No frame is further behind.
        if last:  # The filters ring on, and the last blocks of loudness and tonality hear that.
            ringing = tonal.LOOK_AHEAD if self._splitter else 0
            samples = np.pad(samples, (0, ringing + -(self._length + ringing) % HOP))
        first = (self._heard - tonal.LOOK_AHEAD) // tonal.FRAME + 1
        splits = list(self._hear(self._framer.push(samples)[1].ravel(), last))
        series: dict[str, Frames] = {}
        if self._splitter:
            joined = np.concatenate([np.empty((4, 0, BANDS)), *splits], axis=1)
            index = first + np.arange(joined.shape[1])
            inside = index >= 0
            series |= self._tonal(index[inside] * tonal.FRAME / MODEL_RATE_HZ, tonal.Split(*joined[:, inside]))
        if self._roughness:
            self._patterns[ROUGHNESS] = self._roughness.frames(last)
            series |= self._summed(ROUGHNESS, ROUGHNESS.name, *self._patterns[ROUGHNESS])
        return series

    def with_other_ear(self, other: Meter) -> dict[str, Frames]:
        """The quadratic mean of the two patterns (clauses 7.1.11 and 8.1.5). The standard has none for tonality."""
        assert isinstance(other, EcmaMeter)
        series: dict[str, Frames] = {}
        for quantity, (time, pattern) in self._patterns.items():
            both = np.sqrt((pattern**2 + other._patterns[quantity][1] ** 2) / 2)
            series |= self._summed(quantity, BINAURAL[quantity.name].name, time, both)
        return series

    def _hear(self, samples: Array, last: bool) -> Iterator[tonal.Split]:
        for first in range(0, len(samples), _PIECE):
            piece = samples[first : first + _PIECE]
            start, end = self._heard, self._heard + len(piece)
            # A little more than a multiple of 4096 to a row keeps the rows out of each other's cache lines.
            bands = scratch("bands", BANDS * (BLOCK + len(piece) + 16), np.float32).reshape(BANDS, -1)
            bands[:, :BLOCK] = self._history
            power = (self._ear.push(piece, bands, BLOCK).reshape(-1, HOP) ** 2).mean(axis=1)
            self._loud_hops += (start // HOP + np.flatnonzero(power > _HIGHEST_POWER)).tolist()
            self._heard = end
            if not last or first + _PIECE < len(samples):
                self._history = bands[:, len(piece) : len(piece) + BLOCK].copy()
            paths: list[Callable[[], tonal.Split | None]] = []
            if self._splitter:
                paths.append(partial(self._splitter.push, bands, start - BLOCK, start, end, self._length))
            if self._roughness and start < self._length:
                ending = last and self._length <= end
                paths.append(partial(self._roughness.hear, bands, start - BLOCK, min(end, self._length), ending))
            yield from filter(None, run_all(paths))

    def _tonal(self, time: Array, split: tonal.Split) -> dict[str, Frames]:
        series: dict[str, Frames] = {}
        if LOUDNESS.name in self._names:
            self._patterns[LOUDNESS] = time, tonal.specific_loudness(split)
            series |= self._summed(LOUDNESS, LOUDNESS.name, *self._patterns[LOUDNESS])
            series[values.BASIS] = Frames(time, 0.5 * split.basis.sum(axis=1))
        if TONALITY.name in self._names:
            pattern = tonal.specific_tonality(split)
            strongest = np.arange(len(time)), pattern[:, self._tonal_bands].argmax(axis=1)
            total, frequency_hz = (part[:, self._tonal_bands][strongest] for part in (pattern, split.frequency_hz))
            terms = values.tonality_terms(total, pattern, split.frequency_hz)
            series |= self._series(TONALITY, TONALITY.name, Frames(time, total, pattern), terms)
            series[values.TONAL_FREQUENCY.name] = Frames(time, frequency_hz * (total > 0))
        return series

    def _summed(self, quantity: Quantity, name: str, time: Array, pattern: Array) -> dict[str, Frames]:
        total = 0.5 * pattern.sum(axis=1)
        terms = (values.loudness_terms if quantity is LOUDNESS else values.roughness_terms)(total, pattern)
        return self._series(quantity, name, Frames(time, total, pattern), terms)

    def _series(self, quantity: Quantity, name: str, frames: Frames, terms: Array) -> dict[str, Frames]:
        loud = np.isin(np.round(frames.time * MODEL_RATE_HZ) // HOP, self._loud_hops)
        totals, settling_s = Frames(frames.time, frames.values, None, loud), values.SETTLING_S[quantity.name]
        return {
            name: replace(totals, specific=frames.specific) if self._specific else totals,
            values.settled(name): totals.since(settling_s),
            values.terms_of(name): Frames(frames.time, terms).since(settling_s),
        }
