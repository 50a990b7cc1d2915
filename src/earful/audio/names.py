"""Finds the file that a name in a user's table means, and sorts names as people do."""

import re
from collections.abc import Sequence
from pathlib import Path

from earful.support.errors import FileError
from earful.support.words import name_key


class FileNames:
    """A name is the end of a file's path, in any letter case, with or without the extension."""

    def __init__(self, files: Sequence[Path], folder: Path) -> None:
        self._folder = folder
        self._by_name: dict[str, list[tuple[Path, list[str]]]] = {}
        for file in files:
            *parents, name = _parts(str(file.absolute()))
            for key in {name, name.rpartition(".")[0]}:
                self._by_name.setdefault(key, []).append((file, parents))

    def find(self, name: str) -> Path | None:
        """Of several that fit, the one at exactly that path from the folder."""
        *folders, last = _parts(name)
        found = [
            file for file, parents in self._by_name.get(last, []) if parents[len(parents) - len(folders) :] == folders
        ]
        if len(found) < 2:
            return next(iter(found), None)
        exact = (self._folder / name.replace("\\", "/")).resolve()
        for file in found:
            if file.resolve() == exact:
                return file
        raise FileError(f"{name!r} may be {found[0]} or {found[1]}. Add its folder or extension.")


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts take2 before take10."""
    pieces = re.split(r"([0-9]+)", name.casefold())
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], name


def _parts(name: str) -> list[str]:
    return [part for part in re.split(r"[\\/]", name_key(name)) if part not in ("", ".", "..")] or [""]
