"""`earful surrogate`."""

import json
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from earful.cli import options
from earful.cli.groups import with_groups
from earful.cli.help import CommandWithHeadings
from earful.support.errors import EarfulError
from earful.support.extras import need

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help="Train and test a neural network that estimates annoyance.",
)

Labels = Annotated[list[Path], Argument(metavar="LABELS...", help="Folders made by earful surrogate label.")]
Split = Annotated[
    str, Option(metavar="NAME", help="Split by recordings, or by segments as the paper does, which is optimistic.")
]


@app.command(cls=CommandWithHeadings)
@with_groups
def label(
    *,
    paths: options.Paths,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder for the labelled examples.")],
    calibration: options.SetCalibration,
    levels: Annotated[
        tuple[float, float] | None,
        Option(metavar="LOW HIGH", help="In place of a calibration, give each example a random level in this range."),
    ] = None,
    copies: Annotated[int, Option(min=1, metavar="N", help="Label each segment at this many levels.")] = 1,
    variants: Annotated[
        int, Option(min=0, metavar="N", help="Shifted, filtered and mixed seconds to add per clip.")
    ] = 0,
    scenes: Annotated[
        int, Option(min=0, metavar="N", help="Continuous scenes to add per clip, for --engine surrogate.")
    ] = 0,
    synthetic: Annotated[int, Option(min=0, metavar="N", help="Synthetic tones, noises and impacts to add.")] = 0,
    exclude: Annotated[
        list[Path] | None, Option(metavar="PATH", help="Leave out the recordings that also occur in this corpus.")
    ] = None,
    test_only: Annotated[bool, Option("--test-only", help="Put everything into the test split.")] = False,
    split: Split = "recordings",
    seed: options.Seed = 0,
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Make training examples from folders of audio.

    Each example is 1 s at 16 kHz, labelled with its exact annoyance and the four parts of that.
    """
    from earful.cli import terminal
    from earful.support import outputs
    from earful.surrogate import corpus, labelling
    from earful.surrogate.dataset import MANIFEST

    stated = calibration.stated()
    if levels and any(stated.values()):
        raise EarfulError("Give either a calibration or --levels.")
    recipe = labelling.Recipe(levels, copies, variants, scenes, synthetic, test_only, seed, options.by_segment(split))
    excluded = {clip.source for clip in corpus.find_clips(exclude, {})} if exclude else set()
    clips = [
        clip
        for clip in corpus.find_clips(paths, {"pa_per_unit": 1.0} if levels else stated)
        if clip.source not in excluded
    ]
    if output.is_dir():
        outputs.check_outputs([(output / MANIFEST, outputs.Kind("a list of labels", _is_manifest))], (), overwrite)
    with terminal.ProgressBar(resumable=True, activity="Labelling") as bar:
        manifest = labelling.label(clips, output, recipe, bar.show, scheduler)
    if not levels:
        terminal.show_calibrations(labelling.calibrations_used(output, manifest))
    counts = ", ".join(f"{count:,} {split}" for split, count in manifest["labels"].items())
    terminal.say(f"Wrote {output}: {counts} labels from {len({clip.source for clip in clips}):,} recordings.")
    if manifest["too_short"]:
        terminal.say(f"{len(manifest['too_short']):,} clips are under 1 s and give no segment.")
    for message in manifest["failed"]:
        terminal.say(f"Error: {message}")
    raise typer.Exit(1 if manifest["failed"] else 0)


@app.command(cls=CommandWithHeadings)
def train(
    labels: Labels,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The model file to write, in ONNX.")],
    network: Annotated[str, Option(metavar="NAME", help="bands (Earful's) or paper (the 2019 paper's).")] = "bands",
    stages: Annotated[int, Option(min=2, max=5, metavar="N", help="The stages of the paper's network.")] = 5,
    recipe: Annotated[str | None, Option(metavar="NAME", help="paper or adam. By default the network's own.")] = None,
    epochs: Annotated[
        int | None, Option(min=1, metavar="N", help="By default 60, and 70 in the paper's recipe.")
    ] = None,
    patience: options.Patience = None,
    split: Split = "recordings",
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Train a network, on a GPU if there is one. A stopped run resumes from its last epoch."""
    from earful.cli import terminal

    for module in ("torch", "onnx"):
        need(module, "Training", "train")
    from earful.support import outputs
    from earful.surrogate import training
    from earful.surrogate.model import KIND

    checkpoint = training.checkpoint_of(output)
    planned = [(output, outputs.model(KIND)), (checkpoint, outputs.Kind("a checkpoint of training", _is_checkpoint))]
    outputs.check_outputs(planned, _files_in(labels), overwrite)
    recipe = recipe or ("paper" if network == "paper" else "adam")
    epochs = epochs or (70 if recipe == "paper" else 60)
    schedule = training.Schedule(network, stages, recipe, epochs, options.by_segment(split), seed, patience)
    with terminal.ProgressBar(resumable=True, activity="Training") as bar:
        description = training.train(labels, output, schedule, bar.show)
    history = description["history"]
    terminal.say(
        f"Wrote {output}: RMSE {description['validation_rmse']:.2f} on the validation's plain segments up to 100. "
        f"It is the network of epoch {training.best_epoch(history)} of {len(history)}, which had the least "
        "validation error."
    )


@app.command(cls=CommandWithHeadings)
def evaluate(
    labels: Labels,
    model: Annotated[Path | None, Option(metavar="FILE", help="By default the network that comes with Earful.")] = None,
    levels: Annotated[
        tuple[float, float] | None, Option(metavar="LOW HIGH", help="Only segments with levels in this range.")
    ] = None,
    validation: Annotated[
        bool, Option("--validation", help="Score the validation split, to leave the test split unseen.")
    ] = False,
    report: options.Report = None,
    as_json: options.Json = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Score a network on the unaltered segments of the test split."""
    from earful.cli import terminal
    from earful.report.surrogate import evaluation_document
    from earful.support import outputs
    from earful.surrogate import evaluation, load

    options.check_report(report)
    outputs.check_outputs([(report, outputs.REPORT)], [model], overwrite)
    result = evaluation.evaluate(load(model), labels, "validation" if validation else "test", levels)
    times = {"exact_ms": result.exact_ms.mean(), "predicted_ms": result.predicted_ms.mean()}
    terminal.show_document(evaluation_document(result), report, result.breakdown() | times if as_json else None)


def _is_manifest(path: Path) -> bool:
    return bool(json.loads(path.read_bytes()).keys() >= {"format", "recipe", "shards"})


def _is_checkpoint(path: Path) -> bool:
    """PyTorch writes an archive, whose index names the keys that were saved."""
    with zipfile.ZipFile(path) as archive:
        (index,) = (archive.read(name) for name in archive.namelist() if name.endswith("/data.pkl"))
    return all(key in index for key in (b"history", b"optimiser", b"rates"))


def _files_in(folders: list[Path]) -> Iterator[Path]:
    return (path for folder in folders for path in folder.glob("*.*") if path.suffix in (".json", ".parquet"))
