"""Many simulated panels on one pool of simulated interiors, for the tests and for the benchmark of learning."""

from functools import cache

import numpy as np

from earful import jury
from earful.jury import simulation
from earful.rating import RatingModel
from earful.rating.features import describe

TRAINING = simulation.RECORDINGS


@cache
def pool():
    interiors = simulation.interiors(100, seed=1)
    return interiors, [describe(interior.pressure(2), 48000) for interior in interiors]


def panel(seed, interaural=0.04):
    """The pool's sounds in a new order, and a new simulated panel's screened means for them."""
    interiors, sounds = pool()
    order = np.random.default_rng(seed).permutation(len(sounds))
    ratings, _ = simulation.simulated_ratings(
        [str(n) for n in order], [interiors[n].annoyance(interaural) for n in order], seed
    )
    means = {sound.file: sound.mean for sound in jury.check(ratings, normality=False).sounds}
    return [sounds[n] for n in order], np.array([means[str(n)] for n in order])


def on_unseen(models, seed, interaural=0.04, shuffled=False):
    """Learns 22 sounds; gives the model, and its RMSE and its intervals' coverage on the other 78."""
    sounds, means = panel(seed, interaural)
    means = np.random.default_rng(seed).permutation(means) if shuffled else means
    model = RatingModel(models).fit(sounds[:TRAINING], means[:TRAINING])
    rated, truth = model.predict(sounds[TRAINING:]), means[TRAINING:]
    return model, np.sqrt(np.mean((rated.rating - truth) ** 2)), np.mean((rated.low <= truth) & (truth <= rated.high))
