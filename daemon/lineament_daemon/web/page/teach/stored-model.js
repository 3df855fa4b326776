// Edits a model of the library: its name, its settings, its mask and its examples.

import { request } from "../common/connection.js";
import { confirm } from "../common/dialogs.js";
import { $, $$, button, fill, make } from "../common/dom.js";
import { modelNames, reportChange } from "../common/models.js";
import { drawThumbnail } from "../picture/thumbnail.js";
import { Editor } from "./editor.js";
import { fields, readSettings, readViewSettings, writeSettings, writeViewSettings } from "./settings.js";

/** Return those settings that differ from the stored ones. */
function changesTo(stored, settings) {
  const isChanged = ([key, value]) => value !== undefined && JSON.stringify(value) !== JSON.stringify(stored[key]);
  return Object.fromEntries(Object.entries(settings).filter(isChanged));
}

export class StoredModelEditor extends Editor {
  #shownExample = 0;
  #previewedExample = 0; // The picture is of this example until the shown one's preview arrives.
  #stored;
  #storedFurtherViews;
  #formView = 0; // The form holds the origin and the pick points of this view.
  #views; // These are the settings of each view, as they were when the form last held them.

  /** Open the form for the daemon's reply to `model`. */
  constructor(viewer, model) {
    super(viewer);
    this.model = model;
    // The stored settings pass through the form, so that they are worded as the user's are.
    this.#storedFurtherViews = model.further_views.map((view) => {
      writeViewSettings(view);
      return readViewSettings();
    });
    writeSettings(model);
    this.#stored = readSettings();
    this.#views = [readViewSettings(), ...this.#storedFurtherViews];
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
    this.#views = this.#currentViews;
    this.#formView = this.model.example_views[number] ?? 0;
    writeViewSettings(this.#views[this.#formView]);
    $$("#examples button").forEach((card, index) => (card.ariaPressed = index === number));
    this.changed(0);
  }

  get badge() {
    return `${this.model.name} · example ${this.#shownExample}`;
  }

  /** Return whether the shown example is its view's first, in whose picture the origin and the pick points lie. */
  get #showsFirstOfView() {
    return this.model.example_views.indexOf(this.#formView) === this.#shownExample;
  }

  get sections() {
    const ofExample = [...(this.#showsFirstOfView ? ["view"] : []), ...(this.#shownExample ? [] : ["inspection"])];
    return ["stored", "settings", this.model.kind, ...ofExample];
  }

  get usableTools() {
    if (!this.#showsFirstOfView || this.#previewedExample !== this.#shownExample) return ["move"];
    if (this.#shownExample) return ["move", "origin", "pick"];
    return ["move", "origin", "pick", "gauge", ...(this.model.kind === "picture" ? ["paint", "erase"] : [])];
  }

  get #currentViews() {
    return this.#views.map((settings, view) => (view === this.#formView ? readViewSettings() : settings));
  }

  /** Return only the settings that the user has changed, so that saving leaves all others as they are. */
  get #changedSettings() {
    const [first, ...further] = this.#currentViews;
    const further_views = further.flatMap((settings, index) => {
      const changes = changesTo(this.#storedFurtherViews[index], settings);
      return Object.keys(changes).length ? [{ view: index + 1, ...changes }] : [];
    });
    const changes = changesTo(this.#stored, { ...readSettings(), ...first });
    return further_views.length ? { ...changes, further_views } : changes;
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
    const example = this.#shownExample;
    const preview = await request("preview", { edit: true, example, ...(await this.#requestFields()) });
    this.#previewedExample = example;
    return preview;
  }

  /** Return the model's revision to save on, or null if someone else has changed it and the user backs out. */
  async #agreedRevision() {
    const { name, example_views } = this.model;
    const now = await request("model", { name });
    if (now.revision === this.model.revision) return now.revision;
    const usesNumbers = this.#droppedExamples.length || this.#changedSettings.further_views;
    if (usesNumbers && String(now.example_views) !== String(example_views))
      throw new Error(`The examples of ${name} have changed meanwhile. Open the model again to change them.`);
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
