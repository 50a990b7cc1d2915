"""`earful orders`."""

import re
from collections.abc import Iterator
from typing import Annotated, Any

import typer
from typer import Option

from earful.cli import options, speed_options
from earful.cli.groups import with_groups
from earful.support.errors import EarfulError

_MOST_SHOWN = 12


@with_groups
def orders(
    *,
    paths: options.Paths,
    calibration: options.Calibration,
    speed: speed_options.Speed,
    orders: Annotated[
        list[str] | None,
        Option(metavar="LIST", help="The orders to track, such as 2,4.5. By default the six strongest."),
    ] = None,
    every_rpm: Annotated[float | None, Option(metavar="RPM", help="The step between rows. The default is 50.")] = None,
    highest_order: Annotated[
        float | None, Option(metavar="O", help="Where the order spectrum ends. The default is 32.")
    ] = None,
    revolutions: Annotated[
        float, Option(metavar="R", help="Revolutions in a frame. Longer frames separate closer orders.")
    ] = 16,
    width: Annotated[
        float | None, Option(metavar="W", help="The range of orders that a level sums. The default is 4/R.")
    ] = None,
    weighting: Annotated[str, Option(metavar="NAME", help="The frequency weighting: Z, A or C.")] = "Z",
    output: options.Tables = None,
    report: options.Report = None,
    part: options.Part,
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Track the orders of a rotating machine against its speed.

    An order is a tone at a multiple of the speed. State the speed, unless the file has a channel in rpm.

    \b
    Example:
      earful orders runup.wav --pa-per-unit 2 --tacho-channel 2 --pulses-per-rev 60
    """
    from dataclasses import replace

    from earful.batch import order_files, runs
    from earful.batch.against_speed import source_for
    from earful.batch.outputs import files_read
    from earful.cli import terminal
    from earful.metrics.health import CHECKS
    from earful.report.orders import orders_document
    from earful.rotation.orders import Request
    from earful.rotation.speed import positive
    from earful.stream.settings import Settings
    from earful.support import outputs
    from earful.tables.writing import write_rows

    request = replace(Request.of(_listed(orders), highest_order, revolutions, width, weighting), maps=bool(report))
    if every_rpm is not None:
        positive("--every-rpm", every_rpm)
    stated = calibration.stated()
    jobs = runs.plan(paths, stated, part.selection(), Settings(CHECKS))
    source, tables = source_for(jobs, speed.stated()), output or []
    types = {column.name: column.kind for column in order_files.COLUMNS}
    inputs = [*files_read(jobs, stated), speed.rpm_table]
    options.check_tables_and_report(tables, outputs.table("a table of orders", types), report, inputs, overwrite)

    results: list[order_files.FileOrders] = []
    with terminal.ProgressBar(resumable=False) as bar:
        for result in order_files.orders_of_files(jobs, source, request, scheduler):
            results.append(result if len(results) < _MOST_SHOWN else result.without_maps())
            bar.show(len(results), len(jobs))
    errors = [f"{row['file']}: {row['error']}" for each in results for row in each.refusals if row.get("error")]
    if errors and not any(result.tracks for result in results):
        raise EarfulError(errors[0])

    def rows() -> Iterator[dict[str, Any]]:
        return (row for result in results for row in result.rows(every_rpm))

    for table in tables:
        write_rows(rows(), table, types)
    terminal.show_document(orders_document(results, _MOST_SHOWN, every_rpm), report)
    if tables:
        terminal.say(f"Wrote {', '.join(map(str, tables))}.")
    raise typer.Exit(1 if errors else 0)


def _listed(lists: list[str] | None) -> list[float]:
    words = re.findall(r"[^,;\s]+", ",".join(lists or ()))
    if wrong := [word for word in words if not re.fullmatch(r"\d+\.?\d*|\.\d+", word)]:
        raise EarfulError(f"--orders takes numbers with commas between, such as 2,4.5, not {wrong[0]!r}.")
    return [float(word) for word in words]
