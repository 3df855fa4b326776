// Shows one camera live. The next frame is requested only after this one is drawn, so a slow browser gets fewer.

import { sleep } from "./dom.js";
import { ask, bitmapOf } from "./link.js";
import { drawResult, trailsAfter } from "./overlay.js";
import { Viewer } from "./viewer.js";

const RETRY_MS = 500; // A failed request is repeated after this pause.
const RATE_WINDOW_MS = 2000; // The displayed frame rate is averaged over this time.
const MIN_SIDE_PX = 320; // The requested limit on a frame's longer side is never smaller.
const MAX_SIDE_PX = 2560; // The requested limit on a frame's longer side is never larger.
// The limit is this many times the displayed size. The daemon halves a frame until it fits, so half of it may come.
const OVERSAMPLING = 1.5;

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

  /** Start or stop fetching frames. */
  async run(wanted) {
    this.#wanted = wanted;
    if (this.#running) return;
    this.#running = true;
    while (this.#wanted) {
      await this.#next().catch(() => sleep(RETRY_MS)); // The status shows the cause.
      await new Promise(requestAnimationFrame); // This pauses while the tab is hidden.
    }
    this.#running = false;
  }

  /** Fetch the camera's next frame, and show it. */
  async #next() {
    const { viewer } = this;
    const { clientWidth, clientHeight } = viewer.canvas;
    const shownPx = viewer.size ? viewer.scale * Math.max(...viewer.size) : Math.max(clientWidth, clientHeight);
    const most_px = Math.min(Math.max(OVERSAMPLING * shownPx, MIN_SIDE_PX), MAX_SIDE_PX);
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
