// Shows the models as a gallery. Only the cards in view exist, and their pictures are fetched a few at a time.

import { $, button, counted, facts, fill, fixed, make, reporting, toast } from "./dom.js";
import { ask, bitmapOf } from "./link.js";
import { Pen } from "./pen.js";

const MIN_CARD_WIDTH_PX = 116; // A row holds as many cards of this width as fit.
const ROW_HEIGHT_PX = 128;
const SPARE_ROWS = 1; // This many rows exist above and below those in view.
const THUMBNAIL_PX = 256; // A card's picture is at most this large.
const DETAIL_IMAGE_PX = 1600; // The picture in a model's dialog is at most this large.
const MAX_CONCURRENT_FETCHES = 2; // This many pictures are requested at once.
const MAX_CACHED_CARDS = 300; // This many recently shown cards keep their pictures.
const collator = new Intl.Collator(undefined, { numeric: true });
const searchKey = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

export let names = new Set();
let entries = [];
let matching = [];
let inView = [];
let revision = null;
let fetching = 0;
const cards = new Map();

/** Return the model names that contain every word of the query, ignoring case and accents. */
export function matches(query) {
  const words = searchKey(query).split(/\s+/);
  return entries.filter(({ key }) => words.every((word) => key.includes(word))).map(({ name }) => name);
}

/** Load the model names, unless this revision of the library is shown already. */
export async function update(library) {
  if (library.revision === revision) return;
  const { models } = await ask("models");
  [revision, names] = [library.revision, new Set(models)];
  entries = models.sort(collator.compare).map((name) => ({ name, key: searchKey(name) }));
  for (const card of cards.values()) card.fetched = false;
  $("#model-count").textContent = models.length.toLocaleString("en");
  filter();
}

/** Make the next `update` load everything again, because pictures may have failed to arrive. */
export function invalidate() {
  revision = null;
}

/** Show only the models that match the search field. */
function filter() {
  const query = $("#search").value.trim();
  const all = counted(entries.length, "model");
  matching = matches(query);
  $("#matches").textContent = query ? `${matching.length.toLocaleString("en")} of ${all}` : all;
  layOut();
}

/** Return a model's card, from the cache if possible, and mark it as recently used. */
function cardOf(name) {
  const picture = Object.assign(make("canvas"), { width: THUMBNAIL_PX, height: (THUMBNAIL_PX * 3) / 4 });
  const card =
    cards.get(name) ??
    Object.assign(
      button(
        "button.card",
        [picture, make("span", name)],
        reporting(() => open(name)),
      ),
      { title: name },
    );
  cards.delete(name);
  cards.set(name, card);
  return card;
}

const columnCount = () => Math.max(Math.floor($("#cards").clientWidth / MIN_CARD_WIDTH_PX), 1);

/** Create and position the cards that are in view, and remove the others. */
function layOut() {
  const gallery = $("#gallery");
  const grid = $("#cards");
  const columns = columnCount();
  if (!gallery.clientHeight) return void (inView = []);
  grid.style.height = `${Math.ceil(matching.length / columns) * ROW_HEIGHT_PX}px`;
  const first = Math.max(Math.floor(gallery.scrollTop / ROW_HEIGHT_PX) - SPARE_ROWS, 0) * columns;
  const last = (Math.ceil((gallery.scrollTop + gallery.clientHeight) / ROW_HEIGHT_PX) + SPARE_ROWS) * columns;
  inView = matching.slice(first, last).map((name, offset) => {
    const card = cardOf(name);
    const number = (card.number = first + offset);
    const [left, width] = [number % columns, 1].map((count) => `${(100 * count) / columns}%`);
    Object.assign(card.style, {
      left,
      width,
      top: `${Math.floor(number / columns) * ROW_HEIGHT_PX}px`,
      height: `${ROW_HEIGHT_PX}px`,
    });
    return card;
  });
  // Cards that stay are left in place, so that the one with the focus keeps it.
  for (const card of [...grid.children]) if (!inView.includes(card)) card.remove();
  inView.forEach(
    (card, index) => grid.children[index] === card || grid.insertBefore(card, grid.children[index] ?? null),
  );
  for (const name of [...cards.keys()].slice(0, -Math.max(MAX_CACHED_CARDS, inView.length))) cards.delete(name);
  fetchPictures();
}

