// What is drawn on a frame: its own result, and what `explain` found.

import { BAD, GOOD, INFO, PLAIN, WARN, pointsOf } from "./pen.js";

const TRAIL_PLACES = 16, LEAST_DEFECT_RADIUS_PX = 9;

export const layers = { outlines: true, names: true, poses: true, tracks: true };
export const worded = (key) => key.replaceAll("_", " ");

function topOf(points, otherwise) {
  if (!points.length) return otherwise;
  const xs = points.map(([x]) => x);
  return [(Math.min(...xs) + Math.max(...xs)) / 2, Math.min(...points.map(([, y]) => y))];
}

/** The recent places of each track that is still in view. */
export function trailsAfter(trails, result) {
  const tracked = result.detections.filter((part) => part.track != null);
  return new Map(tracked.map(({ track, x, y }) => [track, [...(trails.get(track) ?? []), [x, y]].slice(-TRAIL_PLACES)]));
}

export function drawResult(pen, { result, outlines }, trails, namesUnknown = true) {
  const labels = [];
  for (const { box } of result.unknown) {
    pen.box(box, INFO, [6, 6]);
    if (namesUnknown) labels.push(["unknown", [box[0] + box[2] / 2, box[1]], INFO]);
  }
  result.detections.forEach((part, number) => {
    const points = pointsOf(outlines[number]), place = [part.x, part.y];
    const colour = part.inspection?.pass === false ? BAD : part.ambiguous ? WARN : GOOD;
    if (layers.tracks && trails?.has(part.track)) pen.dots(trails.get(part.track), WARN);
    if (layers.outlines) pen.outline(points, colour);
    if (layers.poses) {
      pen.axes(place, part.angle, part.flipped);
      for (const pick of part.picks ?? []) pen.pick([pick.x, pick.y], pick.angle, pick.free ? PLAIN : BAD);
    }
    for (const { kind, x, y, extent } of part.inspection?.defects ?? []) {
      const radius = Math.max((extent / 2) * pen.scale + 4, LEAST_DEFECT_RADIUS_PX);
      pen.ring([x, y], radius, BAD);
      labels.push([worded(kind), [x, y + (radius + 28) / pen.scale], BAD]);
    }
    const track = layers.tracks && part.track != null ? `  #${part.track}` : "";
    labels.push([part.model + track, topOf(points, place), colour]);
  });
  if (layers.names) for (const label of labels) pen.label(...label);
}

export function drawFindings(pen, findings) {
  for (const finding of findings.filter((each) => !each.found && each.x != null)) {
    const points = pointsOf(finding.outline), seen = new Uint8Array(finding.seen);
    pen.outline(points, WARN, (k) => seen[k]);
    pen.outline(points, BAD, (k) => !seen[k]);
    const causes = finding.reasons.map(({ cause }) => worded(cause)).join(", ");
    pen.label(finding.model ? `${finding.model}: ${causes}` : causes, topOf(points, [finding.x, finding.y]), WARN);
  }
}
