// What teaching a new model and editing a stored one share: the tools, the drawing, and the preview of what is learnt.

import { $, $$ } from "../common/dom.js";
import { fixed } from "../common/format.js";
import { bitmapOf } from "../common/still.js";
import { inPageWords } from "../common/wording.js";
import { pointsOf, transformed } from "../picture/geometry.js";
import { INFO, WARN } from "../picture/painter.js";
import { addGauge, gaugeProblem, gauges, limitsProblem, pointFieldsOf, showTaughtValues } from "./gauges.js";
import { Mask } from "./mask.js";
import { addPickPoint, pickPoints } from "./pick-points.js";
import { fields, resetSettings } from "./settings.js";

const PREVIEW_DELAY_MS = 120; // While the user types or clicks, a preview waits this long for the next change.
const CLICK_RESOLUTION_PX = 0.01; // A clicked position is rounded to about this in the picture, whatever its unit.
const HINTS = {
  box: "Drag a box round the part, with a little background on every side.",
  paint: "Paint over what varies from part to part, such as print, glare or a neighbour.",
  erase: "Rub out paint, so that edges there are learnt again.",
  origin: "Click the point whose position is to be reported.",
  pick: "Click where the gripper takes the part, or drag from there to turn it too.",
  gauge: "Click the holes or edges that the selected gauge measures.",
  move: "Drag to move the picture. Scroll or pinch to zoom.",
};

const symmetryOf = (symmetry) =>
  symmetry === 0 ? "It is round." : symmetry > 1 && `Its symmetry is ${symmetry}-fold.`;

/**
 * A subclass supplies `requestPreview()`, `save()`, `usableTools`, `sections` (the parts of the form to show) and
 * `hasUnsavedWork`. It may add to `tools`, `draw`, `previewProblem`, `saveProblem` and `describe`.
 */
export class Editor {
  mask = new Mask();
  preview = null;
  // This maps the form's coordinates, which are the whole picture's or the drawing's own, to the viewer's.
  #toViewer = new DOMMatrix();
  #failure = null;
  #timer = null;
  #revision = 0; // This counts the changes to the form, and is NaN after `close`.
  #previewing = false;
  #tool = null;

  constructor(viewer) {
    this.viewer = viewer;
    viewer.paint = (painter) => this.draw(painter);
    resetSettings();
  }

