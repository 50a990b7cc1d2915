"""Units of pressure, time and rotation, as instruments spell them."""

import math
import re
import unicodedata
from functools import lru_cache

SECONDS_PER = {"ms": 1e-3, "msec": 1e-3, "us": 1e-6, "µs": 1e-6, "μs": 1e-6}

_POUND_FORCE_N, _KILOGRAM_FORCE_N = 4.4482216152605, 9.80665
_INCH_M, _FOOT_M = 0.0254, 0.3048
ATMOSPHERE_PA = 101_325.0
_MERCURY_PA_PER_M, _WATER_PA_PER_M = 133_322.387415, 9_806.65  # The conventional values, as in NIST SP 811.

_PREFIXES = {"": 1.0, "n": 1e-9, "μ": 1e-6, "u": 1e-6, "m": 1e-3, "c": 1e-2, "d": 0.1, "da": 10.0, "h": 1e2, "k": 1e3}
_PREFIXES |= {"nano": 1e-9, "micro": 1e-6, "milli": 1e-3, "hecto": 1e2, "kilo": 1e3, "mega": 1e6, "g": 1e9}
_PRESSURES_PA = {
    **dict.fromkeys(("pa", "pascal", "pascals"), 1.0),
    **dict.fromkeys(("bar", "bars"), 1e5),
    **dict.fromkeys(("psi", "psia", "psig", "psid"), _POUND_FORCE_N / _INCH_M**2),
    "ksi": 1000 * _POUND_FORCE_N / _INCH_M**2,
    "psf": _POUND_FORCE_N / _FOOT_M**2,
    "atm": ATMOSPHERE_PA,
    "torr": ATMOSPHERE_PA / 760,
    "barye": 0.1,
    "mhg": _MERCURY_PA_PER_M,
    "inhg": _MERCURY_PA_PER_M * _INCH_M,
    "mh2o": _WATER_PA_PER_M,
    "inh2o": _WATER_PA_PER_M * _INCH_M,
}
_FORCES_N = {"n": 1.0, "dyn": 1e-5, "dyne": 1e-5, "dynes": 1e-5, "kgf": _KILOGRAM_FORCE_N, "pdl": 0.138254954376}
_FORCES_N |= dict.fromkeys(("lb", "lbf"), _POUND_FORCE_N)
_LENGTHS_M = {"m": 1.0, "cm": 1e-2, "mm": 1e-3, "in": _INCH_M, "ft": _FOOT_M}
_FORCE_PER_AREA = re.compile(r"(\w+?)(?:/([a-z]+)2|[*·.]?(mm|cm|m|in|ft)[-−]2)")

# These are keyed by their words, so that "U/min", "u_min" and "[U/min]" are one.
_ROTATIONS_RPM = {
    **dict.fromkeys(("rpm", "tr min", "u min", "r min", "rev min", "1 min", "min 1", "upm"), 1.0),
    **dict.fromkeys(("rps", "r s", "rev s", "tr s", "u s"), 60.0),
    "rad s": 60 / (2 * math.pi),
}
_RATES_RPM = {"hz": 60.0, "1 s": 60.0, "s 1": 60.0, "deg s": 60 / 360}  # Much besides a shaft is measured in these.


def rpm_per(unit: str) -> float | None:
    """Return the rpm in one of `unit`, or None if a shaft's speed cannot be stated in it."""
    return (_ROTATIONS_RPM | _RATES_RPM).get(_words(unit))


def is_rotation(unit: str) -> bool:
    """Tell whether a unit by itself shows that a channel holds the speed of a shaft."""
    return _words(unit) in _ROTATIONS_RPM


def _words(unit: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", unit).casefold()))


@lru_cache(maxsize=64)  # Each channel of each file asks several times.
def pascals_per(unit: str) -> float | None:
    """Return the pascals in one of `unit`, or None if it is no unit of pressure or may be two different ones."""
    plain = _plain(unit)
    if plain == "MPa":
        return 1e6
    if may_be_milli_or_mega(unit):
        return None
    if quotient := _FORCE_PER_AREA.fullmatch(plain.casefold()):
        newtons = 1e6 if plain.startswith("MN") else _with_prefix(quotient[1], _FORCES_N)
        metres = _LENGTHS_M.get(quotient[2] or quotient[3])
        return newtons / metres**2 if newtons and metres else None
    return _with_prefix(plain.casefold(), _PRESSURES_PA)


def may_be_milli_or_mega(unit: str) -> bool:
    """Tell whether the letter case that would separate mPa from MPa has been lost."""
    return _plain(unit) in ("MPA", "mpa", "Mpa")


def _plain(unit: str) -> str:
    """Drop spaces, brackets and signs of powers, and write ² as 2 and the micro sign as the Greek letter."""
    return re.sub(r"[\s\[\]()^]|\*\*", "", unicodedata.normalize("NFKC", unit))


def _with_prefix(unit: str, known: dict[str, float]) -> float | None:
    for prefix, factor in _PREFIXES.items():
        if unit.startswith(prefix) and unit.removeprefix(prefix) in known:
            return factor * known[unit.removeprefix(prefix)]
    return None
