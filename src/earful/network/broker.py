"""The connection to an MQTT 5 broker. Credentials come from the environment or a file, and are never shown."""

import logging
import os
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from earful.support.errors import EarfulError
from earful.support.extras import need

KEEPALIVE_S = 30
_log = logging.getLogger("earful")


@dataclass(frozen=True)
class Broker:
    host: str
    port: int
    tls: ssl.SSLContext | None = field(repr=False)
    login: tuple[str, str | None] | None = field(repr=False)

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"

    def client(self, name: str, **options: Any) -> Any:
        mqtt = need("paho.mqtt.client", "MQTT", "network")
        client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, name, protocol=mqtt.MQTTv5, **options)
        if self.tls:
            client.tls_set_context(self.tls)
        if self.login:
            client.username_pw_set(*self.login)
        return client


def most_in_flight(properties: Any) -> int:
    """Read from a broker's CONNACK how many unacknowledged messages it takes (MQTT 5, 3.2.2.3.3)."""
    return int(getattr(properties, "ReceiveMaximum", 65535))


class Link:
    """Tells of a connection's state when it changes, and not at every attempt."""

    def __init__(self, broker: Broker) -> None:
        self._broker, self._trouble = broker, ""

    def failed(self, cause: object) -> None:
        if str(cause) != self._trouble:
            _log.warning("No connection to the broker at %s: %s. Trying again.", self._broker, cause)
        self._trouble = str(cause)

    def connected(self) -> None:
        if self._trouble:
            _log.info("Connected to the broker at %s.", self._broker)
        self._trouble = ""


def broker(url: str, ca_file: Path | None = None, credentials: Path | None = None) -> Broker:
    """`mqtts://` verifies the broker's certificate and name, against `ca_file` or the system's authorities."""
    try:
        parts = urlsplit(url)
        port = parts.port or (8883 if parts.scheme == "mqtts" else 1883)
    except ValueError:
        parts = urlsplit("")
    if "@" in url:
        raise EarfulError(
            "Keep credentials out of the address, where others can see them. Use --mqtt-credentials FILE, or "
            "EARFUL_MQTT_USERNAME and EARFUL_MQTT_PASSWORD."
        )
    if parts.scheme not in ("mqtt", "mqtts") or not parts.hostname or (ca_file and parts.scheme == "mqtt"):
        raise EarfulError("The broker's address is mqtt://HOST:PORT or, with TLS and for --mqtt-ca, mqtts://HOST:PORT.")
    user, password = os.environ.get("EARFUL_MQTT_USERNAME"), os.environ.get("EARFUL_MQTT_PASSWORD")
    try:
        tls = ssl.create_default_context(cafile=ca_file) if parts.scheme == "mqtts" else None
        if credentials:
            user, _, password = credentials.read_text("utf-8-sig").rstrip("\r\n").partition(":")
    except (OSError, UnicodeDecodeError) as error:
        raise EarfulError(
            f"Cannot read --mqtt-ca or --mqtt-credentials: {getattr(error, 'strerror', 'not text')}."
        ) from error
    return Broker(parts.hostname, port, tls, (user, password) if user else None)
