"""Options that mean the same in every command that reads recordings."""

from pathlib import Path
from typing import Annotated

from typer import Option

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
