// One listener's way through the test. The server holds all state, so a reload continues where it stopped.

import { awake, load, play, wake } from "./player.js";

const { text, paired } = JSON.parse(document.getElementById("settings").textContent);
const $ = (selector) => document.querySelector(selector);
const form = $("form");
const slider = $("[type=range]");
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// Waits out a lost connection. Sending an answer twice is harmless: the server keeps the first.
async function request(path, body) {
  const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  for (;;) {
    const response = await fetch(`${location.pathname}/${path}`, options)
      .then(async (got) => ([502, 503, 504].includes(got.status) ? null : new Response(await got.arrayBuffer(), got)))
      .catch(() => null);
    if (response) {
      if ($("#alert").textContent === text.waiting) $("#alert").textContent = "";
      if (!response.ok) throw new Error(`status ${response.status}`);
      return response;
    }
    $("#alert").textContent = text.waiting;
    await pause(500);
  }
}

const send = async (path, body) => (await request(path, body)).json();

function show(id) {
  for (const section of document.querySelectorAll("section")) section.hidden = section.id !== id;
  $(`#${id} h1`)?.focus();
}

// The second click of a double click must not also dismiss the next screen.
function read(id) {
  show(id);
  return new Promise((resolve) => {
    $(`#${id} button`).onclick = (event) => event.detail > 1 || resolve(wake());
  });
}

// Plays the sounds, and only then lets the listener answer in `fields`.
function ask(heading, done, total, fields, urls) {
  for (const fieldset of form.querySelectorAll("fieldset")) Object.assign(fieldset, { hidden: fieldset !== fields, disabled: true });
  form.reset();
  slider?.classList.add("untouched");
  $("#heading").textContent = `${heading} ${done + 1} / ${total}`;
  Object.assign($("progress"), { max: total, value: done });
  $("#status").textContent = "";
  show("question");

  return new Promise((resolve, reject) => {
    let buffers;
    let chosen = false;
    let busy = false;
    const update = () => {
      $("#next").disabled = busy || !chosen;
      $("#play").setAttribute("aria-disabled", busy);
    };
    const listen = async () => {
      if (busy) return;
      wake();
      busy = true;
      update();
      buffers ??= await Promise.all(urls.map((url) => load(url, request)));
      for (const [slot, buffer] of buffers.entries()) {
        $("#status").textContent = buffers.length > 1 ? [text.playing_first, text.playing_second][slot] : text.playing;
        await play(buffer, slot ? 0.5 : 0.1);
      }
      busy = fields.disabled = false;
      $("#status").textContent = text.heard;
      (fields.querySelector(":checked") ?? fields.querySelector("input")).focus();
      update();
    };
    $("#play").onclick = () => listen().catch(reject);
    form.oninput = () => {
      chosen = true;
      slider?.classList.remove("untouched");
      update();
    };
    if (slider) slider.onclick = form.oninput; // A click in the very middle moves nothing, but is an answer.
    form.onsubmit = (event) => {
      event.preventDefault();
      if (busy || !chosen) return;
      const value = Number([...new FormData(form).values()][0]);
      busy = fields.disabled = true;
      update();
      resolve(value);
    };
    update();
    if (awake()) listen().catch(reject);
    else $("#play").focus();
  });
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  const screen = $("section:not([hidden])");
  const onButton = event.target.matches("button");
  if (screen?.id !== "question") {
    if (event.key === "Enter" && !onButton) screen?.querySelector("button")?.click();
  } else if (event.code === "KeyP" || event.key.toLowerCase() === "p") {
    $("#play").click();
  } else if (event.key === "Enter" && !onButton) {
    event.preventDefault();
    form.requestSubmit();
  } else if (/^\d$/.test(event.key)) {
    const enabled = (value) => $(`fieldset:enabled [type=radio][value="${value}"]`);
    const radio = (event.key === "0" && enabled(1)?.checked && enabled(10)) || enabled(event.key); // 1 then 0 is 10.
    radio?.focus();
    radio?.click();
  }
});

async function checkHeadphones() {
  for (;;) {
    const first = Math.round(Math.random());
    const ears = [first, 1 - first, Math.round(Math.random())];
    let passed = 0;
    while (passed < ears.length) {
      const answer = await ask(text.check, passed, ears.length, $("#ears"), [`audio/check/${ears[passed]}/0`]);
      $("#alert").textContent = answer === ears[passed] + 1 ? "" : text.check_failed;
      if (answer !== ears[passed] + 1) break;
      passed += 1;
    }
    if (passed === ears.length) return;
  }
}

async function run() {
  const urls = (kind, trial) => (paired ? [0, 1] : [0]).map((slot) => `audio/${kind}/${trial}/${slot}`);
  let state = await send("state");
  if (state.stage === "consent") {
    await read("consent");
    state = await send("consent", {});
  }
  if (state.stage === "practice") {
    await read("instructions");
    await checkHeadphones();
    for (let trial = 0; trial < state.practice; trial++) {
      await ask(text.practice, trial, state.practice, $("#scale"), urls("practice", trial));
    }
    if (state.practice) await read("between");
    state = await send("ready", {});
  }
  while (state.answered < state.total) {
    const trial = state.answered;
    const value = await ask(text.trial, trial, state.total, $("#scale"), urls("trial", trial));
    state = await send("answer", { trial, value });
  }
  show("done");
}

run().catch(() => {
  show("nothing");
  $("#alert").textContent = text.stopped;
});
