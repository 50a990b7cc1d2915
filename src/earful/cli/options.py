"""Options that mean the same in every command that reads recordings."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

from typer import Argument, Option

from earful.support.atomic import check_writable
from earful.support.errors import EarfulError, FileError

if TYPE_CHECKING:
    from earful.audio.calibration import CalibrationOptions
    from earful.audio.recording import Selection
    from earful.support.outputs import Kind

Paths = Annotated[list[Path], Argument(metavar="PATH...", help="Recordings, or folders of them.")]
Scheduler = Annotated[
    str | None, Option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address.")
]
Engine = Annotated[
    str, Option("--engine", metavar="NAME", help="exact runs the models. surrogate, or a model file, estimates them.")
]
Tables = Annotated[
    list[Path] | None,
    Option(
        "--output", "-o", metavar="FILE", help="Write the table as .csv, .xlsx, .parquet or .json. May be repeated."
    ),
]
Report = Annotated[Path | None, Option("--report", metavar="FILE", help="Write a self-contained HTML report.")]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace an output even if Earful did not write it. Inputs are kept.")
]
ReportAudio = Annotated[bool, Option("--report-audio", help="Put excerpts of the sounds into the report.")]
Field = Annotated[
    str, Option("--field", metavar="NAME", help="The sound field: free, diffuse or (for moore-glasberg) eardrum.")
]
Weighting = Annotated[
    str, Option("--weighting", metavar="NAME", help="The weighting of sharpness: din, aures or bismarck.")
]
Json = Annotated[bool, Option("--json", help="Print JSON in place of text.")]
Port = Annotated[int, Option("--port", min=0, max=65535, metavar="P", help="The port of the web page.")]
Host = Annotated[
    str, Option("--host", metavar="ADDRESS", help="The address to serve on. 0.0.0.0 opens the page to the network.")
]
Mqtt = Annotated[str | None, Option("--mqtt", metavar="URL", help="The broker: mqtt://HOST:PORT, or mqtts:// for TLS.")]
MqttCa = Annotated[
    Path | None, Option("--mqtt-ca", metavar="FILE", help="The authority that signed the broker's certificate.")
]
MqttCredentials = Annotated[
    Path | None, Option("--mqtt-credentials", metavar="FILE", help="A file with the broker's USER:PASSWORD.")
]
Patience = Annotated[
    int | None,
    Option(min=1, metavar="N", help="Stop training a CNN once N epochs have not lowered the validation error."),
]
Seed = Annotated[int, Option("--seed", min=0, metavar="N", help="The seed of all random draws.")]
Channels = Annotated[
    list[str] | None,
    Option("--channels", "--channel", metavar="LIST", help="Channels by number or name, such as 1,2 or 3-6 or left."),
]
Start = Annotated[float, Option("--start", metavar="S", help="Read each file from this second on.", show_default=False)]
RatingsFile = Annotated[
    Path, Argument(metavar="RATINGS", help="A table in CSV or xlsx, a folder of them, or a study file.")
]


@dataclass(frozen=True)
class _AnyCalibration:
    pa_per_unit: Annotated[
        list[float] | None,
        Option(
            "--pa-per-unit",
            metavar="X",
            help="The pascals at a sample value of 1. Repeat it to give one for each channel.",
        ),
    ] = None
    full_scale_peak_db: Annotated[
        list[float] | None,
        Option(
            "--full-scale-peak-db",
            metavar="DB",
            help="The peak level at full scale, which is 3 dB above the level of a full-scale sine.",
        ),
    ] = None
    calibrator: Annotated[
        list[Path] | None,
        Option(
            "--calibrator",
            metavar="FILE",
            help="A recording of a calibrator. Repeat it to give one for each channel.",
        ),
    ] = None
    calibrator_db: Annotated[
        float | None, Option("--calibrator-db", metavar="DB", help="The calibrator's level. The default is 94.")
    ] = None

    def stated(self) -> "CalibrationOptions":
        return cast("CalibrationOptions", asdict(self))


@dataclass(frozen=True)
class LiveCalibration(_AnyCalibration):
    """The calibrations of one source, for which a table has no use."""

    leq: Annotated[float | None, Option("--leq", metavar="DB", help="The known unweighted level of a single file.")] = (
        None
    )


@dataclass(frozen=True)
class SetCalibration(_AnyCalibration):
    """The calibrations of a set of sounds that are compared. One stated level cannot fit them all."""

    calibration_table: Annotated[
        Path | None,
        Option(
            "--calibration-table",
            "--calibration",
            metavar="FILE",
            help="A CSV or xlsx table with a calibration for each file or channel.",
        ),
    ] = None


@dataclass(frozen=True)
class Calibration(SetCalibration, LiveCalibration):
    """Every way to state a calibration."""


@dataclass(frozen=True)
class Part:
    """The part of each file that is read."""

    channels: Channels = None
    start: Start = 0.0
    end: Annotated[float | None, Option("--end", metavar="S", help="Read each file up to this second.")] = None

    def selection(self) -> "Selection":
        from earful.audio.recording import Selection

        return Selection(_channel_list(self.channels), self.start, self.end)


@dataclass(frozen=True)
class RatingsLayout:
    """How a table of ratings is read, and whose answers count."""

    scale: Annotated[
        tuple[float, float] | None, Option("--scale", metavar="LOW HIGH", help="The ends of the rating scale.")
    ] = None
    file_column: Annotated[
        str | None, Option("--file-column", metavar="NAME", help="The column that names the sounds.")
    ] = None
    rating_column: Annotated[
        str | None, Option("--rating-column", metavar="NAME", help="The column that holds the ratings.")
    ] = None
    listener_column: Annotated[
        str | None, Option("--listener-column", metavar="NAME", help="The column that names the listeners.")
    ] = None
    repeat_column: Annotated[
        str | None, Option("--repeat-column", metavar="NAME", help="The column that numbers the repeats.")
    ] = None
    where: Annotated[
        list[str] | None, Option("--where", metavar="COLUMN=VALUE", help="Read only matching rows. May be repeated.")
    ] = None
    drop_invalid: Annotated[
        bool, Option("--drop-invalid", help="Leave out duplicates and values off the scale, and list them.")
    ] = False
    exclude: Annotated[
        list[str] | None, Option("--exclude", metavar="NAME", help="Leave this listener or sound out. May be repeated.")
    ] = None
    include: Annotated[
        list[str] | None,
        Option("--include", metavar="NAME", help="Keep a listener or column that Earful leaves out. May be repeated."),
    ] = None

    def columns(self) -> dict[str, str | None]:
        return {
            "file": self.file_column,
            "rating": self.rating_column,
            "listener": self.listener_column,
            "repeat": self.repeat_column,
        }

    def conditions(self) -> dict[str, str]:
        conditions = {}
        for condition in self.where or ():
            name, equals, value = condition.partition("=")
            if not equals:
                raise EarfulError(f"--where takes COLUMN=VALUE, not {condition!r}.")
            conditions[name.strip()] = value.strip()
        return conditions


def listed(option: list[str] | None) -> list[str]:
    """Give the words of an option that may be repeated, and may have several with commas between."""
    return [word.strip() for words in option or () for word in words.split(",")]


def _channel_list(options: list[str] | None) -> tuple[int | str, ...]:
    channels: list[int | str] = []
    for word in listed(options):
        first, dash, last = word.partition("-")
        is_range = dash and first.isdecimal() and last.isdecimal() and int(first) <= int(last) <= 1 << 16
        channels += range(int(first), int(last) + 1) if is_range else [word]
    return tuple(channels)


def by_segment(split: str) -> bool:
    from earful.audio.checks import valid_choice

    return valid_choice("split", split, ("recordings", "segments")) == "segments"


def engine(name: str) -> Any:
    if name == "exact":
        return None
    if name != "surrogate" and not Path(name).is_file():
        raise EarfulError(f"Unknown engine {name!r}; choose exact, surrogate or a model file.")
    from earful.surrogate import engine

    return engine(None if name == "surrogate" else name)


def check_report(report: Path | None, audio: bool = False) -> None:
    if audio and not report:
        raise EarfulError("--report-audio puts sound into a report. Name one with --report.")
    if report and report.suffix.lower() not in (".html", ".htm"):
        raise FileError(f"The report is a web page; end the name {report} in .html.")
    if report:
        check_writable(report)


def check_tables(tables: Iterable[Path]) -> None:
    from earful.tables.writing import check_format

    for table in tables:
        check_format(table)
        check_writable(table)


def check_tables_and_report(
    tables: list[Path], kind: "Kind", report: Path | None, inputs: Iterable[Path | None], overwrite: bool
) -> None:
    """Refuse tables of this kind, or a report, that cannot be written or would replace a file that must be kept."""
    from earful.support import outputs

    check_tables(tables)
    check_report(report)
    planned = [(table, kind) for table in tables]
    outputs.check_outputs([*planned, (report, outputs.REPORT)], inputs, overwrite)
