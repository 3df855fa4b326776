// Draws a frame's result, and the findings of `explain`, over the frame.

import { BAD, GOOD, INFO, PLAIN, WARN, pointsOf } from "./pen.js";

const TRAIL_POINTS = 16; // A track's trail shows this many of its last positions.
const MIN_DEFECT_RADIUS_PX = 9; // The ring around a defect is at least this large on the screen.

export const layers = { outlines: true, names: true, poses: true, tracks: true };
export const withSpaces = (key) => key.replaceAll("_", " ");

/** Return the top centre of the points' bounding box, or `fallback` if there are no points. */
function topOf(points, fallback) {
  if (!points.length) return fallback;
  const xs = points.map(([x]) => x);
  return [(Math.min(...xs) + Math.max(...xs)) / 2, Math.min(...points.map(([, y]) => y))];
}

/** Return the recent positions of each track that is still in view, including those in this result. */
export function trailsAfter(trails, result) {
  const tracked = result.detections.filter((part) => part.track != null);
  return new Map(
    tracked.map(({ track, x, y }) => [track, [...(trails.get(track) ?? []), [x, y]].slice(-TRAIL_POINTS)]),
  );
}

/** Draw a frame's detections, defects and unknown objects, in the layers that are switched on. */
export function drawResult(pen, { result, outlines }, trails, labelsUnknown = true) {
  const labels = [];
  for (const { box } of result.unknown) {
    pen.box(box, INFO, [6, 6]);
    if (labelsUnknown) labels.push(["unknown", [box[0] + box[2] / 2, box[1]], INFO]);
  }
  result.detections.forEach((part, number) => {
    const points = pointsOf(outlines[number]);
    const position = [part.x, part.y];
    const colour = part.inspection?.pass === false ? BAD : part.ambiguous ? WARN : GOOD;
    if (layers.tracks && trails?.has(part.track)) pen.dots(trails.get(part.track), WARN);
    if (layers.outlines) pen.outline(points, colour);
    if (layers.poses) {
      pen.axes(position, part.angle, part.flipped);
      for (const pick of part.picks ?? []) pen.pick([pick.x, pick.y], pick.angle, pick.free ? PLAIN : BAD);
    }
    for (const { kind, x, y, extent } of part.inspection?.defects ?? []) {
      const radius = Math.max((extent / 2) * pen.scale + 4, MIN_DEFECT_RADIUS_PX);
      pen.ring([x, y], radius, BAD);
      labels.push([withSpaces(kind), [x, y + (radius + 28) / pen.scale], BAD]);
    }
    const track = layers.tracks && part.track != null ? `  #${part.track}` : "";
    labels.push([part.model + track, topOf(points, position), colour]);
  });
  if (layers.names) for (const label of labels) pen.label(...label);
}

/** Draw the outline of each missed part, in yellow where its edges were seen and in red elsewhere. */
export function drawFindings(pen, findings) {
  for (const finding of findings.filter((each) => !each.found && each.x != null)) {
    const points = pointsOf(finding.outline);
    const seen = new Uint8Array(finding.seen);
    pen.outline(points, WARN, (k) => seen[k]);
    pen.outline(points, BAD, (k) => !seen[k]);
    const causes = finding.reasons.map(({ cause }) => withSpaces(cause)).join(", ");
    pen.label(finding.model ? `${finding.model}: ${causes}` : causes, topOf(points, [finding.x, finding.y]), WARN);
  }
}