  close() {
    clearTimeout(this.#timer);
    this.#revision = NaN;
    this.viewer.use({});
  }

  /** Return the tools by their names. */
  get tools() {
    const onChange = () => this.changed();
    const brushWidth = () => $("#brush-size").value / this.viewer.scale;
    const setOrigin = (at) => {
      fields.set({ origin: this.#toForm(at) });
      this.changed();
    };
    return {
      paint: this.mask.brush(false, brushWidth, onChange),
      erase: this.mask.brush(true, brushWidth, onChange),
      origin: { click: setOrigin },
      pick: this.#pickTool(),
      gauge: { click: (at) => this.#placeGaugePoint(at) },
      move: {},
    };
  }

  chooseTool(name) {
    this.#tool = name;
    for (const tool of $$("#tools button")) tool.ariaPressed = tool.value === name;
    $("#teach-hint").textContent = HINTS[name];
    $("#brush").hidden = !["paint", "erase"].includes(name);
    this.viewer.use(this.tools[name]);
  }

  /** Return the unit that a new gauge starts with. */
  get gaugeUnit() {
    return this.preview?.has_scale ? "mm" : "px";
  }

  #pickTool() {
    const place = (at, angle) => (pickPoints.selected ?? addPickPoint()).set({ at: this.#toForm(at), ...angle });
    const onChange = () => this.changed();
    return {
      click: (at) => {
        place(at);
        onChange();
      },
      drag: (from, [x, y]) =>
        place(from, { angle: Math.round((Math.atan2(from[1] - y, x - from[0]) * 180) / Math.PI) }),
      drop: onChange,
      cancel: onChange,
    };
  }

  /** Set the selected gauge's next point. When it has all its points, start again with the first. */
  #placeGaugePoint(at) {
    const row = gauges.selected ?? addGauge(this.gaugeUnit);
    const field = pointFieldsOf(row).find((name) => !row.numbers(name));
    row.set(field ? { [field]: this.#toForm(at) } : { first: this.#toForm(at), second: null });
    this.changed();
  }

  #toForm(point) {
    const pixelsPerUnit = Math.hypot(this.#toViewer.a, this.#toViewer.b);
    const digits = Math.max(Math.ceil(Math.log10(pixelsPerUnit / CLICK_RESOLUTION_PX)), 0);
    return transformed(this.#toViewer.inverse(), point).map((value) => +value.toFixed(digits));
  }

  #fromForm(point) {
    return transformed(this.#toViewer, point);
  }

  draw(painter) {
    const { preview } = this;
    if (this.usableTools.includes("paint")) this.mask.draw(painter);
    if (preview) {
      painter.model(preview);
      for (const footprint of preview.footprints) painter.dots(pointsOf(footprint), INFO);
      if (preview.outline.byteLength) painter.axes(preview.origin);
    }
    if (!this.usableTools.includes("pick")) return;
    for (const row of pickPoints.rows) {
      const at = row.numbers("at") ? this.#fromForm(row.numbers("at")) : preview?.origin;
      if (!at) continue;
      painter.pick(at, row.number("angle") ?? 0, WARN);
      painter.label(row.text("name") ?? "", [at], WARN);
    }
    if (!this.usableTools.includes("gauge")) return;
    for (const row of gauges.rows) {
      const points = pointFieldsOf(row).flatMap((name) =>
        row.numbers(name) ? [this.#fromForm(row.numbers(name))] : [],
      );
      for (const point of points) painter.ring(point, 4, INFO);
      painter.line(points, INFO, [4, 4]);
      painter.label(row.text("name") ?? "", points, INFO);
    }
  }

  /** Redraw after a change that affects what is learnt, and schedule a new preview. */
  changed(delayMs = PREVIEW_DELAY_MS) {
    this.#revision++;
    this.#failure = null;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#updatePreview(), delayMs);
    this.showState();
  }

  /** Request the preview again if it has failed only because the daemon was away. */
  retry() {
    if (this.#failure && !this.#failure.reply) this.changed();
  }

  /** Return what the user must give before anything can be learnt, or nothing. */
  get previewProblem() {
    return this.sections.includes("settings") && gaugeProblem();
  }

  /** Return what else the user must give before saving, or nothing. */
  get saveProblem() {
    if (!fields.text("model")) return "Give the part a name.";
    return this.sections.includes("settings") && limitsProblem();
  }

  /** Return the sentences that say what will be learnt. */
  describe({ part_outline, uses_colour, symmetry, size_mm }) {
    const subject = part_outline.length || size_mm ? "The outlined part" : "No separate part is seen, so the whole box";
    return [
      `${subject} will be learnt${uses_colour ? ", with its colour" : ""}.`,
      symmetryOf(symmetry),
      size_mm && `It measures ${size_mm.map((side) => fixed(side, 2)).join(" × ")} mm.`,
    ];
  }

  /** Return the message above Save, its severity, and whether saving is possible. */
  #state() {
    const { preview, previewProblem, saveProblem } = this;
    if (previewProblem) return [previewProblem, "info", false];
    if (this.#failure) return [this.#failure.message, "bad", false];
    if (preview?.findable === false) return ["There are too few edges here to find a part by.", "bad", false];
    const warnings = preview?.warnings?.map((text) => `${inPageWords(text)}.`) ?? [];
    const sentences = [...(preview ? this.describe(preview) : ["Learning…"]), ...warnings, saveProblem];
    const severity = warnings.length ? "warn" : saveProblem || !preview ? "info" : "good";
    return [sentences.filter(Boolean).join(" "), severity, !saveProblem];
  }

  /** Update the form's sections, the tools and the message above Save. */
  showState() {
    const { sections, usableTools } = this;
    const [textContent, severity, canSave] = this.#state();
    for (const part of $$("#teach [data-section]")) part.hidden = !sections.includes(part.dataset.section);
    for (const tool of $$("#tools button")) tool.disabled = !usableTools.includes(tool.value);
    if (!usableTools.includes(this.#tool)) this.chooseTool(usableTools[0]);
    Object.assign($("#teach-message"), { textContent, className: `note ${severity}` });
    $("#save").disabled = !canSave;
    this.viewer.redraw();
  }

  /** Request a preview and show it. At most one request is pending, and an outdated reply is not shown. */
  async #updatePreview() {
    if (this.#previewing || this.previewProblem) return;
    const revision = this.#revision;
    let [preview, bitmap, failure] = [null, null, null];
    this.#previewing = true;
    try {
      preview = await this.requestPreview();
      bitmap = preview.jpeg && (await bitmapOf(preview.jpeg));
    } catch (error) {
      failure = error;
    }
    this.#previewing = false;
    if (revision !== this.#revision) return Number.isNaN(this.#revision) || this.#updatePreview();
    [this.preview, this.#failure] = [preview, failure];
    showTaughtValues(preview?.gauge_values);
    if (bitmap) {
      this.viewer.show(bitmap, preview.size);
      this.#toViewer = new DOMMatrix(preview.matrix);
    }
    this.showState();
  }
}
