"""Compares variants of a sound with a reference: each metric, the spectrum, and the tones."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from scipy.special import stdtrit

from earful.audio.calibration import CalibrationOptions
from earful.audio.recording import Selection, channel_keys
from earful.audio.scale import PathName
from earful.batch import runs
from earful.batch.job import Job
from earful.batch.journal import Entry
from earful.diagnosis.limits import matching_channel
from earful.diagnosis.treatments import TONE_HALF_WIDTH
from earful.metrics.catalog import settings_for
from earful.metrics.overview import Overview
from earful.metrics.spectrum import SPECTRUM
from earful.metrics.tones.bands import critical_bandwidth, masking_index
from earful.metrics.tones.prominence import TONES
from earful.metrics.tones.ratios import Tone
from earful.stream.metric import Column
from earful.stream.rows import PARTIAL, Row
from earful.stream.settings import Settings
from earful.support.errors import EarfulError, FileError
from earful.support.extras import need

#: The columns of `Comparison.rows`.
COLUMNS = (
    *(Column(name, name, kind=str) for name in ("file", "reference")),
    Column("channel", "channel", kind=int),
    Column("column", "column", kind=str),
    *(Column(name, name) for name in ("before", "after", "difference", "change_percent", "variation")),
    Column("exceeds_variation", "exceeds variation", kind=bool),
    Column("frequency_hz", "tone", "Hz"),
    *(Column(name, name, kind=str) for name in ("tone", "flags", "error")),
)
#: What `column` is in the rows of tones.
TONE_LEVEL = "tone_level_db"
MOST_VARIANTS = 100

# A recording's variation is that between about so many pieces of it, each of whole seconds.
_PIECES, _FEWEST_PIECES = 20, 3
_QUANTILE = 0.99
# A difference this small is within the models' accuracy, however steady two synthetic sounds may be.
_LEAST_DB, _LEAST_SHARE = 0.05, 0.005
# A tone that is closer than this to being masked comes and goes by chance.
_CLEARLY_AUDIBLE_DB = 4


@dataclass(frozen=True, eq=False)
class Variant:
    """One recording: the `rows` of its channels, those of its `pieces`, and the overviews of its tracks."""

    job: Job
    rows: list[Row]
    pieces: list[Row]
    overviews: list[Overview]

    @property
    def measured(self) -> list[Row]:
        return [row for row in self.rows if row.get("annoyance") is not None]

    def overview_of(self, channel: int) -> tuple[Overview, int]:
        """Give the overview that holds a channel, and the channel's index in it."""
        return next(
            (overview, index)
            for overview in self.overviews
            for index, row in enumerate(overview.rows)
            if row["channel"] == channel
        )

    def of_pieces(self, channel: int, column: str) -> list[float]:
        return [row[column] for row in self.pieces if row["channel"] == channel and row.get(column) is not None]


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The differences between a reference recording and its variants.

    Attributes
    ----------
    rows
        The table that `earful compare` writes, as a list of dicts.
    """

    reference: Variant
    variants: list[Variant]
    settings: Settings
    rows: list[Row]

    def __repr__(self) -> str:
        changes = [row for row in self.rows if row["column"] == "annoyance" and row["change_percent"] is not None]
        words = [f"{Path(row['file']).name} channel {row['channel']} {row['change_percent']:+.1f} %" for row in changes]
        return f"<annoyance against {self.reference.job.path.name}: {', '.join(words[:4])}{', …' * (len(words) > 4)}>"

    def to_frame(self) -> Any:
        """Give `rows` as a pandas DataFrame."""
        return need("pandas", "A DataFrame", "notebook").DataFrame(self.rows)


def compare(
    reference: PathName,
    variants: PathName | Iterable[PathName],
    *,
    metrics: str | Iterable[str] | None = None,
    field: str = "free",
    weighting: str = "din",
    channels: Sequence[int | str] = (),
    start: float = 0.0,
    end: float | None = None,
    **calibration: Unpack[CalibrationOptions],
) -> Comparison:
    """Compare recordings with a reference, as `earful compare` does.

    Parameters
    ----------
    reference : path
        The recording that the others are compared with.
    variants : path or list of paths
        Recordings, or folders of them.
    metrics : str or list of str, optional
        Those to compare besides levels, annoyance, third octaves and tones.
    field, weighting, channels, start, end, **calibration
        As for `earful.analyze`.

    Returns
    -------
    Comparison
        Its `rows` have `before`, `after`, `difference`, `change_percent`, `variation` and `exceeds_variation` for
        each variant, channel and column. A tone's row says under `tone` whether it came, went or stayed.

    Examples
    --------
    >>> earful.signals.write_sound(Path("loud.wav"), noise(66, 3))
    >>> earful.signals.write_sound(Path("quiet.wav"), noise(60, 3, seed=1))
    >>> rows = earful.compare("loud.wav", "quiet.wav", pa_per_unit=1).rows
    >>> [(round(row["difference"]), row["exceeds_variation"]) for row in rows if row["column"] == "laeq_db"]
    [(-6, True)]
    """
    listed = [Path(path) for path in ([variants] if isinstance(variants, str | PathLike) else variants)]
    selection = Selection(channel_keys(channels), start, end)
    return run(plan(Path(reference), listed, calibration, selection, metrics, field, weighting))


def plan(
    reference: Path,
    variants: Sequence[Path],
    calibration: CalibrationOptions,
    selection: Selection,
    metrics: str | Iterable[str] | None,
    field: str,
    weighting: str,
) -> list[Job]:
    """Make a job for each recording, the reference first."""
    if reference.is_dir():
        raise FileError(
            f"{reference} is a folder. The first path is the one recording that the others are compared with."
        )
    names = [metrics] if isinstance(metrics, str) else list(metrics or ())
    settings = settings_for([*names, SPECTRUM.name], field=field, weighting=weighting)
    jobs = runs.plan([reference, *variants], calibration, selection, settings, overview=True)
    if jobs[0].path.resolve() != reference.resolve():
        raise FileError(f"{reference} is a pattern. The first path is the one recording that others are compared with.")
    if not 1 <= len(jobs) - 1 <= MOST_VARIANTS:
        raise EarfulError(f"Name 1 to {MOST_VARIANTS} recordings other than the reference, not {len(jobs) - 1}.")
    return jobs


def run(jobs: Sequence[Job], progress: runs.Progress = lambda done, total: None) -> Comparison:
    """Analyse each recording as a whole, and again in pieces, and compare all with the first."""
    with runs.completed(jobs, progress=lambda done, total: progress(done, 2 * total)) as results:
        wholes = [(list(runs.rows_of_entries([entry])), list(entry.overviews())) for entry in results.entries]
    if errors := [row["error"] for row in wholes[0][0] if row["error"]]:
        raise FileError(f"{jobs[0].label}: {errors[0]}")
    in_pieces = [Entry(_in_pieces(job, rows)) for job, (rows, _) in zip(jobs, wholes, strict=True)]
    runs.complete(in_pieces, None, lambda done, total: progress(total + done, 2 * total))
    reference, *variants = (
        Variant(job, rows, [row for row in entry.rows() if PARTIAL.name not in row["flags"]], overviews)
        for job, (rows, overviews), entry in zip(jobs, wholes, in_pieces, strict=True)
    )
    settings = jobs[0].settings
    rows = [row for variant in variants for row in _rows(reference, variant, compared_columns(settings))]
    return Comparison(reference, variants, settings, rows)


def compared_columns(settings: Settings) -> list[Column]:
    """List the columns of numbers. Those of the most prominent tone are left out, since that may be another tone."""
    metrics = [metric for metric in settings.running.values() if metric is not TONES]
    columns = {column.name: column for metric in metrics for column in metric.columns(settings)}
    numbers = [column for column in columns.values() if column.kind is float and column.unit != "Hz"]
    return sorted(numbers, key=lambda column: column.place)


def _in_pieces(job: Job, rows: Sequence[Row]) -> Job:
    duration_s = max(row["duration_s"] or 0 for row in rows)
    every_s = float(max(1, math.floor(duration_s / _PIECES)))
    settings = replace(job.settings, every=every_s, statistic=job.settings.basis, specific=False)
    return replace(job, settings=settings, overview=False)


def _rows(reference: Variant, variant: Variant, columns: Sequence[Column]) -> Iterator[Row]:
    blank: Row = dict.fromkeys(column.name for column in COLUMNS)
    blank |= {"file": variant.job.label, "reference": reference.job.label, "flags": ""}
    for failed in (row for row in variant.rows if row["error"]):
        yield blank | {"channel": failed["channel"], "error": failed["error"]}
    for after in variant.measured:
        channel = after["channel"]
        if not (before := matching_channel(reference.measured, channel)):
            yield blank | {"channel": channel, "error": f"The reference has no channel {channel} to compare with."}
            continue
        flags = dict.fromkeys(filter(None, [*before["flags"].split(";"), *after["flags"].split(";")]))
        about = blank | {"channel": channel, "flags": ";".join(flags)}
        for column in columns:
            if before[column.name] is not None or after[column.name] is not None:
                pieces = reference.of_pieces(before["channel"], column.name), variant.of_pieces(channel, column.name)
                yield about | _difference(column.name, before[column.name], after[column.name], _variation(*pieces))
        old, new = _tones_of(reference, before["channel"]), _tones_of(variant, channel)
        yield from (about | change for change in _tone_changes(old, new))


def _variation(before: Sequence[float], after: Sequence[float]) -> float | None:
    """Give the pooled standard deviation of the pieces times Student's t, which is the larger the fewer they are."""
    if min(len(before), len(after)) < _FEWEST_PIECES:
        return None
    freedom = len(before) + len(after) - 2
    variance = (len(before) * np.var(before) + len(after) * np.var(after)) / freedom
    return float(stdtrit(freedom, _QUANTILE) * math.sqrt(variance))


