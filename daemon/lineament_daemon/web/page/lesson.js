// Teaches one part from a still. The form holds the settings, the tools write into it, and the picture shows them.

import { $, $$, counted, make, reporting, toast } from "./dom.js";
import * as gallery from "./gallery.js";
import { ask, bitmapOf } from "./link.js";
import { BAD, INFO, PLAIN, WARN, distance, pointsOf } from "./pen.js";

const PREVIEW_DELAY_MS = 120; // A preview is requested this long after the last change.
const MIN_REGION_PX = 8; // A drawn region with a shorter side is discarded.
const MIN_ROTATION_DRAG_PX = 12; // A shorter drag on the screen does not set the pick point's angle.
const HINTS = {
  region: "Drag a box round the part, with a little background on every side.",
  paint: "Paint over what varies from part to part, such as print, glare or a neighbour.",
  erase: "Rub out paint, so that edges there are learnt again.",
  origin: "Click the point whose position is to be reported.",
  pick: "Click where the gripper takes the part, and drag to turn it.",
  move: "Drag to move the picture. Scroll or pinch to zoom.",
};

const form = $("#lesson");
const field = (name) => form.elements.namedItem(name);

/** Return the values of the form's inputs with this name, or null if any is empty. */
function numbers(name) {
  const values = [...field(name)].map((input) => input.valueAsNumber);
  return values.some(Number.isNaN) ? null : values;
}

/** Write values into the form's inputs with this name. Null clears them. */
function setNumbers(name, values) {
  field(name).forEach((input, k) => (input.value = values ? +values[k].toFixed(2) : ""));
}

/** Describe what an added example becomes, given the reply to a teach or preview request. */
const roleOf = ({ view }) => (view == null ? "a counter-example" : `an example of view ${view}`);

export class Lesson {
  #strokes = [];
  #preview = null;
  // This maps the form's coordinates to the picture's. For a drawing, the form holds the drawing's own coordinates.
  #toPicture = new DOMMatrix();
  #timer = null;
  #revision = 0; // This counts the changes to the form, and is NaN after `close`.
  #previewing = false;
  #adding = false; // The picture is a further example or a counter-example of an existing model.
  #paintLayer = make("canvas");

  /** Open the form for a still. `onEnd` is called with whether the part was saved. */
  constructor(still, viewer, camera, name, onEnd) {
    Object.assign(this, { still, viewer, camera, onEnd, isDrawing: still.kind === "drawing" });
    form.reset();
    field("name").value = name;
    for (const part of $$("[data-for]")) part.hidden = part.dataset.for !== (this.isDrawing ? "drawing" : "picture");
    for (const tool of $$("[data-tool]")) tool.onclick = () => this.choose(tool.dataset.tool);
    form.oninput = ({ target }) => {
      const wasAdding = this.#adding;
      this.#showName();
      // The name matters to the preview only when an example is added to that model.
      if (wasAdding || this.#adding || !["name", "existing", "brush"].includes(target.name)) this.#changed();
    };
    form.onsubmit = (event) => {
      event.preventDefault();
      reporting(() => this.#save())();
    };
    $("#cancel").onclick = () => onEnd(false);
    $("#undo-stroke").onclick = () => {
      this.#strokes.pop();
      this.#changed();
    };
    viewer.paint = (pen) => this.#draw(pen);
    this.choose(this.isDrawing ? "origin" : "region");
    this.#showName();
    this.#changed();
  }

  close() {
    clearTimeout(this.#timer);
    this.#revision = NaN;
  }

  /** Switch to the named tool. */
  choose(name) {
    for (const tool of $$("[data-tool]")) tool.ariaPressed = tool.dataset.tool === name;
    $("#hint").textContent = HINTS[name];
    const tools = {
      region: () => this.#regionTool(),
      paint: () => this.#brushTool(false),
      erase: () => this.#brushTool(true),
      origin: () => ({
        click: (position) => {
          setNumbers("origin", this.#toFormCoordinates(position));
          this.#changed();
        },
      }),
      pick: () => this.#pickTool(),
      move: () => ({}),
    };
    this.viewer.use(tools[name]());
  }

  #toFormCoordinates([x, y]) {
    const point = this.#toPicture.inverse().transformPoint({ x, y });
    return [point.x, point.y];
  }

  #toPictureCoordinates([x, y]) {
    const point = this.#toPicture.transformPoint({ x, y });
    return [point.x, point.y];
  }

  #regionTool() {
    let from;
    let before;
    const corner = (position) =>
      position.map((value, axis) => Math.min(Math.max(Math.round(value + 0.5), 0), this.still.size[axis]));
    return {
      start: (position) => ([from, before] = [corner(position), numbers("roi")]),
      drag: (position) => {
        const [x, y] = corner(position);
        setNumbers("roi", [Math.min(x, from[0]), Math.min(y, from[1]), Math.abs(x - from[0]), Math.abs(y - from[1])]);
      },
      end: () => {
        if (Math.min(...(numbers("roi")?.slice(2) ?? [0])) < MIN_REGION_PX) setNumbers("roi", before);
        this.#changed();
      },
      cancel: () => setNumbers("roi", before),
    };
  }

  #brushTool(erases) {
    return {
      start: (position) =>
        this.#strokes.push({ erases, width: field("brush").value / this.viewer.scale, positions: [position] }),
      drag: (position) => this.#strokes.at(-1)?.positions.push(position),
      end: () => this.#changed(),
      cancel: () => this.#strokes.pop(),
    };
  }

