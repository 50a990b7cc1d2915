"""Where a file's speed comes from: its pulses, its channel of speed, a table, or a stated constant."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypedDict, Unpack

import numpy as np

from earful.audio.calibration import Calibration
from earful.audio.channels import find_channel
from earful.audio.formats import open_file
from earful.audio.formats.base import AudioFile, Channel
from earful.audio.formats.units import is_rotation, rpm_per
from earful.audio.recording import Contents, Selection, Track, contents
from earful.audio.rotation_channels import rotation_channels
from earful.audio.scale import PathName
from earful.rotation.rpm import constant_speed, speed_of_channel, speed_of_rows
from earful.rotation.speed import Speed, positive
from earful.rotation.table import read_speed_table
from earful.rotation.tachometer import SMOOTHING_S, Tachometer
from earful.support.errors import EarfulError, FileError, naming
from earful.support.kernels import Array

_BLOCK = 1 << 17
_SAME_START_S = 0.01
_WAYS = "--tacho-channel N --pulses-per-rev Z, --rpm-channel N --rpm-per-unit X, --rpm-table FILE or a constant --rpm"


class SpeedOptions(TypedDict, total=False):
    """The keywords that state the speed of recordings. `read_speed` describes them."""

    tacho_channel: int | str | None
    pulses_per_rev: float | None
    tacho_threshold: float | None
    tacho_hysteresis: float | None
    tacho_falling: bool | None
    tacho_smoothing: float | None
    rpm_channel: int | str | None
    rpm_per_unit: float | None
    rpm_table: PathName | None
    rpm: float | None
    rpm_offset: float | None
    rpm_held: bool | None
    ratio: float | None


# Each of these options goes only with one of some sources. None stands for the file's own channel.
_SOURCES = ("tacho_channel", "rpm_channel", "rpm_table", "rpm")
_GOES_WITH: dict[str, tuple[str | None, ...]] = {
    **dict.fromkeys(
        ("pulses_per_rev", "tacho_threshold", "tacho_hysteresis", "tacho_falling", "tacho_smoothing"), _SOURCES[:1]
    ),
    "rpm_per_unit": ("rpm_channel",),
    **dict.fromkeys(("rpm_offset", "rpm_held"), ("rpm_table", "rpm_channel", None)),
}


def stated(options: SpeedOptions) -> dict[str, object]:
    """Keep the options that were given."""
    return {name: value for name, value in options.items() if value is not None and value is not False}


def _option(name: str) -> str:
    return f"--{name.replace('_', '-')}"


@dataclass(frozen=True)
class SpeedSource:
    """Checked options. With neither a `channel` nor a `known` speed, each file must have its own channel in rpm."""

    channel: int | str | None = None
    tachometer: Tachometer | None = None
    rpm_per_unit: float | None = None
    held: bool = False
    offset_s: float = 0.0
    ratio: float = 1.0
    known: Speed | None = None
    #: Of a table's numbers, so that a stopped batch does not resume with another table.
    digest: str = field(default="")

    @classmethod
    def of(cls, options: SpeedOptions) -> "SpeedSource":
        _check_combination(stated(options))
        offset_s, held = options.get("rpm_offset") or 0.0, bool(options.get("rpm_held"))
        if not np.isfinite(offset_s):
            raise EarfulError(f"--rpm-offset must be a number of seconds, not {offset_s}.")
        ratio = 1.0 if (given := options.get("ratio")) is None else positive("--ratio", given)
        source = cls(options.get("rpm_channel"), None, options.get("rpm_per_unit"), held, offset_s, ratio)
        if source.rpm_per_unit is not None:
            positive("--rpm-per-unit", source.rpm_per_unit)
        if (channel := options.get("tacho_channel")) is not None:
            return replace(source, channel=channel, tachometer=_tachometer(options))
        if table := options.get("rpm_table"):
            time, rpm = read_speed_table(Path(table))
            digest = hashlib.sha256(time.tobytes() + rpm.tobytes()).hexdigest()
            return replace(source, known=speed_of_rows(time, rpm, Path(table).name, held), digest=digest)
        return source if (constant := options.get("rpm")) is None else replace(source, known=constant_speed(constant))

    def channel_in(self, audio: AudioFile) -> Channel | None:
        """Find the channel that holds the speed, unless that comes from elsewhere."""
        if self.known:
            return None
        if self.channel is not None:
            return find_channel(audio.channels, self.channel)
        own = own_channels(audio)
        if len(own) > 1:
            listed = ", ".join(f"{channel.number} ({channel.name or channel.unit})" for channel in own)
            raise FileError(f"It has several channels of speed: {listed}. Choose one with --rpm-channel.")
        if not own:
            usable = [channel for channel in audio.channels if not channel.unusable and channel.length]
            seen = rotation_channels(audio, usable) if len(usable) > 1 else {}
            hints = "".join(f" Channel {channel.number} seems to hold {what}." for channel, what in seen.items())
            raise FileError(f"It has no channel in rpm.{hints} State the speed with {_WAYS}.")
        return own[0]

    def read(self, audio: AudioFile, selection: Selection) -> Speed:
        """Give the speed on the file's clock. Of a channel, only the time around the selection is read."""
        if channel := self.channel_in(audio):
            later_s = _starts_later_s(audio, channel, selection)
            speed = self._of_channel(audio, channel, selection, 1 + abs(self.offset_s + later_s)).moved(later_s)
        else:
            assert self.known is not None
            speed = self.known
        if self.ratio != 1:
            speed = replace(speed, source=f"{speed.source}, times {self.ratio:g}")
        return replace(speed.moved(self.offset_s, self.ratio), on_file_clock=True)

    def sounds(self, audio: AudioFile, selection: Selection, calibration: Calibration) -> Contents:
        """Give the file's contents without its channel of speed, which is no sound and takes no part in a pair."""
        channel = self.channel_in(audio)
        if channel in [find_channel(audio.channels, key) for key in selection.channels]:
            raise FileError("The channel of the speed is no sound. Leave it out of --channels.")
        found = contents(audio, selection, calibration)
        taken = found.sound_channels
        skipped = {other: why for other, why in found.skipped.items() if other != channel}
        if channel in taken:
            if not (others := sorted(other.number for other in taken if other != channel)):
                raise FileError("It has no channel of sound besides that of the speed.")
            found = contents(audio, replace(selection, channels=tuple(others)), calibration)
        return replace(found, skipped=skipped)

    def _of_channel(self, audio: AudioFile, channel: Channel, selection: Selection, margin_s: float) -> Speed:
        rate, words = channel.sample_rate, f"channel {channel.number}"
        if channel.unusable or not (channel.length and 0 < rate < np.inf):
            raise FileError(f"There is no speed in {words}: {channel.unusable or 'it has no samples or no rate'}.")
        margin_s += 2 / rate
        start = min(channel.length - 1, max(0, int((selection.start_s - margin_s) * rate)))
        stop = (
            channel.length if selection.end_s is None else min(channel.length, int((selection.end_s + margin_s) * rate))
        )

        def blocks(factor: float = 1.0) -> Iterator[Array]:
            for block in audio.blocks([channel], start, stop, _BLOCK):
                yield factor * block[:, 0]

        if self.tachometer:
            words += f", at {self.tachometer.pulses_per_rev:g} pulses per revolution"
            return self.tachometer.speed(lambda: map(np.nan_to_num, blocks()), stop - start, rate, start / rate, words)
        own_factor = (rpm_per(channel.unit) or 0) * channel.units_per_value
        if not (factor := self.rpm_per_unit or own_factor):
            raise FileError(
                f"The file does not state the scale of {words}. Give the rpm at a value of 1 as --rpm-per-unit."
            )
        words += f", at {factor:.7g} rpm per unit" if self.rpm_per_unit else f", in {channel.unit}"
        full_rpm = factor * channel.clipping[0] if channel.clipping and channel.clipping[1] > 1 else np.inf
        return speed_of_channel(blocks(factor), rate, start / rate, words, self.held, full_rpm)


