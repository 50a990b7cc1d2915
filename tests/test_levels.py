import keys
import numpy as np
import pytest

import earful
from earful.audio.signals import noise, tone
from earful.metrics.levels import weighting_gain

FS = 48000


@pytest.mark.parametrize("weighting", "AC")
def test_the_analogue_weightings_round_to_the_design_goals(shared, weighting):
    goals = keys.columns(shared / "models" / "levels_weighting.csv")
    ours = 20 * np.log10(weighting_gain(weighting, goals["exact_hz"]))
    assert ours == pytest.approx(goals[f"{weighting.lower()}_db"], abs=0.0501)


@pytest.mark.parametrize("sample_rate", [8000, 16000, 22050, 44100, 48000, 96000, 192000, 384000])
@pytest.mark.parametrize("weighting", "ZAC")
def test_the_filters_follow_the_analogue_magnitude_at_any_rate(weighting, sample_rate):
    frequencies = np.array([f for f in (10, 20, 100, 1000, 3150, 6300, 10000, 16000, 20000) if f < 0.455 * sample_rate])
    tones = np.column_stack([tone(f, 80, 1, sample_rate) for f in frequencies])
    measured = earful.level(tones, sample_rate, weighting=weighting, skip=0.5).leq
    assert measured == pytest.approx(80 + 20 * np.log10(weighting_gain(weighting, frequencies)), abs=0.1)


@pytest.mark.parametrize(
    ("time_weighting", "duration_s", "drop_db"),
    [("fast", 0.2, -1.0), ("fast", 0.002, -18.0), ("fast", 0.00025, -27.0), ("slow", 0.2, -7.4)],
)
def test_tone_bursts_peak_as_the_standard_says(time_weighting, duration_s, drop_db):
    burst = np.concatenate([np.zeros(14403), tone(4000, 90, duration_s), np.zeros(FS)])
    assert earful.level(burst, FS, weighting="Z", time_weighting=time_weighting).max == pytest.approx(
        90 + drop_db, abs=0.07
    )


def test_fast_decays_at_34_7_db_a_second():
    values = earful.level(np.concatenate([tone(1000, 90), np.zeros(2 * FS)]), FS).values
    assert values[1200] - values[2200] == pytest.approx(34.74, abs=0.01)


@pytest.mark.parametrize("sample_rate", [11025, 44100])
def test_leq_is_that_of_the_samples_at_any_length(sample_rate):
    result = earful.level(noise(70, 0.3217, sample_rate, low_hz=200), sample_rate, weighting="Z")
    assert (result.leq, result.exposure) == pytest.approx((70, 70 + 10 * np.log10(0.3217)), abs=0.002)


def test_percentiles_and_minimum_leave_out_the_rise():
    result = earful.level(np.concatenate([tone(1000, 60, 4), tone(1000, 80, 2)]), FS)
    assert [result.min, result.exceeded(90), result.exceeded(10)] == pytest.approx([60, 60, 80], abs=0.04)
    with pytest.raises(earful.SignalError, match="too short"):
        earful.level(tone(1000, 60, 3), FS, time_weighting="slow").exceeded(90)


def test_silence_has_the_level_minus_infinity():
    result = earful.level(np.zeros(FS), FS)
    assert {result.leq, result.max, result.min, result.exceeded(50)} == {-np.inf}
