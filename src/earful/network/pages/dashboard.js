// Everything that a node said is set as text, never as markup.

const $ = (selector) => document.querySelector(selector);
const MOST_ROWS = 300;
const STALE_SECONDS = 120;
const TOP_ANNOYANCE = 80;
const RAMP = [[255, 247, 188], [254, 196, 79], [236, 112, 20], [177, 24, 60], [73, 0, 106]];
let nodes = [];
let chosen;

function colour(annoyance) {
  const place = Math.min(Math.max(annoyance / TOP_ANNOYANCE, 0), 0.9999) * (RAMP.length - 1);
  const [from, to] = RAMP.slice(Math.floor(place));
  return `rgb(${from.map((value, i) => Math.round(value + (to[i] - value) * (place % 1)))})`;
}

function draw(parent, tag, attributes, text) {
  const element = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  if (text !== undefined) element.textContent = text;
  return element;
}

async function get(path, query = {}) {
  const response = await fetch(`${path}?${new URLSearchParams(query)}`);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

const seconds = (node) => Date.parse(node.latest.time) / 1000;
const when = (time) => new Date(time * 1000).toLocaleString([], { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23" });

function troubles(node) {
  const stale = node.online !== false && (!node.latest || Date.now() / 1000 - seconds(node) > STALE_SECONDS);
  const flags = node.latest?.flags.split(";").filter((flag) => flag !== "partial_interval") ?? [];
  return [node.online === false && "offline", stale && "no recent reading", ...flags, node.dropped && `${node.dropped} dropped`].filter(Boolean);
}

function showTable() {
  const found = nodes.filter((node) => node.node.toLowerCase().includes($("#find").value.toLowerCase()));
  const focused = document.activeElement.closest("tbody") && document.activeElement.textContent;
  $("tbody").replaceChildren();
  for (const node of found.slice(0, MOST_ROWS)) {
    const row = $("tbody").insertRow();
    row.className = node.node === chosen ? "chosen" : "";
    const button = row.insertCell().appendChild(document.createElement("button"));
    Object.assign(button, { textContent: node.node, onclick: () => choose(node.node) });
    if (node.node === focused) button.focus({ preventScroll: true });
    const wrong = troubles(node);
    Object.assign(row.insertCell(), { textContent: wrong.join(", ") || "good", className: wrong.length ? "problem" : "" });
    for (const text of [node.latest && when(seconds(node)), node.latest?.laeq_db?.toFixed(1), node.latest?.annoyance.toFixed(1)]) {
      row.insertCell().textContent = text ?? "–";
    }
  }
  if (found.length > MOST_ROWS) $("tbody").insertRow().insertCell().textContent = `and ${found.length - MOST_ROWS} more`;
}

function showMap() {
  const placed = nodes.filter((node) => node.latest?.latitude != null);
  $("#map").replaceChildren();
  if (!placed.length) return draw($("#map"), "text", { x: 240, y: 150, "text-anchor": "middle" }, "No node has a --position.");
  const shrink = Math.cos((placed[0].latest.latitude * Math.PI) / 180);
  const [xs, ys] = [placed.map((node) => node.latest.longitude * shrink), placed.map((node) => -node.latest.latitude)];
  const [x, y] = [xs, ys].map((values) => ({ middle: (Math.max(...values) + Math.min(...values)) / 2, span: Math.max(...values) - Math.min(...values) }));
  const scale = Math.min(380 / x.span, 230 / y.span, 1e5);
  for (const [i, node] of placed.entries()) {
    const [cx, cy] = [240 + (xs[i] - x.middle) * scale, 145 + (ys[i] - y.middle) * scale];
    const fill = node.online === false ? "#fff" : colour(node.latest.annoyance);
    const dot = draw($("#map"), "circle", { cx, cy, r: placed.length > 200 ? 3 : 8, fill, stroke: "#333", "stroke-width": node.node === chosen ? 2.5 : 0.6 });
    draw(dot, "title", {}, `${node.node}: ${node.latest.annoyance.toFixed(1)}`);
    dot.onclick = () => choose(node.node);
    if (placed.length <= 12) draw($("#map"), "text", { x: cx, y: cy + 20, "text-anchor": "middle" }, node.node.slice(0, 18));
  }
  draw($("#map"), "text", { x: 6, y: 294, fill: "#57606a" }, `North is up; ${((480 / scale) * 111.2).toPrecision(2)} km across. White is offline.`);
}

function showHistory(means, since, until, step) {
  const svg = $("#history");
  const x = (time) => 50 + (935 * (time - since)) / (until - since);
  svg.replaceChildren();
  for (const [column, title, top, stroke] of [[1, "Annoyance", 20, "#b1183c"], [2, "LAeq, dB", 155, "#0563a0"]]) {
    const values = means.map((mean) => mean[column]);
    const low = column === 1 || !values.length ? 0 : Math.floor(Math.min(...values) / 10) * 10;
    const high = Math.max(low + 10, Math.ceil(Math.max(...values) / 10) * 10);
    const y = (value) => top + 100 - (100 * (value - low)) / (high - low);
    draw(svg, "text", { x: 50, y: top - 7, fill: stroke, "font-weight": 600 }, title);
    for (const tick of [low, (low + high) / 2, high]) {
      draw(svg, "line", { x1: 50, x2: 985, y1: y(tick), y2: y(tick), stroke: "#e4e4e4" });
      draw(svg, "text", { x: 44, y: y(tick) + 4, "text-anchor": "end" }, tick);
    }
    // A gap in the readings is a gap in the line.
    const d = means.map((mean, i) => `${i && mean[0] - means[i - 1][0] <= step ? "L" : "M"}${x(mean[0])} ${y(mean[column])}h0.1`).join("");
    draw(svg, "path", { d, fill: "none", stroke, "stroke-width": means.length < 100 ? 3 : 1.2, "stroke-linecap": "round" });
  }
  for (const [i, anchor] of ["start", "middle", "middle", "middle", "end"].entries()) {
    const time = since + ((until - since) * i) / 4;
    draw(svg, "text", { x: x(time), y: 274, "text-anchor": anchor }, when(time));
  }
}

function showHeat(means) {
  const svg = $("#heat");
  const day = (time) => new Date(time * 1000).toLocaleDateString([], { weekday: "short", month: "short", day: "numeric" });
  const days = [...new Set(means.map(([time]) => day(time)))];
  svg.replaceChildren();
  svg.setAttribute("viewBox", `0 0 1000 ${22 + 20 * days.length}`);
  for (let hour = 0; hour < 24; hour++) draw(svg, "text", { x: 104 + 37.5 * hour, y: 12, "text-anchor": "middle" }, hour);
  for (const [row, name] of days.entries()) draw(svg, "text", { x: 0, y: 32 + 20 * row }, name);
  for (const [time, annoyance, level] of means) {
    const place = { x: 86 + 37.5 * new Date(time * 1000).getHours(), y: 18 + 20 * days.indexOf(day(time)) };
    const cell = draw(svg, "rect", { ...place, width: 36, height: 19, fill: colour(annoyance) });
    draw(cell, "title", {}, `${when(time)}: annoyance ${annoyance.toFixed(1)}, ${level.toFixed(1)} dB`);
  }
}

async function choose(name) {
  chosen = name;
  showTable();
  showMap();
  const node = nodes.find((node) => node.node === name);
  $("#detail").hidden = !node?.latest;
  if (!node?.latest) return;
  const hours = Number($("#span").value);
  const until = Math.ceil(seconds(node));
  const [since, fortnight] = [hours, 14 * 24].map((back) => Math.max(0, until - 3600 * back));
  const [history, heat] = await Promise.all([get("means", { node: name, since, until, hourly: hours > 24 }), get("means", { node: name, since: fortnight, until, hourly: true })]);
  if (chosen !== name) return;
  $("#chosen").textContent = `History of ${name}`;
  $("#export").href = `readings.csv?${new URLSearchParams({ node: name, since, until })}`;
  showHistory(history, since, until, hours > 24 ? 3600 : 60);
  showHeat(heat);
}

async function refresh() {
  try {
    const known = await get("nodes");
    nodes = known.nodes;
    const unwell = nodes.filter((node) => troubles(node).length).length;
    $("#summary").textContent = `Nodes: ${nodes.length}. Needing attention: ${unwell}. Malformed messages skipped: ${known.skipped}.`;
    await choose(chosen ?? nodes.find((node) => node.latest)?.node);
  } catch (error) {
    $("#summary").textContent = `The collector does not answer: ${error.message}`;
  }
  setTimeout(refresh, 3000);
}

for (let step = 0; step < TOP_ANNOYANCE; step++) {
  draw($("#legend"), "rect", { x: 80 + 4.75 * step, y: 6, width: 5, height: 10, fill: colour(step) });
}
for (const tick of [0, 20, 40, 60, 80]) draw($("#legend"), "text", { x: 80 + 4.75 * tick, y: 29, "text-anchor": "middle" }, tick);
draw($("#legend"), "text", { x: 0, y: 15 }, "Annoyance");
$("#find").oninput = showTable;
$("#span").onchange = () => choose(chosen);
refresh();
