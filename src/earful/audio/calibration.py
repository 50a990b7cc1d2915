"""Which calibration holds for a channel: the option, the table, the file's own, or earful.toml. Never a guess."""

import logging
import math
import os
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import chain
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from earful.audio.calibration_table import Entry, match_entries, read_entries
from earful.audio.channels import find_channel, group_channels
from earful.audio.checks import REFERENCE_PA, valid_block
from earful.audio.conditioning import OffsetFilter, Resampler, audible_rate
from earful.audio.formats.base import AudioFile, Channel
from earful.audio.gaps import recorded
from earful.audio.scale import Numbers, PathName, Scale, stated_scale
from earful.support.errors import CalibrationError, naming

NO_SOUND = "no_sound"
OVERRIDDEN = "calibration_overridden"
SETTINGS_FILE = "earful.toml"
_SETTINGS = ("pa_per_unit", "full_scale_peak_db", "calibrator", "calibrator_db")
_WAYS = (
    "Give one of: --pa-per-unit X (pascals at a sample value of 1); --calibrator FILE (a recorded 94 dB tone); "
    "--full-scale-peak-db DB; --leq DB (the known level of one file); --calibration-table FILE; or pa_per_unit = X "
    f"in an {SETTINGS_FILE} in the recording's folder or above it. In Python they are the keywords pa_per_unit, "
    "calibrator, and so on."
)
_log = logging.getLogger("earful")

#: A file's name, where the calibration of one of its channels came from, and its pascals per unit.
CalibrationUse = tuple[str, str, float]


@dataclass(frozen=True)
class Calibrated:
    channel: Channel
    pa_per_unit: float
    source: str
    seems_no_sound: bool = False

    @property
    def flags(self) -> tuple[str, ...]:
        own = self.channel.pa_per_unit
        overridden = own is not None and not math.isclose(own, self.pa_per_unit, rel_tol=1e-6)
        return tuple(flag for flag, holds in ((OVERRIDDEN, overridden), (NO_SOUND, self.seems_no_sound)) if holds)


@dataclass(frozen=True)
class Calibration:
    """All that the user has stated for one file."""

    option: Scale | None = None
    entries: tuple[Entry, ...] = ()
    #: The scale in earful.toml, or what is wrong with that file.
    default: Scale | str | None = None

    @property
    def wording(self) -> str:
        """Name what holds, as far as can be told without opening the file."""
        if scales := [self.option] if self.option else [entry.scale for entry in self.entries]:
            return " and ".join(dict.fromkeys(scale.source for scale in scales))
        if isinstance(self.default, Scale):
            return f"{self.default.source}, for files that carry none of their own"
        return "each file's own, where it carries one"

    def apply(self, audio: AudioFile, channels: Sequence[Channel]) -> tuple[list[Calibrated], dict[Channel, str]]:
        """The channels that have a calibration, and the message for each that has none."""
        calibrated, refused = [], {}
        level_factor = cache(lambda leq_db, measured: _factor_for_level(audio, measured, leq_db))
        entries = self._entries_by_channel(audio)
        for channel in channels:
            entry = entries.get(channel) or entries.get(None)
            try:
                if channel.unscalable:
                    raise CalibrationError(channel.unscalable)
                scale = self.option or (entry.scale if entry else self._own_or_default(audio, channel))
                if scale.leq_db is None:
                    factor = scale.factor(channel.number, len(audio.channels))
                else:
                    factor = level_factor(scale.leq_db, (channel,) if channel in entries else tuple(channels))
                calibrated.append(Calibrated(channel, factor, scale.source))
            except CalibrationError as error:
                refused[channel] = str(error)
        return calibrated, refused

    def _entries_by_channel(self, audio: AudioFile) -> dict[Channel | None, Entry]:
        entries: dict[Channel | None, Entry] = {}
        for entry in () if self.option else self.entries:
            with naming(f"Row {entry.row} of the calibration table"):
                earlier = entries.setdefault(
                    find_channel(audio.channels, entry.channel) if entry.channel else None, entry
                )
                if earlier.scale != entry.scale:
                    raise CalibrationError(f"It contradicts row {earlier.row}. Keep one, or name their channels.")
        return entries

    def _own_or_default(self, audio: AudioFile, channel: Channel) -> Scale:
        if channel.scale_doubt:
            raise CalibrationError(f"{channel.scale_doubt} Say with --pa-per-unit how many pascals a value of 1 is.")
        if channel.pa_per_unit is not None:
            return Scale(f"the file's own ({audio.maker})", (channel.pa_per_unit,))
        if isinstance(self.default, Scale):
            return self.default
        unit = f"is in {channel.unit}, not in pascals, and " if channel.unit else ""
        raise CalibrationError(
            self.default or f"The recording {unit}has no calibration, which levels and loudness need. {_WAYS}"
        )


def says_none_was_given(message: str) -> bool:
    """Tell whether an error's message is that of a recording for which no calibration was given at all."""
    return message.endswith(_WAYS)


class CalibrationOptions(TypedDict, total=False):
    """The calibration keywords of every function that reads recordings. `docs/calibration.md` explains them."""

    pa_per_unit: Numbers | None
    full_scale_peak_db: Numbers | None
    calibrator: PathName | Sequence[PathName] | None
    calibrator_db: float | None
    leq: float | None
    calibration_table: PathName | None