def _starts_later_s(audio: AudioFile, channel: Channel, selection: Selection) -> float:
    """Tell how long after the sound a channel starts, where the file gives each its own exact time."""
    chosen = [find_channel(audio.channels, key) for key in selection.channels] or audio.channels
    own, of_sounds = channel.origin.stamp, [c.origin.stamp for c in chosen if c.could_be_sound and c != channel]
    if not own or own.approximate:
        return 0.0
    later_s = [(own.time - stamp.time).total_seconds() for stamp in of_sounds if stamp] or [0.0]
    if max(later_s) - min(later_s) > _SAME_START_S:
        raise FileError("Its channels of sound start at different times. Choose some that agree, with --channels.")
    return later_s[0]


def own_channels(audio: AudioFile) -> list[Channel]:
    """Find the channels whose unit is that of a shaft's speed."""
    return [channel for channel in audio.channels if is_rotation(channel.unit)]


def during(speed: Speed, track: Track) -> Speed:
    """Keep the speed of the time in which a track was recorded."""
    return speed.within((part.start / track.sample_rate, part.end / track.sample_rate) for part in track.stretches())


def _check_combination(given: dict[str, object]) -> None:
    if unknown := given.keys() - SpeedOptions.__annotations__.keys():
        raise EarfulError(f"Unknown option {min(unknown)!r}; a speed takes {', '.join(SpeedOptions.__annotations__)}.")
    sources = [name for name in _SOURCES if name in given]
    if len(sources) > 1:
        raise EarfulError(f"State the speed in one way, not with both {_option(sources[0])} and {_option(sources[1])}.")
    for name, wanted in _GOES_WITH.items():
        if name in given and (sources[0] if sources else None) not in wanted:
            raise EarfulError(f"{_option(name)} goes with {' or '.join(_option(each) for each in wanted if each)}.")


