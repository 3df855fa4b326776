// Shows one camera live. The next frame is requested only after this one is drawn, so a slow browser gets fewer.

import { STATE_LABELS, STATE_SEVERITIES } from "../common/cameras.js";
import { request } from "../common/connection.js";
import { sleep } from "../common/dom.js";
import { duration } from "../common/format.js";
import { status } from "../common/status.js";
import { Still, bitmapOf } from "../common/still.js";
import { trailsAfter } from "./overlay.js";
import { Viewer } from "./viewer.js";

const RETRY_MS = 500; // A failed request is repeated after this pause.
const STALE_AFTER_S = 3; // A frame that is older than this is dimmed, whatever the camera's state.
const MIN_SIDE_PX = 320; // The requested limit on a frame's longer side is never smaller.
const MAX_SIDE_PX = 2560; // The requested limit on a frame's longer side is never larger.
// The limit is this many times the displayed size. The daemon halves a frame until it fits, so half of it may come.
const OVERSAMPLING = 1.5;

export class CameraStream {
  /** The Still that is shown, or null before the first one. */
  frame = null;
  trails = new Map();
  #freezing = null; // While the picture is frozen, this promises its Still.
  #wanted = false;
  #running = false;

  constructor(camera, onFrame) {
    Object.assign(this, { camera, onFrame, viewer: new Viewer(`Camera ${camera}`) });
  }

  get frozen() {
    return this.#freezing != null;
  }

  /** Return whether what is shown is `stale`, and a `label` with the cause and its age. */
  get freshness() {
    const camera = status?.cameras[this.camera];
    const stuck = camera?.state === "frozen";
    const ageS = Math.max(this.frame?.ageS ?? 0, (stuck && camera.unchanged_s) || 0);
    const old = (cause, severity) => ({
      stale: true,
      severity,
      label: this.frame ? `${cause} · ${duration(ageS)} old` : cause,
    });
    if (!status) return old("not connected", "bad");
    if (this.frozen) return old("frozen", "info");
    if (camera?.state !== "live")
      return old(STATE_LABELS[camera?.state ?? "waiting"], STATE_SEVERITIES[camera?.state ?? "waiting"]);
    if (ageS <= STALE_AFTER_S) return { stale: false, severity: "good", label: "live" };
    return camera.trigger ? old("waiting for a trigger", "info") : old("no new frame", "warn");
  }

  /** Name the camera and its freshness on the picture, and dim that if it is stale and `mayDim` is set. */
  showBadge(mayDim = true) {
    const { label, severity, stale } = this.freshness;
    this.viewer.setBadge(`${this.camera} · ${label}`, severity, stale && mayDim);
  }

  /** Stop at the frame that is shown, have the daemon hold it, and return it as a Still at full size. */
  freeze() {
    if (this.frozen) return this.#freezing;
    const freezing = Still.freeze(this.camera, this.frame?.still).then(async (still) => {
      const bitmap = await bitmapOf(still.jpeg);
      if (this.#freezing === freezing) this.#show(still, bitmap);
      return still;
    });
    freezing.catch(() => this.#freezing === freezing && this.goLive()); // The caller reports the error.
    return (this.#freezing = freezing);
  }

  goLive() {
    this.#freezing = null;
    this.run(this.#wanted);
  }

  /** Start or stop fetching frames. */
  async run(wanted) {
    this.#wanted = wanted;
    if (this.#running) return;
    this.#running = true;
    while (this.#wanted && !this.frozen) {
      await this.#fetchFrame().catch(() => sleep(RETRY_MS)); // The status shows the cause.
      await new Promise(requestAnimationFrame); // This pauses while the tab is hidden.
    }
    this.#running = false;
  }

  async #fetchFrame() {
    const { camera, viewer } = this;
    const { clientWidth, clientHeight } = viewer.canvas;
    const shownPx = viewer.size ? viewer.scale * Math.max(...viewer.size) : Math.max(clientWidth, clientHeight);
    const most_px = Math.min(Math.max(OVERSAMPLING * shownPx, MIN_SIDE_PX), MAX_SIDE_PX);
    const reply = await request("view", { camera, after: this.frame?.still, most_px });
    if (!reply.still) return;
    const frame = new Still(reply, camera);
    const bitmap = await bitmapOf(reply.jpeg);
    if (!this.#wanted || this.frozen) return bitmap.close();
    this.trails = trailsAfter(this.trails, frame.result);
    this.#show(frame, bitmap);
  }

  #show(frame, bitmap) {
    this.frame = frame;
    this.viewer.show(bitmap, frame.size);
    this.onFrame();
  }
}
