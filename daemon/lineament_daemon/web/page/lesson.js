// Teaching one part from a still. The form holds the lesson; the tools write into it, and the picture shows it.

import { $, $$, counted, make, reporting, toast } from "./dom.js";
import * as gallery from "./gallery.js";
import { ask, bitmapOf } from "./link.js";
import { BAD, GOOD, INFO, PLAIN, WARN, apart, pointsOf } from "./pen.js";

const PREVIEW_DELAY_MS = 120, LEAST_REGION_PX = 8, LEAST_TURNING_DRAG_PX = 12;
const HINTS = {
  region: "Drag a box round the part, with a little ground on every side.",
  paint: "Paint over what varies from part to part, such as print, glare or a neighbour.",
  erase: "Rub out paint, so that edges there are learnt again.",
  origin: "Click the point whose place is to be reported.",
  pick: "Click where the gripper takes the part, and drag to turn it.",
  move: "Drag to move the picture. Scroll or pinch to zoom.",
};

const form = $("#lesson"), field = (name) => form.elements.namedItem(name);

function numbers(name) {
  const values = [...field(name)].map((input) => input.valueAsNumber);
  return values.some(Number.isNaN) ? null : values;
}

function put(name, values) {
  field(name).forEach((input, k) => (input.value = values ? +values[k].toFixed(2) : ""));
}

export class Lesson {
  #strokes = [];
  #preview = null;
  #toPicture = new DOMMatrix();  // from the terms of the form, which for a drawing are its own
  #timer = null;
  #edition = 0;
  #previewing = false;
  #paintLayer = make("canvas");

