// Edits one recipe beside the live picture. Teaching its anchor, empty scene or slots saves it at once.

import { request } from "../common/connection.js";
import { confirm, toast } from "../common/dialogs.js";
import { $, $$, make } from "../common/dom.js";
import { counted } from "../common/format.js";
import { recipes, refreshRecipes } from "../common/recipes.js";
import { status } from "../common/status.js";
import { transformed } from "../picture/geometry.js";
import { drawAnchor, drawSlot, drawZone } from "../picture/layout.js";
import { anchorMotion } from "./anchor.js";
import {
  fields,
  form,
  lengthOf,
  modelProblem,
  readRecipe,
  readSlot,
  readZone,
  slotRows,
  writeRecipe,
  zoneRows,
} from "./form.js";
import { ZoneTools } from "./zone-tools.js";

const NEW_RECIPE = { name: "", recipe: {}, configured: [], empty_scene: false };
const HINTS = {
  box: "Drag a box to add a zone.",
  polygon: "Click each corner of a zone, and then the first one again.",
  corner: "Drag a zone's corner to move it.",
  anchor: "Click one found part, or two fiducial marks. Then press “Teach the anchor”.",
  move: "Drag to move the picture. Scroll or pinch to zoom.",
};

export class RecipeEditor {
  #entry; // This is the daemon's description of the recipe, as it was last saved.
  #saved; // This is what the form gave at that time.
  #anchorClicks = [];
  #failure = null;

  /** Open the form for a recipe's description, or for a new recipe. */
  constructor(entry = NEW_RECIPE) {
    form.reset();
    this.#load(entry);
  }

  /** Work on this camera's picture from now on. */
  useStream(stream) {
    this.stream = stream;
    this.#anchorClicks = [];
    this.zoneTools = new ZoneTools(
      stream?.viewer,
      () => this.#motion ?? new DOMMatrix(),
      () => this.changed(),
    );
    this.chooseTool(this.#entry.configured.includes("job.zones") ? "move" : "box");
  }

  #load(entry) {
    this.#entry = entry;
    writeRecipe(structuredClone(entry));
    this.#saved = this.#snapshot();
  }

  #snapshot() {
    return JSON.stringify([fields.text("recipe"), readRecipe(this.#entry.recipe)]);
  }

  get hasUnsavedWork() {
    return this.#snapshot() !== this.#saved;
  }

  get #marks() {
    return this.#entry.recipe.job?.anchor?.marks ?? [];
  }

  /** Return how the anchor has moved since it was taught, or null if there is none or it is not found. */
  get #motion() {
    const detections = this.stream?.frame?.result.detections ?? [];
    return this.#marks.length ? anchorMotion(this.#marks, detections) : null;
  }

  chooseTool(name) {
    const { zoneTools } = this;
    const clickAnchor = (at) => {
      this.#anchorClicks = [...this.#anchorClicks, at].slice(this.#anchorClicks.length === 2 ? 2 : 0);
      $("#kit").open = true;
      this.changed();
    };
    for (const tool of $$("#recipe-tools button")) tool.ariaPressed = tool.value === name;
    $("#recipe-hint").textContent = HINTS[name];
    zoneTools.corners = [];
    this.stream?.viewer.use({ anchor: { click: clickAnchor }, move: {} }[name] ?? zoneTools[name]);
    this.showState();
  }

  /** Drop an unfinished polygon, and return whether there was one. */
  cancelDrawing() {
    const wasDrawing = this.zoneTools.corners.splice(0).length > 0;
    this.showState();
    return wasDrawing;
  }

  draw(painter) {
    const motion = this.#motion ?? new DOMMatrix();
    const turnDeg = (-Math.atan2(motion.b, motion.a) * 180) / Math.PI;
    const zoneLabels = zoneRows.rows.map((row) => {
      const zone = readZone(row);
      const selected = row.element.classList.contains("selected");
      return drawZone(painter, { ...zone, polygon: this.zoneTools.polygonOf(zone) }, selected);
    });
    const slotLabels = slotRows.rows.map(readSlot).map(({ name = "", x, y, angle = 0 }) => {
      [x, y] = transformed(motion, [x, y]);
      return drawSlot(painter, { name, x, y, angle: angle + turnDeg });
    });
    const marks = this.#anchorClicks.length
      ? this.#anchorClicks
      : this.#marks.map(({ x, y }) => transformed(motion, [x, y]));
    const anchorLabels = marks.map((position) => drawAnchor(painter, position));
    this.zoneTools.draw(painter);
    for (const label of [...zoneLabels, ...slotLabels, ...anchorLabels]) painter.label(...label);
  }

