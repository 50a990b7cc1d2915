"""Turns clips into examples with exact labels, in shards that can be made anywhere and are made only once."""

import hashlib
import json
import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import soxr

from earful.audio.calibration import CalibrationUse
from earful.audio.checks import REFERENCE_PA
from earful.audio.conditioning import MODEL_RATE_HZ
from earful.audio.recording import Selection, load
from earful.batch.cluster import connected
from earful.batch.discovery import label_of
from earful.metrics.analyzer import Analyzer
from earful.metrics.annoyance import annoyance
from earful.support.atomic import make_folder, replacing
from earful.support.errors import CalibrationError, EarfulError, RangeWarning
from earful.support.kernels import Array
from earful.support.tasks import on_processes
from earful.surrogate import synthetic
from earful.surrogate.corpus import SPLITS, Clip, split_of
from earful.surrogate.dataset import FORMAT, MANIFEST, PART_COLUMNS, SEGMENT_RATE_HZ, write_shard
from earful.version import __version__

_CLIPS_PER_SHARD, _BYTES_PER_SHARD, _SYNTHETIC_PER_SHARD = 24, 32 << 20, 1000
_SCENE_S = (4.0, 8.0)
_log = logging.getLogger("earful")


@dataclass(frozen=True)
class Recipe:
    """What to make of each clip. Test recordings only ever give their plain segments."""

    #: Each example gets a random unweighted level in this range. Without it, clips keep their calibration.
    levels_db: tuple[float, float] | None = None
    copies: int = 1
    variants: int = 0
    scenes: int = 0
    synthetic: int = 0
    test_only: bool = False
    seed: int = 0
    #: Deal each clip's seconds into the splits, as the 2019 paper does, in place of dealing whole recordings.
    by_segment: bool = False

    def __post_init__(self) -> None:
        if self.by_segment and self.test_only:
            raise EarfulError("--test-only leaves nothing to split. Give either it or --split segments.")
        if self.levels_db and not 0 <= self.levels_db[0] <= self.levels_db[1] <= 120:
            raise EarfulError("levels must be a lowest and a highest level between 0 and 120 dB.")
        if not self.levels_db and (self.copies > 1 or self.variants or self.scenes or self.synthetic):
            raise EarfulError(
                "Copies, variants, scenes and synthetic sounds get random levels. Give --levels LOW HIGH."
            )


@dataclass(frozen=True)
class _Shard:
    folder: Path
    recipe: Recipe
    split: str
    clips: tuple[Clip, ...]
    #: For a shard of synthetic sounds, the numbers of those.
    synthetic: range = range(0)

    @property
    def path(self) -> Path:
        states = [(clip, _size_and_date(clip.path)) for clip in self.clips]
        key = ascii((self.recipe, self.split, states, self.synthetic, __version__))
        return self.folder / f"{hashlib.sha256(key.encode()).hexdigest()[:20]}.parquet"


def _size_and_date(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_size, int(path.stat().st_mtime)) if path.exists() else None


def label(
    clips: Sequence[Clip],
    folder: Path,
    recipe: Recipe,
    progress: Callable[[float, float], None],
    scheduler: str | None = None,
) -> dict[str, Any]:
    """Writes the data set into `folder`, and returns its manifest."""
    make_folder(folder)
    shards = list(_shards(clips, folder.absolute(), recipe))
    remaining = [shard for shard in shards if not shard.path.exists()]
    if len(remaining) < len(shards):
        _log.info("Resuming: %d of %d shards are already done.", len(shards) - len(remaining), len(shards))
    for done, _ in enumerate(_made(remaining, scheduler), 1):
        progress(done, len(remaining))
    notes = [_note_of(shard.path) for shard in shards]
    manifest = {
        "format": FORMAT,
        "version": __version__,
        "recipe": asdict(recipe),
        "shards": [shard.path.name for shard in shards],
        "labels": {
            split: sum(n["labels"] for n, s in zip(notes, shards, strict=True) if s.split == split) for split in SPLITS
        },
        # When seconds are split, a clip is read once for each split, and is listed here once.
        "too_short": list(dict.fromkeys(entry for note in notes for entry in note["too_short"])),
        "failed": list(dict.fromkeys(entry for note in notes for entry in note["failed"])),
        "calibration": sorted({source for note in notes for source in note["calibration"]}),
    }
    with replacing(folder / MANIFEST) as draft:
        draft.write_text(json.dumps(manifest, indent=1), "ascii")
    return manifest


