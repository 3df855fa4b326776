// Draws the history's two charts as SVG: the yield by hour, and a gauge's histogram.

import { counted, fixed, percent, whole } from "../common/format.js";

const [WIDTH, HEIGHT] = [600, 210]; // A chart has this size in its own units.
const [LEFT, RIGHT, TOP, BOTTOM] = [44, WIDTH - 16, 22, HEIGHT - 22]; // The bars lie within these edges.
const HOUR_S = 3600;
const MAX_LABELLED_HOURS = 25; // In a longer period, the bars are too narrow for their yields.
const MAX_TICKS = 8; // The time axis has about this many labels at most.
const RANGE_MARGIN_SHARE = 0.06; // A histogram's axis extends this far beyond its values and limits.

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

/** Return the parts of a chart whose x axis runs over `[from, to]`, and whose tallest bar has `maxCount`. */
function chartParts(label, [from, to], maxCount) {
  const xOf = (value) => LEFT + ((RIGHT - LEFT) * (value - from)) / (to - from);
  const yOf = (count) => BOTTOM - ((BOTTOM - TOP) * count) / maxCount;
  const gridLine = (count) => [
    svg("line", { class: "grid", x1: LEFT, x2: RIGHT, y1: yOf(count), y2: yOf(count) }),
    svg("text", { x: LEFT - 6, y: yOf(count) + 4, "text-anchor": "end" }, whole(count)),
  ];
  const grid = [...new Set([0, Math.round(maxCount / 2), maxCount])].map(gridLine);
  return {
    chart: (...content) =>
      svg(
        "svg",
        { class: "chart", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": label },
        grid,
        content,
      ),
    bar: ([start, end], [low, high], severity, title) => {
      const x = xOf(Math.max(start, from));
      const width = Math.max(xOf(Math.min(end, to)) - x - 1, 1);
      const height = high > low ? Math.max(yOf(low) - yOf(high), 1) : 0;
      return svg("rect", { class: severity, x, y: yOf(low) - height, width, height }, svg("title", {}, title));
    },
    above: (value, count, text) => svg("text", { class: "value", x: xOf(value), y: yOf(count) - 5 }, text),
    tick: (value, text) => svg("text", { x: xOf(value), y: HEIGHT - 6 }, text),
    marker: (value) => svg("line", { class: "limit", x1: xOf(value), x2: xOf(value), y1: TOP, y2: BOTTOM }),
  };
}

/** Return the times at which the time axis is labelled, and their labels: whole hours, or else midnights. */
function timeTicks(since, until) {
  const hours = (until - since) / HOUR_S;
  const byDay = hours > MAX_LABELLED_HOURS;
  const step = Math.ceil((byDay ? hours / 24 : Math.min(hours, 24)) / MAX_TICKS);
  const format = byDay ? { month: "short", day: "numeric" } : { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  const ticks = [];
  const date = new Date(1000 * since);
  for (date.setHours(0, 0, 0, 0); date <= 1000 * until; date.setHours(date.getHours() + step * (byDay ? 24 : 1)))
    if (date >= 1000 * since) ticks.push([date / 1000, date.toLocaleString([], format)]);
  return ticks;
}

/** Return a bar for each hour, with its failures at the bottom and its yield on top. */
export function yieldChart(hours, since, until) {
  const maxCount = Math.max(...hours.map(({ total }) => total));
  const { chart, bar, above, tick } = chartParts("Yield by hour", [since, until], maxCount);
  const bars = hours.map(({ time, total, passed, failed, errors, yield: share }) => {
    const span = [time, time + HOUR_S];
    const title = `${new Date(1000 * time).toLocaleString()}: ${passed} passed, ${failed} failed, yield ${percent(share, 1)}`;
    const labelled = share != null && until - since <= MAX_LABELLED_HOURS * HOUR_S;
    return [
      bar(span, [0, failed], "bad", title),
      bar(span, [failed, failed + errors], "warn", counted(errors, "error")),
      bar(span, [failed + errors, failed + errors + passed], "good", title),
      bar(span, [failed + errors + passed, total], "quiet", "not checked"),
      labelled && above(time + HOUR_S / 2, total, String(Math.floor(100 * share + 1e-9))),
    ];
  });
  const ticks = timeTicks(since, until).map((each) => tick(...each));
  return chart(bars, ticks);
}

/** Return a gauge's histogram between its limits. */
export function histogramChart({ name, low, high, histogram: { edges, counts } }) {
  const limits = [low, high].filter((limit) => limit != null);
  const [min, max] = [Math.min(edges[0], ...limits), Math.max(edges.at(-1), ...limits)];
  const margin = RANGE_MARGIN_SHARE * (max - min || 1);
  const range = [min - margin, max + margin];
  const { chart, bar, above, tick, marker } = chartParts(`Histogram of ${name}`, range, Math.max(...counts));
  const bars = counts.map((count, bin) => {
    const span = edges.slice(bin, bin + 2);
    const middle = (span[0] + span[1]) / 2;
    const severity = middle < (low ?? -Infinity) || middle > (high ?? Infinity) ? "bad" : "info";
    return bar(span, [0, count], severity, `${span.map((edge) => fixed(edge, 3)).join(" to ")}: ${count}`);
  });
  return chart(
    bars,
    limits.map((limit) => [marker(limit), above(limit, Math.max(...counts), `limit ${limit}`)]),
    [min, (min + max) / 2, max].map((value) => tick(value, fixed(value, 2))),
  );
}
