"""EPNL as a metric, for aeroplanes and for helicopters."""

import math
from collections.abc import Mapping

import numpy as np

from earful.metrics.health import HEALTH, SILENT
from earful.metrics.perceived_noise import records
from earful.metrics.perceived_noise.event import event_of
from earful.metrics.perceived_noise.records import LOWEST_RATE_HZ, RECORD_S, RecordMeter
from earful.stream.intervals import Summary
from earful.stream.meter import Frames, Meter, Source
from earful.stream.metric import Column, Family, Findings, Flag, Metric, Quantity
from earful.stream.settings import Settings
from earful.support.kernels import Array

INCOMPLETE = Flag(
    "incomplete_event",
    "The perceived noise level does not fall 10 dB below its maximum on both sides, so EPNL covers only a part of the "
    "event. Record from at least 3 s before it rises until it has fallen.",
    place=5,
)
LOW_RATE = Flag("low_rate_for_epnl", "EPNL needs a sample rate of 24 kHz, and is empty.", place=5)
TOO_LONG = Flag("long_for_epnl", "Over 36 hours are too long for one event, and EPNL is empty.", place=5)
_FAMILY = Family(
    "aircraft",
    "Aircraft noise",
    "The effective perceived noise level (EPNL) rates one flyover by its noisiness, its tones and its duration. PNLTM "
    "is its highest tone-corrected level. These are levels as measured, and not certification levels.",
)
#: The rules stamp a record 0.75 s before its end, for the lag of the Slow level. That is this much before its centre.
LAG_S = 0.5


class EpnlMetric(Metric):
    """With `Settings.spare_short`, a sound that is no whole event has no EPNL, and no flag for that."""

    family, flags, needs = _FAMILY, (INCOMPLETE, LOW_RATE, TOO_LONG), (HEALTH,)
    lead_in_s = 30  # The Slow level forgets a sound at 4.3 dB a second.
    quantity: Quantity

    def __init__(self, aircraft: str, suffix: str, label_end: str) -> None:
        self.aircraft, self._suffix, self._label_end = aircraft, suffix, label_end
        self.name, self.model = f"epnl{suffix}", f"ICAO Annex 16, {aircraft}s"
        self.description = f"The effective perceived noise level of one flyover, by the rules for {aircraft}s"
        self.quantity = Quantity(f"pnlt{suffix}", f"PNLT{label_end}", "L", "dB")

    def meters(self, settings: Settings, source: Source) -> list[Meter]:
        """One meter serves both kinds of aircraft, and the first brings it."""
        aircraft = [metric.aircraft for metric in settings.running.values() if isinstance(metric, EpnlMetric)]
        return [RecordMeter(aircraft, strict=not settings.spare_short)] if self.aircraft == aircraft[0] else []

    def columns(self, settings: Settings) -> list[Column]:
        suffix, shown = self._suffix, not settings.spare_short or not self._suffix
        return [
            Column(f"epnl{suffix}_db", f"EPNL{self._label_end}", "EPNdB", 1, shown=shown, place=2).described(
                "The effective perceived noise level (EPNL)"
            ),
            Column(f"epnl{suffix}_duration_s", "event", "s", 1, shown=not settings.spare_short, place=2).described(
                "The time between the points 10 dB below PNLTM"
            ),
            Column(f"pnltm{suffix}_db", "PNLTM", "TPNdB", 1, shown=shown, place=2).described(
                "The highest tone-corrected perceived noise level (PNLTM)"
            ),
            Column(f"pnltm{suffix}_time_s", "at", "s", place=2).described("The time of PNLTM"),
            Column(
                f"pnltm{suffix}_correction_db", "for a tone", "dB", 1, shown=not settings.spare_short, place=2
            ).described("The tone correction at that time"),
            Column(f"pnltm{suffix}_tone_hz", "near", "Hz", 0, shown=not settings.spare_short, place=2).described(
                "The third octave that caused that correction"
            ),
            Column(f"pnlm{suffix}_db", "PNLM", "PNdB", 1, place=2).described(
                "The highest perceived noise level without a tone correction (PNLM)"
            ),
        ]

    def summarize(self, summary: Summary, settings: Settings, found: Findings) -> None:
        tally = summary.tallies.get(self.aircraft)
        if summary.sample_rate < LOWEST_RATE_HZ:
            doubt = LOW_RATE
        elif not tally or SILENT in found.flags:
            return
        elif (history := tally.history) is None:
            doubt = TOO_LONG
        elif self._add_cells(history, found, only_whole=settings.spare_short):
            return
        else:
            doubt = INCOMPLETE
        if not settings.spare_short:
            found.flags.add(doubt)

    def _add_cells(self, history: Frames, found: Findings, only_whole: bool) -> bool:
        """Add the cells of the event, and tell whether there is nothing to doubt."""
        event, whole = event_of(history.time, history.values)
        if event.epnl_db == -math.inf:
            return True
        suffix, at_peak = self._suffix, history.values[event.peak]
        found.cells |= {
            f"pnltm{suffix}_db": event.pnltm_db,
            f"pnltm{suffix}_time_s": float(history.time[event.peak] - LAG_S),
            f"pnltm{suffix}_correction_db": float(at_peak[records.CORRECTION]),
            f"pnltm{suffix}_tone_hz": float(at_peak[records.TONE_HZ]) or None,
            f"pnlm{suffix}_db": float(records.perceived_noise_level(history.values[:, records.NOISINESS].max())),
        }
        if whole or not only_whole:
            found.cells[f"epnl{suffix}_db"] = event.epnl_db
            found.cells[f"epnl{suffix}_duration_s"] = (event.last + 1 - event.first) * RECORD_S
        return whole

    def series_table(self, series: Mapping[str, Frames], begin_s: float) -> dict[str, Array]:
        frames = series[self.aircraft]
        return {
            "time_s": frames.time - LAG_S,
            "pnl_db": records.perceived_noise_level(frames.values[:, records.NOISINESS]),
            "pnlt_db": records.tone_corrected_level(frames.values),
            "tone_hz": frames.values[:, records.TONE_HZ].copy(),
        }

    def plotted(self, series: Mapping[str, Frames]) -> Frames:
        frames = series[self.aircraft]
        return Frames(frames.time, 10 ** (records.tone_corrected_level(frames.values) / 10))

    def curve(self, means: Mapping[str, Array]) -> Array:
        with np.errstate(divide="ignore"):
            return np.asarray(10 * np.log10(means[self.name]))


BY_AIRCRAFT = {
    "aeroplane": EpnlMetric("aeroplane", "", ""),
    "helicopter": EpnlMetric("helicopter", "_helicopter", " helicopter"),
}
