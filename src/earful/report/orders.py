"""What `earful orders` shows, in the terminal and as a page; and the metrics against speed in the analysis report."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import cycle

import numpy as np

from earful.batch.order_files import FileOrders
from earful.metrics.catalog import flag_explanations
from earful.report import labels
from earful.report.charts import BLUE, COLOURS, ORANGE, Axis, Chart, Image, Line, Point, linear_axis, time_axis
from earful.report.document import Document
from earful.rotation.maps import Maps
from earful.rotation.orders import Orders
from earful.rotation.speed import DOWN, STEADY, UP
from earful.stream.results import capitalized
from earful.stream.rows import Row, metric_columns
from earful.stream.settings import Settings
from earful.support.kernels import Array

_MOST_CHANNELS, _MOST_POINTS = 4, 600
_MAP_RANGE_DB, _CURVE_RANGE_DB = 60, 60
_SAME_FREQUENCY = 0.03
_RUN_WORDS = {UP: "Run-up", DOWN: "Run-down", STEADY: "Steady speed"}
_DIRECTION_COLOURS = {UP: BLUE, DOWN: ORANGE, STEADY: COLOURS[2]}
_HOW_TO_READ = (
    "An order follows the speed: it is a horizontal line in the order map, and a rising ray in the frequency map. A "
    "resonance or a hum keeps its frequency: it is a horizontal line in the frequency map, and a falling curve in the "
    "order map. Where the two cross, the order is loud. Treat an order at its source, and a resonance in the structure."
)
_WHEN_STEADY = "At a steady speed, an order cannot be told from a resonance or a hum. Record a run-up for that."


def orders_document(results: Sequence[FileOrders], most_files: int, step_rpm: float | None) -> Document:
    names = labels.short_names([result.label for result in results])
    document = Document(f"Orders of {names[results[0].label] if len(results) == 1 else f'{len(results)} recordings'}")
    for place, result in enumerate(results):
        if len(results) > 1 and (place < most_files or result.refusals):
            document.heading(names[result.label])
        for found, channels in result.tracks if place < most_files else ():
            _add_track(document, names[result.label], found, channels, step_rpm)
        for row in result.refusals:
            subject = f"Channel {row['channel']}" if row.get("channel") else names[result.label]
            if row.get("error"):
                document.verdict(f"{subject}: {row['error']}", good=False)
            else:
                document.text(f"{subject}: {row['note']}")
    if len(results) > most_files:
        document.text(f"These are the first {most_files} recordings. The table that -o writes has them all.")
    return document


def _add_track(document: Document, name: str, found: Orders, channels: Sequence[Row], step_rpm: float | None) -> None:
    speed, explanations = found.speed, flag_explanations()
    document.text(speed.account)
    for flag in dict.fromkeys([*found.flags, *(flag for row in channels for flag in row["flags"].split(";") if flag)]):
        document.verdict(f"{flag}: {explanations.get(flag, '')}", good=False)
    for note in dict.fromkeys(row["note"] for row in channels if row["note"]):
        document.text(note)
    tracking = found.tracking
    uses = [(name, row["calibration"], row["pa_per_unit"]) for row in channels]
    calibrations = " ".join(labels.calibration_sentences(uses))
    document.text(
        f"{calibrations} Levels are r.m.s. and {tracking.weighting}-weighted, from frames of "
        f"{tracking.revolutions:g} revolutions."
    )
    if len(found.orders):
        _add_table(document, found, channels, step_rpm)
    is_steady = all(run.direction == STEADY for run in speed.runs)
    document.text(_WHEN_STEADY if is_steady else _HOW_TO_READ, brief=is_steady)
    for index, row in enumerate(channels[:_MOST_CHANNELS]):
        for maps in found.maps:
            document.heading(f"{_RUN_WORDS[maps.direction]}, channel {labels.channel_label(row)}", brief=False)
            document.charts(partial(_run_charts, found, maps, index))
        document.heading(f"Order spectrum, channel {labels.channel_label(row)}", brief=False)
        document.charts(partial(_spectrum, found, index))
    if len(channels) > _MOST_CHANNELS:
        document.text(
            f"The charts show the first {_MOST_CHANNELS} channels. Choose others with --channels.", brief=False
        )
    document.heading("Speed", brief=False)
    document.charts(partial(_speed_chart, found))


def _add_table(document: Document, found: Orders, channels: Sequence[Row], step_rpm: float | None) -> None:
    """For each channel, direction and order, the row of the table in which it is loudest."""
    loudest: dict[tuple[int, str, float], Row] = {}
    for row in found.rows(step_rpm):
        key = row["channel"], row["direction"], row["order"]
        if key not in loudest or _level(row) > _level(loudest[key]):
            loudest[key] = row
    cells = [
        [
            f"{row['order']:g}",
            channels[row["channel"] - 1]["channel"],
            row["direction"],
            labels.number(row["level_db"], 1),
            f"{row['rpm']:,.0f}",
            f"{row['frequency_hz']:,.0f}",
        ]
        for row in loudest.values()
    ]
    document.table(["order", "channel", "run", "highest dB", "at rpm", "at Hz"], cells)
    for sentence in dict.fromkeys(_shared_peaks(list(loudest.values()))):
        document.text(sentence)


def _shared_peaks(loudest: Sequence[Row]) -> Iterator[str]:
    """Point out where three or more orders of one channel and direction are loudest at the same frequency."""
    remaining = [row for row in loudest if row["direction"] != STEADY and row["level_db"] is not None]
    while remaining:
        first = remaining[0]
        alike = [
            row
            for row in remaining
            if (row["channel"], row["direction"]) == (first["channel"], first["direction"])
            and abs(row["frequency_hz"] / first["frequency_hz"] - 1) <= _SAME_FREQUENCY
        ]
        if len(alike) >= 3:
            *others, last = (f"{row['order']:g}" for row in alike)
            frequency_hz = np.mean([row["frequency_hz"] for row in alike])
            yield (
                f"Orders {', '.join(others)} and {last} are all loudest near {frequency_hz:,.0f} Hz, which points to a "
                "resonance or a hum there."
            )
        remaining = [row for row in remaining if row not in alike]


def _level(row: Row) -> float:
    return -np.inf if row["level_db"] is None else float(row["level_db"])


def _run_charts(found: Orders, maps: Maps, channel: int) -> list[Chart]:
    """The orders' levels and both maps, over one axis."""
    low, high = maps.span
    is_steady = maps.direction == STEADY
    x = time_axis(low, high) if is_steady else linear_axis("Speed in rpm", low, high, 5)
    runs = [run for run in found.speed.runs if run.direction == maps.direction]
    lines = []
    for run in runs:
        own = slice(*found.time.searchsorted([run.start_s, run.end_s]))
        places, levels = (found.time if is_steady else found.rpm)[own], found.levels_db[own, :, channel]
        step = max(1, len(places) * len(runs) // _MOST_POINTS)
        for order, curve, colour in zip(found.orders, levels.T, cycle(COLOURS), strict=False):
            lines.append(Line(f"Order {order:g}", places[::step].clip(low, high), curve[::step], colour))
    charts = [Chart(x, _level_axis("Level in dB", [line.y for line in lines]), 11, lines)] if lines else []
    for title, levels, top in (
        ("Order map: order", maps.by_order, maps.highest_order),
        ("Frequency map: Hz", maps.by_frequency, maps.highest_hz),
    ):
        charts.append(Chart(x, linear_axis(title, 0, top, 8), 16, image=_image(levels[:, :, channel])))
    return charts


def _image(levels_db: Array) -> Image:
    """Spend the colours on the levels that most of the map has, and not on a rumble in its lowest rows."""
    known = levels_db[np.isfinite(levels_db)]
    low, high = np.percentile(known, [15, 99.7]) if len(known) else (0, 0)
    return Image(levels_db, round(min(max(low, high - _MAP_RANGE_DB), high - 20)), round(high), "dB")


def _spectrum(found: Orders, channel: int) -> list[Chart]:
    orders, levels = found.spectrum_orders[1:], found.spectrum_db[1:, channel]
    heights = np.interp(found.orders, orders, levels)
    points = [
        Point(o, y, f"{o:g}") for o, y in zip(found.orders.tolist(), heights.tolist(), strict=True) if np.isfinite(y)
    ]
    x, y = linear_axis("Order", 0, float(orders[-1]), 8), _level_axis("Mean level of each line in dB", [levels])
    return [Chart(x, y, 10, [Line("", orders, levels, BLUE)], [point for point in points if point.y >= y.low])]


def _speed_chart(found: Orders) -> list[Chart]:
    runs = found.speed.runs
    time = np.linspace(runs[0].start_s, runs[-1].end_s, _MOST_POINTS)
    y = linear_axis("Speed in rpm", 0, 1.05 * found.speed.range_rpm[1])
    return [Chart(time_axis(time[0], time[-1]), y, 7, [Line("", time, found.speed.rpm(time), BLUE)])]


def _highest(curves: Iterable[Array]) -> float:
    return max((float(curve[np.isfinite(curve)].max(initial=0)) for curve in curves), default=0)


def _level_axis(title: str, curves: Sequence[Array]) -> Axis:
    highest = _highest(curves)
    lowest = min(float(curve[np.isfinite(curve)].min(initial=highest)) for curve in curves)
    return linear_axis(title, max(lowest, highest - _CURVE_RANGE_DB) - 2, highest + 4)


def against_speed(rows: Iterable[Row], settings: Settings) -> list[Chart]:
    """Chart the shown columns of one recording's bins, with a line for each run of its most annoying channel."""
    binned = [row for row in rows if row.get("rpm") is not None]
    speeds = [row["rpm"] for row in binned]
    if len(set(speeds)) < 2:
        return []
    channel = max(binned, key=lambda row: row.get("annoyance") or 0)["channel"]
    runs: dict[int, list[Row]] = {}
    for row in (row for row in binned if row["channel"] == channel):
        runs.setdefault(row["run"], []).append(row)
    x, charts = linear_axis(f"Speed in rpm, channel {channel}", min(speeds), max(speeds), 5), []
    for column in (column for column in labels.shown(metric_columns(settings), binned) if column.kind is float):
        lines = [
            Line(
                _RUN_WORDS[run[0]["direction"]],
                np.array([row["rpm"] for row in run]),
                np.array([row.get(column.name) for row in run], float),
                _DIRECTION_COLOURS[run[0]["direction"]],
            )
            for run in runs.values()
        ]
        title, curves = f"{capitalized(column.label)} {column.unit}".strip(), [line.y for line in lines]
        if any(np.isfinite(curve).any() for curve in curves):
            y = (
                _level_axis(title, curves)
                if column.name.endswith("_db")
                else linear_axis(title, 0, max(0.1, 1.1 * _highest(curves)), 3)
            )
            charts.append(Chart(x, y, 4, lines))
    return charts
