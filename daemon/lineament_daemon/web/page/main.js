// The page's entry point. The screen shows either live cameras, or one still that is explained or taught from.

import { $, $$, button, counted, fill, make, reporting, sleep } from "./dom.js";
import { Feed } from "./feed.js";
import * as gallery from "./gallery.js";
import { Lesson } from "./lesson.js";
import { MAX_UPLOAD_MB, ask, bitmapOf, connect } from "./link.js";
import { drawFindings, drawResult, layers } from "./overlay.js";
import { STATE_SEVERITIES, showFindings, showHealth, showParts, showReadouts } from "./panels.js";
import { Viewer } from "./viewer.js";

const STATUS_PERIOD_MS = 500; // The daemon's status is requested this often.
const STATUS_TIMEOUT_MS = 4000; // Without a status for this long, the daemon counts as disconnected.
const TABLE_PERIOD_MS = 250; // The table of parts is updated at most this often.
const ZOOM_STEP = 1.5; // One press of a zoom button changes the scale by this factor.
const MAX_SUGGESTIONS = 20; // The model field suggests at most this many names.

const feeds = new Map();
const heldViewer = new Viewer("Frozen picture");
let status = null;
let chosen = null;
let showsAll = false;
let tableDue = false;
let held = null; // While a still is shown, this is { still, lesson, findings, at }.

const activeViewer = () => (held ? heldViewer : feeds.get(chosen)?.viewer);

function showTab(name) {
  for (const tab of $$("[role=tab]")) {
    const shown = tab.id === `tab-${name}`;
    Object.assign(tab, { ariaSelected: shown, tabIndex: shown ? 0 : -1 });
    $(`#${tab.getAttribute("aria-controls")}`).hidden = !shown;
  }
  if (name === "health" && status) showHealth(status, chosen);
}

/** Update everything that depends on the chosen camera and on the still. */
function updateLayout() {
  const shown = [...feeds.values()].filter((feed) => showsAll || feed.name === chosen);
  const teaching = Boolean(held?.lesson);
  fill(
    $("#live"),
    shown.map((feed) => feed.viewer.element),
  ).style.setProperty("--columns", Math.ceil(Math.sqrt(shown.length)));
  for (const feed of feeds.values()) feed.run(!held && shown.includes(feed));
  const hidden = {
    "#live": held,
    "#held": !held,
    "#no-camera": held || feeds.size,
    "#explanation": !held || teaching,
    "#tools": !teaching,
    "#layers": teaching,
    "#lesson": !teaching,
    "#teach-start": teaching,
  };
  for (const [selector, hide] of Object.entries(hidden)) $(selector).hidden = Boolean(hide);
  Object.assign($("#freeze"), {
    textContent: held ? "Go live" : "Freeze",
    disabled: teaching || !(held || feeds.size),
  });
  $("#freeze").classList.toggle("primary", Boolean(held) && !teaching);
  $("#teach-frame").disabled = !feeds.size;
  if (!teaching) $("#hint").textContent = "Click a part that is missed to learn why. Scroll or pinch to zoom.";
  showCameras();
  showTable();
}

function showTable() {
  showParts(held ? held.still.result : feeds.get(chosen)?.frame?.result);
}

function showCameras() {
  for (const tab of $("#cameras").children) {
    tab.ariaPressed = tab.camera == null ? showsAll : !showsAll && tab.camera === chosen;
    tab.disabled = Boolean(held?.lesson);
    if (tab.camera != null) tab.className = `camera ${STATE_SEVERITIES[status?.cameras[tab.camera]?.state] ?? ""}`;
  }
  for (const { name, viewer } of feeds.values()) {
    const state = status?.cameras[name]?.state ?? "not connected";
    viewer.setBadge(`${name} · ${state}`, STATE_SEVERITIES[state] ?? "bad", !["live", "frozen"].includes(state));
  }
}

/** Show the named camera live. Null shows all cameras. */
function choose(name) {
  if (name != null) chosen = name;
  showsAll = name == null;
  goLive();
}

/** Create a camera's feed. A click on it freezes the frame and explains the clicked point. */
function newFeed(name) {
  const feed = new Feed(name, () => {
    if (tableDue || name !== chosen) return;
    tableDue = true;
    setTimeout(() => {
      tableDue = false;
      showTable();
    }, TABLE_PERIOD_MS);
  });
  let pressed; // This is the frame that was shown when the pointer was pressed.
  feed.viewer.tool = {
    press: () => showsAll || (pressed = stillOf(feed)).catch(() => {}),
    click: reporting(async (position) => {
      if (showsAll) return choose(name);
      await hold(await pressed);
      await explain(position);
    }),
  };
  return feed;
}

