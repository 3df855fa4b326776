// One camera, live. The next frame is asked for only when this one has been drawn, so a slow browser just gets fewer.

import { sleep } from "./dom.js";
import { ask, bitmapOf } from "./link.js";
import { drawResult, trailsAfter } from "./overlay.js";
import { Viewer } from "./viewer.js";

const RETRY_MS = 500, RATE_WINDOW_MS = 2000;
const LEAST_PX = 320, MOST_PX = 2560;
const DETAIL = 1.5;  // the daemon halves a frame until it fits, so it sends between half of this and this

export class Feed {
  frame = null;
  #trails = new Map();
  #shownAt = [];
  #wanted = false;
  #running = false;

  constructor(name, onFrame) {
    Object.assign(this, { name, onFrame, viewer: new Viewer(`Camera ${name}`) });
    this.viewer.paint = (pen) => drawResult(pen, this.frame, this.#trails);
  }

  get framesPerSecond() {
    return (1000 * this.#recentlyShown.length) / RATE_WINDOW_MS;
  }

  get #recentlyShown() {
    return this.#shownAt.filter((time) => time > performance.now() - RATE_WINDOW_MS);
  }

  async run(wanted) {
    this.#wanted = wanted;
    if (this.#running) return;
    this.#running = true;
    while (this.#wanted) {
      await this.#next().catch(() => sleep(RETRY_MS));  // the status tells why
      await new Promise(requestAnimationFrame);  // which never comes in a hidden tab
    }
    this.#running = false;
  }

  async #next() {
    const { viewer } = this, { clientWidth, clientHeight } = viewer.canvas;
    const shownPx = viewer.size ? viewer.scale * Math.max(...viewer.size) : Math.max(clientWidth, clientHeight);
    const most_px = Math.min(Math.max(DETAIL * shownPx, LEAST_PX), MOST_PX);
    const frame = await ask("view", { camera: this.name, after: this.frame?.still, most_px });
    if (!frame.still) return;
    const bitmap = await bitmapOf(frame.jpeg);
    if (!this.#wanted) return bitmap.close();
    this.frame = frame;
    this.#trails = trailsAfter(this.#trails, frame.result);
    this.#shownAt = [...this.#recentlyShown, performance.now()];
    viewer.show(bitmap, frame.size);
    this.onFrame(this);
  }
}
