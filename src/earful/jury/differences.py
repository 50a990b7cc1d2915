"""Which sounds differ: a test of each pair, corrected for the number of pairs, and groups of sounds that do not."""

import string
from array import array
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse
import scipy.special

from earful.jury.panel import Panel, Sound, check
from earful.jury.ratings import Answer, Ratings
from earful.jury.screening import EXCLUDED, LEAST_W, Listener, own_means, wins_among
from earful.jury.statistics import PRIOR_PRECISION
from earful.support.kernels import Array

#: The chance that any pair at all is said to differ although it does not.
LEVEL = 0.05
MOST_SOUNDS = 200

# A variance below this share of the sounds' own is what rounding leaves of 0.
_ROUNDING = 1e-10


@dataclass(frozen=True)
class Pair:
    """`difference` is the first's mean less the second's; from paired comparisons, it is that of their scores."""

    first: str
    second: str
    difference: float
    p: float
    #: By Holm's method. The sounds differ if this is below `LEVEL`.
    p_adjusted: float


@dataclass(frozen=True)
class Differences:
    #: The test, in words.
    test: str
    #: Two sounds are together in some group unless they differ. Groups and their members go from the highest mean down.
    groups: dict[str, list[str]]
    #: Those that could be tested: a sound with one listener cannot.
    pairs: list[Pair]


def compare_sounds(ratings: Ratings, panel: Panel) -> Differences | None:
    """Test each pair of sounds for a difference, and group those that the panel cannot tell apart.

    Parameters
    ----------
    ratings : Ratings
        From `read_ratings`.
    panel : Panel
        What `check` made of them. Listeners who were left out for disagreeing still count against a difference.

    Returns
    -------
    Differences or None
        None if there are more than 200 sounds, or if nothing tells how much the ratings of a sound vary.

    References
    ----------
    Holm, "A simple sequentially rejective multiple test procedure", 1979.

    Examples
    --------
    >>> import earful, pandas
    >>> table = pandas.DataFrame(
    ...     {"file": ["fan", "pump", "drill"], "A": [1, 2, 5], "B": [2, 1, 5], "C": [1, 1, 4], "D": [1, 2, 5]}
    ... )
    >>> ratings = earful.jury.read_ratings(table)
    >>> earful.jury.compare_sounds(ratings, earful.jury.check(ratings)).groups
    {'a': ['drill'], 'b': ['pump', 'fan']}
    """
    if len(panel.sounds) > MOST_SOUNDS:
        return None
    sounds = sorted(panel.sounds, key=lambda sound: -sound.mean)
    names = [sound.file for sound in sounds]
    kept = {listener.listener for listener in panel.listeners if listener.kept} or {""}
    test, difference, p = _tests(sounds, _answers_of(kept, names, ratings))
    if dissenters := {listener.listener for listener in panel.listeners if _dissented(listener)}:
        # To drop those who disagree makes the rest agree, even about sounds that are all the same.
        everyone = kept | dissenters
        answers = _answers_of(everyone, names, ratings)
        unscreened = check(replace(ratings, answers=answers), normality=False, include={a.listener for a in answers})
        by_name = {sound.file: sound for sound in unscreened.sounds}
        p = np.maximum(p, _tests([by_name[name] for name in names], answers)[2])
        test += " (both with and without the listeners left out for disagreeing)"
    first, second = np.nonzero(np.triu(np.isfinite(p), 1))
    if not len(first):
        return None
    adjusted = holm(p[first, second])
    differ = np.zeros(p.shape, bool)
    differ[first, second] = differ[second, first] = adjusted < LEVEL
    pairs = [
        Pair(names[i], names[j], float(difference[i, j]), float(p[i, j]), float(corrected))
        for i, j, corrected in zip(first, second, adjusted, strict=True)
    ]
    groups = {_letter(n): [names[i] for i in members] for n, members in enumerate(groups_without_difference(differ))}
    return Differences(test, groups, pairs)


def holm(p: Array) -> Array:
    """The smallest of m values is multiplied by m, the next by m − 1, and so on, keeping their order."""
    order = np.argsort(p)
    adjusted = np.empty(len(p))
    adjusted[order] = np.minimum(1, np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)))
    return adjusted


def groups_without_difference(differ: Array) -> list[list[int]]:
    """Groups in which no two differ, such that any two that do not differ share one: a compact letter display."""
    alike = ~differ
    ungrouped = alike.copy()  # The diagonal stands for a sound that is in no group yet.
    groups = []
    while ungrouped.any():
        first, second = np.argwhere(ungrouped)[0]
        members, candidates = set(), alike[first] & alike[second]
        for sound in (first, second, *np.flatnonzero(candidates)):
            if candidates[sound]:
                members.add(int(sound))
                candidates &= alike[sound]
        groups.append(sorted(members))
        ungrouped[np.ix_(groups[-1], groups[-1])] = False
    return sorted(groups)


def _letter(number: int) -> str:
    """a to z, then a2 to z2, and so on."""
    round_number, place = divmod(number, len(string.ascii_lowercase))
    return string.ascii_lowercase[place] + (str(round_number + 1) if round_number else "")


