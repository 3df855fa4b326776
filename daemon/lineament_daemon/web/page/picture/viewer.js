// Shows a picture that can be zoomed, panned and pointed at, by mouse, finger or keyboard.

import { button, make } from "../common/dom.js";
import { distance } from "./geometry.js";
import { Painter } from "./painter.js";

const MAX_ZOOM = 40; // A picture can be magnified to this many times its fitted size.
const ZOOM_STEP = 1.5; // One press of a zoom button changes the scale by this factor.
const MAX_CLICK_MOVE_PX = 6; // A pointer that moves farther on the screen drags instead of clicking.
const KEY_STEP_PX = 2; // An arrow key moves the cursor this far on the screen.
const LONG_KEY_STEP_PX = 24; // With Shift, an arrow key moves the cursor this far.
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export class Viewer {
  /** This callback draws over the picture with a Painter. */
  paint = () => {};
  /**
   * A tool has any of the callbacks `press(at)`, `click(at)`, `drag(from, to)`, `drop(from, to)` and `cancel()`, which
   * get positions in the picture's pixels. Without `drag`, dragging pans.
   */
  #tool = {};
  #zoom = 1;
  #centre = null;
  #pointers = new Map();
  #gesture = null;
  #cursor = null; // This is the position of the keyboard's crosshair.
  #redrawPending = false;

  constructor(label) {
    this.canvas = Object.assign(make("canvas"), { tabIndex: 0, role: "application", ariaLabel: label });
    this.badge = make("span.badge");
    const zoomButton = (text, ariaLabel, key, onclick) =>
      Object.assign(button("button", text, onclick), { ariaLabel, ariaKeyShortcuts: key, title: `Key: ${key}` });
    const zoomButtons = make(
      "div.group.zoom",
      zoomButton("−", "Zoom out", "-", () => this.zoomBy(1 / ZOOM_STEP)),
      zoomButton("Fit", "Fit", "0", () => this.fit()),
      zoomButton("+", "Zoom in", "+", () => this.zoomBy(ZOOM_STEP)),
    );
    this.element = make("div.viewer", this.canvas, this.badge, zoomButtons);
    this.canvas.oncontextmenu = (event) => event.preventDefault();
    this.canvas.onpointerdown = (event) => this.#down(event);
    this.canvas.onpointermove = (event) => this.#move(event);
    this.canvas.onpointerup = this.canvas.onpointercancel = (event) => this.#up(event);
    this.canvas.onkeydown = (event) => this.#key(event);
    this.canvas.onblur = () => {
      if (this.#cursor) this.#cancelGesture();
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

  /** Set the text in the picture's corner. A picture that is `stale` is dimmed. */
  setBadge(text, severity = "info", stale = false) {
    Object.assign(this.badge, { textContent: text, className: `badge ${severity}` });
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
    this.redraw();
  }

  /** Zoom by a factor, and keep the screen point `about` in place. Without one, zoom on the keyboard's crosshair. */
  zoomBy(factor, about) {
    if (!this.scale) return;
    const anchor = about ? this.#toPicture(about) : (this.#cursor ?? this.#toPicture(this.#middle));
    this.#zoom = Math.min(Math.max(this.#zoom * factor, 1), MAX_ZOOM);
    this.#panTo(anchor, about ?? this.#middle);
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
    const painter = new Painter(context, this.#toPicture([0, 0]), scale);
    context.save();
    painter.picture(this.bitmap, this.size);
    this.paint(painter);
    context.restore();
    if (this.#cursor) painter.crosshair(this.#cursor);
  }

  /** Start a gesture. The middle and right buttons, Shift and a second finger pan instead of using the tool. */
  #down(event) {
    if (!this.scale) return;
    const point = [event.offsetX, event.offsetY];
    this.canvas.setPointerCapture(event.pointerId);
    this.#pointers.set(event.pointerId, point);
    this.#cancelGesture();
    this.#cursor = null;
    if (this.#pointers.size > 1 || event.button !== 0 || event.shiftKey) return;
    const from = this.#toPicture(point);
    this.#gesture = { point, from, to: from, moved: false };
    this.#tool.press?.(from);
  }

  #move(event) {
    const before = this.#pointers.get(event.pointerId);
    const point = [event.offsetX, event.offsetY];
    const gesture = this.#gesture;
    if (!before) return;
    if (gesture && !(gesture.moved ||= distance(point, gesture.point) > MAX_CLICK_MOVE_PX)) return;
    this.#pointers.set(event.pointerId, point);
    const other = [...this.#pointers.values()].find((each) => each !== point);
    if (other) {
      const between = (one) => one.map((value, axis) => (value + other[axis]) / 2);
      const anchor = this.#toPicture(between(before));
      this.zoomBy(distance(point, other) / (distance(before, other) || 1));
      this.#panTo(anchor, between(point));
    } else if (gesture && this.#tool.drag) {
      this.#dragTo(this.#toPicture(point));
    } else {
      this.#panTo(this.#toPicture(before), point);
    }
  }

  #up(event) {
    if (!this.#pointers.delete(event.pointerId)) return;
    if (event.type === "pointerup") this.#endGesture();
    else this.#cancelGesture();
  }

  #dragTo(position) {
    this.#gesture.to = position;
    this.#tool.drag(this.#gesture.from, position);
    this.redraw();
  }

  #endGesture() {
    const gesture = this.#gesture;
    this.#gesture = null;
    if (gesture?.moved) this.#tool.drop?.(gesture.from, gesture.to);
    else if (gesture) this.#tool.click?.(gesture.from);
    this.redraw();
  }

  #cancelGesture() {
    if (this.#gesture) this.#tool.cancel?.();
    this.#gesture = null;
  }

  /** Handle a key. Arrows move a crosshair, and Enter clicks there. Space starts a drag, which either key ends. */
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
      if (this.#gesture) this.#dragTo(this.#cursor);
    } else if (this.#gesture) {
      this.#endGesture();
    } else {
      const drags = Boolean(this.#tool.drag) && (event.key === " " || !this.#tool.click);
      this.#gesture = { from: this.#cursor, to: this.#cursor, moved: drags };
      this.#tool.press?.(this.#cursor);
      if (!drags) this.#endGesture();
    }
    this.redraw();
  }

  /** Change the tool, and cancel the previous tool's unfinished drag. */
  use(tool) {
    this.#cancelGesture();
    this.#tool = tool;
  }
}
