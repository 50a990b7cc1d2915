"""`earful jury`."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from earful.cli import options
from earful.cli.groups import with_groups
from earful.cli.help import CommandWithHeadings
from earful.cli.jury_check import check
from earful.support.atomic import check_writable, make_folder, replacing
from earful.support.errors import EarfulError, FileError
from earful.support.extras import need

app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Set up a listening test, run it, and check its ratings."
)

StudyFile = Annotated[Path, Argument(metavar="STUDY", help="A file that earful jury new wrote.")]

_SCALES = (
    "Several scales for each sound, with commas between: words such as loud, opposites such as dull:sharp, or "
    "iso12913 for the eight attributes of a soundscape."
)


@app.command(cls=CommandWithHeadings)
@with_groups
def new(
    *,
    paths: options.Paths,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The study file to write.")] = Path(
        "study.toml"
    ),
    calibration: options.SetCalibration,
    method: Annotated[
        str | None,
        Option(
            metavar="NAME", help="The scale: icben (five words; default), 1-5, 1-7, 0-10, slider (0 to 100) or paired."
        ),
    ] = None,
    scales: Annotated[list[str] | None, Option(metavar="LIST", help=_SCALES)] = None,
    language: Annotated[str, Option(metavar="CODE", help="The listeners' language: en, de, fr, es or zh.")] = "en",
    clip: Annotated[float, Option(metavar="S", help="The length of each excerpt.")] = 5.0,
    repeats: Annotated[
        int | None,
        Option(min=1, max=20, metavar="N", help="Passes through the sounds: 3, or 1 with pairs or --scales."),
    ] = None,
    equal_loudness: Annotated[
        str | None, Option(metavar="SONE", help="Play every sound at this N5, or with 'median' at their median N5.")
    ] = None,
    headphone_filter: Annotated[
        Path | None, Option(metavar="FILE", help="A correction to apply: an impulse response or a table of gains.")
    ] = None,
    headphone_response: Annotated[
        Path | None, Option(metavar="FILE", help="The headphones' measured response, which is to be corrected.")
    ] = None,
    channels: options.Channels = None,
    start: options.Start = 0.0,
) -> None:
    """Write a study file for a folder of recordings.

    The study file says which sounds are played, and what listeners are asked.

    \b
    Example:
      earful jury new sounds/ --pa-per-unit 1 -o study.toml
    """
    from earful.audio.calibration import CalibrationUse
    from earful.audio.recording import Recording
    from earful.cli.terminal import say, show_calibrations
    from earful.jury.design import LIMIT_MINUTES
    from earful.jury.drafting import write_study
    from earful.jury.study import Headphones

    check_writable(output)
    if headphone_filter and headphone_response:
        raise EarfulError("Give --headphone-filter or --headphone-response, not both.")
    headphones = None
    if file := headphone_filter or headphone_response:
        headphones = Headphones("headphone_filter" if headphone_filter else "headphone_response", str(file))
    calibrations: list[CalibrationUse] = []

    def note_calibration(name: str, excerpt: Recording) -> None:
        calibrations.extend((name, *channel) for channel in zip(excerpt.calibration, excerpt.pa_per_unit, strict=True))

    study = write_study(
        paths,
        output,
        calibration.stated(),
        options.Part(channels, start).selection(),
        method,
        clip,
        repeats,
        language=language,
        scales=options.listed(scales),
        equal_loudness=equal_loudness,
        headphones=headphones,
        on_read=note_calibration,
    )
    show_calibrations(calibrations, f", whose values are in {output}")
    print(f"{len(study.stimuli)} sounds, {study.trials} trials: about {study.minutes:.0f} minutes for a listener.")
    if study.equal_loudness_sone:
        print(f"Every sound is played at an N5 of {study.equal_loudness_sone:g} sone.")
    if study.paired and study.partners < len(study.stimuli) - 1:
        print(
            f"All pairs would take too long, so each listener gets a balanced draw: {study.partners} partners a sound."
        )
    if study.minutes > LIMIT_MINUTES:
        print(f"Listeners tire after {LIMIT_MINUTES} minutes. Shorten the clips, or let them rest: a link resumes.")
    say(f"Wrote {output}. Edit its texts, then run: earful jury serve {output}")


@app.command(cls=CommandWithHeadings)
def serve(
    study: StudyFile,
    port: options.Port = 8000,
    host: options.Host = "127.0.0.1",
    reworded: Annotated[
        bool, Option("--reworded", help="Accept reworded questions and labels, since their meaning is the same.")
    ] = False,
) -> None:
    """Run the test in listeners' browsers.

    The answers are stored beside the study file.
    """
    for module in ("fastapi", "uvicorn", "segno", "psutil"):
        need(module, "A listening test", "jury")
    from earful.jury import server
    from earful.jury.study import read_study
    from earful.support import web

    settings = read_study(study)
    # The port comes first: if this study is being served already, its answers are left alone.
    socket, address = web.listen(host, port)
    with socket:
        loopback, addresses = web.is_loopback(host), web.network_addresses(host, socket.getsockname()[1])
        application, operator = server.application(settings, loopback=loopback, addresses=addresses, reworded=reworded)
        print(f"Listeners: {f'{address}/' if loopback else 'make their links on the page below'}")
        print(f"Operator:  {addresses[0] if addresses else address}{operator}", flush=True)
        web.serve(application, socket)


@app.command(cls=CommandWithHeadings)
def export(
    study: StudyFile,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="The table: .csv, .xlsx, .parquet or .json.")
    ],
    overwrite: options.Overwrite = False,
) -> None:
    """Write a study's answers as a table."""
    from earful.cli.terminal import say
    from earful.jury.export import answered_store, export_kind, study_files, write_answers
    from earful.support.outputs import check_outputs
    from earful.tables.writing import check_format

    check_format(output)
    store = answered_store(study)
    check_outputs([(output, export_kind(store))], study_files(study), overwrite)
    counts = write_answers(store, output)
    say(f"Wrote {counts.total()} answers of {len(counts)} listeners to {output}.")