/** Add and remove feeds and tabs to match the daemon's cameras. */
function updateFeeds() {
  const names = Object.keys(status.cameras).sort();
  if (names.length === feeds.size && names.every((name) => feeds.has(name))) return;
  for (const [name, feed] of feeds)
    if (!names.includes(name)) {
      feed.run(false);
      feeds.delete(name);
    }
  for (const name of names) if (!feeds.has(name)) feeds.set(name, newFeed(name));
  if (!feeds.has(chosen)) chosen = names.find((name) => status.cameras[name].state === "live") ?? names[0];
  showsAll &&= names.length > 1;
  const tabs = [...names, ...(names.length > 1 ? [null] : [])];
  fill(
    $("#cameras"),
    tabs.map((camera) =>
      Object.assign(
        button("button", camera ?? "All", () => choose(camera)),
        { camera },
      ),
    ),
  );
  updateLayout();
}

function showState(text, severity) {
  Object.assign($("#state"), { textContent: text, className: `pill ${severity}` });
  showReadouts(status?.cameras[chosen], feeds.get(chosen)?.framesPerSecond);
  showCameras();
}

function showDisconnected(cause) {
  status = null;
  gallery.invalidate();
  showState("Not connected", "bad");
  fill($("#health"), make("p.note.bad", cause || "The daemon does not answer. The page keeps trying."));
}

/** Request the daemon's status, and update the page from it. */
async function refresh() {
  const overdue = setTimeout(showDisconnected, STATUS_TIMEOUT_MS); // A pulled cable closes no socket.
  try {
    status = await ask("status");
    clearTimeout(overdue);
    updateFeeds();
    showState(status.healthy ? "Healthy" : counted(status.problems.length, "problem"), status.healthy ? "good" : "bad");
    if (!$("#health").hidden) showHealth(status, chosen);
    await gallery.update(status.library);
  } finally {
    clearTimeout(overdue);
  }
}

/** Freeze the frame that a feed shows, or its camera's newest if the daemon no longer has that one. */
function stillOf(feed) {
  const newest = () => ask("freeze", { camera: feed.name });
  return feed.frame ? ask("freeze", { still: feed.frame.still }).catch(newest) : newest();
}

/** Show a still in place of the live cameras. */
async function hold(still, title = `frozen · frame ${still.result?.seq ?? ""}`) {
  const live = feeds.get(chosen)?.viewer;
  const hadFocus = document.activeElement === live?.canvas;
  heldViewer.show(still.jpeg && (await bitmapOf(still.jpeg)), still.size);
  if (still.kind === "frame" && live) heldViewer.copyViewFrom(live);
  else heldViewer.fit();
  held?.lesson?.close();
  held = { still, findings: [] };
  heldViewer.setBadge(title, "info");
  heldViewer.use({ click: reporting(explain) });
  heldViewer.paint = (pen) => {
    if (still.result)
      drawResult(
        pen,
        still,
        null,
        held.findings.every((each) => each.found),
      );
    drawFindings(pen, held.findings);
    if (held.at) pen.crosshair(held.at);
  };
  $("#ask").reset();
  fill($("#findings"));
  updateLayout();
  if (hadFocus) heldViewer.canvas.focus();
}

function goLive() {
  const hadFocus = document.activeElement === heldViewer.canvas;
  held?.lesson?.close();
  held = null;
  heldViewer.paint = () => {};
  updateLayout();
  if (hadFocus) activeViewer()?.canvas.focus();
}

/** Ask the daemon why the part at a point of the still was found or missed, and show the answer. */
async function explain(at) {
  const asked = held;
  const question = (held.question = {});
  Object.assign(held, { at, findings: [] });
  heldViewer.redraw();
  showTab("parts");
  fill($("#findings"), make("p.note.info", "Looking into it…"));
  const model = $("#ask-model").value || null;
  const answer = await ask("explain", { still: held.still.still, at, model }).catch((error) => error);
  if (held !== asked || held.question !== question) return;
  if (answer instanceof Error) return fill($("#findings"), make("p.note.bad", answer.message));
  held.findings = answer.findings;
  showFindings(answer.findings, held.still.result);
  heldViewer.redraw();
}

