// Explains the object that the user has clicked in a frozen frame, and lets the user say what it really is.

import { reporting } from "../common/dialogs.js";
import { $, button, fill, make } from "../common/dom.js";
import { capitalised, percent, withArticle } from "../common/format.js";
import { modelNames, reportChange } from "../common/models.js";
import { SLOT_FAULTS, describeDefect, describeExample, describeGauge, inPageWords } from "../common/wording.js";
import {
  boundsOf,
  boxBetween,
  boxContains,
  cornersOf,
  distance,
  hullContains,
  pointsOf,
  polygonContains,
} from "../picture/geometry.js";
import { BAD, PLAIN, WARN } from "../picture/painter.js";
import { editModel, teachStill } from "../teach/screen.js";

const BOX_MARGIN_SHARE = 0.1; // An example's box is wider than its object by this share of the longer side, all round.
const MIN_BOX_MARGIN_PX = 8;
const MAX_UNKNOWN_AREA_RATIO = 2; // An unknown object that is larger than an outline on it by more is several parts.
const MAX_LISTED_MODELS = 8; // In a library of at most this many models, each gets a button.
const MAX_LIKELY_MODELS = 3; // In a larger one, this many of the likeliest do.
// A model's settings can remove these causes of a miss.
const SETTING_CAUSES = new Set(["scale", "angle", "flipped", "polarity", "min_confidence"]);

const note = (severity, title, ...content) => make(`div.note.${severity}`, make("strong", title), content);

/** Return the detection at a point, with its outline. Of several, it is the one whose edge is nearest. */
function detectionAt({ result, outlines }, at) {
  const edgeDistance = ({ points }) => Math.min(...points.map((point) => distance(point, at)));
  return result.detections
    .map((part, number) => ({ part, points: pointsOf(outlines[number]) }))
    .filter(({ points }) => hullContains(points, at))
    .sort((a, b) => edgeDistance(a) - edgeDistance(b))[0];
}

/** Return an object's bounds from a model's outline on it, from its box as an unknown object, or from both. */
function objectBounds(outline, unknownBox) {
  if (!outline) return unknownBox;
  const bounds = boundsOf(outline);
  const isOnePart = unknownBox && unknownBox[2] * unknownBox[3] < MAX_UNKNOWN_AREA_RATIO * bounds[2] * bounds[3];
  return isOnePart ? boundsOf([...outline, ...cornersOf(unknownBox)]) : bounds;
}

/** Return a note if the recipe's zones keep a point out of the search. */
function zoneNote({ zones = [] }, at) {
  const contains = (zone) => polygonContains(zone.polygon, at);
  const ignored = zones.find((zone) => zone.ignore && contains(zone));
  const searched = zones.filter((zone) => !zone.ignore);
  if (!ignored && (!searched.length || searched.some(contains))) return null;
  const cause = ignored ? `The recipe ignores the zone ${ignored.name}.` : "It lies outside the recipe's zones.";
  return note("info", "This place is not searched", make("p", cause));
}

/** Return the note about a part that a result reports. */
function detectionNote(part, { slots = [] }) {
  const { model, inspection } = part;
  const slot = slots.find(({ name }) => name === part.slot);
  const figures = `The confidence is ${percent(part.confidence)}, and ${percent(part.visible)} of its outline is seen.`;
  if (inspection?.pass === false) {
    const causes = [
      ...inspection.defects.map(describeDefect),
      ...inspection.gauges.filter((gauge) => !gauge.pass).map(describeGauge),
      ...(inspection.unseen > 0 ? [`${percent(inspection.unseen)} of its outline cannot be seen`] : []),
    ];
    const paragraphs = causes.map((text) => make("p", `${text}.`));
    return note("bad", `${model} has failed its inspection`, paragraphs);
  }
  if (slot?.pass === false) {
    const cause = `${capitalised(SLOT_FAULTS[slot.fault])}. The slot is meant for ${withArticle(slot.model)}.`;
    return note("bad", `${model} has failed in the slot ${slot.name}`, make("p", cause));
  }
  if (!part.ambiguous) return note("good", `${model} is found`, make("p", figures));
  const rival = part.runner_up === model ? "Another pose" : part.runner_up;
  return note("warn", `${model} is not certain`, make("p", `${rival} fits about as well. ${figures}`));
}

/** Return the note about one of the findings of `explain`. */
function findingNote({ model, found, reasons }, result) {
  const title = model ? `${model} was not reported` : "This object matches no model";
  if (found) {
    const cause = result.complete ? "The live search missed it in this frame" : "The live search ran out of time";
    return note("warn", title, make("p", `${cause}, but a second search finds it.`));
  }
  const texts = reasons.map(({ text, advice }) => [make("p", inPageWords(text)), make("p.quiet", inPageWords(advice))]);
  const editable = model && reasons.some(({ cause }) => SETTING_CAUSES.has(cause));
  const edit = reporting(() => editModel(model));
  return note("warn", title, texts, editable && button("button", "Edit the model", edit));
}

export class Selection {
  #findings = [];
  #question = 0; // This counts the requests, so that an outdated answer is not shown.

