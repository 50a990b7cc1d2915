"""Options that mean the same in every command that reads recordings."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from earful.atomic import check_writable
from earful.errors import EarfulError, FileError

Paths = Annotated[list[Path], Argument(metavar="PATH...", help="Recordings, or folders of them.")]
Scheduler = Annotated[
    str | None, Option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address.")
]
Engine = Annotated[
    str, Option("--engine", metavar="NAME", help="exact; or surrogate, or a model file, to estimate each second.")
]
Tables = Annotated[
    list[Path] | None,
    Option(
        "--output", "-o", metavar="FILE", help="Write the table as .csv, .xlsx, .parquet or .json. May be repeated."
    ),
]
Report = Annotated[Path | None, Option("--report", metavar="FILE", help="Write a self-contained HTML report.")]
Json = Annotated[bool, Option("--json", help="Print JSON in place of text.")]
Seed = Annotated[int, Option("--seed", min=0, metavar="N", help="The seed of all random draws.")]
PaPerUnit = Annotated[
    list[float] | None,
    Option(
        "--pa-per-unit",
        metavar="X",
        help="Calibration: pascals at a sample value of 1. Repeat it to give one per channel.",
    ),
]
FullScalePeakDb = Annotated[
    list[float] | None,
    Option(
        "--full-scale-peak-db",
        metavar="DB",
        help="Calibration: the peak level at full scale, 3 dB above a full-scale sine's level.",
    ),
]
Calibrator = Annotated[
    list[Path] | None,
    Option(
        "--calibrator",
        metavar="FILE",
        help="Calibration: a recording of a calibrator. Repeat it to give one per channel.",
    ),
]
CalibratorDb = Annotated[
    float | None, Option("--calibrator-db", metavar="DB", help="The calibrator's level, if not 94 dB.")
]
Leq = Annotated[
    float | None, Option("--leq", metavar="DB", help="Calibration: the known unweighted level of one file.")
]
CalibrationTable = Annotated[
    Path | None,
    Option(
        "--calibration-table",
        "--calibration",
        metavar="FILE",
        help="Calibrations per file and channel, as CSV or xlsx.",
    ),
]
Channels = Annotated[
    list[str] | None,
    Option("--channels", "--channel", metavar="LIST", help="Channels by number or name, such as 1,2 or 3-6 or left."),
]
Start = Annotated[float, Option("--start", metavar="S", help="Read each file from this second on.", show_default=False)]
End = Annotated[float | None, Option("--end", metavar="S", help="Read each file up to this second.")]


def channel_list(options: list[str] | None) -> tuple[int | str, ...]:
    channels: list[int | str] = []
    for word in (word.strip() for option in options or () for word in option.split(",")):
        first, dash, last = word.partition("-")
        is_range = dash and first.isdecimal() and last.isdecimal() and int(first) <= int(last) <= 1 << 16
        channels += range(int(first), int(last) + 1) if is_range else [word]
    return tuple(channels)


def by_segment(split: str) -> bool:
    if split not in ("recordings", "segments"):
        raise EarfulError(f"Unknown split {split!r}; choose from recordings, segments.")
    return split == "segments"


def engine(name: str) -> Any:
    if name == "exact":
        return None
    if name != "surrogate" and not Path(name).is_file():
        raise EarfulError(f"Unknown engine {name!r}; choose exact, surrogate or a model file.")
    from earful.surrogate import engine

    return engine(None if name == "surrogate" else name)


def check_report(report: Path | None) -> None:
    if report and report.suffix.lower() not in (".html", ".htm"):
        raise FileError(f"The report is a web page; end the name {report} in .html.")
    if report:
        check_writable(report)


def check_tables(tables: list[Path], inputs: list[Path | None]) -> None:
    from earful.analysis.tables import check_format

    for table in tables:
        check_format(table)
        check_writable(table)
        if any(path and table.resolve() == path.resolve() for path in inputs):
            raise FileError(f"{table} is the calibration table or another input. Give the output another name.")
