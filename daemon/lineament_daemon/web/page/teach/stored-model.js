// Edits a model of the library: its name, its settings, its mask and its examples.

import { request } from "../common/connection.js";
import { confirm } from "../common/dialogs.js";
import { $, $$, button, fill, make } from "../common/dom.js";
import { modelNames, reportChange } from "../common/models.js";
import { drawThumbnail } from "../picture/thumbnail.js";
import { Editor } from "./editor.js";
import { fields, readSettings, writeSettings } from "./settings.js";

export class StoredModelEditor extends Editor {
  #shownExample = 0;
  #stored;

  /** Open the form for the daemon's reply to `model`. */
  constructor(viewer, model) {
    super(viewer);
    this.model = model;
    writeSettings(model);
    this.#stored = readSettings();
    $("#inspection").open = Boolean(model.tolerance || model.gauges.length);
    fill(
      $("#examples"),
      model.example_views.map((view, number) => this.#exampleCard(view, number)),
    );
    if (model.mask) this.mask.load(model.mask).then(() => viewer.redraw());
    this.changed(0);
    this.#drawExamples();
  }

  #exampleCard(view, number) {
    const role = view == null ? "Counter-example" : `View ${view}`;
    const show = button("button", [make("canvas"), `${number}: ${role}`], () => this.#showExample(number));
    show.ariaPressed = number === 0;
    const drop = make("input", { type: "checkbox", name: "drop", value: number, ariaLabel: `Drop example ${number}` });
    return make(
      "div.example",
      show,
      number ? make("label.check", drop, "Drop") : make("span.quiet", "Sets the origin"),
    );
  }

  async #drawExamples() {
    for (const [number, canvas] of $$("#examples canvas").entries())
      await drawThumbnail(canvas, this.model.name, number).catch(() => {}); // Showing the example gives the cause.
  }

  #showExample(number) {
    this.#shownExample = number;
    $$("#examples button").forEach((card, index) => (card.ariaPressed = index === number));
    this.changed(0);
  }

  get badge() {
    return `${this.model.name} · example ${this.#shownExample}`;
  }

  get sections() {
    return ["stored", "settings", this.model.kind];
  }

  get usableTools() {
    if (this.#shownExample) return ["move"];
    return ["move", "origin", "pick", "gauge", ...(this.model.kind === "picture" ? ["paint", "erase"] : [])];
  }

  /** Return only the settings that the user has changed, so that saving leaves all others as they are. */
  get #changedSettings() {
    const isChanged = ([key, value]) =>
      value !== undefined && JSON.stringify(value) !== JSON.stringify(this.#stored[key]);
    return Object.fromEntries(Object.entries(readSettings()).filter(isChanged));
  }

  get #droppedExamples() {
    return $$("#examples input:checked").map((input) => Number(input.value));
  }

  get #hasEdits() {
    return Object.keys(this.#changedSettings).length + this.mask.strokes.length + this.#droppedExamples.length > 0;
  }

  get #isRenamed() {
    return fields.text("model") !== this.model.name.trim();
  }

  get hasUnsavedWork() {
    return this.#hasEdits || this.#isRenamed;
  }

  /** Handle input to the named field. */
  onInput(name) {
    return ["model", "drop"].includes(name) ? this.showState() : this.changed();
  }

  get saveProblem() {
    if (this.#isRenamed && modelNames.has(fields.text("model"))) return "Another model has this name.";
    return super.saveProblem || (!this.hasUnsavedWork && "Nothing has been changed yet.");
  }

  async #requestFields() {
    return { name: this.model.name, ...this.#changedSettings, mask: await this.mask.toPng(this.model.source_size) };
  }

  async requestPreview() {
    return request("preview", { edit: true, example: this.#shownExample, ...(await this.#requestFields()) });
  }

  /** Return the model's revision to save on, or null if someone else has changed it and the user backs out. */
  async #agreedRevision() {
    const { name, example_views } = this.model;
    const now = await request("model", { name });
    if (now.revision === this.model.revision) return now.revision;
    if (this.#droppedExamples.length && String(now.example_views) !== String(example_views))
      throw new Error(`The examples of ${name} have changed meanwhile. Open the model again to drop some.`);
    const text = make("p", "Saving sets what you have changed here, and keeps the other change everywhere else.");
    return (await confirm(`${name} has been changed meanwhile`, text, "Save my changes")) ? now.revision : null;
  }

  /** Save the changes, and return whether that was done. */
  async save() {
    const { name } = this.model;
    let revision = await this.#agreedRevision();
    if (revision == null) return false;
    // The name goes first. If either step is refused, the form then still holds exactly what is not yet saved.
    if (this.#isRenamed) {
      const reply = await request("rename", { name, to: fields.text("model") });
      reportChange(`Renamed ${name} to ${reply.name}.`, reply);
      Object.assign(this.model, { name: reply.name, revision: (revision = reply.revision) });
    }
    if (this.#hasEdits) {
      const edits = { ...(await this.#requestFields()), drop_examples: this.#droppedExamples, revision };
      reportChange(`Saved ${this.model.name}.`, await request("edit", edits));
    }
    return true;
  }
}
