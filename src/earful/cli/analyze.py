"""`earful analyze`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from earful.cli import clock_options, options, speed_options
from earful.cli.groups import with_groups

_METRICS = "Names from 'earful metrics' with commas between, or all. The default is levels,annoyance,tones."


@with_groups
def analyze(
    *,
    paths: options.Paths,
    calibration: options.Calibration,
    output: options.Tables = None,
    report: options.Report = None,
    report_audio: options.ReportAudio = False,
    limits: Annotated[
        Path | None,
        Option(metavar="FILE", help="Pass or fail each row by this table of limits. A failure exits with 3."),
    ] = None,
    every: Annotated[
        str | None,
        Option(metavar="S", help="Give a row for every S seconds. With a unit (15min, 1h), rows follow the clock."),
    ] = None,
    every_rpm: Annotated[
        float | None, Option(metavar="RPM", help="Give a row for each step of this many rpm. This needs a speed.")
    ] = None,
    metrics: Annotated[list[str] | None, Option(metavar="LIST", help=_METRICS)] = None,
    statistic: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="What goes into annoyance: percentile (the 5 % values) or mean (the default with --every).",
        ),
    ] = None,
    field: options.Field = "free",
    weighting: options.Weighting = "din",
    part: options.Part,
    skip: Annotated[
        float,
        Option(metavar="S", help="Leave out the first S seconds, in which the models settle.", show_default=False),
    ] = 0.0,
    series: Annotated[
        Path | None, Option(metavar="DIR", help="Write each metric's time series into this folder.")
    ] = None,
    series_format: Annotated[str, Option(metavar="NAME", help="The format of the series: csv or parquet.")] = "csv",
    specific: Annotated[bool, Option("--specific", help="Add the patterns over the Bark scale to the series.")] = False,
    times: clock_options.Times,
    speed: speed_options.Speed,
    engine: options.Engine = "exact",
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Compute annoyance, loudness and other metrics of recordings.

    The table has a row for each file and channel, or with --every for each interval.

    \b
    Example:
      earful analyze drive/ --calibrator drive/cal.wav -o results.xlsx --report report.html
    """
    from earful.audio.clock import clock, interval
    from earful.batch import runs
    from earful.batch.against_speed import speed_jobs
    from earful.batch.joining import timed_jobs
    from earful.batch.outputs import check_batch_outputs
    from earful.cli import findings, terminal
    from earful.cli.results import show_results
    from earful.diagnosis import verdicts
    from earful.metrics.catalog import settings_for
    from earful.tables.writing import write_rows

    tables = output or []
    targets = [*tables, report] if report else tables
    options.check_tables(tables)
    options.check_report(report, report_audio)
    every_s, aligned = interval(every)
    method = {"every": every_s, "statistic": statistic, "field": field, "weighting": weighting, "skip": skip}
    stated = calibration.stated()
    selection = part.selection()
    settings, judge = settings_for(metrics or None, engine=options.engine(engine), every_rpm=every_rpm, **method), None
    if limits:
        settings, judge = verdicts.prepare(limits, settings, stated, selection)
    jobs = runs.plan(
        paths,
        stated,
        selection,
        settings,
        overview=report is not None,
        series=series,
        series_format=series_format,
        specific=specific,
        clock=clock(times.stated(), aligned),
    )
    jobs = speed_jobs(jobs, speed.stated())
    check_batch_outputs(jobs, stated, tables, report, overwrite, [limits, speed.rpm_table])
    beside = targets[0] if targets else series and series.absolute() / "series"
    with (
        terminal.ProgressBar(resumable=beside is not None) as bar,
        runs.completed(
            timed_jobs(jobs), beside=beside, further=targets, scheduler=scheduler, progress=bar.show
        ) as results,
    ):
        if judge:
            results = verdicts.JudgedResults(results.settings, results.entries, judge)
        for table in tables:
            write_rows(results.rows(), table, results.types)
        if report:
            from earful.report.page import write_report

            bar.describe("Drawing the report")
            write_report(results, report, report_audio)
        bar.close()
        failed = show_results(results, brief=bool(tables))
        findings.show_findings(results)
        missed = isinstance(results, verdicts.JudgedResults) and findings.show_verdicts(results)
    if written := [*targets, *([series] if series else [])]:
        terminal.say(f"Wrote {', '.join(map(str, written))}.")
    raise typer.Exit(findings.LIMIT_MISSED if missed else 1 if failed else 0)