  changed() {
    this.#failure = null;
    this.showState();
  }

  /** Return why the recipe cannot be saved, or nothing. */
  get #problem() {
    const name = fields.text("recipe");
    if (!name) return "Give the recipe a name.";
    if (!this.#entry.name && recipes.some((each) => each.name === name)) return "Another recipe has this name.";
    return status ? modelProblem() : "The daemon is not connected.";
  }

  showState() {
    const problem = this.#problem;
    const anchorLost = this.#marks.length > 0 && !this.#motion;
    const warning =
      anchorLost && "The anchor is not found in this picture. Zones and slots are drawn where they were taught.";
    const text = this.#failure ?? (problem || warning || "");
    const severity = this.#failure ? "bad" : problem ? "info" : "warn";
    Object.assign($("#recipe-message"), { textContent: text, className: `note ${severity}`, hidden: !text });
    $("#save-recipe").disabled = Boolean(problem);
    for (const step of $$(".teaching-step")) step.disabled = Boolean(problem) || !this.stream?.frame;
    $("#teach-anchor").textContent = this.#anchorClicks.length ? "Teach the anchor" : "Choose the anchor";
    for (const tool of $$("#recipe-tools [data-key]"))
      tool.disabled = this.#entry.configured.includes(tool.dataset.key);
    this.stream?.viewer.redraw();
  }

  /** Run a step while the form is locked, and return its value. Its failure is shown above Save. */
  async #attempt(step) {
    form.inert = true;
    this.#failure = null;
    const value = await step().catch((error) => void (this.#failure = error.message));
    form.inert = false;
    this.showState();
    await refreshRecipes();
    return value;
  }

  /** Store the form's recipe with these keys of its job, and return whether that was done. */
  async #store(jobChanges = {}) {
    const name = this.#entry.name || fields.text("recipe");
    await refreshRecipes();
    const current = recipes.find((each) => each.name === name)?.recipe ?? this.#entry.recipe;
    const warning = make("p", "Saving replaces that change with what this form shows.");
    const isOutdated = JSON.stringify(current) !== JSON.stringify(this.#entry.recipe);
    if (isOutdated && !(await confirm(`${name} has been changed meanwhile`, warning, "Save anyway"))) return false;
    const base = { ...this.#entry.recipe, job: { ...this.#entry.recipe.job, ...jobChanges } };
    this.#load(await request("save_recipe", { name, recipe: readRecipe(base) }));
    return true;
  }

  /** Save the recipe, and return whether that was done. */
  save() {
    return this.#attempt(() => this.#store());
  }

  /** Save the recipe, and teach it something from the frame that is shown. */
  #teach(op, requestFields, describe) {
    return this.#attempt(async () => {
      const still = await this.stream.freeze().finally(() => this.stream.goLive());
      if (!(await this.#store())) return;
      this.#load(await still.request(op, { name: this.#entry.name, ...requestFields }));
      this.#anchorClicks = [];
      toast(describe(this.#entry.recipe.job), "good");
    });
  }

  async teachAnchor() {
    if (!this.#anchorClicks.length) return this.chooseTool("anchor");
    const text = make("p", "They keep their places in the picture, so teach it where it lay when they were set up.");
    const hasLayout = this.#marks.length > 0 && zoneRows.rows.length + slotRows.rows.length > 0;
    if (hasLayout && !(await confirm("Zones and slots follow the present anchor", text, "Teach the anchor"))) return;
    const tolerance = this.#entry.recipe.job?.anchor?.tolerance;
    await this.#teach("teach_anchor", { at: this.#anchorClicks, tolerance }, () => "Taught the anchor.");
  }

  teachEmptyScene() {
    return this.#teach("teach_empty_scene", {}, () => "Taught the empty scene.");
  }

  teachSlots() {
    const tolerances = {
      tolerance: lengthOf(fields.text("slot_tolerance")),
      tolerance_deg: fields.number("slot_tolerance_deg"),
    };
    return this.#teach("teach_slots", tolerances, ({ slots }) => `Taught ${counted(slots.length, "slot")}.`);
  }

  removeAnchor() {
    return this.#attempt(() => this.#store({ anchor: null }));
  }

  removeEmptyScene() {
    return this.#attempt(async () => {
      if (await this.#store()) this.#load(await request("teach_empty_scene", { name: this.#entry.name, remove: true }));
    });
  }
}
