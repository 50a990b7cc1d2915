"""What travels over MQTT. `docs/network.md` describes it for other programs."""

import json
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, NamedTuple

from earful.support.errors import EarfulError

FORMAT = 1
MOST_BYTES = 1 << 14
#: The topics below a node's name. The node publishes the first two, and collectors answer on the third.
READINGS, STATUS, STORED = "reading", "status", "stored"
#: Nodes of 0.2.0 learn here whether a collector is online, and below it what has been stored.
COLLECTOR = "earful-collector"
#: Collectors find each other here. No node's name has a slash, so this is no node's topic.
PEERS = f"{COLLECTOR}/all/peers"
#: Readings with these flags are stored, and left out of every average.
UNAVERAGED = frozenset({"settling", "implausible", "silent", "stuck", "dead_microphone", "no_sound"})
#: Times lie between 1970 and this, which is in the year 2242.
LAST_TIME_S = 2**33
#: Counts and sequence numbers stay below this, so that they fit a database's integers.
MOST_COUNT = 2**62
#: No number of a reading reaches this, so that each fits single precision.
MOST_VALUE = 1e30

_LONGEST_NAME = 64


def topic(node: str, kind: str) -> str:
    return f"earful/{node}/{kind}"


def valid_name(name: str) -> str:
    if not 0 < len(name) <= _LONGEST_NAME or not name.isprintable() or set(name) & set("/+#"):
        raise EarfulError(f"A node's name has 1 to {_LONGEST_NAME} printable characters, none of / + #; not {name!r}.")
    return name


def valid_position(latitude: Any, longitude: Any) -> tuple[float, float]:
    are_numbers = type(latitude) in (int, float) and type(longitude) in (int, float)
    if not (are_numbers and abs(latitude) <= 90 and abs(longitude) <= 180):
        raise EarfulError("A position is a latitude and a longitude in degrees.")
    return float(latitude), float(longitude)


def utc(time_s: float) -> str:
    return datetime.fromtimestamp(time_s, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def encode(message: dict[str, Any]) -> str:
    return json.dumps(message, separators=(",", ":"), allow_nan=False)


def decode(payload: bytes, parse: Callable[[bytes], Any] = json.loads) -> dict[str, Any]:
    """Parse a message. Raise ValueError for anything but a small JSON object of this format."""
    if len(payload) > MOST_BYTES:
        raise ValueError("too large")
    try:
        message = parse(payload)
    except RecursionError as error:
        raise ValueError("nested too deeply") from error
    if not isinstance(message, dict) or message.get("format") != FORMAT:
        raise ValueError("another format")
    return message


class Status(NamedTuple):
    """What a node says of itself. `own_topic` is whether it listens for confirmations below its own name."""

    online: bool
    dropped: int = 0
    own_topic: bool = False


def status(payload: bytes) -> Status:
    """Parse a node's status. Raise ValueError if the payload is none."""
    message = decode(payload)
    if not isinstance(message.get("online"), bool) or not 0 <= number(message.get("dropped", 0)) < MOST_COUNT:
        raise ValueError("not a status")
    return Status(message["online"], int(message.get("dropped", 0)), message.get("listens") == STORED)


def plausible(laeq_db: float, annoyance: float) -> bool:
    """Whether a working, calibrated microphone outdoors or in a room could have given this."""
    return 0 <= laeq_db <= 140 and 0 <= annoyance <= 5000


def averaged(flags: str, laeq_db: float | None, annoyance: float | None) -> bool:
    """Tell whether a reading counts in sums and means."""
    if laeq_db is None or annoyance is None or not plausible(laeq_db, annoyance):
        return False
    return not flags or UNAVERAGED.isdisjoint(flags.split(";"))


def number(value: Any) -> float:
    """Check a value from a message. Raise ValueError unless it is a number of ordinary size."""
    if type(value) not in (int, float) or not abs(value) < MOST_VALUE:
        raise ValueError("not a number")
    return float(value)
