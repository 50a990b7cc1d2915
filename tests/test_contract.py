"""What every metric in the list promises. A new metric is tested here with no further line."""

import itertools
import json
import re
from functools import cache
from pathlib import Path

import keys
import numpy as np
import pyarrow.parquet
import pytest
from sounds import random_sound
from typer.testing import CliRunner

import earful
from earful.audio.recording import Selection
from earful.audio.signals import noise
from earful.batch import runs
from earful.batch.job import Outcome
from earful.batch.parts import Part
from earful.cli import app
from earful.metrics import catalog
from earful.metrics.interaural import INTERAURAL
from earful.metrics.measurement import Measurement
from earful.stream.intervals import Window
from earful.stream.meter import Form, Framer, Frames, Meter, Source
from earful.stream.metric import Quantity, SeriesMetric

RATE = 44100
STEREO = np.column_stack([random_sound(8, 3.9, 75), random_sound(16, 3.9, 60)])
# A burst that ends before the filters have rung in, which a statistic must count alike wherever it is computed.
STEREO[:4000] += noise(90)[:4000, None]

each_metric = pytest.mark.parametrize("metric", catalog.METRICS, ids=lambda metric: metric.name)

#: The array functions that give a metric's columns, by the name of the metric.
FUNCTIONS = {
    "levels": lambda *sound: {
        "laeq_db": earful.level(*sound).leq,
        "lafmax_db": earful.level(*sound).max,
        "laf90_db": earful.level(*sound).exceeded(90),
        "lcsmax_db": earful.level(*sound, weighting="C", time_weighting="slow").max,
    },
    "loudness": lambda *sound: {"loudness_n5_sone": earful.loudness(*sound).exceeded(5)},
    "sharpness": lambda *sound: {"sharpness_mean_acum": earful.sharpness(*sound).mean},
    "roughness": lambda *sound: {"roughness_max_asper": earful.roughness(*sound).max},
    "fluctuation": lambda *sound: {"fluctuation_f5_vacil": earful.fluctuation_strength(*sound).exceeded(5)},
    "tonality": lambda *sound: {"tonality_k5_tu": earful.tonality(*sound).exceeded(5)},
    "articulation": lambda *sound: {"articulation_index_percent": earful.articulation_index(*sound).value},
    "interaural": lambda *sound: {
        "interaural_coherence": Measurement(*sound, [INTERAURAL]).cell("interaural_coherence")
    },
    "stationary": lambda *sound: {
        "loudness_stationary_sone": earful.stationary_loudness(*sound, skip=0).value,
        "sharpness_stationary_acum": earful.stationary_sharpness(*sound).value,
    },
    "spectrum": lambda *sound: {"lzeq_1000hz_db": earful.third_octave(*sound).values[16]},
    "narrowband": lambda *sound: {},
    "spectrogram": lambda *sound: {},
    "tones": lambda *sound: {
        "tone_tnr_db": [getattr(earful.tones(ear, sound[1]).most_prominent, "tnr_db", None) for ear in sound[0].T]
    },
    "audibility": lambda *sound: {"audibility_db": earful.tonal_audibility(*sound).value},
    "annoyance": lambda *sound: {"annoyance": earful.annoyance(*sound).value},
    "annoyance_di": lambda *sound: {"annoyance_di": earful.annoyance(*sound, model="di").value},
    "annoyance_more": lambda *sound: {"annoyance_more": earful.annoyance(*sound, model="more").value},
    "impulses": lambda *sound: {"impulse_prominence": earful.impulse_prominence(*sound).value},
    "ecma_loudness": lambda *sound: {"ecma_loudness_power_mean_sone_hms": earful.ecma.loudness(*sound).value},
    "ecma_tonality": lambda *sound: {"ecma_tonality_mean_tu_hms": earful.ecma.tonality(*sound).value},
    "ecma_roughness": lambda *sound: {"ecma_roughness_p90_asper_hms": earful.ecma.roughness(*sound).value},
    "mg_loudness": lambda *sound: {
        "mg_binaural_long_term_max_sone": [earful.moore_glasberg.loudness(*sound).value] * 2
    },
    "mg_stationary": lambda *sound: {
        "mg_binaural_stationary_phon": [earful.moore_glasberg.stationary_loudness(*sound).phon] * 2
    },
    "epnl": lambda *sound: {"epnl_db": earful.epnl(*sound).value, "pnltm_db": earful.epnl(*sound).pnltm},
    "epnl_helicopter": lambda *sound: {"epnl_helicopter_db": earful.epnl(*sound, aircraft="helicopter").value},
}


def streamed(metric, pressure, sizes=(1 << 30,), every=None, rate=RATE):
    analyzer = earful.Analyzer(rate, pressure[0].size, every, metrics=metric.name)
    rows, start = [], 0
    for size in itertools.cycle(sizes):
        rows += analyzer.push(pressure[start : start + size])
        if (start := start + size) >= len(pressure):
            return rows + analyzer.finish()


@cache
def in_one_block(metric, every=None):
    return streamed(metric, STEREO, every=every)


def own_columns(metric):
    return metric.columns(catalog.settings_for(metric.name))


@each_metric
def test_the_rows_do_not_depend_on_the_size_of_the_blocks(metric):
    rows = streamed(metric, STEREO, (1, 4099, 0, 30_011, 77), every=0.3)
    keys.assert_rows_close(rows, in_one_block(metric, 0.3), rel=1e-4, abs=1e-9)


