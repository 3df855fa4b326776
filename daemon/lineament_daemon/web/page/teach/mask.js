// Keeps what the user has painted out of a picture.

import { make } from "../common/dom.js";
import { bitmapOf } from "../common/still.js";
import { BAD } from "../picture/painter.js";

const PAINT_OPACITY = 0.45;

export class Mask {
  /** Each stroke has `erases`, a `width` and `positions`, in the picture's pixels. */
  strokes = [];
  #stored = null; // This canvas is opaque where the model's stored mask leaves pixels out.
  #layer = make("canvas");

  /** Start from a model's stored mask, a PNG that is black where nothing is learnt. */
  async load(png) {
    const bitmap = await bitmapOf(png);
    const { width, height } = bitmap;
    const context = make("canvas", { width, height }).getContext("2d");
    context.drawImage(bitmap, 0, 0);
    const pixels = context.getImageData(0, 0, width, height);
    for (let red = 0; red < pixels.data.length; red += 4) pixels.data[red + 3] = pixels.data[red] ? 0 : 255;
    context.putImageData(pixels, 0, 0);
    this.#stored = context.canvas;
  }

  /** Return a viewer's tool that paints or erases. `widthOf` gives the brush's width in the picture's pixels. */
  brush(erases, widthOf, onChange) {
    return {
      press: (at) => this.strokes.push({ erases, width: widthOf(), positions: [at] }),
      drag: (_, to) => this.strokes.at(-1).positions.push(to),
      click: onChange,
      drop: onChange,
      cancel: () => this.strokes.pop(),
    };
  }

  draw(painter) {
    if (!this.strokes.length && !this.#stored) return;
    const { context, corner, scale } = painter;
    const { clientWidth, clientHeight } = context.canvas;
    this.#render(this.#layer, [clientWidth, clientHeight], corner, scale, BAD, "source-in");
    Object.assign(context, { globalAlpha: PAINT_OPACITY }).drawImage(this.#layer, 0, 0);
    context.globalAlpha = 1;
  }

  /** Return a PNG of this size that is white where edges are learnt, or undefined if the user has painted nothing. */
  async toPng(size) {
    if (!this.strokes.length) return undefined;
    const canvas = make("canvas");
    this.#render(canvas, size, [-0.5, -0.5], 1, "white", "destination-over");
    const png = await new Promise((resolve) => canvas.toBlob(resolve));
    if (!png) throw new Error("This browser cannot paint on so large a picture.");
    return png;
  }

  /** Draw the mask in black on a canvas whose top left lies at `corner`, and then composite a colour with it. */
  #render(canvas, [width, height], corner, scale, colour, compositing) {
    const context = Object.assign(canvas, { width, height }).getContext("2d");
    context.setTransform(scale, 0, 0, scale, -corner[0] * scale, -corner[1] * scale);
    Object.assign(context, { lineCap: "round", lineJoin: "round", imageSmoothingEnabled: false });
    if (this.#stored) context.drawImage(this.#stored, -0.5, -0.5);
    for (const { erases, width: lineWidth, positions } of this.strokes) {
      Object.assign(context, { lineWidth, globalCompositeOperation: erases ? "destination-out" : "source-over" });
      context.beginPath();
      context.moveTo(positions[0][0] - 0.01, positions[0][1]);
      for (const position of positions) context.lineTo(...position);
      context.stroke();
    }
    context.resetTransform();
    Object.assign(context, { globalCompositeOperation: compositing, fillStyle: colour }).fillRect(0, 0, width, height);
  }
}
