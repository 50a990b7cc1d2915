"""A file's chosen channels and time range as pascals, in blocks or whole."""

import logging
import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Unpack

import numpy as np

from earful.audio.calibration import Calibrated, Calibration, CalibrationOptions, Calibrations
from earful.audio.channels import choose_channels, group_channels
from earful.audio.checks import valid_block, valid_seconds
from earful.audio.clock import Clock
from earful.audio.formats import open_file
from earful.audio.formats.base import TRUNCATED, AudioFile, Channel
from earful.audio.gaps import Gaps, merged, recorded
from earful.audio.rotation_channels import rotation_channels
from earful.audio.scale import PathName
from earful.support.errors import CalibrationError, EarfulError, FileError, naming
from earful.support.kernels import Array

# A small file can stand for years of gaps. This is 8 GiB of pascals in memory.
_MOST_SAMPLES_WITH_GAPS = 1 << 30
_log = logging.getLogger("earful")


@dataclass(frozen=True)
class Selection:
    """Channels by number or name (all, if none is given), and a range in seconds from the file's start."""

    channels: tuple[int | str, ...] = ()
    start_s: float = 0.0
    end_s: float | None = None

    def __post_init__(self) -> None:
        valid_seconds("start", self.start_s)
        if self.end_s is not None and valid_seconds("end", self.end_s) <= self.start_s:
            raise EarfulError(f"end ({self.end_s:g} s) must come after start ({self.start_s:g} s).")


@dataclass(frozen=True)
class Track:
    """Calibrated channels of one rate and length, and the samples wanted of them."""

    channels: tuple[Calibrated, ...]
    sample_rate: int
    start: int
    stop: int | None

    @property
    def end(self) -> int:
        """Where the samples end, as far as the header tells."""
        length = self.channels[0].channel.length
        return length if self.stop is None else min(length, self.stop)

    def stretches(self) -> list["Track"]:
        """Return the parts of the track that were recorded. Each is a signal of its own, with no gap in it."""
        ranges = recorded(self.channels[0].channel.gaps, self.start, self.end)
        return [replace(self, start=start, stop=stop) for start, stop in ranges]

    @property
    def gaps(self) -> Gaps:
        """The ranges that were not recorded, in samples from the track's start."""
        return merged(
            (max(start, self.start) - self.start, min(stop, self.end) - self.start)
            for start, stop in self.channels[0].channel.gaps
        )

    @property
    def is_broken(self) -> bool:
        """Whether it has a gap, which between two files may hold no sample."""
        return bool(self.gaps) or len(self.stretches()) > 1

    @property
    def clipping_pa(self) -> list[tuple[float, float] | None]:
        return [
            (limits[0] * entry.pa_per_unit, limits[1] * entry.pa_per_unit)
            if (limits := entry.channel.clipping)
            else None
            for entry in self.channels
        ]

    def blocks(self, audio: AudioFile, size: int) -> Iterator[Array]:
        """Pascals, checked to be finite."""
        factors = np.array([calibrated.pa_per_unit for calibrated in self.channels])
        position = self.start
        for block in audio.blocks([calibrated.channel for calibrated in self.channels], self.start, self.stop, size):
            with np.errstate(all="ignore"):
                # NumPy is slow along a short last axis, so a common factor is applied as a scalar.
                block *= factors[0] if (factors == factors[0]).all() else factors
            yield valid_block(block, first_sample=position)
            position += len(block)
        if position == self.start:
            raise FileError(audio.remarks.get(TRUNCATED, "The file is empty: it holds no samples."))


@dataclass(frozen=True)
class Contents:
    """What can be analysed of a file, what is skipped as no sound, and what lacks a calibration."""

    tracks: list[Track]
    skipped: dict[Channel, str]
    uncalibrated: dict[Channel, str]

    @property
    def sound_channels(self) -> list[Channel]:
        """The channels that are not skipped, with or without a calibration."""
        return [*(entry.channel for track in self.tracks for entry in track.channels), *self.uncalibrated]

    def only_track(self) -> Track:
        """Give the channels as one track. All must be calibrated, and be of one rate and length."""
        if self.uncalibrated:
            raise CalibrationError(next(iter(self.uncalibrated.values())))
        if len(self.tracks) > 1:
            raise FileError("Its channels differ in sample rate or length. Choose some that agree, with --channels.")
        return self.tracks[0]


def contents(audio: AudioFile, selection: Selection, calibration: Calibration) -> Contents:
    channels, skipped = choose_channels(audio, selection.channels)
    rotation = rotation_channels(audio, channels) if len(audio.channels) > 1 else {}
    if not selection.channels:  # A channel that the user names is analysed whatever it holds, and flagged.
        if len(rotation) < len(channels):
            skipped |= {channel: f"it holds {what}, and no sound" for channel, what in rotation.items()}
        channels, rotation = [channel for channel in channels if channel not in skipped], {}
    calibrated, uncalibrated = calibration.apply(audio, channels)
    calibrated = [replace(entry, seems_no_sound=entry.channel in rotation) for entry in calibrated]
    by_channel = {entry.channel: entry for entry in calibrated}
    tracks = []
    for group in group_channels(list(by_channel)):
        rate, length = round(group[0].sample_rate), group[0].length
        start = round(selection.start_s * rate)
        if start >= length:
            raise FileError(f"start is {selection.start_s:g} s, but the recording lasts {length / rate:.6g} s.")
        stop = None if selection.end_s is None else round(selection.end_s * rate)
        tracks.append(Track(tuple(by_channel[channel] for channel in group), rate, start, stop))
    return Contents(tracks, skipped, uncalibrated)


