"""`earful advise`, `earful filter` and `earful compare`."""

import re
import shlex
import warnings
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from earful.cli import options, speed_options
from earful.cli.groups import with_groups
from earful.cli.help import CommandWithHeadings
from earful.support.errors import EarfulError, FileError

if TYPE_CHECKING:
    from earful.audio.recording import Selection
    from earful.batch.job import Job
    from earful.rotation.source import SpeedSource
    from earful.rotation.speed import Speed

Recording = Annotated[Path, Argument(metavar="FILE", help="A recording.")]
# The numbers that follow each option of `earful filter`.
_TREATMENT_OPTIONS = {"--band": "LOW HIGH DB", "--tone": "HZ DB", "--order": "ORDER DB"}


@with_groups
def advise(
    *,
    file: Recording,
    calibration: options.Calibration,
    output: options.Tables = None,
    report: options.Report = None,
    report_audio: options.ReportAudio = False,
    model: Annotated[
        str, Option(metavar="NAME", help="Rank by this formula (zwicker, di or more), or by a model from earful learn.")
    ] = "zwicker",
    target: Annotated[
        float | None,
        Option(metavar="VALUE", help="Find a small set of treatments that reaches this annoyance or rating."),
    ] = None,
    bands: Annotated[str, Option(metavar="NAME", help="The width of the bands: octave or third.")] = "octave",
    gain: Annotated[float, Option(metavar="DB", help="The gain that is tried on each band.")] = -6.0,
    field: options.Field = "free",
    weighting: options.Weighting = "din",
    part: options.Part,
    speed: speed_options.Speed,
    overwrite: options.Overwrite = False,
) -> None:
    """Find which band, tone or order is most worth turning down.

    Each treatment is tried on the recording, and they are ranked by how much they lower the annoyance. Orders are tried
    only if the speed is known.

    \b
    Example:
      earful advise fan.wav --pa-per-unit 1 --report advice.html
    """
    from earful.audio.recording import load
    from earful.batch.outputs import files_read
    from earful.cli import terminal
    from earful.diagnosis import advice, files
    from earful.metrics.annoyance import MODELS
    from earful.metrics.catalog import flag_explanations, settings_for
    from earful.report.advice import add_outcome, advice_document
    from earful.rotation.source import SpeedSource
    from earful.support import outputs
    from earful.support.errors import naming
    from earful.tables.writing import write_rows

    options.check_report(report, report_audio)
    stated, of_speed = calibration.stated(), speed.stated()
    job = files.job_for(file, stated, part.selection(), settings_for("annoyance", field=field, weighting=weighting))
    types = {column.name: column.kind for column in advice.COLUMNS} | {"file": str, "start_s": float, "end_s": float}
    kind = outputs.table("a table of advice", ["treatment", "gain_db", "change_percent", "ranked_by"], types)
    model_file = None if model.lower() in MODELS else Path(model)
    inputs = [*files_read([job], stated), model_file, speed.rpm_table]
    options.check_tables_and_report(output or [], kind, report, inputs, overwrite)
    source = SpeedSource.of(of_speed)
    job = files.without_speed_channel(job, source) if of_speed else job
    ranked_by, panel_flags = _panel_model(model_file) if model_file else (model, {})

    with terminal.ProgressBar(resumable=False, activity="Finding the most annoying part") as bar:
        worst = files.most_annoying_part(job, bar.show)
    with warnings.catch_warnings(action="ignore"):  # What is wrong with the file is shown with its flags.
        recording = load(file, worst, job.calibration)
    channels = zip(recording.calibration, recording.pa_per_unit, strict=True)
    terminal.show_calibrations((job.label, *channel) for channel in channels)
    choices: dict[str, Any] = {
        "speed": _speed_for_advice(replace(job, selection=worst), source, is_stated=bool(of_speed)),
        "target": target,
        "bands": bands,
        "gain_db": gain,
        "field": field,
        "weighting": weighting,
    }
    with naming(job.label), terminal.ProgressBar(resumable=False, activity="Trying treatments") as bar:
        found = advice.advise(recording, model=ranked_by, progress=bar.show, **choices)

    about = {"file": job.label, "start_s": worst.start_s, "end_s": worst.start_s + recording.duration_s}
    for table in output or []:
        write_rows((row | about for row in found.rows()), table, types)
    given = {**stated, **(of_speed if any(treatment.kind == "order" for treatment in found.best) else {})}
    command = _filter_command(file, given, worst, [treatment.option for treatment in found.best])
    explanations = flag_explanations() | panel_flags
    document = advice_document(found, file.name, _part_words(worst, job.selection), explanations, command)
    if report:
        add_outcome(document, found, recording, report_audio)
    terminal.show_document(document, report)
    if output:
        terminal.say(f"Wrote {', '.join(map(str, output))}.")


