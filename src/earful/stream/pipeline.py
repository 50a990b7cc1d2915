"""Feeds the meters of all channels. It is the part of the driver that deals with samples."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from earful.audio.conditioning import OffsetFilter, Resampler, audible_rate
from earful.stream.meter import Form, Frames, Meter
from earful.stream.opening import Opening, edge_of
from earful.support.errors import SignalError
from earful.support.kernels import Array
from earful.support.threads import run_all

# Long enough to fill the batches of transforms and to make Python's share small; short enough to stay in cache.
_CHUNK_S = 4.0
_CHUNK_SAMPLES = 1 << 22


class Pipeline:
    """Runs the `meters` of each channel, on all cores.

    They start after `skip_s`. The times of their frames count from `origin_s` at the first sample, skipped or not.
    """

    def __init__(self, sample_rate: int, meters: Sequence[Sequence[Meter]], skip_s: float, origin_s: float) -> None:
        self.sample_rate = sample_rate
        self.samples = 0
        self.chunk = min(round(_CHUNK_S * sample_rate), _CHUNK_SAMPLES // len(meters))
        self._opening = Opening(sample_rate, len(meters), skip_s)
        self._channels = [_Channel(sample_rate, of_channel, origin_s + skip_s) for of_channel in meters]
        self._begun = False
        #: How much of the skipped sound the meters that settle have heard.
        self.lead_in_s = 0.0
        self._meters = self._channels[0].meters
        self.delay_s = max(meter.delay_s for meter in self._meters)
        self.shortest_s = max(meter.shortest_s for meter in self._meters)

    @property
    def counted(self) -> int:
        """How many of the samples so far were not skipped."""
        return max(0, self.samples - self._opening.skipped)

    def push(self, block: Array, last: bool) -> Iterator[list[dict[str, Frames]]]:
        """For each chunk of a checked (samples, channels) block, each channel's new frames."""
        self.samples += len(block)
        block, start = self._opening.push(block, last), 0
        first = not self._begun and bool(len(block))
        if first:
            self._begin(block[: self.sample_rate])
        if last:
            self._require_length()
        while start < len(block) or (last and not start):
            end = start + (max(self.chunk, self.sample_rate) if first and not start else self.chunk)
            yield self._measure(block[start:end], last and end >= len(block))
            start = end

    def _begin(self, first_second: Array) -> None:
        self._begun = True
        lead_in, self.lead_in_s = self._opening.lead_in(first_second)
        for index, channel in enumerate(self._channels):
            channel.begin(lead_in[:, index], self.lead_in_s, first_second[:, index])

    def _require_length(self) -> None:
        if not self.samples:
            raise SignalError("The signal is empty.")

        def needed_s(meter: Meter) -> float:
            return meter.shortest_s - (self.lead_in_s if meter.settles else 0)

        meter = max(self._meters, key=needed_s)
        if self.counted < max(1, needed_s(meter) * self.sample_rate - 1e-6):
            after = " after the skip" if self._opening.skipped else ""
            raise SignalError(
                f"The signal lasts {self.counted / self.sample_rate:.6g} s{after}, too short for {meter.title}, "
                f"which needs {meter.shortest_s:g} s."
            )

    def _measure(self, chunk: Array, last: bool) -> list[dict[str, Frames]]:
        forms = run_all([partial(channel.condition, chunk[:, i], last) for i, channel in enumerate(self._channels)])
        tasks = [
            partial(channel.measure, index, form[meter.settles][meter.takes], last)
            for index, meter in enumerate(self._meters)
            for channel, form in zip(self._channels, forms, strict=True)
        ]
        frames: list[dict[str, Frames]] = [{} for _ in self._channels]
        for task, series in enumerate(run_all(tasks)):
            frames[task % len(frames)].update(series)
        if len(frames) == 2:
            for left, right in zip(*(channel.meters for channel in self._channels), strict=True):
                binaural = self._channels[0].timed(left, left.with_other_ear(right))
                frames[0].update(binaural)
                frames[1].update(binaural)
        return frames


class _Channel:
    """One channel's meters, and what prepares their samples."""

    def __init__(self, sample_rate: int, meters: Sequence[Meter], start_s: float) -> None:
        self.meters = sorted(meters, key=lambda meter: -meter.cost_ms)  # So that the threads end together.
        self._sample_rate, self._start_s = sample_rate, start_s
        self._lead_in: Array = np.empty(0)
        self._lead_in_s = 0.0

    def begin(self, lead_in: Array, lead_in_s: float, first_second: Array) -> None:
        """Take the lead-in, if there is one, and tell each meter whether its samples start with a cut."""
        self._lead_in, self._lead_in_s = np.array(lead_in, np.float64), lead_in_s
        led = [meter for meter in self.meters if meter.settles and lead_in_s]
        self._led = _Conditioner(self._sample_rate, led) if led else None
        self._plain = _Conditioner(self._sample_rate, [meter for meter in self.meters if meter not in led])
        if settling := [meter for meter in self.meters if meter.settles]:
            heard = np.concatenate([self._lead_in, first_second]) if len(lead_in) else first_second
            edge_s = edge_of(heard, self._sample_rate)
            for meter in settling:
                meter.edge_s = edge_s

    def condition(self, samples: Array, last: bool) -> dict[bool, dict[Form, Array]]:
        """Give the forms of the samples for the meters that settle (True), and for the others."""
        # Always a fresh copy, so that each kernel is compiled for one kind of array only.
        forms = led_forms = self._plain.push(np.array(samples, np.float64), last)
        if self._led:
            led_forms = self._led.push(np.concatenate([self._lead_in, samples]), last)
            self._lead_in = np.empty(0)
        return {False: forms, True: led_forms}

    def measure(self, index: int, samples: Array, last: bool) -> dict[str, Frames]:
        return self.timed(self.meters[index], self.meters[index].push(samples, last))

    def timed(self, meter: Meter, series: dict[str, Frames]) -> dict[str, Frames]:
        """Move a meter's frames from its own clock, which starts at its first sample, to the driver's."""
        start_s = self._start_s - (self._lead_in_s if meter.settles else 0)
        return {name: replace(part, time=part.time + start_s) for name, part in series.items()} if start_s else series


class _Conditioner:
    """Turns raw samples into the forms that some meters take."""

    def __init__(self, sample_rate: int, meters: Sequence[Meter]) -> None:
        taken = {meter.takes for meter in meters}
        self._offset_filter = OffsetFilter(sample_rate) if taken - {Form.RAW, Form.CENTRED} else None
        self._resampler = Resampler(sample_rate) if Form.RESAMPLED in taken else None
        self._to_audible = Resampler(sample_rate, audible_rate(sample_rate)) if Form.AUDIBLE in taken else None
        self._centring = None
        if Form.CENTRED in taken:
            self._centring = OffsetFilter(sample_rate, tracking=False), Resampler(sample_rate)

    def push(self, samples: Array, last: bool) -> dict[Form, Array]:
        forms = {Form.RAW: samples}
        if self._offset_filter:
            forms[Form.FILTERED] = self._offset_filter.push(samples, last)
        if self._resampler:
            forms[Form.RESAMPLED] = self._resampler.push(forms[Form.FILTERED], last)
        if self._to_audible:
            forms[Form.AUDIBLE] = self._to_audible.push(forms[Form.FILTERED], last)
        if self._centring:
            offset, resampler = self._centring
            forms[Form.CENTRED] = resampler.push(offset.push(samples, last), last)
        return forms
