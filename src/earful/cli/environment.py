"""`earful environment`."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from earful.cli import clock_options, options
from earful.cli.groups import with_groups
from earful.support.errors import EarfulError
from earful.support.extras import need

if TYPE_CHECKING:
    from earful.cli.terminal import ProgressBar
    from earful.environment.assessment import Assessment
    from earful.environment.sources import Campaign
    from earful.support.outputs import Kind

_DATA = "Recordings or folders of them; tables from analyze --every 1; or a collector's database."
_SQLITE_SIGNATURE = b"SQLite format 3\0"


def _option(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, show_default=False)


@with_groups
def environment(
    *,
    paths: Annotated[list[str] | None, Argument(metavar="PATH...", help=_DATA, show_default=False)] = None,
    times: clock_options.Times,
    output: options.Tables = None,
    events: Annotated[Path | None, _option("FILE", "Write a table of the events.")] = None,
    summary: Annotated[Path | None, _option("FILE", "Write a table of the whole measurement.")] = None,
    half_hours: Annotated[Path | None, _option("FILE", "Write a table of half hours, with their adjustments.")] = None,
    event_audio: Annotated[Path | None, _option("DIR", "Write the sound of each event into this folder.")] = None,
    report: options.Report = None,
    as_json: options.Json = False,
    indicator: Annotated[str, Option(metavar="NAME", help="The indicator: lden, ldn or cnel.")] = "lden",
    hours: Annotated[str | None, _option("LIST", "The hours at which the periods start: 7,19,23 for Lden.")] = None,
    threshold: Annotated[float | None, _option("DB", "The level that events exceed. By default LAeq + 3 dB.")] = None,
    min_pause: Annotated[float, _option("S", "Join events that are less than S seconds apart.")] = 0.0,
    min_duration: Annotated[float, _option("S", "Drop events that are shorter than S seconds.")] = 0.0,
    event_level: Annotated[str, Option(metavar="NAME", help="The level to use for events: laeq, las or laf.")] = "laeq",
    above: Annotated[str, Option(metavar="LIST", help="Count the events that reach these levels.")] = "65,70",
    adjust: Annotated[
        list[str] | None, _option("LIST", "Apply these adjustments, such as tones,impulses,source=5.")
    ] = None,
    add_adjustments: Annotated[
        bool, Option("--add-adjustments", help="Add the adjustments together. Otherwise the largest counts.")
    ] = False,
    source: Annotated[str | None, _option("NAME", "The source of the noise: road, rail or air.")] = None,
    curve: Annotated[str, Option(metavar="NAME", help="The exposure-response curves: who or miedema.")] = "who",
    community_tolerance: Annotated[
        float | None, _option("DB", "Use ISO 1996-1 with this community tolerance level.")
    ] = None,
    exclude: Annotated[Path | None, _option("FILE", "Leave out the times in this table of start and end.")] = None,
    exclude_flags: Annotated[list[str] | None, _option("LIST", "Leave out the seconds with these flags.")] = None,
    since: Annotated[str | None, _option("TIME", "Assess from this date or time on.")] = None,
    until: Annotated[str | None, _option("TIME", "Assess up to this date or time, exclusive.")] = None,
    db: Annotated[str | None, _option("URL", "A collector's database: a file, or postgresql://USER@HOST/NAME.")] = None,
    node: Annotated[str | None, _option("NAME", "The node to assess, if the collector has several.")] = None,
    metrics: Annotated[
        list[str] | None, _option("LIST", "Compute only some of levels,annoyance,impulses,audibility.")
    ] = None,
    field: Annotated[str, Option(metavar="NAME", help="The sound field: free or diffuse.")] = "free",
    channels: options.Channels = None,
    calibration: options.Calibration,
    engine: options.Engine = "exact",
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Compute Lden, noise events and annoyance for one site.

    Recordings need a calibration and a start time, which Earful reads from the files or their names.

    \b
    Example:
      earful environment card/ --calibrator cal.wav --timezone Europe/Berlin --report site.html
    """
    from earful.audio.calibration import Calibrations
    from earful.audio.clock import clock
    from earful.batch import runs
    from earful.cli import terminal
    from earful.environment import clips, sources
    from earful.environment import recordings as measuring
    from earful.environment.method import Method
    from earful.environment.periods import scheme
    from earful.environment.rating import adjustments
    from earful.report.environment import environment_document
    from earful.support.outputs import check_outputs

    of_events = threshold, min_pause, min_duration, event_level, _levels(above)
    method = Method(
        scheme(indicator, hours),
        *of_events,
        adjustments(adjust or (), add_adjustments),
        source,
        curve,
        community_tolerance,
    )
    campaign = sources.campaign(clock(times.stated()), method, exclude, exclude_flags or (), (since, until))
    selection = options.Part(channels).selection()
    tables: dict[str, Sequence[Path | None]] = {
        "days": output or [],
        "events": [events],
        "whole": [summary],
        "half_hours": [half_hours],
    }
    outputs = _outputs(tables, report)
    targets = [path for path, _ in outputs]
    files, url = _inputs(paths or [], db)
    stated = calibration.stated()
    are_recordings = not url and not sources.are_tables(files)
    with ExitStack() as resources:
        bar = resources.enter_context(terminal.ProgressBar(resumable=are_recordings and bool(targets)))
        if are_recordings:
            settings = measuring.settings_of(metrics or None, options.engine(engine), field)
            found = measuring.plan(files, stated, selection, settings, campaign.site, event_audio)
            read = list(dict.fromkeys(path for job in found.jobs for path in job.paths))
            check_outputs(outputs, [exclude, *read, *Calibrations(stated).files_read(read)], overwrite)
            journal = runs.completed(
                found.jobs, beside=next(iter(targets), None), further=targets, scheduler=scheduler, progress=bar.show
            )
            assessment = campaign.of_results(found, resources.enter_context(journal))
        else:
            _refuse_unused(stated | {"event_audio": event_audio, "metrics": metrics, "scheduler": scheduler})
            _refuse_unused({"start_time": times.start_time, "time_format": times.time_format})
            _refuse_unused({"engine": engine != "exact"})
            campaign = campaign.of_channels(selection.channels)
            check_outputs(outputs, [exclude, *files, Path(url) if url else None], overwrite)
            assessment = (
                _of_database(campaign, url, node, bar) if url else campaign.of_tables(files, (), node, bar.show)
            )
        bar.describe("Writing")
        _write_tables(assessment, tables, named_audio=event_audio is not None)
        document = environment_document(assessment)
        if report:
            document.write(report)
        if event_audio:
            clips.write_clips(assessment, found.members, event_audio, overwrite)
    terminal.show_document(document, None, {"whole": assessment.whole, "days": assessment.days} if as_json else None)
    if as_json:  # The document names them otherwise.
        terminal.show_calibrations(assessment.calibrations)
    for message in [*assessment.errors, *assessment.notes] if as_json else ():
        terminal.say(message)
    if written := [*targets, *([event_audio] if event_audio else [])]:
        terminal.say(f"Wrote {', '.join(map(str, written))}.")
    has_levels = all(row["laeq_db"] is not None for row in assessment.whole)
    raise typer.Exit(0 if has_levels and not assessment.errors else 1)


