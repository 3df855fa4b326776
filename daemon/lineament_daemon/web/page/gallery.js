// The library. Only the cards in view exist, and their pictures are fetched a few at a time.

import { $, button, counted, facts, fill, fixed, make, reporting, toast } from "./dom.js";
import { ask, bitmapOf } from "./link.js";
import { GOOD, Pen, pointsOf } from "./pen.js";

const LEAST_CARD_PX = 116, ROW_PX = 128, SPARE_ROWS = 1, THUMBNAIL_PX = 256, PORTRAIT_PX = 1600;
const FETCHES_AT_ONCE = 2, KEPT_CARDS = 300;
const collator = new Intl.Collator(undefined, { numeric: true });
const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

export let names = new Set();
let entries = [], matching = [], inView = [], revision = null, fetching = 0;
const cards = new Map();

export function matches(query) {
  const words = folded(query).split(/\s+/);
  return entries.filter(({ key }) => words.every((word) => key.includes(word))).map(({ name }) => name);
}

/** Take in the library, if it is not the one that is shown. */
export async function follow(library) {
  if (library.revision === revision) return;
  const { models } = await ask("models");
  [revision, names] = [library.revision, new Set(models)];
  entries = models.sort(collator.compare).map((name) => ({ name, key: folded(name) }));
  for (const card of cards.values()) card.fetched = false;
  $("#model-count").textContent = models.length.toLocaleString("en");
  filter();
}

/** Pictures may have failed to come, so the next `follow` starts afresh. */
export function forget() {
  revision = null;
}

function filter() {
  const query = $("#search").value.trim(), all = counted(entries.length, "model");
  matching = matches(query);
  $("#matches").textContent = query ? `${matching.length.toLocaleString("en")} of ${all}` : all;
  layOut();
}

function cardOf(name) {
  const picture = Object.assign(make("canvas"), { width: THUMBNAIL_PX, height: (THUMBNAIL_PX * 3) / 4 });
  const card = cards.get(name) ?? Object.assign(button("button.card", [picture, make("span", name)], reporting(() => open(name))), { title: name });
  cards.delete(name);
  cards.set(name, card);
  return card;
}

const columnCount = () => Math.max(Math.floor($("#shelf").clientWidth / LEAST_CARD_PX), 1);

function layOut() {
  const gallery = $("#gallery"), shelf = $("#shelf"), columns = columnCount();
  if (!gallery.clientHeight) return void (inView = []);
  shelf.style.height = `${Math.ceil(matching.length / columns) * ROW_PX}px`;
  const first = Math.max(Math.floor(gallery.scrollTop / ROW_PX) - SPARE_ROWS, 0) * columns;
  const last = (Math.ceil((gallery.scrollTop + gallery.clientHeight) / ROW_PX) + SPARE_ROWS) * columns;
  inView = matching.slice(first, last).map((name, offset) => {
    const card = cardOf(name), number = (card.number = first + offset);
    const [left, width] = [number % columns, 1].map((count) => `${(100 * count) / columns}%`);
    Object.assign(card.style, { left, width, top: `${Math.floor(number / columns) * ROW_PX}px`, height: `${ROW_PX}px` });
    return card;
  });
  // Cards that stay are left in place, so that the one with the focus keeps it.
  for (const card of [...shelf.children]) if (!inView.includes(card)) card.remove();
  inView.forEach((card, place) => shelf.children[place] === card || shelf.insertBefore(card, shelf.children[place] ?? null));
  for (const name of [...cards.keys()].slice(0, -Math.max(KEPT_CARDS, inView.length))) cards.delete(name);
  fetchPictures();
}

async function portray(canvas, model, ratio) {
  const bitmap = await bitmapOf(model.jpeg);
  canvas.width += 0;  // clears it, with its clip
  const pen = Pen.fitted(canvas, model.size, ratio);
  pen.picture(bitmap, model.size);
  bitmap.close();
  pen.outline(pointsOf(model.outline), GOOD);
  return pen;
}

function fetchPictures() {
  for (const card of inView.filter((each) => !each.fetched).slice(0, FETCHES_AT_ONCE - fetching)) {
    card.fetched = true;
    fetching++;
    ask("model", { name: card.title, most_px: THUMBNAIL_PX })
      .then((model) => portray(card.firstChild, model, 1.5))
      .catch(() => {})  // opening the card tells why
      .finally(() => (fetching--, fetchPictures()));
  }
}

export function undoOf(reply) {
  return reply.undo && (async () => toast(`Restored ${(await ask("restore", { undo: reply.undo })).models.join(", ")}.`, "good"));
}

export const millimetresOf = ({ size_mm }) => `${size_mm.map((side) => fixed(side, 2)).join(" × ")} mm`;
export const symmetryOf = ({ symmetry }) => (symmetry === 0 ? "round" : symmetry === 1 ? "none" : `${symmetry}-fold`);

async function open(name) {
  const dialog = $("#model"), canvas = $("#model canvas");
  $("#model-name").textContent = name;
  $("#remove").onclick = reporting(async () => toast(`Removed ${name}.`, "info", undoOf(await ask("remove", { models: [name] }))));
  try {
    const model = await ask("model", { name, most_px: PORTRAIT_PX }), { options } = model;
    (await portray(canvas, model, 2)).axes(model.origin);
    fill($("#model dl"), facts({
      Warning: !model.findable && "too few edges to be found",
      [`From a ${model.kind}`]: model.size_mm ? millimetresOf(model) : `${model.size.join(" × ")} px`,
      Symmetry: symmetryOf(model),
      Angles: `${options.angle.join("° to ")}°`,
      Sizes: options.scale.join(" to "),
      "Light and dark": options.polarity === "any" ? "may swap" : "as taught",
      "Face down": options.flip ? "allowed" : "not allowed",
      Height: model.height_mm > 0 && `${model.height_mm} mm`,
      "Pick points": model.picks.join("; "),
      Tolerance: model.tolerance,
      Gauges: model.gauges.join("; "),
    }));
  } catch (error) {  // a damaged model must still be removable
    canvas.width += 0;
    fill($("#model dl"), facts({ Error: error.message }));
  }
  dialog.showModal();
}

$("#search").oninput = () => (($("#gallery").scrollTop = 0), filter());
$("#gallery").onscroll = layOut;
$("#shelf").onkeydown = (event) => {
  const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columnCount(), ArrowDown: columnCount() };
  const next = inView.find((card) => card.number === event.target.number + steps[event.key]);
  if (next) event.preventDefault(), next.focus(), next.scrollIntoView({ block: "nearest" }), layOut();
};
new ResizeObserver(layOut).observe($("#gallery"));
