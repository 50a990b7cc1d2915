"""What libsndfile does not tell of a WAV or AIFF file: whether it is whole, and the scale in vendors' chunks."""

import os
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import BinaryIO

from earful.audio.checks import REFERENCE_PA

_MOST_CHUNKS = 10_000
_MOST_METADATA_BYTES = 1 << 20
_UNKNOWN_SIZES = (0xFFFFFFFF, 0x7FFFFFFF, 0x7FFFF000)  # Left by programs that write to a pipe.


@dataclass
class Chunks:
    declared_bytes: int = 0
    present_bytes: int = 0
    maker: str = ""
    #: The name, unit and full scale in that unit of each channel, or one entry for them all.
    scales: list[tuple[str, str, float]] = field(default_factory=list)


def read_chunks(stream: BinaryIO) -> Chunks:
    found = Chunks()
    size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    magic = stream.read(4)
    if magic not in (b"RIFF", b"RF64", b"BW64", b"RIFX", b"FORM"):
        return found
    long_size = None
    for name, start, length in _walk(stream, 12, size, ">" if magic in (b"RIFX", b"FORM") else "<"):
        if name in (b"data", b"SSND"):
            length = long_size if long_size is not None else 0 if length in _UNKNOWN_SIZES else length
            found.declared_bytes, found.present_bytes = length, min(length, size - start)
        elif name == b"ds64" and len(sizes := stream.read(16)) == 16:
            long_size = int.from_bytes(sizes[8:], "little")
        elif name == b"bext" and (scale := _nti_scale(stream.read(256))):
            found.maker, found.scales = "NTi", [("", "Pa", scale)]
        elif name == b"LEA " and length < _MOST_METADATA_BYTES:
            found.maker, found.scales = "Ansys", list(_ansys_scales(stream, start, min(size, start + length)))
    return found


def _walk(stream: BinaryIO, position: int, end: int, order: str) -> Iterator[tuple[bytes, int, int]]:
    """Each chunk's name, start and length, with the stream at its start."""
    for _ in range(_MOST_CHUNKS):
        if position + 8 > end:
            return
        stream.seek(position)
        name, length = struct.unpack(f"{order}4sI", stream.read(8))
        yield name, position + 8, length
        position += 8 + length
        stream.seek(position)
        if length % 2 and stream.read(1) == b"\0":  # Ansys leaves out the pad byte that RIFF prescribes.
            position += 1


def _nti_scale(description: bytes) -> float | None:
    """The level that NTi states is that of a full-scale peak, not of a full-scale sine's RMS."""
    stated = re.search(rb"0dBFS = (\d{1,3}(?:\.\d+)?) dBSPL", description)
    return REFERENCE_PA * 10 ** (float(stated[1]) / 20) if stated else None


def _ansys_scales(stream: BinaryIO, start: int, end: int) -> Iterator[tuple[str, str, float]]:
    """One inner chunk per channel: the full scale as a float, then name and unit, each after its length."""
    for name, _, _ in _walk(stream, start, end, "<"):
        if re.fullmatch(rb"le\d\d", name):
            (scale,) = struct.unpack("<f", stream.read(4))
            title, unit = (stream.read(*struct.unpack("<H", stream.read(2))).decode("latin-1") for _ in range(2))
            yield title, unit, scale
