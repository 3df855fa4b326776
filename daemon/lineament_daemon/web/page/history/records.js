// Shows the history's records as cards with their pictures, a page at a time.

import { request } from "../common/connection.js";
import { showDialog } from "../common/dialogs.js";
import { button, facts, make } from "../common/dom.js";
import { dateAndTime } from "../common/format.js";
import { bitmapOf } from "../common/still.js";
import { describeGauge, describeReason } from "../common/wording.js";

const VERDICT_SEVERITIES = { pass: "good", fail: "bad", error: "warn" };

const verdictTag = ({ verdict }) =>
  make(`span.tag.${VERDICT_SEVERITIES[verdict] ?? "quiet"}`, verdict ?? "not checked");

/** Return a canvas that will show a record's picture, or nothing if it has none. */
function pictureOf({ id, has_picture }) {
  if (!has_picture) return null;
  const canvas = make("canvas", { role: "img", ariaLabel: "Picture of the failure", ariaBusy: true });
  request("history_picture", { record: id })
    .then(({ jpeg }) => bitmapOf(jpeg))
    .then(
      (bitmap) => {
        Object.assign(canvas, { width: bitmap.width, height: bitmap.height, ariaBusy: false });
        canvas.getContext("2d").drawImage(bitmap, 0, 0);
        bitmap.close();
      },
      (error) => canvas.replaceWith(make("p.quiet", error.message)),
    );
  return canvas;
}

function showDetails(record) {
  const { time, camera, recipe, serial, model, reasons, gauges } = record;
  const content = [
    make("div.heading", make("h2", dateAndTime(time)), verdictTag(record)),
    pictureOf(record),
    reasons.map((text) => make("p.note.bad", describeReason(text))),
    facts({
      Camera: camera,
      Recipe: recipe,
      "Serial number": serial,
      Model: model,
      Gauges: gauges.length > 0 && gauges.map((gauge) => make("div", `${gauge.model}: ${describeGauge(gauge)}`)),
    }),
    make("div.row.end", make("button", "Close")),
  ];
  showDialog(make("dialog.wide", { ariaLabel: "Record" }, make("form", { method: "dialog" }, content)));
}

export function recordCard(record) {
  const { time, camera, recipe, serial, model, reasons } = record;
  const content = [
    pictureOf(record),
    make("span.heading", make("strong", dateAndTime(time)), verdictTag(record)),
    reasons.length > 0 &&
      make("span", describeReason(reasons[0]) + (reasons.length > 1 ? ` (+${reasons.length - 1})` : "")),
    make("small", [serial, model, recipe, camera].filter(Boolean).join(" · ")),
  ];
  return button("button.record", content, () => showDetails(record));
}
