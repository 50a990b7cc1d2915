"""What the dashboard says, as JSON and in a real browser."""

import csv
import http.server
import io
import math
import re
import socket
import threading
import time
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import httpx
import numpy as np
import pytest
import uvicorn
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families
from services import parsed, until
from starlette.testclient import TestClient

from earful.audio.clock import zone_named
from earful.network import health, views
from earful.network.dashboard import application
from earful.network.database import Database
from earful.network.messages import Status
from earful.network.site import Site
from earful.network.storing import Writer
from earful.support import web
from earful.support.errors import EarfulError

HOSTILE = '<img src=x onerror="document.title=1">'
BERLIN = Site(ZoneInfo("Europe/Berlin"))
expect.set_options(timeout=60_000)


def at(text):
    return int(datetime.fromisoformat(text).timestamp())


def store_levels(database, name, times_s, levels_db, **values):
    """A reading for each time, whose annoyance is its level less 40."""
    first = parsed(name, **values)
    Writer(database).store(
        [
            first._replace(
                sequence=int(t), time_s=float(t), laeq_db=level, annoyance=level - 40, values=[level - 40, level]
            )
            for t, level in zip(times_s, np.broadcast_to(levels_db, len(times_s)).astype(float).tolist(), strict=True)
        ]
    )


def client_of(database, site=BERLIN):
    return TestClient(application(database, None, site)[0], base_url="http://localhost")


@contextmanager
def serving(database, site=BERLIN):
    listening, address = web.listen("127.0.0.1", 0)
    server = uvicorn.Server(uvicorn.Config(application(database, None, site)[0], log_level="error"))
    thread = threading.Thread(target=server.run, args=([listening],), daemon=True)
    thread.start()
    try:
        yield address
    finally:
        server.should_exit = True
        thread.join(60)


@pytest.fixture
def sqlite(stack):
    return stack.enter_context(closing(Database("db")))


def test_the_figures_of_any_period_are_those_of_its_seconds(database):
    start_s, random = at("2024-05-01T17:30Z"), np.random.default_rng(0)
    times_s = start_s + np.delete(np.arange(9000), np.s_[4000:4400])
    levels_db = random.uniform(45, 75, len(times_s))
    for late in (1, 0):
        store_levels(database, "n", times_s[late::2] + 0.25, levels_db[late::2])

    @settings(suppress_health_check=list(HealthCheck))
    @given(st.integers(-4000, 3990), st.integers(4001, 15_000), st.sampled_from(["Europe/Berlin", "Asia/Kathmandu"]))
    def check(since_s, length_s, zone):
        since_s, until_s = start_s + since_s, start_s + since_s + length_s
        inside = (times_s >= since_s) & (times_s < until_s)
        (found,) = views.figures(database, Site(ZoneInfo(zone)), "n", since_s, until_s, 70)
        levels, loud = levels_db[inside], set(times_s[inside & (levels_db > 70)])
        expected = [
            levels.mean() - 40,
            10 * np.log10(np.mean(10 ** (levels / 10))),
            levels.max(),
            len(levels) / length_s,
        ]
        assert [found[key] for key in ("annoyance", "laeq_db", "laeq_max_db", "coverage")] == pytest.approx(
            expected, abs=1e-3
        )
        assert found["events"]["count"] == sum(time_s - 1 not in loud for time_s in loud)
        for event in found["events"]["loudest"][:1]:
            assert round(event["max_db"], 1) == round(levels.max(), 1)
        curves = views.series(database, "n", since_s, until_s)
        assert np.diff(curves["edges_s"]) @ curves["channels"][0]["coverage"] == pytest.approx(len(levels), rel=0.01)

    check()


