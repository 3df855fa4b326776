// Draws a recipe's zones, slots and anchor.

import { SLOT_FAULTS } from "../common/wording.js";
import { along } from "./geometry.js";
import { BAD, GOOD, INFO, PLAIN, WARN } from "./painter.js";

const SLOT_RADIUS_PX = 13; // A slot's ring is this large on the screen.
const SEARCH_ZONE_OPACITY = 0.06;
const IGNORED_ZONE_OPACITY = 0.25;

/** Draw a zone, and return the arguments for its label. */
export function drawZone(painter, { name, polygon, ignore, count }, selected = false) {
  if (!polygon.length) return [name, [], INFO];
  const colour = selected ? PLAIN : ignore ? WARN : INFO;
  painter.polygon(polygon, colour, ignore ? [3, 7] : [], ignore ? IGNORED_ZONE_OPACITY : SEARCH_ZONE_OPACITY);
  const top = polygon.reduce((best, point) => (point[0] + 2 * point[1] < best[0] + 2 * best[1] ? point : best));
  return [ignore ? `${name}: ignored` : count == null ? name : `${name}: ${count}`, [top], colour];
}

/** Draw a slot, and return the arguments for its label. A slot that has not been checked has no `pass`. */
export function drawSlot(painter, { name, x, y, angle, pass, fault }) {
  const colour = pass == null ? PLAIN : pass ? GOOD : BAD;
  const onRing = (degrees, share = 1) => along([x, y], degrees, (share * SLOT_RADIUS_PX) / painter.scale);
  painter.ring([x, y], SLOT_RADIUS_PX, colour);
  painter.line([onRing(angle), onRing(angle, 1.7)], colour);
  return [fault ? `${name}: ${SLOT_FAULTS[fault]}` : name, [onRing(-90, 3.2)], colour];
}

/** Draw an anchor's position, and return the arguments for its label. */
export function drawAnchor(painter, position) {
  painter.crosshair(position);
  return ["anchor", [along(position, -90, 44 / painter.scale)], PLAIN];
}
