"""The metric `tones`: the list of a sound's tones by ECMA-418-1, and the most prominent of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from earful.metrics.health import SILENT
from earful.metrics.levels import decibels
from earful.metrics.measurement import Measurement, Sound
from earful.metrics.narrowband import NARROWBAND, Narrowband, required_lines
from earful.metrics.tones.ratios import RATED_HZ, Tone, rate_tones
from earful.metrics.tones.steadiness import LEAST_PRESENCE, Presence
from earful.stream.intervals import Summary
from earful.stream.metric import Column, Findings, Metric
from earful.stream.results import Result
from earful.stream.settings import Settings
from earful.support.extras import need
from earful.support.kernels import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TOO_SHORT, TOO_UNSTEADY, NOT_RATED = "too short", "too unsteady", "outside the rated range"

_COARSEST_HZ = 2.5  # Of a sound of 0.4 s. With wider spacing, low tones are not resolved.
_SHORTEST_INTERVAL_S = 0.5  # A segment starts this often.
_MOST_LABELS = 5
# The columns of a series file of tones.
_LISTED: dict[str, type] = dict.fromkeys(["frequency_hz", "level_db", "tnr_db", "pr_db"], float)
_LISTED |= dict.fromkeys(["second_hz", "second_level_db"], float)
_LISTED |= dict.fromkeys(["prominent", "resolved", "steady"], bool)


@dataclass(frozen=True)
class Found:
    """The tones of one channel. `remark` says why the sound as a whole has no verdict, if it has none."""

    tones: Sequence[Tone] = ()
    most_prominent: Tone | None = None
    remark: str | None = None

    @property
    def prominent(self) -> bool | None:
        """Whether the sound has a prominent tone."""
        return None if self.remark else bool(self.most_prominent and self.most_prominent.prominent)


def find_tones(summary: Summary) -> Found:
    """Rate the tones of one channel and interval."""
    if not (lines := NARROWBAND.lines(summary)):
        return Found(remark=TOO_SHORT)
    presence = Presence(lines.power, lines.spacing_hz, lines.band_squares)
    listed = []
    for tone in rate_tones(lines.power, lines.spacing_hz, summary.sample_rate / 2, lines.averages):
        if presence.at(tone.frequency_hz) >= LEAST_PRESENCE:
            listed.append(tone)
        elif tone.margin_db >= 0:  # Weaker peaks are there by chance in the spectrum of a single burst of noise.
            listed.append(replace(tone, steady=False, prominent=None))
    if lines.spacing_hz > _COARSEST_HZ:
        return Found(listed, remark=TOO_SHORT)
    steady = [tone for tone in listed if tone.steady]
    best = max(steady, key=lambda tone: (bool(tone.prominent), tone.margin_db), default=None)
    if best and best.prominent:
        return Found(listed, best)
    # The mean spectrum understates a tone that comes and goes or glides, so it cannot clear such a sound.
    if presence.overall < LEAST_PRESENCE or len(steady) < len(listed):
        return Found(listed, remark=TOO_UNSTEADY)
    return Found(listed, best, NOT_RATED if best and best.prominent is None and best.margin_db >= 0 else None)


class TonesMetric(Metric):
    name = "tones"
    description = "The most prominent tone, by tone-to-noise ratio and prominence ratio"
    model = "ECMA-418-1"
    needs = (NARROWBAND,)
    lead_in_s = lead_out_s = 1
    remark = (
        "A tone is prominent if its tone-to-noise ratio (TNR) or its prominence ratio (PR) meets the criterion of "
        "ECMA-418-1, which also asks that a listener confirm it. Zwicker annoyance has no term for tones."
    )

    def columns(self, settings: Settings) -> list[Column]:
        # Beside annoyance there is no room for them, and `finding` names a prominent tone.
        shown = "annoyance" not in settings.running or settings.every is not None
        return [
            Column("tone_frequency_hz", "tone", "Hz", 0, shown=shown, place=2).described(
                "The frequency of the tone that is furthest above its criterion; empty if no tone is audible"
            ),
            Column("tone_level_db", "tone level", "dB", 1, shown=shown, place=2).described(
                "That tone's unweighted level"
            ),
            Column("tone_tnr_db", "TNR", "dB", 1, shown=shown, place=2).described("That tone's tone-to-noise ratio"),
            Column("tone_pr_db", "PR", "dB", 1, shown=shown, place=2).described("That tone's prominence ratio"),
            Column("tone_prominent", "prominent", kind=bool, shown=shown, place=2).described(
                "Whether the sound has a prominent tone"
            ),
            Column("tone_remark", "no verdict", kind=str, shown=shown, place=2).described(
                "Why `tone_prominent` is empty, if it is"
            ),
        ]

    def summarize(self, summary: Summary, settings: Settings, found: Findings) -> None:
        too_brief = settings.every is not None and settings.every < _SHORTEST_INTERVAL_S
        # The segments of a silent interval reach into its neighbours, whose tones are not its own.
        rated = Found(remark=TOO_SHORT) if too_brief else Found() if SILENT in found.flags else find_tones(summary)
        found.cells |= {"tone_prominent": rated.prominent, "tone_remark": rated.remark}
        if tone := rated.most_prominent:
            found.cells |= {"tone_frequency_hz": tone.frequency_hz, "tone_level_db": tone.level_db}
            found.cells |= {"tone_tnr_db": tone.tnr_db, "tone_pr_db": tone.pr_db}

    def finding(self, row: Mapping[str, Any]) -> str:
        if not (row.get("tone_prominent") or row.get("tone_remark") == NOT_RATED):
            return ""
        ratios = f"TNR {row['tone_tnr_db']:.1f} dB"
        if row["tone_pr_db"] is not None:
            ratios += f", PR {row['tone_pr_db']:.1f} dB"
        place = f"{row['tone_frequency_hz']:,.0f} Hz ({ratios})"
        if row["tone_prominent"]:
            return f"There is a prominent tone at {place}."
        side = "below" if row["tone_frequency_hz"] < RATED_HZ[0] else "above"
        return f"There is a strong tone at {place}, {side} the range that ECMA-418-1 rates."

    def whole_table(self, summary: Summary) -> dict[str, Array]:
        listed = find_tones(summary).tones
        table: dict[str, Array] = {}
        for name, kind in _LISTED.items():
            cells = [getattr(tone, name) for tone in listed]
            table[name] = np.ma.array([cell or 0 for cell in cells], kind, mask=[cell is None for cell in cells])
        return table


TONES = TonesMetric()


@dataclass(frozen=True, eq=False, repr=False)
class Tones(Result):
    """The tones of a sound.

    Attributes
    ----------
    tones : list of Tone
        The audible tones, by channel and then by rising frequency.
    most_prominent : Tone or None
        The tone that lies furthest above its criterion, in any channel that is long and steady enough to be rated.
    prominent : bool or None
        Whether any channel has a prominent tone. It is None if there is none, but a channel could not be rated.
    remarks : tuple of str
        Why a channel could not be rated: "too short", "too unsteady" or "outside the rated range".
    spectrum : Narrowband
        The spectrum in which the tones were found.
    """

    tones: list[Tone]
    most_prominent: Tone | None
    prominent: bool | None
    remarks: tuple[str, ...]
    spectrum: Narrowband
    flags: tuple[str, ...]
    model: str = TONES.model

    def to_frame(self) -> Any:
        """Give a pandas DataFrame with a row for each tone."""
        return need("pandas", "A DataFrame", "notebook").DataFrame(self._table()[1]).assign(flags=";".join(self.flags))

    def _words(self) -> str:
        words = [f"{len(self.tones)} found, {sum(bool(tone.prominent) for tone in self.tones)} prominent"]
        if tone := self.most_prominent:
            words.append(f"{tone.frequency_hz:.6g} Hz has a TNR of {tone.tnr_db:.1f} dB")
        return f"tones by {self.model}: {'; '.join([*words, *self.remarks])}"

    def _table(self) -> tuple[dict[str, Array], dict[str, Any]]:
        names = dict.fromkeys(["channel", *(field.name for field in fields(Tone))])
        return {}, {name: [getattr(tone, name) for tone in self.tones] for name in names}

    def _draw(self, ax: "Axes") -> None:
        self.spectrum.plot(ax)
        for tone in labelled(self.tones):
            ax.plot(tone.frequency_hz, tone.level_db, "v", color="firebrick" if tone.prominent else "gray")
            place = (tone.frequency_hz, tone.level_db)
            ax.annotate(f"{tone.frequency_hz:,.0f} Hz", place, (0, 6), textcoords="offset points", ha="center")
        ax.set_ylim(top=ax.get_ylim()[1] + 10)


def labelled(listed: Sequence[Tone]) -> list[Tone]:
    """Choose the most prominent few that lie an octave apart, so that their labels do not overprint."""
    chosen: list[Tone] = []
    for tone in sorted(listed, key=lambda tone: -tone.margin_db):
        if all(abs(np.log2(tone.frequency_hz / other.frequency_hz)) >= 1 for other in chosen):
            chosen.append(tone)
    return chosen[:_MOST_LABELS]


def tones(pressure: Sound, sample_rate: float | None = None, *, skip: float = 0.0) -> Tones:
    """Find the tones of a steady sound, with their tone-to-noise ratio, prominence ratio and verdict.

    Parameters
    ----------
    pressure : Recording, or array of shape (samples,) or (samples, channels)
        In pascals. Give 1 s or more; under 0.4 s low tones are not resolved, and under 0.1 s is an error.
    sample_rate : float
        In hertz, for an array.
    skip : float
        Seconds to leave out at the start.

    Returns
    -------
    Tones
        Its list `tones` is empty if there is none.

    References
    ----------
    ECMA-418-1, Psychoacoustic metrics for ITT equipment, part 1: prominent discrete tones.

    Examples
    --------
    >>> (whine,) = earful.tones(noise(60, 4) + tone(1250, 55, 4), 48000).tones
    >>> whine.frequency_hz, round(whine.tnr_db), whine.prominent
    (1250.0, 16, True)
    """
    measurement = Measurement(pressure, sample_rate, [NARROWBAND], skip=skip)
    channels = [required_lines(NARROWBAND, summary) for summary in measurement.summaries]
    found = [find_tones(summary) for summary in measurement.summaries]
    listed = [replace(tone, channel=number) for number, each in enumerate(found, 1) for tone in each.tones]
    leading = [replace(each.most_prominent, channel=n) for n, each in enumerate(found, 1) if each.most_prominent]
    best = max(leading, key=lambda tone: (bool(tone.prominent), tone.margin_db), default=None)
    remarks = tuple(dict.fromkeys(each.remark for each in found if each.remark))
    prominent = True if best and best.prominent else None if remarks else False
    levels_db = decibels(measurement.stack([lines.power[1:] for lines in channels]))
    spectrum = Narrowband(channels[0].frequency_hz[1:], levels_db, channels[0].spacing_hz, "Z", "dB", measurement.flags)
    return Tones(listed, best, prominent, remarks, spectrum, measurement.flags)
