"""The shortcuts around the Fourier transforms give the spectra of plain transforms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earful.hearing.spectra import frame_spectra
from earful.hearing.thinning import thinned, thinning_gain


@given(count=st.integers(1, 5), length=st.integers(1, 200) | st.sampled_from([9600, 44100, 96000]))
def test_frames_of_any_length_have_the_spectra_of_a_plain_transform(count, length):
    frames = np.random.default_rng(length).normal(size=(count, length)).astype(np.float32)
    expected = np.fft.rfft(frames.astype(np.float64))
    np.testing.assert_allclose(frame_spectra(frames), expected, rtol=0, atol=2e-6 * np.sqrt(length))


def low_bins(envelope, bins):
    """The lowest bins of an envelope after thinning, with the droop undone."""
    fewer = thinned(envelope[None].astype(np.float32), 384)[0]
    assert 384 <= len(fewer) < 768
    return np.fft.rfft(fewer)[:bins] / thinning_gain(len(envelope), 384, bins)


@pytest.mark.parametrize("size", [384, 640, 768, 1280, 4096, 6144, 9600])
def test_thinning_keeps_the_amplitude_and_phase_of_every_low_bin(size):
    spectrum = np.exp(2j * np.pi * np.random.default_rng(size).random(129))
    spectrum[0] = 1
    np.testing.assert_allclose(low_bins(np.fft.irfft(spectrum, size), 129), spectrum, rtol=0, atol=1e-5)


@pytest.mark.parametrize("size", [768, 1024, 2560, 9600])
def test_thinning_folds_next_to_nothing_onto_the_rates_that_are_roughest(size):
    """Bin 36 is 180 Hz."""
    for beat in range(129, size // 2):
        amplitudes = abs(low_bins(np.cos(2 * np.pi * beat * np.arange(size) / size), 37)) / (size / 2)
        assert amplitudes.max() < 1e-3, beat