/** Open the teaching form for the still. */
function teach(name = "") {
  const onEnd = (saved) => {
    goLive();
    if (saved) showTab(feeds.size ? "parts" : "library");
  };
  held.lesson = new Lesson(held.still, heldViewer, chosen, name, onEnd);
  showTab("teach");
  updateLayout();
  heldViewer.canvas.focus();
}

/** Upload a picture or drawing, and open the teaching form for it. */
async function teachFile(file) {
  if (!file) return;
  if (file.size > MAX_UPLOAD_MB * 2 ** 20)
    throw new Error(`${file.name} is larger than the limit of ${MAX_UPLOAD_MB} MB.`);
  await file
    .slice(0, 1)
    .arrayBuffer()
    .catch(() => Promise.reject(new Error(`${file.name} is not a file that can be read.`)));
  await hold(await ask("upload", { filename: file.name, data: file }), file.name);
  teach(file.name.replace(/\.[^.]*$/, ""));
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || $("dialog[open]")) return;
  if (event.target.matches("input, select")) return void (event.key === "Escape" && event.target.blur());
  if (event.key === "Escape") return goLive();
  const tools = { r: "region", p: "paint", e: "erase", o: "origin", k: "pick", m: "move" };
  const key = event.key.toLowerCase();
  const buttons = {
    f: "#freeze",
    t: "#teach-frame",
    "+": "#zoom-in",
    "=": "#zoom-in",
    "-": "#zoom-out",
    0: "#zoom-fit",
  };
  if (key === "/") {
    event.preventDefault();
    showTab("library");
    $("#search").focus();
  } else if (held?.lesson && tools[key]) $(`[data-tool=${tools[key]}]`).click();
  else if (buttons[key]) $(buttons[key]).click();
}

$("#held").append(heldViewer.element);
$("#state").onclick = () => showTab("health");
$("#freeze").onclick = reporting(async () => (held ? goLive() : hold(await stillOf(feeds.get(chosen)))));
$("#zoom-in").onclick = () => activeViewer()?.zoomBy(ZOOM_STEP);
$("#zoom-out").onclick = () => activeViewer()?.zoomBy(1 / ZOOM_STEP);
$("#zoom-fit").onclick = () => activeViewer()?.fit();
$("#teach-frame").onclick = reporting(async () => {
  if (!held) await hold(await stillOf(feeds.get(chosen)));
  if (!held.lesson) teach();
});
$("#teach-file").onclick = () => $("#file").click();
$("#file").onchange = reporting(({ target }) => teachFile(target.files[0]).finally(() => (target.value = "")));
$("#ask").onsubmit = (event) => {
  event.preventDefault();
  explain(held.at);
};
$("#ask-model").oninput = ({ target }) => {
  fill(
    $("#ask-models"),
    gallery
      .matches(target.value)
      .slice(0, MAX_SUGGESTIONS)
      .map((name) => new Option(name, name)),
  );
};
for (const toggle of $$("[data-layer]")) {
  toggle.onclick = () => {
    toggle.ariaPressed = layers[toggle.dataset.layer] = !layers[toggle.dataset.layer];
    for (const { viewer } of [...feeds.values(), { viewer: heldViewer }]) viewer.redraw();
  };
}
$$("[role=tab]").forEach((tab, index, tabs) => {
  tab.onclick = () => showTab(tab.getAttribute("aria-controls"));
  tab.onkeydown = ({ key }) => {
    const next = tabs[(index + tabs.length + { ArrowLeft: -1, ArrowRight: 1 }[key]) % tabs.length];
    next?.click();
    next?.focus();
  };
});
document.onkeydown = onKey;
document.ondragover = (event) => {
  if (event.dataTransfer.types.includes("Files")) {
    event.preventDefault();
    document.body.classList.add("dropping");
  }
};
document.ondragleave = () => document.body.classList.remove("dropping");
document.ondrop = reporting((event) => {
  const { files } = event.dataTransfer;
  if (!files.length) return;
  event.preventDefault();
  document.ondragleave();
  if (files.length > 1) throw new Error("Drop one file at a time. `lineament teach` takes many at once.");
  return teachFile(files[0]);
});

showTab("parts");
showReadouts();
updateLayout();
connect(() => refresh().catch(() => {}), showDisconnected);
for (;;) {
  await Promise.all([sleep(STATUS_PERIOD_MS), new Promise(requestAnimationFrame)]);
  await refresh().catch(() => {}); // `connect` reports a lost connection.
}
