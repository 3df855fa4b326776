// Teaches from a frame, a picture or a drawing: as a new model, as an example of one, or in place of one.

import { chosenCamera } from "../common/cameras.js";
import { confirm, nameList } from "../common/dialogs.js";
import { $, make } from "../common/dom.js";
import { counted, duration } from "../common/format.js";
import { describeModels, modelNames, reportChange } from "../common/models.js";
import { describeExample } from "../common/wording.js";
import { boxBetween } from "../picture/geometry.js";
import { PLAIN } from "../picture/painter.js";
import { drawCloseUp } from "../picture/thumbnail.js";
import { Editor } from "./editor.js";
import { gauges } from "./gauges.js";
import { pickPoints } from "./pick-points.js";
import { fields, readSettings } from "./settings.js";

export class NewModelEditor extends Editor {
  #draggedBox = null;
  #untouched;

  constructor(viewer, still, name, box) {
    super(viewer);
    Object.assign(this, { still, isDrawing: still.kind === "drawing" });
    fields.set({ model: name, swap: this.isDrawing });
    this.#untouched = this.#snapshot();
    fields.set({ box });
    if (!box) still.keepCopy();
    this.changed(0);
  }

  get badge() {
    return this.still.filename ?? `${this.still.camera} · frozen · ${duration(this.still.ageS)} old`;
  }

  #snapshot() {
    return JSON.stringify([fields.text("model"), fields.numbers("box"), this.#sourceFields(), readSettings()]);
  }

  get hasUnsavedWork() {
    return this.mask.strokes.length > 0 || this.#snapshot() !== this.#untouched;
  }

  /** Return the names of the models that have the name, or one of the names, that this picture or drawing gives. */
  get #existingModels() {
    const name = fields.text("model");
    const parts = this.preview?.parts ?? 1;
    const names = parts > 1 ? Array.from({ length: parts }, (_, index) => `${name}-${index + 1}`) : [name];
    return names.filter((each) => modelNames.has(each));
  }

  /** Return "add" or "counter_example" if the picture joins an existing model. */
  get #exampleRole() {
    const choice = !this.isDrawing && this.#existingModels.length > 0 && fields.text("existing");
    return choice !== "replace" && choice;
  }

  get sections() {
    return [
      ...(this.isDrawing ? ["drawing", "drawing-file"] : ["picture", "box"]),
      ...(this.preview && fields.numbers("box") ? ["close-up"] : []),
      ...(this.#exampleRole ? [] : ["settings", "view", "inspection"]),
      ...(!this.isDrawing && this.#existingModels.length ? ["existing"] : []),
    ];
  }

  get usableTools() {
    const ofPicture = this.isDrawing ? [] : ["box", "paint", "erase"];
    return [...ofPicture, ...(this.#exampleRole ? [] : ["origin", "pick", "gauge"]), "move"];
  }

  get tools() {
    const box = {
      drag: (from, to) => (this.#draggedBox = boxBetween(from, to, this.still.size)),
      drop: () => this.#draggedBox && this.#useBox(this.#draggedBox),
      cancel: () => (this.#draggedBox = null),
    };
    return { ...super.tools, box };
  }

  /** Take a newly dragged box. What was placed in the previous one belongs to another part, and is cleared. */
  #useBox(box) {
    fields.set({ box, origin: null });
    pickPoints.reset();
    gauges.reset();
    [this.#draggedBox, this.preview] = [null, null];
    this.changed(0);
  }

  /** Handle input to the named field. */
  onInput(name) {
    if (name !== "model") return this.changed();
    const hadChoice = fields.text("existing");
    fields.set({ existing: null }); // The choice was made for the previous name.
    return hadChoice ? this.changed() : this.showState();
  }

  draw(painter) {
    const box = this.#draggedBox ?? fields.numbers("box");
    const showsPart = !this.#draggedBox && this.preview?.part_outline.length > 0;
    if (box && !showsPart) painter.spotlight(box);
    if (!this.#draggedBox) super.draw(painter);
    if (box) painter.box(box, PLAIN, [5, 6]);
  }

  showState() {
    super.showState();
    if (this.sections.includes("close-up"))
      drawCloseUp($("#close-up"), this.viewer.bitmap, this.still.size, fields.numbers("box"), this.preview);
  }

  get previewProblem() {
    return this.still.kind === "frame" && !fields.numbers("box") ? "Drag a box round the part." : super.previewProblem;
  }

  get saveProblem() {
    const undecided = this.sections.includes("existing") && !fields.text("existing");
    return undecided ? "A model has this name: choose what to do with the picture." : super.saveProblem;
  }

  describe(preview) {
    if (this.#exampleRole) return [`It will be added as ${describeExample(preview)}.`];
    const sheet = preview.parts > 1 && `It is the first of ${preview.parts} parts, which will all be taught.`;
    return [...super.describe(preview), sheet];
  }

  #sourceFields() {
    if (!this.isDrawing) return { roi: fields.numbers("box") };
    const units = fields.text("units");
    return { units, force_units: units != null, layers: fields.text("layers")?.split(/\s*,\s*/) };
  }

  async #requestFields() {
    const source = { ...this.#sourceFields(), mask: await this.mask.toPng(this.still.size) };
    if (this.#exampleRole) return { ...source, name: fields.text("model"), [this.#exampleRole]: true };
    return { ...source, ...readSettings(), camera: this.isDrawing ? chosenCamera : undefined };
  }

  async requestPreview() {
    // The copy is fetched afterwards, because encoding it would delay the first preview.
    return this.still.request("preview", await this.#requestFields()).finally(() => this.still.keepCopy());
  }

  /** Teach, and return whether that was done. The user is asked about each model that would be replaced. */
  async save() {
    const addsExample = this.#exampleRole;
    const replaced = addsExample ? [] : this.#existingModels;
    const warning = [make("p", "These go, with their examples and settings:"), nameList(replaced)];
    if (replaced.length && !(await confirm(`Replace ${counted(replaced.length, "model")}?`, warning, "Replace")))
      return false;
    const naming = addsExample ? {} : { name: fields.text("model"), replace_models: replaced };
    const reply = await this.still.request("teach", { ...naming, ...(await this.#requestFields()) });
    const names = describeModels(reply.names);
    reportChange(addsExample ? `${names} now has ${describeExample(reply)}.` : `Taught ${names}.`, reply);
    return true;
  }
}
