// Presents one frame's result: its verdict and its table of parts.

import { make, table } from "../common/dom.js";
import { counted, fixed, percent } from "../common/format.js";
import { describeDefect, describeGauge, describeReason, inPageWords } from "../common/wording.js";

const MAX_ROWS = 100; // The table of parts has at most this many rows.
const FULLY_VISIBLE_FRACTION = 0.9; // If less of a part's outline is seen, its row says how much.
const MAX_REASONS = 6; // A verdict lists at most this many reasons.
// These say why a part is not offered for picking.
const WITHHELD_LABELS = { clearance: "no clearance", face: "wrong face up", anchor: "anchor", no_anchor: "no anchor" };

/** Return the cells of one detection's row. */
function partRow(part) {
  const { x, y, angle } = part.world ?? part;
  const { inspection } = part;
  const name = [
    make("span.name", part.model),
    part.ambiguous && make("span.tag.warn", part.runner_up === part.model ? "unsure" : `or ${part.runner_up}`),
    part.view != null && make("span.tag", `view ${part.view}`),
    part.slot != null && make("span.tag", `slot ${part.slot}`),
    part.withheld && make("span.tag.info", WITHHELD_LABELS[part.withheld]),
    part.flipped && make("span.tag", "face down"),
    part.visible < FULLY_VISIBLE_FRACTION && make("span.tag", `${percent(part.visible)} seen`),
    inspection && make(inspection.pass ? "span.tag.good" : "span.tag.bad", inspection.pass ? "pass" : "fail"),
    inspection?.defects.map((defect) => make("div.quiet", describeDefect(defect))),
    inspection?.gauges.map((gauge) => make("div.quiet", describeGauge(gauge))),
  ];
  const track = part.track == null ? "" : `#${part.track}`;
  return [name, track, fixed(x), fixed(y), `${fixed(angle)}°`, percent(part.confidence)];
}

/** Return a result's verdict, and its error or warning. */
export function verdictOf({ verdict, error, complete }) {
  const texts = verdict?.reasons ?? [];
  const reasons = [
    texts.slice(0, MAX_REASONS).map((text) => make("p", describeReason(text))),
    texts.length > MAX_REASONS && make("p", `and ${texts.length - MAX_REASONS} more`),
  ];
  return [
    error && make("p.note.bad", inPageWords(error)),
    !complete && !error && make("p.note.warn", "The search was cut short, so parts may be missing."),
    verdict &&
      make(`div.verdict.${verdict.pass ? "good" : "bad"}`, make("strong", verdict.pass ? "Pass" : "Fail"), reasons),
  ];
}

/** Return the table of a result's parts and unknown objects, or nothing if it has neither. */
export function partsTable({ detections, unknown }) {
  const unit = detections[0]?.world ? "mm" : "px";
  const unknownRows = unknown.map(({ box: [x, y, width, height], similar }) => [
    [make("span.name.quiet", "unknown"), similar.length > 0 && make("span.tag.info", `like ${similar[0]}`)],
    "",
    ...(unit === "px" ? [fixed(x + width / 2, 0), fixed(y + height / 2, 0)] : ["", ""]),
    "",
    "",
  ]);
  // Rows are sorted by track, so that they do not swap places with every frame.
  const rows = [...detections.toSorted((a, b) => a.track - b.track).map(partRow), ...unknownRows];
  const columns = [counted(detections.length, "part"), "track", `x ${unit}`, `y ${unit}`, "angle", "conf."];
  if (!rows.length) return null;
  return [
    table("table.parts", columns, rows.slice(0, MAX_ROWS)),
    rows.length > MAX_ROWS && make("p.quiet", `and ${rows.length - MAX_ROWS} more`),
  ];
}
