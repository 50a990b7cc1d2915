import tracemalloc
from pathlib import Path

import keys
import numpy as np
import pyarrow.parquet
import pytest
import scipy.signal
import tone_keys
from hypothesis import given
from hypothesis import strategies as st
from tone_keys import ISO_SPACING_HZ, RATE, SINES, decibels, ideal_spectrum

import earful
from earful.audio.signals import at_level, noise, tone
from earful.metrics.spectrum import survey_tones
from earful.metrics.tones import bands
from earful.metrics.tones.audibility import adjustment_db, mean_audibility
from earful.metrics.tones.ratios import neighbouring_edges, pr_criterion_db, rate_tones


def close(expected, tolerance=0.01):
    return pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize(
    ("frequency_hz", "expected"),
    [
        (150, [101.62, 20, 306.48, 99.19, 200.81, 107.56, 209.18, 10.10, -2.02, 23.00]),
        (500, [117.26, 333.75, 686.25, 441.37, 558.63, 444.80, 562.05, -3.95, -2.30, 33.51]),
        (1000, [162.22, 782.50, 1261.50, 922.18, 1084.39, 922.18, 1084.39, -7.26, -2.82, 81.58]),
        (4000, [685.42, 3099.60, 5208.90, 3671.94, 4357.36, 3671.94, 4357.36, -16.45, -4.26]),
    ],
)
def test_bands_and_thresholds_have_their_check_values(frequency_hz, expected):
    functions = [bands.critical_bandwidth, neighbouring_edges, bands.critical_band, bands.geometric_band]
    functions += [bands.threshold_of_hearing, bands.masking_index, bands.merging_distance]
    values = np.hstack([function(frequency_hz) for function in functions])
    assert values[: len(expected)] == close(expected)


@pytest.mark.parametrize(("sines", "ideal", "measured", "_"), SINES, ids=[str(row[0]) for row in SINES])
def test_sines_in_noise_have_their_check_values(sines, ideal, measured, _):
    assert tone_keys.of_ideal(sines) == close(ideal)
    assert tone_keys.of_signal(tone_keys.signal(sines)) == close(measured)


def test_a_wandering_tone_stays_whole():
    assert tone_keys.of_signal(tone_keys.signal([(1000, 55)], wander=10)) == close((13.01, 13.28, 15.62))


def test_the_verdicts_are_those_of_the_criteria():
    def rated(*sines):
        return rate_tones(ideal_spectrum(sines, 1), 1, RATE / 2, 59)

    assert [rated(*sines)[0].prominent for sines, *_ in SINES] == [sines != [(1000, 48)] for sines, *_ in SINES]
    assert pr_criterion_db(250) == close(15.02)
    _, apart = rated((200, 60), (240, 57))
    assert (apart.frequency_hz, apart.tnr_db, apart.pr_db) == (240, close(16.83), None)
    assert [(each.frequency_hz, each.second_hz) for each in rated((1000, 55), (1030, 52))] == [(1000, 1030)]
    assert [each.prominent for each in rated((60, 80), (14000, 80))] == [None, None]


def test_a_tone_near_the_threshold_of_hearing_is_never_prominent_and_one_below_it_is_none():
    def verdicts(level_db):
        return [each.prominent for each in earful.tones(tone(1000, level_db, 2), RATE).tones]

    assert [verdicts(-8), verdicts(2), verdicts(4)] == [[], [False], [True]]


def test_the_worked_example_of_the_iso_standard_is_reproduced():
    heard, single = tone_keys.worked_example()
    values = single.level_db, decibels(single.masking_pa2), single.audibility_db, single.uncertainty_db
    assert values == close((67.96, 64.98, 4.99, 2.79), 0.011)
    assert {round(each.level_db, 2) for each in heard} >= {64.56, 68.63, 72.15}
    y, uncertainties = 10 ** (np.array([9.18, 6.04, 7.46, 2.67, 7.17]) / 10), [3.21, 2.95, 2.44, 2.52, 2.14]
    assert mean_audibility(y.sum(), np.square(y * uncertainties).sum(), 5) == close((6.98, 1.38))
    assert list(map(adjustment_db, [-10, 0, 0.1, 2, 4, 6, 6.98, 9, 12, 12.1])) == [0, 0, 1, 1, 2, 3, 4, 4, 5, 6]


