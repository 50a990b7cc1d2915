"""`earful collect`."""

import os
import secrets
import signal
import threading
import time
from typing import TYPE_CHECKING, Annotated

from typer import Option

from earful.cli import options
from earful.support.extras import need

if TYPE_CHECKING:
    from earful.network.database import Database

_UPGRADE_FIRST_S = 30


def collect(
    mqtt: Annotated[str, Option("--mqtt", metavar="URL", help="The broker: mqtt://HOST:PORT, or mqtts:// for TLS.")],
    db: Annotated[
        str, Option(metavar="URL", envvar="EARFUL_DB", help="A SQLite file, or postgresql://USER@HOST/NAME.")
    ] = "earful.sqlite",
    keep: Annotated[
        str | None, Option(metavar="AGE", help="Keep only minutes of readings that are older than this, such as 30d.")
    ] = None,
    timezone: Annotated[
        str | None, Option(metavar="ZONE", help="The site's time zone, such as Europe/Berlin. Lden needs it.")
    ] = None,
    hours: Annotated[str, Option(metavar="LIST", help="The hours at which day, evening and night start.")] = "7,19,23",
    tiles: Annotated[
        str | None, Option(metavar="URL", help="The map's tiles, as https://HOST/{z}/{x}/{y}.png. By default none.")
    ] = None,
    tiles_credit: Annotated[str, Option(metavar="TEXT", help="The credit that the tiles' licence asks for.")] = "",
    port: options.Port = 8080,
    host: options.Host = "127.0.0.1",
    mqtt_ca: options.MqttCa = None,
    mqtt_credentials: options.MqttCredentials = None,
) -> None:
    """Store the readings of many monitors, and serve a dashboard.

    \b
    Example:
      earful collect --mqtt mqtt://broker:1883 --timezone Europe/Berlin
    """
    for module in ("fastapi", "uvicorn", "sqlalchemy", "psycopg", "msgspec", "prometheus_client"):
        need(module, "The collector", "collector")
    from earful.audio.clock import zone_named
    from earful.cli.terminal import ProgressBar
    from earful.environment.periods import scheme
    from earful.network import dashboard, housekeeping, thinning
    from earful.network.broker import broker
    from earful.network.collector import Collector
    from earful.network.database import Database
    from earful.network.site import Site
    from earful.support import web

    to = broker(mqtt, mqtt_ca, mqtt_credentials)
    keep_s = None if keep is None else thinning.age_s(keep)
    site = Site(zone_named(timezone or None), scheme("lden", hours), tiles, tiles_credit)
    socket, address = web.listen(host, port)
    database, stopping = Database(db), threading.Event()
    _begin_upgrade(database)
    token = None if web.is_loopback(host) else os.environ.get("EARFUL_DASHBOARD_TOKEN") or secrets.token_urlsafe(24)
    application, path = dashboard.application(database, token, site)
    threading.Thread(target=web.serve, args=(application, socket), daemon=True).start()
    print(
        f"Dashboard: {address}{'/view/YOUR_TOKEN/' if token and os.environ.get('EARFUL_DASHBOARD_TOKEN') else path}",
        flush=True,
    )
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: stopping.set())
    with ProgressBar(resumable=False, activity="Upgrading the database") as bar:
        threading.Thread(target=housekeeping.run, args=(database, keep_s, stopping, bar.show), daemon=True).start()
        Collector(to, database).run(stopping)


def _begin_upgrade(database: "Database") -> None:
    """Upgrade a small database before anything else. A large one must not keep the nodes waiting for hours."""
    from earful.cli.terminal import ProgressBar, say
    from earful.network import upgrade

    if not database.about()["upgrading"]:
        return
    say("Upgrading the database to format 2. If this is stopped, the next start goes on with it.")
    began = time.monotonic()
    with ProgressBar(resumable=True, activity="Upgrading the database") as bar:
        for done, total in upgrade.steps(database):
            bar.show(done, total)
            if time.monotonic() - began > _UPGRADE_FIRST_S:
                say(f"{total - done:,} readings are left. They are upgraded while the collector runs.")
                return
    say("The database is upgraded.")
