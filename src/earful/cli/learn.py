"""`earful learn` and `earful rate`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from earful.cli import options
from earful.cli.groups import with_groups
from earful.support.atomic import check_writable
from earful.support.errors import EarfulError, FileError

_MODELS = (
    "The model, or several with commas between, of which the best is chosen: psychoacoustic (the default), level, "
    "annoyance, bayesian, bayesian-monaural, committee, shallow, mfcc-cnn, mfcc-cnn-monaural, time-cnn."
)
_FEATURES = (
    "The model's terms, with commas between: columns of analyze, or of the --feature-table. NAME=HEADING reads the "
    "column NAME of analyze from that table's HEADING."
)
_DIRECTION = "rising if a higher rating means more annoyance, else falling. By default Earful finds it out."


@with_groups
def learn(
    *,
    ratings: options.RatingsFile,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    audio: Annotated[
        Path | None, Option(metavar="DIR", help="The folder of the rated sounds. By default that of the table.")
    ] = None,
    feature_table: Annotated[
        Path | None, Option(metavar="FILE", help="A CSV or xlsx table of the sounds' features, in place of audio.")
    ] = None,
    calibration: options.SetCalibration,
    model: Annotated[list[str] | None, Option(metavar="LIST", help=_MODELS)] = None,
    features: Annotated[list[str] | None, Option(metavar="LIST", help=_FEATURES)] = None,
    direction: Annotated[str | None, Option(metavar="NAME", help=_DIRECTION)] = None,
    ecma: Annotated[
        bool, Option("--ecma", help="Add loudness, tonality and roughness by ECMA-418-2 to the features.")
    ] = False,
    split: Annotated[
        str, Option(metavar="NAME", help="segments also scores on parts of the training sounds, which is optimistic.")
    ] = "recordings",
    epochs: Annotated[int | None, Option(min=1, metavar="N", help="For the CNNs; by default the paper's 1000.")] = None,
    patience: options.Patience = None,
    report: Annotated[Path | None, Option(metavar="FILE", help="The HTML report. By default beside the model.")] = None,
    as_json: options.Json = False,
    part: options.Part,
    layout: options.RatingsLayout,
    group_column: Annotated[
        str | None, Option(metavar="NAME", help="The column that marks related sounds, which are held out together.")
    ] = None,
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Learn a model that rates sounds as a listening panel did.

    It also says what error to expect on a new recording, and writes a report.

    \b
    Example:
      earful learn study.toml -o panel.model
    """
    from earful.audio.recording import Selection
    from earful.cli import terminal
    from earful.jury import check, read_ratings
    from earful.jury.study import read_study
    from earful.rating import files
    from earful.rating.model import DEFAULT, KIND, RatingModel
    from earful.report.learning import learning_document
    from earful.support import outputs

    check_writable(output)
    report = report or output.with_name(f"{output.stem}.report.html")
    options.check_report(report)
    by_segment = options.by_segment(split)
    stated = calibration.stated()
    selection, is_study = part.selection(), ratings.suffix.lower() == ".toml"
    if (is_study or feature_table) and (any(stated.values()) or selection != Selection()):
        holder = "A table of features has measured" if feature_table else "A study stores"
        raise EarfulError(f"{holder} its excerpts and their calibration. Leave those options out.")

    exclude, include = layout.exclude or [], layout.include or []
    answers = read_ratings(
        ratings,
        scale=layout.scale,
        columns=layout.columns() | {"group": group_column},
        where=layout.conditions(),
        drop_invalid=layout.drop_invalid,
        include=include,
    )
    panel = check(answers, normality=False, exclude=exclude, include=include)
    means = {sound.file: sound.mean for sound in panel.sounds}
    learned = RatingModel(
        [name.lower() for name in options.listed(model)] or DEFAULT,
        scale=(panel.scale.low, panel.scale.high),
        features=options.listed(features),
        direction=direction or answers.direction,
        ecma=ecma,
        epochs=epochs,
        patience=patience,
        seed=seed,
    )
    needs = learned.needs_to_learn(by_segment)

    sources: dict[str, files.Source] = {}
    notes: list[str] = []
    if is_study and not feature_table:
        sources = files.study_sources(read_study(ratings))
    elif not feature_table:
        sources, notes = files.named_sources(answers, list(means), audio or ratings.parent, selection, stated)
    read = [*files.files_of_ratings(ratings), feature_table, *files.files_read(list(sources.values()), stated)]
    outputs.check_outputs([(output, outputs.model(KIND)), (report, outputs.REPORT)], read, overwrite)

    if feature_table:
        sounds, notes = files.tabled_sounds(feature_table, layout.file_column, list(means), learned)
        origins = {name: name for name in sounds}
    else:
        with terminal.ProgressBar(resumable=False) as bar:
            described = files.described_sources([sources[name] for name in means], needs, bar.show)
        sounds = dict(zip(means, described, strict=True))
        terminal.show_calibrations((name, *channel) for name in sounds for channel in sounds[name].calibrations)
        origins = {name: str(sources[name].path.resolve()) for name in sounds}
    panel = replace(panel, notes=panel.notes + notes)
    # Excerpts of one recording, under whatever names, are one group at the least.
    groups = [f"group {answers.groups[name]}" if name in answers.groups else origins[name] for name in sounds]
    with terminal.ProgressBar(resumable=False, activity="Learning") as bar:
        rated = [means[name] for name in sounds]
        learned.fit(sounds.values(), rated, groups, noise=panel.ceiling_rmse, by_segment=by_segment, progress=bar.show)
    learned.description |= {"simulated": panel.simulated, "key": layout.file_column}
    learned.save(output)
    terminal.show_document(learning_document(learned, panel, sounds), report, learned.summary() if as_json else None)
    terminal.say(f"Wrote {output}.")


