"""An assessment of environmental noise, for the terminal and as a page."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from earful.audio.formats.base import TRIGGERED
from earful.environment.assessment import FLAGS, Assessment, ChannelResult
from earful.environment.exclusions import Exclusion
from earful.environment.figures import LOW_COVERAGE, MEASURED_FROM, SUFFIXES
from earful.environment.method import HISTORIES
from earful.environment.periods import DAY, PERIODS
from earful.environment.rating import HIGHEST_DB, LOWEST_DB
from earful.environment.seconds import EXCLUDED, Columns, take
from earful.metrics.catalog import flag_explanations
from earful.report.calendar import by_hour, calendar, date_of, means
from earful.report.charts import BLUE, COLOURS, Axis, Chart, Line, Point, linear_axis
from earful.report.document import Document
from earful.report.labels import calibration_lines, counted, flag_words, number, short_names
from earful.stream.rows import Row
from earful.support.kernels import Array

_LEVELS = ("lday_db", "levening_db", "lnight_db", "laeq_db")
_PERIOD_COLOURS = (COLOURS[4], COLOURS[2], BLUE)
_MOST_DAYS_IN_TERMINAL, _WORST_EVENTS, _MOST_POINTS, _MOST_MESSAGES = 31, 10, 1500, 10


def environment_document(assessment: Assessment) -> Document:
    document, scheme = Document("Environmental noise"), assessment.method.scheme
    spans = [f"{name} {scheme.span(period)}" for period, name in enumerate(PERIODS) if scheme.hours[period]]
    document.text(f"{assessment.source}.")
    names = short_names(list(dict.fromkeys(file for file, _, _ in assessment.calibrations)))
    for line in calibration_lines((names[file], source, factor) for file, source, factor in assessment.calibrations):
        document.text(line)
    document.text(f"Periods: {', '.join(spans)}. Clock: {assessment.site.name}.")
    for kind, messages in (("Error", assessment.errors), ("Note", assessment.notes)):
        for message in messages[:_MOST_MESSAGES]:
            document.text(f"{kind}: {message}")
        if len(messages) > _MOST_MESSAGES:
            document.text(f"There are {len(messages) - _MOST_MESSAGES:,} more like these.")
    for channel in assessment.channels:
        of_channel = f", channel {channel.number}" if len(assessment.channels) > 1 else ""
        document.heading(f"{channel.whole['first_date']} to {channel.whole['last_date']}{of_channel}")
        _whole(document, assessment, channel.whole)
        _pictures(document, assessment, channel, of_channel)
        document.heading(f"The worst events{of_channel}")
        _events(document, assessment, channel)
        document.heading(f"Each day{of_channel}", brief=len(channel.days) <= _MOST_DAYS_IN_TERMINAL)
        _days(document, assessment, channel.days)
    _exclusions(document, assessment)
    _flags(document, assessment)
    _method(document, assessment)
    return document


def _whole(document: Document, assessment: Assessment, whole: Row) -> None:
    method, flags = assessment.method, whole["flags"].split(";")
    symbol, level_db = method.scheme.symbol, whole[f"{method.scheme.indicator}_db"]
    measured = f"{_duration(whole['measured_s'])} measured on {counted(whole['days'], 'day')}"
    others = "".join(f"; {flag_words(flag)}" for flag in flags if flag not in ("", LOW_COVERAGE, EXCLUDED))
    if level_db is None:
        cause = "triggered recordings hold only the loud moments" if TRIGGERED in flags else "a period has no data"
        document.verdict(f"There is no {symbol}, since {cause}.", good=False)
    elif LOW_COVERAGE in flags:
        document.verdict(f"{symbol} {level_db:.1f} dB is an estimate, from {measured}{others}.", good=False)
    else:
        document.verdict(f"{symbol} {level_db:.1f} dB, from {measured}{others}.", good=not others)
    if whole["hours_without_data"]:
        document.text(f"These hours have no data on any day: {whole['hours_without_data']}.")
    if whole["days_without_data"]:
        document.text(f"There is no data on {counted(whole['days_without_data'], 'day')} in between.")
    if whole["excluded_s"]:
        document.text(f"{_duration(whole['excluded_s'])} of measurement were left out.")
    periods = [period for period in range(len(SUFFIXES)) if (*method.scheme.hours, 24)[period]]
    lines = [["LAeq, dB", *(number(whole[_LEVELS[period]], 1) for period in periods)]]
    for label, name, decimals in _figures(assessment):
        cells = [whole[name.format(SUFFIXES[period])] for period in periods]
        if any(cell is not None for cell in cells):
            lines.append([label, *(number(cell, decimals) for cell in cells)])
    document.table(["", *((*PERIODS, "all")[period] for period in periods)], lines)
    if method.adjustments.asked:
        document.text(f"The rating level applies {method.adjustments.wording}. Over all it is formed like {symbol}.")
    elif any(whole[f"{kind}_adjustment_db"] is not None for kind in ("tonal", "impulse")):
        document.text("No adjustment is applied to any level. --adjust asks for a rating level.")
    if method.curve_name and whole["highly_annoyed_percent"] is None:
        document.text(f"The share highly annoyed needs a level from {LOWEST_DB} to {HIGHEST_DB} dB.")
    elif method.curve_name:
        document.text(
            f"{whole['highly_annoyed_percent']:.0f} % of a population would be highly annoyed ({method.curve_name}), "
            "if this were the level of that source alone, year after year."
        )


def _figures(assessment: Assessment) -> Iterator[tuple[str, str, int]]:
    """Give the label, the name and the decimals of each line below the levels."""
    yield "Coverage, %", "coverage{}_percent", 2
    estimated = " (surrogate)" if "surrogate" in assessment.engines else ""
    yield f"Annoyance{estimated}, mean", "annoyance{}", 1
    yield f"Annoyance{estimated}, 5 %", "annoyance_p5{}", 1
    for percent in (10, 50, 90):
        if assessment.channels[0].whole["laf50_db"] is None:
            yield f"L{percent} of LAeq,1s, dB", f"l{percent}_1s{{}}_db", 1
        else:
            yield f"LAF{percent}, dB", f"laf{percent}{{}}_db", 1
    yield from [("LAFmax, dB", "lafmax{}_db", 1), ("LCpeak, dB", "lcpeak{}_db", 1)]
    yield from [("Intermittency, %", "intermittency{}_percent", 0), ("Events", "events{}", 0)]
    yield from ((f"N{db}", f"n{db}{{}}", 0) for db in assessment.method.above_db)
    yield "Tonal adjustment, dB", "tonal_adjustment{}_db", 1
    yield "Impulse adjustment, dB", "impulse_adjustment{}_db", 1
    yield "Rating level, dB", "rating_level{}_db", 1


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h".replace(".0 ", " ")


def _pictures(document: Document, assessment: Assessment, channel: ChannelResult, of_channel: str) -> None:
    hours = by_hour(channel.slots)
    titles = {"laeq_db": "LAeq in dB", "annoyance": "Annoyance"}
    if not (titles := {column: title for column, title in titles.items() if not np.isnan(hours[column]).all()}):
        return

    def doubts(bits: int) -> list[str]:
        return [flag_words(flag) for flag in assessment.flags.names(bits) if flag != EXCLUDED]

    document.heading(f"Hour by hour{of_channel}", brief=False)
    for column, title in titles.items():
        document.calendar(partial(calendar, title, hours, column, doubts))
    document.heading(f"A typical day{of_channel}", brief=False)
    document.text("Each hour of the clock over all days. A line breaks where no day has data.", brief=False)
    document.charts(lambda: [_typical_day(hours, column, title) for column, title in titles.items()])
    if "annoyance" in titles:
        document.heading(f"Level against annoyance{of_channel}", brief=False)
        document.text(
            "Each dot is an hour, and a cross is a flagged one. Of two hours at one level, the higher is the more "
            "annoying: a level meter does not tell them apart.",
            brief=False,
        )
        document.charts(lambda: [_against_level(take(hours, ~np.isnan(hours["annoyance"])), doubts)])


def _typical_day(hours: Columns, column: str, title: str) -> Chart:
    """Draw the mean of each hour as a step, between the highest and the lowest day."""
    hour, values = hours["hour"] % 24, hours[column]
    sums = {
        name: np.bincount(hour, hours[name], 24) for name in ("energy", "measured_s", "annoyance_sum", "annoyance_s")
    }
    np.fmax.at(highest := np.full(24, np.nan), hour, values)
    np.fmin.at(lowest := np.full(24, np.nan), hour, values)
    edges = np.arange(25).repeat(2)[1:-1]
    drawn = [("highest and lowest day", extreme, "#b4bcc6") for extreme in (highest, lowest)]
    lines = [
        Line(label, edges, y.repeat(2), colour)
        for label, y, colour in [*drawn, ("all days", means(sums)[column], BLUE)]
    ]
    clock = Axis("Time of day", 0, 24, [(hour, f"{hour:02}:00") for hour in range(0, 25, 6)])
    return Chart(clock, _axis(title, values), 8, lines)


def _axis(title: str, values: Array) -> Axis:
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    margin = max(0.06 * (high - low), 0.01 * abs(high), 0.01)
    return linear_axis(title, low - margin, high + margin, 6)


def _against_level(hours: Columns, doubts: Callable[[int], list[str]]) -> Chart:
    """Of very many hours every so manyth is drawn, from the most annoying down."""
    order = np.argsort(-hours["annoyance"])[:: math.ceil(len(hours["hour"]) / _MOST_POINTS)]
    points = []
    for rank, index in enumerate(order.tolist()):
        hour, flags = int(hours["hour"][index]), doubts(int(hours["flags"][index]))
        when = f"{date_of(hour):%m-%d} {hour % 24:02}:00"
        place = float(hours["laeq_db"][index]), float(hours["annoyance"][index])
        colour = _PERIOD_COLOURS[hours["period"][index]]
        points.append(Point(*place, when if rank < 3 else "", ", ".join([when, *flags]), colour, bool(flags)))
    key = [
        Line(PERIODS[period], np.empty(0), np.empty(0), _PERIOD_COLOURS[period])
        for period in np.unique(hours["period"])
    ]
    return Chart(_axis("LAeq in dB", hours["laeq_db"]), _axis("Annoyance", hours["annoyance"]), 16, key, points)


def _events(document: Document, assessment: Assessment, channel: ChannelResult) -> None:
    method, events, threshold_db = assessment.method, channel.events, channel.whole["event_threshold_db"]
    if threshold_db is None:
        document.text("There is no mean level from which to set a threshold. Give one with --threshold.")
        return
    chosen = "" if method.threshold_db is not None else ", which is 3 dB above the LAeq (--threshold changes it)"
    count = len(events["time_s"])
    document.text(
        f"{counted(count, 'event')} had the {HISTORIES[method.history][1]} above {threshold_db:.1f} dB{chosen}."
    )
    if uncounted := [f"N{db}" for db in method.above_db if db <= threshold_db]:
        document.text(f"Counting {' and '.join(uncounted)} needs a lower threshold.")
    if not count:
        return
    is_rated = not np.isnan(events["annoyance_max"]).all()
    worst = np.argsort(-events["annoyance_max" if is_rated else "lae_db"], kind="stable")[:_WORST_EVENTS]
    document.text(f"The worst, by {'their most annoying second' if is_rated else 'LAE'}:")
    rows = list(assessment.event_rows(channel, worst))
    columns = [("annoyance", "annoyance_max", 1)] if is_rated else []
    columns += [("max, dB", "max_db", 1), ("LAE, dB", "lae_db", 1), ("lasts, s", "duration_s", 0)]
    _table(document, "time", [row["time"][:19].replace("T", " ") for row in rows], columns, rows, True)


def _days(document: Document, assessment: Assessment, days: list[Row]) -> None:
    scheme = assessment.method.scheme
    columns = [
        (scheme.symbol, f"{scheme.indicator}_db", 1),
        *((name[:-3].capitalize(), name, 1) for name in _LEVELS[:-1]),
    ]
    columns += [("annoyance", "annoyance", 1), ("events", "events", 0), ("coverage, %", "coverage_percent", 2)]
    columns = [columns[0], *(column for column in columns[1:] if any(day[column[1]] is not None for day in days))]
    _table(document, "date", [day["date"] for day in days], columns, days, len(days) <= _MOST_DAYS_IN_TERMINAL)


def _table(
    document: Document, title: str, names: list[str], columns: list[tuple[str, str, int]], rows: list[Row], brief: bool
) -> None:
    """A flagged row has a star beside its name, since on a phone its flags lie beyond the edge."""
    lines = [
        [
            name + " *" * bool(row["flags"]),
            *(number(row[column], decimals) for _, column, decimals in columns),
            flag_words(row["flags"]).replace(";", ", "),
        ]
        for name, row in zip(names, rows, strict=True)
    ]
    header = [title, *(label for label, _, _ in columns), "* flags"]
    width = len(header) if any(row["flags"] for row in rows) else len(header) - 1
    document.table(header[:width], [line[:width] for line in lines], brief)


def _exclusions(document: Document, assessment: Assessment) -> None:
    def line(exclusion: Exclusion) -> list[str]:
        times = (f"{assessment.site.time(time_s):%Y-%m-%d %H:%M:%S}" for time_s in exclusion.span_s(assessment.site))
        return [exclusion.reason or "–", *times, str(exclusion.channel or "all")]

    if assessment.exclusions:
        document.heading("Times left out", brief=False)
        document.table(["reason", "from", "to", "channel"], map(line, assessment.exclusions), brief=False)


def _flags(document: Document, assessment: Assessment) -> None:
    raised = {flag for row in assessment.days for flag in row["flags"].split(";")}
    for channel in assessment.channels:
        raised.update(assessment.flags.names(int(np.bitwise_or.reduce(channel.events["flags"]))))
    explanations = {flag: text for flag, text in (flag_explanations() | FLAGS).items() if flag in raised}
    if explanations:
        document.heading("Flags")
    for flag, text in explanations.items():
        document.text(f"{flag_words(flag).capitalize()}: {text}")


def _method(document: Document, assessment: Assessment) -> None:
    scheme = assessment.method.scheme
    evening = "5 dB in the evening and " if scheme.hours[1] else ""
    first = scheme.span(DAY)[:5] if scheme.first_hour else "midnight"
    sentences = [
        "A period's level is the LAeq of the time that was measured in it; a gap is unknown, not silent. "
        f"{scheme.symbol} adds {evening}10 dB at night. A day runs from {first} to the same time on the next date. "
        "Regulations mostly mean the average of a year, of one kind of source.",
        "Intermittency is the share of the energy that arrives in seconds more than 3 dB above the period's LAeq. An "
        "event's LAE is that of the time in which it is within 10 dB of its maximum. Counts are not scaled up.",
    ]
    if "annoyance" in assessment.present:
        sentences.append(
            "Annoyance is that of Zwicker, from the means of each second. A period has the mean of its seconds, and "
            "the value that 5 % of them exceed."
        )
    if assessment.present & set(MEASURED_FROM.values()):
        sentences.append(
            "Adjustments are found for each half hour: for tones by ISO/TS 20065, and for the most prominent impulse "
            "by NT ACOU 112. The table shows by how much each would raise a period's level. Neither knows the source: "
            "a bird or a knock on the microphone counts too."
        )
    document.heading("Method", brief=False)
    for sentence in sentences:
        document.text(sentence, brief=False)
