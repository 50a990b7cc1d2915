"""The tuned kernels against the plain renderings, on random sounds from 20 to 110 dB."""

import keys
import numpy as np
import plain
import pytest
from sounds import random_sound

import earful
from earful.audio.conditioning import OffsetFilter
from earful.audio.signals import tone


def high_passed(pressure):
    return OffsetFilter(48000).push(pressure, last=True)


def assert_roughness_agrees(pressure):
    ours, theirs = earful.roughness(pressure, 48000).mean, plain.roughness(high_passed(pressure)).mean()
    assert keys.share_of_tolerance("roughness", ours, theirs) <= 1, (ours, theirs)


def assert_fluctuation_agrees(pressure):
    ours = earful.fluctuation_strength(pressure, 48000).mean
    theirs = plain.fluctuation_strength(high_passed(pressure)).mean()
    assert keys.share_of_tolerance("fluctuation", ours, theirs) <= 1, (ours, theirs)


@pytest.mark.parametrize("seed", range(100, 154))
def test_roughness_follows_the_full_rate_model(seed):
    assert_roughness_agrees(random_sound(seed, 0.5))


@pytest.mark.parametrize("seed", range(200, 245))
def test_fluctuation_follows_the_full_rate_model(seed):
    assert_fluctuation_agrees(random_sound(seed, [2.0, 2.2, 1.0, 0.37, 1.613][seed % 5]))


@pytest.mark.parametrize(
    "pressure",
    [
        tone(11980, 110, 2),
        tone(12001, 95, 2),
        tone(1000, 100, 2) + tone(3004, 90, 2),
        tone(55, 105, 2),
        random_sound(1283, 2),
        random_sound(2488, 2),
    ],
    ids=["rough alias", "slow alias", "mistuned twelfth", "hum", "harmonics", "sweep"],
)
def test_sounds_that_expose_a_lower_rate_agree_too(pressure):
    assert_roughness_agrees(pressure[:24000])
    assert_fluctuation_agrees(pressure)


@pytest.mark.parametrize("beat_hz", [1024 + 4, 1536 + 4, 2048 + 4, (2048 + 4) / 2, (3072 + 4) / 2])
def test_a_beat_that_a_small_transform_would_fold_to_4_hz_is_no_fluctuation(beat_hz):
    """The skirts of both tones share many channels. Transforms have 1,024 samples a second and more."""
    assert_fluctuation_agrees(tone(3000, 95, 2) + tone(3000 + beat_hz, 87, 2))


@pytest.mark.parametrize("harmonic", [1, 2, 3, 4])
@pytest.mark.parametrize(("duration_s", "rate_hz"), [(2, 512), (2, 768), (1, 1024)])
def test_no_harmonic_of_a_beat_between_close_tones_folds_to_4_hz(duration_s, rate_hz, harmonic):
    """The tones stay about equally strong in all channels above them, so false fluctuation would add up."""
    beat_hz = (rate_hz + 4) / harmonic
    assert_fluctuation_agrees(tone(907.5, 100, duration_s) + tone(907.5 + beat_hz, 94, duration_s))


@pytest.mark.parametrize("lowest_hz", [380, 386, 391, 396])
def test_a_beat_s_second_harmonic_is_seen_wherever_its_tones_lie_between_cells(lowest_hz):
    """Twice 516.5 Hz would fold to 9 Hz in the channel whose correlation weighs the modulated tone's channels."""
    steady = tone(lowest_hz, 63, 2) + tone(543.5, 58, 2)
    assert_fluctuation_agrees(steady + tone(1060.2, 65, 2, modulation_hz=1.7, depth=0.45))


@pytest.mark.parametrize("duration_s", [0.2, 0.3, 0.5, 1])
@pytest.mark.parametrize("frequency_hz", [200, 1000, 1003.3])
def test_the_ramps_of_a_steady_tone_fluctuate_as_in_the_full_rate_model(frequency_hz, duration_s):
    assert_fluctuation_agrees(tone(frequency_hz, 60, duration_s))


@pytest.mark.parametrize(("seed", "field"), [(0, "free"), (5, "diffuse"), (6, "free"), (17, "diffuse")])
def test_loudness_equals_the_plain_rendering(seed, field):
    pressure = random_sound(seed, 0.3) * (np.arange(14400) < 9000)
    total, specific = plain.loudness(high_passed(pressure), field)
    ours = earful.loudness(pressure, 48000, field=field)
    np.testing.assert_allclose(ours.values, total, rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(ours.specific, specific, rtol=1e-5, atol=1e-5)
