// Works out how far a recipe's anchor has moved, so that zones can be drawn on a picture in which it lies elsewhere.

import { distance } from "../picture/geometry.js";

const positionOf = ({ x, y }) => [x, y];
const directionDeg = (from, to) => (Math.atan2(from.y - to.y, to.x - from.x) * 180) / Math.PI;

/** Return the smallest rotation that takes one mark to a part, which may be symmetric. */
function rotationOfPart(mark, { angle, symmetry }) {
  const period = 360 / symmetry;
  return symmetry ? angle - mark.angle - period * Math.round((angle - mark.angle) / period) : 0;
}

/** Return the rigid motion from the marks as taught to the nearest such parts, or null if one is not found. */
export function anchorMotion(marks, detections) {
  const parts = [];
  for (const mark of marks) {
    const away = (part) => distance(positionOf(part), positionOf(mark));
    const candidates = detections.filter((part) => part.model === mark.model && !parts.includes(part));
    parts.push(candidates.sort((a, b) => away(a) - away(b))[0]);
  }
  if (parts.includes(undefined)) return null;
  const degrees =
    marks.length > 1 ? directionDeg(...parts) - directionDeg(...marks) : rotationOfPart(...marks, ...parts);
  const centre = (points) => ["x", "y"].map((axis) => (points[0][axis] + points.at(-1)[axis]) / 2);
  const [x, y] = centre(marks);
  return new DOMMatrix()
    .translate(...centre(parts))
    .rotate(-degrees)
    .translate(-x, -y);
}
