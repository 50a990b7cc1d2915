"""The two metrics. Each row has its channel as if at both ears and, of two channels, the binaural value as well."""

from collections.abc import Mapping

from earful.metrics.moore_glasberg import stationary
from earful.metrics.moore_glasberg.cochlea import PART_2, PART_3
from earful.metrics.moore_glasberg.meter import ALONE, BINAURAL, LONG_TERM, SHORT_TERM, LoudnessMeter
from earful.stream.intervals import Summary
from earful.stream.meter import Frames, Meter, Source
from earful.stream.metric import ALL_FIELDS, Column, Family, Findings, Flag, Metric, Quantity
from earful.stream.rows import OUT_OF_RANGE
from earful.stream.settings import Settings
from earful.support.kernels import Array

_SETTLING_S = 0.5
SHORT = Flag(
    "short_for_moore_glasberg",
    "The sound ends within 0.5 s, while its long-term loudness by ISO 532-3 may still be rising.",
    place=1,
)
_FAMILY = Family(
    "moore_glasberg",
    "Binaural loudness",
    "Loudness by Moore and Glasberg (ISO 532-2 and ISO 532-3). A channel's own value is that of the same sound at both "
    "ears. The value of both ears takes two channels as left and right, each of which inhibits the other. These sones "
    "differ from Zwicker's, and take no part in annoyance.",
)


def _columns(name: str, label: str, unit: str, shown: bool, what: str) -> list[Column]:
    """Make the column of a channel alone, and that of two ears. `what` starts their descriptions."""
    decimals, last_word = (1 if unit.endswith("phon") else 2), unit.split()[-1]
    alone = Column(f"{ALONE}_{name}_{last_word}", label, unit, decimals, shown=shown, place=2)
    both = Column(f"{BINAURAL}_{name}_{last_word}", "both ears", unit, decimals, shown=shown, two_ears=True, place=2)
    return [
        alone.described(f"{what}, with this channel at both ears"),
        both.described(f"{what}, with the two channels as left and right ear"),
    ]


class TimeVaryingMetric(Metric):
    name, other_names, model = "mg_loudness", ("iso_532_3",), "ISO 532-3:2023"
    description = "Binaural loudness over time, by Moore and Glasberg"
    family, flags, fields = _FAMILY, (SHORT,), ALL_FIELDS
    quantity: Quantity = Quantity(f"{ALONE}_{LONG_TERM}", "long-term loudness", "N", "sone", PART_3.cam, "Cam")
    lead_in_s = 15  # Twenty time constants of the long-term release.

    def meters(self, settings: Settings, source: Source) -> list[Meter]:
        return [LoudnessMeter(source.sample_rate, settings.field, settings.specific)]

    def columns(self, settings: Settings) -> list[Column]:
        return [
            *_columns(f"{LONG_TERM}_max", "ISO 532-3", "max sone", True, "The highest long-term loudness"),
            *_columns(f"{LONG_TERM}_max", "ISO 532-3", "max phon", False, "The highest long-term loudness level"),
            *_columns(f"{LONG_TERM}_mean", "ISO 532-3", "mean sone", False, "The mean long-term loudness"),
            *_columns(
                f"{SHORT_TERM}_max", "ISO 532-3, short-term", "max sone", False, "The highest short-term loudness"
            ),
        ]

    def summarize(self, summary: Summary, settings: Settings, found: Findings) -> None:
        for ears in (ALONE, BINAURAL):
            if long_term := summary.tallies.get(f"{ears}_{LONG_TERM}"):
                found.cells |= {
                    f"{ears}_{LONG_TERM}_max_sone": long_term.max.item(),
                    f"{ears}_{LONG_TERM}_max_phon": PART_3.phon(long_term.max.item()),
                    f"{ears}_{LONG_TERM}_mean_sone": long_term.mean.item(),
                    f"{ears}_{SHORT_TERM}_max_sone": summary.tallies[f"{ears}_{SHORT_TERM}"].max.item(),
                }
        if not settings.has_intervals and summary.heard_s < _SETTLING_S:
            found.flags.add(SHORT)

    def series_table(self, series: Mapping[str, Frames], begin_s: float) -> dict[str, Array]:
        names = [f"{ears}_{term}" for ears in (ALONE, BINAURAL) for term in (LONG_TERM, SHORT_TERM)]
        columns = {f"{name}_sone": series[name].values for name in names if name in series}
        return {"time_s": series[self.quantity.name].time, **columns}


class StationaryMetric(Metric):
    name, other_names, model = "mg_stationary", ("iso_532_2",), "ISO 532-2:2017"
    description = "Binaural loudness of a steady sound, by Moore and Glasberg"
    family, fields = _FAMILY, ALL_FIELDS

    def meters(self, settings: Settings, source: Source) -> list[Meter]:
        return [stationary.SpectrumMeter()]

    def columns(self, settings: Settings) -> list[Column]:
        return [
            *_columns("stationary", "ISO 532-2", "sone", True, "The loudness"),
            *_columns("stationary", "ISO 532-2", "phon", False, "The loudness level"),
        ]

    def summarize(self, summary: Summary, settings: Settings, found: Findings) -> None:
        for ears, series in ((ALONE, stationary.SPECTRUM), (BINAURAL, stationary.BOTH_SPECTRA)):
            if spectra := summary.tallies.get(series):
                sone = float(PART_2.total(stationary.pattern_of_sums(spectra.sum, settings.field)))
                found.cells |= {f"{ears}_stationary_sone": sone, f"{ears}_stationary_phon": PART_2.phon(sone)}
                if sone > PART_2.highest_sone:
                    found.flags.add(OUT_OF_RANGE)


TIME_VARYING, STATIONARY = METRICS = TimeVaryingMetric(), StationaryMetric()
