"""Earful tells how annoying a sound is. `docs/api.md` describes these names."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from earful.errors import CalibrationError, EarfulError, FileError, RangeWarning, SignalError
from earful.version import __version__

if TYPE_CHECKING:
    pass

# NumPy and Numba load with the first of these names that is used, so that `earful --help` need not wait.
_HOMES = {
    "metrics.fluctuation": ["fluctuation_strength"],
    "metrics.loudness": ["loudness", "phon_to_sone", "sone_to_phon"],
    "metrics.roughness": ["roughness"],
    "metrics.sharpness": ["sharpness"],
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"earful.{module}"), name)
    raise AttributeError(f"module 'earful' has no attribute {name!r}")
