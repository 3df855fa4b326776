// The live screen shows the cameras with their results. A click explains an object, and a dragged box teaches it.

import { cameraNames, chooseCamera, chosenCamera, onCameraChange, showsAll } from "../common/cameras.js";
import { request } from "../common/connection.js";
import { reporting } from "../common/dialogs.js";
import { $, $$, figures, fill, make, setOptions, update } from "../common/dom.js";
import { fixed, whole } from "../common/format.js";
import { currentScreen, onScreenChange } from "../common/navigation.js";
import { activeRecipe, recipes, refreshRecipes, switchRecipe } from "../common/recipes.js";
import { onStatus, status } from "../common/status.js";
import { boxBetween } from "../picture/geometry.js";
import { drawResult, layers } from "../picture/overlay.js";
import { PLAIN } from "../picture/painter.js";
import { CameraStream } from "../picture/stream.js";
import { teachStill } from "../teach/screen.js";
import { countersOf, layoutOf } from "./line.js";
import { partsTable, verdictOf } from "./results.js";
import { Selection } from "./selection.js";

const PANEL_PERIOD_MS = 250; // The results beside the picture are updated at most this often.
const TRIGGER_TIMEOUT_MS = 5000; // "Take a picture" waits this long for the camera.

const streams = new Map();
let selection = null;
let panelTimer = null;

const shownStreams = () => cameraNames.filter((name) => showsAll || name === chosenCamera).map(streamOf);

/** Return a camera's stream, which is created on first use. */
function streamOf(camera) {
  if (streams.has(camera)) return streams.get(camera);
  const stream = new CameraStream(camera, () => (panelTimer ??= setTimeout(showPanel, PANEL_PERIOD_MS)));
  stream.viewer.paint = (painter) => {
    drawResult(painter, stream.frame, stream.trails);
    selection?.draw(painter);
    if (stream.draggedBox) painter.box(stream.draggedBox, PLAIN, [5, 6]);
  };
  streams.set(camera, stream);
  return stream;
}

/** Return the tool for one camera's picture, which stops at the frame that the pointer is pressed on. */
function pointerTool(stream) {
  let wasFrozen;
  const cancel = () => {
    stream.draggedBox = null;
    if (!wasFrozen) goLive();
  };
  return {
    press: () => {
      wasFrozen = stream.frozen;
      stream.freeze();
    },
    click: reporting(async (at) => {
      const still = await stream.freeze();
      if (!stream.frozen) return;
      if (at.some((value, axis) => value < -0.5 || value >= still.size[axis] - 0.5)) return cancel();
      selection?.close();
      selection = new Selection(still, at, () => stream.viewer.redraw(), goLive);
      showPanel();
    }),
    drag: (from, to) => (stream.draggedBox = boxBetween(from, to, stream.viewer.size)),
    drop: reporting(async () => {
      const box = stream.draggedBox;
      stream.draggedBox = null;
      if (box) await teachStill(await stream.freeze(), { box, viewer: stream.viewer });
      else cancel();
    }),
    cancel,
  };
}

function goLive() {
  selection?.close();
  selection = null;
  for (const stream of streams.values()) {
    stream.goLive();
    stream.viewer.redraw();
  }
  showPanel();
}

/** Show the chosen cameras, and fetch frames only for those. */
function showCameras() {
  const shown = shownStreams();
  for (const stream of streams.values()) stream.run(currentScreen === "live" && shown.includes(stream));
  for (const stream of shown)
    stream.viewer.use(showsAll ? { click: () => chooseCamera(stream.camera) } : pointerTool(stream));
  const viewers = shown.map((stream) => stream.viewer.element);
  fill($("#live-pictures"), viewers).style.setProperty("--columns", Math.ceil(Math.sqrt(shown.length)));
  $("#no-camera").hidden = shown.length > 0;
  goLive();
}

function emptyMessage() {
  const [title, text] = status?.library.models
    ? ["No part in view", "If one is missed, click it to learn why."]
    : ["Teach your first part", "Drag a box round a part in the picture, and give it a name."];
  return make("div.empty", make("strong", title), make("span", text));
}

/** Return one camera's section of the panel. */
function cameraSection({ camera, frame, freshness }) {
  const result = frame?.result;
  const title = make("h2", camera, result?.recipe && make("small", ` ${result.recipe}`));
  return make(
    freshness.stale ? "section.camera.stale" : "section.camera",
    { ariaLabel: `Results of ${camera}` },
    make("div.heading", title, make(`span.tag.${freshness.severity}`, freshness.label)),
    result &&
      make("div.result", verdictOf(result), layoutOf(result), partsTable(result) ?? (!showsAll && emptyMessage())),
    !showsAll && status?.cameras[camera] && countersOf(camera, status.cameras[camera]),
  );
}

/** Show the controls that act on the chosen camera. */
function showCameraControls() {
  const choice = $("#recipe-choice");
  const options = recipes.map(({ name, number }) => [name, number ? `${number}: ${name}` : name]);
  setOptions(choice, [["", "No recipe"], ...options]);
  const active = activeRecipe(chosenCamera) ?? "";
  if (status && choice.value !== active && !$("dialog[open]")) choice.value = active;
  choice.disabled = !status;
  choice.parentElement.hidden = showsAll || chosenCamera == null || !recipes.length;
  $("#take-picture").hidden = showsAll || status?.cameras[chosenCamera]?.trigger !== "software";
}

function rates(camera) {
  return figures([
    ["Camera", fixed(camera?.frames_per_s), "/s"],
    ["Results", fixed(camera?.results_per_s), "/s"],
    ["Latency", fixed(camera?.latency_ms?.p50), "ms"],
    ["Dropped frames", camera ? whole(camera.dropped) : "–"],
  ]);
}

function showPanel() {
  clearTimeout(panelTimer);
  panelTimer = null;
  if (currentScreen !== "live") return;
  const shown = shownStreams();
  const frozen = shown.some((stream) => stream.frozen);
  for (const stream of shown) stream.showBadge(!selection); // A selection dims all but its object by itself.
  showCameraControls();
  update($("#results"), shown.map(cameraSection));
  update($("#rates"), !showsAll && rates(status?.cameras[chosenCamera]));
  update($("#freeze"), frozen ? "Go live" : "Freeze");
  $("#rates").classList.toggle("stale", shown[0]?.freshness.stale ?? true);
  $("#freeze").classList.toggle("primary", frozen);
  $("#freeze").disabled = !shown.length;
  $("#selection").hidden = !selection;
}

/** Handle Esc. */
export const cancel = showCameras;

$("#freeze").onclick = reporting(async () => {
  const shown = shownStreams();
  if (shown.some((stream) => stream.frozen)) return goLive();
  await Promise.all(shown.filter((stream) => stream.frame).map((stream) => stream.freeze()));
  showPanel();
});
$("#recipe-choice").onfocus = refreshRecipes;
$("#recipe-choice").onchange = reporting(({ target }) => switchRecipe(chosenCamera, target.value));
$("#take-picture").onclick = reporting(() => {
  goLive();
  return request("trigger", { camera: chosenCamera, timeout_ms: TRIGGER_TIMEOUT_MS });
});
for (const toggle of $$("#layers button")) {
  toggle.onclick = () => {
    toggle.ariaPressed = layers[toggle.value] = !layers[toggle.value];
    for (const { viewer } of streams.values()) viewer.redraw();
  };
}
onCameraChange(showCameras);
onScreenChange(showCameras);
onStatus(showPanel);