@pytest.mark.parametrize(("day", "hours"), [("2026-03-28", 23), ("2026-10-24", 25)])
def test_lden_and_the_calendar_follow_the_clock_changes(sqlite, day, hours):
    since_s = int(BERLIN.time_s(f"{day}T07:00"))
    until_s = since_s + 3600 * hours
    times_s = np.arange(since_s, until_s, 60)
    clock_hours = np.array([datetime.fromtimestamp(time_s, BERLIN.zone).hour for time_s in times_s])
    store_levels(
        sqlite, "n", times_s, np.select([(clock_hours >= 23) | (clock_hours < 7), clock_hours >= 19], [55, 62], 65)
    )
    (found,) = views.figures(sqlite, BERLIN, "n", since_s, until_s, None)
    assert [found[f"l{part}_db"] for part in ("day", "evening", "night", "den")] == [65, 62, 55, 65.404]
    assert found["lden_is_estimate"]
    assert views.figures(sqlite, BERLIN, "n", since_s, since_s + 3600, None)[0]["lden_db"] is None
    assert "lden_db" not in views.figures(sqlite, Site(), "n", since_s, until_s, None)[0]
    calendar = views.calendar(sqlite, BERLIN, "n", since_s, until_s)
    assert (len(set(calendar["dates"])), calendar["dates"].count(calendar["dates"][-1])) == (14, hours)


def city(database):
    """A node for each way of being well or not."""
    now_s, writer = time.time(), Writer(database)
    nodes = {
        "stereo": [{"channel": 1, "laeq_db": 81, "annoyance": 50}, {"channel": 2, "laeq_db": 47, "annoyance": 3}],
        "park": [{"laeq_db": 45, "annoyance": 4}],
        HOSTILE: [{"flags": "clipping", "annoyance": 20}],
        "=cmd|x": [{"time_s": now_s + 3 * 3600}],
        "behind": [{"time_s": now_s - 3 * 3600}],
        "wild": [{"laeq_db": 190, "annoyance": 4000, "flags": "implausible"}],
        "dead": [{"laeq_db": 99, "annoyance": 900}],
    }
    for place, (name, channels) in enumerate(nodes.items()):
        fixed = {"time_s": now_s - 2, "latitude": 48.13 + place % 3 / 100, "longitude": 11.55 + place / 100}
        writer.store(
            [parsed(name, n + 10, **fixed | values) for n, values in enumerate(channels)],
            {name: Status(name != "dead")},
        )
    writer.store([parsed("park", 1, now_s - 7200, laeq_db=90)])  # An old reading that comes late.
    writer.note_listening(True)
    return writer


def test_health_tells_the_truth(database, monkeypatch):
    def nodes():
        return {node["node"]: node for node in health.network(database)["nodes"]}

    monkeypatch.setattr(time, "time", lambda: 1.8e9)
    writer = city(database)
    states = {"stereo": "good", "park": "good", HOSTILE: "warning", "=cmd|x": "clock", "behind": "clock"}
    assert {name: node["health"] for name, node in nodes().items()} == states | {"wild": "faulty", "dead": "offline"}
    assert [nodes()[name]["latest"]["laeq_db"] for name in ("stereo", "park")] == [81, 45]
    assert nodes()["=cmd|x"]["reasons"] == ["clock 3 h ahead"]
    scraped = text_string_to_metric_families(client_of(database).get("/metrics").text)
    values = {(s.name, *map(s.labels.get, ("node", "channel"))): s.value for family in scraped for s in family.samples}
    assert {key[1:]: value for key, value in values.items() if key[0] == "earful_laeq_decibels"} == {
        ("stereo", "1"): 81, ("stereo", "2"): 47, ("park", "1"): 45, (HOSTILE, "1"): 60,
    }  # fmt: skip
    assert (values["earful_collector_listening", None, None], values["earful_node_online", "dead", None]) == (1, 0)

    writer.store([parsed("=cmd|x", 11, time.time())])
    assert nodes()["=cmd|x"]["health"] == "good"
    monkeypatch.setattr(time, "time", lambda: 1.8e9 + 200)
    assert {node["health"] for node in nodes().values()} == {"unknown"}
    writer.note_listening(True)
    assert {node["health"] for node in nodes().values()} == {"stale", "offline"}