def test_a_flute_has_its_check_values(shared):
    tones = tone_keys.flute()
    assert (tones[261].level_db, tones[261].tnr_db, tones[261].pr_db) == close((71.127, 34.90, 38.93))
    assert (tones[1836].level_db, tones[1836].tnr_db) == close((72.637, 24.61))
    assert (tones[525].pr_db, tones[3671].pr_db) == close((45.04, 2.694))


def test_a_car_has_the_audibility_that_ansys_gives(shared):
    pressure, spectra = tone_keys.car()
    decisive = [max(heard, key=lambda each: each.audibility_db) for heard in spectra]
    assert sorted(each.audibility_db for each in spectra[1])[-1] == close(7.948, 0.002)
    assert (len(spectra[1]), decisive[1].line * ISO_SPACING_HZ) == (4, close(16359.85))
    assert (decisive[3].audibility_db, decisive[3].uncertainty_db) == close((7.547, 1.985), 0.002)
    y = 10 ** (np.array([each.audibility_db for each in decisive]) / 10)
    variance = np.square(y * [each.uncertainty_db for each in decisive]).sum()
    assert mean_audibility(y.sum(), variance, 6) == close((9.94, 1.08))
    whole = earful.tonal_audibility(pressure, 44100)
    assert (whole.value, whole.adjustment_db) == (close(10.05), 5)
    assert earful.tonal_audibility(pressure, 44100, high_hz=10_000).frequency_hz < 10_000


def test_the_survey_test_passes_a_tone_from_its_check_value():
    nominal_hz = earful.third_octave(noise(60), RATE).frequency_hz
    noise_power = 100 * 10 ** (np.arange(14, 42) / 10) * (10**0.05 - 10**-0.05)
    for level_db, expected in ((48.3, []), (48.5, [1000])):
        levels_db = 10 * np.log10(noise_power + (nominal_hz == 1000) * 10 ** (level_db / 10))
        assert list(nominal_hz[survey_tones(levels_db)]) == expected
    assert list(nominal_hz[earful.third_octave(noise(60) + tone(250, 60), RATE).tonal]) == [250]


def test_noise_alone_has_no_tone_in_200_trials():
    assert tone_keys.false_tones(200) == (0, 0)


def test_silence_has_no_tone():
    found, heard = earful.tones(np.zeros(3 * RATE), RATE), earful.tonal_audibility(np.zeros(3 * RATE), RATE)
    assert (found.tones, found.prominent, heard.value, heard.adjustment_db) == ([], False, -10, 0)


@given(st.floats(120, 4500), st.sampled_from([11025, 16000, 44100, 51200]), st.floats(1.5, 3))
def test_a_tone_is_found_at_its_frequency_and_level_at_any_rate(frequency_hz, rate, duration_s):
    pressure = noise(45, duration_s, rate) + tone(frequency_hz, 60, duration_s, rate) + 3.0
    found = earful.tones(pressure, rate).most_prominent
    assert (found.frequency_hz, found.level_db, found.prominent) == (close(frequency_hz, 0.6), close(60, 0.3), True)


def test_the_default_row_has_the_most_prominent_tone_of_each_channel(wav, call):
    left = noise(55, 3) + tone(300, 45, 3) + tone(8000, 55, 3)
    path = wav("fan.wav", np.column_stack([left, noise(55, 3, seed=1)]))
    whining, plain = earful.analyze(path, pa_per_unit=1)
    assert (whining["tone_frequency_hz"], whining["tone_prominent"]) == (8000, True)
    assert (plain["tone_frequency_hz"], plain["tone_prominent"], plain["tone_remark"]) == (None, False, None)
    assert "tone_prominent" not in earful.analyze(path, pa_per_unit=1, every=1)[0]
    assert (
        "fan.wav, channel 1: There is a prominent tone at 8,000 Hz" in call("analyze", path, "--pa-per-unit", 1).stdout
    )
    assert [each.channel for each in earful.tones(earful.read(path, pa_per_unit=1)).tones] == [1, 1]