@app.command(cls=CommandWithHeadings)
def withdraw(
    study: StudyFile,
    listener: Annotated[str, Argument(help="The code that the listener was shown, such as L007.")],
    yes: Annotated[bool, Option("--yes", help="Do not ask for confirmation.")] = False,
) -> None:
    """Erase a listener's answers for good, and end their link."""
    from earful.jury.store import Store
    from earful.jury.study import read_study

    store = Store.find(read_study(study))
    if not store.has_listeners():
        raise FileError(f"{study} has no listeners yet: there are none in {store.path}.")
    found = store.listener_with_code(listener)
    if sys.stdin.isatty() and not yes and not found.withdrawn:
        typer.confirm(f"Erase the {found.answered} answers of {found.name}? That cannot be undone.", abort=True)
    erased = store.withdraw(found)
    if found.withdrawn:
        print(f"{found.name} was withdrawn already, and has no answers.")
    else:
        print(f"Erased the {erased} answers of {found.name} from {store.path}, and ended their link.")
    print("Exports, reports, models and backups from before still hold them. Delete those, or make them again.")


app.command(cls=CommandWithHeadings)(check)


@app.command(cls=CommandWithHeadings)
def example(
    folder: Annotated[Path, Argument(help="A new folder.")] = Path("simulated-study"), seed: options.Seed = 0
) -> None:
    """Make a simulated study to practise on.

    It has 22 synthetic train interiors, rated by 26 simulated listeners.
    """
    from earful.audio.signals import write_sound
    from earful.cli.terminal import say
    from earful.jury import simulation
    from earful.tables.writing import write_table

    if folder.is_dir() and any(folder.iterdir()):
        raise FileError(f"{folder} is not empty. Name a new folder.")
    make_folder(folder)
    interiors = {
        f"simulated-point-{n:02}.flac": made
        for n, made in enumerate(simulation.interiors(simulation.RECORDINGS, seed), 1)
    }
    pa_per_unit = 20
    for name, interior in interiors.items():
        write_sound(folder / name, interior.pressure(simulation.DURATION_S) / pa_per_unit)
    with replacing(folder / "earful.toml") as draft:
        draft.write_text(f"pa_per_unit = {pa_per_unit}\n")
    ratings, careless = simulation.simulated_ratings(
        list(interiors), [made.annoyance() for made in interiors.values()], seed
    )
    table = folder / "simulated-ratings.csv"
    write_table(
        (
            {"file": a.sound, "rating": int(a.rating), "listener": a.listener, "repeat": a.repeat}
            for a in ratings.answers
        ),
        table,
    )
    say(f"Wrote a simulated study to {folder}. Its careless simulated listeners are {', '.join(careless)}. Try:")
    say(f"  earful jury check {table}")
    say(f"  earful learn {table} -o simulated.model")
    say(f"  earful rate simulated.model {folder}")
