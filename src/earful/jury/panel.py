"""Screens a panel's listeners and sums up each sound, as in section 4.1 of the train paper."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse.csgraph
import scipy.special

from earful.jury.ratings import ICBEN, Answer, Ratings, Scale
from earful.jury.screening import Listener, Means, own_means, screen, wins_among
from earful.jury.statistics import bradley_terry, kendall_w
from earful.support.errors import EarfulError
from earful.support.extras import need
from earful.support.kernels import Array
from earful.support.words import listed, name_key

NORMALITY_LEVEL = 0.01
_MOST_PAIRED_SOUNDS = 3000


@dataclass(frozen=True)
class Sound:
    """Over the listeners kept, each counted once. `low` and `high` bound the mean's 95 % confidence interval,
    as far as it lies on the scale.

    From paired comparisons, `score` is in logits and `mean` is the chance in per cent of being chosen over a sound
    of average score.
    """

    file: str
    mean: float
    category: str
    listeners: int | None
    sd: float | None
    standard_error: float | None
    low: float | None
    high: float | None
    lilliefors_p: float | None = None
    score: float | None = None


@dataclass(frozen=True)
class Panel:
    """A listening test's result after the screening of its listeners.

    Attributes
    ----------
    sounds
        For each sound: its `file`, its `mean`, that mean's 95 % interval from `low` to `high`, `sd` and `category`.
    listeners
        For each `listener`: whether they were `kept`, and why not.
    kendall_w
        Kendall's coefficient of concordance among the listeners who were kept.
    ceiling_rmse, ceiling_r
        The noise ceiling: the best error and correlation that any model can reach against these means.
    scale
        The rating scale.
    notes
        What was assumed and what was left out, in sentences.
    """

    scale: Scale
    simulated: bool
    screening: str
    kendall_w: float | None
    kendall_w_uncorrected: float | None
    ceiling_rmse: float | None
    ceiling_r: float | None
    listeners: list[Listener]
    sounds: list[Sound]
    notes: list[str]
    #: What was rated, in words: the table, its column and its filter.
    source: str = ""
    #: `ceiling_r` with those listeners counted who were left out for disagreeing with the others. Leaving them out
    #: makes any panel look more of one mind than it is.
    unscreened_ceiling_r: float | None = None


def check(
    ratings: Ratings, *, normality: bool = True, exclude: Iterable[str] = (), include: Iterable[str] = ()
) -> Panel:
    """Screen the listeners, and give each sound's mean with its interval.

    A listener is left out who disagrees with their own repeats or, without repeats, with the others; who seems to
    have reversed the scale; or who gave too few answers to tell.

    Parameters
    ----------
    ratings : Ratings
        From `read_ratings`.
    normality : bool
        Whether to run the Lilliefors test on each sound's ratings. It excludes nothing.
    exclude : list of str
        Listeners or sounds to leave out.
    include : list of str
        Listeners to keep, whatever the screening finds.

    Returns
    -------
    Panel
        Its `sounds` have the means, and its `listeners` say who was kept, and why not.

    Examples
    --------
    >>> import earful, pandas
    >>> table = pandas.DataFrame(
    ...     {"file": ["fan", "pump", "drill"], "Ann": [1, 3, 5], "Bo": [2, 3, 4], "Cy": [1, 2, 5], "Di": [5, 3, 1]}
    ... )
    >>> panel = earful.jury.check(earful.jury.read_ratings(table))
    >>> [round(sound.mean, 2) for sound in panel.sounds]
    [1.33, 2.67, 4.67]
    >>> [listener.listener for listener in panel.listeners if not listener.kept]
    ['Di']
    """
    excluded, included = _known(exclude, ratings, "exclude"), _known(include, ratings, "include")
    if both := excluded & included:
        raise EarfulError(f"{listed(sorted(both))} cannot be both excluded and included.")
    notes = list(ratings.notes)
    if sounds_out := excluded - set(ratings.listeners):
        notes.append(f"Left out on request: {listed(sorted(sounds_out))}.")
        ratings = replace(ratings, answers=[a for a in ratings.answers if not {a.sound, a.over} & sounds_out])
    if not ratings.answers or (ratings.listeners and excluded >= set(ratings.listeners)):
        raise EarfulError("Everything is excluded, so no ratings are left.")

    by_listener: dict[str, list[Answer]] = defaultdict(list)
    for answer in ratings.answers:
        by_listener[answer.listener].append(answer)
    if ratings.listeners:
        listeners, screening = screen(by_listener, excluded, included, notes)
        kept = [by_listener[listener.listener] for listener in listeners if listener.kept]
    else:
        listeners, screening, kept = [], "none, since the table names no listeners", [ratings.answers]
    means = [own_means(answers) for answers in kept]
    if ratings.paired:
        sounds = _scored(ratings, kept, means)
    elif ratings.listeners:
        sounds = _averaged(ratings, (pair for own in means for pair in own.items()), normality)
    elif len(ratings.sounds) < len(ratings.answers):
        sounds = _averaged(ratings, ((answer.sound, answer.rating) for answer in ratings.answers), normality)
    else:
        sounds = [_sound(a.sound, a.rating, a.sd, a.listeners, ratings.scale) for a in ratings.answers]
    if lost := sorted(set(ratings.sounds) - {sound.file for sound in sounds}):
        notes.append(f"Rated only by listeners who were left out: {listed(lost)}.")
    complete = _complete(means, sounds, notes) if listeners else np.empty((0, 0))
    panel = _panel(ratings, screening, complete, listeners, sounds, notes)
    disagreeing = [one.listener for one in listeners if not one.kept and one.w is None and one.agreement is not None]
    if not ratings.paired and (
        others := [own_means(by_listener[name]) for name in disagreeing if name not in excluded]
    ):
        sounds = _averaged(ratings, (pair for own in means + others for pair in own.items()), normality=False)
    return replace(panel, unscreened_ceiling_r=_ceiling(sounds)[1])


def _known(names: Iterable[str], ratings: Ratings, verb: str) -> set[str]:
    """The listeners and sounds that the names mean, as the ratings spell them."""
    names = [names] if isinstance(names, str) else [str(name) for name in names]
    spellings = {name_key(name): name for name in (*ratings.sounds, *ratings.listeners)}
    if unknown := [name for name in names if name_key(name) not in spellings]:
        there = listed(ratings.listeners or ratings.sounds)
        raise EarfulError(f"Cannot {verb} {unknown[0]!r}, which is no listener or sound. There are {there}.")
    return {spellings[name_key(name)] for name in names}


def _averaged(ratings: Ratings, given: Iterable[tuple[str, float]], normality: bool) -> list[Sound]:
    """`given` has each listener's rating of each sound."""
    by_sound: dict[str, list[float]] = {name: [] for name in ratings.sounds}
    for name, rating in given:
        by_sound[name].append(rating)
    sounds = []
    for name, listed_values in by_sound.items():
        if len(values := np.array(listed_values)):
            sd = values.std(ddof=1) if len(values) > 1 else math.nan
            sound = _sound(name, values.mean(), sd, len(values), ratings.scale)
            sounds.append(replace(sound, lilliefors_p=_lilliefors(values)) if normality else sound)
    return sounds