def test_the_export_is_exactly_the_period(database):
    since_s = at("2026-10-25T00:30Z")
    for name in ("a", "b", "=c"):
        store_levels(database, name, range(since_s - 5, since_s + 15), 60)
    client = client_of(database)

    def exported(query):
        return [
            (row["node"], row["time"]) for row in csv.DictReader(io.StringIO(client.get(f"/readings.csv?{query}").text))
        ]

    expected = [(name, f"2026-10-25T00:30:0{second}.000Z") for name in ("a", "'=c") for second in range(3)]
    assert exported("node=a&node=%3Dc&since=2026-10-25T02:30:00+02:00&until=2026-10-25T00:30:03Z") == expected
    assert (len(exported("")), len(exported("since=2026-10-25")), exported("node=nobody")) == (60, 60, [])
    for query, cause in [("since=2026-10-25T02:30", "clocks change"), ("until=soon", "no time"), ("node=a%00", "name")]:
        refusal = client.get(f"/readings.csv?{query}")
        assert (refusal.status_code, cause in refusal.text) == (400, True)
    assert "--timezone" in client_of(database, Site()).get("/readings.csv?since=2026-10-25").text


def test_the_export_has_the_columns_of_whatever_nodes_measure(sqlite):
    sent = {"tone_frequency_hz": 440.0, "tone_remark": "a remark", "wind_m_per_s": 3.5}
    Writer(sqlite).store([parsed(**sent)])
    (row,) = csv.DictReader(io.StringIO(client_of(sqlite).get("/readings.csv").text))
    assert {name: row[name] for name in sent} == {name: str(value) for name, value in sent.items()}
    assert (row["pair_annoyance"], row["tone_pr_db"], "ecma_audible" in row, "tonality_mean_tu" in row) == (
        "",
        "",
        False,
        False,
    )


@pytest.mark.long
def test_200_cancelled_downloads_leave_no_connection_open(database):
    store_levels(database, "n", range(10**9, 10**9 + 60_000), 60)
    with serving(database) as address:
        for _ in range(200):
            with socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2])), 60) as connection:
                connection.sendall(b"GET /readings.csv HTTP/1.1\r\nHost: localhost\r\n\r\n")
                received = b""
                while b"2001-09-09" not in received:
                    received += connection.recv(4096)
        assert httpx.get(f"{address}/nodes", trust_env=False, timeout=60).status_code == 200
        until(lambda: database._reader.pool.checkedout() == 0)
        assert_nothing_is_held(database)


def assert_nothing_is_held(database):
    if database.is_sqlite:
        with database._writer.connect() as connection:
            assert connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one() == (0, 0, 0)
    else:
        busy = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND client_port > 0"
        until(lambda: database.rows(f"{busy} AND state <> 'idle'") == [(1,)])


def test_a_reader_that_stalls_holds_nothing(database):
    from earful.network import history

    store_levels(database, "n", range(10**9, 10**9 + 9000), 60)
    stalled = [history.readings(database) for _ in range(12)]
    assert [next(reader)["sequence"] for reader in stalled] == [10**9] * 12
    assert_nothing_is_held(database)
    assert sum(1 for _ in stalled[0]) == 8999


def test_beyond_loopback_the_dashboard_needs_its_token(sqlite):
    app, path = application(sqlite, "secret")
    client = TestClient(app, base_url="http://city.example")
    assert [client.get(f"{path}{name}").status_code for name in ("", "nodes", "metrics")] == [200] * 3
    guesses = ("/", "/nodes", "/metrics", "/view/guess/nodes", "/view/guess/readings.csv", "/view/guess/metrics")
    assert {client.get(url).status_code for url in guesses} == {404}
    assert client_of(sqlite).get("/nodes", headers={"Host": "example.org"}).status_code == 403


