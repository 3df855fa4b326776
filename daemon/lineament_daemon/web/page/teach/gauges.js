// The rows of a model's gauges. The daemon takes and gives each as one line of text.

import { $ } from "../common/dom.js";
import { RowList } from "../common/forms.js";

const GAUGE = /^(?<name>.*)=(?<kind>\w+) (?<features>.*) (?<low>\S+):(?<high>\S+?)(?<unit>px|mm|deg)$/;
const POINT_FIELDS = ["first", "second"];

export const gauges = new RowList($("#gauges"), $("#gauge-row"));

export const addGauge = (unit) => gauges.add({ name: gauges.unusedName("gauge"), unit });

/** Return the names of the fields that hold a gauge's points. Its kind reads like "distance hole edge". */
export const pointFieldsOf = (row) => POINT_FIELDS.slice(0, row.text("kind").split(" ").length - 1);

export function writeGauges(texts) {
  const rows = texts.map((text) => {
    const { name, kind, features, low, high, unit } = GAUGE.exec(text).groups;
    const pairs = features.split(" ").map((feature) => feature.split("@"));
    if (pairs[1]?.[0] === "hole" && pairs[0][0] === "edge") pairs.reverse();
    const [first, second] = pairs.map(([, point]) => point.split(","));
    const kinds = [kind, ...pairs.map(([feature]) => feature)].join(" ");
    return { name, kind: kinds, first, second, limits: [low, high], unit: unit === "deg" ? "px" : unit };
  });
  gauges.reset(rows);
}

/** Return what the user has yet to give for the first incomplete gauge, or undefined. */
export function gaugeProblem() {
  for (const row of gauges.rows) {
    const name = row.text("name");
    if (!name) return "Give each gauge a name.";
    if (!pointFieldsOf(row).every((field) => row.numbers(field)))
      return `Click what “${name}” measures in the picture.`;
    if (!row.numbers("limits")) return `Give the lower and the upper limit of “${name}”.`;
  }
}

export function readGauges() {
  return gauges.rows.map((row) => {
    const [kind, ...features] = row.text("kind").split(" ");
    const places = features.map((feature, index) => `${feature}@${row.numbers(POINT_FIELDS[index])}`);
    const limits = row.numbers("limits")?.join(":") + (kind === "angle" ? "deg" : row.text("unit"));
    return `${row.text("name")}=${kind} ${places.join(" ")} ${limits}`;
  });
}