def _difference(name: str, before: float | None, after: float | None, variation: float | None = None) -> Row:
    cells: Row = {"column": name, "before": before, "after": after}
    if before is None or after is None:
        return cells
    is_level = name.endswith(("_db", "_phon"))
    cells["difference"] = after - before
    if before and not is_level:
        cells["change_percent"] = 100 * (after - before) / abs(before)
    if variation is not None:
        cells["variation"] = max(variation, _LEAST_DB if is_level else _LEAST_SHARE * abs(before))
        cells["exceeds_variation"] = abs(after - before) > cells["variation"]
    return cells


def _tones_of(variant: Variant, channel: int) -> list[Tone]:
    return [tone for tone in variant.overview_of(channel)[0].tones if tone.channel == channel]


def _tone_changes(old: Sequence[Tone], new: Sequence[Tone]) -> list[Row]:
    """Pair the tones that lie within an eighth of a critical band of each other, the most prominent first."""
    unpaired, pairs = list(new), list[tuple[Tone | None, Tone | None]]()
    for tone in sorted(old, key=lambda tone: -tone.margin_db):
        reach_hz = TONE_HALF_WIDTH * critical_bandwidth(tone.frequency_hz)
        near = [other for other in unpaired if abs(other.frequency_hz - tone.frequency_hz) <= reach_hz]
        pairs.append((tone, partner := max(near, key=lambda other: other.level_db, default=None)))
        if partner:
            unpaired.remove(partner)
    changes = []
    for before, after in [*pairs, *((None, tone) for tone in unpaired)]:
        present = [tone for tone in (before, after) if tone]
        if any(
            tone.prominent or tone.tnr_db >= masking_index(tone.frequency_hz) + _CLEARLY_AUDIBLE_DB for tone in present
        ):
            cells = _difference(TONE_LEVEL, before.level_db if before else None, after.level_db if after else None)
            change = "stayed" if before and after else "came" if after else "went"
            changes.append(cells | {"frequency_hz": present[-1].frequency_hz, "tone": change})
    return sorted(changes, key=lambda change: change["frequency_hz"])
