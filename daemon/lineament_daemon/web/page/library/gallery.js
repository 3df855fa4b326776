// Shows models as a grid of cards. Only the cards in view exist, and their pictures are fetched a few at a time.

import { $, button, fill, make } from "../common/dom.js";
import { counted, shortened } from "../common/format.js";
import { drawThumbnail } from "../picture/thumbnail.js";

const MIN_CARD_WIDTH_PX = 172; // A row holds as many cards of this width as fit.
const ROW_HEIGHT_PX = 212;
const SPARE_ROWS = 1; // This many rows exist above and below those in view.
const MAX_CONCURRENT_FETCHES = 2; // This many pictures are requested at once.
const MAX_CACHED_CARDS = 300; // This many recently shown cards keep their pictures.
const MAX_TITLE_CHARACTERS = 34; // A card has room for a name of this length.
const CONTEXT_CHARACTERS = 6; // A shortened name keeps this many characters before the first one that tells it apart.

/** Return a name's title, which keeps the place where the name differs from its neighbours in sorted order. */
function titleOf(name, neighbours) {
  const sharedLength = (other = "") => name.split("").findIndex((character, index) => character !== other[index]);
  const lengths = neighbours.map(sharedLength).map((length) => (length < 0 ? name.length : length));
  return shortened(name, MAX_TITLE_CHARACTERS, Math.max(...lengths) - CONTEXT_CHARACTERS);
}

function summaryOf({ kind, example_views, picks, tolerance, gauges, findable }) {
  if (!findable) return "Too few edges to be found";
  return [
    example_views.length > 1 ? counted(example_views.length, "example") : kind,
    picks.length > 0 && counted(picks.length, "pick"),
    (tolerance || gauges.length > 0) && "inspected",
  ]
    .filter(Boolean)
    .join(" · ");
}

export class Gallery {
  /** The names of the models whose cards are ticked. */
  ticked = new Set();
  #names = [];
  #cards = new Map();
  #inView = [];
  #fetching = 0;

  /** Create a gallery in a scrolling element. `onOpen` gets a model's name. */
  constructor(element, onOpen, onTick) {
    Object.assign(this, { element, onOpen, onTick, grid: element.appendChild(make("div.cards")) });
    element.onscroll = () => this.#layOut();
    element.onkeydown = (event) => this.#moveFocus(event);
    new ResizeObserver(() => this.#layOut()).observe(element);
  }

  /** Show these models, which are in sorted order. */
  show(names) {
    this.#names = names;
    this.#layOut();
  }

  /** Fetch each card's picture again when it is next in view. */
  invalidate() {
    for (const card of this.#cards.values()) card.fetched = false;
  }

  get #columns() {
    return Math.max(Math.floor(this.grid.clientWidth / MIN_CARD_WIDTH_PX), 1);
  }

  /** Return a model's card, from the cache if possible, and mark it as recently used. */
  #cardOf(name) {
    const card = this.#cards.get(name) ?? this.#newCard(name);
    this.#cards.delete(name);
    this.#cards.set(name, card);
    return card;
  }

  #newCard(name) {
    const open = button("button", [make("canvas"), make("strong"), make("small")], () => this.onOpen(name));
    const onchange = ({ target }) => {
      this.ticked[target.checked ? "add" : "delete"](name);
      this.onTick();
    };
    const tick = make("input", { type: "checkbox", ariaLabel: `Select ${name}`, onchange });
    return make("div.card", { title: name }, open, tick);
  }

  /** Create and position the cards that are in view, and remove the others. */
  #layOut() {
    const { grid } = this;
    const { scrollTop, clientHeight } = this.element;
    const [names, columns] = [this.#names, this.#columns];
    if (!clientHeight) return void (this.#inView = []);
    grid.style.height = `${Math.ceil(names.length / columns) * ROW_HEIGHT_PX}px`;
    const first = Math.max(Math.floor(scrollTop / ROW_HEIGHT_PX) - SPARE_ROWS, 0) * columns;
    const last = (Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT_PX) + SPARE_ROWS) * columns;
    const inView = names.slice(first, last).map((name, offset) => {
      const card = this.#cardOf(name);
      const number = (card.number = first + offset);
      const [left, width] = [number % columns, 1].map((count) => `${(100 * count) / columns}%`);
      const [top, height] = [Math.floor(number / columns), 1].map((count) => `${count * ROW_HEIGHT_PX}px`);
      Object.assign(card.style, { left, width, top, height });
      $("strong", card).textContent = titleOf(name, [names[number - 1], names[number + 1]]);
      $("input", card).checked = this.ticked.has(name);
      return card;
    });
    // Cards that stay are left in place, so that the one with the focus keeps it.
    for (const card of [...grid.children]) if (!inView.includes(card)) card.remove();
    inView.forEach((card, k) => grid.children[k] === card || grid.insertBefore(card, grid.children[k] ?? null));
    const cached = [...this.#cards.keys()];
    for (const name of cached.slice(0, -Math.max(MAX_CACHED_CARDS, inView.length))) this.#cards.delete(name);
    this.#inView = inView;
    this.#fetchPictures();
  }

  #fetchPictures() {
    for (const card of this.#inView.filter((each) => !each.fetched).slice(0, MAX_CONCURRENT_FETCHES - this.#fetching)) {
      card.fetched = true;
      this.#fetching++;
      drawThumbnail($("canvas", card), card.title)
        .then(summaryOf, (error) => error.message)
        .then((summary) => {
          fill($("small", card), summary);
          this.#fetching--;
          this.#fetchPictures();
        });
    }
  }

  #moveFocus(event) {
    const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -this.#columns, ArrowDown: this.#columns };
    const number = event.target.closest(".card")?.number + steps[event.key];
    const next = this.#inView.find((card) => card.number === number);
    if (!next) return;
    event.preventDefault();
    $("button", next).focus();
    next.scrollIntoView({ block: "nearest" });
    this.#layOut();
  }
}