def calibrations_used(folder: Path, manifest: dict[str, Any]) -> list[CalibrationUse]:
    """Give the calibration of each clip that was labelled, also in a run that this one resumed."""
    notes = (_note_of(folder / name) for name in manifest["shards"])
    return sorted((file, source, factor) for note in notes for file, source, factor in note.get("uses", ()))


def _note_of(shard_path: Path) -> Any:
    return json.loads(shard_path.with_suffix(".json").read_text("ascii"))


def _shards(clips: Sequence[Clip], folder: Path, recipe: Recipe) -> Iterator[_Shard]:
    """Mixtures are made within a shard, so a shard holds one split, and clips of all kinds."""
    shuffled = [clips[index] for index in np.random.default_rng(recipe.seed).permutation(len(clips))]
    for split in SPLITS:
        group: list[Clip] = []
        size = 0
        for clip in (clip for clip in shuffled if _has_part_in(split, clip, recipe)):
            group.append(clip)
            size += clip.path.stat().st_size if clip.path.exists() else 0
            if len(group) == _CLIPS_PER_SHARD or size > _BYTES_PER_SHARD:
                yield _Shard(folder, recipe, split, tuple(group))
                group, size = [], 0
        if group:
            yield _Shard(folder, recipe, split, tuple(group))
    training = round(0.9 * recipe.synthetic)
    for split, numbers in (("train", range(training)), ("validation", range(training, recipe.synthetic))):
        for first in range(0, len(numbers), _SYNTHETIC_PER_SHARD):
            yield _Shard(folder, recipe, split, (), numbers[first : first + _SYNTHETIC_PER_SHARD])


def _has_part_in(split: str, clip: Clip, recipe: Recipe) -> bool:
    if recipe.test_only:
        return split == "test"
    return recipe.by_segment or split_of(clip.source) == split


def _made(shards: Sequence[_Shard], scheduler: str | None) -> Iterator[None]:
    if scheduler and shards:
        paths = [shards[0].folder, *(clip.path for shard in shards for clip in shard.clips)]
        with connected(scheduler, paths) as cluster:
            for future in cluster.run(partial(_make, shard) for shard in shards):
                yield future.result()
    else:
        yield from on_processes(_make, shards)


def _make(shard: _Shard) -> None:
    note: dict[str, Any] = {"labels": 0, "too_short": [], "failed": [], "calibration": [], "uses": []}
    # The draws depend on the sounds' names and not on where they lie, so another machine makes the same examples.
    names = hashlib.sha256(ascii([clip.path.name for clip in shard.clips]).encode()).digest()
    rng = np.random.default_rng([shard.recipe.seed, shard.synthetic.start, int.from_bytes(names[:8])])

    def examples() -> Iterator[dict[str, Any]]:
        for clip, kind, sound in _sounds(shard, rng, note):
            about = (
                (label_of(Path(clip.path.name)), clip.source, clip.category) if clip else ("", "synthetic", "synthetic")
            )
            example = _labelled(sound, kind == "scene", shard.recipe.levels_db and rng.uniform(*shard.recipe.levels_db))
            note["labels"] += len(example[PART_COLUMNS[0]])
            yield dict(zip(("file", "source", "category"), about, strict=True), split=shard.split, kind=kind, **example)

    with replacing(shard.path) as draft, warnings.catch_warnings(action="ignore", category=RangeWarning):
        write_shard(examples(), draft)
        with replacing(shard.path.with_suffix(".json")) as note_draft:
            note_draft.write_text(json.dumps(note), "ascii")