  /** `onEnd` gets whether it was saved. */
  constructor(still, viewer, camera, name, onEnd) {
    Object.assign(this, { still, viewer, camera, onEnd, isDrawing: still.kind === "drawing" });
    form.reset();
    field("name").value = name;
    for (const part of $$("[data-for]")) part.hidden = part.dataset.for !== (this.isDrawing ? "drawing" : "picture");
    for (const tool of $$("[data-tool]")) {
      tool.disabled = this.isDrawing && ["region", "paint", "erase"].includes(tool.dataset.tool);
      tool.onclick = () => this.choose(tool.dataset.tool);
    }
    form.oninput = ({ target }) => (["name", "replace", "brush"].includes(target.name) ? this.#showName() : this.#changed());
    form.onsubmit = (event) => (event.preventDefault(), reporting(() => this.#save())());
    $("#cancel").onclick = () => onEnd(false);
    $("#undo-stroke").onclick = () => (this.#strokes.pop(), this.#changed());
    viewer.paint = (pen) => this.#draw(pen);
    this.choose(this.isDrawing ? "origin" : "region");
    this.#showName();
    this.#changed();
  }

  close() {
    clearTimeout(this.#timer);
    this.#edition = NaN;
  }

  choose(name) {
    for (const tool of $$("[data-tool]")) tool.ariaPressed = tool.dataset.tool === name;
    $("#hint").textContent = HINTS[name];
    const tools = {
      region: () => this.#regionTool(),
      paint: () => this.#brushTool(false),
      erase: () => this.#brushTool(true),
      origin: () => ({ click: (place) => (put("origin", this.#stated(place)), this.#changed()) }),
      pick: () => this.#pickTool(),
      move: () => ({}),
    };
    this.viewer.use(tools[name]());
  }

  #stated([x, y]) {
    const point = this.#toPicture.inverse().transformPoint({ x, y });
    return [point.x, point.y];
  }

  #placed([x, y]) {
    const point = this.#toPicture.transformPoint({ x, y });
    return [point.x, point.y];
  }

  #regionTool() {
    let from, before;
    const corner = (place) => place.map((value, axis) => Math.min(Math.max(Math.round(value + 0.5), 0), this.still.size[axis]));
    return {
      start: (place) => ([from, before] = [corner(place), numbers("roi")]),
      drag: (place) => {
        const [x, y] = corner(place);
        put("roi", [Math.min(x, from[0]), Math.min(y, from[1]), Math.abs(x - from[0]), Math.abs(y - from[1])]);
      },
      end: () => {
        if (Math.min(...(numbers("roi")?.slice(2) ?? [0])) < LEAST_REGION_PX) put("roi", before);
        this.#changed();
      },
      cancel: () => put("roi", before),
    };
  }

  #brushTool(erases) {
    return {
      start: (place) => this.#strokes.push({ erases, width: field("brush").value / this.viewer.scale, places: [place] }),
      drag: (place) => this.#strokes.at(-1)?.places.push(place),
      end: () => this.#changed(),
      cancel: () => this.#strokes.pop(),
    };
  }

  #pickTool() {
    let from, before;
    return {
      start: (place) => (([from, before] = [place, numbers("pick")]), put("pick", this.#stated(place))),
      drag: ([x, y]) => {
        const turned = apart([x, y], from) * this.viewer.scale > LEAST_TURNING_DRAG_PX;
        field("pick_angle").value = turned ? Math.round((Math.atan2(from[1] - y, x - from[0]) * 180) / Math.PI) : "";
      },
      end: () => this.#changed(),
      cancel: () => put("pick", before),
    };
  }

  /** The strokes on a clear canvas whose top left is the place `corner`. */
  #painted(canvas, [width, height], corner, scale, colour) {
    const context = Object.assign(canvas, { width, height }).getContext("2d");
    context.setTransform(scale, 0, 0, scale, -corner[0] * scale, -corner[1] * scale);
    Object.assign(context, { lineCap: "round", lineJoin: "round", strokeStyle: colour });
    for (const { erases, width: lineWidth, places } of this.#strokes) {
      Object.assign(context, { lineWidth, globalCompositeOperation: erases ? "destination-out" : "source-over" }).beginPath();
      context.moveTo(places[0][0] - 0.01, places[0][1]);
      for (const place of places) context.lineTo(...place);
      context.stroke();
    }
    return context;
  }

  /** White where edges are learnt. */
  async #mask() {
    if (!this.#strokes.length) return null;
    const context = this.#painted(make("canvas"), this.still.size, [-0.5, -0.5], 1, "black");
    Object.assign(context, { globalCompositeOperation: "destination-over", fillStyle: "white" }).fillRect(-1, -1, 1e5, 1e5);
    return new Promise((resolve, reject) => context.canvas.toBlob((blob) => (blob ? resolve(blob) : reject(new Error("This browser cannot paint on so large a picture.")))));
  }

  #draw(pen) {
    const { context } = pen, region = numbers("roi"), pick = numbers("pick"), preview = this.#preview;
    if (region) pen.spotlight(region), pen.box(region, PLAIN, [5, 6]);
    if (this.#strokes.length) {
      const { clientWidth, clientHeight } = context.canvas;
      const layer = this.#painted(this.#paintLayer, [clientWidth, clientHeight], pen.corner, pen.scale, BAD).canvas;
      Object.assign(context, { globalAlpha: 0.45 }).drawImage(layer, 0, 0);
      context.globalAlpha = 1;
    }
    if (preview) {
      pen.outline(pointsOf(preview.outline), GOOD);
      for (const footprint of preview.footprints) pen.dots(pointsOf(footprint), INFO);
      pen.axes(preview.origin);
    }
    if (pick) pen.pick(this.#placed(pick), field("pick_angle").valueAsNumber || 0, WARN);
  }

  async #fields() {
    const text = (name) => field(name).value.trim() || null, number = (name) => text(name) && field(name).valueAsNumber;
    const pick = numbers("pick") ?? (text("gripper") && "origin");
    const ofDrawing = { camera: this.camera, px_per_mm: number("px_per_mm"), units: text("units"), layers: text("layers")?.split(/\s*,\s*/) };
    return {
      still: this.still.still,
      origin: numbers("origin"),
      angle: numbers("angle"),
      scale: numbers("scale"),
      flip: field("flip").checked,
      picks: pick && [`pick=${pick} angle ${number("pick_angle") ?? 0} ${text("gripper") ?? ""}`],
      tolerance: text("tolerance"),
      height_mm: number("height_mm"),
      ...(this.isDrawing ? ofDrawing : { roi: numbers("roi"), polarity: field("swap").checked ? "any" : null, mask: await this.#mask() }),
    };
  }

  #showName() {
    const name = field("name").value.trim();
    $("#replace-row").hidden = !gallery.names.has(name) && !(this.#preview?.parts > 1 && gallery.names.has(`${name}-1`));
    field("replace").required = !$("#replace-row").hidden;
  }

  #tell(text, tone, canSave) {
    Object.assign($("#learnt"), { textContent: text, className: `note ${tone}` });
    $("#save").disabled = !canSave;
    this.viewer.redraw();
  }

  #changed() {
    this.#edition++;
    this.viewer.redraw();
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#learn(), PREVIEW_DELAY_MS);
    if (this.#needsRegion) (this.#preview = null), this.#tell("Draw a box round the part.", "info", false);
  }

  get #needsRegion() {
    return this.still.kind === "frame" && !numbers("roi");
  }

  /** One preview is under way at most, and only that of the present lesson is shown. */
  async #learn() {
    if (this.#previewing || this.#needsRegion) return;
    const edition = this.#edition;
    let preview = null, bitmap = null, failure = null;
    this.#previewing = true;
    try {
      preview = await ask("preview", await this.#fields());
      bitmap = preview.jpeg && (await bitmapOf(preview.jpeg));
    } catch (error) {
      failure = error;
    }
    this.#previewing = false;
    if (edition !== this.#edition) return Number.isNaN(this.#edition) || this.#learn();
    this.#preview = preview;
    if (failure) return this.#tell(failure.message, "bad", false);
    if (bitmap) this.viewer.show(bitmap, preview.size), (this.#toPicture = new DOMMatrix(preview.matrix));
    this.#showName();
    if (!preview.findable) return this.#tell("There are too few edges here to find a part by.", "bad", false);
    const size = preview.size_mm ? ` It measures ${gallery.millimetresOf(preview)}.` : "";
    const sheet = preview.parts > 1 ? ` It is the first of ${preview.parts} parts, which will all be taught.` : "";
    const edges = counted(pointsOf(preview.outline).length, "edge point");
    this.#tell(`${edges} will be learnt. Symmetry: ${gallery.symmetryOf(preview)}.${size}${sheet}`, "good", true);
  }

  async #save() {
    const replace = field("replace").checked && !$("#replace-row").hidden;
    $("#save").disabled = true;
    try {
      const reply = await ask("teach", { name: field("name").value.trim(), replace, ...(await this.#fields()) });
      const taught = `Taught ${reply.names.length > 1 ? counted(reply.names.length, "model") : reply.name}.`;
      toast(reply.warning ? `${taught} But ${reply.warning}.` : taught, reply.warning ? "warn" : "good", gallery.undoOf(reply));
      this.onEnd(true);
    } finally {
      $("#save").disabled = false;
    }
  }
}
