// Presents what a recipe adds to a result, which is its anchor, slots and zones, and a camera's counters.

import { request } from "../common/connection.js";
import { confirm, reporting } from "../common/dialogs.js";
import { button, facts, make, meter, table } from "../common/dom.js";
import { fixed, naturalOrder, percent, whole } from "../common/format.js";
import { SLOT_FAULTS } from "../common/wording.js";

const MAX_COUNTER_ROWS = 30; // The counters of at most this many models are listed.
const BELT_STATES = {
  learning: "being learnt from passing parts",
  ambiguous: "unclear, because the parts are identical and evenly spaced",
  learnt: "learnt",
};
const ANCHOR_FAULTS = {
  missing: "The anchor is not found.",
  distance: "The anchor's marks lie at the wrong distance.",
  ambiguous: "Several parts could be the anchor.",
};
const QUEUE_LABELS = {
  waiting: "Waiting to be taken",
  taken: "Taken",
  missed: "Past the robots' reach",
  rejected: "Not offered",
  lost: "Lost from view",
  withdrawn: "Withdrawn",
};

function anchorLine(anchor) {
  if (!anchor.found) return make("p.note.bad", ANCHOR_FAULTS[anchor.fault]);
  const { x, y, angle } = anchor.world ?? anchor;
  return facts({ Anchor: `${fixed(x, 2)}, ${fixed(y, 2)} ${anchor.world ? "mm" : "px"}, at ${fixed(angle, 2)}°` });
}

function slotTile({ name, model, pass, fault, found }) {
  const state = pass ? "good" : SLOT_FAULTS[fault] + (fault === "wrong_model" ? `: ${found}` : "");
  return make(pass ? "li.good" : "li.bad", make("strong", name), ` ${model}`, make("small", state));
}

function zoneRow({ name, count, face_up, face_down, fill }) {
  return [name, whole(count), whole(face_up), whole(face_down), meter(fill), percent(fill)];
}

export function layoutOf({ anchor, slots = [], zones = [] }) {
  const searched = zones.filter((zone) => !zone.ignore);
  return [
    slots.length > 0 && make("ul.slots", { ariaLabel: "Slots" }, slots.map(slotTile)),
    anchor && anchorLine(anchor),
    searched.length > 0 && table("table.zones", ["zone", "parts", "up", "down", "", "full"], searched.map(zoneRow)),
  ];
}

async function resetCounters(camera) {
  const text = make("p", "They start again from 0, also for PLCs and the metrics. The history stays.");
  if (await confirm(`Reset the counters of ${camera}?`, text, "Reset"))
    await request("counters", { camera, reset: true });
}

/** Return a camera's counters, or nothing if none has counted yet. */
export function countersOf(camera, { counters: { parts, triggers, queue }, conveyor }) {
  const row = (name, { pass, fail, unseen }) => [name, whole(pass), whole(fail), unseen == null ? "" : whole(unseen)];
  const models = Object.keys(parts).sort(naturalOrder).slice(0, MAX_COUNTER_ROWS);
  const rows = models.map((model) => row(model, parts[model]));
  if (triggers.pass + triggers.fail > 0) rows.push(row(make("span.quiet", "triggers"), triggers));
  if (!rows.length && !conveyor) return null;
  const queued = Object.entries(QUEUE_LABELS).map(([key, label]) => [label, queue[key] > 0 && whole(queue[key])]);
  const belt = conveyor && BELT_STATES[conveyor.state];
  const reset = reporting(() => resetCounters(camera));
  return make(
    "div.stack.counters",
    make("div.heading", make("h3", "Counters"), button("button", "Reset", reset)),
    rows.length > 0 && table("table", ["", "pass", "fail", "not checked"], rows),
    (conveyor || queue.taken > 0) && facts({ "The belt's motion": belt, ...Object.fromEntries(queued) }),
  );
}