@dataclass(frozen=True, eq=False)
class Recording:
    """A calibrated recording, as `earful.read` gives it.

    Attributes
    ----------
    pressure
        The sound in pascals, of shape (samples,) for one channel and (samples, channels) for several.
    sample_rate, duration_s
        In hertz and in seconds.
    channels, names
        Each channel's number in the file, and its name.
    pa_per_unit, calibration
        Each channel's calibration, and where that came from.
    flags
        What is wrong with the recording, such as "clipping".
    gaps
        The ranges of samples that were not recorded. `pressure` is 0 there, and the metrics leave them out.
    start_time
        When the first sample was recorded, or None. It has a time zone only if the file or its name states one.
    start_s
        Where the first sample lies in the file.
    """

    pressure: Array = field(repr=False)
    sample_rate: int
    channels: tuple[int, ...]
    names: tuple[str, ...]
    pa_per_unit: tuple[float, ...]
    calibration: tuple[str, ...]
    flags: tuple[str, ...]
    #: The range of magnitudes at which the recorder clips, where the format tells.
    clipping_pa: list[tuple[float, float] | None] = field(repr=False)

    gaps: Gaps = field(default=(), repr=False)
    start_time: datetime | None = None
    start_s: float = field(default=0.0, repr=False)

    @property
    def duration_s(self) -> float:
        return len(self.pressure) / self.sample_rate


def read(
    path: PathName,
    *,
    channels: Sequence[int | str] = (),
    start: float = 0.0,
    end: float | None = None,
    **options: Unpack[CalibrationOptions],
) -> Recording:
    """Read a recording as pascals, at its own sample rate.

    Parameters
    ----------
    path : path
        The file.
    channels : list of int or str
        Numbers from 1, or names. By default all that hold sound.
    start, end : float
        The part to read, in seconds from the file's start.
    **options
        The calibration: one of `pa_per_unit`, `full_scale_peak_db`, `calibrator` (with `calibrator_db`) and `leq`.
        Otherwise it comes from `calibration_table`, the file itself or earful.toml. With none, this raises
        `CalibrationError`.

    Returns
    -------
    Recording
        Every metric takes it in place of pascals and a sample rate.

    Examples
    --------
    >>> recording = earful.read("cab.wav", pa_per_unit=1)
    >>> recording.pressure.shape, recording.sample_rate
    ((144000, 2), 48000)
    """
    (calibration,) = Calibrations(options).for_files([Path(path)])
    _log.info("Calibration: %s.", calibration.wording)
    return load(Path(path), Selection(channel_keys(channels), start, end), calibration, with_gaps=True)


def load(path: Path, selection: Selection, calibration: Calibration, *, with_gaps: bool = False) -> Recording:
    """Read a whole recording. One that has gaps is refused unless the caller can deal `with_gaps`."""
    with naming(path), open_file(path) as audio:
        found = contents(audio, selection, calibration)
        track = found.only_track()
        if track.gaps and (not with_gaps or track.end - track.start > _MOST_SAMPLES_WITH_GAPS):
            raise FileError(gaps_message(track))
        pressure = np.concatenate(list(track.blocks(audio, 1 << 16)))
        remarks = [f"Channel {channel.number} is skipped: {reason}." for channel, reason in found.skipped.items()]
        for remark in [*audio.remarks.values(), *remarks]:
            warnings.warn(f"{path}: {remark}", stacklevel=2)
        flags = {flag for channel in track.channels for flag in channel.flags} | audio.remarks.keys()
    start = Clock().start_of(track.channels[0].channel, path.name).time
    return Recording(
        pressure[:, 0] if len(track.channels) == 1 else pressure,
        track.sample_rate,
        tuple(entry.channel.number for entry in track.channels),
        tuple(entry.channel.name for entry in track.channels),
        tuple(entry.pa_per_unit for entry in track.channels),
        tuple(entry.source for entry in track.channels),
        tuple(sorted(flags)),
        track.clipping_pa,
        track.gaps,
        start and start + timedelta(seconds=track.start / track.sample_rate),
        track.start / track.sample_rate,
    )


def gaps_message(track: Track) -> str:
    if not (stretches := track.stretches()):
        return "Nothing was recorded in this time."
    longest = max(stretches, key=lambda stretch: stretch.end - stretch.start)
    first_s = math.ceil(1000 * longest.start / track.sample_rate) / 1000
    last_s = math.floor(1000 * longest.end / track.sample_rate) / 1000
    return (
        "The recording has gaps, in which nothing was recorded. Choose a stretch without one; the longest is "
        f"--start {first_s:.10g} --end {last_s:.10g}."
    )


def channel_keys(channels: Sequence[int | str] | int | str) -> tuple[int | str, ...]:
    return (channels,) if isinstance(channels, int | str) else tuple(channels)