def unsteady_sounds():
    t = np.arange(8 * RATE) / RATE
    yield "sweep", at_level(np.sin(2 * np.pi * (200 * t + 100 * t**2)), 65)
    yield "one beep", tone(2000, 80, 8) * (abs(t - 4) < 0.2)
    yield "one bang", noise(90, 8, seed=3) * np.exp(-abs(t - 4) / 0.03) * (t > 4)


@pytest.mark.parametrize("name", ["sweep", "one beep", "one bang", "short", "very short"])
def test_a_short_or_unsteady_sound_has_empty_cells_and_its_other_metrics(wav, name):
    sounds = {name: sound + noise(45, 8) for name, sound in unsteady_sounds()}
    sounds |= {"short": tone(1000, 60, 0.3), "very short": tone(1000, 60, 0.05)}
    (row,) = earful.analyze(wav("a.wav", sounds[name]), pa_per_unit=1, metrics="tones,audibility,loudness")
    assert [row[f"tone_{cell}"] for cell in ("frequency_hz", "tnr_db", "pr_db", "prominent")] == [None] * 4
    assert row["tone_remark"] == ("too short" if "short" in name else "too unsteady")
    assert (row["audibility_db"] is None, row["error"]) == ("short" in name, None)
    assert row["loudness_n5_sone"] > 1


def test_a_steady_whine_is_named_in_spite_of_a_bang():
    *_, (_, bang) = unsteady_sounds()
    assert earful.tones(bang + noise(45, 8) + tone(1250, 65, 8), RATE).most_prominent.frequency_hz == 1250


def test_a_strong_tone_outside_the_rated_range_gets_its_ratios_and_no_verdict(wav):
    (row,) = earful.analyze(wav("a.wav", noise(50, 2) + tone(14000, 60, 2)), pa_per_unit=1)
    assert (row["tone_frequency_hz"], row["tone_prominent"]) == (14000, None)
    assert row["tone_remark"] == "outside the rated range"


