"""The options that state the speed of a shaft. They mean the same in every command."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

from typer import Option

if TYPE_CHECKING:
    from earful.rotation.source import SpeedOptions


@dataclass(frozen=True)
class Speed:
    tacho_channel: Annotated[str | None, Option(metavar="N", help="The channel with a tachometer's pulses.")] = None
    pulses_per_rev: Annotated[
        float | None, Option(metavar="Z", help="Pulses per revolution, counting missing teeth: 60 for a 60-2 wheel.")
    ] = None
    tacho_threshold: Annotated[
        float | None, Option(metavar="X", help="The sample value at which a pulse is timed.")
    ] = None
    tacho_hysteresis: Annotated[
        float | None, Option(metavar="X", help="How far a pulse must pass the threshold on each side.")
    ] = None
    tacho_falling: Annotated[bool, Option("--tacho-falling", help="Time the falling edges.")] = False
    tacho_smoothing: Annotated[
        float | None, Option(metavar="S", help="Smooth the speed over this time. The default is 0.1.")
    ] = None
    rpm_channel: Annotated[str | None, Option(metavar="N", help="The channel whose value is the speed.")] = None
    rpm_per_unit: Annotated[float | None, Option(metavar="X", help="That channel's rpm at a sample value of 1.")] = None
    rpm_table: Annotated[Path | None, Option(metavar="FILE", help="A CSV or xlsx table of time_s and rpm.")] = None
    rpm: Annotated[float | None, Option("--rpm", metavar="RPM", help="A constant speed.")] = None
    rpm_offset: Annotated[
        float | None, Option(metavar="S", help="Add this to the times of the speed: -0.2 if it comes 0.2 s late.")
    ] = None
    rpm_held: Annotated[bool, Option("--rpm-held", help="The speed comes in steps, as from a vehicle bus.")] = False
    ratio: Annotated[
        float | None, Option("--ratio", metavar="X", help="The speed of the shaft of interest over the measured one.")
    ] = None

    def stated(self) -> "SpeedOptions":
        """Keep the options that were given."""
        from earful.rotation.source import SpeedOptions, stated

        return cast(SpeedOptions, stated(cast(SpeedOptions, asdict(self))))
