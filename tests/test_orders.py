import csv
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import run_ups
from run_ups import ANGLE, LEVELS_DB, RATE, RPM, TIME, pulses, sound
from test_cluster import cluster
from typer.testing import CliRunner

import earful
from earful.audio.signals import noise, tone
from earful.cli import app
from earful.diagnosis.treatments import treated_blocks
from earful.rotation import orders as order_levels

SPEED = earful.speed_from_rpm([1000, 6000], time_s=[0, 10])
TACHO = ["--pa-per-unit", "1", "--tacho-channel", "2", "--pulses-per-rev", "2"]


def follow(pressure, **options):
    return earful.orders(pressure, RATE, **{"speed": SPEED, **options})


def command(*arguments, status=0):
    done = CliRunner().invoke(app, list(map(str, arguments)))
    assert done.exit_code == status, (done.output, done.exception)
    return done


def table(path):
    return list(csv.DictReader(Path(path).read_text("utf-8").splitlines()))


@pytest.fixture
def up_and_down(wav):
    """Order 4 has 70 dB on the way up and 60 dB on the way down. Channel 2 has two pulses a revolution."""
    time = TIME[: 6 * RATE]
    angle = (3000 - 2000 * abs(time - 3) / 3).cumsum() / RATE / 60
    pressure = (
        sound({4: 70}, angle) * np.interp(time, [2.98, 3.02], [1, 10**-0.5]) + sound({9: 50}, angle) + noise(35, 6)
    )
    return wav("run.wav", np.column_stack([pressure, 0.5 * pulses(2, angle)]))


def test_the_generated_run_up_has_the_frames_and_the_spectrum_of_the_specification():
    found = follow(sound())
    assert list(found.orders) == list(LEVELS_DB)
    assert abs(found.levels_db - list(LEVELS_DB.values())).max() < 0.01
    assert (len(found.time), *found.time[[0, -1]]) == pytest.approx((142, 0.433, 9.886), abs=1e-3)
    assert found.rpm[[0, -1]] == pytest.approx([1216.55, 5943.06], abs=0.01)
    total_db = 10 * np.log10((10 ** (found.spectrum_db / 10)).sum())
    assert [*found.spectrum_db[31:33], total_db] == pytest.approx([62.22, 68.24, 70.58], abs=0.01)
    assert follow(sound(), orders=3).levels_db.max() < -50


def test_a_speed_that_is_half_a_per_cent_too_high_costs_order_30_its_level():
    errors_db = follow(sound(), speed=SPEED.moved(ratio=1.005), orders=list(LEVELS_DB)).levels_db - [
        *LEVELS_DB.values()
    ]
    assert errors_db.mean(axis=0) == pytest.approx([0, 0, 0, 0, -2.3], abs=0.05)


@pytest.mark.parametrize("pressure", [sound({100.3: 80}), tone(3500, 80, 10), tone(5000, 80, 10)], ids=range(3))
def test_nothing_above_the_highest_order_folds_into_the_spectrum(pressure):
    assert follow(pressure, orders=np.arange(0.25, 32, 0.25)).levels_db.max() < 25


def test_a_high_order_has_its_level_and_none_beyond_the_sample_rate():
    found = follow(sound({180: 60}), orders=[180, 400])
    assert abs(found.levels_db[:, 0] - 60).max() < 0.05
    assert not np.isnan(found.levels_db[found.rpm < 2700, 1]).any()
    assert np.isnan(found.levels_db[found.rpm > 2880, 1]).all()
    assert found.rows()[-1]["level_db"] is None


def test_a_fixed_tone_peaks_where_it_crosses_an_order_and_is_no_order_itself():
    found = follow(tone(200, 60, 10), orders=4, maps=True)
    assert (found.levels_db.max(), found.rpm[found.levels_db.argmax()]) == pytest.approx((59.98, 2987), abs=0.5, rel=0)
    assert found.levels_db.max() == pytest.approx(59.98, abs=0.01)
    (maps,) = found.maps
    rows = maps.by_frequency[:, :, 0].argmax(axis=1)
    assert rows * maps.highest_hz / maps.by_frequency.shape[1] == pytest.approx(200, abs=10)
    assert maps.by_frequency.max() == pytest.approx(60, abs=0.1)
    assert found.flags == ("no_orders",)


