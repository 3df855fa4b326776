// Lists the daemon's cameras in the header, and keeps the user's choice among them.

import { $, button, update } from "./dom.js";
import { naturalOrder } from "./format.js";
import { saveChoice, savedChoice } from "./navigation.js";
import { onStatus, status } from "./status.js";

export const STATE_SEVERITIES = { live: "good", waiting: "info", silent: "bad", frozen: "warn", failing: "bad" };
export const STATE_LABELS = {
  live: "live",
  waiting: "waiting for a frame",
  silent: "camera silent",
  frozen: "camera stuck",
  failing: "only errors",
};

export let cameraNames = [];
/** The name of the camera that the screens work with, or undefined if there is none. */
export let chosenCamera;
/** Whether the live screen shows all cameras side by side. */
export let showsAll = false;

const listeners = [];
export const onCameraChange = (listener) => listeners.push(listener);

/** Choose a camera by its name. Null chooses all. */
export function chooseCamera(name) {
  if (name != null) saveChoice("camera", name);
  saveChoice("all", name == null ? "1" : null);
  refresh();
}

function cameraButton(name) {
  const severity = STATE_SEVERITIES[status?.cameras[name]?.state] ?? "quiet";
  const tab = button(`button.with-dot.${severity}`, name, () => chooseCamera(name));
  return Object.assign(tab, { title: name, ariaPressed: !showsAll && name === chosenCamera });
}

function refresh() {
  const before = JSON.stringify([cameraNames, chosenCamera, showsAll]);
  // A restarted daemon lists no camera at first. The last pictures then stay, dimmed.
  if (status && Object.keys(status.cameras).length) cameraNames = Object.keys(status.cameras).sort(naturalOrder);
  const live = cameraNames.find((name) => status?.cameras[name]?.state === "live");
  chosenCamera = [savedChoice("camera"), chosenCamera, live, cameraNames[0]].find((name) => cameraNames.includes(name));
  showsAll = savedChoice("all") != null && cameraNames.length > 1;
  const all = button("button", "All", () => chooseCamera(null));
  all.ariaPressed = showsAll;
  update($("#cameras"), cameraNames.map(cameraButton), cameraNames.length > 1 && all);
  if (before !== JSON.stringify([cameraNames, chosenCamera, showsAll])) for (const listener of listeners) listener();
}

onStatus(refresh);
