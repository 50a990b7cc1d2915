"""Writes docs/validation.md and its plots. The argument is the number of random sounds for the plain renderings."""

import sys
from pathlib import Path

import keys
import measures_keys
import numpy as np
import plain
import run_ups
import tone_keys
from sounds import random_sound

import earful
from earful.audio.conditioning import OffsetFilter
from earful.metrics.perceived_noise.event import find_event
from earful.report.plots import BLUE, ORANGE, panels

DOCS = Path(__file__).parents[1] / "docs"


def table(header, rows):
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in [header, ["---"] * len(header), *rows])


def saved(figure, name):
    figure.savefig(DOCS / "images" / f"{name}.png", dpi=90)
    return f"![{name}](images/{name}.png)"


def loudness():
    rows = []
    for number in range(1, 6):
        ours, row, pattern = keys.iso_stationary(number)
        inside = np.mean((pattern["lo"] <= ours.specific) & (ours.specific <= pattern["hi"]))
        rows.append([number, row["description"], f"{float(row['n_sone']):.3f}", f"{ours.value:.3f}", f"{inside:.0%}"])
    yield "## Loudness: ISO 532-1, Annex B"
    yield (
        "For the stationary signals, the total loudness and every point of the specific loudness pattern must lie "
        "within 5 % or 0.1 sone of the standard's value."
    )
    yield table(["Signal", "Sound", "Standard, sone", "Earful", "Pattern within limits"], rows)
    yield (
        "For the time-varying signals, 99 % of the loudness curve must lie within 5 % or 0.1 sone of the standard's "
        "curve, and all of it within twice that. Signals 6 to 13 also have a curve of specific loudness, and the "
        "table gives the worse of the two."
    )
    rows, (figure, grid) = [], panels(5, 4, 8)
    for number, axes in zip(range(6, 26), grid, strict=True):
        row, traces = keys.iso_time_varying(number)
        shares = [f"{min(keys.share_within(ours, limits, p) for ours, _, limits in traces):.2%}" for p in (5, 10)]
        rows.append(
            [number, row["description"], f"{max(abs(ours - theirs).max() for ours, theirs, _ in traces):.4f}", *shares]
        )
        ours, _, limits = traces[0]
        axes.fill_between(limits["time_s"], limits["lo5"], limits["hi5"], color=ORANGE, alpha=0.4, linewidth=0)
        axes.plot(limits["time_s"], ours, color=BLUE, linewidth=0.5)
        axes.set_title(f"Signal {number}", fontsize=9)
    figure.supxlabel("Time in s. Earful in blue, the 5 % limits in orange", fontsize=10)
    figure.supylabel("Loudness in sone", fontsize=10)
    yield table(["Signal", "Sound", "Largest difference", "Within 5 %", "Within 10 %"], rows)
    yield saved(figure, "loudness")


def sharpness():
    results, (figure, both) = list(keys.din_sharpness()), panels(1, 2, 3)
    for kind, axes in zip(("narrowband", "broadband"), both, strict=True):
        hz, low, high, ours = np.array(
            [[r["frequency_hz"], r["lo"], r["hi"], s] for r, s in results if r["kind"] == kind], float
        ).T
        axes.fill_between(hz, low, high, color=ORANGE, alpha=0.4, linewidth=0, label="limits")
        axes.semilogx(hz, ours, ".", color=BLUE, label="Earful")
        axes.set(title=f"{kind.capitalize()} noise", xlabel="Frequency in Hz", ylabel="Sharpness in acum")
        axes.legend(frameon=False)
    passed = sum(float(row["lo"]) <= ours <= float(row["hi"]) for row, ours in results)
    close = sum(abs(ours - float(row["acum"])) <= 0.05 for row, ours in results)
    yield "## Sharpness: DIN 45692"
    yield (
        f"The standard allows 5 % or 0.05 acum, and Earful is within that for {passed} of its {len(results)} sounds. "
        f"It is within 0.05 acum for {close} of them."
    )
    yield saved(figure, "sharpness")