@each_metric
def test_the_function_equals_the_row(metric):
    for column, values in FUNCTIONS[metric.name](STEREO, RATE).items():
        assert values == pytest.approx([row[column] for row in in_one_block(metric)], rel=1e-6), column


@each_metric
def test_a_channel_has_the_values_that_it_has_alone(metric):
    names = [column.name for column in own_columns(metric) if not column.two_ears]
    (alone,), beside = streamed(metric, STEREO[:, 1]), in_one_block(metric)[1]
    assert [alone[name] for name in names] == [beside[name] for name in names]


@each_metric
def test_cells_have_the_types_of_their_columns(metric):
    for row in in_one_block(metric) + in_one_block(metric, 0.3):
        for column in own_columns(metric):
            assert row[column.name] is None or type(row[column.name]) is column.kind, column


@each_metric
def test_a_file_in_parts_equals_the_whole(metric, wav):
    """The second part starts late enough not to hear the file's start."""
    part_s = metric.lead_in_s + metric.grid_s + 1
    pieces = [random_sound(seed, 1.3, 40 + seed * 17 % 45) for seed in range(7)]
    path = wav("a.wav", np.resize(np.concatenate(pieces), (part_s + 4) * 16000), 16000)
    has_columns = metric.columns(catalog.settings_for(metric.name))  # One that has none cannot be asked for alone.
    settings = catalog.settings_for(metric.name if has_columns else [metric.name, "levels"], every=1)
    (job,) = runs.plan([path], {"pa_per_unit": 1}, Selection(), settings)
    _, ((first, *_),) = job.split(99, 1, 1)
    second = Part(first.track, Window(part_s, part_s + 1, 1))
    job.conclude(first.track, [job.run_part(first), job.run_part(second)], parts := Outcome())
    whole = job.outcome().rows
    keys.assert_rows_close(parts.rows, [whole[0], whole[part_s]], rel=1e-3, abs=1e-3)


@each_metric
def test_silence_is_flagged_and_has_only_finite_or_empty_cells(metric):
    (row,) = streamed(metric, np.zeros(3 * RATE))
    assert "silent" in row["flags"].split(";")
    json.dumps(row, allow_nan=False)


@each_metric
def test_the_shortest_signal_gives_a_row_and_a_shorter_one_a_reason(metric):
    settings = catalog.settings_for(metric.name)
    meters = [meter for needed in settings.running.values() for meter in needed.meters(settings, Source(48000))]
    shortest = round(48000 * max(meter.shortest_s for meter in meters))
    pressure = noise(60, 1 + shortest / 48000)
    (row,) = streamed(metric, pressure[:shortest], rate=48000)
    json.dumps(row, allow_nan=False)
    with pytest.raises(earful.SignalError, match="too short for"):
        streamed(metric, pressure[: shortest - 1], rate=48000)


@each_metric
def test_the_metric_and_each_of_its_columns_are_documented(metric):
    manual = "".join(page.read_text("utf-8") for page in (Path(__file__).parents[1] / "docs").glob("*.md"))
    names = [metric.name.replace("_", "-"), *(column.name for column in own_columns(metric))]
    # The manual may give a run of columns by its first and last.
    for first, last in re.findall(r"`(\w+)` to `(\w+)`", manual):
        if first in names and last in names:
            del names[names.index(first) : names.index(last)]
    assert [name for name in names if f"`{name}`" not in manual] == []
    assert metric.name.replace("_", "-") in CliRunner().invoke(app, ["metrics"]).stdout


class PeakMeter(Meter):
    title, shortest_s, takes = "peaks", 0.1, Form.RAW

    def __init__(self, sample_rate):
        self._framer = Framer(sample_rate // 10, sample_rate // 10, rate=sample_rate)

    def push(self, samples, last):
        time, frames = self._framer.push(samples)
        return {"trough": Frames(time, frames.min(axis=1))}


class Trough(SeriesMetric):
    name, model = "trough", "the lowest pressure"
    quantity = Quantity(name, "trough", "P", "Pa")

    def meters(self, settings, source):
        return [PeakMeter(source.sample_rate)]


@pytest.fixture
def listed_trough():
    catalog.METRICS.append(Trough())
    yield
    catalog.METRICS.pop()


def test_a_metric_that_is_added_to_the_list_appears_everywhere(wav, listed_trough):
    path = wav("a.wav", np.clip(noise(100, 3), -0.75, 0.5))
    outputs = ["-o", "out.parquet", "--series", "series", "--report", "report.html"]
    done = CliRunner().invoke(app, ["analyze", str(path), "--pa-per-unit", "1", "--metrics", "trough", *outputs])
    assert done.exit_code == 0, done.output
    assert re.search(r"trough.*P5 Pa.*-0\.750", done.stdout, re.DOTALL)
    assert earful.analyze(path, pa_per_unit=1, metrics="trough")[0]["trough_mean_pa"] == -0.75
    assert Measurement(earful.read(path, pa_per_unit=1), None, [Trough()]).cell("trough_p5_pa") == -0.75
    assert pyarrow.parquet.read_table("out.parquet")["trough_max_pa"].to_pylist() == [-0.75]
    assert list(keys.columns("series/a.wav.trough.csv")["trough_pa"]) == [-0.75] * 30
    report = Path("report.html").read_text("utf-8")
    assert all(words in report for words in ("Trough<small>P5 Pa", "<td>-0.750</td>", "the lowest pressure"))
