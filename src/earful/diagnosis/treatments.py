"""What can be done to a sound, and the sound that comes of it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import numpy.typing as npt
import scipy.fft

from earful.audio.checks import valid_rate, valid_signal
from earful.diagnosis.continuation import continued, margin, without_margins
from earful.metrics.tones.bands import critical_bandwidth
from earful.support.errors import EarfulError
from earful.support.kernels import Array

#: A treatment changes the level by at most so many decibels, down and up.
GAINS_DB = (-120.0, 40.0)
#: The band that is changed for a tone reaches this share of the critical bandwidth to each side.
TONE_HALF_WIDTH = 0.125

# The gain passes an edge of a band within a semitone on each side. A sharper edge would ring audibly.
_EDGE_SHARE = 0.06
_NARROWEST_HZ = 4.0  # The filter is 1 s long, which resolves nothing finer.


class Treatment(ABC):
    """A change to a sound. A new kind is a frozen dataclass that derives from this one."""

    #: Its name in the column `treatment`, and the option of `earful filter` that applies it.
    kind: ClassVar[str]
    gain_db: float

    @staticmethod
    @abstractmethod
    def process(treatments: Sequence[Any], blocks: Iterable[Array], sample_rate: int) -> Iterator[Array]:
        """Apply all treatments that share this function to a stream of (samples, channels) blocks.

        The stream has the margins of `continuation.continued`. The result is as long, and not delayed.
        """

    @abstractmethod
    def cells(self) -> dict[str, float]:
        """The columns that say where in the sound it acts."""

    @abstractmethod
    def arguments(self) -> tuple[float, ...]:
        """The numbers that follow its option."""

    @abstractmethod
    def with_gain(self, gain_db: float) -> Self: ...

    @property
    @abstractmethod
    def subject(self) -> str:
        """What it acts on, in words."""

    @property
    def option(self) -> str:
        return " ".join([f"--{self.kind}", *(f"{number:.10g}" for number in self.arguments())])

    def __str__(self) -> str:
        return f"{self.subject} {'up' if self.gain_db > 0 else 'down'} by {abs(self.gain_db):g} dB"


class SpectralGain(Treatment):
    """A treatment that changes the level between two fixed frequencies."""

    @property
    @abstractmethod
    def edges_hz(self) -> tuple[float, float]: ...

    def cells(self) -> dict[str, float]:
        return dict(zip(("low_hz", "high_hz"), self.edges_hz, strict=True))

    def response_db(self, frequency_hz: Array) -> Array:
        """The gain at each frequency. At an edge it is half of `gain_db`, so that adjacent bands join evenly."""
        low_hz, high_hz = self.edges_hz
        widest_hz = (high_hz - low_hz) / 4

        def passed(edge_hz: float) -> Array | float:
            if not edge_hz:
                return 1.0
            place = np.clip((frequency_hz - edge_hz) / min(_EDGE_SHARE * edge_hz, widest_hz), -1, 1)
            return np.asarray(0.5 + 0.5 * np.sin(np.pi / 2 * place))

        return np.asarray(self.gain_db * (passed(low_hz) - passed(high_hz)))

    @staticmethod
    def process(treatments: Sequence["SpectralGain"], blocks: Iterable[Array], sample_rate: int) -> Iterator[Array]:
        """One filter without phase shift for all of them, which leaves the rest of the sound exactly as it is."""
        for treatment in treatments:
            if treatment.edges_hz[0] >= sample_rate / 2:
                raise EarfulError(f"{treatment.option}: the sound reaches only up to {sample_rate / 2:g} Hz.")
        half = margin(sample_rate)
        frequency_hz = scipy.fft.rfftfreq(2 * half, 1 / sample_rate)
        response = 10 ** (sum(treatment.response_db(frequency_hz) for treatment in treatments) / 20)
        taps = np.roll(scipy.fft.irfft(response), half) * np.hanning(2 * half + 1)[:-1]
        return _convolved(blocks, taps)


@dataclass(frozen=True)
class BandGain(SpectralGain):
    """A treatment that changes the level from `low_hz` to `high_hz` by `gain_db`. A negative gain turns it down.

    Examples
    --------
    >>> print(BandGain(700, 1400, -6))
    700 to 1,400 Hz down by 6 dB
    """

    low_hz: float
    high_hz: float
    gain_db: float
    kind: ClassVar[str] = "band"

    def __post_init__(self) -> None:
        if not 0 <= self.low_hz <= self.high_hz - _NARROWEST_HZ < math.inf:
            raise EarfulError(
                f"{self.option}: a band runs from a lower to a higher frequency in hertz, "
                f"and is at least {_NARROWEST_HZ:g} Hz wide."
            )
        check_gain(self)

    @property
    def edges_hz(self) -> tuple[float, float]:
        return self.low_hz, self.high_hz

    @property
    def subject(self) -> str:
        return f"{self.low_hz:,.10g} to {self.high_hz:,.10g} Hz"

    def arguments(self) -> tuple[float, ...]:
        return self.low_hz, self.high_hz, self.gain_db

    def with_gain(self, gain_db: float) -> "BandGain":
        return BandGain(self.low_hz, self.high_hz, gain_db)


@dataclass(frozen=True)
class ToneGain(SpectralGain):
    """A treatment that changes the level of the tone at `frequency_hz` by `gain_db`.

    It acts on a quarter of a critical band around the tone.

    Examples
    --------
    >>> ToneGain(1250, -20).edges_hz
    (1226.0, 1274.0)
    """

    frequency_hz: float
    gain_db: float
    kind: ClassVar[str] = "tone"

    def __post_init__(self) -> None:
        if not 16 <= self.frequency_hz <= 200_000:
            raise EarfulError(f"{self.option}: a tone has a frequency in hertz, from 16 Hz up.")
        check_gain(self)

    @property
    def edges_hz(self) -> tuple[float, float]:
        reach_hz = float(round(TONE_HALF_WIDTH * critical_bandwidth(self.frequency_hz)))
        return self.frequency_hz - reach_hz, self.frequency_hz + reach_hz

    @property
    def subject(self) -> str:
        return f"the tone at {self.frequency_hz:,.10g} Hz"

    def cells(self) -> dict[str, float]:
        return super().cells() | {"frequency_hz": self.frequency_hz}

    def arguments(self) -> tuple[float, ...]:
        return self.frequency_hz, self.gain_db

    def with_gain(self, gain_db: float) -> "ToneGain":
        return ToneGain(self.frequency_hz, gain_db)


def treat(pressure: npt.ArrayLike, sample_rate: float, treatments: Iterable[Treatment]) -> Array:
    """Filter a sound, to hear or measure it as it would be after some treatments.

    Parameters
    ----------
    pressure : array of shape (samples,) or (samples, channels)
        In pascals. All channels are treated alike.
    sample_rate : float
        In hertz.
    treatments : iterable of BandGain, ToneGain and OrderGain
        Where two overlap, their gains add up.

    Returns
    -------
    array
        Pascals, of the same shape.

    Examples
    --------
    >>> import earful
    >>> whine = earful.signals.tone(1250, 70, 2)
    >>> round(earful.level(treat(whine, 48000, [ToneGain(1250, -20)]), 48000, weighting="Z").leq, 1)
    50.0
    """
    blocks = treated_blocks([valid_signal(pressure)], valid_rate(sample_rate), list(treatments))
    return np.concatenate(list(blocks)).reshape(np.shape(pressure))


def treated_blocks(blocks: Iterable[Array], sample_rate: int, treatments: Sequence[Treatment]) -> Iterator[Array]:
    """Treat a stream of (samples, channels) blocks of any length, in bounded memory."""
    return treat_continued(continued(blocks, sample_rate), sample_rate, treatments)


def treat_continued(blocks: Iterable[Array], sample_rate: int, treatments: Sequence[Treatment]) -> Iterator[Array]:
    """The same for a sound that has its margins already, as when many treatments are tried on it."""
    for process in dict.fromkeys(treatment.process for treatment in treatments):
        blocks = process([treatment for treatment in treatments if treatment.process is process], blocks, sample_rate)
    return without_margins(blocks, sample_rate)


def check_gain(treatment: Treatment) -> None:
    if not GAINS_DB[0] <= treatment.gain_db <= GAINS_DB[1]:
        raise EarfulError(
            f"{treatment.option}: the gain comes last, and lies from {GAINS_DB[0]:g} to {GAINS_DB[1]:+g} dB. "
            "A negative gain turns the sound down."
        )


def _convolved(blocks: Iterable[Array], taps: Array) -> Iterator[Array]:
    """Overlap-add, less the delay of the taps, whose middle is at half their number."""
    delay = to_drop = len(taps) // 2
    size, spectrum = 0, np.empty(0)
    tail: Array | None = None
    for block in blocks:
        if (needed := scipy.fft.next_fast_len(len(block) + len(taps), real=True)) != size:
            size, spectrum = needed, scipy.fft.rfft(taps, needed)
        output = scipy.fft.irfft(scipy.fft.rfft(block.T, size) * spectrum, size).T
        if tail is not None:
            output[: len(tail)] += tail
        tail = output[len(block) : len(block) + len(taps)]
        yield output[min(to_drop, len(block)) : len(block)]
        to_drop = max(0, to_drop - len(block))
    if tail is not None:
        yield tail[to_drop:delay]