class Calibrations:
    """Reads what the options name, once, and tells what holds for each file."""

    def __init__(self, options: CalibrationOptions) -> None:
        if unknown := options.keys() - CalibrationOptions.__annotations__:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        ways: dict[str, Any] = dict(options)
        table = ways.pop("calibration_table", None)
        self._option = stated_scale(**ways)
        self._table = Path(table) if table else None
        self._entries = read_entries(self._table) if self._table else []
        self._settings_path, self._read_settings = cache(_settings_path), cache(_read_settings)

    def is_calibrator(self, file: Path) -> bool:
        """Whether the file is a calibrator recording in use, and so none of the sounds to be analysed."""
        default = self._default(file)
        scales = [self._option, default if isinstance(default, Scale) else None]
        return os.path.realpath(file) in self._listed_recordings.union(*(s.recordings for s in scales if s))

    def files_read(self, recordings: Sequence[Path]) -> set[Path]:
        """The table, settings files and calibrator recordings that the calibration of these recordings reads."""
        scales = [self._option, *map(self._default, recordings)]
        calibrators = self._listed_recordings.union(*(s.recordings for s in scales if isinstance(s, Scale)))
        settings = {self._settings_path(recording.absolute().parent) for recording in recordings}
        return {Path(path) for path in (self._table, *settings, *calibrators) if path}

    def for_files(self, files: Sequence[Path]) -> list[Calibration]:
        if self._option and self._option.leq_db is not None and len(files) > 1:
            raise CalibrationError(
                f"leq sets the level of one file. On {len(files)} files it would erase the differences between "
                "them; use another calibration."
            )
        if self._option:
            return [Calibration(self._option)] * len(files)
        matched = match_entries(self._table, self._entries, files) if self._table else {}
        used = {entry for found in matched.values() for entry in found}
        if len(files) > 1 and (unused := [entry for entry in self._entries if entry not in used]):
            listed = ", ".join(f"row {entry.row} ({entry.file})" for entry in unused[:5])
            _log.warning("%s: %d of its calibrations match no recording: %s.", self._table, len(unused), listed)
        return [Calibration(None, tuple(matched.get(file, ())), self._default(file)) for file in files]

    def for_live_input(self, channels: int) -> tuple[float, ...]:
        scale = self.live_scale()
        return tuple(scale.factor(number, channels) for number in range(1, channels + 1))

    def live_scale(self) -> Scale:
        """Give the option's scale, or else that of earful.toml for the working folder."""
        scale = self._option or self._default(Path("live"))
        if not isinstance(scale, Scale):
            raise CalibrationError(scale or f"The input has no calibration. --calibrate measures one. {_WAYS}")
        if scale.leq_db is not None:
            raise CalibrationError("leq is the level of one file. Live input needs another calibration.")
        return scale

    @cached_property
    def _listed_recordings(self) -> set[str]:
        return {recording for entry in self._entries for recording in entry.scale.recordings}

    def _default(self, file: Path) -> Scale | str | None:
        return None if self._option else self._read_settings(self._settings_path(file.absolute().parent))


def _settings_path(folder: Path) -> Path | None:
    """The nearest earful.toml at or above a recording's folder. For live input that is the working folder."""
    # A folder of recordings may be a link to another disk. It lies below both the link's place and its own.
    linked, real = Path(os.path.abspath(folder)), folder.resolve()
    candidates = (place / SETTINGS_FILE for place in (real, *real.parents, *linked.parents))
    return next((path for path in candidates if os.path.isfile(path)), None)


def _read_settings(path: Path | None) -> Scale | str | None:
    if path is None:
        return None
    try:
        settings = tomllib.loads(path.read_text("utf-8-sig"))
        if isinstance(settings.get("calibration"), dict):
            settings |= settings.pop("calibration")
        settings = {key.lower().replace("-", "_"): value for key, value in settings.items()}
        if unknown := settings.keys() - _SETTINGS:
            raise CalibrationError(f"Unknown setting {min(unknown)!r}; the settings are {', '.join(_SETTINGS)}.")
        scale = stated_scale(**settings, folder=path.parent)
    except (OSError, ValueError, RecursionError) as error:
        return f"{path}: {error}"
    return scale and replace(scale, source=f"{scale.source} in {path}")


def _factor_for_level(audio: AudioFile, channels: Sequence[Channel], leq_db: float) -> float:
    """Measured over the whole file as the level meter measures it, and averaged by energy over the channels."""
    powers = []
    for group in group_channels(channels):
        sample_rate = round(group[0].sample_rate)
        energy, count = 0.0, 0
        for start, stop in recorded(group[0].gaps, 0, group[0].length):
            stages = [(OffsetFilter(sample_rate), Resampler(sample_rate, audible_rate(sample_rate))) for _ in group]
            for block in chain(audio.blocks(group, start, stop, sample_rate), [np.empty((0, len(group)))]):
                if not np.isfinite(block).all():
                    valid_block(block, first_sample=count)
                last = not len(block)
                for (offset_filter, to_audible), samples in zip(stages, block.T, strict=True):
                    energy += np.square(to_audible.push(offset_filter.push(samples.copy(), last), last)).sum()
                count += len(block)
        powers.append(energy / max(count, 1) * sample_rate / audible_rate(sample_rate))
    if not 0 < sum(powers) < math.inf:
        raise CalibrationError("The recording is silent, so no scale gives it the stated leq.")
    return float(REFERENCE_PA * 10 ** (leq_db / 20) / math.sqrt(sum(powers) / len(channels)))
