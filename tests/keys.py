"""Earful beside each answer key. The tests assert on these comparisons, and the validation page shows them."""

import csv
import os
from pathlib import Path

import numpy as np
import pytest
import soundfile

import earful
from earful.audio import signals

SHARED = Path(os.environ.get("EARFUL_DATA", Path(__file__).parents[2] / "shared")).absolute()
ISO, DIN, PEERS = (SHARED / "reference" / name for name in ("iso532-1", "din45692", "peers"))
FS = 48000
RECORDINGS = range(14, 26)
#: The relative and absolute tolerance of each mean, of which the wider holds.
TOLERANCE = {"roughness": (0.015, 0.005), "fluctuation": (0.03, 0.01), "tonality": (0.02, 0.005), "ecma": (0.01, 0.002)}
BINAURAL = [
    *(f"isd/trimmed_CT10{n}.wav" for n in range(1, 5)),
    "araus/fold_0_participant_10001_stimulus_02.flac",
    "araus/fold_1_participant_00056_stimulus_13.flac",
]
SQAT_SIGNALS = [
    *(f"signal{n}" for n in (14, 15, 16, 18, 19, 21, 23, 25)),
    *("tone_1k_60db", "am_1k_70hz_60db", "am_1k_4hz_60db", "fm_1500_4hz_70db", "am_noise_4hz_60db"),
]


def rows(path):
    with path.open(encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def columns(path):
    return np.genfromtxt(path, delimiter=",", names=True)


def share_of_tolerance(metric, ours, theirs):
    relative, absolute = TOLERANCE[metric]
    return abs(ours - theirs) / np.maximum(relative * abs(theirs), absolute)


def iso_signal(number):
    return soundfile.read(ISO / "audio" / f"signal{number:02}.flac")[0] * 2 * np.sqrt(2)


def iso_stationary(number):
    """Our result, the standard's row, and its pattern with limits."""
    if number == 1:
        ours = earful.loudness_from_levels(columns(ISO / "signal01_third_octave_levels.csv")["level_db"])
    else:
        ours = earful.stationary_loudness(iso_signal(number), FS)
    return ours, rows(ISO / "stationary.csv")[number - 1], columns(ISO / "specific" / f"signal{number:02}.csv")


def iso_time_varying(number):
    """The standard's row, and for the total and any specific trace: ours, theirs, and the table with limits."""
    row = rows(ISO / "time_varying.csv")[number - 6]
    ours = earful.loudness(iso_signal(number), FS, field=row["field"])
    total = columns(ISO / "time" / f"signal{number:02}.csv")
    traces = [(ours.values, total["sone"], total)]
    if row["specific_bark"]:
        specific = columns(ISO / "specific_time" / f"signal{number:02}.csv")
        traces.append(
            (ours.specific[:, round(10 * float(row["specific_bark"])) - 1], specific["sone_per_bark"], specific)
        )
    return row, traces


def share_within(values, limits, percent):
    return np.mean((limits[f"lo{percent}"] <= values) & (values <= limits[f"hi{percent}"]))


def din_sharpness():
    for row in rows(DIN / "targets.csv"):
        pressure = np.resize(soundfile.read(DIN / row["input"])[0], 240_000) * 0.63351
        yield row, earful.stationary_sharpness(pressure, FS).value


def stimulus(row, duration_s):
    """A signal from the parameters in a table of the reference data."""
    t = np.arange(round(duration_s * FS)) / FS
    modulation = 2 * np.pi * float(row["mod_hz"]) * t
    if row.get("low_hz"):
        spectrum = np.fft.rfft(np.random.RandomState(1).standard_normal(len(t)))
        frequency = np.fft.rfftfreq(len(t), 1 / FS)
        carrier = np.fft.irfft(spectrum * (frequency >= float(row["low_hz"])) * (frequency <= float(row["high_hz"])))
    else:
        carrier = np.cos(phase := 2 * np.pi * float(row["carrier_hz"]) * t)
    if row.get("deviation_hz"):
        signal = np.sin(phase + float(row["deviation_hz"]) / float(row["mod_hz"]) * np.sin(modulation))
    else:
        signal = (1 + float(row["mod_index"]) * np.cos(modulation)) * carrier
    return signals.at_level(signal, float(row["level_db"]))


def sqat_fluctuation(name):
    """Our frames and SQAT's complete ones."""
    if name.startswith("signal"):
        pressure = iso_signal(int(name[6:]))[:240_000]
    else:
        pressure = stimulus(next(row for row in rows(PEERS / "synthetic_signals.csv") if row["signal"] == name), 4)
    ours = earful.fluctuation_strength(pressure, FS).values
    return ours, np.maximum(0, np.atleast_1d(columns(PEERS / "series" / name / "fluctuation.csv")["sqat"])[: len(ours)])


def metasona(metric, pressure, sample_rate=FS):
    """Our frames and MetaSona's."""
    import metasona

    if metric == "roughness":
        theirs = metasona.roughness_daniel_weber(pressure, sample_rate).roughness_asper
    else:
        theirs = metasona.tonality_aures(pressure, sample_rate).tonality
    return getattr(earful, metric)(pressure, sample_rate).values, theirs


def ecma_signal(name, sample_rate=FS):
    """One of the signals that the specification of ECMA-418-2 names."""
    t = np.arange(5 * sample_rate) / sample_rate
    if name.startswith("iso532"):
        return iso_signal(int(name.split("_")[1]))
    envelope = 0.002 * np.sqrt(2) if name == "tone_1k_40db" else 0.02 / np.sqrt(0.75) * (1 - np.cos(2 * np.pi * 70 * t))
    return envelope * np.sin(2 * np.pi * 1000 * t)


def metasona_ecma(name, longest_s=60):
    """Our single values and MetaSona's, for an ISO recording by its number or a binaural one by its path."""
    import metasona

    pressure, rate = soundfile.read(SHARED / "data/binaural" / name) if name in BINAURAL else (iso_signal(name), FS)
    pressure = pressure[: longest_s * rate]
    ours = earful.ecma.hear(pressure, rate, specific=False)
    tonal, rough = metasona.ecma_tonal_analysis(pressure, rate), metasona.roughness_ecma(pressure, rate)
    pairs = {
        "loudness": (ours.loudness.value, tonal.loudness.mean_loudness_sone),
        "tonality": (ours.tonality.value, tonal.tonality.mean_tonality_tu),
        "roughness": (ours.roughness.value, rough.roughness_90_asper),
    }
    if name in BINAURAL:
        pairs["binaural loudness"] = ours.loudness.binaural.value, tonal.loudness.binaural_mean_loudness_sone
        pairs["binaural roughness"] = ours.roughness.binaural.value, rough.binaural_roughness_90_asper
    return pairs


def assert_rows_close(rows, expected, rel, abs):
    """Numbers within the tolerances, and everything else equal."""
    assert len(rows) == len(expected)
    for place, (row, wanted) in enumerate(zip(rows, expected, strict=True)):
        assert list(row) == list(wanted)
        for key, value in wanted.items():
            close = pytest.approx(value, rel=rel, abs=abs) if isinstance(value, float) else value
            assert row[key] == close, f"{key} of row {place} is {row[key]}, not {value}"