def peers(count):
    def against_plain(function, rendering, duration_s):
        for seed in range(5000, 5000 + count):
            sound = random_sound(seed, duration_s)
            yield function(sound, 48000).values, rendering(OffsetFilter(48000).push(sound, last=True))

    recordings = [keys.iso_signal(number) for number in keys.RECORDINGS]
    comparisons = [
        ("roughness", "MetaSona 0.2.2", "ISO recordings", (keys.metasona("roughness", r) for r in recordings)),
        ("fluctuation", "SQAT", "recordings, tones and noise", map(keys.sqat_fluctuation, keys.SQAT_SIGNALS)),
        ("tonality", "MetaSona 0.2.2", "ISO recordings", (keys.metasona("tonality", r) for r in recordings)),
        ("roughness", "tests/plain.py", "random, 20 to 110 dB", against_plain(earful.roughness, plain.roughness, 0.5)),
        (
            "fluctuation",
            "tests/plain.py",
            "random, 20 to 110 dB",
            against_plain(earful.fluctuation_strength, plain.fluctuation_strength, 2),
        ),
    ]
    rows, (figure, grid) = [], panels(2, 3, 5.4)
    for (metric, key, sounds, pairs), axes in zip(comparisons, grid, strict=False):
        means = np.array([(ours.mean(), theirs.mean()) for ours, theirs in pairs])
        shares = [keys.share_of_tolerance(metric, *pair) for pair in means]
        relative, absolute = keys.TOLERANCE[metric]
        rows.append(
            [
                metric,
                key,
                f"{len(means)} {sounds}",
                f"{100 * relative:g} % or {absolute}",
                f"{np.median(shares):.0%}",
                f"{max(shares):.0%}",
            ]
        )
        span = np.geomspace(1e-3, 1.3 * means.max())
        allowed = np.maximum(relative * span, absolute)
        axes.fill_between(span, -allowed, allowed, color=ORANGE, alpha=0.3, linewidth=0)
        axes.semilogx(np.maximum(means[:, 1], 1e-3), means[:, 0] - means[:, 1], ".", color=BLUE)
        axes.set(xlabel=f"Mean {metric} by {key.split()[0]}", ylabel="Earful's difference")
    grid[-1].set_visible(False)
    yield "## Roughness, fluctuation strength and tonality"
    yield (
        "No standard covers these models, so Earful is compared with other programs, and with the literal "
        "implementations in `tests/plain.py`, which follow the equations at the full sample rate."
    )
    yield (
        "The table compares each sound's mean value. Its last two columns give the difference as a share of the "
        "tolerance, so anything under 100 % passes."
    )
    yield table(["Metric", "Compared with", "Sounds", "Tolerance", "Median difference", "Largest"], rows)
    yield saved(figure, "peers")


def tones():
    def listed(values):
        return ", ".join(f"{value:.2f}" for value in values)

    yield "## Tones"
    yield "The standards' texts were not available, so these checks are no certificate of conformance."
    yield (
        "The first table is for sines in white noise of 20 dB per hertz. For an ideal spectrum of such a sound, the "
        "tone-to-noise ratio (TNR), the prominence ratio (PR) and the audibility can be calculated by hand, and "
        "Earful must give them within 0.01 dB. The last two columns are for 30 s of the actual signal. All values are "
        "in dB."
    )
    rows = []
    for sines, ideal, _, peer in tone_keys.SINES:
        name = " + ".join(f"{frequency_hz} ({level_db})" for frequency_hz, level_db in sines)
        of_signal = tone_keys.of_signal(tone_keys.signal(sines))
        rows.append([name, listed(ideal), listed(tone_keys.of_ideal(sines)), listed(of_signal[:2]), listed(peer)])
    yield table(
        [
            "Hz (dB)",
            "Ideal TNR, PR, audibility",
            "Earful, ideal spectrum",
            "Earful, signal",
            "phonometry 3.3.0, signal",
        ],
        rows,
    )

    (_, example), flute, (_, spectra) = tone_keys.worked_example(), tone_keys.flute(), tone_keys.car()
    first, third = (max(spectra[index], key=lambda each: each.audibility_db) for index in (1, 3))
    iso = [example.level_db, tone_keys.decibels(example.masking_pa2), example.audibility_db, example.uncertainty_db]
    rows = [
        [
            "ISO/PAS 20065, annex E",
            "137.3 Hz: level, masking, audibility, uncertainty",
            "67.96, 64.98, 4.99, 2.79",
            iso,
        ],
        ["Ansys Sound, flute", "261 Hz: level, PR", "71.12, 38.80", [flute[261].level_db, flute[261].pr_db]],
        ["Ansys Sound, flute", "PR at 525 and 3671 Hz", "44.87, 2.69", [flute[525].pr_db, flute[3671].pr_db]],
        ["Ansys Sound, flute", "TNR at 261 and 1836 Hz", "38.04, 32.67", [flute[261].tnr_db, flute[1836].tnr_db]],
        ["Ansys Sound, car", "Audibility of two spectra", "7.95, 7.55", [first.audibility_db, third.audibility_db]],
    ]
    yield table(["Reference", "Quantity", "Its values", "Earful"], [[*row[:3], listed(row[3])] for row in rows])
    by_ratios, by_audibility = tone_keys.false_tones(200)
    yield (
        "Ansys Sound counts a wider band as part of a tone, which changes a large TNR. Its data are from "
        "ansys/pyansys-sound (MIT)."
    )
    yield (
        "Noise must not be taken for a tone. Of 200 seeded noises of many colours, lengths and sample rates, "
        f"{by_ratios} have a tone by ECMA-418-1. Of the 80 that last 3 s or more, {by_audibility} get an adjustment by "
        "ISO/TS 20065."
    )