def test_tiles_come_from_one_fixed_host():
    for tiles in ("https://{s}.example/{z}/{x}/{y}.png", "https://a.example/map", "https://a;b/{z}/{x}/{y}"):
        with pytest.raises(EarfulError, match="--tiles"):
            Site(tiles=tiles)


@pytest.fixture
def visit(browser, sqlite, stack, monkeypatch):
    """Opens the dashboard of the city, in a browser whose own zone is another. Afterwards checks that all was quiet."""
    monkeypatch.setattr(health, "_DEAF_S", math.inf)
    monkeypatch.setattr(health, "_STALE_S", 3600)
    city(sqlite)
    events = []

    def visit(query="", site=BERLIN, **options):
        address = stack.enter_context(serving(sqlite, site))
        page = stack.enter_context(browser.new_context(timezone_id="America/Denver", **options)).new_page()
        allowed = (address, "data:", site.tile_origin() or address)
        page.on("request", lambda request: request.url.startswith(allowed) or events.append(request.url))
        page.on("console", lambda message: "ERR_FAILED" in message.text or events.append(message.text))
        page.on("pageerror", lambda error: events.append(str(error)))
        page.goto(f"{address}/?{query}")
        expect(page.locator("#detail")).to_have_attribute("aria-busy", "false")
        return page

    yield visit
    assert events == []


def test_the_page_lists_sorts_and_overlays_nodes_and_never_shows_old_values_as_current(visit, sqlite):
    page = visit()
    names = page.locator("#nodes tbody button")
    expect(names).to_have_text(["stereo", HOSTILE, "park", "=cmd|x", "behind", "dead", "wild"])
    expect(page.get_by_role("row", name="stereo")).to_contain_text("ch 1: 81.0ch 2: 47.0")
    expect(page.locator("#map-legend")).to_contain_text("Annoyance 450")  # From 4 to 50, without the dead and the wild.
    expect(page.locator(".leaflet-tooltip", has_text="wild")).to_have_text("wild: faulty")
    expect(page.locator(".leaflet-tooltip", has_text="<img")).to_contain_text("20.0, clipping")
    page.get_by_label(f"Compare {HOSTILE}").check()
    cards = page.locator("#figures h3")
    expect(cards).to_have_text(["stereo, ch 1", "stereo, ch 2", HOSTILE])
    expect(page.locator("#figures")).to_contain_text("clipping (1 s)")
    page.get_by_label("Health").select_option("good")
    page.get_by_role("button", name="LAeq, dB").click(click_count=2)
    page.reload()
    expect(names).to_have_text(["park", "stereo"])
    expect(cards).to_have_count(3)
    page.get_by_role("combobox", name="Values").select_option("period")
    page.get_by_label("LAeq from").fill("85")
    expect(names).to_have_text(["park"])  # Its late reading of 90 dB counts in the day.
    steady = [f"steady {n}" for n in range(8)]
    for name in steady:
        store_levels(sqlite, name, range(int(time.time()) - 400, int(time.time()) - 300), 50)
    page.get_by_label("LAeq from").fill("0")
    page.get_by_label("Health").select_option("")
    page.reload()
    expect(names).to_have_text(steady)  # Beside their 100 readings, the others' one or two say nothing of the day.
    assert (page.title(), page.locator("img").count()) == ("Earful network", 0)
    page.goto(page.url.partition("?")[0])
    expect(names).to_have_count(15)
    page.route("**/nodes?*", lambda route: route.abort())
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    expect(page.locator("#nodes")).not_to_contain_text("good")


def test_a_site_s_zone_may_be_an_offset_as_in_other_commands(visit):
    page = visit("", Site(zone_named("-03:30")))
    page.get_by_label("From", exact=True).fill("2026-10-25T01:00")
    page.get_by_label("To", exact=True).fill("2026-10-25T06:00")
    with page.expect_request(re.compile(f"since={at('2026-10-25T04:30Z')}")):
        page.keyboard.press("Enter")
    expect(page.locator("#period-words")).to_have_text(
        "2026-10-25 01:00:00 -03:30 to 2026-10-25 06:00:00 -03:30, UTC-03:30"
    )