def _tachometer(options: SpeedOptions) -> Tachometer:
    if (pulses_per_rev := options.get("pulses_per_rev")) is None:
        raise EarfulError(
            "A tachometer needs --pulses-per-rev, which cannot be read from its signal. Missing teeth count too: "
            "a 60-2 wheel has 60."
        )
    trigger = options.get("tacho_threshold"), options.get("tacho_hysteresis"), bool(options.get("tacho_falling"))
    smoothing_s = options.get("tacho_smoothing")
    return Tachometer(pulses_per_rev, *trigger, SMOOTHING_S if smoothing_s is None else smoothing_s)


def read_speed(path: PathName, **options: Unpack[SpeedOptions]) -> Speed:
    """Read the speed that belongs to a recording. With no option, it is the file's own channel in rpm.

    Parameters
    ----------
    path : path
        The recording.
    **options
        One source: `tacho_channel` with `pulses_per_rev`; `rpm_channel`, with `rpm_per_unit` unless the file states
        its scale; `rpm_table`, a CSV or xlsx file of times and speeds; or a constant `rpm`. Pulses also take
        `tacho_threshold`, `tacho_hysteresis`, `tacho_falling` and `tacho_smoothing`, as in `speed_from_pulses`. Values
        also take `rpm_offset`, seconds that are added to their times, and `rpm_held`, as in `speed_from_rpm`. `ratio`
        is the speed of the shaft of interest over that of the measured one.

    Returns
    -------
    Speed
        It goes with any part of the file that `earful.read` gives.

    Examples
    --------
    >>> print(earful.read_speed("cab.wav", rpm=1500, ratio=2).rpm(1))
    [3000.]
    """
    source = SpeedSource.of(options)
    with naming(Path(path)), open_file(Path(path)) as audio:
        return source.read(audio, Selection())
