"""Ratings on several scales for each sound, as in a semantic differential or a soundscape questionnaire."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from earful.jury.circumplex import ATTRIBUTES, Circumplex, circumplex
from earful.jury.differences import Differences, compare_sounds
from earful.jury.export import study_scale_names
from earful.jury.panel import Panel, check
from earful.jury.ratings import Ratings
from earful.jury.study import MOST_SCALES
from earful.jury.tables import read_ratings
from earful.jury.tables.sheet import Sheet, ask_for, heading_key, read_sheet
from earful.support.errors import FileError, naming
from earful.support.sheets import read_table
from earful.support.words import listed

# In a long table, a column with one of these headings says which scale a row's rating is on.
_SCALE_HEADINGS = ("attribute", "scale", "scale_name")


@dataclass(frozen=True)
class Layout:
    """Where a table or a study has its scales."""

    names: list[str]
    #: In a long table, the heading under which the names stand. Otherwise each name is a heading itself.
    column: str | None = None
    #: Whether the ends of the scale are stated in the file.
    states_scale: bool = False


@dataclass(frozen=True)
class Profile:
    """What `earful jury check` finds on each scale, by its name."""

    panels: dict[str, Panel]
    differences: dict[str, Differences | None]
    #: If the scales include the eight attributes of a soundscape.
    circumplex: Circumplex | None


def find_scales(path: Path, columns: Mapping[str, str | None], where: Mapping[str, str]) -> Layout | None:
    """The scales to check, or None if there is only one. The rating column may be several, with commas between."""
    wanted = columns.get("rating") or ""
    several = [name.strip() for name in wanted.split(",") if name.strip()]
    if path.is_dir() or (wanted and len(several) < 2):
        return Layout(several) if len(several) > 1 else None
    if path.suffix.lower() == ".toml":
        names = several or study_scale_names(path)
        return Layout(names, states_scale=True) if len(names) > 1 else None
    with naming(path):
        sheet = read_sheet(path, {role: name for role, name in columns.items() if name and role != "rating"})
        if not wanted and not (sheet and "file" in sheet.roles):
            read_table(path, _refuse_soundscapes_without_sounds)
    if sheet is None or (wanted and sheet.find(wanted)):
        return None
    states_scale = "scale_low" in sheet.roles
    if names := several or _scale_columns(sheet):
        return Layout(names, states_scale=states_scale)
    column = sheet.find(*_SCALE_HEADINGS)
    if column and "rating" in sheet.roles and heading_key(column) not in map(heading_key, where):
        names = list({heading_key(line.text(column)): line.text(column) for line in sheet.lines}.values())
        if 1 < len(names := [name for name in names if name]) <= MOST_SCALES:
            return Layout(names, column, states_scale)
    return None


def _refuse_soundscapes_without_sounds(cells: list[str]) -> None:
    """Surveys on site name a place or a recording in a way of their own. Any other row is passed over."""
    if set(ATTRIBUTES) <= {heading_key(cell) for cell in cells}:
        raise ask_for("sounds or places", "--file-column", [c for c in cells if c and heading_key(c) not in ATTRIBUTES])


def _scale_columns(sheet: Sheet) -> list[str]:
    """Those of a study's export, which stand between its sounds and its listeners; or the eight of a soundscape."""
    if {"file", "listener", "answered_utc", "scale_low"} <= set(sheet.headings):
        names = sheet.headings[sheet.headings.index("file") + 1 : sheet.headings.index("listener")]
        if len(names) > 1:
            return names
    found = [heading for name in ATTRIBUTES if (heading := sheet.find(name))]
    return found if len(found) == len(ATTRIBUTES) else []


def check_scales(
    path: Path,
    layout: Layout,
    *,
    scale: tuple[float, float] | None,
    columns: Mapping[str, str | None],
    where: Mapping[str, str],
    drop_invalid: bool,
    exclude: Iterable[str],
    include: Iterable[str],
) -> Profile:
    """Reads and screens each scale by itself. The options are those of `read_ratings` and `check`."""
    ratings, panels = {}, {}
    for name in layout.names:
        with naming(f"scale {name}"):
            ratings[name] = read_ratings(
                path,
                scale=scale,
                columns=columns if layout.column else {**columns, "rating": name},
                where={**where, layout.column: name} if layout.column else where,
                drop_invalid=drop_invalid,
                include=include,
            )
            panels[name] = check(ratings[name], exclude=exclude, include=include)
    by_key = {heading_key(name): ratings[name] for name in layout.names}
    places = None
    if by_key.keys() >= set(ATTRIBUTES):
        soundscape = {name: by_key[name] for name in ATTRIBUTES}
        with naming(path):
            if not (scale or layout.states_scale):
                _require_evident_scale(list(soundscape.values()))
            places = circumplex(soundscape, exclude, one_row_each=not layout.column)
    return Profile(panels, {name: compare_sounds(ratings[name], panels[name]) for name in layout.names}, places)


def _require_evident_scale(attributes: list[Ratings]) -> None:
    """The coordinates are divided by the scale's span, which only ratings at both of its ends can vouch for."""
    given = [answer.rating for ratings in attributes for answer in ratings.answers]
    scales = {ratings.scale for ratings in attributes}
    if {(scale.low, scale.high) for scale in scales} != {(min(given), max(given))}:
        raise FileError(
            f"The eight attributes run from {min(given):g} to {max(given):g}, perhaps on a scale of "
            f"{listed(sorted(map(str, scales)), ' or ')}. Pleasantness and eventfulness depend on it, so state its "
            "ends with --scale LOW HIGH."
        )
