"""`earful demo`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from earful.cli import options
from earful.cli.analyze import analyze

if TYPE_CHECKING:
    from earful.support.kernels import Array
    from earful.support.outputs import Kind

_PA_PER_UNIT = 2.0
_FOLDER = Path("earful-demo")


def demo(
    folder: Annotated[Path, Argument(help="Where the sounds, the table and the report go.")] = _FOLDER,
    card: Annotated[
        bool, Option("--card", help="Instead make the memory card of a street recorder, for earful environment.")
    ] = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Make example recordings, analyse them, and write a report.

    The recordings are three synthetic binaural scenes and a calibrator tone.
    """
    from earful.audio.conditioning import MODEL_RATE_HZ
    from earful.audio.scale import CALIBRATOR_DB
    from earful.audio.scenes import demo_scenes
    from earful.audio.signals import tone
    from earful.batch.outputs import results_kind
    from earful.cli.terminal import say
    from earful.support import outputs

    if card:
        _make_card(folder, overwrite)
        return
    scenes = {folder / f"{name}.wav": pressure for name, pressure in demo_scenes().items()}
    calibrator = folder / "calibrator.wav"
    sounds = scenes | {calibrator: tone(1000, CALIBRATOR_DB, 3)}
    table, report = folder / "demo-results.csv", folder / "demo-report.html"
    _write_sounds(sounds, MODEL_RATE_HZ, [(table, results_kind()), (report, outputs.REPORT)], overwrite)
    say(f"Made {len(scenes)} synthetic scenes and a calibrator tone. Now, as you would with your own recordings:")
    say(f"  earful analyze {folder} --calibrator {calibrator} -o {table} --report {report}")
    analyze(paths=list(scenes), calibrator=[calibrator], output=[table], report=report, overwrite=overwrite)


def _make_card(folder: Path, overwrite: bool) -> None:
    from earful.audio.card import RATE_HZ, street
    from earful.audio.scale import CALIBRATOR_DB
    from earful.audio.signals import tone
    from earful.cli.terminal import say

    sounds = {folder / name: pressure for name, pressure in street()}
    calibrator = folder / "calibrator.wav"
    _write_sounds(sounds | {calibrator: tone(1000, CALIBRATOR_DB, 3, RATE_HZ)}, RATE_HZ, [], overwrite)
    say(f"Made {len(sounds)} synthetic recordings of a street and a calibrator tone. Now try:")
    say(f"  earful environment {folder} --calibrator {calibrator} --timezone Europe/Berlin --report street.html")


def _write_sounds(
    sounds: dict[Path, "Array"], sample_rate: int, others: list[tuple[Path, "Kind"]], overwrite: bool
) -> None:
    """Write pascals into one folder, if neither they nor the demo's `others` outputs replace a file of the user's."""
    import numpy as np
    import soundfile

    from earful.audio.signals import write_sound
    from earful.support import outputs
    from earful.support.atomic import make_folder

    def is_earlier(path: Path) -> bool:
        """The sounds are the same in every run, but for rounding."""
        expected = sounds[path] / _PA_PER_UNIT
        samples, _ = soundfile.read(path, frames=len(expected) + 1)
        return samples.shape == expected.shape and np.allclose(samples, expected, rtol=0, atol=1e-6)

    make_folder(next(iter(sounds)).parent)
    sound = outputs.Kind("the sound of an earlier demo", is_earlier)
    outputs.check_outputs([*((path, sound) for path in sounds), *others], overwrite=overwrite)
    for path, pressure in sounds.items():
        write_sound(path, pressure / _PA_PER_UNIT, sample_rate)
