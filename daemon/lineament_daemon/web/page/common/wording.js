// Puts the daemon's messages and codes into this page's words. Command-line options become the labels of its fields.

import { capitalised, fixed, withSpaces } from "./format.js";

// The page has a field with this label for each of these options.
const FIELD_LABELS = {
  angle: "Angles",
  flip: "It may lie face down",
  "force-units": "Unit",
  gauge: "Gauges",
  height: "Height",
  "height-mm": "Height",
  "ignore-colour": "Ignore its colour",
  layer: "Layers",
  mask: "Paint out",
  "min-confidence": "Minimum confidence",
  origin: "Origin",
  pick: "Pick points",
  polarity: "Light and dark may swap",
  "px-per-mm": "Pixels for each mm",
  roi: "Box",
  scale: "Sizes",
  tolerance: "Tolerance",
  units: "Unit",
  add: "Add this as a further example",
  "counter-example": "Add this as something that it is not",
  replace: "Replace the model",
};
// These options are settings of a camera, which are made in a recipe or in the configuration file.
const CAMERA_SETTINGS = {
  "budget-ms": "the camera's time budget",
  "max-detections": "the camera's maximum number of parts",
  "min-score": "the camera's minimum score",
  "min-visible": "the camera's minimum visible share",
  model: "the recipe's models",
  region: "the camera's search region",
};
const OPTION = /(?<![\w'-])(?:(a wider|a smaller|its) )?--([a-z][a-z-]*)(?: any\b)?(?:[ =](-?[\d.]+):(-?[\d.]*\d))?/g;
const GAUGE_FEATURE = /\b(hole|edge)@(-?[\d.]+),(-?[\d.]*\d)/g;

export const SLOT_FAULTS = {
  missing: "empty",
  wrong_model: "wrong part",
  unknown: "unknown object",
  face: "wrong face up",
  position: "out of place",
  angle: "wrong angle",
  defective: "defective",
  uncertain: "not certain",
  no_anchor: "no anchor",
};

/** Return a message of the daemon as a sentence in the page's words. */
export function inPageWords(text) {
  const reworded = text.replace(OPTION, (original, determiner, option, low, high) => {
    if (Object.hasOwn(CAMERA_SETTINGS, option))
      return determiner ? CAMERA_SETTINGS[option].replace(/the \S+/, determiner) : CAMERA_SETTINGS[option];
    if (!Object.hasOwn(FIELD_LABELS, option)) return original;
    const start = determiner ? `${determiner} setting of ` : "";
    return `${start}“${FIELD_LABELS[option]}”${low ? ` ${low} to ${high}` : ""}`;
  });
  return capitalised(reworded.replace(GAUGE_FEATURE, "the $1 at $2, $3"));
}

/** Return one of a verdict's reasons. Only the codes at its end are reworded, because the rest may hold names. */
export function describeReason(text) {
  const [, slot, fault] = /^slot: (.*), (\w+)$/.exec(text) ?? [];
  if (fault) return `Slot ${slot}: ${SLOT_FAULTS[fault] ?? withSpaces(fault)}`;
  return capitalised(text.replace(/(, [a-z_]+)+$/, withSpaces));
}

/** Say what an example is to its model, given the reply to `teach` or `preview`. */
export function describeExample({ view }) {
  if (view == null) return "a counter-example";
  if (view === 0) return "a further example";
  return `an example of another side (view ${view}), which has its own origin and pick points, and no inspection`;
}

export function describeDefect({ kind, size, size_mm }) {
  const length = size_mm == null ? `${fixed(size)}\u00a0px` : `${fixed(size_mm, 2)}\u00a0mm`;
  return `${capitalised(withSpaces(kind))}, ${length}`;
}

export function describeGauge({ name, value, unit, pass }) {
  if (value == null) return `${name} could not be measured`;
  return `${name} is ${fixed(value, 2)}\u00a0${unit}${pass ? "" : ", outside its limits"}`;
}