def _sounds(shard: _Shard, rng: np.random.Generator, note: dict[str, Any]) -> Iterator[tuple[Clip | None, str, Array]]:
    recipe, second = shard.recipe, np.arange(SEGMENT_RATE_HZ) / SEGMENT_RATE_HZ

    def scene_time() -> Array:
        return np.arange(int(rng.uniform(*_SCENE_S) * 10) * MODEL_RATE_HZ // 10) / MODEL_RATE_HZ

    sounds = dict(_read(shard.clips, note))
    if recipe.by_segment:
        sounds = dict(_seconds_in(shard.split, sounds))
    # Held-out seconds are too short to make anything of, and test recordings stay as they are.
    has_extras = shard.split == "train" or (shard.split == "validation" and not recipe.by_segment)
    for clip, sound in sounds.items():
        for segment in sound[: len(sound) // len(second) * len(second)].reshape(-1, len(second)):
            yield from [(clip, "segment", segment)] * recipe.copies
        for index in range(recipe.variants + recipe.scenes if has_extras else 0):
            kind, t = ("variant", second) if index < recipe.variants else ("scene", scene_time())
            yield clip, kind, synthetic.variant(rng, t, sound, list(sounds.values()), SEGMENT_RATE_HZ)
    for number in shard.synthetic:
        kind, t = ("scene", scene_time()) if recipe.scenes and number % 12 == 0 else ("variant", second)
        yield None, kind, synthetic.synthetic_sound(rng, t)


def _seconds_in(split: str, sounds: dict[Clip, Array]) -> Iterator[tuple[Clip, Array]]:
    """Keep only the seconds of each clip that belong to `split`, so that no copy or variant holds another split's."""
    for clip, sound in sounds.items():
        kept = [
            sound[second * SEGMENT_RATE_HZ : (second + 1) * SEGMENT_RATE_HZ]
            for second in range(len(sound) // SEGMENT_RATE_HZ)
            if split_of(f"{clip.path.name} {second}") == split
        ]
        if kept:
            yield clip, np.concatenate(kept)


def _read(clips: Sequence[Clip], note: dict[str, Any]) -> Iterator[tuple[Clip, Array]]:
    """Each clip's first channel at 16 kHz."""
    for clip in clips:
        try:
            recording = load(clip.path, Selection(channels=(1,)), clip.calibration)
        except CalibrationError:
            raise
        except EarfulError as error:
            note["failed"].append(str(error))
            continue
        if recording.duration_s < 1:
            note["too_short"].append(label_of(clip.path))
            continue
        note["calibration"] += recording.calibration
        note["uses"].append((label_of(clip.path), recording.calibration[0], recording.pa_per_unit[0]))
        same = recording.sample_rate == SEGMENT_RATE_HZ
        yield (
            clip,
            recording.pressure if same else soxr.resample(recording.pressure, recording.sample_rate, SEGMENT_RATE_HZ),
        )


def _labelled(sound: Array, continuous: bool, level_db: float | None) -> dict[str, Any]:
    """The sound as it is stored, in 16 bits, and the exact labels of just that: of the segment, or of each second."""
    spread, peak = float(sound.std()), float(abs(sound).max()) or 1.0
    gain = REFERENCE_PA * 10 ** (level_db / 20) / spread if level_db and spread > 1e-4 * peak else 1.0
    samples, pa_per_unit = np.round(sound * (32767 / peak)).astype("<i2"), gain * peak / 32767
    pressure = samples * pa_per_unit
    if continuous:
        analyzer = Analyzer(MODEL_RATE_HZ, every=1, metrics="annoyance")
        rows = analyzer.push(pressure) + analyzer.finish()
    else:
        result = annoyance(pressure, SEGMENT_RATE_HZ, statistic="mean")
        values = (result.value, result.loudness, result.sharpness, result.roughness, result.fluctuation_strength)
        rows = [dict(zip(("annoyance", *PART_COLUMNS), values, strict=True))]
    return {
        "lzeq_db": 20 * np.log10(max(pressure.std(), 1e-10) / REFERENCE_PA),
        **{name: [row[name] for row in rows] for name in ("annoyance", *PART_COLUMNS)},
        "pa_per_unit": pa_per_unit,
        "samples": samples.tobytes(),
    }
