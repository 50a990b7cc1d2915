"""WAV, FLAC, Ogg, MP3, AIFF and whatever else libsndfile reads."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile

from earful.audio.formats.base import AudioFile, Channel, damage_in, missing_samples
from earful.audio.formats.chunks import read_chunks
from earful.errors import FileError
from earful.kernels import Array

_FORMAT = "audio in a format that Earful reads"
_UNKNOWN_LENGTH = 1 << 62


class _Sequential(soundfile.SoundFile):  # type: ignore[misc]
    """soundfile seeks after every read. That empties an MP3 decoder's bit reservoir and garbles the next block."""

    def seekable(self) -> bool:
        return False


class SoundFile(AudioFile):
    def __init__(self, path: Path, stream: BinaryIO, resources: ExitStack) -> None:
        self._path = path
        with damage_in(_FORMAT):
            chunks = read_chunks(stream)
        self._sound = sound = resources.enter_context(self._open())
        self._read_from = False
        self._resources = resources
        self.maker = chunks.maker
        self.seeks_exactly = sound.subtype.startswith(("PCM", "FLOAT", "DOUBLE", "ULAW", "ALAW"))
        if chunks.present_bytes < chunks.declared_bytes:
            if not sound.frames:
                raise FileError("The file is truncated: it ends right after its header.")
            declared = sound.frames * chunks.declared_bytes / chunks.present_bytes
            self.truncation = missing_samples(declared, sound.frames, sound.samplerate)
        scales = chunks.scales * sound.channels if self.maker == "NTi" else chunks.scales
        if len(scales) != sound.channels or not all(0 < scale < math.inf for _, _, scale in scales):
            scales = [("", "", 1.0)] * sound.channels
        length = sound.frames if sound.frames < _UNKNOWN_LENGTH else self._count_samples()
        self.channels = [
            Channel(number, sound.samplerate, length, name, unit, scale, _clipping(sound.subtype))
            for number, (name, unit, scale) in enumerate(scales, 1)
        ]

    def _open(self) -> _Sequential:
        try:
            return _Sequential(self._path if os.name == "nt" else os.fsencode(self._path))
        except (soundfile.SoundFileError, TypeError) as error:
            cause = getattr(error, "error_string", str(error)).rstrip(".")
            raise FileError(f"The file is truncated, damaged or not {_FORMAT} ({cause}).") from error

    def _count_samples(self) -> int:
        self.seeks_exactly = False
        return sum(len(block) for block in self._read(0, None, 1 << 16))

    def blocks(self, channels: Sequence[Channel], start: int, stop: int | None, size: int) -> Iterator[Array]:
        columns = [channel.number - 1 for channel in channels]
        every = columns == list(range(self._sound.channels))
        size = max(1, size * len(columns) // self._sound.channels)
        return (block if every else block[:, columns] for block in self._read(start, stop, size))

    def _read(self, start: int, stop: int | None, size: int) -> Iterator[Array]:
        sound = self._resources.enter_context(self._open()) if self._read_from else self._sound
        self._read_from = True
        position = 0
        with damage_in(_FORMAT):
            if start and self.seeks_exactly:
                position = sound.seek(min(start, sound.frames))
            while stop is None or position < stop:
                count = min(size, start - position) if position < start else size
                block = sound.read(
                    out=np.empty((count if stop is None else min(count, stop - position), sound.channels))
                )
                if not len(block):
                    break
                if position >= start:
                    yield block
                position += len(block)
        if stop is None or position < stop:
            self._check_end(sound, position)

    def _check_end(self, sound: _Sequential, position: int) -> None:
        if position < sound.frames < _UNKNOWN_LENGTH:
            self.truncation = missing_samples(sound.frames, position, sound.samplerate)


def _clipping(subtype: str) -> tuple[float, float]:
    if subtype in ("FLOAT", "DOUBLE"):  # Pascals may pass through 1 freely; only a rest at exactly 1 is a limit.
        return 1.0, 1.0
    highest = {"PCM_S8": 127 / 128, "PCM_U8": 127 / 128, "ULAW": 0.98, "ALAW": 0.98}
    return highest.get(subtype, 32767 / 32768), math.inf
