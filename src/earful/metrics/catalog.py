"""The list of metrics. Options, tables, series files, the terminal, the report and the manual's tests read it."""

import re
from collections.abc import Collection, Iterable
from typing import Any

from earful.audio.checks import valid_choice
from earful.metrics import (
    annoyance,
    fluctuation,
    interaural,
    levels,
    loudness,
    roughness,
    sharpness,
    spectrum,
    stationary,
    tonality,
)
from earful.metrics.ecma import metrics as ecma
from earful.metrics.health import CHECKS
from earful.metrics.impulses import IMPULSES
from earful.metrics.moore_glasberg import metrics as moore_glasberg
from earful.metrics.narrowband import NARROWBAND, SPECTROGRAM
from earful.metrics.perceived_noise import metrics as perceived_noise
from earful.metrics.tones.adjustment import AUDIBILITY
from earful.metrics.tones.prominence import TONES
from earful.stream.metric import Metric
from earful.stream.rows import GENERAL_FLAGS
from earful.stream.settings import Settings, with_needs
from earful.support.errors import EarfulError

#: In the order in which the terminal and the report show them.
METRICS: list[Metric] = [
    levels.LEVELS,
    loudness.LOUDNESS,
    sharpness.SHARPNESS,
    roughness.ROUGHNESS,
    fluctuation.FLUCTUATION,
    tonality.TONALITY,
    spectrum.ARTICULATION,
    interaural.INTERAURAL,
    stationary.STATIONARY,
    spectrum.SPECTRUM,
    NARROWBAND,
    SPECTROGRAM,
    *annoyance.ANNOYANCES.values(),
    TONES,
    AUDIBILITY,
    IMPULSES,
    *ecma.METRICS,
    *moore_glasberg.METRICS,
    *perceived_noise.BY_AIRCRAFT.values(),
]
DEFAULT_METRICS = ("levels", "annoyance")


def default_metrics(every: float | None) -> tuple[str, ...]:
    """Name the metrics that are computed unless others are asked for. A whole recording also gets its tones."""
    return DEFAULT_METRICS if every is not None else (*DEFAULT_METRICS, TONES.name)


def settings_for(metrics: str | Iterable[str] | None = None, **options: Any) -> Settings:
    """Make the settings for metrics that are named in a list or with commas between. `options` are their fields."""
    metrics = default_metrics(options.get("every") or options.get("every_rpm")) if metrics is None else metrics
    listed = metrics if isinstance(metrics, str) else ",".join(metrics)
    words = re.findall(r"[^,;\s]+", listed.lower().replace("-", "_"))
    if not words:
        raise EarfulError(f"Name at least one metric: {', '.join(metric.name for metric in METRICS)} or all.")
    wanted = with_needs(metric for word in words for metric in _named(word))
    chosen = [metric for metric in METRICS if metric.name in wanted]
    # "all" asks for whatever the sound is long enough for.
    return Settings((*CHECKS, *chosen), **{"spare_short": "all" in words, **options})


def _named(word: str) -> list[Metric]:
    known = {metric.name: [metric] for metric in METRICS}
    for metric in METRICS:
        if word in metric.other_names:
            return [metric]
        if metric.family:
            known.setdefault(metric.family.name, []).append(metric)
    known["all"] = [metric for metric in METRICS if not metric.only_by_name]
    if word not in known and (giving := providers([word, f"{word}_db"])):
        raise EarfulError(f"{word!r} is a column and not a metric. To get it, ask for the metric {giving[0]}.")
    return known[valid_choice("metric", word, known)]


def providers(columns: Collection[str]) -> list[str]:
    """Name the metrics that give any of these columns."""
    settings = settings_for("all")
    return [metric.name for metric in METRICS if any(column.name in columns for column in metric.columns(settings))]


def flag_explanations() -> dict[str, str]:
    """Explain every flag that a row can have, by its name."""
    of_metrics = [flag for metric in settings_for("all").running.values() for flag in metric.flags]
    return {flag.name: flag.explanation for flag in [*of_metrics, *GENERAL_FLAGS]}