  #pickTool() {
    let from;
    let before;
    return {
      start: (position) => {
        [from, before] = [position, numbers("pick")];
        setNumbers("pick", this.#toFormCoordinates(position));
      },
      drag: ([x, y]) => {
        const turned = distance([x, y], from) * this.viewer.scale > MIN_ROTATION_DRAG_PX;
        field("pick_angle").value = turned ? Math.round((Math.atan2(from[1] - y, x - from[0]) * 180) / Math.PI) : "";
      },
      end: () => this.#changed(),
      cancel: () => setNumbers("pick", before),
    };
  }

  /** Clear a canvas whose top left lies at `corner` in the picture, draw the strokes, and return its context. */
  #drawStrokes(canvas, [width, height], corner, scale, colour) {
    const context = Object.assign(canvas, { width, height }).getContext("2d");
    context.setTransform(scale, 0, 0, scale, -corner[0] * scale, -corner[1] * scale);
    Object.assign(context, { lineCap: "round", lineJoin: "round", strokeStyle: colour });
    for (const { erases, width: lineWidth, positions } of this.#strokes) {
      Object.assign(context, {
        lineWidth,
        globalCompositeOperation: erases ? "destination-out" : "source-over",
      }).beginPath();
      context.moveTo(positions[0][0] - 0.01, positions[0][1]);
      for (const position of positions) context.lineTo(...position);
      context.stroke();
    }
    return context;
  }

  /** Return a PNG that is white where edges are learnt, or null if nothing is painted out. */
  async #mask() {
    if (!this.#strokes.length) return null;
    const context = this.#drawStrokes(make("canvas"), this.still.size, [-0.5, -0.5], 1, "black");
    Object.assign(context, { globalCompositeOperation: "destination-over", fillStyle: "white" }).fillRect(
      -1,
      -1,
      1e5,
      1e5,
    );
    return new Promise((resolve, reject) =>
      context.canvas.toBlob((blob) =>
        blob ? resolve(blob) : reject(new Error("This browser cannot paint on so large a picture.")),
      ),
    );
  }

  #draw(pen) {
    const { context } = pen;
    const region = numbers("roi");
    const pick = numbers("pick");
    const preview = this.#preview;
    if (region) {
      pen.spotlight(region);
      pen.box(region, PLAIN, [5, 6]);
    }
    if (this.#strokes.length) {
      const { clientWidth, clientHeight } = context.canvas;
      const layer = this.#drawStrokes(this.#paintLayer, [clientWidth, clientHeight], pen.corner, pen.scale, BAD).canvas;
      Object.assign(context, { globalAlpha: 0.45 }).drawImage(layer, 0, 0);
      context.globalAlpha = 1;
    }
    if (preview) {
      pen.model(preview);
      for (const footprint of preview.footprints) pen.dots(pointsOf(footprint), INFO);
      if (preview.outline.byteLength) pen.axes(preview.origin);
    }
    if (pick && !this.#adding) pen.pick(this.#toPictureCoordinates(pick), field("pick_angle").valueAsNumber || 0, WARN);
  }

  /** Return the fields of a teach or preview request. */
  async #fields() {
    const text = (name) => field(name).value.trim() || null;
    const number = (name) => text(name) && field(name).valueAsNumber;
    if (this.#adding) {
      const example = { still: this.still.still, roi: numbers("roi"), mask: await this.#mask() };
      return { name: text("name"), [text("existing")]: true, ...example };
    }
    const pick = numbers("pick") ?? (text("gripper") && "origin");
    const ofDrawing = {
      camera: this.camera,
      px_per_mm: number("px_per_mm"),
      units: text("units"),
      layers: text("layers")?.split(/\s*,\s*/),
    };
    return {
      still: this.still.still,
      origin: numbers("origin"),
      angle: numbers("angle"),
      scale: numbers("scale"),
      flip: field("flip").checked,
      ignore_colour: field("ignore_colour").checked,
      min_confidence: number("min_confidence"),
      picks: pick && [`pick=${pick} angle ${number("pick_angle") ?? 0} ${text("gripper") ?? ""}`],
      tolerance: text("tolerance"),
      height_mm: number("height_mm"),
      ...(this.isDrawing
        ? ofDrawing
        : { roi: numbers("roi"), polarity: field("swap").checked ? "any" : null, mask: await this.#mask() }),
    };
  }

  /** Ask what to do if the name is that of a model, and offer only the settings that then apply. */
  #showName() {
    const name = field("name").value.trim();
    const exists = gallery.names.has(name) || (this.#preview?.parts > 1 && gallery.names.has(`${name}-1`));
    $("#existing-row").hidden = !exists;
    field("existing").required = exists;
    this.#adding = exists && ["add", "counter_example"].includes(field("existing").value);
    for (const part of $$("[data-first-example]")) part.hidden = this.#adding;
    const unusable = this.isDrawing ? ["region", "paint", "erase"] : this.#adding ? ["origin", "pick"] : [];
    for (const tool of $$("[data-tool]")) tool.disabled = unusable.includes(tool.dataset.tool);
    if (this.#adding && $("[data-tool][aria-pressed=true]:disabled")) this.choose("region");
  }

  #showMessage(text, severity, canSave) {
    Object.assign($("#learnt"), { textContent: text, className: `note ${severity}` });
    $("#save").disabled = !canSave;
    this.viewer.redraw();
  }

  /** Redraw after a change, and schedule a new preview. */
  #changed() {
    this.#revision++;
    this.viewer.redraw();
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#updatePreview(), PREVIEW_DELAY_MS);
    if (this.#needsRegion) {
      this.#preview = null;
      this.#showMessage("Draw a box round the part.", "info", false);
    }
  }

  get #needsRegion() {
    return this.still.kind === "frame" && !numbers("roi");
  }

  /** Request a preview and show it. At most one request is pending, and an outdated reply is not shown. */
  async #updatePreview() {
    if (this.#previewing || this.#needsRegion) return;
    const revision = this.#revision;
    let preview = null;
    let bitmap = null;
    let failure = null;
    this.#previewing = true;
    try {
      preview = await ask("preview", await this.#fields());
      bitmap = preview.jpeg && (await bitmapOf(preview.jpeg));
    } catch (error) {
      failure = error;
    }
    this.#previewing = false;
    if (revision !== this.#revision) return Number.isNaN(this.#revision) || this.#updatePreview();
    this.#preview = preview;
    if (failure) return this.#showMessage(failure.message, "bad", false);
    if (bitmap) {
      this.viewer.show(bitmap, preview.size);
      this.#toPicture = new DOMMatrix(preview.matrix);
    }
    this.#showName();
    if (this.#adding) return this.#showMessage(`It will be added as ${roleOf(preview)}.`, "good", true);
    if (!preview.findable) return this.#showMessage("There are too few edges here to find a part by.", "bad", false);
    const size = preview.size_mm ? ` It measures ${gallery.millimetresOf(preview)}.` : "";
    const sheet = preview.parts > 1 ? ` It is the first of ${preview.parts} parts, which will all be taught.` : "";
    const edges = counted(pointsOf(preview.outline).length, "edge point");
    this.#showMessage(
      `${edges} will be learnt. Symmetry: ${gallery.symmetryOf(preview)}.${size}${sheet}`,
      "good",
      true,
    );
  }

  /** Teach the part, and close the form. */
  async #save() {
    const replace = field("existing").value === "replace" && !$("#existing-row").hidden;
    const adding = this.#adding;
    $("#save").disabled = true;
    try {
      const newModel = adding ? {} : { name: field("name").value.trim(), replace };
      const reply = await ask("teach", { ...newModel, ...(await this.#fields()) });
      const taught = adding
        ? `Added ${roleOf(reply)} to ${reply.name}.`
        : `Taught ${reply.names.length > 1 ? counted(reply.names.length, "model") : reply.name}.`;
      toast(
        reply.warning ? `${taught} But ${reply.warning}.` : taught,
        reply.warning ? "warn" : "good",
        gallery.undoOf(reply),
      );
      this.onEnd(true);
    } finally {
      $("#save").disabled = false;
    }
  }
}
