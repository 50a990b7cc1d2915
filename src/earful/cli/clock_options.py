"""The options that say when recordings were made."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, cast

from typer import Option

if TYPE_CHECKING:
    from earful.audio.clock import ClockOptions


@dataclass(frozen=True)
class Times:
    timezone: Annotated[
        str | None, Option("--timezone", metavar="ZONE", help="The site's time zone, such as Europe/Berlin or +01:00.")
    ] = None
    recorder_offset: Annotated[
        str | None,
        Option(
            "--recorder-offset", metavar="OFFSET", help="What the recorder's clock was set to, such as UTC or +02:00."
        ),
    ] = None
    start_time: Annotated[
        str | None,
        Option("--start-time", metavar="TIME", help="When the first file starts, such as '2026-03-28 19:30:00'."),
    ] = None
    time_format: Annotated[
        str | None,
        Option("--time-format", metavar="PATTERN", help="How the files' names state their start, such as %y%m%d_%H%M."),
    ] = None
    stamps_mark_end: Annotated[
        bool, Option("--stamps-mark-end", help="The time stamps mark the ends of the files.")
    ] = False
    join: Annotated[
        bool | None,
        Option(
            "--join/--no-join",
            help="Join consecutive files seamlessly, or treat each alone. By default their stamps decide.",
            show_default=False,
        ),
    ] = None

    def stated(self) -> "ClockOptions":
        return cast("ClockOptions", asdict(self))
