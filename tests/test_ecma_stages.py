"""Each shortcut of ECMA-418-2 against the plain sum or transform that it stands for."""

import numpy as np
import pytest
import scipy.signal
from hypothesis import given, settings
from hypothesis import strategies as st

import earful
from earful.audio.signals import noise, tone
from earful.metrics.ecma import envelopes, lag_sums, peaks, periodicity, tonal

FS = 48000


@pytest.mark.parametrize("add_up", [lag_sums.sum_directly, lag_sums.sum_by_transforms])
@given(st.integers(0, 1000), st.integers(1, 70), st.integers(0, 255), st.integers(1, 500))
@settings(max_examples=15)
def test_lag_sums_equal_those_of_each_block_alone(add_up, seed, blocks, first_lag, count):
    rng = np.random.default_rng(seed)
    hops = rng.random((2 * (blocks + 3), 256), np.float32)
    first_hops = np.arange(blocks) + np.array([[0], [blocks + 3]])
    first_hops[rng.random(first_hops.shape) < 0.3] = -1
    lags = np.array([[first_lag, first_lag + count], [first_lag, first_lag + (count + 1) // 2]])
    sums = np.zeros((2, blocks, count), np.float32)
    add_up(hops, first_hops, lags, sums)
    for band, block in np.argwhere(first_hops >= 0):
        y = hops[first_hops[band, block] :][:4].ravel().astype(float)
        expected = np.correlate(y, y, "full")[len(y) - 1 :][slice(*lags[band])]
        np.testing.assert_allclose(sums[band, block, : len(expected)], expected, rtol=1e-5)


@pytest.mark.parametrize(("lags", "step"), [(64, 1), (480, 1), (240, 8)])
def test_the_largest_bin_is_that_of_the_standards_long_transform(lags, step):
    rng = np.random.default_rng(lags)
    turns = np.concatenate([[0, np.pi], rng.uniform(0, np.pi, 98)])[:, None]
    values = np.cos(turns * np.arange(lags) + rng.uniform(0, 1, (100, 1))) + rng.normal(0, 0.5, (100, lags))
    zeros = (peaks.row_length(lags) - lags) // 2
    magnitude, frequency_hz = peaks.largest_bins(np.pad(values, [(0, 0), (zeros, zeros)]).astype("f4"), lags, step)
    spectra = abs(np.fft.rfft(values, 16384 // step))
    np.testing.assert_allclose(magnitude, spectra.max(axis=1), rtol=1e-5)
    at_frequency = spectra[np.arange(100), np.round(frequency_hz * 16384 / FS).astype(int)]
    np.testing.assert_allclose(at_frequency, spectra.max(axis=1), rtol=1e-5)


def test_the_two_filters_give_the_hilbert_transform_of_each_block_alone():
    signals = np.random.default_rng(0).normal(size=(2, 30_000)).astype(np.float32)
    bands, starts = np.array([0, 0, 0, 0, 1, 1]), np.array([0, 4096, 4128, 4133, 4133, 12_325])
    real, shared, near = np.empty((3, len(bands), 512), np.float32)
    envelopes._filter_blocks(signals, bands, starts, envelopes._FILTERS, real, shared, near)
    ours = real + 1j * (near + np.fft.irfft(np.fft.rfft(shared) * envelopes._COTANGENT))
    blocks = [signals[band, start : start + 16384].astype(float) for band, start in zip(bands, starts, strict=True)]
    np.testing.assert_allclose(ours, scipy.signal.hilbert(blocks)[:, ::32], atol=2e-6)


@pytest.mark.parametrize(
    "pressure",
    [
        noise(85, 0.6, slope_db=-3) * (np.arange(28_800) % 15_000 > 9000),
        tone(700, 90, 1) * (np.arange(FS) % 20_000 < 7000),
        tone(3000, 110, 0.5),
    ],
    ids=["steep onsets", "tone bursts", "a tone far above the low bands"],
)
def test_low_bands_give_what_they_would_with_every_lag(pressure, monkeypatch):
    ours = earful.ecma.hear(pressure, FS, roughness=False)
    monkeypatch.setattr(tonal, "GROUPS", [group._replace(step=1) for group in periodicity.GROUPS])
    exact = earful.ecma.hear(pressure, FS, roughness=False)
    np.testing.assert_allclose(ours.loudness.specific, exact.loudness.specific, atol=1e-3)
    np.testing.assert_allclose(ours.tonality.specific, exact.tonality.specific, atol=1e-3)
