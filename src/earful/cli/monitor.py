"""`earful monitor`."""

import hashlib
import os
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from earful.cli import options
from earful.cli.groups import with_groups
from earful.support.errors import EarfulError

if TYPE_CHECKING:
    from earful.network.broker import Broker
    from earful.network.node import Deliver
    from earful.stream.settings import Settings

_CALIBRATING_BLOCKS = 24
_LINGER_S = 300.0
_FIRST_COLLECTOR_S = 2.0  # A collector that is running answers well within this.


@with_groups
def monitor(
    *,
    device: Annotated[
        str | None, Option(metavar="NAME", help="The microphone, by name or number. By default the system's.")
    ] = None,
    file: Annotated[
        Path | None,
        Option("--file", metavar="FILE", help="Replay a recording. With -, read raw samples from a pipe."),
    ] = None,
    realtime: Annotated[bool, Option("--realtime", help="Replay in real time.")] = False,
    rate: Annotated[
        int, Option("--sample-rate", "--rate", metavar="HZ", help="The sample rate of live input.")
    ] = 48000,
    channels: Annotated[
        int, Option("--channel-count", "--channels", min=1, max=64, metavar="N", help="The channels of live input.")
    ] = 1,
    format: Annotated[
        str, Option(metavar="NAME", help="The format of raw samples: S16_LE, S24_3LE, S32_LE or FLOAT_LE.")
    ] = "S16_LE",
    list_devices: Annotated[bool, Option("--list-devices", help="List the microphones.")] = False,
    calibrate: Annotated[
        bool, Option("--calibrate", help="Listen to a calibrator for 6 s, and print the calibration.")
    ] = False,
    calibration: options.LiveCalibration,
    metrics: Annotated[
        list[str] | None,
        Option(metavar="LIST", help="Metrics to add to levels and annoyance. 'earful metrics' lists them."),
    ] = None,
    engine: options.Engine = "exact",
    as_json: Annotated[bool, Option("--json", help="Print JSON lines, also on a terminal.")] = False,
    node: Annotated[str | None, Option(metavar="NAME", help="The node's name. By default the computer's.")] = None,
    position: Annotated[
        tuple[float, float] | None, Option(metavar="LAT LON", help="The node's place on the map, in degrees.")
    ] = None,
    mqtt: options.Mqtt = None,
    mqtt_ca: options.MqttCa = None,
    mqtt_credentials: options.MqttCredentials = None,
    spool: Annotated[
        Path | None,
        Option(metavar="FILE", help="Where unconfirmed readings wait. By default in ~/.local/state/earful."),
    ] = None,
    spool_limit: Annotated[
        int, Option(min=1, metavar="N", help="How many readings may wait. Each takes about 1.4 kB.")
    ] = 250_000,
    linger: Annotated[
        float | None,
        Option(min=0, metavar="S", help="When the input ends, wait this long for a delivery. The default is 300."),
    ] = None,
) -> None:
    """Measure annoyance live, every second, from a microphone.

    The sound may also come from a pipe or a file. Readings are printed, or with --mqtt sent to a collector. No audio is
    stored or sent.

    \b
    Example:
      earful monitor --calibrate > earful.toml
      earful monitor --mqtt mqtt://broker:1883 --node market
    """
    os.environ.setdefault("EARFUL_THREADS", "1")  # A second of sound is too little work to share out.
    from earful.audio import capture
    from earful.audio.calibration import Calibrations
    from earful.audio.checks import valid_choice, valid_rate
    from earful.audio.recording import Selection
    from earful.batch import runs
    from earful.cli.terminal import show_calibrations
    from earful.metrics.catalog import DEFAULT_METRICS, settings_for
    from earful.network import messages
    from earful.network.broker import broker
    from earful.network.node import Live, Node, replay, track_to_replay

    if list_devices:
        print("\n".join(capture.input_devices()) or "There is no microphone.")
        return
    if (file and device) or (file and file.is_dir()):
        raise EarfulError("Give one source: --device, or --file with one recording.")
    if file and file != Path("-") and (calibrate or channels > 1):
        # Elsewhere --channels 2 chooses the second channel, so it must not pass here without effect.
        raise EarfulError("--channel-count and --calibrate are for live input. A recording is replayed whole.")
    rate, format = valid_rate(rate), valid_choice("format", format.upper(), capture.PCM_FORMATS)
    stretches = (
        iter([capture.pcm_blocks(sys.stdin.buffer, rate, channels, format)])
        if file
        else capture.microphone(device, rate, channels)
    )
    if calibrate:
        _calibrate(
            [block.samples for block in islice(next(stretches), _CALIBRATING_BLOCKS)], rate, calibration.calibrator_db
        )
        return
    stated = calibration.stated()
    settings = settings_for([*DEFAULT_METRICS, *(metrics or [])], every=1, engine=options.engine(engine))
    this = Node(messages.valid_name(node or socket.gethostname()), position and messages.valid_position(*position))
    if file and file != Path("-"):
        (job,) = runs.plan([file], stated, Selection(), settings)
        track = track_to_replay(job)
        show_calibrations((job.label, channel.source, channel.pa_per_unit) for channel in track.channels)
    else:
        known = Calibrations(stated)
        job, live = None, Live(this, settings, rate, known.for_live_input(channels))
        show_calibrations(("the live input", known.live_scale().source, factor) for factor in live.pa_per_unit)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with (
        _publishing(broker(mqtt, mqtt_ca, mqtt_credentials), this.name, spool, spool_limit, linger)
        if mqtt
        else _showing(as_json, settings) as (deliver, resume)
    ):
        if job:
            replay(this, job, track, resume, realtime, deliver)
        else:
            live.listen(stretches, resume is not None, deliver)


