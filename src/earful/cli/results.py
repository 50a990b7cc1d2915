"""Rows on a terminal: their table, and what their flags and errors mean."""

import re
import shutil
import sys
from collections.abc import Iterable
from itertools import chain, islice

from earful.batch.runs import Results
from earful.cli.terminal import reader_may_leave, say, show_calibrations
from earful.metrics.catalog import flag_explanations
from earful.report import labels
from earful.report.labels import short_names, shortened_apart
from earful.stream.rows import CHANNEL, DIRECTION, ENGINE, RPM, RUN, START, TIME, Row, metric_columns
from earful.stream.settings import Settings
from earful.support.words import first_of

_LAYOUT_ROWS = 1000
_BRIEF_ROWS = 60
_MOST_MESSAGES = 20
_FIGURES = re.compile(r"\d+([.,]\d+)*")


def show_results(results: Results, brief: bool) -> bool:
    """Prints the table (its start, if `brief`) and what went wrong, and tells whether anything failed."""
    measured = (row for row in results.rows() if row["start_s"] is not None)
    with reader_may_leave():
        _print_table(islice(measured, _BRIEF_ROWS if brief else None), results.settings, file_names(results))
    if brief and next(measured, None):
        say(f"These are the first {_BRIEF_ROWS} rows.")
    uses = ((row["file"], row["calibration"], row["pa_per_unit"]) for row in results.rows() if row["calibration"])
    show_calibrations(uses, " in the column calibration of -o")
    return show_messages(results.rows())


def file_names(results: Results) -> dict[str, str]:
    """Give each file's label the short name by which the terminal shows it."""
    return short_names(list(dict.fromkeys(label for entry in results.entries for label in entry.job.labels)))


def show_messages(rows: Iterable[Row]) -> bool:
    """Explains the rows' flags, gives each error and note once, and tells whether there was an error."""
    flags: dict[str, None] = {}
    messages: dict[tuple[str, str], dict[str, None]] = {}
    first_wordings: dict[str, str] = {}
    for row in rows:
        flags.update(dict.fromkeys(row["flags"].split(";")))
        for kind in ("error", "note"):
            if row[kind]:
                channel = f", channel {row['channel']}" if row["flags"] == "skipped" else ""
                # Notes that differ only in their figures explain one thing, so the first stands for all.
                wording = _FIGURES.sub("", row[kind]) if kind == "note" else row[kind]
                message = first_wordings.setdefault(wording, row[kind])
                messages.setdefault((kind.capitalize(), message), {})[row["file"] + channel] = None
    explanations = flag_explanations()
    for flag in (flag for flag in flags if flag in explanations and flag != "skipped"):
        say(f"{flag}: {explanations[flag]}")
    for (kind, message), files in sorted(messages.items(), key=lambda item: item[0][0])[:_MOST_MESSAGES]:
        if len(files) > 1 and kind == "Note" and _FIGURES.search(message):
            say(f"{kind}: {next(iter(files))}: {message} Likewise for {len(files) - 1:,} more; see the column note.")
        else:
            say(f"{kind}: {first_of(files)}: {message}")
    if len(messages) > _MOST_MESSAGES:
        say(f"There are {len(messages) - _MOST_MESSAGES:,} more messages in the columns error and note of -o.")
    return any(kind == "Error" for kind, _ in messages)


def _print_table(rows: Iterable[Row], settings: Settings, names: dict[str, str]) -> None:
    """Line by line, since a day of seconds is too long to lay out at once. The first rows set the widths."""
    remaining = iter(rows)
    if not (first := list(islice(remaining, _LAYOUT_ROWS))):
        return
    columns = [CHANNEL, START] if settings.every else [CHANNEL]
    if settings.every_rpm:
        columns += [RUN, DIRECTION, RPM]
    if settings.every and any(row.get(TIME.name) for row in first):
        columns.append(TIME)
    columns += labels.shown(metric_columns(settings), first)
    if settings.engine:
        columns.append(ENGINE)

    def cells(row: Row) -> list[str]:
        return [f"{row[START.name]:.10g}" if column is START else labels.cell(row, column) for column in columns]

    headings = [column.label for column in columns], [column.unit for column in columns]
    widths = [max(map(len, texts)) for texts in zip(*headings, *map(cells, first), strict=True)]
    name_width = max(4, *map(len, names.values()))
    if sys.stdout.isatty():
        name_width = min(name_width, max(16, shutil.get_terminal_size().columns - sum(widths) - 2 * len(widths)))
    fitted = shortened_apart(["file", "", *names.values()], name_width)
    name_width = max(map(len, fitted.values()))

    def line(name: str, texts: Iterable[str], flags: str = "") -> None:
        padded = (text.rjust(width) for text, width in zip(texts, widths, strict=True))
        print("  ".join([fitted[name].ljust(name_width), *padded, flags]).rstrip())

    line("file", headings[0])
    line("", headings[1])
    for row in chain(first, remaining):
        line(names[row["file"]], cells(row), row["flags"])
    sys.stdout.flush()