/** Draw a model's taught picture and outline on a canvas, and return the pen. */
async function drawModel(canvas, model, ratio) {
  const bitmap = await bitmapOf(model.jpeg);
  canvas.width += 0; // This clears the canvas and its clip region.
  const pen = Pen.fitted(canvas, model.size, ratio);
  pen.picture(bitmap, model.size);
  bitmap.close();
  pen.model(model);
  return pen;
}

/** Request the missing pictures of the cards in view. */
function fetchPictures() {
  for (const card of inView.filter((each) => !each.fetched).slice(0, MAX_CONCURRENT_FETCHES - fetching)) {
    card.fetched = true;
    fetching++;
    ask("model", { name: card.title, most_px: THUMBNAIL_PX })
      .then((model) => drawModel(card.firstChild, model, 1.5))
      .catch(() => {}) // Opening the card shows the cause.
      .finally(() => {
        fetching--;
        fetchPictures();
      });
  }
}

/** Return a function that undoes the change in a reply, if that change can be undone. */
export function undoOf(reply) {
  return (
    reply.undo &&
    (async () => toast(`Restored ${(await ask("restore", { undo: reply.undo })).models.join(", ")}.`, "good"))
  );
}

export const millimetresOf = ({ size_mm }) => `${size_mm.map((side) => fixed(side, 2)).join(" × ")} mm`;
export const symmetryOf = ({ symmetry }) => (symmetry === 0 ? "round" : symmetry === 1 ? "none" : `${symmetry}-fold`);

/** Return a button for each of a model's examples, or none if it has only one. */
function exampleButtons({ name, example_views }, shown) {
  if (example_views.length < 2) return [];
  return example_views.map((view, example) =>
    Object.assign(
      button(
        "button",
        `${example + 1}: ${view == null ? "counter-example" : `view ${view}`}`,
        reporting(() => open(name, example)),
      ),
      { ariaPressed: example === shown },
    ),
  );
}

/** Open the dialog with one model's details, and the picture of one of its examples. */
async function open(name, example = 0) {
  const dialog = $("#model");
  const canvas = $("#model canvas");
  $("#model-name").textContent = name;
  $("#remove").onclick = reporting(async () =>
    toast(`Removed ${name}.`, "info", undoOf(await ask("remove", { models: [name] }))),
  );
  try {
    const model = await ask("model", { name, example, most_px: DETAIL_IMAGE_PX });
    const { options } = model;
    const counterExamples = model.example_views.filter((view) => view == null).length;
    const pen = await drawModel(canvas, model, 2);
    if (model.outline.byteLength) pen.axes(model.origin);
    fill($("#examples"), exampleButtons(model, example));
    fill(
      $("#model dl"),
      facts({
        Warning: !model.findable && "too few edges to be found",
        [`From a ${model.kind}`]: model.size_mm ? millimetresOf(model) : `${model.size.join(" × ")} px`,
        Examples: `${model.example_views.length - counterExamples}, in ${counted(model.views, "view")}`,
        "Counter-examples": counterExamples > 0 && String(counterExamples),
        Symmetry: symmetryOf(model),
        Angles: `${options.angle.join("° to ")}°`,
        Sizes: options.scale.join(" to "),
        "Light and dark": options.polarity === "any" ? "may swap" : "as taught",
        "Face down": options.flip ? "allowed" : "not allowed",
        Colour: !options.colour && "ignored",
        "Minimum confidence": options.min_confidence != null && String(options.min_confidence),
        Height: model.height_mm > 0 && `${model.height_mm} mm`,
        "Pick points": model.picks.join("; "),
        Tolerance: model.tolerance,
        Gauges: model.gauges.join("; "),
      }),
    );
  } catch (error) {
    // A damaged model must still be removable.
    canvas.width += 0;
    fill($("#examples"));
    fill($("#model dl"), facts({ Error: error.message }));
  }
  if (!dialog.open) dialog.showModal();
}

$("#search").oninput = () => {
  $("#gallery").scrollTop = 0;
  filter();
};
$("#gallery").onscroll = layOut;
$("#cards").onkeydown = (event) => {
  const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columnCount(), ArrowDown: columnCount() };
  const next = inView.find((card) => card.number === event.target.number + steps[event.key]);
  if (next) {
    event.preventDefault();
    next.focus();
    next.scrollIntoView({ block: "nearest" });
    layOut();
  }
};
new ResizeObserver(layOut).observe($("#gallery"));
