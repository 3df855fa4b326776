// The health screen shows the daemon's problems, and each camera's counts and times. The header sums them up.

import { STATE_LABELS, STATE_SEVERITIES, cameraNames } from "../common/cameras.js";
import { $, facts, make, meter, table, update } from "../common/dom.js";
import { counted, duration, fixed, whole, withSpaces } from "../common/format.js";
import { currentScreen, onScreenChange, showScreen } from "../common/navigation.js";
import { connectionFault, onStatus, status } from "../common/status.js";
import { inPageWords } from "../common/wording.js";

/** Return a table of the time that each stage of the search takes. */
function stageTable(stages) {
  const longest = Math.max(...Object.values(stages).map(({ p50 }) => p50));
  const row = ([name, { p50, p95 }]) => [withSpaces(name), meter(p50 / longest), fixed(p50, 2), fixed(p95, 2)];
  const rows = Object.entries(stages).map(row);
  return rows.length > 0 && table("table", ["stage", "", "median ms", "95% ms"], rows);
}

function cameraPanel(name) {
  const camera = status.cameras[name];
  if (!camera) return null;
  const { latency_ms: latency } = camera;
  const state = make(`span.tag.${STATE_SEVERITIES[camera.state]}`, STATE_LABELS[camera.state]);
  return make(
    "section.panel",
    make("div.heading", make("h2", `Camera ${name}`), state),
    facts({
      Size: camera.size?.join(" × "),
      "Looks for": camera.models ? counted(camera.models.length, "model") : "every model",
      "Frames received": whole(camera.received),
      "Frames dropped": whole(camera.dropped),
      "Frames with errors": whole(camera.errors),
      "Last frame": camera.received > 0 && `${duration(camera.quiet_s)} ago`,
      Latency: latency && `${fixed(latency.p50)} ms, and ${fixed(latency.p95)} ms for 95%`,
      "Last error": camera.last_error,
    }),
    stageTable(camera.stages_ms),
  );
}

function daemonPanel() {
  const source = ([endpoint, connected]) => make("div", endpoint, !connected && make("span.tag.warn", "not connected"));
  return make(
    "section.panel",
    make("h2", "Daemon"),
    facts({
      Release: status.version,
      "Up for": duration(status.uptime_s),
      Library: status.library.path,
      Models: whole(status.library.models),
      Workers: whole(status.workers),
      Sources: Object.entries(status.frames).map(source),
    }),
  );
}

function refresh() {
  const summary = !status ? "Not connected" : status.healthy ? "Healthy" : counted(status.problems.length, "problem");
  update($("#state"), summary);
  $("#state").className = `pill with-dot ${status?.healthy ? "good" : "bad"}`;
  if (currentScreen !== "health") return;
  const problems = status?.problems ?? [connectionFault ?? "The daemon does not answer. The page keeps trying."];
  const notes = problems.map((text) => make("p.note.bad", inPageWords(text)));
  update($("#problems"), notes.length ? notes : make("p.note.good", "No problems."));
  update($("#health-panels"), status && [cameraNames.map(cameraPanel), daemonPanel()]);
}

$("#state").onclick = () => showScreen("health");
onStatus(refresh);
onScreenChange(refresh);