def test_white_noise_has_the_level_of_its_density_and_no_order():
    pressure = np.random.default_rng(1).normal(0, 2e-4 * (RATE / 2) ** 0.5, len(TIME))
    found = follow(pressure, orders=range(1, 32))
    density = (10 ** (found.levels_db / 10)).mean(axis=1) / (5 * found.rpm / 60 / 16)
    assert 10 * np.log10(density.mean()) == pytest.approx(20, abs=0.2)
    assert follow(pressure).peaks == follow(pressure[:RATE]).peaks == follow(0 * pressure).rows() == []


def test_a_weighting_applies_at_each_frequency_and_channels_stay_apart():
    found = follow(np.column_stack([tone(100, 70, 2), tone(1000, 50, 2)]), speed=3000, weighting="A")
    assert [(row["channel"], row["direction"], row["rpm"], row["order"]) for row in found.rows()][::3] == [
        (1, "steady", 3000, 2),
        (2, "steady", 3000, 20),
    ]
    assert np.diag(found.levels_db[0]) == pytest.approx([70 - 19.14, 50], abs=0.02)
    assert (len(found.to_frame()), found.plot().get_xlabel()) == (4, "Time in s")


def test_a_long_sound_is_read_again_for_its_strongest_orders(monkeypatch):
    kept = follow(sound())
    monkeypatch.setattr(order_levels, "_KEPT_VALUES", 20_000)
    monkeypatch.setattr(order_levels, "_BLOCK", 7001)
    assert follow(sound()).rows() == kept.rows()


@pytest.mark.parametrize(
    ("options", "reason"),
    [({"orders": 0.1}, "lies outside"), ({"revolutions": 1000}, "only 583"), ({"orders": -2}, "above 0")],
)
def test_orders_that_cannot_be_resolved_are_refused(options, reason):
    with pytest.raises(earful.EarfulError, match=reason):
        follow(sound(), **options)


def test_the_real_run_up_has_the_levels_of_the_specification_and_of_ansys(shared):
    recording, speed = run_ups.real()
    found = earful.orders(recording, speed=speed, orders=[2, 4])
    assert (len(found.rpm), *found.rpm[[0, -1]], found.flags) == (
        264,
        pytest.approx(1004.8, abs=0.1),
        pytest.approx(4809.4, abs=0.1),
        (),
    )
    levels_db = [row["level_db"] for row in found.rows() if row["rpm"] in (1500, 2000, 3000, 4000, 4500)]
    assert levels_db == pytest.approx([64.38, 55.3, 59.59, 58.99, 60.52, 50.26, 66.17, 53.69, 55.42, 59.98], abs=0.02)
    for their_rpm, our_rpm, _, theirs, ours in run_ups.against_ansys():
        assert (our_rpm, ours) == pytest.approx((their_rpm, theirs), abs=1)


def test_the_command_gives_each_order_up_and_down_and_a_report_with_both_maps(up_and_down, opened):
    for _ in range(2):  # It replaces its own outputs.
        done = command("orders", up_and_down, *TACHO, "-o", "orders.csv", "--report", "orders.html")
    levels = {
        (row["direction"], row["order"]): float(row["level_db"])
        for row in table("orders.csv")
        if row["rpm"] == "2000.0"
    }
    assert levels == pytest.approx(
        {("up", "4.0"): 70, ("down", "4.0"): 60, ("up", "9.0"): 50, ("down", "9.0"): 50}, abs=0.2
    )
    assert {(row["channel"], row["flags"]) for row in table("orders.csv")} == {("1", "")}
    assert re.search(r"Speed from channel 2, at 2 pulses per revolution: 1,0\d\d to 2,9\d\d rpm", done.stdout)
    assert "Calibration: pa-per-unit, 1 Pa per unit, for run.wav." in done.stdout
    text = opened(Path("orders.html").absolute()).inner_text("body")
    assert (text.count("Order map: order"), text.count("Frequency map: Hz")) == (2, 2)