def ecma():
    steady, rough = (earful.ecma.hear(keys.ecma_signal(name), 48000) for name in ("tone_1k_40db", "am70_1k_60db"))
    yield "## ECMA-418-2"
    yield (
        "**This shows agreement with another program, and is no certificate of conformance.** The standard's text was "
        "not available. Its only numerical targets are its calibration signals, which must give 1 within 0.25 %. In "
        f"Earful they give {steady.loudness.value:.5f} sone_HMS, {steady.tonality.value:.5f} tu_HMS and "
        f"{rough.roughness.value:.5f} asper_HMS."
    )
    yield (
        "Each cell has Earful's single value and then MetaSona 0.2.2's, which must agree within 1 % or 0.002. For a "
        "binaural recording, the table shows the loudness and roughness of both ears together and the left ear's "
        "tonality, and the last column is the worst of all its values. The ARAUS recordings are at 44.1 kHz, and the "
        "two programs resample them differently."
    )
    rows = []
    for name in [*keys.RECORDINGS, *keys.BINAURAL]:
        pairs = keys.metasona_ecma(name)
        shown = [pairs.get(f"binaural {metric}", pairs[metric]) for metric in ("loudness", "tonality", "roughness")]
        cells = [", ".join(f"{np.ravel(value)[0]:.4f}" for value in pair) for pair in shown]
        share = max(np.max(keys.share_of_tolerance("ecma", *pair)) for pair in pairs.values())
        rows.append([name if name in keys.BINAURAL else f"ISO signal {name}", *cells, f"{share:.1%}"])
    yield table(["Recording", "sone_HMS", "tu_HMS", "asper_HMS", "Share of the tolerance used"], rows)
    yield (
        "The binaural recordings are from the International Soundscape Database (Mitchell et al.) and ARAUS (Ooi et "
        "al.). The tests make this comparison on the first 2 s of the ISO recordings and on two binaural ones. They "
        "also compare every frame and band with the literal implementation in `tests/plain_ecma.py`."
    )


def moore_glasberg():
    yield "## Moore-Glasberg loudness: ISO 532-2 and ISO 532-3"
    yield (
        "**The standards' texts were not available, so this is no proof of conformance.** The examples of their "
        "annexes are taken from the tests of the program phonometry. The reference is a literal implementation of the "
        "equations, which reproduces each example to its last printed digit. Earful must be within 0.1 % of the "
        "reference for ISO 532-2, and within 0.5 % for ISO 532-3."
    )
    rows = []
    for part in (2, 3):
        cases = list(measures_keys.annex(part))
        errors = [abs(result.value / float(row["spec_sone"]) - 1) for row, result in cases]
        phon = [abs(result.phon - float(row["annex_phon"])) for row, result in cases if row["annex_phon"]]
        rows.append([f"ISO 532-{part}", len(cases), f"{max(errors):.3%}", f"{max(phon):.2f} phon"])
    yield table(["Annex of", "Cases", "Largest difference from the reference", "From the printed level"], rows)
    rows = []
    for name, (short_term, long_term, field) in measures_keys.MAXIMA.items():
        result, errors = measures_keys.time_varying(name)
        maxima = [f"{result.short_term.max:.4f}, {short_term:.4f}", f"{result.value:.4f}, {long_term:.4f}"]
        rows.append([name, field, *maxima, f"{max(errors):.2%}"])
    yield "The next table is for ISO 532-3. Each cell has Earful's maximum in sone, and then the reference's."
    yield table(
        ["Signal", "Field", "Short-term", "Long-term", "Largest difference of the curves, relative to the peak"], rows
    )
    cars = measures_keys.STEADY_CARS
    furthest = max(abs(np.divide(measures_keys.steady_car(name), sone) - 1).max() for name, sone in cars.items())
    yield (
        f"The ISO 532-2 loudness of the two car recordings is within {furthest:.3%} of the reference, for each ear "
        "alone and for both together. The standards' own sound files were not available. One further quoted example "
        "is not reproduced: it gives 69.3 phon for a file of 250 Hz at 80 dB. The reference gives 72.8 phon for such "
        "a tone, and phonometry does not meet the example either."
    )


