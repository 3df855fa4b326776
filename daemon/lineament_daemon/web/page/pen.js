// Draws at places given in a picture's pixels, with lines and letters of a fixed size on the screen.

export const GOOD = "#3ddc97", WARN = "#ffbe45", BAD = "#ff6b6b", INFO = "#5cb8ff", PLAIN = "#ffffff";
const HALO = "#000000a0", INK = "#06100c";
const JOIN_SPACINGS = 2.2;  // neighbouring edge points that are farther apart belong to different contours
const LEAST_STEP_PX = 3;  // on the screen: a finer outline looks the same, and is slow without a graphics card
const SMOOTH_UP_TO = 3, MOST_LABEL_CHARACTERS = 40;

export const apart = (a, b) => Math.sqrt((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2);

/** Pairs of x and y from the daemon's packed floats. */
export function pointsOf(buffer) {
  const values = new Float32Array(buffer);
  return Array.from({ length: values.length / 2 }, (_, k) => [values[2 * k], values[2 * k + 1]]);
}

/** Where `length` along an angle leads: degrees are counter-clockwise on screen. */
export function along([x, y], degrees, length) {
  const radians = (degrees * Math.PI) / 180;
  return [x + length * Math.cos(radians), y - length * Math.sin(radians)];
}

export class Pen {
  /** `corner` is the place at the canvas's top left. */
  constructor(context, corner, scale) {
    Object.assign(this, { context, corner, scale, tags: [] });
    Object.assign(context, { lineCap: "square", lineJoin: "bevel", font: "600 12px system-ui, sans-serif" });
  }

  /** One that fits a whole picture into a canvas. */
  static fitted(canvas, size, ratio) {
    const context = canvas.getContext("2d"), room = [canvas.width / ratio, canvas.height / ratio];
    const scale = Math.min(room[0] / size[0], room[1] / size[1]);
    context.setTransform(ratio, 0, 0, ratio, 0, 0);
    return new Pen(context, size.map((side, axis) => (side - 1 - room[axis] / scale) / 2), scale);
  }

  at([x, y]) {
    return [(x - this.corner[0]) * this.scale, (y - this.corner[1]) * this.scale];
  }

  /** What is drawn afterwards stays within the picture. */
  picture(bitmap, [width, height]) {
    const box = [...this.at([-0.5, -0.5]), width * this.scale, height * this.scale];
    this.context.imageSmoothingEnabled = box[2] / bitmap.width < SMOOTH_UP_TO;
    this.context.drawImage(bitmap, ...box);
    this.context.beginPath();
    this.context.rect(...box);
    this.context.clip();
    this.bounds = [Math.max(box[0], 0), Math.max(box[1], 0), Math.min(box[0] + box[2], this.context.canvas.clientWidth)];
  }

  #stroke(colour, trace, dash = []) {
    const { context } = this;
    context.beginPath();
    trace(context);
    context.setLineDash(dash);
    for (const [strokeStyle, lineWidth] of [[HALO, 3.5], [colour, 1.75]]) Object.assign(context, { strokeStyle, lineWidth }).stroke();
    context.setLineDash([]);
  }

  line(points, colour, dash) {
    this.#stroke(colour, (path) => points.forEach((point) => path.lineTo(...this.at(point))), dash);
  }

  /** Edge points in their order, joined where they follow one contour. `chosen` picks some of them. */
  outline(points, colour, chosen = () => true) {
    const gaps = Float32Array.from(points, (point, k) => (k ? apart(point, points[k - 1]) : Infinity));
    const reach = JOIN_SPACINGS * gaps.slice().sort()[gaps.length >> 1];
    this.#stroke(colour, (path) => {
      let first = 0, undrawn = 0;
      points.forEach((point, k) => {
        if (!chosen(k)) return;
        const starts = gaps[k] > reach || !k || !chosen(k - 1), ends = !(gaps[k + 1] <= reach && chosen(k + 1));
        undrawn += gaps[k] * this.scale;
        if (!starts && !ends && undrawn < LEAST_STEP_PX) return;
        const [x, y] = this.at(point);
        if (starts) (first = k), path.moveTo(x - 0.01, y);
        path.lineTo(x, y);
        undrawn = 0;
        if (!(gaps[k + 1] <= reach) && apart(point, points[first]) < reach) path.lineTo(...this.at(points[first]));
      });
    });
  }

  dots(points, colour) {
    this.context.fillStyle = colour;
    for (const [x, y] of points.map((point) => this.at(point))) this.context.fillRect(x - 1, y - 1, 2, 2);
  }

  box([x, y, width, height], colour, dash) {
    this.#stroke(colour, (path) => path.rect(...this.at([x - 0.5, y - 0.5]), width * this.scale, height * this.scale), dash);
  }

  /** Darken all but a box. */
  spotlight([x, y, width, height]) {
    const { context } = this;
    context.beginPath();
    context.rect(0, 0, context.canvas.width, context.canvas.height);
    context.rect(...this.at([x - 0.5, y - 0.5]), width * this.scale, height * this.scale);
    Object.assign(context, { fillStyle: "#00000080" }).fill("evenodd");
  }

  ring(place, screenRadius, colour) {
    this.#stroke(colour, (path) => path.arc(...this.at(place), screenRadius, 0, 2 * Math.PI));
  }

  /** A model's x axis in red and its y axis in blue. */
  axes(place, degrees = 0, flipped = false) {
    this.line([place, along(place, degrees - 90, 14 / this.scale)], INFO);
    this.line([place, along(place, degrees + 180 * flipped, 26 / this.scale)], BAD);
  }

  pick(place, degrees, colour) {
    this.ring(place, 6, colour);
    this.line([place, along(place, degrees, 20 / this.scale)], colour);
  }

  crosshair(place) {
    for (const degrees of [0, 90, 180, 270]) this.line([4, 16].map((px) => along(place, degrees, px / this.scale)), PLAIN);
  }

  /** A tag above a place, kept within the picture. It steps aside for an earlier one, and in a crowd is left out. */
  label(text, place, colour) {
    const { context } = this, [least, highest, most] = this.bounds, [x, y] = this.at(place);
    const shown = text.length > MOST_LABEL_CHARACTERS ? `${text.slice(0, MOST_LABEL_CHARACTERS)}…` : text;
    const width = context.measureText(shown).width + 10;
    if (x < least - width || x > most + width) return;
    const left = Math.max(Math.min(x - width / 2, most - width), least);
    const isFree = (top) => top >= highest && this.tags.every((tag) => Math.abs(tag.top - top) >= 19 || tag.right < left || tag.left > left + width);
    const top = [Math.max(y - 24, highest), y - 44, y - 4, y + 16].find(isFree);
    if (top === undefined) return;
    this.tags.push({ left, top, right: left + width });
    context.beginPath();
    context.roundRect(left, top, width, 18, 4);
    Object.assign(context, { fillStyle: colour }).fill();
    Object.assign(context, { fillStyle: INK }).fillText(shown, left + 5, top + 13);
  }
}
