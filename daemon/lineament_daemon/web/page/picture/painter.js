// Draws at positions given in a picture's pixels, with lines and letters of a fixed size on the screen.

import { shortened } from "../common/format.js";
import { along, boundsOf, boxContains, distance, pointsOf } from "./geometry.js";

export const GOOD = "#3ddc97";
export const WARN = "#ffbe45";
export const BAD = "#ff6b6b";
export const INFO = "#5cb8ff";
const PART = "#ff7bff"; // This colour surrounds what was taken as the part.
export const PLAIN = "#ffffff";
const HALO = "#000000a0"; // Every line has a dark border of this colour.
const SHADE = "#00000080"; // This darkens what lies outside a box or a part.
const PART_LINE_PX = 5; // The line round the part is wide enough to show beside the edges that are drawn over it.
const LABEL_TEXT = "#06100c";
// Consecutive edge points that lie more than this many median spacings apart belong to different contours.
const MAX_JOIN_SPACINGS = 2.2;
// An outline's segments are at least this long on the screen. Shorter ones look the same, and are slow without a GPU.
const MIN_SEGMENT_PX = 3;
const MAX_SMOOTHED_ZOOM = 3; // From this magnification on, a picture's pixels are drawn as sharp squares.
const MAX_LABEL_CHARACTERS = 32; // A longer label is shortened.
const LABEL_HEIGHT_PX = 18;
const LABEL_GAP_PX = 6; // A label stands this far above its object.

export class Painter {
  /** Create a painter for a canvas whose top left lies at `corner` in the picture. */
  constructor(context, corner, scale) {
    Object.assign(this, { context, corner, scale, labels: [] });
    Object.assign(context, { lineCap: "square", lineJoin: "bevel", font: "600 12px system-ui, sans-serif" });
  }

  /** Return a painter that fits a box of a picture into a canvas. */
  static fitted(canvas, box, ratio) {
    const size = box.slice(2);
    const context = canvas.getContext("2d");
    const canvasSize = [canvas.width / ratio, canvas.height / ratio];
    const scale = Math.min(canvasSize[0] / size[0], canvasSize[1] / size[1]);
    context.setTransform(ratio, 0, 0, ratio, 0, 0);
    return new Painter(
      context,
      size.map((side, axis) => box[axis] + (side - 1 - canvasSize[axis] / scale) / 2),
      scale,
    );
  }

  /** Convert a position in the picture to a point on the screen. */
  at([x, y]) {
    return [(x - this.corner[0]) * this.scale, (y - this.corner[1]) * this.scale];
  }

  /** Draw the picture, and clip all later drawing to it. */
  picture(bitmap, [width, height]) {
    const box = [...this.at([-0.5, -0.5]), width * this.scale, height * this.scale];
    this.context.imageSmoothingEnabled = box[2] / bitmap.width < MAX_SMOOTHED_ZOOM;
    this.context.drawImage(bitmap, ...box);
    this.context.beginPath();
    this.context.rect(...box);
    this.context.clip();
    const { clientWidth, clientHeight } = this.context.canvas;
    this.visibleArea = boundsOf([
      [Math.max(box[0], 0), Math.max(box[1], 0)],
      [Math.min(box[0] + box[2], clientWidth), Math.min(box[1] + box[3], clientHeight)],
    ]);
  }

