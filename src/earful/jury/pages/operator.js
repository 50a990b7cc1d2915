// The operator's page: the reference tone, new links, and everyone's progress.

import { load, play, wake } from "./player.js";

const $ = (selector) => document.querySelector(selector);
const url = (path) => `${location.pathname}/${path}`;

// Rows are updated in place, so that a link stays selected while it is being copied.
async function refresh(options) {
  try {
    const response = await fetch(url("listeners"), options);
    if (!response.ok) throw new Error(await response.text());
    for (const [index, listener] of (await response.json()).entries()) {
      const row = $("tbody").rows[index] ?? $("tbody").insertRow();
      const cells = [
        listener.name,
        listener.consented ? `${listener.answered} of ${listener.total}` : "not begun",
        listener.last_utc ? new Date(listener.last_utc).toLocaleString() : "",
        location.origin + listener.link,
      ];
      for (const [place, value] of cells.entries()) {
        const cell = row.cells[place] ?? row.insertCell();
        if (cell.textContent !== value) cell.textContent = value;
      }
    }
    $("#alert").textContent = "";
  } catch (error) {
    $("#alert").textContent = error.message;
  }
}

$("form").onsubmit = (event) => {
  event.preventDefault();
  const body = JSON.stringify({ count: $("[name=count]").valueAsNumber });
  refresh({ method: "POST", headers: { "Content-Type": "application/json" }, body });
};

$("#reference").onclick = async () => {
  wake();
  $("#reference").disabled = true;
  await load(url("reference")).then(play).finally(() => ($("#reference").disabled = false));
};

refresh();
setInterval(refresh, 2000);
