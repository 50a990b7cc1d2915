"""Pleasantness and eventfulness from the eight attributes of a soundscape, by ISO/TS 12913-3."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import scipy.special

from earful.jury.ratings import Answer, Ratings
from earful.support.errors import EarfulError
from earful.support.kernels import Array
from earful.support.words import name_key

#: The attributes, in the order of the questionnaire in ISO/TS 12913-2.
ATTRIBUTES = ("pleasant", "chaotic", "vibrant", "uneventful", "calm", "annoying", "eventful", "monotonous")

_COS_45 = math.cos(math.pi / 4)


@dataclass(frozen=True)
class Place:
    """A sound's mean coordinates. A margin is half the width of the 95 % interval, which counts each listener once."""

    file: str
    responses: int
    pleasantness: float
    eventfulness: float
    pleasantness_margin: float | None
    eventfulness_margin: float | None


@dataclass(frozen=True)
class Circumplex:
    """The means over all complete responses, and over those for each sound."""

    responses: int
    #: Responses that lack an attribute, and so have no coordinates.
    incomplete: int
    pleasantness: float
    eventfulness: float
    sounds: list[Place]


def soundscape_coordinates(ratings: Mapping[str, npt.ArrayLike], scale: tuple[float, float]) -> tuple[Array, Array]:
    """Compute the pleasantness and the eventfulness of each response.

    Parameters
    ----------
    ratings
        The ratings under the names pleasant, chaotic, vibrant, uneventful, calm, annoying, eventful and monotonous.
        Higher means more agreement, and NaN is a blank. A pandas DataFrame with those columns will do.
    scale
        The lowest and the highest rating that could be given.

    Returns
    -------
    pleasantness, eventfulness
        Each from −1 to 1. A response with a blank has NaN in both.

    References
    ----------
    ISO/TS 12913-3.

    Examples
    --------
    >>> response = dict(pleasant=2, chaotic=1, vibrant=4, uneventful=4, calm=2, annoying=2, eventful=2, monotonous=2)
    >>> [round(float(value), 4) for value in soundscape_coordinates(response, (1, 5))]
    [0.2197, -0.1339]
    """
    if missing := [name for name in ATTRIBUTES if name not in ratings]:
        raise EarfulError(f"The ratings lack the attribute {missing[0]!r}.")
    given = {name: np.asarray(ratings[name], float) for name in ATTRIBUTES}
    low, high = scale
    for name, values in given.items():
        if len(off := values[(values < low) | (values > high)]):
            raise EarfulError(f"{name} is {off[0]:g}, which is off the scale of {low:g} to {high:g}.")
    calmness = _COS_45 * (given["calm"] - given["chaotic"])
    vibrancy = _COS_45 * (given["vibrant"] - given["monotonous"])
    radius = (high - low) * (1 + math.sqrt(2))
    pleasantness = (given["pleasant"] - given["annoying"] + calmness + vibrancy) / radius
    eventfulness = (given["eventful"] - given["uneventful"] - calmness + vibrancy) / radius
    blank = np.isnan(pleasantness + eventfulness)
    return np.where(blank, np.nan, pleasantness), np.where(blank, np.nan, eventfulness)


def circumplex(attributes: Mapping[str, Ratings], exclude: Iterable[str], *, one_row_each: bool) -> Circumplex:
    """From the ratings of each of the eight attributes, without the listeners and sounds in `exclude`.

    With `one_row_each`, a response is a row of the table. Otherwise it is a listener's pass over a sound.
    """
    excluded = {name_key(name) for name in exclude}
    responses: dict[object, dict[str, Answer]] = defaultdict(dict)
    for name in ATTRIBUTES:
        for answer in attributes[name].answers:
            if not (excluded and {name_key(answer.sound), name_key(answer.listener)} & excluded):
                key = (answer.table, answer.row) if one_row_each else (answer.sound, answer.listener, answer.repeat)
                responses[key][name] = answer
    complete = [response for response in responses.values() if len(response) == len(ATTRIBUTES)]
    if not complete:
        raise EarfulError("No response has all eight attributes, so there is no pleasantness or eventfulness.")
    scale = attributes[ATTRIBUTES[0]].scale
    ratings = {name: [response[name].rating for response in complete] for name in ATTRIBUTES}
    points = np.column_stack(soundscape_coordinates(ratings, (scale.low, scale.high)))
    by_sound: dict[str, dict[str | int, list[Array]]] = defaultdict(lambda: defaultdict(list))
    for number, (response, point) in enumerate(zip(complete, points, strict=True)):
        answer = response[ATTRIBUTES[0]]
        by_sound[answer.sound][answer.listener or number].append(point)
    places = [_place(sound, list(by_listener.values())) for sound, by_listener in by_sound.items()]
    pleasantness, eventfulness = points.mean(axis=0).tolist()
    return Circumplex(len(complete), len(responses) - len(complete), pleasantness, eventfulness, places)


def _place(sound: str, by_listener: list[list[Array]]) -> Place:
    points: Array = np.concatenate(by_listener)
    mean, listeners = points.mean(axis=0), len(by_listener)
    margins = [None, None]
    if listeners > 1:
        # The standard error of a mean over responses that come in clusters, one for each listener.
        deviations = np.array([(np.array(own) - mean).sum(axis=0) for own in by_listener])
        errors = np.sqrt((deviations**2).sum(axis=0) * listeners / (listeners - 1)) / len(points)
        margins = (scipy.special.stdtrit(listeners - 1, 0.975) * errors).tolist()
    return Place(sound, len(points), float(mean[0]), float(mean[1]), margins[0], margins[1])
