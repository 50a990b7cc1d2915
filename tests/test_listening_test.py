import itertools
import json
import shutil
import sqlite3
from collections import Counter

import httpx
import keys
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from listening import Server, crowd, value_for
from playwright.sync_api import expect
from sounds import random_sound

import earful
from earful.audio.recording import Selection
from earful.audio.signals import noise
from earful.jury import design
from earful.jury.drafting import write_study
from earful.jury.playback import Playback
from earful.jury.store import Store
from earful.jury.study import read_study
from earful.rating.files import study_sources

# Gives the page a device of the wanted rate, and lets the test hear what it plays.
DEVICE = """
const Real = AudioContext, connect = AudioNode.prototype.connect, start = AudioBufferSourceNode.prototype.start;
window.AudioContext = class extends Real { constructor() { super({ sampleRate: RATE }); window.device = this; } };
AudioNode.prototype.connect = function (to) {
  if (window.tap && to === device.destination) connect.call(this, tap);
  return connect.call(this, to);
};
AudioBufferSourceNode.prototype.start = function (when) {
  const power = [0, 1].map((ear) => this.buffer.getChannelData(ear).reduce((sum, x) => sum + x * x, 0));
  (window.powers ??= []).push(power);
  start.call(this, when);
};
window.record = async () => {
  const code = `registerProcessor("tap", class extends AudioWorkletProcessor {
    process([ears]) { this.port.postMessage(ears.map((ear) => [...ear])); return true; } })`;
  await device.audioWorklet.addModule(URL.createObjectURL(new Blob([code], { type: "text/javascript" })));
  window.tap = new AudioWorkletNode(device, "tap");
  window.heard = [];
  tap.port.onmessage = ({ data }) => {
    if (data.length === 2) heard.push(data);
    // The device's own seconds since a sound began, which a busy machine cannot distort.
    if (window.since || data[0]?.some((x) => x)) window.since += 128 / RATE;
  };
};
"""


@pytest.fixture
def serve():
    servers = []
    yield lambda *arguments: servers.append(Server(*arguments)) or servers[-1]
    for server in servers:
        server.kill()


