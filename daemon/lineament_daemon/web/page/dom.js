// Small helpers for building the page. Text only ever becomes text nodes, so a name cannot turn into markup.

const TOAST_MS = 6000, TOAST_WITH_ACTION_MS = 20000, MOST_TOASTS = 3;

export const $ = (selector) => document.querySelector(selector);
export const $$ = (selector) => [...document.querySelectorAll(selector)];
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const fixed = (value, digits = 1) => (value == null ? "–" : (+value.toFixed(digits) + 0).toFixed(digits));
export const percent = (share) => `${Math.round(100 * share)}%`;

/** `kind` is a tag with its classes, such as "p.note.bad". Empty children are left out. */
export function make(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export function button(kind, content, onclick) {
  return Object.assign(make(kind, content), { onclick });
}

export function table(header, rows) {
  const cells = (row) => row.map((cell) => (cell?.tagName === "TD" ? cell : make("td", cell)));
  const head = make("thead", make("tr", header.map((name) => make("th", name))));
  return make("table", head, make("tbody", rows.map((row) => make("tr", cells(row)))));
}

export function facts(pairs) {
  return Object.entries(pairs).map(([name, value]) => (value || value === 0) && [make("dt", name), make("dd", value)]);
}

/** `undo`, if given, gets a button. */
export function toast(text, tone, undo) {
  const note = make(`div.note.${tone}`, make("span", text));
  if (undo) note.append(button("button", "Undo", reporting(() => (note.remove(), undo()))));
  fill($("#toasts"), [...$("#toasts").children].slice(1 - MOST_TOASTS), note);
  setTimeout(() => note.remove(), undo ? TOAST_WITH_ACTION_MS : TOAST_MS);
}

/** An event handler whose failure is shown to the user. */
export function reporting(action) {
  return async (...given) => {
    try {
      await action(...given);
    } catch (error) {
      toast(error.message, "bad");
    }
  };
}
