// Fills the readouts, the table of parts, the findings of `explain`, and the health panel.

import { $, counted, facts, fill, fixed, make, percent, table } from "./dom.js";
import { withSpaces } from "./overlay.js";

const MAX_ROWS = 100; // The table of parts has at most this many rows.
const FULLY_VISIBLE_FRACTION = 0.9; // If less of a part's outline is seen, its row says how much.
export const STATE_SEVERITIES = { live: "good", waiting: "info", silent: "bad", frozen: "warn", failing: "bad" };

export function showReadouts(camera, shownPerSecond) {
  const readouts = [
    ["Camera", fixed(camera?.frames_per_s), "/s"],
    ["Results", fixed(camera?.results_per_s), "/s"],
    ["Shown", fixed(camera && shownPerSecond, 0), "/s"],
    ["Latency", fixed(camera?.latency_ms?.p50), "ms"],
    ["Latency, 95%", fixed(camera?.latency_ms?.p95), "ms"],
    ["Dropped", camera?.dropped.toLocaleString("en") ?? "–", ""],
  ];
  fill(
    $("#readouts"),
    readouts.map(([name, value, unit]) => make("div", make("dt", name), make("dd", value, make("small", unit)))),
  );
}

/** Return the cells of one detection's row. */
function partRow(part) {
  const { x, y, angle } = part.world ?? part;
  const { inspection } = part;
  const name = [
    part.model,
    part.ambiguous && make("span.tag.warn", `or ${part.runner_up}`),
    part.view != null && make("span.tag", `view ${part.view}`),
    part.flipped && make("span.tag", "face down"),
    part.visible < FULLY_VISIBLE_FRACTION && make("span.tag", `${percent(part.visible)} seen`),
    inspection && make(inspection.pass ? "span.tag.good" : "span.tag.bad", inspection.pass ? "pass" : "fail"),
    inspection?.defects.map((defect) =>
      make(
        "div.quiet",
        `${withSpaces(defect.kind)}, ${fixed(defect.size_mm ?? defect.size)}\u00a0${defect.size_mm ? "mm" : "px"}`,
      ),
    ),
    inspection?.gauges.map((gauge) =>
      make("div.quiet", `${gauge.name} ${fixed(gauge.value, 2)} ${gauge.unit}${gauge.pass ? "" : " ✗"}`),
    ),
  ];
  return [name, fixed(x), fixed(y), `${fixed(angle)}°`, fixed(part.confidence, 2)];
}

/** Show a result's verdict and its table of parts. */
export function showParts(result) {
  const { detections = [], unknown = [], verdict } = result ?? {};
  const unit = detections[0]?.world ? "mm" : "px";
  fill(
    $("#verdict"),
    result?.error && make("p.note.bad", result.error),
    result?.complete === false &&
      !result.error &&
      make("p.note.warn", "The search was cut short, so parts may be missing."),
    verdict &&
      make(
        verdict.pass ? "div.note.good" : "div.note.bad",
        make("strong", verdict.pass ? "Pass" : "Fail"),
        verdict.reasons.map((text) => make("p", text)),
      ),
  );
  const unknownRows = unknown.map(({ box: [x, y, width, height], similar }) => [
    [make("span.quiet", "unknown"), similar.length > 0 && make("span.tag.info", `like ${similar[0]}`)],
    ...(unit === "px" ? [fixed(x + width / 2, 0), fixed(y + height / 2, 0)] : ["", ""]),
    "",
    "",
  ]);
  // Rows are sorted by track, so that they do not swap places with every frame.
  const rows = [...[...detections].sort((a, b) => a.track - b.track).map(partRow), ...unknownRows];
  const nothing = make(
    "div.empty",
    make("strong", "No part in view"),
    result && make("span", "If one is missed, click it to learn why."),
  );
  const columns = [counted(detections.length, "part"), `x ${unit}`, `y ${unit}`, "angle", "confidence"];
  fill(
    $("#detections"),
    rows.length ? table(columns, rows.slice(0, MAX_ROWS)) : nothing,
    rows.length > MAX_ROWS && make("p.quiet", `and ${rows.length - MAX_ROWS} more`),
  );
}

/** Split a text so that the command-line options in it are set as code. */
const withOptions = (text) =>
  text.split(/(--[a-z-]+(?: -?[\d.]+:-?[\d.]*\d)?)/).map((fragment, k) => (k % 2 ? make("code", fragment) : fragment));

/** Show the findings of `explain`. `result` is what the daemon's live search published for the same frame. */
export function showFindings(findings, result) {
  const noteFor = (finding) => {
    const subject = finding.model ?? "This object";
    if (!finding.found) {
      const reasons = finding.reasons.map(({ text, advice }) => [
        make("p", withOptions(text)),
        make("p.quiet", withOptions(`→ ${advice}`)),
      ]);
      return make(
        "div.note.warn",
        make("strong", `${subject} is lost`),
        make("span.tag", finding.reasons[0].stage),
        reasons,
      );
    }
    const missedLive = result && !result.detections.some((part) => part.model === finding.model);
    const cause = result?.complete
      ? "The live search did not report it in this frame."
      : "The live search was cut short: raise --budget-ms.";
    const figures = make(
      "p",
      `It scores ${fixed(finding.score, 2)}, and ${percent(finding.visible)} of its outline is seen.`,
    );
    return make("div.note.good", make("strong", `${subject} is found`), figures, missedLive && make("p.quiet", cause));
  };
  fill($("#findings"), findings.map(noteFor));
}

function duration(seconds) {
  const [days, hours, minutes] = [seconds / 86400, (seconds / 3600) % 24, (seconds / 60) % 60].map(Math.floor);
  return days
    ? `${days} d ${hours} h`
    : hours
      ? `${hours} h ${minutes} min`
      : `${minutes} min ${Math.floor(seconds % 60)} s`;
}

/** Return a table of each stage's time, with bars. */
function stageTable(stages) {
  const longest = Math.max(...Object.values(stages).map(({ p50 }) => p50));
  const rows = Object.entries(stages).map(([name, { p50, p95 }]) => {
    const bar = make("i");
    bar.style.width = percent(p50 / longest);
    return [name, make("td.meter", bar), fixed(p50, 2), fixed(p95, 2)];
  });
  return rows.length > 0 && table(["stage", "", "median ms", "95% ms"], rows);
}

export function showHealth(status, name) {
  const camera = status.cameras[name];
  fill(
    $("#health"),
    status.healthy ? make("p.note.good", "No problems.") : status.problems.map((text) => make("p.note.bad", text)),
    camera && [
      make("h3", `Camera ${name}`),
      make(
        "dl.facts",
        facts({
          State: camera.state,
          Size: camera.size?.join(" × "),
          "Looks for": camera.models ? counted(camera.models.length, "model") : "every model",
          Frames: `${camera.received} received, ${camera.dropped} dropped, ${camera.errors} failed`,
          "Last error": camera.last_error,
        }),
      ),
      stageTable(camera.stages_ms),
    ],
    make("h3", "Daemon"),
    make(
      "dl.facts",
      facts({
        Release: status.version,
        "Up for": duration(status.uptime_s),
        Library: status.library.path,
        Workers: status.workers,
        Sources: Object.entries(status.frames).map(([endpoint, up]) =>
          make("div", endpoint, !up && make("span.tag.warn", "not connected")),
        ),
      }),
    ),
  );
}
