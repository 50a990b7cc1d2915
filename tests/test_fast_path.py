"""The tuned kernels against the plain renderings, on random sounds from 20 to 110 dB."""

import keys
import numpy as np
import plain
import pytest
from sounds import random_sound

import earful
from earful.audio.conditioning import OffsetFilter
from earful.audio.signals import tone
from earful.hearing import excitation
from earful.hearing.aliasing import avoid_aliasing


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


@pytest.mark.parametrize(("low_hz", "mistuning_hz", "duration_s"), [(120, 4, 2), (177, -2, 1), (300, 4, 2)])
def test_a_loud_mistuned_octave_fluctuates_as_in_the_full_rate_model(low_hz, mistuning_hz, duration_s):
    assert_fluctuation_agrees(tone(low_hz, 108, duration_s) + tone(2 * low_hz + mistuning_hz, 102, duration_s))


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


@pytest.mark.parametrize(("amplitude", "harmonics"), [(0.7, 4), (0.25, 2)])
@pytest.mark.parametrize("first_line", [0, 15, 31])
def test_a_size_that_is_chosen_for_two_lines_folds_no_low_harmonic_of_their_beat(first_line, amplitude, harmonics):
    sizes, band_bins = np.array([1024, 1536, 2048, 3072, 4096, 6144, 96000]), 24  # The band-pass ends at 12 Hz.
    beats, chosen = range(100, 2200), 0
    for beat in beats:
        amplitudes = np.zeros(first_line + beat + 1, np.float32)
        amplitudes[[first_line, -1]] = 1, amplitude
        plan = np.zeros((1, excitation.PLAN_COLUMNS), np.int64)
        plan[0, [excitation.SIZE, excitation.BIN_COUNT, excitation.LEAST_SIZE]] = 96000, len(amplitudes), 1024
        avoid_aliasing(amplitudes, plan, sizes)
        size = plan[0, excitation.SIZE]
        if size < 96000:
            chosen += 1
            folded = np.arange(1, harmonics + 1) * beat % size
            assert np.minimum(folded, size - folded).min() > band_bins, (beat, size)
    assert chosen > 0.9 * len(beats)