def test_skipped_sound_leaves_no_tone():
    pressure = noise(50, 5)
    pressure[: RATE + RATE // 3] += tone(1000, 90, 4 / 3)
    assert earful.tones(pressure, RATE, skip=1.34).tones == []
    assert earful.tonal_audibility(pressure, RATE, skip=1.34).value == -10


@pytest.mark.parametrize(
    ("function", "duration_s", "options", "words"),
    [
        (earful.tones, 0.05, {}, "too short for a spectrum"),
        (earful.tonal_audibility, 2.9, {}, "needs 3 s"),
        (earful.tonal_audibility, 3, {"low_hz": 900, "high_hz": 800}, "from 900 to 800"),
        (earful.narrowband, 1, {"resolution_hz": 0}, "resolution_hz"),
        (earful.narrowband, 1, {"scaling": "rms"}, "Unknown scaling"),
        (earful.spectrogram, 0.05, {}, "too short"),
    ],
)
def test_what_cannot_be_computed_is_refused_with_its_cause(function, duration_s, options, words):
    with pytest.raises(earful.EarfulError, match=words):
        function(noise(60, duration_s), RATE, **options)


def test_memory_does_not_grow_with_the_length():
    analyzer, block, held = earful.Analyzer(16000, metrics="tones,audibility"), noise(60, 12, 16000), []
    analyzer.push(block)
    tracemalloc.start()
    for _ in range(12):
        analyzer.push(block)
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[-1] < held[1] + 20_000


@pytest.mark.parametrize("resolution_hz", [1, 12.5])
def test_the_spectra_are_those_of_scipy(resolution_hz):
    pressure = np.column_stack([noise(60, 2.3, slope_db=-3) + tone(440.3, 60, 2.3), noise(50, 2.3, seed=1)])
    options = {"fs": RATE, "window": "hann", "nperseg": round(RATE / resolution_hz), "axis": 0}
    options["noverlap"] = options["nperseg"] // 2
    frequency_hz, density = scipy.signal.welch(pressure, **options)
    ours = earful.narrowband(pressure, RATE, resolution_hz=resolution_hz, scaling="density")
    assert ours.frequency_hz == pytest.approx(frequency_hz[1:])
    np.testing.assert_allclose(ours.values[:1500], decibels(density[1:1501]), atol=1e-6)
    _, time, densities = scipy.signal.spectrogram(pressure, **options)
    ours = earful.spectrogram(pressure, RATE, resolution_hz=resolution_hz, scaling="density")
    assert ours.time == pytest.approx(time)
    np.testing.assert_allclose(ours.values[:, :1500], decibels(densities[1:1501]).transpose(2, 0, 1), atol=1e-6)


def test_the_lines_of_a_spectrum_sum_to_the_level():
    pressure = noise(60, 3, slope_db=-3) + tone(100, 60, 3)
    for weighting in "ZA":
        lines_db = earful.narrowband(pressure, RATE, weighting=weighting).values
        level_db = earful.level(pressure, RATE, weighting=weighting).leq
        assert 10 * np.log10(np.sum(10 ** (lines_db / 10))) == close(level_db, 0.15)


@pytest.mark.parametrize("metric", ["narrowband", "spectrogram"])
def test_a_metric_without_columns_asks_for_a_folder_of_series(wav, metric):
    with pytest.raises(earful.EarfulError, match=f"{metric} has no columns.*--series"):
        earful.analyze(wav("a.wav", noise(60, 1)), pa_per_unit=1, metrics=metric)


@pytest.mark.parametrize("function", [earful.narrowband, earful.spectrogram, earful.tones, earful.tonal_audibility])
@pytest.mark.parametrize("scale", [0, 1])
def test_the_results_print_tabulate_and_plot(function, scale):
    from matplotlib.figure import Figure

    pressure = scale * np.column_stack([noise(50, 3, 8000) + tone(1000, 60, 3, 8000), noise(50, 3, 8000)])
    result = function(pressure, 8000)
    assert len(repr(result)) < 140
    assert {"channel", "flags"} < set(result.to_frame())
    assert result.plot(Figure().subplots()).get_xlabel()


@pytest.mark.parametrize("every", [[], ["--every", 1]])
def test_spectra_and_tones_are_written_as_series_files(wav, call, every):
    pressure = np.column_stack([noise(50, 3, 16000) + tone(1250, 60, 3, 16000), np.zeros(48000)])
    path, metrics = wav("a.wav", pressure, 16000), "tones,spectrum,spectrogram,audibility"
    for format in ("csv", "parquet"):
        call(
            "analyze",
            path,
            "--pa-per-unit",
            1,
            "--metrics",
            metrics,
            "--series",
            "s",
            "--series-format",
            format,
            *every,
        )
    for name, count in (("narrowband", 8000), ("spectrum", 25)):
        rows = keys.rows(Path(f"s/a.wav.{name}.csv"))
        assert float(max(rows[:count], key=lambda row: float(row["level_db"] or 0))["frequency_hz"]) == 1250
        assert [(row["channel"], row["level_db"]) for row in rows[count:]] == [("2", "")] * count
    (listed,) = pyarrow.parquet.read_table("s/a.wav.tones.parquet").to_pylist()
    assert (listed["frequency_hz"], listed["prominent"], listed["second_hz"]) == (1250, True, None)
    spectrogram = pyarrow.parquet.read_table("s/a.wav.spectrogram.parquet").to_pylist()
    assert (len(spectrogram), spectrogram[0]["level_1250hz_db"]) == (2 * 59, close(58.24, 0.3))
    assert [row["time_s"] for row in keys.rows(Path("s/a.wav.audibility.csv"))] == ["1.5", "1.5"]
