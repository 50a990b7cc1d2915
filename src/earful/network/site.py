"""What the dashboard knows of the place: its time zone, the hours of its day, and where map tiles come from."""

import re
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from urllib.parse import urlsplit

from earful.environment.periods import Scheme, scheme
from earful.network import messages
from earful.support.errors import EarfulError


@dataclass(frozen=True)
class Site:
    """Without a `zone`, times are shown in UTC and there is no Lden. Without `tiles`, the map fetches nothing."""

    zone: tzinfo | None = None
    periods: Scheme = field(default_factory=scheme)
    tiles: str | None = None
    tiles_credit: str = ""

    def __post_init__(self) -> None:
        if self.tiles and not (self.tile_origin() and all(f"{{{axis}}}" in self.tiles for axis in "zxy")):
            raise EarfulError("--tiles is an address such as https://tiles.example/{z}/{x}/{y}.png, with a fixed host.")

    def tile_origin(self) -> str | None:
        """Give the scheme, host and port of the tiles, which is all that the page may fetch from."""
        parts = urlsplit(self.tiles or "")
        origin = f"{parts.scheme}://{parts.netloc}"
        return origin if re.fullmatch(r"https?://[A-Za-z0-9.-]+(:\d+)?", origin) else None

    def time_s(self, text: str) -> float:
        """Read a time in ISO 8601, or in seconds since 1970. One without an offset is in the site's zone."""
        if re.fullmatch(r"\d+(\.\d+)?", text) and not re.fullmatch(r"(19|20)\d{6}", text):
            return min(float(text), messages.LAST_TIME_S)
        try:
            # In an address, an unescaped plus arrives as a space.
            moment = datetime.fromisoformat(re.sub(r"(:\d\d(?:\.\d+)?) (\d\d(?::?\d\d)?)$", r"\1+\2", text))
        except ValueError:
            raise EarfulError(f"{text!r} is no time. Write it as 2026-10-25T14:30:00+02:00.") from None
        if moment.tzinfo is None:
            moment = moment.replace(tzinfo=self.zone)
            if self.zone is None or moment.utcoffset() != moment.replace(fold=1).utcoffset():
                cause = "the clocks change then" if self.zone else "the collector has no --timezone"
                raise EarfulError(f"Add Z or an offset such as +02:00 to {text!r}, since {cause}.")
        return min(max(moment.timestamp(), 0), messages.LAST_TIME_S)
