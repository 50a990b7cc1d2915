"""The models' own check values, and the shape of the results."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sounds import random_sound

import earful
from earful.audio.signals import noise, tone
from earful.metrics.annoyance import contributions
from earful.metrics.spectrum import band_articulation

FS = 48000
SERIES = [earful.loudness, earful.sharpness, earful.roughness, earful.fluctuation_strength, earful.tonality]


@pytest.mark.parametrize(
    ("frequency_hz", "level_db", "free", "diffuse"),
    [(1000, 40, 1.0002, 1.2622), (1000, 80, 16.2611, 19.9827), (100, 60, 1.7786, 1.7786), (8000, 60, 3.3610, 4.3152)],
)
def test_stationary_loudness_of_tones(frequency_hz, level_db, free, diffuse):
    values = [earful.stationary_loudness(tone(frequency_hz, level_db), FS, field=f).value for f in ("free", "diffuse")]
    assert values == pytest.approx([free, diffuse], abs=0.002)


def test_loudness_of_a_burst_rises_and_decays_as_specified():
    result = earful.loudness(np.concatenate([np.zeros(4800), tone(1000, 70, 0.1), np.zeros(19200)]), FS)
    assert result.values[[55, 75, 103, 125, 200]] == pytest.approx([4.8158, 6.2322, 7.8384, 2.7650, 0.2966], abs=0.002)
    assert result.time[103] == pytest.approx(0.206)
    assert not result.values[:50].any()


@given(st.floats(0, 1000))
def test_phon_and_sone_are_inverses(sone):
    assert earful.phon_to_sone(earful.sone_to_phon(sone)) == pytest.approx(sone, abs=6e-4)


@pytest.mark.parametrize(
    ("frequency_hz", "expected"),
    [(100, [0.2462, 0.2683, 0.2462]), (4000, [2.8753, 4.5978, 2.9071]), (8000, [6.6005, 7.5285, 5.7628])],
)
def test_sharpness_of_tones_under_each_weighting(frequency_hz, expected):
    for weighting, value in zip(("din", "aures", "bismarck"), expected, strict=True):
        assert earful.stationary_sharpness(tone(frequency_hz, 60), FS, weighting=weighting).value == pytest.approx(
            value, abs=0.001
        )
        assert earful.sharpness(tone(frequency_hz, 60), FS, weighting=weighting).values[-1] == pytest.approx(
            value, rel=0.02
        )


@pytest.mark.parametrize(
    ("signal", "asper"),
    [
        (tone(1000, 60, modulation_hz=70), 1.0),
        (tone(1000, 60, modulation_hz=150), 0.3734),
        (tone(250, 60, modulation_hz=40), 0.4336),
        (tone(1000, 80, modulation_hz=70), 1.3691),
        (tone(1000, 60, modulation_hz=70, depth=0.5), 0.3837),
        (tone(1600, 60, modulation_hz=70, deviation_hz=800), 2.5909),
        (tone(1000, 60), 0.0006),
    ],
)
def test_roughness_check_values(signal, asper):
    assert earful.roughness(signal, FS).values[0] == pytest.approx(asper, rel=0.005, abs=0.001)


@pytest.mark.parametrize(
    ("signal", "vacil"),
    [
        (tone(1000, 60, 1, modulation_hz=4), 0.889555),
        (tone(1000, 60, 2, modulation_hz=4), 0.969562),
        (tone(1000, 60, 5, modulation_hz=4), 1.0037),
        (tone(1000, 70, 2, modulation_hz=16), 0.3418),
        (tone(1000, 70, 2, modulation_hz=32), 0.0137),
        (tone(1500, 70, 2, modulation_hz=8, deviation_hz=700), 2.5860),
        (tone(1000, 60, 0.5), 0.060),
    ],
)
def test_fluctuation_check_values(signal, vacil):
    assert earful.fluctuation_strength(signal, FS).mean == pytest.approx(vacil, rel=0.01, abs=0.002)


@pytest.mark.parametrize(
    ("frequencies", "level_db", "expected"),
    [
        ([1000], 60, 1.000034),
        ([1003], 60, 0.999846),
        ([250], 60, 0.932258),
        ([4000], 60, 0.815186),
        ([1000], 40, 0.980562),
        ([500, 1000, 2000], 60, 1.146811),
    ],
)
def test_tonality_check_values(frequencies, level_db, expected):
    signal = sum(tone(frequency_hz, level_db) for frequency_hz in frequencies)
    assert earful.tonality(signal, FS).values[0] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ((1, 1, 0, 0, 0), (1, 1, 1)),
        ((4, 1, 0, 0, 1), (4, 16.4694, 6.6054)),
        ((10, 1.5, 0.2, 0.1, 0), (11.3886, 11.3886, 10)),
        ((30, 2, 0.3, 0.5, 0.2), (37.0477, 39.6283, 52.2094)),
        ((20, 3, 1, 1, 0.5), (36.0708, 40.9884, 58.6648)),
        ((0, 3, 1, 1, 1), (0, 0, 0)),
        ((4, 1, 0, -1, 0), (4, 4, 4)),
    ],
)
def test_annoyance_formulas(parts, expected):
    assert [earful.annoyance_from(*parts, model=m) for m in ("zwicker", "di", "more")] == pytest.approx(
        expected, abs=1e-4
    )


@given(st.floats(0, 300), *[st.floats(0, 8)] * 3)
def test_contributions_add_up_to_annoyance(n, s, r, f):
    assert sum(contributions(*np.array([n, s, r, f])).values()) == pytest.approx(earful.annoyance_from(n, s, r, f))


@pytest.mark.parametrize("statistic", ["percentile", "mean"])
def test_annoyance_is_the_formula_of_the_single_metrics(statistic):
    pressure = random_sound(7, 2.5, 70)
    parts = [f(pressure, FS).mean if statistic == "mean" else f(pressure, FS).exceeded(5) for f in SERIES]
    result = earful.annoyance(pressure, FS, model="di", statistic=statistic)
    held = [result.loudness, result.sharpness, result.roughness, result.fluctuation_strength, result.tonality]
    assert held == pytest.approx(parts)
    assert result.value == pytest.approx(earful.annoyance_from(*parts, model="di"))
    assert (result.model, result.statistic) == ("di", statistic)


def test_a_tone_of_40_db_has_an_annoyance_of_about_one():
    assert earful.annoyance(tone(1000, 40, 3), FS).value == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(("a_weighted_db", "percent"), [(40, 87.634), (50, 58.110), (60, 26.494)])
def test_articulation_index_check_values(a_weighted_db, percent):
    levels = np.zeros(28)
    levels[9:25] = a_weighted_db + np.array(
        [10.9, 8.6, 6.6, 4.8, 3.2, 1.9, 0.8, 0, -0.6, -1, -1.2, -1.3, -1.2, -1, -0.5, 0.1]
    )
    assert band_articulation(levels) == pytest.approx(percent, abs=0.001)


def test_articulation_index_falls_from_silence_to_loud_noise():
    values = [
        earful.articulation_index(x, FS).value for x in (np.zeros(FS), noise(70, slope_db=-3), noise(110, slope_db=-3))
    ]
    assert values[0] == 100
    assert 30 < values[1] < 50
    assert values[2] == 0


def test_a_tone_stands_in_its_third_octave():
    spectrum = earful.third_octave(tone(1000, 70, 2, 16000), 16000, skip=0.2)
    assert dict(zip(spectrum.frequency_hz, spectrum.values, strict=True))[1000] == pytest.approx(70, abs=0.02)
    assert spectrum.values[[15, 17]] == pytest.approx([50, 50], abs=0.1)
    assert spectrum.frequency_hz[-1] == 6300


@pytest.mark.parametrize("metric", SERIES)
def test_channels_equal_each_channel_alone(metric):
    pressure = np.column_stack([random_sound(seed, 2.3, 70) for seed in (3, 7, 8)])
    together = metric(pressure, FS)
    for channel in range(3):
        alone = metric(pressure[:, channel], FS)
        assert isinstance(alone.mean, float)
        np.testing.assert_array_equal(together.values[:, channel], alone.values)
        assert together.exceeded(5)[channel] == alone.exceeded(5)
        if alone.specific is not None:
            np.testing.assert_array_equal(together.specific[..., channel], alone.specific)


def test_single_values_keep_their_channels_apart():
    pressure = np.column_stack([tone(1000, 40), tone(4000, 60)])
    steady = earful.stationary_loudness(pressure, FS)
    assert steady.value == pytest.approx([1.0002, 6.1047], abs=0.002)
    assert steady.sharpness().value == pytest.approx([1.0357, 2.8753], abs=0.002)
    assert steady.specific.shape == steady.sharpness().specific.shape == (240, 2)
    result = earful.annoyance(pressure, FS)
    assert result.pair == result.value[1] > result.value[0]


@pytest.mark.parametrize(
    ("metric", "frames", "first_s", "bark_step"),
    [(earful.sharpness, 1500, 0, 0.1), (earful.roughness, 29, 0.1, 0.5), (earful.fluctuation_strength, 6, 1, 0.5)],
)
def test_patterns_integrate_to_the_totals(metric, frames, first_s, bark_step):
    result = metric(random_sound(16, 3, 70), FS)
    assert (len(result.time), result.time[0], result.specific.shape[1]) == (frames, first_s, len(result.bark))
    np.testing.assert_allclose(result.specific.sum(axis=1) * bark_step, result.values, rtol=1e-5)
    assert metric(tone(1000, 60), FS, specific=False).specific is None
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.unit = ""


def test_skip_leaves_out_the_onset():
    whole, settled = (earful.loudness(tone(1000, 60), FS, skip=skip) for skip in (0, 0.5))
    assert (whole.mean, settled.mean, settled.time[0]) == pytest.approx((3.869, 4.019, 0.5), abs=0.003)


@pytest.mark.parametrize("sample_rate", [8000, 16000, 44100, 48000.0, 51200, np.int32(96000), np.float64(192000)])
def test_the_sample_rate_does_not_change_the_result(sample_rate):
    def sound(rate):
        return tone(1000, 60, 2.5, int(rate), modulation_hz=70) + tone(2500, 55, 2.5, int(rate), modulation_hz=4)

    ours, reference = (earful.annoyance(sound(rate), rate, model="di") for rate in (sample_rate, FS))
    for name, series in ours.series.items():
        assert len(series.time) == len(reference.series[name].time)
        assert series.mean == pytest.approx(reference.series[name].mean, rel=0.005)


def test_the_number_of_threads_does_not_change_the_result(monkeypatch):
    pressure = np.column_stack([random_sound(seed, 5, 70) for seed in (7, 8)])
    values = []
    for threads in ("1", "5"):
        monkeypatch.setenv("EARFUL_THREADS", threads)
        values.append(earful.annoyance(pressure, FS).value.tolist())
    assert values[0] == values[1]
