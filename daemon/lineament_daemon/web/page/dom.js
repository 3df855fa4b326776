// Small helpers for building the page. Text only ever becomes text nodes, so a name cannot turn into markup.

const TOAST_MS = 6000; // A message is shown this long.
const TOAST_WITH_ACTION_MS = 20000; // A message with an Undo button is shown this long.
const MAX_TOASTS = 3; // At most this many messages are shown at once.

export const $ = (selector) => document.querySelector(selector);
export const $$ = (selector) => [...document.querySelectorAll(selector)];
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const fixed = (value, digits = 1) => (value == null ? "–" : (+value.toFixed(digits) + 0).toFixed(digits));
export const percent = (share) => `${Math.round(100 * share)}%`;

/** Create an element. `kind` is a tag with its classes, such as "p.note.bad". */
export function make(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  return fill(element, ...children);
}

/** Replace an element's children, leave out the empty ones, and return the element. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export function button(kind, content, onclick) {
  return Object.assign(make(kind, content), { onclick });
}

/** Create a table from column names and rows of cells. */
export function table(header, rows) {
  const cells = (row) => row.map((cell) => (cell?.tagName === "TD" ? cell : make("td", cell)));
  const head = make(
    "thead",
    make(
      "tr",
      header.map((name) => make("th", name)),
    ),
  );
  return make(
    "table",
    head,
    make(
      "tbody",
      rows.map((row) => make("tr", cells(row))),
    ),
  );
}

/** Return a term and a description for each pair that has a value, for a <dl> element. */
export function facts(pairs) {
  return Object.entries(pairs).map(([name, value]) => (value || value === 0) && [make("dt", name), make("dd", value)]);
}

/** Show a short message for a while. If `undo` is given, an Undo button calls it. */
export function toast(text, severity, undo) {
  const note = make(`div.note.${severity}`, make("span", text));
  if (undo) {
    const onUndo = () => {
      note.remove();
      return undo();
    };
    note.append(button("button", "Undo", reporting(onUndo)));
  }
  fill($("#toasts"), [...$("#toasts").children].slice(1 - MAX_TOASTS), note);
  setTimeout(() => note.remove(), undo ? TOAST_WITH_ACTION_MS : TOAST_MS);
}

/** Wrap an event handler so that its errors are shown to the user. */
export function reporting(action) {
  return async (...args) => {
    try {
      await action(...args);
    } catch (error) {
      toast(error.message, "bad");
    }
  };
}
