// The tools that draw zones on the picture, and move their corners.

import { boxBetween, cornersOf, distance, transformed } from "../picture/geometry.js";
import { PLAIN } from "../picture/painter.js";
import { readZone, zoneRows, zoneValues } from "./form.js";

const GRAB_RADIUS_PX = 12; // A pointer this near to a corner on the screen means that corner.
const MIN_CORNERS = 3;

const rounded = (point) => point.map((value) => +value.toFixed(1));
const outerCorners = (box) => cornersOf(box).map(([x, y]) => [x - 0.5, y - 0.5]);

export class ZoneTools {
  /** These are the corners of the zone that is being drawn, in the picture. */
  corners = [];

  /** `motionOf` returns the matrix that takes the anchor's taught pose to its pose in the picture. */
  constructor(viewer, motionOf, onChange) {
    Object.assign(this, { viewer, motionOf, onChange });
  }

  #motionFor(zone) {
    return zone.follows_anchor === false ? new DOMMatrix() : this.motionOf();
  }

  /** Return a zone's corners in the picture. */
  polygonOf(zone) {
    const motion = this.#motionFor(zone);
    return (zone.polygon ?? outerCorners(zone.box)).map((corner) => transformed(motion, corner));
  }

  /** Return the keys of a zone with these corners in the picture. */
  #shapeOf(zone, corners) {
    const back = this.#motionFor(zone).inverse();
    return { box: undefined, polygon: corners.map((corner) => rounded(transformed(back, corner))) };
  }

  #add(shape) {
    zoneRows.add(zoneValues({ name: zoneRows.unusedName("zone"), ...shape }));
    this.corners = [];
    this.onChange();
  }

  #isNear(corner, at) {
    return distance(corner, at) * this.viewer.scale < GRAB_RADIUS_PX;
  }

  get box() {
    let box;
    return {
      drag: (from, to) => (this.corners = (box = boxBetween(from, to, this.viewer.size)) ? outerCorners(box) : []),
      drop: () =>
        this.corners.length && this.#add(this.motionOf().isIdentity ? { box } : this.#shapeOf({}, this.corners)),
      cancel: () => (this.corners = []),
    };
  }

  /** Each click adds a corner. A click on the first or the last one closes the polygon. */
  get polygon() {
    const click = (at) => {
      const closes = [this.corners[0], this.corners.at(-1)].some((corner) => corner && this.#isNear(corner, at));
      if (!closes) this.corners.push(at);
      else if (this.corners.length >= MIN_CORNERS) this.#add(this.#shapeOf({}, this.corners));
    };
    return { click };
  }

  /** Dragging a zone's corner moves it. */
  get corner() {
    let row, index;
    const indexIn = (each, at) => this.polygonOf(readZone(each)).findIndex((corner) => this.#isNear(corner, at));
    return {
      press: (at) => {
        row = zoneRows.rows.findLast((each) => indexIn(each, at) >= 0);
        index = row && indexIn(row, at);
        zoneRows.select(row?.element);
      },
      drag: (_, to) => {
        const zone = row && readZone(row);
        if (zone) Object.assign(row.data, this.#shapeOf(zone, this.polygonOf(zone).with(index, to)));
      },
      drop: this.onChange,
    };
  }

  /** Draw the unfinished zone. */
  draw(painter) {
    if (!this.corners.length) return;
    painter.polygon(this.corners, PLAIN, [5, 6]);
    for (const corner of this.corners) painter.ring(corner, 4, PLAIN);
  }
}