class FilterCommand(CommandWithHeadings):
    """Typer has no option that takes several numbers and may be repeated. So each option's numbers become one word."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words: list[str] = []
        wanted = 0
        for word in args:
            # A number with a unit is taken too, so that the error can say what is wrong with it.
            if wanted and re.fullmatch(r"[-+−]?[\d.,]+(e[-+]?\d+)?(db|k?hz)?", word, re.IGNORECASE):
                words[-1], wanted = f"{words[-1]} {word}", wanted - 1
            else:
                wanted = len(_TREATMENT_OPTIONS.get(word, "").split())
                words.append(f"{word}=" if wanted else word)
        return super().parse_args(ctx, words)


@with_groups
def filter_(
    *,
    file: Recording,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The WAV file to write.")],
    band: Annotated[
        list[str] | None, Option(metavar="LOW HIGH DB", help="Change a band, as in --band 700 1400 -6.")
    ] = None,
    tone: Annotated[list[str] | None, Option(metavar="HZ DB", help="Change a tone, as in --tone 1250 -20.")] = None,
    order: Annotated[
        list[str] | None, Option(metavar="ORDER DB", help="Change an order, as in --order 2 -20. This needs a speed.")
    ] = None,
    calibration: options.Calibration,
    part: options.Part,
    speed: speed_options.Speed,
    overwrite: options.Overwrite = False,
) -> None:
    """Apply treatments to a recording, to hear the result.

    The output is a WAV file that carries its calibration. A negative gain turns the sound down.

    \b
    Example:
      earful filter fan.wav --pa-per-unit 1 --tone 1250 -20 -o quieter.wav
    """
    from earful.audio.calibrated_wav import is_calibrated_wav
    from earful.batch.outputs import files_read
    from earful.cli import terminal
    from earful.diagnosis import files
    from earful.diagnosis.order_gain import OrderGain
    from earful.diagnosis.treatments import BandGain, ToneGain
    from earful.metrics.catalog import flag_explanations, settings_for
    from earful.rotation.source import SpeedSource
    from earful.support import outputs

    given: list[tuple[Any, Any]] = [(BandGain, band), (ToneGain, tone)]
    treatments = [kind(*_numbers(f"--{kind.kind}", text)) for kind, texts in given for text in texts or ()]
    if output.suffix.lower() != ".wav":
        raise FileError(f"The treated sound is a WAV file; end the name {output} in .wav.")
    stated, of_speed = calibration.stated(), speed.stated()
    job = files.job_for(file, stated, part.selection(), settings_for("levels"))
    kind = outputs.Kind("a sound that earful filter wrote", is_calibrated_wav)
    outputs.check_outputs([(output, kind)], [*files_read([job], stated), speed.rpm_table], overwrite)
    speed_flags: tuple[str, ...] = ()
    if order or of_speed:
        job = files.without_speed_channel(job, source := SpeedSource.of(of_speed))
        course = files.speed_of(job, source)
        for number, gain_db in (_numbers("--order", text) for text in order or ()):
            treatments.append(OrderGain(number, gain_db, course))
        terminal.say(course.account)
        speed_flags = course.flags
    written = files.write_treated(job, treatments, output, speed_flags)

    terminal.show_calibrations(written.calibrations)
    explanations = flag_explanations()
    for flag in written.label.flags:
        terminal.say(f"{flag}: {explanations.get(flag, '')} The treated sound keeps this flag.")
    if written.quieter_db:
        terminal.say(
            f"To fit its 24 bits, the file has another scale: a player plays it {abs(written.quieter_db):.1f} dB "
            f"{'quieter' if written.quieter_db > 0 else 'louder'} than it should beside the original."
        )
    done = ", ".join(map(str, treatments)) or "no treatment"
    terminal.say(
        f"Wrote {output}, with {done}. It carries its calibration, {written.label.pa_per_unit:.6g} Pa per unit."
    )


@with_groups
def compare(
    *,
    before: Annotated[Path, Argument(metavar="BEFORE", help="The reference recording.")],
    after: Annotated[
        list[Path], Argument(metavar="AFTER...", help="The recordings to compare with it, or folders of them.")
    ],
    calibration: options.SetCalibration,
    output: options.Tables = None,
    report: options.Report = None,
    report_audio: options.ReportAudio = False,
    metrics: Annotated[
        list[str] | None, Option(metavar="LIST", help="Metrics to add to levels, annoyance, third octaves and tones.")
    ] = None,
    field: options.Field = "free",
    weighting: options.Weighting = "din",
    part: options.Part,
    overwrite: options.Overwrite = False,
) -> None:
    """Compare recordings with a reference.

    It gives the change of each metric and of the spectrum, and names the tones that came and went.

    \b
    Example:
      earful compare before.wav after.wav --pa-per-unit 1 --report changes.html
    """
    from earful.batch.outputs import files_read
    from earful.cli import terminal
    from earful.diagnosis import comparison
    from earful.report.comparison import comparison_document
    from earful.support import outputs
    from earful.tables.writing import write_rows

    options.check_report(report, report_audio)
    stated = calibration.stated()
    jobs = comparison.plan(before, after, stated, part.selection(), metrics, field, weighting)
    types = {column.name: column.kind for column in comparison.COLUMNS}
    kind = outputs.table("a comparison", types)
    options.check_tables_and_report(output or [], kind, report, files_read(jobs, stated), overwrite)
    with terminal.ProgressBar(resumable=False) as bar:
        compared = comparison.run(jobs, bar.show)
    measured = (row for each in (compared.reference, *compared.variants) for row in each.measured if row["calibration"])
    terminal.show_calibrations((row["file"], row["calibration"], row["pa_per_unit"]) for row in measured)
    for table in output or []:
        write_rows(compared.rows, table, types)
    terminal.show_document(comparison_document(compared, report_audio), report)
    if output:
        terminal.say(f"Wrote {', '.join(map(str, output))}.")
    raise typer.Exit(1 if any(row["error"] for row in compared.rows) else 0)


def _speed_for_advice(job: "Job", source: "SpeedSource", is_stated: bool) -> "Speed | None":
    """Read the stated speed, or else the file's own. Only a stated one that cannot be used is an error."""
    from earful.cli.terminal import say
    from earful.diagnosis import files
    from earful.rotation.tracking import Tracking

    if not (is_stated or files.has_own_speed(job)):
        return None
    try:
        speed = files.speed_of(job, source)
        Tracking().require_a_frame(speed)
    except EarfulError as error:
        if is_stated:
            raise
        say(f"No order is tried. {error}")
        return None
    say(speed.account)
    return speed


