// A still is a frozen frame or an uploaded file, which the daemon holds so that later requests can refer to it.

import { readForUpload, request } from "./connection.js";

export const bitmapOf = (bytes) => createImageBitmap(new Blob([bytes]));

export class Still {
  #copy = null; // This promises the fields with which the picture can be uploaded again.

  /** Wrap the daemon's reply, whose keys docs/protocol.md lists under "Pictures". */
  constructor(reply, camera = null) {
    Object.assign(this, reply, { camera, takenAt: performance.now() - 1000 * (reply.age_s ?? 0) });
  }

  /** Freeze the frame with this id, or else the camera's newest if the daemon no longer has that one. */
  static async freeze(camera, id) {
    const newest = () => request("freeze", { camera });
    return new Still(await (id ? request("freeze", { still: id }).catch(newest) : newest()), camera);
  }

  static async upload(file) {
    const fields = { filename: file.name, data: await readForUpload(file) };
    const still = new Still({ ...(await request("upload", fields)), filename: file.name });
    still.#copy = Promise.resolve(fields);
    return still;
  }

  get ageS() {
    return (performance.now() - this.takenAt) / 1000;
  }

  /** Fetch an exact copy of the frame, so that work on it survives a restart of the daemon. */
  keepCopy() {
    this.#copy ??= request("freeze", { still: this.still, lossless: true }).then(
      ({ png }) => ({ filename: "frame.png", data: new Blob([png]), camera: this.camera }),
      () => (this.#copy = null),
    );
  }

  /** Send a request about this still. If the daemon has lost the picture, upload it again first. */
  async request(op, fields) {
    try {
      return await request(op, { ...fields, still: this.still });
    } catch (error) {
      const copy = error.reply?.error.includes("no longer held") && (await this.#copy);
      if (!copy) throw error;
      this.still = (await request("upload", copy)).still;
      return request(op, { ...fields, still: this.still });
    }
  }
}