  /** Stroke the path that `trace` builds, with a dark border. */
  #stroke(colour, trace, dash = []) {
    const { context } = this;
    context.beginPath();
    trace(context);
    context.setLineDash(dash);
    for (const [strokeStyle, lineWidth] of [
      [HALO, 3.5],
      [colour, 1.75],
    ])
      Object.assign(context, { strokeStyle, lineWidth }).stroke();
    context.setLineDash([]);
  }

  line(points, colour, dash) {
    this.#stroke(colour, (path) => points.forEach((point) => path.lineTo(...this.at(point))), dash);
  }

  /** Draw a closed polygon. `opacity` is that of its filling. */
  polygon(points, colour, dash, opacity = 0) {
    const { context } = this;
    this.line([...points, points[0]], colour, dash);
    if (!opacity) return;
    Object.assign(context, { fillStyle: colour, globalAlpha: opacity }).fill();
    context.globalAlpha = 1;
  }

  /** Draw ordered edge points, joined where they follow one contour. `chosen` selects points by their index. */
  outline(points, colour, chosen = () => true) {
    const spacings = Float32Array.from(points, (point, k) => (k ? distance(point, points[k - 1]) : Infinity));
    const maxSpacing = MAX_JOIN_SPACINGS * spacings.slice().sort()[spacings.length >> 1];
    this.#stroke(colour, (path) => {
      let first = 0;
      let undrawn = 0;
      points.forEach((point, k) => {
        if (!chosen(k)) return;
        const starts = spacings[k] > maxSpacing || !k || !chosen(k - 1);
        const ends = !(spacings[k + 1] <= maxSpacing && chosen(k + 1));
        undrawn += spacings[k] * this.scale;
        if (!starts && !ends && undrawn < MIN_SEGMENT_PX) return;
        const [x, y] = this.at(point);
        if (starts) {
          first = k;
          path.moveTo(x - 0.01, y);
        }
        path.lineTo(x, y);
        undrawn = 0;
        if (!(spacings[k + 1] <= maxSpacing) && distance(point, points[first]) < maxSpacing)
          path.lineTo(...this.at(points[first]));
      });
    });
  }

  /** Draw what a model has learnt: what was taken as the part, with all else darkened, and the edges. */
  model({ part_outline, outline }) {
    const part = new Path2D();
    for (const [first, ...rest] of part_outline.map(pointsOf)) {
      part.moveTo(...this.at(first));
      for (const point of rest) part.lineTo(...this.at(point));
      part.closePath();
    }
    if (part_outline.length) this.#shadeOutside(part);
    Object.assign(this.context, { strokeStyle: PART, lineWidth: PART_LINE_PX }).stroke(part);
    this.outline(pointsOf(outline), GOOD);
  }

  dots(points, colour) {
    this.context.fillStyle = colour;
    for (const [x, y] of points.map((point) => this.at(point))) this.context.fillRect(x - 1, y - 1, 2, 2);
  }

  box([x, y, width, height], colour, dash) {
    this.#stroke(
      colour,
      (path) => path.rect(...this.at([x - 0.5, y - 0.5]), width * this.scale, height * this.scale),
      dash,
    );
  }

  /** Darken everything outside a box. */
  spotlight([x, y, width, height]) {
    const box = new Path2D();
    box.rect(...this.at([x - 0.5, y - 0.5]), width * this.scale, height * this.scale);
    this.#shadeOutside(box);
  }

  #shadeOutside(path) {
    const { context } = this;
    const outside = new Path2D(path);
    outside.rect(0, 0, context.canvas.width, context.canvas.height);
    Object.assign(context, { fillStyle: SHADE }).fill(outside, "evenodd");
  }

  ring(position, screenRadius, colour) {
    this.#stroke(colour, (path) => path.arc(...this.at(position), screenRadius, 0, 2 * Math.PI));
  }

  /** Draw a model's x axis in red and its y axis in blue. */
  axes(position, degrees = 0, flipped = false) {
    this.line([position, along(position, degrees - 90, 14 / this.scale)], INFO);
    this.line([position, along(position, degrees + 180 * flipped, 26 / this.scale)], BAD);
  }

  /** Draw a pick point with its direction. */
  pick(position, degrees, colour) {
    this.ring(position, 6, colour);
    this.line([position, along(position, degrees, 20 / this.scale)], colour);
  }

  crosshair(position) {
    for (const degrees of [0, 90, 180, 270])
      this.line(
        [4, 16].map((px) => along(position, degrees, px / this.scale)),
        PLAIN,
      );
  }

  /** Draw a label above those of an object's points that are in view. It avoids earlier labels, or is left out. */
  label(text, points, colour) {
    const { context, visibleArea } = this;
    const inView = points.map((point) => this.at(point)).filter((point) => boxContains(visibleArea, point));
    if (!inView.length) return;
    const [x, y, objectWidth] = boundsOf(inView);
    const [minX, minY, areaWidth] = visibleArea;
    const shown = shortened(text, MAX_LABEL_CHARACTERS);
    const width = context.measureText(shown).width + 10;
    const left = Math.max(Math.min(x + (objectWidth - width) / 2, minX + areaWidth - width), minX);
    const isClearOf = (other, top) =>
      Math.abs(other.top - top) > LABEL_HEIGHT_PX || other.right < left || other.left > left + width;
    // The top of a slanted part's bounding box may lie on another object, so the points below the label count.
    const below = inView.filter(([pointX]) => pointX >= left && pointX <= left + width);
    const objectTop = below.length ? boundsOf(below)[1] : y;
    const best = Math.max(objectTop - LABEL_HEIGHT_PX - LABEL_GAP_PX, minY);
    const top = [0, 1, -1, 2]
      .map((rows) => best + rows * (LABEL_HEIGHT_PX + 2))
      .find((each) => each >= minY && this.labels.every((other) => isClearOf(other, each)));
    if (top === undefined) return;
    this.labels.push({ left, top, right: left + width });
    context.beginPath();
    context.roundRect(left, top, width, LABEL_HEIGHT_PX, 4);
    Object.assign(context, { fillStyle: colour }).fill();
    Object.assign(context, { fillStyle: LABEL_TEXT }).fillText(shown, left + 5, top + 13);
  }
}