def _dissented(listener: Listener) -> bool:
    """Whether the screening left a listener out by comparing them with the others, and not with their own repeats."""
    consistent = listener.w is None or listener.w >= LEAST_W
    return not listener.kept and listener.reason != EXCLUDED and listener.agreement is not None and consistent


def _answers_of(listeners: set[str], sounds: list[str], ratings: Ratings) -> list[Answer]:
    wanted = {"", *sounds}
    return [a for a in ratings.answers if a.listener in listeners and a.sound in wanted and a.over in wanted]


def _tests(sounds: list[Sound], answers: list[Answer]) -> tuple[str, Array, Array]:
    """The test's name, and the differences and their p-values as (sounds, sounds). NaN means that there is no test."""
    by_listener = defaultdict(list)
    for answer in answers:
        by_listener[answer.listener].append(answer)
    with np.errstate(divide="ignore", invalid="ignore"):
        return (_wald_tests if answers[0].over else _t_tests)(sounds, list(by_listener.values()))


def _t_tests(sounds: list[Sound], by_listener: list[list[Answer]]) -> tuple[str, Array, Array]:
    """The paired t-test where the same listeners rated both sounds, and Welch's test where different ones did.

    Between the two, the variance and the degrees of freedom move from one test's to the other's with the overlap.
    """
    means = np.array([sound.mean for sound in sounds])
    counts = np.array([sound.listeners or np.nan for sound in sounds], float)
    variances = np.array([np.nan if s.standard_error is None else s.standard_error**2 for s in sounds])
    shared, covariance = _overlap(sounds, by_listener)
    independent = variances[:, None] + variances
    variance = independent - 2 * covariance
    shares = variances**2 / (counts - 1)
    welch_freedom = independent**2 / (shares[:, None] + shares)
    unshared = 1 - 2 * shared / (counts[:, None] + counts)
    freedom = (1 - unshared) * (shared - 1) + unshared * welch_freedom
    difference = means[:, None] - means
    p = _two_sided(difference / np.sqrt(variance), np.maximum(freedom, 1))
    # If every listener gives the same difference, t is infinite however few they are. The sign test is right then.
    unanimous = np.where(abs(difference) > _ROUNDING, 2 ** (1 - np.minimum(counts[:, None], counts)), 1)
    p = np.where(variance <= _ROUNDING * independent, unanimous, p)
    tested = ~np.eye(len(sounds), dtype=bool) & np.isfinite(p)
    if not shared[tested].any():
        return "Welch's t-tests", difference, p
    overlap = "" if not unshared[tested].any() else ", unpaired as far as different listeners rated the two sounds"
    return f"paired t-tests of the listeners' means{overlap}", difference, p


def _overlap(sounds: list[Sound], by_listener: list[list[Answer]]) -> tuple[Array, Array]:
    """For each two sounds: how many listeners rated both, and the covariance that this gives their means."""
    if not by_listener[0][0].listener:
        return np.zeros((len(sounds), len(sounds))), np.zeros((len(sounds), len(sounds)))
    place = {sound.file: number for number, sound in enumerate(sounds)}
    rows, columns, deviations = array("i"), array("i"), array("d")
    for row, answers in enumerate(by_listener):
        for name, rating in own_means(answers).items():
            sound = sounds[place[name]]
            count = sound.listeners or 1
            rows.append(row)
            columns.append(place[name])
            deviations.append((rating - sound.mean) / (count * max(count - 1, 1)) ** 0.5)
    shape = len(by_listener), len(sounds)
    rated, scaled = (scipy.sparse.csr_array((v, (rows, columns)), shape) for v in (np.ones(len(rows)), deviations))
    return (rated.T @ rated).toarray(), (scaled.T @ scaled).toarray()


def _wald_tests(sounds: list[Sound], by_listener: list[list[Answer]]) -> tuple[str, Array, Array]:
    """Of the Bradley-Terry scores. That model takes all choices to be independent, which one listener's are not.

    So the variance is also found from how the listeners differ (a sandwich estimate), and the larger one counts.
    """
    names, scores = [sound.file for sound in sounds], np.array([sound.score for sound in sounds])
    difference = scores[:, None] - scores
    chance = scipy.special.expit(difference)
    weights, gradients = np.zeros(chance.shape), []
    for answers in by_listener:
        wins = wins_among(names, answers)
        weights += (wins + wins.T) * chance * (1 - chance)
        gradients.append((wins - (wins + wins.T) * chance).sum(axis=1))
    covariance = np.linalg.inv(np.diag(weights.sum(axis=1) + PRIOR_PRECISION) - weights)
    variance, freedom = _of_differences(covariance), np.inf
    if len(by_listener) > 1:
        among_listeners = len(by_listener) * np.cov(gradients, rowvar=False)
        variance = np.maximum(variance, _of_differences(covariance @ among_listeners @ covariance))
        freedom = len(by_listener) - 1
    return "Wald tests of the Bradley-Terry scores", difference, _two_sided(difference / np.sqrt(variance), freedom)


def _of_differences(covariance: Array) -> Array:
    variances = np.diag(covariance)
    return np.asarray(variances[:, None] + variances - 2 * covariance)


def _two_sided(t: Array, freedom: Array | float) -> Array:
    return np.asarray(2 * scipy.special.stdtr(freedom, -abs(t)))