def _numbers(option: str, text: str) -> list[float]:
    form = _TREATMENT_OPTIONS[option]
    # A comma may be a decimal one or part 1,250 into thousands, so it is refused.
    with suppress(ValueError):
        if len(numbers := [float(word) for word in text.replace("−", "-").split()]) == len(form.split()):
            return numbers
    raise EarfulError(f"{option} takes the numbers {form}, without commas or units, not {text.strip()!r}.")


def _panel_model(path: Path) -> tuple[Any, dict[str, str]]:
    """Load a panel's model, and explain the flags that it can raise."""
    if not path.is_file():
        raise EarfulError(f"Unknown model {str(path)!r}; choose zwicker, di, more or a file that earful learn wrote.")
    from earful.rating import load
    from earful.rating.rated import FLAGS

    return load(path), FLAGS


def _part_words(part: "Selection", asked: "Selection") -> str:
    sentences = []
    if part.end_s != asked.end_s or part.start_s != asked.start_s:
        sentences.append(f"That is for its most annoying part, from {part.start_s:.10g} to {part.end_s:.10g} s.")
    elif part.start_s or part.end_s is not None:
        end = "its end" if part.end_s is None else f"{part.end_s:.10g} s"
        sentences.append(f"That is for the time from {part.start_s:.10g} s to {end}.")
    if part.channels != asked.channels:
        sentences.append(f"Channel {part.channels[0]} is the most annoying, and the only one that was tried.")
    return " ".join(sentences)


def _filter_command(file: Path, stated: dict[str, Any], part: "Selection", treatments: list[str]) -> str:
    """Word the command that writes the sound whose annoyance was promised."""
    words = ["earful", "filter", f"./{file}" if str(file).startswith("-") else str(file)]
    given: dict[str, Any] = stated | {"channels": list(part.channels), "start": part.start_s or None}
    for name, values in (given | {"end": part.end_s}).items():
        for value in values if isinstance(values, list) else [] if values is None else [values]:
            words.append(f"--{name.replace('_', '-')}")
            if value is not True:
                words.append(f"{value:.12g}" if isinstance(value, float) else str(value))
    return " ".join([shlex.join(words), *treatments, "-o", shlex.quote(f"{file.stem}-treated.wav".lstrip("-"))])
