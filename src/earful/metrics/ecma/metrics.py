"""The hearing model's three metrics. No name of their columns can be taken for one of the Zwicker family."""

import math
from collections.abc import Mapping

from earful.audio.conditioning import MODEL_RATE_HZ
from earful.metrics.ecma import values
from earful.metrics.ecma.envelopes import HOP
from earful.metrics.ecma.meter import EcmaMeter
from earful.stream.intervals import Summary
from earful.stream.meter import Frames, Meter, Source
from earful.stream.metric import Column, Family, Findings, Flag, Metric, Quantity
from earful.stream.settings import Settings
from earful.stream.tally import Tally
from earful.support.kernels import Array

SHORT = Flag("short_for_ecma", "Under 0.32 s of sound is too short for ECMA-418-2.", place=1)
AUDIBLE = Column("ecma_audible", "audible", kind=bool, description="Whether the standard calls the sound audible")
FREQUENCY = Column(
    values.TONAL_FREQUENCY.column(),
    "at",
    "Hz",
    0,
    shown=True,
    description="The frequency of the band with the most tonality",
)
_STATISTIC_WORDS = {"power_mean": "power mean", "mean": "mean", "p90": "90th percentile"}
_FAMILY = Family(
    "ecma",
    "ECMA-418-2",
    "The Sottek Hearing Model has units of its own. Its values do not compare with those above, and take no part in "
    "annoyance. The standard calls tonality prominent above 0.4 tu_HMS, and roughness above 0.2 asper_HMS.",
)


class EcmaMetric(Metric):
    """One quantity of the model. The `statistic` names its single value, and the series `beside` it share its file."""

    model, family, flags = values.MODEL, _FAMILY, (SHORT,)
    lead_in_s = 30
    grid_s = math.lcm(HOP, MODEL_RATE_HZ) // MODEL_RATE_HZ
    quantity: Quantity
    beside: Quantity
    statistic: str
    decimals = 3
    #: Where tones are sought.
    tonal_bands = slice(None)

    def meters(self, settings: Settings, source: Source) -> list[Meter]:
        """One meter serves the family, and its first member brings it."""
        names = [name for name, metric in settings.running.items() if isinstance(metric, EcmaMetric)]
        if self.name != names[0]:
            return []
        return [EcmaMeter(names, settings.field, settings.specific, not settings.spare_short, self.tonal_bands)]

    def columns(self, settings: Settings) -> list[Column]:
        own, unit = self.quantity, self.quantity.unit
        value = Column(own.column(self.statistic), own.label, unit, self.decimals, shown=True)
        both = Column(self.beside.column(self.statistic), "both ears", unit, self.decimals, shown=True, two_ears=True)
        prominent = Column(f"{self.name}_prominent", "prominent", kind=bool, shown=True)
        value = value.described(f"The standard's single value for this ear: the {_STATISTIC_WORDS[self.statistic]}")
        both = both.described("The standard's single value for both ears together")
        prominent = prominent.described("Whether the standard calls this ear's value prominent")
        second = both if self.name in values.BINAURAL else FREQUENCY
        return [value, second, prominent if self.name in values.PROMINENT_ABOVE else AUDIBLE]

    def single_value(self, tallies: Mapping[str, Tally], name: str) -> float:
        """Compute the standard's value of the series with this name."""
        raise NotImplementedError

    def summarize(self, summary: Summary, settings: Settings, found: Findings) -> None:
        if values.terms_of(self.name) not in summary.tallies:
            found.flags.add(SHORT)
        for quantity in (self.quantity, self.beside):
            if values.terms_of(quantity.name) in summary.tallies:
                found.cells[quantity.column(self.statistic)] = self.single_value(summary.tallies, quantity.name)
        value = found.cells.get(self.quantity.column(self.statistic))
        if value is not None:
            found.cells |= self.further_cells(summary.tallies, value)

    def further_cells(self, tallies: Mapping[str, Tally], value: float) -> dict[str, object]:
        return {f"{self.name}_prominent": value > values.PROMINENT_ABOVE[self.name]}

    def series_table(self, series: Mapping[str, Frames], begin_s: float) -> dict[str, Array]:
        table = super().series_table(series, begin_s)
        if self.beside.name in series:
            table[self.beside.column()] = series[self.beside.name].values
        return table


class LoudnessMetric(EcmaMetric):
    quantity, statistic, decimals = values.LOUDNESS, "power_mean", 2
    description = "Loudness by the Sottek Hearing Model"
    name, beside = quantity.name, values.BINAURAL[quantity.name]

    def single_value(self, tallies: Mapping[str, Tally], name: str) -> float:
        return float(values.loudness_means(tallies[values.terms_of(name)].sum)[0])

    def further_cells(self, tallies: Mapping[str, Tally], value: float) -> dict[str, object]:
        return {AUDIBLE.name: tallies[values.BASIS].max.item() > values.AUDIBLE_ABOVE}


class TonalityMetric(EcmaMetric):
    quantity, statistic = values.TONALITY, "mean"
    description = "Tonality by the Sottek Hearing Model"
    name, beside = quantity.name, values.TONAL_FREQUENCY

    def single_value(self, tallies: Mapping[str, Tally], name: str) -> float:
        return float(values.tonality_means(tallies[values.terms_of(name)].sum)[0])

    def further_cells(self, tallies: Mapping[str, Tally], value: float) -> dict[str, object]:
        frequency_hz = float(values.leading_frequency(tallies[values.terms_of(self.name)].sum, self.tonal_bands))
        return super().further_cells(tallies, value) | {FREQUENCY.name: frequency_hz or None}


class RoughnessMetric(EcmaMetric):
    quantity, statistic = values.ROUGHNESS, "p90"
    description = "Roughness by the Sottek Hearing Model"
    name, beside = quantity.name, values.BINAURAL[quantity.name]

    def single_value(self, tallies: Mapping[str, Tally], name: str) -> float:
        settled = tallies[values.settled(name)]
        return float(settled.exceeded(values.roughness_percent(settled.count)))


LOUDNESS, TONALITY, ROUGHNESS = METRICS = LoudnessMetric(), TonalityMetric(), RoughnessMetric()
