"""A trained network on ONNX Runtime. What it cannot be trusted with is computed exactly."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from earful.audio.checks import valid_block
from earful.audio.scale import PathName
from earful.metrics.annoyance import annoyance, formula
from earful.support import onnx_file
from earful.support.errors import SignalError
from earful.support.kernels import Array, kernel
from earful.surrogate import frontend
from earful.surrogate.dataset import SEGMENT_RATE_HZ

KIND, FORMAT = "surrogate model", 1
SHIPPED = Path(__file__).with_name("annoyance.onnx")

_BATCH = 256
# Loudness above 7 kHz, where recordings to learn from are scarce, may be this share of the whole.
_TREBLE_BANDS, _MOST_TREBLE = frontend.CENTRE_HZ > 7000, 0.25
_MOST_RUMBLE = 30  # The lowest band's power over the next one's. More may be infrasound, which leaks into the bands.
_LEVEL_MARGIN_DB = 5
# The error that the network expects may be this share of its estimate. It is mostly quiet sounds that exceed it.
_MOST_RELATIVE_ERROR = 0.05
_SILENT_POWER = 1e-3  # −30 dB
_POWER, _SPREAD = frontend.POWER, frontend.SPREAD


@dataclass(frozen=True, eq=False)
class Prediction:
    """Arrays of shape (n,). `exact` marks the segments that were computed and not estimated.

    The paper's network estimates annoyance alone; its parts are None.
    """

    annoyance: Array
    loudness: Array | None
    sharpness: Array | None
    roughness: Array | None
    fluctuation_strength: Array | None
    exact: Array
    model: str
    statistic: str = "mean"
    unit: str = "PA"


class Surrogate:
    """`description` says how the network was trained. Use `load` to get one."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._session, self.description = onnx_file.load(path, KIND, FORMAT)
        self.network: str = self.description["network"]
        low_db, high_db = self.description["levels_db"]
        self._powers = 10 ** ((low_db - _LEVEL_MARGIN_DB) / 10), 10 ** ((high_db + _LEVEL_MARGIN_DB) / 10)

    def predict(self, segments: npt.ArrayLike, *, fall_back: bool = True) -> Prediction:
        """Zwicker annoyance from means, of (n, 16000) pascals at 16 kHz, each second taken on its own.

        A segment that is unlike the training set is computed exactly, unless `fall_back` is off.
        """
        given = np.asanyarray(segments)
        if given.ndim not in (1, 2) or given.shape[-1] != SEGMENT_RATE_HZ:
            raise SignalError(f"The segments have shape {given.shape}; give (n, 16000), a second each at 16 kHz.")
        pressure = valid_block(given.reshape(-1)).reshape(-1, SEGMENT_RATE_HZ)
        batches = [pressure[first : first + _BATCH] for first in range(0, max(len(pressure), 1), _BATCH)]
        if self.network == "paper":
            values = np.concatenate([self._run(batch.astype(np.float32))[:, 0] for batch in batches])
            values = np.where(np.ptp(pressure, axis=1) > 0, np.maximum(values, 0), 0)
            return Prediction(values, None, None, None, None, np.zeros(len(values), bool), self.network)
        estimates = [self.estimate(frontend.segment_features(batch, SEGMENT_RATE_HZ), False) for batch in batches]
        parts, exact = estimates[0] if len(estimates) == 1 else map(np.concatenate, zip(*estimates, strict=True))
        exact &= fall_back
        for index in exact.nonzero()[0]:
            result = annoyance(pressure[index], SEGMENT_RATE_HZ, statistic="mean")
            parts[index] = result.loudness, result.sharpness, result.roughness, result.fluctuation_strength
        n, s, r, f = parts.T
        return Prediction(formula(n, s, r, f), n, s, r, f, exact, self.network)

    def estimate(self, features: Array, continuous: bool) -> tuple[Array, Array]:
        """The (n, 4) parts for (n, features, bands), and which of them are not to be trusted."""
        output = self._run(with_mode(features, continuous))
        doubted = np.empty(len(output), np.bool_)
        _judge(
            features.astype(np.float32, copy=False),
            _TREBLE_BANDS,
            *self._powers,
            self.description["most_doubt"],
            output,
            doubted,
        )
        estimated = formula(*output[:, :4].T)
        expected_error = output[:, 4] * error_unit(estimated)
        doubted |= (estimated > 0) & (expected_error > _MOST_RELATIVE_ERROR * estimated)
        return output[:, :4], doubted

    def _run(self, inputs: Array) -> Array:
        if not len(inputs):
            return np.empty((0, 5))
        return np.asarray(self._session.run(None, {"input": inputs})[0], np.float64)


@kernel
def _judge(
    features: Array,
    treble: Array,
    least_power: float,
    most_power: float,
    most_doubt: float,
    output: Array,
    doubted: Array,
) -> None:
    """Zeroes the parts of what is inaudible, and marks what lies outside the training. NumPy would cost more."""
    for n in range(len(features)):
        power = total = bright = 0.0
        for band, is_treble in enumerate(treble):
            loudness = features[n, _SPREAD, band]
            power, total, bright = power + features[n, _POWER, band], total + loudness, bright + is_treble * loudness
        trusted = least_power <= power <= most_power and bright <= _MOST_TREBLE * total and output[n, 4] <= most_doubt
        trusted &= features[n, _POWER, 0] <= max(_MOST_RUMBLE * features[n, _POWER, 1], power / 20)
        doubted[n] = power > _SILENT_POWER and not trusted
        if total == 0:
            output[n, :4] = 0


def error_unit(annoyance: Any) -> Any:
    """Give the unit in which the network states its expected error, for an array or a tensor of annoyances."""
    return 0.4 + 0.015 * annoyance


def with_mode(features: Array, continuous: Any) -> Array:
    """The band network's input: the features, and a last row that tells continuous analysis from a lone segment."""
    inputs = np.empty((len(features), frontend.FEATURES + 1, frontend.BANDS), np.float32)
    inputs[:, :-1], inputs[:, -1] = features, continuous
    return inputs


def load(path: PathName | None = None) -> Surrogate:
    """Load a network that estimates the annoyance of single seconds.

    Parameters
    ----------
    path : path, optional
        A file made by `earful surrogate train`. By default the network that comes with Earful.

    Returns
    -------
    Surrogate

    Examples
    --------
    >>> segment = noise(60, 1, 16000, slope_db=-3)
    >>> earful.surrogate.load().predict(segment).annoyance.shape
    (1,)
    """
    return _shipped() if path is None else Surrogate(Path(path))


@lru_cache(maxsize=1)
def _shipped() -> Surrogate:
    return Surrogate(SHIPPED)
