// Reads and writes a model's settings in the teaching form, under the keys of the `teach` and `edit` requests.

import { $ } from "../common/dom.js";
import { Fields } from "../common/forms.js";
import { readGauges, writeGauges } from "./gauges.js";
import { readPickPoints, writePickPoints } from "./pick-points.js";

export const form = $("#model-form");
export const fields = new Fields(form);

/** Return the settings that each view of a model has for itself. */
export const readViewSettings = () => ({ origin: fields.numbers("origin"), picks: readPickPoints() });

export function writeViewSettings({ origin, picks }) {
  fields.set({ origin });
  writePickPoints(picks);
}

export function readSettings() {
  return {
    ...readViewSettings(),
    angle: fields.numbers("angles"),
    scale: fields.numbers("sizes"),
    polarity: fields.input("swap").checked ? "any" : "taught",
    flip: fields.input("flip").checked,
    ignore_colour: fields.input("ignore_colour").checked,
    min_confidence: fields.number("min_confidence"),
    height_mm: fields.number("height_mm"),
    tolerance: fields.text("tolerance"),
    gauges: readGauges(),
    px_per_mm: fields.number("px_per_mm") ?? undefined,
  };
}

/** Put the form back to the settings of a new model. */
export function resetSettings() {
  form.reset();
  writePickPoints([]);
  writeGauges([]);
}

/** Fill the form from the daemon's reply to `model`. */
export function writeSettings(model) {
  const { options } = model;
  fields.set({
    model: model.name,
    angles: options.angle,
    sizes: options.scale,
    swap: options.polarity === "any",
    flip: options.flip,
    ignore_colour: !options.colour,
    min_confidence: options.min_confidence,
    height_mm: model.height_mm || null,
    tolerance: model.tolerance,
    px_per_mm: model.px_per_mm,
  });
  writeViewSettings({ origin: model.source_origin, picks: model.picks });
  writeGauges(model.gauges);
}
