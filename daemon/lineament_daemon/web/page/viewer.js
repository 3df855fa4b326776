// Shows a picture that can be zoomed, panned and pointed at, by mouse, finger or keyboard.

import { make } from "./dom.js";
import { Pen, distance } from "./pen.js";

const MAX_ZOOM = 40; // A picture can be magnified to this many times its fitted size.
const MAX_CLICK_MOVE_PX = 6; // A pointer that moves farther on the screen drags instead of clicking.
const KEY_STEP_PX = 2; // An arrow key moves the cursor this far on the screen.
const LONG_KEY_STEP_PX = 24; // With Shift, an arrow key moves the cursor this far.
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export class Viewer {
  /** This callback draws over the picture with a Pen. */
  paint = () => {};
  /**
   * The tool's callbacks get positions in the picture's pixels. A tool has either `press` and `click`, or `start`,
   * `drag` and `end`. With the latter, a drag draws instead of panning.
   */
  tool = {};
  #zoom = 1;
  #centre = null;
  #pointers = new Map();
  #gesture = null;
  #cursor = null; // This is the position of the keyboard's crosshair.
  #redrawPending = false;

  constructor(label) {
    this.canvas = Object.assign(make("canvas"), { tabIndex: 0, role: "application", ariaLabel: label });
    this.badge = make("span");
    this.element = make("div.viewer", this.canvas, this.badge);
    this.canvas.onpointerdown = (event) => this.#down(event);
    this.canvas.onpointermove = (event) => this.#move(event);
    this.canvas.onpointerup = this.canvas.onpointercancel = (event) => this.#up(event);
    this.canvas.onkeydown = (event) => this.#key(event);
    this.canvas.onblur = () => {
      this.#cursor = null;
      this.redraw();
    };
    this.canvas.onwheel = (event) => {
      event.preventDefault();
      this.zoomBy(2 ** (-Math.sign(event.deltaY) / 3), [event.offsetX, event.offsetY]);
    };
    new ResizeObserver(() => this.redraw()).observe(this.canvas);
  }

  /** Show a bitmap. `size` is the frame's full size, and the bitmap may be smaller. */
  show(bitmap, size) {
    if (String(size) !== String(this.size)) this.fit();
    this.bitmap?.close();
    Object.assign(this, { bitmap, size });
    this.redraw();
  }

  setBadge(text, severity = "", stale = false) {
    Object.assign(this.badge, { textContent: text, className: severity });
    this.element.classList.toggle("stale", stale);
  }

  /** Return the number of screen pixels for each pixel of the picture. */
  get scale() {
    const { clientWidth, clientHeight } = this.canvas;
    return this.size ? this.#zoom * Math.min(clientWidth / this.size[0], clientHeight / this.size[1]) : 0;
  }

  fit() {
    [this.#zoom, this.#centre] = [1, null];
    this.redraw();
  }

  /** Take over another viewer's zoom and centre. */
  copyViewFrom(other) {
    [this.#zoom, this.#centre] = [other.#zoom, other.#centre];
  }

  /** Zoom by a factor, and keep the screen point `about` in place. */
  zoomBy(factor, about = this.#middle) {
    if (!this.scale) return;
    const anchor = this.#toPicture(about);
    this.#zoom = Math.min(Math.max(this.#zoom * factor, 1), MAX_ZOOM);
    this.#panTo(anchor, about);
  }

  redraw() {
    if (this.#redrawPending) return;
    this.#redrawPending = true;
    requestAnimationFrame(() => {
      this.#redrawPending = false;
      this.#draw();
    });
  }

  get #middle() {
    return [this.canvas.clientWidth / 2, this.canvas.clientHeight / 2];
  }

  /** Convert a point on the screen to a position in the picture. */
  #toPicture(point) {
    const centre = this.#centre ?? this.size.map((side) => (side - 1) / 2);
    const middle = this.#middle;
    const scale = this.scale;
    return point.map((value, axis) => centre[axis] + (value - middle[axis]) / scale);
  }

  /** Pan so that a position in the picture lies at a screen point, as far as the picture still fills the screen. */
  #panTo(position, point) {
    const middle = this.#middle;
    const scale = this.scale;
    this.#centre = position.map((value, axis) => {
      const half = (this.size[axis] - 1) / 2;
      const maxShift = Math.max(half + 0.5 - middle[axis] / scale, 0);
      return Math.min(Math.max(value - (point[axis] - middle[axis]) / scale, half - maxShift), half + maxShift);
    });
    this.redraw();
  }

  #draw() {
    const { canvas, scale } = this;
    const ratio = devicePixelRatio;
    const width = Math.round(canvas.clientWidth * ratio);
    const height = Math.round(canvas.clientHeight * ratio);
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const context = canvas.getContext("2d");
    context.setTransform(ratio, 0, 0, ratio, 0, 0);
    context.clearRect(0, 0, canvas.clientWidth, canvas.clientHeight);
    if (!scale || !this.bitmap) return;
    const pen = new Pen(context, this.#toPicture([0, 0]), scale);
    context.save();
    pen.picture(this.bitmap, this.size);
    this.paint(pen);
    context.restore();
    if (this.#cursor) pen.crosshair(this.#cursor);
  }

  #down(event) {
    if (!this.scale || event.button > 1) return;
    const point = [event.offsetX, event.offsetY];
    const position = this.#toPicture(point);
    this.canvas.setPointerCapture(event.pointerId);
    this.#pointers.set(event.pointerId, point);
    if (this.#pointers.size > 1) {
      if (this.#gesture?.drawing) this.tool.cancel?.();
      this.#gesture = { moved: true };
    } else {
      this.#gesture = { point, position, drawing: this.tool.start && event.button === 0 };
      (this.#gesture.drawing ? this.tool.start : this.tool.press)?.(position);
    }
  }

  #move(event) {
    const before = this.#pointers.get(event.pointerId);
    const point = [event.offsetX, event.offsetY];
    const gesture = this.#gesture;
    if (!before || !gesture) return;
    this.#pointers.set(event.pointerId, point);
    const other = [...this.#pointers.values()].find((each) => each !== point);
    gesture.moved ||= distance(point, gesture.point) > MAX_CLICK_MOVE_PX;
    if (other) {
      const between = (one) => one.map((value, axis) => (value + other[axis]) / 2);
      const anchor = this.#toPicture(between(before));
      this.zoomBy(distance(point, other) / (distance(before, other) || 1));
      this.#panTo(anchor, between(point));
    } else if (gesture.drawing) {
      this.tool.drag?.(this.#toPicture(point));
      this.redraw();
    } else if (gesture.moved) {
      this.#panTo(this.#toPicture(before), point);
    }
  }

  #up(event) {
    if (!this.#pointers.delete(event.pointerId) || this.#pointers.size) return;
    const gesture = this.#gesture;
    this.#gesture = null;
    if (gesture?.drawing) this.tool.end?.();
    else if (gesture && !gesture.moved && event.type === "pointerup") this.tool.click?.(gesture.position);
    this.redraw();
  }

  /** Handle a key. Arrows move a crosshair. Enter clicks there, or starts a drag that the next Enter ends. */
  #key(event) {
    const arrow = ARROWS[event.key];
    const scale = this.scale;
    if (!scale || !(arrow || event.key === "Enter" || event.key === " ")) return;
    event.preventDefault();
    this.#cursor ??= this.#toPicture(this.#middle);
    if (arrow) {
      const step = (event.shiftKey ? LONG_KEY_STEP_PX : KEY_STEP_PX) / scale;
      this.#cursor = this.#cursor.map((value, axis) =>
        Math.min(Math.max(value + step * arrow[axis], 0), this.size[axis] - 1),
      );
      this.#panTo(this.#cursor, this.#middle);
      if (this.#gesture?.drawing) this.tool.drag?.(this.#cursor);
    } else if (this.#gesture?.drawing) {
      this.#gesture = null;
      this.tool.end?.();
    } else if (this.tool.start) {
      this.#gesture = { drawing: true };
      this.tool.start(this.#cursor);
    } else {
      this.tool.press?.(this.#cursor);
      this.tool.click?.(this.#cursor);
    }
    this.redraw();
  }

  /** Change the tool, and cancel the previous tool's unfinished drag. */
  use(tool) {
    if (this.#gesture?.drawing) this.tool.cancel?.();
    [this.tool, this.#gesture] = [tool, null];
  }
}