def test_a_part_of_a_file_keeps_the_speed_of_its_time(up_and_down):
    command("orders", up_and_down, *TACHO, "--start", 3.5, "--orders", 4, "-o", "orders.csv")
    speed = earful.read_speed(up_and_down, tacho_channel=2, pulses_per_rev=2)
    found = earful.orders(earful.read(up_and_down, channels=[1], start=3.5, pa_per_unit=1), speed=speed, orders=4)
    assert [float(row["level_db"]) for row in table("orders.csv")] == pytest.approx([60] * len(found.rows()), abs=0.1)
    assert {(row["direction"], round(row["level_db"])) for row in found.rows()} == {("down", 60)}


def test_flags_of_the_sound_and_the_speed_reach_every_row_and_a_bad_file_stops_no_other(wav):
    lost = np.where((ANGLE > 300) & (ANGLE % 1 < 0.5), -1, pulses(2))
    wav("runs/a.wav", np.column_stack([(20 * sound()).clip(-1, 1), lost]), subtype="PCM_16")
    wav("runs/b.wav", np.column_stack([noise(60), noise(60, seed=1)]))
    done = command("orders", "runs", *TACHO, "-o", "orders.csv", status=1)
    *rows, failed = table("orders.csv")
    assert {row["flags"] for row in rows} == {"clipping;doubtful_speed"}
    assert "no regular pulses" in failed["error"]
    assert "doubtful_speed" in done.stdout
    options = {"pa_per_unit": 1, "tacho_channel": 2, "pulses_per_rev": 2, "metrics": "levels", "every_rpm": 1000}
    assert all("doubtful_speed" in row["flags"] for row in earful.analyze("runs/a.wav", **options))
    command("analyze", "runs/a.wav", *TACHO, "--every-rpm", 1000, "--report", "bins.html")
    assert "The record of speed has a fault" in Path("bins.html").read_text("utf-8")


def test_a_bin_holds_the_mean_of_its_time(wav):
    """The mean square rises with the time, so that of the bin at 3000 rpm is 4."""
    path = wav("a.wav", np.column_stack([np.sqrt(2 * TIME) * np.sin(2000 * np.pi * TIME), RPM / 8000]))
    rows = earful.analyze(path, pa_per_unit=1, rpm_channel=2, rpm_per_unit=8000, every_rpm=50, metrics="levels")
    assert [row["rpm"] for row in rows] == list(range(1000, 6001, 50))
    assert {(row["channel"], row["run"], row["direction"], row["flags"]) for row in rows} == {(1, 1, "up", "")}
    assert (4e-10 * 10 ** (rows[40]["lzeq_db"] / 10), rows[40]["measured_s"]) == pytest.approx((4, 0.1), abs=0.005)
    assert sum(row["measured_s"] for row in rows) == pytest.approx(10, abs=0.01)


def test_a_bin_that_is_visited_again_and_a_time_without_speed_count_rightly(wav):
    Path("speed.csv").write_text("time_s,rpm\n1,1000\n2,2060\n3,1940\n4,3000\n")
    path = wav("a.wav", tone(1000, 60, 5) * np.where((TIME[: 5 * RATE] < 0.99) | (TIME[: 5 * RATE] > 4.01), 30, 1))
    rows = earful.analyze(path, pa_per_unit=1, rpm_table="speed.csv", every_rpm=100, metrics="levels")
    assert {round(row["laeq_db"]) for row in rows} == {60}
    assert (rows[10]["rpm"], rows[10]["measured_s"]) == pytest.approx((2000, 100 / 120 + 2 * 100 / 1060), abs=0.015)
    assert "unknown or under 60 rpm for 2 s of 5 s" in rows[0]["note"]


@pytest.mark.long
def test_a_cluster_gives_the_orders_and_the_bins_of_this_machine(up_and_down, tmp_path):
    options = {"orders": TACHO, "analyze": [*TACHO, "--every-rpm", 500, "--metrics", "moore-glasberg,epnl"]}
    with cluster(tmp_path, 1) as (client, _):
        for name, own in options.items():
            command(name, up_and_down, *own, "-o", f"{name}.csv")
            command(name, up_and_down, *own, "-o", f"{name}-there.csv", "--scheduler", client.scheduler.address)
            assert table(f"{name}-there.csv") == table(f"{name}.csv") != []


