// A picture that can be zoomed, moved and pointed at, by mouse, finger or keyboard.

import { make } from "./dom.js";
import { Pen, apart } from "./pen.js";

const MOST_ZOOM = 40, CLICK_SLOP_PX = 6, KEY_STEP_PX = 2, LONG_KEY_STEP_PX = 24;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export class Viewer {
  /** Draws over the picture, with a Pen. */
  paint = () => {};
  /** Gets places in the picture's pixels: `press` and `click`; or `start`, `drag` and `end`, in place of moving. */
  tool = {};
  #zoom = 1;
  #centre = null;
  #pointers = new Map();
  #gesture = null;
  #cursor = null;  // the keyboard's
  #due = false;

  constructor(label) {
    this.canvas = Object.assign(make("canvas"), { tabIndex: 0, role: "application", ariaLabel: label });
    this.badge = make("span");
    this.element = make("div.viewer", this.canvas, this.badge);
    this.canvas.onpointerdown = (event) => this.#down(event);
    this.canvas.onpointermove = (event) => this.#move(event);
    this.canvas.onpointerup = this.canvas.onpointercancel = (event) => this.#up(event);
    this.canvas.onkeydown = (event) => this.#key(event);
    this.canvas.onblur = () => ((this.#cursor = null), this.redraw());
    this.canvas.onwheel = (event) => {
      event.preventDefault();
      this.zoomBy(2 ** (-Math.sign(event.deltaY) / 3), [event.offsetX, event.offsetY]);
    };
    new ResizeObserver(() => this.redraw()).observe(this.canvas);
  }

  /** `size` is the frame's own, of which the bitmap may be a reduction. */
  show(bitmap, size) {
    if (String(size) !== String(this.size)) this.fit();
    this.bitmap?.close();
    Object.assign(this, { bitmap, size });
    this.redraw();
  }

  say(text, tone = "", stale = false) {
    Object.assign(this.badge, { textContent: text, className: tone });
    this.element.classList.toggle("stale", stale);
  }

  /** Screen pixels for each of the picture's. */
  get scale() {
    const { clientWidth, clientHeight } = this.canvas;
    return this.size ? this.#zoom * Math.min(clientWidth / this.size[0], clientHeight / this.size[1]) : 0;
  }

  fit() {
    [this.#zoom, this.#centre] = [1, null];
    this.redraw();
  }

  lookLike(other) {
    [this.#zoom, this.#centre] = [other.#zoom, other.#centre];
  }

  zoomBy(factor, about = this.#middle) {
    if (!this.scale) return;
    const kept = this.#placeOf(about);
    this.#zoom = Math.min(Math.max(this.#zoom * factor, 1), MOST_ZOOM);
    this.#bring(kept, about);
  }

  redraw() {
    if (this.#due) return;
    this.#due = true;
    requestAnimationFrame(() => ((this.#due = false), this.#draw()));
  }

  get #middle() {
    return [this.canvas.clientWidth / 2, this.canvas.clientHeight / 2];
  }

  #placeOf(point) {
    const centre = this.#centre ?? this.size.map((side) => (side - 1) / 2), middle = this.#middle, scale = this.scale;
    return point.map((value, axis) => centre[axis] + (value - middle[axis]) / scale);
  }

  /** Move the picture so that a place of it lies at a point of the screen, as far as it then still fills the screen. */
  #bring(place, point) {
    const middle = this.#middle, scale = this.scale;
    this.#centre = place.map((value, axis) => {
      const half = (this.size[axis] - 1) / 2, room = Math.max(half + 0.5 - middle[axis] / scale, 0);
      return Math.min(Math.max(value - (point[axis] - middle[axis]) / scale, half - room), half + room);
    });
    this.redraw();
  }

  #draw() {
    const { canvas, scale } = this, ratio = devicePixelRatio;
    const width = Math.round(canvas.clientWidth * ratio), height = Math.round(canvas.clientHeight * ratio);
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const context = canvas.getContext("2d");
    context.setTransform(ratio, 0, 0, ratio, 0, 0);
    context.clearRect(0, 0, canvas.clientWidth, canvas.clientHeight);
    if (!scale || !this.bitmap) return;
    const pen = new Pen(context, this.#placeOf([0, 0]), scale);
    context.save();
    pen.picture(this.bitmap, this.size);
    this.paint(pen);
    context.restore();
    if (this.#cursor) pen.crosshair(this.#cursor);
  }

  #down(event) {
    if (!this.scale || event.button > 1) return;
    const point = [event.offsetX, event.offsetY], place = this.#placeOf(point);
    this.canvas.setPointerCapture(event.pointerId);
    this.#pointers.set(event.pointerId, point);
    if (this.#pointers.size > 1) {
      if (this.#gesture?.drawing) this.tool.cancel?.();
      this.#gesture = { moved: true };
    } else {
      this.#gesture = { point, place, drawing: this.tool.start && event.button === 0 };
      (this.#gesture.drawing ? this.tool.start : this.tool.press)?.(place);
    }
  }

  #move(event) {
    const before = this.#pointers.get(event.pointerId), point = [event.offsetX, event.offsetY], gesture = this.#gesture;
    if (!before || !gesture) return;
    this.#pointers.set(event.pointerId, point);
    const other = [...this.#pointers.values()].find((each) => each !== point);
    gesture.moved ||= apart(point, gesture.point) > CLICK_SLOP_PX;
    if (other) {
      const between = (one) => one.map((value, axis) => (value + other[axis]) / 2);
      const kept = this.#placeOf(between(before));
      this.zoomBy(apart(point, other) / (apart(before, other) || 1));
      this.#bring(kept, between(point));
    } else if (gesture.drawing) {
      this.tool.drag?.(this.#placeOf(point));
      this.redraw();
    } else if (gesture.moved) {
      this.#bring(this.#placeOf(before), point);
    }
  }

  #up(event) {
    if (!this.#pointers.delete(event.pointerId) || this.#pointers.size) return;
    const gesture = this.#gesture;
    this.#gesture = null;
    if (gesture?.drawing) this.tool.end?.();
    else if (gesture && !gesture.moved && event.type === "pointerup") this.tool.click?.(gesture.place);
    this.redraw();
  }

  /** Arrows move a crosshair. Enter clicks there, or starts a drag that the next Enter ends. */
  #key(event) {
    const arrow = ARROWS[event.key], scale = this.scale;
    if (!scale || !(arrow || event.key === "Enter" || event.key === " ")) return;
    event.preventDefault();
    this.#cursor ??= this.#placeOf(this.#middle);
    if (arrow) {
      const step = (event.shiftKey ? LONG_KEY_STEP_PX : KEY_STEP_PX) / scale;
      this.#cursor = this.#cursor.map((value, axis) => Math.min(Math.max(value + step * arrow[axis], 0), this.size[axis] - 1));
      this.#bring(this.#cursor, this.#middle);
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

  /** Change the tool, and drop what the last one had begun. */
  use(tool) {
    if (this.#gesture?.drawing) this.tool.cancel?.();
    [this.tool, this.#gesture] = [tool, null];
  }
}