  /** Select what lies at a point of a still. `onChange` redraws the picture, and `onDone` ends the selection. */
  constructor(still, at, onChange, onDone) {
    Object.assign(this, { still, at, onChange, onDone, detection: detectionAt(still, at) });
    this.unknown = still.result.unknown.find(({ box }) => boxContains(box, at));
    const form = $("#other-model");
    form.reset();
    form.onsubmit = reporting((event) => {
      event.preventDefault();
      const name = form.elements.model.value.trim();
      if (event.submitter.value === "explain") return this.#explain(name);
      return modelNames.has(name) && this.#box ? this.#addExample(name, "add") : this.#teach(name);
    });
    const known = this.detection ? detectionNote(this.detection.part, still.result) : zoneNote(still.result, at);
    if (known) this.#show(known);
    else if (modelNames.size || still.result.detections.length) this.#explain(null);
    else this.#show(note("info", "No part has been taught yet", make("p", "Drag a box round a part to teach it.")));
  }

  close() {
    this.#question++;
  }

  /** Return the box round the selected object, or null if its extent is not known. */
  get #box() {
    const finding = this.#findings.find(({ model, outline }) => model && outline.byteLength);
    const points = this.detection?.points ?? (finding && pointsOf(finding.outline));
    if (!points && !this.unknown) return null;
    const [x, y, width, height] = objectBounds(points, this.unknown?.box);
    const margin = Math.max(BOX_MARGIN_SHARE * Math.max(width, height), MIN_BOX_MARGIN_PX);
    return boxBetween([x - margin, y - margin], [x + width + margin, y + height + margin], this.still.size);
  }

  /** Dim all but the object, and draw a missed part's outline: amber where its edges were seen, and red elsewhere. */
  draw(painter) {
    const box = this.#box;
    painter.spotlight(box ?? [0, 0, 0, 0]);
    if (box) painter.box(box, PLAIN, [5, 6]);
    for (const finding of this.#findings.filter(({ model }) => model)) {
      const points = pointsOf(finding.outline);
      const seen = new Uint8Array(finding.seen);
      painter.outline(points, WARN, (k) => seen[k]);
      painter.outline(points, BAD, (k) => !seen[k]);
    }
    painter.crosshair(this.at);
  }

  /** Ask the daemon why no part, or not the named one, was reported here. */
  async #explain(model) {
    const question = ++this.#question;
    this.#show(make("p.note.info", "Searching this place again…"));
    $("#correction").hidden = true; // The answer may change the buttons, which must not happen under the pointer.
    const answer = await this.still.request("explain", { at: this.at, model }).catch((error) => error);
    if (question !== this.#question) return;
    if (answer instanceof Error) return this.#show(make("p.note.bad", answer.message));
    const reported = this.detection?.part;
    this.#findings = answer.findings.filter((finding) => !(finding.found && finding.model === reported?.model));
    if (reported || this.unknown || this.#findings.some((finding) => finding.model)) {
      const notes = this.#findings.map((finding) => findingNote(finding, this.still.result));
      return this.#show(reported && detectionNote(reported, this.still.result), notes);
    }
    const text = "No object was seen at this point. If there is a part, drag a box round it.";
    this.#show(note("info", "Nothing here", make("p", text)));
  }

  #show(...notes) {
    fill($("#findings"), notes);
    fill($("#answers"), this.#box && this.#answerButtons());
    $("#correction").hidden = false;
    $("#box-hint").hidden = !this.#box;
    this.onChange();
  }

  /** Return a button for each likely answer to the question of what the object is. */
  #answerButtons() {
    const reported = this.detection?.part;
    const missed = this.#findings.find(({ model }) => model)?.model;
    const likely = [missed, reported?.runner_up, ...(this.unknown?.similar ?? [])];
    const listsAll = modelNames.size <= MAX_LISTED_MODELS;
    const candidates = [...new Set([...likely, ...(listsAll ? modelNames : [])])]
      .filter((name) => modelNames.has(name) && name !== reported?.model)
      .slice(0, listsAll ? MAX_LISTED_MODELS : MAX_LIKELY_MODELS);
    const answer = (kind, text, action) => button(kind, text, reporting(action));
    const is = (name) =>
      answer(name === missed ? "button.primary" : "button", `This is ${withArticle(name)}`, () =>
        this.#addExample(name, "add"),
      );
    const isNot = (name) =>
      answer("button", `This is not ${withArticle(name)}`, () => this.#addExample(name, "counter_example"));
    // The user can settle a doubtful name. A doubtful pose cannot be settled so: the example might be aligned wrongly.
    const confirmed = reported?.ambiguous && reported.runner_up !== reported.model && is(reported.model);
    return [
      reported ? [confirmed, isNot(reported.model)] : candidates[0] && [is(candidates[0]), isNot(candidates[0])],
      candidates.slice(reported ? 0 : 1).map(is),
      answer("button", "This is a new part…", () => this.#teach("")),
      reported && answer("button", "Edit the model", () => editModel(reported.model)),
    ];
  }

  /** Add the selected object to a model. `role` is "add" or "counter_example". */
  async #addExample(name, role) {
    $("#selection").inert = true; // A second click would add the example twice.
    try {
      const reply = await this.still.request("teach", { name, [role]: true, roi: this.#box });
      reportChange(`${name} now has ${describeExample(reply)}.`, reply);
      this.onDone();
    } finally {
      $("#selection").inert = false;
    }
  }

  #teach(name) {
    return teachStill(this.still, { name, box: this.#box });
  }
}
