// Reads and writes a recipe in its form. Keys that the form does not show are kept as they are.

import { $, $$, fill } from "../common/dom.js";
import { counted } from "../common/format.js";
import { Fields, RowList } from "../common/forms.js";
import { modelNames } from "../common/models.js";

export const form = $("#recipe-form");
export const fields = new Fields(form);
export const modelRows = new RowList($("#recipe-models"), $("#recipe-model-row"));
export const zoneRows = new RowList($("#zones"), $("#zone-row"));
export const slotRows = new RowList($("#slots"), $("#slot-row"));

/** Return a length as the daemon takes it: a number of pixels, or a text with its unit. */
export function lengthOf(text) {
  return text == null || Number.isNaN(Number(text)) ? text : Number(text);
}

/** Return a map without its empty values, or null if nothing is left. */
function withoutEmpty(map) {
  const entries = Object.entries(map).filter(([, value]) => value != null && value.length !== 0);
  return entries.length ? Object.fromEntries(entries) : null;
}

/** Return the values of a zone's row. The row keeps the whole zone as its `data`. */
export const zoneValues = (zone) => ({ ...zone, follows_anchor: zone.follows_anchor ?? true, data: zone });

export const readZone = (row) => ({
  ...row.data,
  name: row.text("name") ?? "",
  ignore: row.input("ignore").checked,
  follows_anchor: row.input("follows_anchor").checked,
});

export function readSlot(row) {
  const tolerances = { tolerance: lengthOf(row.text("tolerance")), tolerance_deg: row.number("tolerance_deg") };
  return withoutEmpty({ ...row.data, name: row.text("name"), ...tolerances });
}

/** Fill the form from the daemon's description of a recipe. */
export function writeRecipe({ name, recipe, configured, empty_scene }) {
  const { search = {}, job = {} } = recipe;
  const expected = new Map(Object.entries(job.expect ?? {}));
  const models = new Set([...(search.models ?? []), ...expected.keys()]);
  fields.set({
    recipe: name,
    number: recipe.number,
    exposure_us: recipe.exposure_us,
    only_these: search.models != null || !models.size,
    face: job.face,
    pick: job.pick,
    clearance: job.clearance,
    reach: job.conveyor?.reach,
  });
  modelRows.reset([...models].map((model) => ({ name: model, count: expected.get(model) })));
  zoneRows.reset(job.zones?.map(zoneValues));
  slotRows.reset(job.slots?.map((slot) => ({ ...slot, data: slot })));
  const marks = job.anchor?.marks.map((mark) => mark.model);
  fill($("#anchor-state"), marks ? marks.join(" and ") : "none");
  fill($("#scene-state"), empty_scene ? "taught" : "not taught");
  fill($("#slots-state"), job.slots?.length ? counted(job.slots.length, "slot") : "none");
  form.classList.toggle("anchored", Boolean(marks));
  fields.input("recipe").readOnly = Boolean(name);
  $("#remove-anchor").hidden = !marks;
  $("#remove-scene").hidden = !empty_scene;
  $("#configured-keys").hidden = !configured.length;
  for (const part of $$("[data-keys]", form))
    part.disabled = part.dataset.keys.split(" ").some((key) => configured.includes(key));
}

/** Return the `stored` recipe with the form's values. */
export function readRecipe(stored) {
  const models = modelRows.rows.map((row) => [row.text("name"), row.number("count")]).filter(([name]) => name);
  const job = {
    ...stored.job,
    expect: withoutEmpty(Object.fromEntries(models)),
    face: fields.text("face"),
    pick: fields.text("pick"),
    clearance: lengthOf(fields.text("clearance")),
    conveyor: withoutEmpty({ ...stored.job?.conveyor, reach: lengthOf(fields.text("reach")) }),
    zones: zoneRows.rows.map(readZone),
    slots: slotRows.rows.map(readSlot),
  };
  if (!job.conveyor && stored.job?.conveyor && stored.job.conveyor.reach == null) job.conveyor = {};
  const searched = fields.input("only_these").checked ? models.map(([name]) => name) : null;
  const recipe = {
    ...stored,
    number: fields.number("number"),
    exposure_us: fields.number("exposure_us"),
    search: withoutEmpty({ ...stored.search, models: searched }),
    job: withoutEmpty(job),
  };
  return withoutEmpty(recipe) ?? {};
}

/** Return what is wrong with the list of models, or nothing. */
export function modelProblem() {
  const names = modelRows.rows.map((row) => row.text("name")).filter(Boolean);
  const unknown = names.find((name) => !modelNames.has(name));
  const repeated = names.find((name, index) => names.indexOf(name) < index);
  return (unknown && `The library has no model ${unknown}.`) || (repeated && `${repeated} is listed twice.`);
}
