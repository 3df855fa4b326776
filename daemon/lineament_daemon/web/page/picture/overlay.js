// Draws a frame's result over the frame.

import { withSpaces } from "../common/format.js";
import { along, cornersOf, pointsOf } from "./geometry.js";
import { drawAnchor, drawSlot, drawZone } from "./layout.js";
import { BAD, GOOD, INFO, PLAIN, WARN } from "./painter.js";

const TRAIL_POINTS = 16; // A track's trail shows this many of its last positions.
const MIN_DEFECT_RADIUS_PX = 9; // The ring around a defect is at least this large on the screen.

export const layers = { outlines: true, names: true, poses: true, tracks: true, zones: true };

/** Return the recent positions of each track that is still in view, including those in this result. */
export function trailsAfter(trails, result) {
  const tracked = result.detections.filter((part) => part.track != null);
  return new Map(
    tracked.map(({ track, x, y }) => [track, [...(trails.get(track) ?? []), [x, y]].slice(-TRAIL_POINTS)]),
  );
}

/** Draw a result's zones, slots and anchor, and return the arguments for their labels. */
function drawLayout(painter, { zones = [], slots = [], anchor }) {
  return [
    ...zones.map((zone) => drawZone(painter, zone)),
    ...slots.filter((slot) => slot.fault !== "no_anchor").map((slot) => drawSlot(painter, slot)),
    ...(anchor?.found ? [drawAnchor(painter, [anchor.x, anchor.y])] : []),
  ];
}

/** Draw a frame's detections, defects and unknown objects, in the layers that are switched on. */
export function drawResult(painter, { result, outlines }, trails) {
  const labels = layers.zones ? drawLayout(painter, result) : [];
  result.detections.forEach((part, number) => {
    const points = pointsOf(outlines[number]);
    const position = [part.x, part.y];
    const slot = result.slots?.find(({ name }) => name === part.slot);
    const colour = part.inspection?.pass === false || slot?.pass === false ? BAD : part.ambiguous ? WARN : GOOD;
    const track = layers.tracks && part.track != null ? `  #${part.track}` : "";
    labels.push([part.model + track, points.length ? points : [position], colour]);
    if (layers.tracks && trails?.has(part.track)) painter.dots(trails.get(part.track), WARN);
    if (layers.outlines) painter.outline(points, colour);
    if (layers.poses) {
      painter.axes(position, part.angle, part.flipped);
      for (const pick of part.picks ?? []) painter.pick([pick.x, pick.y], pick.angle, pick.free ? PLAIN : BAD);
    }
    for (const { kind, x, y, extent } of part.inspection?.defects ?? []) {
      const radius = Math.max((extent / 2) * painter.scale + 4, MIN_DEFECT_RADIUS_PX);
      painter.ring([x, y], radius, BAD);
      labels.push([withSpaces(kind), [[x, y], along([x, y], 90, radius / painter.scale)], BAD]);
    }
  });
  for (const { box } of result.unknown) {
    painter.box(box, INFO, [6, 6]);
    labels.push(["unknown", cornersOf(box), INFO]);
  }
  if (layers.names) for (const label of labels) painter.label(...label);
}