def _calibrate(blocks: list[Any], sample_rate: int, level_db: float | None) -> None:
    from earful.audio.scale import heard_scale

    factors = heard_scale(blocks, sample_rate, level_db)
    print(f"pa_per_unit = [{', '.join(f'{factor:.5g}' for factor in factors)}]")


@contextmanager
def _showing(as_json: bool, settings: "Settings") -> Iterator[tuple["Deliver", Any]]:
    from earful.metrics.catalog import settings_for
    from earful.network import messages
    from earful.report.labels import number
    from earful.stream.rows import metric_columns

    # The unit tells the default metrics apart. Others are shown with their columns' names.
    defaults = {column.name for column in metric_columns(settings_for(every=1))}
    captions = {
        column.name: column.unit.removeprefix("mean ") if column.name in defaults else column.name
        for column in metric_columns(settings)
        if column.shown and column.kind is float and column.name not in ("laeq_db", "annoyance")
    }

    def lines(readings: list[dict[str, Any]], resume: Any) -> None:
        print(*map(messages.encode, readings), sep="\n", flush=True)

    def view(readings: list[dict[str, Any]], resume: Any) -> None:
        for reading in readings:
            cells = [f"{number(reading['laeq_db'], 1):>5} dB(A)"]
            for name, caption in captions.items():
                if reading[name] is not None:
                    cells.append(f"{number(reading[name], 2):>5} {caption}")
            bar = "█" * min(20, round((reading["annoyance"] or 0) / 5))
            cells.append(f"annoyance {number(reading['annoyance'], 1):>5} {bar} {reading['flags']}")
            print(f"{reading['time'][11:19]}Z ch {reading['channel']}", *cells, sep="  ")

    yield view if sys.stdout.isatty() and not as_json else lines, None


@contextmanager
def _publishing(
    to: "Broker", node: str, path: Path | None, limit: int, linger_s: float | None
) -> Iterator[tuple["Deliver", Any]]:
    from earful.cli.terminal import say
    from earful.network.publisher import Publisher
    from earful.network.spool import Spool

    path = path or _state_folder() / f"spool-{hashlib.sha256(f'{node} {to}'.encode()).hexdigest()[:16]}.sqlite"
    with ExitStack() as resources:
        spool = resources.enter_context(closing(Spool(path, limit)))
        publisher = resources.enter_context(closing(Publisher(to, node, spool)))
        yield publisher.add, spool.state["resume"]
        if linger_s is None:
            publisher.drain(_LINGER_S, _FIRST_COLLECTOR_S)
        else:
            publisher.drain(linger_s, linger_s)
        if waiting := publisher.undelivered():
            raise EarfulError(
                f"{waiting:,} readings are not delivered, and wait in {path}. Run the same command again to send them."
            )
        spool.update(resume=None)
        if spool.count:
            say(
                f"The broker has had all readings, but no collector has answered. {spool.count:,} stay in {path}, and "
                "the next run sends them to a collector if there is one."
            )


def _state_folder() -> Path:
    if state := os.environ.get("XDG_STATE_HOME"):
        return Path(state) / "earful"
    try:
        return Path.home() / ".local/state/earful"
    except RuntimeError:
        if of_service := os.environ.get("STATE_DIRECTORY"):  # systemd's list of them, with colons between.
            return Path(of_service.split(":")[0])
        raise EarfulError("This user has no home folder. Say where readings may wait, with --spool FILE.") from None