def _levels(above: str) -> list[int]:
    words = [word.strip() for word in above.split(",")]
    if not all(word.isdecimal() for word in words):
        raise EarfulError(f"--above takes whole decibels, as in 65,70, and not {above!r}.")
    return sorted({int(word) for word in words})


def _inputs(paths: list[str], db: str | None) -> tuple[list[Path], str | None]:
    """Part the files from the database, which may be named as a path too."""
    databases = [path for path in paths if "://" in path or _is_sqlite(Path(path))] + ([db] if db else [])
    files = [Path(path) for path in paths if path not in databases]
    if len(databases) + bool(files) != 1:
        raise EarfulError("Name recordings, or tables of seconds, or one collector's database.")
    return files, next(iter(databases), None)


def _is_sqlite(path: Path) -> bool:
    if path.suffix.lower() in (".sqlite", ".sqlite3", ".db"):
        return True
    try:
        with path.open("rb") as stream:
            return stream.read(len(_SQLITE_SIGNATURE)) == _SQLITE_SIGNATURE
    except (OSError, ValueError):
        return False


def _refuse_unused(given: dict[str, Any]) -> None:
    for name in (name for name, value in given.items() if value):
        raise EarfulError(f"--{name.replace('_', '-')} is for recordings. Tables and databases are already measured.")