def _complete(means: list[Means], sounds: list[Sound], notes: list[str]) -> Array:
    """W needs full rankings, so it is taken over the listeners who have every sound."""
    complete = [[own[sound.file] for sound in sounds] for own in means if len(own) == len(sounds)]
    if 1 < len(complete) < len(means):
        notes.append(f"The panel's W is over the {len(complete)} of {len(means)} listeners kept who have every sound.")
    return np.array(complete).reshape(len(complete), len(sounds))


def _sound(name: str, mean: float, sd: float, listeners: float, scale: Scale) -> Sound:
    known = sd >= 0 and listeners > 1
    error = sd / math.sqrt(listeners) if known else None
    reach = float(scipy.special.stdtrit(listeners - 1, 0.975)) * error if error is not None else None
    low, high = (None, None) if reach is None else np.clip([mean - reach, mean + reach], scale.low, scale.high).tolist()
    count = int(listeners) if 1 <= listeners < math.inf else None
    return Sound(name, float(mean), ICBEN[scale.classes(mean)], count, float(sd) if sd >= 0 else None, error, low, high)


def _lilliefors(values: Array) -> float | None:
    if len(values) < 4 or not np.ptp(values):
        return None
    return float(need("statsmodels.stats.diagnostic", "The Lilliefors test", "jury").lilliefors(values)[1])


def _scored(ratings: Ratings, kept: list[list[Answer]], means: list[Means]) -> list[Sound]:
    if len(ratings.sounds) > _MOST_PAIRED_SOUNDS:
        raise EarfulError(
            f"Pairs of {len(ratings.sounds):,} sounds are too many; the limit is {_MOST_PAIRED_SOUNDS:,}."
        )
    total = wins_among(ratings.sounds, [answer for answers in kept for answer in answers])
    parts, part_of = scipy.sparse.csgraph.connected_components(total, directed=False)
    if parts > 1:
        apart = ratings.sounds[int(np.argmax(part_of != part_of[0]))]
        raise EarfulError(
            f"No chain of comparisons links {ratings.sounds[0]} with {apart} yet, so they have no common scale."
        )
    heard = Counter(sound for own in means for sound in own)
    sounds = []
    for name, score, error in zip(ratings.sounds, *bradley_terry(total), strict=True):
        listeners = heard[name] if ratings.listeners else None
        low, mean, high = (100 * scipy.special.expit(score + 1.96 * error * np.array([-1, 0, 1]))).tolist()
        category = ICBEN[ratings.scale.classes(mean)]
        sounds.append(Sound(name, mean, category, listeners, None, (high - low) / 3.92, low, high, score=float(score)))
    return sounds


def _ceiling(sounds: list[Sound]) -> tuple[float | None, float | None]:
    """The RMS of the means' standard errors, and the correlation with the true means that it allows."""
    if not (errors := [sound.standard_error for sound in sounds if sound.standard_error is not None]):
        return None, None
    noise = float(np.mean(np.square(errors)))
    spread = float(np.var([sound.mean for sound in sounds], ddof=1)) if len(sounds) > 1 else 0
    return math.sqrt(noise), math.sqrt(max(0, 1 - noise / spread)) if spread else None


def _panel(
    ratings: Ratings, screening: str, complete: Array, listeners: list[Listener], sounds: list[Sound], notes: list[str]
) -> Panel:
    w, ceiling = (kendall_w(complete), kendall_w(complete, ties=False)), _ceiling(sounds)
    return Panel(ratings.scale, ratings.simulated, screening, *w, *ceiling, listeners, sounds, notes, ratings.source)
