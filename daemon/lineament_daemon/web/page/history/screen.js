// The history screen shows one period's yield, gauges and failures, and exports it as CSV.

import { request } from "../common/connection.js";
import { reporting } from "../common/dialogs.js";
import { $, download, figures, fill, make, setOptions } from "../common/dom.js";
import { dateAndTime, fixed, percent, whole } from "../common/format.js";
import { Fields } from "../common/forms.js";
import { currentScreen, onScreenChange } from "../common/navigation.js";
import { onStatus, status } from "../common/status.js";
import { histogramChart, yieldChart } from "./charts.js";
import { recordCard } from "./records.js";

const RECORDS_PER_PAGE = 24;
const HISTOGRAM_BINS = 30;
// Each period starts this many days after today, or after the chosen day, and lasts this many.
const PERIOD_DAYS = { today: [0, 1], yesterday: [-1, 1], week: [-6, 7], month: [-29, 30], day: [0, 1] };
const KIND_LABELS = { trigger: "Triggers", part: "Parts" };

const fields = new Fields($("#history-filters"));
let shown = null; // This holds the `filters` of what is shown, its `gauges`, and the `cursor` of the next records.
let awaitsDaemon = false;

const localDate = (seconds) => new Date(1000 * seconds).toLocaleDateString("sv"); // Swedish dates are YYYY-MM-DD.

/** Return the chosen period as `since` and `until`. Its days are those of the browser's time zone. */
function period() {
  const day = fields.text("period") === "day" && fields.text("day");
  const [first, count] = PERIOD_DAYS[fields.text("period")];
  const midnight = (offset) => {
    const date = day ? new Date(`${day}T00:00`) : new Date();
    return new Date(date.getFullYear(), date.getMonth(), date.getDate() + offset) / 1000;
  };
  return { since: midnight(first), until: midnight(first + count) };
}

/** Offer these names in a filter. A name that is chosen stays on offer, also if the period lacks it. */
function offer(name, allLabel, names) {
  const options = [...new Set([...names, fields.input(name).value])].filter(Boolean).map((each) => [each, each]);
  setOptions(fields.input(name), [["", allLabel], ...options]);
}

function showGauge() {
  const gauge = shown.gauges[$("#gauge-choice").selectedIndex];
  $("#gauge-choice").hidden = !gauge;
  if (!gauge) return fill($("#gauge-chart"), make("p.quiet", "No gauge was measured in this period."));
  const { count, mean, sd, cpk, ppk, unit } = gauge;
  fill(
    $("#gauge-chart"),
    count > 0 && histogramChart(gauge),
    figures([
      ["Measured", whole(count)],
      [`Mean, ${unit}`, fixed(mean, 3)],
      [`σ, ${unit}`, fixed(sd, 3)],
      ["Cpk", fixed(cpk, 2)],
      ["Ppk", fixed(ppk, 2)],
    ]),
  );
}

function showYield({ hours, totals }, { since, until, kind }) {
  const total = totals.find((each) => each.kind === kind);
  if (!total) return fill($("#yield-chart"), make("p.quiet", "Nothing was recorded in this period."));
  const ofKind = hours.filter((hour) => hour.kind === kind);
  fill(
    $("#yield-chart"),
    yieldChart(ofKind, since, until),
    figures([
      ["Yield", percent(total.yield, 1)],
      [KIND_LABELS[kind], whole(total.total)],
      ["Passed", whole(total.passed)],
      ["Failed", whole(total.failed)],
      ["Errors", whole(total.errors)],
    ]),
  );
}

/** Return the filters for the records. A serial number is looked up in all days. */
const recordFilters = (filters) => (filters.serial ? { ...filters, since: null, until: null, kind: null } : filters);

async function showMoreRecords() {
  const query = shown;
  const failed = !($("#all-records").checked || query.filters.serial) || undefined;
  $("#records-title").textContent = failed ? "Failures" : "Records";
  $("#more-records").hidden = true;
  const reply = await request("history_records", {
    ...recordFilters(query.filters),
    failed,
    cursor: query.cursor,
    limit: RECORDS_PER_PAGE,
  });
  if (query !== shown) return;
  if (query.cursor == null)
    fill($("#records"), !reply.records.length && make("p.quiet", "There are none in this period."));
  $("#records").append(...reply.records.map(recordCard));
  query.cursor = reply.cursor;
  $("#more-records").hidden = reply.cursor == null;
}

/** Load everything for the chosen filters. The replies to an earlier choice are dropped. */
async function load() {
  const filters = {
    ...period(),
    camera: fields.input("camera").value || null,
    recipe: fields.input("recipe").value || null,
  };
  const query = (shown = { filters: { ...filters, serial: fields.text("serial") }, gauges: [] });
  const [info, counts] = await Promise.all([
    request("history_info", period()),
    request("history_yield", query.filters),
  ]);
  if (query !== shown) return;
  offer("camera", "All cameras", info.cameras);
  offer("recipe", "All recipes", info.recipes);
  // A camera may record both its triggers and its parts, which must not be added up.
  const kinds = Object.entries(KIND_LABELS).filter(([kind]) => counts.totals.some((total) => total.kind === kind));
  setOptions(fields.input("kind"), kinds);
  fields.input("kind").hidden = kinds.length < 2;
  query.filters.kind = fields.text("kind");
  showYield(counts, query.filters);
  $("#history-time").textContent = `As of ${dateAndTime(Date.now() / 1000)}`;
  await showMoreRecords();
  query.gauges = (await request("history_gauges", { ...query.filters, bins: HISTOGRAM_BINS })).gauges;
  if (query !== shown) return;
  const labels = query.gauges.map(({ model, name, low, high, unit }) => `${model}: ${name}, ${low} to ${high} ${unit}`);
  setOptions(
    $("#gauge-choice"),
    labels.map((label) => [label, label]),
  );
  showGauge();
}

async function refresh() {
  if (currentScreen !== "history") return;
  fields.input("day").hidden = fields.text("period") !== "day";
  fields.input("day").value ||= localDate(Date.now() / 1000);
  $("#history").ariaBusy = true;
  const failure = await load().catch((error) => error);
  awaitsDaemon = failure != null && !failure.reply;
  $("#history").ariaBusy = false;
  Object.assign($("#history-failure"), { textContent: failure?.message, hidden: !failure });
  $("#history-content").hidden = $("#export-history").disabled = Boolean(failure);
}

/** Download every record under the filters, passed ones included. */
async function exportCsv() {
  const { filters } = shown;
  const pieces = [];
  let cursor = null;
  do {
    const reply = await request("history_csv", { ...recordFilters(filters), cursor });
    pieces.push(reply.csv);
    cursor = reply.cursor;
  } while (cursor != null);
  download(`history-${localDate(filters.since)}.csv`, pieces);
}

fields.element.onchange = $("#all-records").onchange = refresh;
fields.element.onsubmit = (event) => {
  event.preventDefault();
  refresh();
};
$("#gauge-choice").onchange = showGauge;
$("#more-records").onclick = reporting(showMoreRecords);
$("#export-history").onclick = reporting(({ target }) => {
  target.disabled = true;
  return exportCsv().finally(() => (target.disabled = false));
});
onScreenChange(refresh);
onStatus(() => {
  if (!status || !awaitsDaemon) return;
  awaitsDaemon = false;
  refresh();
});
