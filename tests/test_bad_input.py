import keys
import numpy as np
import pytest
from sounds import random_sound

import earful
from earful.audio.signals import noise, tone

FS = 48000
FUNCTIONS = [
    earful.loudness,
    earful.sharpness,
    earful.roughness,
    earful.fluctuation_strength,
    earful.tonality,
    earful.annoyance,
    earful.level,
    earful.stationary_loudness,
    earful.third_octave,
    earful.ecma.loudness,
    earful.ecma.tonality,
    earful.ecma.roughness,
]
GOOD = tone(1000, 60, 0.5)


def spoilt(value):
    signal = GOOD.copy()
    signal[777] = value
    return signal


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize(
    ("signal", "sample_rate", "cause"),
    [
        ((GOOD * 32767).astype(np.int16), FS, "integers"),
        (GOOD.astype(complex), FS, "complex"),
        (spoilt(np.nan), FS, "sample 777 of channel 1 is NaN"),
        (spoilt(-np.inf), FS, "infinite"),
        (spoilt(1e30), FS, "calibration"),
        (np.ma.masked_greater(GOOD, 0), FS, "masked"),
        (np.empty(0), FS, "empty"),
        (np.empty((FS, 0)), FS, "empty"),
        (GOOD[:20], FS, "too short"),
        (np.stack([GOOD, GOOD]), FS, r"\(channels, samples\)"),
        (GOOD[None], FS, r"\(channels, samples\)"),
        (GOOD[:, None, None], FS, "shape"),
        *((GOOD, rate, "sample rate") for rate in (0, -FS, 48, 44.1, 1e9, np.nan, np.inf, "48000", None, True)),
    ],
)
def test_unusable_input_gets_an_error_that_names_the_cause(function, signal, sample_rate, cause):
    with pytest.raises(earful.SignalError, match=cause):
        function(signal, sample_rate)


@pytest.mark.parametrize(
    ("function", "shortest_s"),
    [
        (earful.loudness, 0.002),
        (earful.roughness, 0.2),
        (earful.fluctuation_strength, 0.1),
        (earful.tonality, 0.25),
        (earful.annoyance, 0.2),
        (earful.ecma.loudness, 0.304),
        (earful.ecma.roughness, 0.32),
    ],
)
@pytest.mark.parametrize("sample_rate", [8000, 44100, 48000, 51200, 192000])
def test_the_shortest_signal_works_and_one_sample_less_does_not(function, shortest_s, sample_rate):
    signal = noise(60, 0.4, sample_rate)[: int(np.ceil(shortest_s * sample_rate))]
    function(signal, sample_rate)
    with pytest.raises(earful.SignalError, match="too short"):
        function(signal[:-1], sample_rate)


@pytest.mark.parametrize(
    "option", [{"field": "near"}, {"model": "iso"}, {"statistic": "max"}, {"weighting": "a"}, {"skip": -1}]
)
def test_a_wrong_option_is_named(option):
    with pytest.raises(earful.EarfulError, match=next(iter(option))):
        earful.annoyance(GOOD, FS, **option)


@pytest.mark.parametrize("parts", [(np.nan, 1, 0, 0), (1, -1, 0, 0), (1, 1, np.inf, 0), (1, 1, 0, np.nan)])
def test_the_formula_refuses_impossible_parts(parts):
    with pytest.raises(earful.EarfulError, match="finite"):
        earful.annoyance_from(*parts)


@pytest.mark.parametrize("offset", [0.0, 1.0])
def test_silence_gives_zeros(offset):
    result = earful.annoyance(np.full(3 * 44100, offset), 44100, model="more")
    assert result.value == 0
    assert not any(series.values.any() for series in result.series.values())


@pytest.mark.parametrize("duration_s", [0.2, 0.6, 3])
@pytest.mark.parametrize("sample_rate", [16000, 48000])
def test_dc_offset_changes_no_result(duration_s, sample_rate):
    pressure = random_sound(16, duration_s, 45)[:: FS // sample_rate]
    rows = []
    for offset in (0, 1):
        analyzer = earful.Analyzer(sample_rate, metrics="all" if duration_s > 0.25 else "levels,annoyance")
        rows += analyzer.push(pressure + offset) + analyzer.finish()
    keys.assert_rows_close(rows[1:], rows[:1], rel=1e-3, abs=1e-6)


@pytest.mark.parametrize("function", [earful.annoyance, earful.ecma.loudness, earful.ecma.roughness])
def test_a_level_beyond_the_models_is_flagged_and_warned_of(function):
    with pytest.warns(earful.RangeWarning) as warned:
        result = function(tone(1000, 130, 2), FS)
    assert {warning.filename for warning in warned} == {__file__}
    assert result.flags == ("level_out_of_range",)
    assert np.isfinite(result.value)
    assert function(tone(1000, 115, 2), FS).flags == ()


def test_the_range_warning_reaches_a_caller_that_is_in_no_module():
    with pytest.warns(earful.RangeWarning):
        eval("loudness(loud, 48000)", {"loudness": earful.loudness, "loud": tone(1000, 130)})


def test_the_loudest_signal_that_is_accepted_gives_finite_numbers():
    analyzer = earful.Analyzer(FS, 2, metrics="all")
    for row in (
        analyzer.push(np.column_stack([np.sign(noise(60, 2)), np.sign(tone(100, 60, 2))]) * 1e6) + analyzer.finish()
    ):
        assert all(np.isfinite(value) for value in row.values() if isinstance(value, float))
        assert row["flags"] == "level_out_of_range"


def test_a_short_clip_is_flagged_for_fluctuation():
    assert earful.fluctuation_strength(GOOD, FS).flags == earful.annoyance(GOOD, FS).flags == ("short_for_fluctuation",)


@pytest.mark.parametrize(
    "convert", [list, lambda x: x.astype(np.float32), lambda x: x.astype(">f8"), lambda x: np.repeat(x, 2)[::2]]
)
def test_any_float_array_works_and_is_left_alone(convert):
    signal = convert(GOOD)
    before = np.array(signal)
    assert earful.annoyance(signal, FS).value == pytest.approx(earful.annoyance(GOOD, FS).value, rel=1e-4)
    np.testing.assert_array_equal(signal, before)


@pytest.mark.parametrize("text", ["[[1], 2]", "[" * 2000, "9" * 400, "9" * 5000, "{}"], ids=lambda text: text[:9])
def test_an_absurd_setting_is_named(wav, tmp_path, text):
    (tmp_path / "earful.toml").write_text(f"pa_per_unit = {text}")
    with pytest.raises(earful.CalibrationError, match=r"earful\.toml"):
        earful.read(wav("a.wav", GOOD))


def test_an_absurd_number_in_a_table_is_named_with_its_row(tmp_path):
    (tmp_path / "r.csv").write_text("file,mean,sd,n\na,20,1e308,9\nb,45,8,9\n")
    with pytest.raises(earful.FileError, match=r"row 2: sd is 1e\+308"):
        earful.jury.read_ratings("r.csv")