def test_every_metric_comes_against_speed_with_the_runs_apart(up_and_down, opened):
    command("analyze", up_and_down, *TACHO, "--every-rpm", 500, "-o", "bins.csv", "--report", "bins.html")
    rows = table("bins.csv")
    assert [(row["direction"], float(row["rpm"])) for row in rows] == [
        *(("up", rpm) for rpm in range(1000, 3001, 500)),
        *(("down", rpm) for rpm in range(3000, 999, -500)),
    ]
    assert float(rows[2]["lzeq_db"]) - float(rows[7]["lzeq_db"]) == pytest.approx(9.6, abs=0.1)
    assert float(rows[2]["annoyance"]) > float(rows[7]["annoyance"]) > 0
    assert {(row["annoyance_statistic"], row["pair_annoyance"]) for row in rows} == {("mean", "")}
    assert "Speed in rpm, channel 1" in opened(Path("bins.html").absolute()).inner_text("body")


@pytest.mark.parametrize(
    ("options", "reason"),
    [({"rpm": 900}, "goes with --every-rpm"), ({"rpm": 900, "every_rpm": 50, "every": 1}, "cannot be combined")],
)
def test_a_speed_is_never_passed_over_in_silence(wav, options, reason):
    with pytest.raises(earful.EarfulError, match=reason):
        earful.analyze(wav("a.wav", noise(60)), pa_per_unit=1, **options)


@pytest.mark.parametrize("gain_db", [-30, 6])
def test_an_order_changes_by_its_gain_in_every_frame_and_its_neighbours_stay(gain_db):
    levels_db = {1: 60, 4: 70, 4.5: 50, 30: 40}
    treated = earful.treat(sound(levels_db), RATE, [earful.OrderGain(4, gain_db, SPEED)])
    errors_db = follow(treated, orders=list(levels_db)).levels_db - [60, 70 + gain_db, 50, 40]
    assert abs(errors_db[1:]).max() < 0.05
    assert abs(errors_db[0]).max() < 0.5  # The sound before the start is only predicted.


def test_an_order_is_treated_alike_in_blocks_and_not_where_the_speed_is_unknown():
    cut = [earful.OrderGain(2, -40, SPEED.within([(2, 4), (7, 10)]))]
    pressure = np.column_stack([sound({2: 70}), sound({2: 60})])
    whole = earful.treat(pressure, RATE, cut)
    blocks = np.concatenate(list(treated_blocks(np.array_split(pressure, 97), RATE, cut)))
    assert abs(blocks - whole).max() < 1e-9
    assert (whole[:RATE] == pressure[:RATE]).all()
    assert (whole[5 * RATE : 6 * RATE] == pressure[5 * RATE : 6 * RATE]).all()
    assert abs(whole[3 * RATE : 7 * RATE // 2]).max() < 0.011 * abs(pressure).max()


def test_advice_names_the_order_and_its_command_writes_what_was_promised(wav):
    angle = ANGLE[: 2 * RATE] * 3
    path = wav("a.wav", np.column_stack([sound({24: 68}, angle) + noise(55, 2), np.sin(4 * np.pi * angle) / 2]))
    done = command("advise", path, *TACHO, "-o", "advice.csv")
    best = table("advice.csv")[0]
    assert (best["treatment"], best["order"]) == ("order", "24.0")
    command(*shlex.split(done.stdout.splitlines()[-1])[1:])
    (row,) = earful.analyze("a-treated.wav")
    assert row["annoyance"] == pytest.approx(float(best["annoyance"]), rel=1e-3)
    assert row["annoyance"] < 0.8 * float(best["before"])


@pytest.mark.long
def test_the_examples_of_the_manual_run(wav):
    angle = ANGLE[: 3 * RATE]
    wav("runup.wav", np.column_stack([sound(angle=angle) + noise(40, 3), pulses(60, angle) / 2]))
    page = (Path(__file__).parents[1] / "docs/rotation.md").read_text("utf-8")
    for line in re.findall(r"^earful (.*)", page, re.MULTILINE):
        command(*line.split())
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {"earful": earful})
    assert all(Path(name).stat().st_size for name in ("orders.csv", "orders.html", "bins.csv", "without-2.wav"))