def _outputs(tables: dict[str, Sequence[Path | None]], report: Path | None) -> list[tuple[Path, "Kind"]]:
    from earful.environment.assessment import ANY_DAY_COLUMN, EVENT_COLUMNS, HALF_HOUR_COLUMNS
    from earful.support import outputs

    kinds = {
        "days": outputs.table("a table of days", ["date", "lday_db"], ANY_DAY_COLUMN),
        "events": outputs.table("a table of events", EVENT_COLUMNS, ["audio"]),
        "whole": outputs.table("a summary of days", ["first_date", "lday_db"], ANY_DAY_COLUMN),
        "half_hours": outputs.table("a table of half hours", HALF_HOUR_COLUMNS),
    }
    listed = [(path, kinds[name]) for name, paths in tables.items() for path in paths if path]
    options.check_tables(path for path, _ in listed)
    options.check_report(report)
    return [*listed, *([(report, outputs.REPORT)] if report else [])]


def _write_tables(assessment: "Assessment", tables: dict[str, Sequence[Path | None]], named_audio: bool) -> None:
    from earful.environment.assessment import EVENT_COLUMNS, HALF_HOUR_COLUMNS, day_columns, whole_columns
    from earful.environment.clips import event_rows_with_audio
    from earful.tables.writing import write_rows

    for path in filter(None, tables["days"]):
        write_rows(assessment.days, path, day_columns(assessment.method))
    for path in filter(None, tables["whole"]):
        write_rows(assessment.whole, path, whole_columns(assessment.method))
    for path in filter(None, tables["half_hours"]):
        write_rows(assessment.half_hours, path, HALF_HOUR_COLUMNS)
    for path in filter(None, tables["events"]):
        plain = (row for channel in assessment.channels for row in assessment.event_rows(channel))
        rows = event_rows_with_audio(assessment) if named_audio else plain
        write_rows(rows, path, EVENT_COLUMNS | ({"audio": str} if named_audio else {}))


def _of_database(campaign: "Campaign", url: str, node: str | None, bar: "ProgressBar") -> "Assessment":
    """Seconds that the collector leaves out of its averages are left out here too."""
    for module in ("sqlalchemy", "msgspec"):
        need(module, "A collector's database", "collector")
    from earful.environment.seconds import MEASURED
    from earful.environment.site import ASK_FOR_ZONE
    from earful.network import arrays, history
    from earful.network.database import Database
    from earful.network.messages import UNAVERAGED

    if not campaign.site.clock.zone:
        raise EarfulError(f"A collector's times are in UTC. {ASK_FOR_ZONE}")
    campaign = replace(campaign, wanted=replace(campaign.wanted, flags=campaign.wanted.flags | UNAVERAGED))
    with closing(Database(url, create=False)) as database:
        nodes = history.node_names(database)
        if node not in nodes and (node or len(nodes) != 1):
            raise EarfulError(
                f"Name one of the database's nodes with --node: {', '.join(nodes[:20]) or 'it has none'}."
            )
        node = node or nodes[0]
        columns = [name for name in MEASURED if name != "lasmax_db" or campaign.method.history_column == name]
        columns = [name for name in columns if name == "laeq_db" or name in history.measured_columns(database)]
        span_s = campaign.wanted.span_s(campaign.site)
        batches = arrays.column_batches(database, node, columns, *span_s, bar.show)
        assessment = campaign.of_batches(batches, tolerant=True)
        assessment.source = f"The node {node}"
    return assessment