def test_a_complaint_is_traced_to_its_second_by_keyboard_and_mouse(visit, sqlite):
    since_s = at("2026-10-24T23:00Z")
    times_s = np.delete(np.arange(since_s, since_s + 5 * 3600), np.s_[3 * 3600 : 3 * 3600 + 110 * 60])
    store_levels(sqlite, "park", times_s, np.where(abs(times_s - at("2026-10-25T01:30Z")) <= 4, 88, 50))
    page = visit("node=park")
    page.get_by_label("From", exact=True).fill("2026-10-25T01:00")
    page.get_by_label("To", exact=True).fill("2026-10-25T06:00")
    page.keyboard.press("Enter")
    expect(page.locator("#period-words")).to_have_text(
        "2026-10-25 01:00:00 +02:00 to 2026-10-25 06:00:00 +01:00, Europe/Berlin"
    )
    expect(page.locator("#calendar .day")).to_have_count(14)
    expect(page.locator("#calendar [title^='2026-10-25 02:00:00']")).to_have_count(2)
    page.locator("#charts .u-over").first.hover(position={"x": 750, "y": 50})
    expect(page.locator("#readout")).to_contain_text("no valid reading")

    page.locator("summary").press("Enter")
    page.get_by_role("button", name="2026-10-25 02:29:56").press("Enter")
    expect(page.locator("#period-words")).to_contain_text("02:28:56 +01:00 to 2026-10-25 02:31:05 +01:00")
    page.reload()
    expect(page.locator("#readout")).to_contain_text("02:31:04 +01:00, for 1 s")
    for key in ("Home", *["Shift+ArrowRight"] * 3):
        page.locator("#charts").press(key)
    expect(page.locator("#readout")).to_contain_text("02:29:56 +01:00, for 1 spark: annoyance 48.0, 88.0 dB")
    with page.expect_download() as download:
        page.get_by_role("link", name="Export as CSV").press("Enter")
    assert len(Path(download.value.path()).read_text().splitlines()) == 1 + 129

    page.locator("#charts .u-over").first.hover(position={"x": 100, "y": 50})
    page.mouse.down()
    page.locator("#charts .u-over").first.hover(position={"x": 400, "y": 50})
    page.mouse.up()
    expect(page.locator("#period-words")).to_contain_text("2026-10-25 02:29:0")
    page.go_back()
    expect(page.locator("#period-words")).to_contain_text("02:28:56")


def test_on_a_dark_phone_a_finger_reads_the_chart_and_tiles_come_from_the_given_server(visit, sqlite, stack):
    asked = []

    class Tiles(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append((self.path, self.headers["Referer"]))
            self.send_response(204)
            self.end_headers()

    server = stack.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Tiles))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    stack.callback(server.shutdown)
    site = Site(BERLIN.zone, tiles=f"http://127.0.0.1:{server.server_port}/{{z}}/{{x}}/{{y}}.png", tiles_credit=HOSTILE)
    store_levels(sqlite, "park", range(at("2026-06-01T10:00Z"), at("2026-06-01T10:10Z")), 55)
    phone = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True, "color_scheme": "dark"}
    page = visit("node=park&since=2026-06-01T10:00:00Z&until=2026-06-01T10:10:00Z", site, **phone)
    page.locator("#charts .u-over").first.tap()
    expect(page.locator("#readout")).to_contain_text(re.compile(r"12:0[45]:.*annoyance 15.0, 55.0 dB"))
    page.locator("#zoom-in").tap()
    expect(page.locator("#period-words")).to_contain_text("2026-06-01 12:03:")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 24, 29)"
    expect(page.locator(".leaflet-control-attribution")).to_have_text(HOSTILE)
    assert {referrer for _, referrer in until(lambda: asked)} == {page.url.partition("?")[0]}