@with_groups
def rate(
    *,
    model: Annotated[Path, Argument(help="A file that earful learn wrote.")],
    paths: Annotated[
        list[Path], Argument(metavar="PATH...", help="Recordings or folders of them, or tables of features.")
    ],
    calibration: options.Calibration,
    output: options.Tables = None,
    part: options.Part,
    overwrite: options.Overwrite = False,
) -> None:
    """Predict a panel's ratings of new sounds, with a learned model.

    Each rating comes with a 90 % interval.

    \b
    Example:
      earful rate panel.model new/ --pa-per-unit 1 -o ratings.csv
    """
    from earful.audio.formats import SUFFIXES
    from earful.cli import terminal
    from earful.cli.results import show_messages
    from earful.rating import files, load
    from earful.rating.feature_table import TABLE_SUFFIXES
    from earful.rating.rated import FLAGS
    from earful.report.document import Document
    from earful.tables.writing import write_table

    tables = [path for path in paths if path.suffix.lower() in TABLE_SUFFIXES]
    try:
        learned = load(model)
    except FileError as error:
        if model.is_dir() or model.suffix.lower() in SUFFIXES:
            raise EarfulError(f"{model} is no model. Name the model first, as in: earful rate MODEL {model}") from error
        raise
    stated = calibration.stated()
    selection = part.selection()
    recordings = [path for path in paths if path not in tables]
    sources = files.sources_to_rate(learned, recordings, selection, stated) if recordings else []
    read = [model, *tables, *files.files_read(sources, stated)]
    options.check_tables_and_report(output or [], files.table_of_ratings(learned), None, read, overwrite)

    rows = [row for table in tables for row in files.rated_table(learned, table)]
    with terminal.ProgressBar(resumable=False, activity="Rating") as bar:
        of_recordings, calibrations = files.rated_rows(learned, sources, bar.show)
    terminal.show_calibrations(calibrations)
    rows += of_recordings
    for table in output or []:
        write_table(rows, table)
    document = Document("Ratings")
    if cells := [
        [r["file"], f"{r['rating']:.2f}", f"{r['low']:.2f} to {r['high']:.2f}", r["class"], r["flags"]]
        for r in rows
        if not r["error"]
    ]:
        document.table(["file", "rating", "90 % interval", "class", "flags"], cells)
        terminal.show_document(document, None)
    raised = {flag for row in rows for flag in row["flags"].split(";")}
    for flag in (flag for flag in FLAGS if flag in raised):
        terminal.say(f"{flag}: {FLAGS[flag]}")
    raise typer.Exit(1 if show_messages(rows) else 0)