@pytest.fixture
def new_page(browser):
    contexts = []

    def new_page(address, rate=48000, **options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.add_init_script(DEVICE.replace("RATE", str(rate)))
        page.on("pageerror", lambda error: pytest.fail(str(error)))
        page.goto(address)
        return page

    yield new_page
    for context in contexts:
        context.close()


@pytest.fixture
def study(wav, tmp_path):
    def study(method="icben", count=4, repeats=1, clip_s=0.25):
        for n in range(count):
            wav(f"sounds/secret-{n}.wav", np.column_stack([noise(50 + 5 * n, 2, seed=n), noise(45 + 5 * n, 2, seed=9)]))
        return write_study(
            [tmp_path / "sounds"], tmp_path / "study.toml", {"pa_per_unit": 2}, Selection(), method, clip_s, repeats
        ).path

    return study


def heard(page, heading):
    """Waits until the trial may be answered, and gives each sound's power per ear."""
    expect(page.get_by_role("heading", level=1)).to_contain_text(heading)
    expect(page.locator("fieldset:visible input").first).to_be_enabled()
    return np.array(page.evaluate("powers.splice(0)"))


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def go_on(page, section):
    expect(page.locator(section)).to_be_visible()
    press(page, "Enter")


def begin(page, answer=lambda page, powers: press(page, "1")):
    """Consent, instructions, headphone check and practice, by keyboard alone."""
    go_on(page, "#consent")
    go_on(page, "#instructions")
    for step in (1, 2, 3):
        press(page, str(1 + heard(page, f"check {step} /")[0].argmax()), "Enter")
    for step in (1, 2, 3):
        answer(page, heard(page, f"Practice {step} /"))
        press(page, "Enter")
    go_on(page, "#between")


@pytest.mark.parametrize("method", ["icben", "paired"])
def test_scripted_listeners_take_car_hvac_through_check_learn_and_rate(shared, run, serve, new_page, tmp_path, method):
    folder, paired = shared / "data/ratings/car_hvac", method == "paired"
    sounds = [folder / f"carHVAC{n}.flac" for n in ((15, 1, 6, 12, 10) if paired else (15, 10, *range(1, 9)))]
    assert (
        "minutes"
        in run("jury", "new", *sounds, "--pa-per-unit", 1, "--method", method, "--clip", 1, "--repeats", 1).stdout
    )
    made, server = read_study(tmp_path / "study.toml"), serve("study.toml")
    gain = Playback(made).gain

    def answer(page, powers):
        levels_db = 10 * np.log10(powers.mean(axis=1) / 48000 / (gain * 20e-6) ** 2)
        press(page, str(1 + levels_db.argmax() if paired else int(np.clip((levels_db[0] - 45) / 4, 1, 5))))

    pages = [new_page(server.address) for _ in range(3)]
    for page in pages:
        page.get_by_role("button").click()
        begin(page, answer)
    for trial, page in itertools.product(range(made.trials), pages):
        answer(page, heard(page, f"Trial {trial + 1} /"))
        press(page, "Enter")
    for page in pages:
        expect(page.locator("#done")).to_be_visible()
    expect(new_page(server.operator).get_by_text(f"{made.trials} of {made.trials}")).to_have_count(3)

    panel = json.loads(run("jury", "check", "study.toml", "--json").stdout)
    assert (panel["kendall_w"], len(panel["listeners"])) == (pytest.approx(1), 3)
    (tmp_path / "export.csv").write_bytes(httpx.get(f"{server.operator}/ratings.csv", trust_env=False).content)
    exported = json.loads(run("jury", "check", "export.csv", "--json", *([] if paired else ["--scale", 1, 5])).stdout)
    assert exported["sounds"] == panel["sounds"]
    run("learn", "study.toml", "-o", "model", "--model", "bayesian")
    run("rate", "model", folder / "carHVAC15.flac", folder / "carHVAC10.flac", "--pa-per-unit", 1, "-o", "out.csv")
    quiet, loud = keys.rows(tmp_path / "out.csv")
    assert float(quiet["rating"]) < float(loud["rating"])


@pytest.mark.parametrize("rate", [48000, 44100, 96000])
def test_the_page_plays_the_source_times_the_gain_and_nothing_more(wav, serve, new_page, tmp_path, rate):
    source = np.column_stack(
        [noise(80, 1, high_hz=19000, seed=1), random_sound(5, 1, 70) + noise(60, 1, high_hz=19000)]
    )
    paths = [wav("a.wav", source), wav("b.wav", source[::-1] / 10)]
    made = write_study(paths, tmp_path / "study.toml", {"pa_per_unit": 1}, Selection(), "icben", 1, 1)
    (link,) = serve(made.path).links(1)
    for step in ("consent", "ready"):
        httpx.post(f"{link}/{step}", trust_env=False)
    page, gain = new_page(link, rate, bypass_csp=True), Playback(made).gain
    page.locator("#play").click()
    heard(page, "Trial 1 /")
    page.evaluate("record()")
    for trial, (stimuli, _) in enumerate(Store(made.path).listeners()[0].trials):
        page.evaluate("window.since = 0")
        press(page, *(["1", "Enter"] if trial else ["p"]))
        page.wait_for_function("since > 1.5")
        rendered = np.concatenate(page.evaluate("heard.splice(0)"), axis=1).T
        sounding = np.flatnonzero(abs(rendered).max(axis=1) > 1e-12)  # The start time's rounding leaks 1e-16.
        rendered, expected = rendered[sounding[0] - 1 : sounding[-1] + 2], gain * soundfile.read(paths[stimuli[0]])[0]
        assert len(rendered) == rate  # So nothing is played again at the end.
        assert abs(rendered).max() < 1
        if rate == 48000:
            assert ((rendered - expected)[480:-480].std(axis=0) < 1e-3 * expected.std(axis=0)).all()
        fade = np.minimum(1, np.minimum(np.arange(48000), np.arange(48000)[::-1]) / 479)
        ours = earful.third_octave(rendered, rate).values
        assert ours == pytest.approx(
            earful.third_octave(expected * np.sin(np.pi / 2 * fade[:, None]) ** 2, 48000).values, abs=0.1
        )


def test_reload_double_click_and_a_killed_server_lose_and_double_nothing(study, serve, new_page):
    server = serve(path := study(repeats=2, clip_s=0.6))
    page, bodies = new_page("about:blank"), []
    page.on("response", lambda response: bodies.append(response))
    page.goto(server.links(1)[0])
    begin(page)
    assert not any(b"secret" in response.body() or "secret" in response.url for response in bodies)
    order = Store(path).listeners()[0].trials

    expect(page.locator("#heading")).to_contain_text("Trial 1 /")
    press(page, "5", "Enter")  # Too early: the clip is still playing.
    heard(page, "Trial 1 /")
    assert Store(path).rows()[1] == []
    page.get_by_label("Slightly").check()
    page.locator("#next").dblclick()
    before = heard(page, "Trial 2 /")
    page.reload()
    page.locator("#play").click()
    np.testing.assert_array_equal(heard(page, "Trial 2 /"), before)

    server.kill()
    press(page, "3", "Enter")
    expect(page.get_by_role("alert")).to_contain_text("connection is lost")
    expect(page.locator("#heading")).to_contain_text("Trial 2 /")
    server.start()
    for trial in range(3, 9):
        heard(page, f"Trial {trial} /")
        press(page, "4", "Enter")
    expect(page.locator("#done")).to_be_visible()
    rows = Store(path).rows()[1]
    assert [(row["file"], row["rating"]) for row in rows] == [
        (f"secret-{s[0]}.wav", r) for (s, _), r in zip(order, [2, 3] + [4] * 6, strict=True)
    ]


@pytest.mark.parametrize(
    ("method", "keys_pressed", "value"),
    [("0-10", ["1", "0"], 10), ("0-10", ["0"], 0), ("slider", ["PageUp", "ArrowRight"], 61)],
)
def test_the_other_scales_work_by_keyboard_and_a_full_store_stops_the_test(
    study, serve, new_page, method, keys_pressed, value
):
    path = study(method)
    path.write_text(path.read_text().replace("How annoying is this sound?", "Wie lästig? </script><b>"), "utf-8")
    page = new_page(serve(path).links(1)[0])
    begin(page, lambda page, _: press(page, *keys_pressed))
    heard(page, "Trial 1 /")
    expect(page.get_by_role("group", name="Wie lästig? </script><b>")).to_be_visible()
    expect(page.locator("#next")).to_be_disabled()
    press(page, *keys_pressed, "Enter")
    heard(page, "Trial 2 /")
    assert [row["rating"] for row in Store(path).rows()[1]] == [value]
    Store(path).path.with_name("study.answers.sqlite-journal").mkdir()  # Unlike permissions, this stops root too.
    press(page, *keys_pressed, "Enter")
    expect(page.get_by_role("alert")).to_contain_text("could not be stored")
    expect(page.locator("#question")).to_be_hidden()


def test_swapped_headphones_fail_the_check(study, serve, new_page):
    page = new_page(serve(study()).links(1)[0])
    go_on(page, "#consent")
    go_on(page, "#instructions")
    press(page, str(2 - heard(page, "check 1 /")[0].argmax()), "Enter")
    expect(page.get_by_role("alert")).to_contain_text("other ear")
    heard(page, "check 1 /")


def test_fifty_listeners_at_once_lose_nothing(study, serve):
    crowd(serve(path := study(repeats=2)), 50)
    rows = Store(path).rows()[1]
    assert [row["rating"] for row in rows] == [
        value_for(listener, trial) for listener in range(50) for trial in range(8)
    ]
    assert set(Counter((row["listener"], row["file"]) for row in rows).values()) == {2}


def test_a_link_reaches_its_own_trials_and_nothing_else(study, serve):
    server = serve(path := study())
    mine, _ = server.links(2)
    client, token = httpx.Client(trust_env=False), mine.rpartition("/")[2]
    assert client.get(f"{mine}/audio/practice/0/0?rate=48000").status_code == 404
    assert client.post(f"{mine}/answer", json={"trial": 0, "value": 1}).status_code == 422
    for step in ("consent", "ready"):
        client.post(f"{mine}/{step}")
    missing = [
        f"{mine}x/state",
        *(f"{server.address}/operator/{token}{page}" for page in ("", "/listeners", "/ratings.csv")),
    ]
    missing += [f"{mine}/audio/trial/{place}?rate=48000" for place in ("1/0", "-1/0", "0/1")]
    missing += [
        f"{server.address}/{name}" for name in ("assets/..%2fstore.py", "assets/operator.html", "study.toml", "docs")
    ]
    assert {client.get(url).status_code for url in missing} == {404}
    wrong = [{"trial": 1, "value": 1}, {"trial": 0, "value": 6}, {"trial": 0, "value": 2.5}, {"trial": -1, "value": 1}]
    assert {client.post(f"{mine}/answer", json=body).status_code for body in wrong} == {422}
    assert client.get(server.address, headers={"Host": "example.org"}).status_code == 403
    assert client.post(server.address, headers={"Origin": "http://example.org"}).status_code == 403
    for value in (2, 5):
        client.post(f"{mine}/answer", json={"trial": 0, "value": value})
    assert [(row["listener"], row["rating"]) for row in Store(path).rows()[1]] == [("L001", 2)]


def test_on_a_network_nobody_gets_in_without_a_link(study):
    from starlette.testclient import TestClient

    from earful.jury.server import application

    app, operator = application(read_study(study()), loopback=False)
    client = TestClient(app, base_url="http://lab.example")
    assert (client.get("/").status_code, client.post("/").status_code) == (404, 404)
    (listener,) = client.post(f"{operator}/listeners", json={"count": 1}).json()
    assert len(listener["link"]) > 30
    assert client.get(listener["link"]).status_code == 200


def test_stimuli_are_fixed_once_there_are_answers(study, run, wav, tmp_path):
    made, store = read_study(path := study(clip_s=1)), Store(path)
    store.open_for(made)
    (listener,) = store.listeners(*store.add_listeners(1))
    store.consent(listener, [([0], 1)])
    store.answer(listener, 0, 3)
    text = path.read_text()
    np.testing.assert_array_equal(
        study_sources(made)["secret-1.wav"].sound(ecma=False).pressure,
        2 * soundfile.read("sounds/secret-1.wav", 48000, dtype="float32")[0],
    )
    for old, new in [("clip_s = 1", "clip_s = 1.5"), ("start_s = 0.0", "start_s = 0.5"), ("[2.0, 2.0]", "[2.0, 3.0]")]:
        path.write_text(text.replace(old, new, 1))
        with pytest.raises(earful.FileError, match="have changed"):
            store.open_for(read_study(path))
    path.write_text(text.replace("Thank you", "Merci").replace('"sounds/', '"moved/'))
    shutil.move("sounds", "moved")
    store.open_for(read_study(path))
    wav("moved/secret-0.wav", np.ones((96000, 2)))
    assert "have changed" in run("jury", "serve", path, status=2).stderr
    assert "exists" in run("jury", "new", "moved", "--pa-per-unit", 1, status=2).stderr
    with sqlite3.connect(store.path) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(earful.FileError, match="newer Earful"):
        earful.jury.read_ratings(path)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("repeats = 1", "repeats = 0", "repeats"),
        ("repeats", "repeat", "'repeat'"),
        ("thanks", "thanx", "thanx"),
        ('"icben"', '"mushra"', "method"),
        ('"Very", ', "", "5 labels"),
        ("format = 1", "format = 2", "newer"),
        ("[text]", "[text", "TOML"),
        ("[1, 2]", "[1]", "stimulus 1"),
    ],
)
def test_a_slip_in_the_study_file_is_named(study, old, new, cause):
    path = study()
    path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(earful.EarfulError, match=f"study.toml.*{cause}"):
        read_study(path)


@given(st.integers(3, 60), st.floats(1, 20), st.integers(0, 99))
def test_pairs_are_balanced_and_fit_into_half_an_hour(sounds, clip_s, seed):
    partners = design.partners_within_limit(sounds, 1, clip_s)
    pairs = [stimuli for stimuli, _ in design.trials(sounds, 1, partners, np.random.default_rng(seed))]
    assert len({frozenset(pair) for pair in pairs}) == len(pairs) == sounds * partners // 2
    assert set(Counter(sound for pair in pairs for sound in pair).values()) == {partners}
    assert set(np.bincount([first for first, _ in pairs], minlength=sounds)) <= {partners // 2, (partners + 1) // 2}
    assert partners == 2 or design.minutes(len(pairs), clip_s, paired=True) <= 30