def aircraft():
    example, flown = measures_keys.FLYOVER_PNLT_DB, measures_keys.aircraft()
    rows = [
        [
            "Tone correction of the turbofan in ICAO Doc 9501, table 3-7",
            2.0,
            earful.epnl_from_levels(measures_keys.TURBOFAN_DB).tone_correction[0],
        ],
        ["EPNL of its table 4-4", 92.619, find_event(example, 0 * example, measures_keys.FLYOVER_DURATIONS_S).epnl_db],
        ["EPNL of a recorded aircraft", 90.00, flown.value],
        ["Its PNLTM", 91.90, flown.pnltm],
        ["Its highest PNL", 88.64, flown.pnl.max()],
    ]
    yield "## EPNL"
    yield (
        "Each value must be within 0.1 dB of its reference. For the recorded aircraft, the reference is a literal "
        "implementation of the rules with the same third-octave filters. Steeper filters would raise its EPNL by 0.5 "
        "dB. Earful was not checked against the text of Annex 16, or against a certified measurement."
    )
    yield table(["Value", "Reference, dB", "Earful"], [[name, f"{key:.2f}", f"{ours:.2f}"] for name, key, ours in rows])


def rotation():
    speeds = {"a channel of speed": earful.speed_from_rpm(run_ups.RPM, run_ups.RATE)}
    speeds["a table"] = earful.speed_from_rpm([1000, 6000], time_s=[0, 10])
    for name, make in run_ups.TACHOMETERS.items():
        signal, per_revolution, _ = make()
        speeds[name] = earful.speed_from_pulses(signal, run_ups.RATE, per_revolution)
    errors = {name: run_ups.errors(speed) for name, speed in speeds.items()}
    yield "## Orders"
    yield (
        "The first check is a generated run-up from 1,000 to 6,000 rpm in 10 s, with the orders 1, 2, 4.5, 10.3 and "
        "30 at 40 to 70 dB. Every order's level in every frame must be within 0.05 dB, whatever the source of the "
        "speed."
    )
    rows = [[name, f"{rpm:.3f}", f"{level_db:.3f}"] for name, (rpm, level_db) in errors.items()]
    yield table(["Speed from", "Largest error of speed, rpm", "Largest error of level, dB"], rows)
    yield (
        "The second check is a car's run-up from the tests of Ansys Sound (Synopsys and Ansys). With the same frames "
        "and order width, Earful must be within 1 dB of their values. The cause of the differences is not known."
    )
    rows = [
        [f"{rpm:,.0f}", order, f"{theirs:.2f}", f"{ours:.2f}", f"{ours - theirs:+.2f}"]
        for rpm, _, order, theirs, ours in run_ups.against_ansys()
    ]
    yield table(["rpm", "Order", "Ansys, dB", "Earful", "Difference"], rows)
    yield (
        "These were not available, and so were not checked: pulses from a real tachometer, a real run-down, and a "
        "real UFF, TDMS or HEAD file with a speed channel."
    )


def environment():
    yield "## Exposure, peak and impulses"
    yield (
        "The reference values are from phonometry 3.3.0, on real recordings in which a sample value of 1 is taken as "
        "1 Pa. The tests also compare Lden, Ldn, CNEL, events, intermittency and the rating level with worked "
        "examples, within 0.001."
    )
    folder, rows = keys.SHARED / "data/fullband", []
    (aircraft,) = earful.analyze(folder / "Aircraft.flac", pa_per_unit=1, metrics="levels")
    for label, column, key in [("LAE, dB", "lae_db", 87.85), ("LCpeak, dB", "lcpeak_db", 93.76)]:
        rows.append(["Aircraft", label, f"{aircraft[column]:.2f}", key])
    for name, key in [("1-21934-A", 11.496), ("1-30226-A", 10.276), ("Aircraft", 6.512), ("HVAC_test", 3.795)]:
        found = earful.impulse_prominence(earful.read(folder / f"{name}.flac", pa_per_unit=1))
        rows.append([name, "Impulse prominence", f"{found.value:.3f}", key])
    yield table(["Recording", "Quantity", "Earful", "Reference"], rows)


if __name__ == "__main__":
    parts = [
        "# Validation",
        "This page shows how closely each metric agrees with its standard or, where that has no test signals, with "
        "other programs. `scripts/validate` writes it from the reference data in `EARFUL_DATA`, and the tests check "
        "the same limits.",
        "The test signals and target values of ISO 532-1:2017 and DIN 45692:2009 are those distributed by MoSQITo "
        "(Green Forge Coop) and SQAT (Felix Greco, Merino-Martínez, Osses and Lotinga). They were not checked "
        "against the printed standards.",
        *loudness(),
        *sharpness(),
        *peers(int(sys.argv[1]) if len(sys.argv) > 1 else 180),
        *tones(),
        *ecma(),
        *moore_glasberg(),
        *aircraft(),
        *rotation(),
        *environment(),
    ]
    (DOCS / "validation.md").write_text("\n\n".join(parts) + "\n", "utf-8")
