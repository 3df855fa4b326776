// The rows of a model's gauges. The daemon takes and gives each as one line of text.

import { $ } from "../common/dom.js";
import { fixed } from "../common/format.js";
import { RowList } from "../common/forms.js";

const GAUGE = /^(?<name>.*)=(?<kind>\w+) (?<features>.*) (?<low>\S+):(?<high>\S+?)(?<unit>px|mm|deg)$/;
const TAUGHT_VALUE_DIGITS = { px: 1, mm: 2, deg: 1 };
const NO_LIMITS = [0, 0]; // These let a gauge be previewed before the user has given its limits.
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

/** Return what the user has yet to give before each gauge can be measured, or undefined. */
export function gaugeProblem() {
  for (const row of gauges.rows) {
    const name = row.text("name");
    if (!name) return "Give each gauge a name.";
    if (!pointFieldsOf(row).every((field) => row.numbers(field)))
      return `Click what “${name}” measures in the picture.`;
  }
}

/** Return a request for the first gauge's limits that are missing, or undefined. */
export function limitsProblem() {
  const row = gauges.rows.find((each) => !each.numbers("limits"));
  return row && `Give the lower and the upper limit of “${row.text("name")}”.`;
}

/** Show in each gauge's row what the taught part measures, given a preview's `gauge_values`. */
export function showTaughtValues(values = []) {
  gauges.rows.forEach(({ element }, index) => {
    const { value, unit } = values[index] ?? {};
    $("output", element).textContent =
      value == null ? "" : `The taught part measures ${fixed(value, TAUGHT_VALUE_DIGITS[unit])} ${unit}.`;
  });
}

export function readGauges() {
  return gauges.rows.map((row) => {
    const [kind, ...features] = row.text("kind").split(" ");
    const places = features.map((feature, index) => `${feature}@${row.numbers(POINT_FIELDS[index])}`);
    const limits = (row.numbers("limits") ?? NO_LIMITS).join(":") + (kind === "angle" ? "deg" : row.text("unit"));
    return `${row.text("name")}=${kind} ${places.join(" ")} ${limits}`;
  });
}
