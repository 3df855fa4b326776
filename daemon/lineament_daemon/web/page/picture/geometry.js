// Plane geometry. A point is [x, y], and a box is [x, y, width, height] in whole pixels.

const MIN_BOX_PX = 8; // A dragged box with a shorter side is discarded.

export const distance = (a, b) => Math.sqrt((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2);
export const cornersOf = ([x, y, width, height]) => [
  [x, y],
  [x + width, y],
  [x + width, y + height],
  [x, y + height],
];
export const boxContains = ([left, top, width, height], [x, y]) =>
  x >= left && x <= left + width && y >= top && y <= top + height;

/** Return the points in the daemon's packed floats. */
export function pointsOf(buffer) {
  const values = new Float32Array(buffer);
  return Array.from({ length: values.length / 2 }, (_, k) => [values[2 * k], values[2 * k + 1]]);
}

/** Return the point at `length` from [x, y], in a direction that is counter-clockwise on the screen. */
export function along([x, y], degrees, length) {
  const radians = (degrees * Math.PI) / 180;
  return [x + length * Math.cos(radians), y - length * Math.sin(radians)];
}

/** Return a point after a DOMMatrix has been applied to it. */
export function transformed(matrix, [x, y]) {
  const point = matrix.transformPoint({ x, y });
  return [point.x, point.y];
}

/** Return the bounding box of some points. */
export function boundsOf(points) {
  const [xs, ys] = [0, 1].map((axis) => points.map((point) => point[axis]));
  const [left, top] = [Math.min(...xs), Math.min(...ys)];
  return [left, top, Math.max(...xs) - left, Math.max(...ys) - top];
}

/** Return the box between two points, within a picture of this size, or null if it is too small to be meant. */
export function boxBetween(from, to, size) {
  const corner = (point) => point.map((value, axis) => Math.min(Math.max(Math.round(value + 0.5), 0), size[axis]));
  const box = boundsOf([corner(from), corner(to)]);
  return Math.min(box[2], box[3]) >= MIN_BOX_PX ? box : null;
}

/** Return whether a point lies in a polygon, whose edges a ray from it then crosses an odd number of times. */
export function polygonContains(corners, [x, y]) {
  const crosses = ([x0, y0], k) => {
    const [x1, y1] = corners.at(k - 1);
    return y0 > y !== y1 > y && x < x0 + ((x1 - x0) * (y - y0)) / (y1 - y0);
  };
  return corners.filter(crosses).length % 2 === 1;
}

/** Return whether a point lies in the convex hull of others, which then leave no gap of 180° around it. */
export function hullContains(points, [x, y]) {
  const angles = Float64Array.from(points, (point) => Math.atan2(point[1] - y, point[0] - x)).sort();
  return angles.length > 2 && angles.every((angle, k) => (angles[k + 1] ?? angles[0] + 2 * Math.PI) - angle < Math.PI);
}
